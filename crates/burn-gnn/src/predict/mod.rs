//! Saving a trained model with its preprocessing in one file, and predicting on new data.
//!
//! A task's `predictor` method returns a [`Predictor`], which you can save. [`ModelFile`] loads it again in any
//! process, with or without the Cargo feature `train`. [`Predictor::on`] then returns a [`Scorer`], which predicts the
//! nodes or links of one graph.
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
mod recommend;
mod scorer;
mod target_scale;

pub(crate) use description::Holding;
#[cfg(feature = "train")]
pub(crate) use description::{Description, Target};
pub(crate) use file::save;
pub use file::{ModelFile, ModelFileError};
pub use predictor::Predictor;
#[cfg(feature = "train")]
pub(crate) use recommend::Candidates;
pub use scorer::Scorer;
pub use target_scale::TargetScale;

pub use crate::batch::error::PredictError;
