//! Tools for testing graph layers written for Burn, both your own and those of `burn-gnn`.
//!
//! - [`GradientCheck`] compares a module's gradients with finite differences.
//! - [`strategies`] generates graphs with corner cases, for property tests with proptest.
//! - [`mod@reference`] has reference implementations of graph operations in plain `f64` loops, with exact gradients.
//!
//! This crate does not depend on `burn-gnn`, so it shares no code with what it checks.

mod gradient;
pub mod reference;
pub mod strategies;

pub use gradient::{GradientCheck, GradientError};
