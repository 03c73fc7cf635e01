//! What this crate's layers are written with, for layers of your own.
//!
//! A layer states its name and what it accepts ([`Layer`]), starts a [`Call`], and writes its formula as a sum of
//! [`Term`]s. In return it gets error messages in its own name, a phase in the memory tracker, bipartite graphs
//! and sampled blocks, and the fused kernels. This is GraphSAGE, `y[i] = W1 mean(x[j]) + W2 x[i]`:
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
