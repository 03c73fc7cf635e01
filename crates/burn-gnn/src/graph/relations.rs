//! What follows from the relation of each edge, built on first use.

use std::{
    ops::Deref,
    sync::{Arc, OnceLock},
};

use burn::tensor::{DType, Device, Tensor};
use burn_gnn_graph::{self as host, Pairs};
use burn_gnn_kernels::gpu_chunk_bytes;

use super::{
    End, Graph, Ids, Index, Nodes,
    cache::Cache,
    upload::{self, Adjacency, Words},
};

/// The pairs in one chunk on the CPU, where their rows then stay in cache.
const CPU_CHUNK: usize = 3 << 10;
/// Rows up to this width share one plan on a GPU.
const USUAL_WIDTH: usize = 256;

/// A graph whose edges have relations.
pub(crate) struct Relations {
    pub graph: Graph,
    derived: Arc<Derived>,
}

impl Deref for Relations {
    type Target = Derived;

    fn deref(&self) -> &Derived {
        &self.derived
    }
}

/// Equal to its own clones, which is quicker to tell than equal ids.
pub(super) struct Key(Index);

impl PartialEq for Key {
    fn eq(&self, other: &Self) -> bool {
        self.0.is(&other.0)
    }
}

/// The part of [`Relations`] that the graph keeps, and which therefore does not hold the graph.
pub(crate) struct Derived {
    pub ids: Index,
    /// The relations that have edges, and at least one. Operations take matrices only for these.
    pub present: Index,
    /// Each edge's place in `present`.
    compact: Ids,
    /// By the pairs' end, whether they send to the edges, and the size of a chunk.
    plans: Cache<(End, bool, usize), Arc<Plan>>,
    cells: [OnceLock<Index>; 2],
    target_pairs: OnceLock<Index>,
    lookup: OnceLock<Graph>,
    shares: Cache<DType, Tensor<2>>,
}

/// [`Pairs`] on the device.
pub(crate) struct Plan {
    pub chunks: Vec<Chunk>,
    pub places: Index,
    /// The end of the edges that the pairs are at.
    pub end: End,
    /// The rows that are sent from, and those that are sent to.
    pub rows: [usize; 2],
}

pub(crate) struct Chunk {
    pub relations: Index,
    pub segments: Index,
    pub sources: Link,
    pub targets: Link,
}

pub(crate) struct Link {
    pub by_pair: Adjacency,
    pub nodes: Words,
    pub by_node: Adjacency,
    /// The edge at each position of the two, if this link runs along the edges.
    pub edges: Option<[Words; 2]>,
}

fn own_index(bound: usize, ids: impl IntoIterator<Item = usize>, device: &Device) -> Index {
    Index::new(bound, ids, device).unwrap_or_else(|error| panic!("relations times nodes: {error}"))
}

impl Derived {
    fn new(ids: &Index) -> Self {
        let (counts, device) = (ids.ids().counts(), ids.device());
        let mut present: Vec<usize> = (0..counts.len()).filter(|&relation| counts[relation] > 0).collect();
        if present.is_empty() {
            present.extend(0..counts.len().min(1));
        }
        let mut places = vec![0; counts.len()];
        for (place, &relation) in present.iter().enumerate() {
            places[relation] = place;
        }
        let compact = ids.as_slice().iter().map(|&relation| places[relation as usize]);
        Self {
            ids: ids.clone(),
            compact: own_index(present.len(), compact, device).ids().clone(),
            present: own_index(counts.len(), present, device),
            plans: Default::default(),
            cells: Default::default(),
            target_pairs: OnceLock::new(),
            lookup: OnceLock::new(),
            shares: Cache::default(),
        }
    }
}

impl Relations {
    pub fn new(graph: &Graph, ids: &Index) -> Self {
        let derive = || Arc::new(Derived::new(ids));
        Self { graph: graph.clone(), derived: graph.0.relations.get_or(Key(ids.clone()), derive) }
    }

    /// From sources to targets, through the pairs that suit this many weights per edge, in chunks
    /// that suit rows of this width.
    pub fn plan(&self, heads: usize, width: usize) -> Arc<Plan> {
        // Heads divide the transformed features, so those must exist before the edges are crossed.
        let is_by_target = heads == 1 && self.graph.num_targets() < self.graph.num_sources();
        let end = if is_by_target { End::Target } else { End::Source };
        let ends = |end| self.graph.topology().ends(end);
        let size = self.chunk_size(width);
        let upload = || self.upload(end, [ends(end), ends(end.other())], size);
        self.plans.get_or((end, false, size), upload)
    }

