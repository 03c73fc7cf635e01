//! How edges are cut into chunks for a message closure, and where each chunk's rows come from and go.
//!
//! A graph keeps its plans, and each part of a plan is built and uploaded when it is first used. So
//! from the second step on, a sweep sorts and uploads nothing.

use std::{
    ops::Range,
    sync::{Arc, OnceLock},
};

use burn::tensor::Device;

use super::{
    End, Graph, Ids, Index, Topology,
    upload::{self, Adjacency, Words},
};

const IN_RANGE: &str = "the ids are the graph's own";

/// Which edges share a chunk.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Order {
    /// Consecutive ones, each with a row of its own in the result.
    AsGiven,
    /// Those of whole targets. Only a target with more edges than a chunk is split.
    ByTarget,
}

pub(crate) struct Plan {
    pub chunks: Vec<Chunk>,
    /// The rows of the result: the edges, or the targets and then the later pieces of hubs.
    pub rows: usize,
    /// The target of each row, if any hub is split.
    pub hubs: Option<Index>,
}

pub(crate) struct Chunk {
    topology: Topology,
    device: Device,
    order: Order,
    /// Among the edges in that order.
    positions: Range<usize>,
    edges: OnceLock<Index>,
    /// The row of the result, if this is a piece of a hub after its first.
    piece_row: Option<Index>,
    ends: [OnceLock<Index>; 2],
    /// Each target once, and each edge's place among those.
    targets: OnceLock<[Index; 2]>,
    sources: OnceLock<(Words, Adjacency)>,
}

impl Graph {
    /// The chunks of at most `most` edges.
    pub(crate) fn chunks(&self, order: Order, most: usize) -> Arc<Plan> {
        // Sizes are rounded down to three times a power of two, so that layers of similar widths
        // share a plan.
        let size = (most / 3).checked_ilog2().map_or(most, |power| 3 << power);
        let size = if most >= self.num_edges() {
            self.num_edges()
        } else {
            size
        };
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
        Self {
            chunks: pieces(0..rows, size).map(chunk).collect(),
            rows,
            hubs: None,
        }
    }

    fn by_target(topology: &Topology, size: usize, device: &Device) -> Self {
        let incoming = topology.ends(End::Target).groups().view();
        // Each is a range of the sorted edges, and for a later piece of a hub its row.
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
            piece_row: piece_row.map(|row| Index::new(rows, [row], device).expect(IN_RANGE)),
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
    whole
        .clone()
        .step_by(size)
        .map(move |start| start..whole.end.min(start + size))
}

impl Chunk {
    fn new(topology: &Topology, order: Order, positions: Range<usize>, device: &Device) -> Self {
        Self {
            positions,
            device: device.clone(),
            edges: OnceLock::new(),
            topology: topology.clone(),
            order,
            piece_row: None,
            ends: Default::default(),
            targets: OnceLock::new(),
            sources: OnceLock::new(),
        }
    }

    pub fn num_edges(&self) -> usize {
        self.positions.len()
    }

    /// The edges' ids in the graph.
    pub fn edges(&self) -> Index {
        self.kept_off_the_cpu(&self.edges, || self.edge_ids())
    }

    /// The node at one end of each edge.
    pub fn ends(&self, end: End) -> Index {
        self.kept_off_the_cpu(&self.ends[end as usize], || self.pick_ends(end))
    }

    /// The CPU uploads nothing, and finds these ids in far less time than the rows that they name.
    fn kept_off_the_cpu(&self, kept: &OnceLock<Index>, ids: impl FnOnce() -> Ids) -> Index {
        let index = || Index::from_ids(ids(), &self.device);
        if self.device == Device::flex() {
            return index();
        }
        kept.get_or_init(index).clone()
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

    /// The place of each edge's target among the chunk's targets.
    pub fn target_groups(&self) -> &Index {
        &self.compact_targets()[1]
    }

    /// The rows of the plan's result that this chunk makes.
    pub fn result_rows(&self) -> Index {
        match (self.order, &self.piece_row) {
            (Order::AsGiven, _) => self.edges(),
            (Order::ByTarget, Some(row)) => row.clone(),
            (Order::ByTarget, None) => self.compact_targets()[0].clone(),
        }
    }

    /// Each node at one end once, and the chunk's rows of each. Adding into those nodes then costs
    /// nothing for the graph's others.
    pub fn rows_by_node(&self, end: End) -> (Words, Adjacency) {
        if end == End::Target {
            let [distinct, places] = self.compact_targets();
            return (distinct.words(), places.groups());
        }
        let upload = || {
            let ([distinct, places], device) = (self.pick_ends(end).compacted(), &self.device);
            (
                upload::words(distinct, device),
                upload::adjacency(places.groups(), device),
            )
        };
        self.sources.get_or_init(upload).clone()
    }

    fn compact_targets(&self) -> &[Index; 2] {
        self.targets.get_or_init(|| {
            let targets = self.pick_ends(End::Target);
            (targets.compacted()).map(|ids| Index::from_ids(ids, &self.device))
        })
    }
}
