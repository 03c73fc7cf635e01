use burn::{
    nn::{Initializer, Linear},
    prelude::*,
};
use burn_gnn_kernels::working_dtype;

use crate::{
    graph::{Edges, Graph},
    message::{EdgeChunk, MessageInputs},
    nn::{
        FeedForward,
        base::linear::split_inputs,
        kit::{Accepts, Call, Init, Layer, LinearExt, Term},
    },
    ops::{Activation, Reduce, concat_columns, inverse_sqrt, map_rows, matmul, nodewise, plus, take_rows, times},
    pyg_keys::{Naming, PygKeys},
    shape::{expect_device, expect_size},
};

/// The settings of an [`Egnn`].
#[derive(Config, Debug)]
#[non_exhaustive]
pub struct EgnnConfig {
    /// The number of input features.
    pub d_input: usize,
    /// The number of output features.
    pub d_output: usize,
    /// The number of features of the messages and of the hidden layers. The default is `d_output`.
    pub d_hidden: Option<usize>,
    /// The number of edge features. If this is set, the layer requires edge features.
    pub d_edge: Option<usize>,
    /// Whether to update the positions. If not, the layer returns the input positions unchanged.
    #[config(default = true)]
    pub update_positions: bool,
    /// Whether to normalise the coordinate differences to unit length in the position update. A zero difference stays
    /// zero.
    #[config(default = false)]
    pub normalize: bool,
    /// Whether to add the input features to the output. This needs `d_input` to equal `d_output`.
    #[config(default = true)]
    pub residual: bool,
    /// The initialiser of the parameters. The last linear layer of `moves` is always initialised near zero.
    #[config(default = "Init::KAIMING")]
    pub initializer: Initializer,
}

impl EgnnConfig {
    /// Creates the layer.
    ///
    /// # Panics
    ///
    /// If `residual` is set and the input and output widths differ.
    #[track_caller]
    pub fn init(&self, device: &Device) -> Egnn {
        let init = Init::new(&self.initializer, device);
        let (d_input, d_output) = (self.d_input, self.d_output);
        assert!(
            !self.residual || d_input == d_output,
            "Egnn: the residual connection needs `d_input` ({d_input}) to equal `d_output` ({d_output}); make them \
             equal, or set `with_residual(false)`"
        );
        let (d_hidden, d_edge) = (self.d_hidden.unwrap_or(d_output), self.d_edge.unwrap_or(0));
        let new = |dims| init.linear(dims, true);
        // Distances feed back into the position updates, so a deep stack diverges unless the updates start small.
        let small = Initializer::XavierUniform { gain: 0.001 };
        Egnn {
            messages: [[2 * d_input + 1 + d_edge, d_hidden], [d_hidden, d_hidden]].map(new),
            moves: self
                .update_positions
                .then(|| [new([d_hidden, d_hidden]), Init::new(&small, device).linear([d_hidden, 1], false)]),
            nodes: [[d_input + d_hidden, d_hidden], [d_hidden, d_output]].map(new),
            d_input,
            d_edge: self.d_edge,
            normalize: self.normalize,
            residual: self.residual,
        }
    }
}

/// The EGNN layer of Satorras et al., [E(n) Equivariant Graph Neural Networks](https://arxiv.org/abs/2102.09844), for
/// positions in any number of dimensions.
///
/// ```text
/// d     = p[i] - p[j] + offset
/// m     = silu(messages([x[i], x[j], |d|^2, features]))
/// y[i]  = x[i] + nodes([x[i], sum over edges j -> i of weight * m])
/// p'[i] = p[i] + mean over edges j -> i of weight * d * moves(m)
/// ```
///
/// Each network is two linear layers with a SiLU between them. Rotating, reflecting or translating the positions `p`
/// transforms `p'` in the same way, and leaves `y` unchanged.
///
/// Forces are the negative gradient of an energy with respect to the positions. The [`atoms`](crate::atoms) module
/// trains on them.
///
/// # Shapes
///
/// - x: `[sources, d_input]`, on a homogeneous graph or a sampled block
/// - positions: `[sources, dimensions]`
/// - edge features, if `d_edge` is set: `[edges, d_edge]`
/// - edge weights, if any: `[edges]`
/// - output: `([targets, d_output], [targets, dimensions])`
///
/// # Memory
///
/// Stores a few `[nodes, d_hidden]` tensors. Messages are computed for one chunk of edges at a time, and are recomputed
/// in the backward pass.
///
/// # Example
///
/// ```
/// # use burn::{prelude::*, tensor::Distribution};
/// # use burn_gnn::prelude::*;
/// # let device = Device::flex().autodiff();
/// let graph = Graph::complete(5, false, &device)?;
/// let layer = EgnnConfig::new(8, 8).init(&device).valid();
/// let positions = Tensor::<2>::random([5, 3], Distribution::Default, &device).require_grad();
///
/// let (y, moved) = layer.forward(Tensor::ones([5, 8], &device), positions.clone(), &graph);
/// let forces = -positions.grad(&y.sum().backward()).unwrap();
/// assert_eq!((moved.dims(), forces.dims()), ([5, 3], [5, 3]));
/// # Ok::<(), GraphError>(())
/// ```
#[derive(Module, Debug)]
pub struct Egnn {
    /// The network that computes the messages.
    pub messages: [Linear; 2],
    /// The network that computes each edge's factor in the position update, if `update_positions` is set. Its last
    /// linear layer has no bias.
    pub moves: Option<[Linear; 2]>,
    /// The network that updates the node features.
    pub nodes: [Linear; 2],
    d_input: usize,
    #[module(skip)]
    d_edge: Option<usize>,
    normalize: bool,
    residual: bool,
}

impl Layer for Egnn {
    const NAME: &'static str = "Egnn";

