//! Trains a two-layer graph neural network to classify the nodes of a graph.
//!
//! ```sh
//! cargo run --release --example node_classification -- --data path/to/cora
//! cargo run --release --example node_classification -- \
//!     --edges edges.csv --nodes nodes.csv --label topic --save model.bpk
//! cargo run --release --example node_classification -- \
//!     --edges new_edges.csv --nodes new_nodes.csv --load model.bpk --predictions topics.csv
//! ```
//!
//! This is `burn-gnn train --task nodes`, except that it writes only the files that its flags name. The models and
//! their training are in `crates/burn-gnn-cli/src/nodes`.

use std::process::ExitCode;

use burn_gnn::memory::TensorAllocator;
use burn_gnn_cli::Task;

/// This allocator is optional. It avoids the page faults that newly allocated tensors cause in each step.
#[global_allocator]
static ALLOCATOR: TensorAllocator = TensorAllocator::new();

fn main() -> ExitCode {
    Task::Nodes.run_as_example()
}
