//! Plans that split the edges into chunks for a message closure. A plan says which input rows each chunk reads, and
//! which output rows it writes.
//!
//! A graph caches its plans, and each part of a plan is built and uploaded on first use. From the second training step
//! on, a pass over the chunks on a GPU therefore sorts and uploads nothing.

use std::{
    ops::Range,
    sync::{Arc, OnceLock},
};

use burn::tensor::Device;

use super::{
    End, Graph, Ids, Index, Topology,
    cache::Cache,
    relations::Key,
    upload::{self, Adjacency, Words},
};

const IN_RANGE: &str = "the ids are the graph's own";

/// Which edges share a chunk.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Order {
    /// Consecutive edges.
    AsGiven,
    /// All incoming edges of some targets. Only a hub, which is a target with more edges than fit in a chunk, is split
    /// into pieces.
    ByTarget,
}

/// Where the result of a piece of a hub goes.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Pieces {
    /// It is added to the row of its target.
    Added,
    /// It has two rows of its own, to be merged later. After the rows of the targets come the results of all pieces,
    /// and then their merge weights.
    Kept,
}

pub(crate) struct Plan {
    pub chunks: Vec<Chunk>,
    /// `None` if no hub is split.
    pub hubs: Option<Hubs>,
}

/// The targets whose edges span several chunks.
#[derive(Clone)]
pub(crate) struct Hubs {
    /// The node id of each hub.
    pub targets: Index,
    /// For each piece, the position of its hub in `targets`.
    pub of_pieces: Index,
}

/// A chunk's place among the pieces of all hubs.
#[derive(Clone, Copy)]
struct Piece {
    number: usize,
    count: usize,
}

pub(crate) struct Chunk {
    topology: Topology,
    device: Device,
    order: Order,
    /// The chunk's range within the edges, when they are arranged in `order`.
    positions: Range<usize>,
    piece: Option<Piece>,
    /// The chunk's distinct targets, which take far less memory than its edges.
    targets: OnceLock<Ids>,
    /// The cached device copies, or `None` on the CPU. There an index takes far less time to build than its rows take
    /// to process, and chunks are so small that the copies would be a large share of a plan's memory.
    uploaded: Option<Box<Uploaded>>,
}

#[derive(Default)]
struct Uploaded {
    edges: OnceLock<Index>,
    ends: [OnceLock<Index>; 2],
    piece_rows: OnceLock<Index>,
    targets: OnceLock<[Index; 2]>,
    sources: OnceLock<(Words, Adjacency)>,
    relations: Cache<Key, Index, 2>,
}

/// Rounds the size of a chunk down to three times a power of two, so that layers of similar widths share a plan.
pub(crate) fn rounded_size(edges: usize) -> usize {
    (edges / 3).checked_ilog2().map_or(edges, |power| 3 << power)
}

impl Graph {
    /// The plan whose chunks have at most `most` edges each.
    pub(crate) fn chunks(&self, order: Order, most: usize) -> Arc<Plan> {
        let size = if most >= self.num_edges() { self.num_edges() } else { rounded_size(most) }.max(1);
        self.0.plans.get_or((order, size), || {
            Arc::new(match order {
                Order::AsGiven => Plan::as_given(self.topology(), size, self.device()),
                Order::ByTarget => Plan::by_target(self.topology(), size, self.device()),
            })
        })
    }

    /// A chunk of the first `count` edges, which belongs to no plan.
    pub(crate) fn first_edges(&self, count: usize) -> Chunk {
        Chunk::new(self.topology(), Order::AsGiven, 0..count, self.device())
    }
}

impl Plan {
    /// The number of rows that a result has after those of the targets.
    pub fn extra_rows(&self, pieces: Pieces) -> usize {
        let kept = self.hubs.as_ref().filter(|_| pieces == Pieces::Kept);
        kept.map_or(0, |hubs| 2 * hubs.of_pieces.len())
    }

    fn as_given(topology: &Topology, size: usize, device: &Device) -> Self {
        let chunk = |positions| Chunk::new(topology, Order::AsGiven, positions, device);
        Self { chunks: pieces(0..topology.num_edges(), size).map(chunk).collect(), hubs: None }
    }

    fn by_target(topology: &Topology, size: usize, device: &Device) -> Self {
        let incoming = topology.ends(End::Target).groups().view();
        // A span is a range of the edges sorted by target. A piece of a hub also has its number.
        let mut spans = Vec::<(Range<usize>, Option<usize>)>::new();
        let (mut hubs, mut of_pieces) = (Vec::new(), Vec::new());
        for target in 0..incoming.rows() {
            let edges = incoming.row(target);
            match spans.last_mut() {
                _ if edges.is_empty() => {}
                _ if edges.len() > size => {
                    for positions in pieces(edges, size) {
                        spans.push((positions, Some(of_pieces.len())));
                        of_pieces.push(hubs.len());
                    }
                    hubs.push(target);
                }
                Some((open, None)) if open.len() + edges.len() <= size => open.end = edges.end,
                _ => spans.push((edges, None)),
            }
        }
        let chunk = |(positions, number): (Range<usize>, Option<usize>)| Chunk {
            piece: number.map(|number| Piece { number, count: of_pieces.len() }),
            ..Chunk::new(topology, Order::ByTarget, positions, device)
        };
        Self {
            chunks: spans.into_iter().map(chunk).collect(),
            hubs: (!hubs.is_empty()).then(|| Hubs {
                of_pieces: Index::new(hubs.len(), of_pieces, device).expect(IN_RANGE),
                targets: Index::new(incoming.rows(), hubs, device).expect(IN_RANGE),
            }),
        }
    }
}

