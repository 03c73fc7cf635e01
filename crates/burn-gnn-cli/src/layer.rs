//! The values of `--model`.

use clap::ValueEnum;
use serde::{Deserialize, Serialize};

use crate::Failure;

/// A kind of message passing layer. The names of the variants are saved with a model.
#[derive(Debug, Clone, Copy, PartialEq, ValueEnum, Serialize, Deserialize)]
pub enum Layer {
    Gcn,
    Sgc,
    Sage,
    Gin,
    Gine,
    #[value(alias = "graphconv")]
    GraphConv,
    Gat,
    Gatv2,
    Transformer,
    Rgcn,
    Lightgcn,
    Temporal,
}

impl Layer {
    /// The error for a task that has no model with this layer.
    pub fn not_among(self, known: &str) -> Failure {
        format!("this task has no --model {}; choose among {known}", format!("{self:?}").to_lowercase()).into()
    }
}
