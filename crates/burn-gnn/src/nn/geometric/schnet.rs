use std::f64::consts::PI;

use burn::{
    nn::{Initializer, Linear},
    prelude::*,
};
use burn_gnn_kernels::working_dtype;

use crate::{
    graph::Edges,
    message::MessageInputs,
    nn::{
        Epilogue, FeedForward, GraphLayer, NodeFeatures,
        kit::{Accepts, Init, Layer, LinearExt, Term},
    },
    ops::{Activation, Reduce, divided, times, transcendental},
    pyg_keys::{Keys, Naming, PygKeys, Spelling, join, renamed},
    reflect::tree::Node,
};

/// Most Gaussians are far from a given distance. At this exponent they are below the rounding of f64 beside the nearest
/// one, and do not yet underflow f32, which is slow on a CPU.
const LEAST_EXPONENT: f64 = -50.0;

/// The settings of a [`CfConv`] or a [`SchNetBlock`].
#[derive(Config, Debug)]
#[non_exhaustive]
pub struct CfConvConfig {
    /// The number of input features.
    pub d_input: usize,
    /// The number of output features.
    pub d_output: usize,
    /// The cutoff distance. An edge of this length or longer has no effect.
    pub cutoff: f64,
    /// The number of filters, which is the number of features of each message.
    #[config(default = 128)]
    pub filters: usize,
    /// The number of Gaussian basis functions that expand a distance. Their centres are evenly spaced from zero to the
    /// cutoff.
    #[config(default = 50)]
    pub gaussians: usize,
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

impl CfConvConfig {
    /// Creates the convolution.
    ///
    /// # Panics
    ///
    /// If the cutoff is not positive and finite, or there are fewer than two Gaussians.
    #[track_caller]
    pub fn init(&self, device: &Device) -> CfConv {
        let init = Init::new(&self.initializer, device);
        assert!(
            self.cutoff > 0.0 && self.cutoff.is_finite(),
            "CfConv: `cutoff` must be positive and finite, not {}",
            self.cutoff
        );
        assert!(self.gaussians > 1, "CfConv: `gaussians` must be at least 2");
        CfConv {
            input: init.linear([self.d_input, self.filters], false),
            filter: [self.gaussians, self.filters].map(|width| init.linear_with_zero_bias([width, self.filters], true)),
            output: init.linear_with_zero_bias([self.filters, self.d_output], true),
            epilogue: init.epilogue(self.activation, self.dropout),
            cutoff: self.cutoff,
        }
    }

    /// Creates a whole interaction block. The activation and dropout then apply to the block's output, instead of the
    /// convolution's.
    #[track_caller]
    pub fn init_block(&self, device: &Device) -> SchNetBlock {
        let init = Init::new(&self.initializer, device);
        SchNetBlock {
            convolution: self.clone().with_activation(Activation::Identity).with_dropout(0.0).init(device),
            output: init.linear_with_zero_bias([self.d_output; 2], true),
            epilogue: init.epilogue(self.activation, self.dropout),
        }
    }
}

/// The continuous-filter convolution of Schütt et al., [SchNet](https://arxiv.org/abs/1706.08566).
///
/// ```text
/// W(d) = filter(gaussians(d)) * (cos(pi * min(d / cutoff, 1)) + 1) / 2
/// y[i] = output(sum over edges j -> i of weight * W(distance) * input(x[j]))
/// ```
///
/// The filter network is two linear layers with the shifted softplus, `softplus(z) - ln 2`, between them. Pass the
/// distances as the edge features. They receive a gradient.
///
/// # Shapes
///
/// - x: `[sources, d_input]`
/// - edge features (the distances): `[edges, 1]`
/// - edge weights, if any: `[edges]`
/// - output: `[targets, d_output]`
///
/// # Memory
///
/// Stores two `[nodes, filters]` tensors. The Gaussian expansion and the filters are computed for one chunk of
/// [`message`](crate::message)s at a time.
///
/// # Example
///
/// ```
/// # use burn::prelude::*;
/// # use burn_gnn::prelude::*;
/// # let device = Device::flex();
/// let graph = Graph::from_edges(4, [(0, 1), (1, 2), (3, 2)], &device)?;
/// let distances = graph.with_features(Tensor::from_floats([[1.1], [0.9], [2.5]], &device));
/// let layer = CfConvConfig::new(8, 2, 5.0).init(&device);
/// assert_eq!(layer.forward(Tensor::ones([4, 8], &device), distances).dims(), [4, 2]);
/// # Ok::<(), GraphError>(())
/// ```
#[derive(Module, Debug)]
pub struct CfConv {
    /// The linear layer applied to the source nodes.
    pub input: Linear,
    /// The two linear layers of the filter network.
    pub filter: [Linear; 2],
    /// The linear layer applied to the aggregated messages.
    pub output: Linear,
    epilogue: Epilogue,
    cutoff: f64,
}

impl Layer for CfConv {
    const NAME: &'static str = "CfConv";

