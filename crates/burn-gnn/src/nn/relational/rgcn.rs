use burn::{
    module::Param,
    nn::{Initializer, Linear},
    prelude::*,
};
use burn_gnn_kernels::working_dtype;

use super::relation_weights::matrix_keys;
use crate::{
    graph::{Edges, refuse_sample},
    nn::{
        Decomposition, Epilogue, GraphLayer, NodeFeatures, RelationWeights,
        kit::{Accepts, Call, Init, Layer, LinearExt},
    },
    ops::{Activation, Reduce, aggregate, gather, map_rows, maybe_times, relational_sum, times},
    pyg_keys::{Form, Keys, Naming, PygKeys, Spelling, join, same, special},
    reflect::tree::Node,
    shape::{as_matrix, expect_device, reshaped},
};

/// The settings of an [`Rgcn`].
#[derive(Config, Debug)]
#[non_exhaustive]
pub struct RgcnConfig {
    /// The width of the input or, for nodes without features, their number.
    pub d_input: usize,
    /// The width of the output.
    pub d_output: usize,
    /// The number of relations.
    pub relations: usize,
    /// The width of the targets' features, if they are a second node set of another width.
    pub d_target: Option<usize>,
    /// How the relations' matrices are stored.
    #[config(default = "Decomposition::Full")]
    pub decomposition: Decomposition,
    /// How the messages of one relation are combined: by their mean or their sum.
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
    /// How the weights start out. Biases start at zero.
    #[config(default = "Init::GLOROT")]
    pub initializer: Initializer,
}

impl RgcnConfig {
    /// Makes the layer.
    ///
    /// # Panics
    ///
    /// For a max or a min, or if the blocks do not divide both widths.
    #[track_caller]
    pub fn init(&self, device: &Device) -> Rgcn {
        let init = Init::new(&self.initializer, device);
        self.reduce.expect_linear("Rgcn");
        let (dims, d_target) = ([self.relations, self.d_input, self.d_output], self.d_target.unwrap_or(self.d_input));
        Rgcn {
            weights: RelationWeights::new("Rgcn", dims, self.decomposition, &self.initializer, device),
            root: self.root_weight.then(|| init.linear([d_target, self.d_output], false)),
            bias: init.bias(self.bias, self.d_output),
            epilogue: init.epilogue(self.activation, self.dropout),
            reduce: self.reduce,
        }
    }
}

/// The relational convolution of Schlichtkrull et al., [Modeling Relational Data with Graph
/// Convolutional Networks](https://arxiv.org/abs/1703.06103).
///
/// ```text
/// y[i] = bias + root(x[i]) + sum over relations r of (reduce over r's edges j -> i of weight * x[j] W[r])
/// ```
///
/// Only the pairs of a relation and a node that occur are transformed, a chunk at a time.
///
/// # Shapes
///
/// - x: `[sources, d_input]`, or a pair with `[targets, d_target]`
/// - relations: an id below `relations` for each edge
/// - weights, if any: `[edges]`
/// - output: `[targets, d_output]`
///
/// # Memory
///
/// Its input, its output, one chunk of pairs and a few numbers per edge.
///
/// # Example
///
/// ```
/// # use burn::prelude::*;
/// # use burn_gnn::prelude::*;
/// # let device = Device::flex();
/// let graph = Graph::from_edges(4, [(0, 1), (1, 2), (3, 2)], &device)?;
/// let edges = graph.with_relations(&Index::new(3, [0, 2, 2], &device)?);
/// let layer = RgcnConfig::new(8, 2, 3).with_decomposition(Decomposition::Bases(2)).init(&device);
/// assert_eq!(layer.forward(Tensor::ones([4, 8], &device), edges).dims(), [4, 2]);
/// # Ok::<(), GraphError>(())
/// ```
#[derive(Module, Debug)]
pub struct Rgcn {
    /// `W`.
    pub weights: RelationWeights,
    /// The map of the node's own features.
    pub root: Option<Linear>,
    /// `[d_output]`.
    pub bias: Option<Param<Tensor<1>>>,
    epilogue: Epilogue,
    #[module(skip)]
    reduce: Reduce,
}

