//! Mini-batches on a device, the loader that yields them, and the trait of models that read them.
//!
//! Training and prediction both use these types.

pub(crate) mod cost;
mod encoder;
pub(crate) mod error;
pub(crate) mod loader;
mod model;
mod prefetch;
mod resident;
mod rows;

use std::sync::Arc;

use burn::{prelude::*, tensor::DType};
use rows::{Uploads, expect_exact_times, in_context};

use crate::{
    data::{Block, GraphData, Role, Sample, Seeds},
    graph::{ByType, Codes, Edges, Graph, HeteroGraph, Index, Relation, expect_hops, upload},
    shape::expect_size,
};

pub use encoder::{InputEncoder, InputEncoderConfig};
pub(crate) use error::{PredictError, guarded};
pub use loader::Loader;
pub(crate) use model::download;
#[cfg(feature = "train")]
pub(crate) use model::{Forward, of_seeds};
pub use model::{GraphModel, LinkModel, Outputs};
pub(crate) use resident::Resident;
pub use rows::Rows;
pub(crate) use rows::upload_field;

/// A mini-batch on a device: the graph to run a model on, and the seeds whose outputs are scored.
///
/// The seeds are nodes, links or graphs. The graph is a sampled subgraph, a union of small graphs, or the whole graph.
/// A `Batch` is cheap to clone.
///
/// Each part of the batch, such as its features or its edges, is copied to the device on first use, by the thread that
/// uses it. A method panics if the batch lacks the part that it returns. A method that takes no node type or relation
/// also panics if it would have to choose among several.
#[derive(Debug, Clone)]
pub struct Batch {
    resident: Arc<Resident>,
    /// Holds the edges. It is the same as `resident`, unless `with_graph_device` moved the graph to another device.
    of_graph: Arc<Resident>,
    sample: Arc<Sample>,
    /// The device, including the autodiff context that the returned tensors get.
    device: Device,
    nodes: Vec<Rows>,
    replaced_edges: Option<Edges>,
    /// Set if a memory limit divided the mini-batch, and this is one of its parts.
    #[cfg(feature = "train")]
    pub(crate) part: Option<Arc<loader::limit::Part>>,
}

impl Batch {
    /// Creates a batch on `device` from a sampler's output.
    ///
    /// If the device has autodiff, so do the batch's tensors, and a model's dropout is applied to them.
    pub fn new(sample: Sample, device: &Device) -> Self {
        let sample = Arc::new(sample);
        Self::sharing(Resident::new(sample.clone(), device, None), sample, device)
    }

    pub(crate) fn sharing(resident: Arc<Resident>, sample: Arc<Sample>, device: &Device) -> Self {
        let nodes = resident.nodes.iter().map(|uploads| Rows::new(uploads.clone(), device)).collect();
        Self {
            of_graph: resident.clone(),
            resident,
            sample,
            device: device.clone(),
            nodes,
            replaced_edges: None,
            #[cfg(feature = "train")]
            part: None,
        }
    }

    /// Returns the batch's device. During training it is an autodiff device.
    pub fn device(&self) -> &Device {
        &self.device
    }

    /// Returns the mini-batch on the host, with its fields, its blocks and the original ids of its nodes and edges.
    pub fn sample(&self) -> &Sample {
        &self.sample
    }

    /// Returns the fields and ids of the nodes, in a graph that has a single node type.
    #[track_caller]
    pub fn nodes(&self) -> &Rows {
        self.nodes_of(self.host().nodes().name())
    }

    /// Returns the fields and ids of the nodes of one type.
    #[track_caller]
    pub fn nodes_of(&self, node_type: &str) -> &Rows {
        match self.host().node_type(node_type) {
            Ok(at) => &self.nodes[at],
            Err(error) => panic!("{error}"),
        }
    }

    /// Returns the node features, concatenated with the categorical features encoded as floats.
    ///
    /// This is short for `nodes().inputs()`; see [`Rows::inputs`].
    #[track_caller]
    pub fn inputs(&self) -> Tensor<2> {
        self.nodes().inputs()
    }

    /// Returns the nodes' categorical features, as integer category indices. This is short for `nodes().codes()`.
    #[track_caller]
    pub fn codes(&self) -> Codes {
        self.nodes().codes()
    }

    /// Returns each node's index in the graph that the batch was sampled from. This is short for `nodes().ids()`.
    #[track_caller]
    pub fn node_ids(&self) -> Index {
        self.nodes().ids()
    }

