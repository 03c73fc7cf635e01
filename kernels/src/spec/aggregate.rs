//! Kernels that walk the edges of a graph, row by row.

use burn_gnn_graph::{CsrShape, Schedule, TASK_WORDS};

use super::{Dims, Epilogue, IndexRules, NO_SCRATCH, Role, Spec, Written, expect_dims, operands};

/// A packed [`Csr`](burn_gnn_graph::Csr).
#[derive(Debug, Clone)]
#[cfg_attr(feature = "remote", derive(serde::Serialize, serde::Deserialize))]
pub struct Adjacency<I> {
    /// The sizes of its parts.
    pub shape: CsrShape,
    /// The sizes of its tasks, which only a GPU needs.
    pub schedule: Schedule,
    /// Its array, and then its tasks.
    pub words: I,
}

impl<I> Adjacency<I> {
    pub(crate) fn map<J>(self, int: &impl Fn(I) -> J) -> Adjacency<J> {
        Adjacency { shape: self.shape, schedule: self.schedule, words: int(self.words) }
    }
}

impl Adjacency<usize> {
    /// The partial results that a GPU keeps for rows with many edges.
    pub(super) fn pieces(&self) -> usize {
        self.schedule.pieces as usize
    }

    pub(super) fn check(&self) -> CsrShape {
        assert!(
            self.words == self.shape.words() + TASK_WORDS * self.schedule.tasks(),
            "the packed CSR does not fit its shape"
        );
        self.shape
    }
}

operands! {
    /// The messages `weight[edge, head] * x[column, head, channel]` that reach each row.
    ///
    /// A node matrix has `heads * channels` columns, or only `channels` if all heads share them.
    Messages {
        /// The edges.
        ints adjacency: Adjacency<I>,
        /// The number of weights per edge.
        plain heads: usize,
        /// The number of features per head.
        plain channels: usize,
        /// `[edges, heads]` with any strides; ones if absent.
        maybe_float(Weights) weights: Option<F>,
        /// For each CSR position, the row of a per-edge matrix. If absent, the position itself.
        maybe_int order: Option<I>,
        /// Whether to leave out the edges whose column equals their row.
        plain skip_loops: bool,
    }
}

impl Messages<Dims, usize> {
    /// The shape of a result with one row for each CSR row.
    pub(super) fn check(&self) -> Dims {
        let shape = self.adjacency.check();
        if let Some(weights) = self.weights {
            // An order may pick from the weights of a larger graph.
            let rows = self.order.map_or(shape.edges, |_| weights[0].max(shape.edges));
            expect_dims("weights", weights, [rows, self.heads]);
        }
        assert!(self.order.is_none_or(|order| order >= shape.edges), "the edge order is too short");
        [shape.rows, self.heads.checked_mul(self.channels).expect("too many features")]
    }

    fn check_nodes(&self, what: &str, [rows, width]: Dims) {
        if width != self.channels {
            expect_dims(what, [rows, width], [rows, self.heads * self.channels]);
        }
    }
}

/// How the messages of a row are combined. A row with none gives zero.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
#[cfg_attr(feature = "remote", derive(serde::Serialize, serde::Deserialize))]
pub enum Combine {
    /// Their sum.
    Sum,
    /// The greatest, or NaN if there is one.
    Max,
    /// The least, or NaN if there is one.
    Min,
}

/// Constant factors per node, which turn a sum into a mean or a normalised convolution.
///
/// They share one matrix to spare GPU bindings. Each option is the number of a row of it.
#[derive(Debug, Clone)]
#[cfg_attr(feature = "remote", derive(serde::Serialize, serde::Deserialize))]
pub struct Scales<F> {
    /// `[kinds of factor, nodes]`.
    pub values: F,
    /// Multiplies each message, by its column.
    pub columns: Option<usize>,
    /// Multiplies each sum, by its row.
    pub rows: Option<usize>,
    /// The weight of an implicit edge from each node to itself.
    pub loops: Option<usize>,
}

impl<F> Scales<F> {
    /// The same factors for the transposed adjacency.
    pub fn transposed(self) -> Self {
        Self { columns: self.rows, rows: self.columns, ..self }
    }

    pub(crate) fn map<G>(self, float: impl Fn(F) -> G) -> Scales<G> {
        Scales { values: float(self.values), columns: self.columns, rows: self.rows, loops: self.loops }
    }
}

operands! {
    /// `epilogue(combine(messages))`, for each row.
    Aggregate {
        /// The edges and their weights.
        both messages: Messages<F, I>,
        /// The features of the columns.
        float(Matrix) x: F,
        /// The reduction.
        plain combine: Combine,
        /// Factors per node; for sums only.
        maybe_floats(Wide) scales: Option<Scales<F>>,
        /// What is applied to each finished row.
        both epilogue: Epilogue<F, I>,
    }
}

