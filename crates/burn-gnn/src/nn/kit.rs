//! The building blocks of this crate's layers, for writing your own.
//!
//! A layer implements [`Layer`] to declare its name and the inputs that it accepts. Its `forward` starts a [`Call`],
//! and writes the layer's formula as a sum of [`Term`]s. The kit then provides error messages that name the layer, a
//! phase in the memory tracker, support for bipartite graphs and sampled blocks, and the fused kernels. This example is
//! GraphSAGE, `y[i] = W1 mean(x[j]) + W2 x[i]`:
//!
//! ```
//! use burn::{nn::Linear, prelude::*};
//! use burn_gnn::{nn::kit::*, prelude::*};
//!
//! #[derive(Module, Debug)]
//! struct MySage {
//!     neighbors: Linear,
//!     root: Linear,
//!     epilogue: Epilogue,
//! }
//!
//! impl Layer for MySage {
//!     const NAME: &'static str = "MySage";
//!
//!     fn accepts(&self) -> Accepts {
//!         Accepts::edge_weights()
//!     }
//! }
//!
//! impl<X: Into<NodeFeatures>> GraphLayer<X> for MySage {
//!     fn forward(&self, x: X, edges: impl Into<Edges>) -> Tensor<2> {
//!         let call = self.begin(edges);
//!         let (sources, targets) = call.endpoints(x);
//!         let neighbors = sources.aggregate(Reduce::Mean).linear(&self.neighbors);
//!         (neighbors + targets.linear(&self.root)).finish(&self.epilogue)
//!     }
//! }
//!
//! let device = Device::flex();
//! let init = Init::on(&device);
//! let layer = MySage {
//!     neighbors: init.linear([8, 2], true),
//!     root: init.linear([8, 2], false),
//!     epilogue: init.epilogue(Activation::Relu, 0.5),
//! };
//! let graph = Graph::from_edges(4, [(0, 1), (1, 2), (3, 2)], &device)?;
//! assert_eq!(layer.forward(Tensor::ones([4, 8], &device), &graph).dims(), [4, 2]);
//! # Ok::<(), GraphError>(())
//! ```

pub use super::base::{
    accepts::Accepts,
    call::{Call, Layer},
    heads::Heads,
    init::Init,
    linear::LinearExt,
    term::Term,
};
