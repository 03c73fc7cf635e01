use std::borrow::Cow;

use burn_gnn_graph::Topology;

use serde::{Deserialize, Serialize};

use super::inputs::Encoding;
use crate::{DataError, Field, Fields, Input, Names, Relation, Role, error::ensure};

/// The nodes of one node type, indexed from 0, with their fields and your ids for them.
#[derive(Debug, Clone, PartialEq)]
pub struct NodeSet {
    pub(crate) name: String,
    pub(crate) ids: NodeIds,
    pub(crate) fields: Fields,
    /// Set by a saved model's preprocessing: the number of leading nodes that the model has embeddings for.
    pub(crate) trained: Option<usize>,
}

/// This type is part of a saved model's format.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum NodeIds {
    /// The ids are consecutive integers that start at this one.
    From(usize),
    Named(Names),
}

impl NodeSet {
    /// Creates `count` nodes of the type `name`, without fields.
    pub fn new(name: impl Into<String>, count: usize) -> Self {
        Self { name: name.into(), ids: NodeIds::From(0), fields: Fields::new(count), trained: None }
    }

    /// Sets a field, which has one row per node.
    pub fn with_field(mut self, role: impl Into<Role>, field: Field) -> Result<Self, DataError> {
        self.fields.insert(role.into(), field)?;
        Ok(self)
    }

    /// Removes the field with this role, if there is one.
    #[must_use]
    pub fn without_field(mut self, role: impl Into<Role>) -> Self {
        self.fields.remove(role.into());
        self
    }

    /// Sets your id for each node, in node order.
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

    /// Encodes these named fields as model inputs, and appends them to any inputs that the nodes already have.
    ///
    /// Numeric columns are standardised and moved into [`Role::Features`]. Categorical columns are moved into
    /// [`Role::Codes`] as category indices. [`Input`] has further encodings for heavy-tailed numbers and for dates. A
    /// missing number is replaced by the mean. If the training rows have missing values, an indicator column is added.
    ///
    /// A data set fits these encodings on its training rows, whether you call this method before or after the split.
    /// New data does not need it: a saved model's [`Preprocessing`](crate::Preprocessing) applies the same encodings.
    pub fn with_inputs(mut self, columns: impl IntoIterator<Item: Into<Input>>) -> Result<Self, DataError> {
        let inputs = self.fields.take_inputs(columns)?;
        self.fields.set_inputs(inputs)?;
        Ok(self)
    }

    /// Gives featureless nodes the constant feature 1, so that a model distinguishes them by the graph's structure
    /// alone. Returns an error if the nodes already have inputs.
    pub fn with_constant_input(self) -> Result<Self, DataError> {
        ensure!(self.fields.input_width() == 0, DataError::Invalid, "the `{}` nodes already have inputs", self.name);
        let ones = Field::floats(1, vec![1.0; self.count()])?;
        let mut nodes = self.with_field(Role::Features, ones)?;
        nodes.fields.inputs = nodes.fields.inputs();
        nodes.fields.inputs.parts[0].column.encoding = Encoding::Constant;
        Ok(nodes)
    }

    /// The name of the node type.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// The number of nodes.
    pub fn count(&self) -> usize {
        self.fields.rows()
    }

    /// The node fields.
    pub fn fields(&self) -> &Fields {
        &self.fields
    }

    /// Your id for the node with this index, or the node's number as text if the nodes have no ids.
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

    /// The index of the node with this id. This is the inverse of [`id`](Self::id).
    pub fn position(&self, id: &str) -> Option<usize> {
        match &self.ids {
            NodeIds::Named(ids) => ids.position(id),
            NodeIds::From(first) => id.parse::<usize>().ok()?.checked_sub(*first).filter(|&node| node < self.count()),
        }
    }

    /// If the nodes were renumbered for a saved model, the number of leading nodes that it has embeddings for.
    #[doc(hidden)]
    pub fn trained_count(&self) -> Option<usize> {
        self.trained
    }

    /// The nodes sorted by id, an order that does not depend on the order of a file's rows. Integer ids and numeric
    /// suffixes are compared by value, so that `a9` comes before `a10`, as it does in most files.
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

