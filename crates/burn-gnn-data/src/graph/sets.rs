use std::borrow::Cow;

use burn_gnn_graph::Topology;

use serde::{Deserialize, Serialize};

use super::inputs::Encoding;
use crate::{DataError, Field, Fields, Input, Names, Relation, Role, error::ensure};

/// The nodes of one type, numbered from 0, with their fields and the user's ids.
#[derive(Debug, Clone, PartialEq)]
pub struct NodeSet {
    pub(crate) name: String,
    pub(crate) ids: NodeIds,
    pub(crate) fields: Fields,
    /// Under a saved model's preprocessing, how many of the first nodes it has embeddings for.
    pub(crate) trained: Option<usize>,
}

/// This type is part of a saved model's format.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum NodeIds {
    /// Consecutive numbers from this one.
    From(usize),
    Named(Names),
}

impl NodeSet {
    /// This many nodes of a type, without fields.
    pub fn new(name: impl Into<String>, count: usize) -> Self {
        Self { name: name.into(), ids: NodeIds::From(0), fields: Fields::new(count), trained: None }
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
        Ok(Self { ids: NodeIds::Named(ids), ..self })
    }

    /// Turns these named fields into a model's inputs, after any that it has.
    ///
    /// Numbers are standardised and become [`Role::Features`], and categories become [`Role::Codes`].
    /// [`Input`] has the encodings for heavy tails and for dates. A missing number becomes the mean, and
    /// if training has any, a further column marks them.
    ///
    /// A data set fits all of this on its training rows, whether you call this before the split or after.
    /// For new data, leave it to the saved model's [`Preprocessing`](crate::Preprocessing).
    pub fn with_inputs(mut self, columns: impl IntoIterator<Item: Into<Input>>) -> Result<Self, DataError> {
        let inputs = self.fields.take_inputs(columns)?;
        self.fields.set_inputs(inputs)?;
        Ok(self)
    }

    /// Gives nodes that have no inputs the feature 1, so that a model tells them apart by their edges.
    pub fn with_constant_input(self) -> Result<Self, DataError> {
        ensure!(self.fields.input_width() == 0, DataError::Invalid, "the `{}` nodes already have inputs", self.name);
        let ones = Field::floats(1, vec![1.0; self.count()])?;
        let mut nodes = self.with_field(Role::Features, ones)?;
        nodes.fields.inputs = nodes.fields.inputs();
        nodes.fields.inputs.parts[0].column.encoding = Encoding::Constant;
        Ok(nodes)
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
        assert!(node < self.count(), "there is no node {node} among {}", self.count());
        match &self.ids {
            NodeIds::From(first) => (first + node).to_string().into(),
            NodeIds::Named(ids) => ids.get(node).unwrap_or_default().into(),
        }
    }

    /// The node with this id; the inverse of [`id`](Self::id).
    pub fn position(&self, id: &str) -> Option<usize> {
        match &self.ids {
            NodeIds::Named(ids) => ids.position(id),
            NodeIds::From(first) => id.parse::<usize>().ok()?.checked_sub(*first).filter(|&node| node < self.count()),
        }
    }

    /// If these nodes are numbered for a saved model, how many of the first it has embeddings for.
    #[doc(hidden)]
    pub fn trained_count(&self) -> Option<usize> {
        self.trained
    }

    /// The nodes in the order of their ids, which no order of a file's rows changes. Integers go by value,
    /// and so does a number at an id's end, so that `a9` is before `a10`, as it is in most files.
    pub(crate) fn in_order_of_ids(&self) -> Vec<u32> {
        let mut nodes = Vec::from_iter(0..self.count() as u32);
        if let NodeIds::Named(ids) = &self.ids {
            nodes.sort_by_cached_key(|&node| {
                let id = ids.get(node as usize).unwrap_or_default();
                let stem = id.trim_end_matches(|letter: char| letter.is_ascii_digit());
                let number = id[stem.len()..].parse::<u128>().ok();
                (id.parse::<i128>().ok(), stem, number, id)
            });
        }
        nodes
    }

