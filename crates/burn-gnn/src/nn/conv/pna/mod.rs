mod messages;
mod scalers;

use burn::{
    module::Param,
    nn::{Initializer, Linear},
    prelude::*,
};

use crate::{
    graph::{Edges, End, Graph},
    nn::{
        Aggregator, Epilogue, GraphLayer, Mlp, MlpConfig, NodeFeatures,
        kit::{Accepts, Init, Layer, LinearExt, Term},
    },
    ops::{Activation, concat_columns, maybe_times, nodewise, plus},
    pyg_keys::{Naming, PygKeys, renamed},
};

use messages::{Messages, share};
pub use scalers::Scaler;

/// The settings of a [`Pna`].
#[derive(Config, Debug)]
#[non_exhaustive]
pub struct PnaConfig {
    /// The number of input features.
    pub d_input: usize,
    /// The number of output features.
    pub d_output: usize,
    /// The in-degree histogram of the training set, whose entry `d` is the number of nodes with in-degree `d`. See
    /// [`degree_histogram`](Self::degree_histogram). Loading a state dict overwrites the means that are computed from
    /// it.
    pub degrees: Vec<usize>,
    /// The aggregators that are applied to the messages.
    #[config(default = "vec![Aggregator::Mean, Aggregator::Min, Aggregator::Max, Aggregator::Deviation]")]
    pub aggregators: Vec<Aggregator>,
    /// The degree scalers. Each one is applied to the result of every aggregator.
    #[config(default = "vec![Scaler::Identity, Scaler::Amplification, Scaler::Attenuation]")]
    pub scalers: Vec<Scaler>,
    /// The number of edge features. If this is set, the layer requires edge features.
    pub d_edge: Option<usize>,
    /// The number of towers, which are parallel copies of the layer. Each computes `d_output / towers` features.
    #[config(default = 1)]
    pub towers: usize,
    /// Whether to split the input features between the towers.
    #[config(default = false)]
    pub divide_input: bool,
    /// The number of linear layers before the aggregation, in each tower's message network.
    #[config(default = 1)]
    pub pre_layers: usize,
    /// The number of linear layers after the aggregation, in each tower's update network.
    #[config(default = 1)]
    pub post_layers: usize,
    /// The activation function inside the message and update networks.
    #[config(default = "Activation::Relu")]
    pub hidden_activation: Activation,
    /// Whether the scalers' mean degree and mean log-degree are learned. They are saved with the module either way.
    #[config(default = false)]
    pub train_degrees: bool,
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

impl PnaConfig {
    /// Computes the in-degree histogram of some graphs, for [`degrees`](Self::degrees).
    pub fn degree_histogram<'a>(graphs: impl IntoIterator<Item = &'a Graph>) -> Vec<usize> {
        let mut counts = Vec::new();
        for degree in graphs.into_iter().flat_map(|graph| graph.topology().degrees(End::Target)) {
            counts.resize(counts.len().max(degree as usize + 1), 0);
            counts[degree as usize] += 1;
        }
        counts
    }

    /// Creates the layer.
    ///
    /// # Panics
    ///
    /// - If `aggregators` or `scalers` is empty, or `towers`, `pre_layers` or `post_layers` is zero.
    /// - If `towers` does not divide `d_output`, or does not divide `d_input` when `divide_input` is set.
    /// - If `degrees` counts no node with an incoming edge.
    #[track_caller]
    pub fn init(&self, device: &Device) -> Pna {
        let init = Init::new(&self.initializer, device);
        let (towers, statistics) = (self.towers, self.aggregators.len() * self.scalers.len());
        assert!(
            towers * statistics * self.pre_layers * self.post_layers > 0,
            "Pna: `aggregators` and `scalers` must not be empty, and `towers`, `pre_layers` and `post_layers` must be \
             at least 1"
        );
        let shares = if self.divide_input { towers } else { 1 };
        assert!(
            self.d_input.is_multiple_of(shares) && self.d_output.is_multiple_of(towers),
            "Pna: {towers} towers must divide `d_output`, which is {}, and with `divide_input` also `d_input`, \
             which is {}",
            self.d_output,
            self.d_input
        );
        assert!(
            self.degrees.iter().skip(1).any(|&count| count > 0),
            "Pna: `degrees` counts no node with an edge, so the scalers would divide by a mean degree of zero; pass \
             the `PnaConfig::degree_histogram` of the training graphs"
        );
        let mean = |of_degree: fn(f64) -> f64| {
            let sum: f64 = self
                .degrees
                .iter()
                .zip(0..)
                .map(|(&count, degree)| count as f64 * of_degree(f64::from(degree)))
                .sum();
            init.scalar(sum / self.degrees.iter().sum::<usize>() as f64, self.train_degrees)
        };
        let networks = |d_input, d_output, depth| {
            let config = MlpConfig::new([vec![d_input], vec![d_output; depth]].concat())
                .with_activation(self.hidden_activation)
                .with_initializer(self.initializer.clone());
            (0..towers).map(|_| config.init(device)).collect()
        };
        let (width, new) = (self.d_input / shares, |dims| init.linear(dims, true));
        Pna {
            edges: self.d_edge.map(|d_edge| new([d_edge, width])),
            messages: networks((2 + usize::from(self.d_edge.is_some())) * width, width, self.pre_layers),
            updates: networks((statistics + 1) * width, self.d_output / towers, self.post_layers),
            output: new([self.d_output; 2]),
            mean_degree: mean(|degree| degree),
            mean_log_degree: mean(f64::ln_1p),
            epilogue: init.epilogue(self.activation, self.dropout),
            aggregators: self.aggregators.clone(),
            scalers: self.scalers.clone(),
            d_input: self.d_input,
            width,
        }
    }
}

