//! Measures the memory of a step on scaled-down mini-batches, and extrapolates to the real size.

use burn::prelude::*;
use burn_gnn_data::internal::{Capacity, scale_model};

use super::{PredictError, guarded};
use crate::{
    data::{DataError, Sample},
    memory::{MemoryError, MemoryEstimate, bytes_in_use, peak_of, phase},
    ops::seeds::rehearse,
};

/// The first trial has at most about this [`bulk`].
const FIRST_TRIAL_NODES: usize = 512;
/// About this many edges take the memory of one node, since only the nodes have hidden features.
const EDGES_PER_NODE: usize = 16;
/// Trials double in size until one adds this many bytes. By then, the buffers of chunks have reached their full size, and
/// no longer pass for growth.
const CLEAR_GROWTH: f64 = (32 << 20) as f64;
/// Under a limit, the mini-batch is first built from one in this many items.
const FIRST_NTH: usize = 64;

/// The mini-batch to be measured.
pub(crate) struct Subject<'a> {
    /// Its number of items.
    pub items: usize,
    /// Its numbers of nodes and edges, if they are known. Otherwise they are taken to be proportional to the items.
    pub size: Option<[usize; 2]>,
    pub every_nth: EveryNth<'a>,
}

/// Builds a mini-batch from every n-th item of the mini-batch to be measured.
type EveryNth<'a> = &'a dyn Fn(usize) -> Result<Sample, DataError>;
/// Runs a step on a mini-batch, and drops its results.
pub(crate) type Trial<'a> = &'a dyn Fn(Sample) -> Result<(), PredictError>;

/// What a step costs on one mini-batch, and on smaller ones of the same proportions.
pub(crate) struct Cost {
    /// In ascending order. The last is for the mini-batch itself.
    points: Vec<Point>,
    nodes: usize,
    edges: usize,
    /// Whether the mini-batch is the whole graph, which fewer seeds would not make smaller.
    pub is_whole: bool,
    /// Whether the seeds are graphs.
    #[cfg_attr(not(feature = "train"), allow(dead_code))]
    pub is_of_graphs: bool,
    /// Whether the limit ended the trials while buffers of bounded size still grew, so that the estimate is too high.
    #[cfg_attr(not(feature = "train"), allow(dead_code))]
    pub is_upper_bound: bool,
    in_use: u64,
}

#[derive(Clone, Copy)]
struct Point {
    /// The size relative to the measured mini-batch.
    scale: f64,
    /// The peak of a step, with the mini-batch.
    bytes: f64,
    /// The mini-batch on the host, or zero if it is part of the data set.
    of_sample: f64,
}

impl Cost {
    /// Runs trials of growing size for a mini-batch. With a `limit`, they stop before they would exceed it.
    pub fn measure(
        device: &Device,
        limit: Option<u64>,
        Subject { items, size: known_size, every_nth: sample }: Subject,
        trial: Trial,
    ) -> Result<Self, PredictError> {
        if device.clone().without_autodiff() != Device::flex() {
            return Err(MemoryError::UnsupportedDevice.into());
        }
        let _phase = phase("memory trial");
        let (real, nth) = largest_affordable(limit, items, sample)?;
        let size = |sample: &Sample| [sample.graph().num_nodes(), sample.graph().num_edges()];
        let is_whole = real.is_whole();
        // The trials have the proportions of `real`, so its nodes and edges are scaled up alike.
        let (full, built) = match known_size {
            Some(known) if nth > 1 => (bulk(known), bulk(size(&real)).max(1)),
            _ => (items, items.div_ceil(nth)),
        };
        let [nodes, edges] = size(&real).map(|count| count * full / built);
        let is_of_graphs = real.seeds.node_set().is_none() && real.seeds.pairs().is_none();
        let room = limit.map_or(u64::MAX, |limit| limit.saturating_sub(bytes_in_use()));
        let run = |divisor: usize| -> Result<(Point, u64), PredictError> {
            let (small, of_sample) =
                peak_of(|| if is_of_graphs { sample(nth * divisor) } else { scale_model(&real, divisor) });
            let small = small?;
            let scale = (size(&small).iter().sum::<usize>() + 1) as f64 / (nodes + edges + 1) as f64;
            let (outcome, of_step) = peak_of(|| rehearse(|| guarded(|| trial(small))));
            outcome.map_err(|error| match error {
                PredictError::Model(cause) => MemoryError::ModelNotScalable(cause).into(),
                other => other,
            })?;
            if of_sample == 0 {
                return Err(MemoryError::NoAllocator.into());
            }
            let own = if is_whole { 0.0 } else { of_sample as f64 };
            Ok((Point { scale, bytes: of_step as f64 + own, of_sample: own }, of_step + of_sample))
        };

        let mut divisor = (bulk(size(&real)) / FIRST_TRIAL_NODES).next_power_of_two().max(2);
        // The first run also initialises parameters and threads.
        run(divisor)?;
        let mut points = vec![run(divisor)?.0];
        let mut is_upper_bound = false;
        while divisor > 1 && !is_upper_bound {
            divisor /= 2;
            let (point, used) = run(divisor)?;
            let growth = point.bytes - points[points.len() - 1].bytes;
            points.push(point);
            if growth >= CLEAR_GROWTH {
                break;
            }
            is_upper_bound = 2.0 * MemoryEstimate::MARGIN * used as f64 > room as f64;
        }
        points.push(extrapolate(points[points.len() - 2], points[points.len() - 1]));
        drop(real);
        Ok(Self { points, nodes, edges, is_whole, is_of_graphs, is_upper_bound, in_use: bytes_in_use() })
    }

