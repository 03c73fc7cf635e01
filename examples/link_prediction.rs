//! Trains a GNN encoder and a link decoder to rank the missing links of a graph or a knowledge graph.
//!
//! ```sh
//! cargo run --release --example link_prediction -- --data path/to/FB15k-237
//! ```
//!
//! This is `burn-gnn train --task links`, except that it writes only the files that its flags name. The models and
//! their training are in `crates/burn-gnn-cli/src/links`.

use std::process::ExitCode;

use burn_gnn::memory::TensorAllocator;
use burn_gnn_cli::Task;

/// This allocator is optional. It avoids the page faults that newly allocated tensors cause in each step.
#[global_allocator]
static ALLOCATOR: TensorAllocator = TensorAllocator::new();

fn main() -> ExitCode {
    Task::Links.run_as_example()
}
