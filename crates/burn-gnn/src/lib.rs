//! Graph neural networks for [Burn](https://burn.dev), on fused CPU and GPU kernels.
//!
//! Message passing runs as sparse operations (SpMM and SDDMM). No layer builds an `[edges, features]` tensor unless you
//! pass one in or ask for one, so the memory of a training step grows with nodes × features, plus edges.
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
//! | Module | Contents |
//! |---|---|
//! | [`graph`] | [`Graph`](graph::Graph), edge weights and features, heterogeneous graphs and indices |
//! | [`ops`] | Differentiable operations for custom layers: aggregation, attention, gather and scatter |
//! | [`spatial`] | k-nearest-neighbour and radius graphs, with edge vectors and distances |
//! | [`message`] | Message passing with an arbitrary message function, in bounded memory |
//! | [`nn`] | Layers, as Burn modules |
//! | [`data`] | File readers, data sets, samplers and metrics |
//! | [`batch`] | Mini-batches on a device, and the traits of models that take one |
//! | [`predict`] | Saved models, and predictions on new data |
//! | [`tables`] | A model for the tables of a relational database |
//! | [`atoms`] | Force fields: energies, forces and stresses of molecules and crystals |
//! | [`unsupervised`] | Node embeddings without labels: graph autoencoders and Deep Graph Infomax |
//! | [`memory`] | Memory and time profiling, and leak detection |
//! | [`store`] | Import and export of PyTorch Geometric's checkpoints |
//! | `cuda` | Opening an NVIDIA GPU |
//! | `explain` | GNNExplainer, which finds the edges and features that a prediction depends on |
//! | `remote` | Devices on other machines, and the server for them |
//! | `train` | Data loaders and training tasks for burn-train |
//!
//! Functions that take external data, such as node ids and files, validate it once and return a `Result`. A tensor of
//! the wrong shape causes a panic, as in Burn. The message names the operation and the argument, and gives the actual
//! and the expected shape.

pub mod atoms;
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
pub mod tables;
#[cfg(feature = "train")]
pub mod train;
pub mod unsupervised;

/// Opens an NVIDIA GPU, or returns an error that says which requirement is missing.
#[cfg(feature = "cuda")]
pub mod cuda {
    pub use burn_gnn_kernels::cuda::{CudaError, open};
}

/// Graph data on the host: readers, data sets, samplers and metrics.
pub mod data {
    pub use burn_gnn_data::api::*;
}

/// The items that most programs need. Import them together with `burn::prelude::*`.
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
