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
    /// The number of input features.
    pub d_input: usize,
    /// The number of output features.
    pub d_output: usize,
    /// The number of hops, which is the highest power of the adjacency matrix (K in the paper).
    #[config(default = 3)]
    pub hops: usize,
    /// Whether to apply symmetric degree normalisation. Without it, the aggregation is a plain weighted sum.
    #[config(default = true)]
    pub normalize: bool,
    /// Whether to add a learned bias.
    #[config(default = true)]
    pub bias: bool,
    /// The activation function applied to the output.
    #[config(default = "Activation::Identity")]
    pub activation: Activation,
    /// The dropout probability of the output during training.
    #[config(default = 0.0)]
    pub dropout: f64,
    /// The initialiser of the parameters.
    #[config(default = "Init::KAIMING")]
    pub initializer: Initializer,
}

impl TagConfig {
    /// Creates the layer.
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

/// The TAGCN layer of Du et al., [Topology Adaptive Graph Convolutional Networks](https://arxiv.org/abs/1710.10370).
///
/// ```text
/// y = bias + sum for k from 0 to hops of terms[k](S^k x)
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
/// Stores at most one `[nodes, min(d_input, d_output)]` tensor per hop, or three if the edge weights require a
/// gradient.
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
    /// The linear layer of each power of `S`, starting with power zero.
    pub terms: Vec<Linear>,
    /// The bias, of shape `[d_output]`.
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
