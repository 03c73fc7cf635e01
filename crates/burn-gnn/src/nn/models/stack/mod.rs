mod recipe;

use burn::{
    module::ModuleDisplay,
    nn::{Linear, norm::Normalization},
    prelude::*,
};
use recipe::Kind;

use crate::{
    graph::{Edges, expect_hops},
    message::recompute,
    nn::{
        AnyLayer, Epilogue, FeedForward, Gat, GatConfig, Gcn, GcnConfig, Gin, GinConfig, GraphLayer, Jump,
        JumpingKnowledge, JumpingKnowledgeConfig, MlpConfig, Norm, Sage, SageConfig, base::mlp::normalize, kit::Init,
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
    /// The width of the input.
    pub d_input: usize,
    /// The width between the layers.
    pub d_hidden: usize,
    /// The number of graph layers.
    pub depth: usize,
    /// The width of the output, if it is not `d_hidden`.
    pub d_output: Option<usize>,
    /// The normalisation after each hidden layer.
    pub norm: Option<Norm>,
    /// The activation after that.
    #[config(default = "Activation::Relu")]
    pub activation: Activation,
    /// The chance of zeroing each hidden value during training.
    #[config(default = 0.0)]
    pub dropout: f64,
    /// Whether a hidden layer's input is added to its result, where the two are equally wide.
    #[config(default = false)]
    pub residual: bool,
    /// With this, every layer is hidden, and a linear map of their combination is the output.
    pub jump: Option<Jump>,
    /// Whether each layer keeps only its input, and runs again in backward.
    #[config(default = false)]
    pub recompute: bool,
}

impl StackConfig {
    /// A stack of [`Gcn`] layers.
    #[track_caller]
    pub fn init_gcn(&self, device: &Device) -> Stack<Gcn> {
        self.init_with(|d_input, d_output| GcnConfig::new(d_input, d_output).init(device), device)
            .made_by(self, Kind::Gcn)
    }

    /// A stack of [`Sage`] layers.
    #[track_caller]
    pub fn init_sage(&self, device: &Device) -> Stack<Sage> {
        self.init_with(|d_input, d_output| SageConfig::new(d_input, d_output).init(device), device)
            .made_by(self, Kind::Sage)
    }

    /// A stack of [`Gin`] layers, each around two linear maps with the stack's norm and activation.
    #[track_caller]
    pub fn init_gin(&self, device: &Device) -> Stack<Gin> {
        let layer = |d_input, d_output| {
            let network = MlpConfig::new(vec![d_input, d_output, d_output])
                .with_norm(self.norm)
                .with_activation(self.activation);
            GinConfig::new().init(network.init(device), device)
        };
        self.init_with(layer, device).made_by(self, Kind::Gin)
    }

    /// A stack of [`Gat`] layers, whose attention also has the stack's dropout. The heads share
    /// `d_hidden`, and are averaged in a layer that gives `d_output`.
    ///
    /// # Panics
    ///
    /// If the heads do not divide `d_hidden`.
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

    /// A stack of the layers that `layer` makes, in order, from their input and output widths.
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
            norms: (0..hidden).filter_map(|_| Some(self.norm?.init(d_hidden, device))).collect(),
            output: jump.as_ref().map(|jump| init.linear([jump.d_output(), d_output], true)),
            jump: jump.map(|jump| jump.init(device)),
            epilogue: init.epilogue(self.activation, self.dropout),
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
/// These are PyTorch Geometric's `GCN`, `GraphSAGE`, `GIN` and `GAT`, and load their state dicts.
///
/// # Shapes
///
/// - x: `[nodes, d_input]`
/// - output: `[nodes, d_output]`
///
/// # Memory
///
/// What each layer keeps. With `recompute`, one `[nodes, d_hidden]` for each layer and the rest
/// for one layer at a time, at the cost of a second forward pass.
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
    /// One for each hidden layer, or none.
    pub norms: Vec<Normalization>,
    /// The combination of the layers.
    pub jump: Option<JumpingKnowledge>,
    /// The map of that combination.
    pub output: Option<Linear>,
    epilogue: Epilogue,
    residual: bool,
    recompute: bool,
    /// A [`Recipe`] as JSON, unless the layers are the user's own choice.
    recipe: Hint,
}

impl<L: GraphLayer + ModuleDisplay + 'static> GraphLayer for Stack<L> {
    fn forward(&self, x: Tensor<2>, edges: impl Into<Edges>) -> Tensor<2> {
        let edges = edges.into();
        expect_hops(edges.graph().topology(), "Stack", self.layers.len());
        self.forward_blocks(x, |_| edges.clone())
    }
}

