//! The fitted scaling of a numeric column. These types are part of a saved model's format.

use std::f64::consts::TAU;

use serde::{Deserialize, Serialize};

/// The smallest clamping limit, in standard deviations from the mean. It applies however few training rows there are.
const LEAST_LIMIT: f64 = 100.0;
/// A day, a week and a mean Gregorian year, in seconds.
const PERIODS: [f64; 3] = [86_400.0, 604_800.0, 31_556_952.0];

/// Applies a transform, and then standardises to mean 0 and variance 1.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub(crate) struct Scaling {
    pub transform: Transform,
    /// The largest magnitude in training. Values are divided by it first, so that their squares cannot overflow.
    largest: Exact,
    mean: Exact,
    scale: Exact,
    /// The clamping limit, in standard deviations. No training row exceeds it, and it keeps later outliers from
    /// overflowing a layer.
    limit: Exact,
    /// Whether the training rows had missing values, in which case an indicator column is added.
    pub marks_missing: bool,
}

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Transform {
    Identity,
    /// `asinh(value / unit)`, which is linear near zero and a logarithm beyond the unit.
    Asinh {
        unit: Exact,
    },
    /// The time clamped to this range, followed by the sine and cosine of its position in each period.
    Calendar {
        first: Exact,
        last: Exact,
    },
}

/// A number that is stored as text, because a JSON parser may round a number's last bit.
#[derive(Debug, Clone, Copy, PartialEq, Default, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub(crate) struct Exact(f64);

impl From<Exact> for String {
    fn from(Exact(value): Exact) -> Self {
        format!("{value:e}")
    }
}

impl TryFrom<String> for Exact {
    type Error = std::num::ParseFloatError;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        text.parse().map(Self)
    }
}

impl Transform {
    pub const ASINH: Self = Self::Asinh { unit: Exact(1.0) };
    pub const CALENDAR: Self = Self::Calendar { first: Exact(0.0), last: Exact(0.0) };

    fn fitted_on(self, known: &[f64]) -> Self {
        match self {
            Self::Identity => self,
            Self::Asinh { .. } => {
                let mut sizes = Vec::from_iter(known.iter().map(|value| value.abs()));
                sizes.retain(|&size| size > 0.0);
                sizes.sort_unstable_by(f64::total_cmp);
                // Nine tenths of the values then lie where the curve is a logarithm.
                let unit = sizes.get(sizes.len() / 10).copied().unwrap_or(1.0);
                Self::Asinh { unit: Exact(unit) }
            }
            Self::Calendar { .. } => {
                let extreme = |pick| Exact(known.iter().copied().reduce(pick).unwrap_or(0.0));
                Self::Calendar { first: extreme(f64::min as fn(f64, f64) -> f64), last: extreme(f64::max) }
            }
        }
    }

    fn apply(self, value: f64) -> f64 {
        match self {
            Self::Identity => value,
            Self::Asinh { unit } => (value / unit.0).clamp(-1e300, 1e300).asinh(),
            Self::Calendar { first, last } => value.max(first.0).min(last.0),
        }
    }

    fn periods(self) -> &'static [f64] {
        match self {
            Self::Calendar { .. } => &PERIODS,
            _ => &[],
        }
    }
}

impl Scaling {
    /// NaN stands for a missing value.
    pub fn fit(transform: Transform, values: &[f64]) -> Self {
        let mut known = Vec::from_iter(values.iter().copied().filter(|value| !value.is_nan()));
        let transform = transform.fitted_on(&known);
        known.iter_mut().for_each(|value| *value = transform.apply(*value));
        let count = known.len().max(1) as f64;
        let largest = (known.iter()).fold(f64::MIN_POSITIVE, |most, value| most.max(value.abs()));
        let shares = || known.iter().map(|value| value / largest);
        let mean = shares().sum::<f64>() / count;
        let variance = shares().map(|share| (share - mean).powi(2)).sum::<f64>() / count;
        let scale = if variance > 0.0 { variance.sqrt().recip() } else { 0.0 };
        Self {
            transform,
            largest: Exact(largest),
            mean: Exact(mean),
            scale: Exact(scale),
            limit: Exact(count.sqrt().max(LEAST_LIMIT)),
            marks_missing: known.len() < values.len(),
        }
    }

    pub fn is_constant(&self) -> bool {
        self.scale.0 == 0.0
    }

    pub fn width(&self) -> usize {
        1 + 2 * self.transform.periods().len() + usize::from(self.marks_missing)
    }

    /// Appends the features of one value to `out`, and returns whether the value had to be clamped.
    pub fn encode(&self, value: f64, out: &mut Vec<f32>) -> bool {
        let is_missing = value.is_nan();
        let score = if is_missing || self.scale.0 == 0.0 {
            0.0
        } else {
            (self.transform.apply(value) / self.largest.0 - self.mean.0) * self.scale.0
        };
        out.push(score.max(-self.limit.0).min(self.limit.0) as f32);
        for period in self.transform.periods() {
            let (sine, cosine) = (TAU * value.rem_euclid(*period) / period).sin_cos();
            out.extend([sine, cosine].map(|wave| if is_missing { 0.0 } else { wave as f32 }));
        }
        out.extend(self.marks_missing.then_some(f32::from(is_missing)));
        score.abs() > self.limit.0
    }
}
