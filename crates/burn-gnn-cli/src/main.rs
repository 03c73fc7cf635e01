//! The `burn-gnn` command.

use std::process::ExitCode;

use burn_gnn::memory::TensorAllocator;

/// A memory limit needs this allocator, and it also spares the page faults of newly allocated tensors.
#[global_allocator]
static ALLOCATOR: TensorAllocator = TensorAllocator::new();

fn main() -> ExitCode {
    burn_gnn_cli::exit_code(burn_gnn_cli::run_command())
}
