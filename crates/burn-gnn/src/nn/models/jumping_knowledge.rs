use burn::{nn::Linear, prelude::*, tensor::activation::softmax};
use serde::{Deserialize, Serialize};

use crate::{
    memory,
    nn::{CellWeights, FeedForward, kit::Init},
    ops::{concat_columns, transcendental, zeros_from},
    pyg_keys::{Keys, Naming, PygKeys, Spelling, lstm_cell, renamed, special},
    reflect::tree::Node,
    shape::expect_size,
};

/// How [`JumpingKnowledge`] combines the outputs of a model's layers.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[non_exhaustive]
pub enum Jump {
    /// Uses only the last layer's output.
    Last,
    /// Concatenates the outputs of all layers.
    Concat,
    /// Takes the element-wise maximum over the layers. In a tie, the earliest layer gets the gradient.
    Max,
    /// Sums the layers' outputs, weighted by attention scores from a bidirectional LSTM over the layers.
    Lstm,
}

/// The settings of a [`JumpingKnowledge`].
#[derive(Config, Debug)]
#[non_exhaustive]
pub struct JumpingKnowledgeConfig {
    /// How the layers' outputs are combined.
    pub jump: Jump,
    /// The number of output features of each layer.
    pub width: usize,
    /// The number of layers.
    pub depth: usize,
}

impl JumpingKnowledgeConfig {
    /// The number of features of the combined output.
    pub fn d_output(&self) -> usize {
        self.width * if self.jump == Jump::Concat { self.depth } else { 1 }
    }

    /// Creates the module.
    ///
    /// # Panics
    ///
    /// If `depth` is zero.
    #[track_caller]
    pub fn init(&self, device: &Device) -> JumpingKnowledge {
        let init = Init::on(device);
        assert!(self.depth > 0, "JumpingKnowledge: `depth` must be at least 1");
        let (is_lstm, hidden) = (self.jump == Jump::Lstm, (self.depth * self.width / 2).max(1));
        JumpingKnowledge {
            lstm: is_lstm.then(|| [(); 2].map(|()| CellWeights::lstm([self.width, hidden], device))),
            attention: is_lstm.then(|| init.linear([2 * hidden, 1], true)),
            jump: self.jump,
            width: self.width,
            depth: self.depth,
        }
    }
}

/// Combines the outputs of a model's layers, as in Xu et al., [Representation Learning on Graphs with Jumping Knowledge
/// Networks](https://arxiv.org/abs/1806.03536).
///
/// ```text
/// y = [x[1], ..., x[depth]], or max(x[1], ..., x[depth]), or the sum over l of softmax(attention(lstm(x)))[l] * x[l]
/// ```
///
/// # Shapes
///
/// - each layer's output: `[nodes, width]`
/// - output: `[nodes, width]`, or `[nodes, depth * width]` with [`Jump::Concat`]
///
/// # Memory
///
/// Stores little besides its output, except that the LSTM stores about ten `[nodes, depth * width]` tensors per layer.
///
/// # Example
///
/// ```
/// # use burn::prelude::*;
/// # use burn_gnn::prelude::*;
/// # let device = Device::flex();
/// let jump = JumpingKnowledgeConfig::new(Jump::Concat, 8, 3).init(&device);
/// assert_eq!(jump.forward(vec![Tensor::ones([4, 8], &device); 3]).dims(), [4, 24]);
/// ```
#[derive(Module, Debug)]
pub struct JumpingKnowledge {
    /// The LSTM cells of the forward and the backward direction, with [`Jump::Lstm`].
    pub lstm: Option<[CellWeights; 2]>,
    /// The linear layer that computes an attention score from the two cells' hidden states.
    pub attention: Option<Linear>,
    #[module(skip)]
    jump: Jump,
    width: usize,
    depth: usize,
}

impl JumpingKnowledge {
    /// Combines the layers' outputs.
    #[track_caller]
    pub fn forward(&self, mut layers: Vec<Tensor<2>>) -> Tensor<2> {
        const NAME: &str = "JumpingKnowledge";
        let _phase = memory::layer(NAME, self);
        assert!(layers.len() == self.depth, "{NAME} was made for {} layers, but got {}", self.depth, layers.len());
        let nodes = layers[0].dims()[0];
        for x in &layers {
            expect_size(NAME, "layers", &x.dims(), 0, nodes, "as many rows as the first layer");
            expect_size(NAME, "layers", &x.dims(), 1, self.width, "the config's `width`");
        }
        let result = match (self.jump, self.lstm.as_ref().zip(self.attention.as_ref())) {
            (Jump::Concat, _) => return concat_columns(layers),
            _ if nodes == 0 => return zeros_from([0, self.width], layers),
            (Jump::Max, _) => layers.into_iter().reduce(|best, x| {
                let wins = x.clone().greater(best.clone()).bool_or(x.clone().is_nan());
                best.mask_where(wins, x)
            }),
            (_, Some((lstm, attention))) => {
                let shares = transcendental(scores(lstm, attention, &layers), |scores| softmax(scores, 1));
                let weighted = layers.into_iter().enumerate().map(|(depth, x)| x * shares.clone().narrow(1, depth, 1));
                weighted.reduce(Tensor::add)
            }
            _ => layers.pop(),
        };
        result.expect("there is a layer")
    }
}

/// The attention scores, `[nodes, depth]`.
fn scores([forwards, backwards]: &[CellWeights; 2], attention: &Linear, layers: &[Tensor<2>]) -> Tensor<2> {
    let states = |cell: &CellWeights, layers: &mut dyn Iterator<Item = &Tensor<2>>| -> Vec<_> {
        let step = |state: &mut Option<_>, x: &Tensor<2>| {
            let next = cell.lstm_step(x.clone(), state.take());
            Some(state.insert(next)[0].clone())
        };
        layers.scan(None, step).collect()
    };
    let (earlier, later) = (states(forwards, &mut layers.iter()), states(backwards, &mut layers.iter().rev()));
    let score = |(earlier, later)| FeedForward::forward(attention, concat_columns(vec![earlier, later]));
    concat_columns(earlier.into_iter().zip(later.into_iter().rev()).map(score).collect())
}

impl PygKeys for JumpingKnowledge {
    const KEYS: Naming = Naming::of(&[special("lstm"), renamed("attention", "att")]).and(special_keys);
}

fn special_keys(keys: &mut Keys, node: &Node, key: &str, _: Spelling) {
    for (weights, suffix) in node.list("lstm").into_iter().zip(["_l0", "_l0_reverse"]) {
        lstm_cell(keys, weights, key, suffix);
    }
}
