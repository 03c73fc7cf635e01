use burn::{
    module::Param,
    nn::{Initializer, Linear},
    prelude::*,
};

use super::laplacian::Rescaled;
use crate::{
    graph::Edges,
    nn::{
        Epilogue, GraphLayer, Laplacian, NodeFeatures,
        kit::{Accepts, Call, Init, Layer, LinearExt},
    },
    ops::{Activation, filled, zeros_from},
    pyg_keys::{Naming, PygKeys, renamed, same},
    shape::{as_matrix, expect_device, expect_size},
};

/// The settings of a [`Cheb`].
#[derive(Config, Debug)]
#[non_exhaustive]
pub struct ChebConfig {
    /// The number of input features.
    pub d_input: usize,
    /// The number of output features.
    pub d_output: usize,
    /// The number of Chebyshev polynomials, including that of order zero (K in the paper).
    pub terms: usize,
    /// The normalisation of the graph Laplacian.
    #[config(default = "Laplacian::Symmetric")]
    pub laplacian: Laplacian,
    /// The largest eigenvalue of the Laplacian. The default is 2, or for the unnormalised Laplacian twice the largest
    /// degree in the whole batch.
    pub lambda_max: Option<f64>,
    /// Whether to add a learned bias.
    #[config(default = true)]
    pub bias: bool,
    /// The activation function applied to the output.
    #[config(default = "Activation::Identity")]
    pub activation: Activation,
    /// The dropout probability of the output during training.
    #[config(default = 0.0)]
    pub dropout: f64,
    /// The initialiser of the weights.
    #[config(default = "Init::GLOROT")]
    pub initializer: Initializer,
}

impl ChebConfig {
    /// Creates the layer.
    ///
    /// # Panics
    ///
    /// If `terms` is zero, or `lambda_max` is not positive.
    #[track_caller]
    pub fn init(&self, device: &Device) -> Cheb {
        let init = Init::new(&self.initializer, device);
        assert!(self.terms > 0, "Cheb: `terms` must be at least 1");
        assert!(self.lambda_max.is_none_or(|value| value > 0.0), "Cheb: `lambda_max` must be positive");
        let term = |_| init.linear([self.d_input, self.d_output], false);
        Cheb {
            terms: (0..self.terms).map(term).collect(),
            bias: init.bias(self.bias, self.d_output),
            epilogue: init.epilogue(self.activation, self.dropout),
            laplacian: self.laplacian,
            lambda_max: self.lambda_max,
        }
    }
}

/// The Chebyshev spectral convolution of Defferrard et al., [Convolutional Neural Networks on Graphs with Fast
/// Localized Spectral Filtering](https://arxiv.org/abs/1606.09375).
///
/// ```text
/// M = 2 L / lambda_max - I
/// z[0] = x, z[1] = M x, z[k] = 2 M z[k - 1] - z[k - 2]
/// y = bias + sum over k of terms[k](z[k])
/// ```
///
/// `L` is the graph's [`Laplacian`], which ignores self-loops.
///
/// # Shapes
///
/// - x: `[nodes, d_input]`
/// - edge weights, if any: `[edges]`
/// - output: `[nodes, d_output]`
///
/// # Memory
///
/// Stores a few `[nodes, min(d_input, d_output)]` tensors for each term, and a few numbers per edge.
///
/// # Example
///
/// ```
/// # use burn::prelude::*;
/// # use burn_gnn::prelude::*;
/// # let device = Device::flex();
/// let graph = Graph::from_edges(4, [(0, 1), (1, 2), (3, 2)], &device)?;
/// let layer = ChebConfig::new(8, 2, 3).init(&device);
/// assert_eq!(layer.forward(Tensor::ones([4, 8], &device), &graph).dims(), [4, 2]);
/// # Ok::<(), GraphError>(())
/// ```
#[derive(Module, Debug)]
pub struct Cheb {
    /// The linear layer of each polynomial, starting with order zero.
    pub terms: Vec<Linear>,
    /// The bias, of shape `[d_output]`.
    pub bias: Option<Param<Tensor<1>>>,
    epilogue: Epilogue,
    #[module(skip)]
    laplacian: Laplacian,
    lambda_max: Option<f64>,
}

