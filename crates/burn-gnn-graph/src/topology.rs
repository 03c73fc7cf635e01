use std::{
    fmt,
    sync::{Arc, Mutex, OnceLock},
};

use crate::{Csr, End, Ids, Incoming, Nodes, Packed, Sampling};

/// The connectivity of a directed graph on the host, like PyG's `edge_index` with `num_nodes`. It is immutable and
/// cheap to clone.
///
/// Edges keep the order in which they were given. Derived structures, such as the CSR adjacency, are built on first
/// use, shared between clones, and freed with the last clone.
#[derive(Clone)]
pub struct Topology(pub(crate) Arc<Inner>);

pub(crate) struct Inner {
    pub nodes: Nodes,
    pub num_edges: usize,
    /// The graphs that a batch was made from. A batch derives its tables from theirs, so a batch that is used only once
    /// needs neither a sort nor an edge list of its own.
    pub members: Vec<Topology>,
    /// For a batch, the member that each node belongs to, by [`End`].
    pub membership: Option<[Ids; 2]>,
    pub parent_degrees: Option<Arc<[f32]>>,
    /// How the graph was sampled, and its parent degrees as a list, which is computed on first use.
    pub sampling: Option<(Sampling, OnceLock<Vec<f32>>)>,
    pub ends: [OnceLock<Ids>; 2],
    pub adjacency: [OnceLock<Csr>; 2],
    pub self_loops: OnceLock<Vec<SelfLoop>>,
    /// The buffers that are packed but not yet uploaded, indexed by [`Bundle`](crate::Bundle).
    pub packed: [Mutex<Option<Packed>>; 2],
    /// The edges grouped by target, if they came sorted from a graph store.
    pub stored: Option<Incoming>,
}

/// An edge from a node to itself.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct SelfLoop {
    /// The id of the node.
    pub node: u32,
    /// The position of the edge in the edge list.
    pub edge: u32,
}

impl Inner {
    pub fn new(nodes: Nodes, num_edges: usize) -> Self {
        Self {
            nodes,
            num_edges,
            members: Vec::new(),
            membership: None,
            parent_degrees: None,
            sampling: None,
            ends: Default::default(),
            adjacency: Default::default(),
            self_loops: OnceLock::new(),
            packed: Default::default(),
            stored: None,
        }
    }

    pub fn listed(nodes: Nodes, sources: Ids, targets: Ids) -> Self {
        let num_edges = sources.as_slice().len();
        Self { ends: [sources.into(), targets.into()], ..Self::new(nodes, num_edges) }
    }

    /// A graph on lists of ids that are known to be in range.
    pub fn trusted(nodes: Nodes, sources: Vec<u32>, targets: Vec<u32>) -> Self {
        Self::listed(
            nodes,
            Ids::trusted(nodes.count(End::Source), sources),
            Ids::trusted(nodes.count(End::Target), targets),
        )
    }

    pub fn finish(self) -> Topology {
        Topology(Arc::new(self))
    }
}

impl Topology {
    /// The node sets, which say whether the graph is homogeneous, bipartite or a block.
    pub fn nodes(&self) -> Nodes {
        self.0.nodes
    }

    /// The number of source nodes. This is the number of all nodes, unless the graph is bipartite.
    pub fn num_sources(&self) -> usize {
        self.nodes().count(End::Source)
    }

    /// The number of target nodes.
    pub fn num_targets(&self) -> usize {
        self.nodes().count(End::Target)
    }

    /// The number of edges.
    pub fn num_edges(&self) -> usize {
        self.0.num_edges
    }

