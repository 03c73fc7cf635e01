//! The model: two message passing layers of one kind, or residual blocks around that kind of layer.

use burn::{module::Param, prelude::*};
use burn_gnn::{
    data::{LabelKind, Labels, Role},
    prelude::*,
};

use super::{Settings, residual::Residual};
use crate::{Failure, layer::Layer};

const HIDDEN: usize = 64;
const RELATIONAL_HIDDEN: usize = 16;
const HEADS: usize = 8;
/// On a graph without features, R-GCN learns an embedding for each node and relation, if that takes at most this many
/// parameters.
const FEATURELESS_PARAMETERS: usize = 1 << 25;

#[derive(Module, Debug)]
pub struct Model {
    /// Embeds categorical features, or nodes without features. Numeric features go straight to the first of the two
    /// layers.
    encoder: Option<InputEncoder>,
    dropout: Epilogue,
    hidden: Option<AnyLayer>,
    between: Epilogue,
    output: Option<AnyLayer>,
    /// The residual blocks, if they replace the two layers.
    residual: Option<Residual>,
    is_featureless: bool,
    /// For regression, the mean and the standard deviation of the training labels, so that a saved model predicts in
    /// the labels' units.
    units: Option<Param<Tensor<1>>>,
}

impl Model {
    /// Whether R-GCN should learn an embedding for each node and relation, instead of reading input features.
    pub fn suits_featureless(dataset: &NodeDataset) -> bool {
        let rows = dataset.graph().num_relations() * dataset.nodes().count();
        !dataset.is_split_by_time() && dataset.input_width() == 0 && rows * RELATIONAL_HIDDEN <= FEATURELESS_PARAMETERS
    }

    /// `labels` are those of the training nodes.
    pub fn new(settings: &Settings, graph: &GraphData, labels: &Labels, device: &Device) -> Result<Self, Failure> {
        let (kind, is_featureless, is_deep) = (settings.layer, settings.is_featureless, settings.blocks > 0);
        let (nodes, relations) = (graph.nodes(), graph.num_relations());
        let hidden = if kind == Layer::Rgcn { RELATIONAL_HIDDEN } else { HIDDEN };
        let (dropout, activation) = match kind {
            _ if is_featureless || is_deep => (0.0, Activation::Relu),
            Layer::Gat | Layer::Gatv2 | Layer::Transformer => (0.6, Activation::Elu(1.0)),
            _ => (0.5, Activation::Relu),
        };
        let layer = |i: usize, o: usize, heads: usize| -> Result<AnyLayer, Failure> {
            Ok(match kind {
                Layer::Gcn => GcnConfig::new(i, o).init(device).into(),
                Layer::Sgc => SgcConfig::new(i, o).with_hops(2).init(device).into(),
                Layer::Sage => SageConfig::new(i, o).init(device).into(),
                Layer::GraphConv => GraphConvConfig::new(i, o).init(device).into(),
                Layer::Gin => GinConfig::new().init(MlpConfig::new(vec![i, HIDDEN, o]).init(device), device).into(),
                Layer::Gat => GatConfig::new(i, o / heads)
                    .with_heads(heads)
                    .with_attention_dropout(dropout)
                    .init(device)
                    .into(),
                Layer::Gatv2 => GatV2Config::new(i, o / heads)
                    .with_heads(heads)
                    .with_attention_dropout(dropout)
                    .init(device)
                    .into(),
                Layer::Transformer => GraphTransformerConfig::new(i, o / heads)
                    .with_heads(heads)
                    .with_attention_dropout(dropout)
                    .init(device)
                    .into(),
                Layer::Rgcn => RgcnConfig::new(i, o, relations).init(device).into(),
                other => {
                    return Err(other.not_among("gcn, sgc, sage, gin, graph-conv, gat, gatv2, transformer and rgcn"));
                }
            })
        };
        let has_plain_features = nodes.fields().input_width() > 0 && nodes.fields().get(Role::Codes).is_none();
        let (encoder, width) = match (is_featureless, has_plain_features && !is_deep) {
            (true, _) => (None, nodes.count()),
            (false, true) => (None, nodes.fields().input_width()),
            (false, false) => (Some(InputEncoderConfig::for_nodes(nodes, hidden).init(device)), hidden),
        };
        let epilogue = EpilogueConfig::new().with_dropout(dropout);
        let blocks = (0..settings.blocks)
            .map(|_| layer(hidden, hidden, HEADS))
            .collect::<Result<Vec<_>, _>>()?;
        Ok(Self {
            encoder,
            // With only a few input features, as in a small table, dropout on the input would discard too much.
            dropout: if width < RELATIONAL_HIDDEN * 2 { EpilogueConfig::new().init() } else { epilogue.init() },
            hidden: (!is_deep).then(|| layer(width, hidden, HEADS)).transpose()?,
            between: epilogue.with_activation(activation).init(),
            output: (!is_deep).then(|| layer(hidden, labels.num_outputs(), 1)).transpose()?,
            residual: is_deep.then(|| Residual::new(blocks.into_iter(), hidden, labels.num_outputs(), device)),
            is_featureless,
            units: (labels.kind() == LabelKind::Values)
                .then(|| Param::from_data(mean_and_spread(labels), device).set_require_grad(false)),
        })
    }

    pub fn weight_decay(&self) -> f64 {
        if self.is_featureless || self.residual.is_some() { 0.0 } else { 5e-4 }
    }
}

impl GraphModel for Model {
    type Output = Tensor<2>;

    fn forward_batch(&self, batch: &Batch) -> Tensor<2> {
        let inputs = || {
            self.encoder
                .as_ref()
                .map_or_else(|| batch.inputs(), |encoder| encoder.forward(batch.nodes()))
        };
        let mut y = match &self.hidden {
            Some(AnyLayer::Rgcn(hidden)) if self.is_featureless => hidden.forward_featureless(batch.layer(0)),
            Some(hidden) => hidden.forward(self.dropout.forward(inputs()), batch.layer(0)),
            None => inputs(),
        };
        if let Some(output) = &self.output {
            y = output.forward(self.between.forward(y), batch.layer(1));
        }
        if let Some(residual) = &self.residual {
            y = residual.forward(y, batch);
        }
        self.units
            .iter()
            .map(|units| units.val().unsqueeze::<2>())
            .fold(y, |y, units| y * units.clone().narrow(1, 1, 1) + units.narrow(1, 0, 1))
    }
}

fn mean_and_spread(labels: &Labels) -> [f64; 2] {
    let known: Vec<f64> = (labels.as_floats().iter())
        .filter(|label| !label.is_nan())
        .map(|&label| label.into())
        .collect();
    let mean = known.iter().sum::<f64>() / known.len().max(1) as f64;
    [mean, (known.iter().map(|label| (label - mean).powi(2)).sum::<f64>() / known.len().max(1) as f64).sqrt()]
}
