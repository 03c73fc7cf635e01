//! Trains a graph neural network to classify whole graphs, such as molecules.
//!
//! ```sh
//! cargo run --release --example graph_classification -- --data path/to/MUTAG
//! ```
//!
//! This is `burn-gnn train --task graphs`, except that it writes only the files that its flags name. The models and
//! their training are in `crates/burn-gnn-cli/src/graphs`.

use std::process::ExitCode;

use burn_gnn::memory::TensorAllocator;
use burn_gnn_cli::Task;

/// This allocator is optional. It avoids the page faults that newly allocated tensors cause in each step.
#[global_allocator]
static ALLOCATOR: TensorAllocator = TensorAllocator::new();

fn main() -> ExitCode {
    Task::Graphs.run_as_example()
}
