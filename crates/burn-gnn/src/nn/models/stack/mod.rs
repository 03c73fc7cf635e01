mod recipe;

use burn::{module::ModuleDisplay, nn::Linear, prelude::*};
use recipe::Kind;

use crate::{
    graph::{Edges, expect_hops},
    memory::Savings,
    message::recompute,
    nn::{
        AnyLayer, AnyNorm, Epilogue, FeedForward, Gat, GatConfig, Gcn, GcnConfig, Gin, GinConfig, GraphLayer, Jump,
        JumpingKnowledge, JumpingKnowledgeConfig, MlpConfig, Norm, Sage, SageConfig, kit::Init,
    },
    ops::{Activation, plus, take_rows},
    pyg_keys::{Keys, Naming, PygKeys, Spelling, join, renamed, special, spelled},
    reflect::{hint::Hint, tree::Node},
};

pub(crate) use recipe::{Fill, Recipe};

/// The settings of a [`Stack`].
#[derive(Config, Debug)]
#[non_exhaustive]
pub struct StackConfig {
    /// The number of input features.
    pub d_input: usize,
    /// The number of hidden features.
    pub d_hidden: usize,
    /// The number of graph layers.
    pub depth: usize,
    /// The number of output features. The default is `d_hidden`.
    pub d_output: Option<usize>,
    /// The normalisation after each hidden layer.
    pub norm: Option<Norm>,
    /// The constant that the normalisation adds to the variance. The default is 1e-5.
    pub norm_epsilon: Option<f64>,
    /// Whether the normalisation learns a scale and a shift. By default all but [`Norm::Instance`] do.
    pub norm_affine: Option<bool>,
    /// Whether the activation comes before the normalisation, like PyTorch Geometric's `act_first`. By default it comes
    /// after.
    pub activation_first: Option<bool>,
    /// The activation function of each hidden layer.
    #[config(default = "Activation::Relu")]
    pub activation: Activation,
    /// The dropout probability of each hidden layer during training.
    #[config(default = 0.0)]
    pub dropout: f64,
    /// Whether to add a residual connection around each hidden layer whose input and output have the same width.
    #[config(default = false)]
    pub residual: bool,
    /// The jumping knowledge mode. If it is set, every graph layer is a hidden layer, and a final linear layer computes
    /// the output from their combined outputs.
    pub jump: Option<Jump>,
    /// Whether to use activation checkpointing: each layer stores only its input, and runs again in the backward pass.
    #[config(default = false)]
    pub recompute: bool,
}

impl StackConfig {
    /// Creates a stack of [`Gcn`] layers.
    #[track_caller]
    pub fn init_gcn(&self, device: &Device) -> Stack<Gcn> {
        self.init_with(|d_input, d_output| GcnConfig::new(d_input, d_output).init(device), device)
            .made_by(self, Kind::Gcn)
    }

    /// Creates a stack of [`Sage`] layers.
    #[track_caller]
    pub fn init_sage(&self, device: &Device) -> Stack<Sage> {
        self.init_with(|d_input, d_output| SageConfig::new(d_input, d_output).init(device), device)
            .made_by(self, Kind::Sage)
    }

    /// Creates a stack of [`Gin`] layers. Each wraps a two-layer MLP with the stack's normalisation and activation.
    /// With PReLU, each MLP has a slope of its own, whereas PyTorch Geometric shares one.
    #[track_caller]
    pub fn init_gin(&self, device: &Device) -> Stack<Gin> {
        let layer = |d_input, d_output| {
            let network = MlpConfig::new(vec![d_input, d_output, d_output])
                .with_norm(self.norm)
                .with_norm_epsilon(self.norm_epsilon)
                .with_norm_affine(self.norm_affine)
                .with_activation_first(self.activation_first)
                .with_activation(self.activation);
            GinConfig::new().init(network.init(device), device)
        };
        self.init_with(layer, device).made_by(self, Kind::Gin)
    }