    /// From the node at one end of each edge to the edge itself.
    pub fn plan_to_edges(&self, end: End, width: usize) -> Arc<Plan> {
        let size = self.chunk_size(width);
        self.plans.get_or((end, true, size), || {
            let edges = own_index(self.ids.len(), 0..self.ids.len(), self.graph.device());
            self.upload(End::Source, [self.graph.topology().ends(end), edges.ids()], size)
        })
    }

    fn chunk_size(&self, width: usize) -> usize {
        // Backward holds three rows of f32 for each pair.
        let bytes = 3 * size_of::<f32>() * width.next_power_of_two().max(USUAL_WIDTH);
        match self.graph.device() {
            device if *device == Device::flex() => CPU_CHUNK,
            device => (gpu_chunk_bytes(device) / bytes).max(1),
        }
    }

    fn upload(&self, end: End, [nodes, others]: [&Ids; 2], size: usize) -> Arc<Plan> {
        let device = self.graph.device();
        let Pairs { chunks, places } = Pairs::new(&self.compact, nodes, others, size);
        let link = |link: host::Link, edges: Option<[Ids; 2]>| Link {
            by_pair: upload::adjacency(&link.by_pair, device),
            nodes: upload::words(link.nodes, device),
            by_node: upload::adjacency(&link.by_node, device),
            edges: edges.map(|edges| edges.map(|ids| upload::words(ids, device))),
        };
        let chunk = |chunk: host::PairChunk| {
            let [sources, targets] = sources_first(end, [link(chunk.own, None), link(chunk.other, Some(chunk.edges))]);
            let [relations, segments] = [chunk.relations, chunk.segments].map(|ids| Index::from_ids(ids, device));
            Chunk { relations, segments, sources, targets }
        };
        Arc::new(Plan {
            chunks: chunks.into_iter().map(chunk).collect(),
            places: Index::from_ids(places, device),
            end,
            rows: sources_first(end, [nodes.bound(), others.bound()]),
        })
    }

    /// Each edge's row in a table that has, for each node at one end, a row per present relation.
    pub fn cells(&self, end: End) -> &Index {
        self.cells[end as usize].get_or_init(|| {
            let (nodes, width) = (self.graph.topology().ends(end), self.present.len());
            let pairs = nodes.as_slice().iter().zip(self.compact.as_slice());
            let cells = pairs.map(|(&node, &relation)| node as usize * width + relation as usize);
            own_index(nodes.bound() * width, cells, self.graph.device())
        })
    }

    /// The edges grouped by their relation and target.
    pub fn target_pairs(&self) -> &Index {
        self.target_pairs.get_or_init(|| {
            let numbers = Pairs::numbers(&self.compact, self.graph.topology().ends(End::Target));
            Index::from_ids(numbers, self.graph.device())
        })
    }

    /// `[edges, 1]`: the weights that turn a sum into a mean within each relation.
    pub fn shares(&self, dtype: DType) -> Tensor<2> {
        self.shares.get_or(dtype, || {
            let (pairs, device) = (self.target_pairs(), self.graph.device());
            let counts = pairs.ids().counts();
            let shares = pairs.as_slice().iter().map(|&pair| f64::from(counts[pair as usize]).recip());
            upload::floats(shares.collect(), [self.ids.len(), 1], device, dtype)
        })
    }

    /// The same edges, from the rows of a table that has each source once for each relation.
    pub fn lookup(&self) -> &Graph {
        self.lookup.get_or_init(|| {
            let (graph, count) = (&self.graph, self.graph.num_sources());
            let nodes = Nodes::Bipartite { sources: self.ids.bound() * count, targets: graph.num_targets() };
            let edges = graph.topology().edges().zip(self.ids.as_slice());
            let edges = edges
                .map(|((source, target), &relation)| (relation as usize * count + source as usize, target as usize));
            Graph::from_edges(nodes, edges, graph.device())
                .unwrap_or_else(|error| panic!("relations times nodes: {error}"))
        })
    }
}

/// Orders what belongs to the pairs' own end and to the other as sources and targets.
fn sources_first<T>(end: End, [own, other]: [T; 2]) -> [T; 2] {
    if end == End::Source { [own, other] } else { [other, own] }
}