    /// Returns the [inputs](Rows::inputs) of each node type, like PyG's `x_dict`. Types without numeric or categorical
    /// features are left out.
    pub fn inputs_by_type(&self) -> ByType {
        let sets = self.host().node_sets().iter().zip(&self.nodes);
        sets.filter(|(set, _)| set.fields().input_width() > 0)
            .map(|(set, rows)| (set.name(), rows.inputs()))
            .collect()
    }

    /// Returns the fields and ids of the edges, in a graph that has a single edge set.
    #[track_caller]
    pub fn edge_rows(&self) -> Rows {
        self.edge_rows_of(self.host().edges().relation())
    }

    /// Returns the fields and ids of one relation's edges in a heterogeneous graph.
    #[track_caller]
    pub fn edge_rows_of(&self, relation: impl Into<Relation>) -> Rows {
        let relation = relation.into();
        let Some(at) = self.host().edge_sets().iter().position(|set| *set.relation() == relation) else {
            panic!("the batch has no relation `{relation}`")
        };
        Rows::new(self.resident.edges[at].clone(), &self.device)
    }

    /// Returns the edges, together with any edge weights, edge features and relations (edge types) that the data has.
    ///
    /// For a heterogeneous graph, use [`hetero`](Self::hetero) instead.
    #[track_caller]
    pub fn edges(&self) -> Edges {
        self.plain(None)
    }

    /// Returns the connectivity alone, without edge weights, edge features or relations.
    #[track_caller]
    pub fn graph(&self) -> Graph {
        self.edges().graph().clone()
    }

    /// Returns the edges for the model's layer with this index, counted from 0.
    ///
    /// If the sampler built blocks, the result is that layer's block. Otherwise it is all the edges of the batch, so a
    /// model that calls this method runs on any batch. A block's edges are a prefix of the batch's edges.
    #[track_caller]
    pub fn layer(&self, layer: usize) -> Edges {
        self.plain(self.block(layer))
    }

    /// Returns the graph by node type and relation, with any edge weights and edge features that the data has.
    pub fn hetero(&self) -> HeteroGraph {
        self.by_relation(None)
    }

    /// Returns the heterogeneous graph for the model's layer with this index, counted from 0.
    ///
    /// As with [`layer`](Self::layer), the result is that layer's block if the sampler built blocks, and otherwise the
    /// whole graph of the batch.
    #[track_caller]
    pub fn hetero_layer(&self, layer: usize) -> HeteroGraph {
        self.by_relation(self.block(layer))
    }

    /// Returns the seed nodes, seed links or graphs of the batch, with their labels and fields, on the host.
    pub fn seeds(&self) -> &Seeds {
        &self.sample.seeds
    }

    /// Selects the rows of a model's output that are scored: one for each seed node, pair of nodes or graph.
    ///
    /// For nodes and graphs, the rows are in the same order as [`labels`](Self::labels).
    ///
    /// # Panics
    ///
    /// If the output does not have a row for each node, pair or graph of the mini-batch.
    #[track_caller]
    pub fn seed_outputs(&self, outputs: impl Into<Outputs>) -> Tensor<2> {
        match outputs.into().of_seeds(self) {
            Ok(rows) => rows,
            Err(error) => panic!("{error}"),
        }
    }

    /// Returns the labels, with one row per seed node, link or graph. A missing label is NaN.
    #[track_caller]
    pub fn labels(&self) -> Tensor<2> {
        let Some(labels) = &self.sample.seeds.labels else { panic!("the batch has no labels") };
        in_context(
            upload::rows(
                labels.as_floats().to_vec().into(),
                [labels.rows(), labels.width()],
                &self.resident.device,
                None,
            ),
            &self.device,
        )
    }

    /// Returns one of the seeds' fields, with one row per seed node, link or graph.
    #[track_caller]
    pub fn seed_field(&self, role: impl Into<Role>) -> Tensor<2> {
        let (role, Resident { device, dtype, .. }) = (role.into(), &*self.resident);
        let field = match self.sample.seeds.fields.require(role.clone()) {
            Ok(field) => field,
            Err(error) => panic!("for the batch's seeds, {error}"),
        };
        expect_exact_times(&role, field, device, *dtype);
        in_context(upload_field(field, device, *dtype), &self.device)
    }

    /// Replaces the node features, in a graph that has a single node type. This is meant for use in a transform.
    #[must_use]
    #[track_caller]
    pub fn with_features(mut self, features: Tensor<2>) -> Self {
        expect_size(
            "Batch::with_features",
            "features",
            &features.dims(),
            0,
            self.host().nodes().count(),
            "one row per node",
        );
        self.nodes[0].replaced_features = Some(features);
        self
    }

