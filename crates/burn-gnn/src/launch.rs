//! Kernel launches. After each one, the thread's memory tracker takes a sample, if there is a tracker.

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
