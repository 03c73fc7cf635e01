//! Launching kernels, with a reading of memory after each for the thread's tracker.

use burn::prelude::*;
use burn_gnn_kernels::spec::Kernel;

use crate::memory::sampled;

type Operands = Kernel<Tensor<2>, Tensor<1, Int>>;

pub(crate) fn run(kernel: impl Into<Operands>) -> Tensor<2> {
    sampled(burn_gnn_kernels::run(kernel))
}

pub(crate) fn run_wide(kernel: impl Into<Operands>) -> Tensor<2> {
    sampled(burn_gnn_kernels::run_wide(kernel))
}

pub(crate) fn run_all(kernel: impl Into<Operands>) -> Vec<Tensor<2>> {
    sampled(burn_gnn_kernels::run_all(kernel))
}
