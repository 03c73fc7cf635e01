//! Outputs and gradients against the f64 reference, on awkward graphs.
//!
//! The seed is fixed. `PROPTEST_RNG_SEED` picks another, and `PROPTEST_CASES` runs more cases.

mod attention;
mod equivariant;
mod formulas;
mod gates;
mod harness;
mod layers;
mod messages;
mod operations;
mod recurrent;
mod relations;

pub use harness::graph_of;
