//! Attention that keeps nothing per edge.

use burn::tensor::Tensor;
use burn_gnn_kernels::spec::{Attend, AttendBackward, Attention, Gram};

use super::Inputs;
use crate::{
    graph::{End, Graph},
    memory::{run, run_all},
    ops::{Op, epilogue::draw_dropout, zeros_from},
};

pub(super) fn attend(inputs: Inputs, graph: &Graph) -> Tensor<2> {
    let Inputs {
        score,
        heads,
        values,
        keys,
        queries,
        vector,
        self_loops,
        dropout,
        ..
    } = inputs;
    let dims = [graph.num_targets(), values.dims()[1]];
    if dims[0] == 0 || (graph.num_edges() == 0 && !self_loops) {
        return zeros_from(
            dims,
            [values, queries].into_iter().chain(keys).chain(vector),
        );
    }
    let mut op = Op::default();
    let ((values, value_slot), (queries, query_slot)) = (op.input(values), op.input(queries));
    let ((keys, key_slot), (vector, vector_slot)) = (op.optional(keys), op.optional(vector));
    let dropout =
        (dropout > 0.0 && op.is_training()).then(|| draw_dropout(dropout, graph.device()));
    let graph = graph.clone();
    let by = move |rows: End| Attention {
        adjacency: graph.adjacency(rows),
        order: dropout.as_ref().and_then(|_| graph.order(rows)),
        heads,
        score,
        self_loops,
        queries: queries.clone(),
        keys: keys.as_ref().unwrap_or(&values).clone(),
        values: values.clone(),
        vector: vector.clone(),
        dropout: dropout.clone(),
    };
    let ([output, statistics], _) = first_two(run_all(Attend {
        attention: by(End::Target),
    }));
    op.finish(output.clone(), dims, move |grad, grads| {
        let ([of_queries, statistics], of_vector) = first_two(run_all(AttendBackward {
            attention: by(End::Target),
            grad: grad.clone(),
            statistics,
            output: Some(output),
        }));
        grads.set(query_slot, || of_queries);
        grads.set(vector_slot, || {
            run(Gram::column_sums(
                of_vector.expect("the score has a vector"),
            ))
        });
        if value_slot.is_tracked() || key_slot.is_tracked() {
            let found = run_all(AttendBackward {
                attention: by(End::Source),
                grad,
                statistics,
                output: None,
            });
            for (slot, gradient) in [value_slot, key_slot].into_iter().zip(found) {
                grads.set(slot, || gradient);
            }
        }
    })
}

/// And the third, if there is one.
fn first_two(outputs: Vec<Tensor<2>>) -> ([Tensor<2>; 2], Option<Tensor<2>>) {
    let mut outputs = outputs.into_iter();
    let two = [(); 2].map(|()| outputs.next().expect("the kernel has two outputs"));
    (two, outputs.next())
}
