//! Attention over each target's incoming edges.
//!
//! Without edge weights or edge features, one fused kernel does all the work and stores nothing per edge. Otherwise the
//! scores are stored as an `[edges, heads]` tensor, which is comparable in size to those weights or features.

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

/// The scoring function and the options of [`attend`]. For each head, the function scores an edge from source `j` to
/// target `i`.
///
/// With an [edge projection](Self::with_edge_projection), an edge's projected features are added to the key of its
/// source.
#[derive(Debug, Clone)]
pub struct Attention {
    score: Score,
    /// `None` if the values also serve as the keys, as in GATv2.
    keys: Option<ByHead>,
    queries: ByHead,
    vector: Option<Tensor<2>>,
    projection: Option<Tensor<2>>,
    self_loops: bool,
    loop_feature: Option<f64>,
    dropout: f64,
}

/// The attention weights (coefficients), before dropout and before they are multiplied by any edge weights. Gradients
/// flow through them.
///
/// For each head, the weights of a target's incoming edges and of its added self-loop sum to one.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct AttentionWeights {
    /// The attention weights of the graph's edges, as `[edges, heads]` in the graph's edge order. An existing self-loop
    /// that was replaced by an added one has zeros.
    pub edges: Tensor<2>,
    /// The attention weights of the added self-loops, as `[targets, heads]`. It is `None` if none were added.
    pub self_loops: Option<Tensor<2>>,
}

/// A `[nodes, heads, width]` tensor stored as a matrix, so that a layer need not reshape it and then reshape it back.
#[derive(Debug, Clone)]
pub(crate) struct ByHead {
    rows: Tensor<2>,
    heads: [usize; 2],
}

impl ByHead {
    /// `heads` is `[number of heads, width of one head]`.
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

    /// GAT's additive attention, whose score is `leaky_relu(keys[j] + queries[i])`.
    ///
    /// `keys` is `[sources, heads]`, and `queries` is `[targets, heads]`.
    #[track_caller]
    pub fn additive(keys: Tensor<2>, queries: Tensor<2>, negative_slope: f64) -> Self {
        EpilogueOp::check_settings(Activation::LeakyRelu(negative_slope), 0.0);
        let [keys, queries] = [keys, queries].map(|scores| {
            let heads = scores.dims()[1];
            ByHead::new(scores, [heads, 1])
        });
        Self::new(Score::Additive(negative_slope), Some(keys), queries)
    }

    /// GATv2's attention, whose score is `vector . leaky_relu(values[j] + queries[i])`.
    ///
    /// `queries` is `[targets, heads, width]`, and `vector` is `[heads, width]`. The values that are passed to
    /// [`attend`] also serve as the keys.
    #[track_caller]
    pub fn gatv2(queries: Tensor<3>, vector: Tensor<2>, negative_slope: f64) -> Self {
        Self::gatv2_of(queries.into(), vector, negative_slope)
    }

    #[track_caller]
    pub(crate) fn gatv2_of(queries: ByHead, vector: Tensor<2>, negative_slope: f64) -> Self {
        EpilogueOp::check_settings(Activation::LeakyRelu(negative_slope), 0.0);
        Self { vector: Some(vector), ..Self::new(Score::Gatv2(negative_slope), None, queries) }
    }

    /// Scaled dot-product attention, whose score is `keys[j] . queries[i] / sqrt(width)`.
    ///
    /// `keys` is `[sources, heads, width]`, and `queries` is `[targets, heads, width]`. Projected edge features are
    /// added to the values as well as to the keys.
    pub fn dot(keys: Tensor<3>, queries: Tensor<3>) -> Self {
        Self::dot_of(keys.into(), queries.into())
    }

    pub(crate) fn dot_of(keys: ByHead, queries: ByHead) -> Self {
        Self::new(Score::Dot((queries.dims()[2] as f64).sqrt().recip()), Some(keys), queries)
    }

    /// Sets the matrix that projects the edge features before they are added to the keys. Its shape is
    /// `[number of edge features, heads * width of a key]`.
    #[must_use]
    pub fn with_edge_projection(self, projection: impl Into<Option<Tensor<2>>>) -> Self {
        Self { projection: projection.into(), ..self }
    }

    /// Sets whether each target attends to itself. If so, any self-loops in the graph are replaced by exactly one per
    /// target. This has no effect on a bipartite graph, whose targets are not among its sources.
    #[must_use]
    pub fn with_self_loops(self, self_loops: bool) -> Self {
        Self { self_loops, ..self }
    }

    /// Sets the value that fills the edge features of the added self-loops, like PyTorch Geometric's `fill_value`. By
    /// default, a self-loop has the mean features of its target's other incoming edges.
    #[must_use]
    pub fn with_loop_feature(self, value: impl Into<Option<f64>>) -> Self {
        Self { loop_feature: value.into(), ..self }
    }

    /// Sets the dropout probability of the attention weights. Dropout is active only on an autodiff device.
    #[must_use]
    #[track_caller]
    pub fn with_dropout(self, dropout: f64) -> Self {
        EpilogueOp::check_settings(Activation::Identity, dropout);
        Self { dropout, ..self }
    }
}

/// The validated arguments of `attend`, with the heads concatenated in each row.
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
            expect_size("attend", name, &table.dims(), 0, rows, "one row per source or target node");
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

/// Multi-head graph attention. It scores each edge, takes a softmax over each target's incoming edges, and sums the
/// sources' values with the resulting attention weights.
///
/// The scores are an SDDMM (generalised, for GAT and GATv2), and the weighted sum is an SpMM. Without edge weights or
/// edge features, all steps run as one fused kernel, which stores nothing per edge.
///
/// Edge weights multiply the messages after the softmax, so they act as a mask. An edge with a score of `-inf` gets no
/// attention, and a target whose scores are all `-inf` gets zeros.
///
/// # Gradients
///
/// The gradient of the values is an SpMM on the transposed graph, with the attention weights as edge weights. The
/// gradient of the attention weights is an SDDMM of the output's gradient and the values. It flows back through the
/// softmax and the scoring function to the keys, the queries and the other inputs. The fused kernel recomputes the
/// scores in the backward pass.
///
/// # Shapes
///
/// - values: `[sources, heads, width]`
/// - edge weights, if any: `[edges]` or `[edges, heads]`
/// - edge features, with an edge projection: `[edges, rows of the projection]`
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

/// Computes graph attention as [`attend`] does, and also returns the attention weights. It stores `[edges, heads]`
/// tensors, so it does not use the single fused kernel.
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

/// [`attend`] with its output as a `[targets, heads * width]` matrix. It stores the attention weights in `wanted`, if
/// that is given.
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
