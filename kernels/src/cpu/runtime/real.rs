//! The types to compute in, and their vector instructions under one set of names.

use std::{
    fmt::Debug,
    ops::{Add, Mul, Sub},
};

use bytemuck::Pod;
use num_traits::Float;
use pulp::Simd;

use super::{stored::Stored, unroll::each};

pub(crate) trait Real: Float + Stored<Real = Self> + Debug {
    type Native<S: Simd>: Pod;
    /// Four values in a vector, at every level.
    type Four: Pod + Add<Output = Self::Four> + Sub<Output = Self::Four> + Mul<Output = Self::Four>;

    const LANE_NUMBERS: [Self; 16];

    fn of(value: f64) -> Self;
    /// A whole number that is not negative. From `2^23` on, the result is only known to be at least `2^23`.
    fn to_index(self) -> usize;

    fn splat<S: Simd>(simd: S, value: Self) -> Self::Native<S>;
    fn store_partial<S: Simd>(simd: S, values: &mut [Self], a: Self::Native<S>);
    fn add_lanes<S: Simd>(simd: S, operands: [Self::Native<S>; 2]) -> Self::Native<S>;
    fn sub_lanes<S: Simd>(simd: S, operands: [Self::Native<S>; 2]) -> Self::Native<S>;
    fn mul_lanes<S: Simd>(simd: S, operands: [Self::Native<S>; 2]) -> Self::Native<S>;
    fn div_lanes<S: Simd>(simd: S, operands: [Self::Native<S>; 2]) -> Self::Native<S>;
    fn mul_add_lanes<S: Simd>(simd: S, operands: [Self::Native<S>; 3]) -> Self::Native<S>;
    /// `[a, b, then, otherwise]`.
    fn if_equal<S: Simd>(simd: S, operands: [Self::Native<S>; 4]) -> Self::Native<S>;
    fn if_greater<S: Simd>(simd: S, operands: [Self::Native<S>; 4]) -> Self::Native<S>;
    /// `[a, b, then]`, with zero otherwise.
    fn only_if_greater<S: Simd>(simd: S, operands: [Self::Native<S>; 3]) -> Self::Native<S>;
    /// `[a, limit]`: the smaller of the two, or `a` if that is NaN.
    fn at_most<S: Simd>(simd: S, operands: [Self::Native<S>; 2]) -> Self::Native<S>;
    /// `[a, limit]`: the greater of the two, or `a` if that is NaN.
    fn at_least<S: Simd>(simd: S, operands: [Self::Native<S>; 2]) -> Self::Native<S>;
    fn if_greater_four(operands: [Self::Four; 4]) -> Self::Four;
    fn greater_four(operands: [Self::Four; 2]) -> Self::Four;
    fn transpose_fours(rows: [[Self; 4]; 4]) -> [[Self; 4]; 4];
    fn sum_lanes<S: Simd>(simd: S, a: Self::Native<S>) -> Self;
    /// `[exp(a), exp(a) - 1]`, each accurate in its own right. The compiler drops the unused one.
    fn exp_lanes<S: Simd>(simd: S, a: Self::Native<S>) -> [Self::Native<S>; 2];
    /// `exp(-|a|)` of each.
    fn decay_lanes<S: Simd, const K: usize>(simd: S, a: [Self::Native<S>; K]) -> [Self::Native<S>; K];
    /// `[2^n, n]` for the greatest power of two that does not exceed a positive `a`.
    fn binade_lanes<S: Simd>(simd: S, a: Self::Native<S>) -> [Self::Native<S>; 2];
}

/// The minimum and maximum of x86 give their second operand if either is NaN. Those of other levels may drop a NaN.
#[inline(always)]
const fn is_x86_vector<S: Simd>() -> bool {
    cfg!(any(target_arch = "x86", target_arch = "x86_64")) && !S::IS_SCALAR
}

