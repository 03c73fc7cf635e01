//! What is saved with a link model.

use serde::{Deserialize, Serialize};

use crate::layer::Layer;

/// The flags, and the facts about the data, that are saved with a model.
#[derive(Serialize, Deserialize)]
pub struct Settings {
    pub layer: Layer,
    pub has_node_types: bool,
    /// The number of relations that are predicted, if the edges have any.
    pub relations: Option<usize>,
    pub fanout: Vec<usize>,
    pub random_split: bool,
}
