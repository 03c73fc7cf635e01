//! Scores, their softmax over each target's edges, dropout and the weighted sum, in one pass.
//!
//! Nothing is kept per edge. Backward computes the scores again.

use super::{Adjacency, Dims, Dropout, IndexRules, Role, Spec, Written, expect_dims, operands};

/// How an edge's query and key become one number per head.
#[derive(Debug, Clone, Copy, PartialEq)]
#[cfg_attr(feature = "remote", derive(serde::Serialize, serde::Deserialize))]
pub enum Score {
    /// `leaky_relu(query + key)` of one number each, with this slope.
    Additive(f64),
    /// `vector . leaky_relu(query + key)` with this slope, where the keys are the values.
    Gatv2(f64),
    /// `query . key` times this factor.
    Dot(f64),
}

operands! {
    /// What the passes of attention share. Heads lie side by side in a row.
    Attention {
        /// The edges, by the end that the kernel's rows stand for.
        ints adjacency: Adjacency<I>,
        /// The number of the edge at each position, which picks its dropout mask. If absent, the
        /// position itself. Self-loops are numbered after the edges.
        maybe_int order: Option<I>,
        /// The number of heads.
        plain heads: usize,
        /// The kind of score.
        plain score: Score,
        /// Whether each target has exactly one self-loop, in place of any among the edges.
        plain self_loops: bool,
        /// One row per target.
        float(Matrix) queries: F,
        /// One row per source, as wide as the queries.
        float(Matrix) keys: F,
        /// One row per source.
        float(Matrix) values: F,
        /// The one row of [`Score::Gatv2`].
        maybe_float(Matrix) vector: Option<F>,
        /// The dropout of the attention weights.
        maybe_ints dropout: Option<Dropout<I>>,
    }
}

impl Attention<Dims, usize> {
    fn check(&self, rows: usize) {
        let (shape, [sources, width], key_width) = (self.adjacency.check(), self.values, self.queries[1]);
        assert_eq!(shape.rows, rows, "the edges are grouped by the wrong end");
        assert!(self.order.is_none_or(|order| order >= shape.edges), "the edge order is too short");
        assert!(
            [width, key_width].iter().all(|&width| width > 0 && width.is_multiple_of(self.heads)),
            "the heads do not divide the features"
        );
        assert!(!self.self_loops || self.queries[0] <= sources, "a target is not a source");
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
    /// Gives the output, and statistics `[shift, share]` with a column per head in each, such that
    /// an edge's weight is `exp(score - shift) * share`.
    Attend {
        /// By target.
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
    /// Gives the gradient of the queries and, with [`Score::Gatv2`], that of the vector. If there are
    /// edges by source, those of the values and of the keys follow, unless the keys are the values.
    AttendBackward {
        /// By target.
        both attention: Attention<F, I>,
        /// The same edges by source.
        maybe_ints by_source: Option<Adjacency<I>>,
        /// The [`Attention::order`] of those.
        maybe_int source_order: Option<I>,
        /// The gradient of the output.
        float(Matrix) grad: F,
        /// Those of [`Attend`].
        float(Wide) statistics: F,
        /// The output of the forward pass.
        float(Matrix) output: F,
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
