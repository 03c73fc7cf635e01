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
    /// The number of input features. For [`Rgcn::forward_featureless`], the number of source nodes.
    pub d_input: usize,
    /// The number of output features.
    pub d_output: usize,
    /// The number of relations.
    pub relations: usize,
    /// The number of input features of the target nodes, if it differs from `d_input` on a bipartite graph.
    pub d_target: Option<usize>,
    /// The decomposition of the relations' weight matrices.
    #[config(default = "Decomposition::Full")]
    pub decomposition: Decomposition,
    /// How the messages of one relation are aggregated: `Reduce::Mean` or `Reduce::Sum`.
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
    /// The initialiser of the weights. Biases are initialised to zero.
    #[config(default = "Init::GLOROT")]
    pub initializer: Initializer,
}

impl RgcnConfig {
    /// Creates the layer.
    ///
    /// # Panics
    ///
    /// If `reduce` is a max or a min, or if the number of blocks of a [`Decomposition::Blocks`] does not divide both
    /// `d_input` and `d_output`.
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
/// The layer transforms only the (relation, node) pairs that occur in the graph, one chunk of pairs at a time.
///
/// # Shapes
///
/// - x: `[sources, d_input]`, or a pair of that and `[targets, d_target]`
/// - relations: an id below `relations` for each edge
/// - edge weights, if any: `[edges]`
/// - output: `[targets, d_output]`
///
/// # Memory
///
/// Stores its input, its output, one chunk of (relation, node) pairs, and a few numbers per edge.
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
    /// The weight matrices `W` of the relations.
    pub weights: RelationWeights,
    /// The linear layer applied to each node's own features.
    pub root: Option<Linear>,
    /// The bias, of shape `[d_output]`.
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
    /// Applies the layer to nodes without features, as if their input were a one-hot encoding of their ids. `d_input`
    /// must be the number of source nodes, and the weight matrices act as embedding tables with a row for each node.
    ///
    /// # Panics
    ///
    /// If the decomposition has several blocks, if `d_input` or `d_target` does not match the graph's number of nodes,
    /// or on a sampled neighbourhood.
    #[track_caller]
    pub fn forward_featureless(&self, edges: impl Into<Edges>) -> Tensor<2> {
        let call = self.begin(edges);
        let (graph, relations) = (call.graph(), call.relations());
        let (tables, [count, nodes, width]) = (self.weights.matrices.val(), self.weights.matrices.dims());
        assert!(self.weights.shape().blocks == 1, "Rgcn: nodes without features cannot use Decomposition::Blocks");
        refuse_sample(graph, "Rgcn without features", "needs each node's id in the whole graph");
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
            // Each basis is aggregated separately, which avoids building a table for every relation.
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
                "Rgcn: without features, `d_target` must be {needed}, the number of nodes that can be targets, but it \
                 is {rows}"
            );
            call.target_rows(root.weight_value())
        });
        (call.term(incoming) + own).plus_bias(&self.bias).finish(&self.epilogue)
    }

    /// The factor of each message: its edge weight, divided for a mean by the number of messages in that mean.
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
