//! Neighbour sampling from seed nodes.

use std::collections::BTreeSet;

use burn_gnn_data::{EdgeSet, Field, GraphData, Neighbors, NodeSampler, NodeSet, Role, Sample, Sampler, TimeBound};
use burn_gnn_graph::{Nodes, Topology};
use proptest::{collection::vec, prelude::*};

use crate::{column, floats, pairs, plain, seeded};

fn sampler(graph: &GraphData, neighbors: Neighbors) -> NodeSampler {
    NodeSampler::of_type(graph, graph.node_sets()[0].name())
        .unwrap()
        .with_neighbors(&neighbors)
        .unwrap()
}

/// The sampled edges of one set, by their positions in the original, sorted.
fn drawn(sample: &Sample, set: usize) -> Vec<u32> {
    let mut edges = sample.edge_ids()[set].as_slice().to_vec();
    edges.sort_unstable();
    edges
}

/// Leaves 1 and up send to node 0, leaf `i` by edge `i - 1`.
fn star(leaves: u32) -> GraphData {
    plain(leaves as usize + 1, (1..=leaves).map(|leaf| (leaf, 0)))
}

/// How often each edge into node 0 is drawn, per batch.
fn frequencies(graph: &GraphData, neighbors: Neighbors) -> Vec<f64> {
    const BATCHES: u64 = 10_000;
    let (sampler, mut counts) = (sampler(graph, neighbors), vec![0.0; graph.num_edges()]);
    (0..BATCHES)
        .flat_map(|seed| drawn(&sampler.sample(&[0], seed).unwrap(), 0))
        .for_each(|edge| counts[edge as usize] += 1.0 / BATCHES as f64);
    counts
}

#[test]
fn edges_are_drawn_evenly_or_by_weight() {
    let weighted = star(4).with_edge_field("w", column(&[1.0, 0.0, 1.0, 2.0])).unwrap();
    for (graph, neighbors, expected) in [
        (&star(5), Neighbors::new([2]), vec![0.4; 5]),
        (&star(50), Neighbors::new([40]), vec![0.8; 50]),
        (&star(2), Neighbors::new([3]).with_replacement(true), vec![1.5; 2]),
        (&weighted, Neighbors::new([2]).with_weights("w").with_replacement(true), vec![0.5, 0.0, 0.5, 1.0]),
        (&weighted, Neighbors::new([2]).with_weights("w"), vec![7.0 / 12.0, 0.0, 7.0 / 12.0, 5.0 / 6.0]),
        (&weighted, Neighbors::all(1).with_weights("w").with_replacement(true), vec![1.0, 0.0, 1.0, 1.0]),
    ] {
        // Over four standard deviations.
        let found = frequencies(graph, neighbors.clone());
        assert!(
            found
                .iter()
                .zip(&expected)
                .all(|(found, expected)| (found - expected).abs() < 0.04 && (*expected > 0.0 || *found == 0.0)),
            "{found:?} for {neighbors:?}"
        );
    }
}

#[test]
fn a_relation_can_have_none_or_all() {
    let neighbors = Neighbors::new([1]).with_relation("a", [0]).with_relation("b", [Neighbors::ALL]);
    let typed = star(8)
        .with_edge_field(Role::Relations, Field::categories(["a", "b", "c", "d"].repeat(2)).unwrap())
        .unwrap();
    let sample = sampler(&typed, neighbors.clone()).sample(&[0], 0).unwrap();
    let mut relations = sample.graph().edges().fields().get(Role::Relations).unwrap().as_codes().unwrap().to_vec();
    relations.sort_unstable();
    assert!(matches!(relations[..], [1, 1, 2 | 3]), "{relations:?}");

    let from_items = |name| {
        EdgeSet::new(
            ("item", name, "user"),
            Topology::from_edges(Nodes::Bipartite { sources: 3, targets: 2 }, [(0, 1), (1, 1), (2, 1)]).unwrap(),
        )
    };
    let hetero =
        GraphData::from_sets([NodeSet::new("user", 2), NodeSet::new("item", 3)], ["a", "b", "c", "d"].map(from_items))
            .unwrap();
    let sample = sampler(&hetero, neighbors).sample(&[1], 0).unwrap();
    assert_eq!([0, 1, 2, 3].map(|set| drawn(&sample, set).len()), [0, 3, 1, 1]);
    assert_eq!((sample.node_ids()[0].as_slice(), sample.node_ids()[1].as_slice()), (&[1][..], &[0, 1, 2][..]));
}

#[test]
fn settings_that_do_not_fit_are_errors() {
    let graph = star(2).with_edge_field("w", column(&[1.0, -1.0])).unwrap();
    for (neighbors, expected) in [
        (Neighbors::new([]), "at least one hop"),
        (Neighbors::new([1]).with_relation("buys", [1]), "there is no relation \"buys\""),
        (Neighbors::new([1]).with_relation("edge", [1, 1]), "has 2 fan-outs"),
        (Neighbors::new([1]).with_weights("v"), "no edges have the field `v`"),
        (Neighbors::new([1]).with_weights("w"), "not negative"),
        (Neighbors::new([1]).with_time_bound(TimeBound::Before), "needs `Role::Times`"),
        (Neighbors::new([1]).with_latest(true), "needs a time bound"),
    ] {
        let error = NodeSampler::of_type(&graph, "node")
            .unwrap()
            .with_neighbors(&neighbors)
            .unwrap_err()
            .to_string();
        assert!(error.contains(expected), "{error}");
    }
    assert!(sampler(&graph, Neighbors::all(1)).sample(&[3], 0).is_err());
}

