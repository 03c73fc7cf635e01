use burn::{
    module::Param,
    nn::{BatchNormConfig, Initializer, LayerNormConfig, Linear, norm::Normalization},
    prelude::*,
};
use burn_gnn_kernels::working_dtype;
use serde::{Deserialize, Serialize};

use super::epilogue::in_mode_of;
use crate::{
    message::{normalize_over_edges, unless_discarded},
    nn::{
        Epilogue, FeedForward,
        kit::{Init, LinearExt, Term},
    },
    ops::{Activation, EpilogueOp, batch_norm},
    pyg_keys::{Keys, Naming, PygKeys, Spelling, join, special},
    reflect::{
        hint::Hint,
        stand_in::{Change, stand_in},
        tree::Node,
    },
};

/// A normalisation between layers.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[non_exhaustive]
pub enum Norm {
    /// Normalises each feature over the rows, with Burn's `BatchNorm`. An input of a single row is normalised with the
    /// running statistics.
    Batch,
    /// Normalises each row over its features, with Burn's `LayerNorm`.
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
    /// The number of features of the input, of each hidden layer and of the output.
    pub widths: Vec<usize>,
    /// The normalisation of each hidden layer, before its activation.
    pub norm: Option<Norm>,
    /// The activation function of each hidden layer.
    #[config(default = "Activation::Relu")]
    pub activation: Activation,
    /// The dropout probability of each hidden layer during training.
    #[config(default = 0.0)]
    pub dropout: f64,
    /// Whether the last linear layer has no normalisation, activation or dropout after it.
    #[config(default = true)]
    pub plain_last: bool,
    /// Whether to add a learned bias.
    #[config(default = true)]
    pub bias: bool,
    /// The initialiser of the parameters.
    #[config(default = "Init::KAIMING")]
    pub initializer: Initializer,
}

impl MlpConfig {
    /// Creates the network.
    ///
    /// # Panics
    ///
    /// If there are fewer than two widths.
    #[track_caller]
    pub fn init(&self, device: &Device) -> Mlp {
        let init = Init::new(&self.initializer, device);
        assert!(
            self.widths.len() > 1,
            "Mlp: `widths` is {:?}, but needs at least the input width and the output width",
            self.widths
        );
        let hidden = &self.widths[1..self.widths.len() - usize::from(self.plain_last)];
        let linear = |&dims: &[usize; 2]| init.linear(dims, self.bias);
        Mlp {
            linears: self.widths.array_windows().map(linear).collect(),
            norms: hidden.iter().filter_map(|&width| Some(self.norm?.init(width, device))).collect(),
            epilogue: init.epilogue(self.activation, self.dropout),
            plain_last: self.plain_last,
            steps_between: Hint::of([
                usize::from(self.activation != Activation::Identity) + usize::from(self.dropout > 0.0)
            ]),
        }
    }
}

/// A multi-layer perceptron. Each linear layer is followed by the normalisation, the activation and dropout, except for
/// the last one if `plain_last` is set.
///
/// Inside a [message function](crate::message), the network's batch norms take their statistics over all edges. During
/// training, that costs two extra passes over the edges for each norm, but no extra memory per edge. Each pass draws its
/// own dropout mask.
///
/// # Shapes
///
/// - x: `[rows, first width]`
/// - output: `[rows, last width]`
///
/// # Memory
///
/// Stores the output of each hidden layer, and also the input of each normalisation.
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
    /// The linear layers, in order.
    pub linears: Vec<Linear>,
    /// The normalisation of each hidden layer. The list is empty if `norm` is unset.
    pub norms: Vec<Normalization>,
    epilogue: Epilogue,
    /// How many of the activation and dropout are in use. Each takes up an index in a PyTorch `Sequential`.
    steps_between: Hint,
    pub(crate) plain_last: bool,
}

impl Mlp {
    /// The network's only linear layer, if nothing follows it.
    pub(crate) fn as_linear(&self) -> Option<&Linear> {
        match &self.linears[..] {
            [only] if self.plain_last => Some(only),
            _ => None,
        }
    }

    /// Runs the rest of the network on the output of its first linear layer, for a caller that has a cheaper way to
    /// compute that output.
    pub(crate) fn after_first(&self, first: Term) -> Tensor<2> {
        let later = self.linears.iter().enumerate().skip(1);
        later.fold(self.after_linear(0, first), |x, (depth, linear)| {
            unless_discarded(x, linear.d_output(), |x| {
                self.after_linear(depth, Term::new("Mlp", "x", x).linear(linear))
            })
        })
    }

