use burn::{module::Param, nn::Initializer, prelude::*};

use crate::{
    graph::Edges,
    nn::{
        Epilogue, GraphLayer, NodeFeatures,
        kit::{Accepts, Init, Layer},
    },
    ops::{Activation, plus, scaled},
    pyg_keys::{Keys, Naming, PygKeys, Spelling, join, renamed, same},
    reflect::tree::Node,
    shape::{matrix_at, reshaped},
};

/// The settings of an [`Arma`].
#[derive(Config, Debug)]
#[non_exhaustive]
pub struct ArmaConfig {
    /// The number of input features.
    pub d_input: usize,
    /// The number of output features.
    pub d_output: usize,
    /// The number of parallel stacks (K in the paper).
    #[config(default = 1)]
    pub stacks: usize,
    /// The number of steps in each stack (T in the paper).
    #[config(default = 1)]
    pub steps: usize,
    /// Whether the steps of a stack share their parameters.
    #[config(default = false)]
    pub shared_weights: bool,
    /// The activation function applied after every step.
    #[config(default = "Activation::Relu")]
    pub activation: Activation,
    /// The dropout probability of the skip connection's input during training.
    #[config(default = 0.0)]
    pub skip_dropout: f64,
    /// Whether to add a learned bias.
    #[config(default = true)]
    pub bias: bool,
    /// The initialiser of the weights.
    #[config(default = "Init::GLOROT")]
    pub initializer: Initializer,
}

impl ArmaConfig {
    /// Creates the layer.
    ///
    /// # Panics
    ///
    /// If `stacks` or `steps` is zero.
    #[track_caller]
    pub fn init(&self, device: &Device) -> Arma {
        let init = Init::new(&self.initializer, device);
        let Self { d_input, d_output, stacks, steps, .. } = *self;
        assert!(stacks * steps > 0, "Arma: `stacks` and `steps` must be at least 1");
        let [all, later] = if self.shared_weights { [1, 1] } else { [steps, steps - 1] };
        Arma {
            first_weight: init.parameter([stacks, d_input, d_output]),
            weight: (steps > 1).then(|| init.parameter([later, stacks, d_output, d_output])),
            skip_weight: init.parameter([all, stacks, d_input, d_output]),
            bias: self.bias.then(|| Initializer::Zeros.init([all, stacks, 1, d_output], device)),
            activation: init.epilogue(self.activation, 0.0),
            skip_dropout: init.dropout(self.skip_dropout),
            steps,
        }
    }
}

/// The ARMA convolution of Bianchi et al., [Graph Neural Networks with Convolutional ARMA
/// Filters](https://arxiv.org/abs/1901.01343).
///
/// ```text
/// h = x, and then for each step: h = activation(S h W + x V + bias)
/// y = the mean of h over the stacks
/// ```
///
/// `S` is the normalised adjacency matrix without added self-loops, which
/// [`aggregate_normalized`](crate::ops::aggregate_normalized) applies.
///
/// # Shapes
///
/// - x: `[nodes, d_input]`
/// - edge weights, if any: `[edges]`
/// - output: `[nodes, d_output]`
///
/// # Memory
///
/// Stores one `[nodes, d_output]` tensor for each step of each stack, or three if the edge weights require a gradient.
///
/// # Example
///
/// ```
/// # use burn::prelude::*;
/// # use burn_gnn::prelude::*;
/// # let device = Device::flex();
/// let graph = Graph::from_edges(4, [(0, 1), (1, 2), (3, 2)], &device)?;
/// let layer = ArmaConfig::new(8, 2).with_stacks(3).with_steps(2).init(&device);
/// assert_eq!(layer.forward(Tensor::ones([4, 8], &device), &graph).dims(), [4, 2]);
/// # Ok::<(), GraphError>(())
/// ```
#[derive(Module, Debug)]
pub struct Arma {
    /// The weight `W` of the first step, of shape `[stacks, d_input, d_output]`.
    pub first_weight: Param<Tensor<3>>,
    /// The weight `W` of the later steps, of shape `[steps - 1, stacks, d_output, d_output]`. With `shared_weights`,
    /// the first axis has size 1.
    pub weight: Option<Param<Tensor<4>>>,
    /// The weight `V` of the skip connection, of shape `[steps, stacks, d_input, d_output]`. With `shared_weights`, the
    /// first axis has size 1.
    pub skip_weight: Param<Tensor<4>>,
    /// The bias, of shape `[steps, stacks, 1, d_output]`. With `shared_weights`, the first axis has size 1.
    pub bias: Option<Param<Tensor<4>>>,
    activation: Epilogue,
    skip_dropout: Epilogue,
    steps: usize,
}

impl Layer for Arma {
    const NAME: &'static str = "Arma";

    fn accepts(&self) -> Accepts {
        Accepts::edge_weights().on_one_node_set().with_hops(self.steps)
    }
}

impl<X: Into<NodeFeatures>> GraphLayer<X> for Arma {
    fn forward(&self, x: X, edges: impl Into<Edges>) -> Tensor<2> {
        let call = self.begin(edges);
        let first_weight = self.first_weight.val();
        let [stacks, d_input, d_output] = first_weight.dims();
        let x = call.sources(x).expect_width(d_input).expect_on(&first_weight.device()).eval();
        let mut states = vec![x.clone(); stacks];
        for step in 0..self.steps {
            let skip = self.skip_dropout.forward(x.clone());
            let advance = |(stack, state)| {
                let of_step =
                    |all: &Param<Tensor<4>>, step: usize| matrix_at(all.val(), step % all.dims()[0] * stacks + stack);
                let weight = match &self.weight {
                    Some(later) if step > 0 => of_step(later, step - 1),
                    _ => matrix_at(first_weight.clone(), stack),
                };
                let neighbors = call.term(state).matmul(weight).aggregate_normalized(None).eval();
                let bias = self.bias.as_ref().map(|bias| reshaped(of_step(bias, step), [d_output]));
                (call.term(skip.clone()).affine(of_step(&self.skip_weight, step), bias) + neighbors)
                    .finish(&self.activation)
            };
            states = states.into_iter().enumerate().map(advance).collect();
        }
        scaled(states.into_iter().reduce(plus).expect("there is a stack"), 1.0 / stacks as f64)
    }
}

impl PygKeys for Arma {
    const KEYS: Naming = Naming::of(&[
        renamed("first_weight", "init_weight"),
        same("weight"),
        renamed("skip_weight", "root_weight"),
        same("bias"),
    ])
    .and(special_keys);
}

fn special_keys(keys: &mut Keys, node: &Node, key: &str, _: Spelling) {
    let first = node.field("first_weight");
    if let (None, &[stacks, _, width]) = (node.filled("weight"), keys.dims(first)) {
        keys.unused(&join(key, "weight"), &[1, stacks, width, width], keys.dtype(first));
    }
}