    fn accepts(&self) -> Accepts {
        Accepts::edge_weights().with_edge_features(1)
    }
}

impl<X: Into<NodeFeatures>> GraphLayer<X> for CfConv {
    fn forward(&self, x: X, edges: impl Into<Edges>) -> Tensor<2> {
        let call = self.begin(edges);
        let x = call.sources(x).linear(&self.input).eval();
        let (cutoff, count) = (self.cutoff, self.filter[0].d_input());
        let (dtype, wide) = (x.dtype(), working_dtype(x.dtype()));
        let places = || (0..count).map(|place| place as f64).collect();
        let centers = call.graph().constant(("places", count as u64), ([1, count], wide), places);
        let inputs = MessageInputs::new().with_sources(x);
        let sums = call.edges().propagate(&self.filter, inputs, Reduce::Sum, move |[first, second], e| {
            let distance = divided(e.features().cast(wide), cutoff);
            let offsets = distance.clone() * (count - 1) as f64 - centers.clone();
            let gaussians =
                transcendental((offsets.clone() * offsets * -0.5).clamp_min(LEAST_EXPONENT), Tensor::exp).cast(dtype);
            let hidden = Term::new(Self::NAME, "the expanded distances", gaussians).linear(first);
            let filtered = e.source() * FeedForward::forward(second, hidden.activate(Activation::ShiftedSoftplus));
            times(filtered, (transcendental(distance.clamp_max(1.0) * PI, Tensor::cos) + 1.0) * 0.5)
        });
        call.term(sums).linear(&self.output).finish(&self.epilogue)
    }
}

/// The interaction block of [SchNet](https://arxiv.org/abs/1706.08566), created by [`CfConvConfig::init_block`]. The
/// block has no residual connection, so a model adds the block's output to its input.
///
/// ```text
/// y = output(softplus(convolution(x)) - ln 2)
/// ```
///
/// # Shapes
///
/// The inputs and the output have the same shapes as for [`CfConv`].
///
/// # Memory
///
/// Stores whatever [`CfConv`] stores, and a few `[targets, d_output]` tensors.
///
/// # Example
///
/// ```
/// # use burn::prelude::*;
/// # use burn_gnn::prelude::*;
/// # let device = Device::flex();
/// let graph = Graph::from_edges(4, [(0, 1), (1, 2), (3, 2)], &device)?;
/// let distances = graph.with_features(Tensor::from_floats([[1.1], [0.9], [2.5]], &device));
/// let (block, x) = (CfConvConfig::new(8, 8, 5.0).init_block(&device), Tensor::ones([4, 8], &device));
/// assert_eq!((x.clone() + block.forward(x, distances)).dims(), [4, 8]);
/// # Ok::<(), GraphError>(())
/// ```
#[derive(Module, Debug)]
pub struct SchNetBlock {
    /// The continuous-filter convolution.
    pub convolution: CfConv,
    /// The final linear layer.
    pub output: Linear,
    epilogue: Epilogue,
}

impl Layer for SchNetBlock {
    const NAME: &'static str = "SchNetBlock";

    fn accepts(&self) -> Accepts {
        self.convolution.accepts()
    }
}

impl<X: Into<NodeFeatures>> GraphLayer<X> for SchNetBlock {
    fn forward(&self, x: X, edges: impl Into<Edges>) -> Tensor<2> {
        let call = self.begin(edges);
        let x = call.sources(x).expect_input_of(&self.convolution.input).eval();
        let hidden = call.term(self.convolution.forward(x, call.edges())).activate(Activation::ShiftedSoftplus);
        call.term(hidden).linear(&self.output).finish(&self.epilogue)
    }
}

impl PygKeys for CfConv {
    const KEYS: Naming = Naming::of(&[
        renamed("input", "lin1"),
        renamed("filter.0", "nn.0"),
        renamed("filter.1", "nn.2"),
        renamed("output", "lin2"),
    ]);
}

impl PygKeys for SchNetBlock {
    const KEYS: Naming = Naming::of(&[renamed("convolution", "conv"), renamed("output", "lin")]).and(special_keys);
}

fn special_keys(keys: &mut Keys, node: &Node, key: &str, _: Spelling) {
    for (map, name) in node.list("convolution.filter").into_iter().zip(["mlp.0", "mlp.2"]) {
        keys.repeat(map, &join(key, name), Keys::plain);
    }
}
