//! `GraphData`: a graph on the host, with fields on its nodes and edges.

mod check;
mod field;
mod fields;
pub(crate) mod inputs;
mod metapath;
mod mirrors;
mod names;
mod pick;
mod relation;
mod sets;
mod stored;
mod time;
mod transform;

use burn_gnn_graph::{GraphError, MAX_COUNT, Nodes, Topology};
pub(crate) use check::check_whole_rows;
pub use field::Field;
pub(crate) use field::{Storage, UNKNOWN};
pub use fields::{Fields, Role};
pub use inputs::Input;
pub use names::Names;
pub(crate) use pick::pick_rows;
pub use relation::Relation;
pub(crate) use sets::NodeIds;
pub use sets::{EdgeSet, NodeSet};
pub use stored::Precision;
pub(crate) use stored::StoredFeatures;
pub(crate) use time::{ALWAYS, NEVER};
pub(crate) use transform::REVERSE_PREFIX;

use crate::{
    DataError,
    error::{ensure, listed, quoted},
};

/// The default names of the node type and the relation.
pub(crate) const NODE: &str = "node";
pub(crate) const EDGE: &str = "edge";

/// A graph on the host, with its node and edge fields and your node ids, like PyG's `Data` or `HeteroData`.
///
/// It consists of a [`NodeSet`] for each node type, and of [`EdgeSet`]s. It is cheap to clone. There are three kinds of
/// graph, of which the first two are homogeneous:
///
/// | Kind | Node sets | Edge sets | Relations (edge types) |
/// |---|---|---|---|
/// | Plain | One | One | One |
/// | Typed | One | One, with a [`Role::Relations`] field | The categories of that field |
/// | Heterogeneous | Any number | Any number | One for each edge set, in the same order |
#[derive(Debug, Clone, PartialEq)]
pub struct GraphData {
    pub(crate) nodes: Vec<NodeSet>,
    pub(crate) edges: Vec<EdgeSet>,
    /// For each edge set, the node sets of its sources and of its targets.
    pub(crate) ends: Vec<[usize; 2]>,
    /// The reverse of each relation. Empty if no relation has one.
    pub(crate) reverses: Vec<Option<u32>>,
    /// For each relation that was detected to hold the same node pairs as an earlier one: that earlier relation, and
    /// whether the endpoints are swapped. Empty if none was detected.
    pub(crate) mirrors: Vec<Option<(u32, bool)>>,
}

impl GraphData {
    /// Creates a plain graph without fields. Its node type is named `node`, and its relation `edge`.
    pub fn new(topology: Topology) -> Result<Self, DataError> {
        Self::from_sets([NodeSet::new(NODE, topology.num_sources())], [EdgeSet::new((NODE, EDGE, NODE), topology)])
    }

    /// Creates a plain, typed or heterogeneous graph from its node sets and edge sets.
    pub fn from_sets(
        nodes: impl IntoIterator<Item = NodeSet>,
        edges: impl IntoIterator<Item = EdgeSet>,
    ) -> Result<Self, DataError> {
        let mut graph = Self {
            nodes: nodes.into_iter().collect(),
            edges: edges.into_iter().collect(),
            ends: Vec::new(),
            reverses: Vec::new(),
            mirrors: Vec::new(),
        };
        ensure!(!graph.nodes.is_empty(), DataError::Invalid, "a graph needs a node set");
        Names::new(graph.nodes.iter().map(NodeSet::name))?;
        Names::new(graph.edges.iter().map(|set| set.relation.to_string()))?;
        let total = graph.nodes.iter().fold(0, |total, set| set.count().saturating_add(total));
        ensure!(total <= MAX_COUNT, DataError::Invalid, "{total} nodes are over the limit of {MAX_COUNT}");
        for set in &graph.edges {
            let relation = &set.relation;
            let ends = [graph.node_type(relation.source())?, graph.node_type(relation.target())?];
            let (actual, expected) = (set.topology.nodes(), nodes_between(ends, |set| graph.nodes[set].count()));
            ensure!(
                actual == expected,
                DataError::Invalid,
                "the topology of the relation `{relation}` is {actual}, but its node sets need {expected}"
            );
            ensure!(
                set.fields.relations().is_none() || !graph.is_heterogeneous(),
                DataError::Invalid,
                "`{relation}` has `Role::Relations`, but a heterogeneous graph has an edge set for each relation"
            );
            graph.ends.push(ends);
        }
        Ok(graph)
    }

