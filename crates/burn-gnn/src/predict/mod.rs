//! A trained model with its preprocessing, in one file, and predictions on new data.
//!
//! A task's `predictor` gives a [`Predictor`], which saves itself. In any process, with or without the feature
//! `train`, a [`ModelFile`] gives it back, and [`Predictor::on`] gives a [`Scorer`] for a graph.
//!
//! ```no_run
//! use burn::prelude::*;
//! use burn_gnn::{data::GraphReader, predict::ModelFile};
//!
//! let predictor = ModelFile::read("model.bpk")?.load_stack(&Device::flex())?;
//! let graph = GraphReader::new().with_edges("edges.csv").with_nodes("nodes.csv").read()?;
//! predictor.on(&graph)?.all_nodes()?.write("predictions.csv")?;
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

mod container;
mod description;
mod file;
mod layers;
mod predictor;
mod scorer;
mod target_scale;

#[cfg(feature = "train")]
pub(crate) use description::{Description, Target};
pub use file::{ModelFile, ModelFileError};
pub use predictor::Predictor;
pub use scorer::Scorer;
pub use target_scale::TargetScale;

pub use crate::batch::error::PredictError;
