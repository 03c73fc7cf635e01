//! One dot product per edge and head.

use std::ops::Range;

use burn_flex::FlexTensor;
use burn_gnn_graph::PIECE_EDGES;
use pulp::Simd;

use super::{
    runtime::{
        blocks::{BlockKernel, Blocks},
        buffer::Buffer,
        column::Column,
        heads::{PerHead, groups},
        lanes::Lanes,
        matrix::Matrix,
        messages::Walk,
        prefetch::Prefetch,
        real::Real,
        rows::{piece_blocks, row_blocks},
        span::{SelfLoops, Span, Spans},
        stored::Stored,
        table::Table,
        tile::prefetch,
    },
    sddmm::Sddmm,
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
        Prefetch::tuned(walk.csr, walk.width() * size_of::<E>(), |prefetch| {
            let dots = Dots {
                walk,
                at_rows: Table::new(at_rows),
                at_columns: Table::new(at_columns),
                extreme: kernel.extreme.as_mut().map(Matrix::of),
                out: &out,
                half_out: &half_out,
                over_pieces: true,
                prefetch,
            };
            piece_blocks(walk.csr, walk.width()).visit(&dots);
            row_blocks(walk.csr, walk.width()).visit(&Dots { over_pieces: false, ..dots });
        });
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

    fn overwrites(&self) -> bool {
        true
    }

    fn run<S: Simd>(&self, simd: S, positions: Range<usize>, out: &mut [T]) {
        for (row, edges) in self.walk.csr.runs(positions.clone()) {
            let out = &mut out[(edges.start - positions.start) * self.walk.heads..];
            shared::dots(simd, &self.walk, edges, self.at_rows.row(row), self.at_columns, out);
        }
    }
}

struct Dots<'a, E: Stored> {
    walk: Walk<'a, E>,
    at_rows: Table<'a, E>,
    at_columns: Table<'a, E>,
    extreme: Option<Matrix<'a, E>>,
    /// One of these two is empty.
    out: &'a [<E::Real as Stored>::Shared],
    half_out: &'a [E::Shared],
    over_pieces: bool,
    prefetch: Prefetch,
}

impl<T: Real, E: Stored<Real = T>> BlockKernel for Dots<'_, E> {
    type Real = T;
    type Levels = E;

    #[inline(always)]
    fn run<S: Simd>(&self, simd: S, mut items: Range<usize>, _: &mut [T]) {
        let (walk, mut space) = (self.walk, Column::new());
        let loops = SelfLoops { are_skipped: walk.skip_loops, added: 0 };
        let mut spans = Spans::new(walk.csr, walk.width(), loops, self.prefetch);
        while !items.is_empty() {
            let Some(span) = spans.take(&mut items, self.over_pieces) else { continue };
            for heads in groups(walk.heads) {
                let dots = match self.extreme {
                    None => {
                        let (at_rows, at_columns) = (&self.at_rows, &self.at_columns);
                        Sddmm { span, heads: heads.clone(), channels: walk.channels, at_rows, at_columns }
                            .dots(simd, &mut space)
                    }
                    Some(extreme) => self.winners_dots(simd, (span, heads.clone()), extreme, &mut space),
                };
                self.write(span, heads, dots);
            }
        }
    }
}

impl<T: Real, E: Stored<Real = T>> Dots<'_, E> {
    #[inline(always)]
    fn winners_dots<'s, S: Simd>(
        &self,
        simd: S,
        (span, heads): (Span, Range<usize>),
        extreme: Matrix<E>,
        space: &'s mut Column<PerHead<T>>,
    ) -> &'s mut [PerHead<T>] {
        const AHEAD: usize = 8;
        let (walk, x) = (&self.walk, self.at_columns.matrix);
        let (values, columns, upcoming) =
            (walk.group_weights(span, heads.clone(), space), span.columns(), span.upcoming(AHEAD));
        for (row, edges) in span.rows() {
            for edge in edges {
                x.prefetch_row(upcoming[edge] as usize);
                for (head, value) in heads.clone().zip(values[edge].values_mut()) {
                    let [shares, extreme] =
                        [self.at_rows.matrix, extreme].map(|matrix| walk.head(matrix, head).row(row));
                    *value = winners_dot(simd, shares, walk.head(x, head).row(columns[edge] as usize), *value, extreme);
                }
            }
        }
        values
    }

    #[inline(always)]
    fn write(&self, span: Span, heads: Range<usize>, dots: &[PerHead<T>]) {
        let walk = &self.walk;
        for (edge, dots) in dots.iter().enumerate() {
            let position = span.position(edge).expect("no self-loop is added");
            if let Some(id) = walk.upcoming_id(position) {
                prefetch(self.out, id * walk.heads + heads.start, 1);
            }
            let first = walk.id(position) * walk.heads;
            for (head, dot) in heads.clone().zip(dots.values()) {
                if E::IS_HALF && self.out.is_empty() {
                    E::store_shared(dot, &self.half_out[first + head])
                } else {
                    T::store_shared(dot, &self.out[first + head])
                }
            }
        }
    }
}

#[inline(always)]
pub(super) fn dot<S: Simd, T: Real>(simd: S, a: &[impl Stored<Real = T>], b: &[impl Stored<Real = T>]) -> T {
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
