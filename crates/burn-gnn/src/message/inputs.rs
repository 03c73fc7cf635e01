use burn::{module::Param, nn::Linear, prelude::*};

use crate::{
    graph::End,
    ops::{EpilogueOp, dense, matmul, take_rows},
    shape::{as_matrix, expect_size},
};

/// What an input tensor is indexed by, which decides the row that an edge reads from it.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Place {
    Source,
    Target,
    Edge,
    /// The features of the `Edges`.
    Features,
    /// The weights of the `Edges`.
    Weights,
}

impl Place {
    /// `None` if the tensor has a row per edge.
    pub fn end(self) -> Option<End> {
        match self {
            Self::Source => Some(End::Source),
            Self::Target => Some(End::Target),
            Self::Edge | Self::Features | Self::Weights => None,
        }
    }
}

/// Which methods add and read a float tensor. Each family numbers its tensors separately.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Family {
    Matrices,
    Vectors,
    /// The two terms of a linear layer on both endpoints.
    LinearOfEnds,
}

/// A float input of a message function.
#[derive(Debug, Clone)]
pub(super) struct Input {
    pub place: Place,
    pub family: Family,
    pub number: usize,
    pub values: Tensor<2>,
    /// The axes of the original tensor after the first.
    pub row_shape: Vec<usize>,
}

impl Input {
    pub fn new<const D: usize>(place: Place, family: Family, number: usize, values: Tensor<D>) -> Self {
        Self { place, family, number, row_shape: values.dims()[1..].to_vec(), values: as_matrix(values) }
    }
}

/// The input tensors of a message function. Each has one row per source node, per target node or per edge.
///
/// A single tensor converts into this type as the features of all nodes, and a pair converts as `(sources, targets)`.
///
/// The closure asks its [`EdgeChunk`](super::EdgeChunk) for a tensor by number. Tensors of each kind are numbered from
/// 0, in the order in which they are added. A tensor that is added [for both endpoints](Self::with_nodes) has the same
/// number as a source tensor and as a target tensor.
#[derive(Debug, Clone, Default)]
pub struct MessageInputs {
    pub(super) floats: Vec<Input>,
    pub(super) codes: Vec<(Place, Tensor<2, Int>)>,
    pub(super) budget: Option<usize>,
}

impl MessageInputs {
    /// Creates an empty set of inputs.
    pub fn new() -> Self {
        Self::default()
    }

    /// Adds node features that both the sources and the targets read. The graph must be homogeneous or a block.
    ///
    /// The tensor gets the first number that is higher than those of all source and target tensors added so far.
    #[must_use]
    pub fn with_nodes(self, x: Tensor<2>) -> Self {
        self.with_both(Family::Matrices, x.clone(), x)
    }

    /// Adds a tensor with a row per source node. The closure reads it with `source_at`, or with `source` if it is
    /// number 0.
    #[must_use]
    pub fn with_sources(self, x: Tensor<2>) -> Self {
        self.with_one(Place::Source, Family::Matrices, x)
    }

    /// Adds a tensor with a row per target node. The closure reads it with `target_at`, or with `target` if it is
    /// number 0.
    #[must_use]
    pub fn with_targets(self, x: Tensor<2>) -> Self {
        self.with_one(Place::Target, Family::Matrices, x)
    }

    /// Adds a tensor with a row per edge. The closure reads it with `edge_at`.
    #[must_use]
    pub fn with_edges(self, values: Tensor<2>) -> Self {
        self.with_one(Place::Edge, Family::Matrices, values)
    }

    /// Adds a linear layer on the concatenated features of both endpoints, `linear([x_i, x_j])` for an edge from `j` to
    /// `i`. The closure reads its output with `linear_of_ends`.
    ///
    /// This is much faster than concatenating in the closure. The layer is the sum of a linear map of the target and
    /// one of the source, so its matrix products run once per node instead of once per edge. Gradients flow to `linear`,
    /// which need not be part of the module argument.
    ///
    /// # Panics
    ///
    /// If the widths of `targets` and `sources` do not add up to the layer's input width.
    #[must_use]
    #[track_caller]
    pub fn with_linear_of_ends(self, linear: &Linear, targets: Tensor<2>, sources: Tensor<2>) -> Self {
        let (weight, [_, split]) = (linear.weight.val(), targets.dims());
        let (width, meaning) = (split + sources.dims()[1], "a row for each feature of the targets and of the sources");
        expect_size("with_linear_of_ends", "linear.weight", &weight.dims(), 0, width, meaning);
        let bias = EpilogueOp { bias: linear.bias.as_ref().map(Param::val), ..EpilogueOp::NONE };
        let of_targets = dense(targets, take_rows(weight.clone(), 0..split), None, bias);
        self.with_both(Family::LinearOfEnds, matmul(sources, take_rows(weight, split..width)), of_targets)
    }

