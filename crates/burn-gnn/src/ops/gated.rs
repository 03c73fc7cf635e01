//! Gated messages: a gate function applied to the sum of a source term, a target term and an edge term.

use burn::tensor::{Device, Tensor};
use burn_gnn_kernels::{
    gpu_chunk_bytes,
    spec::{Dense, Gated, GatedEdges, GatedSum, Gram},
    working_dtype,
};

use super::{
    Gate, Reduce,
    aggregate::{mean_scales, scale_rows},
    arithmetic::{accumulate, take_rows, zeros_from},
    autodiff::{Grads, Op, Slot},
    zeros,
};
use crate::{
    graph::{Edges, End, Graph, upload::Words},
    launch::{run, run_wide},
    shape::{expect_device, expect_size},
};

/// The number of elements in one chunk of the gradient of `z`, on the CPU. That gradient is materialised in chunks when
/// the edge features are projected.
const CPU_CHUNK_ELEMENTS: usize = 1 << 20;

/// The message of [`aggregate_gated`]: `gate(z)`, where
/// `z = sources[source] + targets[target] + features[edge] * projection`.
///
/// A linear layer on the concatenated source, target and edge features splits into these three terms. The two node
/// terms can then be computed once per node instead of once per edge.
#[derive(Debug, Clone)]
pub struct GatedMessage {
    gate: Gate,
    sources: Tensor<2>,
    targets: Option<Tensor<2>>,
    projection: Option<Tensor<2>>,
}

impl GatedMessage {
    /// Creates a message from a gate function and the source term, whose shape is `[sources, width of z]`.
    pub fn new(gate: Gate, sources: Tensor<2>) -> Self {
        Self { gate, sources, targets: None, projection: None }
    }

    /// Adds the target term, whose shape is `[targets, width of z]`.
    #[must_use]
    pub fn with_targets(self, targets: Tensor<2>) -> Self {
        Self { targets: Some(targets), ..self }
    }

    /// Sets the matrix that projects the edge features, of shape `[number of edge features, width of z]`. Without a
    /// projection, the edge features are added to `z` unchanged.
    #[must_use]
    pub fn with_edge_projection(self, projection: impl Into<Option<Tensor<2>>>) -> Self {
        Self { projection: projection.into(), ..self }
    }

    /// Checks the terms, and gives the width of the message.
    #[track_caller]
    fn check(&self, edges: &Edges, heads: usize) -> usize {
        const OPERATION: &str = "aggregate_gated";
        let (graph, inner, features) = (edges.graph(), self.sources.dims()[1], edges.features());
        edges.refuse_relations(OPERATION);
        assert!(
            inner > 0 && inner.is_multiple_of(self.gate.parts() * heads),
            "{OPERATION}: `sources` has shape {:?}, but its width must be a positive multiple of {} (for the gate) \
             times {heads} (the number of heads)",
            self.sources.dims(),
            self.gate.parts(),
        );
        assert!(
            features.is_some() || self.projection.is_none(),
            "{OPERATION}: a projection needs edge features; pass `graph.with_features(..)`"
        );
        let depth = self.projection.as_ref().map_or(inner, |projection| projection.dims()[0]);
        let terms = [
            ("sources", Some(&self.sources), [graph.num_sources(), inner]),
            ("targets", self.targets.as_ref(), [graph.num_targets(), inner]),
            ("projection", self.projection.as_ref(), [depth, inner]),
            ("features", features.as_ref(), [graph.num_edges(), depth]),
        ];
        for (name, term, [rows, width]) in terms {
            if let Some(term) = term {
                expect_size(OPERATION, name, &term.dims(), 0, rows, "one row per node, edge or edge feature");
                expect_size(OPERATION, name, &term.dims(), 1, width, "a width that matches the other terms");
                expect_device(OPERATION, name, &term.device(), graph.device());
            }
        }
        inner / self.gate.parts()
    }

    fn tensors(self, edges: &Edges) -> impl Iterator<Item = Tensor<2>> + use<> {
        [Some(self.sources), self.targets, self.projection, edges.features(), edges.weights()]
            .into_iter()
            .flatten()
    }
}