fn pieces(whole: Range<usize>, size: usize) -> impl Iterator<Item = Range<usize>> {
    whole.clone().step_by(size).map(move |start| start..whole.end.min(start + size))
}

impl Chunk {
    fn new(topology: &Topology, order: Order, positions: Range<usize>, device: &Device) -> Self {
        Self {
            topology: topology.clone(),
            device: device.clone(),
            order,
            positions,
            piece: None,
            targets: OnceLock::new(),
            uploaded: (*device != Device::flex()).then(Box::default),
        }
    }

    pub fn num_edges(&self) -> usize {
        self.positions.len()
    }

    /// Whether the chunk holds only some of the incoming edges of one target.
    pub fn is_piece_of_hub(&self) -> bool {
        self.piece.is_some()
    }

    /// The edges' ids in the graph.
    pub fn edges(&self) -> Index {
        self.upload_once(|kept| &kept.edges, || self.index(self.edge_ids()))
    }

    /// The source or the target node of each edge.
    pub fn ends(&self, end: End) -> Index {
        let upload = || self.index(self.pick_ends(end));
        self.upload_once(|kept| &kept.ends[end as usize], upload)
    }

    /// For each edge, the position of its target among the chunk's distinct targets.
    pub fn target_groups(&self) -> Index {
        let [_, places] = self.compact_targets();
        places
    }

    /// The relation of each of the chunk's edges, given those of all edges.
    pub fn relations(&self, all: &Index) -> Index {
        let upload = || self.index(all.ids().pick(self.edge_ids().as_slice()));
        match &self.uploaded {
            Some(kept) => kept.relations.get_or(Key(all.clone()), upload),
            None => upload(),
        }
    }

    /// The rows that this chunk writes in a result for the targets.
    pub fn target_rows(&self, pieces: Pieces) -> Index {
        let Some(Piece { number, count }) = self.piece.filter(|_| pieces == Pieces::Kept) else {
            return match (self.targets.get(), &self.uploaded) {
                (Some(distinct), None) => self.index(distinct.clone()),
                _ => self.compact_targets()[0].clone(),
            };
        };
        let targets = self.topology.num_targets();
        let rows = [targets + number, targets + count + number];
        let upload = || Index::new(targets + 2 * count, rows, &self.device).expect(IN_RANGE);
        self.upload_once(|kept| &kept.piece_rows, upload)
    }

    /// The chunk's distinct sources or targets, and the chunk's edges grouped by them. With these, a scatter-add costs
    /// nothing for the nodes that the chunk does not touch.
    pub fn rows_by_node(&self, end: End) -> (Words, Adjacency) {
        if end == End::Target {
            let [distinct, places] = self.compact_targets();
            return (distinct.words(), places.groups());
        }
        let upload = || {
            let [distinct, places] = self.pick_ends(end).compacted();
            (upload::words(distinct, &self.device), upload::adjacency(places.groups(), &self.device))
        };
        self.upload_once(|kept| &kept.sources, upload)
    }

    /// The chunk's distinct targets, and for each edge the position of its target among them.
    fn compact_targets(&self) -> [Index; 2] {
        let upload = || {
            let [distinct, places] = self.pick_ends(End::Target).compacted();
            [self.targets.get_or_init(|| distinct).clone(), places].map(|ids| self.index(ids))
        };
        self.upload_once(|kept| &kept.targets, upload)
    }

    fn upload_once<T: Clone>(&self, part: impl FnOnce(&Uploaded) -> &OnceLock<T>, upload: impl FnOnce() -> T) -> T {
        match &self.uploaded {
            Some(kept) => part(kept).get_or_init(upload).clone(),
            None => upload(),
        }
    }

    fn index(&self, ids: Ids) -> Index {
        Index::from_ids(ids, &self.device)
    }

    fn edge_ids(&self) -> Ids {
        let positions = self.positions.clone();
        match self.order {
            Order::AsGiven => Ids::new(self.topology.num_edges(), positions).expect(IN_RANGE),
            Order::ByTarget => self.topology.ends(End::Target).sorted_positions(positions),
        }
    }

    fn pick_ends(&self, end: End) -> Ids {
        self.topology.ends(end).pick(self.edge_ids().as_slice())
    }
}
