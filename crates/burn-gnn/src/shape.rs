//! Checks and views of tensor shapes.

use burn::{
    backend::{Dispatch, DispatchTensor, ops::FloatTensorOps},
    tensor::{Device, Shape, Tensor},
};

/// Panics unless `dims[axis]` equals `size`. `meaning` ends the message, and says why that size is expected.
#[track_caller]
pub(crate) fn expect_size(operation: &str, argument: &str, dims: &[usize], axis: usize, size: usize, meaning: &str) {
    if dims[axis] != size {
        let mut expected = dims.to_vec();
        expected[axis] = size;
        panic!("{operation}: `{argument}` has shape {dims:?}, expected {expected:?}: {meaning}");
    }
}

#[track_caller]
pub(crate) fn expect_device(operation: &str, argument: &str, actual: &Device, graph: &Device) {
    assert!(
        actual == graph,
        "{operation}: `{argument}` is on {:?}, but the graph or index is on {graph:?}; move one \
         with `to_device`, or wrap the layer in `Offload`",
        actual.clone().without_autodiff(),
    );
}

/// Panics unless an argument is on the device of the layer's parameters.
#[track_caller]
pub(crate) fn expect_layer_device(layer: &str, argument: &str, of_layer: &Device, actual: &Device) {
    let [of_layer, actual] = [of_layer, actual].map(|device| device.clone().without_autodiff());
    assert!(
        of_layer == actual,
        "{layer}: the layer is on {of_layer:?}, but `{argument}` is on {actual:?}; move one with `to_device`"
    );
}

/// Reshapes to a shape that may contain zeros. Burn's `reshape` reads a size of 0 as "keep this axis", so it cannot
/// produce an empty tensor.
pub(crate) fn reshape_exactly(tensor: DispatchTensor, shape: impl Into<Shape>) -> DispatchTensor {
    use burn::backend::TensorMetadata;
    let shape = shape.into();
    if tensor.shape() == shape { tensor } else { Dispatch::float_reshape(tensor, shape) }
}

pub(crate) fn reshaped<const D: usize, const R: usize>(tensor: Tensor<D>, dims: [usize; R]) -> Tensor<R> {
    Tensor::from_dispatch(reshape_exactly(tensor.into_dispatch(), dims))
}

/// Treats the tensor as a stack of matrices in its last two axes, and returns the matrix at flat index `number`.
pub(crate) fn matrix_at<const D: usize>(tensor: Tensor<D>, number: usize) -> Tensor<2> {
    let dims = tensor.dims();
    let stacked = reshaped(tensor, [dims[..D - 1].iter().product(), dims[D - 1]]);
    stacked.narrow(0, number * dims[D - 2], dims[D - 2])
}

/// Flattens every axis but the first, which gives a matrix with the same number of rows.
pub(crate) fn as_matrix<const D: usize>(tensor: Tensor<D>) -> Tensor<2> {
    let dims = tensor.dims();
    reshaped(tensor, [dims[0], dims[1..].iter().product()])
}
