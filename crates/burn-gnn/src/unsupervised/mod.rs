//! Models that learn node embeddings without labels.
//!
//! An `EmbeddingTask` trains any [`SelfSupervised`] model, and `linear_probe` measures what its embeddings say about
//! labels.
//!
//! ```
//! use burn::prelude::*;
//! use burn_gnn::{data::generate_communities, prelude::*, unsupervised::*};
//!
//! let (dataset, device) = (generate_communities(200, 0)?, Device::flex().autodiff());
//! let encoder = GcnConfig::new(dataset.input_width(), 16).with_activation(Activation::Prelu).init(&device);
//! let task = EmbeddingTask::new(dataset.graph().clone(), &device).with_epochs(5);
//! let model = task.fit(DeepGraphInfomax::new(encoder, 16, &device), FusedAdamConfig::new().init(), 0.01)?;
//!
//! let probed = linear_probe(&dataset, &task.embeddings(&model)?, Split::Test, &device)?;
//! println!("accuracy {:.3}", probed.get(Metric::Accuracy)?);
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

mod autoencoder;
mod infomax;

use burn::prelude::*;

use crate::batch::{Batch, GraphModel};

pub use autoencoder::GraphAutoencoder;
pub use infomax::DeepGraphInfomax;

#[cfg(feature = "train")]
#[doc(no_inline)]
pub use crate::train::{EmbeddingTask, linear_probe};

/// A model with an objective of its own. Its `forward_batch` returns a loss for each node, `[nodes, 1]`, and training
/// minimises their mean over the seed nodes.
pub trait SelfSupervised: GraphModel<Output = Tensor<2>> {
    /// Returns the embedding of each node of a batch, `[nodes, width]`.
    fn embed(&self, batch: &Batch) -> Tensor<2>;
}
