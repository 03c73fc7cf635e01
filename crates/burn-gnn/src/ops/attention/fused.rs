//! Fused attention, which stores nothing per edge.
//!
//! One kernel computes the scores (an SDDMM), their softmax and the weighted sum (an SpMM). The backward pass
//! recomputes the attention weights from the inputs and the saved softmax statistics.

use burn::tensor::{DType, Tensor};
use burn_gnn_kernels::spec::{Attend, AttendBackward, Attention};

use super::Inputs;
use crate::{
    graph::{End, Graph},
    launch::{run_all, run_wide},
    ops::{Op, epilogue::draw_dropout, zeros_from},
};

pub(super) fn attend(inputs: Inputs, graph: &Graph) -> Tensor<2> {
    let Inputs { score, heads, values, keys, queries, vector, self_loops, dropout, .. } = inputs;
    let dims = [graph.num_targets(), values.dims()[1]];
    if dims[0] == 0 || (graph.num_edges() == 0 && !self_loops) {
        return zeros_from(dims, [values, queries].into_iter().chain(keys).chain(vector));
    }
    let mut op = Op::default();
    let ((values, value_slot), (queries, query_slot)) = (op.input(values), op.input(queries));
    let ((keys, key_slot), (vector, vector_slot)) = (op.optional(keys), op.optional(vector));
    let dropout = (dropout > 0.0 && op.is_training()).then(|| draw_dropout(dropout, graph.device()));
    let graph = graph.clone();
    let has_dropout = dropout.is_some();
    let attention = Attention {
        adjacency: graph.adjacency(End::Target),
        order: has_dropout.then(|| graph.order(End::Target)).flatten(),
        heads,
        score,
        self_loops,
        queries,
        keys: keys.unwrap_or_else(|| values.clone()),
        values,
        vector,
        dropout,
    };
    let [output, statistics] = run_all(Attend { attention: attention.clone() })
        .try_into()
        .expect("the kernel has two outputs");
    // A score's gradient follows the difference between its value and the output, which rounding to half precision can
    // swamp. Computing the output again takes less memory than keeping it in f32.
    let saved_output = (!matches!(output.dtype(), DType::F16 | DType::BF16)).then(|| output.clone());
    op.finish(output, dims, move |grad, grads| {
        let output = saved_output.unwrap_or_else(|| run_wide(Attend { attention: attention.clone() }));
        let wants_sources = value_slot.is_tracked() || key_slot.is_tracked() || attention.vector.is_some();
        let slots = [query_slot].into_iter().chain(attention.vector.as_ref().map(|_| vector_slot));
        let found = run_all(AttendBackward {
            attention,
            by_source: wants_sources.then(|| graph.adjacency(End::Source)),
            source_order: (wants_sources && has_dropout).then(|| graph.order(End::Source)).flatten(),
            grad,
            statistics,
            output,
        });
        for (slot, gradient) in slots.chain([value_slot, key_slot]).zip(found) {
            grads.set(slot, || gradient);
        }
    })
}