/// A layer and, if it is hidden, what follows it.
type Step<L> = (L, Option<Normalization>, Option<Epilogue>);

impl<L: GraphLayer + ModuleDisplay + 'static> Stack<L> {
    /// [`forward`](GraphLayer::forward) with each layer's own edges, such as the blocks of a sampled
    /// batch: `|layer| batch.layer(layer)`. The output has the rows of the last.
    #[track_caller]
    pub fn forward_blocks(&self, x: Tensor<2>, edges_of: impl FnMut(usize) -> Edges) -> Tensor<2> {
        let x = self.first_layers(self.layers.len(), x, edges_of);
        match &self.output {
            Some(output) => FeedForward::forward(output, x),
            None => x,
        }
    }

    /// The nodes' embeddings: what the last layer, or with jumping knowledge the output's map, takes.
    #[track_caller]
    pub fn embed(&self, x: Tensor<2>, edges: impl Into<Edges>) -> Tensor<2> {
        let (edges, hidden) = (edges.into(), self.layers.len() - usize::from(self.jump.is_none()));
        expect_hops(edges.graph().topology(), "Stack", hidden);
        self.first_layers(hidden, x, |_| edges.clone())
    }

    /// The output of so many layers, combined if there is jumping knowledge.
    #[track_caller]
    fn first_layers(&self, count: usize, mut x: Tensor<2>, mut edges_of: impl FnMut(usize) -> Edges) -> Tensor<2> {
        let mut earlier = Vec::new();
        for (depth, layer) in self.layers.iter().enumerate().take(count) {
            let is_hidden = depth + 1 < self.layers.len() || self.jump.is_some();
            let step = (layer.clone(), self.norms.get(depth).cloned(), is_hidden.then(|| self.epilogue.clone()));
            let skip = (self.residual && is_hidden).then(|| x.clone());
            x = if self.recompute { recomputed(&step, x, &edges_of(depth)) } else { run(&step, x, edges_of(depth)) };
            let [rows, width] = x.dims();
            if let Some(skip) = skip.filter(|skip| skip.dims()[1] == width) {
                x = plus(x, take_rows(skip, 0..rows));
            }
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
fn run<L: GraphLayer>((layer, norm, epilogue): &Step<L>, x: Tensor<2>, edges: Edges) -> Tensor<2> {
    let mut y = layer.forward(x, edges);
    if let Some(norm) = norm {
        y = normalize(norm, y);
    }
    match epilogue {
        Some(epilogue) => epilogue.forward(y),
        None => y,
    }
}

/// Tracked values on the edges go in as inputs. Constant ones stay, with what is cached for them.
#[track_caller]
fn recomputed<L: GraphLayer + ModuleDisplay + 'static>(step: &Step<L>, x: Tensor<2>, edges: &Edges) -> Tensor<2> {
    let tracked = [edges.weights(), edges.features()].map(|values| values.filter(Tensor::is_tracked));
    let [has_weights, has_features] = tracked.each_ref().map(Option::is_some);
    let rest = if has_weights { edges.without_weights() } else { edges.clone() };
    let rest = if has_features { rest.without_features() } else { rest };
    let [weights, features] = tracked.map(|values| values.unwrap_or_else(|| x.clone().without_autodiff()));
    recompute(step, [x, weights, features], move |step, [x, weights, features]| {
        let edges = if has_weights { rest.clone().weighted(weights) } else { rest.clone() };
        run(step, x, if has_features { edges.with_features(features) } else { edges })
    })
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
