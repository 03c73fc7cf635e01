//! Pooling by a learned soft assignment of nodes to clusters.

use burn::{prelude::*, tensor::activation::softmax};

use super::graph::{DenseGraph, as_rows, identities, products};
use crate::{
    ops::{divided, inverse_sqrt, root, transcendental, unit_rows},
    shape::reshaped,
};

/// The result of [`DenseGraph::diff_pool`] or [`DenseGraph::min_cut_pool`].
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct Clustered {
    /// The features of the clusters, `[graphs, clusters, width]`.
    pub x: Tensor<3>,
    /// The graph of the clusters.
    pub graph: DenseGraph,
    /// The loss that makes clusters follow the edges: DiffPool's link prediction loss, or MinCut's cut loss.
    pub structure_loss: Tensor<1>,
    /// The loss that makes clusters distinct: DiffPool's entropy, or MinCut's orthogonality loss.
    pub assignment_loss: Tensor<1>,
}

impl DenseGraph {
    /// The pooling of Ying et al., [DiffPool](https://arxiv.org/abs/1806.08804), like PyTorch Geometric's
    /// `dense_diff_pool`. Add the result's two losses to that of the task.
    ///
    /// ```text
    /// S = softmax(assignments),  x' = S^T x,  A' = S^T A S
    /// structure_loss  = |A - S S^T| / the number of entries of A, with the Frobenius norm over the whole batch
    /// assignment_loss = the mean over all slots of the entropy of S
    /// ```
    ///
    /// # Shapes
    ///
    /// - x: `[graphs, slots, width]`
    /// - assignments, which are logits: `[graphs, slots, clusters]`
    #[track_caller]
    pub fn diff_pool(&self, x: Tensor<3>, assignments: Tensor<3>) -> Clustered {
        let clusters = Clusters::new("diff_pool", self, assignments);
        let Clusters { shares, by_cluster, .. } = &clusters;
        let adjacency = self.matrix_rows(shares);
        let [rows, slots] = adjacency.dims();
        let mismatch = adjacency.clone() - products(shares.clone(), by_cluster.clone());
        let surprise = transcendental(shares.clone() + 1e-15, Tensor::log);
        Clustered {
            x: clusters.pool(self.rows_of("diff_pool", "x", x)),
            graph: Self::from_adjacency(clusters.pool(self.product(adjacency, shares.clone()))),
            structure_loss: divided(root(mismatch.square().sum().unsqueeze()).sum(), (rows * slots) as f64),
            assignment_loss: divided(-(shares.clone() * surprise).sum(), rows as f64),
        }
    }

    /// The pooling of Bianchi et al., [MinCut](https://arxiv.org/abs/1907.00481), like PyTorch Geometric's
    /// `dense_mincut_pool`. Add the result's two losses to that of the task.
    ///
    /// ```text
    /// S = softmax(assignments),  x' = S^T x,  A' = S^T A S without its diagonal, normalised by degree as in GCN
    /// structure_loss  = the mean over the graphs of -trace(S^T A S) / trace(S^T D S)
    /// assignment_loss = the mean over the graphs of |S^T S / |S^T S| - I / sqrt(clusters)|
    /// ```
    ///
    /// `D` holds the degrees. A graph without edges adds zero to the structure loss, where PyTorch Geometric gives NaN.
    /// For a temperature, divide the assignments by it. The shapes are those of [`diff_pool`](Self::diff_pool).
    #[track_caller]
    pub fn min_cut_pool(&self, x: Tensor<3>, assignments: Tensor<3>) -> Clustered {
        let [graphs, _, count] = assignments.dims();
        let clusters = Clusters::new("min_cut_pool", self, assignments);
        let shares = &clusters.shares;
        let (adjacency, identity) = (self.matrix_rows(shares), identities(graphs, count, shares));
        let per_graph = |values: Tensor<2>| values.reshape([graphs as i64, -1]);

        let linked = as_rows(clusters.pool(self.product(adjacency.clone(), shares.clone())));
        let within = per_graph(linked.clone() * identity.clone()).sum_dim(1);
        let volume = per_graph(shares.clone().square() * adjacency.sum_dim(1)).sum_dim(1);
        let overlaps = unit_rows(per_graph(as_rows(clusters.pool(shares.clone()))));
        let unevenness = overlaps - per_graph(identity.clone()) / (count as f64).sqrt();

        let between: Tensor<2> = linked * (1.0 - identity);
        let scales = inverse_sqrt(between.clone().sum_dim(1));
        let between = reshaped(between * scales.clone(), [graphs, count, count]) * reshaped(scales, [graphs, 1, count]);
        Clustered {
            x: clusters.pool(self.rows_of("min_cut_pool", "x", x)),
            graph: Self::from_adjacency(between),
            structure_loss: -(within * inverse_sqrt(volume).square()).mean(),
            assignment_loss: root(unevenness.square().sum_dim(1)).mean(),
        }
    }
}

/// A soft assignment `S`.
struct Clusters<'a> {
    graph: &'a DenseGraph,
    /// `[graphs * slots, clusters]`, with zeros in the empty slots.
    shares: Tensor<2>,
    /// `S^T`, `[graphs, clusters, slots]`.
    by_cluster: Tensor<3>,
}

impl<'a> Clusters<'a> {
    #[track_caller]
    fn new(operation: &str, graph: &'a DenseGraph, assignments: Tensor<3>) -> Self {
        assert!(assignments.dims()[2] > 0, "{operation}: `assignments` has no clusters");
        let logits = graph.rows_of(operation, "assignments", assignments);
        let shares = graph.masked(transcendental(logits, |logits| softmax(logits, 1)));
        Self { graph, by_cluster: graph.by_graph(shares.clone()).swap_dims(1, 2), shares }
    }

    /// `S^T rows`, as `[graphs, clusters, width]`.
    fn pool(&self, rows: Tensor<2>) -> Tensor<3> {
        let ([graphs, count, _], [_, width]) = (self.by_cluster.dims(), rows.dims());
        let pooled = products(as_rows(self.by_cluster.clone()), self.graph.by_graph(rows));
        reshaped(pooled, [graphs, count, width])
    }
}
