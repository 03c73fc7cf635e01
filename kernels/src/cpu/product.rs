//! One thread's matrix product, for a tall left side and a right side that fits in cache.
//!
//! The left side is read where it lies, and what comes next is fetched while the multipliers work. Unlike in a general
//! library, a row's result has the same bits however many rows there are.

use std::{mem::MaybeUninit, ptr, slice};

use pulp::{Simd, WithSimd};

use super::runtime::{
    buffer::{LINE_BYTES, Reserved},
    lanes::Lanes,
    matrix::Strided,
    real::Real,
    tile::{Tile, prefetch_far},
    unroll::each,
};

/// The rows of the output that are in registers together.
pub(super) const STRIP_ROWS: usize = 6;
/// The most rows and columns of the right side that are packed at once.
const PACKED: usize = 256;
/// The same for rows that stream from memory, of which two lots are in cache.
const STREAMED: usize = 64;
/// About the most elements of such a lot, so that two fit in the second-level cache.
const STREAMED_ELEMENTS: usize = 1 << 15;

/// `out = left * right`, or `out += left * right`, where `out` is row-major.
pub(super) fn multiply<S: Simd, T: Real>(simd: S, [left, right]: [Strided<T>; 2], out: &mut [T], accumulate: bool) {
    multiply_spaced(simd, [left, right], (out, right.dims[1]), accumulate);
}

/// The same for an output whose rows start `stride` apart.
#[inline(never)]
pub(super) fn multiply_spaced<S: Simd, T: Real>(
    simd: S,
    [left, right]: [Strided<T>; 2],
    (out, stride): (&mut [T], usize),
    accumulate: bool,
) {
    let ([rows, depth], [right_depth, width]) = (left.dims, right.dims);
    if rows * width == 0 {
        return;
    }
    assert!(
        depth == right_depth && stride >= width && out.len() >= (rows - 1) * stride + width,
        "the matrices do not fit"
    );
    let spare = &mut Vec::new();
    let left = if left.strides.contains(&1) { left } else { left.copied(spare) };
    if depth > 0 {
        // Indexing panics unless the last element, and so every one, is inside its slice.
        left.at(rows - 1, depth - 1);
    }
    let out = out.as_mut_ptr();
    if left.strides[1] == 1 {
        simd.vectorize(Product::<T, false> { left, right, out, stride, accumulate });
    } else {
        simd.vectorize(Product::<T, true> { left, right, out, stride, accumulate });
    }
}

/// A product, or a part of one, whose sizes [`multiply_spaced`] has checked. With `IS_GRAM` the left side is
/// a transpose, as in the gradient of a weight, and both sides stream.
#[derive(Clone, Copy)]
struct Product<'a, T, const IS_GRAM: bool> {
    left: Strided<'a, T>,
    right: Strided<'a, T>,
    out: *mut T,
    stride: usize,
    accumulate: bool,
}

impl<T: Real, const IS_GRAM: bool> WithSimd for Product<'_, T, IS_GRAM> {
    type Output = ();

    #[inline(always)]
    fn with_simd<S: Simd>(self, simd: S) {
        let ([rows, depth], width) = (self.left.dims, self.right.dims[1]);
        let most = if IS_GRAM { (STREAMED_ELEMENTS / (rows + width)).clamp(STREAMED / 4, STREAMED) } else { PACKED };
        let step = depth.div_ceil(depth.div_ceil(most).max(1)).max(1);
        let mut space = Reserved::new(step * width.min(PACKED).next_multiple_of(lanes::<S, T>()));
        // Once even with no depth, which writes zeros.
        for first in (0..depth.max(1)).step_by(step) {
            // Otherwise the compiler computes it again in the innermost loop.
            let count = std::hint::black_box(step.min(depth - first));
            for column in (0..width).step_by(PACKED) {
                let part = Self {
                    left: self.left.columns(first, count),
                    right: (self.right.rows(first, count)).columns(column, PACKED.min(width - column)),
                    out: self.out.wrapping_add(column),
                    accumulate: self.accumulate || first > 0,
                    ..self
                };
                let panels = pack::<S, T>(simd, part.right, space.space());
                let visits = rows.div_ceil(STRIP_ROWS) * panel_count::<S, T>(part.right.dims[1]);
                let mut ahead = match IS_GRAM {
                    true => [part.left.transposed(), part.right].map(|side| Ahead::of_next_lot(side, visits)),
                    false => [Ahead::new(part.left, 2 * STRIP_ROWS, visits), Ahead::NONE],
                };
                let mut row = 0;
                part.strips::<S, STRIP_ROWS>(simd, &mut row, panels, &mut ahead);
                part.strips::<S, 4>(simd, &mut row, panels, &mut ahead);
                part.strips::<S, 2>(simd, &mut row, panels, &mut ahead);
                part.strips::<S, 1>(simd, &mut row, panels, &mut ahead);
            }
        }
    }
}