impl Spec for Aggregate<Dims, usize> {
    fn outputs(&self) -> Vec<Written> {
        let [rows, width] = self.messages.check();
        self.messages.check_nodes("x", self.x);
        self.epilogue.check(width);
        let is_plain = self.scales.is_none() && !self.messages.skip_loops;
        assert!(is_plain || self.combine == Combine::Sum, "only a sum is scaled or skips loops");
        if let Some(scales) = &self.scales {
            let [kinds, nodes] = scales.values;
            let needs = [(scales.columns, self.x[0]), (scales.rows, rows), (scales.loops, rows.min(self.x[0]))];
            for (kind, needed) in needs {
                assert!(kind.is_none_or(|kind| kind < kinds && needed <= nodes), "a scale is missing");
            }
        }
        vec![Written::stored([rows, width])]
    }

    fn scratch(&self, width: usize) -> Dims {
        [self.messages.adjacency.pieces(), width]
    }

    fn index_rules(&self, rules: &mut IndexRules) {
        rules.messages(&self.messages, self.x[0]);
    }
}

operands! {
    /// `grad` divided by the number of messages that equal `extreme`: what each of them receives.
    TieShares {
        /// The edges of the forward pass.
        both messages: Messages<F, I>,
        /// The input of the forward pass.
        float(Matrix) x: F,
        /// Its output.
        float(Matrix) extreme: F,
        /// The gradient of its output.
        float(Matrix) grad: F,
    }
}

impl Spec for TieShares<Dims, usize> {
    fn outputs(&self) -> Vec<Written> {
        let shape = self.messages.check();
        self.messages.check_nodes("x", self.x);
        expect_dims("extreme", self.extreme, shape);
        expect_dims("grad", self.grad, shape);
        vec![Written::stored(shape)]
    }

    fn scratch(&self, width: usize) -> Dims {
        [self.messages.adjacency.pieces(), width]
    }

    fn index_rules(&self, rules: &mut IndexRules) {
        rules.messages(&self.messages, self.x[0]);
    }
}

operands! {
    /// The gradient of a max or min for its input, one copy per head: the weighted sum of `shares`
    /// over the edges whose message won.
    ExtremeBackward {
        /// The transposed edges.
        both messages: Messages<F, I>,
        /// The input of the forward pass, here by row.
        float(Matrix) x: F,
        /// Its output, here by column.
        float(Matrix) extreme: F,
        /// The result of [`TieShares`].
        float(Matrix) shares: F,
    }
}

impl Spec for ExtremeBackward<Dims, usize> {
    fn outputs(&self) -> Vec<Written> {
        let [rows, width] = self.messages.check();
        self.messages.check_nodes("x", self.x);
        expect_dims("x", self.x, [rows, self.x[1]]);
        expect_dims("extreme", self.extreme, [self.shares[0], width]);
        expect_dims("shares", self.shares, self.extreme);
        vec![Written::stored([rows, width])]
    }

    fn scratch(&self, width: usize) -> Dims {
        [self.messages.adjacency.pieces(), width]
    }

    fn index_rules(&self, rules: &mut IndexRules) {
        rules.messages(&self.messages, self.shares[0]);
    }
}

operands! {
    /// For each edge and head, the dot product of the features at its two ends.
    EdgeDot {
        /// The edges. `order` places the results; `weights` matter only with `extreme`.
        both messages: Messages<F, I>,
        /// The features of the rows.
        float(Matrix) at_rows: F,
        /// The features of the columns.
        float(Matrix) at_columns: F,
        /// If given, only channels in which the edge's message equals this count.
        maybe_float(Matrix) extreme: Option<F>,
    }
}

impl Spec for EdgeDot<Dims, usize> {
    fn outputs(&self) -> Vec<Written> {
        let shape = self.messages.check();
        expect_dims("at_rows", self.at_rows, shape);
        self.messages.check_nodes("at_columns", self.at_columns);
        expect_dims("extreme", self.extreme.unwrap_or(shape), shape);
        vec![Written::stored([self.messages.adjacency.shape.edges, self.messages.heads])]
    }

    fn scratch(&self, _: usize) -> Dims {
        NO_SCRATCH
    }

    fn index_rules(&self, rules: &mut IndexRules) {
        let edges = self.messages.adjacency.shape.edges;
        rules.csr(&self.messages.adjacency, self.at_columns[0]);
        rules.below(self.messages.order, edges, edges);
    }
}

operands! {
    /// The gradient of a sum for features that all heads share.
    SharedBackward {
        /// The edges of the forward pass, which the CPU walks.
        both by_target: Messages<F, I>,
        /// The transposed edges, which a GPU walks.
        both by_source: Messages<F, I>,
        /// The gradient of the output.
        float(Matrix) grad: F,
    }
}

impl Spec for SharedBackward<Dims, usize> {
    fn outputs(&self) -> Vec<Written> {
        let [sources, width] = self.by_source.check();
        expect_dims("grad", self.grad, self.by_target.check());
        expect_dims("grad", self.grad, [self.grad[0], width]);
        assert!(width > 0 && self.by_target.weights.is_some(), "there are no heads");
        vec![Written::stored([sources, self.by_target.channels])]
    }

    fn scratch(&self, width: usize) -> Dims {
        let Messages { adjacency, heads, .. } = &self.by_source;
        [adjacency.shape.rows.max(adjacency.pieces()), heads * width]
    }

    fn index_rules(&self, rules: &mut IndexRules) {
        rules.messages(&self.by_target, self.by_source.adjacency.shape.rows);
        rules.messages(&self.by_source, self.grad[0]);
    }
}
