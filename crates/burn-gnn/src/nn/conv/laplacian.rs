//! A graph's Laplacian, rescaled for Chebyshev polynomials and applied without being built.

use burn::prelude::*;
use serde::{Deserialize, Serialize};

use crate::{
    graph::{Edges, refuse_sample},
    ops::{Reduce, aggregate, filled, gather, inverse_sqrt, scatter, times},
};

/// Which Laplacian a [`Cheb`](crate::nn::Cheb) uses. `A` holds the weights without self-loops, and `D`
/// their sums over each node's outgoing edges. One over a degree of zero is zero.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[non_exhaustive]
pub enum Laplacian {
    /// `I - D^-1/2 A D^-1/2`.
    Symmetric,
    /// `I - D^-1 A`.
    RandomWalk,
    /// `D - A`.
    Unnormalized,
}

/// `2 L / lambda_max - I`, as factors per node around a plain sum. Each is `[nodes, 1]`.
pub(crate) struct Rescaled {
    edges: Edges,
    diagonal: Tensor<2>,
    of_sources: Option<Tensor<2>>,
    of_targets: Tensor<2>,
}

impl Rescaled {
    /// `lambda_max` is `[graphs, 1]`. The graph has nodes.
    #[track_caller]
    pub fn new(kind: Laplacian, edges: &Edges, lambda_max: Option<Tensor<2>>, like: &Tensor<2>) -> Self {
        let (graph, mut weights) = (edges.graph(), edges.weights_or_ones(like));
        let (nodes, device) = (graph.num_targets(), graph.device());
        let dtype = burn_gnn_kernels::working_dtype(like.dtype());
        let (parent, mut edges) = (edges.parent(), edges.clone());
        if !graph.topology().self_loops().is_empty() {
            weights = times(weights, graph.is_no_loop(dtype));
            edges = edges.weighted(weights.clone());
        }
        // A sample has what these need from its parent, so a run on the whole graph does not rule one out.
        let refuse = |reason: &str| {
            if graph.topology().sampling().is_some() {
                refuse_sample(graph, "Cheb", reason);
            }
        };
        let degree = match parent {
            Some((parent, is_weighted)) => {
                let key = ("sample's out-degrees", is_weighted.into());
                graph.constant(key, ([nodes, 1], dtype), || parent.outgoing(is_weighted))
            }
            None => {
                refuse("under weights other than the data's own needs every outgoing edge");
                scatter(weights, graph.sources(), Reduce::Sum).cast(dtype)
            }
        };
        let scale = match (lambda_max, kind) {
            (Some(values), _) => gather(reciprocal(values.cast(dtype)) * 2.0, graph.membership()),
            (None, Laplacian::Unnormalized) => {
                match parent.and_then(|(parent, is_weighted)| parent.largest_outgoing(is_weighted)) {
                    Some(largest) => reciprocal(filled(largest, [nodes, 1], dtype, device)),
                    None => {
                        refuse("without a `lambda_max` needs the largest degree at each seed's time");
                        let all = graph.whole();
                        gather(reciprocal(scatter(degree.clone(), all, Reduce::Max)), all)
                    }
                }
            }
            (None, _) => Tensor::ones([nodes, 1], (device, dtype)),
        };
        let (diagonal, of_sources, of_targets) = match kind {
            Laplacian::Symmetric => {
                let root = inverse_sqrt(degree);
                (scale.clone(), Some(root.clone()), scale * root)
            }
            Laplacian::RandomWalk => (scale.clone(), Some(reciprocal(degree)), scale),
            Laplacian::Unnormalized => (scale.clone() * degree, None, scale),
        };
        Self { edges, diagonal: diagonal - 1.0, of_sources, of_targets }
    }

    pub fn times(&self, x: Tensor<2>) -> Tensor<2> {
        let (dtype, x) = (x.dtype(), x.cast(self.diagonal.dtype()));
        let sent = self.of_sources.clone().into_iter().fold(x.clone(), Tensor::mul);
        let received = aggregate(sent, &self.edges, Reduce::Sum) * self.of_targets.clone();
        (x * self.diagonal.clone() - received).cast(dtype)
    }
}

/// Zero for zero.
fn reciprocal(x: Tensor<2>) -> Tensor<2> {
    let root = inverse_sqrt(x);
    root.clone() * root
}
