//! Plans that split the edges into chunks for a message closure. A plan says which input rows each chunk reads, and
//! which output rows it writes.
//!
//! A graph caches its plans, and each part of a plan is built and uploaded on first use. From the second training step
//! on, a pass over the chunks therefore sorts and uploads nothing.

use std::{
    ops::Range,
    sync::{Arc, OnceLock},
};

use burn::tensor::Device;
use burn_gnn_graph::Csr;

use super::{
    End, Graph, Ids, Index, Topology,
    upload::{self, Adjacency, Words},
};

const IN_RANGE: &str = "the ids are the graph's own";

/// Which edges share a chunk.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Order {
    /// Consecutive edges. The result has a row for each edge.
    AsGiven,
    /// All incoming edges of some targets. Only a hub, which is a target with more edges than fit in a chunk, is split
    /// into pieces.
    ByTarget,
}

pub(crate) struct Plan {
    pub chunks: Vec<Chunk>,
    /// The number of rows in the result. There is one per edge, or else one per target followed by one for each piece
    /// of a hub after its first.
    pub rows: usize,
    /// The target that each row of the result belongs to. `None` if no hub is split.
    pub hubs: Option<Index>,
}

pub(crate) struct Chunk {
    topology: Topology,
    device: Device,
    order: Order,
    /// The chunk's range within the edges, when they are arranged in `order`.
    positions: Range<usize>,
    /// If the chunk is a piece of a hub other than the first: its row in the result, and the result's number of rows.
    piece_row: Option<(usize, usize)>,
    /// The chunk's distinct targets, and for each edge the position of its target among them.
    targets: OnceLock<[Ids; 2]>,
    /// The chunk's distinct sources, and the edges of each.
    sources: OnceLock<(Ids, Csr)>,
    /// The cached device copies, or `None` on the CPU. There an index takes far less time to build than its rows take
    /// to process, and chunks are so small that the copies would be a large share of a plan's memory.
    uploaded: Option<Box<Uploaded>>,
}

#[derive(Default)]
struct Uploaded {
    edges: OnceLock<Index>,
    ends: [OnceLock<Index>; 2],
    piece_row: OnceLock<Index>,
    targets: OnceLock<[Index; 2]>,
    sources: OnceLock<(Words, Adjacency)>,
}

impl Graph {
    /// The plan whose chunks have at most `most` edges each.
    pub(crate) fn chunks(&self, order: Order, most: usize) -> Arc<Plan> {
        // Sizes are rounded down to three times a power of two, so that layers of similar widths
        // share a plan.
        let size = (most / 3).checked_ilog2().map_or(most, |power| 3 << power);
        let size = if most >= self.num_edges() { self.num_edges() } else { size };
        let size = size.max(1);
        self.0.plans.get_or((order, size), || {
            Arc::new(match order {
                Order::AsGiven => Plan::as_given(self.topology(), size, self.device()),
                Order::ByTarget => Plan::by_target(self.topology(), size, self.device()),
            })
        })
    }
}

impl Plan {
    fn as_given(topology: &Topology, size: usize, device: &Device) -> Self {
        let rows = topology.num_edges();
        let chunk = |positions| Chunk::new(topology, Order::AsGiven, positions, device);
        Self { chunks: pieces(0..rows, size).map(chunk).collect(), rows, hubs: None }
    }

    fn by_target(topology: &Topology, size: usize, device: &Device) -> Self {
        let incoming = topology.ends(End::Target).groups().view();
        // A span is a range of the edges sorted by target. A later piece of a hub also has its row in the result.
        let mut spans = Vec::<(Range<usize>, Option<usize>)>::new();
        let mut hubs = Vec::new();
        for target in 0..incoming.rows() {
            for (number, positions) in pieces(incoming.row(target), size).enumerate() {
                match spans.last_mut() {
                    _ if number > 0 => {
                        spans.push((positions, Some(incoming.rows() + hubs.len())));
                        hubs.push(target);
                    }
                    Some((open, None)) if open.len() + positions.len() <= size => {
                        open.end = positions.end;
                    }
                    _ => spans.push((positions, None)),
                }
            }
        }
        let rows = incoming.rows() + hubs.len();
        let chunk = |(positions, piece_row): (Range<usize>, Option<usize>)| Chunk {
            piece_row: piece_row.map(|row| (row, rows)),
            ..Chunk::new(topology, Order::ByTarget, positions, device)
        };
        Self {
            chunks: spans.into_iter().map(chunk).collect(),
            rows,
            hubs: (!hubs.is_empty()).then(|| {
                let of_rows = (0..incoming.rows()).chain(hubs);
                Index::new(incoming.rows(), of_rows, device).expect(IN_RANGE)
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
            piece_row: None,
            targets: OnceLock::new(),
            sources: OnceLock::new(),
            uploaded: (*device != Device::flex()).then(Box::default),
        }
    }

    pub fn num_edges(&self) -> usize {
        self.positions.len()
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

    /// The rows of the plan's result that this chunk writes.
    pub fn result_rows(&self) -> Index {
        match (self.order, self.piece_row) {
            (Order::AsGiven, _) => self.edges(),
            (Order::ByTarget, Some((row, rows))) => {
                let upload = || Index::new(rows, [row], &self.device).expect(IN_RANGE);
                self.upload_once(|kept| &kept.piece_row, upload)
            }
            (Order::ByTarget, None) => {
                let [distinct, _] = self.compact_targets();
                distinct
            }
        }
    }

    /// The chunk's distinct sources or targets, and the chunk's edges grouped by them. With these, a scatter-add costs
    /// nothing for the nodes that the chunk does not touch.
    pub fn rows_by_node(&self, end: End) -> (Words, Adjacency) {
        if end == End::Target {
            let [distinct, places] = self.compact_targets();
            return (distinct.words(), places.groups());
        }
        let upload = || {
            let (distinct, edges) = self.sources.get_or_init(|| {
                let [distinct, places] = self.pick_ends(end).compacted();
                (distinct, places.groups().clone())
            });
            (upload::words(distinct.clone(), &self.device), upload::adjacency(edges, &self.device))
        };
        self.upload_once(|kept| &kept.sources, upload)
    }

    fn compact_targets(&self) -> [Index; 2] {
        let upload = || {
            let targets = (self.targets).get_or_init(|| self.pick_ends(End::Target).compacted());
            targets.clone().map(|ids| self.index(ids))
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
