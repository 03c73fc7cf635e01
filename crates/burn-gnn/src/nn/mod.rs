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
mod appnp;
mod arma;
mod cells;
mod cg_conv;
mod cheb;
mod code_encoder;
mod decoder;
mod edge_conv;
mod edge_dropout;
mod edge_statistics;
mod egnn;
mod embedding;
mod epilogue;
mod film;
mod gat;
mod gat_v2;
mod gated_graph;
mod gcn;
mod gcn2;
mod gen_conv;
mod gin;
mod gine;
mod gmm;
mod gps;
mod graph_conv;
mod graph_norm;
mod heads;
mod hetero;
mod hgt;
pub(crate) mod hint;
mod jumping_knowledge;
mod laplacian;
mod layer;
mod light_gcn;
mod linear;
mod mesh_block;
mod mlp;
mod named;
mod nn_conv;
mod offload;
mod pair_norm;
mod pna;
mod point_net;
mod pool;
mod recurrent;
mod relation_weights;
mod res_gated;
mod rgat;
mod rgcn;
mod sage;
mod schnet;
mod sgc;
mod smoothing;
mod stack;
pub(crate) mod stand_in;
mod tag;
mod transformer;
mod trilinear;

pub use any::AnyLayer;
pub use appnp::{Appnp, AppnpConfig};
pub use arma::{Arma, ArmaConfig};
pub use cells::CellWeights;
pub use cg_conv::{CgConv, CgConvConfig};
pub use cheb::{Cheb, ChebConfig};
pub use code_encoder::{CodeEncoder, CodeEncoderConfig};
pub use decoder::{Decoder, DistMult, DistMultConfig, DotProduct, MlpDecoder, MlpDecoderConfig};
pub use edge_conv::{EdgeConv, EdgeConvConfig};
pub use edge_dropout::{EdgeDropout, EdgeDropoutConfig};
pub use egnn::{Egnn, EgnnConfig};
pub use embedding::{EmbeddingTable, EmbeddingTableConfig, SparseOptimizer, step_embedding_tables};
#[cfg(feature = "train")]
pub(crate) use embedding::{embedding_tables, is_table_state};
pub use epilogue::{Epilogue, EpilogueConfig};
pub use film::{Film, FilmConfig};
pub use gat::{Gat, GatConfig};
pub use gat_v2::{GatV2, GatV2Config};
pub use gated_graph::{GatedGraph, GatedGraphConfig};
pub use gcn::{Gcn, GcnConfig};
pub use gcn2::{Gcn2, Gcn2Config};
pub use gen_conv::{GenConv, GenConvConfig, GenReduce};
pub use gin::{Gin, GinConfig};
pub use gine::{Gine, GineConfig};
pub use gmm::{Gmm, GmmConfig};
pub use gps::{Gps, GpsConfig};
pub use graph_conv::{GraphConv, GraphConvConfig};
pub use graph_norm::{GraphNorm, GraphNormConfig};
pub use hetero::{Hetero, HeteroConfig};
pub use hgt::{Hgt, HgtConfig, HgtNodeType, HgtRelation};
pub use jumping_knowledge::{Jump, JumpingKnowledge, JumpingKnowledgeConfig};
pub use laplacian::Laplacian;
pub use layer::{FeedForward, GraphLayer, NodeFeatures};
pub use light_gcn::{LightGcn, LightGcnConfig};
pub use mesh_block::{MeshBlock, MeshBlockConfig};
pub use mlp::{Mlp, MlpConfig, Norm};
pub use named::Named;
pub use nn_conv::{NnConv, NnConvConfig};
pub use offload::Offload;
pub use pair_norm::{PairNorm, PairNormConfig};
pub use pna::{Aggregator, Pna, PnaConfig, Scaler};
pub use point_net::{PointNet, PointNetConfig};
pub use pool::{
    AttentionalPool, AttentionalPoolConfig, GlobalPool, GlobalPoolConfig, Keep, Pooled, SagPool, SagPoolConfig,
    Set2Set, Set2SetConfig, TopKPool, TopKPoolConfig,
};
pub use recurrent::{Dcrnn, DcrnnConfig, GConvGru, GConvGruConfig, Tgcn, TgcnConfig};
pub use relation_weights::{Decomposition, RelationWeights};
pub use res_gated::{ResGated, ResGatedConfig};
pub use rgat::{Cardinality, Rgat, RgatConfig, RgatScore};
pub use rgcn::{Rgcn, RgcnConfig};
pub use sage::{Sage, SageConfig};
pub use schnet::{CfConv, CfConvConfig, SchNetBlock};
pub use sgc::{Sgc, SgcConfig};
pub(crate) use stack::{Fill, Recipe};
pub use stack::{Stack, StackConfig};
pub use tag::{Tag, TagConfig};
pub use transformer::{GraphTransformer, GraphTransformerConfig};
pub use trilinear::{Trilinear, TrilinearConfig};
