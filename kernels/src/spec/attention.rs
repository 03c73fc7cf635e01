//! Fused graph attention. One pass computes the edge scores (an SDDMM), their softmax over each target's incoming
//! edges, dropout, and the weighted sum of the values (an SpMM).
//!
//! Nothing is stored per edge. The backward pass recomputes the scores.

use super::{Adjacency, Dims, Dropout, IndexRules, Role, Spec, Written, expect_dims, operands};

/// The scoring function, which turns an edge's query and key into one attention score per head.
#[derive(Debug, Clone, Copy, PartialEq)]
#[cfg_attr(feature = "remote", derive(serde::Serialize, serde::Deserialize))]
pub enum Score {
    /// GAT's score, `leaky_relu(query + key)` with this negative slope. The query and the key are one number per head.
    Additive(f64),
    /// GATv2's score, `vector . leaky_relu(query + key)` with this negative slope. The keys are also the values.
    Gatv2(f64),
    /// The scaled dot product: `query . key` times this factor.
    Dot(f64),
}

operands! {
    /// The operands that the forward and backward passes of attention share. The heads are concatenated in each row.
    Attention {
        /// The edges, as a CSR grouped by the endpoint that the kernel's rows stand for.
        ints adjacency: Adjacency<I>,
        /// The index of the edge at each CSR position, which determines its dropout mask. If absent, the index is the
        /// position itself. Added self-loops are numbered after the edges.
        maybe_int order: Option<I>,
        /// The number of heads.
        plain heads: usize,
        /// The scoring function.
        plain score: Score,
        /// Whether each target gets exactly one self-loop, which replaces any self-loops among the edges.
        plain self_loops: bool,
        /// The queries, with one row per target.
        float(Matrix) queries: F,
        /// The keys, with one row per source and as many columns as the queries.
        float(Matrix) keys: F,
        /// The values, with one row per source.
        float(Matrix) values: F,
        /// The attention vector of [`Score::Gatv2`], as a single row.
        maybe_float(Matrix) vector: Option<F>,
        /// The dropout of the attention weights.
        maybe_ints dropout: Option<Dropout<I>>,
    }
}

impl Attention<Dims, usize> {
    fn check(&self, rows: usize) {
        let (shape, [sources, width], key_width) = (self.adjacency.check(), self.values, self.queries[1]);
        assert_eq!(shape.rows, rows, "the edges are grouped by the wrong endpoint");
        assert!(self.order.is_none_or(|order| order >= shape.edges), "the edge order is too short");
        assert!(
            [width, key_width].iter().all(|&width| width > 0 && width.is_multiple_of(self.heads)),
            "the number of features is not a positive multiple of the number of heads"
        );
        assert!(!self.self_loops || self.queries[0] <= sources, "self-loops need every target to be a source");
        expect_dims("keys", self.keys, [sources, key_width]);
        match self.score {
            Score::Additive(_) => expect_dims("keys", self.keys, [sources, self.heads]),
            Score::Gatv2(_) => {
                expect_dims("keys", self.keys, self.values);
                expect_dims("vector", self.vector.unwrap_or_default(), [1, width]);
            }
            Score::Dot(_) => {}
        }
        self.dropout.iter().for_each(Dropout::check);
    }

    fn output(&self) -> Dims {
        [self.queries[0], self.values[1]]
    }
}

operands! {
    /// The forward pass of fused attention.
    ///
    /// It outputs the aggregated values, and the softmax statistics `[shift, share]`. Each of the two statistics has a
    /// column per head, and an edge's attention weight is `exp(score - shift) * share`.
    Attend {
        /// The operands, with the edges grouped by target.
        both attention: Attention<F, I>,
    }
}

impl Spec for Attend<Dims, usize> {
    fn outputs(&self) -> Vec<Written> {
        let [targets, width] = self.attention.output();
        self.attention.check(targets);
        vec![Written::stored([targets, width]), Written::wide([targets, 2 * self.attention.heads])]
    }

    fn scratch(&self, width: usize) -> Dims {
        [self.attention.adjacency.pieces(), width]
    }

    fn index_rules(&self, rules: &mut IndexRules) {
        rules.csr(&self.attention.adjacency, self.attention.values[0]);
    }
}

operands! {
    /// The backward pass of fused attention.
    ///
    /// It outputs the gradient of the queries and, with [`Score::Gatv2`], the gradient of the attention vector. If
    /// `by_source` is given, these are followed by the gradient of the values, and then by the gradient of the keys
    /// unless the keys are the values.
    AttendBackward {
        /// The operands of the forward pass, with the edges grouped by target.
        both attention: Attention<F, I>,
        /// The edges grouped by source. [`Score::Gatv2`] always needs them.
        maybe_ints by_source: Option<Adjacency<I>>,
        /// The [`Attention::order`] of the edges in `by_source`.
        maybe_int source_order: Option<I>,
        /// The gradient of the output.
        float(Matrix) grad: F,
        /// The softmax statistics from [`Attend`].
        float(Wide) statistics: F,
        /// The output of the forward pass, not rounded to half precision.
        float(Wide) output: F,
    }
}

impl Spec for AttendBackward<Dims, usize> {
    fn outputs(&self) -> Vec<Written> {
        let Attention { heads, queries, keys, values, score, .. } = self.attention;
        let (output, is_gatv2) = (self.attention.output(), matches!(score, Score::Gatv2(_)));
        self.attention.check(output[0]);
        expect_dims("grad", self.grad, output);
        expect_dims("output", self.output, output);
        expect_dims("statistics", self.statistics, [output[0], 2 * heads]);
        assert!(self.by_source.is_some() || !is_gatv2, "GATv2's vector needs the edges by source");
        let mut shapes = vec![queries];
        shapes.extend(is_gatv2.then_some([1, output[1]]));
        if let Some(adjacency) = self.by_source.clone() {
            let order = self.source_order;
            Attention { adjacency, order, ..self.attention.clone() }.check(values[0]);
            shapes.push(values);
            shapes.extend((!is_gatv2).then_some(keys));
        }
        shapes.into_iter().map(Written::stored).collect()
    }

    fn scratch(&self, width: usize) -> Dims {
        let by_source = self.by_source.as_ref().map_or(0, Adjacency::pieces);
        [self.attention.adjacency.pieces().max(by_source), width]
    }

    fn index_rules(&self, rules: &mut IndexRules) {
        rules.csr(&self.attention.adjacency, self.attention.values[0]);
        if let Some(by_source) = &self.by_source {
            rules.csr(by_source, self.attention.queries[0]);
        }
    }
}
