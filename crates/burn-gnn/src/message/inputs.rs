use burn::prelude::*;

use crate::graph::End;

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

/// The input tensors of a message function. Each has one row per source node, per target node or per edge.
///
/// A single tensor converts into this type as the features of all nodes, and a pair converts as `(sources, targets)`.
///
/// The closure asks its [`EdgeChunk`](super::EdgeChunk) for a tensor by number. Tensors of each kind are numbered from
/// 0, in the order in which they are added. A tensor that is added [for both endpoints](Self::with_nodes) has the same
/// number as a source tensor and as a target tensor.
#[derive(Debug, Clone, Default)]
pub struct MessageInputs {
    pub(super) floats: Vec<(Place, Tensor<2>)>,
    /// The number of each float tensor, among the tensors with the same `Place`.
    pub(super) numbers: Vec<usize>,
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
        let number = self.next_number(Place::Source).max(self.next_number(Place::Target));
        self.with_numbered(Place::Source, number, x.clone())
            .with_numbered(Place::Target, number, x)
    }

    /// Adds a tensor with a row per source node. The closure reads it with `source_at`, or with `source` if it is
    /// number 0.
    #[must_use]
    pub fn with_sources(self, x: Tensor<2>) -> Self {
        let number = self.next_number(Place::Source);
        self.with_numbered(Place::Source, number, x)
    }

    /// Adds a tensor with a row per target node. The closure reads it with `target_at`, or with `target` if it is
    /// number 0.
    #[must_use]
    pub fn with_targets(self, x: Tensor<2>) -> Self {
        let number = self.next_number(Place::Target);
        self.with_numbered(Place::Target, number, x)
    }

    /// Adds a tensor with a row per edge. The closure reads it with `edge_at`.
    #[must_use]
    pub fn with_edges(self, values: Tensor<2>) -> Self {
        let number = self.next_number(Place::Edge);
        self.with_numbered(Place::Edge, number, values)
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

    /// Sets the approximate memory budget of one chunk of edges, in bytes.
    ///
    /// The default is 16 MiB on the CPU. On a GPU it is at most 1/32 of the memory, or 128 MiB on wgpu, which does not
    /// report the memory size. The memory per edge is estimated from the widths of the inputs and of the module's
    /// weights.
    #[must_use]
    pub fn with_budget(self, bytes: usize) -> Self {
        Self { budget: Some(bytes), ..self }
    }

    fn next_number(&self, place: Place) -> usize {
        let last = self.floats.iter().rposition(|(own, _)| *own == place);
        last.map_or(0, |at| self.numbers[at] + 1)
    }

    fn with_numbered(mut self, place: Place, number: usize, values: Tensor<2>) -> Self {
        self.floats.push((place, values));
        self.numbers.push(number);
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
