use burn::{
    module::Param,
    nn::{Initializer, Linear},
    prelude::*,
};
use burn_gnn_kernels::spec::BlockShape;

use super::by_type::{expect_relations_and_types, target_rows};
use crate::{
    data::GraphData,
    graph::{ByType, HeteroGraph, Relation},
    memory,
    nn::{
        Epilogue, FeedForward, Named,
        kit::{Heads, Init, LinearExt, Term},
    },
    ops::{
        Activation, RelationMatrices, activate, concat_rows, filled, map_rows, maybe_times, minus, plus,
        relational_dot, relational_sum, softmax, take_rows, times,
    },
    pyg_keys::{Form, Keys, Naming, PygKeys, Spelling, join, special},
    reflect::{hint::Hint, tree::Node},
    shape::{expect_layer_device, expect_size},
};

/// The settings of an [`Hgt`].
#[derive(Config, Debug)]
#[non_exhaustive]
pub struct HgtConfig {
    /// The name of each node type, with its number of input features.
    pub node_types: Vec<(String, usize)>,
    /// The relations (edge types) of the graph.
    pub relations: Vec<Relation>,
    /// The number of output features. Each head has `d_output / heads` of them.
    pub d_output: usize,
    /// The layer's relations, in the order of the `metadata` of PyTorch Geometric's layer. That layer's state dict
    /// depends on the order but does not record it, so [`StateDict`](crate::store::StateDict) needs this setting.
    pub pyg_order: Option<Vec<Relation>>,
    /// The number of heads.
    #[config(default = 1)]
    pub heads: usize,
    /// The dropout probability of the attention weights during training.
    #[config(default = 0.0)]
    pub attention_dropout: f64,
    /// The activation function applied to the output.
    #[config(default = "Activation::Identity")]
    pub activation: Activation,
    /// The dropout probability of the output during training.
    #[config(default = 0.0)]
    pub dropout: f64,
    /// The initialiser of the weights.
    #[config(default = "Init::KAIMING")]
    pub initializer: Initializer,
}

impl HgtConfig {
    /// Creates a config with the node types and relations of a graph. `d_input` returns the number of input features of
    /// a node type.
    pub fn for_graph(graph: &HeteroGraph, d_input: impl Fn(&str) -> usize, d_output: usize) -> Self {
        let node_types = graph.node_types().map(|(name, _)| (name.into(), d_input(name))).collect();
        Self::new(node_types, graph.relations().map(|(relation, _)| relation.clone()).collect(), d_output)
    }

    /// Creates the config of a model's first layer from a data set's graph. That layer takes a mini-batch's
    /// `inputs_by_type()`.
    ///
    /// # Panics
    ///
    /// If a node type has no input features.
    #[track_caller]
    pub fn for_data(graph: &GraphData, d_output: usize) -> Self {
        let mut node_types = Vec::new();
        for set in graph.node_sets() {
            let (name, width) = (set.name(), set.fields().input_width());
            assert!(
                width > 0,
                "Hgt: the `{name}` nodes have no inputs; give them features in `map_nodes`, with `with_inputs` or \
                 `with_constant_input`"
            );
            node_types.push((name.into(), width));
        }
        Self::new(node_types, graph.relations(), d_output)
    }

    /// Creates the config of the next layer, which takes this layer's output and has `d_output` output features. The
    /// other settings are copied.
    #[must_use]
    pub fn following(&self, d_output: usize) -> Self {
        let mut next = self.clone();
        for (name, width) in &mut next.node_types {
            // A node type that is not the target of any relation keeps its input features.
            if self.relations.iter().any(|own| own.target() == name) {
                *width = self.d_output;
            }
        }
        Self { d_output, ..next }
    }

    /// Creates the layer.
    ///
    /// # Panics
    ///
    /// If `heads` does not divide `d_output`, if there are no relations, if a relation names an unknown node type, or
    /// if `pyg_order` does not list each relation once.
    #[track_caller]
    pub fn init(&self, device: &Device) -> Hgt {
        let init = Init::new(&self.initializer, device);
        let (heads, d_output) = (self.heads, self.d_output);
        assert!(
            heads > 0 && d_output.is_multiple_of(heads),
            "Hgt: {heads} heads do not divide `d_output`, which is {d_output}"
        );
        let (mut node_types, mut relations) = (self.node_types.clone(), self.relations.clone());
        node_types.sort();
        relations.sort();
        assert!(!relations.is_empty(), "Hgt needs at least one relation");
        for (relation, end) in relations
            .iter()
            .flat_map(|relation| [(relation, relation.source()), (relation, relation.target())])
        {
            assert!(
                node_types.iter().any(|(name, _)| name == end),
                "Hgt: the relation `{relation}` names the unknown node type `{end}`"
            );
        }
        let (new, width) = (|dims| init.linear(dims, true), d_output / heads);
        let of_type = |(name, d_input)| {
            let (input, output) = (new([d_input, 3 * d_output]), new([d_output; 2]));
            (name, HgtNodeType { input, output, skip: Initializer::Ones.init([1], device) })
        };
        let of_relation = |relation: &Relation| {
            let [key, value] =
                [(); 2].map(|()| self.initializer.init_with([heads, width, width], Some(width), Some(width), device));
            (relation.to_string(), HgtRelation { key, value, prior: Initializer::Ones.init([heads], device) })
        };
        let pyg_order = self.pyg_order.as_ref();
        if let Some(mut listed) = pyg_order.cloned() {
            listed.sort();
            assert!(listed == relations, "Hgt: `pyg_order` must list each of the layer's relations once");
        }
        Hgt {
            pyg_order: Hint::of(pyg_order.into_iter().flatten()),
            heads: Heads::new("Hgt", [heads, width], true, self.attention_dropout, device),
            node_types: Named::of_layer("Hgt", node_types.into_iter().map(of_type)),
            relations: Named::of_layer("Hgt", relations.iter().map(of_relation)),
            order: relations,
            epilogue: init.epilogue(self.activation, self.dropout),
        }
    }
}

