//! What a server checks before it runs a kernel, since a client's checks may not have run.

use std::{cell::RefCell, collections::HashSet};

use burn::{
    backend::{Backend, TensorMetadata},
    tensor::DType,
};
use burn_ir::{CustomOpIr, TensorId};
use burn_std::reader::read_sync;

use super::indices::Rule;
use crate::{
    description::{Plan, outputs_of},
    spec::Kernel,
    storage::{Output, working_dtype},
};

/// Bounds what a stream of batches leaves behind.
const REMEMBERED: usize = 1 << 12;

thread_local! {
    /// Spares a graph that is used again its check, which on a GPU is a read-back. Ids are a
    /// session's own, and so is its thread.
    static PASSED: RefCell<HashSet<(TensorId, Rule)>> = RefCell::default();
}

pub(super) fn received<B: Backend>(
    kernel: &Kernel<B::FloatTensorPrimitive, B::IntTensorPrimitive>,
    plan: Plan,
    operation: &CustomOpIr,
) {
    let (name, outputs) = (kernel.name(), outputs_of(operation));
    let shapes = kernel.clone().map(&|float| float.shape().dims(), &|int| {
        assert_eq!(int.dtype(), DType::U32, "{name} takes its indices as u32");
        int.shape().dims::<1>()[0]
    });
    let declared: Vec<_> = outputs.iter().map(|output| output.shape).collect();
    assert!(
        declared == shapes.output_shapes() && !declared[0].contains(&0),
        "{name} cannot write the shapes {declared:?}"
    );

    let given = RefCell::new(Vec::new());
    let note = |float: B::FloatTensorPrimitive| {
        given.borrow_mut().push(float.dtype());
        float.dtype()
    };
    let (stored, needed) = kernel.clone().map(&note, &drop).storage();
    let is_writable = |(position, output): (usize, &Output)| {
        output.dtype == working_dtype(stored) || (output.dtype == stored && !kernel.is_always_wide(position))
    };
    assert!(
        *given.borrow() == needed && outputs.iter().enumerate().all(is_writable),
        "{name} cannot run on the dtypes {:?}",
        given.borrow()
    );

    let positions = RefCell::new(Vec::new());
    plan.map(&drop, &|at| positions.borrow_mut().push(at));
    let positions = RefCell::new(positions.into_inner().into_iter());
    let with_id = |int| {
        let at = positions.borrow_mut().next();
        (operation.inputs[at.expect("one for each index")].id, int)
    };
    let indexed = kernel.clone().map(&|float| float.shape().dims(), &with_id);
    for ((id, int), rule) in indexed.index_rules() {
        if PASSED.with_borrow(|passed| passed.contains(&(*id, rule))) {
            continue;
        }
        let data = read_sync(B::int_into_data(int.clone())).expect("the indices can be read");
        let words: Vec<u32> = data.iter().collect();
        assert!(rule.holds(&words), "{name} received indices that are not {rule}");
        PASSED.with_borrow_mut(|passed| {
            if passed.len() == REMEMBERED {
                passed.clear();
            }
            passed.insert((*id, rule));
        });
    }
}