    /// Nodes whose ids start at 1, as in some file formats.
    pub(crate) fn from_one(name: &str, count: usize) -> Self {
        Self { ids: NodeIds::From(1), ..Self::new(name, count) }
    }

    /// Selects these nodes and their fields. The ids are dropped, because a mini-batch does not use them.
    pub(crate) fn select(&self, nodes: &[u32]) -> Self {
        Self {
            name: self.name.clone(),
            ids: NodeIds::From(0),
            fields: self.fields.select(nodes),
            trained: self.trained,
        }
    }
}

/// The edges of one relation, with their fields. A typed graph keeps the edges of all its relations in one set.
#[derive(Debug, Clone)]
pub struct EdgeSet {
    pub(crate) relation: Relation,
    pub(crate) topology: Topology,
    pub(crate) fields: Fields,
    /// Whether `symmetrize` produced these edges. If so, a saved model also symmetrises new data.
    pub(crate) is_symmetrized: bool,
}

/// Two edge sets are equal if their relations, edges and fields are, however they were built.
impl PartialEq for EdgeSet {
    fn eq(&self, other: &Self) -> bool {
        (&self.relation, &self.topology, &self.fields) == (&other.relation, &other.topology, &other.fields)
    }
}

impl EdgeSet {
    /// Creates an edge set without fields.
    ///
    /// The topology must be square if the relation's source and target are the same node type, and bipartite otherwise.
    pub fn new(relation: impl Into<Relation>, topology: Topology) -> Self {
        Self { relation: relation.into(), fields: Fields::new(topology.num_edges()), topology, is_symmetrized: false }
    }

    /// Sets a field, which has one row per edge.
    pub fn with_field(mut self, role: impl Into<Role>, field: Field) -> Result<Self, DataError> {
        self.fields.insert(role.into(), field)?;
        Ok(self)
    }

    /// Removes the field with this role, if there is one.
    #[must_use]
    pub fn without_field(mut self, role: impl Into<Role>) -> Self {
        self.fields.remove(role.into());
        self
    }

    /// Encodes these named fields as model inputs, as [`NodeSet::with_inputs`] describes.
    pub fn with_inputs(mut self, columns: impl IntoIterator<Item: Into<Input>>) -> Result<Self, DataError> {
        let inputs = self.fields.take_inputs(columns)?;
        self.fields.set_inputs(inputs)?;
        Ok(self)
    }

    /// The relation (edge type) of these edges.
    pub fn relation(&self) -> &Relation {
        &self.relation
    }

    /// The connectivity: the source and target of each edge.
    pub fn topology(&self) -> &Topology {
        &self.topology
    }

    /// The edge fields.
    pub fn fields(&self) -> &Fields {
        &self.fields
    }

    /// Adds the reverse of each edge that lacks one.
    pub(crate) fn symmetrized(&self) -> Result<Self, DataError> {
        let (topology, origins) = self.topology.symmetrize()?;
        Ok(Self { is_symmetrized: true, ..self.rearrange(topology, origins.as_slice()) })
    }

    /// Reverses every edge, and gives the relation a new name.
    pub(crate) fn reversed(&self, name: &str) -> Self {
        Self {
            relation: (self.relation.target(), name, self.relation.source()).into(),
            topology: self.topology.reverse(),
            ..self.clone()
        }
    }

    /// Appends a reversed copy of each edge whose relation `reverse` maps to an index. The copy belongs to the relation
    /// with that index. `names` holds the names of all relations.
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

    /// Like [`derive`](Self::derive), but keeps the raw input columns, so that a later split can refit their encodings.
    pub(crate) fn rearrange(&self, topology: Topology, origins: &[u32]) -> Self {
        Self {
            relation: self.relation.clone(),
            topology,
            fields: self.fields.rearrange(origins),
            is_symmetrized: self.is_symmetrized,
        }
    }

    /// An edge set on another topology, for a mini-batch. Its edge `i` takes the fields of edge `origins[i]`.
    pub(crate) fn derive(&self, topology: Topology, origins: &[u32]) -> Self {
        Self {
            relation: self.relation.clone(),
            topology,
            fields: self.fields.select(origins),
            is_symmetrized: self.is_symmetrized,
        }
    }
}