/// The parameters of an [`Hgt`] for one node type.
#[derive(Module, Debug)]
#[non_exhaustive]
pub struct HgtNodeType {
    /// The linear layer that computes the keys, the queries and the values, concatenated.
    pub input: Linear,
    /// The linear layer applied to the aggregated messages.
    pub output: Linear,
    /// The logit of the skip connection's gate, of shape `[1]`. Its sigmoid is the weight of the messages in the
    /// output.
    pub skip: Param<Tensor<1>>,
}

/// The parameters of an [`Hgt`] for one relation.
#[derive(Module, Debug)]
#[non_exhaustive]
pub struct HgtRelation {
    /// The transformation of the keys, of shape `[heads, d_output / heads, d_output / heads]`.
    pub key: Param<Tensor<3>>,
    /// The transformation of the values, of shape `[heads, d_output / heads, d_output / heads]`.
    pub value: Param<Tensor<3>>,
    /// The factor on the relation's attention scores, of shape `[heads]`.
    pub prior: Param<Tensor<1>>,
}

/// The HGT layer of Hu et al., [Heterogeneous Graph Transformer](https://arxiv.org/abs/2003.01332).
///
/// ```text
/// score = prior[r] * q[i] . (k[j] key[r]) / sqrt(width of a head)
/// m[i]  = output(gelu(sum over edges j -> i, of any relation r, of softmax(score) * weight * v[j] value[r]))
/// y[i]  = sigmoid(skip) * m[i] + (1 - sigmoid(skip)) * x[i]
/// ```
///
/// A node type whose input does not have `d_output` features has no skip connection, so its output is `m`. A node type
/// that is not the target of any relation keeps its input features. All relations are computed together, at a cost that
/// depends on their number of edges.
///
/// # Shapes
///
/// - x: `[nodes, the type's input width]` for each type
/// - edge weights, for any of the relations: `[edges]`
/// - output: `[nodes, d_output]` for each type that is a target
///
/// # Memory
///
/// Stores a few `[nodes, d_output]` tensors, one chunk of (relation, node) pairs, and a few numbers per edge and head.
///
/// # Example
///
/// ```
/// # use burn::prelude::*;
/// # use burn_gnn::prelude::*;
/// # let device = Device::flex();
/// let graph = HeteroGraph::new([("user", 2), ("item", 3)], &device)?.with_edges(("user", "buys", "item"), [(0, 1)])?;
/// let layer = HgtConfig::for_graph(&graph, |_| 8, 4).with_heads(2).init(&device);
/// let x = [("user", Tensor::ones([2, 8], &device)), ("item", Tensor::ones([3, 8], &device))];
/// assert_eq!(layer.forward(x, &graph)["item"].dims(), [3, 4]);
/// # Ok::<(), GraphError>(())
/// ```
#[derive(Module, Debug)]
pub struct Hgt {
    /// The parameters of each node type.
    pub node_types: Named<HgtNodeType>,
    /// The parameters of each relation.
    pub relations: Named<HgtRelation>,
    #[module(skip)]
    order: Vec<Relation>,
    pyg_order: Hint,
    heads: Heads,
    epilogue: Epilogue,
}

