//! Attention over each target's incoming edges.
//!
//! With no values on the edges, one kernel does it all and nothing is kept per edge. Otherwise the
//! scores become a tensor of edges by heads, which the weights or features already match in size.

mod fused;
mod per_edge;

use std::cell::OnceCell;

use burn::tensor::Tensor;
use burn_gnn_kernels::spec::Score;

use super::Activation;
use super::EpilogueOp;
use crate::graph::Edges;
use crate::shape::as_matrix;
use crate::shape::expect_device;
use crate::shape::expect_size;
use crate::shape::reshaped;

/// How [`attend`] scores an edge from `j` to `i`, for each head.
///
/// With an [edge projection](Self::with_edge_projection), the projected features of an edge are
/// added to its key.
#[derive(Debug, Clone)]
pub struct Attention {
    score: Score,
    /// Absent if they are the values.
    keys: Option<ByHead>,
    queries: ByHead,
    vector: Option<Tensor<2>>,
    projection: Option<Tensor<2>>,
    self_loops: bool,
    loop_feature: Option<f64>,
    dropout: f64,
}

/// The attention weights before dropout and before any edge weights. Gradients flow through them.
///
/// Over the edges into a target and its added self-loop, each head's weights sum to one.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct AttentionWeights {
    /// `[edges, heads]`, in the graph's order. A self-loop that was replaced has zeros.
    pub edges: Tensor<2>,
    /// `[targets, heads]`, if self-loops were added.
    pub self_loops: Option<Tensor<2>>,
}

/// `[nodes, heads, width]` as a matrix, which spares a layer the reshaping there and back.
#[derive(Debug, Clone)]
pub(crate) struct ByHead {
    rows: Tensor<2>,
    heads: [usize; 2],
}

impl ByHead {
    /// `heads` is their number and their width.
    pub fn new(rows: Tensor<2>, heads: [usize; 2]) -> Self {
        Self { rows, heads }
    }

    fn dims(&self) -> [usize; 3] {
        [self.rows.dims()[0], self.heads[0], self.heads[1]]
    }
}

impl From<Tensor<3>> for ByHead {
    fn from(tensor: Tensor<3>) -> Self {
        let [_, heads, width] = tensor.dims();
        Self::new(as_matrix(tensor), [heads, width])
    }
}

impl Attention {
    fn new(score: Score, keys: Option<ByHead>, queries: ByHead) -> Self {
        Self {
            score,
            keys,
            queries,
            vector: None,
            projection: None,
            self_loops: false,
            loop_feature: None,
            dropout: 0.0,
        }
    }

    /// `leaky_relu(keys[j] + queries[i])`, from `[sources, heads]` and `[targets, heads]`, as in GAT.
    #[track_caller]
    pub fn additive(keys: Tensor<2>, queries: Tensor<2>, negative_slope: f64) -> Self {
        EpilogueOp::check_settings(Activation::LeakyRelu(negative_slope), 0.0);
        let [keys, queries] = [keys, queries].map(|scores| {
            let heads = scores.dims()[1];
            ByHead::new(scores, [heads, 1])
        });
        Self::new(Score::Additive(negative_slope), Some(keys), queries)
    }

    /// `vector . leaky_relu(values[j] + queries[i])`, from `[targets, heads, width]` and
    /// `[heads, width]`, as in GATv2.
    #[track_caller]
    pub fn gatv2(queries: Tensor<3>, vector: Tensor<2>, negative_slope: f64) -> Self {
        Self::gatv2_of(queries.into(), vector, negative_slope)
    }

    #[track_caller]
    pub(crate) fn gatv2_of(queries: ByHead, vector: Tensor<2>, negative_slope: f64) -> Self {
        EpilogueOp::check_settings(Activation::LeakyRelu(negative_slope), 0.0);
        Self { vector: Some(vector), ..Self::new(Score::Gatv2(negative_slope), None, queries) }
    }

    /// `keys[j] . queries[i] / sqrt(width)`, from `[sources, heads, width]` and
    /// `[targets, heads, width]`. Projected edge features are added to the values too.
    pub fn dot(keys: Tensor<3>, queries: Tensor<3>) -> Self {
        Self::dot_of(keys.into(), queries.into())
    }

    pub(crate) fn dot_of(keys: ByHead, queries: ByHead) -> Self {
        Self::new(Score::Dot((queries.dims()[2] as f64).sqrt().recip()), Some(keys), queries)
    }

    /// Maps the edge features to keys, by `[their width, heads * width of a key]`.
    #[must_use]
    pub fn with_edge_projection(self, projection: impl Into<Option<Tensor<2>>>) -> Self {
        Self { projection: projection.into(), ..self }
    }

    /// Sets whether each target attends to itself exactly once, whatever self-loops the graph has.
    /// In a bipartite graph no target is a source, so none does.
    #[must_use]
    pub fn with_self_loops(self, self_loops: bool) -> Self {
        Self { self_loops, ..self }
    }

    /// Sets every feature of an added self-loop. By default they are the mean of those of the
    /// target's other edges.
    #[must_use]
    pub fn with_loop_feature(self, value: impl Into<Option<f64>>) -> Self {
        Self { loop_feature: value.into(), ..self }
    }

    /// Sets the chance of zeroing each attention weight, on an autodiff device.
    #[must_use]
    #[track_caller]
    pub fn with_dropout(self, dropout: f64) -> Self {
        EpilogueOp::check_settings(Activation::Identity, dropout);
        Self { dropout, ..self }
    }
}

