//! A store's `graph.json`, version 1. These types are the format. Roles and the encodings of columns are
//! stored as in a saved model.

use serde::{Deserialize, Serialize};

use crate::{
    Role,
    graph::inputs::{Column, Fit},
};

#[derive(Serialize, Deserialize)]
pub(super) struct Description {
    pub nodes: Vec<Nodes>,
    pub edges: Vec<Edges>,
    /// For each relation, its reverse. Empty if none has one.
    pub reverses: Vec<Option<u32>>,
}

#[derive(Serialize, Deserialize)]
pub(super) struct Nodes {
    pub name: String,
    pub count: usize,
    pub ids: Ids,
    pub fields: Vec<(Role, Field)>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub inputs: Option<Inputs>,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Ids {
    From(usize),
    Named(Vec<String>),
}

#[derive(Serialize, Deserialize)]
pub(super) struct Edges {
    /// The type of the sources, the name, and the type of the targets.
    pub relation: (String, String, String),
    /// The sources and the targets, in the given order.
    pub ends: [Entry; 2],
    /// The CSR by target.
    pub offsets: Entry,
    pub columns: Entry,
    pub positions: Entry,
    #[serde(default)]
    pub is_symmetrized: bool,
    pub fields: Vec<(Role, Field)>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub inputs: Option<Inputs>,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Field {
    F32(Entry),
    F16(Entry),
    Bf16(Entry),
    Numbers(Entry),
    Codes { sizes: Vec<usize>, names: Option<Vec<String>>, codes: Entry },
    Lists { size: usize, offsets: Entry, codes: Entry },
}

/// The columns from which a set's numeric and categorical features were encoded.
#[derive(Serialize, Deserialize)]
pub(super) struct Inputs {
    pub columns: Vec<(Column, Fit, Field)>,
    pub normalized: Vec<usize>,
}

#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Entry {
    pub file: String,
    pub shape: [usize; 2],
    /// The checksum of the values, without the header.
    pub crc32: u32,
}
