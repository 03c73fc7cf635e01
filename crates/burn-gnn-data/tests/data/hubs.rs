//! The ways of sampling that keep a hub's time and a sparse relation's memory small give what the plain ones do.

use burn_gnn_data::{
    Field, GraphData, Labels, LinkDataset, LinkSampler, Links, Neighbors, NodeDataset, NodeSampler, RandomWalks, Role,
    Sample, Sampler, Split, WalkSampler,
};

use crate::plain;

const LEAVES: u32 = 600;

/// Edge `i` runs from node `i + 1` to node 0.
fn star() -> GraphData {
    plain(LEAVES as usize + 1, (1..=LEAVES).map(|leaf| (leaf, 0)))
}

fn edges_of(sample: &Sample) -> Vec<u32> {
    let mut edges = sample.edge_ids()[0].as_slice().to_vec();
    edges.sort_unstable();
    edges
}

#[test]
fn weighted_draws_from_a_hub_have_the_right_odds() {
    // With one heavy edge, rejection runs out of attempts and the rest is drawn from a list.
    for heavy in [600.0, 1e9] {
        let weights =
            Vec::from_iter((0..LEAVES).map(|edge| if edge == 7 { heavy } else { f64::from(1 + 2 * (edge % 2)) }));
        let total: f64 = weights.iter().sum();
        let first_or_second = heavy / total
            + weights
                .iter()
                .filter(|&&own| own != heavy)
                .map(|own| own / total * heavy / (total - own))
                .sum::<f64>();
        let graph = star().with_edge_field("odds", Field::numbers(weights)).unwrap();
        let sampler = NodeSampler::of_type(&graph, "node")
            .unwrap()
            .with_neighbors(&Neighbors::new([2]).with_weights("odds"))
            .unwrap();
        let draws = Vec::from_iter((0..4000).map(|seed| edges_of(&sampler.sample(&[0], seed).unwrap())));
        assert!(draws.iter().all(|edges| edges.len() == 2 && edges[0] != edges[1]));
        let light = Vec::from_iter(draws.iter().flatten().filter(|&&edge| edge != 7));
        let of_heavy = (8000 - light.len()) as f64 / 4000.0;
        let of_odd = light.iter().filter(|&&edge| edge % 2 == 1).count() as f64 / light.len() as f64;
        assert!((of_heavy - first_or_second).abs() < 0.03 && (of_odd - 0.75).abs() < 0.03, "{of_heavy}, {of_odd}");
    }
}

#[test]
fn a_hub_never_draws_the_links_of_its_batch() {
    let links = Links::new((1..=LEAVES).map(|leaf| (leaf, 0))).unwrap();
    let dataset = LinkDataset::new(star()).with_links(Split::Train, links).unwrap();
    let sampler = LinkSampler::new(&dataset, Split::Train)
        .with_neighbors(&Neighbors::new([5]))
        .unwrap()
        .with_exclusion(true);
    for (excluded, drawn) in [(300, 5), (590, 5), (598, 2)] {
        let edges = edges_of(&sampler.sample(&Vec::from_iter(0..excluded), 1).unwrap());
        assert!(edges.len() == drawn && edges[0] >= excluded && edges.is_sorted_by(|a, b| a < b), "{edges:?}");
    }
}

#[test]
fn a_walk_through_a_hub_has_all_edges_between_its_nodes() {
    let nodes = LEAVES + 1;
    let labels = Labels::classes(2, (0..nodes).map(|node| node % 2)).unwrap();
    let dataset = NodeDataset::new(star().symmetrize().unwrap(), labels)
        .unwrap()
        .with_split(Split::Train, 0..nodes)
        .unwrap();
    let sampler = WalkSampler::new(&dataset, Split::Train, RandomWalks::new(4, 2).with_coverage(1)).unwrap();
    for seed in 0..20 {
        let sample = sampler.sample(&[0], seed).unwrap();
        let graph = sample.graph();
        assert_eq!(graph.num_edges(), 2 * (graph.num_nodes() - 1));
    }
}

#[test]
fn relations_with_few_edges_keep_their_own_fanouts() {
    let codes = Field::categories(["a", "b", "b", "a", "c"]).unwrap();
    let graph = plain(1000, [(1, 900), (2, 900), (3, 900), (4, 5), (6, 900)])
        .with_edge_field(Role::Relations, codes)
        .unwrap();
    let neighbors = Neighbors::new([0]).with_relation("a", [9]).with_relation("b", [9]);
    let sampler = NodeSampler::of_type(&graph, "node").unwrap().with_neighbors(&neighbors).unwrap();
    let drawn = |node| edges_of(&sampler.sample(&[node], 0).unwrap());
    assert_eq!([900, 5, 6].map(drawn), [vec![0, 1, 2], vec![3], vec![]]);
}
