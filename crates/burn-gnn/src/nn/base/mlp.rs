use burn::{
    module::Param,
    nn::{BatchNormConfig, Initializer, LayerNormConfig, Linear, norm::Normalization},
    prelude::*,
};
use burn_gnn_kernels::working_dtype;
use serde::{Deserialize, Serialize};

use super::{epilogue::in_mode_of, linear};
use crate::{
    nn::{Epilogue, FeedForward},
    ops::{Activation, EpilogueOp, batch_norm},
    reflect::{
        hint::Hint,
        stand_in::{Change, stand_in},
    },
};

/// A normalisation between layers.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[non_exhaustive]
pub enum Norm {
    /// Of each feature over the rows, by Burn's `BatchNorm`. A single row is normalised by the running statistics.
    Batch,
    /// Of each row over its features, by Burn's `LayerNorm`.
    Layer,
}

impl Norm {
    pub(crate) fn init(self, width: usize, device: &Device) -> Normalization {
        match self {
            Self::Batch => in_mode_of(device, BatchNormConfig::new(width).init(device)).into(),
            Self::Layer => LayerNormConfig::new(width).init(device).into(),
        }
    }
}

/// The settings of an [`Mlp`].
#[derive(Config, Debug)]
#[non_exhaustive]
pub struct MlpConfig {
    /// The widths of the input, of each hidden layer and of the output.
    pub widths: Vec<usize>,
    /// The normalisation of each hidden layer, before its activation.
    pub norm: Option<Norm>,
    /// The activation of each hidden layer.
    #[config(default = "Activation::Relu")]
    pub activation: Activation,
    /// The chance of zeroing each hidden value during training.
    #[config(default = 0.0)]
    pub dropout: f64,
    /// Whether the last map stands alone. Otherwise it is followed like the hidden ones.
    #[config(default = true)]
    pub plain_last: bool,
    /// Whether to add a learned bias.
    #[config(default = true)]
    pub bias: bool,
    /// How the parameters start out.
    #[config(default = "linear::DEFAULT_INITIALIZER")]
    pub initializer: Initializer,
}

impl MlpConfig {
    /// Makes the network.
    ///
    /// # Panics
    ///
    /// If there are fewer than two widths.
    #[track_caller]
    pub fn init(&self, device: &Device) -> Mlp {
        assert!(
            self.widths.len() > 1,
            "Mlp: `widths` is {:?}, but needs at least the input and the output",
            self.widths
        );
        let hidden = &self.widths[1..self.widths.len() - usize::from(self.plain_last)];
        let linear = |&dims: &[usize; 2]| linear::new(dims, self.bias, &self.initializer, device);
        Mlp {
            linears: self.widths.array_windows().map(linear).collect(),
            norms: hidden.iter().filter_map(|&width| Some(self.norm?.init(width, device))).collect(),
            epilogue: Epilogue::on(device, self.activation, self.dropout),
            plain_last: self.plain_last,
            steps_between: Hint::of([
                usize::from(self.activation != Activation::Identity) + usize::from(self.dropout > 0.0)
            ]),
        }
    }
}

/// A multi-layer perceptron. Each linear map but the last is followed by the normalisation, the
/// activation and dropout.
///
/// In the messages of [`EdgeConv`](crate::nn::EdgeConv), [`PointNet`](crate::nn::PointNet) and
/// [`NnConv`](crate::nn::NnConv), a batch norm takes its statistics over all edges. During training
/// that costs two more passes over the edges for each norm, and no more memory per edge. Each pass
/// draws its own dropout.
///
/// # Shapes
///
/// - x: `[rows, first width]`
/// - output: `[rows, last width]`
///
/// # Memory
///
/// Each hidden layer, and with a norm its input too.
///
/// # Example
///
/// ```
/// # use burn::prelude::*;
/// # use burn_gnn::prelude::*;
/// # let device = Device::flex();
/// let network = MlpConfig::new(vec![8, 16, 2]).with_norm(Some(Norm::Layer)).init(&device);
/// assert_eq!(network.forward(Tensor::ones([4, 8], &device)).dims(), [4, 2]);
/// ```
#[derive(Module, Debug)]
pub struct Mlp {
    /// The linear maps, in order.
    pub linears: Vec<Linear>,
    /// One for each hidden layer, or none.
    pub norms: Vec<Normalization>,
    epilogue: Epilogue,
    /// How many of the activation and the dropout act: each takes a number in a PyTorch `Sequential`.
    steps_between: Hint,
    pub(crate) plain_last: bool,
}

impl FeedForward for Mlp {
    fn forward(&self, mut x: Tensor<2>) -> Tensor<2> {
        for (depth, map) in self.linears.iter().enumerate() {
            let tail =
                if depth + 1 < self.linears.len() || !self.plain_last { self.epilogue.op() } else { EpilogueOp::NONE };
            // No rows have no statistics, which would turn a batch norm's running mean into NaN.
            x = match self.norms.get(depth).filter(|_| x.dims()[0] > 0) {
                Some(norm) => normalize(norm, linear::apply("Mlp", map, x, EpilogueOp::NONE), tail),
                None => linear::apply("Mlp", map, x, tail),
            };
        }
        x
    }
}

/// `tail(norm(x))`, for a tail without a bias and an `x` with rows.
pub(crate) fn normalize(norm: &Normalization, x: Tensor<2>, tail: EpilogueOp) -> Tensor<2> {
    let (dtype, wide) = (x.dtype(), working_dtype(x.dtype()));
    match norm {
        // One row has no variance: it would come out as beta, and pull the running variance to zero.
        Normalization::Batch(norm) if norm.training.is_enabled() && x.dims()[0] == 1 => {
            let mut by_running_statistics = norm.clone();
            by_running_statistics.training = Param::from_bool(false);
            normalize(&by_running_statistics.into(), x, tail)
        }
        Normalization::Batch(norm) if norm.training.is_enabled() && x.device().is_autodiff() => {
            batch_norm(norm, x, tail)
        }
        // A variance is past the range of f16 once values reach 256.
        Normalization::Batch(_) if dtype != wide => {
            let norm = stand_in(norm, Change::Dtype(wide));
            tail.apply(norm.forward(x.cast(wide)).cast(dtype))
        }
        _ => tail.apply(norm.forward(x)),
    }
}