    /// Adds vector features, such as `[nodes, 3, channels]`, that both the sources and the targets read. They are
    /// numbered as by [`with_nodes`](Self::with_nodes), but separately from the matrices.
    #[must_use]
    pub fn with_node_vectors(self, x: Tensor<3>) -> Self {
        self.with_both(Family::Vectors, x.clone(), x)
    }

    /// Adds vector features for each source node. The closure reads them with `source_vectors`.
    #[must_use]
    pub fn with_source_vectors(self, x: Tensor<3>) -> Self {
        self.with_one(Place::Source, Family::Vectors, x)
    }

    /// Adds vector features for each target node. The closure reads them with `target_vectors`.
    #[must_use]
    pub fn with_target_vectors(self, x: Tensor<3>) -> Self {
        self.with_one(Place::Target, Family::Vectors, x)
    }

    /// Adds vector features for each edge. The closure reads them with `edge_vectors`.
    #[must_use]
    pub fn with_edge_vectors(self, values: Tensor<3>) -> Self {
        self.with_one(Place::Edge, Family::Vectors, values)
    }

    /// Adds an integer tensor with a row per source node, such as categorical features. The closure reads it with
    /// `source_codes`.
    #[must_use]
    pub fn with_source_codes(mut self, codes: Tensor<2, Int>) -> Self {
        self.codes.push((Place::Source, codes));
        self
    }

    /// Adds an integer tensor with a row per target node, such as categorical features. The closure reads it with
    /// `target_codes`.
    #[must_use]
    pub fn with_target_codes(mut self, codes: Tensor<2, Int>) -> Self {
        self.codes.push((Place::Target, codes));
        self
    }

    /// Adds an integer tensor with a row per edge, such as bond types to look up in an embedding. The closure reads it
    /// with `edge_codes`.
    #[must_use]
    pub fn with_edge_codes(mut self, codes: Tensor<2, Int>) -> Self {
        self.codes.push((Place::Edge, codes));
        self
    }

    /// Sets the approximate memory budget, in bytes, of the chunks of edges that are processed at once.
    ///
    /// The default on the CPU is 8 MiB per thread, and at least 16 MiB. On a GPU it is at most 1/32 of the memory,
    /// or 128 MiB on wgpu, which does not report the memory size.
    ///
    /// If the program uses [`TensorAllocator`](crate::memory::TensorAllocator) or
    /// [`CountingAllocator`](crate::memory::CountingAllocator), the CPU measures what the closure allocates for each
    /// edge. Otherwise that is estimated from the widths of the inputs and of the module's weights, and on the CPU of
    /// the messages. Such an estimate misses a wider tensor inside the closure, so give that closure a smaller budget.
    #[must_use]
    pub fn with_budget(self, bytes: usize) -> Self {
        Self { budget: Some(bytes), ..self }
    }

    fn next_number(&self, place: Place, family: Family) -> usize {
        let last = self.floats.iter().rfind(|input| (input.place, input.family) == (place, family));
        last.map_or(0, |input| input.number + 1)
    }

    fn with_one<const D: usize>(mut self, place: Place, family: Family, values: Tensor<D>) -> Self {
        self.floats.push(Input::new(place, family, self.next_number(place, family), values));
        self
    }

    fn with_both<const D: usize>(mut self, family: Family, sources: Tensor<D>, targets: Tensor<D>) -> Self {
        let number = self.next_number(Place::Source, family).max(self.next_number(Place::Target, family));
        self.floats.push(Input::new(Place::Source, family, number, sources));
        self.floats.push(Input::new(Place::Target, family, number, targets));
        self
    }
}

impl From<Tensor<2>> for MessageInputs {
    fn from(x: Tensor<2>) -> Self {
        Self::new().with_nodes(x)
    }
}

impl From<(Tensor<2>, Tensor<2>)> for MessageInputs {
    fn from((sources, targets): (Tensor<2>, Tensor<2>)) -> Self {
        Self::new().with_sources(sources).with_targets(targets)
    }
}
