//! The crystal graph convolution.

use burn::{
    prelude::*,
    tensor::activation::{sigmoid, softplus},
};
use burn_gnn::prelude::*;

use super::{Input, Step};
use crate::stock::StockGraph;

impl Input<'_> {
    pub fn cgconv(&self, width: usize) -> Step {
        let layer = CgConvConfig::new(width).init(&self.setup.device);
        self.layer(
            (width, layer),
            || self.graph().into(),
            StockGraph::new,
            |layer, graph, x| {
                let z = Tensor::cat(vec![graph.at_targets(x.clone()), graph.at_sources(x.clone())], 1);
                x + graph.add_up(sigmoid(layer.gate.forward(z.clone())) * softplus(layer.value.forward(z), 1.0))
            },
        )
    }
}
