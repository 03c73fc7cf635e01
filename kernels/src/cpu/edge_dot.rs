//! One dot product per edge and head.

use std::ops::Range;

use burn_flex::FlexTensor;
use burn_gnn_graph::PIECE_EDGES;
use pulp::Simd;

use super::{
    runtime::{
        blocks::{BlockKernel, Blocks},
        buffer::Buffer,
        lanes::Lanes,
        matrix::Matrix,
        messages::Walk,
        real::Real,
        rows::{piece_blocks, row_blocks},
        stored::Stored,
        tile::prefetch,
    },
    shared,
};
use crate::{spec::EdgeDot, storage::Output};

pub(super) fn run<T: Real, E: Stored<Real = T>>(
    mut kernel: EdgeDot<FlexTensor, FlexTensor>,
    output: Output,
) -> FlexTensor {
    let walk = Walk::<E>::of(&mut kernel.messages);
    let (at_rows, at_columns) = (Matrix::of(&mut kernel.at_rows), Matrix::of(&mut kernel.at_columns));
    if walk.order.is_none() && kernel.extreme.is_none() && shared::suits(&walk, at_columns) {
        let dots = SharedDots { walk, at_rows, at_columns };
        return Blocks::of_size(walk.csr.columns.len(), PIECE_EDGES).write::<E>(output, &dots);
    }
    // The results land in the caller's edge order, so threads interleave their writes.
    let (mut out, mut half_out, len) = (Vec::new(), Vec::new(), output.shape[0] * output.shape[1]);
    if output.is_half::<E>() {
        half_out.resize_with(len, E::Shared::default)
    } else {
        out.resize_with(len, T::Shared::default)
    }
    if walk.channels > 0 {
        let mut dots = Dots {
            walk,
            at_rows,
            at_columns,
            extreme: kernel.extreme.as_mut().map(Matrix::of),
            out: &out,
            half_out: &half_out,
            over_pieces: true,
        };
        piece_blocks(walk.csr, walk.width()).visit(&dots);
        dots.over_pieces = false;
        row_blocks(walk.csr, walk.width()).visit(&dots);
    }
    if output.is_half::<E>() { into_tensor::<E>(half_out, output) } else { into_tensor::<T>(out, output) }
}

/// Reuses the allocation.
fn into_tensor<E: Stored>(slots: Vec<E::Shared>, output: Output) -> FlexTensor {
    Buffer::from(slots.into_iter().map(E::from_shared).collect::<Vec<E>>()).into_tensor(output.shape)
}

/// For edges that came in order, whose results can be written where they are computed.
struct SharedDots<'a, E: Stored> {
    walk: Walk<'a, E>,
    at_rows: Matrix<'a, E>,
    at_columns: Matrix<'a, E>,
}

impl<T: Real, E: Stored<Real = T>> BlockKernel for SharedDots<'_, E> {
    type Real = T;
    type Levels = E;

    fn run<S: Simd>(&self, simd: S, positions: Range<usize>, out: &mut [T]) {
        for (row, edges) in self.walk.csr.runs(positions.clone()) {
            let out = &mut out[(edges.start - positions.start) * self.walk.heads..];
            shared::dots(simd, &self.walk, edges, self.at_rows.row(row), self.at_columns, out);
        }
    }
}

struct Dots<'a, E: Stored> {
    walk: Walk<'a, E>,
    at_rows: Matrix<'a, E>,
    at_columns: Matrix<'a, E>,
    extreme: Option<Matrix<'a, E>>,
    /// One of these two is empty.
    out: &'a [<E::Real as Stored>::Shared],
    half_out: &'a [E::Shared],
    over_pieces: bool,
}

impl<T: Real, E: Stored<Real = T>> BlockKernel for Dots<'_, E> {
    type Real = T;
    type Levels = E;

    #[inline(always)]
    fn run<S: Simd>(&self, simd: S, items: Range<usize>, _: &mut [T]) {
        let Self { walk, at_columns, .. } = *self;
        for item in items {
            let (row, edges) = match self.over_pieces {
                true => walk.csr.piece(item),
                false if walk.csr.pieces_of(item).is_empty() => (item, walk.csr.row(item)),
                false => continue,
            };
            self.at_rows.prefetch_after(row);
            walk.for_each_edge(
                row,
                edges,
                #[inline(always)]
                |edge| {
                    prefetch(at_columns.values, edge.upcoming * at_columns.stride, at_columns.width);
                    if let Some(id) = walk.upcoming_id(edge) {
                        prefetch(self.out, id * walk.heads, 1);
                    }
                    let first = walk.id(edge) * walk.heads;
                    for head in 0..walk.heads {
                        let own = walk.head(self.at_rows, head).row(row);
                        let other = walk.head(at_columns, head).row(edge.column);
                        let result = match self.extreme {
                            None => dot(simd, own, other),
                            Some(extreme) => {
                                let extreme = walk.head(extreme, head).row(row);
                                winners_dot(simd, own, other, walk.weight(edge, head), extreme)
                            }
                        };
                        if E::IS_HALF && self.out.is_empty() {
                            E::store_shared(result, &self.half_out[first + head])
                        } else {
                            T::store_shared(result, &self.out[first + head])
                        }
                    }
                },
            );
        }
    }
}

#[inline(always)]
pub(super) fn dot<S: Simd, T: Real, E: Stored<Real = T>>(simd: S, a: &[E], b: &[E]) -> T {
    let lanes = Lanes::<S, T>::COUNT;
    // Independent sums hide the latency of the multiply-add.
    let mut sums = [Lanes::splat(simd, T::zero()); 4];
    let (a, b) = (a.chunks_exact(4 * lanes), b.chunks_exact(4 * lanes));
    let (a_rest, b_rest) = (a.remainder(), b.remainder());
    for (a, b) in a.zip(b) {
        for (k, sum) in sums.iter_mut().enumerate() {
            *sum = Lanes::load_whole(simd, &a[k * lanes..]).mul_add(Lanes::load_whole(simd, &b[k * lanes..]), *sum);
        }
    }
    let mut sum = (sums[0] + sums[1]) + (sums[2] + sums[3]);
    for (a, b) in a_rest.chunks(lanes).zip(b_rest.chunks(lanes)) {
        sum = Lanes::load(simd, a).mul_add(Lanes::load(simd, b), sum);
    }
    sum.sum()
}

/// The dot product over the channels in which `weight * x` equals `extreme`.
#[inline(always)]
fn winners_dot<S: Simd, T: Real, E: Stored<Real = T>>(simd: S, shares: &[E], x: &[E], weight: T, extreme: &[E]) -> T {
    let weight = Lanes::splat(simd, weight);
    let mut sum = Lanes::splat(simd, T::zero());
    for at in (0..x.len()).step_by(Lanes::<S, T>::COUNT) {
        let (x, share) = (Lanes::load(simd, &x[at..]), Lanes::load(simd, &shares[at..]));
        sum = (x * weight).if_equal(Lanes::load(simd, &extreme[at..]), x.mul_add(share, sum), sum);
    }
    sum.sum()
}
