use std::f64::consts::PI;

use burn::{
    nn::{Initializer, Linear},
    prelude::*,
};
use burn_gnn_kernels::working_dtype;

use crate::{
    graph::Edges,
    message::{EdgeChunk, Message, MessageInputs},
    nn::{
        FeedForward, Mlp, MlpConfig,
        kit::{Accepts, Init, Layer, LinearExt},
    },
    ops::{Activation, Reduce, inverse_sqrt, root, transcendental, widened, zeros_from},
    pyg_keys::{Naming, PygKeys},
    shape::{as_matrix, expect_size, reshaped},
};

/// The settings of a [`Painn`].
#[derive(Config, Debug)]
#[non_exhaustive]
pub struct PainnConfig {
    /// The number of scalar features, and of vector features.
    pub width: usize,
    /// The cutoff distance. An edge of this length or longer has no effect.
    pub cutoff: f64,
    /// The number of radial basis functions.
    #[config(default = 20)]
    pub radial_functions: usize,
    /// The constant that is added to a vector feature's squared length before the square root. It keeps the energy
    /// smooth where symmetry makes the vector zero, as in a perfect crystal.
    #[config(default = 1e-3)]
    pub epsilon: f64,
    /// The initialiser of the parameters.
    #[config(default = "Init::KAIMING")]
    pub initializer: Initializer,
}

impl PainnConfig {
    /// Creates the layer.
    ///
    /// # Panics
    ///
    /// If the cutoff is not positive and finite, or there is no radial basis function.
    #[track_caller]
    pub fn init(&self, device: &Device) -> Painn {
        let init = Init::new(&self.initializer, device);
        let Self { width, cutoff, epsilon, .. } = *self;
        assert!(cutoff > 0.0 && cutoff.is_finite(), "Painn: `cutoff` must be positive and finite, not {cutoff}");
        assert!(self.radial_functions > 0, "Painn: `radial_functions` must be at least 1");
        let network = |widths| {
            let config = MlpConfig::new(widths).with_activation(Activation::Silu);
            config.with_initializer(self.initializer.clone()).init(device)
        };
        Painn {
            context: network(vec![width, width, 3 * width]),
            filters: [(); 3].map(|()| init.linear([self.radial_functions + 1, width], false)),
            mixes: [(); 2].map(|()| init.linear([width, width], false)),
            gates: network(vec![2 * width, width, 3 * width]),
            cutoff,
            epsilon,
        }
    }
}

/// One layer of Schütt et al., [PaiNN](https://arxiv.org/abs/2102.03150): a message block and an update block, on scalar
/// features `s` and vector features `v`.
///
/// ```text
/// basis     = [1, sin(n pi d / cutoff) / d for n in 1..] * (cos(pi * min(d / cutoff, 1)) + 1) / 2
/// [a, b, c] = context(s[j]) * filters(basis)
/// s[i]     += sum over edges j -> i of weight * a
/// v[i]     += sum over edges j -> i of weight * (b * v[j] + c * r / d)
///
/// [U, V]    = mixes(v)
/// [a, b, c] = gates([s, sqrt(|V|^2 + epsilon)])
/// s        += a + b * (U . V)
/// v        += c * U
/// ```
///
/// Pass each edge's vector `r`, of length `d`, as the edge features. They receive a gradient. Rotating or reflecting them
/// and `v` transforms the new `v` in the same way, and leaves `s` unchanged.
///
/// # Shapes
///
/// - scalars: `[sources, width]`, on a homogeneous graph or a sampled block
/// - vectors: `[sources, 3, width]`, or `None` for zeros, as in a model's first layer
/// - edge features: `[edges, 3]`
/// - edge weights, if any: `[edges]`
/// - output: `([targets, width], [targets, 3, width])`
///
/// # Memory
///
/// Stores about thirty `[nodes, width]` tensors. The filters and the messages are computed for one chunk of edges at a
/// time.
///
/// # Example
///
/// ```
/// # use burn::{prelude::*, tensor::Distribution};
/// # use burn_gnn::{prelude::*, spatial::NeighborSearch};
/// # let device = Device::flex();
/// let positions = Tensor::<2>::random([5, 3], Distribution::Default, &device);
/// let near = NeighborSearch::within(5.0).connect(&positions)?;
/// let edges = near.graph().with_features(near.vectors(positions));
/// let (scalars, vectors) = PainnConfig::new(8, 5.0).init(&device).forward(Tensor::ones([5, 8], &device), None, edges);
/// assert_eq!((scalars.dims(), vectors.dims()), ([5, 8], [5, 3, 8]));
/// # Ok::<(), GraphError>(())
/// ```
#[derive(Module, Debug)]
pub struct Painn {
    /// The network on the source's scalar features.
    pub context: Mlp,
    /// The linear maps of the radial basis: for the scalar messages, the source's vectors, and the edge's direction.
    pub filters: [Linear; 3],
    /// The two linear maps of the vector features, `U` and `V`.
    pub mixes: [Linear; 2],
    /// The network of the update block.
    pub gates: Mlp,
    cutoff: f64,
    epsilon: f64,
}

impl Layer for Painn {
    const NAME: &'static str = "Painn";

    fn accepts(&self) -> Accepts {
        Accepts::edge_weights().with_edge_features(3)
    }
}

impl Painn {
    /// Applies the message block and the update block, and returns the new scalar and vector features.
    #[track_caller]
    pub fn forward(
        &self,
        scalars: Tensor<2>,
        vectors: Option<Tensor<3>>,
        edges: impl Into<Edges>,
    ) -> (Tensor<2>, Tensor<3>) {
        let (scalars, vectors) = self.message(scalars, vectors, edges);
        self.update(scalars, vectors)
    }

