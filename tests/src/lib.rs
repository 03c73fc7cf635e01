//! What the tests share: devices, tensors from plain numbers, and comparisons.

pub mod catalog;
mod environment;
mod graphs;
mod tensors;

pub use environment::{data_folder, devices, enter_copy_of, fixture, gpu, gpu_name, on_every_target, skip};
pub use graphs::{scattered, shop, tangle, with_values};
pub use tensors::{Layout, assert_close, column, matrix_of, tensor_of, values};

/// Runs the Rust snippets of the manual as doctests.
#[cfg(doctest)]
mod manual {
    #[doc = include_str!("../../README.md")]
    struct Readme;
    #[doc = include_str!("../../docs/tutorial.md")]
    struct Tutorial;
    #[doc = include_str!("../../docs/graphs.md")]
    struct Graphs;
    #[doc = include_str!("../../docs/layers.md")]
    struct Layers;
    #[doc = include_str!("../../docs/custom-layers.md")]
    struct CustomLayers;
    #[doc = include_str!("../../docs/attention.md")]
    struct Attention;
    #[doc = include_str!("../../docs/relations.md")]
    struct Relations;
    #[doc = include_str!("../../docs/testing.md")]
    struct Testing;
    #[doc = include_str!("../../docs/data.md")]
    struct Data;
    #[doc = include_str!("../../docs/tables.md")]
    struct Tables;
    #[doc = include_str!("../../docs/sampling.md")]
    struct Sampling;
    #[doc = include_str!("../../docs/training.md")]
    struct Training;
    #[doc = include_str!("../../docs/predicting.md")]
    struct Predicting;
    #[doc = include_str!("../../docs/memory.md")]
    struct Memory;
    #[doc = include_str!("../../docs/pyg.md")]
    struct Pyg;
    #[doc = include_str!("../../docs/temporal.md")]
    struct Temporal;
    #[doc = include_str!("../../docs/geometry.md")]
    struct Geometry;
    #[doc = include_str!("../../docs/forces.md")]
    struct Forces;
    #[doc = include_str!("../../docs/unsupervised.md")]
    struct Unsupervised;
    #[doc = include_str!("../../docs/explaining.md")]
    struct Explaining;
    #[doc = include_str!("../../docs/gpu.md")]
    struct Gpu;
    #[doc = include_str!("../../docs/scale.md")]
    struct Scale;
}