    /// Sets a node field. Returns an error if the graph has several node types.
    pub fn with_node_field(self, role: impl Into<Role>, field: Field) -> Result<Self, DataError> {
        let name = self.nodes[self.only_node_type()?].name.clone();
        self.map_nodes(&name, |nodes| nodes.with_field(role, field))
    }

    /// Sets an edge field. Returns an error if the graph is heterogeneous.
    pub fn with_edge_field(self, role: impl Into<Role>, field: Field) -> Result<Self, DataError> {
        self.require_one_set("with_edge_field")?;
        let relation = self.edges[0].relation.clone();
        self.map_edges(relation, |edges| edges.with_field(role, field))
    }

    /// Encodes named node fields as model inputs, as [`NodeSet::with_inputs`] describes. Returns an error if the graph
    /// has several node types.
    pub fn with_inputs(self, columns: impl IntoIterator<Item: Into<Input>>) -> Result<Self, DataError> {
        let name = self.nodes[self.only_node_type()?].name.clone();
        self.map_nodes(&name, |nodes| nodes.with_inputs(columns))
    }

    /// Replaces the node set of one node type with the result of `change`.
    pub fn map_nodes(
        mut self,
        node_type: &str,
        change: impl FnOnce(NodeSet) -> Result<NodeSet, DataError>,
    ) -> Result<Self, DataError> {
        let at = self.node_type(node_type)?;
        self.nodes[at] = change(self.nodes[at].clone())?;
        Ok(Self { reverses: self.reverses, mirrors: self.mirrors, ..Self::from_sets(self.nodes, self.edges)? })
    }

    /// Replaces the edge set of one relation with the result of `change`.
    ///
    /// The pairings of reverse relations are kept, unless `change` alters the graph's relations.
    pub fn map_edges(
        mut self,
        relation: impl Into<Relation>,
        change: impl FnOnce(EdgeSet) -> Result<EdgeSet, DataError>,
    ) -> Result<Self, DataError> {
        let (at, before) = (self.edge_set_of(&relation.into())?, self.relations());
        self.edges[at] = change(self.edges[at].clone())?;
        let mut changed = Self::from_sets(self.nodes, self.edges)?;
        if changed.relations() == before {
            (changed.reverses, changed.mirrors) = (self.reverses, self.mirrors);
        }
        Ok(changed)
    }

    /// Whether the graph is heterogeneous, that is, does not consist of exactly one node set and one edge set.
    pub fn is_heterogeneous(&self) -> bool {
        self.nodes.len() != 1 || self.edges.len() != 1
    }

    /// The node sets, in the order in which they were given.
    pub fn node_sets(&self) -> &[NodeSet] {
        &self.nodes
    }

    /// The edge sets, in the order in which they were given.
    pub fn edge_sets(&self) -> &[EdgeSet] {
        &self.edges
    }

    /// The node set of a graph with one node type.
    ///
    /// # Panics
    ///
    /// If the graph has several node types.
    #[track_caller]
    pub fn nodes(&self) -> &NodeSet {
        match self.only_node_type() {
            Ok(only) => &self.nodes[only],
            Err(error) => panic!("{error}"),
        }
    }

    /// The edge set of a graph that has exactly one.
    ///
    /// # Panics
    ///
    /// If the graph has no edge set, or several.
    #[track_caller]
    pub fn edges(&self) -> &EdgeSet {
        let [only] = self.edges.as_slice() else {
            panic!("the graph has {} edge sets, not one; use `edge_sets`", self.edges.len())
        };
        only
    }

    /// The index of the node type with this name in [`node_sets`](Self::node_sets).
    pub fn node_type(&self, name: &str) -> Result<usize, DataError> {
        self.nodes
            .iter()
            .position(|set| set.name == name)
            .ok_or_else(|| GraphError::UnknownNodeType(name.into()).into())
    }

    /// The number of nodes of all types.
    pub fn num_nodes(&self) -> usize {
        self.nodes.iter().map(NodeSet::count).sum()
    }

    /// The number of edges of all relations.
    pub fn num_edges(&self) -> usize {
        self.edges.iter().map(|set| set.topology.num_edges()).sum()
    }

    /// The number of relations.
    pub fn num_relations(&self) -> usize {
        self.relation_field().map_or(self.edges.len(), Field::width)
    }

