//! Layers for point clouds, molecules and meshes.

pub(super) mod edge_conv;
pub(super) mod egnn;
pub(super) mod gmm;
pub(super) mod mesh_block;
pub(super) mod point_net;
pub(super) mod schnet;