impl Layer for Cheb {
    const NAME: &'static str = "Cheb";

    fn accepts(&self) -> Accepts {
        Accepts::edge_weights().on_one_node_set().with_hops(self.hops())
    }
}

impl<X: Into<NodeFeatures>> GraphLayer<X> for Cheb {
    fn forward(&self, x: X, edges: impl Into<Edges>) -> Tensor<2> {
        let call = self.begin(edges);
        let x = call.sources(x).expect_input_of(&self.terms[0]).eval();
        let for_each_graph = |value| filled(value, [call.graph().num_graphs(), 1], x.dtype(), call.graph().device());
        let lambda_max = self.lambda_max.map(for_each_graph);
        self.filter(&call, x, lambda_max)
    }
}

impl Cheb {
    /// Applies the layer like [`forward`](GraphLayer::forward), with a separate `lambda_max` for each graph of a batch.
    /// `lambda_max` has shape `[graphs]`.
    #[track_caller]
    pub fn forward_with_lambda_max(&self, x: Tensor<2>, edges: impl Into<Edges>, lambda_max: Tensor<1>) -> Tensor<2> {
        let call = self.begin(edges);
        let x = call.sources(x).expect_input_of(&self.terms[0]).eval();
        expect_size(Self::NAME, "lambda_max", &lambda_max.dims(), 0, call.graph().num_graphs(), "one value per graph");
        expect_device(Self::NAME, "lambda_max", &lambda_max.device(), call.graph().device());
        self.filter(&call, x, Some(as_matrix(lambda_max)))
    }

    pub(crate) fn hops(&self) -> usize {
        self.terms.len() - 1
    }

    #[track_caller]
    fn filter(&self, call: &Call, x: Tensor<2>, lambda_max: Option<Tensor<2>>) -> Tensor<2> {
        let [d_input, d_output] = self.terms[0].weight.dims();
        let sum = if x.dims()[0] == 0 {
            let terms = self.terms.iter().map(Linear::weight_value);
            zeros_from([0, d_output], [x].into_iter().chain(terms).chain(call.edges().weights()))
        } else {
            let matrix = Rescaled::new(self.laplacian, call.edges(), lambda_max, &x);
            if d_output <= d_input { self.clenshaw(call, &matrix, &x) } else { self.recurrence(call, &matrix, x) }
        };
        call.term(sum).plus_bias(&self.bias).finish(&self.epilogue)
    }

    /// Evaluates the recurrence as it is written, which aggregates `d_input` features per edge.
    fn recurrence(&self, call: &Call, matrix: &Rescaled, x: Tensor<2>) -> Tensor<2> {
        let mut sum = call.term(x.clone()).linear(&self.terms[0]).eval();
        let (mut z, mut before) = (x, None);
        for term in &self.terms[1..] {
            let product = matrix.times(z.clone());
            let next = match before.replace(z) {
                Some(before) => product * 2.0 - before,
                None => product,
            };
            sum = (call.term(next.clone()).linear(term) + sum).eval();
            z = next;
        }
        sum
    }

    /// Evaluates the sum from the last term down (Clenshaw's algorithm), which aggregates `d_output` features per edge.
    fn clenshaw(&self, call: &Call, matrix: &Rescaled, x: &Tensor<2>) -> Tensor<2> {
        let (mut sum, mut later) = (None::<Tensor<2>>, None::<Tensor<2>>);
        for (k, term) in self.terms.iter().enumerate().rev() {
            let carried = sum.clone().map(|sum| {
                let product = matrix.times(sum) * if k == 0 { 1.0 } else { 2.0 };
                match later.take() {
                    Some(later) => product - later,
                    None => product,
                }
            });
            later = sum.replace((call.term(x.clone()).linear(term) + carried).eval());
        }
        sum.expect("there is a zeroth term")
    }
}

impl PygKeys for Cheb {
    const KEYS: Naming = Naming::of(&[renamed("terms", "lins"), same("bias")]);
}
