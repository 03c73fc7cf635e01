use burn::{
    module::Param,
    nn::{Initializer, Linear},
    prelude::*,
};

use super::smoothing::Smoothing;
use crate::{
    graph::Edges,
    nn::{
        Epilogue, GraphLayer, NodeFeatures,
        kit::{Accepts, Init, Layer, LinearExt},
    },
    ops::Activation,
    pyg_keys::{Naming, PygKeys, renamed, same},
};

/// The settings of a [`Tag`].
#[derive(Config, Debug)]
#[non_exhaustive]
pub struct TagConfig {
    /// The width of the input.
    pub d_input: usize,
    /// The width of the output.
    pub d_output: usize,
    /// The highest power of the adjacency: the paper's K.
    #[config(default = 3)]
    pub hops: usize,
    /// Whether to normalise by degree. Without that, a hop is a plain weighted sum.
    #[config(default = true)]
    pub normalize: bool,
    /// Whether to add a learned bias.
    #[config(default = true)]
    pub bias: bool,
    /// The activation of the output.
    #[config(default = "Activation::Identity")]
    pub activation: Activation,
    /// The chance of zeroing each output during training.
    #[config(default = 0.0)]
    pub dropout: f64,
    /// How the parameters start out.
    #[config(default = "Init::KAIMING")]
    pub initializer: Initializer,
}

impl TagConfig {
    /// Makes the layer.
    #[track_caller]
    pub fn init(&self, device: &Device) -> Tag {
        let init = Init::new(&self.initializer, device);
        let term = |_| init.linear([self.d_input, self.d_output], false);
        Tag {
            terms: (0..=self.hops).map(term).collect(),
            bias: init.bias(self.bias, self.d_output),
            epilogue: init.epilogue(self.activation, self.dropout),
            propagation: Smoothing { normalize: self.normalize, self_loops: false },
        }
    }
}

/// The layer of Du et al., [Topology Adaptive Graph Convolutional
/// Networks](https://arxiv.org/abs/1710.10370).
///
/// ```text
/// y = bias + sum for k from 0 to hops of terms[k](S^k x)
/// ```
///
/// `S` is [`aggregate_normalized`](crate::ops::aggregate_normalized) without added self-loops.
///
/// # Shapes
///
/// - x: `[nodes, d_input]`
/// - weights, if any: `[edges]`
/// - output: `[nodes, d_output]`
///
/// # Memory
///
/// At most one `[nodes, the smaller width]` for each hop, and three with tracked weights.
///
/// # Example
///
/// ```
/// # use burn::prelude::*;
/// # use burn_gnn::prelude::*;
/// # let device = Device::flex();
/// let graph = Graph::from_edges(4, [(0, 1), (1, 2), (3, 2)], &device)?;
/// let layer = TagConfig::new(8, 2).with_hops(2).init(&device);
/// assert_eq!(layer.forward(Tensor::ones([4, 8], &device), &graph).dims(), [4, 2]);
/// # Ok::<(), GraphError>(())
/// ```
#[derive(Module, Debug)]
pub struct Tag {
    /// The map of each power, from the zeroth.
    pub terms: Vec<Linear>,
    /// `[d_output]`.
    pub bias: Option<Param<Tensor<1>>>,
    epilogue: Epilogue,
    #[module(skip)]
    propagation: Smoothing,
}

impl Layer for Tag {
    const NAME: &'static str = "Tag";

    fn accepts(&self) -> Accepts {
        Accepts::edge_weights().on_one_node_set().with_hops(self.terms.len() - 1)
    }
}

impl<X: Into<NodeFeatures>> GraphLayer<X> for Tag {
    fn forward(&self, x: X, edges: impl Into<Edges>) -> Tensor<2> {
        let call = self.begin(edges);
        let (mut x, mut sum) = (call.sources(x), None::<Tensor<2>>);
        if self.terms[0].d_output() <= self.terms[0].d_input() {
            // Horner's rule aggregates the outputs, which are the narrower side.
            for term in self.terms.iter().rev() {
                let higher_powers = sum.map(|sum| self.propagation.hop(call.term(sum)));
                sum = Some((x.clone().linear(term) + higher_powers).eval());
            }
        } else {
            for (power, term) in self.terms.iter().enumerate() {
                if power > 0 {
                    x = call.term(self.propagation.hop(x));
                }
                sum = Some((x.clone().linear(term) + sum).eval());
            }
        }
        call.term(sum.expect("there is a zeroth power"))
            .plus_bias(&self.bias)
            .finish(&self.epilogue)
    }
}

impl PygKeys for Tag {
    const KEYS: Naming = Naming::of(&[renamed("terms", "lins"), same("bias")]);
}
