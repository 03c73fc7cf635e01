//! The gradient of a max or min, sent from each target straight to its winning sources.
//!
//! A walk by source gathers two rows for every edge, although an element of the output usually has one winner. Here one
//! walk by target finds the winners, and each element is then added to its winner's gradient. A thread owns a slab of
//! that gradient's columns and adds the targets in order, so the bits do not depend on the number of threads.

use std::ops::Range;

use burn_flex::FlexTensor;
use pulp::Simd;

use super::{Step, fold_edges};
use crate::{
    cpu::{
        runtime::{
            buffer::{Buffer, LINE_BYTES},
            level::FewLevels,
            matrix::Matrix,
            messages::Walk,
            real::Real,
            rows::{RowKernel, reduce},
            span::Span,
            table::Table,
            threads::for_each,
            tile::prefetch,
        },
        slabs::{LEAST_DEGREE, MOST_SLAB_BYTES, Slabs, write_slabs},
    },
    storage::Output,
};

/// With fewer slabs, most threads would be idle.
const LEAST_SLABS: usize = 4;
/// The elements of the output that are examined for ties, and how many of them may have one. A tie is resolved by
/// a slow search, so features with many, such as those after a ReLU, take the walk by source.
const SAMPLES: usize = 256;
const MOST_TIED_SAMPLES: usize = 2;
/// The largest degree whose edges' codes are exact in f32. See [`Winners`].
const MOST_CODED_DEGREE: usize = 1 << 22;
/// The rows whose additions wait while their places are prefetched.
const WAITING_ROWS: usize = 16;
const ROWS_AHEAD: usize = 24;

/// The edges by target, and the matrices of the forward pass and of the output's gradient.
#[derive(Clone, Copy)]
pub(super) struct ToWinners<'a, T: Real> {
    pub walk: Walk<'a, T>,
    pub x: Matrix<'a, T>,
    pub extreme: Matrix<'a, T>,
    pub grad: Matrix<'a, T>,
}

impl<T: Real> ToWinners<'_, T> {
    const SLAB_WIDTH: usize = LINE_BYTES / size_of::<T>();

    /// It depends on the operands alone, since the walk by source adds in another order.
    pub fn is_faster(&self) -> bool {
        let Self { walk, x, .. } = *self;
        walk.heads == 1
            && x.width >= LEAST_SLABS * Self::SLAB_WIDTH
            && x.rows * LINE_BYTES <= MOST_SLAB_BYTES
            && walk.csr.columns.len() >= LEAST_DEGREE * x.rows.max(walk.csr.rows()).max(1)
            && self.tied_samples() <= MOST_TIED_SAMPLES
    }

    /// Rows are sampled by their degree, which is what a tie costs.
    fn tied_samples(&self) -> usize {
        let csr = self.walk.csr;
        let row_of = |sample: usize| {
            let position = (sample as u64 * csr.columns.len() as u64 / SAMPLES as u64) as u32;
            csr.offsets.partition_point(|&offset| offset <= position) - 1
        };
        let rows = Vec::from_iter((0..SAMPLES).map(row_of));
        let is_tied = |&(at, same): &(usize, &[usize])| self.tied(same[0], at * 97 % self.x.width).nth(1).is_some();
        rows.chunk_by(usize::eq).enumerate().filter(is_tied).map(|(_, same)| same.len()).sum()
    }

    /// The positions of the edges whose messages equal an element of the output.
    fn tied(&self, row: usize, column: usize) -> impl Iterator<Item = usize> {
        let (Self { walk, x, .. }, extreme) = (*self, self.extreme.row(row)[column]);
        let message = move |position| x.row(walk.csr.columns[position] as usize)[column] * walk.weight(position, 0);
        walk.csr.row(row).filter(move |&position| message(position) == extreme)
    }

    pub fn run(&self, output: Output) -> FlexTensor {
        let slabs = Slabs::new(self.walk, Self::SLAB_WIDTH, None);
        let (all, mut total, mut space) = (Vec::from_iter(slabs.columns(self.x.width)), None, None);
        for round in all.chunks(rayon::current_num_threads()) {
            // Each slab holds the codes of its winners at first, and then its columns of the gradient.
            let mut buffers = Vec::from_iter(round.iter().map(|columns| {
                let (walk, x) = slabs.copy(self.x, columns.clone(), &mut space);
                let extreme = self.extreme.columns(columns.start, columns.len());
                reduce(walk.csr, columns.len(), &Winners { walk, x: Table::new(x), extreme })
            }));
            for_each(round.iter().zip(&mut buffers).collect(), |(columns, buffer)| {
                *buffer = match self.walk.weights {
                    Some(weights) => self.send(columns, buffer, |position| weights.at(self.walk.id(position), 0)),
                    None => self.send(columns, buffer, |_| T::one()),
                };
            });
            let sums = buffers
                .iter()
                .zip(round)
                .map(|(sums, columns)| Matrix::packed(sums, [self.x.rows, columns.len()]));
            total = Some(write_slabs(total, output, round[0].start, &Vec::from_iter(sums)));
        }
        total.expect("the features have columns")
    }

    /// One slab of the gradient. `weight` gets an edge's position.
    ///
    /// Each term goes to a random place. So it waits in a ring buffer for [`WAITING_ROWS`] rows while that place is
    /// prefetched, and is added when a later term takes its slot. The ring starts with zeros, which change no sum.
    #[inline(never)]
    fn send(&self, columns: &Range<usize>, codes: &[T], weight: impl Fn(usize) -> T) -> Buffer<T> {
        let (csr, grad, width) = (self.walk.csr, self.grad.columns(columns.start, columns.len()), columns.len());
        let (mut buffer, mut waiting) =
            (Buffer::zeros(self.x.rows * width), vec![(0, T::zero()); WAITING_ROWS * width]);
        let (sums, turns) = (&mut *buffer, (0..waiting.len()).step_by(width).cycle());
        for ((row, codes), turn) in codes.chunks_exact(width).enumerate().zip(turns) {
            grad.prefetch_row(row + ROWS_AHEAD);
            let (edges, waiting) = (csr.row(row), &mut waiting[turn..]);
            let sources = if edges.len() <= MOST_CODED_DEGREE { &csr.columns[edges.clone()] } else { &[] };
            for (at, ((code, &grad), waiting)) in codes.iter().zip(grad.row(row)).zip(waiting).enumerate() {
                let number = code.to_index().wrapping_sub(sources.len());
                let Some(&source) = sources.get(number) else {
                    self.share([row, columns.start + at], (&mut sums[at..], width));
                    continue;
                };
                let place = source as usize * width + at;
                prefetch(sums, place, 1);
                let (place, term) = std::mem::replace(waiting, (place, grad * weight(edges.start + number)));
                sums[place] = sums[place] + term;
            }
        }
        waiting.into_iter().for_each(|(place, term)| sums[place] = sums[place] + term);
        buffer
    }

    /// Divides an element's gradient among the sources that tie for it, if any. Their sums are `stride` apart.
    #[cold]
    fn share(&self, [row, column]: [usize; 2], (sums, stride): (&mut [T], usize)) {
        let tied = Vec::from_iter(self.tied(row, column));
        let share = self.grad.row(row)[column] / T::of(tied.len() as f64);
        for position in tied {
            let sum = &mut sums[self.walk.csr.columns[position] as usize * stride];
            *sum = *sum + share * self.walk.weight(position, 0);
        }
    }
}

