//! A run of features that stays in registers while a kernel walks a row's edges.

pub(crate) use burn_gnn_graph::{prefetch, prefetch_far};
use pulp::Simd;

use super::{lanes::Lanes, real::Real, stored::Stored, unroll::each};

/// `K` registers that cover `len` features from `start`.
#[derive(Clone, Copy)]
pub(crate) struct Tile<S, const K: usize> {
    pub simd: S,
    pub start: usize,
    pub len: usize,
}

impl<S: Simd, const K: usize> Tile<S, K> {
    #[inline(always)]
    pub fn splat<T: Real>(self, value: T) -> [Lanes<S, T>; K] {
        [Lanes::splat(self.simd, value); K]
    }

    /// Loads the tile of the features that begin at `values[at]`.
    ///
    /// Lanes past `len` hold whatever follows in `values`, and are never stored. That keeps masks
    /// out of the loop over edges, so odd widths run as fast as the next whole one.
    #[inline(always)]
    pub fn load<T: Real, E: Stored<Real = T>>(self, values: &[E], at: usize) -> [Lanes<S, T>; K] {
        let lanes = Lanes::<S, T>::COUNT;
        // Only the last register can run off the end, so the others fold into what uses them.
        let (whole, last) = values[at + self.start..].split_at((K - 1) * lanes);
        let mut tile = [Lanes::load(self.simd, last); K];
        for k in 0..K - 1 {
            tile[k] = Lanes::load_whole(self.simd, &whole[k * lanes..]);
        }
        tile
    }

    /// The tile of a slice that starts with all `K` registers of it.
    #[inline(always)]
    pub fn load_whole<T: Real, E: Stored<Real = T>>(self, values: &[E]) -> [Lanes<S, T>; K] {
        each!(self.splat(T::zero()), |k| Lanes::load_whole(self.simd, &values[k * Lanes::<S, T>::COUNT..]))
    }

    /// Above zero in the lanes of the last register that are inside the tile.
    #[inline(always)]
    pub fn inside<T: Real>(self) -> Lanes<S, T> {
        let count = self.len - (K - 1) * Lanes::<S, T>::COUNT;
        Lanes::splat(self.simd, T::of(count as i32 as f64)) - Lanes::load_whole(self.simd, &T::LANE_NUMBERS)
    }

    #[inline(always)]
    pub fn dot<T: Real>(self, left: [Lanes<S, T>; K], right: [Lanes<S, T>; K]) -> T {
        let zero = Lanes::splat(self.simd, T::zero());
        let mut sum = self.inside().only_if_greater(zero, left[K - 1] * right[K - 1]);
        for k in 0..K - 1 {
            sum = left[k].mul_add(right[k], sum);
        }
        sum.sum()
    }

    #[inline(always)]
    pub fn store<T: Real>(self, tile: [Lanes<S, T>; K], features: &mut [T]) {
        let lanes = Lanes::<S, T>::COUNT;
        let (whole, last) = features[self.start..][..self.len].split_at_mut((K - 1) * lanes);
        for k in 0..K - 1 {
            tile[k].store_whole(&mut whole[k * lanes..]);
        }
        tile[K - 1].store(last);
    }

    /// Starts fetching what [`load`](Self::load) would read.
    #[inline]
    pub fn prefetch<E: Stored>(self, values: &[E], at: usize) {
        prefetch(values, at + self.start, K * Lanes::<S, E::Real>::COUNT);
    }
}

/// Tiles of one register each, across `width` features.
#[inline(always)]
pub(crate) fn registers<S: Simd, T: Real>(simd: S, width: usize) -> impl Iterator<Item = Tile<S, 1>> {
    let lanes = Lanes::<S, T>::COUNT;
    (0..width)
        .step_by(lanes)
        .map(move |start| Tile { simd, start, len: lanes.min(width - start) })
}

/// Whether tiles of this many registers are compiled.
///
/// A larger tile reads longer runs, which memory delivers faster, but it must leave half of the registers to the loop's
/// other values. Each size is another copy of a loop, so f64 and processors without SIMD get only two.
pub(crate) const fn has_size<S: Simd, T>(registers: usize) -> bool {
    matches!(registers, 1 | 4) || (!S::IS_SCALAR && size_of::<T>() < 8 && 2 * registers <= S::REGISTER_COUNT)
}

/// Runs `$body` for each tile of `$width` features, taking the largest of the given sizes that the
/// rest fills. The last size must be 1. A macro, because a closure cannot be generic in `K`.
macro_rules! for_tiles {
    ($simd:expr, $real:ty, $width:expr, [$($size:literal),+], |$tile:ident| $body:expr) => {{
        let (lanes, width) = ($crate::cpu::runtime::lanes::Lanes::<S, $real>::COUNT, $width);
        let mut start = 0;
        while start < width {
            let registers = (width - start).div_ceil(lanes);
            $(if const { $crate::cpu::runtime::tile::has_size::<S, $real>($size) } && registers >= $size {
                let len = (width - start).min($size * lanes);
                let $tile = $crate::cpu::runtime::tile::Tile::<S, $size> { simd: $simd, start, len };
                $body;
                start += len;
                continue;
            })+
        }
    }};
}
pub(crate) use for_tiles;
