//! Gated messages, which are a non-linear function of a sum of terms from the source, the target and the edge.

use burn_gnn_graph::MAX_COUNT;

use super::{Adjacency, Dims, IndexRules, NO_SCRATCH, Role, Spec, Written, expect_dims, operands};

/// The non-linear function that computes an edge's message from `z`, the sum of its source, target and edge terms.
#[derive(Debug, Clone, Copy, PartialEq)]
#[non_exhaustive]
#[cfg_attr(feature = "remote", derive(serde::Serialize, serde::Deserialize))]
pub enum Gate {
    /// The sigmoid of the first half of `z` times the softplus of the second half, as in CGCNN.
    SigmoidSoftplus,
    /// The sigmoid of the first half of `z` times the second half, as in residual gated graph convolutions.
    SigmoidLinear,
    /// Leaky ReLU: `z` if it is positive, and otherwise `z` times this slope. A slope of 0 gives GINE's message.
    LeakyRelu(f64),
}

impl Gate {
    /// The number of features of `z` for each feature of the message: 2 if `z` is split into halves, and otherwise 1.
    pub fn parts(self) -> usize {
        match self {
            Self::SigmoidSoftplus | Self::SigmoidLinear => 2,
            Self::LeakyRelu(_) => 1,
        }
    }
}

operands! {
    /// The operands of the gated messages `weight * gate(z)`, where
    /// `z = sources[source] + targets[target] + features[edge] * projection`.
    Gated {
        /// The gate function.
        plain gate: Gate,
        /// The number of weights per edge. The features of a message are divided equally among these heads.
        plain heads: usize,
        /// The source term, with one row per source.
        float(Matrix) sources: F,
        /// The target term, with one row per target.
        maybe_float(Matrix) targets: Option<F>,
        /// The edge features, with one row per edge.
        maybe_float(Matrix) features: Option<F>,
        /// The matrix that projects the edge features. If absent, they are added as they are.
        maybe_float(Matrix) projection: Option<F>,
        /// The edge weights, `[edges, heads]` with any strides. If absent, every weight is 1.
        maybe_float(Weights) weights: Option<F>,
        /// The gradient of the summed messages, with one row per target. If given, each edge yields the gradient of its
        /// `z` instead of its message.
        maybe_float(Matrix) grad: Option<F>,
        /// For a [`GatedSum`], the index of the edge at each CSR position. If absent, the index is the position itself.
        maybe_int order: Option<I>,
    }
}

impl Gated<Dims, usize> {
    /// The number of sources and of targets that have a row in each operand.
    fn node_counts(&self) -> [usize; 2] {
        let targets = [self.targets, self.grad].into_iter().flatten().map(|[rows, _]| rows).min();
        [self.sources[0], targets.unwrap_or(MAX_COUNT)]
    }

    /// Checks the operands, and returns the number of features that each edge yields.
    fn check(&self, edges: usize) -> usize {
        let (inner, parts) = (self.sources[1], self.gate.parts());
        assert!(
            inner > 0 && inner.is_multiple_of(parts * self.heads),
            "the features cannot be divided equally among the gate's parts and the heads"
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
    /// A fused aggregation of gated messages. For each CSR row it sums the messages of the row's edges or, in the
    /// backward pass, the gradients of their `z`.
    GatedSum {
        /// The operands of the messages.
        both gated: Gated<F, I>,
        /// The edges, as a CSR.
        ints adjacency: Adjacency<I>,
        /// Whether the CSR's rows are the sources instead of the targets.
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
    /// The per-edge gradients of gated messages. For each edge in a range, it outputs the gradient of the edge's `z` or
    /// of its weights.
    GatedEdges {
        /// The operands of the messages, which must include `grad`.
        both gated: Gated<F, I>,
        /// The source and the target of every edge.
        ints ends: [I; 2],
        /// The range of edges to compute.
        plain edges: std::ops::Range<usize>,
        /// Whether to output the gradient of the weights, which for each head is the dot product of `grad` and the
        /// unweighted message.
        plain for_weights: bool,
    }
}

impl Spec for GatedEdges<Dims, usize> {
    fn outputs(&self) -> Vec<Written> {
        let [all, targets] = self.ends;
        assert!(all == targets && self.edges.end <= all, "the source or the target of an edge is missing");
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