/// The PNA layer of Corso et al., [Principal Neighbourhood Aggregation for Graph
/// Nets](https://arxiv.org/abs/2004.05718).
///
/// ```text
/// m[j -> i] = weight * message([x[i], x[j], edges(features)])
/// s[i]      = each scaler times each aggregator of m[j -> i]
/// y[i]      = output(update([x[i], s[i]]) of each tower)
/// ```
///
/// # Shapes
///
/// - x: `[sources, d_input]`, or a pair of that and `[targets, d_input]`
/// - edge features, if `d_edge` is set: `[edges, d_edge]`
/// - edge weights, if any: `[edges]`
/// - output: `[targets, d_output]`
///
/// # Memory
///
/// Stores one chunk of [`message`](crate::message)s, and a few `[targets, d_input]` tensors for each aggregator. Without
/// `divide_input`, each tower stores its own such tensors. A variance or a standard deviation takes a second pass over
/// the edges, which keeps it accurate when the mean is large.
///
/// With one `pre_layers` and neither edge features nor edge weights, a message is the sum of a linear transformation of
/// each end. The layer then transforms the nodes, and aggregates them with fused kernels.
///
/// # Example
///
/// ```
/// # use burn::prelude::*;
/// # use burn_gnn::prelude::*;
/// # let device = Device::flex();
/// let graph = Graph::from_edges(4, [(0, 1), (1, 2), (3, 2)], &device)?;
/// let layer = PnaConfig::new(8, 6, PnaConfig::degree_histogram([&graph])).with_towers(2).init(&device);
/// assert_eq!(layer.forward(Tensor::ones([4, 8], &device), &graph).dims(), [4, 6]);
/// # Ok::<(), GraphError>(())
/// ```
#[derive(Module, Debug)]
pub struct Pna {
    /// The linear layer applied to the edge features.
    pub edges: Option<Linear>,
    /// The message network of each tower.
    pub messages: Vec<Mlp>,
    /// The update network of each tower.
    pub updates: Vec<Mlp>,
    /// The linear layer that mixes the towers' outputs.
    pub output: Linear,
    /// The mean of the in-degree `d` over the training set, of shape `[1]`.
    pub mean_degree: Param<Tensor<1>>,
    /// The mean of `ln(d + 1)` over the training set, of shape `[1]`.
    pub mean_log_degree: Param<Tensor<1>>,
    epilogue: Epilogue,
    #[module(skip)]
    aggregators: Vec<Aggregator>,
    #[module(skip)]
    scalers: Vec<Scaler>,
    d_input: usize,
    /// The number of input features of one tower.
    width: usize,
}

impl Layer for Pna {
    const NAME: &'static str = "Pna";

    fn accepts(&self) -> Accepts {
        Accepts::edge_weights().with_edge_features(self.edges.as_ref().map(Linear::d_input))
    }
}

impl<X: Into<NodeFeatures>> GraphLayer<X> for Pna {
    fn forward(&self, x: X, edges: impl Into<Edges>) -> Tensor<2> {
        let call = self.begin(edges);
        let (sources, targets) = call.endpoints(x);
        let sources = sources.expect_width(self.d_input).expect_on(&self.mean_degree.device()).eval();
        let targets = targets.expect_width(self.d_input).eval();
        let towers = nodewise([targets, sources], self.output.d_input(), |[targets, sources]| {
            let messages = Messages {
                edges: &self.edges,
                towers: &self.messages,
                aggregators: &self.aggregators,
                width: self.width,
            };
            let statistics = messages.statistics(sources, targets.clone(), call.edges());
            let means = [self.mean_degree.val(), self.mean_log_degree.val()];
            let factors: Vec<_> =
                self.scalers.iter().map(|scaler| scaler.factors(call.graph(), means.clone())).collect();
            let update = |(tower, network): (usize, &Mlp)| {
                let of_tower = |all: &Tensor<2>| share(all.clone(), tower, self.width);
                let aggregated = concat_columns(statistics.iter().map(of_tower).collect());
                self.update(network, call.term(of_tower(&targets)), aggregated, &factors)
            };
            concat_columns(self.updates.iter().enumerate().map(update).collect())
        });
        call.term(towers).linear(&self.output).finish(&self.epilogue)
    }
}

impl Pna {
    /// `network([x, each scaler times aggregated])`. A scaler is one factor per node, so it is applied after the first
    /// linear layer. The concatenation, which is 13 times as wide as `x` by default, is then never built.
    fn update(&self, network: &Mlp, x: Term, aggregated: Tensor<2>, factors: &[Option<Tensor<2>>]) -> Tensor<2> {
        let (first, width) = (&network.linears[0], aggregated.dims()[1]);
        let weight = first.weight.val();
        let scaled = factors.iter().enumerate().map(|(scaler, factors)| {
            let weight = weight.clone().narrow(0, self.width + scaler * width, width);
            let product = Term::new(Self::NAME, "the aggregated messages", aggregated.clone()).matmul(weight);
            maybe_times(product.eval(), factors.clone())
        });
        let neighbours = scaled.reduce(plus);
        network.after_first(x.affine(weight.narrow(0, 0, self.width), first.bias_value()) + neighbours)
    }
}

impl PygKeys for Pna {
    const KEYS: Naming = Naming::of(&[
        renamed("edges", "edge_encoder"),
        renamed("messages", "pre_nns"),
        renamed("updates", "post_nns"),
        renamed("output", "lin"),
        renamed("mean_degree", "aggr_module.avg_deg_lin"),
        renamed("mean_log_degree", "aggr_module.avg_deg_log"),
    ]);
}
