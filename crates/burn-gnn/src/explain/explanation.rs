//! The learned masks.

use std::collections::BTreeMap;

use burn::tensor::Tensor;

use super::Target;
use crate::graph::{ByType, Graph, Relation, Topology};

/// A graph's edges on the host, with a value for each.
#[derive(Debug, Clone)]
pub(super) struct EdgeMask {
    #[cfg_attr(not(feature = "plot"), allow(dead_code))]
    pub topology: Topology,
    pub values: Vec<f32>,
}

impl EdgeMask {
    pub fn new(graph: &Graph, mask: &Tensor<2>) -> Self {
        Self {
            topology: graph.topology().clone(),
            values: match graph.num_edges() {
                0 => Vec::new(),
                _ => mask.clone().into_data().iter().collect(),
            },
        }
    }
}

/// Up to `k` edges with the largest mask values above 0, each as (index of the mask, index of the edge).
pub(super) fn strongest(masks: &[&EdgeMask], k: usize) -> Vec<(usize, usize)> {
    let value = |&(mask, edge): &(usize, usize)| masks[mask].values[edge];
    let mut edges: Vec<_> = (0..masks.len())
        .flat_map(|mask| (0..masks[mask].values.len()).map(move |edge| (mask, edge)))
        .filter(|edge| value(edge) > 0.0)
        .collect();
    edges.sort_by(|edge, other| value(other).total_cmp(&value(edge)));
    edges.truncate(k);
    edges
}

/// The result of [`GnnExplainer::explain`](super::GnnExplainer::explain): how important each edge and node feature is
/// to a prediction, from 0 to 1.
///
/// The mask values rank the elements within one explanation, and are not probabilities. An explanation holds the masks
/// and shares the graph's topology. It keeps neither the model nor an autodiff graph alive.
///
/// ```
/// # use burn::prelude::*;
/// # use burn_gnn::{explain::*, prelude::*};
/// # let device = Device::flex();
/// # let graph = Graph::from_edges(4, [(0, 1), (2, 3), (1, 0)], &device)?;
/// # let (model, x) = (GraphConvConfig::new(8, 3).init(&device), Tensor::ones([4, 8], &device));
/// let explainer = GnnExplainerConfig::new().with_feature_mask(FeatureMask::PerFeature).init();
/// let explanation = explainer.explain(&model, x, &graph, Target::node(3), |model, x, edges| model.forward(x, edges));
///
/// for edge in explanation.top_edges(10) {
///     let source = graph.sources().as_slice()[edge];
///     println!("from node {source}: {:.2}", explanation.edge_mask()[edge]);
/// }
/// assert_eq!(explanation.feature_mask().unwrap().dims(), [1, 8]);
/// # Ok::<(), GraphError>(())
/// ```
#[derive(Debug, Clone)]
pub struct Explanation {
    pub(super) edges: EdgeMask,
    pub(super) features: Option<Tensor<2>>,
    pub(super) target: Target,
    pub(super) class: Option<usize>,
}

impl Explanation {
    /// Returns the edge mask, with one value per edge, in the graph's edge order.
    pub fn edge_mask(&self) -> &[f32] {
        &self.edges.values
    }

    /// Returns the node feature mask, or `None` if the explainer was configured without one.
    ///
    /// The mask has the shape that its [`FeatureMask`](super::FeatureMask) specifies. It is on the same device as the
    /// features, without autodiff.
    pub fn feature_mask(&self) -> Option<Tensor<2>> {
        self.features.clone()
    }

    /// Returns the indices of the `k` edges with the largest mask values, largest first.
    ///
    /// Edges with a mask value of 0 are left out, and tied edges keep the graph's order.
    pub fn top_edges(&self, k: usize) -> Vec<usize> {
        strongest(&[&self.edges], k).into_iter().map(|(_, edge)| edge).collect()
    }

    /// Returns the explained class, or `None` for regression.
    pub fn class(&self) -> Option<usize> {
        self.class
    }

    /// Returns the target that was explained.
    pub fn target(&self) -> &Target {
        &self.target
    }
}

/// An [`Explanation`] for a heterogeneous graph, with an edge mask per relation and a feature mask per node type.
///
/// See [`GnnExplainer::explain_hetero`](super::GnnExplainer::explain_hetero) for an example.
#[derive(Debug, Clone)]
pub struct HeteroExplanation {
    pub(super) edges: BTreeMap<Relation, EdgeMask>,
    pub(super) features: ByType,
    pub(super) target: Target,
    pub(super) class: Option<usize>,
}

impl HeteroExplanation {
    /// Returns a relation's edge mask, with one value per edge in the relation's edge order, or `None` if the graph has
    /// no such relation.
    pub fn edge_mask(&self, relation: impl Into<Relation>) -> Option<&[f32]> {
        let relation: Relation = relation.into();
        Some(self.edges.get(&relation)?.values.as_slice())
    }

    /// Returns a node type's feature mask, or `None` if the type has no features or the explainer was configured
    /// without a feature mask.
    pub fn feature_mask(&self, node_type: &str) -> Option<Tensor<2>> {
        self.features.get(node_type).cloned()
    }

    /// Returns the `k` edges with the largest mask values over all relations, largest first.
    ///
    /// Each edge is given as its relation and its index in that relation. Edges with a mask value of 0 are left out.
    pub fn top_edges(&self, k: usize) -> Vec<(&Relation, usize)> {
        let (relations, masks): (Vec<&Relation>, Vec<&EdgeMask>) = self.edges.iter().unzip();
        strongest(&masks, k).into_iter().map(|(mask, edge)| (relations[mask], edge)).collect()
    }

    /// Returns the explained class, or `None` for regression.
    pub fn class(&self) -> Option<usize> {
        self.class
    }

    /// Returns the target that was explained.
    pub fn target(&self) -> &Target {
        &self.target
    }
}