macro_rules! impl_real {
    ($real:ty, $four:ty, $native:ident, $exp:ident, $decay:ident, $binade:ident, $splat:ident, $store:ident,
     [$($binary:ident => $instruction:ident),*], [$($choice:ident => $compare:ident),*],
     [$greater:ident, $and:ident, $min:ident, $max:ident], $mul_add:ident, $select:ident, $sum:ident) => {
        impl Real for $real {
            type Native<S: Simd> = S::$native;
            type Four = $four;

            const LANE_NUMBERS: [Self; 16] =
                [0., 1., 2., 3., 4., 5., 6., 7., 8., 9., 10., 11., 12., 13., 14., 15.];

            #[inline(always)]
            fn of(value: f64) -> Self {
                value as Self
            }
            #[inline(always)]
            fn to_index(self) -> usize {
                // The low bits of this number count ones. Unlike a cast, this needs no test for saturation.
                const WHOLE: $real = (1u64 << (<$real>::MANTISSA_DIGITS - 1)) as $real;
                ((self + WHOLE).to_bits() - WHOLE.to_bits()) as usize
            }
            #[inline(always)]
            fn splat<S: Simd>(simd: S, value: Self) -> S::$native {
                simd.$splat(value)
            }
            #[inline(always)]
            fn store_partial<S: Simd>(simd: S, values: &mut [Self], a: S::$native) {
                simd.$store(values, a)
            }
            $(#[inline(always)]
            fn $binary<S: Simd>(simd: S, [a, b]: [S::$native; 2]) -> S::$native {
                simd.$instruction(a, b)
            })*
            $(#[inline(always)]
            fn $choice<S: Simd>(simd: S, [a, b, then, otherwise]: [S::$native; 4]) -> S::$native {
                simd.$select(simd.$compare(a, b), then, otherwise)
            })*
            #[inline(always)]
            fn only_if_greater<S: Simd>(simd: S, [a, b, then]: [S::$native; 3]) -> S::$native {
                let mask = simd.$greater(a, b);
                // Where a mask is a register like any other, selecting takes more than one instruction.
                match bytemuck::try_cast(mask) {
                    Ok(bits) => simd.$and(bits, then),
                    Err(_) => simd.$select(mask, then, simd.$splat(0.0)),
                }
            }
            #[inline(always)]
            fn at_most<S: Simd>(simd: S, [a, limit]: [S::$native; 2]) -> S::$native {
                if is_x86_vector::<S>() { simd.$min(limit, a) } else { Self::if_greater(simd, [a, limit, limit, a]) }
            }
            #[inline(always)]
            fn at_least<S: Simd>(simd: S, [a, limit]: [S::$native; 2]) -> S::$native {
                if is_x86_vector::<S>() { simd.$max(limit, a) } else { Self::if_greater(simd, [limit, a, limit, a]) }
            }
            #[inline(always)]
            fn mul_add_lanes<S: Simd>(simd: S, [a, b, c]: [S::$native; 3]) -> S::$native {
                simd.$mul_add(a, b, c)
            }
            #[inline(always)]
            fn if_greater_four([a, b, then, otherwise]: [$four; 4]) -> $four {
                a.simd_gt(b).select(then, otherwise)
            }
            #[inline(always)]
            fn greater_four([a, b]: [$four; 2]) -> $four {
                a.fast_max(b)
            }
            #[inline(always)]
            fn transpose_fours(rows: [[Self; 4]; 4]) -> [[Self; 4]; 4] {
                bytemuck::cast(<$four>::transpose(bytemuck::cast(rows)))
            }
            #[inline(always)]
            fn sum_lanes<S: Simd>(simd: S, a: S::$native) -> Self {
                simd.$sum(a)
            }
            #[inline(always)]
            fn exp_lanes<S: Simd>(simd: S, a: S::$native) -> [S::$native; 2] {
                $exp(simd, a)
            }
            #[inline(always)]
            fn decay_lanes<S: Simd, const K: usize>(simd: S, a: [S::$native; K]) -> [S::$native; K] {
                $decay(simd, a)
            }
            #[inline(always)]
            fn binade_lanes<S: Simd>(simd: S, a: S::$native) -> [S::$native; 2] {
                $binade(simd, a)
            }
        }
    };
}

impl_real!(
    f32, wide::f32x4, f32s, exp_f32s, decay_f32s, binade_f32s, splat_f32s, partial_store_f32s,
    [add_lanes => add_f32s, sub_lanes => sub_f32s, mul_lanes => mul_f32s, div_lanes => div_f32s],
    [if_equal => equal_f32s, if_greater => greater_than_f32s],
    [greater_than_f32s, and_f32s, min_f32s, max_f32s], mul_add_e_f32s, select_f32s, reduce_sum_f32s
);
impl_real!(
    f64, wide::f64x4, f64s, exp_f64s, decay_f64s, binade_f64s, splat_f64s, partial_store_f64s,
    [add_lanes => add_f64s, sub_lanes => sub_f64s, mul_lanes => mul_f64s, div_lanes => div_f64s],
    [if_equal => equal_f64s, if_greater => greater_than_f64s],
    [greater_than_f64s, and_f64s, min_f64s, max_f64s], mul_add_e_f64s, select_f64s, reduce_sum_f64s
);

/// Zero below -87.7, and constant above 88.
#[inline(always)]
fn exp_f32s<S: Simd>(simd: S, x: S::f32s) -> [S::f32s; 2] {
    let x = f32::at_most(simd, [x, simd.splat_f32s(88.0)]);
    let [[power], [p]] = exp_parts(simd, [x]);
    [simd.mul_add_e_f32s(power, p, power), simd.mul_add_e_f32s(power, p, simd.sub_f32s(power, simd.splat_f32s(1.0)))]
}

#[inline(always)]
fn decay_f32s<S: Simd, const K: usize>(simd: S, x: [S::f32s; K]) -> [S::f32s; K] {
    let sign = simd.splat_f32s(-0.0);
    let [power, p] = exp_parts(simd, each!(x, |k| simd.or_f32s(x[k], sign)));
    each!(x, |k| simd.mul_add_e_f32s(power[k], p[k], power[k]))
}

