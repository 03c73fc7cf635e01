//! One epoch of GraphSAGE on sampled batches: shuffling, sampling, gathering, both passes and Adam.

use burn::{optim::GradientsParams, prelude::*, tensor::activation::relu};
use burn_gnn::{
    data::{DataError, Field, Labels, NodeSampler, Role},
    graph::Topology,
    prelude::*,
    train::{Loader, loss},
};

use super::{Input, Step, Variant};
use crate::{
    generator::{EdgeList, draw},
    stock::StockGraph,
};

pub const BATCH_SIZE: usize = 1024;
pub const FANOUTS: [usize; 2] = [10, 5];
/// Of the features and of the hidden layer.
pub const WIDTH: usize = 128;
pub const CLASSES: usize = 40;

pub fn training_nodes(nodes: usize) -> usize {
    nodes / 3
}

impl Input<'_> {
    /// Burn has no sampler, so its variant takes our batches too.
    pub fn sage_epoch(&self) -> Step {
        let (device, variant) = (&self.setup.device, self.setup.variant);
        let loader = Loader::new(self.training_sampler().expect("valid data"), device)
            .with_batch_size(BATCH_SIZE)
            .with_shuffle(true);
        let mut layers = self.setup.ready(vec![
            SageConfig::new(WIDTH, WIDTH).with_activation(Activation::Relu).init(device),
            SageConfig::new(WIDTH, CLASSES).init(device),
        ]);
        let mut adam = FusedAdamConfig::new().init();
        Box::new(move || {
            let mut last = None;
            for batch in loader.batches() {
                let batch = batch.expect("valid seeds");
                let scores = match variant {
                    Variant::BurnGnn => {
                        let hidden = layers[0].forward(batch.inputs(), batch.layer(0));
                        layers[1].forward(hidden, batch.layer(1))
                    }
                    Variant::BurnStock => {
                        let hidden = stock_sage(&layers[0], batch.inputs(), batch.layer(0).graph());
                        stock_sage(&layers[1], relu(hidden), batch.layer(1).graph())
                    }
                };
                let loss = loss::standard(scores, &batch);
                let grads = loss.backward();
                let first = layers[0].neighbors.weight.grad(&grads).expect("the weight has a gradient");
                layers = adam.step(0.01, layers.clone(), GradientsParams::from_grads(grads, &layers));
                last = Some([loss.without_autodiff().unsqueeze::<2>(), first]);
            }
            last.expect("an epoch has a batch")
        })
    }

    fn training_sampler(&self) -> Result<NodeSampler, DataError> {
        let x = self.features(WIDTH).without_autodiff();
        let features = Field::floats(WIDTH, x.into_data().try_into_vec().expect("f32"))?;
        let graph = GraphData::new(Topology::from_edges(self.nodes, self.edges.iter().copied())?)?
            .with_node_field(Role::Features, features)?;
        let classes = (0..self.nodes).map(|node| (draw(6, node) * CLASSES as f64) as u32);
        let dataset = NodeDataset::new(graph, Labels::classes(CLASSES, classes)?)?
            .with_split(Split::Train, 0..training_nodes(self.nodes))?;
        NodeSampler::new(&dataset, Split::Train).with_neighbors(&Neighbors::new(FANOUTS).with_blocks(true))
    }
}

/// The targets of a block are its first sources.
fn stock_sage(layer: &Sage, x: Tensor<2>, block: &Graph) -> Tensor<2> {
    let edges: EdgeList = block.topology().edges().collect();
    let mean = StockGraph::averaging(block.num_sources(), &edges, &x.device()).sum(x.clone());
    let [mean, own] = [mean, x].map(|rows| rows.narrow(0, 0, block.num_targets()));
    let root = layer.root.as_ref().expect("the default has a root");
    layer.neighbors.forward(mean) + root.forward(own)
}
