use burn::{
    module::Param,
    nn::{Initializer, Linear},
    prelude::*,
};
use serde::{Deserialize, Serialize};

use crate::{
    graph::Edges,
    message::{MessageInputs, MessageReduce},
    nn::{
        Epilogue, FeedForward, GraphLayer, Mlp, MlpConfig, NodeFeatures, Norm,
        kit::{Accepts, Init, Layer, Term},
    },
    ops::{
        Activation, Reduce, activate, nodewise, plus, root, squared_lengths, times, transcendental, unit_rows, widened,
    },
    pyg_keys::{Naming, PygKeys, Spelling, renamed, spelled},
};

/// How a [`GenConv`] aggregates messages.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub enum GenReduce {
    /// Softmax aggregation with this inverse temperature `t`: the sum of `softmax(t * m) * m` over the messages `m`.
    Softmax(f64),
    /// Power mean aggregation with this power `p`: `mean(m^p)^(1/p)`. The messages `m` and the mean are clamped to
    /// `1e-4..=100` before they are raised to a power.
    PowerMean(f64),
    /// A sum, mean, max or min.
    Plain(Reduce),
}

/// The settings of a [`GenConv`].
#[derive(Config, Debug)]
#[non_exhaustive]
pub struct GenConvConfig {
    /// The number of input features.
    pub d_input: usize,
    /// The number of output features.
    pub d_output: usize,
    /// The number of input features of the target nodes, if it differs from `d_input` on a bipartite graph.
    pub d_target: Option<usize>,
    /// The number of edge features. If this is set, the layer requires edge features.
    pub d_edge: Option<usize>,
    /// How the messages are aggregated.
    #[config(default = "GenReduce::Softmax(1.0)")]
    pub reduce: GenReduce,
    /// Whether the inverse temperature or the power is learned.
    #[config(default = false)]
    pub train_reduce: bool,
    /// Whether to apply message normalisation, which rescales the aggregated message to the L2 norm of the node's own
    /// features.
    #[config(default = false)]
    pub message_norm: bool,
    /// Whether the scale factor of message normalisation is learned. It is saved with the module either way.
    #[config(default = false)]
    pub train_message_scale: bool,
    /// The number of linear layers in the MLP.
    #[config(default = 2)]
    pub depth: usize,
    /// The hidden width of the MLP, as a multiple of `d_output`.
    #[config(default = 2)]
    pub expansion: usize,
    /// The normalisation of the MLP's hidden layers.
    #[config(default = "Some(Norm::Batch)")]
    pub norm: Option<Norm>,
    /// The constant that is added to each message to keep it positive.
    #[config(default = 1e-7)]
    pub epsilon: f64,
    /// Whether the linear layers have learned biases.
    #[config(default = false)]
    pub bias: bool,
    /// The activation function applied to the output.
    #[config(default = "Activation::Identity")]
    pub activation: Activation,
    /// The dropout probability of the output during training.
    #[config(default = 0.0)]
    pub dropout: f64,
    /// The initialiser of the parameters.
    #[config(default = "Init::KAIMING")]
    pub initializer: Initializer,
}

