//! Inspection and modification of arbitrary modules, which Burn allows only through visitors and mappers.

#[cfg(feature = "train")]
pub(crate) mod fixed_weights;
#[cfg(feature = "train")]
pub(crate) mod gradients;
#[cfg(feature = "train")]
pub(crate) mod half_statistics;
pub(crate) mod hint;
pub(crate) mod names;
pub(crate) mod parameters;
pub(crate) mod running;
pub(crate) mod stand_in;
pub(crate) mod substitute;
pub(crate) mod tree;
