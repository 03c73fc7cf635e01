//! Graph neural networks for [Burn](https://burn.dev), on fused CPU and GPU kernels.
//!
//! No layer builds a tensor of edges by features: a step takes memory in proportion to nodes times
//! features, plus edges.
//!
//! ```
//! use burn::prelude::*;
//! use burn_gnn::prelude::*;
//!
//! let device = Device::flex().autodiff();
//! let graph = Graph::from_edges(4, [(0, 1), (1, 2), (3, 2)], &device)?; // (source, target)
//! let gcn = GcnConfig::new(16, 8).with_activation(Activation::Relu).init(&device);
//!
//! let y = gcn.forward(Tensor::ones([4, 16], &device), &graph);
//! assert_eq!(y.dims(), [4, 8]);
//!
//! let grads = y.sum().backward();
//! assert!(gcn.linear.weight.grad(&grads).is_some());
//! # Ok::<(), GraphError>(())
//! ```
//!
//! | Module | Holds |
//! |---|---|
//! | [`graph`] | [`Graph`](graph::Graph), and the values and indices that go with one |
//! | [`ops`] | the differentiable operations, for layers of your own |
//! | [`spatial`] | graphs of neighbours in space, and the geometry of their edges |
//! | [`message`] | any message function, in bounded memory |
//! | [`nn`] | layers, as Burn modules |
//! | [`data`] | readers, data sets, samplers and metrics |
//! | [`batch`] | a batch on a device, and models that run on one |
//! | [`predict`] | saved models, and predictions on new data |
//! | [`memory`] | where memory and time go, and a watch for leaks |
//! | [`store`] | PyTorch Geometric's checkpoints, in and out |
//! | `cuda` | opening an NVIDIA GPU |
//! | `explain` | which edges and features a prediction rests on |
//! | `remote` | devices on other machines, and their server |
//! | `train` | loaders and tasks for burn-train |
//!
//! Data from outside, such as ids and files, is checked once and gives a `Result`. A tensor of the
//! wrong shape panics, as in Burn, with the operation, the argument and both shapes.

pub mod batch;
#[cfg(feature = "train")]
pub mod explain;
pub mod graph;
mod launch;
pub mod memory;
pub mod message;
pub mod nn;
pub mod ops;
pub mod predict;
mod pyg_keys;
mod reflect;
#[cfg(feature = "remote")]
pub mod remote;
mod shape;
pub mod spatial;
pub mod store;
#[cfg(feature = "train")]
pub mod train;

/// Opening an NVIDIA GPU, with a message for whatever is missing.
#[cfg(feature = "cuda")]
pub mod cuda {
    pub use burn_gnn_kernels::cuda::{CudaError, open};
}

/// Graph data on the host: readers, data sets, samplers and metrics.
pub mod data {
    pub use burn_gnn_data::api::*;
}

/// What most programs use, next to `burn::prelude::*`.
pub mod prelude {
    #[cfg(feature = "train")]
    pub use crate::train::{FusedAdamConfig, GraphTask, LinkTask, NodeTask};
    pub use crate::{
        batch::{Batch, GraphModel, InputEncoder, InputEncoderConfig, LinkModel},
        data::{GraphData, GraphDataset, LinkDataset, Metric, Neighbors, NodeDataset, Split},
        graph::{ByType, Edges, Graph, GraphError, HeteroGraph, Index, Nodes},
        nn::*,
        ops::{self, Activation, Reduce},
        predict::{ModelFile, Predictor},
        store::StateDict,
    };
}
