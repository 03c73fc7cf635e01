//! A deeper model for heterophilous graphs, in which neighbours tend to differ (Platonov et al., ICLR 2023).
//!
//! Two plain layers blur a node's features with its neighbours'. Skip connections keep them apart, and a linear layer
//! after each message passing layer lets the model transform the neighbours' messages separately.

use burn::{
    nn::{LayerNorm, LayerNormConfig, Linear, LinearConfig},
    prelude::*,
};
use burn_gnn::prelude::*;

pub const BLOCKS: u8 = 5;
const DROPOUT: f64 = 0.2;
/// With fewer edges than this between training nodes, the estimate of homophily is too noisy to use.
const LEAST_EDGES: f64 = 1000.0;
/// A graph counts as heterophilous if its adjusted homophily is below this. Cora's is 0.77, and that of random labels
/// is 0.
const MOST_HOMOPHILY: f64 = 0.05;

/// `x + map(relu(layer(norm(x))))`
#[derive(Module, Debug)]
struct Block {
    norm: LayerNorm,
    layer: AnyLayer,
    map: Linear,
}

#[derive(Module, Debug)]
pub struct Residual {
    blocks: Vec<Block>,
    between: Epilogue,
    norm: LayerNorm,
    output: Linear,
}

impl Residual {
    pub fn new(layers: impl Iterator<Item = AnyLayer>, width: usize, outputs: usize, device: &Device) -> Self {
        let norm = || LayerNormConfig::new(width).init(device);
        let block = |layer| Block { norm: norm(), layer, map: LinearConfig::new(width, width).init(device) };
        Self {
            blocks: layers.map(block).collect(),
            between: EpilogueConfig::new().with_activation(Activation::Relu).with_dropout(DROPOUT).init(),
            norm: norm(),
            output: LinearConfig::new(width, outputs).init(device),
        }
    }

    pub fn forward(&self, mut x: Tensor<2>, batch: &Batch) -> Tensor<2> {
        for Block { norm, layer, map } in &self.blocks {
            let messages = layer.forward(norm.forward(x.clone()), batch.edges());
            x = x + map.forward(self.between.forward(messages));
        }
        self.output.forward(self.norm.forward(x))
    }
}

/// Whether to use this model by default: the nodes have input features, and adjacent training nodes share a class no
/// more often than at random.
pub fn suits(dataset: &NodeDataset) -> bool {
    let (labels, mut classes) = (dataset.labels(), vec![None; dataset.nodes().count()]);
    for &node in dataset.split(Split::Train) {
        classes[node as usize] = labels.class(node as usize);
    }
    let (mut edges, mut alike, mut ends) = (0.0, 0.0, vec![0.0; labels.num_outputs()]);
    for (source, target) in dataset.graph_of(Split::Train).edges().topology().edges() {
        if let (Some(from), Some(to)) = (classes[source as usize], classes[target as usize]) {
            (edges, alike) = (edges + 1.0, alike + f64::from(from == to));
            ends[from as usize] += 0.5;
            ends[to as usize] += 0.5;
        }
    }
    let by_chance: f64 = ends.iter().map(|count: &f64| (count / edges).powi(2)).sum();
    dataset.input_width() > 0
        && edges >= LEAST_EDGES
        && (alike / edges - by_chance) / (1.0 - by_chance) < MOST_HOMOPHILY
}
