//! What a server checks before it runs a kernel, since a client's checks may not have run.

use std::{cell::RefCell, collections::HashSet};

use burn::{
    backend::{Backend, TensorMetadata},
    tensor::DType,
};
use burn_ir::{CustomOpIr, TensorId};
use burn_std::reader::read_sync;

use crate::{
    description::{Plan, outputs_of},
    spec::{IndexRule, Kernel, Written},
    storage::{Output, working_dtype},
};

/// Bounds what a stream of batches leaves behind.
const REMEMBERED: usize = 1 << 12;

thread_local! {
    /// Spares a graph that is used again its check, which on a GPU is a read-back. Ids are a
    /// session's own, and so is its thread.
    static PASSED: RefCell<HashSet<(TensorId, IndexRule)>> = RefCell::default();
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
    let written = shapes.outputs();
    assert!(
        written.iter().map(|output| &output.shape).eq(&declared) && !declared[0].contains(&0),
        "{name} cannot write the shapes {declared:?}"
    );

    let given = RefCell::new(Vec::new());
    let note = |float: B::FloatTensorPrimitive| {
        given.borrow_mut().push(float.dtype());
        float.dtype()
    };
    let (stored, needed) = kernel.clone().map(&note, &drop).storage(&written);
    let is_writable = |(output, written): (&Output, &Written)| {
        output.dtype == working_dtype(stored) || (output.dtype == stored && !written.is_wide)
    };
    assert!(
        *given.borrow() == needed && outputs.iter().zip(&written).all(is_writable),
        "{name} cannot run on the dtypes {:?}",
        given.borrow()
    );

    let (positions, ints) = (RefCell::new(Vec::new()), RefCell::new(Vec::new()));
    plan.map(&drop, &|at| positions.borrow_mut().push(at));
    let numbered = kernel.clone().map(&|float| float.shape().dims(), &|int| {
        ints.borrow_mut().push(int);
        ints.borrow().len() - 1
    });
    let (positions, ints) = (positions.into_inner(), ints.into_inner());
    for (number, rule) in numbered.index_rules() {
        let (id, int) = (operation.inputs[positions[number]].id, &ints[number]);
        if PASSED.with_borrow(|passed| passed.contains(&(id, rule))) {
            continue;
        }
        let data = read_sync(B::int_into_data(int.clone())).expect("the indices can be read");
        let words: Vec<u32> = data.iter().collect();
        assert!(rule.holds(&words), "{name} received indices that are not {rule}");
        PASSED.with_borrow_mut(|passed| {
            if passed.len() == REMEMBERED {
                passed.clear();
            }
            passed.insert((id, rule));
        });
    }
}
