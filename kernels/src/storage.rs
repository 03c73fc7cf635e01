//! Which dtype each operand and output of a kernel has.
//!
//! Kernels compute in f32 or f64. They read and write half precision as it is stored, provided
//! that all their matrices agree on it. Otherwise those are widened first.

use std::cell::RefCell;

use burn::tensor::DType;

use crate::spec::{Dims, Kernel, Role, Written};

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

impl<I> Kernel<DType, I> {
    /// The dtype of the kernel's matrices, and the one to give each float operand in, in the order of `map`.
    pub(crate) fn storage(self, outputs: &[Written]) -> (DType, Vec<DType>) {
        let (lead, working) = (*self.lead(), working_dtype(*self.lead()));
        let operands = RefCell::new(Vec::new());
        self.map_with_roles(&|dtype, role| operands.borrow_mut().push((dtype, role)), &drop);
        let operands = operands.into_inner();
        let agree = operands.iter().all(|&(dtype, role)| role != Role::Matrix || dtype == lead);
        let reads_half = agree && matches!(lead, DType::F16 | DType::BF16) && !outputs[0].is_wide;
        let stored = if reads_half { lead } else { working };
        let given = |(dtype, role)| if role != Role::Wide && dtype == stored { stored } else { working };
        (stored, operands.into_iter().map(given).collect())
    }
}
