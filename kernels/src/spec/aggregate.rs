//! SpMM, SDDMM and their gradients: kernels that traverse a graph's CSR adjacency row by row.

use burn_gnn_graph::{CsrShape, Schedule, TASK_WORDS};

use super::{Dims, Epilogue, IndexRules, NO_SCRATCH, Role, Spec, Written, expect_dims, operands};

/// A sparse adjacency matrix as a kernel operand: a packed [`Csr`](burn_gnn_graph::Csr).
#[derive(Debug, Clone)]
#[cfg_attr(feature = "remote", derive(serde::Serialize, serde::Deserialize))]
pub struct Adjacency<I> {
    /// The sizes of the CSR's parts.
    pub shape: CsrShape,
    /// The sizes of the table of tasks, which only a GPU needs.
    pub schedule: Schedule,
    /// The packed CSR array, followed by the table of tasks.
    pub words: I,
}

impl<I> Adjacency<I> {
    pub(crate) fn map<J>(self, int: &impl Fn(I) -> J) -> Adjacency<J> {
        Adjacency { shape: self.shape, schedule: self.schedule, words: int(self.words) }
    }
}

impl Adjacency<usize> {
    /// The number of partial results that a GPU keeps for rows with many edges.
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
    /// The weighted sparse matrix of an SpMM. It defines the messages `weight[edge, head] * x[column, head, channel]`
    /// that reach each row.
    ///
    /// A matrix of node features has `heads * channels` columns, or only `channels` if all heads share the features.
    Messages {
        /// The edges, as a CSR.
        ints adjacency: Adjacency<I>,
        /// The number of heads, each of which has its own weight on every edge.
        plain heads: usize,
        /// The number of features per head.
        plain channels: usize,
        /// The edge weights, `[edges, heads]` with any strides. If absent, every weight is 1.
        maybe_float(Weights) weights: Option<F>,
        /// For each position in the CSR, the edge's row in per-edge matrices such as `weights`. If absent, those
        /// matrices are in CSR order.
        maybe_int order: Option<I>,
        /// Whether to skip self-loops, which are the edges whose column equals their row.
        plain skip_loops: bool,
    }
}

impl Messages<Dims, usize> {
    /// Checks the operands, and returns the shape of a result with one row for each CSR row.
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

/// How the messages of a row are reduced. A row without messages gives zero.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
#[cfg_attr(feature = "remote", derive(serde::Serialize, serde::Deserialize))]
pub enum Combine {
    /// The sum.
    Sum,
    /// The maximum, or NaN if any message is NaN.
    Max,
    /// The minimum, or NaN if any message is NaN.
    Min,
}

/// Constant scale factors per node, which turn a sum into a mean or into GCN's normalised aggregation.
///
/// The factors share one matrix, to save GPU buffer bindings. Each optional field is the index of a row of that matrix.
#[derive(Debug, Clone)]
#[cfg_attr(feature = "remote", derive(serde::Serialize, serde::Deserialize))]
pub struct Scales<F> {
    /// The factors, `[kinds of factor, nodes]`.
    pub values: F,
    /// The factors that multiply each message, indexed by its CSR column.
    pub columns: Option<usize>,
    /// The factors that multiply each sum, indexed by its CSR row.
    pub rows: Option<usize>,
    /// The weights of an implicit self-loop on each node.
    pub loops: Option<usize>,
}

impl<F> Scales<F> {
    /// The factors for the transposed adjacency, with the row and column factors swapped.
    pub fn transposed(self) -> Self {
        Self { columns: self.rows, rows: self.columns, ..self }
    }

