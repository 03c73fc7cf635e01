//! Graph neural network layers, as Burn modules. To create a layer, call `init` on its `Config`.
//!
//! | Kind | Layers |
//! |---|---|
//! | One-hop convolutions | [`Gcn`], [`Sage`], [`GraphConv`], [`Gin`], [`Gcn2`], [`LightGcn`] |
//! | Multi-hop convolutions | [`Sgc`], [`Appnp`], [`Tag`], [`Cheb`], [`Arma`], [`GatedGraph`] |
//! | Attention | [`Gat`], [`GatV2`], [`GraphTransformer`], [`Gps`] |
//! | Gated or learned messages | [`Gine`], [`CgConv`], [`ResGated`], [`Pna`], [`GenConv`], [`NnConv`], [`MeshBlock`] |
//! | Geometry | [`EdgeConv`], [`PointNet`], [`Gmm`], [`CfConv`], [`SchNetBlock`], [`Egnn`], [`Painn`] |
//! | Relational and heterogeneous graphs | [`Rgcn`], [`Rgat`], [`Film`], [`Hetero`], [`Hgt`] |
//! | Recurrent cells | [`GConvGru`], [`Dcrnn`], [`Tgcn`] |
//! | Pooling | [`GlobalPool`], [`AttentionalPool`], [`Set2Set`], [`TopKPool`], [`SagPool`] |
//! | On a [`DenseGraph`], for DiffPool and MinCut pooling | [`DenseGcn`], [`DenseSage`], [`DenseGraphConv`] |
//! | Between layers | [`GraphNorm`], [`GraphInstanceNorm`], [`GraphLayerNorm`], [`PairNorm`], [`Epilogue`], [`EdgeDropout`], [`JumpingKnowledge`] |
//! | Whole models | [`Stack`], [`Mlp`] |
//!
//! The manual's `docs/layers.md` lists the inputs that each layer accepts, and its name in PyTorch Geometric (PyG) and
//! DGL. Every message passing layer accepts one weight per edge. The weight multiplies the edge's message and receives
//! a gradient, so it can serve as an edge mask.
//!
//! [`CodeEncoder`] embeds categorical features, and [`EmbeddingTable`] learns an embedding for each node. A [`Decoder`]
//! scores pairs of nodes for link prediction, and [`Trilinear`] scores all pairs of elements from two sequences.
//! [`Offload`] runs a layer on a different device from the rest of its model.
//!
//! The layers are written with the [`kit`], which you can also use for your own layers.
//!
//! # Notation
//!
//! In a layer's formula, `j -> i` is an edge from the source node `j` to the target node `i`. `weight` is that edge's
//! weight, or 1 if the edges have no weights, and `features` are its edge features. `[a, b]` is a concatenation, and
//! `reduce` is the configured aggregation. Most other names are fields of the layer or of its config.
//!
//! In shapes, `sources` and `targets` are the numbers of source and target nodes, which differ only on a bipartite
//! graph or a sampled block. A width is a number of features. A layer's "Memory" section says what the layer stores
//! during training, mostly for the backward pass.

/// Attention over neighbours, and over all nodes.
mod attention {
    pub mod gat;
    pub mod gat_v2;
    pub mod gps;
    pub mod transformer;
    pub mod trilinear;
}
/// The traits and building blocks that the layers share.
mod base {
    pub mod accepts;
    pub mod aggregator;
    pub mod call;
    pub mod cells;
    pub mod epilogue;
    pub mod heads;
    pub mod init;
    pub mod layer;
    pub mod linear;
    pub mod mlp;
    pub mod named;
    pub mod offload;
    pub mod term;
}
/// Graph convolutions: neighbourhood aggregation over one or several hops, and gated or learned messages.
mod conv {
    pub mod appnp;
    pub mod arma;
    pub mod cg_conv;
    pub mod cheb;
    pub mod gated_graph;
    pub mod gcn;
    pub mod gcn2;
    pub mod gen_conv;
    pub mod gin;
    pub mod gine;
    pub mod graph_conv;
    pub mod laplacian;
    pub mod light_gcn;
    pub mod nn_conv;
    pub mod pna;
    pub mod res_gated;
    pub mod sage;
    pub mod sgc;
    pub mod smoothing;
    pub mod tag;
}
/// Batches with dense adjacency matrices, their layers, and pooling by clusters.
mod dense {
    pub mod gcn;
    pub mod graph;
    pub mod graph_conv;
    pub mod pool;
    pub mod sage;
}
/// Layers for point clouds, molecules and meshes.
mod geometric {
    pub mod edge_conv;
    pub mod egnn;
    pub mod gmm;
    pub mod mesh_block;
    pub mod painn;
    pub mod point_net;
    pub mod schnet;
}
/// Whole models.
mod models {
    pub mod jumping_knowledge;
    pub mod stack;
}
/// Normalisation and regularisation between layers.
mod norm {
    pub mod any;
    pub mod edge_dropout;
    pub mod graph_norm;
    pub mod instance_norm;
    pub mod layer_norm;
    pub mod pair_norm;
    mod standardize;
}
/// Readouts of whole graphs, and pooling to smaller ones.
mod pool {
    pub mod attentional;
    pub mod global;
    pub mod sag;
    pub mod set2set;
    pub mod top_k;
}
/// Gated recurrent units on graphs.
mod recurrent {
    pub mod cell;
    pub mod dcrnn;
    pub mod gconv_gru;
    pub mod tgcn;
}
/// Layers for graphs with several relations or node types.
mod relational {
    pub mod by_type;
    pub mod film;
    pub mod hetero;
    pub mod hgt;
    pub mod relation_weights;
    pub mod rgat;
    pub mod rgcn;
}
mod decoder;
mod embedding;
pub mod kit;
mod list;

