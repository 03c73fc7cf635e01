//! Graphs, and the values and indices that go with them.

mod build;
mod bundle;
mod by_type;
mod cache;
pub(crate) mod chunks;
mod codes;
mod derived;
mod edges;
mod encoding;
mod hetero;
mod index;
pub(crate) mod relations;
mod reorder;
mod sampled;
mod transform;
pub(crate) mod upload;

use std::{
    fmt,
    sync::{Arc, OnceLock},
};

use bundle::Bundle;
use burn::tensor::{DType, Device, Int, Tensor};
pub use burn_gnn_data::Relation;
pub use burn_gnn_graph::{End, GraphError, Id, Ids, MAX_COUNT, Nodes, Selection, Topology};
pub use by_type::ByType;
use cache::Cache;
pub use codes::Codes;
pub use edges::Edges;
pub use hetero::HeteroGraph;
pub use index::Index;
pub use reorder::Reordered;
#[cfg(feature = "train")]
pub(crate) use sampled::noting_hops;
pub(crate) use sampled::{expect_hops, refuse_sample};
pub use transform::Subgraph;
use upload::{Adjacency, ScaleCache, Words};

/// A directed graph on a device. Immutable and cheap to clone.
///
/// Messages flow from sources to targets. Edges keep the order in which they were given, and every
/// tensor with one row per edge is in that order.
///
/// Whatever depends on the edges alone is built on first use, uploaded once without autodiff, and
/// freed with the last clone. Layers cache nothing, so one layer serves any number of graphs.
#[derive(Clone)]
pub struct Graph(Arc<Inner>);

struct Inner {
    topology: Topology,
    device: Device,
    adjacency: [OnceLock<Adjacency>; 2],
    order: [OnceLock<Option<Words>>; 2],
    ends: [OnceLock<Index>; 2],
    membership: OnceLock<Index>,
    kept_loops: OnceLock<KeptLoops>,
    added_loops: OnceLock<derived::AddedLoops>,
    incidence: OnceLock<Graph>,
    reversed: OnceLock<Graph>,
    with_one_loop_each: OnceLock<(Graph, Index)>,
    whole: OnceLock<Index>,
    repeated_targets: Cache<usize, Index, 2>,
    scales: ScaleCache,
    constants: Cache<(Constant, DType), Tensor<2>, 16>,
    plans: Cache<(chunks::Order, usize), Arc<chunks::Plan>>,
    relations: Cache<relations::Key, Arc<relations::Derived>, 2>,
    structure: Arc<Bundle>,
    edge_order: Arc<Bundle>,
}

