//! Detects the format of a data set's file or folder, and prints a summary of its contents.
//!
//! ```sh
//! cargo run --release --example inspect -- path/to/edges.csv
//! ```
//!
//! This is `burn-gnn inspect`.

use std::process::ExitCode;

use burn_gnn_cli::{Inspect, exit_code};
use clap::Parser;

fn main() -> ExitCode {
    exit_code(Inspect::parse().run())
}
