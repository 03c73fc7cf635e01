//! Each edge carries its position as a value, which tells the edges that stayed.

use std::collections::HashMap;

use burn::prelude::*;
use burn_gnn::{message::recompute, prelude::*};
use burn_gnn_tests::{assert_close, column, devices, tangle, values};

/// The graph with each edge's position as its weight.
fn numbered(graph: &Graph, device: &Device) -> Edges {
    let positions: Vec<f64> = (0..graph.num_edges()).map(|edge| edge as f64).collect();
    graph.weighted(column(&positions, device))
}

fn nodes_on(device: &Device) -> Tensor<2> {
    Tensor::ones([1, 1], device)
}

fn positions(edges: &Edges) -> Vec<usize> {
    let weights = values(edges.weights().unwrap());
    weights.iter().map(|&weight| weight as usize).collect()
}

#[test]
fn values_and_their_gradients_follow_the_edges() {
    for device in &devices() {
        let pairs = tangle(30, 30, 200);
        let graph = Graph::from_edges(30, pairs.iter().copied(), device).unwrap();
        let relations = Index::new(4, (0..200_usize).map(|edge| edge % 3), device).unwrap();
        let edges = numbered(&graph, device);
        let weights = edges.weights().unwrap();
        let features = column(&values(weights.clone() * 2.0), device);
        let edges = edges.with_features(features.clone()).with_relations(&relations);

        let left = EdgeDropoutConfig::new(0.5).init().forward(&nodes_on(device), edges);
        let kept = positions(&left);
        assert!(kept.is_sorted() && (1..200).contains(&kept.len()));
        let ends = left.graph().topology().edges();
        let ends = ends.map(|(source, target)| (source as usize, target as usize));
        assert!(ends.eq(kept.iter().map(|&edge| pairs[edge])));
        let doubled: Vec<f64> = kept.iter().map(|&edge| 2.0 * edge as f64).collect();
        assert_close(left.features().unwrap(), &doubled);
        let ids: Vec<u32> = kept.iter().map(|&edge| (edge % 3) as u32).collect();
        assert_eq!(left.relations().unwrap().as_slice(), ids);
        assert_eq!(left.relations().unwrap().bound(), 4);

        let loss = left.weights().unwrap().sum() + left.features().unwrap().sum();
        let grads = loss.backward();
        let stayed = |edge: usize| f64::from(kept.contains(&edge));
        let mask: Vec<f64> = (0..200).map(stayed).collect();
        assert_close(weights.grad(&grads).unwrap(), &mask);
        assert_close(features.grad(&grads).unwrap(), &mask);
    }
}

#[test]
fn the_rate_is_right_and_each_call_draws_afresh() {
    for device in &devices() {
        let graph = Graph::complete(200, false, device).unwrap();
        for undirected in [false, true] {
            let config = EdgeDropoutConfig::new(0.3).with_undirected(undirected);
            let draw = || config.init().forward(&nodes_on(device), &graph).graph().topology().clone();
            let share = draw().num_edges() as f64 / graph.num_edges() as f64;
            // More than six standard deviations.
            assert!((share - 0.7).abs() < 0.02, "{share}");
            assert_ne!(draw(), draw());
        }
    }
}

#[test]
fn undirected_edges_between_two_nodes_share_one_fate() {
    for device in &devices() {
        let pairs = tangle(20, 20, 400);
        let graph = Graph::from_edges(20, pairs.iter().copied(), device).unwrap();
        let dropout = EdgeDropoutConfig::new(0.5).with_undirected(true).init();
        let kept = positions(&dropout.forward(&nodes_on(device), numbered(&graph, device)));
        assert!((1..400).contains(&kept.len()));
        let mut fates = HashMap::new();
        for (edge, &(a, b)) in pairs.iter().enumerate() {
            let stays = kept.contains(&edge);
            assert_eq!(*fates.entry((a.min(b), a.max(b))).or_insert(stays), stays);
        }
    }
}

#[test]
fn it_is_off_in_evaluation_when_frozen_and_at_zero() {
    for device in &devices() {
        let graph = Graph::complete(10, false, device).unwrap();
        let [dropout, never] = [0.9, 0.0].map(|chance| EdgeDropoutConfig::new(chance).init());
        assert!(dropout.forward(&nodes_on(device), &graph).graph().num_edges() < 90);
        let inference = nodes_on(&device.clone().without_autodiff());
        assert_eq!(dropout.forward(&inference, &graph).graph().num_edges(), 90);
        for off in [dropout.valid(), dropout.freeze(), never] {
            assert_eq!(off.forward(&nodes_on(device), &graph).graph().topology(), graph.topology());
        }
    }
}

#[test]
fn nodes_and_graphs_outlive_their_edges() {
    for device in &devices() {
        let pair = Graph::complete(2, false, device).unwrap();
        let batch = Graph::batch([&pair, &pair]).unwrap();
        let dropout = EdgeDropoutConfig::new(1.0 - 1e-9).init();
        let left = dropout.forward(&nodes_on(device), dropout.forward(&nodes_on(device), numbered(&batch, device)));
        assert_eq!(left.weights().unwrap().dims(), [0, 1]);
        assert_eq!(left.graph().membership().as_slice(), [0, 0, 1, 1]);
    }
}

/// Each node has one edge, from itself, so its gradient equals its output.
#[test]
fn recomputed_code_drops_the_same_edges() {
    for device in &devices() {
        let graph = Graph::from_edges(60, (0..60).map(|node| (node, node)), device).unwrap();
        let x = Tensor::<2>::ones([60, 2], device).require_grad();
        let dropout = EdgeDropoutConfig::new(0.5).init();
        let y = recompute(&dropout, [x.clone()], move |dropout, [x]| {
            ops::aggregate(x.clone(), dropout.forward(&x, &graph), Reduce::Sum)
        });
        let output = values(y.clone());
        assert!(output.contains(&0.0) && output.contains(&1.0));
        assert_close(x.grad(&y.sum().backward()).unwrap(), &output);
    }
}

#[test]
#[should_panic(expected = "an undirected EdgeDropout needs")]
fn a_bipartite_graph_has_no_two_directions() {
    let nodes = Nodes::Bipartite { sources: 2, targets: 2 };
    let graph = Graph::complete(nodes, false, &Device::flex()).unwrap();
    let dropout = EdgeDropoutConfig::new(0.5).with_undirected(true).init();
    dropout.forward(&nodes_on(&Device::flex()), &graph);
}

#[test]
#[should_panic(expected = "at least 0 and below 1")]
fn a_probability_of_one_is_refused() {
    EdgeDropoutConfig::new(1.0).init();
}