    /// Replaces the edges with other edges between the same nodes, for every layer. This is meant for use in a
    /// transform.
    #[must_use]
    #[track_caller]
    pub fn with_edges(self, edges: impl Into<Edges>) -> Self {
        let (edges, expected) = (edges.into(), self.host().edges().topology().nodes());
        assert!(
            edges.graph().nodes() == expected,
            "Batch::with_edges: the edges are on {}, but the batch has {expected}",
            edges.graph().nodes()
        );
        Self { replaced_edges: Some(edges), ..self }
    }

    /// Moves the graph, with its edge weights and edge features, to another device, for layers that are wrapped in an
    /// [`Offload`](crate::nn::Offload).
    ///
    /// The graph is then copied only to that device. The node features stay on the batch's own device.
    #[must_use]
    pub fn with_graph_device(self, device: &Device) -> Self {
        Self {
            of_graph: self.of_graph.variant(device, self.of_graph.dtype),
            replaced_edges: self.replaced_edges.map(|edges| edges.to_device(device)),
            ..self
        }
    }

    /// Converts the batch's fields to `dtype`, for a model in half precision. Labels and edge weights keep their dtype.
    #[must_use]
    pub fn with_dtype(self, dtype: DType) -> Self {
        let [resident, of_graph] =
            [self.resident, self.of_graph].map(|resident| resident.variant(&resident.device, Some(dtype)));
        let rows = |(uploads, before): (&Arc<Uploads>, Rows)| {
            let mut rows = Rows::new(uploads.clone(), &self.device);
            rows.replaced_features = before.replaced_features.map(|features| features.cast(dtype));
            rows
        };
        let cast = |edges: Edges| match edges.features() {
            Some(features) => edges.with_features(features.cast(dtype)),
            None => edges,
        };
        Self {
            nodes: resident.nodes.iter().zip(self.nodes).map(rows).collect(),
            replaced_edges: self.replaced_edges.map(cast),
            resident,
            of_graph,
            ..self
        }
    }

    /// For each node set, whether a model has asked for its ids.
    #[cfg(feature = "train")]
    pub(crate) fn used_ids(&self) -> Vec<bool> {
        self.nodes.iter().map(Rows::has_given_ids).collect()
    }

    /// Whether the batch has blocks, and no model has asked for its whole graph.
    #[cfg(feature = "train")]
    pub(crate) fn has_used_only_blocks(&self) -> bool {
        let Resident { host, plain, hetero, .. } = &*self.of_graph;
        !host.blocks().is_empty() && plain[0].get().is_none() && hetero[0].get().is_none()
    }

    fn host(&self) -> &GraphData {
        self.resident.host.graph()
    }

    #[track_caller]
    fn block(&self, layer: usize) -> Option<(usize, &Block)> {
        let blocks = self.resident.host.blocks();
        assert!(
            blocks.is_empty() || layer < blocks.len(),
            "layer {layer} asks for a block, but only {} hops were sampled; give a fan-out for each layer",
            blocks.len()
        );
        for set in self.host().edge_sets() {
            expect_hops(set.topology(), format_args!("a model with a layer {layer}"), layer + 1);
        }
        Some((1 + layer, blocks.get(layer)?))
    }

    #[track_caller]
    fn plain(&self, block: Option<(usize, &Block)>) -> Edges {
        assert!(!self.host().is_heterogeneous(), "the batch is heterogeneous; use `hetero()` or `hetero_layer(i)`");
        let (part, sets) = block.map_or((0, self.host().edge_sets()), |(part, block)| (part, &block.edges));
        self.replaced_edges
            .as_ref()
            .unwrap_or_else(|| self.of_graph.plain[part].get_or_init(|| self.of_graph.upload(&sets[0])))
            .clone()
    }

    fn by_relation(&self, block: Option<(usize, &Block)>) -> HeteroGraph {
        let (part, sets) = block.map_or((0, self.host().edge_sets()), |(part, block)| (part, &block.edges));
        let upload = || {
            let (nodes, device) = (self.host().node_sets().iter(), &self.of_graph.device);
            let empty = match block {
                Some((_, block)) => HeteroGraph::block(
                    nodes.enumerate().map(|(at, set)| (set.name(), block.sources[at], block.targets[at])),
                    device,
                ),
                None => HeteroGraph::new(nodes.map(|set| (set.name(), set.count())), device),
            };
            sets.iter()
                .try_fold(empty?, |graph, set| graph.with_relation(set.relation(), self.of_graph.upload(set)))
        };
        self.of_graph.hetero[part]
            .get_or_init(|| upload().expect("the sets were checked"))
            .clone()
    }
}
