use std::{fmt, sync::Arc};

use burn::tensor::{Int, Tensor, TensorData};
use burn_gnn_graph::Neighborhoods;
use burn_gnn_kernels::working_dtype;

use crate::{
    graph::{Graph, upload},
    ops::{Op, combine, gather, plus, zeros},
    shape::{expect_device, expect_size},
};

/// The result of a [`NeighborSearch`](super::NeighborSearch): a graph, with methods for the displacement vectors and
/// the lengths of its edges. It is cheap to clone.
///
/// It does not store the positions, so you can pass updated positions and measure them along the same edges. With
/// periodic cells it stores `[edges, dims]` integer shifts on the host, and as many floats on the device.
///
/// ```
/// # use burn::prelude::*;
/// # use burn_gnn::{prelude::*, spatial::NeighborSearch};
/// # let device = Device::flex().autodiff();
/// let positions = Tensor::<2>::from_floats([[0., 0.], [0., 2.]], &device).require_grad();
/// let pair = NeighborSearch::nearest(1).connect(&positions)?;
///
/// let vectors = pair.vectors(positions.clone());
/// assert_eq!(vectors.try_into_vec_as::<f32>().unwrap(), [0., 2., 0., -2.]);
///
/// let grads = pair.distances(positions.clone()).sum().backward();
/// let gradient = positions.grad(&grads).unwrap();
/// assert_eq!(gradient.try_into_vec_as::<f32>().unwrap(), [0., -2., 0., 2.]);
/// # Ok::<(), GraphError>(())
/// ```
#[derive(Clone)]
pub struct SpatialGraph {
    graph: Graph,
    dims: usize,
    /// `shifts` is empty and `translations` is `None` if no cell is periodic, or if there are no edges.
    shifts: Arc<Vec<i32>>,
    translations: Option<Tensor<2>>,
}

impl SpatialGraph {
    pub(super) fn new(found: Neighborhoods, positions: &Tensor<2>) -> Self {
        let graph = Graph::new(found.topology, &positions.device());
        let (dims, dtype) = (positions.dims()[1], working_dtype(positions.dtype()));
        let shape = [graph.num_edges(), dims];
        let translations =
            (!found.shifts.is_empty()).then(|| upload::floats(found.translations, shape, graph.device(), dtype));
        Self { graph, dims, shifts: Arc::new(found.shifts), translations }
    }

    /// The graph. Each edge runs from a neighbour (the source) to a centre node (the target).
    pub fn graph(&self) -> &Graph {
        &self.graph
    }

    /// The periodic image of each edge's source, as a new `[edges, dims]` tensor. A row says how many times each
    /// lattice vector is added to the source's position. It is zero along axes that are not periodic.
    pub fn shifts(&self) -> Tensor<2, Int> {
        let edges = self.graph.num_edges();
        let mut shifts = self.shifts.to_vec();
        shifts.resize(edges * self.dims, 0);
        let data = TensorData::new(shifts, [edges, self.dims]);
        Tensor::from_data(data, self.graph.device())
    }

    /// The displacement vector of each edge, from the centre node to its neighbour:
    /// `positions[source] - positions[target] + shift · cell`.
    ///
    /// Gradients flow to the positions if they require one. The cells are constants.
    ///
    /// # Shapes
    ///
    /// - positions: `[nodes, dims]`
    /// - output: `[edges, dims]`
    #[track_caller]
    pub fn vectors(&self, positions: Tensor<2>) -> Tensor<2> {
        self.measure("vectors", positions)
    }

    /// The Euclidean length of each of the [`vectors`](Self::vectors). The vectors are saved for the backward pass. A
    /// length of 0 has a gradient of 0.
    ///
    /// # Shapes
    ///
    /// - positions: `[nodes, dims]`
    /// - output: `[edges]`
    #[track_caller]
    pub fn distances(&self, positions: Tensor<2>) -> Tensor<1> {
        lengths(self.measure("distances", positions))
    }

    /// The [`vectors`](Self::vectors) of a search between two sets of points, `[edges, dims]`.
    #[track_caller]
    pub fn vectors_between(&self, sources: Tensor<2>, targets: Tensor<2>) -> Tensor<2> {
        self.difference("vectors_between", [("sources", sources), ("targets", targets)])
    }

    /// The [`distances`](Self::distances) of a search between two sets of points, `[edges]`.
    #[track_caller]
    pub fn distances_between(&self, sources: Tensor<2>, targets: Tensor<2>) -> Tensor<1> {
        lengths(self.difference("distances_between", [("sources", sources), ("targets", targets)]))
    }

    #[track_caller]
    fn measure(&self, operation: &str, positions: Tensor<2>) -> Tensor<2> {
        assert!(
            !self.graph.nodes().is_bipartite(),
            "{operation}: the search was between two sets of points; call `{operation}_between` with both"
        );
        self.difference(operation, [("positions", positions.clone()), ("positions", positions)])
    }

    /// The positions of the sources and of the targets each come with their name in error messages.
    #[track_caller]
    fn difference(&self, operation: &str, ends: [(&str, Tensor<2>); 2]) -> Tensor<2> {
        let graph = &self.graph;
        for ((name, positions), nodes) in ends.iter().zip([graph.num_sources(), graph.num_targets()]) {
            let sizes = [(nodes, "one row per node"), (self.dims, "the dimension used in the search")];
            for (axis, (size, meaning)) in sizes.into_iter().enumerate() {
                expect_size(operation, name, &positions.dims(), axis, size, meaning);
            }
            expect_device(operation, name, &positions.device(), graph.device());
        }
        let [(_, neighbors), (_, centres)] = ends;
        let vectors = combine(gather(neighbors, graph.sources()), gather(centres, graph.targets()), Tensor::sub);
        self.translations.iter().cloned().fold(vectors, plus)
    }
}

/// The length of each row. Burn's `sqrt` has an infinite slope at 0, which would give NaN.
pub(crate) fn lengths(vectors: Tensor<2>) -> Tensor<1> {
    let mut op = Op::default();
    let (vectors, slot) = op.input(vectors);
    let ([edges, dims], dtype) = (vectors.dims(), vectors.dtype());
    if edges == 0 {
        return op.finish(zeros([0, 1], &vectors), [0], move |_, grads| {
            grads.set(slot, || zeros([0, dims], &vectors));
        });
    }
    // In f16 the square of 256 overflows.
    let wide = working_dtype(dtype);
    let vectors = vectors.cast(wide);
    let lengths = (vectors.clone() * vectors.clone()).sum_dim(1).sqrt();
    op.finish(lengths.clone().cast(dtype), [edges], move |grad, grads| {
        let is_zero = lengths.clone().equal_scalar(0.0);
        let directions = vectors / lengths.mask_fill(is_zero, 1.0);
        grads.set(slot, || directions * grad.cast(wide));
    })
}

impl fmt::Debug for SpatialGraph {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("SpatialGraph")
            .field("graph", &self.graph)
            .field("dims", &self.dims)
            .finish_non_exhaustive()
    }
}