/// Aggregates gated messages: for each target node, the sum or the mean of `weight[edge] * message` over its incoming
/// edges.
///
/// This is a generalised SpMM. The kernel computes each message where it is consumed, and neither pass stores the
/// messages.
///
/// # Gradients
///
/// - The gradients of the target and source terms are generalised SpMMs, on the graph and on its transpose. They
///   recompute the gate's derivative for each edge.
/// - The gradient of the edge weights is a generalised SDDMM: the dot product of each message with the output's
///   gradient at its target.
/// - The gradients of the edge features and the projection come from the gradient of `z` on each edge. With a
///   projection, that is computed for one chunk of edges at a time.
///
/// # Shapes
///
/// - edge weights, if any: `[edges]`, or `[edges, heads]` to weight `heads` equal slices of the message separately
/// - edge features, if any: `[edges, width of z]`, or `[edges, rows of the projection]` with a projection
/// - output: `[targets, width of z]`, or half that width for a gate that multiplies the two halves of `z`
///
/// # Panics
///
/// If `reduce` is a max or a min. Use [`Graph::propagate`] for those.
///
/// ```
/// # use burn::prelude::*;
/// # use burn_gnn::{ops::{Gate, GatedMessage}, prelude::*};
/// # let device = Device::flex();
/// let graph = Graph::from_edges(2, [(0, 1), (1, 1)], &device)?;
/// let (x, bonds) = (Tensor::from_floats([[1.], [2.]], &device), Tensor::from_floats([[-3.], [3.]], &device));
/// let message = GatedMessage::new(Gate::LeakyRelu(0.0), x); // relu(x[source] + bond)
/// let y = ops::aggregate_gated(message, graph.with_features(bonds), Reduce::Sum);
/// assert_eq!(y.try_into_vec_as::<f32>().unwrap(), [0., 5.]);
/// # Ok::<(), GraphError>(())
/// ```
#[track_caller]
pub fn aggregate_gated(message: GatedMessage, edges: impl Into<Edges>, reduce: Reduce) -> Tensor<2> {
    reduce.expect_linear("aggregate_gated");
    let edges = edges.into();
    let (graph, heads) = (edges.graph(), edges.heads());
    let dims = [graph.num_targets(), message.check(&edges, heads)];
    if graph.num_edges() == 0 {
        return zeros_from(dims, message.tensors(&edges));
    }
    let mut op = Op::default();
    let mut terms = Terms::record(&mut op, message, &edges, heads);
    let (weights, weight_slot) = op.optional(edges.weights());
    terms.gated.weights = weights;
    let dtype = terms.gated.sources.dtype();
    let scales = (reduce == Reduce::Mean).then(|| mean_scales(graph, working_dtype(dtype)));
    let output = match &scales {
        // The sum may overflow half precision, so divide before casting back.
        Some(scales) => scale_rows(run_wide(terms.summing(End::Target)), Some(scales)).cast(dtype),
        None => terms.sum(End::Target),
    };
    op.finish(output, dims, move |grad, grads| {
        terms.gated.grad = Some(scale_rows(grad, scales.as_ref()));
        grads.set(weight_slot, || terms.dots());
        terms.pull_back(grads);
    })
}

/// A generalised SDDMM: for each edge and head, the dot product of the message with the target's row of `probes`. If
/// `probes` has a single row, all targets share it, and it is read in the dtype of the source term.
///
/// This is the gradient of [`aggregate_gated`] with respect to its edge weights. Its own gradients are gated SpMMs,
/// with the output's gradient as the edge weights.
#[track_caller]
pub(super) fn gated_dot(message: GatedMessage, edges: &Edges, probes: Tensor<2>, heads: usize) -> Tensor<2> {
    let (graph, width) = (edges.graph(), message.check(edges, heads));
    let dims = [graph.num_edges(), heads];
    if graph.num_edges() == 0 {
        return zeros_from(dims, message.tensors(edges).chain([probes]));
    }
    let mut op = Op::default();
    let mut terms = Terms::record(&mut op, message, edges, heads);
    let (probes, probe_slot) = op.input(probes);
    let is_shared = probes.dims()[0] != graph.num_targets();
    terms.gated.grad = Some(match is_shared {
        true => probes.cast(terms.gated.sources.dtype()).expand([graph.num_targets(), width]),
        false => probes,
    });
    op.finish(terms.dots(), dims, move |grad, grads| {
        terms.gated.weights = Some(grad);
        terms.pull_back(grads);
        terms.gated.grad = None;
        grads.set(probe_slot, || match is_shared {
            // The targets' sums may cancel, so they are not rounded to half precision.
            true => run(Gram::column_sums(run_wide(terms.summing(End::Target)))),
            false => terms.sum(End::Target),
        });
    })
}

