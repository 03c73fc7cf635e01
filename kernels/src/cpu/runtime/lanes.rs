//! One SIMD register of `T`, with operators.
//!
//! Everything that touches one is `#[inline(always)]`, closures too: code that is not inlined into
//! the dispatched function is compiled without its instruction set.

use std::{
    f64::consts::SQRT_2,
    ops::{Add, Div, Mul, Sub},
};

use pulp::Simd;

use super::{real::Real, stored::Stored, unroll::each};

#[derive(Clone, Copy)]
pub(crate) struct Lanes<S: Simd, T: Real> {
    simd: S,
    native: T::Native<S>,
}

impl<S: Simd, T: Real> Lanes<S, T> {
    pub const COUNT: usize = size_of::<T::Native<S>>() / size_of::<T>();

    #[inline(always)]
    fn with(self, native: T::Native<S>) -> Self {
        Self { simd: self.simd, native }
    }

    #[inline(always)]
    pub fn splat(simd: S, value: T) -> Self {
        Self { simd, native: T::splat(simd, value) }
    }

    /// A constant in every lane.
    #[inline(always)]
    pub fn constant(self, value: f64) -> Self {
        Self::splat(self.simd, T::of(value))
    }

    /// The first values of the slice; zeros where it is too short.
    #[inline(always)]
    pub fn load<E: Stored<Real = T>>(simd: S, values: &[E]) -> Self {
        Self { simd, native: E::load(simd, values) }
    }

    /// The first values of a slice that fills a register.
    #[inline(always)]
    pub fn load_whole<E: Stored<Real = T>>(simd: S, values: &[E]) -> Self {
        Self { simd, native: E::load_whole(simd, values) }
    }

    /// Overwrites the first values of a slice that holds a register.
    #[inline(always)]
    pub fn store_whole(self, values: &mut [T]) {
        values[..Self::COUNT].copy_from_slice(self.as_slice());
    }

    /// Overwrites the first values of the slice, as many as fit.
    #[inline(always)]
    pub fn store(self, values: &mut [T]) {
        if values.len() >= Self::COUNT {
            self.store_whole(values);
        } else {
            T::store_partial(self.simd, values, self.native);
        }
    }

    #[inline(always)]
    pub fn as_slice(&self) -> &[T] {
        bytemuck::cast_slice(std::slice::from_ref(&self.native))
    }

    /// `self * factor + addend`.
    #[inline(always)]
    pub fn mul_add(self, factor: Self, addend: Self) -> Self {
        self.with(T::mul_add_lanes(self.simd, [self.native, factor.native, addend.native]))
    }

    #[inline(always)]
    pub fn if_equal(self, other: Self, then: Self, otherwise: Self) -> Self {
        self.with(T::if_equal(self.simd, [self.native, other.native, then.native, otherwise.native]))
    }

    #[inline(always)]
    pub fn if_greater(self, other: Self, then: Self, otherwise: Self) -> Self {
        self.with(T::if_greater(self.simd, [self.native, other.native, then.native, otherwise.native]))
    }

    /// [`if_greater`](Self::if_greater) with zero otherwise.
    #[inline(always)]
    pub fn only_if_greater(self, other: Self, then: Self) -> Self {
        self.with(T::only_if_greater(self.simd, [self.native, other.native, then.native]))
    }

    /// The greater of the two, or NaN if either is.
    #[inline(always)]
    pub fn max(self, other: Self) -> Self {
        other.if_equal(other, self.with(T::at_least(self.simd, [self.native, other.native])), other)
    }

    #[inline(always)]
    pub fn exp(self) -> Self {
        self.with(T::exp_lanes(self.simd, self.native)[0])
    }

    #[inline(always)]
    pub fn exp_m1(self) -> Self {
        self.with(T::exp_lanes(self.simd, self.native)[1])
    }

    #[inline(always)]
    pub fn leaky_relu(self, slope: Self) -> Self {
        let operands = [self.native, self.constant(0.0).native];
        self.with(T::at_most(self.simd, operands))
            .mul_add(slope, self.with(T::at_least(self.simd, operands)))
    }

    /// `exp(-|x|)`, which cannot overflow.
    #[inline(always)]
    pub fn decay<const K: usize>(x: [Self; K]) -> [Self; K] {
        let natives = T::decay_lanes(x[0].simd, each!([x[0].native; K], |k| x[k].native));
        each!(x, |k| x[k].with(natives[k]))
    }

    /// `[2^n, n]` for the whole `n` that is nearest to the binary logarithm of a positive number.
    #[inline(always)]
    pub fn nearest_power_of_two(self) -> [Self; 2] {
        let [power, exponent] = T::binade_lanes(self.simd, (self * self.constant(SQRT_2)).native);
        [self.with(power), self.with(exponent)]
    }

    #[inline(always)]
    pub fn sum(self) -> T {
        T::sum_lanes(self.simd, self.native)
    }

    /// The [`sum`](Self::sum) of each register.
    #[inline(always)]
    pub fn sums<const H: usize>(registers: [Self; H]) -> [T; H] {
        #[cfg(target_arch = "x86_64")]
        if const { H > 1 && H <= 4 && size_of::<T>() == 4 && Self::COUNT >= 8 } {
            let natives = each!([registers[0].native; 4], |at| registers[at % H].native);
            // SAFETY: only the levels that include AVX have registers of eight lanes or more.
            let sums = unsafe { sum_four(natives) };
            return each!([T::zero(); H], |head| bytemuck::cast(sums[head]));
        }
        each!([T::zero(); H], |head| registers[head].sum())
    }
}

