//! Link seeds, negatives, exclusion and splits.

use std::collections::BTreeSet;

use burn_gnn_data::{
    EdgeSet, EdgeSplit, Field, GraphData, LabelKind, Labels, LinkDataset, LinkSampler, Links, Negatives, Neighbors,
    NodeSet, Pair, Role, Sample, Sampler, Split, TimeBound,
};
use burn_gnn_graph::{End, Nodes, Topology};
use proptest::{collection::vec, prelude::*};

use crate::{column, floats, pairs, plain, seeded};

fn training(graph: GraphData, links: Links) -> LinkSampler {
    LinkSampler::new(&LinkDataset::new(graph).with_links(Split::Train, links).unwrap(), Split::Train)
}

/// The batch's links and then its negatives, by their nodes in the original.
fn original(sample: &Sample) -> Vec<(u32, u32, u32)> {
    let restore = |&Pair { relation, source, target, .. }| {
        let [from, to] = sample
            .graph()
            .relation_ends(relation as usize)
            .map(|set| sample.node_ids()[set].as_slice());
        (relation, from[source as usize], to[target as usize])
    };
    sample.seeds.pairs().unwrap().iter().map(restore).collect()
}

fn edge_ids(sample: &Sample, set: usize) -> BTreeSet<u32> {
    sample.edge_ids()[set].as_slice().iter().copied().collect()
}

/// Two users and four items. Relation 0 is `buys`, 1 `follows`, and 2 and 3 their reverses.
fn shop() -> GraphData {
    let buys = EdgeSet::new(
        ("user", "buys", "item"),
        Topology::from_edges(Nodes::Bipartite { sources: 2, targets: 4 }, [(0, 1), (1, 0), (0, 3)]).unwrap(),
    );
    let follows = EdgeSet::new(("user", "follows", "user"), Topology::from_edges(2, [(0, 1)]).unwrap());
    GraphData::from_sets([NodeSet::new("user", 2), NodeSet::new("item", 4)], [buys, follows])
        .unwrap()
        .add_reverse_relations()
        .unwrap()
}

#[test]
fn a_links_duplicates_and_reverses_carry_no_messages() {
    let path = plain(3, [(0, 1), (1, 0), (1, 2), (2, 1), (0, 1)]);
    let typed = plain(2, [(0, 1), (0, 1)])
        .with_edge_field(Role::Relations, Field::codes([2], vec![0, 1]).unwrap())
        .unwrap()
        .add_reverse_relations()
        .unwrap();
    for (graph, expected) in
        [(path, vec![vec![2, 3]]), (typed, vec![vec![1, 3]]), (shop(), vec![vec![1, 2], vec![0], vec![1, 2], vec![0]])]
    {
        let whole = training(graph.clone(), Links::new([(0, 1)]).unwrap());
        for sampler in [whole.clone(), whole.with_neighbors(&Neighbors::all(4)).unwrap()] {
            assert_eq!(sampler.sample(&[0], 0).unwrap().graph().num_edges(), graph.num_edges());
            let sample = sampler.with_exclusion(true).sample(&[0], 0).unwrap();
            assert_eq!(Vec::from_iter((0..expected.len()).map(|set| Vec::from_iter(edge_ids(&sample, set)))), expected);
        }
    }
}

#[test]
fn an_excluded_edge_uses_up_no_fanout() {
    let sampler = training(plain(3, [(0, 1), (0, 1), (2, 1)]), Links::new([(0, 1)]).unwrap())
        .with_neighbors(&Neighbors::new([1]))
        .unwrap()
        .with_exclusion(true);
    assert!((0..20).all(|seed| edge_ids(&sampler.sample(&[0], seed).unwrap(), 0) == [2].into()));
}

#[test]
fn strict_negatives_are_fewer_when_few_exist() {
    let edges = [(0, 1), (0, 2), (1, 0), (1, 2), (2, 1), (2, 0)];
    for (count, expected) in [(5, vec![(0, 2, 0)]), (6, vec![])] {
        let sampler = training(plain(3, edges[..count].to_vec()), Links::new([(2, 1), (0, 1)]).unwrap());
        assert_eq!(
            original(&sampler.clone().with_negatives(Negatives::new(5)).sample(&[0, 1], 0).unwrap())[2..],
            expected
        );
        assert_eq!(
            original(&sampler.with_negatives(Negatives::new(5).with_strict(false)).sample(&[0, 1], 0).unwrap()).len(),
            12
        );
    }
}

#[test]
fn training_negatives_know_nothing_of_the_other_splits() {
    let dataset = LinkDataset::new(plain(4, []))
        .with_links(Split::Train, Links::new([(0, 1)]).unwrap())
        .unwrap()
        .with_links(Split::Test, Links::new([(0, 2)]).unwrap())
        .unwrap();
    let negatives = |split| {
        BTreeSet::from_iter(
            original(
                &LinkSampler::new(&dataset, split)
                    .with_negatives(Negatives::new(9).with_end(End::Target))
                    .sample(&[0], 0)
                    .unwrap(),
            )
            .split_off(1),
        )
    };
    assert_eq!((negatives(Split::Train), negatives(Split::Test)), ([(0, 0, 2), (0, 0, 3)].into(), [(0, 0, 3)].into()));
}

