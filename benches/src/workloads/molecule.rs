//! The latency of a small GIN on one molecule, without autodiff.

use burn::{nn::LinearConfig, prelude::*, tensor::activation::relu};
use burn_gnn::prelude::*;

use super::{Input, Step, Variant};
use crate::stock::StockGraph;

/// Of the atoms' features, and of each layer.
pub const WIDTHS: [usize; 4] = [9, 64, 64, 64];
const TASKS: usize = 12;

impl Input<'_> {
    /// A server sees each molecule once, so the step builds the graph from the list of bonds.
    pub fn gin_inference(&self) -> Step {
        let training = &self.setup.device;
        let layer = |&[d_input, d_output]: &[usize; 2]| {
            let network = MlpConfig::new(vec![d_input, d_output, d_output]).init(training);
            GinConfig::new().with_activation(Activation::Relu).init(network, training)
        };
        let layers: Vec<Gin> = WIDTHS.array_windows().map(layer).collect();
        let layers = layers.valid();
        let head = LinearConfig::new(WIDTHS[3], TASKS).init(training).valid();
        let pool = GlobalPoolConfig::new(Reduce::Sum).init();
        let x = self.features(WIDTHS[0]).without_autodiff();
        let (device, variant) = (training.clone().without_autodiff(), self.setup.variant);
        let (atoms, bonds) = (self.nodes, self.edges.clone());
        Box::new(move || {
            let pooled = match variant {
                Variant::BurnGnn => {
                    let graph = Graph::from_edges(atoms, bonds.iter().copied(), &device).expect("valid ids");
                    let hidden = layers.iter().fold(x.clone(), |x, layer| layer.forward(x, &graph));
                    pool.forward(hidden, &graph)
                }
                Variant::BurnStock => {
                    let graph = StockGraph::new(atoms, &bonds, &device);
                    let hidden = layers.iter().fold(x.clone(), |x, layer| stock_gin(layer, &graph, x));
                    hidden.sum_dim(0)
                }
            };
            [head.forward(pooled.clone()), pooled]
        })
    }
}

fn stock_gin(layer: &Gin, graph: &StockGraph, x: Tensor<2>) -> Tensor<2> {
    let maps = layer.network.linears.iter();
    maps.fold(graph.sum(x.clone()) + x, |x, map| relu(map.forward(x)))
}
