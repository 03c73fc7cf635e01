use burn::{
    module::{Param, ParamId},
    nn::{Initializer, Linear},
    prelude::*,
};
use burn_gnn_kernels::working_dtype;

use crate::{
    graph::Edges,
    memory,
    message::MessageInputs,
    nn::{Epilogue, GraphLayer, NodeFeatures, base::linear},
    ops::{Activation, EpilogueOp, Reduce, aggregate, dense, map_rows, transcendental},
    shape::{as_matrix, reshaped},
};

/// The settings of a [`Gmm`].
#[derive(Config, Debug)]
#[non_exhaustive]
pub struct GmmConfig {
    /// The width of the input.
    pub d_input: usize,
    /// The width of the output.
    pub d_output: usize,
    /// The width of the edge features: the pseudo-coordinates.
    pub d_edge: usize,
    /// The number of Gaussians.
    pub kernels: usize,
    /// The width of the targets' features, if they are a second node set of another width.
    pub d_target: Option<usize>,
    /// Whether each pair of an input and an output feature has Gaussians of its own.
    #[config(default = false)]
    pub separate_gaussians: bool,
    /// How the messages are combined.
    #[config(default = "Reduce::Mean")]
    pub reduce: Reduce,
    /// Whether to add a linear map of the node's own features.
    #[config(default = true)]
    pub root_weight: bool,
    /// Whether to add a learned bias.
    #[config(default = true)]
    pub bias: bool,
    /// The activation of the output.
    #[config(default = "Activation::Identity")]
    pub activation: Activation,
    /// The chance of zeroing each output during training.
    #[config(default = 0.0)]
    pub dropout: f64,
    /// How the weights start out.
    #[config(default = "linear::GLOROT")]
    pub initializer: Initializer,
}

impl GmmConfig {
    /// Makes the layer.
    ///
    /// # Panics
    ///
    /// If there are no kernels or no pseudo-coordinates.
    #[track_caller]
    pub fn init(&self, device: &Device) -> Gmm {
        let Self { d_input, d_output, d_edge, kernels, .. } = *self;
        assert!(kernels * d_edge > 0, "Gmm: `kernels` and `d_edge` must be at least 1");
        let [inputs, outputs] = if self.separate_gaussians { [d_input, d_output] } else { [1, 1] };
        let per_gaussian = || linear::parameter([inputs, outputs, kernels, d_edge], &self.initializer, device);
        let root_dims = [self.d_target.unwrap_or(d_input), d_output];
        Gmm {
            weight: linear::parameter([d_input, kernels * d_output], &self.initializer, device),
            means: per_gaussian(),
            deviations: per_gaussian(),
            root: self.root_weight.then(|| linear::new(root_dims, false, &self.initializer, device)),
            bias: linear::zero_bias(self.bias, d_output, device),
            epilogue: Epilogue::on(device, self.activation, self.dropout),
            reduce: self.reduce,
        }
    }
}

/// The MoNet layer of Monti et al., [Geometric Deep Learning on Graphs and Manifolds using Mixture
/// Model CNNs](https://arxiv.org/abs/1611.08402).
///
/// ```text
/// g[k] = exp(-1/2 * sum of ((features - means[k]) / deviations[k])^2)
/// y[i] = bias + root(x[i]) + reduce over edges j -> i of weight * sum over k of g[k] * x[j] W[k]
/// ```
///
/// # Shapes
///
/// - x: `[sources, d_input]`, or a pair with `[targets, d_target]`
/// - features: `[edges, d_edge]`
/// - weights, if any: `[edges]`
/// - output: `[targets, d_output]`
///
/// # Memory
///
/// `[nodes, kernels * d_output]`, and two numbers per edge and kernel. Separate Gaussians, a max and
/// a min run on chunks of [`message`](crate::message)s instead, and keep nothing per edge.
///
/// # Example
///
/// ```
/// # use burn::prelude::*;
/// # use burn_gnn::prelude::*;
/// # let device = Device::flex();
/// let graph = Graph::from_edges(4, [(0, 1), (1, 2), (3, 2)], &device)?;
/// let edges = graph.with_features(Tensor::ones([3, 2], &device));
/// let layer = GmmConfig::new(8, 5, 2, 4).init(&device);
/// assert_eq!(layer.forward(Tensor::ones([4, 8], &device), edges).dims(), [4, 5]);
/// # Ok::<(), GraphError>(())
/// ```
#[derive(Module, Debug)]
pub struct Gmm {
    /// `W`: `[d_input, kernels * d_output]`, kernel by kernel, or output by output with separate Gaussians.
    pub weight: Param<Tensor<2>>,
    /// `[1, 1, kernels, d_edge]`, or `[d_input, d_output, kernels, d_edge]` with separate Gaussians.
    pub means: Param<Tensor<4>>,
    /// Of the same shape.
    pub deviations: Param<Tensor<4>>,
    /// The map of the node's own features.
    pub root: Option<Linear>,
    /// `[d_output]`.
    pub bias: Option<Param<Tensor<1>>>,
    epilogue: Epilogue,
    #[module(skip)]
    reduce: Reduce,
}

