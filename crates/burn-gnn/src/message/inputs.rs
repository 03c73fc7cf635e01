use burn::prelude::*;

use crate::graph::End;

/// Whose row of a tensor an edge reads.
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

/// The tensors that a message reads, each with a row per source, target or edge.
///
/// A tensor converts to this as the features of all nodes, and a pair as `(sources, targets)`.
/// Tensors of each kind are numbered from 0 in the order in which they are added. One that is added
/// [for both ends](Self::with_nodes) has the same number at both.
#[derive(Debug, Clone, Default)]
pub struct MessageInputs {
    pub(super) floats: Vec<(Place, Tensor<2>)>,
    /// Of each float among those of its place.
    pub(super) numbers: Vec<usize>,
    pub(super) codes: Vec<(Place, Tensor<2, Int>)>,
    pub(super) budget: Option<usize>,
}

impl MessageInputs {
    /// No tensors.
    pub fn new() -> Self {
        Self::default()
    }

    /// Adds a tensor for both the sources and the targets, under the first number that follows all of theirs.
    /// The graph is square or a block.
    #[must_use]
    pub fn with_nodes(self, x: Tensor<2>) -> Self {
        let number = self.next_number(Place::Source).max(self.next_number(Place::Target));
        self.with_numbered(Place::Source, number, x.clone())
            .with_numbered(Place::Target, number, x)
    }

    /// Adds a tensor with a row per source.
    #[must_use]
    pub fn with_sources(self, x: Tensor<2>) -> Self {
        let number = self.next_number(Place::Source);
        self.with_numbered(Place::Source, number, x)
    }

    /// Adds a tensor with a row per target.
    #[must_use]
    pub fn with_targets(self, x: Tensor<2>) -> Self {
        let number = self.next_number(Place::Target);
        self.with_numbered(Place::Target, number, x)
    }

    /// Adds a tensor with a row per edge.
    #[must_use]
    pub fn with_edges(self, values: Tensor<2>) -> Self {
        let number = self.next_number(Place::Edge);
        self.with_numbered(Place::Edge, number, values)
    }

    /// Adds integers with a row per source.
    #[must_use]
    pub fn with_source_codes(mut self, codes: Tensor<2, Int>) -> Self {
        self.codes.push((Place::Source, codes));
        self
    }

    /// Adds integers with a row per target.
    #[must_use]
    pub fn with_target_codes(mut self, codes: Tensor<2, Int>) -> Self {
        self.codes.push((Place::Target, codes));
        self
    }

    /// Adds integers with a row per edge, such as bond types to look up in an embedding.
    #[must_use]
    pub fn with_edge_codes(mut self, codes: Tensor<2, Int>) -> Self {
        self.codes.push((Place::Edge, codes));
        self
    }

    /// Sets about how many bytes one chunk may take: by default 16 MiB on the CPU, and a
    /// thirty-second of a GPU's memory (128 MiB on wgpu, which does not tell it). An edge's share is
    /// estimated from the widths of the inputs and of the module's weights.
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
