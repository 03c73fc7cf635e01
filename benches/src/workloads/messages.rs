//! Layers whose messages are closures on `propagate`, or read edge features.

use burn::{nn::LinearConfig, prelude::*, tensor::Distribution};
use burn_gnn::{message::MessageInputs, prelude::*};

use super::{HEADS, Input, Step};

impl Input<'_> {
    /// A layer that keeps the width, and has no form in Burn's built-in operations.
    fn own_layer(&self, width: usize, layer: impl GraphLayer + 'static, edges: Edges) -> Step {
        let layer = self.setup.ready(layer);
        self.node_step(width, Box::new(move |x| layer.forward(x, &edges)))
    }

    pub fn edgeconv(&self, width: usize) -> Step {
        let network = MlpConfig::new(vec![2 * width, width, width]).init(&self.setup.device);
        let layer = EdgeConvConfig::new().init(network);
        self.own_layer(width, layer, self.graph().into())
    }

    /// The layer of the tutorial, written as a user would.
    pub fn fagcn(&self, width: usize) -> Step {
        let graph = self.graph();
        let gate = LinearConfig::new(2 * width, 1).init(&self.setup.device);
        let gate = self.setup.ready(gate);
        let degrees = graph.in_degrees().clamp_min(1).float();
        let scales: Tensor<2> = degrees.sqrt().recip().unsqueeze_dim(1);
        let forward = move |x| {
            let inputs = MessageInputs::new().with_nodes(x).with_nodes(scales.clone());
            graph.propagate(&gate, inputs, Reduce::Sum, |gate, e| {
                let ends = Tensor::cat(vec![e.target(), e.source()], 1);
                e.source() * (gate.forward(ends).tanh() * e.source_at(1) * e.target_at(1))
            })
        };
        self.node_step(width, Box::new(forward))
    }

    pub fn pna(&self, width: usize) -> Step {
        let layer = PnaConfig::new(width, width, vec![1; 30]).init(&self.setup.device);
        self.own_layer(width, layer, self.graph().into())
    }

    pub fn gatv2_edges(&self, width: usize) -> Step {
        const D_EDGE: usize = 8;
        let device = &self.setup.device;
        let features = Tensor::random([self.edges.len(), D_EDGE], Distribution::Default, device);
        let config = GatV2Config::new(width, width / HEADS).with_heads(HEADS);
        let layer = config.with_d_edge(Some(D_EDGE)).init(device);
        self.own_layer(width, layer, self.graph().with_features(features))
    }

    pub fn schnet(&self, width: usize) -> Step {
        const CUTOFF: f64 = 5.0;
        let device = &self.setup.device;
        let lengths = Distribution::Uniform(0.5, CUTOFF);
        let distances = Tensor::random([self.edges.len(), 1], lengths, device);
        let layer = CfConvConfig::new(width, width, CUTOFF).init_block(device);
        self.own_layer(width, layer, self.graph().with_features(distances))
    }
}