pub use base::{
    aggregator::Aggregator,
    cells::CellWeights,
    epilogue::{Epilogue, EpilogueConfig},
    heads::AttentionLayer,
    layer::{FeedForward, GraphLayer, NodeFeatures},
    named::Named,
};
pub use conv::laplacian::Laplacian;
pub use decoder::{Decoder, DistMult, DistMultConfig, DotProduct, MlpDecoder, MlpDecoderConfig};
pub use dense::{
    graph::{DenseGraph, Padding},
    pool::Clustered,
};
#[cfg(feature = "train")]
pub(crate) use embedding::embedding_tables;
pub(crate) use models::stack::{Fill, Recipe};
pub use norm::any::{AnyNorm, Norm};
pub use recurrent::cell::RecurrentCell;
pub use relational::relation_weights::{Decomposition, RelationWeights};

// Each line names a module, the layer that it defines, and its other public items.
list::layers! {
    features_to_features {
        attention::gat => Gat, GatConfig;
        attention::gat_v2 => GatV2, GatV2Config;
        attention::transformer => GraphTransformer, GraphTransformerConfig;
        conv::appnp => Appnp, AppnpConfig;
        conv::arma => Arma, ArmaConfig;
        conv::cg_conv => CgConv, CgConvConfig;
        conv::cheb => Cheb, ChebConfig;
        conv::gated_graph => GatedGraph, GatedGraphConfig;
        conv::gcn => Gcn, GcnConfig;
        conv::gen_conv => GenConv, GenConvConfig, GenReduce;
        conv::gin => Gin, GinConfig;
        conv::gine => Gine, GineConfig;
        conv::graph_conv => GraphConv, GraphConvConfig;
        conv::light_gcn => LightGcn, LightGcnConfig;
        conv::nn_conv => NnConv, NnConvConfig;
        conv::pna => Pna, PnaConfig, Scaler;
        conv::res_gated => ResGated, ResGatedConfig;
        conv::sage => Sage, SageConfig;
        conv::sgc => Sgc, SgcConfig;
        conv::tag => Tag, TagConfig;
        geometric::edge_conv => EdgeConv, EdgeConvConfig;
        geometric::gmm => Gmm, GmmConfig;
        geometric::schnet => CfConv, CfConvConfig;
        geometric::schnet => SchNetBlock;
        relational::film => Film, FilmConfig;
        relational::rgat => Rgat, RgatConfig, Cardinality, RgatScore;
        relational::rgcn => Rgcn, RgcnConfig;
    }
    others {
        attention::gps => Gps<()>, GpsConfig;
        attention::trilinear => Trilinear, TrilinearConfig;
        base::mlp => Mlp, MlpConfig;
        base::offload => Offload<()>;
        conv::gcn2 => Gcn2, Gcn2Config;
        dense::gcn => DenseGcn, DenseGcnConfig;
        dense::graph_conv => DenseGraphConv, DenseGraphConvConfig;
        dense::sage => DenseSage, DenseSageConfig;
        embedding => EmbeddingTable, EmbeddingTableConfig, SparseOptimizer, step_embedding_tables;
        embedding::code_encoder => CodeEncoder, CodeEncoderConfig;
        geometric::egnn => Egnn, EgnnConfig;
        geometric::mesh_block => MeshBlock, MeshBlockConfig;
        geometric::painn => Painn, PainnConfig;
        geometric::point_net => PointNet, PointNetConfig;
        models::jumping_knowledge => JumpingKnowledge, JumpingKnowledgeConfig, Jump;
        models::stack => Stack, StackConfig;
        norm::edge_dropout => EdgeDropout, EdgeDropoutConfig;
        norm::graph_norm => GraphNorm, GraphNormConfig;
        norm::instance_norm => GraphInstanceNorm, GraphInstanceNormConfig;
        norm::layer_norm => GraphLayerNorm, GraphLayerNormConfig;
        norm::pair_norm => PairNorm, PairNormConfig;
        pool::attentional => AttentionalPool, AttentionalPoolConfig;
        pool::global => GlobalPool, GlobalPoolConfig;
        pool::sag => SagPool, SagPoolConfig;
        pool::set2set => Set2Set, Set2SetConfig;
        pool::top_k => TopKPool, TopKPoolConfig, Keep, Pooled;
        recurrent::dcrnn => Dcrnn, DcrnnConfig;
        recurrent::gconv_gru => GConvGru, GConvGruConfig;
        recurrent::tgcn => Tgcn, TgcnConfig;
        relational::hetero => Hetero<()>, HeteroConfig;
        relational::hgt => Hgt, HgtConfig, HgtNodeType, HgtRelation;
    }
}
