use burn::{
    module::ModuleDisplay,
    nn::{Linear, norm::Normalization},
    prelude::*,
};

use crate::{
    graph::{Edges, Graph, refuse_sample},
    memory,
    message::over_all_pairs,
    nn::{
        Epilogue, FeedForward, GraphLayer, Mlp, MlpConfig, NodeFeatures, Norm,
        base::{heads::Heads, layer::expect_nodes, linear, mlp::normalize},
    },
    ops::{Activation, Attention, EpilogueOp, map_rows, plus, split_columns},
    shape::expect_size,
};

/// The settings of a [`Gps`].
#[derive(Config, Debug)]
#[non_exhaustive]
pub struct GpsConfig {
    /// The width of the input and of the output.
    pub width: usize,
    /// The number of heads, which share that width.
    #[config(default = 1)]
    pub heads: usize,
    /// The three normalisations.
    #[config(default = "Some(Norm::Batch)")]
    pub norm: Option<Norm>,
    /// The activation inside the network.
    #[config(default = "Activation::Relu")]
    pub hidden_activation: Activation,
    /// The chance of zeroing each value of the three branches, and inside the network, during training.
    #[config(default = 0.0)]
    pub dropout: f64,
    /// The chance of zeroing each attention weight during training.
    #[config(default = 0.0)]
    pub attention_dropout: f64,
}

impl GpsConfig {
    /// Makes the layer around a graph layer that keeps the width.
    ///
    /// # Panics
    ///
    /// If the heads do not divide the width.
    #[track_caller]
    pub fn init<L: GraphLayer>(&self, local: L, device: &Device) -> Gps<L> {
        let Self { width, heads, .. } = *self;
        assert!(heads > 0 && width.is_multiple_of(heads), "Gps: {heads} heads do not divide `width`, which is {width}");
        let map = |d_output, initializer| Linear {
            bias: linear::zero_bias(true, d_output, device),
            ..linear::new([width, d_output], false, &initializer, device)
        };
        let norm = || self.norm.map(|norm| norm.init(width, device));
        Gps {
            local,
            attention_input: map(3 * width, linear::GLOROT),
            attention_output: map(width, linear::DEFAULT_INITIALIZER),
            network: MlpConfig::new(vec![width, 2 * width, width])
                .with_activation(self.hidden_activation)
                .with_dropout(self.dropout)
                .init(device),
            local_norm: norm(),
            attention_norm: norm(),
            output_norm: norm(),
            heads: Heads::new("Gps", [heads, width / heads], true, self.attention_dropout, device),
            dropout: Epilogue::on(device, Activation::Identity, self.dropout),
        }
    }
}

/// The layer of Rampášek et al., [Recipe for a General, Powerful, Scalable Graph
/// Transformer](https://arxiv.org/abs/2205.12454).
///
/// ```text
/// h = local_norm(x + local(x, edges)) + attention_norm(x + attention(x))
/// y = output_norm(h + network(h))
/// ```
///
/// Each node attends to all nodes of its own graph. Values on the edges go to `local` alone.
///
/// # Shapes
///
/// - x and output: `[nodes, width]`
///
/// # Memory
///
/// That of `local`, about fifteen `[nodes, width]`, and one block of pairs at a time. Nothing is
/// padded and no scores are kept, but the time grows with the square of each graph's size.
///
/// # Example
///
/// ```
/// # use burn::prelude::*;
/// # use burn_gnn::prelude::*;
/// # let device = Device::flex();
/// let graph = Graph::from_edges(4, [(0, 1), (1, 2), (3, 2)], &device)?;
/// let layer = GpsConfig::new(8).with_heads(2).init(SageConfig::new(8, 8).init(&device), &device);
/// assert_eq!(layer.forward(Tensor::ones([4, 8], &device), &graph).dims(), [4, 8]);
/// # Ok::<(), GraphError>(())
/// ```
#[derive(Module, Debug)]
pub struct Gps<L> {
    /// The layer on the edges.
    pub local: L,
    /// The map to the queries, the keys and the values, side by side.
    pub attention_input: Linear,
    /// The map of the heads' results.
    pub attention_output: Linear,
    /// The network.
    pub network: Mlp,
    /// The normalisation of the local branch.
    pub local_norm: Option<Normalization>,
    /// The normalisation of the attention branch.
    pub attention_norm: Option<Normalization>,
    /// The normalisation of the output.
    pub output_norm: Option<Normalization>,
    heads: Heads,
    dropout: Epilogue,
}

impl<L: GraphLayer + ModuleDisplay, X: Into<NodeFeatures>> GraphLayer<X> for Gps<L> {
    fn forward(&self, x: X, edges: impl Into<Edges>) -> Tensor<2> {
        let _phase = memory::layer("Gps", self);
        let (edges, width) = (edges.into(), self.heads.inner());
        edges.expect_square("Gps");
        refuse_sample(edges.graph(), "Gps", "attends to all nodes");
        let x = x.into().into_sources("Gps", edges.graph());
        linear::weight_for("Gps", "x", &self.attention_input, &x);
        let local = self.local.forward(x.clone(), &edges);
        expect_nodes("Gps", "the local layer's output", &local, x.dims()[0], edges.graph());
        expect_size("Gps", "the local layer's output", &local.dims(), 1, width, "the layer's width");
        let add_and_norm = |x: &Tensor<2>, branch, norm: &Option<Normalization>| {
            let sum = plus(self.dropout.forward(branch), x.clone());
            map_rows(sum, width, |sum| norm.iter().fold(sum, |sum, norm| normalize(norm, sum, EpilogueOp::NONE)))
        };
        let attention = map_rows(x.clone(), width, |x| self.attend(x, edges.graph()));
        let h = plus(add_and_norm(&x, local, &self.local_norm), add_and_norm(&x, attention, &self.attention_norm));
        add_and_norm(&h, self.network.forward(h.clone()), &self.output_norm)
    }
}

impl<L> Gps<L> {
    fn attend(&self, x: Tensor<2>, graph: &Graph) -> Tensor<2> {
        let (all, heads, width) =
            (FeedForward::forward(&self.attention_input, x), self.heads.clone(), self.heads.inner());
        let ends = [all.clone().narrow(1, width, 2 * width), all.narrow(1, 0, width)];
        let attended = over_all_pairs(ends, graph.membership(), move |[sources, queries], pairs| {
            let [keys, values] = split_columns(sources);
            heads.attend(values, &pairs.into(), Attention::dot_of(heads.view(keys), heads.view(queries)), None)
        });
        FeedForward::forward(&self.attention_output, attended)
    }
}
