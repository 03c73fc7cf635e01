//! The keys that a module's tensors have in a PyTorch state dict.
//!
//! Each layer declares its keys by implementing [`PygKeys`], and `store` uses them for both import and export. For any
//! other module, the keys are the names of its fields.

mod burn_modules;
mod entry;
mod field;
mod keys;
mod recurrent;

pub(crate) use burn_modules::BURN_MODULES;
pub(crate) use entry::{Entry, Role, Tensors};
pub(crate) use field::{EPILOGUE, Form, Spelling, as_row, renamed, same, special, spelled, transposed};
pub(crate) use keys::{KeyError, Keys, Naming, Namings, PygKeys, join};
pub(crate) use recurrent::lstm_cell;
