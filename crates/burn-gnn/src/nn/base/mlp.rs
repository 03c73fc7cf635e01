use burn::{
    nn::{Initializer, Linear},
    prelude::*,
};

use crate::{
    message::unless_discarded,
    nn::{
        AnyNorm, Epilogue, FeedForward, Norm,
        kit::{Init, LinearExt, Term},
    },
    ops::Activation,
    pyg_keys::{Keys, Naming, PygKeys, Spelling, join, special},
    reflect::{hint::Hint, tree::Node},
};

/// The settings of an [`Mlp`].
#[derive(Config, Debug)]
#[non_exhaustive]
pub struct MlpConfig {
    /// The number of features of the input, of each hidden layer and of the output.
    pub widths: Vec<usize>,
    /// The normalisation of each hidden layer.
    pub norm: Option<Norm>,
    /// The constant that the normalisation adds to the variance. The default is 1e-5.
    pub norm_epsilon: Option<f64>,
    /// Whether the normalisation learns a scale and a shift. By default all but [`Norm::Instance`] do.
    pub norm_affine: Option<bool>,
    /// Whether the activation comes before the normalisation, like PyTorch Geometric's `act_first`. By default it comes
    /// after.
    pub activation_first: Option<bool>,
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
        let activation_first = self.activation_first.unwrap_or(false);
        let linear = |&dims: &[usize; 2]| init.linear(dims, self.bias);
        Mlp {
            linears: self.widths.array_windows().map(linear).collect(),
            norms: hidden
                .iter()
                .filter_map(|&width| Some(self.norm?.init_with(width, self.norm_epsilon, self.norm_affine, device)))
                .collect(),
            epilogue: init.epilogue(self.activation, self.dropout),
            plain_last: self.plain_last,
            activation_first,
            steps_before_norm: Hint::of([usize::from(activation_first && self.activation != Activation::Identity)]),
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
/// own dropout mask. A norm over each graph cannot be used there.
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
    pub norms: Vec<AnyNorm>,
    epilogue: Epilogue,
    /// How many of the activation and dropout are in use. Each takes up an index in a PyTorch `Sequential`.
    steps_between: Hint,
    /// How many of those come between a linear layer and its normalisation.
    steps_before_norm: Hint,
    activation_first: bool,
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
            Some(norm) if self.activation_first => {
                let [activation, dropout] = self.epilogue.op().split();
                norm.with_epilogue(y.eval_with(activation), None, dropout)
            }
            Some(norm) => norm.with_epilogue(y.eval(), None, self.epilogue.op()),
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
    let before = if norms.is_empty() { 0 } else { node.number("steps_before_norm", 0).unwrap_or(0) };
    // Any other indices mean a different order of operations, which must not load into this network.
    let is_in_order = |(place, &[number, next]): (usize, &[usize; 2])| match (place + 1) % group {
        0 => next > number + (between - before).min(1),
        _ => next == number + 1 + before,
    };
    let count = linears.len() + norms.len();
    if numbers.len() != count || !numbers.array_windows().enumerate().all(is_in_order) {
        let stride = group + if spelling == Spelling::WithDropout { 2 } else { between };
        numbers = (0..count).map(|place| place / group * stride + place % group * (1 + before)).collect();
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
