mod expect;

use std::{
    fmt,
    sync::{Arc, OnceLock},
};

use burn::tensor::{Device, Tensor};
use burn_gnn_kernels::{
    spec::{Gather, Messages},
    working_dtype,
};

use super::{
    End, Graph, Index,
    relations::Relations,
    upload::{ScaleCache, Words},
};
use crate::shape::{as_matrix, expect_device, expect_size};

/// A graph together with optional edge weights, edge features and relations. It is cheap to clone.
///
/// These correspond to PyTorch Geometric's `edge_weight`, `edge_attr` and `edge_type`.
///
/// Layers and operations take `impl Into<Edges>`: a `&Graph`, or the result of [`Graph::weighted`],
/// [`Graph::with_features`] or [`Graph::with_relations`]. A layer that is given a kind of edge value that it cannot use
/// panics, and never silently ignores it.
#[derive(Clone)]
pub struct Edges {
    graph: Graph,
    weights: Option<Arc<Weights>>,
    /// Whether the weights come from the data set. If so, a sampler knows the weighted degrees in the full graph.
    has_weights_of_data: bool,
    features: Option<Tensor<2>>,
    relations: Option<Arc<Relations>>,
}

struct Weights {
    /// `[edges, heads]`. They may require a gradient.
    values: Tensor<2>,
    /// Weights that require no gradient, permuted into the order of each CSR, which saves a random read per edge.
    sorted: [OnceLock<Tensor<2>>; 2],
    scales: ScaleCache,
}

impl Edges {
    /// Sets the edge weights, which multiply the messages. Their shape is `[edges]`, or `[edges, heads]` for an
    /// operation such as [`aggregate`](crate::ops::aggregate). Gradients flow to weights that require them.
    ///
    /// `[edges]` weights that require no gradient are sorted on first use and cached, so reuse the returned value
    /// between training steps.
    #[must_use]
    #[track_caller]
    pub fn weighted<const D: usize>(self, weights: Tensor<D>) -> Self {
        const { assert!(D == 1 || D == 2, "weights are [edges] or [edges, heads]") };
        self.expect_rows("weighted", "weights", &weights);
        let weights = Weights { values: as_matrix(weights), sorted: Default::default(), scales: ScaleCache::default() };
        Self { weights: Some(Arc::new(weights)), has_weights_of_data: false, ..self }
    }

    /// Sets the edge features, of shape `[edges, features]`, for layers that take them.
    #[must_use]
    #[track_caller]
    pub fn with_features(self, features: Tensor<2>) -> Self {
        self.expect_rows("with_features", "features", &features);
        Self { features: Some(features), ..self }
    }

    /// Sets the relation (edge type) of each edge, for relational layers. The bound of the index is the number of
    /// relations. A relation may have no edges.
    ///
    /// The edges are grouped by relation on first use. The graph caches the grouping for the two most recently used
    /// indices, so reuse the same [`Index`] between training steps.
    #[must_use]
    #[track_caller]
    pub fn with_relations(self, relations: &Index) -> Self {
        expect_size("with_relations", "relations", &[relations.len()], 0, self.graph.num_edges(), "one id per edge");
        expect_device("with_relations", "relations", relations.device(), self.graph.device());
        Self { relations: Some(Arc::new(Relations::new(&self.graph, relations))), ..self }
    }

    /// The relation of each edge, if relations were set.
    pub fn relations(&self) -> Option<&Index> {
        self.relations.as_ref().map(|relations| &relations.ids)
    }

    /// The underlying graph.
    pub fn graph(&self) -> &Graph {
        &self.graph
    }

    /// The edge weights as `[edges, heads]`, if weights were set. Weights given as `[edges]` have one head.
    pub fn weights(&self) -> Option<Tensor<2>> {
        self.weights.as_ref().map(|weights| weights.values.clone())
    }

    /// The edge features, if features were set.
    pub fn features(&self) -> Option<Tensor<2>> {
        self.features.clone()
    }

    /// Returns the graph and its edge values on another device.
    #[must_use]
    pub fn to_device(&self, device: &Device) -> Self {
        if self.graph.device() == device {
            return self.clone();
        }
        let edges = Self::from(self.graph.to_device(device));
        let edges = self
            .relations()
            .into_iter()
            .fold(edges, |edges, relations| edges.with_relations(&relations.to_device(device)));
        let edges = self
            .weights()
            .into_iter()
            .fold(edges, |edges, weights| edges.weighted(weights.to_device(device)));
        Self {
            features: self.features().map(|features| features.to_device(device)),
            has_weights_of_data: self.has_weights_of_data,
            ..edges
        }
    }

    /// Sorts and uploads the edges immediately, as [`Graph::prepare`] does, and also sorts weights that require no
    /// gradient. If the edges have relations, it groups the edges by relation instead.
    ///
    /// On the CPU it then also searches for a grouping that needs fewer matrix products in layers such as
    /// [`Rgcn`](crate::nn::Rgcn). That takes about as long as one training step, and pays on a graph that is used for
    /// many. Sums are then added in another order, which changes their last bits. Layers with several heads
    /// need another grouping, which they build on first use.
    pub fn prepare(&self) {
        if let Some(relations) = &self.relations {
            return relations.prepare();
        }
        self.graph.prepare();
        for rows in [End::Target, End::Source] {
            self.messages(rows, 0);
        }
    }

