//! Return probabilities of random walks, for the random-walk positional encoding.

use rayon::prelude::*;

use crate::{CsrView, End, GraphError, Topology};

/// The minimum number of nodes in a parallel task, since each task allocates its own vectors.
const TASK_NODES: usize = 64;

impl Topology {
    /// The diagonals of the first `steps` powers of the transition matrix, as `[nodes, steps]`.
    ///
    /// The transition probability of an edge is one over its source's out-degree, capped at 1. With `weights`, the
    /// out-degree is the sum of the weights of the outgoing edges.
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
    /// For each node, the probability of taking any one of its outgoing edges.
    chances: Vec<f64>,
    outgoing: CsrView<'a>,
    incoming: CsrView<'a>,
}

impl Walk<'_> {
    /// Computes the return probabilities of `start` by meeting in the middle: it alternates between a step forwards
    /// from the node and a step backwards into it. That visits only the nodes within half the number of steps.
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

/// A non-negative value for each node, with a list of the non-zero ones, so that a walk costs nothing for the nodes
/// that it does not reach.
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
