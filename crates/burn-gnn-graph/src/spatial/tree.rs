//! A balanced k-d tree whose searches break ties by id.
//!
//! The k-d tree crates that take their dimension at run time break ties by the shape of the tree, so a reproducible
//! answer would have to list every coincident point. Here each branch stores its smallest id, and is skipped if it can
//! only lose the tie.

use std::{collections::BinaryHeap, ops::Range};

const LEAF_POINTS: usize = 24;
/// Smaller branches are not worth handing to another thread.
const PARALLEL_POINTS: usize = 4096;

pub(super) struct Tree {
    /// The nodes in the order of the leaves, and their coordinates.
    nodes: Vec<u32>,
    points: Vec<f64>,
    root: Branch,
}

struct Branch {
    slots: Range<usize>,
    /// The corners of the bounding box.
    low: Vec<f64>,
    high: Vec<f64>,
    least_node: u32,
    children: Option<Box<[Branch; 2]>>,
}

/// A query point, together with the periodic image of the tree that is being searched.
pub(super) struct Probe<'a> {
    pub centre: &'a [f64],
    pub translation: &'a [f64],
    pub image: u32,
    /// The centre's own node, in the home image.
    pub skipped: Option<u32>,
}

/// A neighbour. The order of the fields is the order of preference.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Hit {
    /// The bits of the squared distance, which sort as it does because it is not negative.
    squared: u64,
    pub node: u32,
    pub image: u32,
}

/// The best hits so far.
pub(super) struct Nearest {
    hits: BinaryHeap<Hit>,
    limit: usize,
    reach: f64,
}

impl Nearest {
    pub fn new(limit: usize, radius: f64) -> Self {
        Self { hits: BinaryHeap::with_capacity(limit.min(64)), limit, reach: reach(radius) }
    }

    pub fn is_full(&self) -> bool {
        self.hits.len() == self.limit
    }

    pub fn into_sorted(self) -> Vec<Hit> {
        let mut hits = self.hits.into_vec();
        hits.sort_unstable();
        hits
    }

    fn admits(&self, hit: Hit) -> bool {
        if self.is_full() {
            self.hits.peek().is_some_and(|worst| hit < *worst)
        } else {
            f64::from_bits(hit.squared) <= self.reach
        }
    }

    fn offer(&mut self, hit: Hit) {
        if self.admits(hit) {
            if self.is_full() {
                self.hits.pop();
            }
            self.hits.push(hit);
        }
    }
}

/// The largest squared distance that is strictly within a radius.
fn reach(radius: f64) -> f64 {
    if radius.is_finite() { (radius * radius).next_down().max(0.0) } else { radius }
}

impl Tree {
    /// A tree over these rows of `positions`.
    pub fn new(nodes: &[u32], positions: &[f64], dims: usize) -> Self {
        let mut nodes = nodes.to_vec();
        let root = Branch::new(&mut nodes, 0, positions, dims);
        let mut points = Vec::with_capacity(nodes.len() * dims);
        for &node in &nodes {
            points.extend_from_slice(&positions[node as usize * dims..][..dims]);
        }
        Self { nodes, points, root }
    }

    pub fn num_nodes(&self) -> usize {
        self.nodes.len()
    }

    pub fn search(&self, probe: &Probe<'_>, nearest: &mut Nearest) {
        if nearest.admits(probe.best_in(&self.root)) {
            self.search_in(&self.root, probe, nearest);
        }
    }

    /// The number of nodes within a radius, the skipped one included.
    pub fn count(&self, probe: &Probe<'_>, radius: f64) -> usize {
        self.count_in(&self.root, probe, reach(radius))
    }

    fn search_in(&self, branch: &Branch, probe: &Probe<'_>, nearest: &mut Nearest) {
        let Some([left, right]) = branch.children.as_deref() else {
            for slot in branch.slots.clone() {
                let node = self.nodes[slot];
                if probe.skipped != Some(node) {
                    nearest.offer(probe.hit(self.distance(slot, probe), node));
                }
            }
            return;
        };
        let mut children = [left, right].map(|child| (probe.best_in(child), child));
        if children[1].0 < children[0].0 {
            children.swap(0, 1);
        }
        for (best, child) in children {
            if nearest.admits(best) {
                self.search_in(child, probe, nearest);
            }
        }
    }

