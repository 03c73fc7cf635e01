//! Graphs with named types of nodes and edges.

use std::{
    collections::BTreeMap,
    fmt,
    sync::{Arc, OnceLock},
};

use burn::tensor::{Device, Tensor};

use super::{Edges, Graph, GraphError, Id, Index, MAX_COUNT, Nodes, Relation, Topology};

/// Several named sets of nodes, each numbered from 0, and the edges of each [`Relation`].
///
/// Types and relations are listed by name, whatever the order in which they were given.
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
    /// In a block, the number of each type's first nodes that receive.
    targets: Option<BTreeMap<String, usize>>,
    relations: BTreeMap<Relation, Edges>,
    device: Device,
    joined: Arc<OnceLock<Edges>>,
}

impl HeteroGraph {
    /// A graph with this many nodes of each type, and no relations yet.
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

    /// A sampled block, from each type's name, number of nodes, and number of first nodes that receive.
    /// Layers give rows for those alone. A relation's graph is a [`Nodes::Block`] or bipartite.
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

    /// Adds a relation from `(source, target)` pairs, of which there may be none.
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

    /// Adds a relation from a graph, with any values on its edges, and moves it to this device.
    ///
    /// The graph is square if both ends are of one type, and otherwise bipartite.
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

    /// The same graph with weights on one relation's edges; see [`Edges::weighted`].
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

    /// The same graph with features on one relation's edges; see [`Edges::with_features`].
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

    /// The same graph and values on another device.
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

    /// The device, without autodiff.
    pub fn device(&self) -> &Device {
        &self.device
    }

    /// Each type of node, and its number of nodes.
    pub fn node_types(&self) -> impl ExactSizeIterator<Item = (&str, usize)> {
        self.counts.iter().map(|(name, &count)| (name.as_str(), count))
    }

    /// The number of nodes of a type, if the graph has that type.
    pub fn num_nodes(&self, node_type: &str) -> Option<usize> {
        self.counts.get(node_type).copied()
    }

    /// The number of a type's nodes that layers give rows for: all of them, except in a block.
    pub fn num_targets(&self, node_type: &str) -> Option<usize> {
        self.targets.as_ref().unwrap_or(&self.counts).get(node_type).copied()
    }

    /// Each relation, and its edges.
    pub fn relations(&self) -> impl ExactSizeIterator<Item = (&Relation, &Edges)> {
        self.relations.iter()
    }

    /// The edges of a relation, if the graph has that relation.
    pub fn edges(&self, relation: impl Into<Relation>) -> Option<&Edges> {
        self.relations.get(&relation.into())
    }

    /// All nodes as one set, type after type, and all edges with the numbers of their relations.
    /// Values on the edges are left out.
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
                "{operation}: the graph has no relation `{relation}`, only {known:?}; one without edges must be added too"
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

    /// The same graph with other values on each relation's edges, which must stay the same edges.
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