struct Terms {
    gated: Gated<Tensor<2>, Words>,
    graph: Graph,
    sources: Slot,
    targets: Slot,
    features: Slot,
    projection: Slot,
}

impl Terms {
    fn record(op: &mut Op, message: GatedMessage, edges: &Edges, heads: usize) -> Self {
        let (sources, targets) = (op.input(message.sources), op.optional(message.targets));
        let (features, projection) = (op.optional(edges.features()), op.optional(message.projection));
        let gated = Gated {
            gate: message.gate,
            heads,
            sources: sources.0,
            targets: targets.0,
            features: features.0,
            projection: projection.0,
            weights: None,
            grad: None,
            order: None,
        };
        Self {
            gated,
            graph: edges.graph().clone(),
            sources: sources.1,
            targets: targets.1,
            features: features.1,
            projection: projection.1,
        }
    }

    fn sum(&self, rows: End) -> Tensor<2> {
        run(self.summing(rows))
    }

    fn summing(&self, rows: End) -> GatedSum<Tensor<2>, Words> {
        let has_values = self.gated.features.is_some() || self.gated.weights.is_some();
        let order = if has_values { self.graph.order(rows) } else { None };
        GatedSum {
            gated: Gated { order, ..self.gated.clone() },
            adjacency: self.graph.adjacency(rows),
            by_source: rows == End::Source,
        }
    }

    fn each_edge(&self, edges: std::ops::Range<usize>, for_weights: bool) -> GatedEdges<Tensor<2>, Words> {
        let ends = [self.graph.sources().words(), self.graph.targets().words()];
        GatedEdges { gated: self.gated.clone(), ends, edges, for_weights }
    }

    fn dots(&self) -> Tensor<2> {
        run_wide(self.each_edge(0..self.graph.num_edges(), true))
    }

    fn pull_back(&self, grads: &mut Grads) {
        grads.set(self.sources, || self.sum(End::Source));
        grads.set(self.targets, || self.sum(End::Target));
        let count = self.graph.num_edges();
        let (Some(features), Some(projection)) = (&self.gated.features, &self.gated.projection) else {
            return grads.set(self.features, || run(self.each_edge(0..count, false)));
        };
        let [depth, inner] = projection.dims();
        let elements = match self.graph.device() {
            device if *device == Device::flex() => CPU_CHUNK_ELEMENTS,
            device => gpu_chunk_bytes(device) / size_of::<f32>(),
        };
        let size = elements.div_ceil(inner);
        let (mut of_features, mut of_projection) = (None, None);
        let is_wanted = depth > 0 && (self.features.is_tracked() || self.projection.is_tracked());
        for start in (0..count).step_by(size).filter(|_| is_wanted) {
            let rows = start..count.min(start + size);
            let slopes = run(self.each_edge(rows.clone(), false));
            if self.projection.is_tracked() {
                let features = take_rows(features.clone(), rows.clone());
                let part = run_wide(Gram::product(features, slopes.clone()));
                accumulate(&mut of_projection, part);
            }
            if self.features.is_tracked() {
                let part = run(Dense::transposed(slopes, projection.clone(), None));
                let part = part.cast(features.dtype());
                of_features = Some(match of_features {
                    _ if rows.len() == count => part,
                    total => (total.unwrap_or_else(|| zeros(features.dims(), features))).slice_assign(rows, part),
                });
            }
        }
        for (slot, total, like) in
            [(self.features, of_features, features), (self.projection, of_projection, projection)]
        {
            grads.set(slot, || total.unwrap_or_else(|| zeros(like.dims(), like)));
        }
    }
}
