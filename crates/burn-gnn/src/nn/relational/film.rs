use burn::{
    nn::{Initializer, Linear},
    prelude::*,
};

use crate::{
    graph::Edges,
    nn::{
        FeedForward, GraphLayer, Mlp, MlpConfig, NodeFeatures,
        kit::{Accepts, Init, Layer},
    },
    ops::{Activation, EpilogueOp, Reduce, activate, plus, split_columns, times},
    pyg_keys::{Naming, PygKeys, Spelling, renamed, spelled},
};

/// The settings of a [`Film`].
#[derive(Config, Debug)]
#[non_exhaustive]
pub struct FilmConfig {
    /// The number of input features.
    pub d_input: usize,
    /// The number of output features.
    pub d_output: usize,
    /// The number of input features of the target nodes, if it differs from `d_input` on a bipartite graph.
    pub d_target: Option<usize>,
    /// The number of relations. With more than one, the layer needs the relation of each edge.
    #[config(default = 1)]
    pub relations: usize,
    /// The hidden widths of the networks that compute the shift and the scale. If the list is empty, each network is a
    /// single linear layer.
    #[config(default = "Vec::new()")]
    pub hidden: Vec<usize>,
    /// How the messages of one relation are aggregated.
    #[config(default = "Reduce::Mean")]
    pub reduce: Reduce,
    /// The activation function applied to each message, and to the node's own term.
    #[config(default = "Activation::Relu")]
    pub activation: Activation,
    /// The initialiser of the parameters.
    #[config(default = "Init::KAIMING")]
    pub initializer: Initializer,
}

impl FilmConfig {
    /// Creates the layer.
    ///
    /// # Panics
    ///
    /// If `relations` is zero.
    #[track_caller]
    pub fn init(&self, device: &Device) -> Film {
        let init = Init::new(&self.initializer, device);
        assert!(self.relations > 0, "Film: `relations` must be at least 1");
        EpilogueOp::check_fixed(self.activation);
        let d_target = self.d_target.unwrap_or(self.d_input);
        let map = |d_input| init.linear([d_input, self.d_output], false);
        let modulation = |bias| {
            MlpConfig::new([&[d_target], self.hidden.as_slice(), &[2 * self.d_output]].concat())
                .with_bias(bias)
                .with_initializer(self.initializer.clone())
                .init(device)
        };
        Film {
            neighbors: (0..self.relations).map(|_| map(self.d_input)).collect(),
            modulations: (0..self.relations).map(|_| modulation(true)).collect(),
            root: map(d_target),
            root_modulation: modulation(!self.hidden.is_empty()),
            reduce: self.reduce,
            activation: self.activation,
        }
    }
}

/// The FiLM layer of Brockschmidt, [GNN-FiLM: Graph Neural Networks with Feature-wise Linear
/// Modulation](https://arxiv.org/abs/1906.12192).
///
/// ```text
/// [shift, scale] = modulations[r](x[i])
/// y[i] = sum over relations r of reduce over its edges j -> i of
///        weight * activation(scale * neighbors[r](x[j]) + shift)
/// ```
///
/// Each node also adds a term of the same form for its own features, computed with `root` and `root_modulation`.
///
/// # Shapes
///
/// - x: `[sources, d_input]`, or a pair of that and `[targets, d_target]`
/// - edge weights, if any: `[edges]`
/// - output: `[targets, d_output]`
///
/// # Memory
///
/// Stores three `[nodes, d_output]` tensors per relation, and one chunk of [`message`](crate::message)s. For hundreds
/// of relations, use [`Rgcn`](crate::nn::Rgcn).
///
/// # Example
///
/// ```
/// # use burn::prelude::*;
/// # use burn_gnn::prelude::*;
/// # let device = Device::flex();
/// let graph = Graph::from_edges(4, [(0, 1), (1, 2), (3, 2)], &device)?;
/// let edges = graph.with_relations(&Index::new(2, [0, 1, 1], &device)?);
/// let layer = FilmConfig::new(8, 2).with_relations(2).init(&device);
/// assert_eq!(layer.forward(Tensor::ones([4, 8], &device), edges).dims(), [4, 2]);
/// # Ok::<(), GraphError>(())
/// ```
#[derive(Module, Debug)]
pub struct Film {
    /// For each relation, the linear layer applied to the source nodes.
    pub neighbors: Vec<Linear>,
    /// For each relation, the network that computes the shift and the scale from the target node's features.
    pub modulations: Vec<Mlp>,
    /// The linear layer applied to each node's own features.
    pub root: Linear,
    /// The network that computes the shift and the scale of the node's own term.
    pub root_modulation: Mlp,
    #[module(skip)]
    reduce: Reduce,
    #[module(skip)]
    activation: Activation,
}

impl Layer for Film {
    const NAME: &'static str = "Film";

    fn accepts(&self) -> Accepts {
        Accepts::edge_weights().with_optional_relations()
    }
}

impl<X: Into<NodeFeatures>> GraphLayer<X> for Film {
    fn forward(&self, x: X, edges: impl Into<Edges>) -> Tensor<2> {
        let call = self.begin(edges);
        let (sources, targets) = call.endpoints(x);
        let targets = targets.expect_input_of(&self.root).eval();
        let activation = self.activation;
        let modulate = move |x, modulation| {
            let [shift, scale] = split_columns(modulation);
            activate(plus(times(x, scale), shift), activation)
        };
        let own = call.term(targets.clone()).linear(&self.root).eval();
        let mut y = modulate(own, self.root_modulation.forward(targets.clone()));
        for (relation, edges) in by_relation(call.edges(), self.neighbors.len()).into_iter().enumerate() {
            let values = sources.clone().linear(&self.neighbors[relation]).eval();
            let ends = (values, self.modulations[relation].forward(targets.clone()));
            y = plus(y, edges.propagate(&None::<Mlp>, ends, self.reduce, move |_, e| modulate(e.source(), e.target())));
        }
        y
    }
}

#[track_caller]
fn by_relation(edges: &Edges, count: usize) -> Vec<Edges> {
    if count == 1 && edges.relations().is_none() {
        return vec![edges.clone()];
    }
    edges.expect_relations(Film::NAME, count);
    let groups = edges.relations().expect("it was just checked").ids().groups().view();
    let of_relation = |relation| {
        let (graph, kept) = edges
            .graph()
            .select_edges(&groups.columns[groups.row(relation)])
            .expect("the ids are the graph's own");
        edges.without_relations().carried_to(&graph, &kept)
    };
    (0..count).map(of_relation).collect()
}

impl PygKeys for Film {
    const KEYS: Naming = Naming::of(&[
        renamed("neighbors", "lins"),
        spelled("modulations", "films", Spelling::Bare),
        renamed("root", "lin_skip"),
        spelled("root_modulation", "film_skip", Spelling::Bare),
    ]);
}
