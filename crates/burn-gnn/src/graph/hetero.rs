//! Heterogeneous graphs, which have named node types and relations.

use std::{
    collections::BTreeMap,
    fmt,
    sync::{Arc, OnceLock},
};

use burn::tensor::{Device, Tensor};

use super::{Edges, Graph, GraphError, Id, Index, MAX_COUNT, Nodes, Relation, Topology};

/// A heterogeneous graph on a device: named node types, and the edges of each [`Relation`] (edge type). The nodes of
/// each type are numbered from 0.
///
/// Node types and relations are sorted by name, regardless of the order in which they were given.
///
/// ```
/// # use burn::prelude::*;
/// # use burn_gnn::prelude::*;
/// # let device = Device::flex();
/// let graph = HeteroGraph::new([("user", 2), ("item", 3)], &device)?
///     .with_edges(("user", "buys", "item"), [(0, 1), (1, 2)])?
///     .with_edges(("user", "follows", "user"), [(0, 1)])?;
/// assert_eq!(graph.num_nodes("item"), Some(3));
/// # Ok::<(), GraphError>(())
/// ```
#[derive(Clone)]
pub struct HeteroGraph {
    counts: BTreeMap<String, usize>,
    /// In a block, the number of targets of each type. They are the first nodes of that type.
    targets: Option<BTreeMap<String, usize>>,
    relations: BTreeMap<Relation, Edges>,
    device: Device,
    joined: Arc<OnceLock<Edges>>,
}

impl HeteroGraph {
    /// Creates a graph from the name and the node count of each node type. It has no relations yet.
    pub fn new(
        node_counts: impl IntoIterator<Item = (impl Into<String>, usize)>,
        device: &Device,
    ) -> Result<Self, GraphError> {
        let mut counts = BTreeMap::new();
        for (name, count) in node_counts {
            let name: String = name.into();
            if counts.insert(name.clone(), count).is_some() {
                return Err(GraphError::RepeatedName { what: "node type", name });
            }
        }
        check_total("nodes", counts.values().copied())?;
        Ok(Self {
            counts,
            targets: None,
            relations: BTreeMap::new(),
            device: device.clone().without_autodiff(),
            joined: Arc::default(),
        })
    }

    /// Creates a sampled block from `(name, number of nodes, number of targets)` for each node type. It has no
    /// relations yet.
    ///
    /// The targets are the first nodes of each type, and layers return rows only for them. The graph of a relation is a
    /// [`Nodes::Block`] if it connects a type to itself, and otherwise bipartite.
    pub fn block(
        node_counts: impl IntoIterator<Item = (impl Into<String>, usize, usize)>,
        device: &Device,
    ) -> Result<Self, GraphError> {
        let counts: Vec<(String, usize, usize)> = node_counts
            .into_iter()
            .map(|(name, sources, targets)| (name.into(), sources, targets))
            .collect();
        for &(_, sources, targets) in &counts {
            Topology::from_edges::<u32>(Nodes::Block { sources, targets }, [])?;
        }
        let graph = Self::new(counts.iter().map(|(name, sources, _)| (name, *sources)), device)?;
        Ok(Self { targets: Some(counts.into_iter().map(|(name, _, targets)| (name, targets)).collect()), ..graph })
    }

    /// Adds a relation whose edges are the given `(source, target)` pairs. The list may be empty.
    pub fn with_edges<I: Id>(
        self,
        relation: impl Into<Relation>,
        edges: impl IntoIterator<Item = (I, I)>,
    ) -> Result<Self, GraphError> {
        let relation = relation.into();
        let graph = self.nodes_of(&relation).and_then(|nodes| Graph::from_edges(nodes, edges, &self.device));
        let graph = graph.map_err(|cause| within(&relation, cause))?;
        self.with_relation(relation, graph)
    }

    /// Adds a relation from a [`Graph`], or from [`Edges`] with their values. The edges are moved to this graph's
    /// device.
    ///
    /// A relation between two node types needs a bipartite graph. A relation from a type to itself needs a homogeneous
    /// graph, or a [`Nodes::Block`] if this graph is a block.
    pub fn with_relation(mut self, relation: impl Into<Relation>, edges: impl Into<Edges>) -> Result<Self, GraphError> {
        let (relation, edges) = (relation.into(), edges.into().to_device(&self.device));
        let expected = self.nodes_of(&relation).map_err(|cause| within(&relation, cause))?;
        let actual = edges.graph().nodes();
        if actual != expected {
            return Err(within(&relation, GraphError::WrongNodes { actual, expected }));
        }
        if self.relations.insert(relation.clone(), edges).is_some() {
            return Err(GraphError::RepeatedName { what: "relation", name: relation.to_string() });
        }
        check_total("edges", self.relations.values().map(|edges| edges.graph().num_edges()))?;
        Ok(Self { joined: Arc::default(), ..self })
    }

    /// Returns a copy of the graph with edge weights on one relation. See [`Edges::weighted`].
    ///
    /// # Panics
    ///
    /// If the graph has no such relation.
    #[must_use]
    #[track_caller]
    pub fn weighted(&self, relation: impl Into<Relation>, weights: Tensor<1>) -> Self {
        let relation = relation.into();
        self.replacing(self.expect_edges("weighted", &relation).clone().weighted(weights), relation)
    }