/// Sums four registers of f32 while transposing them, in a third of the instructions of four separate sums.
///
/// # Safety
///
/// The processor must have AVX.
#[cfg(target_arch = "x86_64")]
#[inline(always)]
unsafe fn sum_four<R: bytemuck::Pod>(registers: [R; 4]) -> [f32; 4] {
    use std::arch::x86_64::*;
    // SAFETY: the caller's promise.
    unsafe {
        let [a, b, c, d] = each!([_mm256_setzero_ps(); 4], |at| {
            let (eights, _) = bytemuck::cast_slice::<R, f32>(std::slice::from_ref(&registers[at])).as_chunks::<8>();
            match *eights {
                [low, high] => _mm256_add_ps(bytemuck::cast(low), bytemuck::cast(high)),
                _ => bytemuck::cast(eights[0]),
            }
        });
        let ab = _mm256_add_ps(_mm256_unpacklo_ps(a, b), _mm256_unpackhi_ps(a, b));
        let cd = _mm256_add_ps(_mm256_unpacklo_ps(c, d), _mm256_unpackhi_ps(c, d));
        let all = _mm256_add_ps(_mm256_shuffle_ps::<0x44>(ab, cd), _mm256_shuffle_ps::<0xEE>(ab, cd));
        bytemuck::cast(_mm_add_ps(_mm256_castps256_ps128(all), _mm256_extractf128_ps::<1>(all)))
    }
}

macro_rules! impl_operators {
    ($($trait:ident $method:ident $instruction:ident),*) => {$(
        impl<S: Simd, T: Real> $trait for Lanes<S, T> {
            type Output = Self;

            #[inline(always)]
            fn $method(self, other: Self) -> Self {
                self.with(T::$instruction(self.simd, [self.native, other.native]))
            }
        }
    )*};
}
impl_operators!(Add add add_lanes, Sub sub sub_lanes, Mul mul mul_lanes, Div div div_lanes);

/// Replaces each register of `values` by `body` of it and of the same lanes of `others`.
#[inline(always)]
pub(crate) fn update<S: Simd, T: Real, const N: usize>(
    simd: S,
    values: &mut [T],
    others: [&[T]; N],
    body: impl Fn(Lanes<S, T>, [Lanes<S, T>; N]) -> Lanes<S, T>,
) {
    update_from::<S, T, 0, N>(
        simd,
        values,
        [],
        others,
        #[inline(always)]
        |value, [], others| body(value, others),
    );
}

/// [`update`] with the rows of tensors too, as they are stored.
#[inline(always)]
pub(crate) fn update_from<S: Simd, E: Stored, const M: usize, const N: usize>(
    simd: S,
    values: &mut [E::Real],
    rows: [&[E]; M],
    others: [&[E::Real]; N],
    body: impl Fn(Lanes<S, E::Real>, [Lanes<S, E::Real>; M], [Lanes<S, E::Real>; N]) -> Lanes<S, E::Real>,
) {
    let lanes = Lanes::<S, E::Real>::COUNT;
    let whole = values.len() / lanes * lanes;
    let (head, tail) = values.split_at_mut(whole);
    for (index, chunk) in head.chunks_exact_mut(lanes).enumerate() {
        let at = index * lanes;
        body(
            Lanes::load_whole(simd, chunk),
            load_each::<S, E, M, true>(simd, rows, at),
            load_each::<S, E::Real, N, true>(simd, others, at),
        )
        .store_whole(chunk);
    }
    if !tail.is_empty() {
        body(
            Lanes::load(simd, tail),
            load_each::<S, E, M, false>(simd, rows, whole),
            load_each::<S, E::Real, N, false>(simd, others, whole),
        )
        .store(tail);
    }
}

/// Overwrites one row of a block with `body` of the same lanes of `rows` and `others`.
///
/// A store of part of a register is slow, so the last one runs on into the next rows, which must be written later.
#[inline(always)]
pub(crate) fn write_row<S: Simd, E: Stored, const M: usize, const N: usize>(
    simd: S,
    (onwards, width): (&mut [E::Real], usize),
    rows: [&[E]; M],
    others: [&[E::Real]; N],
    body: impl Fn([Lanes<S, E::Real>; M], [Lanes<S, E::Real>; N]) -> Lanes<S, E::Real>,
) {
    for at in (0..width).step_by(Lanes::<S, E::Real>::COUNT) {
        body(load_each::<S, E, M, false>(simd, rows, at), load_each::<S, E::Real, N, false>(simd, others, at))
            .store(&mut onwards[at..]);
    }
}

#[inline(always)]
fn load_each<S: Simd, E: Stored, const N: usize, const IS_WHOLE: bool>(
    simd: S,
    rows: [&[E]; N],
    at: usize,
) -> [Lanes<S, E::Real>; N] {
    let mut registers = [Lanes::splat(simd, E::Real::of(0.0)); N];
    for (register, row) in registers.iter_mut().zip(rows) {
        *register = if IS_WHOLE { Lanes::load_whole(simd, &row[at..]) } else { Lanes::load(simd, &row[at..]) };
    }
    registers
}
