//! PyTorch Geometric's checkpoints, in and out.
//!
//! A [`StateDict`] loads into any module made of this crate's layers and Burn's own, and is made
//! from one. Your module's fields have the names of the Python model's attributes; the keys inside
//! each layer, transposes and the order of gates are worked out here.
//!
//! ```
//! # use burn::{nn::{Linear, LinearConfig}, prelude::*};
//! # use burn_gnn::prelude::*;
//! #[derive(Module, Debug)]
//! struct Net {
//!     conv: Gcn,
//!     head: Linear,
//! }
//!
//! # let device = Device::flex();
//! let new = || Net { conv: GcnConfig::new(8, 4).init(&device), head: LinearConfig::new(4, 2).init(&device) };
//! let state = StateDict::from_module(&new())?;
//! assert!(state.keys().eq(["conv.bias", "conv.lin.weight", "head.bias", "head.weight"]));
//!
//! let mut model = new();
//! state.load_into(&mut model)?;
//! # Ok::<(), burn_gnn::store::StoreError>(())
//! ```
//!
//! To save a model for this library, with its preprocessing, use a [`Predictor`](crate::predict::Predictor).

mod error;
mod file;
mod state_dict;

pub use error::{Mismatch, Misshapen, StoreError};
pub use state_dict::StateDict;
