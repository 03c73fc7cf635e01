//! The sigmoid and the softplus, on several registers at once.
//!
//! Each is a long chain of dependent instructions. A processor overlaps two such chains at most,
//! unless their instructions alternate, so every step here is taken on all registers in turn.

use pulp::Simd;

use super::runtime::{lanes::Lanes, real::Real, unroll::each};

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
    let square = each!(x, |k| ratio[k] * ratio[k]);
    let terms = if size_of::<T>() < 8 { 7 } else { 17 };
    let mut series = [one.constant(2.0 / f64::from(2 * terms - 1)); K];
    for term in (0..terms - 1).rev() {
        let coefficient = one.constant(2.0 / f64::from(2 * term + 1));
        series = each!(x, |k| series[k].mul_add(square[k], coefficient));
    }
    [each!(x, |k| series[k].mul_add(ratio[k], x[k].if_greater(zero, x[k], zero))), slope]
}