/// Parameters as one row each, from whose width a chunk's size is estimated.
type Rows<const N: usize> = [Param<Tensor<2>>; N];

impl<X: Into<NodeFeatures>> GraphLayer<X> for Gmm {
    fn forward(&self, x: X, edges: impl Into<Edges>) -> Tensor<2> {
        let _phase = memory::layer("Gmm", self);
        let (edges, weight) = (edges.into(), self.weight.val());
        let ([inputs, outputs, kernels, d_edge], [d_input, columns]) = (self.means.dims(), weight.dims());
        edges.expect_untyped("Gmm", Some(d_edge));
        edges.expect_one_weight("Gmm");
        let (sources, root) = x.into().with_root("Gmm", edges.graph(), self.root.as_ref());
        linear::expect_input("Gmm", "x", d_input, &weight.device(), &sources);
        let (d_output, shape) = (columns / kernels, [self.means.val(), self.deviations.val()].map(as_row));
        let of_sources = |x| MessageInputs::new().with_sources(x);
        let incoming = if inputs * outputs > 1 {
            edges.propagate(&(shape, as_row(weight)), of_sources(sources), self.reduce, move |(shape, weight), e| {
                let mixed = (gaussians(shape, e.features()) * weight.val()).reshape([
                    e.num_edges(),
                    d_input,
                    d_output,
                    kernels,
                ]);
                as_matrix((mixed.sum_dim(3).squeeze_dim::<3>(3) * e.source().unsqueeze_dim(2)).sum_dim(1))
            })
        } else if self.reduce.is_linear() {
            let shares = edges.map_edges(&shape, MessageInputs::new(), |shape, e| gaussians(shape, e.features()));
            let mapped = reshaped(
                dense(sources, weight, None, EpilogueOp::NONE),
                [edges.graph().num_sources(), kernels, d_output],
            );
            let by_kernel = as_matrix(aggregate(mapped, edges.graph().weighted(shares), self.reduce));
            map_rows(by_kernel, d_output, |all| {
                as_matrix(all.reshape([-1, kernels as isize, d_output as isize]).sum_dim(1))
            })
        } else {
            edges.propagate(
                &shape,
                of_sources(dense(sources, weight, None, EpilogueOp::NONE)),
                self.reduce,
                move |shape, e| {
                    let mapped = e.source().reshape([e.num_edges(), kernels, d_output]);
                    as_matrix((mapped * gaussians(shape, e.features()).unsqueeze_dim(2)).sum_dim(1))
                },
            )
        };
        linear::plus_root("Gmm", incoming, root, self.epilogue.tail_with(&self.bias))
    }
}

fn as_row<const D: usize>(values: Tensor<D>) -> Param<Tensor<2>> {
    let count = values.shape().num_elements();
    Param::initialized(ParamId::new(), reshaped(values, [1, count]))
}

/// `[edges, Gaussians]`.
fn gaussians([means, deviations]: &Rows<2>, coordinates: Tensor<2>) -> Tensor<2> {
    let (d_edge, dtype) = (coordinates.dims()[1], means.dtype());
    let wide = working_dtype(dtype);
    let [means, deviations] =
        [means, deviations].map(|row| row.val().cast(wide).reshape([1, row.dims()[1] / d_edge, d_edge]));
    let offsets = coordinates.cast(wide).unsqueeze_dim(1) - means;
    let spread = deviations.clone() * deviations + 1e-15;
    let exponents = as_matrix((offsets.clone() * offsets / spread).sum_dim(2) * -0.5);
    transcendental(exponents, Tensor::exp).cast(dtype)
}
