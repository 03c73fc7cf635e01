//! A store's `graph.json`, version 1. These types are the format, so they share none with the API.

use serde::{Deserialize, Serialize};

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
    pub fields: Vec<(Role, Field)>,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Role {
    Features,
    Codes,
    Weights,
    Times,
    Relations,
    Named(String),
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Field {
    F32(Entry),
    F16(Entry),
    Bf16(Entry),
    Numbers(Entry),
    Codes {
        sizes: Vec<usize>,
        names: Option<Vec<String>>,
        codes: Entry,
    },
    Lists {
        size: usize,
        offsets: Entry,
        codes: Entry,
    },
}

#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Entry {
    pub file: String,
    pub shape: [usize; 2],
    /// Of the values, without the header.
    pub crc32: u32,
}

impl From<&crate::Role> for Role {
    fn from(role: &crate::Role) -> Self {
        match role {
            crate::Role::Features => Self::Features,
            crate::Role::Codes => Self::Codes,
            crate::Role::Weights => Self::Weights,
            crate::Role::Times => Self::Times,
            crate::Role::Relations => Self::Relations,
            crate::Role::Named(name) => Self::Named(name.clone()),
        }
    }
}

impl Role {
    pub fn in_memory(self) -> crate::Role {
        match self {
            Self::Features => crate::Role::Features,
            Self::Codes => crate::Role::Codes,
            Self::Weights => crate::Role::Weights,
            Self::Times => crate::Role::Times,
            Self::Relations => crate::Role::Relations,
            Self::Named(name) => crate::Role::Named(name),
        }
    }
}
