use std::sync::{Arc, Mutex, OnceLock, PoisonError};

use burn::{prelude::*, tensor::DType};

use super::rows::{Set, Uploads, upload_field};
use crate::{
    data::{EdgeSet, Role, Sample},
    graph::{Edges, Graph, HeteroGraph, Index},
};

/// The parts of a sampled graph that have been copied to a device. Each part is filled in on first use.
#[derive(Debug)]
pub(crate) struct Resident {
    /// Only the graph of this sample is used. Mini-batches on the whole graph share one `Resident`, but differ in their
    /// seeds.
    pub host: Arc<Sample>,
    pub device: Device,
    /// The dtype of the float fields, if it is not the device's default.
    pub dtype: Option<DType>,
    variants: Mutex<Vec<Arc<Self>>>,
    pub nodes: Vec<Arc<Uploads>>,
    pub edges: Vec<Arc<Uploads>>,
    /// Entry 0 holds all the edges of the sample, and entry `1 + i` those of block `i`. `hetero` has the same layout.
    pub plain: Vec<OnceLock<Edges>>,
    pub hetero: Vec<OnceLock<HeteroGraph>>,
}

impl Resident {
    pub fn new(host: Arc<Sample>, device: &Device, dtype: Option<DType>) -> Arc<Self> {
        let (graph, device, parts) = (host.graph(), device.clone().without_autodiff(), 1 + host.blocks().len());
        let uploads = |set| Uploads::new(&host, set, &device, dtype);
        let nodes = (0..graph.node_sets().len()).map(Set::Nodes).map(uploads);
        let edges = (0..graph.edge_sets().len()).map(Set::Edges).map(uploads);
        Arc::new(Self {
            nodes: nodes.collect(),
            edges: edges.collect(),
            plain: vec![OnceLock::new(); parts],
            hetero: vec![OnceLock::new(); parts],
            device,
            dtype,
            variants: Mutex::default(),
            host,
        })
    }

    /// Returns this graph on another device or in another dtype. Variants are cached, so in full-graph training they
    /// are uploaded only once.
    pub fn variant(self: &Arc<Self>, device: &Device, dtype: Option<DType>) -> Arc<Self> {
        let fits = |resident: &Self| resident.device == *device && resident.dtype == dtype;
        if fits(self) {
            return self.clone();
        }
        let mut variants = self.variants.lock().unwrap_or_else(PoisonError::into_inner);
        if !variants.iter().any(|variant| fits(variant)) {
            variants.push(Self::new(self.host.clone(), device, dtype));
        }
        variants.iter().find(|variant| fits(variant)).expect("it was just added").clone()
    }

    /// Uploads an edge set. Edge weights keep the device's default dtype, because they are summed into degrees.
    pub fn upload(&self, set: &EdgeSet) -> Edges {
        let (fields, device) = (set.fields(), &self.device);
        let mut edges = Edges::from(Graph::new(set.topology().clone(), device));
        if let Some(weights) = fields.get(Role::Weights) {
            edges = edges.weighted(upload_field(weights, device, None)).with_weights_of_data(true);
        }
        if let Some(features) = fields.get(Role::Features) {
            edges = edges.with_features(upload_field(features, device, self.dtype));
        }
        if let Some(relations) = fields.get(Role::Relations) {
            edges = edges.with_relations(
                &Index::new(relations.width(), relations.as_codes().unwrap_or_default(), device)
                    .expect("the codes were checked"),
            );
        }
        edges
    }
}
