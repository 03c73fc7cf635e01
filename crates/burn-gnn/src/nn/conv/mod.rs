//! Graph convolutions: weighted sums of neighbours, over one hop or several, and gated or learned messages.

pub(super) mod appnp;
pub(super) mod arma;
pub(super) mod cg_conv;
pub(super) mod cheb;
pub(super) mod gated_graph;
pub(super) mod gcn;
pub(super) mod gcn2;
pub(super) mod gen_conv;
pub(super) mod gin;
pub(super) mod gine;
pub(super) mod graph_conv;
pub(super) mod laplacian;
pub(super) mod light_gcn;
pub(super) mod nn_conv;
pub(super) mod pna;
pub(super) mod res_gated;
pub(super) mod sage;
pub(super) mod sgc;
pub(super) mod smoothing;
pub(super) mod tag;