    /// Returns a copy of the graph with edge features on one relation. See [`Edges::with_features`].
    ///
    /// # Panics
    ///
    /// If the graph has no such relation.
    #[must_use]
    #[track_caller]
    pub fn with_features(&self, relation: impl Into<Relation>, features: Tensor<2>) -> Self {
        let relation = relation.into();
        self.replacing(self.expect_edges("with_features", &relation).clone().with_features(features), relation)
    }

    /// Returns the graph and its edge values on another device.
    #[must_use]
    pub fn to_device(&self, device: &Device) -> Self {
        if self.device() == device {
            return self.clone();
        }
        let moved = self.relations().map(|(relation, edges)| (relation.clone(), edges.to_device(device)));
        Self {
            counts: self.counts.clone(),
            targets: self.targets.clone(),
            relations: moved.collect(),
            device: device.clone().without_autodiff(),
            joined: Arc::default(),
        }
    }

    /// The device that the graph is on, with autodiff turned off.
    pub fn device(&self) -> &Device {
        &self.device
    }

    /// Iterates over the node types, giving the name and the node count of each.
    pub fn node_types(&self) -> impl ExactSizeIterator<Item = (&str, usize)> {
        self.counts.iter().map(|(name, &count)| (name.as_str(), count))
    }

    /// The number of nodes of a type, if the graph has that type.
    pub fn num_nodes(&self, node_type: &str) -> Option<usize> {
        self.counts.get(node_type).copied()
    }

    /// The number of target nodes of a type, which is the number of rows that a layer returns for it. All nodes are
    /// targets, except in a block. It is `None` if the graph does not have that type.
    pub fn num_targets(&self, node_type: &str) -> Option<usize> {
        self.targets.as_ref().unwrap_or(&self.counts).get(node_type).copied()
    }

    /// Iterates over the relations and their edges.
    pub fn relations(&self) -> impl ExactSizeIterator<Item = (&Relation, &Edges)> {
        self.relations.iter()
    }

    /// The edges of a relation, if the graph has that relation.
    pub fn edges(&self, relation: impl Into<Relation>) -> Option<&Edges> {
        self.relations.get(&relation.into())
    }

    /// Converts to a homogeneous graph in which each edge has the index of its relation, like PyTorch Geometric's
    /// `to_homogeneous`.
    ///
    /// Nodes are numbered one type after another. Edge weights and edge features are not included.
    pub fn to_typed(&self) -> &Edges {
        self.joined.get_or_init(|| {
            let (mut firsts, mut total) = (BTreeMap::new(), 0);
            for (name, count) in self.node_types() {
                firsts.insert(name, total as u32);
                total += count;
            }
            let (mut pairs, mut numbers) = (Vec::new(), Vec::new());
            for (number, (relation, edges)) in self.relations().enumerate() {
                let shifts = (firsts[relation.source()], firsts[relation.target()]);
                pairs.extend(
                    edges
                        .graph()
                        .topology()
                        .edges()
                        .map(|(source, target)| (source + shifts.0, target + shifts.1)),
                );
                numbers.resize(pairs.len(), number);
            }
            let graph = Graph::from_edges(total, pairs, &self.device).expect("the totals were checked");
            graph.with_relations(
                &Index::new(self.relations.len(), numbers, &self.device).expect("the totals were checked"),
            )
        })
    }

    #[track_caller]
    pub(crate) fn expect_edges(&self, operation: &str, relation: &Relation) -> &Edges {
        let Some(edges) = self.relations.get(relation) else {
            let known: Vec<String> = self.relations.keys().map(Relation::to_string).collect();
            panic!(
                "{operation}: the graph has no relation `{relation}`, only {known:?}; add the relation even if it \
                 has no edges"
            )
        };
        edges
    }

    fn replacing(&self, edges: Edges, relation: Relation) -> Self {
        let mut changed = self.clone();
        changed.relations.insert(relation, edges);
        changed
    }

    fn nodes_of(&self, relation: &Relation) -> Result<Nodes, GraphError> {
        let count = |name: &str| self.num_nodes(name).ok_or_else(|| GraphError::UnknownNodeType(name.into()));
        let (sources, targets) = (count(relation.source())?, count(relation.target())?);
        let targets = self.num_targets(relation.target()).unwrap_or(targets);
        Ok(match relation.source() == relation.target() {
            true if self.targets.is_some() => Nodes::Block { sources, targets },
            true => Nodes::Square(sources),
            false => Nodes::Bipartite { sources, targets },
        })
    }

    /// Replaces the edge values of every relation. `change` must not change the edges themselves.
    #[cfg(feature = "train")]
    pub(crate) fn map_values(&self, mut change: impl FnMut(&Edges) -> Edges) -> Self {
        let mut changed = self.clone();
        for edges in changed.relations.values_mut() {
            *edges = change(edges);
        }
        changed
    }
}

fn within(relation: &Relation, cause: GraphError) -> GraphError {
    GraphError::InRelation { relation: relation.to_string(), cause: Box::new(cause) }
}

fn check_total(what: &'static str, counts: impl Iterator<Item = usize>) -> Result<(), GraphError> {
    match counts.map(|count| count as u128).sum() {
        count if count > MAX_COUNT as u128 => Err(GraphError::TooLarge { what, count }),
        _ => Ok(()),
    }
}

impl fmt::Debug for HeteroGraph {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("HeteroGraph")
            .field("nodes", &self.counts)
            .field("relations", &self.relations)
            .finish()
    }
}
