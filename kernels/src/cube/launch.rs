//! Operands, outputs and grids for a launch.

use burn::{
    backend::{TensorMetadata, cubecl::dtype_to_storage_type},
    tensor::DType,
};
use burn_cubecl::{
    kernel::{into_contiguous, untile},
    ops::numeric::empty_device_contiguous_dtype,
    tensor::CubeTensor,
};
use cubecl::{CubeTuneId, calculate_cube_count_elemwise, prelude::*};

use crate::working_dtype;

pub(super) fn dims(tensor: &CubeTensor) -> [usize; 2] {
    tensor.shape().dims()
}

/// The tensor with each row contiguous. Rows may be spaced out, as CUDA pads them.
pub(super) fn by_rows(tensor: CubeTensor) -> CubeTensor {
    let tensor = untile(tensor);
    let [rows, width] = dims(&tensor);
    if rows == 0 || width <= 1 || tensor.meta.strides()[1] == 1 {
        tensor
    } else {
        into_contiguous(tensor)
    }
}

/// What all launches of one kernel share.
#[derive(Clone)]
pub(super) struct Launcher {
    lead: CubeTensor,
    written: DType,
    /// The number of features in a vector.
    pub vector: usize,
}

impl Launcher {
    /// Picks the widest vector that divides `run` and every row stride.
    pub fn new<'a>(
        run: usize,
        matrices: impl IntoIterator<Item = &'a CubeTensor>,
        written: DType,
    ) -> Self {
        let matrices: Vec<_> = matrices.into_iter().collect();
        let lead = matrices[0].clone();
        let fits = |size: &usize| {
            run.is_multiple_of(*size)
                && matrices
                    .iter()
                    .all(|matrix| matrix.meta.strides()[0].is_multiple_of(*size))
        };
        let vector = lead
            .client
            .io_optimized_vector_sizes(working_dtype(lead.dtype).size())
            .filter(fits)
            .max();
        Self {
            vector: vector.unwrap_or(1),
            lead,
            written,
        }
    }

    pub fn client(&self) -> &Client {
        &self.lead.client
    }

    pub fn tune_id(&self) -> CubeTuneId {
        CubeTuneId::new(&self.lead.client, &self.lead.device)
    }

    /// The same, writing in the type that it computes in.
    pub fn wide(&self) -> Self {
        Self {
            written: working_dtype(self.written),
            ..self.clone()
        }
    }

    pub fn writes_half(&self) -> bool {
        self.written != working_dtype(self.written)
    }

    /// A kernel's `F`, `E` and `O`: what it computes in, reads and writes.
    pub fn types(&self) -> [ElemType; 3] {
        [working_dtype(self.written), self.lead.dtype, self.written].map(dtype_to_storage_type)
    }

    /// The same and `W`, the type of the edges' weights.
    pub fn types_with(&self, weights: &Option<CubeTensor>) -> [ElemType; 4] {
        let [working, read, written] = self.types();
        [
            working,
            read,
            written,
            weights
                .as_ref()
                .map_or(working, |weights| dtype_to_storage_type(weights.dtype)),
        ]
    }

    pub fn scalar(&self, value: f64) -> InputScalar {
        InputScalar::new(value, self.types()[0])
    }

    pub fn grid(&self, units: usize) -> (CubeCount, CubeDim) {
        let cube_dim = CubeDim::new(self.client(), units);
        (
            calculate_cube_count_elemwise(self.client(), units, cube_dim),
            cube_dim,
        )
    }

    /// An uninitialised matrix without padding.
    pub fn output(&self, shape: [usize; 2]) -> CubeTensor {
        empty_like(&self.lead, shape, self.written)
    }
}

fn empty_like(like: &CubeTensor, shape: [usize; 2], dtype: DType) -> CubeTensor {
    empty_device_contiguous_dtype(
        like.client.clone(),
        like.device.clone(),
        shape.into(),
        dtype,
    )
}

/// Binds a tensor. wgpu refuses a buffer of no bytes, so an empty one gets a stand-in.
pub(super) fn arg(tensor: &CubeTensor) -> TensorArg {
    if tensor.shape().num_elements() > 0 {
        return tensor.clone().into_tensor_arg();
    }
    let mut stand_in = tensor.clone();
    stand_in.handle = empty_like(tensor, [1, 16], tensor.dtype).handle;
    stand_in.into_tensor_arg()
}

pub(super) fn maybe_arg<T: LaunchArg<RuntimeArg = TensorArg>>(
    tensor: Option<&CubeTensor>,
) -> ComptimeOptionArgs<T> {
    tensor.map(arg).into()
}

/// Vector `lane` of a row, widened.
#[cube]
pub(super) fn load<F: Float, E: Float, N: Size>(
    matrix: &Tensor<Vector<E, N>>,
    row: usize,
    lane: usize,
) -> Vector<F, N> {
    Vector::<F, N>::cast_from(matrix[row * (matrix.stride(0) / N::value()) + lane])
}

#[cube]
pub(super) fn store<F: Float, O: Float, N: Size>(
    matrix: &mut Tensor<Vector<O, N>>,
    row: usize,
    lane: usize,
    value: Vector<F, N>,
) {
    let at = row * (matrix.stride(0) / N::value()) + lane;
    matrix[at] = Vector::<O, N>::cast_from(value);
}

/// The row and the vector of it that this unit owns. The row may be past the end.
#[cube]
pub(super) fn owned<F: Float, N: Size>(matrix: &Tensor<Vector<F, N>>) -> (usize, usize) {
    let lanes = matrix.shape(1) / N::value();
    (ABSOLUTE_POS / lanes, ABSOLUTE_POS % lanes)
}
