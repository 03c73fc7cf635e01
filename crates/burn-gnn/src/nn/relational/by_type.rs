//! Checking and slicing the arguments of layers on a heterogeneous graph.

use crate::{
    graph::{ByType, HeteroGraph, Relation},
    ops::take_rows,
    shape::{expect_device, expect_size},
};

/// Panics unless the graph has exactly these relations, and each tensor of `x` fits a node type of the graph.
#[track_caller]
pub(crate) fn expect_relations_and_types(layer: &str, relations: &[Relation], x: &ByType, graph: &HeteroGraph) {
    for relation in relations {
        graph.expect_edges(layer, relation);
    }
    for (relation, _) in graph.relations() {
        assert!(
            relations.binary_search(relation).is_ok(),
            "{layer} was not made for the graph's relation `{relation}`"
        );
    }
    for (name, x) in x.iter() {
        let Some(count) = graph.num_nodes(name) else {
            panic!("{layer}: there are features for `{name}`, but the graph has no such node type")
        };
        expect_size(layer, name, &x.dims(), 0, count, "one row per node of that type");
        expect_device(layer, name, &x.device(), graph.device());
    }
}

/// Selects the target nodes' rows for each node type. These are all rows, except on a sampled block.
pub(crate) fn target_rows(x: ByType, graph: &HeteroGraph) -> ByType {
    x.map(|name, x| match graph.num_targets(name) {
        Some(count) if count < x.dims()[0] => take_rows(x, 0..count),
        _ => x,
    })
}
