use burn::prelude::*;

use super::{
    Appnp, Arma, CfConv, CgConv, Cheb, EdgeConv, Film, Gat, GatV2, GatedGraph, Gcn, GenConv, Gin, Gine, Gmm, GraphConv,
    GraphLayer, GraphTransformer, LightGcn, NnConv, NodeFeatures, Pna, ResGated, Rgat, Rgcn, Sage, SchNetBlock, Sgc,
    Tag,
};
use crate::graph::Edges;

macro_rules! any_layer {
    ($($kind:ident),*) => {
        /// Any of this crate's node-to-node layers, for a list or a [`Hetero`](super::Hetero) that
        /// mixes them. Each converts with `into()`. For layers of your own, derive `Module` on an enum.
        #[derive(Module, Debug)]
        #[non_exhaustive]
        #[allow(clippy::large_enum_variant, reason = "a box is not a module")]
        pub enum AnyLayer {
            $(#[doc = concat!("See [`", stringify!($kind), "`].")] $kind($kind),)*
        }

        $(impl From<$kind> for AnyLayer {
            fn from(layer: $kind) -> Self {
                Self::$kind(layer)
            }
        })*

        impl<X: Into<NodeFeatures>> GraphLayer<X> for AnyLayer {
            fn forward(&self, x: X, edges: impl Into<Edges>) -> Tensor<2> {
                match self {
                    $(Self::$kind(layer) => layer.forward(x, edges),)*
                }
            }
        }
    };
}

any_layer!(
    Gcn,
    Sgc,
    Sage,
    Gin,
    Gine,
    GraphConv,
    Gat,
    GatV2,
    GraphTransformer,
    CgConv,
    ResGated,
    EdgeConv,
    NnConv,
    Rgcn,
    Rgat,
    Appnp,
    Arma,
    CfConv,
    Cheb,
    Film,
    GatedGraph,
    GenConv,
    Gmm,
    LightGcn,
    Pna,
    SchNetBlock,
    Tag
);
