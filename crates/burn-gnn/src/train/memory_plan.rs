//! The choices that keep training within a memory limit.

use std::{fmt, sync::Arc};

use burn::{data::dataloader::DataLoader, prelude::*};
use burn_train::TrainStep;

use super::{Batch, GraphModel, Loader, Supervised, TaskError};
use crate::{
    batch::{
        cost::{Cost, optimizer_bytes},
        of_seeds,
    },
    data::Split,
    memory::{MemoryError, MemoryEstimate, Savings, bytes_in_use, mib},
};

/// The chunks of a message function may take one part in this many of the free memory.
const SHARES_FOR_CHUNKS: u64 = 8;
const LEAST_CHUNK_BYTES: u64 = 1 << 20;
/// Recomputation costs a second forward pass, so it is used only if a step then takes at most this share of its memory.
const WORTH_RECOMPUTING: f64 = 0.9;

/// What was chosen in order to keep a [memory limit](super::Task::with_memory_limit).
#[derive(Debug, Clone, PartialEq)]
#[non_exhaustive]
pub struct MemoryPlan {
    /// The limit in bytes.
    pub limit: u64,
    /// The estimate for a step on the largest mini-batch, without recomputation and in one part.
    pub unlimited: MemoryEstimate,
    /// Whether the limit allowed only trials so small that `unlimited` may be far too high. A task's `estimate_memory`
    /// has no such limit.
    pub is_upper_bound: bool,
    /// The most bytes that the chunks of a message function may take, unless it sets a budget of its own.
    pub chunk_bytes: usize,
    /// Whether every [`Stack`](crate::nn::Stack) in the model recomputes its layers in the backward pass.
    pub recomputes: bool,
    /// The most nodes and the most edges that a step processes at once, or `None` when training on the whole graph.
    pub capacity: Option<[usize; 2]>,
    /// The number of parts in which a typical mini-batch is processed.
    pub parts: usize,
}

impl MemoryPlan {
    pub(super) fn savings(&self) -> Savings {
        Savings { recomputes: self.recomputes, chunk_bytes: Some(self.chunk_bytes) }
    }
}

impl fmt::Display for MemoryPlan {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(
            f,
            "The memory limit is {:.1} MiB. Without it, training would take {}{}.",
            mib(self.limit),
            if self.is_upper_bound { "at most about " } else { "" },
            self.unlimited
        )?;
        if self.recomputes {
            f.write_str(" Layers are recomputed in the backward pass.")?;
        }
        if self.parts > 1 {
            write!(f, " A typical mini-batch is processed in {} parts.", self.parts)?;
        }
        match self.capacity {
            Some([nodes, edges]) => write!(
                f,
                " A mini-batch of more than {nodes} nodes or {edges} edges is divided, and the gradients of its parts \
                 are accumulated. A batch norm then sees one part at a time."
            ),
            None => Ok(()),
        }
    }
}

/// A model and its loaders, fitted to a memory limit by [`Supervised::with_memory_limit`].
///
/// Use the loaders only with this model, on one device. A mini-batch that is too large arrives as its first part, and
/// the model's step samples the other parts.
#[non_exhaustive]
pub struct Limited<M> {
    /// The model to give to burn-train's `Learner`.
    pub model: Supervised<M>,
    /// The training loader.
    pub train: Arc<dyn DataLoader<Batch>>,
    /// The validation loader.
    pub valid: Arc<dyn DataLoader<Batch>>,
    /// What was chosen. Its `Display` describes the choices in a few sentences.
    pub plan: MemoryPlan,
}

impl<M: GraphModel> Supervised<M> {
    /// Fits the model and its loaders to a memory limit in bytes, for a `SupervisedTraining` that you set up yourself.
    ///
    /// It takes the same measures as [`Task::with_memory_limit`](super::Task::with_memory_limit), and has the same
    /// requirements. Set the loss and the precision first, because the model is measured with them.
    pub fn with_memory_limit(mut self, bytes: u64, train: Loader, valid: Loader) -> Result<Limited<M>, TaskError> {
        let [train, valid] = [train, valid].map(|loader| loader.with_memory_limit(Some(bytes)));
        let validate = || Ok(valid.fit_inference(&self.model().valid(), of_seeds)?);
        let plan = self.plan_memory(bytes, train.device(), &train, validate)?;
        self.recipe.savings = plan.savings();
        Ok(Limited { model: self, train: Arc::new(train), valid: Arc::new(valid), plan })
    }

    /// Chooses the savings, and fits `train` to the limit. `validate` fits the validation loader.
    pub(super) fn plan_memory(
        &self,
        limit: u64,
        device: &Device,
        train: &Loader,
        validate: impl FnOnce() -> Result<(), TaskError>,
    ) -> Result<MemoryPlan, TaskError> {
        // A validation that does not fit must be refused now, and not after the first epoch. It also sorts edges that
        // stay in memory, so it comes before the training step is measured.
        let refusal = match validate() {
            Err(error) if needed_bytes(&error).is_none() => return Err(error),
            validated => validated.err(),
        };
        let optimizer = optimizer_bytes(self);
        let chunk_bytes = (limit.saturating_sub(bytes_in_use() + optimizer) / SHARES_FOR_CHUNKS).max(LEAST_CHUNK_BYTES);
        let mut savings = Savings { recomputes: false, chunk_bytes: Some(chunk_bytes as usize) };
        let mut cost = self.measure(device, train, savings)?;
        let (unlimited, is_upper_bound) = (cost.estimate(optimizer, 0), cost.is_upper_bound);
        if !cost.fits(limit, optimizer) {
            let recomputed = self.measure(device, train, Savings { recomputes: true, ..savings })?;
            let saves = recomputed.estimate(optimizer, 0).step as f64 <= WORTH_RECOMPUTING * unlimited.step as f64;
            // Unlike dividing a mini-batch, recomputation never changes the results, so it comes first.
            if saves || recomputed.fits(limit, optimizer) {
                (cost, savings.recomputes) = (recomputed, true);
            }
        }
        let division = match (train.fit(&cost, optimizer).map_err(TaskError::from), refusal) {
            (fitted, None) => fitted?,
            // Report the greater need, so that raising the limit to it is enough for both.
            (Err(error), Some(refusal)) if needed_bytes(&error) > needed_bytes(&refusal) => return Err(error),
            (_, Some(refusal)) => return Err(refusal),
        };
        Ok(MemoryPlan {
            limit,
            unlimited,
            is_upper_bound,
            chunk_bytes: chunk_bytes as usize,
            recomputes: savings.recomputes,
            capacity: division.map(|division| [division.capacity.nodes, division.capacity.edges]),
            parts: division.map_or(1, |division| train.typical_size().div_ceil(division.items)),
        })
    }

    /// Measures the memory of a training step with these savings.
    pub(super) fn measure(&self, device: &Device, train: &Loader, savings: Savings) -> Result<Cost, TaskError> {
        if train.batch_size() == 0 {
            return Err(TaskError::EmptySplit(Split::Train));
        }
        Ok(train.measure(device, &|batch| {
            // The copy has its own running statistics and queued gradients, so a trial leaves the model as it was.
            let mut copy = self.valid().train().fork(device);
            copy.recipe.savings = savings;
            TrainStep::step(&copy, batch);
            Ok(())
        })?)
    }
}

/// The peak that a refused run needs, or `None` for any other error.
fn needed_bytes(error: &TaskError) -> Option<u64> {
    match error {
        TaskError::Memory(MemoryError::OverLimit { needed, .. }) => Some(needed.peak()),
        _ => None,
    }
}
