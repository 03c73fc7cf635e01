//! Attention over neighbours, and over all nodes.

pub(super) mod gat;
pub(super) mod gat_v2;
pub(super) mod gps;
pub(super) mod transformer;
pub(super) mod trilinear;
