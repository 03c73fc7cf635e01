use burn::{
    module::{Param, ParamId},
    nn::{Initializer, Linear},
    prelude::*,
};
use burn_gnn_kernels::working_dtype;

use crate::{
    graph::Edges,
    message::MessageInputs,
    nn::{
        Epilogue, GraphLayer, NodeFeatures,
        kit::{Accepts, Init, Layer},
    },
    ops::{Activation, Reduce, aggregate, map_rows, matmul, transcendental},
    pyg_keys::{Form, Keys, Naming, PygKeys, Spelling, join, renamed, same, special},
    reflect::tree::Node,
    shape::{as_matrix, reshaped},
};

/// The settings of a [`Gmm`].
#[derive(Config, Debug)]
#[non_exhaustive]
pub struct GmmConfig {
    /// The number of input features.
    pub d_input: usize,
    /// The number of output features.
    pub d_output: usize,
    /// The number of edge features, which are the pseudo-coordinates.
    pub d_edge: usize,
    /// The number of Gaussian kernels.
    pub kernels: usize,
    /// The number of input features of the target nodes, if it differs from `d_input` on a bipartite graph.
    pub d_target: Option<usize>,
    /// Whether to learn separate Gaussians for each pair of an input feature and an output feature.
    #[config(default = false)]
    pub separate_gaussians: bool,
    /// How the messages are aggregated.
    #[config(default = "Reduce::Mean")]
    pub reduce: Reduce,
    /// Whether to add a linear transformation of each node's own features to its output.
    #[config(default = true)]
    pub root_weight: bool,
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

impl GmmConfig {
    /// Creates the layer.
    ///
    /// # Panics
    ///
    /// If `kernels` or `d_edge` is zero.
    #[track_caller]
    pub fn init(&self, device: &Device) -> Gmm {
        let init = Init::new(&self.initializer, device);
        let Self { d_input, d_output, d_edge, kernels, .. } = *self;
        assert!(kernels * d_edge > 0, "Gmm: `kernels` and `d_edge` must be at least 1");
        let [inputs, outputs] = if self.separate_gaussians { [d_input, d_output] } else { [1, 1] };
        let per_gaussian = || init.parameter([inputs, outputs, kernels, d_edge]);
        let root_dims = [self.d_target.unwrap_or(d_input), d_output];
        Gmm {
            weight: init.parameter([d_input, kernels * d_output]),
            means: per_gaussian(),
            deviations: per_gaussian(),
            root: self.root_weight.then(|| init.linear(root_dims, false)),
            bias: init.bias(self.bias, d_output),
            epilogue: init.epilogue(self.activation, self.dropout),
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
/// - x: `[sources, d_input]`, or a pair of that and `[targets, d_target]`
/// - edge features: `[edges, d_edge]`
/// - edge weights, if any: `[edges]`
/// - output: `[targets, d_output]`
///
/// # Memory
///
/// Stores a `[nodes, kernels * d_output]` tensor, and two numbers per edge and kernel. With `separate_gaussians`, or
/// with a max or min aggregation, the layer runs on chunks of [`message`](crate::message)s instead, and stores nothing
/// per edge.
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
    /// The weight `W`, of shape `[d_input, kernels * d_output]`. Its columns are grouped by kernel, or by output
    /// feature with `separate_gaussians`.
    pub weight: Param<Tensor<2>>,
    /// The means of the Gaussians, of shape `[1, 1, kernels, d_edge]`, or `[d_input, d_output, kernels, d_edge]` with
    /// `separate_gaussians`.
    pub means: Param<Tensor<4>>,
    /// The standard deviations of the Gaussians, with the same shape as `means`.
    pub deviations: Param<Tensor<4>>,
    /// The linear layer applied to each node's own features.
    pub root: Option<Linear>,
    /// The bias, of shape `[d_output]`.
    pub bias: Option<Param<Tensor<1>>>,
    epilogue: Epilogue,
    #[module(skip)]
    reduce: Reduce,
}

/// Parameters that are flattened to one row each, because the size of a chunk is estimated from their widths.
type Rows<const N: usize> = [Param<Tensor<2>>; N];

impl Layer for Gmm {
    const NAME: &'static str = "Gmm";

    fn accepts(&self) -> Accepts {
        Accepts::edge_weights().with_edge_features(self.means.lazy_shape()[3])
    }
}

impl<X: Into<NodeFeatures>> GraphLayer<X> for Gmm {
    fn forward(&self, x: X, edges: impl Into<Edges>) -> Tensor<2> {
        let call = self.begin(edges);
        let (sources, targets) = call.endpoints(x);
        let sources = sources.expect_width(self.weight.dims()[0]).expect_on(&self.weight.device()).eval();
        let [inputs, outputs, ..] = self.means.dims();
        let incoming = if inputs * outputs > 1 {
            self.with_separate_gaussians(call.edges(), sources)
        } else {
            self.with_shared_gaussians(call.edges(), sources)
        };
        let own = self.root.as_ref().map(|root| targets.linear(root));
        (call.term(incoming) + own).plus_bias(&self.bias).finish(&self.epilogue)
    }
}

impl Gmm {
    /// `[d_input, d_output, kernels]`.
    fn sizes(&self) -> [usize; 3] {
        let ([d_input, columns], kernels) = (self.weight.dims(), self.means.dims()[2]);
        [d_input, columns / kernels, kernels]
    }

    fn shape(&self) -> Rows<2> {
        [self.means.val(), self.deviations.val()].map(as_row)
    }

    fn with_separate_gaussians(&self, edges: &Edges, sources: Tensor<2>) -> Tensor<2> {
        let [d_input, d_output, kernels] = self.sizes();
        let parameters = (self.shape(), as_row(self.weight.val()));
        edges.propagate(
            &parameters,
            MessageInputs::new().with_sources(sources),
            self.reduce,
            move |(shape, weight), e| {
                let mixed = gaussians(shape, e.features()) * weight.val();
                let matrices =
                    mixed.reshape([e.num_edges(), d_input, d_output, kernels]).sum_dim(3).squeeze_dim::<3>(3);
                as_matrix((matrices * e.source().unsqueeze_dim(2)).sum_dim(1))
            },
        )
    }

    fn with_shared_gaussians(&self, edges: &Edges, sources: Tensor<2>) -> Tensor<2> {
        let ([_, d_output, kernels], shape) = (self.sizes(), self.shape());
        if !self.reduce.is_linear() {
            let inputs = MessageInputs::new().with_sources(matmul(sources, self.weight.val()));
            return edges.propagate(&shape, inputs, self.reduce, move |shape, e| {
                let by_kernel = e.source().reshape([e.num_edges(), kernels, d_output]);
                as_matrix((by_kernel * gaussians(shape, e.features()).unsqueeze_dim(2)).sum_dim(1))
            });
        }
        // For a sum or a mean, each kernel is aggregated as one head, with its Gaussian as the edge weight.
        let weights = edges.map_edges(&shape, MessageInputs::new(), |shape, e| gaussians(shape, e.features()));
        let by_kernel = reshaped(matmul(sources, self.weight.val()), [edges.graph().num_sources(), kernels, d_output]);
        let sums = as_matrix(aggregate(by_kernel, edges.graph().weighted(weights), self.reduce));
        map_rows(sums, d_output, |sums| as_matrix(sums.reshape([-1, kernels as isize, d_output as isize]).sum_dim(1)))
    }
}

fn as_row<const D: usize>(values: Tensor<D>) -> Param<Tensor<2>> {
    let count = values.shape().num_elements();
    Param::initialized(ParamId::new(), reshaped(values, [1, count]))
}

/// The value of each Gaussian on each edge, `[edges, Gaussians]`.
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

impl PygKeys for Gmm {
    const KEYS: Naming =
        Naming::of(&[renamed("weight", "g"), special("means"), special("deviations"), same("root"), same("bias")])
            .and(special_keys);
}

fn special_keys(keys: &mut Keys, node: &Node, key: &str, _: Spelling) {
    for (own, name) in [("means", "mu"), ("deviations", "sigma")] {
        keys.add(&[node.field(own)], &join(key, name), Form::Plain);
        if let [1, 1, kernels, width] = keys.last().dims[..] {
            keys.last().dims = vec![kernels, width];
        }
    }
}
