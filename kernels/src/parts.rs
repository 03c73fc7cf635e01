//! Parts of one GPU buffer as tensors of their own.
//!
//! Burn's `slice` would do, but that fusion turns it into a kernel that copies.

use std::{marker::PhantomData, ops::Range};

use burn::{
    backend::{
        Backend, BackendTensor, Cube, DispatchKindConversion, DispatchTensor, TensorMetadata, tensor::IntTensor,
    },
    tensor::{Int, Tensor},
};
use burn_cubecl::{CubeBackend, tensor::CubeTensor};
use burn_fusion::{
    ExecutionError, Fusion, FusionBackend, FusionRuntime,
    custom::{CustomOpIr, HandleContainer, Operation, OperationIr, StreamId},
};
use burn_ir::TensorIr;

/// Views of a contiguous tensor on a GPU. Each range starts on a multiple of 512 bytes.
pub fn split_words(words: Tensor<1, Int>, ranges: &[Range<usize>]) -> Vec<Tensor<1, Int>> {
    let (device, dtype) = (words.device(), words.dtype());
    let words: BackendTensor<Cube> =
        DispatchTensor::try_into_backend(words.into_dispatch()).expect("the words are on a GPU");
    let wrap = |part| Tensor::from_dispatch(DispatchTensor::from_backend(BackendTensor::<Cube>::Int(part)));
    let filled: Vec<_> = ranges.iter().filter(|range| !range.is_empty()).cloned().collect();
    let mut parts = Cube::split(words.int(), &filled).into_iter().map(wrap);
    let view = |range: &Range<usize>| match range.is_empty() {
        true => Tensor::empty([0], (&device, dtype)),
        false => parts.next().expect("each filled range has a view"),
    };
    ranges.iter().map(view).collect()
}

trait Splits: Backend {
    fn split(words: IntTensor<Self>, ranges: &[Range<usize>]) -> Vec<IntTensor<Self>>;
}

impl Splits for CubeBackend {
    fn split(words: CubeTensor, ranges: &[Range<usize>]) -> Vec<CubeTensor> {
        let view = |range: &Range<usize>| {
            let [start, end] = [range.start, range.end].map(|at| (at * words.dtype.size()) as u64);
            let handle = (words.handle.clone().offset_start(start)).offset_end(words.handle.size_in_used() - end);
            let (client, device) = (words.client.clone(), words.device.clone());
            CubeTensor::new_contiguous(client, device, [range.len()].into(), handle, words.dtype)
        };
        ranges.iter().map(view).collect()
    }
}

#[derive(Debug)]
struct Queued<B> {
    ranges: Vec<Range<usize>>,
    operation: CustomOpIr,
    backend: PhantomData<B>,
}

impl<B: FusionBackend + Splits> Operation<B::FusionRuntime> for Queued<B> {
    fn execute(
        &self,
        handles: &mut HandleContainer<<B::FusionRuntime as FusionRuntime>::FusionHandle>,
    ) -> Result<(), ExecutionError> {
        let words = handles.get_int_tensor::<B>(&self.operation.inputs[0]);
        let parts = B::split(words, &self.ranges);
        for (description, part) in self.operation.outputs.iter().zip(parts) {
            handles.register_int_tensor::<B>(&description.id, part);
        }
        Ok(())
    }
}

impl<B: FusionBackend + Splits> Splits for Fusion<B> {
    fn split(words: IntTensor<Self>, ranges: &[Range<usize>]) -> Vec<IntTensor<Self>> {
        let (client, dtype) = (words.client.clone(), words.dtype());
        let part = |range: &Range<usize>| TensorIr::uninit(client.create_empty_handle(), [range.len()].into(), dtype);
        let outputs: Vec<_> = ranges.iter().map(part).collect();
        let operation = CustomOpIr::new("burn_gnn::split_words", &[words.into_ir()], &outputs);
        let queued = Queued::<B> { ranges: ranges.into(), operation: operation.clone(), backend: PhantomData };
        client.register(StreamId::current(), OperationIr::Custom(operation), queued)
    }
}
