//! The constants with which every device computes the standard normal distribution function, for GELU.

/// The density at zero, `1 / sqrt(2 pi)`.
pub(crate) const PEAK_DENSITY: f64 = 0.398_942_280_401_432_7;

/// In f32, the tail beyond `|x|` is the density times a polynomial in `t = 1 / (1 + TAIL_SCALE * |x|)`, to within 7.5e-8
/// (Abramowitz and Stegun, formula 26.2.17).
pub(crate) const TAIL_SCALE: f32 = 0.231_641_9;
/// The coefficients of that polynomial, from `t^5` down to `t`.
pub(crate) const TAIL_COEFFICIENTS: [f32; 5] = [1.330_274_5, -1.821_255_9, 1.781_477_9, -0.356_563_78, 0.319_381_54];

/// In f64, the function is `1/2 + density * (x + x^3 / 3 + x^5 / (3 * 5) + ...)`, with this many terms.
pub(crate) const SERIES_TERMS: u32 = 130;
/// Beyond this distance from zero the tail is below the rounding of f64, and the series would need more terms.
pub(crate) const SERIES_LIMIT: f32 = 8.5;