impl GenConvConfig {
    /// Creates the layer.
    ///
    /// # Panics
    ///
    /// If `depth` or the power of a power mean is zero, if `train_reduce` is set with [`GenReduce::Plain`], or if
    /// `train_message_scale` is set without `message_norm`.
    #[track_caller]
    pub fn init(&self, device: &Device) -> GenConv {
        let init = Init::new(&self.initializer, device);
        let (width, d_target) = (self.d_output, self.d_target.unwrap_or(self.d_input));
        assert!(self.depth > 0, "GenConv: `depth` must be at least 1");
        assert!(
            self.reduce != GenReduce::PowerMean(0.0),
            "GenConv: the power of `GenReduce::PowerMean` must not be zero"
        );
        assert!(self.message_norm || !self.train_message_scale, "GenConv: `train_message_scale` needs `message_norm`");
        let learned = |value| self.train_reduce.then(|| init.scalar(value, true));
        let (temperature, power) = match self.reduce {
            GenReduce::Softmax(value) => (learned(value), None),
            GenReduce::PowerMean(value) => (None, learned(value)),
            GenReduce::Plain(reduce) => {
                assert!(!self.train_reduce, "GenConv: `train_reduce` is set, but {reduce:?} has no parameter to learn");
                (None, None)
            }
        };
        let to_width = |given| (given != width).then(|| init.linear([given, width], self.bias));
        let widths = [vec![width], vec![width * self.expansion; self.depth - 1], vec![width]].concat();
        GenConv {
            sources: to_width(self.d_input),
            targets: to_width(d_target),
            edges: self.d_edge.and_then(to_width),
            network: MlpConfig::new(widths)
                .with_norm(self.norm)
                .with_bias(self.bias)
                .with_initializer(self.initializer.clone())
                .init(device),
            temperature,
            power,
            message_scale: self.message_norm.then(|| init.scalar(1.0, self.train_message_scale)),
            epilogue: init.epilogue(self.activation, self.dropout),
            reduce: self.reduce,
            d_edge: self.d_edge,
            epsilon: self.epsilon,
        }
    }
}

/// The generalised convolution of Li et al., [DeeperGCN](https://arxiv.org/abs/2006.07739).
///
/// ```text
/// m[i] = reduce over edges j -> i of weight * (relu(sources(x[j]) + edges(features)) + epsilon)
/// y[i] = network(targets(x[i]) + m[i])
/// ```
///
/// An input that already has `d_output` features is used without a linear layer. In a power mean, the edge weights
/// multiply the messages after these are raised to the power.
///
/// # Shapes
///
/// - x: `[sources, d_input]`, or a pair of that and `[targets, d_target]`
/// - edge features, if `d_edge` is set: `[edges, d_edge]`
/// - edge weights, if any: `[edges]`
/// - output: `[targets, d_output]`
///
/// # Memory
///
/// Stores the MLP's hidden layers for each node, and one chunk of [`message`](crate::message)s.
///
/// # Example
///
/// ```
/// # use burn::prelude::*;
/// # use burn_gnn::prelude::*;
/// # let device = Device::flex();
/// let graph = Graph::from_edges(4, [(0, 1), (1, 2), (3, 2)], &device)?;
/// let layer = GenConvConfig::new(8, 2).with_train_reduce(true).init(&device);
/// assert_eq!(layer.forward(Tensor::ones([4, 8], &device), &graph).dims(), [4, 2]);
/// # Ok::<(), GraphError>(())
/// ```
#[derive(Module, Debug)]
pub struct GenConv {
    /// The linear layer that projects the source nodes' features to `d_output`, if their width differs.
    pub sources: Option<Linear>,
    /// The linear layer that projects the target nodes' features to `d_output`, if their width differs.
    pub targets: Option<Linear>,
    /// The linear layer that projects the edge features to `d_output`, if their width differs.
    pub edges: Option<Linear>,
    /// The MLP that updates each node.
    pub network: Mlp,
    /// The inverse temperature of the softmax, of shape `[1]`, if it is learned.
    pub temperature: Option<Param<Tensor<1>>>,
    /// The power of the power mean, of shape `[1]`, if it is learned.
    pub power: Option<Param<Tensor<1>>>,
    /// The scale factor of message normalisation, of shape `[1]`, if `message_norm` is set.
    pub message_scale: Option<Param<Tensor<1>>>,
    epilogue: Epilogue,
    #[module(skip)]
    reduce: GenReduce,
    d_edge: Option<usize>,
    epsilon: f64,
}

impl Layer for GenConv {
    const NAME: &'static str = "GenConv";

    fn accepts(&self) -> Accepts {
        Accepts::edge_weights().with_edge_features(self.d_edge)
    }
}