/// `[2^n, p]` such that `exp(x) = 2^n * (1 + p)`, for `x` up to 88.
#[inline(always)]
fn exp_parts<S: Simd, const K: usize>(simd: S, x: [S::f32s; K]) -> [[S::f32s; K]; 2] {
    // Adding this rounds to an integer, which is then in the low bits with the exponent's bias.
    const ROUND: f32 = 12_582_912.0 + 127.0;
    // The high part has few enough bits that its product with n is exact.
    const LN_2: [f32; 2] = [355.0 / 512.0, -2.121_944_4e-4];
    const TAYLOR: [f32; 6] = [1.0 / 5040.0, 1.0 / 720.0, 1.0 / 120.0, 1.0 / 24.0, 1.0 / 6.0, 0.5];

    // Here n is -127, whose power has the bits of zero.
    let (low, round) = (simd.splat_f32s(-88.0), simd.splat_f32s(ROUND));
    let x = each!(x, |k| f32::at_least(simd, [x[k], low]));
    let log2_e = simd.splat_f32s(std::f32::consts::LOG2_E);
    let rounded = each!(x, |k| simd.mul_add_e_f32s(x[k], log2_e, round));
    let n = each!(x, |k| simd.sub_f32s(rounded[k], round));
    let mut r = x;
    for part in LN_2 {
        r = each!(x, |k| simd.mul_add_e_f32s(n[k], simd.splat_f32s(-part), r[k]));
    }
    let mut p = [simd.splat_f32s(TAYLOR[0]); K];
    for &coefficient in &TAYLOR[1..] {
        p = each!(x, |k| simd.mul_add_e_f32s(p[k], r[k], simd.splat_f32s(coefficient)));
    }
    let shift = simd.splat_u32s(23);
    [
        each!(x, |k| {
            let bits = simd.transmute_u32s_f32s(rounded[k]);
            simd.transmute_f32s_u32s(simd.wrapping_dyn_shl_u32s(bits, shift))
        }),
        each!(x, |k| simd.mul_add_e_f32s(p[k], simd.mul_f32s(r[k], r[k]), r[k])),
    ]
}

#[inline(always)]
fn binade_f32s<S: Simd>(simd: S, x: S::f32s) -> [S::f32s; 2] {
    // The low bits of this number count ones.
    const WHOLE: f32 = 8_388_608.0;
    let power = simd.and_f32s(x, simd.splat_f32s(f32::INFINITY));
    let biased = simd.wrapping_dyn_shr_u32s(simd.transmute_u32s_f32s(power), simd.splat_u32s(23));
    let counted = simd.or_f32s(simd.transmute_f32s_u32s(biased), simd.splat_f32s(WHOLE));
    [power, simd.sub_f32s(counted, simd.splat_f32s(WHOLE + 127.0))]
}

#[inline(always)]
fn binade_f64s<S: Simd>(simd: S, x: S::f64s) -> [S::f64s; 2] {
    let power = simd.and_f64s(x, simd.splat_f64s(f64::INFINITY));
    let mut exponent = [power];
    for value in bytemuck::cast_slice_mut::<_, f64>(&mut exponent) {
        *value = f64::from((value.to_bits() >> 52) as i32 - 1023);
    }
    [power, exponent[0]]
}

#[inline(always)]
fn decay_f64s<S: Simd, const K: usize>(_: S, mut x: [S::f64s; K]) -> [S::f64s; K] {
    for value in bytemuck::cast_slice_mut::<_, f64>(&mut x) {
        *value = (-value.abs()).exp();
    }
    x
}

/// People choose f64 for its digits, so these come from the standard library.
#[inline(always)]
fn exp_f64s<S: Simd>(_: S, x: S::f64s) -> [S::f64s; 2] {
    let mut results = [x; 2];
    let (exp, exp_m1) = bytemuck::cast_slice_mut::<_, f64>(&mut results).split_at_mut(S::F64_LANES);
    for (exp, exp_m1) in exp.iter_mut().zip(exp_m1) {
        (*exp, *exp_m1) = (exp.exp(), exp_m1.exp_m1());
    }
    results
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn exp_is_within_a_few_units_in_the_last_place() {
        let tiny = (1..40).flat_map(|k| [0.5f32.powi(k), -(0.5f32.powi(k))]);
        for x in (-8700..=8800).map(|step| step as f32 / 100.0).chain(tiny) {
            let exact = [f64::from(x).exp(), f64::from(x).exp_m1()];
            for (actual, exact) in exp_f32s(pulp::Scalar, x).into_iter().zip(exact) {
                assert!((f64::from(actual) - exact).abs() <= 3e-7 * exact.abs(), "at {x}: {actual}, not {exact}");
            }
        }
    }

    #[test]
    fn exp_handles_the_ends_of_the_range() {
        assert_eq!(exp_f32s(pulp::Scalar, f32::NEG_INFINITY), [0.0, -1.0]);
        assert!(exp_f32s(pulp::Scalar, f32::NAN)[0].is_nan());
        assert!(exp_f32s(pulp::Scalar, f32::INFINITY)[0] > 1e38);
    }
}