impl Layer for Rgcn {
    const NAME: &'static str = "Rgcn";

    fn accepts(&self) -> Accepts {
        Accepts::edge_weights().with_relations(self.weights.num_relations())
    }
}

impl<X: Into<NodeFeatures>> GraphLayer<X> for Rgcn {
    fn forward(&self, x: X, edges: impl Into<Edges>) -> Tensor<2> {
        let call = self.begin(edges);
        let (sources, targets) = call.endpoints(x);
        let (sources, factors) = (self.weights.checked(sources), self.factors(&call));
        let incoming = relational_sum(sources, self.weights.present(call.relations()), factors, call.relations());
        let own = self.root.as_ref().map(|root| targets.linear(root));
        (call.term(incoming) + own).plus_bias(&self.bias).finish(&self.epilogue)
    }
}

impl Rgcn {
    /// The layer on nodes without features, as if each had a one-hot row: `d_input` is the number of
    /// sources, and the parameters are tables with a row for each node.
    ///
    /// # Panics
    ///
    /// With blocks, or if the tables do not fit the graph.
    #[track_caller]
    pub fn forward_featureless(&self, edges: impl Into<Edges>) -> Tensor<2> {
        let call = self.begin(edges);
        let (graph, relations) = (call.graph(), call.relations());
        let (tables, [count, nodes, width]) = (self.weights.matrices.val(), self.weights.matrices.dims());
        assert!(self.weights.shape().blocks == 1, "Rgcn: nodes without features cannot use Decomposition::Blocks");
        refuse_sample(graph, "Rgcn without features", "knows each node by its number in the whole graph");
        assert!(
            nodes == graph.num_sources(),
            "Rgcn: without features, `d_input` is the number of sources, but it is {nodes} and the graph has {}",
            graph.num_sources()
        );
        expect_device(Self::NAME, "the layer", &tables.device(), graph.device());
        let factors = self.factors(&call);
        let incoming = match &self.weights.coefficients {
            None => {
                let lookup = Edges::from(relations.lookup()).maybe_weighted(factors);
                aggregate(tables.reshape([count * nodes, width]), lookup, Reduce::Sum)
            }
            // Each basis is summed by itself, which spares a table for every relation.
            Some(mix) => {
                let weights = maybe_times(gather(mix.val(), &relations.ids), factors);
                let sums = as_matrix(aggregate(tables.swap_dims(0, 1), graph.weighted(weights), Reduce::Sum));
                map_rows(sums, width, |sums| as_matrix(reshaped(sums, [graph.num_targets(), count, width]).sum_dim(1)))
            }
        };
        let own = self.root.as_ref().map(|root| {
            let rows = root.d_input();
            let needed = if graph.nodes().is_bipartite() { graph.num_targets() } else { nodes };
            assert!(
                rows == needed,
                "Rgcn: without features, `d_target` is the number of nodes that can receive, but it is {rows} and the \
                 graph has {needed}"
            );
            call.target_rows(root.weight_value())
        });
        (call.term(incoming) + own).plus_bias(&self.bias).finish(&self.epilogue)
    }

    /// What multiplies each message: its share of a mean, and its weight.
    fn factors(&self, call: &Call) -> Option<Tensor<2>> {
        let dtype = working_dtype(self.weights.matrices.dtype());
        let shares = (self.reduce == Reduce::Mean).then(|| call.relations().shares(dtype));
        shares.into_iter().chain(call.edges().weights()).reduce(times)
    }
}

impl PygKeys for Rgcn {
    const KEYS: Naming = Naming::of(&[special("weights"), special("root"), same("bias")]).and(special_keys);
}

fn special_keys(keys: &mut Keys, node: &Node, key: &str, _: Spelling) {
    matrix_keys(keys, node.field("weights"), key, ["weight", "comp"]);
    if let Some(root) = node.filled("root.weight") {
        keys.add(&[root], &join(key, "root"), Form::Plain);
    }
}
