//! Layers, as Burn modules. Each is made by `init` on its `Config`.
//!
//! | Kind | Layers |
//! |---|---|
//! | Sums of neighbours | [`Gcn`], [`Sage`], [`GraphConv`], [`Gin`], [`Gcn2`], [`LightGcn`] |
//! | Several hops | [`Sgc`], [`Appnp`], [`Tag`], [`Cheb`], [`Arma`], [`GatedGraph`] |
//! | Attention | [`Gat`], [`GatV2`], [`GraphTransformer`], [`Gps`] |
//! | Gates and messages | [`Gine`], [`CgConv`], [`ResGated`], [`Pna`], [`GenConv`], [`NnConv`], [`MeshBlock`] |
//! | Geometry | [`EdgeConv`], [`PointNet`], [`Gmm`], [`CfConv`], [`SchNetBlock`], [`Egnn`] |
//! | Relations and types | [`Rgcn`], [`Rgat`], [`Film`], [`Hetero`], [`Hgt`] |
//! | Recurrent cells | [`GConvGru`], [`Dcrnn`], [`Tgcn`] |
//! | Pooling | [`GlobalPool`], [`AttentionalPool`], [`Set2Set`], [`TopKPool`], [`SagPool`] |
//! | Between layers | [`GraphNorm`], [`PairNorm`], [`Epilogue`], [`EdgeDropout`], [`JumpingKnowledge`] |
//! | Whole models | [`Stack`], [`Mlp`] |
//!
//! The manual's `docs/layers.md` lists what each accepts, and its name in PyTorch Geometric and DGL.
//! Every layer that passes messages takes one weight per edge, with a gradient, which multiplies the
//! edge's message and so serves as a mask.
//!
//! [`Trilinear`] compares two sequences. [`CodeEncoder`] and [`EmbeddingTable`] make inputs from integer
//! codes and from ids, and a [`Decoder`] scores pairs of nodes. [`Offload`] runs a layer on another
//! device than its model's.

mod any;
mod attention;
mod base;
mod conv;
mod decoder;
mod embedding;
mod geometric;
mod models;
mod norm;
mod pool;
mod recurrent;
mod relational;

pub use any::AnyLayer;
pub use attention::gat::{Gat, GatConfig};
pub use attention::gat_v2::{GatV2, GatV2Config};
pub use attention::gps::{Gps, GpsConfig};
pub use attention::transformer::{GraphTransformer, GraphTransformerConfig};
pub use attention::trilinear::{Trilinear, TrilinearConfig};
pub use base::cells::CellWeights;
pub use base::epilogue::{Epilogue, EpilogueConfig};
pub use base::layer::{FeedForward, GraphLayer, NodeFeatures};
pub use base::mlp::{Mlp, MlpConfig, Norm};
pub use base::named::Named;
pub use base::offload::Offload;
pub use conv::appnp::{Appnp, AppnpConfig};
pub use conv::arma::{Arma, ArmaConfig};
pub use conv::cg_conv::{CgConv, CgConvConfig};
pub use conv::cheb::{Cheb, ChebConfig};
pub use conv::gated_graph::{GatedGraph, GatedGraphConfig};
pub use conv::gcn::{Gcn, GcnConfig};
pub use conv::gcn2::{Gcn2, Gcn2Config};
pub use conv::gen_conv::{GenConv, GenConvConfig, GenReduce};
pub use conv::gin::{Gin, GinConfig};
pub use conv::gine::{Gine, GineConfig};
pub use conv::graph_conv::{GraphConv, GraphConvConfig};
pub use conv::laplacian::Laplacian;
pub use conv::light_gcn::{LightGcn, LightGcnConfig};
pub use conv::nn_conv::{NnConv, NnConvConfig};
pub use conv::pna::{Aggregator, Pna, PnaConfig, Scaler};
pub use conv::res_gated::{ResGated, ResGatedConfig};
pub use conv::sage::{Sage, SageConfig};
pub use conv::sgc::{Sgc, SgcConfig};
pub use conv::tag::{Tag, TagConfig};
pub use decoder::{Decoder, DistMult, DistMultConfig, DotProduct, MlpDecoder, MlpDecoderConfig};
pub use embedding::code_encoder::{CodeEncoder, CodeEncoderConfig};
#[cfg(feature = "train")]
pub(crate) use embedding::embedding_tables;
pub use embedding::{EmbeddingTable, EmbeddingTableConfig, SparseOptimizer, step_embedding_tables};
pub use geometric::edge_conv::{EdgeConv, EdgeConvConfig};
pub use geometric::egnn::{Egnn, EgnnConfig};
pub use geometric::gmm::{Gmm, GmmConfig};
pub use geometric::mesh_block::{MeshBlock, MeshBlockConfig};
pub use geometric::point_net::{PointNet, PointNetConfig};
pub use geometric::schnet::{CfConv, CfConvConfig, SchNetBlock};
pub use models::jumping_knowledge::{Jump, JumpingKnowledge, JumpingKnowledgeConfig};
pub(crate) use models::stack::{Fill, Recipe};
pub use models::stack::{Stack, StackConfig};
pub use norm::edge_dropout::{EdgeDropout, EdgeDropoutConfig};
pub use norm::graph_norm::{GraphNorm, GraphNormConfig};
pub use norm::pair_norm::{PairNorm, PairNormConfig};
pub use pool::{
    AttentionalPool, AttentionalPoolConfig, GlobalPool, GlobalPoolConfig, Keep, Pooled, SagPool, SagPoolConfig,
    Set2Set, Set2SetConfig, TopKPool, TopKPoolConfig,
};
pub use recurrent::{Dcrnn, DcrnnConfig, GConvGru, GConvGruConfig, Tgcn, TgcnConfig};
pub use relational::film::{Film, FilmConfig};
pub use relational::hetero::{Hetero, HeteroConfig};
pub use relational::hgt::{Hgt, HgtConfig, HgtNodeType, HgtRelation};
pub use relational::relation_weights::{Decomposition, RelationWeights};
pub use relational::rgat::{Cardinality, Rgat, RgatConfig, RgatScore};
pub use relational::rgcn::{Rgcn, RgcnConfig};
