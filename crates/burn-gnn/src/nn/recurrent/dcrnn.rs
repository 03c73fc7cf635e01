use burn::{
    nn::{Initializer, Linear},
    prelude::*,
};
use burn_gnn_kernels::working_dtype;

use super::cell::gru;
use crate::{
    graph::{Edges, Graph},
    nn::{
        RecurrentCell,
        kit::{Accepts, Call, Init, Layer},
    },
    ops::{Reduce, aggregate, concat_columns, gather, inverse_sqrt, map_rows, scatter},
    pyg_keys::{Naming, PygKeys},
};

/// The settings of a [`Dcrnn`].
#[derive(Config, Debug)]
#[non_exhaustive]
pub struct DcrnnConfig {
    /// The number of input features.
    pub d_input: usize,
    /// The number of features of the hidden state.
    pub d_hidden: usize,
    /// The number of diffusion steps in each direction (K - 1 in the paper).
    #[config(default = 2)]
    pub hops: usize,
    /// Whether to add a learned bias.
    #[config(default = true)]
    pub bias: bool,
    /// The initialiser of the parameters.
    #[config(default = "Init::KAIMING")]
    pub initializer: Initializer,
}

impl DcrnnConfig {
    /// Creates the cell.
    #[track_caller]
    pub fn init(&self, device: &Device) -> Dcrnn {
        let init = Init::new(&self.initializer, device);
        let d_diffused = (1 + 2 * self.hops) * (self.d_input + self.d_hidden);
        let new = |width| init.linear([d_diffused, width], self.bias);
        Dcrnn {
            gates: new(2 * self.d_hidden),
            candidate: new(self.d_hidden),
            d_input: self.d_input,
            d_hidden: self.d_hidden,
            hops: self.hops,
        }
    }
}

/// The diffusion convolutional GRU of Li et al., [Diffusion Convolutional Recurrent Neural Network:
/// Data-Driven Traffic Forecasting](https://arxiv.org/abs/1707.01926).
///
/// ```text
/// (O z)[i]   = sum over edges i -> j of weight * z[j] / out_degree[i]
/// (I z)[i]   = sum over edges j -> i of weight * z[j] / in_degree[i]
/// diffuse(z) = [z, O z, .., O^hops z, I z, .., I^hops z]
///
/// [r, u] = sigmoid(gates(diffuse([x, h])))
/// c      = tanh(candidate(diffuse([x, r * h])))
/// h'     = u * h + (1 - u) * c
/// ```
///
/// Degrees are sums of edge weights, and gradients flow through them. A degree of zero gives zero, and a negative
/// degree gives NaN. The paper has a zero-hop term for each direction. This cell merges the two, since only their sum
/// matters.
///
/// # Shapes
///
/// - x: `[nodes, d_input]`
/// - edge weights, if any: `[edges]`
/// - state and output: `[nodes, d_hidden]`
///
/// # Memory
///
/// Each time step stores both results of `diffuse` for the backward pass, and also their parts if the edge weights
/// require a gradient. The graph caches a reversed copy of itself.
///
/// # Example
///
/// ```
/// # use burn::prelude::*;
/// # use burn_gnn::prelude::*;
/// # let device = Device::flex();
/// let graph = Graph::from_edges(4, [(0, 1), (1, 2), (3, 2)], &device)?;
/// let cell = DcrnnConfig::new(2, 8).with_hops(2).init(&device);
/// let state = cell.forward(Tensor::ones([4, 2], &device), &graph, None);
/// let states = cell.forward_sequence(Tensor::ones([4, 5, 2], &device), &graph, Some(state));
/// assert_eq!(states.dims(), [4, 5, 8]);
/// # Ok::<(), GraphError>(())
/// ```
#[derive(Module, Debug)]
pub struct Dcrnn {
    /// The linear layer that computes the reset gate and the update gate, concatenated.
    pub gates: Linear,
    /// The linear layer that computes the candidate state.
    pub candidate: Linear,
    d_input: usize,
    d_hidden: usize,
    hops: usize,
}

impl Layer for Dcrnn {
    const NAME: &'static str = "Dcrnn";

    fn accepts(&self) -> Accepts {
        Accepts::edge_weights()
            .on_one_node_set()
            .on_whole_graph("also diffuses along outgoing edges")
    }
}

impl RecurrentCell for Dcrnn {
    fn widths(&self) -> [usize; 2] {
        [self.d_input, self.d_hidden]
    }

    fn hops_after(&self, steps: usize) -> usize {
        2 * self.hops * steps
    }

    fn step_on(&self, call: &Call) -> impl Fn(Tensor<2>, Tensor<2>) -> Tensor<2> {
        let graph = call.graph();
        let walks = [graph.reversed(), graph].map(|graph| random_walk(graph, call.edges().weights()));
        let convolve = move |map: &Linear, z: Tensor<2>| {
            let mut diffused = vec![z.clone()];
            for (walk, reduce) in &walks {
                let mut z = z.clone();
                for _ in 0..self.hops {
                    z = aggregate(z, walk, *reduce);
                    diffused.push(z.clone());
                }
            }
            call.term(concat_columns(diffused)).linear(map).eval()
        };
        move |x, state| gru(x, state, |z| convolve(&self.gates, z), |z| convolve(&self.candidate, z))
    }
}

/// The edges and the reduction that compute the weighted mean over each node's incoming edges.
fn random_walk(graph: &Graph, weights: Option<Tensor<2>>) -> (Edges, Reduce) {
    let Some(weights) = weights else {
        return (graph.into(), Reduce::Mean);
    };
    // Normalising the weights, instead of the sums, keeps high-degree nodes from overflowing half precision.
    let shares = map_rows(weights, 1, |weights| {
        let wide = working_dtype(weights.dtype());
        let weights = weights.cast(wide);
        let root = inverse_sqrt(scatter(weights.clone(), graph.targets(), Reduce::Sum));
        weights * gather(root.clone() * root, graph.targets())
    });
    (graph.weighted(shares), Reduce::Sum)
}

impl PygKeys for Dcrnn {
    const KEYS: Naming = Naming::UNCHANGED;
}
