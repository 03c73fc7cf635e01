//! Which dtype each operand and output of a kernel has.
//!
//! Kernels compute in f32 or f64. They read and write half precision as it is stored, provided
//! that all their matrices agree on it. Otherwise those are widened first.

use burn::tensor::DType;

use crate::spec::{AddRows, Dims, Kernel};

/// The type in which kernels compute on tensors of `dtype`.
pub fn working_dtype(dtype: DType) -> DType {
    match dtype {
        DType::F64 => DType::F64,
        DType::F32 | DType::Flex32 | DType::F16 | DType::BF16 => DType::F32,
        other => panic!("burn-gnn computes on floats, not {other:?}; dequantize the tensor first"),
    }
}

/// What a kernel is to write.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Output {
    pub shape: Dims,
    /// That of the kernel's main input, or the working one.
    pub dtype: DType,
}

#[derive(Clone, Copy, PartialEq)]
enum Role {
    /// Has the dtype of the main input.
    Matrix,
    /// Has that or the working dtype.
    Weights,
    /// Has the working dtype.
    Wide,
}

impl<I: Clone> Kernel<DType, I> {
    /// The dtype of the kernel's matrices, and the one to give each float operand in, in the order of `map`.
    pub(crate) fn storage(self) -> (DType, Vec<DType>) {
        let (lead, working) = (*self.lead(), working_dtype(*self.lead()));
        let mut kernel = self.map(&|dtype| (dtype, Role::Matrix), &|int| int);
        kernel.assign_roles();
        let operands = std::cell::RefCell::new(Vec::new());
        kernel.map(&|operand| operands.borrow_mut().push(operand), &drop);
        let operands = operands.into_inner();
        let agree = operands
            .iter()
            .all(|&(dtype, role)| role != Role::Matrix || dtype == lead);
        let stored = if agree && matches!(lead, DType::F16 | DType::BF16) {
            lead
        } else {
            working
        };
        let given = |(dtype, role)| {
            if role != Role::Wide && dtype == stored {
                stored
            } else {
                working
            }
        };
        (stored, operands.into_iter().map(given).collect())
    }
}

impl<I> Kernel<(DType, Role), I> {
    fn assign_roles(&mut self) {
        let (weights, wide) = match self {
            Self::Aggregate(kernel) => (
                kernel.messages.weights.as_mut(),
                [
                    kernel.scales.as_mut().map(|scales| &mut scales.values),
                    kernel.epilogue.bias.as_mut(),
                ],
            ),
            Self::TieShares(kernel) => (kernel.messages.weights.as_mut(), [None, None]),
            Self::ExtremeBackward(kernel) => (kernel.messages.weights.as_mut(), [None, None]),
            Self::EdgeDot(kernel) => (kernel.messages.weights.as_mut(), [None, None]),
            Self::SharedBackward(kernel) => {
                kernel
                    .by_source
                    .weights
                    .iter_mut()
                    .for_each(|weights| weights.1 = Role::Weights);
                (kernel.by_target.weights.as_mut(), [None, None])
            }
            Self::GatedSum(kernel) => (kernel.gated.weights.as_mut(), [None, None]),
            Self::GatedEdges(kernel) => (kernel.gated.weights.as_mut(), [None, None]),
            Self::Finish(kernel) => (None, [kernel.epilogue.bias.as_mut(), None]),
            Self::Dense(kernel) => (None, [kernel.epilogue.bias.as_mut(), None]),
            Self::AttendBackward(kernel) => (None, [Some(&mut kernel.statistics), None]),
            Self::AddRows(AddRows {
                total,
                messages: Some(_),
                ..
            }) => {
                assert!(
                    total.0 == working_dtype(total.0),
                    "sums of messages are added to a wide total"
                );
                (None, [None, None])
            }
            _ => (None, [None, None]),
        };
        weights
            .into_iter()
            .for_each(|weights| weights.1 = Role::Weights);
        wide.into_iter()
            .flatten()
            .for_each(|operand| operand.1 = Role::Wide);
    }
}

impl<F, I> Kernel<F, I> {
    /// The output that holds a softmax's statistics, which are never narrowed.
    pub(crate) fn statistics(&self) -> Option<usize> {
        matches!(self, Self::Attend(_)).then_some(1)
    }
}