    /// Applies only the message block.
    #[track_caller]
    pub fn message(
        &self,
        scalars: Tensor<2>,
        vectors: Option<Tensor<3>>,
        edges: impl Into<Edges>,
    ) -> (Tensor<2>, Tensor<3>) {
        let call = self.begin(edges);
        let (graph, cutoff) = (call.graph(), self.cutoff);
        assert!(!graph.nodes().is_bipartite(), "Painn needs a homogeneous graph or a block, not {}", graph.nodes());
        let scalars = call.per_source("x", scalars).expect_input_of(&self.context.linears[0]).eval_shared();
        vectors.iter().for_each(|vectors| expect_vectors(vectors, &scalars));
        let width = scalars.dims()[1];
        if graph.num_targets() == 0 {
            return without_nodes(scalars, vectors);
        }

        let [of_scalar, of_vector, of_direction] = thirds(self.context.forward(scalars.clone()));
        let mut inputs = MessageInputs::new().with_sources(of_scalar).with_sources(of_direction);
        // This factor belongs to the source, so it is applied once per node instead of once per edge.
        if let Some(vectors) = &vectors {
            inputs = inputs.with_source_vectors(vectors.clone() * of_vector.unsqueeze_dim(1));
        }
        let (has_vectors, count) = (vectors.is_some(), self.filters[0].d_input() - 1);
        let frequencies = || (1..=count).map(|n| n as f64 * PI / cutoff).collect();
        let key = ("radial frequencies", cutoff.to_bits() ^ count as u64);
        let frequencies = graph.constant(key, ([1, count], working_dtype(scalars.dtype())), frequencies);
        let (scalar_sums, vector_sums) = call.edges().propagate_many(&self.filters, inputs, move |filters, e| {
            let (basis, direction) = geometry(e, &frequencies, cutoff);
            let filter = |number: usize| FeedForward::forward(&filters[number], basis.clone());
            let mut vector = (e.source_at(1) * filter(2)).unsqueeze_dim(1) * direction;
            if has_vectors {
                vector = vector + e.source_vectors(0) * filter(1).unsqueeze_dim(1);
            }
            (Message::reduced(e.source() * filter(0), Reduce::Sum), Message::reduced(vector, Reduce::Sum))
        });

        let own_vectors = |all: Tensor<3>| reshaped(call.target_rows(as_matrix(all)), [graph.num_targets(), 3, width]);
        let vectors = vectors.map(own_vectors).into_iter().fold(vector_sums, Tensor::add);
        (call.target_rows(scalars) + scalar_sums, vectors)
    }

    /// Applies only the update block, which treats each node separately.
    #[track_caller]
    pub fn update(&self, scalars: Tensor<2>, vectors: Tensor<3>) -> (Tensor<2>, Tensor<3>) {
        expect_vectors(&vectors, &scalars);
        let [nodes, width] = scalars.dims();
        if nodes == 0 {
            return without_nodes(scalars, Some(vectors));
        }
        let components = reshaped(vectors.clone(), [3 * nodes, width]);
        let [u, v] = (self.mixes.each_ref())
            .map(|mix| reshaped(FeedForward::forward(mix, components.clone()), [nodes, 3, width]));
        let dot = |a: Tensor<3>, b: Tensor<3>| reshaped((a * b).sum_dim(1), [nodes, width]);
        let lengths = widened(dot(v.clone(), v.clone()), |squares| root(squares + self.epsilon));
        let [shift, of_dot, of_vector] = thirds(self.gates.forward(Tensor::cat(vec![scalars.clone(), lengths], 1)));
        (scalars + shift + of_dot * dot(u.clone(), v), vectors + u * of_vector.unsqueeze_dim(1))
    }
}

/// The radial basis of a chunk's edges, with the envelope, and their directions as `[edges, 3, 1]`.
fn geometry(e: &EdgeChunk, frequencies: &Tensor<2>, cutoff: f64) -> (Tensor<2>, Tensor<3>) {
    let (vector, dtype) = (e.features().cast(frequencies.dtype()), e.source().dtype());
    let squared = (vector.clone() * vector.clone()).sum_dim(1);
    let inverse = inverse_sqrt(squared.clone());
    let distance = squared * inverse.clone();
    let envelope = (transcendental((distance.clone() * (PI / cutoff)).clamp_max(PI), Tensor::cos) + 1.0) * 0.5;
    let waves = transcendental(distance * frequencies.clone(), Tensor::sin) * (inverse.clone() * envelope.clone());
    (Tensor::cat(vec![envelope, waves], 1).cast(dtype), (vector * inverse).cast(dtype).unsqueeze_dim(2))
}

fn thirds(x: Tensor<2>) -> [Tensor<2>; 3] {
    let width = x.dims()[1] / 3;
    [0, 1, 2].map(|part| x.clone().narrow(1, part * width, width))
}

#[track_caller]
fn expect_vectors(vectors: &Tensor<3>, scalars: &Tensor<2>) {
    let [nodes, width] = scalars.dims();
    for (axis, size) in [nodes, 3, width].into_iter().enumerate() {
        expect_size(Painn::NAME, "vectors", &vectors.dims(), axis, size, "`[nodes, 3, width]`");
    }
}

/// The outputs for no target nodes, which Burn's arithmetic does not compute reliably.
fn without_nodes(scalars: Tensor<2>, vectors: Option<Tensor<3>>) -> (Tensor<2>, Tensor<3>) {
    let (width, inputs) = (scalars.dims()[1], Vec::from_iter([scalars].into_iter().chain(vectors.map(as_matrix))));
    (zeros_from([0, width], inputs.clone()), reshaped(zeros_from([0, 3 * width], inputs), [0, 3, width]))
}

impl PygKeys for Painn {
    const KEYS: Naming = Naming::UNCHANGED;
}
