//! The three attention layers.

use burn::{prelude::*, tensor::activation::leaky_relu};
use burn_gnn::prelude::*;

use super::{HEADS, Input, Step};
use crate::stock::{StockGraph, plus_bias};

/// The sum over each head's features.
fn by_head(products: Tensor<2>) -> Tensor<2> {
    let [rows, width] = products.dims();
    products.reshape([rows, HEADS, width / HEADS]).sum_dim(2).squeeze_dim(2)
}

impl Input<'_> {
    pub fn gat(&self, width: usize) -> Step {
        let layer = GatConfig::new(width, width / HEADS).with_heads(HEADS).init(&self.setup.device);
        self.layer(
            (width, layer),
            || self.graph().into(),
            StockGraph::looped,
            move |layer, graph, x| {
                let values = layer.sources.forward(x);
                let [keys, queries] = [&layer.source_vector, &layer.target_vector]
                    .map(|vector| by_head(values.clone() * vector.val().reshape([1, width])));
                let scores = leaky_relu(graph.at_sources(keys) + graph.at_targets(queries), 0.2);
                plus_bias(graph.attend(scores, graph.at_sources(values)), &layer.bias)
            },
        )
    }

    pub fn gatv2(&self, width: usize) -> Step {
        let layer = GatV2Config::new(width, width / HEADS).with_heads(HEADS).init(&self.setup.device);
        self.layer(
            (width, layer),
            || self.graph().into(),
            StockGraph::looped,
            move |layer, graph, x| {
                let values = graph.at_sources(layer.sources.forward(x.clone()));
                let queries = graph.at_targets(layer.targets.as_ref().expect("weights are not shared").forward(x));
                let scores =
                    by_head(leaky_relu(values.clone() + queries, 0.2) * layer.vector.val().reshape([1, width]));
                plus_bias(graph.attend(scores, values), &layer.bias)
            },
        )
    }

    pub fn transformer(&self, width: usize) -> Step {
        let layer = GraphTransformerConfig::new(width, width / HEADS)
            .with_heads(HEADS)
            .init(&self.setup.device);
        self.layer(
            (width, layer),
            || self.graph().into(),
            StockGraph::new,
            move |layer, graph, x| {
                let [keys, values] = [&layer.key, &layer.value].map(|map| graph.at_sources(map.forward(x.clone())));
                let scores = by_head(keys * graph.at_targets(layer.query.forward(x.clone())));
                let incoming = graph.attend(scores / ((width / HEADS) as f64).sqrt(), values);
                incoming + layer.root.as_ref().expect("the default has a root").forward(x)
            },
        )
    }
}