    /// The edges as `(source, target)` pairs, in the order in which they were given.
    pub fn edges(&self) -> impl ExactSizeIterator<Item = (u32, u32)> + Clone + '_ {
        let ids = |end| self.ends(end).as_slice().iter().copied();
        ids(End::Source).zip(ids(End::Target))
    }

    /// The degree of each node: in-degrees for [`End::Target`], and out-degrees for [`End::Source`].
    pub fn degrees(&self, end: End) -> Vec<u32> {
        match self.0.adjacency[end as usize].get() {
            Some(csr) => csr.degrees().collect(),
            None => self.ends(end).counts(),
        }
    }

    /// The in-degrees, not counting self-loops.
    #[doc(hidden)]
    pub fn degrees_without_loops(&self) -> Vec<u32> {
        let mut degrees: Vec<u32> = self.adjacency(End::Target).degrees().collect();
        for own in self.self_loops() {
            degrees[own.node as usize] -= 1;
        }
        degrees
    }

    /// The in-degrees that the source nodes have in the full graph, if a sampler or
    /// [`with_parent_degrees`](Self::with_parent_degrees) attached them.
    pub fn parent_degrees(&self) -> Option<&[f32]> {
        (self.0.parent_degrees.as_deref()).or_else(|| self.sampled_degrees())
    }

    /// Sorts the edges for the forward and the backward pass ahead of time, for instance in a loader thread. Otherwise
    /// they are sorted on first use.
    pub fn prepare(&self) {
        self.adjacency(End::Target);
        self.adjacency(End::Source);
        self.self_loops();
    }

    /// The source or the target of every edge.
    #[doc(hidden)]
    pub fn ends(&self, end: End) -> &Ids {
        self.0.ends[end as usize].get_or_init(|| join_ends(self, end))
    }

    /// The CSR adjacency whose rows are the sources or the targets, as `rows` says. Its columns are the opposite
    /// endpoints.
    #[doc(hidden)]
    pub fn adjacency(&self, rows: End) -> &Csr {
        self.0.adjacency[rows as usize].get_or_init(|| {
            if !self.0.members.is_empty() {
                return join_adjacency(self, rows);
            }
            let columns = self.ends(rows.other()).as_slice();
            Csr::sort(self.ends(rows), columns.iter().copied())
        })
    }

    /// The self-loops, in edge order. A bipartite graph has none.
    #[doc(hidden)]
    pub fn self_loops(&self) -> &[SelfLoop] {
        self.0.self_loops.get_or_init(|| {
            if self.nodes().is_bipartite() {
                return Vec::new();
            }
            if !self.0.members.is_empty() {
                return join_self_loops(self);
            }
            let loops = self.edges().zip(0..).filter(|((source, target), _)| source == target);
            loops.map(|((node, _), edge)| SelfLoop { node, edge }).collect()
        })
    }
}

fn join_ends(batch: &Topology, end: End) -> Ids {
    let mut ids = Vec::with_capacity(batch.num_edges());
    let mut shift = 0;
    for member in &batch.0.members {
        ids.extend(member.ends(end).as_slice().iter().map(|id| id + shift));
        shift += member.nodes().count(end) as u32;
    }
    Ids::trusted(shift as usize, ids)
}

fn join_adjacency(batch: &Topology, rows: End) -> Csr {
    let members = batch.0.members.iter();
    let parts = members.map(|member| (member.adjacency(rows), member.nodes().count(rows.other())));
    Csr::stack(&parts.collect::<Vec<_>>())
}

fn join_self_loops(batch: &Topology) -> Vec<SelfLoop> {
    let mut loops = Vec::with_capacity(batch.0.members.iter().map(|member| member.self_loops().len()).sum());
    let (mut nodes, mut edges) = (0, 0);
    for member in &batch.0.members {
        loops.extend(
            member
                .self_loops()
                .iter()
                .map(|own| SelfLoop { node: own.node + nodes, edge: own.edge + edges }),
        );
        nodes += member.num_sources() as u32;
        edges += member.num_edges() as u32;
    }
    loops
}

/// Two topologies are equal if they have equal node sets, and the same edges in the same order.
impl PartialEq for Topology {
    fn eq(&self, other: &Self) -> bool {
        self.nodes() == other.nodes() && self.edges().eq(other.edges())
    }
}

impl fmt::Debug for Topology {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Topology")
            .field("nodes", &self.nodes())
            .field("edges", &self.num_edges())
            .field("graphs", &self.num_graphs())
            .finish()
    }
}
