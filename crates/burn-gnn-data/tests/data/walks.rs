//! GraphSAINT's sampler and its normalisation.

use burn_gnn_data::{Labels, NodeDataset, RandomWalks, Role, Sampler, Split, WalkSampler, WalkWeights};

use crate::{floats, pairs, plain};

#[test]
fn weights_undo_the_bias_of_the_walks() {
    const BATCHES: u64 = 20_000;
    // A hub with a tail, on which nodes and edges have very different chances.
    let graph = plain(7, [(0, 1), (0, 2), (0, 3), (0, 4), (3, 4), (4, 5), (5, 6)]).symmetrize().unwrap();
    let dataset = NodeDataset::new(graph.clone(), Labels::classes(1, [0; 7]).unwrap())
        .unwrap()
        .with_split(Split::Train, 1..7)
        .unwrap();
    for weights in [WalkWeights::Sum, WalkWeights::Mean] {
        let sampler = WalkSampler::new(
            &dataset,
            Split::Train,
            RandomWalks::new(1, 2).with_coverage(10_000).with_weights(weights),
        )
        .unwrap();
        let [mut seen, mut messages, mut losses] = [[0.0; 7]; 3];
        for seed in 0..BATCHES {
            let sample = sampler.sample(&[0], seed).unwrap();
            let (part, ids) = (sample.graph(), sample.node_ids()[0].as_slice());
            assert!(ids.len() <= 3 && ids.starts_with(&sample.seeds.ids) && !sample.seeds.ids.contains(&0));
            assert_eq!(part.num_edges(), graph.subgraph(ids).unwrap().num_edges());
            ids.iter().for_each(|&node| seen[node as usize] += 1.0);
            for ((source, target), weight) in pairs(part).into_iter().zip(floats(part.edges().fields(), Role::Weights))
            {
                let degree = if weights == WalkWeights::Mean {
                    pairs(part).iter().filter(|edge| edge.1 == target).count()
                } else {
                    1
                };
                messages[ids[target as usize] as usize] +=
                    f64::from(weight) * f64::from(1 + ids[source as usize]) / degree as f64;
            }
            sample
                .seeds
                .ids
                .iter()
                .zip(floats(&sample.seeds.fields, Role::Weights))
                .for_each(|(&node, weight)| losses[node as usize] += f64::from(weight) / BATCHES as f64);
        }
        for node in 0..7 {
            let incoming: Vec<f64> = pairs(&graph)
                .into_iter()
                .filter(|edge| edge.1 == node as u32)
                .map(|edge| f64::from(1 + edge.0))
                .collect();
            let exact =
                incoming.iter().sum::<f64>() / if weights == WalkWeights::Mean { incoming.len() as f64 } else { 1.0 };
            assert!(
                (messages[node] / seen[node] / exact - 1.0).abs() < 0.05,
                "{weights:?} at node {node}: {} for {exact}",
                messages[node] / seen[node]
            );
            assert!(node == 0 || (losses[node] - 1.0).abs() < 0.05, "{losses:?}");
        }
    }
}