    fn after_linear(&self, depth: usize, y: Term) -> Tensor<2> {
        match self.norms.get(depth) {
            _ if self.plain_last && depth + 1 == self.linears.len() => y.eval(),
            Some(norm) => normalize_with_epilogue(norm, y.eval(), self.epilogue.op()),
            None => y.finish(&self.epilogue),
        }
    }
}

impl FeedForward for Mlp {
    fn forward(&self, x: Tensor<2>) -> Tensor<2> {
        self.after_first(Term::new("Mlp", "x", x).linear(&self.linears[0]))
    }

    fn input_width(&self) -> Option<usize> {
        self.linears.first().map(Linear::d_input)
    }
}

pub(crate) fn normalize(norm: &Normalization, x: Tensor<2>) -> Tensor<2> {
    normalize_with_epilogue(norm, x, EpilogueOp::NONE)
}

/// `epilogue(norm(x))`, for an epilogue without a bias.
fn normalize_with_epilogue(norm: &Normalization, x: Tensor<2>, epilogue: EpilogueOp) -> Tensor<2> {
    // An empty input has no statistics, and would turn a batch norm's running mean into NaN.
    if x.dims()[0] == 0 {
        return x;
    }
    if let Normalization::Batch(norm) = norm
        && norm.training.is_enabled()
        && let Some(normalized) = normalize_over_edges(norm, &x)
    {
        return epilogue.apply(normalized);
    }
    let (dtype, wide) = (x.dtype(), working_dtype(x.dtype()));
    match norm {
        // One row has no variance: it would come out as beta, and pull the running variance to zero.
        Normalization::Batch(norm) if norm.training.is_enabled() && x.dims()[0] == 1 => {
            let mut by_running_statistics = norm.clone();
            by_running_statistics.training = Param::from_bool(false);
            normalize_with_epilogue(&by_running_statistics.into(), x, epilogue)
        }
        Normalization::Batch(norm) if norm.training.is_enabled() && x.device().is_autodiff() => {
            batch_norm(norm, x, epilogue)
        }
        // The variance overflows f16 once values reach 256.
        Normalization::Batch(_) if dtype != wide => {
            let norm = stand_in(norm, Change::Dtype(wide));
            epilogue.apply(norm.forward(x.cast(wide)).cast(dtype))
        }
        _ => epilogue.apply(norm.forward(x)),
    }
}

impl PygKeys for Mlp {
    const KEYS: Naming =
        Naming::of(&[special("linears"), special("norms"), special("steps_between")]).and(special_keys);
}

fn special_keys(keys: &mut Keys, node: &Node, key: &str, usual: Spelling) {
    let (linears, norms) = (node.list("linears"), node.list("norms"));
    let mut numbers: Vec<usize> = keys.known_under(key).filter_map(|name| name.parse().ok()).collect();
    numbers.sort_unstable();
    numbers.dedup();
    let spelling = match usual {
        _ if keys.knows(key, "lins.0.weight") => Spelling::Pyg,
        _ if keys.knows(key, "weight") => Spelling::Bare,
        Spelling::Pyg | Spelling::Bare if !numbers.is_empty() => Spelling::Torch,
        _ => usual,
    };
    if spelling == Spelling::Pyg {
        keys.module(node.field("linears"), &join(key, "lins"), spelling);
        return keys.module(node.field("norms"), &join(key, "norms"), spelling);
    }
    if let (Spelling::Bare, [only], []) = (spelling, &linears[..], &norms[..]) {
        return keys.module(only, key, spelling);
    }
    let (group, between) = (1 + usize::from(!norms.is_empty()), node.number("steps_between", 0).unwrap_or(1));
    // Any other indices mean a different order of operations, which must not load into this network.
    let is_in_order = |(place, &[number, next]): (usize, &[usize; 2])| match (place + 1) % group {
        0 => next > number + between.min(1),
        _ => next == number + 1,
    };
    let count = linears.len() + norms.len();
    if numbers.len() != count || !numbers.array_windows().enumerate().all(is_in_order) {
        let stride = group + if spelling == Spelling::WithDropout { 2 } else { between };
        numbers = (0..count).map(|place| place / group * stride + place % group).collect();
    }
    let modules = linears
        .iter()
        .enumerate()
        .flat_map(|(depth, linear)| [Some(linear), norms.get(depth)])
        .flatten();
    for (module, number) in modules.zip(numbers) {
        keys.plain(module, &join(key, &number.to_string()));
    }
}
