//! Applies masks to a model's inputs, on homogeneous and heterogeneous graphs.

use burn::{
    module::Module,
    tensor::{DType, Tensor},
};

use super::{
    Explanation, GnnExplainerConfig, HeteroExplanation, Target,
    explanation::EdgeMask,
    learn::learn,
    mask::{Kind, Plan},
    target::Subject,
};
use crate::{
    graph::{ByType, Edges, HeteroGraph},
    ops::times,
};

/// The standard deviation of a feature mask's initial logits.
const FEATURE_SPREAD: f64 = 0.1;

/// The method of Ying et al., [GNNExplainer: Generating Explanations for Graph Neural
/// Networks](https://arxiv.org/abs/1903.03894), with PyTorch Geometric's loss.
///
/// The explainer learns soft masks with values from 0 to 1: `m` on the edges and `f` on the node features. The masks
/// are trained to preserve one prediction while keeping as few edges and features as possible:
///
/// ```text
/// loss = error(model(x * f, weights * m)[row])
///      + edge_size * sum(m) + edge_entropy * mean(entropy(m))
///      + feature_size * mean(f) + feature_entropy * mean(entropy(f))
/// ```
///
/// The error is the cross-entropy of the explained class or, for regression, the mean squared error from the unmasked
/// output. A mask element that gets no gradient in the first step, such as an edge outside the model's receptive field,
/// is set to 0 and excluded from the loss.
///
/// The edge mask is applied as an edge weight. In [`Gcn`](crate::nn::Gcn) it therefore enters the degree normalisation,
/// and in attention layers it multiplies the attention coefficients after the softmax.
///
/// # Memory
///
/// An explanation needs the memory of a training step without parameter gradients, plus about ten values per mask
/// element. Every epoch runs the model on the whole graph, so first reduce a large graph with
/// [`k_hop_subgraph`](crate::graph::Graph::k_hop_subgraph).
///
/// The [module's page](super) has an example.
#[derive(Debug, Clone)]
pub struct GnnExplainer {
    pub(super) config: GnnExplainerConfig,
}

impl GnnExplainer {
    /// Explains one row of `forward(model, x, edges)`.
    ///
    /// The closure receives a copy of the model in evaluation mode, the masked node features, and the edges with their
    /// weights multiplied by the edge mask. Edge features and relations are passed through unchanged. The arguments do
    /// not need to be on an autodiff device, and none of them is modified or receives a gradient.
    ///
    /// # Shapes
    ///
    /// - x: `[nodes, width]`
    /// - output of `forward`: `[nodes or graphs, classes or values]`, with logits for classes
    ///
    /// # Panics
    ///
    /// If the target's row or class is not in the output, if the output does not depend on a mask or is not finite, or
    /// if the closure captures a tensor that requires a gradient.
    ///
    /// ```
    /// # use burn::prelude::*;
    /// # use burn_gnn::{explain::*, prelude::*};
    /// # let device = Device::flex();
    /// let pair = Graph::from_edges(2, [(0, 1)], &device)?;
    /// let batch = Graph::batch([&pair, &pair])?;
    /// let model = (GraphConvConfig::new(8, 1).init(&device), GlobalPoolConfig::new(Reduce::Sum).init());
    ///
    /// let (x, target) = (Tensor::ones([4, 8], &device), Target::graph(1).regression());
    /// let explanation = GnnExplainerConfig::new().init().explain(&model, x, &batch, target, |(layer, pool), x, edges| {
    ///     pool.forward(layer.forward(x, edges), edges.graph())
    /// });
    /// assert_eq!(explanation.top_edges(2), [1]);
    /// # Ok::<(), GraphError>(())
    /// ```
    #[track_caller]
    pub fn explain<M: Module>(
        &self,
        model: &M,
        x: Tensor<2>,
        edges: impl Into<Edges>,
        target: Target,
        mut forward: impl FnMut(&M, Tensor<2>, &Edges) -> Tensor<2>,
    ) -> Explanation {
        assert!(
            !matches!(target.subject, Subject::TypedNode(_)),
            "GnnExplainer: this graph has no node types; use `Target::node`"
        );
        let (model, x, edges) = (model.valid(), x.without_autodiff(), constant(edges.into()));
        let graph = edges.graph();
        let plans: Vec<_> = [edge_plan(&edges, graph.num_sources(), x.dtype())]
            .into_iter()
            .chain(self.feature_plan(&x))
            .collect();
        let (class, masks) = learn(&self.config, &target, &plans, &mut |masks| {
            let mut masks = masks.into_iter();
            let edges = masked(&edges, masks.next().flatten());
            forward(&model, masks.flatten().fold(x.clone(), times), &edges)
        });
        Explanation { edges: EdgeMask::new(graph, &masks[0]), features: masks.get(1).cloned(), target, class }
    }

