//! A macro that generates, from the list of layers, their re-exports, `AnyLayer`, `LAYER_NAMES` and the table of their
//! keys in PyG's state dicts.

macro_rules! layers {
    (
        features_to_features { $($($any_file:ident)::+ => $any:ident $(, $any_more:ident)*;)* }
        others { $($($file:ident)::+ => $other:ident $(<$wrapped:ty>)? $(, $more:ident)*;)* }
    ) => {
        $(pub use $($any_file)::+::{$any $(, $any_more)*};)*
        $(pub use $($file)::+::{$other $(, $more)*};)*

        /// The names of this crate's layers.
        pub const LAYER_NAMES: &[&str] = &[$(stringify!($any),)* $(stringify!($other),)*];

        pub(crate) static PYG_KEYS: $crate::pyg_keys::Namings = &[
            $((stringify!($any), <$any as $crate::pyg_keys::PygKeys>::KEYS),)*
            $((stringify!($other), <$other $(<$wrapped>)? as $crate::pyg_keys::PygKeys>::KEYS),)*
        ];

        pub use any::AnyLayer;

        mod any {
            use burn::prelude::*;

            use super::{GraphLayer, NodeFeatures, $($any),*};
            use $crate::graph::Edges;

            /// One of this crate's layers that map node features to node features.
            ///
            /// Use it to mix kinds of layer in a list or in a [`Hetero`](super::Hetero). Convert a layer with `into()`.
            /// To mix in layers of your own, define an enum and derive `Module` on it.
            #[derive(Module, Debug)]
            #[non_exhaustive]
            #[allow(clippy::large_enum_variant, reason = "a box is not a module")]
            pub enum AnyLayer {
                $(#[doc = concat!("See [`", stringify!($any), "`].")] $any($any),)*
            }

            $(impl From<$any> for AnyLayer {
                fn from(layer: $any) -> Self {
                    Self::$any(layer)
                }
            })*

            impl<X: Into<NodeFeatures>> GraphLayer<X> for AnyLayer {
                fn forward(&self, x: X, edges: impl Into<Edges>) -> Tensor<2> {
                    match self {
                        $(Self::$any(layer) => layer.forward(x, edges),)*
                    }
                }
            }
        }
    };
}
pub(super) use layers;
