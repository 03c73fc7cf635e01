use std::borrow::Cow;

use burn_gnn_graph::Topology;

use crate::{DataError, Field, Fields, Names, Relation, Role, error::ensure};

/// The nodes of one type, numbered from 0, with their fields and the user's ids.
#[derive(Debug, Clone, PartialEq)]
pub struct NodeSet {
    pub(crate) name: String,
    pub(crate) ids: NodeIds,
    pub(crate) fields: Fields,
}

#[derive(Debug, Clone, PartialEq)]
pub(crate) enum NodeIds {
    /// Consecutive numbers from this one.
    From(usize),
    Named(Names),
}

impl NodeSet {
    /// This many nodes of a type, without fields.
    pub fn new(name: impl Into<String>, count: usize) -> Self {
        Self {
            name: name.into(),
            ids: NodeIds::From(0),
            fields: Fields::new(count),
        }
    }

    /// Sets a field, which has one row per node.
    pub fn with_field(mut self, role: impl Into<Role>, field: Field) -> Result<Self, DataError> {
        self.fields.insert(role.into(), field)?;
        Ok(self)
    }

    /// Drops a field, if there is one.
    #[must_use]
    pub fn without_field(mut self, role: impl Into<Role>) -> Self {
        self.fields.remove(role.into());
        self
    }

    /// Sets the user's id of each node.
    pub fn with_ids(self, ids: Names) -> Result<Self, DataError> {
        ensure!(
            ids.len() == self.count(),
            DataError::Invalid,
            "there are {} ids for {} nodes",
            ids.len(),
            self.count()
        );
        Ok(Self {
            ids: NodeIds::Named(ids),
            ..self
        })
    }

    /// Turns these named fields into a model's inputs, after any that it has.
    ///
    /// Numbers are scaled to mean 0 and variance 1 and become [`Role::Features`]. A missing one
    /// becomes 0, and its column gains a second that marks it. Categories become [`Role::Codes`].
    /// A [split by time](crate::TimeSplit) scales them again, by the rows from before its cut.
    pub fn with_inputs(
        mut self,
        columns: impl IntoIterator<Item: AsRef<str>>,
    ) -> Result<Self, DataError> {
        super::inputs::encode(&mut self.fields, columns)?;
        Ok(self)
    }

    /// Gives nodes that have no inputs the feature 1, so that a model tells them apart by their edges.
    pub fn with_constant_input(self) -> Result<Self, DataError> {
        ensure!(
            self.fields.input_width() == 0,
            DataError::Invalid,
            "the `{}` nodes already have inputs",
            self.name
        );
        let ones = Field::floats(1, vec![1.0; self.count()])?;
        self.with_field(Role::Features, ones)
    }

    /// The name of the type.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// The number of nodes.
    pub fn count(&self) -> usize {
        self.fields.rows()
    }

    /// The fields.
    pub fn fields(&self) -> &Fields {
        &self.fields
    }

    /// The user's id of a node, or its number if the nodes have no ids.
    ///
    /// # Panics
    ///
    /// If there is no such node.
    pub fn id(&self, node: usize) -> Cow<'_, str> {
        assert!(
            node < self.count(),
            "there is no node {node} among {}",
            self.count()
        );
        match &self.ids {
            NodeIds::From(first) => (first + node).to_string().into(),
            NodeIds::Named(ids) => ids.get(node).unwrap_or_default().into(),
        }
    }

    /// The node with this id; the inverse of [`id`](Self::id).
    pub fn position(&self, id: &str) -> Option<usize> {
        match &self.ids {
            NodeIds::Named(ids) => ids.position(id),
            NodeIds::From(first) => id
                .parse::<usize>()
                .ok()?
                .checked_sub(*first)
                .filter(|&node| node < self.count()),
        }
    }

    /// Nodes of a format that counts from 1.
    pub(crate) fn from_one(name: &str, count: usize) -> Self {
        Self {
            ids: NodeIds::From(1),
            ..Self::new(name, count)
        }
    }

    /// Without the ids, which a batch has no use for.
    pub(crate) fn select(&self, nodes: &[u32]) -> Self {
        Self {
            name: self.name.clone(),
            ids: NodeIds::From(0),
            fields: self.fields.select(nodes),
        }
    }
}

/// The edges of one relation, with their fields. A typed graph has all its edges in one set.
#[derive(Debug, Clone, PartialEq)]
pub struct EdgeSet {
    pub(crate) relation: Relation,
    pub(crate) topology: Topology,
    pub(crate) fields: Fields,
}

impl EdgeSet {
    /// Edges without fields. The topology is square if both ends are of one type, else bipartite.
    pub fn new(relation: impl Into<Relation>, topology: Topology) -> Self {
        Self {
            relation: relation.into(),
            fields: Fields::new(topology.num_edges()),
            topology,
        }
    }

    /// Sets a field, which has one row per edge.
    pub fn with_field(mut self, role: impl Into<Role>, field: Field) -> Result<Self, DataError> {
        self.fields.insert(role.into(), field)?;
        Ok(self)
    }

    /// Drops a field, if there is one.
    #[must_use]
    pub fn without_field(mut self, role: impl Into<Role>) -> Self {
        self.fields.remove(role.into());
        self
    }

    /// Turns these named fields into a model's inputs; see [`NodeSet::with_inputs`].
    pub fn with_inputs(
        mut self,
        columns: impl IntoIterator<Item: AsRef<str>>,
    ) -> Result<Self, DataError> {
        super::inputs::encode(&mut self.fields, columns)?;
        Ok(self)
    }

    /// The relation.
    pub fn relation(&self) -> &Relation {
        &self.relation
    }

    /// The edges.
    pub fn topology(&self) -> &Topology {
        &self.topology
    }

    /// The fields.
    pub fn fields(&self) -> &Fields {
        &self.fields
    }

    /// [`derive`](Self::derive) for a graph that may still be split, rather than for a batch.
    pub(crate) fn rearrange(&self, topology: Topology, origins: &[u32]) -> Self {
        Self {
            relation: self.relation.clone(),
            topology,
            fields: self.fields.rearrange(origins),
        }
    }

    /// A set on another topology, whose edges take the fields of these.
    pub(crate) fn derive(&self, topology: Topology, origins: &[u32]) -> Self {
        Self {
            relation: self.relation.clone(),
            topology,
            fields: self.fields.select(origins),
        }
    }
}
