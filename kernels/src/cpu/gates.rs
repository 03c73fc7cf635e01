//! The sigmoid and the softplus, on several registers at once, and the normal distribution function.
//!
//! Each is a long chain of dependent instructions. A processor overlaps two such chains at most,
//! unless their instructions alternate, so every step here is taken on all registers in turn.

use std::f64::consts::LN_2;

use pulp::Simd;

use super::runtime::{lanes::Lanes, real::Real, unroll::each};
use crate::normal::{PEAK_DENSITY, SERIES_LIMIT, SERIES_TERMS, TAIL_COEFFICIENTS, TAIL_SCALE};

/// The sigmoid and its derivative.
#[inline(always)]
pub(super) fn sigmoid<S: Simd, T: Real, const K: usize>(x: [Lanes<S, T>; K]) -> [[Lanes<S, T>; K]; 2] {
    let (zero, one, decay) = (x[0].constant(0.0), x[0].constant(1.0), Lanes::decay(x));
    let large = each!(x, |k| one / (one + decay[k]));
    let small = each!(x, |k| decay[k] * large[k]);
    [each!(x, |k| x[k].if_greater(zero, large[k], small[k])), each!(x, |k| small[k] * large[k])]
}

/// `ln(1 + exp(x))` and its derivative.
#[inline(always)]
pub(super) fn softplus<S: Simd, T: Real, const K: usize>(x: [Lanes<S, T>; K]) -> [[Lanes<S, T>; K]; 2] {
    let (zero, one, decay) = (x[0].constant(0.0), x[0].constant(1.0), Lanes::decay(x));
    // ln(1 + d) = 2 atanh(d / (2 + d)), whose series gains a digit with each term.
    let ratio = each!(x, |k| decay[k] / (one.constant(2.0) + decay[k]));
    let slope = each!(x, |k| x[k].if_greater(zero, one, decay[k]) / (one + decay[k]));
    let series = atanh_series(ratio, if size_of::<T>() < 8 { 7 } else { 17 });
    [each!(x, |k| series[k].mul_add(ratio[k], x[k].only_if_greater(zero, x[k]))), slope]
}

/// `ln(1 + x)`, for a positive `x`.
#[inline(always)]
pub(super) fn ln_1p<S: Simd, T: Real, const K: usize>(x: [Lanes<S, T>; K]) -> [Lanes<S, T>; K] {
    let one = x[0].constant(1.0);
    let powers = each!([[one; 2]; K], |k| (x[k] + one).nearest_power_of_two());
    // ln(u / p) = 2 atanh((u - p) / (u + p)). This order of additions keeps the digits of a small `x`.
    let ratio = each!(x, |k| (x[k] + (one - powers[k][0])) / (x[k] + one + powers[k][0]));
    let series = atanh_series(ratio, if size_of::<T>() < 8 { 5 } else { 11 });
    each!(x, |k| series[k].mul_add(ratio[k], powers[k][1] * one.constant(LN_2)))
}

/// The first terms of `2 atanh(x) / x`.
#[inline(always)]
fn atanh_series<S: Simd, T: Real, const K: usize>(x: [Lanes<S, T>; K], terms: u32) -> [Lanes<S, T>; K] {
    let square = each!(x, |k| x[k] * x[k]);
    let mut series = [x[0].constant(2.0 / f64::from(2 * terms - 1)); K];
    for term in (0..terms - 1).rev() {
        let coefficient = x[0].constant(2.0 / f64::from(2 * term + 1));
        series = each!(x, |k| series[k].mul_add(square[k], coefficient));
    }
    series
}

/// The standard normal distribution function and its derivative, the density.
#[inline(always)]
pub(super) fn normal<S: Simd, T: Real>(x: Lanes<S, T>) -> [Lanes<S, T>; 2] {
    let (zero, one) = (x.constant(0.0), x.constant(1.0));
    let (distance, square) = (x.if_greater(zero, x, zero - x), x * x);
    let density = Lanes::decay([square * x.constant(0.5)])[0] * x.constant(PEAK_DENSITY);
    let tail = if size_of::<T>() < 8 {
        let t = one / distance.mul_add(x.constant(TAIL_SCALE.into()), one);
        let mut polynomial = zero;
        for coefficient in TAIL_COEFFICIENTS {
            polynomial = (polynomial + x.constant(coefficient.into())) * t;
        }
        density * polynomial
    } else {
        let mut series = one;
        for term in (1..SERIES_TERMS).rev() {
            series = series.mul_add(square / x.constant(f64::from(2 * term + 1)), one);
        }
        distance.if_greater(x.constant(SERIES_LIMIT.into()), zero, x.constant(0.5) - density * distance * series)
    };
    [x.if_greater(zero, one - tail, tail), density]
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn ln_1p_is_within_a_few_units_in_the_last_place() {
        for x in (-8000..=8000).map(|step| (f64::from(step) / 100.0).exp()) {
            let single = ln_1p([Lanes::splat(pulp::Scalar, x as f32)])[0].sum();
            let exact = f64::from(x as f32).ln_1p();
            assert!((f64::from(single) - exact).abs() <= 3e-7 * exact, "at {x}: {single}, not {exact}");
            let double = ln_1p([Lanes::splat(pulp::Scalar, x)])[0].sum();
            assert!((double - x.ln_1p()).abs() <= 1e-15 * x.ln_1p(), "at {x}: {double}, not {}", x.ln_1p());
        }
    }
}
