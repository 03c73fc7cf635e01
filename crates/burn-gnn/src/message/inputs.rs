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
/// Tensors of each kind are numbered from 0 in the order in which they are added.
#[derive(Debug, Clone, Default)]
pub struct MessageInputs {
    pub(super) floats: Vec<(Place, Tensor<2>)>,
    pub(super) codes: Vec<(Place, Tensor<2, Int>)>,
    pub(super) budget: Option<usize>,
}

impl MessageInputs {
    /// No tensors.
    pub fn new() -> Self {
        Self::default()
    }

    /// Adds a tensor for both the sources and the targets. The graph is square or a block.
    #[must_use]
    pub fn with_nodes(self, x: Tensor<2>) -> Self {
        self.with_sources(x.clone()).with_targets(x)
    }

    /// Adds a tensor with a row per source.
    #[must_use]
    pub fn with_sources(mut self, x: Tensor<2>) -> Self {
        self.floats.push((Place::Source, x));
        self
    }

    /// Adds a tensor with a row per target.
    #[must_use]
    pub fn with_targets(mut self, x: Tensor<2>) -> Self {
        self.floats.push((Place::Target, x));
        self
    }

    /// Adds a tensor with a row per edge.
    #[must_use]
    pub fn with_edges(mut self, values: Tensor<2>) -> Self {
        self.floats.push((Place::Edge, values));
        self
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
        Self {
            budget: Some(bytes),
            ..self
        }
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
