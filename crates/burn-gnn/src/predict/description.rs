//! Everything in a saved model except its weights. These types define version 1 of the file format.

use burn_gnn_data::internal::SavedNeighbors;
use serde::{Deserialize, Serialize};

use super::{TargetScale, layers::Layers};
use crate::{
    atoms::ForceFieldConfig,
    data::{EnergyScale, Preprocessing},
    nn::Recipe,
};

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
    #[serde(flatten)]
    pub holding: Holding,
    pub layers: Layers,
    pub stack: Option<Recipe>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub force_field: Option<ForceFieldConfig>,
}

/// The kind of model in a file, with what it needs in order to predict.
#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[allow(clippy::large_enum_variant, reason = "a file has one")]
pub(crate) enum Holding {
    Model(Description),
    Potential { scale: EnergyScale, cutoff: f64 },
}