    /// The relations, in index order. In a typed graph whose relations have no names, each is named after its index.
    pub fn relations(&self) -> Vec<Relation> {
        let Some(field) = self.relation_field() else {
            return self.edges.iter().map(|set| set.relation.clone()).collect();
        };
        let name = |code: usize| {
            field
                .names()
                .and_then(|names| names.get(code))
                .map_or_else(|| code.to_string(), String::from)
        };
        let node = &self.nodes[0].name;
        (0..field.width()).map(|code| (node.clone(), name(code), node.clone()).into()).collect()
    }

    /// The index of the relation with this name. If several relations share a name, pass `source__name__target`.
    pub fn relation(&self, name: &str) -> Result<usize, DataError> {
        let relations = self.relations();
        let found: Vec<usize> = (0..relations.len())
            .filter(|&at| relations[at].name() == name || relations[at].to_string() == name)
            .collect();
        match found[..] {
            [only] => Ok(only),
            [] => Err(unknown_relation(name, relations.iter().map(Relation::name))),
            _ => Err(DataError::Invalid(format!(
                "several relations are named {}; give one of {}",
                quoted(name),
                listed(found.iter().map(|&at| relations[at].to_string()))
            ))),
        }
    }

    /// The index of the relation that [`add_reverse_relations`](Self::add_reverse_relations) or
    /// [`with_reverse`](Self::with_reverse) recorded as the reverse of this one, if any.
    pub fn reverse_of(&self, relation: usize) -> Option<usize> {
        Some((*self.reverses.get(relation)?)? as usize)
    }

    /// The indices of a relation's source and target node types in [`node_sets`](Self::node_sets).
    ///
    /// # Panics
    ///
    /// If a heterogeneous graph has no such relation.
    pub fn relation_ends(&self, relation: usize) -> [usize; 2] {
        if self.nodes.len() == 1 { [0, 0] } else { self.ends[relation] }
    }

    pub(crate) fn edge_set_of(&self, relation: &Relation) -> Result<usize, DataError> {
        self.edges.iter().position(|set| set.relation == *relation).ok_or_else(|| {
            unknown_relation(&relation.to_string(), self.edges.iter().map(|set| set.relation.to_string()))
        })
    }

    pub(crate) fn is_typed(&self) -> bool {
        self.relation_field().is_some()
    }

    pub(crate) fn only_node_type(&self) -> Result<usize, DataError> {
        ensure!(
            self.nodes.len() == 1,
            DataError::Invalid,
            "the graph has several node types ({}); use a method that takes the name of one",
            listed(self.nodes.iter().map(NodeSet::name))
        );
        Ok(0)
    }

    pub(crate) fn require_one_set(&self, operation: &str) -> Result<(), DataError> {
        ensure!(
            !self.is_heterogeneous(),
            DataError::Invalid,
            "{operation} needs a graph with one node set and one edge set, but this graph is heterogeneous"
        );
        Ok(())
    }

    /// The `(relation, source, target)` of each edge of a set.
    pub(crate) fn triples(&self, set: usize) -> impl Iterator<Item = Triple> {
        let codes = self.edges[set].fields.relations();
        self.edges[set]
            .topology
            .edges()
            .enumerate()
            .map(move |(edge, (source, target))| (codes.map_or(set as u32, |codes| codes[edge]), source, target))
    }

    /// The `(relation, source, target)` of every edge, one edge set after another.
    pub(crate) fn all_triples(&self) -> impl Iterator<Item = Triple> {
        (0..self.edges.len()).flat_map(|set| self.triples(set))
    }

    fn relation_field(&self) -> Option<&Field> {
        self.edges.first()?.fields.get(Role::Relations)
    }
}

/// `(relation, source, target)`.
pub(crate) type Triple = (u32, u32, u32);

/// The nodes of a topology between two node sets: square if they are the same set, and bipartite otherwise.
pub(crate) fn nodes_between([from, to]: [usize; 2], count: impl Fn(usize) -> usize) -> Nodes {
    if from == to { Nodes::Square(count(from)) } else { Nodes::Bipartite { sources: count(from), targets: count(to) } }
}

fn unknown_relation(name: &str, known: impl Iterator<Item: AsRef<str>>) -> DataError {
    DataError::Invalid(format!("there is no relation {}; the relations are: {}", quoted(name), listed(known)))
}
