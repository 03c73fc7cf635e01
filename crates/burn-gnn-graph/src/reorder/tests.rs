use std::collections::VecDeque;

use crate::{End, Nodes, Topology};

/// A generator of pseudo-random numbers below a given bound.
fn draws() -> impl FnMut(usize) -> usize {
    let mut state = 1_u64;
    move |bound| {
        state = state.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1);
        (state >> 33) as usize % bound
    }
}

fn graph(nodes: usize, edges: &[(usize, usize)]) -> Topology {
    Topology::from_edges(nodes, edges.iter().copied()).unwrap()
}

/// A graph with both directions of each edge, and shuffled node ids.
fn shuffled(nodes: usize, edges: &[(usize, usize)]) -> Topology {
    let (mut ids, mut draw): (Vec<_>, _) = ((0..nodes).collect(), draws());
    for last in 1..nodes {
        ids.swap(last, draw(last + 1));
    }
    let both_ways = |&(a, b): &(usize, usize)| [(ids[a], ids[b]), (ids[b], ids[a])];
    Topology::from_edges(nodes, edges.iter().flat_map(both_ways)).unwrap()
}

fn shuffled_grid(side: usize) -> Topology {
    let nodes = side * side;
    let across = (0..nodes).filter(|node| node % side > 0);
    let across = across.map(|node| (node - 1, node));
    let down = (side..nodes).map(|node| (node - side, node));
    shuffled(nodes, &across.chain(down).collect::<Vec<_>>())
}

/// Reorders, and checks that only the ids changed.
fn reordered(original: &Topology) -> Topology {
    let (graph, old_ids, new_ids) = original.reorder_nodes().unwrap();
    let (old_ids, count) = (old_ids.as_slice(), original.num_targets() as u32);
    assert_eq!(graph.nodes(), original.nodes());
    assert!(new_ids.pick(old_ids).as_slice().iter().copied().eq(0..count));
    let restore = |(source, target)| (old_ids[source as usize], old_ids[target as usize]);
    assert!(graph.edges().map(restore).eq(original.edges()));
    assert_eq!(graph.num_graphs(), original.num_graphs());
    let membership = original.membership();
    assert_eq!(graph.membership().as_slice(), membership.as_slice());
    assert_eq!(membership.pick(old_ids).as_slice(), membership.as_slice());
    graph
}

/// The miss rate of an LRU cache that holds `rows` source rows, when the edges are read by target.
fn miss_rate(graph: &Topology, rows: usize) -> f64 {
    let (mut cache, mut misses) = (VecDeque::new(), 0);
    for source in graph.adjacency(End::Target).view().columns {
        match cache.iter().position(|&cached| cached == source) {
            Some(place) => _ = cache.remove(place),
            None => misses += 1,
        }
        cache.push_front(source);
        cache.truncate(rows);
    }
    f64::from(misses) / graph.num_edges() as f64
}

#[test]
fn only_the_ids_change() {
    let mut draw = draws();
    // From no edges, through isolated nodes, to many loops and duplicates.
    for nodes in 0..40 {
        for edges in [0, nodes / 2, nodes, 10 * nodes] {
            let edges: Vec<_> = (0..edges).map(|_| (draw(nodes), draw(nodes))).collect();
            reordered(&graph(nodes, &edges));
        }
    }
}

#[test]
fn the_order_repeats() {
    assert_eq!(reordered(&shuffled_grid(30)), reordered(&shuffled_grid(30)));
}

#[test]
fn a_huge_star_and_a_long_path_are_no_trouble() {
    let nodes = 1_000_001;
    reordered(&Topology::from_edges(nodes, (1..nodes).map(|leaf| (leaf, 0))).unwrap());
    reordered(&Topology::from_edges(nodes, (1..nodes).map(|node| (node - 1, node))).unwrap());
}

#[test]
fn a_shuffled_grid_reads_most_rows_once() {
    // Reading each row once misses on a quarter of the edges.
    let grid = shuffled_grid(100);
    let rates = [&grid, &reordered(&grid)].map(|graph| miss_rate(graph, 128));
    assert!(rates[0] > 0.95 && rates[1] < 0.36, "{rates:?}");
}

#[test]
fn shuffled_communities_come_together() {
    // In any order, the first read of a row misses, and so does the tenth of the edges that leave their community.
    let (nodes, size, mut draw) = (5_000, 50, draws());
    let edges = (0..7 * nodes).map(|edge| {
        let node = draw(nodes);
        match edge % 10 {
            0 => (node, draw(nodes)),
            _ => (node, node / size * size + draw(size)),
        }
    });
    let planted = shuffled(nodes, &edges.collect::<Vec<_>>());
    let rates = [&planted, &reordered(&planted)].map(|graph| miss_rate(graph, 128));
    assert!(rates[0] > 0.8 && rates[1] < 0.2, "{rates:?}");
}

#[test]
fn nodes_stay_within_their_graph_of_a_batch() {
    let members = [graph(3, &[(2, 1)]), graph(0, &[]), shuffled_grid(6), graph(2, &[])];
    let batch = Topology::batch(&members).unwrap();
    let sizes = |graph: &Topology| (graph.nodes(), graph.num_edges());
    let parts = reordered(&batch).unbatch();
    assert!(parts.iter().map(sizes).eq(members.iter().map(sizes)));

    let interleaved = batch.subgraph((0..41).map(|node| node * 20 % 41)).unwrap();
    assert!(!interleaved.topology().membership().as_slice().is_sorted());
    reordered(interleaved.topology());
}

#[test]
fn parent_degrees_follow_their_nodes() {
    let degrees: Vec<f32> = (0..25_u8).map(f32::from).collect();
    let sampled = shuffled_grid(5).with_parent_degrees(&degrees).unwrap();
    let (graph, old_ids, _) = sampled.reorder_nodes().unwrap();
    let expected: Vec<f32> = old_ids.as_slice().iter().map(|&old| old as f32).collect();
    assert_ne!(expected, degrees);
    assert_eq!(graph.parent_degrees().unwrap(), expected);
}

#[test]
fn two_node_sets_are_refused() {
    let (sources, targets) = (3, 2);
    for nodes in [Nodes::Bipartite { sources, targets }, Nodes::Block { sources, targets }] {
        let graph = Topology::from_edges(nodes, [(2, 1)]).unwrap();
        assert_eq!(
            graph.reorder_nodes().unwrap_err().to_string(),
            format!("reorder_nodes needs a graph on one set of nodes (a homogeneous graph), but got {nodes}")
        );
    }
}
