//! Messages that pass a sum of terms from both ends, and from the edge, through a gate.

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

/// The elements of `z` that exist at once on the CPU, when the gradient of a projection needs them.
const CPU_CHUNK_ELEMENTS: usize = 1 << 20;

/// The message `gate(z)`, where `z = sources[source] + targets[target] + features[edge] * projection`.
///
/// A linear map of the concatenation of both ends and the edge splits into such terms, so its
/// parts for the nodes are computed once per node and not once per edge.
#[derive(Debug, Clone)]
pub struct GatedMessage {
    gate: Gate,
    sources: Tensor<2>,
    targets: Option<Tensor<2>>,
    projection: Option<Tensor<2>>,
}

impl GatedMessage {
    /// A message from the term of the sources, `[sources, width of z]`.
    pub fn new(gate: Gate, sources: Tensor<2>) -> Self {
        Self { gate, sources, targets: None, projection: None }
    }

    /// Adds the term of the targets, `[targets, width of z]`.
    #[must_use]
    pub fn with_targets(self, targets: Tensor<2>) -> Self {
        Self { targets: Some(targets), ..self }
    }

    /// Maps the edge features by `[their width, width of z]`. Otherwise they are added as they are.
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
            "{OPERATION}: `sources` has shape {:?}, which does not divide into {} parts of {heads} heads",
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
                expect_size(OPERATION, name, &term.dims(), 0, rows, "one row for each of them");
                expect_size(OPERATION, name, &term.dims(), 1, width, "a width that fits the other terms");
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

/// For each target, the sum or the mean of `weight[edge] * message` over its incoming edges.
///
/// No message is stored, in either pass.
///
/// # Shapes
///
/// - weights, if any: `[edges]`, or `[edges, heads]` for equal shares of the message
/// - features, if any: `[edges, width of z]`, or as wide as the projection has rows
/// - output: `[targets, width of z]`, or half as wide for a gate of two halves
///
/// # Panics
///
/// For a max or a min, which [`Graph::propagate`] offers.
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
        // The sum may be past the range of half precision.
        Some(scales) => scale_rows(run_wide(terms.summing(End::Target)), Some(scales)).cast(dtype),
        None => terms.sum(End::Target),
    };
    op.finish(output, dims, move |grad, grads| {
        terms.gated.grad = Some(scale_rows(grad, scales.as_ref()));
        grads.set(weight_slot, || terms.dots());
        terms.pull_back(grads);
    })
}

/// For each edge and head, the dot product of the message with the target's row of `probes`, or
/// with its only row. This is the gradient of [`aggregate_gated`] for its weights.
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
    terms.gated.grad = Some(if is_shared { probes.expand([graph.num_targets(), width]) } else { probes });
    op.finish(terms.dots(), dims, move |grad, grads| {
        terms.gated.weights = Some(grad);
        terms.pull_back(grads);
        terms.gated.grad = None;
        grads.set(probe_slot, || match terms.sum(End::Target) {
            sums if is_shared => run(Gram::column_sums(sums)),
            sums => sums,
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
