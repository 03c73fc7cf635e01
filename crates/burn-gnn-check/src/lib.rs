//! Tools for testing graph layers written for Burn, both your own and those of `burn-gnn`.
//!
//! - [`GradientCheck`] compares a module's gradients with finite differences.
//! - [`ReferenceCheck`] compares a module's output and gradients with those of its formula in `f64`.
//! - [`strategies`] generates graphs with corner cases, for property tests with proptest.
//! - [`mod@reference`] has reference implementations of graph operations in plain `f64` loops, with exact gradients.
//!
//! This crate does not depend on `burn-gnn`, so it shares no code with what it checks.

mod formula;
mod gradient;
pub mod reference;
pub mod strategies;

pub use formula::{Parameters, ReferenceCheck, ReferenceError};
pub use gradient::{GradientCheck, GradientError};
