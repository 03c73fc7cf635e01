//! Access to the weights of Burn's `Linear`, for running it with the fused matrix product.

use burn::{module::Param, nn::Linear, tensor::Tensor};

use crate::ops::take_rows;

/// Accessors for the sizes and the parameters of Burn's `Linear`.
pub trait LinearExt {
    /// The number of input features.
    fn d_input(&self) -> usize;

    /// The number of output features.
    fn d_output(&self) -> usize;

    /// The weight, `[d_input, d_output]`.
    fn weight_value(&self) -> Tensor<2>;

    /// The bias, `[d_output]`, if there is one.
    fn bias_value(&self) -> Option<Tensor<1>>;
}

impl LinearExt for Linear {
    fn d_input(&self) -> usize {
        self.weight.dims()[0]
    }

    fn d_output(&self) -> usize {
        self.weight.dims()[1]
    }

    fn weight_value(&self) -> Tensor<2> {
        self.weight.val()
    }

    fn bias_value(&self) -> Option<Tensor<1>> {
        self.bias.as_ref().map(Param::val)
    }
}

/// Merges two linear layers into the weight and the bias of one, whose output is their outputs concatenated.
pub(crate) fn concat_outputs(linears: [&Linear; 2]) -> (Tensor<2>, Option<Tensor<1>>) {
    let biases: Option<Vec<_>> = linears.into_iter().map(Linear::bias_value).collect();
    (Tensor::cat(linears.map(Linear::weight_value).into(), 1), biases.map(|biases| Tensor::cat(biases, 0)))
}

/// Splits the weight of a linear layer on concatenated inputs into one weight per input. Since `W [a, b]` is
/// `W1 a + W2 b`, the inputs need not be concatenated, and node features are transformed once per node instead of once
/// per edge.
pub(crate) fn split_inputs<const N: usize>(weight: Tensor<2>, widths: [usize; N]) -> [Tensor<2>; N] {
    let mut end = 0;
    widths.map(|width| {
        end += width;
        take_rows(weight.clone(), end - width..end)
    })
}
