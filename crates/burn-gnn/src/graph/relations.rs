//! Index structures for edges that have relations (edge types), each built on first use.
//!
//! A "pair" is a (relation, node) combination that occurs on some edge. A relational layer transforms each pair once,
//! however many edges share it.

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

/// The number of pairs in a chunk on the CPU, small enough for their rows to stay in cache.
const CPU_CHUNK: usize = 3 << 10;
/// On a GPU, all feature dimensions up to this one share a plan.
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

/// A cache key that compares indices by identity, which is faster than comparing their ids.
pub(super) struct Key(pub Index);

impl PartialEq for Key {
    fn eq(&self, other: &Self) -> bool {
        self.0.is(&other.0)
    }
}

/// The part of [`Relations`] that the graph caches. It must not hold the graph, which would be a reference cycle.
pub(crate) struct Derived {
    pub ids: Index,
    /// The relations that have edges, or relation 0 if none has. Operations take weight matrices only for these.
    pub present: Index,
    /// For each edge, the position of its relation in `present`.
    compact: Ids,
    /// Keyed by the endpoint that the pairs are at, whether the output has a row per edge, and the chunk size.
    plans: Cache<(End, bool, usize), Arc<Plan>>,
    /// A plan with pairs at both ends, if the edges were prepared.
    prepared_plan: OnceLock<Arc<Plan>>,
    end_with_fewer_pairs: OnceLock<End>,
    cells: [OnceLock<Index>; 2],
    target_pairs: OnceLock<Index>,
    lookup: OnceLock<Graph>,
    shares: Cache<DType, Tensor<2>>,
}

/// [`Pairs`] on the device.
pub(crate) struct Plan {
    pub chunks: Vec<Chunk>,
    pub places: Index,
    /// The number of input rows and the number of output rows.
    pub rows: [usize; 2],
}

pub(crate) struct Chunk {
    /// Whether the pairs' nodes are the sources or the targets of the edges.
    pub end: End,
    pub relations: Index,
    pub segments: Index,
    pub sources: Link,
    pub targets: Link,
}

pub(crate) struct Link {
    pub by_pair: Adjacency,
    pub nodes: Words,
    pub by_node: Adjacency,
    /// The edge id at each position of `by_pair` and of `by_node`. Set only on the link that follows the graph's edges,
    /// and not on the one from each pair to its own node.
    pub edges: Option<[Words; 2]>,
}

