//! What follows from the list of layers: their re-exports, `AnyLayer`, their names and the table of PyG's keys.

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

            /// Any of this crate's layers that map node features to node features, for a list or a
            /// [`Hetero`](super::Hetero) that mixes them. Each converts with `into()`. For layers of your own,
            /// derive `Module` on an enum.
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
