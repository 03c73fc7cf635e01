//! Splits by time, and what they keep from training.

use std::collections::BTreeSet;

use burn_gnn_data::{
    EdgeSet, EdgeSplit, Field, GraphData, Labels, LinkDataset, LinkSampler, Links, Negatives, Neighbors, NodeDataset,
    NodeSampler, NodeSet, Role, Sampler, Split, TimeBound, TimeSplit,
};
use burn_gnn_graph::End;

use crate::{between, floats, pairs, plain};

fn timed(edges: EdgeSet, times: &[f64]) -> EdgeSet {
    edges.with_field(Role::Times, Field::numbers(times.into())).unwrap()
}

fn times_of(dataset: &LinkDataset) -> [Vec<f32>; 3] {
    Split::ALL.map(|split| floats(dataset.links(split).fields(), Role::Times))
}

fn path(times: &[f64]) -> GraphData {
    let edges = (0..times.len() as u32).map(|edge| (edge % 8, edge % 8 + 1));
    plain(9, edges).with_edge_field(Role::Times, Field::numbers(times.into())).unwrap()
}

#[test]
fn a_pair_that_recurs_goes_where_its_time_says() {
    let graph = path(&Vec::from_iter((1..=10).map(f64::from)));
    let expected = [vec![1., 2., 3., 4., 5., 6.], vec![7., 8.], vec![9., 10.]];
    for split in [EdgeSplit::new(0.2, 0.2).with_time_order(true), EdgeSplit::by_time(TimeSplit::at(6.5, 9.0))] {
        let dataset = split.apply(&graph).unwrap();
        assert_eq!(times_of(&dataset), expected);
        assert_eq!(Split::ALL.map(|split| dataset.graph(split).num_edges()), [6, 6, 8]);
        assert_eq!(dataset.leaked_links(Split::Test), 0);
    }
}

#[test]
fn equal_times_share_a_split() {
    let split = |times: &[f64]| EdgeSplit::by_time(TimeSplit::shares(0.2, 0.2)).apply(&path(times));
    assert_eq!(times_of(&split(&[3., 1., 3., 3., 2., 3., 3., 1.]).unwrap()), [vec![1.; 2], vec![2.], vec![3.; 5]]);
    assert!(
        split(&[1., 1., 2., 2.])
            .unwrap_err()
            .to_string()
            .starts_with("2 distinct times are too few")
    );
}

#[test]
fn dates_are_seconds_since_1970() {
    assert_eq!(TimeSplit::dates("1970-01-02", "1970-01-02T01:00").unwrap(), TimeSplit::at(86_400.0, 90_000.0));
    assert!(TimeSplit::dates("01/02/2024", "2024-03-01").is_err());
    for (valid, test) in [(1.0, 2.0), (3.0, 2.0), (f64::NAN, 2.0)] {
        assert!(EdgeSplit::by_time(TimeSplit::at(valid, test)).apply(&path(&[1., 2., 3.])).is_err());
    }
}

#[test]
fn every_relation_is_cut_even_a_reverse_without_times() {
    let purchases = [(0, 0), (0, 1), (1, 1), (0, 0)];
    let sets = [
        timed(between(("user", "buys", "item"), [2; 2], purchases), &[1., 2., 5., 7.]),
        timed(between(("user", "views", "item"), [2; 2], [(1, 0); 3]), &[3., 4., 6.]),
        between(("item", "rev_buys", "user"), [2; 2], purchases.map(|(user, item)| (item, user))),
    ];
    let graph = GraphData::from_sets([NodeSet::new("user", 2), NodeSet::new("item", 2)], sets).unwrap();
    let dataset = EdgeSplit::by_time(TimeSplit::at(4.0, 6.0))
        .with_relations(["buys"])
        .apply(&graph)
        .unwrap();
    let sizes = |split| Vec::from_iter(dataset.graph(split).edge_sets().iter().map(|set| set.topology().num_edges()));
    assert_eq!(Split::ALL.map(sizes), [[2, 1, 2], [2, 1, 2], [3, 2, 3]]);
}

#[test]
fn negatives_are_nodes_that_have_appeared() {
    let appearances = [1., 2., 3., 50., 60.];
    let bought =
        |edges: &[(u32, u32)], times: &[f64]| timed(between(("user", "buys", "item"), [2, 5], edges.to_vec()), times);
    // The user also buys item 2, but later. Without times of their own, items appear with their first edge.
    let by_nodes = (
        NodeSet::new("item", 5)
            .with_field(Role::Times, Field::numbers(appearances.into()))
            .unwrap(),
        bought(&[(0, 0), (0, 2)], &[1., 9.]),
    );
    let by_edges = (NodeSet::new("item", 5), bought(&[(0, 0), (1, 1), (1, 2), (1, 3), (1, 4)], &appearances));
    for (items, edges) in [by_nodes, by_edges] {
        let graph = GraphData::from_sets([NodeSet::new("user", 2), items], [edges]).unwrap();
        let link = Links::new([(0, 1)]).unwrap().with_field(Role::Times, Field::numbers(vec![5.0])).unwrap();
        let sampler = LinkSampler::new(&LinkDataset::new(graph).with_links(Split::Train, link).unwrap(), Split::Train)
            .with_negatives(Negatives::new(9).with_end(End::Target))
            .with_neighbors(&Neighbors::all(1).with_time_bound(TimeBound::Before));
        let sample = sampler.unwrap().sample(&[0], 0).unwrap();
        let items = sample.node_ids()[1].as_slice();
        let negatives = &sample.seeds.pairs().unwrap()[1..];
        assert_eq!(BTreeSet::from_iter(negatives.iter().map(|pair| items[pair.target as usize])), [2].into());
    }
}

#[test]
fn nodes_are_split_with_their_edges_and_their_statistics() {
    let graph = plain(4, [(3, 1), (1, 2), (0, 1), (2, 0)])
        .with_node_field(Role::Times, Field::numbers(vec![3., 1., 2., 4.]))
        .and_then(|graph| graph.with_node_field("amount", Field::numbers(vec![1e6, 10., 30., f64::NAN])))
        .unwrap();
    let dataset = NodeDataset::new(graph, Labels::classes(2, [0, 1, 0, 1]).unwrap()).unwrap();
    let split = |dataset: NodeDataset| dataset.with_time_split(TimeSplit::shares(0.25, 0.25)).unwrap();
    let scale = |dataset: NodeDataset| dataset.map_graph(|graph| graph.with_inputs(["amount"])).unwrap();
    for dataset in [split(scale(dataset.clone())), scale(split(dataset))] {
        assert_eq!(Split::ALL.map(|split| dataset.split(split)), [&[1, 2][..], &[0], &[3]]);
        assert_eq!(Split::ALL.map(|split| dataset.graph_of(split).num_edges()), [1, 3, 4]);
        let sample = NodeSampler::new(&dataset, Split::Train).sample(&[2], 0).unwrap();
        assert_eq!((sample.node_ids()[0].as_slice(), sample.seeds.node_rows()), (&[1, 2][..], &[1][..]));
        assert_eq!(pairs(sample.graph()), [(0, 1)]);
        assert_eq!(floats(sample.graph().nodes().fields(), Role::Features), [-1.0, 1.0]);
    }
}
