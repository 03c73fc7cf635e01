//! Heads in groups of four, whose values for one edge fill the narrowest SIMD register.
//!
//! The values of a span's edges are then one dense array, whatever the number of heads. A last group of fewer heads has
//! arbitrary values in its spare places, which are never stored.

use std::ops::{Add, Mul, Range, Sub};

use bytemuck::{Pod, Zeroable};
use pulp::Simd;

use super::{lanes::Lanes, real::Real, stored::Stored, tile::Tile, unroll::each};

pub(crate) const GROUP: usize = 4;

/// The heads of each group.
#[inline(always)]
pub(crate) fn groups(heads: usize) -> impl Iterator<Item = Range<usize>> {
    (0..heads).step_by(GROUP).map(move |first| first..heads.min(first + GROUP))
}

/// A value for each head of a group.
///
/// Not an array, whose loops the compiler would vectorise across edges, at the cost of many shuffles.
#[derive(Clone, Copy)]
#[repr(transparent)]
pub(crate) struct PerHead<T: Real>(T::Four);

// SAFETY: it is a transparent wrapper of a type that is `Pod`.
unsafe impl<T: Real> Zeroable for PerHead<T> {}
// SAFETY: the same.
unsafe impl<T: Real> Pod for PerHead<T> {}

impl<T: Real> PerHead<T> {
    #[inline(always)]
    pub fn new(values: [T; GROUP]) -> Self {
        bytemuck::cast(values)
    }

    #[inline(always)]
    pub fn splat(value: T) -> Self {
        Self::new([value; GROUP])
    }

    #[inline(always)]
    pub fn values(self) -> [T; GROUP] {
        bytemuck::cast(self)
    }

    #[inline(always)]
    pub fn values_mut(&mut self) -> &mut [T; GROUP] {
        bytemuck::cast_mut(self)
    }

    /// The first values of a slice that holds a whole register of any width.
    #[inline(always)]
    pub fn load<S: Simd, E: Stored<Real = T>>(simd: S, values: &[E]) -> Self {
        if !E::IS_HALF {
            return bytemuck::pod_read_unaligned(bytemuck::cast_slice(&values[..GROUP]));
        }
        match Lanes::load_whole(simd, values).as_slice().first_chunk() {
            Some(&widened) => Self::new(widened),
            None => Self::new(each!([T::zero(); GROUP], |head| values[head].widen())),
        }
    }

    /// Overwrites the values of a group's heads.
    #[inline(always)]
    pub fn store(self, out: &mut [T]) {
        let values = self.values();
        match out {
            [] => {}
            [a] => [*a, ..] = values,
            [a, b] => [*a, *b, ..] = values,
            [a, b, c] => [*a, *b, *c, _] = values,
            _ => out[..GROUP].copy_from_slice(&values),
        }
    }

    /// The sum of the values of some edges.
    #[inline(always)]
    pub fn total(values: &[Self]) -> Self {
        // Two sums, so that no addition waits for the one before.
        let (zero, (pairs, rest)) = (Self::splat(T::zero()), values.as_chunks());
        let start = [rest.first().copied().unwrap_or(zero), zero];
        let [even, odd] = pairs.iter().fold(start, |[even, odd], &[first, second]| [even + first, odd + second]);
        even + odd
    }

    /// The greater of the two, or either if one is NaN.
    #[inline(always)]
    pub fn greater(self, other: Self) -> Self {
        Self(T::greater_four([self.0, other.0]))
    }

    #[inline(always)]
    pub fn if_greater(self, other: Self, then: Self, otherwise: Self) -> Self {
        Self(T::if_greater_four([self.0, other.0, then.0, otherwise.0]))
    }
}

macro_rules! impl_operators {
    ($($trait:ident $method:ident),*) => {$(
        impl<T: Real> $trait for PerHead<T> {
            type Output = Self;

            #[inline(always)]
            fn $method(self, other: Self) -> Self {
                Self(self.0.$method(other.0))
            }
        }
    )*};
}
impl_operators!(Add add, Sub sub, Mul mul);

/// The same tile of `K` registers in each of `H` heads.
#[derive(Clone, Copy)]
pub(crate) struct HeadTile<S, const H: usize, const K: usize> {
    pub tile: Tile<S, K>,
    /// The first of the heads, counted within the group.
    pub head: usize,
}

impl<S: Simd, const H: usize, const K: usize> HeadTile<S, H, K> {
    #[inline(always)]
    pub fn zeros<T: Real>(self) -> [[Lanes<S, T>; K]; H] {
        [self.tile.splat(T::zero()); H]
    }

    /// The place of one of its heads in a [`PerHead`], in a form that needs no bounds check.
    #[inline(always)]
    pub fn place(self, head: usize) -> usize {
        (self.head + head) % GROUP
    }
}

/// Runs `$body` for tiles that cover `$heads` heads of one group, of `$channels` features each.
///
/// Narrow heads share a tile, since memory delivers long runs faster than short ones. Otherwise each head is covered by `for_tiles!` with the given sizes.
macro_rules! for_head_tiles {
    ($simd:expr, $real:ty, $heads:expr, $channels:expr, [$($size:literal),+], |$tile:ident| $body:expr) => {{
        use $crate::cpu::runtime::{heads::{GROUP, HeadTile}, lanes::Lanes, tile::{Tile, for_tiles}};
        let (heads, len) = ($heads, $channels);
        let registers = len.div_ceil(Lanes::<S, $real>::COUNT);
        if heads == GROUP && registers == 1 {
            let $tile = HeadTile::<S, GROUP, 1> { tile: Tile { simd: $simd, start: 0, len }, head: 0 };
            $body;
        } else if const { !S::IS_SCALAR && size_of::<$real>() == 4 } && heads == GROUP && registers == 2 {
            let $tile = HeadTile::<S, GROUP, 2> { tile: Tile { simd: $simd, start: 0, len }, head: 0 };
            $body;
        } else if const { !S::IS_SCALAR && size_of::<$real>() == 4 } && heads % 2 == 0 && registers == 4 {
            for head in (0..heads).step_by(2) {
                let $tile = HeadTile::<S, 2, 4> { tile: Tile { simd: $simd, start: 0, len }, head };
                $body;
            }
        } else {
            for head in 0..heads {
                for_tiles!($simd, $real, len, [$($size),+], |tile| {
                    let $tile = HeadTile::<S, 1, _> { tile, head };
                    $body
                });
            }
        }
    }};
}
pub(crate) use for_head_tiles;
