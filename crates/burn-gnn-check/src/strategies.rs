//! Proptest strategies that generate the graphs and feature dimensions on which graph code tends to fail.

use std::fmt;

use proptest::{collection::vec, prelude::*};

/// A generated directed graph, as node counts and an edge list.
#[derive(Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct GraphCase {
    /// The number of source nodes.
    pub sources: usize,
    /// The number of target nodes.
    pub targets: usize,
    /// Whether the sources and the targets are separate node sets. If not, the targets are the first `targets` of the
    /// source nodes.
    pub is_bipartite: bool,
    /// The edges, as `(source, target)` pairs.
    pub edges: Vec<(usize, usize)>,
}

impl fmt::Debug for GraphCase {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        const SHOWN: usize = 60;
        let Self { sources, targets, is_bipartite, edges } = self;
        let (count, first) = (edges.len(), &edges[..edges.len().min(SHOWN)]);
        write!(f, "{sources} sources, {targets} targets, bipartite: {is_bipartite}, {count} edges: {first:?}")?;
        f.write_str(if count > SHOWN { " .." } else { "" })
    }
}

/// Generates homogeneous graphs.
///
/// The cases include graphs with no nodes or no edges, isolated nodes, duplicate edges, self-loops, sorted and unsorted
/// edge lists, and hubs with over 500 incoming or outgoing edges.
pub fn square_graphs() -> impl Strategy<Value = GraphCase> {
    node_counts().prop_flat_map(|nodes| on_nodes(nodes, nodes, false))
}

/// Generates bipartite graphs, with the same corner cases as [`square_graphs`].
pub fn bipartite_graphs() -> impl Strategy<Value = GraphCase> {
    (node_counts(), node_counts()).prop_flat_map(|(sources, targets)| on_nodes(sources, targets, true))
}

/// Generates blocks, whose targets are the first of their sources as in a sampled mini-batch, with the same corner
/// cases as [`square_graphs`].
pub fn block_graphs() -> impl Strategy<Value = GraphCase> {
    (node_counts(), 1..8usize).prop_flat_map(|(targets, others)| on_nodes(targets + others, targets, false))
}

/// Generates a mix of homogeneous graphs, bipartite graphs and blocks.
pub fn graphs() -> impl Strategy<Value = GraphCase> {
    prop_oneof![3 => square_graphs(), 2 => bipartite_graphs(), 1 => block_graphs()]
}

/// Generates feature dimensions from 1 to 131, including those just below, at and just above multiples of the SIMD
/// register sizes.
pub fn widths() -> impl Strategy<Value = usize> {
    prop_oneof![
        3 => 1..10usize,
        2 => prop::sample::select(vec![15, 16, 17, 24, 31, 32, 33, 40, 63, 64, 65, 100, 128, 131]),
    ]
}

fn node_counts() -> impl Strategy<Value = usize> {
    prop_oneof![1 => 0..2usize, 9 => 2..20usize]
}

fn on_nodes(sources: usize, targets: usize, is_bipartite: bool) -> BoxedStrategy<GraphCase> {
    let case = move |edges| GraphCase { sources, targets, is_bipartite, edges };
    if sources == 0 || targets == 0 {
        return Just(case(Vec::new())).boxed();
    }
    let edge = || (0..sources, 0..targets);
    let scattered = prop_oneof![1 => Just(Vec::new()), 3 => vec(edge(), 1..6), 8 => vec(edge(), 6..60)];
    let loops = prop_oneof![Just(Vec::new()), vec(0..sources.min(targets), 1..4)];
    let hub = prop::option::weighted(0.2, (edge(), 510..1100usize, any::<bool>()));
    (scattered, loops, hub, 0..5u8)
        .prop_map(move |(mut edges, loops, hub, order)| {
            edges.extend(loops.into_iter().map(|node| (node, node)));
            if let Some(((source, target), degree, receives)) = hub {
                // The opposite endpoint varies along the hub's edges, so that the pieces into which a kernel splits
                // them differ.
                let other = |k: usize, count: usize| (k * count / degree + k % 2) % count;
                edges.extend((0..degree).map(|k| match receives {
                    true => (other(k, sources), target),
                    false => (source, other(k, targets)),
                }));
            }
            match order {
                0 => edges.sort_by_key(|&(source, _)| source),
                1 => edges.sort_by_key(|&(_, target)| target),
                _ => {}
            }
            case(edges)
        })
        .boxed()
}
