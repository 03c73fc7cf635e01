use std::collections::BTreeMap;

use burn::{module::ModuleDisplay, prelude::*};

use super::by_type::{expect_relations_and_types, target_rows};
use crate::{
    graph::{ByType, Graph, HeteroGraph, Relation},
    memory,
    nn::{Epilogue, EpilogueConfig, GraphLayer, Named},
    ops::{Activation, Reduce, concat_rows, map_rows, plus, scatter},
    pyg_keys::{Keys, Naming, PygKeys, Spelling, join, special},
    reflect::{hint::Hint, tree::Node},
    shape::expect_size,
};

/// The settings of a [`Hetero`].
#[derive(Config, Debug)]
#[non_exhaustive]
pub struct HeteroConfig {
    /// How the outputs of the relations with the same target node type are combined.
    #[config(default = "Reduce::Sum")]
    pub reduce: Reduce,
    /// The activation function applied to the output.
    #[config(default = "Activation::Identity")]
    pub activation: Activation,
    /// The dropout probability of the output during training.
    #[config(default = 0.0)]
    pub dropout: f64,
}

impl HeteroConfig {
    /// Creates the module from a layer for each relation. To mix kinds of layer, convert each into an
    /// [`AnyLayer`](crate::nn::AnyLayer).
    ///
    /// # Panics
    ///
    /// If a relation is given twice.
    #[track_caller]
    pub fn init<L>(&self, layers: impl IntoIterator<Item = (impl Into<Relation>, L)>) -> Hetero<L> {
        let mut layers: Vec<(Relation, L)> =
            layers.into_iter().map(|(relation, layer)| (relation.into(), layer)).collect();
        layers.sort_by(|(relation, _), (other, _)| relation.cmp(other));
        let triple =
            |(relation, _): &(Relation, L)| [relation.source(), relation.name(), relation.target()].join("___");
        Hetero {
            triples: Hint::of(layers.iter().map(triple)),
            relations: layers.iter().map(|(relation, _)| relation.clone()).collect(),
            layers: Named::of_layer(
                "Hetero",
                layers.into_iter().map(|(relation, layer)| (relation.to_string(), layer)),
            ),
            epilogue: EpilogueConfig::new().with_activation(self.activation).with_dropout(self.dropout).init(),
            reduce: self.reduce,
        }
    }
}

/// Runs a separate layer on each relation of a [`HeteroGraph`], and combines their outputs for each target node type,
/// like PyTorch Geometric's `HeteroConv`.
///
/// ```text
/// y[t] = reduce over relations r from s to t of layers[r]((x[s], x[t]), edges[r])
/// ```
///
/// A relation without edges still runs its layer. A node type that is not the target of any relation keeps its input
/// features, so the next layer can read them. Each relation costs a pass over its nodes. For hundreds of relations, use
/// [`Hgt`](crate::nn::Hgt), or [`Rgcn`](crate::nn::Rgcn) on [`HeteroGraph::to_typed`].
///
/// # Shapes
///
/// - x: `[nodes, the type's width]` for each type
/// - output: `[nodes, its layers' output width]` for each type that is a target
///
/// # Memory
///
/// Stores whatever each relation's layer stores.
///
/// # Example
///
/// ```
/// # use burn::prelude::*;
/// # use burn_gnn::prelude::*;
/// # let device = Device::flex();
/// let buys = ("user", "buys", "item");
/// let graph = HeteroGraph::new([("user", 2), ("item", 3)], &device)?.with_edges(buys, [(0, 1), (1, 2)])?;
/// let layer = HeteroConfig::new().init([(buys, SageConfig::new(8, 4).with_d_target(Some(5)).init(&device))]);
///
/// let x = [("user", Tensor::ones([2, 8], &device)), ("item", Tensor::ones([3, 5], &device))];
/// let y = layer.forward(x, &graph);
/// assert_eq!((y["user"].dims(), y["item"].dims()), ([2, 8], [3, 4]));
/// # Ok::<(), GraphError>(())
/// ```
#[derive(Module, Debug)]
pub struct Hetero<L> {
    /// The layer of each relation.
    pub layers: Named<L>,
    #[module(skip)]
    relations: Vec<Relation>,
    /// Each relation as PyG spells it.
    triples: Hint,
    epilogue: Epilogue,
    #[module(skip)]
    reduce: Reduce,
}

impl<L: GraphLayer<(Tensor<2>, Tensor<2>)> + ModuleDisplay> Hetero<L> {
    /// Applies each relation's layer. The graph must have exactly the relations that the module has layers for.
    #[track_caller]
    pub fn forward(&self, x: impl Into<ByType>, graph: &HeteroGraph) -> ByType {
        let _phase = memory::layer("Hetero", self);
        let sources = x.into();
        expect_relations_and_types("Hetero", &self.relations, &sources, graph);
        let mut x = target_rows(sources.clone(), graph);
        let mut incoming = BTreeMap::<&str, (&Graph, usize, Vec<Tensor<2>>)>::new();
        for ((relation, edges), (name, layer)) in graph.relations().zip(self.layers.iter()) {
            let y = layer.forward((sources[relation.source()].clone(), x[relation.target()].clone()), edges);
            let (_, count, parts) = (incoming.entry(relation.target())).or_insert((edges.graph(), 0, Vec::new()));
            let width = parts.first().unwrap_or(&y).dims()[1];
            expect_size("Hetero", name, &y.dims(), 1, width, "the output width of other layers with this target");
            *count += 1;
            let earlier = parts.pop_if(|_| self.reduce.is_linear());
            parts.push(match earlier {
                Some(earlier) => plus(y, earlier),
                None => y,
            });
        }
        for (name, (first, count, parts)) in incoming {
            let width = parts[0].dims()[1];
            let y = match (self.reduce, concat_rows(parts)) {
                (Reduce::Sum, sum) => sum,
                (Reduce::Mean, sum) => map_rows(sum, width, |sum| sum * (count as f64).recip()),
                (reduce, all) => scatter(all, &first.repeated_targets(count), reduce),
            };
            x.insert(name, self.epilogue.forward(y));
        }
        x
    }
}

impl<L> PygKeys for Hetero<L> {
    const KEYS: Naming = Naming::of(&[special("layers"), special("triples")]).and(special_keys);
}

/// PyG's `HeteroConv` has used two formats for its keys, and `to_hetero` uses a third.
fn special_keys(keys: &mut Keys, node: &Node, key: &str, _: Spelling) {
    let convs = join(key, "convs");
    for ((name, layer), triple) in node.field("layers").children.iter().zip(&node.field("triples").hints) {
        // `to_hetero` turns each relation's name into a Python identifier.
        let names = [name.clone(), name.replace([' ', '-', ':'], "_")];
        let older = [convs.as_str(), key].into_iter().find_map(|parent| {
            let name = names.iter().find(|&name| keys.known_under(parent).any(|known| known == name))?;
            Some(join(parent, name))
        });
        let usual = || join(&convs, &format!("<{}>", triple.replace('.', "#")));
        keys.plain(layer, &older.unwrap_or_else(usual));
    }
}
