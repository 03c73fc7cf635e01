//! Code that the examples share: training under a memory tracker, and the flags and reports of the `burn-gnn` command.

mod outcome;
mod own_step;
mod scenario;

pub use burn_gnn_cli::{DeviceName, Failure, LimitFlag, Report, exit_code, expect_separate_files, parse_fanout};
pub use outcome::Outcome;
pub use own_step::{Objective, OwnStep, Random, fresh_batches};
pub use scenario::{Scenario, ScenarioFlags, Training};