    /// Creates a stack of [`Gat`] layers, which also apply the stack's dropout to their attention weights.
    ///
    /// Each head has `d_hidden / heads` features, and the heads are concatenated. If `d_output` is set and `jump` is
    /// not, the last layer averages its heads instead.
    ///
    /// # Panics
    ///
    /// If `heads` does not divide `d_hidden`.
    #[track_caller]
    pub fn init_gat(&self, heads: usize, device: &Device) -> Stack<Gat> {
        let mut left = self.depth;
        let layer = |d_input, d_output: usize| {
            left -= 1;
            let concat = left > 0 || self.jump.is_some() || self.d_output.is_none();
            assert!(
                heads > 0 && (!concat || d_output.is_multiple_of(heads)),
                "Stack: {heads} heads do not divide `d_hidden`, which is {d_output}"
            );
            GatConfig::new(d_input, if concat { d_output / heads } else { d_output })
                .with_heads(heads)
                .with_concat(concat)
                .with_attention_dropout(self.dropout)
                .init(device)
        };
        self.init_with(layer, device).made_by(self, Kind::Gat { heads })
    }

    /// Creates a stack of any kind of layer. `layer` is called once for each layer, in order, with that layer's numbers
    /// of input and output features.
    ///
    /// # Panics
    ///
    /// If `depth` is zero.
    #[track_caller]
    pub fn init_with<L: GraphLayer>(&self, mut layer: impl FnMut(usize, usize) -> L, device: &Device) -> Stack<L> {
        let init = Init::on(device);
        let Self { d_hidden, depth, .. } = *self;
        assert!(depth > 0, "Stack: `depth` must be at least 1");
        let (d_output, hidden) = (self.d_output.unwrap_or(d_hidden), depth - usize::from(self.jump.is_none()));
        let widths = [vec![self.d_input], vec![d_hidden; hidden], vec![d_output; depth - hidden]].concat();
        let jump = self.jump.map(|jump| JumpingKnowledgeConfig::new(jump, d_hidden, depth));
        Stack {
            layers: widths.array_windows().map(|&[d_input, d_output]| layer(d_input, d_output)).collect(),
            norms: (0..hidden)
                .filter_map(|_| Some(self.norm?.init_with(d_hidden, self.norm_epsilon, self.norm_affine, device)))
                .collect(),
            output: jump.as_ref().map(|jump| init.linear([jump.d_output(), d_output], true)),
            jump: jump.map(|jump| jump.init(device)),
            epilogue: init.epilogue(self.activation, self.dropout),
            activation_first: self.activation_first.unwrap_or(false),
            residual: self.residual,
            recompute: self.recompute,
            recipe: Hint::of(None::<String>),
        }
    }
}

/// A whole model: graph layers with a normalisation, an activation and dropout between them.
///
/// ```text
/// for each hidden layer: x = dropout(activation(norm(layer(x)))) + x if residual
/// y = last layer(x), or with jumping knowledge: output(jump(each layer's x))
/// ```
///
/// Stacks correspond to PyTorch Geometric's models `GCN`, `GraphSAGE`, `GIN` and `GAT`, and load their state dicts.
///
/// # Shapes
///
/// - x: `[nodes, d_input]`
/// - output: `[nodes, d_output]`
///
/// # Memory
///
/// Stores whatever each layer stores. With `recompute`, it stores one `[nodes, d_hidden]` tensor per layer, and the
/// other intermediate results for only one layer at a time, at the cost of a second forward pass.
///
/// # Example
///
/// ```
/// # use burn::prelude::*;
/// # use burn_gnn::prelude::*;
/// # let device = Device::flex();
/// let graph = Graph::from_edges(4, [(0, 1), (1, 2), (3, 2)], &device)?;
/// let config = StackConfig::new(8, 32, 4).with_d_output(Some(3)).with_norm(Some(Norm::Batch));
/// let model = config.with_residual(true).with_recompute(true).init_sage(&device);
/// assert_eq!(model.forward(Tensor::ones([4, 8], &device), &graph).dims(), [4, 3]);
/// # Ok::<(), GraphError>(())
/// ```
#[derive(Module, Debug)]
pub struct Stack<L = AnyLayer> {
    /// The graph layers.
    pub layers: Vec<L>,
    /// The normalisation of each hidden layer. The list is empty if `norm` is unset.
    pub norms: Vec<AnyNorm>,
    /// The jumping knowledge module, if `jump` is set.
    pub jump: Option<JumpingKnowledge>,
    /// The linear layer applied to the result of jumping knowledge.
    pub output: Option<Linear>,
    epilogue: Epilogue,
    activation_first: bool,
    residual: bool,
    recompute: bool,
    /// A [`Recipe`] as JSON. It is empty for a stack from `init_with`, whose layers the user chose.
    recipe: Hint,
}

