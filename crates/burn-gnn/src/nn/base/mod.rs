//! What layers are made of.

pub(super) mod cells;
pub(super) mod edge_statistics;
pub(super) mod epilogue;
pub(super) mod heads;
pub(super) mod layer;
pub(super) mod linear;
pub(super) mod mlp;
pub(super) mod named;
pub(super) mod offload;
