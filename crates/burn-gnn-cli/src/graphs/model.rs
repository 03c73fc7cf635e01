//! The model for whole graphs.

use burn::{
    nn::{BatchNorm, BatchNormConfig, Linear, LinearConfig},
    prelude::*,
};
use burn_gnn::{data::Role, prelude::*};

use super::Settings;
use crate::{Failure, layer::Layer};

const LAYERS: usize = 4;
const HIDDEN: u16 = 32;

/// The architecture of the GIN paper. The input and the output of every layer are sum-pooled over each graph. Each
/// pooled vector has its own linear classifier (a vote), and their logits are added.
#[derive(Module, Debug)]
pub struct Model {
    /// Normalises the numeric attributes, which may have any scale.
    scale: Option<BatchNorm>,
    input: Linear,
    layers: Vec<AnyLayer>,
    norms: Vec<BatchNorm>,
    relu: Epilogue,
    pool: GlobalPool,
    dropout: Epilogue,
    votes: Vec<Linear>,
    #[module(skip)]
    node_inputs: NodeInputs,
}

#[derive(Debug, Clone, Copy)]
enum NodeInputs {
    All,
    Codes,
    /// The log of the in-degree, for graphs whose nodes have no features.
    Degrees,
}

impl Model {
    pub fn new(settings: Settings, graph: &GraphData, outputs: usize, device: &Device) -> Result<Self, Failure> {
        let (width, d_edge) = (usize::from(settings.hidden.unwrap_or(HIDDEN)), graph.edges().fields().input_width());
        let kind = settings.layer.unwrap_or(if d_edge > 0 { Layer::Gine } else { Layer::Gin });
        if kind == Layer::Gine && d_edge == 0 {
            return Err("--model gine needs edges with numeric or categorical features".into());
        }
        let (node_inputs, d_input) = match graph.nodes().fields().input_width() {
            _ if settings.codes_only => (NodeInputs::Codes, graph.nodes().fields().require(Role::Codes)?.width()),
            0 => (NodeInputs::Degrees, 1),
            all => (NodeInputs::All, all),
        };
        let network = || MlpConfig::new(vec![width; 3]).with_norm(Some(Norm::Batch)).init(device);
        let layer = |_| {
            Ok(match kind {
                Layer::Gin => GinConfig::new().init(network(), device).into(),
                Layer::Gine => GineConfig::new(width).with_d_edge(Some(d_edge)).init(network(), device).into(),
                Layer::Gcn => GcnConfig::new(width, width).init(device).into(),
                Layer::Sage => SageConfig::new(width, width).init(device).into(),
                Layer::Gat => GatConfig::new(width, width).init(device).into(),
                other => return Err(other.not_among("gin, gine, gcn, sage and gat")),
            })
        };
        Ok(Self {
            scale: (!settings.codes_only && graph.nodes().fields().get(Role::Features).is_some())
                .then(|| BatchNormConfig::new(d_input).init(device)),
            input: LinearConfig::new(d_input, width).init(device),
            layers: (0..LAYERS).map(layer).collect::<Result<_, _>>()?,
            norms: (0..LAYERS).map(|_| BatchNormConfig::new(width).init(device)).collect(),
            relu: EpilogueConfig::new().with_activation(Activation::Relu).init(),
            pool: GlobalPoolConfig::new(Reduce::Sum).init(),
            dropout: EpilogueConfig::new().with_dropout(0.5).init(),
            votes: (0..=LAYERS).map(|_| LinearConfig::new(width, outputs).init(device)).collect(),
            node_inputs,
        })
    }
}

impl GraphModel for Model {
    type Output = Tensor<2>;

    fn forward_batch(&self, batch: &Batch) -> Tensor<2> {
        let graph = batch.graph();
        let inputs = match self.node_inputs {
            NodeInputs::All => batch.inputs(),
            NodeInputs::Codes => batch.nodes().field(Role::Codes),
            NodeInputs::Degrees => graph.in_degrees().float().log1p().unsqueeze_dim(1),
        };
        let edges = match self.layers[0] {
            AnyLayer::Gine(_) => graph.with_features(batch.edge_rows().inputs()),
            _ => graph.clone().into(),
        };
        let vote =
            |map: &Linear, x: Tensor<2>| FeedForward::forward(map, self.dropout.forward(self.pool.forward(x, &graph)));
        let mut x = FeedForward::forward(&self.input, self.scale.iter().fold(inputs, |x, scale| scale.forward(x)));
        let mut logits = vote(&self.votes[0], x.clone());
        for ((layer, norm), map) in self.layers.iter().zip(&self.norms).zip(&self.votes[1..]) {
            x = self.relu.forward(norm.forward(layer.forward(x, &edges)));
            logits = logits + vote(map, x.clone());
        }
        logits
    }
}
