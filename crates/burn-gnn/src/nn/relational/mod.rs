//! Layers for graphs with several relations or node types.

pub(super) mod film;
pub(super) mod hetero;
pub(super) mod hgt;
pub(super) mod relation_weights;
pub(super) mod rgat;
pub(super) mod rgcn;