impl Hgt {
    /// Applies the layer to the features of each node type. The graph must have exactly the layer's node types and
    /// relations.
    #[track_caller]
    pub fn forward(&self, x: impl Into<ByType>, graph: &HeteroGraph) -> ByType {
        let _phase = memory::layer("Hgt", self);
        let (x, width) = (x.into(), self.heads.d_inner());
        expect_relations_and_types("Hgt", &self.order, &x, graph);
        let own: Vec<_> = self.node_types.iter().map(|(name, _)| name).collect();
        let given: Vec<_> = graph.node_types().map(|(name, _)| name).collect();
        assert!(own == given, "Hgt was made for the node types {own:?}, but the graph has {given:?}");
        let [keys, queries, values] = [0, 1, 2].map(|part| {
            let project = |(name, node_type): (&str, &HgtNodeType)| {
                let (input, weight) = (&x[name], node_type.input.weight_value());
                expect_size("Hgt", name, &input.dims(), 1, weight.dims()[0], "the input width of that node type");
                expect_layer_device("Hgt", name, &weight.device(), &input.device());
                let bias = node_type.input.bias_value().map(|bias| bias.narrow(0, part * width, width));
                Term::new("Hgt", "x", input.clone())
                    .affine(weight.narrow(1, part * width, width), bias)
                    .eval()
            };
            concat_rows(self.node_types.iter().map(project).collect())
        });
        let (incoming, mut first) = (self.attend([keys, queries, values], graph), 0);
        let mut x = target_rows(x, graph);
        for ((name, count), (_, node_type)) in graph.node_types().zip(self.node_types.iter()) {
            first += count;
            if self.order.iter().any(|relation| relation.target() == name) {
                let sums = map_rows(
                    take_rows(incoming.clone(), first - count..first - count + x[name].dims()[0]),
                    width,
                    |x| activate(x, Activation::Gelu),
                );
                let mut y = FeedForward::forward(&node_type.output, sums);
                if x[name].dims()[1] == width {
                    let share = activate(node_type.skip.val(), Activation::Sigmoid).unsqueeze();
                    y = plus(times(minus(y, x[name].clone()), share), x[name].clone());
                }
                x.insert(name, self.epilogue.forward(y));
            }
        }
        x
    }

    /// The aggregated messages of all nodes, with the rows of each node type in turn.
    #[track_caller]
    fn attend(&self, [keys, queries, values]: [Tensor<2>; 3], graph: &HeteroGraph) -> Tensor<2> {
        let (typed, Heads { count: heads, width, .. }) = (graph.to_typed(), &self.heads);
        let (relations, shape) = (
            typed.expect_relations("Hgt", self.order.len()),
            BlockShape { blocks: *heads, inputs: *width, outputs: *width },
        );
        let stacked = |part: &dyn Fn(&HgtRelation) -> Tensor<2>| {
            concat_rows(self.relations.iter().map(|(_, relation)| part(relation)).collect())
        };
        let priors = stacked(&|relation| relation.prior.val().unsqueeze_dim(1)) * (*width as f64).sqrt().recip();
        let of_keys = stacked(&|relation| relation.key.val().flatten(1, 2)) * priors;
        let [of_keys, of_values] = [of_keys, stacked(&|relation| relation.value.val().flatten(1, 2))].map(|rows| {
            RelationMatrices { rows: relations.of_present(rows.reshape([self.order.len(), shape.size()])), shape }
        });
        let scores = relational_dot(keys, of_keys, queries, *heads, relations);
        let shares = self.heads.dropout.forward(softmax(scores, typed.graph().targets()));
        relational_sum(values, of_values, Some(maybe_times(shares, all_weights(graph))), relations)
    }
}

/// The weights of all relations' edges, if any relation has some.
#[track_caller]
fn all_weights(graph: &HeteroGraph) -> Option<Tensor<2>> {
    for (_, edges) in graph.relations() {
        edges.expect_plain_weights("Hgt");
    }
    let dtype = graph.relations().find_map(|(_, edges)| edges.weights())?.dtype();
    let ones = |count| filled(1.0, [count, 1], dtype, graph.device());
    let parts = graph
        .relations()
        .map(|(_, edges)| edges.weights().unwrap_or_else(|| ones(edges.graph().num_edges())));
    Some(concat_rows(parts.collect()))
}

impl PygKeys for Hgt {
    const KEYS: Naming =
        Naming::of(&[special("node_types"), special("relations"), special("pyg_order")]).and(special_keys);
}

fn special_keys(keys: &mut Keys, node: &Node, key: &str, _: Spelling) {
    for (name, node_type) in &node.field("node_types").children {
        for (own, parent) in [("input", "kqv_lin.lins"), ("output", "out_lin.lins"), ("skip", "skip")] {
            keys.plain(node_type.field(own), &join(key, &join(parent, name)));
        }
    }
    let (mut relations, order): (Vec<_>, _) =
        (node.field("relations").children.iter().collect(), &node.field("pyg_order").hints);
    if order.is_empty() && relations.len() > 1 {
        return keys.fail(
            key,
            "PyG stacks the relations in the order of its `metadata` and does not record that order; pass it to \
             `HgtConfig::with_pyg_order`",
        );
    }
    relations.sort_by_key(|(name, _)| order.iter().position(|listed| listed == name));
    for (name, relation) in &relations {
        keys.add(&[relation.field("prior")], &join(key, &join("p_rel", name)), Form::Row);
    }
    for (own, name) in [("key", "k_rel.weight"), ("value", "v_rel.weight")] {
        let parts: Vec<_> = relations.iter().map(|(_, relation)| relation.field(own)).collect();
        keys.add(&parts, &join(key, name), Form::Plain);
        keys.last().turns = keys.dims(parts[0])[0];
    }
}