#[test]
fn nothing_comes_from_the_future_at_any_hop_or_for_any_seed() {
    let graph = |seed_times: [f64; 2]| {
        let edges = plain(6, [(1, 0), (2, 0), (3, 0), (4, 2), (4, 2), (2, 5)])
            .with_edge_field(Role::Times, Field::numbers(vec![9.0, 1.0, 5.0, 3.0, 7.0, 1.0]))
            .unwrap();
        edges
            .with_node_field(Role::Times, Field::numbers(vec![seed_times[0], 0.0, 0.0, 0.0, 0.0, seed_times[1]]))
            .unwrap()
    };
    let edges = |time, neighbors| drawn(&sampler(&graph([time, 0.0]), neighbors).sample(&[0], 0).unwrap(), 0);
    assert_eq!(edges(5.0, Neighbors::all(1).with_time_bound(TimeBound::Before)), [1]);
    assert_eq!(edges(5.0, Neighbors::all(1).with_time_bound(TimeBound::UpTo)), [1, 2]);
    assert_eq!(edges(6.0, Neighbors::new([1]).with_time_bound(TimeBound::Before).with_latest(true)), [2]);
    assert_eq!(edges(5.0, Neighbors::all(2).with_time_bound(TimeBound::Before)), [1, 3]);

    // Both seeds reach node 2, and only the later one's copy of it has the edge of time 7.
    let sample = sampler(&graph([5.0, 8.0]), Neighbors::all(2).with_time_bound(TimeBound::Before))
        .sample(&[0, 5], 0)
        .unwrap();
    assert_eq!(sample.node_ids()[0].as_slice(), [0, 5, 2, 2, 4, 4]);
    assert_eq!(pairs(sample.graph()), [(2, 0), (3, 1), (4, 2), (5, 3), (5, 3)]);
    // Nor does the future show in degrees.
    let first_hop = sampler(&graph([5.0, 8.0]), Neighbors::all(1).with_time_bound(TimeBound::Before))
        .sample(&[0, 5], 0)
        .unwrap();
    assert_eq!(first_hop.graph().edges().topology().parent_degrees().unwrap(), [1.0, 1.0, 1.0, 2.0]);

    let late_source = star(2).with_node_field(Role::Times, Field::numbers(vec![5.0, 4.0, 6.0])).unwrap();
    assert_eq!(
        drawn(
            &sampler(&late_source, Neighbors::all(1).with_time_bound(TimeBound::Before))
                .sample(&[0], 0)
                .unwrap(),
            0
        ),
        [0]
    );
}

/// The values are written out, so that they must be the same in every process.
#[test]
fn a_seed_gives_one_sample() {
    let sampler = sampler(&star(100), Neighbors::new([5]));
    assert_eq!(drawn(&sampler.sample(&[0], 7).unwrap(), 0), [5, 16, 42, 70, 96]);
    assert_ne!(drawn(&sampler.sample(&[0], 8).unwrap(), 0), drawn(&sampler.sample(&[0], 7).unwrap(), 0));
}

proptest! {
    #![proptest_config(seeded(256))]

    /// Some graphs are padded with nodes, as a small batch of a large graph is numbered another way.
    #[test]
    fn a_sample_is_what_its_definition_says(
        edges in vec((0..12u32, 0..12u32), 0..60),
        nodes in prop_oneof![Just(12usize), Just(400), Just(5000)],
        seeds in vec(0..12u32, 0..6),
        fanouts in vec(prop_oneof![0..4usize, Just(Neighbors::ALL)], 1..4),
        seed in any::<u64>(),
    ) {
        let numbered = |count: usize| column(&Vec::from_iter((0..count).map(|id| id as f32)));
        let graph = plain(nodes, edges.clone()).with_node_field("id", numbered(nodes)).unwrap().with_edge_field("id", numbered(edges.len())).unwrap();
        let sample = sampler(&graph, Neighbors::new(fanouts.clone()).with_blocks(true)).sample(&seeds, seed).unwrap();
        let (part, node_ids, edge_ids) = (sample.graph(), sample.node_ids()[0].as_slice(), sample.edge_ids()[0].as_slice());
        for (fields, ids) in [(part.nodes().fields(), node_ids), (part.edges().fields(), edge_ids)] {
            prop_assert_eq!(floats(fields, "id"), Vec::from_iter(ids.iter().map(|&id| id as f32)));
            prop_assert_eq!(BTreeSet::from_iter(ids).len(), ids.len());
        }
        for ((source, target), &edge) in pairs(part).into_iter().zip(edge_ids) {
            prop_assert_eq!((node_ids[source as usize], node_ids[target as usize]), edges[edge as usize]);
        }
        let rows = sample.seeds.node_rows();
        prop_assert_eq!(&Vec::from_iter(rows.iter().map(|&row| node_ids[row as usize])), &seeds);

        let (mut reached, mut frontier, mut count) = (BTreeSet::from_iter(seeds.clone()), BTreeSet::from_iter(seeds), 0);
        for (fanout, block) in fanouts.into_iter().zip(sample.blocks().iter().rev()) {
            prop_assert_eq!(&BTreeSet::from_iter(node_ids[..block.targets[0]].iter().copied()), &reached);
            let mut next = BTreeSet::new();
            for node in frontier {
                let own: Vec<u32> = edge_ids.iter().map(|&edge| edges[edge as usize]).filter(|edge| edge.1 == node).map(|edge| edge.0).collect();
                prop_assert_eq!(own.len(), fanout.min(edges.iter().filter(|edge| edge.1 == node).count()));
                count += own.len();
                next.extend(own.into_iter().filter(|&source| reached.insert(source)));
            }
            frontier = next;
            prop_assert_eq!((block.sources[0], Vec::from_iter(block.edges[0].topology().edges())), (reached.len(), pairs(part)[..count].to_vec()));
        }
        prop_assert_eq!((node_ids.len(), edge_ids.len()), (reached.len(), count));
    }
}
