//! Neighbour sampling with the gathering of features. It has no backward pass.

use burn::prelude::*;
use burn_gnn::{
    data::{Field, NodeSampler, Role, Sampler},
    graph::Topology,
    prelude::*,
};

use super::{Input, Step, Variant};

pub const SEEDS: u32 = 1024;
pub const FANOUTS: [usize; 3] = [15, 10, 5];

impl Input<'_> {
    /// Burn has no sampler, so its variant takes ours and gathers with `select`.
    pub fn sample(&self, width: usize) -> Step {
        let (device, nodes) = (self.setup.device.clone().without_autodiff(), self.nodes as u32);
        let x = self.features(width).without_autodiff();
        let mut graph =
            GraphData::new(Topology::from_edges(self.nodes, self.edges.iter().copied()).expect("valid ids"))
                .expect("one set of nodes");
        let stock = (self.setup.variant == Variant::BurnStock).then(|| x.clone());
        if stock.is_none() {
            let features = Field::floats(width, x.into_data().try_into_vec().expect("f32")).expect("whole rows");
            graph = graph.with_node_field(Role::Features, features).expect("a row for each node");
        }
        let sampler = NodeSampler::of_type(&graph, graph.nodes().name())
            .and_then(|sampler| sampler.with_neighbors(&Neighbors::new(FANOUTS)))
            .expect("valid settings");
        let mut steps = 0..;
        Box::new(move || {
            let step: u32 = steps.next().unwrap_or(0);
            let seeds: Vec<u32> = (0..SEEDS).map(|seed| (seed + SEEDS * step) % nodes).collect();
            let batch = Batch::new(sampler.sample(&seeds, step.into()).expect("valid seeds"), &device);
            let rows: Tensor<2> = stock
                .clone()
                .map_or_else(|| batch.inputs(), |x| x.select(0, batch.node_ids().to_tensor()));
            [rows.clone(), rows]
        })
    }
}
