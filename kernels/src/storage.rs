//! Which dtype each operand and output of a kernel has.
//!
//! Kernels compute in f32 or f64. They read and write half precision as it is stored, provided
//! that all their matrices agree on it. Otherwise those are widened first.

use burn::tensor::DType;

use crate::spec::{Dims, Kernel};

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
        let agree = operands.iter().all(|&(dtype, role)| role != Role::Matrix || dtype == lead);
        let stored = if agree && matches!(lead, DType::F16 | DType::BF16) { lead } else { working };
        let given = |(dtype, role)| {
            if role != Role::Wide && dtype == stored { stored } else { working }
        };
        (stored, operands.into_iter().map(given).collect())
    }
}

impl<I> Kernel<(DType, Role), I> {
    fn assign_roles(&mut self) {
        fn assign<'a>(role: Role, operands: impl IntoIterator<Item = &'a mut (DType, Role)>) {
            operands.into_iter().for_each(|operand| operand.1 = role);
        }
        match self {
            Self::Aggregate(kernel) => {
                assign(Role::Weights, &mut kernel.messages.weights);
                let scales = kernel.scales.as_mut().map(|scales| &mut scales.values);
                assign(Role::Wide, scales);
                assign(Role::Wide, &mut kernel.epilogue.bias);
            }
            Self::TieShares(kernel) => assign(Role::Weights, &mut kernel.messages.weights),
            Self::ExtremeBackward(kernel) => assign(Role::Weights, &mut kernel.messages.weights),
            Self::EdgeDot(kernel) => assign(Role::Weights, &mut kernel.messages.weights),
            Self::SharedBackward(kernel) => {
                assign(Role::Weights, &mut kernel.by_source.weights);
                assign(Role::Weights, &mut kernel.by_target.weights);
            }
            Self::GatedSum(kernel) => assign(Role::Weights, &mut kernel.gated.weights),
            Self::GatedEdges(kernel) => assign(Role::Weights, &mut kernel.gated.weights),
            Self::Finish(kernel) => assign(Role::Wide, &mut kernel.epilogue.bias),
            Self::Dense(kernel) => assign(Role::Wide, &mut kernel.epilogue.bias),
            Self::AttendBackward(kernel) => assign(Role::Wide, [&mut kernel.statistics]),
            Self::ScaledAdd(kernel) => assign(Role::Wide, &mut kernel.factors),
            Self::BatchNorm(kernel) => {
                assign(Role::Wide, [&mut kernel.gamma]);
                assign(Role::Wide, &mut kernel.running);
                assign(Role::Wide, &mut kernel.epilogue.bias);
            }
            Self::BatchNormBackward(kernel) => {
                assign(Role::Wide, [&mut kernel.gamma, &mut kernel.statistics]);
            }
            Self::AddRows(kernel) => assert!(
                kernel.messages.is_none() || kernel.total.0 == working_dtype(kernel.total.0),
                "sums of messages are added to a wide total"
            ),
            Self::Adam(kernel) => {
                assert!(kernel.parameter.0 == working_dtype(kernel.parameter.0), "Adam steps a wide parameter")
            }
            Self::Gather(_)
            | Self::Softmax(_)
            | Self::FinishBackward(_)
            | Self::Gram(_)
            | Self::Attend(_)
            | Self::SegmentDense(_)
            | Self::SegmentGram(_)
            | Self::HeadDots(_)
            | Self::HeadDotsBackward(_) => {}
        }
    }
}

impl<F, I> Kernel<F, I> {
    /// Whether an output holds statistics or sums over all rows, which are never narrowed.
    pub(crate) fn is_always_wide(&self, output: usize) -> bool {
        output > 0
            && matches!(
                self,
                Self::Attend(_) | Self::BatchNorm(_) | Self::BatchNormBackward(_) | Self::HeadDotsBackward(_)
            )
    }
}
