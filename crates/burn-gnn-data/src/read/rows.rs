//! What the readers of edge lists and node tables give, before the two are joined by id.

use burn_gnn_graph::Shared;
use indexmap::IndexMap;

use super::ids::Interner;
use crate::{DataError, Field, Fields, Relation, Role, error::quoted};

/// The ids of each node type.
pub(super) type NodeTypes = IndexMap<String, Interner>;

/// A file's edges. Each endpoint is the number that its node type's interner assigned.
pub(super) struct EdgeRows {
    pub relation: Relation,
    pub ends: [Shared<u32>; 2],
    pub fields: Fields,
}

/// A node file's rows. Each row's node is the number that an [`Interner`] assigned.
pub(super) struct NodeRows {
    pub nodes: Vec<u32>,
    pub fields: Fields,
}

impl NodeRows {
    /// Row `i` is the node with the id `i`.
    pub fn by_number(features: Field, interner: &mut Interner) -> Result<Self, DataError> {
        let nodes = (0..features.rows()).map(|row| interner.number(&row.to_string(), 0));
        let nodes = nodes.collect::<Result<_, _>>().map_err(DataError::Invalid)?;
        let mut fields = Fields::new(features.rows());
        fields.insert(Role::Features, features)?;
        Ok(Self { nodes, fields })
    }
}

/// The nodes of a file, in which none may repeat.
#[derive(Default)]
pub(super) struct Listed {
    pub nodes: Vec<u32>,
    /// The line on which each node was listed, or 0 if the line is unknown.
    lines: Vec<Option<u32>>,
}

impl Listed {
    pub fn add(&mut self, id: &str, line: usize, interner: &mut Interner) -> Result<(), String> {
        let node = interner.number(id, line)?;
        self.nodes.push(node);
        self.lines.resize(interner.len(), None);
        match self.lines[node as usize].replace(line as u32) {
            None => Ok(()),
            Some(0) => Err(format!("node {} is listed twice", quoted(id))),
            Some(first) => Err(format!("node {} is listed twice, first on line {first}", quoted(id))),
        }
    }
}
