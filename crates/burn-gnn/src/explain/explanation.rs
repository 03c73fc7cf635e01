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

/// Up to `k` edges with the largest values above 0, as the mask's position and the edge's.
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

/// What [`GnnExplainer::explain`](super::GnnExplainer::explain) found: how much a prediction needs
/// each edge and feature, from 0 to 1.
///
/// The values rank the elements of one explanation, and are no probabilities. It holds the masks
/// and shares the graph's topology, but nothing of the model or of autodiff.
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
    /// One value for each edge, in the graph's order.
    pub fn edge_mask(&self) -> &[f32] {
        &self.edges.values
    }

    /// The mask on the features, if one was asked for, in the shape that its
    /// [`FeatureMask`](super::FeatureMask) gives. It is on their device, without autodiff.
    pub fn feature_mask(&self) -> Option<Tensor<2>> {
        self.features.clone()
    }

    /// The positions of the `k` edges with the largest masks, largest first. Edges with a mask of 0
    /// are left out, and ties keep the graph's order.
    pub fn top_edges(&self, k: usize) -> Vec<usize> {
        strongest(&[&self.edges], k).into_iter().map(|(_, edge)| edge).collect()
    }

    /// The explained class, or `None` for regression.
    pub fn class(&self) -> Option<usize> {
        self.class
    }

    /// What was explained.
    pub fn target(&self) -> &Target {
        &self.target
    }
}

/// An [`Explanation`] with a mask for each relation and type. See
/// [`GnnExplainer::explain_hetero`](super::GnnExplainer::explain_hetero) for an example.
#[derive(Debug, Clone)]
pub struct HeteroExplanation {
    pub(super) edges: BTreeMap<Relation, EdgeMask>,
    pub(super) features: ByType,
    pub(super) target: Target,
    pub(super) class: Option<usize>,
}

impl HeteroExplanation {
    /// One value for each of a relation's edges, in their order, if the graph has that relation.
    pub fn edge_mask(&self, relation: impl Into<Relation>) -> Option<&[f32]> {
        let relation: Relation = relation.into();
        Some(self.edges.get(&relation)?.values.as_slice())
    }

    /// The mask on a type's features, if it had features and a mask was asked for.
    pub fn feature_mask(&self, node_type: &str) -> Option<Tensor<2>> {
        self.features.get(node_type).cloned()
    }

    /// The `k` edges of any relation with the largest masks above 0, largest first, each as its
    /// relation and its position there.
    pub fn top_edges(&self, k: usize) -> Vec<(&Relation, usize)> {
        let (relations, masks): (Vec<&Relation>, Vec<&EdgeMask>) = self.edges.iter().unzip();
        strongest(&masks, k).into_iter().map(|(mask, edge)| (relations[mask], edge)).collect()
    }

    /// The explained class, or `None` for regression.
    pub fn class(&self) -> Option<usize> {
        self.class
    }

    /// What was explained.
    pub fn target(&self) -> &Target {
        &self.target
    }
}
