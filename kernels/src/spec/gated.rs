//! Messages that are a non-linear function of a sum of terms from both ends and from the edge.

use burn_gnn_graph::MAX_COUNT;

use super::{Adjacency, Dims, IndexRules, NO_SCRATCH, Role, Spec, Written, expect_dims, operands};

/// What turns the sum `z` of an edge's terms into its message.
#[derive(Debug, Clone, Copy, PartialEq)]
#[non_exhaustive]
#[cfg_attr(feature = "remote", derive(serde::Serialize, serde::Deserialize))]
pub enum Gate {
    /// The sigmoid of the first half of `z` times the softplus of the second, as in CGCNN.
    SigmoidSoftplus,
    /// The sigmoid of the first half of `z` times the second, as in residual gated layers.
    SigmoidLinear,
    /// `z` above zero, else `z` times this slope. With a slope of 0 it is GINE's message.
    LeakyRelu(f64),
}

impl Gate {
    /// The features of `z` for each feature of the message.
    pub fn parts(self) -> usize {
        match self {
            Self::SigmoidSoftplus | Self::SigmoidLinear => 2,
            Self::LeakyRelu(_) => 1,
        }
    }
}

operands! {
    /// The messages `weight * gate(sources[source] + targets[target] + features[edge] * projection)`.
    Gated {
        /// The function.
        plain gate: Gate,
        /// The number of weights per edge, each for an equal share of the message.
        plain heads: usize,
        /// One row per source.
        float(Matrix) sources: F,
        /// One row per target.
        maybe_float(Matrix) targets: Option<F>,
        /// One row per edge.
        maybe_float(Matrix) features: Option<F>,
        /// Without it, the features are added as they are.
        maybe_float(Matrix) projection: Option<F>,
        /// `[edges, heads]` with any strides; ones if absent.
        maybe_float(Weights) weights: Option<F>,
        /// One row per target: the gradient of the sum of its messages. If given, an edge yields
        /// the gradient of its `z` in place of its message.
        maybe_float(Matrix) grad: Option<F>,
        /// For a sum, the edge at each position of its adjacency. If absent, the position itself.
        maybe_int order: Option<I>,
    }
}

impl Gated<Dims, usize> {
    /// The number of sources and of targets that have a row in each operand.
    fn node_counts(&self) -> [usize; 2] {
        let targets = [self.targets, self.grad].into_iter().flatten().map(|[rows, _]| rows).min();
        [self.sources[0], targets.unwrap_or(MAX_COUNT)]
    }

    /// The width of what an edge yields.
    fn check(&self, edges: usize) -> usize {
        let (inner, parts) = (self.sources[1], self.gate.parts());
        assert!(
            inner > 0 && inner.is_multiple_of(parts * self.heads),
            "the halves and heads do not divide the features"
        );
        let depth = self.projection.map_or(inner, |[depth, _]| depth);
        let expected = [
            ("targets", self.targets, None, inner),
            ("features", self.features, Some(edges), depth),
            ("projection", self.projection, None, inner),
            ("weights", self.weights, Some(edges), self.heads),
            ("grad", self.grad, None, inner / parts),
        ];
        for (what, actual, rows, width) in expected {
            if let Some(actual) = actual {
                expect_dims(what, actual, [rows.unwrap_or(actual[0]), width]);
            }
        }
        if self.grad.is_some() { inner } else { inner / parts }
    }
}

operands! {
    /// For each row, the sum of what its edges yield.
    GatedSum {
        /// The messages.
        both gated: Gated<F, I>,
        /// The edges.
        ints adjacency: Adjacency<I>,
        /// Whether the rows are sources and not targets.
        plain by_source: bool,
    }
}

impl Spec for GatedSum<Dims, usize> {
    fn outputs(&self) -> Vec<Written> {
        let shape = self.adjacency.check();
        assert!(self.gated.order.is_none_or(|order| order >= shape.edges), "the edge order is too short");
        vec![Written::stored([shape.rows, self.gated.check(shape.edges)])]
    }

    fn scratch(&self, width: usize) -> Dims {
        [self.adjacency.pieces(), width]
    }

    fn index_rules(&self, rules: &mut IndexRules) {
        let edges = self.adjacency.shape.edges;
        rules.csr(&self.adjacency, self.gated.node_counts()[usize::from(self.by_source)]);
        rules.below(self.gated.order, edges, edges);
    }
}

operands! {
    /// For each of a run of edges, the gradient of its `z` or else of its weights.
    GatedEdges {
        /// The messages, with `grad`.
        both gated: Gated<F, I>,
        /// The source and the target of every edge.
        ints ends: [I; 2],
        /// The edges to work on.
        plain edges: std::ops::Range<usize>,
        /// Whether to give, for each head, the dot product of `grad` and the unweighted message.
        plain for_weights: bool,
    }
}

impl Spec for GatedEdges<Dims, usize> {
    fn outputs(&self) -> Vec<Written> {
        let [all, targets] = self.ends;
        assert!(all == targets && self.edges.end <= all, "an edge has no ends");
        assert!(self.gated.grad.is_some(), "the gradient is missing");
        let width = self.gated.check(all);
        vec![Written::stored([self.edges.len(), if self.for_weights { self.gated.heads } else { width }])]
    }

    fn scratch(&self, _: usize) -> Dims {
        NO_SCRATCH
    }

    fn index_rules(&self, rules: &mut IndexRules) {
        for (ids, bound) in self.ends.into_iter().zip(self.gated.node_counts()) {
            rules.all_below(ids, bound);
        }
    }
}
