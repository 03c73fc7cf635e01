use burn::prelude::*;

use super::{Batch, Loader, Outputs, TaskError};
use crate::batch::download;
use crate::data::{FeatureWriter, Field, GraphData, Neighbors, NodeSampler, Role, StoreWriter};

/// Layer-wise inference, which gives exact outputs on a graph that is too large for one forward pass.
///
/// One layer is computed for every node, using all neighbours, before the next layer starts. The device holds only one
/// mini-batch of nodes and their neighbours. The outputs of two layers are held in host memory, or in a store on disk.
///
/// ```
/// use burn::prelude::*;
/// use burn_gnn::{data::generate_communities, prelude::*, train::Layerwise};
///
/// let (dataset, device) = (generate_communities(500, 0)?, Device::flex());
/// let layers = [SageConfig::new(200, 16).init(&device), SageConfig::new(16, 5).init(&device)];
/// let outputs = Layerwise::new(&device)
///     .with_budget(100, 1000)
///     .run(dataset.graph(), 2, |layer, batch| layers[layer].forward(batch.inputs(), batch.layer(0)))?;
/// assert_eq!(outputs.nodes().fields().input_width(), 5);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Debug, Clone)]
pub struct Layerwise {
    device: Device,
    budget: [usize; 2],
}

impl Layerwise {
    /// Creates a `Layerwise` whose mini-batches have at most 8,192 target nodes and 262,144 incoming edges.
    pub fn new(device: &Device) -> Self {
        Self { device: device.clone().without_autodiff(), budget: [1 << 13, 1 << 18] }
    }

    /// Sets the maximum numbers of target nodes and of incoming edges in a mini-batch.
    ///
    /// A node with more incoming edges than the limit gets a mini-batch of its own.
    #[must_use]
    pub fn with_budget(self, nodes: usize, edges: usize) -> Self {
        Self { budget: [nodes, edges], ..self }
    }

    /// Runs all layers, and returns the graph with the last layer's outputs as its nodes' [`Role::Features`].
    ///
    /// `forward` receives the index of a layer, counted from 0, and must run that layer on a batch that has a single
    /// block. For layer 0 the batch's inputs are the graph's own, and for later layers they are the previous layer's
    /// outputs. Use a model in evaluation mode, from `model.valid()`.
    pub fn run<O: Into<Outputs>>(
        &self,
        graph: &GraphData,
        layers: usize,
        mut forward: impl FnMut(usize, &Batch) -> O,
    ) -> Result<GraphData, TaskError> {
        self.all_layers(graph, layers, None, &mut |layer, batch| forward(layer, batch).into())
    }

    /// Runs all layers as [`run`](Self::run) does, but writes each layer's outputs to a store on disk, in the store's
    /// precision.
    ///
    /// To keep the outputs, call [`finish`](StoreWriter::finish) on the store with the returned graph or with its node
    /// sets.
    pub fn run_into<O: Into<Outputs>>(
        &self,
        store: &StoreWriter,
        graph: &GraphData,
        layers: usize,
        mut forward: impl FnMut(usize, &Batch) -> O,
    ) -> Result<GraphData, TaskError> {
        self.all_layers(graph, layers, Some(store), &mut |layer, batch| forward(layer, batch).into())
    }

    fn all_layers(
        &self,
        graph: &GraphData,
        layers: usize,
        store: Option<&StoreWriter>,
        forward: &mut dyn FnMut(usize, &Batch) -> Outputs,
    ) -> Result<GraphData, TaskError> {
        let mut graph = graph.clone();
        for layer in 0..layers {
            let mut outputs = Vec::new();
            for (at, set) in graph.node_sets().iter().enumerate() {
                let field = self.one_set(&graph, at, store, &mut |batch| forward(layer, batch))?;
                outputs.push((set.name().to_string(), field));
            }
            for (name, field) in outputs {
                graph = graph.map_nodes(&name, |nodes| {
                    field
                        .into_iter()
                        .try_fold(nodes.without_field(Role::Features).without_field(Role::Codes), |nodes, field| {
                            nodes.with_field(Role::Features, field)
                        })
                })?;
            }
        }
        Ok(graph)
    }

    /// One layer's outputs for a node set, or `None` if the layer returns none for that set.
    fn one_set(
        &self,
        graph: &GraphData,
        at: usize,
        store: Option<&StoreWriter>,
        forward: &mut dyn FnMut(&Batch) -> Outputs,
    ) -> Result<Option<Field>, TaskError> {
        let (set, neighbors) = (&graph.node_sets()[at], Neighbors::all(1).with_blocks(true));
        let sampler = NodeSampler::of_type(graph, set.name())?.with_neighbors(&neighbors)?;
        let loader = Loader::new(sampler, &self.device).with_budget(self.budget[0], self.budget[1]);
        let (mut values, mut on_disk, mut width) = (Vec::new(), None::<FeatureWriter>, 0);
        for batch in loader.batches() {
            let batch = batch?;
            let given = forward(&batch);
            if given.of_set(&batch, at).is_none() {
                break;
            }
            let rows = given.of_seeds(&batch)?;
            if rows.is_tracked() {
                return Err(TaskError::Output(
                    "it requires a gradient, but layer-wise inference has no backward pass; use `model.valid()`".into(),
                ));
            }
            if width == 0 {
                width = rows.dims()[1];
                match store.filter(|_| width > 0) {
                    Some(store) => on_disk = Some(store.features(width)?),
                    None => values.reserve_exact(set.count() * width),
                }
            }
            match &mut on_disk {
                Some(writer) => writer.push(&download(rows)?)?,
                None => values.extend(download(rows)?),
            }
        }
        let field = match on_disk {
            Some(writer) => Some(writer.finish()),
            None => (width > 0).then(|| Field::floats(width, values)),
        };
        Ok(field.transpose()?)
    }
}