impl<L: GraphLayer + ModuleDisplay + 'static> GraphLayer for Stack<L> {
    fn forward(&self, x: Tensor<2>, edges: impl Into<Edges>) -> Tensor<2> {
        let edges = edges.into();
        expect_hops(edges.graph().topology(), "Stack", self.layers.len());
        self.forward_blocks(x, |_| edges.clone())
    }
}

/// A layer, with its normalisation and epilogue if it is a hidden layer.
#[derive(Module, Debug)]
struct Step<L> {
    layer: L,
    norm: Option<AnyNorm>,
    epilogue: Option<Epilogue>,
    activation_first: bool,
}

impl<L: GraphLayer + ModuleDisplay + 'static> Stack<L> {
    /// Applies the model like [`forward`](GraphLayer::forward), with separate edges for each layer.
    ///
    /// `edges_of` takes a layer's index. For the blocks of a sampled mini-batch, pass `|layer| batch.layer(layer)`. The
    /// output has one row per target node of the last layer's edges.
    #[track_caller]
    pub fn forward_blocks(&self, x: Tensor<2>, edges_of: impl FnMut(usize) -> Edges) -> Tensor<2> {
        let x = self.first_layers(self.layers.len(), x, edges_of);
        match &self.output {
            Some(output) => FeedForward::forward(output, x),
            None => x,
        }
    }

    /// Returns the node embeddings: the input of the last graph layer or, with jumping knowledge, the input of the
    /// final linear layer.
    #[track_caller]
    pub fn embed(&self, x: Tensor<2>, edges: impl Into<Edges>) -> Tensor<2> {
        let (edges, hidden) = (edges.into(), self.layers.len() - usize::from(self.jump.is_none()));
        expect_hops(edges.graph().topology(), "Stack", hidden);
        self.first_layers(hidden, x, |_| edges.clone())
    }

    /// The output of the first `count` layers, combined by jumping knowledge if the stack has it.
    #[track_caller]
    fn first_layers(&self, count: usize, mut x: Tensor<2>, edges_of: impl FnMut(usize) -> Edges) -> Tensor<2> {
        let step = |(depth, layer): (usize, &L)| {
            let is_hidden = depth + 1 < self.layers.len() || self.jump.is_some();
            Step {
                layer: layer.clone(),
                norm: self.norms.get(depth).cloned(),
                epilogue: is_hidden.then(|| self.epilogue.clone()),
                activation_first: self.activation_first,
            }
        };
        let steps = Vec::from_iter(self.layers.iter().enumerate().take(count).map(step));
        let edges = Vec::from_iter((0..count).map(edges_of));
        let (residual, must_save) = (self.residual, Savings::current().recomputes);
        // A layer's input is most of what it stores, so recomputing single layers saves little. Groups of about the
        // square root of the depth store the fewest inputs.
        let has_tracked_values = |edges: &Edges| tracked_values(edges).iter().any(Option::is_some);
        let in_groups = must_save && count > 3 && self.jump.is_none() && !edges.iter().any(has_tracked_values);
        let (group, mut earlier) = (if in_groups { count.isqrt() } else { 1 }, Vec::new());
        for (steps, edges) in steps.chunks(group).zip(edges.chunks(group)) {
            x = match (steps, edges) {
                ([step], [edges]) if self.recompute || must_save => {
                    with_skip(step, residual, x, |x| recomputed(step, x, edges))
                }
                ([step], [edges]) => with_skip(step, residual, x, |x| run(step, x, edges.clone())),
                _ => recomputed_group(steps.into(), residual, x, edges.into()),
            };
            earlier.extend(self.jump.is_some().then(|| x.clone()));
        }
        let Some(jump) = &self.jump else {
            return x;
        };
        let of_targets = earlier.into_iter().map(|all| take_rows(all, 0..x.dims()[0]));
        jump.forward(of_targets.collect())
    }
}

