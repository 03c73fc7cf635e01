//! Arithmetic on vectors that gives the same answers on every driver.

use cubecl::prelude::*;

use crate::normal::{SERIES_LIMIT, SERIES_TERMS, TAIL_COEFFICIENTS, TAIL_SCALE};

#[cube]
pub(super) fn splat<F: Float, N: Size>(#[comptime] value: f32) -> Vector<F, N> {
    Vector::new(F::new(value))
}

#[cube]
pub(super) fn zeros<F: Float, N: Size>(#[comptime] len: usize) -> Array<Vector<F, N>> {
    let mut vectors = Array::<Vector<F, N>>::new(len);
    #[unroll]
    for at in 0..len {
        vectors[at] = splat::<F, N>(0.0f32);
    }
    vectors
}

/// The greater of the two, or NaN if either is.
#[cube]
pub(super) fn greatest<F: Float, N: Size>(a: Vector<F, N>, b: Vector<F, N>) -> Vector<F, N> {
    select_many(b.greater_than(&a).or(b.is_nan()), b, a)
}

#[cube]
pub(super) fn exp<F: Float, N: Size>(x: Vector<F, N>) -> Vector<F, N> {
    let bytes = F::size().comptime();
    if comptime![bytes < 8] {
        x.exp()
    } else {
        let (power, rest) = exp_parts(x);
        power * rest + power
    }
}

/// `exp(x) - 1`.
#[cube]
pub(super) fn exp_m1<F: Float, N: Size>(x: Vector<F, N>) -> Vector<F, N> {
    let bytes = F::size().comptime();
    if comptime![bytes < 8] {
        x.exp_m1()
    } else {
        let (power, rest) = exp_parts(x);
        power * rest + (power - splat::<F, N>(1.0f32))
    }
}

/// The logarithm of a number within the range of f32. Vulkan has none in f64, so that corrects the one in f32.
#[cube]
pub(super) fn ln<F: Float, N: Size>(x: Vector<F, N>) -> Vector<F, N> {
    let rough = Vector::<F, N>::cast_from(Vector::<f32, N>::cast_from(x).ln());
    let excess = x * exp(splat::<F, N>(0.0f32) - rough) - splat::<F, N>(1.0f32);
    rough + (excess - excess * excess * splat::<F, N>(0.5f32))
}

#[cube]
pub(super) fn leaky_relu<F: Float, N: Size>(x: Vector<F, N>, slope: F) -> Vector<F, N> {
    select_many(x.greater_than(&splat::<F, N>(0.0f32)), x, x * Vector::new(slope))
}

/// The sigmoid and its derivative. Some drivers give NaN for `exp` of a large argument.
#[cube]
pub(super) fn sigmoid<F: Float, N: Size>(x: Vector<F, N>) -> (Vector<F, N>, Vector<F, N>) {
    let (zero, one) = (splat::<F, N>(0.0f32), splat::<F, N>(1.0f32));
    let decay = exp(select_many(x.greater_than(&zero), zero - x, x));
    let large = one / (one + decay);
    let small = decay * large;
    (select_many(x.greater_than(&zero), large, small), small * large)
}

/// `ln(1 + exp(x))` and its derivative, without `ln`, which Vulkan lacks in f64.
#[cube]
pub(super) fn softplus<F: Float, N: Size>(x: Vector<F, N>) -> (Vector<F, N>, Vector<F, N>) {
    let (zero, one) = (splat::<F, N>(0.0f32), splat::<F, N>(1.0f32));
    let positive = x.greater_than(&zero);
    let decay = exp(select_many(positive, zero - x, x));
    // ln(1 + d) = 2 atanh(d / (2 + d)), whose series gains a digit with each term.
    let ratio = decay / (one + one + decay);
    let bytes = F::size().comptime();
    let terms = comptime![if bytes < 8 { 7u32 } else { 17u32 }];
    let mut series = zero;
    #[unroll]
    for term in 0..terms {
        series = series * ratio * ratio + one / splat::<F, N>(comptime![(2 * (terms - term) - 1) as f32]);
    }
    (select_many(positive, x, zero) + series * (ratio + ratio), select_many(positive, one, decay) / (one + decay))
}

/// The standard normal distribution function and its derivative, the density. `peak` is the density at zero, which
/// as a literal would have only f32 precision.
#[cube]
pub(super) fn normal<F: Float, N: Size>(x: Vector<F, N>, peak: Vector<F, N>) -> (Vector<F, N>, Vector<F, N>) {
    let (zero, half, one) = (splat::<F, N>(0.0f32), splat::<F, N>(0.5f32), splat::<F, N>(1.0f32));
    let positive = x.greater_than(&zero);
    let distance = select_many(positive, x, zero - x);
    let density = exp(zero - x * x * half) * peak;
    let bytes = F::size().comptime();
    let mut tail = zero;
    if comptime![bytes < 8] {
        let t = one / (one + distance * splat::<F, N>(TAIL_SCALE));
        #[unroll]
        for term in 0..5u32 {
            tail = (tail + splat::<F, N>(comptime![TAIL_COEFFICIENTS[term as usize]])) * t;
        }
        tail *= density;
    } else {
        let mut series = one;
        for term in 1..SERIES_TERMS {
            series = one + series * x * x / Vector::new(F::cast_from(2 * (SERIES_TERMS - term) + 1));
        }
        let is_far = distance.greater_than(&splat::<F, N>(SERIES_LIMIT));
        tail = select_many(is_far, zero, half - density * distance * series);
    }
    (select_many(positive, one - tail, tail), density)
}

/// `exp(x) = power * (1 + rest)` in f64, for which Vulkan has no `exp` and drivers give garbage.
/// Constants are sums and quotients of f32 values, as a shader's literals may have no more digits.
#[cube]
fn exp_parts<F: Float, N: Size>(input: Vector<F, N>) -> (Vector<F, N>, Vector<F, N>) {
    let (zero, one, limit) = (splat::<F, N>(0.0f32), splat::<F, N>(1.0f32), splat::<F, N>(708.0f32));
    let underflows = input.less_than(&(zero - limit));
    let x = select_many(underflows, zero, select_many(input.greater_than(&limit), limit, input));
    let negative = x.less_than(&zero);
    let doublings = select_many(negative, zero - x, x) * splat::<F, N>(std::f32::consts::LOG2_E);
    let count = Vector::<u32, N>::cast_from(doublings + splat::<F, N>(0.5f32));
    let n = select_many(negative, zero - one, one) * Vector::cast_from(count);
    let r = x
        - n * splat::<F, N>(comptime![LN_2[0]])
        - n * splat::<F, N>(comptime![LN_2[1]])
        - n * splat::<F, N>(comptime![LN_2[2]]);

    let mut rest = zero;
    #[unroll]
    for term in 0..13u32 {
        rest = (one + rest) * r / splat::<F, N>(comptime![(13 - term) as f32]);
    }
    let mut power = one;
    let mut base = select_many(negative, splat::<F, N>(0.5f32), splat::<F, N>(2.0f32));
    #[unroll]
    for bit in 0..10u32 {
        let mask = Vector::<u32, N>::new(comptime![1u32 << bit]);
        power = select_many((count & mask).equal(&mask), power * base, power);
        base = base * base;
    }
    (select_many(underflows, zero, power), rest)
}

/// Three terms that add up to `ln 2`.
const LN_2: [f32; 3] = [std::f32::consts::LN_2, -1.904_654_2e-9, -8.783_183e-17];