    fn count_in(&self, branch: &Branch, probe: &Probe<'_>, reach: f64) -> usize {
        if probe.gap(branch) > reach {
            return 0;
        }
        if probe.farthest(branch) <= reach {
            return branch.slots.len();
        }
        match branch.children.as_deref() {
            Some([left, right]) => self.count_in(left, probe, reach) + self.count_in(right, probe, reach),
            None => (branch.slots.clone()).filter(|&slot| self.distance(slot, probe) <= reach).count(),
        }
    }

    fn distance(&self, slot: usize, probe: &Probe<'_>) -> f64 {
        let dims = probe.centre.len();
        let point = &self.points[slot * dims..][..dims];
        squared_length(dims, |axis| probe.along(axis, point))
    }
}

impl Branch {
    fn new(nodes: &mut [u32], start: usize, positions: &[f64], dims: usize) -> Self {
        let point = |node: u32| &positions[node as usize * dims..][..dims];
        let (mut low, mut high) = (vec![f64::INFINITY; dims], vec![f64::NEG_INFINITY; dims]);
        for &node in nodes.iter() {
            for ((low, high), &value) in low.iter_mut().zip(&mut high).zip(point(node)) {
                *low = value.min(*low);
                *high = value.max(*high);
            }
        }
        let (count, least_node) = (nodes.len(), nodes.iter().copied().min().unwrap_or(0));
        let mut children = None;
        if count > LEAF_POINTS {
            let width = |axis: usize| high[axis] - low[axis];
            let widest = (0..dims).max_by(|&a, &b| width(a).total_cmp(&width(b)));
            let (axis, half) = (widest.unwrap_or(0), count / 2);
            nodes.select_nth_unstable_by(half, |&a, &b| point(a)[axis].total_cmp(&point(b)[axis]).then(a.cmp(&b)));
            let (left, right) = nodes.split_at_mut(half);
            let build = |nodes: &mut [u32], start: usize| Self::new(nodes, start, positions, dims);
            let (left, right) = if count > PARALLEL_POINTS {
                rayon::join(|| build(left, start), || build(right, start + half))
            } else {
                (build(left, start), build(right, start + half))
            };
            children = Some(Box::new([left, right]));
        }
        Self { slots: start..start + count, low, high, least_node, children }
    }
}

impl Probe<'_> {
    /// One coordinate of the displacement from the centre to a point. With this order of operations both directions of
    /// an edge round alike, so a radius graph is symmetric.
    #[inline(always)]
    fn along(&self, axis: usize, point: &[f64]) -> f64 {
        (point[axis] - self.centre[axis]) + self.translation[axis]
    }

    fn hit(&self, squared: f64, node: u32) -> Hit {
        Hit { squared: squared.to_bits(), node, image: self.image }
    }

    /// No hit in the branch is better than this.
    fn best_in(&self, branch: &Branch) -> Hit {
        self.hit(self.gap(branch), branch.least_node)
    }

    fn gap(&self, branch: &Branch) -> f64 {
        squared_length(self.centre.len(), |axis| {
            let below = self.along(axis, &branch.low);
            below.max(-self.along(axis, &branch.high)).max(0.0)
        })
    }

    fn farthest(&self, branch: &Branch) -> f64 {
        squared_length(self.centre.len(), |axis| {
            let above = self.along(axis, &branch.high);
            above.max(-self.along(axis, &branch.low))
        })
    }
}

/// Distances to points and to boxes are summed in the same order, so rounding never puts a point outside its box's
/// bounds. The lanes let high-dimensional points use SIMD instructions.
#[inline(always)]
fn squared_length(dims: usize, part: impl Fn(usize) -> f64) -> f64 {
    const LANES: usize = 4;
    let square = |axis: usize| {
        let value = part(axis);
        value * value
    };
    let (mut lanes, blocks) = ([0.0_f64; LANES], dims / LANES);
    for block in 0..blocks {
        for (lane, sum) in lanes.iter_mut().enumerate() {
            *sum += square(block * LANES + lane);
        }
    }
    let sum = (lanes[0] + lanes[1]) + (lanes[2] + lanes[3]);
    (blocks * LANES..dims).fold(sum, |sum, axis| sum + square(axis))
}
