use burn::{module::ModuleDisplay, nn::Linear, prelude::*};

use crate::{
    graph::{Edges, Graph},
    message::over_all_pairs,
    nn::{
        AnyNorm, Epilogue, FeedForward, GraphLayer, Mlp, MlpConfig, NodeFeatures, Norm,
        kit::{Accepts, Heads, Init, Layer},
    },
    ops::{Activation, map_rows, plus, split_columns},
    pyg_keys::{Naming, PygKeys, Spelling, renamed, spelled, transposed},
};

/// The settings of a [`Gps`].
#[derive(Config, Debug)]
#[non_exhaustive]
pub struct GpsConfig {
    /// The number of input features, which is also the number of output features.
    pub width: usize,
    /// The number of attention heads. Each has `width / heads` features.
    #[config(default = 1)]
    pub heads: usize,
    /// The normalisation applied to the local branch, the attention branch and the output.
    #[config(default = "Some(Norm::Batch)")]
    pub norm: Option<Norm>,
    /// The activation function inside the MLP.
    #[config(default = "Activation::Relu")]
    pub hidden_activation: Activation,
    /// The dropout probability during training. It applies to the outputs of the local layer, the attention and the
    /// MLP, and inside the MLP.
    #[config(default = 0.0)]
    pub dropout: f64,
    /// The dropout probability of the attention weights during training.
    #[config(default = 0.0)]
    pub attention_dropout: f64,
}

impl GpsConfig {
    /// Creates the layer around a message passing layer, `local`, which must have `width` input and output features.
    ///
    /// # Panics
    ///
    /// If `heads` does not divide `width`.
    #[track_caller]
    pub fn init<L: GraphLayer>(&self, local: L, device: &Device) -> Gps<L> {
        let init = Init::on(device);
        let Self { width, heads, .. } = *self;
        assert!(heads > 0 && width.is_multiple_of(heads), "Gps: {heads} heads do not divide `width`, which is {width}");
        let norm = || self.norm.map(|norm| norm.init(width, device));
        Gps {
            local,
            attention_input: Init::new(&Init::GLOROT, device).linear_with_zero_bias([width, 3 * width], true),
            attention_output: init.linear_with_zero_bias([width; 2], true),
            network: MlpConfig::new(vec![width, 2 * width, width])
                .with_activation(self.hidden_activation)
                .with_dropout(self.dropout)
                .init(device),
            local_norm: norm(),
            attention_norm: norm(),
            output_norm: norm(),
            heads: Heads::new("Gps", [heads, width / heads], true, self.attention_dropout, device),
            dropout: init.dropout(self.dropout),
        }
    }
}

/// The GraphGPS layer of Rampášek et al., [Recipe for a General, Powerful, Scalable Graph
/// Transformer](https://arxiv.org/abs/2205.12454).
///
/// ```text
/// h = local_norm(x + local(x, edges)) + attention_norm(x + attention(x))
/// y = output_norm(h + network(h))
/// ```
///
/// Each node attends to all nodes of its own graph. Edge weights, edge features and relations are passed only to
/// `local`.
///
/// # Shapes
///
/// - x and output: `[nodes, width]`
///
/// # Memory
///
/// Stores whatever `local` stores, about fifteen `[nodes, width]` tensors, and one block of node pairs at a time.
/// Graphs are not padded and attention scores are not stored, but the time is quadratic in each graph's number of
/// nodes.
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
    /// The local message passing layer.
    pub local: L,
    /// The linear layer that computes the queries, the keys and the values, concatenated.
    pub attention_input: Linear,
    /// The linear layer applied to the concatenated heads.
    pub attention_output: Linear,
    /// The MLP applied to the sum of the two branches.
    pub network: Mlp,
    /// The normalisation of the local branch.
    pub local_norm: Option<AnyNorm>,
    /// The normalisation of the attention branch.
    pub attention_norm: Option<AnyNorm>,
    /// The normalisation of the output.
    pub output_norm: Option<AnyNorm>,
    heads: Heads,
    dropout: Epilogue,
}

impl<L: Module + ModuleDisplay> Layer for Gps<L> {
    const NAME: &'static str = "Gps";

    fn accepts(&self) -> Accepts {
        Accepts::any_edge_values().on_one_node_set().on_whole_graph("attends to all nodes")
    }
}

impl<L: GraphLayer + ModuleDisplay, X: Into<NodeFeatures>> GraphLayer<X> for Gps<L> {
    fn forward(&self, x: X, edges: impl Into<Edges>) -> Tensor<2> {
        let call = self.begin(edges);
        let width = self.heads.d_inner();
        let x = call.sources(x).expect_input_of(&self.attention_input).eval();
        let local = self.local.forward(x.clone(), call.edges());
        let local = call.per_target("the local layer's output", local).expect_width(width).eval();
        let attention = map_rows(x.clone(), width, |x| self.attend(x, call.graph()));
        let add_and_norm = |x: &Tensor<2>, branch, norm: &Option<AnyNorm>| {
            let sum = plus(self.dropout.forward(branch), x.clone());
            match norm {
                Some(norm) => norm.forward(sum, Some(call.graph())),
                None => sum,
            }
        };
        let h = plus(add_and_norm(&x, local, &self.local_norm), add_and_norm(&x, attention, &self.attention_norm));
        add_and_norm(&h, self.network.forward(h.clone()), &self.output_norm)
    }
}

impl<L> Gps<L> {
    fn attend(&self, x: Tensor<2>, graph: &Graph) -> Tensor<2> {
        let all = FeedForward::forward(&self.attention_input, x);
        let (heads, width) = (self.heads.clone(), self.heads.d_inner());
        let ends = [all.clone().narrow(1, width, 2 * width), all.narrow(1, 0, width)];
        let attended = over_all_pairs(ends, graph.membership(), move |[sources, queries], pairs| {
            let [keys, values] = split_columns(sources);
            heads.attend_over(&pairs.into(), heads.dot_product_scores(keys, queries), values, None)
        });
        FeedForward::forward(&self.attention_output, attended)
    }
}

impl<L> PygKeys for Gps<L> {
    const KEYS: Naming = Naming::of(&[
        renamed("local", "conv"),
        transposed("attention_input.weight", "attn.in_proj_weight"),
        renamed("attention_input.bias", "attn.in_proj_bias"),
        renamed("attention_output", "attn.out_proj"),
        spelled("network", "mlp", Spelling::WithDropout),
        spelled("local_norm", "norm1", Spelling::Pyg),
        spelled("attention_norm", "norm2", Spelling::Pyg),
        spelled("output_norm", "norm3", Spelling::Pyg),
    ]);
}