    /// The estimate for the measured mini-batch, while a loader holds `waiting` others like it.
    #[cfg_attr(not(feature = "train"), allow(dead_code))]
    pub fn estimate(&self, optimizer: u64, waiting: usize) -> MemoryEstimate {
        let Point { bytes, of_sample, .. } = self.points[self.points.len() - 1];
        MemoryEstimate { in_use: self.in_use, optimizer, step: (bytes + waiting as f64 * of_sample) as u64 }
    }

    /// The estimate for a mini-batch of this many nodes and edges.
    pub fn estimate_for(&self, optimizer: u64, [nodes, edges]: [usize; 2]) -> MemoryEstimate {
        let scale = f64::max(nodes as f64 / self.nodes.max(1) as f64, edges as f64 / self.edges.max(1) as f64);
        let last = self.points[self.points.len() - 1];
        let above = self.points.iter().find(|point| point.scale >= scale);
        let step = above.map_or(last.bytes * scale, |point| point.bytes) as u64;
        MemoryEstimate { in_use: self.in_use, optimizer, step }
    }

    /// The bytes that `limit` leaves for a step.
    fn room(&self, limit: u64, optimizer: u64) -> f64 {
        limit.saturating_sub(self.in_use + optimizer) as f64 / MemoryEstimate::MARGIN
    }

    /// Whether the measured mini-batch fits.
    #[cfg_attr(not(feature = "train"), allow(dead_code))]
    pub fn fits(&self, limit: u64, optimizer: u64) -> bool {
        self.estimate(optimizer, 0).step as f64 <= self.room(limit, optimizer)
    }

    /// About how many of the measured mini-batch's `items` fit at once.
    pub fn items_within(&self, capacity: Capacity, items: usize) -> usize {
        if self.is_whole { items } else { (items.saturating_mul(capacity.nodes) / self.nodes.max(1)).clamp(1, items) }
    }

    /// The largest mini-batch that fits.
    pub fn capacity(&self, limit: u64, optimizer: u64) -> Capacity {
        let room = self.room(limit, optimizer);
        let scale = match self.points.iter().position(|point| point.bytes > room) {
            // Assuming that all of the cost grows errs on the safe side.
            None => room / self.points[self.points.len() - 1].bytes,
            Some(0) => 0.0,
            Some(position) => {
                let (below, above) = (self.points[position - 1], self.points[position]);
                below.scale + (above.scale - below.scale) * (room - below.bytes) / (above.bytes - below.bytes)
            }
        };
        // A mini-batch without edges says nothing about their cost, so they then count as nodes.
        let edges = if self.edges == 0 { self.nodes } else { self.edges };
        let [nodes, edges] = [self.nodes, edges].map(|count| (count as f64 * scale) as usize);
        Capacity { nodes, edges, lowers_fanouts: false }
    }
}

/// One figure for the size of a mini-batch with these numbers of nodes and edges, in nodes.
pub(crate) fn bulk([nodes, edges]: [usize; 2]) -> usize {
    nodes + edges / EDGES_PER_NODE
}

/// The bytes that training adds for a model's parameters.
#[cfg(feature = "train")]
pub(crate) fn optimizer_bytes(model: &impl Module) -> u64 {
    /// Adam's two moments, the sum of a parameter's gradients or its updated value, and its value in the best model.
    const COPIES: u64 = 4;
    // An embedding table already holds its optimiser's state, so only the best model copies it.
    let [dense, of_tables] = crate::reflect::parameters::parameter_bytes(model);
    COPIES * dense + of_tables
}

/// Builds the mini-batch, or one of every n-th item if its features alone might exceed the limit. Returns that n too.
fn largest_affordable(limit: Option<u64>, items: usize, sample: EveryNth) -> Result<(Sample, usize), DataError> {
    let Some(limit) = limit else { return Ok((sample(1)?, 1)) };
    let (room, mut nth) = (limit.saturating_sub(bytes_in_use()), FIRST_NTH.min(items.next_power_of_two()));
    loop {
        let (built, bytes) = peak_of(|| sample(nth));
        let built = built?;
        if built.is_whole() {
            return Ok((sample(1)?, 1));
        }
        // The next would be twice as large, and the trials need as much again.
        if nth == 1 || 4 * bytes > room {
            return Ok((built, nth));
        }
        nth /= 2;
    }
}

/// Continues the line through two trials to the scale of 1.
fn extrapolate(smaller: Point, larger: Point) -> Point {
    // Trials on a few graphs may have nearly the same size. All of their cost is then taken to grow.
    let is_apart = larger.scale >= 1.5 * smaller.scale;
    let smaller = if is_apart { smaller } else { Point { scale: 0.0, bytes: 0.0, of_sample: 0.0 } };
    let reach = (1.0 - larger.scale) / (larger.scale - smaller.scale);
    let continued = |smaller: f64, larger: f64| larger + (larger - smaller).max(0.0) * reach;
    Point {
        scale: 1.0,
        bytes: continued(smaller.bytes, larger.bytes),
        of_sample: continued(smaller.of_sample, larger.of_sample),
    }
}
