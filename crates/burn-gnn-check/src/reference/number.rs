//! Reverse-mode automatic differentiation of scalars, so that a formula yields its own gradient.

use std::{
    cell::RefCell,
    iter::Sum,
    ops::{Add, Div, Mul, Neg, Sub},
};

use super::Matrix;

/// An `f64` that records how it was computed, so that [`differentiate`] can compute its derivatives.
#[derive(Debug, Clone, Copy)]
pub struct Number {
    value: f64,
    /// Its place on the tape, unless it is a constant.
    step: Option<usize>,
}

/// The operands of one operation on the tape, each with the partial derivative of the result with respect to it.
type Step = [Option<(usize, f64)>; 2];

thread_local! {
    static TAPE: RefCell<Vec<Step>> = const { RefCell::new(Vec::new()) };
}

fn record(step: Step) -> Option<usize> {
    TAPE.with_borrow_mut(|tape| {
        tape.push(step);
        Some(tape.len() - 1)
    })
}

impl Number {
    /// The plain `f64` value.
    pub fn value(self) -> f64 {
        self.value
    }

    /// Applies a custom function of one variable, given its `value` and its derivative `slope` at this number.
    pub fn then(self, value: f64, slope: f64) -> Self {
        Self::of_two(value, (self, slope), (Self::from(0.0), 0.0))
    }

    /// The exponential.
    pub fn exp(self) -> Self {
        self.then(self.value.exp(), self.value.exp())
    }

    /// The square root.
    pub fn sqrt(self) -> Self {
        self.then(self.value.sqrt(), 0.5 / self.value.sqrt())
    }

    /// The hyperbolic tangent.
    pub fn tanh(self) -> Self {
        self.then(self.value.tanh(), 1.0 - self.value.tanh().powi(2))
    }

    fn of_two(value: f64, left: (Self, f64), right: (Self, f64)) -> Self {
        let step = [left, right].map(|(operand, slope)| Some((operand.step?, slope)));
        Self { value, step: if step == [None, None] { None } else { record(step) } }
    }
}

impl From<f64> for Number {
    fn from(value: f64) -> Self {
        Self { value, step: None }
    }
}

macro_rules! impl_operator {
    ($trait:ident, $method:ident, |$a:ident, $b:ident| $value:expr, $left:expr, $right:expr) => {
        impl<R: Into<Number>> $trait<R> for Number {
            type Output = Self;

            fn $method(self, other: R) -> Self {
                let other = other.into();
                let ($a, $b) = (self.value, other.value);
                Self::of_two($value, (self, $left), (other, $right))
            }
        }
    };
}
impl_operator!(Add, add, |a, b| a + b, 1.0, 1.0);
impl_operator!(Sub, sub, |a, b| a - b, 1.0, -1.0);
impl_operator!(Mul, mul, |a, b| a * b, b, a);
impl_operator!(Div, div, |a, b| a / b, 1.0 / b, -a / (b * b));

impl Neg for Number {
    type Output = Self;

    fn neg(self) -> Self {
        self * -1.0
    }
}

impl Sum for Number {
    fn sum<I: Iterator<Item = Self>>(terms: I) -> Self {
        let mut total = Compensated::default();
        let rounded = terms.inspect(|term| total.add(term.value)).fold(Self::from(0.0), Add::add);
        Self { value: total.value(), ..rounded }
    }
}

/// A sum that keeps its rounding errors (Neumaier's method). Over the edges of a hub, those of a plain sum would exceed
/// the errors of the `f64` kernels that the reference checks.
#[derive(Clone, Copy, Default)]
struct Compensated {
    sum: f64,
    error: f64,
}

impl Compensated {
    fn add(&mut self, term: f64) {
        let (larger, smaller) = if self.sum.abs() >= term.abs() { (self.sum, term) } else { (term, self.sum) };
        self.sum += term;
        self.error += (larger - self.sum) + smaller;
    }

    fn value(self) -> f64 {
        // The error of an infinite sum is NaN.
        if self.sum.is_finite() { self.sum + self.error } else { self.sum }
    }
}

/// Evaluates `formula`. Returns its output, and the gradient of `sum(output * cotangent)` with respect to each input.
///
/// `cotangent` is called with the shape of the output. A [`Number`] that is created inside `formula` must not be used
/// after it returns.
pub fn differentiate(
    inputs: &[Matrix<f64>],
    formula: impl FnOnce(&[Matrix]) -> Matrix,
    cotangent: impl FnOnce([usize; 2]) -> Matrix<f64>,
) -> (Matrix<f64>, Vec<Matrix<f64>>) {
    let outer = TAPE.take();
    let leaf = |value| Number { value, step: record([None, None]) };
    let inputs: Vec<Matrix> = inputs.iter().map(|input| input.map(leaf)).collect();
    let output = formula(&inputs);
    let (tape, cotangent) = (TAPE.replace(outer), cotangent(output.dims()));
    assert_eq!(cotangent.dims(), output.dims(), "the cotangent must have the shape of the output");

    let mut gradients = vec![Compensated::default(); tape.len()];
    for (number, &seed) in output.values().iter().zip(cotangent.values()) {
        number.step.into_iter().for_each(|step| gradients[step].add(seed));
    }
    for (step, operands) in tape.iter().enumerate().rev() {
        let gradient = gradients[step].value();
        for &(operand, slope) in operands.iter().flatten() {
            gradients[operand].add(slope * gradient);
        }
    }
    let gradient = |number: Number| number.step.map_or(0.0, |step| gradients[step].value());
    (output.map(Number::value), inputs.iter().map(|input| input.map(gradient)).collect())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn long_sums_and_their_gradients_are_rounded_once() {
        let formula = |v: &[Matrix]| Matrix::from_fn([1, 1], |_, _| (0..10_000).map(|_| v[0][(0, 0)] * 0.1).sum());
        let ones = |dims| Matrix::from_fn(dims, |_, _| 1.0);
        let (output, gradients) = differentiate(&[ones([1, 1])], formula, ones);
        assert_eq!([output[(0, 0)], gradients[0][(0, 0)]], [1000.0; 2]);
    }

    #[test]
    fn a_sum_with_an_infinite_term_is_infinite() {
        let sum: Number = [1.0, f64::NEG_INFINITY, 2.0].into_iter().map(Number::from).sum();
        assert_eq!(sum.value(), f64::NEG_INFINITY);
    }
}
