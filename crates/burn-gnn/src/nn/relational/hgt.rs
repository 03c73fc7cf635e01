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
        Activation, RelationMatrices, activate, concat_rows, filled, gelu, map_rows, maybe_times, minus, plus,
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
    /// Each type of node, and the width of its input.
    pub node_types: Vec<(String, usize)>,
    /// The relations.
    pub relations: Vec<Relation>,
    /// The width of the output, which the heads share.
    pub d_output: usize,
    /// The same relations in the order of PyTorch Geometric's `metadata`. Its state dict depends on
    /// that order and does not record it, so [`StateDict`](crate::store::StateDict) needs this.
    pub pyg_order: Option<Vec<Relation>>,
    /// The number of heads.
    #[config(default = 1)]
    pub heads: usize,
    /// The chance of zeroing each attention weight during training.
    #[config(default = 0.0)]
    pub attention_dropout: f64,
    /// The activation of the output.
    #[config(default = "Activation::Identity")]
    pub activation: Activation,
    /// The chance of zeroing each output during training.
    #[config(default = 0.0)]
    pub dropout: f64,
    /// How the weights start out.
    #[config(default = "Init::KAIMING")]
    pub initializer: Initializer,
}

impl HgtConfig {
    /// The settings for a graph's types and relations, given each type's input width.
    pub fn for_graph(graph: &HeteroGraph, d_input: impl Fn(&str) -> usize, d_output: usize) -> Self {
        let node_types = graph.node_types().map(|(name, _)| (name.into(), d_input(name))).collect();
        Self::new(node_types, graph.relations().map(|(relation, _)| relation.clone()).collect(), d_output)
    }

    /// The settings for the first layer on a data set's graph, which takes a batch's `inputs_by_type()`.
    ///
    /// # Panics
    ///
    /// If a type of node has no inputs.
    #[track_caller]
    pub fn for_data(graph: &GraphData, d_output: usize) -> Self {
        let mut node_types = Vec::new();
        for set in graph.node_sets() {
            let (name, width) = (set.name(), set.fields().input_width());
            assert!(
                width > 0,
                "Hgt: the `{name}` nodes have no inputs; in `map_nodes`, make some with `with_inputs` or `with_constant_input`"
            );
            node_types.push((name.into(), width));
        }
        Self::new(node_types, graph.relations(), d_output)
    }

    /// The same settings for a layer that takes this one's output.
    #[must_use]
    pub fn following(&self, d_output: usize) -> Self {
        let mut next = self.clone();
        for (name, width) in &mut next.node_types {
            // The other types keep their features.
            if self.relations.iter().any(|own| own.target() == name) {
                *width = self.d_output;
            }
        }
        Self { d_output, ..next }
    }

    /// Makes the layer.
    ///
    /// # Panics
    ///
    /// If the heads do not divide `d_output`, there is no relation, or one names an unknown type.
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
            node_types: Named::new("Hgt", node_types.into_iter().map(of_type)),
            relations: Named::new("Hgt", relations.iter().map(of_relation)),
            order: relations,
            epilogue: init.epilogue(self.activation, self.dropout),
        }
    }
}

/// The parameters of an [`Hgt`] for one type of node.
#[derive(Module, Debug)]
#[non_exhaustive]
pub struct HgtNodeType {
    /// The map to the keys, the queries and the values, side by side.
    pub input: Linear,
    /// The map of the summed messages.
    pub output: Linear,
    /// `[1]`: the logit of the messages' share of the output.
    pub skip: Param<Tensor<1>>,
}

/// The parameters of an [`Hgt`] for one relation.
#[derive(Module, Debug)]
#[non_exhaustive]
pub struct HgtRelation {
    /// `[heads, width of a head, width of a head]`.
    pub key: Param<Tensor<3>>,
    /// `[heads, width of a head, width of a head]`.
    pub value: Param<Tensor<3>>,
    /// `[heads]`.
    pub prior: Param<Tensor<1>>,
}

/// The layer of Hu et al., [Heterogeneous Graph Transformer](https://arxiv.org/abs/2003.01332).
///
/// ```text
/// score = prior[r] * q[i] . (k[j] key[r]) / sqrt(width of a head)
/// m[i]  = output(gelu(sum over edges j -> i, of any relation r, of softmax(score) * weight * v[j] value[r]))
/// y[i]  = sigmoid(skip) * m[i] + (1 - sigmoid(skip)) * x[i]
/// ```
///
/// A type whose input is not `d_output` wide gets `m` alone. One that is no relation's target keeps
/// its features. All relations run together, at a cost that follows their edges.
///
/// # Shapes
///
/// - x: `[nodes, the type's input width]` for each type
/// - weights, for any of the relations: `[edges]`
/// - output: `[nodes, d_output]` for each type that is a target
///
/// # Memory
///
/// A few `[nodes, d_output]`, one chunk of pairs of a relation and a node, and a few numbers per edge
/// and head.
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
    /// The parameters of each type of node.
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
    /// Applies the layer. The graph must have exactly its types and relations.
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
                    gelu,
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

    /// The sum of the messages into every node, type after type.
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
        return keys.fail(key, "PyG stacks the relations in the order of its `metadata` and does not record it; give that order to `HgtConfig::with_pyg_order`");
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