    fn accepts(&self) -> Accepts {
        Accepts::edge_weights().with_edge_features(self.d_edge)
    }
}

impl Egnn {
    /// Applies the layer, and returns the new features and the new positions.
    #[track_caller]
    pub fn forward(&self, x: Tensor<2>, positions: Tensor<2>, edges: impl Into<Edges>) -> (Tensor<2>, Tensor<2>) {
        self.apply(&self.begin(edges), x, positions, None)
    }

    /// Applies the layer like [`forward`](Self::forward), and adds an offset to each edge's coordinate difference.
    /// `offsets` has shape `[edges, dimensions]`, and receives a gradient.
    ///
    /// In a periodic cell, an edge from the image of `j` at `p[j] + shift` has the offset `-shift`. If you rotate or
    /// reflect the positions, transform the offsets in the same way.
    #[track_caller]
    pub fn forward_with_offsets(
        &self,
        x: Tensor<2>,
        positions: Tensor<2>,
        edges: impl Into<Edges>,
        offsets: Tensor<2>,
    ) -> (Tensor<2>, Tensor<2>) {
        self.apply(&self.begin(edges), x, positions, Some(offsets))
    }

    #[track_caller]
    fn apply(
        &self,
        call: &Call,
        x: Tensor<2>,
        positions: Tensor<2>,
        offsets: Option<Tensor<2>>,
    ) -> (Tensor<2>, Tensor<2>) {
        let (graph, weight) = (call.graph(), self.messages[0].weight_value());
        let (d_hidden, dimensions) = (weight.dims()[1], positions.dims()[1]);
        check_geometry(graph, dimensions, offsets.as_ref());
        let x = call.per_source("x", x).expect_width(self.d_input).expect_on(&weight.device()).eval();
        let positions = call.per_source("positions", positions).eval();
        let [own, own_positions] = [&x, &positions].map(|all| call.target_rows(all.clone()));

        // The nodes' part of the first linear layer runs once per node instead of once per edge.
        let [of_targets, of_sources] = split_inputs(weight, [self.d_input; 2]);
        let mut inputs = MessageInputs::new()
            .with_targets(matmul(own.clone(), of_targets))
            .with_sources(matmul(x, of_sources))
            .with_nodes(positions);
        let has_offsets = offsets.is_some();
        if let Some(offsets) = offsets {
            inputs = inputs.with_edges(offsets);
        }
        let sums = call
            .edges()
            .propagate(self, inputs, Reduce::Sum, move |layer, e| layer.message(e, has_offsets));

        let incoming = map_rows(sums.clone(), d_hidden, |sums| sums.narrow(1, 0, d_hidden).cast(own.dtype()));
        let joined = concat_columns(vec![own.clone(), incoming]);
        let y = network(&self.nodes, joined);
        let y = if self.residual { plus(y, own) } else { y };
        if self.moves.is_none() {
            return (y, own_positions);
        }
        let moved = nodewise([own_positions, sums], dimensions, |[positions, sums]| {
            let shares = graph.inverse_degrees(sums.dtype());
            let moves = sums.narrow(1, d_hidden, dimensions);
            plus(positions, moves * shares)
        });
        (y, moved)
    }

    /// The message `m`, concatenated with the position update. Both are in the working dtype, because the positions may
    /// have a higher precision than the features.
    fn message(&self, e: &EdgeChunk, has_offsets: bool) -> Tensor<2> {
        let (ends, [first, second]) = (e.target() + e.source(), &self.messages);
        let (dtype, wide) = (ends.dtype(), working_dtype(ends.dtype()));
        let mut difference = e.target_at(1) - e.source_at(1);
        if has_offsets {
            difference = plus(difference, e.edge_at(0));
        }
        let difference = difference.cast(wide);
        let squared = (difference.clone() * difference.clone()).sum_dim(1);

        let mut invariants = squared.clone().cast(dtype);
        if self.d_edge.is_some() {
            invariants = Tensor::cat(vec![invariants, e.features().cast(dtype)], 1);
        }
        let weight = take_rows(first.weight_value(), 2 * self.d_input..first.d_input());
        let of_edge = Term::new(Self::NAME, "features", invariants).affine(weight, first.bias_value());
        let message = silu_of(second, (of_edge + ends).activate(Activation::Silu));

        let Some(moves) = &self.moves else {
            return message.cast(wide);
        };
        let mut factor = network(moves, message.clone()).cast(wide);
        if self.normalize {
            factor = times(factor, inverse_sqrt(squared));
        }
        Tensor::cat(vec![message.cast(wide), difference * factor], 1)
    }
}

#[track_caller]
fn check_geometry(graph: &Graph, dimensions: usize, offsets: Option<&Tensor<2>>) {
    let nodes = graph.nodes();
    assert!(!nodes.is_bipartite(), "Egnn needs a homogeneous graph or a block, not {nodes}");
    assert!(dimensions > 0, "Egnn: `positions` has no columns");
    if let Some(offsets) = offsets {
        expect_size(Egnn::NAME, "offsets", &offsets.dims(), 0, graph.num_edges(), "one row per edge");
        expect_size(Egnn::NAME, "offsets", &offsets.dims(), 1, dimensions, "the dimensions of the positions");
        expect_device(Egnn::NAME, "offsets", &offsets.device(), graph.device());
    }
}

fn network([first, second]: &[Linear; 2], x: Tensor<2>) -> Tensor<2> {
    FeedForward::forward(second, silu_of(first, x))
}

fn silu_of(linear: &Linear, x: Tensor<2>) -> Tensor<2> {
    Term::new(Egnn::NAME, "x", x).linear(linear).activate(Activation::Silu)
}

impl PygKeys for Egnn {
    const KEYS: Naming = Naming::UNCHANGED;
}
