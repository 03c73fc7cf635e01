//! Code that the examples share: their common flags, training under a memory tracker, and the printing of results.

mod device;
mod limit;
mod outcome;
mod own_step;
mod reading;
mod report;
mod run;
mod scenario;
mod table_flags;

pub use device::DeviceName;
pub use limit::LimitFlag;
pub use outcome::Outcome;
pub use own_step::{Objective, OwnStep, Random, fresh_batches};
pub use reading::read_for_training;
pub use report::Report;
pub use run::{Failure, Run, exit_code, expect_separate_files, parse_fanout};
pub use scenario::{Scenario, ScenarioFlags, Training};
pub use table_flags::{NodeFlags, TableFlags};