fn own_index(bound: usize, ids: impl IntoIterator<Item = usize>, device: &Device) -> Index {
    Index::new(bound, ids, device).unwrap_or_else(|error| panic!("too many (relation, node) pairs: {error}"))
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
            prepared_plan: OnceLock::new(),
            end_with_fewer_pairs: OnceLock::new(),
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

    /// Builds what a layer with one weight per edge needs.
    ///
    /// On the CPU it also searches for a plan with fewer pairs. That takes about as long as a training step, so a graph
    /// that may be used only once goes without. A GPU would need the launches of one more chunk.
    pub fn prepare(&self) {
        if *self.graph.device() == Device::flex() {
            self.prepared_plan.get_or_init(|| {
                let source_pairs = Pairs::numbers(&self.compact, self.graph.topology().ends(End::Source));
                let pair_ends = host::cover_with_pairs(&self.compact, [&source_pairs, self.target_pairs().ids()]);
                self.upload(self.ends(), |edge| pair_ends[edge], CPU_CHUNK)
            });
        }
        self.plan(1, 0);
        self.target_pairs();
    }

    /// The plan for aggregating from sources to targets. `heads`, the number of weights per edge, affects which
    /// endpoint the pairs are at. `width`, the feature dimension, sets the chunk size.
    pub fn plan(&self, heads: usize, width: usize) -> Arc<Plan> {
        let end = match (heads, self.prepared_plan.get()) {
            (1, Some(prepared)) => return prepared.clone(),
            (1, None) => self.end_with_fewer_pairs(),
            // Per-head weights apply to the transformed features, so the transformation must come before the
            // aggregation.
            _ => End::Source,
        };
        let size = self.chunk_size(width);
        self.plans.get_or((end, false, size), || self.upload(self.ends(), |_| end, size))
    }

    fn ends(&self) -> [&Ids; 2] {
        [End::Source, End::Target].map(|end| self.graph.topology().ends(end))
    }

    /// Each pair costs a matrix product. In a knowledge graph many facts share a tail, so the targets may have far
    /// fewer pairs than the sources.
    fn end_with_fewer_pairs(&self) -> End {
        let count = |end| Pairs::count(&self.compact, self.graph.topology().ends(end));
        // A sampled block has far fewer targets, and counting would be paid for in each step.
        let is_block = self.graph.num_targets() < self.graph.num_sources();
        // With about as many, pairs at the sources were measured to be a little faster.
        let has_far_fewer = || 8 * count(End::Target) < 7 * count(End::Source);
        let choose = || if is_block || has_far_fewer() { End::Target } else { End::Source };
        *self.end_with_fewer_pairs.get_or_init(choose)
    }

    /// The plan whose output has a row per edge, computed from that edge's source or target node.
    pub fn plan_to_edges(&self, end: End, width: usize) -> Arc<Plan> {
        let size = self.chunk_size(width);
        self.plans.get_or((end, true, size), || {
            let edges = own_index(self.ids.len(), 0..self.ids.len(), self.graph.device());
            self.upload([self.graph.topology().ends(end), edges.ids()], |_| End::Source, size)
        })
    }

    fn chunk_size(&self, width: usize) -> usize {
        // The backward pass holds three f32 rows for each pair.
        let bytes = 3 * size_of::<f32>() * width.next_power_of_two().max(USUAL_WIDTH);
        match self.graph.device() {
            device if *device == Device::flex() => CPU_CHUNK,
            device => (gpu_chunk_bytes(device) / bytes).max(1),
        }
    }

    fn upload(&self, ends: [&Ids; 2], end_of: impl Fn(usize) -> End, size: usize) -> Arc<Plan> {
        let device = self.graph.device();
        let Pairs { chunks, places } = Pairs::new(&self.compact, ends, end_of, size);
        let link = |link: host::Link, edges: Option<[Ids; 2]>| Link {
            by_pair: upload::adjacency(&link.by_pair, device),
            nodes: upload::words(link.nodes, device),
            by_node: upload::adjacency(&link.by_node, device),
            edges: edges.map(|edges| edges.map(|ids| upload::words(ids, device))),
        };
        let chunk = |chunk: host::PairChunk| {
            let (end, own, other) = (chunk.end, link(chunk.own, None), link(chunk.other, Some(chunk.edges)));
            let [sources, targets] = if end == End::Source { [own, other] } else { [other, own] };
            let [relations, segments] = [chunk.relations, chunk.segments].map(|ids| Index::from_ids(ids, device));
            Chunk { end, relations, segments, sources, targets }
        };
        Arc::new(Plan {
            chunks: chunks.into_iter().map(chunk).collect(),
            places: Index::from_ids(places, device),
            rows: ends.map(Ids::bound),
        })
    }

    /// Each edge's row in a table with `nodes * present relations` rows, where the nodes are those at `end`.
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

    /// The same edges with each source replaced by `relation * sources + source`, which is its row in a table that has
    /// every source once per relation.
    pub fn lookup(&self) -> &Graph {
        self.lookup.get_or_init(|| {
            let (graph, count) = (&self.graph, self.graph.num_sources());
            let nodes = Nodes::Bipartite { sources: self.ids.bound() * count, targets: graph.num_targets() };
            let edges = graph.topology().edges().zip(self.ids.as_slice());
            let edges = edges
                .map(|((source, target), &relation)| (relation as usize * count + source as usize, target as usize));
            Graph::from_edges(nodes, edges, graph.device())
                .unwrap_or_else(|error| panic!("too many (relation, node) pairs: {error}"))
        })
    }
}
