//! Normalisation and regularisation between layers.

pub(super) mod edge_dropout;
pub(super) mod graph_norm;
pub(super) mod pair_norm;