/// Visits `0..count`, with half the loop's own instructions.
#[inline(always)]
fn in_pairs(count: usize, mut visit: impl FnMut(usize)) {
    for pair in 0..count / 2 {
        visit(2 * pair);
        visit(2 * pair + 1);
    }
    if count % 2 == 1 {
        visit(count - 1);
    }
}

const fn lanes<S: Simd, T: Real>() -> usize {
    Lanes::<S, T>::COUNT
}

const fn has_wide_panels<S: Simd>() -> bool {
    S::REGISTER_COUNT >= 32 || S::IS_SCALAR
}

/// How many registers wide the next panel is, when `columns` are left.
#[inline(always)]
fn panel_registers<S: Simd, T: Real>(columns: usize) -> usize {
    match columns.div_ceil(lanes::<S, T>()) {
        4.. if has_wide_panels::<S>() => 4,
        2.. => 2,
        _ => 1,
    }
}

#[inline]
fn panel_count<S: Simd, T: Real>(width: usize) -> usize {
    width.div_ceil(panel_registers::<S, T>(width) * lanes::<S, T>())
}

/// Cuts `right` into panels of whole registers, each row after row. Spare lanes hold zeros.
#[inline(always)]
fn pack<'s, S: Simd, T: Real>(simd: S, right: Strided<T>, space: &'s mut [MaybeUninit<T>]) -> &'s [T] {
    let ([depth, width], lanes) = (right.dims, lanes::<S, T>());
    let space = &mut space[..depth * width.next_multiple_of(lanes)];
    let mut column = 0;
    while column < width {
        let span = panel_registers::<S, T>(width - column) * lanes;
        let panel = &mut space[column * depth..][..span * depth];
        let part = right.columns(column, span.min(width - column));
        if part.strides[1] == 1 {
            match span / lanes {
                4 => copy_rows::<S, T, 4>(simd, part, panel),
                2 => copy_rows::<S, T, 2>(simd, part, panel),
                _ => copy_rows::<S, T, 1>(simd, part, panel),
            }
        } else {
            copy_strided(part, panel, span);
        }
        column += span;
    }
    // SAFETY: the panels cover the space, and each one was filled.
    unsafe { space.assume_init_ref() }
}

/// Copies a matrix whose rows are not contiguous into a panel with rows of `span` values.
#[inline(always)]
fn copy_strided<T: Real>(part: Strided<T>, panel: &mut [MaybeUninit<T>], span: usize) {
    let ([depth, width], [row_stride, column_stride]) = (part.dims, part.strides);
    // A transpose is copied in squares of four by four, with shuffles, and only its margins value by value.
    let [rows, columns] = if row_stride == 1 && depth >= 4 { [depth / 4 * 4, width / 4 * 4] } else { [0; 2] };
    for column in (0..columns).step_by(4) {
        let fours = each!([&[][..]; 4], |at| part.values[(column + at) * column_stride..][..rows].as_chunks::<4>().0);
        for (square, out) in panel.chunks_exact_mut(4 * span).enumerate() {
            let turned = T::transpose_fours(each!([[T::zero(); 4]; 4], |at| fours[at][square]));
            for (at, values) in turned.iter().enumerate() {
                out[at * span + column..][..4].write_copy_of_slice(values);
            }
        }
    }
    for (row, out) in panel.chunks_exact_mut(span).enumerate() {
        let first = if row < rows { columns } else { 0 };
        for (column, out) in out.iter_mut().enumerate().skip(first) {
            out.write(if column < width { part.at(row, column) } else { T::zero() });
        }
    }
}

#[inline(always)]
fn copy_rows<S: Simd, T: Real, const N: usize>(simd: S, part: Strided<T>, panel: &mut [MaybeUninit<T>]) {
    let tile = Tile::<S, N> { simd, start: 0, len: part.dims[1] };
    let (inside, zero) = (tile.inside::<T>(), Lanes::splat(simd, T::zero()));
    for (row, out) in panel.chunks_exact_mut(N * lanes::<S, T>()).enumerate() {
        let mut loaded = tile.load(part.values, row * part.strides[0]);
        loaded[N - 1] = inside.if_greater(zero, loaded[N - 1], zero);
        for (register, out) in loaded.iter().zip(out.chunks_exact_mut(lanes::<S, T>())) {
            out.write_copy_of_slice(register.as_slice());
        }
    }
}

