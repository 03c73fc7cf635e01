//! Training and evaluation: tasks, losses and an optimiser, built on burn-train, whose learner runs the loop.

mod adam;
mod error;
mod forces;
mod gradients;
mod history;
mod layerwise;
pub mod loss;
mod memory_plan;
mod metrics;
mod no_log;
mod precision;
mod probe;
mod renderer;
mod step;
mod step_output;
mod tally;
mod task;

pub use adam::{FusedAdam, FusedAdamConfig};
/// The version of burn-train that the tasks are built on.
///
/// Use this re-export instead of Burn's `train` feature. That feature turns on system metrics, which do not compile
/// against every version of their dependencies, and which burn-gnn does not need.
pub use burn_train;
pub use error::{Divergence, TaskError};
pub use forces::loss::ForceLoss;
pub use history::{Epoch, Run, Stop};
pub use layerwise::Layerwise;
pub use memory_plan::{Limited, MemoryPlan};
pub use metrics::{PeakMemoryMetric, StepTimeMetric};
pub use no_log::NoLog;
pub use precision::MixedPrecision;
pub use probe::linear_probe;
pub use renderer::ProgressRenderer;
pub use step::Supervised;
pub use step_output::StepOutput;
pub use task::{
    EmbeddingGoal, EmbeddingTask, ForceGoal, ForceTask, GraphGoal, GraphTask, LinkGoal, LinkTask, NodeGoal, NodeTask,
    Predictions, Task,
};

#[doc(no_inline)]
pub use crate::{
    batch::{Batch, GraphModel, LinkModel, Loader, Outputs, Rows},
    predict::TargetScale,
};