    pub(crate) fn map<G>(self, float: impl Fn(F) -> G) -> Scales<G> {
        Scales { values: float(self.values), columns: self.columns, rows: self.rows, loops: self.loops }
    }
}

operands! {
    /// Aggregation, which is a generalised SpMM with a fused epilogue: `epilogue(combine(messages))` for each row.
    Aggregate {
        /// The edges and their weights.
        both messages: Messages<F, I>,
        /// The features of the nodes that send the messages, with a row for each CSR column.
        float(Matrix) x: F,
        /// The reduction.
        plain combine: Combine,
        /// Scale factors per node, which only a sum may have.
        maybe_floats(Wide) scales: Option<Scales<F>>,
        /// The bias, activation and dropout that are applied to each aggregated row.
        both epilogue: Epilogue<F, I>,
    }
}

impl Spec for Aggregate<Dims, usize> {
    fn outputs(&self) -> Vec<Written> {
        let [rows, width] = self.messages.check();
        self.messages.check_nodes("x", self.x);
        self.epilogue.check(width);
        let is_plain = self.scales.is_none() && !self.messages.skip_loops;
        assert!(is_plain || self.combine == Combine::Sum, "only a sum can be scaled or skip self-loops");
        if let Some(scales) = &self.scales {
            let [kinds, nodes] = scales.values;
            let needs = [(scales.columns, self.x[0]), (scales.rows, rows), (scales.loops, rows.min(self.x[0]))];
            for (kind, needed) in needs {
                assert!(kind.is_none_or(|kind| kind < kinds && needed <= nodes), "a scale factor is missing");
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
    /// The first step of the backward pass of a max or min aggregation: `grad` divided by the number of messages that
    /// equal `extreme`. This is the gradient that each of the tied messages receives.
    TieShares {
        /// The edges of the forward pass.
        both messages: Messages<F, I>,
        /// The input of the forward pass.
        float(Matrix) x: F,
        /// The output of the forward pass.
        float(Matrix) extreme: F,
        /// The gradient of that output.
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
    /// The gradient of a max or min aggregation with respect to its input, separately for each head. It is the weighted
    /// sum of the [`TieShares`] over the edges whose message attained the maximum or minimum.
    ExtremeBackward {
        /// The edges of the forward pass, unless `grad` is the result of [`TieShares`] already.
        maybe_both by_target: Option<Messages<F, I>>,
        /// The transposed edges.
        both by_source: Messages<F, I>,
        /// The input of the forward pass.
        float(Matrix) x: F,
        /// The output of the forward pass.
        float(Matrix) extreme: F,
        /// The gradient of that output.
        float(Matrix) grad: F,
    }
}

impl Spec for ExtremeBackward<Dims, usize> {
    fn outputs(&self) -> Vec<Written> {
        let [rows, width] = self.by_source.check();
        self.by_source.check_nodes("x", self.x);
        expect_dims("x", self.x, [rows, self.x[1]]);
        expect_dims("extreme", self.extreme, [self.grad[0], width]);
        expect_dims("grad", self.grad, self.extreme);
        if let Some(by_target) = &self.by_target {
            by_target.check_nodes("x", self.x);
            expect_dims("grad", self.grad, by_target.check());
        }
        vec![Written::stored([rows, width])]
    }

    fn scratch(&self, width: usize) -> Dims {
        let shares = self
            .by_target
            .as_ref()
            .map_or(0, |messages| messages.adjacency.pieces().max(self.grad[0]));
        [self.by_source.adjacency.pieces().max(shares), width]
    }

    fn index_rules(&self, rules: &mut IndexRules) {
        rules.messages(&self.by_source, self.grad[0]);
        self.by_target.iter().for_each(|messages| rules.messages(messages, self.x[0]));
    }
}

operands! {
    /// An SDDMM: for each edge and head, the dot product of the features of the edge's two endpoints.
    EdgeDot {
        /// The edges. Their `order` gives the output row of each edge. Their `weights` are used only with `extreme`.
        both messages: Messages<F, I>,
        /// The features of the nodes that the CSR's rows stand for.
        float(Matrix) at_rows: F,
        /// The features of the nodes that the CSR's columns stand for.
        float(Matrix) at_columns: F,
        /// The output of a max or min aggregation. If given, the dot product includes only the channels in which the
        /// edge's message equals it.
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
    /// The gradient of a sum aggregation with respect to input features that all heads share. It is an SpMM on the
    /// transposed graph, summed over the heads.
    SharedBackward {
        /// The edges of the forward pass, which the CPU kernel traverses.
        both by_target: Messages<F, I>,
        /// The transposed edges, which the GPU kernel traverses.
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
        assert!(width > 0 && self.by_target.weights.is_some(), "the edge weights or the features are missing");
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