/// Sums the codes of the winning edges. The code of a row's edge number `i` is `degree + i`, so a sum below twice the
/// degree names the only winner, and a larger one is a tie.
struct Winners<'a, T: Real> {
    walk: Walk<'a, T>,
    x: Table<'a, T>,
    extreme: Matrix<'a, T>,
}

impl<T: Real> RowKernel<T> for Winners<'_, T> {
    type Levels = FewLevels<T>;

    const OVERWRITES: bool = true;

    #[inline(always)]
    fn fold<S: Simd>(&self, simd: S, span: Span, states: &mut [T], _: &mut [T]) {
        fold_edges(
            simd,
            (&self.walk, span),
            (Some(self.extreme), [&self.x]),
            (T::zero(), states),
            #[inline(always)]
            |sum, Step { weight, code, at_row: extreme, at_column: [x] }| {
                (x * weight).if_equal(extreme, sum + code, sum)
            },
        );
    }
}

#[cfg(test)]
mod tests {
    use burn_gnn_graph::{CsrShape, CsrView};

    use super::*;

    /// Each node gets edges from the `degree` nodes that follow it. A `feature` gets a node and a column.
    fn is_chosen(width: usize, degree: usize, feature: fn(usize, usize) -> f32) -> bool {
        const NODES: usize = 1000;
        let sources = |target: usize| (1..=degree).map(move |step| (target + step) % NODES);
        let offsets = (0..=NODES).map(|row| row * degree);
        let words = Vec::from_iter((0..NODES).flat_map(sources).chain(offsets).map(|word| word as u32));
        let csr = CsrView::new(CsrShape { rows: NODES, edges: NODES * degree, pieces: 0 }, &words);
        let places = (0..NODES).flat_map(|node| (0..width).map(move |column| (node, column)));
        let x = Vec::from_iter(places.clone().map(|(node, column)| feature(node, column)));
        let greatest =
            |(target, column)| sources(target).map(|source| feature(source, column)).fold(f32::MIN, f32::max);
        let extreme = Vec::from_iter(places.map(greatest));
        let [x, extreme] = [&x, &extreme].map(|values| Matrix::packed(values, [NODES, width]));
        let walk = Walk { csr, heads: 1, channels: width, weights: None, order: None, skip_loops: false };
        ToWinners { walk, x, extreme, grad: extreme }.is_faster()
    }

    #[test]
    fn only_wide_features_with_many_edges_and_few_ties_go_straight_to_their_winners() {
        fn distinct(node: usize, column: usize) -> f32 {
            ((node * 389 + column * 7) % 1009) as f32
        }
        assert!(is_chosen(64, 12, distinct));
        assert!(!is_chosen(63, 12, distinct));
        assert!(!is_chosen(64, 11, distinct));
        let with_dead_units = |node, column| if column % 8 == 0 { 0.0 } else { distinct(node, column) };
        assert!(!is_chosen(64, 12, with_dead_units));
    }
}
