//! Loaders and tasks for burn-train, whose own learner runs the loop.

mod adam;
mod error;
mod gradients;
mod history;
mod layerwise;
pub mod loss;
mod metrics;
mod no_log;
mod precision;
mod renderer;
mod step;
mod step_output;
mod tally;
mod task;

pub use adam::{FusedAdam, FusedAdamConfig};
/// The burn-train that these tasks are built on. Burn's `train` feature brings in system metrics
/// that do not compile against every version of their dependencies; this needs none.
pub use burn_train;
pub use error::{Divergence, TaskError};
pub use history::{Epoch, Run, Stop};
pub use layerwise::Layerwise;
pub use metrics::{PeakMemoryMetric, StepTimeMetric};
pub use no_log::NoLog;
pub use precision::MixedPrecision;
pub use renderer::ProgressRenderer;
pub use step::Supervised;
pub use step_output::StepOutput;
pub use task::{GraphGoal, GraphTask, LinkGoal, LinkTask, NodeGoal, NodeTask, Predictions, Task};

#[doc(no_inline)]
pub use crate::{
    batch::{Batch, GraphModel, LinkModel, Loader, Outputs, Rows},
    predict::TargetScale,
};