#[test]
fn links_of_several_relations_keep_their_types_labels_and_fields() {
    let links = Links::new([(1, 2), (1, 0), (0, 1)])
        .unwrap()
        .with_relations([0, 1, 0])
        .unwrap()
        .with_labels(Labels::binary(1, vec![0.0, 1.0, 1.0]).unwrap())
        .unwrap();
    let links = links
        .with_field(Role::Weights, column(&[2.0, 3.0, 4.0]))
        .unwrap()
        .with_field("price", column(&[5.0, 6.0, 7.0]))
        .unwrap();
    let sampler = training(shop(), links)
        .with_negatives(Negatives::new(9).with_end(End::Target))
        .with_neighbors(&Neighbors::new([1]))
        .unwrap();
    let sample = sampler.sample(&[1, 0], 0).unwrap();
    let (triples, seeds) = (original(&sample), &sample.seeds);
    assert_eq!(triples[..3], [(1, 1, 0), (0, 1, 2), (1, 1, 1)]);
    assert_eq!(BTreeSet::from_iter(&triples[3..]), [&(0, 1, 1), &(0, 1, 3)].into());
    assert_eq!(Vec::from_iter(seeds.pairs().unwrap().iter().map(|pair| pair.link)), [0, 1, 0, 1, 1]);
    assert_eq!(
        (
            seeds.labels.as_ref().unwrap().as_floats(),
            floats(&seeds.fields, Role::Weights),
            floats(&seeds.fields, "price")
        ),
        (&[1.0, 0.0][..], vec![3.0, 2.0], vec![6.0, 5.0])
    );
    let error = LinkDataset::new(shop())
        .with_links(Split::Test, Links::new([(2, 0)]).unwrap())
        .unwrap_err();
    assert_eq!(error.to_string(), "link 0 has node 2, but `user` nodes must be in 0..2");
}

#[test]
fn a_split_by_time_tests_on_the_latest_and_bounds_each_link() {
    let graph = plain(5, [(3, 4), (0, 1), (2, 3), (1, 2)])
        .with_edge_field(Role::Times, Field::numbers(vec![4.0, 1.0, 3.0, 2.0]))
        .unwrap()
        .with_edge_field("stars", column(&[1.0, 2.0, 3.0, 4.0]))
        .unwrap();
    let dataset = EdgeSplit::new(0.25, 0.25)
        .with_time_order(true)
        .with_labels("stars", LabelKind::Values)
        .apply(&graph)
        .unwrap();
    assert_eq!(
        Split::ALL.map(|split| dataset.links(split).labels().unwrap().as_floats()),
        [&[2.0, 4.0][..], &[3.0], &[1.0]]
    );
    assert_eq!(Split::ALL.map(|split| dataset.graph(split).num_edges()), [2, 2, 3]);
    let sampler = LinkSampler::new(&dataset, Split::Train)
        .with_neighbors(&Neighbors::all(2).with_time_bound(TimeBound::Before))
        .unwrap();
    assert_eq!([0, 1].map(|link| edge_ids(&sampler.sample(&[link], 0).unwrap(), 0)), [[].into(), [0].into()]);
}

#[test]
fn only_the_named_relation_and_its_reverse_are_split() {
    let dataset = EdgeSplit::new(0.3, 0.3)
        .with_relations(["buys"])
        .with_valid_edges_in_test(false)
        .apply(&shop())
        .unwrap();
    let sets = dataset.graph(Split::Test).edge_sets();
    assert_eq!(Vec::from_iter(sets.iter().map(|set| set.topology().num_edges())), [1; 4]);
    assert_eq!(sets[0].topology().reverse(), *sets[2].topology());
    assert_eq!(Split::ALL.map(|split| dataset.links(split).len()), [1; 3]);
}

proptest! {
    #![proptest_config(seeded(256))]

    #[test]
    fn no_pair_is_in_two_splits(edges in vec((0..7u32, 0..7u32), 0..60), seed in any::<u64>()) {
        let edges = [&[(0, 1), (1, 2), (2, 3)][..], &edges].concat();
        let dataset = EdgeSplit::new(0.2, 0.2).with_seed(seed).apply(&plain(7, edges.clone())).unwrap();
        let unordered = |pairs: Vec<(u32, u32)>| BTreeSet::from_iter(pairs.into_iter().map(|(a, b)| (a.min(b), a.max(b))));
        let [train, valid, test] = Split::ALL.map(|split| unordered(dataset.links(split).triples().iter().map(|link| (link.1, link.2)).collect()));
        prop_assert!(train.is_disjoint(&valid) && train.is_disjoint(&test) && valid.is_disjoint(&test) && !test.is_empty());
        prop_assert_eq!(Split::ALL.map(|split| dataset.links(split).len()).iter().sum::<usize>(), edges.len());
        prop_assert_eq!(Split::ALL.map(|split| unordered(pairs(dataset.graph(split)))), [train.clone(), train.clone(), &train | &valid]);
    }

    #[test]
    fn enough_strict_negatives_are_all_the_non_edges(edges in vec((0..7u32, 0..7u32), 1..40), seed in any::<u64>()) {
        let (source, target) = edges[0];
        let sampler = training(plain(7, edges.clone()), Links::new([edges[0]]).unwrap()).with_negatives(Negatives::new(20));
        let mut found = original(&sampler.sample(&[0], seed).unwrap()).split_off(1);
        found.sort_unstable();
        let all = (0..7).flat_map(|a| (0..7).map(move |b| (0, a, b)));
        prop_assert_eq!(found, Vec::from_iter(all.filter(|&(_, a, b)| (a == source || b == target) && a != b && !edges.contains(&(a, b)))));
    }
}
