//! Everything in a saved model except its weights. These types define version 1 of the file format.

use burn_gnn_data::internal::SavedNeighbors;
use serde::{Deserialize, Serialize};

use super::{TargetScale, layers::Layers};
use crate::{data::Preprocessing, nn::Recipe};

/// How a trained model is run on new data.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub(crate) struct Description {
    pub target: Target,
    pub preprocessing: Preprocessing,
    pub target_scale: TargetScale,
    /// The neighbourhood to sample around each seed. `None` if the model runs on the whole graph.
    pub neighbors: Option<SavedNeighbors>,
    /// The maximum number of seeds in a batch, if there is one.
    pub batch_size: Option<usize>,
    /// The custom settings from `Predictor::with_settings`.
    pub settings: Option<serde_json::Value>,
}

/// What a model predicts.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Target {
    /// The nodes of the named type.
    Nodes(String),
    Links,
    Graphs,
}

/// What a file holds in addition to the weights.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub(super) struct Contents {
    pub model: Description,
    pub layers: Layers,
    pub stack: Option<Recipe>,
}
