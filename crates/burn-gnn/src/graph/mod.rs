//! Graphs on a device, the weights and features on their edges, and indices for gather and scatter.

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

/// A directed graph on a device, like PyTorch Geometric's `edge_index` together with the number of nodes. It is
/// immutable and cheap to clone.
///
/// Messages flow from source nodes to target nodes. Edges keep the order in which they were given, and every tensor
/// with one row per edge uses that order.
///
/// The graph caches everything that depends only on its edges, such as its adjacency in CSR form. Each item is built on
/// first use, uploaded once without autodiff, and freed when the last clone is dropped. Layers cache nothing, so one
/// layer can run on any number of graphs.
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

/// The cache key of a constant matrix: its name, and the bits of the layer setting that its values depend on.
pub(crate) type Constant = (&'static str, u64);

/// The last self-loop of each node that has any.
pub(crate) struct KeptLoops {
    pub nodes: Index,
    pub edges: Index,
}

impl Graph {
    /// Creates a graph on `device` from a [`Topology`] on the host. Nothing is uploaded until the graph is used.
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

    /// Returns this graph on another device.
    #[must_use]
    pub fn to_device(&self, device: &Device) -> Self {
        if self.device() == device { self.clone() } else { Self::new(self.topology().clone(), device) }
    }

    /// The device that the graph is on, with autodiff turned off.
    pub fn device(&self) -> &Device {
        &self.0.device
    }

    /// The graph's connectivity, on the host.
    pub fn topology(&self) -> &Topology {
        &self.0.topology
    }

    /// The kind of graph (homogeneous, bipartite or a sampled block), with its node counts.
    pub fn nodes(&self) -> Nodes {
        self.topology().nodes()
    }

    /// The number of source nodes. This is the number of all nodes, unless the graph is bipartite.
    pub fn num_sources(&self) -> usize {
        self.topology().num_sources()
    }

    /// The number of target nodes, which is the number of rows in a layer's output.
    pub fn num_targets(&self) -> usize {
        self.topology().num_targets()
    }

    /// The number of edges.
    pub fn num_edges(&self) -> usize {
        self.topology().num_edges()
    }

    /// The number of graphs in a [batch](Self::batch), including empty ones. It is 1 for a graph that is not a batch.
    pub fn num_graphs(&self) -> usize {
        self.topology().num_graphs()
    }

    /// The source node of each edge, like row 0 of PyTorch Geometric's `edge_index`.
    pub fn sources(&self) -> &Index {
        self.ends(End::Source)
    }

    /// The target node of each edge, like row 1 of PyTorch Geometric's `edge_index`.
    pub fn targets(&self) -> &Index {
        self.ends(End::Target)
    }

    /// For each target node, the index of its graph within the batch, like PyTorch Geometric's `batch` vector.
    pub fn membership(&self) -> &Index {
        self.0.membership.get_or_init(|| {
            // In the bundle, the membership comes after the two adjacencies.
            let packed = Some((self.0.structure.clone(), 2));
            Index::packed_in(packed, self.topology().membership(), self.device())
        })
    }

    /// The in-degree of each target node, which is its number of incoming edges.
    pub fn in_degrees(&self) -> Tensor<1, Int> {
        upload::ints(&self.topology().degrees(End::Target), self.device())
    }

    /// The out-degree of each source node, which is its number of outgoing edges.
    pub fn out_degrees(&self) -> Tensor<1, Int> {
        upload::ints(&self.topology().degrees(End::Source), self.device())
    }

    /// Attaches edge weights of shape `[edges]` or `[edges, heads]`. See [`Edges::weighted`].
    #[track_caller]
    pub fn weighted<const D: usize>(&self, weights: Tensor<D>) -> Edges {
        Edges::from(self).weighted(weights)
    }

    /// Attaches edge features of shape `[edges, features]`. See [`Edges::with_features`].
    #[track_caller]
    pub fn with_features(&self, features: Tensor<2>) -> Edges {
        Edges::from(self).with_features(features)
    }

    /// Attaches a relation (edge type) to each edge. See [`Edges::with_relations`].
    #[track_caller]
    pub fn with_relations(&self, relations: &Index) -> Edges {
        Edges::from(self).with_relations(relations)
    }

    /// Sorts and uploads the edges immediately, so that the first training step does not have to. This includes the
    /// permutations through which kernels read per-edge values.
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

    /// The CSR adjacency whose rows are the nodes at the endpoint `rows`.
    pub(crate) fn adjacency(&self, rows: End) -> Adjacency {
        let upload = || {
            (self.0.structure.adjacency(rows as usize))
                .unwrap_or_else(|| upload::adjacency(self.topology().adjacency(rows), self.device()))
        };
        self.0.adjacency[rows as usize].get_or_init(upload).clone()
    }

    /// The edge id at each position of `adjacency(rows)`, or `None` if the edges were given in that order.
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

    /// A cached matrix whose values depend only on the edges and on `name`. It is computed and uploaded once.
    pub(crate) fn constant(
        &self,
        name: Constant,
        (dims, dtype): ([usize; 2], DType),
        values: impl FnOnce() -> Vec<f64>,
    ) -> Tensor<2> {
        let upload = || upload::floats(values(), dims, self.device(), dtype);
        self.0.constants.get_or((name, dtype), upload)
    }

    /// `of_degree` of each target's in-degree, as `[targets, 1]`. `name` identifies the function in the cache.
    pub(crate) fn of_degrees(&self, name: Constant, dtype: DType, of_degree: fn(f64) -> f64) -> Tensor<2> {
        self.constant(name, ([self.num_targets(), 1], dtype), || {
            let degrees = self.topology().degrees(End::Target).into_iter();
            degrees.map(|degree| of_degree(degree.into())).collect()
        })
    }

    /// `1 / max(1, in-degree)` as `[targets, 1]`, which turns sum aggregation into mean aggregation.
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
