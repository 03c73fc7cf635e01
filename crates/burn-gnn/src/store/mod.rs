//! Import and export of PyTorch Geometric's checkpoints.
//!
//! A [`StateDict`] can be loaded into, or created from, any module that is made of this crate's layers and Burn's own.
//! Give your module's fields the same names as the Python model's attributes. The keys inside each layer, transposed
//! weights and the order of recurrent gates are converted automatically.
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
//! To save a model together with its preprocessing, for use in burn-gnn, use a
//! [`Predictor`](crate::predict::Predictor).

mod check;
mod error;
mod file;
mod state_dict;

pub use check::{Recording, check_output};
pub use error::{Mismatch, Misshapen, StoreError};
pub use state_dict::StateDict;
