//! Kinds of fault that other graph libraries have had, with values worked out by hand.

mod attention;
mod batches;
mod numbers;
mod products;
mod relations;
mod topology;
mod wide;

use burn::{nn::Initializer, prelude::*};
use burn_gnn::prelude::*;
use burn_gnn_tests::assert_close;

const REDUCTIONS: [Reduce; 4] = [Reduce::Sum, Reduce::Mean, Reduce::Max, Reduce::Min];

fn graph(nodes: usize, edges: &[(u32, u32)], device: &Device) -> Graph {
    Graph::from_edges(nodes, edges.iter().copied(), device).unwrap()
}

fn pairs(graph: &Graph) -> Vec<(u32, u32)> {
    graph.topology().edges().collect()
}

/// A GCN whose weight is one.
fn gcn() -> GcnConfig {
    GcnConfig::new(1, 1).with_bias(false).with_initializer(Initializer::Ones)
}

/// Compares the output, and the gradient of its sum for each leaf.
#[track_caller]
fn assert_step(output: Tensor<2>, expected: &[f64], gradients: &[(&Tensor<2>, &[f64])]) {
    assert_close(output.clone(), expected);
    let grads = ops::backward_from(output.clone(), output.ones_like());
    for (leaf, expected) in gradients {
        assert_close(leaf.grad(&grads).expect("the leaf has a gradient"), expected);
    }
}