impl<X: Into<NodeFeatures>> GraphLayer<X> for GenConv {
    fn forward(&self, x: X, edges: impl Into<Edges>) -> Tensor<2> {
        let call = self.begin(edges);
        let (sources, targets) = call.endpoints(x);
        let unchanged = self.message_scale.as_ref().map(|scale| (scale, targets.clone().eval()));
        let own = self.to_output_width(targets, &self.targets);
        let mut incoming = self.incoming(self.to_output_width(sources, &self.sources), call.edges());
        if let Some((scale, targets)) = unchanged {
            incoming = nodewise([incoming, targets], own.dims()[1], |[incoming, targets]| {
                unit_rows(incoming) * widened(targets, |x| root(squared_lengths(x))) * scale.val().unsqueeze()
            });
        }
        self.epilogue.forward(self.network.forward(plus(incoming, own)))
    }
}

impl GenConv {
    #[track_caller]
    fn to_output_width(&self, x: Term, linear: &Option<Linear>) -> Tensor<2> {
        match linear {
            Some(linear) => x.linear(linear).eval(),
            None => x.expect_input_of(&self.network.linears[0]).eval(),
        }
    }

    fn incoming(&self, sources: Tensor<2>, edges: &Edges) -> Tensor<2> {
        let (has_features, epsilon, width) = (self.d_edge.is_some(), self.epsilon, sources.dims()[1]);
        let learned = self.temperature.clone().or(self.power.clone());
        let (kind, reduce, setting) = match self.reduce {
            GenReduce::Softmax(value) => (self.reduce, MessageReduce::ScoredSoftmax, value),
            // Like PyG, treat a fixed power of 1 as a plain mean, without clamping.
            GenReduce::PowerMean(1.0) if learned.is_none() => {
                (GenReduce::Plain(Reduce::Mean), Reduce::Mean.into(), 1.0)
            }
            GenReduce::PowerMean(value) => (self.reduce, Reduce::Mean.into(), value),
            GenReduce::Plain(reduce) => (self.reduce, reduce.into(), 1.0),
        };
        let setting_for = move |learned: &Option<Param<Tensor<1>>>, like: &Tensor<2>| match learned {
            Some(learned) => learned.val().unsqueeze::<2>().cast(like.dtype()),
            None => Tensor::full([1, 1], setting, (&like.device(), like.dtype())),
        };
        let (module, inputs) = ((self.edges.clone(), learned.clone()), MessageInputs::new().with_sources(sources));
        let reduced = edges.propagate(&module, inputs, reduce, move |(map, learned), e| {
            let mut sum = e.source();
            if has_features {
                sum = plus(
                    sum,
                    match map {
                        Some(map) => FeedForward::forward(map, e.features()),
                        None => e.features(),
                    },
                );
            }
            let message = activate(sum, Activation::Relu) + epsilon;
            match kind {
                GenReduce::Softmax(_) => {
                    Tensor::cat(vec![times(message.clone(), setting_for(learned, &message)), message], 1)
                }
                GenReduce::PowerMean(_) => clamped_power(setting_for(learned, &message), message),
                GenReduce::Plain(_) => message,
            }
        });
        match kind {
            GenReduce::PowerMean(_) => {
                nodewise([reduced], width, |[mean]| clamped_power(setting_for(&learned, &mean).recip(), mean))
            }
            _ => reduced,
        }
    }
}

fn clamped_power(power: Tensor<2>, x: Tensor<2>) -> Tensor<2> {
    transcendental(transcendental(x.clamp(1e-4, 100.0), Tensor::log) * power, Tensor::exp)
}

impl PygKeys for GenConv {
    const KEYS: Naming = Naming::of(&[
        renamed("sources", "lin_src"),
        renamed("targets", "lin_dst"),
        renamed("edges", "lin_edge"),
        spelled("network", "mlp", Spelling::WithDropout),
        renamed("temperature", "aggr_module.t"),
        renamed("power", "aggr_module.p"),
        renamed("message_scale", "msg_norm.scale"),
    ]);
}
