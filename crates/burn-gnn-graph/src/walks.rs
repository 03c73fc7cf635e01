//! The chance that a random walk is back where it began.

use rayon::prelude::*;

use crate::{CsrView, End, GraphError, Topology};

/// The fewest nodes of a parallel task, each of which allocates its own vectors.
const TASK_NODES: usize = 64;

impl Topology {
    /// The diagonals of the first `steps` powers of the transition matrix, as `[nodes, steps]`.
    ///
    /// An edge is taken with one over its source's out-degree, or over its sum of weights if there
    /// are any, and at most 1.
    #[doc(hidden)]
    pub fn return_chances(&self, steps: usize, weights: Option<&[f64]>) -> Result<Vec<f64>, GraphError> {
        let nodes = self.nodes().require_square("random_walk_encoding")?;
        let mut degrees = vec![0.0_f64; nodes];
        for (edge, &source) in self.ends(End::Source).as_slice().iter().enumerate() {
            degrees[source as usize] += weights.map_or(1.0, |weights| weights[edge]);
        }
        // Unlike `max`, `clamp` lets a NaN through.
        let chance = |degree: f64| degree.clamp(1.0, f64::INFINITY).recip();
        let walk = Walk {
            chances: degrees.into_iter().map(chance).collect(),
            outgoing: self.adjacency(End::Source).view(),
            incoming: self.adjacency(End::Target).view(),
        };
        let mut output = vec![0.0; nodes * steps];
        output.par_chunks_mut(steps.max(1)).enumerate().with_min_len(TASK_NODES).for_each_init(
            || [nodes; 3].map(SparseVector::new),
            |vectors, (node, row)| walk.fill(node as u32, row, vectors),
        );
        Ok(output)
    }
}

struct Walk<'a> {
    /// Of taking any one edge out of each node.
    chances: Vec<f64>,
    outgoing: CsrView<'a>,
    incoming: CsrView<'a>,
}

impl Walk<'_> {
    /// Walks out of the node and backwards into it by turns, and meets in the middle. That visits
    /// only the nodes within half the steps.
    fn fill(&self, start: u32, row: &mut [f64], vectors: &mut [SparseVector; 3]) {
        let [from, to, next] = vectors;
        for vector in [&mut *from, &mut *to] {
            vector.clear();
            vector.add(start, 1.0);
        }
        for (step, value) in row.iter_mut().enumerate() {
            next.clear();
            if step.is_multiple_of(2) {
                for (source, mass) in from.entries() {
                    for &target in &self.outgoing.columns[self.outgoing.row(source)] {
                        next.add(target, mass * self.chances[source]);
                    }
                }
                std::mem::swap(from, next);
            } else {
                for (target, mass) in to.entries() {
                    for &source in &self.incoming.columns[self.incoming.row(target)] {
                        next.add(source, mass * self.chances[source as usize]);
                    }
                }
                std::mem::swap(to, next);
            }
            for (node, mass) in to.entries() {
                *value += mass * from.values[node];
            }
        }
    }
}

/// A value of at least 0 for each node, with a list of those above 0, so that a walk costs
/// nothing for the nodes that it does not reach.
struct SparseVector {
    values: Vec<f64>,
    nodes: Vec<u32>,
}

impl SparseVector {
    fn new(nodes: usize) -> Self {
        Self { values: vec![0.0; nodes], nodes: Vec::new() }
    }

    fn entries(&self) -> impl Iterator<Item = (usize, f64)> {
        let nodes = self.nodes.iter();
        nodes.map(move |&node| (node as usize, self.values[node as usize]))
    }

    fn add(&mut self, node: u32, mass: f64) {
        let value = &mut self.values[node as usize];
        if *value == 0.0 && mass != 0.0 {
            self.nodes.push(node);
        }
        *value += mass;
    }

    fn clear(&mut self) {
        for node in self.nodes.drain(..) {
            self.values[node as usize] = 0.0;
        }
    }
}