    /// Explains one row of `forward(model, x, graph)` on a heterogeneous graph.
    ///
    /// This works like [`explain`](Self::explain), but learns an edge mask for each relation, and a feature mask for
    /// each node type that has features. Each mask has its own terms in the loss.
    ///
    /// # Panics
    ///
    /// In the same cases as `explain`, and if the target is a node whose type is not given or is not in the graph.
    ///
    /// ```
    /// # use burn::prelude::*;
    /// # use burn_gnn::{explain::*, prelude::*};
    /// # let device = Device::flex();
    /// let buys = ("user", "buys", "item");
    /// let graph = HeteroGraph::new([("user", 2), ("item", 3)], &device)?.with_edges(buys, [(0, 1), (1, 2)])?;
    /// let model = HgtConfig::for_graph(&graph, |_| 8, 4).init(&device);
    /// let x = [("user", Tensor::ones([2, 8], &device)), ("item", Tensor::ones([3, 8], &device))];
    ///
    /// let (explainer, target) = (GnnExplainerConfig::new().with_epochs(10).init(), Target::typed_node("item", 2));
    /// let explanation = explainer.explain_hetero(&model, x, &graph, target, |model, x, graph| {
    ///     model.forward(x, graph)["item"].clone()
    /// });
    /// assert_eq!(explanation.edge_mask(buys).unwrap()[0], 0.0);
    /// # Ok::<(), GraphError>(())
    /// ```
    #[track_caller]
    pub fn explain_hetero<M: Module>(
        &self,
        model: &M,
        x: impl Into<ByType>,
        graph: &HeteroGraph,
        target: Target,
        mut forward: impl FnMut(&M, ByType, &HeteroGraph) -> Tensor<2>,
    ) -> HeteroExplanation {
        expect_known_type(&target, graph);
        let (model, graph) = (model.valid(), graph.map_values(|edges| constant(edges.clone())));
        let x = x.into().map(|_, x| x.without_autodiff());
        let dtype = x
            .iter()
            .next()
            .map_or_else(|| graph.device().settings().float_dtype.into(), |(_, x)| x.dtype());
        let nodes = graph.node_types().map(|(_, count)| count).max();
        let plans: Vec<_> = graph
            .relations()
            .map(|(_, edges)| edge_plan(edges, nodes.unwrap_or(0), dtype))
            .chain(x.iter().filter_map(|(_, x)| self.feature_plan(x)))
            .collect();
        let (class, masks) = learn(&self.config, &target, &plans, &mut |masks| {
            let mut masks = masks.into_iter();
            let graph = graph.map_values(|edges| masked(edges, masks.next().flatten()));
            let x = x.clone().map(|_, x| masks.next().flatten().into_iter().fold(x, times));
            forward(&model, x, &graph)
        });
        let (of_edges, of_features) = masks.split_at(graph.relations().len());
        HeteroExplanation {
            edges: graph
                .relations()
                .zip(of_edges)
                .map(|((relation, edges), mask)| (relation.clone(), EdgeMask::new(edges.graph(), mask)))
                .collect(),
            features: x.iter().zip(of_features).map(|((name, _), mask)| (name, mask.clone())).collect(),
            target,
            class,
        }
    }

    fn feature_plan(&self, x: &Tensor<2>) -> Option<Plan> {
        Some(Plan {
            kind: Kind::Features,
            dims: self.config.feature_mask.dims(x.dims())?,
            spread: FEATURE_SPREAD,
            device: x.device(),
            dtype: x.dtype(),
        })
    }
}

fn edge_plan(edges: &Edges, nodes: usize, dtype: DType) -> Plan {
    Plan {
        kind: Kind::Edges,
        dims: [edges.graph().num_edges(), 1],
        spread: (2.0 / nodes.max(1) as f64).sqrt(),
        device: edges.graph().device().clone(),
        dtype: edges.weights().map_or(dtype, |weights| weights.dtype()),
    }
}

fn masked(edges: &Edges, mask: Option<Tensor<2>>) -> Edges {
    match (edges.weights(), mask) {
        (_, None) => edges.clone(),
        (None, Some(mask)) => edges.clone().weighted(mask),
        (Some(weights), Some(mask)) => edges.clone().weighted(times(weights, mask)),
    }
}

/// Detaches the edge weights and features, so that no backward pass reaches the caller's autodiff graph.
fn constant(mut edges: Edges) -> Edges {
    if let Some(weights) = edges.weights() {
        edges = edges.weighted(weights.without_autodiff());
    }
    if let Some(features) = edges.features() {
        edges = edges.with_features(features.without_autodiff());
    }
    edges
}

#[track_caller]
fn expect_known_type(target: &Target, graph: &HeteroGraph) {
    match &target.subject {
        Subject::Graph => {}
        Subject::Node => {
            panic!("GnnExplainer: this graph has node types; use `Target::typed_node`")
        }
        Subject::TypedNode(name) => {
            assert!(graph.num_nodes(name).is_some(), "GnnExplainer: the graph has no node type `{name}`")
        }
    }
}
