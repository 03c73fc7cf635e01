//! All of a saved model but its weights. These types are version 1 of the format.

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
    /// What the model reads around a seed. `None` if it reads the whole graph.
    pub neighbors: Option<SavedNeighbors>,
    /// The most seeds in a batch, if they are limited.
    pub batch_size: Option<usize>,
    /// The user's own.
    pub settings: Option<serde_json::Value>,
}

/// What a model predicts.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Target {
    /// Of this type.
    Nodes(String),
    Links,
    Graphs,
}

/// What a file holds beside the weights.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub(super) struct Contents {
    pub model: Description,
    pub layers: Layers,
    pub stack: Option<Recipe>,
}
