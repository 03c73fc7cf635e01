//! A graph's Laplacian, rescaled for Chebyshev polynomials and applied without being built.

use burn::prelude::*;
use serde::{Deserialize, Serialize};

use crate::{
    graph::{Edges, refuse_sample},
    ops::{Reduce, aggregate, filled, gather, inverse_sqrt, scatter, times},
};

/// The normalisation of the graph Laplacian in a [`Cheb`](crate::nn::Cheb).
///
/// `A` is the weighted adjacency matrix without self-loops, and `D` is the diagonal matrix of its out-degrees. The
/// inverse of a zero degree is taken as zero.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[non_exhaustive]
pub enum Laplacian {
    /// Symmetric normalisation, `I - D^-1/2 A D^-1/2`.
    Symmetric,
    /// Random-walk normalisation, `I - D^-1 A`.
    RandomWalk,
    /// No normalisation, `D - A`.
    Unnormalized,
}

/// The matrix `2 L / lambda_max - I`, stored as a diagonal and as factors to apply before and after a plain sum over
/// the edges. Each tensor has shape `[nodes, 1]`.
pub(crate) struct Rescaled {
    edges: Edges,
    diagonal: Tensor<2>,
    of_sources: Option<Tensor<2>>,
    of_targets: Tensor<2>,
}

impl Rescaled {
    /// `lambda_max` has shape `[graphs, 1]`. The graph must have at least one node.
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
        // A sample usually gets its degrees from the original graph. `refuse_sample` would also record that the model
        // needs the whole graph, so it is called only on a sample.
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
                refuse("with edge weights that are not from the data set needs every outgoing edge");
                scatter(weights, graph.sources(), Reduce::Sum).cast(dtype)
            }
        };
        let scale = match (lambda_max, kind) {
            (Some(values), _) => gather(reciprocal(values.cast(dtype)) * 2.0, graph.membership()),
            (None, Laplacian::Unnormalized) => {
                match parent.and_then(|(parent, is_weighted)| parent.largest_outgoing(is_weighted)) {
                    Some(largest) => reciprocal(filled(largest, [nodes, 1], dtype, device)),
                    None => {
                        refuse("without a `lambda_max` needs the largest degree at each seed node's time");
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

/// Computes `1 / x`, or zero where `x` is zero.
fn reciprocal(x: Tensor<2>) -> Tensor<2> {
    let root = inverse_sqrt(x);
    root.clone() * root
}