#[track_caller]
fn run<L: GraphLayer>(step: &Step<L>, x: Tensor<2>, edges: Edges) -> Tensor<2> {
    let y = step.layer.forward(x, &edges);
    let Some(epilogue) = step.epilogue.as_ref().map(Epilogue::op) else { return y };
    match &step.norm {
        Some(norm) if step.activation_first => {
            let [activation, dropout] = epilogue.split();
            norm.with_epilogue(activation.apply(y), Some(edges.graph()), dropout)
        }
        Some(norm) => norm.with_epilogue(y, Some(edges.graph()), epilogue),
        None => epilogue.apply(y),
    }
}

/// Runs a step under `recompute`. Edge values that require a gradient are passed as inputs. Constant ones stay on the
/// edges, which keeps their caches.
#[track_caller]
fn recomputed<L: GraphLayer + ModuleDisplay + 'static>(step: &Step<L>, x: Tensor<2>, edges: &Edges) -> Tensor<2> {
    let tracked = tracked_values(edges);
    let [has_weights, has_features] = tracked.each_ref().map(Option::is_some);
    let rest = if has_weights { edges.without_weights() } else { edges.clone() };
    let rest = if has_features { rest.without_features() } else { rest };
    let [weights, features] = tracked.map(|values| values.unwrap_or_else(|| x.clone().without_autodiff()));
    recompute(step, [x, weights, features], move |step, [x, weights, features]| {
        let edges = if has_weights { rest.clone().weighted(weights) } else { rest.clone() };
        run(step, x, if has_features { edges.with_features(features) } else { edges })
    })
}

/// Runs several layers, and stores only the input of the first. No edge value may require a gradient.
#[track_caller]
fn recomputed_group<L: GraphLayer + ModuleDisplay + 'static>(
    steps: Vec<Step<L>>,
    residual: bool,
    x: Tensor<2>,
    edges: Vec<Edges>,
) -> Tensor<2> {
    recompute(&steps, [x], move |steps, [x]| {
        let layers = steps.iter().zip(&edges);
        layers.fold(x, |x, (step, edges)| with_skip(step, residual, x, |x| run(step, x, edges.clone())))
    })
}

/// The edge weights and the edge features, if they require a gradient.
fn tracked_values(edges: &Edges) -> [Option<Tensor<2>>; 2] {
    [edges.weights(), edges.features()].map(|values| values.filter(Tensor::is_tracked))
}

/// Computes `layer(x)`, with a residual connection around a hidden layer that keeps the width.
fn with_skip<L>(step: &Step<L>, residual: bool, x: Tensor<2>, layer: impl FnOnce(Tensor<2>) -> Tensor<2>) -> Tensor<2> {
    let skip = (residual && step.epilogue.is_some()).then(|| x.clone());
    let y = layer(x);
    let [rows, width] = y.dims();
    match skip.filter(|skip| skip.dims()[1] == width) {
        Some(skip) => plus(y, take_rows(skip, 0..rows)),
        None => y,
    }
}

impl<L> PygKeys for Stack<L> {
    const KEYS: Naming = Naming::of(&[
        special("layers"),
        spelled("norms", "norms", Spelling::Pyg),
        renamed("jump", "jk"),
        renamed("output", "lin"),
    ])
    .and(special_keys);
}

/// PyG's `GIN` builds its networks as `MLP`s.
fn special_keys(keys: &mut Keys, node: &Node, key: &str, _: Spelling) {
    for (depth, layer) in node.list("layers").into_iter().enumerate() {
        let key = join(key, &format!("convs.{depth}"));
        match (layer.kind.as_str(), layer.at("network").zip(layer.at("eps"))) {
            ("Gin", Some((network, eps))) if keys.naming_of(layer).is_some() => {
                keys.module(network, &join(&key, "nn"), Spelling::Pyg);
                keys.plain(eps, &join(&key, "eps"));
            }
            _ => keys.plain(layer, &key),
        }
    }
}