/// Checked arguments, with the heads side by side in each row.
struct Inputs {
    score: Score,
    heads: usize,
    values: Tensor<2>,
    keys: Option<Tensor<2>>,
    queries: Tensor<2>,
    vector: Option<Tensor<2>>,
    projection: Option<Tensor<2>>,
    self_loops: bool,
    loop_feature: Option<f64>,
    dropout: f64,
}

impl Inputs {
    #[track_caller]
    fn new(values: ByHead, edges: &Edges, attention: Attention) -> Self {
        let Attention { score, keys, queries, vector, projection, self_loops, loop_feature, dropout } = attention;
        let (graph, [_, heads, width]) = (edges.graph(), values.dims());
        let key_width = keys.as_ref().map_or(width, |keys| keys.dims()[2]);
        assert!(heads * width * key_width > 0, "attend: there must be at least one head and one feature");
        let tables = [
            ("values", Some(&values), graph.num_sources(), width),
            ("keys", keys.as_ref(), graph.num_sources(), key_width),
            ("queries", Some(&queries), graph.num_targets(), key_width),
        ];
        for (name, table, rows, width) in tables {
            let Some(table) = table else { continue };
            expect_size("attend", name, &table.dims(), 0, rows, "one row per node at that end");
            expect_size("attend", name, &table.dims(), 1, heads, "as many heads as the values");
            expect_size("attend", name, &table.dims(), 2, width, "as many features as the keys");
            expect_device("attend", name, &table.rows.device(), graph.device());
        }
        if let Some(vector) = &vector {
            for (axis, size) in [heads, width].into_iter().enumerate() {
                expect_size("attend", "vector", &vector.dims(), axis, size, "the heads and width of the values");
            }
        }
        edges.refuse_relations("attend");
        edges.expect_features("attend", projection.as_ref().map(|projection| projection.dims()[0]));
        if let Some(projection) = &projection {
            expect_size(
                "attend",
                "projection",
                &projection.dims(),
                1,
                heads * key_width,
                "a column for each feature of the keys",
            );
            if let Score::Dot(_) = score {
                expect_size(
                    "attend",
                    "values",
                    &values.dims(),
                    2,
                    key_width,
                    "the keys' width, as edge features are added to both",
                );
            }
        }
        if let Some(weights) = edges.weights().filter(|_| edges.heads() != 1) {
            expect_size("attend", "weights", &weights.dims(), 1, heads, "one weight per edge, or per edge and head");
        }
        Self {
            score,
            heads,
            values: values.rows,
            keys: keys.map(|keys| keys.rows),
            queries: queries.rows,
            vector: vector.map(|vector| reshaped(vector, [1, heads * width])),
            projection,
            self_loops: self_loops && !graph.nodes().is_bipartite(),
            loop_feature,
            dropout,
        }
    }
}

/// For each target and head, the sum of its sources' values under the softmax of the edges' scores.
///
/// Edge weights multiply the messages after the softmax, as a mask. A score of `-inf` gets no
/// attention, and a target with no other gets zeros.
///
/// # Shapes
///
/// - values: `[sources, heads, width]`
/// - weights, if any: `[edges]` or `[edges, heads]`
/// - features, with an edge projection: `[edges, its rows]`
/// - output: `[targets, heads, width]`
///
/// ```
/// # use burn::prelude::*;
/// # use burn_gnn::{ops::Attention, prelude::*};
/// # let device = Device::flex();
/// let graph = Graph::from_edges(3, [(0, 2), (1, 2)], &device)?;
/// let values = Tensor::<1>::from_floats([2., 4., 9.], &device).reshape([3, 1, 1]);
/// let equal = Tensor::ones([3, 1, 8], &device);
/// let y = ops::attend(values, &graph, Attention::dot(equal.clone(), equal));
/// assert_eq!(y.try_into_vec_as::<f32>().unwrap(), [0., 0., 3.]);
/// # Ok::<(), GraphError>(())
/// ```
#[track_caller]
pub fn attend(values: Tensor<3>, edges: impl Into<Edges>, attention: Attention) -> Tensor<3> {
    let (edges, [_, heads, width]) = (edges.into(), values.dims());
    let output = attend_by_head(values.into(), &edges, attention, None);
    reshaped(output, [edges.graph().num_targets(), heads, width])
}

/// [`attend`], and the weights that it used.
#[track_caller]
pub fn attend_with_weights(
    values: Tensor<3>,
    edges: impl Into<Edges>,
    attention: Attention,
) -> (Tensor<3>, AttentionWeights) {
    let (edges, [_, heads, width]) = (edges.into(), values.dims());
    let (output, weights) = per_edge::attend(Inputs::new(values.into(), &edges, attention), &edges);
    (reshaped(output, [edges.graph().num_targets(), heads, width]), weights)
}

/// [`attend`] with the output as a matrix. It leaves the weights in `wanted`, if there is one.
#[track_caller]
pub(crate) fn attend_by_head(
    values: ByHead,
    edges: &Edges,
    attention: Attention,
    wanted: Option<&OnceCell<AttentionWeights>>,
) -> Tensor<2> {
    let inputs = Inputs::new(values, edges, attention);
    if wanted.is_none() && edges.weights().is_none() && edges.features().is_none() {
        return fused::attend(inputs, edges.graph());
    }
    let (output, weights) = per_edge::attend(inputs, edges);
    if let Some(wanted) = wanted {
        wanted.get_or_init(|| weights);
    }
    output
}
