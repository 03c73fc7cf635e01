//! Sampled batches that are held to a budget.

use burn_gnn_data::{GraphData, Neighbors, NodeSampler, Sample, Sampler};
use proptest::{collection::vec, prelude::*};

use crate::{plain, seeded};

fn sample(graph: &GraphData, neighbors: Neighbors, seeds: &[u32]) -> Result<Sample, String> {
    let sampler = NodeSampler::of_type(graph, graph.nodes().name())
        .unwrap()
        .with_neighbors(&neighbors)
        .unwrap();
    sampler.sample(seeds, 7).map_err(|error| error.to_string())
}

#[test]
fn a_hub_gives_up_edges_and_the_other_seeds_keep_theirs() {
    let graph = plain(100_000, (2..100_000).map(|leaf| (leaf, 0)).chain([(5, 1), (6, 1), (7, 1)]));
    for (nodes, edges) in [(usize::MAX, 1000), (1000, usize::MAX)] {
        let held = sample(&graph, Neighbors::all(2).with_replacement(true).with_budget(nodes, edges), &[0, 1]).unwrap();
        let into = |row| held.graph().edges().topology().edges().filter(|&(_, target)| target == row).count();
        assert_eq!((held.fanout_limit(), into(0), into(1)), (Some(666), 666, 3));
    }
    let error = sample(&graph, Neighbors::all(1).with_budget(1, 10), &[0, 1]).unwrap_err();
    assert!(error.contains("2 seed nodes, which is over its budget of 1 nodes"), "{error}");
}

#[test]
fn the_last_hops_degrees_follow_the_limit() {
    let graph = plain(
        100,
        (0..100)
            .flat_map(|source| (0..100).filter(move |&target| target != source).map(move |target| (source, target))),
    );
    let held = sample(&graph, Neighbors::all(1).with_budget(usize::MAX, 10), &[0]).unwrap();
    let degrees = held.graph().edges().topology().parent_degrees().unwrap();
    assert!(degrees.len() == 11 && degrees.iter().all(|degree| (degree - 10.0).abs() < 1e-3), "{degrees:?}");
}

proptest! {
    #![proptest_config(seeded(256))]

    #[test]
    fn a_batch_never_passes_its_budget_and_is_unchanged_within_it(
        edges in vec((0..30u32, 0..30u32), 0..300),
        fanouts in vec(prop_oneof![0..12usize, Just(Neighbors::ALL)], 1..4),
        seeds in vec(0..30u32, 1..5),
        budget in (4..32usize, 0..150usize),
        (replace, blocks) in any::<(bool, bool)>(),
    ) {
        let (graph, neighbors) = (plain(30, edges), Neighbors::new(fanouts).with_replacement(replace).with_blocks(blocks));
        let [free, held] = [neighbors.clone(), neighbors.with_budget(budget.0, budget.1)].map(|neighbors| sample(&graph, neighbors, &seeds).unwrap());
        let fits = |sample: &Sample| sample.graph().num_nodes() <= budget.0 && sample.graph().num_edges() <= budget.1;
        prop_assert!(fits(&held));
        prop_assert_eq!(held.seeds.node_rows(), free.seeds.node_rows());
        prop_assert_eq!(held.fanout_limit().is_none(), fits(&free));
        if fits(&free) {
            prop_assert_eq!(held.edge_ids()[0].as_slice(), free.edge_ids()[0].as_slice());
        }
    }
}
