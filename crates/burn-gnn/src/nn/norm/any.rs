//! The normalisations that models and layers can be configured with.

use burn::{
    module::Param,
    nn::{BatchNorm, BatchNormConfig, LayerNorm, LayerNormConfig},
    prelude::*,
};
use burn_gnn_kernels::working_dtype;
use serde::{Deserialize, Serialize};

use crate::{
    graph::{Graph, Index, refuse_sample},
    message::normalize_over_edges,
    nn::{
        GraphInstanceNorm, GraphInstanceNormConfig, GraphLayerNorm, GraphLayerNormConfig, GraphNorm, GraphNormConfig,
        base::epilogue::in_mode_of,
    },
    ops::{EpilogueOp, batch_norm},
    reflect::stand_in::{Change, stand_in},
};

/// A normalisation between layers.
///
/// The last three take their statistics within each graph of a batch. An [`Mlp`](crate::nn::Mlp) sees no graph, so there
/// they take all rows as one graph, as in PyTorch Geometric.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[non_exhaustive]
pub enum Norm {
    /// Normalises each feature over the rows, with Burn's `BatchNorm`. An input of a single row is normalised with the
    /// running statistics.
    Batch,
    /// Normalises each row over its features, with Burn's `LayerNorm`. This is PyTorch Geometric's `LayerNorm` with
    /// `mode="node"`.
    Layer,
    /// [`GraphLayerNorm`], which is what PyTorch Geometric's `"layer_norm"` means by default.
    GraphLayer,
    /// [`GraphInstanceNorm`]. By default it has no learned scale and shift.
    Instance,
    /// [`GraphNorm`].
    Graph,
}

impl Norm {
    pub(crate) fn init(self, width: usize, device: &Device) -> AnyNorm {
        self.init_with(width, None, None, device)
    }

    /// A setting that is `None` gets PyTorch Geometric's default.
    #[track_caller]
    pub(crate) fn init_with(
        self,
        width: usize,
        epsilon: Option<f64>,
        affine: Option<bool>,
        device: &Device,
    ) -> AnyNorm {
        let (epsilon, affine) = (epsilon.unwrap_or(1e-5), affine.unwrap_or(self != Self::Instance));
        assert!(
            (0.0..f64::INFINITY).contains(&epsilon),
            "a norm's epsilon must be finite and at least 0, not {epsilon}"
        );
        let batch = || in_mode_of(device, BatchNormConfig::new(width).with_epsilon(epsilon).init(device));
        let layer = || LayerNormConfig::new(width).with_epsilon(epsilon).init(device);
        match self {
            Self::Batch if affine => AnyNorm::Batch(batch()),
            Self::Batch => AnyNorm::PlainBatch(batch().no_grad()),
            Self::Layer if affine => AnyNorm::Layer(layer()),
            Self::Layer => AnyNorm::PlainLayer(layer().no_grad()),
            Self::GraphLayer => AnyNorm::GraphLayer(
                GraphLayerNormConfig::new(width).with_epsilon(epsilon).with_affine(affine).init(device),
            ),
            Self::Instance => AnyNorm::Instance(
                GraphInstanceNormConfig::new(width).with_epsilon(epsilon).with_affine(affine).init(device),
            ),
            Self::Graph => {
                assert!(affine, "`Norm::Graph` always has a learned scale and shift; use `Norm::Instance` instead");
                AnyNorm::Graph(GraphNormConfig::new(width).with_epsilon(epsilon).init(device))
            }
        }
    }
}

/// The module of a [`Norm`].
// The names of the variants are part of the keys of saved weights.
#[derive(Module, Debug)]
#[non_exhaustive]
#[allow(clippy::large_enum_variant, reason = "a box is not a module")]
pub enum AnyNorm {
    /// See [`Norm::Batch`].
    Batch(BatchNorm),
    /// A batch norm whose scale and shift stay at one and zero.
    PlainBatch(BatchNorm),
    /// See [`Norm::Layer`].
    Layer(LayerNorm),
    /// A layer norm whose scale and shift stay at one and zero.
    PlainLayer(LayerNorm),
    /// See [`Norm::GraphLayer`].
    GraphLayer(GraphLayerNorm),
    /// See [`Norm::Instance`].
    Instance(GraphInstanceNorm),
    /// See [`Norm::Graph`].
    Graph(GraphNorm),
}

impl AnyNorm {
    /// Normalises the rows of `x`, which are the target nodes of `graph`. Without a graph, all rows count as one graph.
    #[track_caller]
    pub fn forward(&self, x: Tensor<2>, graph: Option<&Graph>) -> Tensor<2> {
        self.with_epilogue(x, graph, EpilogueOp::NONE)
    }

    /// `epilogue(norm(x))`, for an epilogue without a bias.
    #[track_caller]
    pub(crate) fn with_epilogue(&self, x: Tensor<2>, graph: Option<&Graph>, epilogue: EpilogueOp) -> Tensor<2> {
        // An empty input has no statistics, and would turn a batch norm's running mean into NaN.
        let [rows, _] = x.dims();
        if rows == 0 {
            return x;
        }
        let device = x.device();
        let members = || match graph {
            Some(graph) => {
                refuse_sample(graph, "A norm over each graph", "takes its statistics over all nodes");
                graph.membership().clone()
            }
            None => Index::new(1, std::iter::repeat_n(0, rows), &device).expect("zero is below one"),
        };
        match self {
            Self::Batch(norm) | Self::PlainBatch(norm) => over_batch(norm, x, epilogue),
            Self::Layer(norm) | Self::PlainLayer(norm) => epilogue.apply(norm.forward(x)),
            Self::GraphLayer(norm) => epilogue.apply(norm.within(x, &members())),
            Self::Instance(norm) => epilogue.apply(norm.within(x, &members())),
            Self::Graph(norm) => epilogue.apply(norm.within(x, &members())),
        }
    }
}

fn over_batch(norm: &BatchNorm, x: Tensor<2>, epilogue: EpilogueOp) -> Tensor<2> {
    if norm.training.is_enabled() {
        if let Some(normalized) = normalize_over_edges(norm, &x) {
            return epilogue.apply(normalized);
        }
        // One row has no variance: it would come out as beta, and pull the running variance to zero.
        if x.dims()[0] == 1 {
            let mut by_running_statistics = norm.clone();
            by_running_statistics.training = Param::from_bool(false);
            return over_batch(&by_running_statistics, x, epilogue);
        }
        if x.device().is_autodiff() {
            return batch_norm(norm, x, epilogue);
        }
    }
    // The variance overflows f16 once values reach 256.
    let (dtype, wide) = (x.dtype(), working_dtype(x.dtype()));
    if dtype != wide {
        return epilogue.apply(stand_in(norm, Change::Dtype(wide)).forward(x.cast(wide)).cast(dtype));
    }
    epilogue.apply(norm.forward(x))
}