impl<T: Real, const IS_GRAM: bool> Product<'_, T, IS_GRAM> {
    /// As many strips of `M` rows as fit from `row` on.
    #[inline(always)]
    fn strips<S: Simd, const M: usize>(&self, simd: S, row: &mut usize, panels: &[T], ahead: &mut [Ahead; 2]) {
        let ([rows, depth], width) = (self.left.dims, self.right.dims[1]);
        while rows - *row >= M {
            let (left, row_stride) = (self.left.values.as_ptr(), if IS_GRAM { 1 } else { self.left.strides[0] });
            let mut starts = each!([left; M], |i| left.wrapping_add((*row + i) * row_stride));
            if !IS_GRAM {
                // Otherwise the compiler derives each from the one before, at every step.
                starts = std::hint::black_box(starts);
            }
            let mut column = 0;
            while column < width {
                ahead[0].fetch();
                if IS_GRAM {
                    ahead[1].fetch();
                }
                let (at, panel) = ([*row, column], &panels[column * depth..]);
                let registers = panel_registers::<S, T>(width - column);
                match registers {
                    4 if const { has_wide_panels::<S>() } => self.tile::<S, M, 4>(simd, at, starts, panel),
                    2 => self.tile::<S, M, 2>(simd, at, starts, panel),
                    _ => self.tile::<S, M, 1>(simd, at, starts, panel),
                }
                column += registers * lanes::<S, T>();
            }
            *row += M;
        }
    }

    /// `M` rows by `N` registers of the output, of which only the last may cross its edge.
    #[inline(always)]
    fn tile<S: Simd, const M: usize, const N: usize>(
        &self,
        simd: S,
        [row, column]: [usize; 2],
        starts: [*const T; M],
        panel: &[T],
    ) {
        let lanes = lanes::<S, T>();
        let step = if IS_GRAM { self.left.strides[1] } else { 1 };
        let out = self.out.wrapping_add(row * self.stride + column);
        for i in 0..M {
            for j in (0..N * lanes).step_by(LINE_BYTES / size_of::<T>()) {
                prefetch_far(out.wrapping_add(i * self.stride + j));
            }
        }
        let depth = self.left.dims[1];
        let right = panel[..depth * N * lanes].as_ptr();
        let mut sums = [[Lanes::splat(simd, T::zero()); N]; M];
        in_pairs(
            depth,
            #[inline(always)]
            |k| {
                let mut loaded = sums[0];
                for (j, register) in loaded.iter_mut().enumerate() {
                    // Not `slice::from_raw_parts`, whose checks would be most of a debug build's time.
                    // SAFETY: `k` is below the depth, so this is within the slice of the panel above.
                    let values = unsafe { &*ptr::slice_from_raw_parts(right.add((k * N + j) * lanes), lanes) };
                    *register = Lanes::load_whole(simd, values);
                }
                for i in 0..M {
                    // SAFETY: `strips` stays within the rows, and `multiply_spaced` checked the last element.
                    let factor = Lanes::splat(simd, unsafe { *starts[i].add(k * step) });
                    sums[i] = each!(loaded, |j| factor.mul_add(loaded[j], sums[i][j]));
                }
            },
        );
        let last = self.right.dims[1] - column - (N - 1) * lanes;
        // Not a loop: if the compiler did not unroll it, the sums would be stored to memory at every step above.
        macro_rules! put_rows {
            ($($i:literal)+) => {$(
                if let Some(&sums) = sums.get($i) {
                    // SAFETY: `strips` stays within the output, whose size `multiply_spaced` checked.
                    unsafe { self.put_row(simd, sums, out.wrapping_add($i * self.stride), last) };
                }
            )+};
        }
        const { assert!(M <= 6) };
        put_rows!(0 1 2 3 4 5);
    }

    /// # Safety
    ///
    /// `N - 1` registers at `place` must be the output's, and up to one more of the `last` elements after them.
    #[inline(always)]
    unsafe fn put_row<S: Simd, const N: usize>(&self, simd: S, sums: [Lanes<S, T>; N], place: *mut T, last: usize) {
        let lanes = lanes::<S, T>();
        // SAFETY: the caller's promise.
        unsafe {
            for (j, &sum) in sums[..N - 1].iter().enumerate() {
                self.put(simd, sum, place.add(j * lanes), lanes);
            }
            if last >= lanes {
                self.put(simd, sums[N - 1], place.add((N - 1) * lanes), lanes);
            } else {
                self.put(simd, sums[N - 1], place.add((N - 1) * lanes), last);
            }
        }
    }

    /// # Safety
    ///
    /// The `len` elements at `place` must be the output's, and no more than a register holds.
    #[inline(always)]
    unsafe fn put<S: Simd>(&self, simd: S, mut sum: Lanes<S, T>, place: *mut T, len: usize) {
        // SAFETY: the caller's promise.
        unsafe {
            if self.accumulate {
                sum = sum + Lanes::load(simd, slice::from_raw_parts(place, len));
            }
            place.copy_from_nonoverlapping(sum.as_slice().as_ptr(), len);
        }
    }
}

