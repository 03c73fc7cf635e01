use burn::{module::ModuleDisplay, prelude::*};

use crate::{
    graph::Edges,
    nn::GraphLayer,
    pyg_keys::{Naming, PygKeys, renamed},
    reflect::stand_in::{Change, stand_in},
};

/// Runs a layer on its graph's device, inside a model that is on a different device.
///
/// The graph and its edge values stay on their device, for example on the CPU while the model is on a GPU. Each call
/// copies the layer's input and parameters to the graph's device, and copies the output back. Gradients take the
/// reverse route. When you train with a task, move the edges with `Batch::with_graph_device`.
///
/// ```
/// # use burn::prelude::*;
/// # use burn_gnn::prelude::*;
/// # let gpu = Device::flex().autodiff();
/// let graph = Graph::complete(100, false, &Device::flex())?;
/// let layer = Offload::new(GatConfig::new(8, 4).init(&gpu));
/// let y = layer.forward(Tensor::ones([100, 8], &gpu), &graph);
/// assert_eq!(y.device(), gpu);
/// # Ok::<(), GraphError>(())
/// ```
#[derive(Module, Debug)]
#[non_exhaustive]
pub struct Offload<L> {
    /// The layer, on the model's device.
    pub layer: L,
}

impl<L: Module + ModuleDisplay> Offload<L> {
    /// Wraps a layer.
    pub fn new(layer: L) -> Self {
        Self { layer }
    }

    /// Returns a copy of the layer on `device` for one call, whose gradients flow back to this module.
    ///
    /// Use it for a layer whose `forward` has its own signature, such as [`Hetero`](crate::nn::Hetero), and move that
    /// layer's input with `to_device`.
    pub fn on(&self, device: &Device) -> L {
        // Both steps are needed: a mapper does not visit constant tensors, and `to_device` alone would initialise lazy
        // parameters again.
        stand_in(&self.layer, Change::Device(device)).to_device(device)
    }
}

impl<L: GraphLayer + ModuleDisplay> GraphLayer for Offload<L> {
    fn forward(&self, x: Tensor<2>, edges: impl Into<Edges>) -> Tensor<2> {
        let (home, edges) = (x.device(), edges.into());
        let there = edges.graph().device();
        self.on(there).forward(x.to_device(there), &edges).to_device(&home)
    }
}

impl<L: GraphLayer<(Tensor<2>, Tensor<2>)> + ModuleDisplay> GraphLayer<(Tensor<2>, Tensor<2>)> for Offload<L> {
    fn forward(&self, (sources, targets): (Tensor<2>, Tensor<2>), edges: impl Into<Edges>) -> Tensor<2> {
        let (home, edges) = (sources.device(), edges.into());
        let there = edges.graph().device();
        self.on(there)
            .forward((sources.to_device(there), targets.to_device(there)), &edges)
            .to_device(&home)
    }
}

impl<L> PygKeys for Offload<L> {
    const KEYS: Naming = Naming::of(&[renamed("layer", "")]);
}