    /// Nodes of a format that counts from 1.
    pub(crate) fn from_one(name: &str, count: usize) -> Self {
        Self { ids: NodeIds::From(1), ..Self::new(name, count) }
    }

    /// Without the ids, which a batch has no use for.
    pub(crate) fn select(&self, nodes: &[u32]) -> Self {
        Self {
            name: self.name.clone(),
            ids: NodeIds::From(0),
            fields: self.fields.select(nodes),
            trained: self.trained,
        }
    }
}

/// The edges of one relation, with their fields. A typed graph has all its edges in one set.
#[derive(Debug, Clone)]
pub struct EdgeSet {
    pub(crate) relation: Relation,
    pub(crate) topology: Topology,
    pub(crate) fields: Fields,
    /// Whether `symmetrize` made it, which a saved model then does to new data.
    pub(crate) is_symmetrized: bool,
}

/// The same edges and fields, however they came about.
impl PartialEq for EdgeSet {
    fn eq(&self, other: &Self) -> bool {
        (&self.relation, &self.topology, &self.fields) == (&other.relation, &other.topology, &other.fields)
    }
}

impl EdgeSet {
    /// Edges without fields. The topology is square if both ends are of one type, else bipartite.
    pub fn new(relation: impl Into<Relation>, topology: Topology) -> Self {
        Self { relation: relation.into(), fields: Fields::new(topology.num_edges()), topology, is_symmetrized: false }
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
    pub fn with_inputs(mut self, columns: impl IntoIterator<Item: Into<Input>>) -> Result<Self, DataError> {
        let inputs = self.fields.take_inputs(columns)?;
        self.fields.set_inputs(inputs)?;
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

    /// With the reverse of each edge that has none.
    pub(crate) fn symmetrized(&self) -> Result<Self, DataError> {
        let (topology, origins) = self.topology.symmetrize()?;
        Ok(Self { is_symmetrized: true, ..self.rearrange(topology, origins.as_slice()) })
    }

    /// Each edge turned around, under another name.
    pub(crate) fn reversed(&self, name: &str) -> Self {
        Self {
            relation: (self.relation.target(), name, self.relation.source()).into(),
            topology: self.topology.reverse(),
            ..self.clone()
        }
    }

    /// With a copy of each edge whose relation `reverse` gives a number, turned around and of that relation.
    /// `names` are those of all relations.
    pub(crate) fn with_reversed_edges(
        &self,
        names: Names,
        reverse: impl Fn(u32) -> Option<u32>,
    ) -> Result<Self, DataError> {
        let mut pairs = Vec::from_iter(self.topology.edges());
        let mut origins = Vec::from_iter(0..pairs.len() as u32);
        let own = self.fields.relations();
        let mut codes = own.map_or_else(|| vec![0; pairs.len()], Vec::from);
        for edge in 0..pairs.len() {
            if let Some(added) = reverse(codes[edge]) {
                pairs.push((pairs[edge].1, pairs[edge].0));
                origins.push(edge as u32);
                codes.push(added);
            }
        }
        self.rearrange(Topology::from_edges(self.topology.nodes(), pairs)?, &origins)
            .with_field(Role::Relations, Field::named_codes(names, codes)?)
    }

    /// [`derive`](Self::derive) for a graph that may still be split, rather than for a batch.
    pub(crate) fn rearrange(&self, topology: Topology, origins: &[u32]) -> Self {
        Self {
            relation: self.relation.clone(),
            topology,
            fields: self.fields.rearrange(origins),
            is_symmetrized: self.is_symmetrized,
        }
    }

    /// A set on another topology, whose edges take the fields of these.
    pub(crate) fn derive(&self, topology: Topology, origins: &[u32]) -> Self {
        Self {
            relation: self.relation.clone(),
            topology,
            fields: self.fields.select(origins),
            is_symmetrized: self.is_symmetrized,
        }
    }
}
