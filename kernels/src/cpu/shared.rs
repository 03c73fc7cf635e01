//! Sums whose heads, or time steps, all weigh the same features.
//!
//! A run of a row's edges is then a small matrix product, which reads each feature once.

use std::ops::Range;

use burn_flex::FlexTensor;
use burn_gnn_graph::PIECE_EDGES;
use pulp::Simd;

use super::{
    dense::add_up,
    product::multiply,
    runtime::{
        blocks::{BlockKernel, Blocks},
        lanes::update,
        matrix::{Matrix, Strided},
        messages::Walk,
        real::Real,
        stored::Stored,
    },
};
use crate::{spec::SharedBackward, storage::Output};

/// With fewer heads, setting up a product costs more than it saves.
const LEAST_HEADS: usize = 4;
/// The most partial sums of the features' gradient. There are never more than heads.
const MAX_PARTS: usize = 16;

pub(super) fn suits<T: Real, E: Stored<Real = T>>(walk: &Walk<E>, x: Matrix<E>) -> bool {
    walk.heads >= LEAST_HEADS && x.width == walk.channels && !walk.skip_loops
}

/// The features at the columns of these edges, row after row.
fn features<T: Real, E: Stored<Real = T>>(walk: &Walk<E>, edges: Range<usize>, x: Matrix<E>) -> Vec<T> {
    let mut rows = vec![T::zero(); edges.len() * x.width];
    for (&column, out) in walk.csr.columns[edges].iter().zip(rows.chunks_exact_mut(x.width.max(1))) {
        E::widen_all(x.row(column as usize), out);
    }
    rows
}

/// The weights of these edges: a view if they are adjacent, and otherwise a copy in `spare`.
fn weights<'a, T: Real, E: Stored<Real = T>>(
    walk: &Walk<'a, E>,
    edges: Range<usize>,
    spare: &'a mut Vec<T>,
) -> Strided<'a, T> {
    let all = walk.weights.expect("heads come from weights");
    let Some(order) = walk.order else {
        return all.rows(edges, spare);
    };
    spare.clear();
    for &edge in &order[edges.clone()] {
        spare.extend((0..walk.heads).map(|head| all.at(edge as usize, head)));
    }
    Strided::packed(spare, [edges.len(), walk.heads])
}

/// Writes each head's weighted sum over some of a row's edges.
pub(super) fn sum<S: Simd, T: Real, E: Stored<Real = T>>(
    simd: S,
    walk: &Walk<E>,
    edges: Range<usize>,
    x: Matrix<E>,
    out: &mut [T],
) {
    let (rows, spare) = (features(walk, edges.clone(), x), &mut Vec::new());
    let rows = Strided::packed(&rows, [edges.len(), x.width]);
    multiply(simd, [weights(walk, edges, spare).transposed(), rows], out, false);
}

/// Writes the dot products of some of a row's edges, `[edges, heads]`.
pub(super) fn dots<S: Simd, T: Real, E: Stored<Real = T>>(
    simd: S,
    walk: &Walk<E>,
    edges: Range<usize>,
    own: &[E],
    x: Matrix<E>,
    out: &mut [T],
) {
    let rows = features(walk, edges.clone(), x);
    let spare = &mut Vec::new();
    let own = Strided::packed(own, [walk.heads, x.width]).widened(spare);
    multiply(simd, [Strided::packed(&rows, [edges.len(), x.width]), own.transposed()], out, false);
}

/// Walks the edges by target, as their weights were read in forward, so each part of them needs a
/// sum of its own.
pub(super) fn backward<T: Real, E: Stored<Real = T>>(
    mut kernel: SharedBackward<FlexTensor, FlexTensor>,
    output: Output,
) -> FlexTensor {
    let (walk, len) = (Walk::<E>::of(&mut kernel.by_target), output.shape[0] * output.shape[1]);
    let parts = walk.heads.clamp(1, MAX_PARTS);
    let sums =
        PartialSums { walk, grad: Matrix::of(&mut kernel.grad), part_edges: walk.csr.columns.len().div_ceil(parts) };
    add_up::<E>(&Blocks::of_size(parts, 1).build(len, &sums), output)
}

struct PartialSums<'a, E: Stored> {
    walk: Walk<'a, E>,
    grad: Matrix<'a, E>,
    part_edges: usize,
}

impl<T: Real, E: Stored<Real = T>> BlockKernel for PartialSums<'_, E> {
    type Real = T;
    type Levels = E;

    #[inline(always)]
    fn run<S: Simd>(&self, simd: S, part: Range<usize>, sums: &mut [T]) {
        let Self { walk, grad, part_edges } = self;
        let positions = part.start * part_edges..walk.csr.columns.len().min(part.end * part_edges);
        let (mut messages, mut spare, mut widened) =
            (vec![T::zero(); PIECE_EDGES * walk.channels], Vec::new(), Vec::new());
        for (row, edges) in walk.csr.runs(positions) {
            let messages = &mut messages[..edges.len() * walk.channels];
            let own = Strided::packed(grad.row(row), [walk.heads, walk.channels]).widened(&mut widened);
            multiply(simd, [weights(walk, edges.clone(), &mut spare), own], messages, false);
            for (&column, message) in walk.csr.columns[edges].iter().zip(messages.chunks_exact(walk.channels)) {
                let sum = &mut sums[column as usize * walk.channels..][..walk.channels];
                update(
                    simd,
                    sum,
                    [message],
                    #[inline(always)]
                    |sum, [message]| sum + message,
                );
            }
        }
    }
}
