//! The encoders, which embed the nodes for a link decoder. The names of their fields are the keys of saved weights.

use burn::prelude::*;
use burn_gnn::{batch::Rows, prelude::*};

use crate::layer::Layer;

pub const WIDTH: usize = 100;
/// The width of LightGCN's embeddings, as in its paper, and of the temporal encoder's.
pub const NARROW: usize = 64;
/// R-GCN's matrices are block-diagonal, with blocks of 5 by 5 as in its paper.
const BLOCKS: usize = 20;
const LIGHT_GCN_LAYERS: usize = 3;

/// An encoder of one message passing layer with a residual connection.
#[derive(Module, Debug)]
pub struct Embedder {
    input: InputEncoder,
    dropout: Epilogue,
    layer: AnyLayer,
}

impl GraphModel for Embedder {
    type Output = Tensor<2>;

    fn forward_batch(&self, batch: &Batch) -> Tensor<2> {
        let x = self.dropout.forward(self.input.forward(batch.nodes()));
        let edges = match (&self.layer, batch.edges().relations()) {
            (AnyLayer::Rgcn(_), Some(relations)) => batch.graph().with_relations(relations),
            _ => batch.graph().into(),
        };
        self.layer.forward(x.clone(), edges) + x
    }
}

impl Embedder {
    pub fn new(kind: Layer, graph: &GraphData, device: &Device) -> Self {
        let layer = match kind {
            Layer::Rgcn => RgcnConfig::new(WIDTH, WIDTH, graph.num_relations())
                .with_decomposition(Decomposition::Blocks(BLOCKS))
                .with_root_weight(false)
                .init(device)
                .into(),
            Layer::Sage => SageConfig::new(WIDTH, WIDTH).init(device).into(),
            Layer::Gat => GatConfig::new(WIDTH, WIDTH).init(device).into(),
            _ => GcnConfig::new(WIDTH, WIDTH).init(device).into(),
        };
        Self {
            input: InputEncoderConfig::for_nodes(graph.nodes(), WIDTH).init(device),
            dropout: EpilogueConfig::new().with_dropout(0.2).init(),
            layer,
        }
    }
}

/// An encoder for several node types, such as users and items. It has a GraphSAGE layer for each relation, and a
/// residual connection.
#[derive(Module, Debug)]
pub struct TypedEmbedder {
    inputs: Named<InputEncoder>,
    dropout: Epilogue,
    layer: Hetero<Sage>,
}

impl GraphModel for TypedEmbedder {
    type Output = ByType;

    fn forward_batch(&self, batch: &Batch) -> ByType {
        let encode = |(name, encoder): (&str, &InputEncoder)| {
            (name.to_string(), self.dropout.forward(encoder.forward(batch.nodes_of(name))))
        };
        let x: ByType = self.inputs.iter().map(encode).collect();
        let y = self.layer.forward(x.clone(), &batch.hetero());
        self.inputs.iter().map(|(name, _)| (name, y[name].clone() + x[name].clone())).collect()
    }
}

impl TypedEmbedder {
    pub fn new(_: Layer, graph: &GraphData, device: &Device) -> Self {
        let layers = graph
            .relations()
            .into_iter()
            .map(|relation| (relation, SageConfig::new(WIDTH, WIDTH).init(device)));
        Self {
            inputs: InputEncoderConfig::init_by_type(graph, WIDTH, device),
            dropout: EpilogueConfig::new().with_dropout(0.2).init(),
            layer: HeteroConfig::new().init(layers),
        }
    }
}

/// LightGCN: the mean of the nodes' embeddings and of each step of their propagation.
#[derive(Module, Debug)]
pub struct Recommender {
    inputs: Named<InputEncoder>,
    layer: Hetero<LightGcn>,
}

impl GraphModel for Recommender {
    type Output = ByType;

    fn forward_batch(&self, batch: &Batch) -> ByType {
        let mut x = self.inputs.forward(batch);
        let mut total = x.clone();
        for _ in 0..LIGHT_GCN_LAYERS {
            x = self.layer.forward(x, &batch.hetero());
            total = total.map(|name, sum| sum + x[name].clone());
        }
        total.map(|_, sum| sum / (1 + LIGHT_GCN_LAYERS) as f64)
    }
}

impl Recommender {
    pub fn new(_: Layer, graph: &GraphData, device: &Device) -> Self {
        let layers = graph.relations().into_iter().map(|relation| (relation, LightGcnConfig::new().init()));
        Self {
            inputs: InputEncoderConfig::init_by_type(graph, NARROW, device),
            layer: HeteroConfig::new().init(layers),
        }
    }
}

/// An encoder for edges with times. It embeds a node, as it is at a link's time, from its latest edges and their ages.
#[derive(Module, Debug)]
pub struct TemporalEmbedder {
    inputs: Named<InputEncoder>,
    layer: Hetero<Gine>,
}

impl GraphModel for TemporalEmbedder {
    type Output = ByType;

    fn forward_batch(&self, batch: &Batch) -> ByType {
        let with_ages = |graph: HeteroGraph, relation| {
            let ages = batch.edge_rows_of(&relation).age_features();
            graph.with_features(relation, ages)
        };
        let graph = batch.sample().graph().relations().into_iter().fold(batch.hetero_layer(0), with_ages);
        self.layer.forward(self.inputs.forward(batch), &graph)
    }
}

impl TemporalEmbedder {
    pub fn new(_: Layer, graph: &GraphData, device: &Device) -> Self {
        let layer = || {
            let network = MlpConfig::new(vec![NARROW; 3]).init(device);
            GineConfig::new(NARROW).with_d_edge(Some(Rows::AGE_FEATURES)).init(network, device)
        };
        let layers = graph.relations().into_iter().map(|relation| (relation, layer()));
        Self {
            inputs: InputEncoderConfig::init_by_type(graph, NARROW, device),
            layer: HeteroConfig::new().init(layers),
        }
    }
}