/// Fetches the rows that follow a matrix's, a few lines at each visit.
struct Ahead {
    row: *const u8,
    offset: usize,
    row_bytes: usize,
    stride_bytes: usize,
    lines_per_visit: usize,
}

impl Ahead {
    const NONE: Self = Self { row: ptr::null(), offset: 0, row_bytes: 0, stride_bytes: 0, lines_per_visit: 0 };

    /// The next lot of streamed rows. If `side` is a window of very long rows, as with a weight for each time step and
    /// edge, the next product reads the columns that follow it instead.
    #[inline(always)]
    fn of_next_lot<T: Real>(side: Strided<T>, visits: usize) -> Self {
        const WINDOWS_PER_ROW: usize = 64;
        let ([rows, width], ahead) = (side.dims, side.dims[1].max(PACKED));
        if side.strides[0] > WINDOWS_PER_ROW * ahead {
            return Self::new(side.columns(width, ahead), 0, visits);
        }
        Self::new(side, rows, visits)
    }

    /// As many rows as `side` has, from `distance` rows on.
    #[inline(always)]
    fn new<T>(side: Strided<T>, distance: usize, visits: usize) -> Self {
        let ([rows, width], [stride, step]) = (side.dims, side.strides);
        if step != 1 {
            return Self::NONE;
        }
        // Adjacent rows are one run, so that narrow ones share their lines.
        let (rows, len) = match stride == width {
            true => (1, rows * width),
            false => (rows, width),
        };
        let row_bytes = len * size_of::<T>();
        Self {
            row: side.values.as_ptr().wrapping_add(distance * stride).cast(),
            offset: 0,
            row_bytes: if stride == width { usize::MAX } else { row_bytes },
            stride_bytes: stride * size_of::<T>(),
            lines_per_visit: (rows * row_bytes.div_ceil(LINE_BYTES)).div_ceil(visits),
        }
    }

    #[inline]
    fn fetch(&mut self) {
        for _ in 0..self.lines_per_visit {
            prefetch_far(self.row.wrapping_add(self.offset));
            self.offset += LINE_BYTES;
            if self.offset >= self.row_bytes {
                (self.row, self.offset) = (self.row.wrapping_add(self.stride_bytes), 0);
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::cpu::SimdLevel;

    struct Check([usize; 3], [bool; 2]);

    impl WithSimd for Check {
        type Output = ();

        fn with_simd<S: Simd>(self, simd: S) {
            let Self([rows, depth, width], flipped) = self;
            // Small whole numbers, whose sums are exact in any order.
            let numbers =
                |len: usize, seed: usize| Vec::from_iter((0..len).map(|at| ((at * at + seed * at) % 13) as f32 - 6.0));
            let values = [numbers(rows * depth, 3), numbers(depth * width, 5)];
            let [left, right] = [(0, [rows, depth]), (1, [depth, width])].map(|(side, [a, b])| match flipped[side] {
                true => Strided::packed(&values[side], [b, a]).transposed(),
                false => Strided::packed(&values[side], [a, b]),
            });
            let stride = width + 3;
            for accumulate in [false, true] {
                let before = numbers(rows * stride, 7);
                let mut out = before.clone();
                multiply_spaced(simd, [left, right], (&mut out, stride), accumulate);
                for (at, &actual) in out.iter().enumerate() {
                    let (row, column) = (at / stride, at % stride);
                    let terms = (0..depth).map(|k| left.at(row, k) * right.at(k, column));
                    let expected = match (column < width, accumulate) {
                        (false, _) => before[at],
                        (true, false) => terms.sum(),
                        (true, true) => before[at] + terms.sum::<f32>(),
                    };
                    assert_eq!(actual, expected, "{:?} {flipped:?} at {at}", self.0);
                }
            }
        }
    }

    #[test]
    fn every_edge_of_a_tile_and_of_a_packed_block_is_exact() {
        let small = (0..=13).flat_map(|rows| (0..=70).map(move |width| [rows, (rows + width) % 10, width]));
        let large = [[7, 2 * PACKED + 1, 9], [5, STREAMED + 1, 2 * PACKED + 17]];
        for dims in small.chain(large) {
            for flipped in [[false; 2], [false, true], [true, false], [true; 2]] {
                for level in SimdLevel::available() {
                    level.dispatch::<f32, _>(Check(dims, flipped));
                }
            }
        }
    }
}