    /// The weights, or else `[edges, 1]` ones in the working dtype of `like`.
    pub(crate) fn weights_or_ones(&self, like: &Tensor<2>) -> Tensor<2> {
        let (count, dtype) = (self.graph.num_edges(), working_dtype(like.dtype()));
        let ones = || (self.graph).constant(("ones", 0), ([count, 1], dtype), || vec![1.0; count]);
        self.weights().unwrap_or_else(ones)
    }

    pub(crate) fn grouped_relations(&self) -> Option<&Arc<Relations>> {
        self.relations.as_ref()
    }

    pub(crate) fn has_weights_of_data(&self) -> bool {
        self.has_weights_of_data
    }

    pub(crate) fn with_weights_of_data(self, has_weights_of_data: bool) -> Self {
        Self { has_weights_of_data, ..self }
    }

    pub(crate) fn maybe_weighted(self, weights: Option<Tensor<2>>) -> Self {
        match weights {
            Some(weights) => self.weighted(weights),
            None => self,
        }
    }

    pub(crate) fn without_weights(&self) -> Self {
        Self { weights: None, ..self.clone() }
    }

    pub(crate) fn without_features(&self) -> Self {
        Self { features: None, ..self.clone() }
    }

    pub(crate) fn without_relations(&self) -> Self {
        Self { relations: None, ..self.clone() }
    }

    pub(crate) fn heads(&self) -> usize {
        self.weights.as_ref().map_or(1, |weights| weights.values.dims()[1])
    }

    /// The cache for scale factors that depend on these weights. Without weights, it is the graph's cache.
    pub(crate) fn scales(&self) -> &ScaleCache {
        self.weights.as_ref().map_or(self.graph.scales(), |weights| &weights.scales)
    }

    /// A copy that the backward pass can hold without keeping the autodiff graph alive.
    pub(crate) fn detached(&self) -> DetachedEdges {
        let weights = self.weights.as_ref().map(|weights| match weights.values.is_tracked() {
            true => DetachedWeights::Changing(weights.values.clone().without_autodiff().into()),
            false => DetachedWeights::Constant(weights.clone()),
        });
        DetachedEdges { graph: self.graph.clone(), weights }
    }

    /// The sparse operand of a kernel: the CSR whose rows are the nodes at the endpoint `rows`, with the weights.
    pub(crate) fn messages(&self, rows: End, channels: usize) -> Messages<Tensor<2>, Words> {
        self.detached().messages(rows, channels)
    }
}

pub(crate) struct DetachedEdges {
    pub graph: Graph,
    weights: Option<DetachedWeights>,
}

enum DetachedWeights {
    Constant(Arc<Weights>),
    Changing(Box<Tensor<2>>),
}

impl DetachedEdges {
    /// The weights in the caller's order.
    pub fn weights(&self) -> Option<Tensor<2>> {
        self.weights.as_ref().map(|weights| match weights {
            DetachedWeights::Constant(weights) => weights.values.clone().without_autodiff(),
            DetachedWeights::Changing(values) => Tensor::clone(values),
        })
    }

    pub fn messages(&self, rows: End, channels: usize) -> Messages<Tensor<2>, Words> {
        let mut messages = self.graph.messages(rows, channels, self.weights());
        if let Some(DetachedWeights::Constant(weights)) = &self.weights
            && messages.heads == 1
            && let Some(ids) = messages.order.take()
        {
            let sorted = &weights.sorted[rows as usize];
            // Outside `get_or_init`, because a kernel may wait for other threads.
            if sorted.get().is_none() {
                let (x, count) = (weights.values.clone(), self.graph.num_edges());
                _ = sorted.set(crate::launch::run(Gather { x, ids, count, winners: None }));
            }
            messages.weights = sorted.get().cloned();
        }
        messages
    }
}

impl Graph {
    /// The sparse operand of a kernel: the CSR whose rows are the nodes at the endpoint `rows`, with weights in the
    /// caller's edge order.
    pub(crate) fn messages(
        &self,
        rows: End,
        channels: usize,
        weights: Option<Tensor<2>>,
    ) -> Messages<Tensor<2>, Words> {
        Messages {
            adjacency: self.adjacency(rows),
            heads: weights.as_ref().map_or(1, |weights| weights.dims()[1]),
            channels,
            order: weights.as_ref().and_then(|_| self.order(rows)),
            weights,
            skip_loops: false,
        }
    }
}

impl From<Graph> for Edges {
    fn from(graph: Graph) -> Self {
        Self { graph, weights: None, has_weights_of_data: false, features: None, relations: None }
    }
}

impl From<&Graph> for Edges {
    fn from(graph: &Graph) -> Self {
        graph.clone().into()
    }
}

impl From<&Edges> for Edges {
    fn from(edges: &Edges) -> Self {
        edges.clone()
    }
}

impl fmt::Debug for Edges {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Edges")
            .field("graph", &self.graph)
            .field("weights", &self.weights().map(|weights| weights.dims()))
            .field("features", &self.features().map(|features| features.dims()))
            .field("relations", &self.relations().map(Index::bound))
            .finish()
    }
}
