//! Tasks, through burn-train. Other tests draw from the same generator, so bounds hold for any seed.

pub mod adam;
mod checkpoints;
pub mod devices;
mod graphs;
mod links;
mod losses;
mod nodes;
mod objectives;
mod precision;
mod runs;
mod time;

use burn::prelude::*;
use burn_gnn::prelude::*;

/// One layer on a heterogeneous graph with 4 features, or on its block.
#[derive(Module, Debug)]
struct PerRelation {
    layer: Hetero<Sage>,
}

impl PerRelation {
    fn new(graph: &GraphData, width: usize, device: &Device) -> Self {
        Self {
            layer: HeteroConfig::new().init(
                graph
                    .relations()
                    .into_iter()
                    .map(|relation| (relation, SageConfig::new(4, width).init(device))),
            ),
        }
    }
}

impl GraphModel for PerRelation {
    type Output = ByType;

    fn forward_batch(&self, batch: &Batch) -> ByType {
        self.layer.forward(batch.inputs_by_type(), &batch.hetero_layer(0))
    }
}
