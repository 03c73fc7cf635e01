//! Small graphs on the host.

use burn_gnn::{
    data::{EdgeSet, Field, NodeSet, Role},
    graph::Topology,
    prelude::*,
};

/// Rows of values from -1 to 1 that look random and depend on nothing else.
pub fn scattered(rows: usize, width: usize) -> Field {
    Field::floats(width, (0..rows * width).map(|at| (at as f32 * 12.9898).sin()).collect()).expect("whole rows")
}

/// Uneven edges between two ranges of nodes, with duplicates, and with loops if the ranges are equal.
pub fn tangle(sources: usize, targets: usize, edges: usize) -> Vec<(usize, usize)> {
    let mixed = |seed: usize| seed.wrapping_mul(0x9E37_79B9_7F4A_7C15) >> 40;
    (0..edges)
        .map(|edge| (mixed(edge * edge + 1) % sources, (mixed(edge) % targets) * (mixed(edge + 7) % targets) / targets))
        .collect()
}

/// A plain graph with one feature on each node.
pub fn with_values(values: &[f32], edges: &[(usize, usize)]) -> GraphData {
    let graph = GraphData::new(Topology::from_edges(values.len(), edges.iter().copied()).expect("valid ids"));
    graph
        .and_then(|graph| graph.with_node_field(Role::Features, Field::floats(1, values.into())?))
        .expect("a value for each node")
}

/// 20 users who buy 30 items and follow each other, with 4 features each, and the reverse relations.
pub fn shop() -> GraphData {
    let nodes = [("user", 20), ("item", 30)].map(|(name, count)| {
        NodeSet::new(name, count)
            .with_field(Role::Features, scattered(count, 4))
            .expect("a row for each node")
    });
    let edges = [
        (("user", "buys", "item"), Nodes::Bipartite { sources: 20, targets: 30 }, tangle(20, 30, 60)),
        (("user", "follows", "user"), Nodes::Square(20), tangle(20, 20, 25)),
    ];
    let edges = edges
        .map(|(relation, nodes, pairs)| EdgeSet::new(relation, Topology::from_edges(nodes, pairs).expect("valid ids")));
    GraphData::from_sets(nodes, edges)
        .and_then(GraphData::add_reverse_relations)
        .expect("the sets fit")
}
