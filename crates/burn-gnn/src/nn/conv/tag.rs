use burn::{
    module::Param,
    nn::{Initializer, Linear},
    prelude::*,
};

use super::smoothing::Smoothing;
use crate::{
    graph::Edges,
    memory,
    nn::{
        Epilogue, GraphLayer, NodeFeatures,
        base::{layer::square_input, linear},
    },
    ops::Activation,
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
    #[config(default = "linear::DEFAULT_INITIALIZER")]
    pub initializer: Initializer,
}

impl TagConfig {
    /// Makes the layer.
    #[track_caller]
    pub fn init(&self, device: &Device) -> Tag {
        let term = |_| linear::new([self.d_input, self.d_output], false, &self.initializer, device);
        Tag {
            terms: (0..=self.hops).map(term).collect(),
            bias: linear::zero_bias(self.bias, self.d_output, device),
            epilogue: Epilogue::on(device, self.activation, self.dropout),
            smoothing: Smoothing { layer: "Tag", normalize: self.normalize, self_loops: false },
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
    smoothing: Smoothing,
}

impl<X: Into<NodeFeatures>> GraphLayer<X> for Tag {
    fn forward(&self, x: X, edges: impl Into<Edges>) -> Tensor<2> {
        let _phase = memory::layer("Tag", self);
        let edges = edges.into();
        let mut x = square_input("Tag", x, &edges, self.terms.len() - 1);
        let hop = |x| self.smoothing.hop(x, &edges);
        let mut sum = None;
        if linear::d_output(&self.terms[0]) <= linear::d_input(&self.terms[0]) {
            // Horner's rule sends the narrower side over the edges.
            for term in self.terms.iter().rev() {
                sum = Some(linear::add_term("Tag", sum.map(hop), term, x.clone()));
            }
        } else {
            for term in &self.terms {
                x = if sum.is_some() { hop(x) } else { x };
                sum = Some(linear::add_term("Tag", sum, term, x.clone()));
            }
        }
        self.epilogue.tail_with(&self.bias).apply(sum.expect("there is a zeroth power"))
    }
}
