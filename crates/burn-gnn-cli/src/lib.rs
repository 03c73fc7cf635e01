//! The code of the `burn-gnn` command, which the examples of burn-gnn call too. This API may change in any release.

mod baseline;
mod command;
mod curve;
mod device;
mod graphs;
mod inspect;
mod layer;
mod limit;
mod links;
mod nodes;
mod options;
mod outputs;
mod reading;
mod report;
mod run;
mod schema_file;
mod table_flags;
mod tables;
mod task;
mod task_flags;

use std::{error::Error, process::ExitCode};

pub use command::run_command;
pub use device::DeviceName;
pub use inspect::Inspect;
pub use limit::LimitFlag;
pub use outputs::expect_separate_files;
pub use report::Report;
pub use run::parse_fanout;
pub use task::Task;

/// Any error that ends a run.
pub type Failure = Box<dyn Error>;

/// Converts a result to the process's exit code, and prints the error if there is one.
pub fn exit_code(result: Result<(), Failure>) -> ExitCode {
    if let Err(error) = result {
        eprintln!("error: {error}");
        return ExitCode::FAILURE;
    }
    ExitCode::SUCCESS
}