/// The name of some numbers that a graph keeps for a layer, and the setting that they depend on.
pub(crate) type Constant = (&'static str, u64);

/// The last self-loop of each node that has any.
pub(crate) struct KeptLoops {
    pub nodes: Index,
    pub edges: Index,
}

impl Graph {
    /// Puts a host graph on a device. Nothing is uploaded until it is used.
    pub fn new(topology: Topology, device: &Device) -> Self {
        let device = device.clone().without_autodiff();
        Self(Arc::new(Inner {
            structure: Bundle::new(&topology, burn_gnn_graph::Bundle::Structure, &device),
            edge_order: Bundle::new(&topology, burn_gnn_graph::Bundle::EdgeOrder, &device),
            topology,
            device,
            adjacency: Default::default(),
            order: Default::default(),
            ends: Default::default(),
            membership: OnceLock::new(),
            kept_loops: OnceLock::new(),
            added_loops: OnceLock::new(),
            incidence: OnceLock::new(),
            reversed: OnceLock::new(),
            with_one_loop_each: OnceLock::new(),
            whole: OnceLock::new(),
            repeated_targets: Cache::default(),
            scales: ScaleCache::default(),
            constants: Cache::default(),
            plans: Cache::default(),
            relations: Cache::default(),
        }))
    }

    /// The same graph on another device.
    #[must_use]
    pub fn to_device(&self, device: &Device) -> Self {
        if self.device() == device { self.clone() } else { Self::new(self.topology().clone(), device) }
    }

    /// The device, without autodiff.
    pub fn device(&self) -> &Device {
        &self.0.device
    }

    /// The nodes and edges on the host.
    pub fn topology(&self) -> &Topology {
        &self.0.topology
    }

    /// The node sets.
    pub fn nodes(&self) -> Nodes {
        self.topology().nodes()
    }

    /// The number of nodes that can send: all nodes, unless the graph is bipartite.
    pub fn num_sources(&self) -> usize {
        self.topology().num_sources()
    }

    /// The number of nodes that can receive: the rows of a layer's output.
    pub fn num_targets(&self) -> usize {
        self.topology().num_targets()
    }

    /// The number of edges.
    pub fn num_edges(&self) -> usize {
        self.topology().num_edges()
    }

    /// The number of graphs in a batch, empty ones included, and otherwise 1.
    pub fn num_graphs(&self) -> usize {
        self.topology().num_graphs()
    }

    /// The source of each edge.
    pub fn sources(&self) -> &Index {
        self.ends(End::Source)
    }

    /// The target of each edge.
    pub fn targets(&self) -> &Index {
        self.ends(End::Target)
    }

    /// The graph of the batch that each target node belongs to.
    pub fn membership(&self) -> &Index {
        self.0.membership.get_or_init(|| {
            // It follows the two adjacencies.
            let packed = Some((self.0.structure.clone(), 2));
            Index::packed_in(packed, self.topology().membership(), self.device())
        })
    }

    /// The number of edges into each target.
    pub fn in_degrees(&self) -> Tensor<1, Int> {
        upload::ints(&self.topology().degrees(End::Target), self.device())
    }

    /// The number of edges out of each source.
    pub fn out_degrees(&self) -> Tensor<1, Int> {
        upload::ints(&self.topology().degrees(End::Source), self.device())
    }

    /// The edges with weights, `[edges]` or `[edges, heads]`; see [`Edges::weighted`].
    #[track_caller]
    pub fn weighted<const D: usize>(&self, weights: Tensor<D>) -> Edges {
        Edges::from(self).weighted(weights)
    }

    /// The edges with features, `[edges, width]`; see [`Edges::with_features`].
    #[track_caller]
    pub fn with_features(&self, features: Tensor<2>) -> Edges {
        Edges::from(self).with_features(features)
    }

    /// The edges with the number of each one's relation; see [`Edges::with_relations`].
    #[track_caller]
    pub fn with_relations(&self, relations: &Index) -> Edges {
        Edges::from(self).with_relations(relations)
    }

    /// Sorts and uploads the edges now instead of in the first step, with the order that values
    /// per edge are read through.
    pub fn prepare(&self) {
        self.topology().prepare();
        for end in [End::Target, End::Source] {
            self.adjacency(end);
            self.order(end);
        }
    }

    fn ends(&self, end: End) -> &Index {
        self.0.ends[end as usize].get_or_init(|| {
            let packed = Some((self.0.edge_order.clone(), 2 * end as usize));
            Index::packed_in(packed, self.topology().ends(end).clone(), self.device())
        })
    }

    /// The edges grouped by the node at `rows`.
    pub(crate) fn adjacency(&self, rows: End) -> Adjacency {
        let upload = || {
            (self.0.structure.adjacency(rows as usize))
                .unwrap_or_else(|| upload::adjacency(self.topology().adjacency(rows), self.device()))
        };
        self.0.adjacency[rows as usize].get_or_init(upload).clone()
    }

    /// The edge at each position of that adjacency, unless the edges came in that order.
    pub(crate) fn order(&self, rows: End) -> Option<Words> {
        let ends = self.ends(rows);
        let upload = || (!ends.as_slice().is_sorted()).then(|| ends.groups().words);
        self.0.order[rows as usize].get_or_init(upload).clone()
    }

    pub(crate) fn kept_loops(&self) -> &KeptLoops {
        self.0.kept_loops.get_or_init(|| {
            let mut loops: Vec<_> = self.topology().self_loops().iter().rev().collect();
            loops.sort_by_key(|own| own.node);
            loops.dedup_by_key(|own| own.node);
            let index =
                |bound, ids: Vec<u32>| Index::new(bound, ids, self.device()).expect("the ids are the graph's own");
            KeptLoops {
                nodes: index(self.num_sources(), loops.iter().map(|own| own.node).collect()),
                edges: index(self.num_edges(), loops.iter().map(|own| own.edge).collect()),
            }
        })
    }

    /// A matrix of numbers that follow from the edges and from `name` alone, uploaded once.
    pub(crate) fn constant(
        &self,
        name: Constant,
        (dims, dtype): ([usize; 2], DType),
        values: impl FnOnce() -> Vec<f64>,
    ) -> Tensor<2> {
        let upload = || upload::floats(values(), dims, self.device(), dtype);
        self.0.constants.get_or((name, dtype), upload)
    }

    /// `[targets, 1]`: a function of each target's in-degree, which `name` stands for.
    pub(crate) fn of_degrees(&self, name: Constant, dtype: DType, of_degree: fn(f64) -> f64) -> Tensor<2> {
        self.constant(name, ([self.num_targets(), 1], dtype), || {
            let degrees = self.topology().degrees(End::Target).into_iter();
            degrees.map(|degree| of_degree(degree.into())).collect()
        })
    }

    /// `[targets, 1]`: what turns a sum over incoming edges into a mean.
    pub(crate) fn inverse_degrees(&self, dtype: DType) -> Tensor<2> {
        self.of_degrees(("inverse degrees", 0), dtype, |degree| degree.max(1.0).recip())
    }

    pub(crate) fn scales(&self) -> &ScaleCache {
        &self.0.scales
    }
}

impl fmt::Debug for Graph {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Graph").field(self.topology()).field(self.device()).finish()
    }
}
