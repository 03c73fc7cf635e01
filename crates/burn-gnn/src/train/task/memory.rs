//! A task's memory estimate, and the choices that keep a task within a memory limit.

use std::{
    fmt,
    io::{self, Write},
    sync::Arc,
};

use burn::tensor::StreamId;
use burn_train::TrainStep;

use super::{Settings, Task, objective::Objective, plan::Evaluate};
use crate::{
    batch::cost::{Cost, optimizer_bytes},
    data::{Labels, Split},
    memory::{MemoryError, MemoryEstimate, Savings, bytes_in_use, mib},
    train::{GraphModel, Loader, Supervised, TaskError, loss, step::Recipe},
};

/// The chunks of a message function may take one part in this many of the free memory.
const SHARES_FOR_CHUNKS: u64 = 8;
const LEAST_CHUNK_BYTES: u64 = 1 << 20;
/// Recomputation costs a second forward pass, so it is used only if a step then takes at most this share of its memory.
const WORTH_RECOMPUTING: f64 = 0.9;

/// What a task chose in order to keep its [memory limit](Task::with_memory_limit).
#[derive(Debug, Clone, PartialEq)]
#[non_exhaustive]
pub struct MemoryPlan {
    /// The limit in bytes.
    pub limit: u64,
    /// The estimate for a step on a typical mini-batch, without recomputation and in one part.
    pub unlimited: MemoryEstimate,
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
            "The memory limit is {:.1} MiB. Without it, training would take {}.",
            mib(self.limit),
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

impl<G> Task<G> {
    /// Keeps the memory of the process within this many bytes while the task trains, evaluates and predicts.
    ///
    /// Before the first step, the task measures the model on scaled-down mini-batches. If a step would not fit, the
    /// task recomputes the layers of a [`Stack`](crate::nn::Stack) in the backward pass, or processes each mini-batch in
    /// parts and accumulates their gradients. If the neighbourhood of a single seed is too large, its fan-outs are
    /// lowered, with a warning. If nothing helps, the task returns [an error](MemoryError::OverLimit) that says how much
    /// memory is needed. A [`Run`](crate::train::Run) records the choices.
    ///
    /// This needs a single CPU device, and [`TensorAllocator`](crate::memory::TensorAllocator) or
    /// [`CountingAllocator`](crate::memory::CountingAllocator) as the global allocator. Mini-batches are then sampled
    /// on the training thread.
    #[must_use]
    pub fn with_memory_limit(mut self, bytes: u64) -> Self {
        self.settings.memory_limit = Some(bytes);
        self
    }
}

impl Settings {
    /// The estimate for training without a limit.
    pub(super) fn estimate_memory<M: GraphModel>(&self, model: &M, train: Loader) -> Result<MemoryEstimate, TaskError> {
        let (model, train) = (self.for_evaluation(model), train.with_memory_limit(None));
        // Chunks that are kept only in the smaller trials would hide the growth.
        let cost =
            self.measure_training(&model, &train, Savings { recomputes: false, chunk_bytes: Some(usize::MAX) })?;
        Ok(cost.estimate(optimizer_bytes(&model), train.most_waiting()))
    }

    /// Fits training and validation to the memory limit, if there is one. `model` must be in evaluation mode.
    pub(super) fn plan_memory<M: GraphModel>(
        &self,
        model: &M,
        (train, labels): (&Loader, Option<&Labels>),
        evaluate: Option<&Evaluate<M>>,
    ) -> Result<Option<MemoryPlan>, TaskError> {
        let Some(limit) = self.memory_limit else { return Ok(None) };
        // A validation that does not fit must be refused now, and not after the first epoch. It also sorts edges that
        // stay in memory, so it comes before the training step is measured.
        let objective = Objective::new(self, labels)?;
        let refusal = match evaluate.map(|evaluate| evaluate(model, &objective)) {
            Some(Err(error)) if needed_bytes(&error).is_none() => return Err(error),
            validated => validated.and_then(Result::err),
        };
        let optimizer = optimizer_bytes(model);
        let chunk_bytes = (limit.saturating_sub(bytes_in_use() + optimizer) / SHARES_FOR_CHUNKS).max(LEAST_CHUNK_BYTES);
        let mut savings = Savings { recomputes: false, chunk_bytes: Some(chunk_bytes as usize) };
        let mut cost = self.measure_training(model, train, savings)?;
        let unlimited = cost.estimate(optimizer, 0);
        if !cost.fits(limit, optimizer) {
            let recomputed = self.measure_training(model, train, Savings { recomputes: true, ..savings })?;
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
        let plan = MemoryPlan {
            limit,
            unlimited,
            chunk_bytes: chunk_bytes as usize,
            recomputes: savings.recomputes,
            capacity: division.map(|division| [division.capacity.nodes, division.capacity.edges]),
            parts: division.map_or(1, |division| train.typical_size().div_ceil(division.items)),
        };
        if self.shows_progress || plan.parts > 1 {
            // A closed pipe is no reason to end a run.
            _ = writeln!(io::stderr(), "{plan}");
        }
        Ok(Some(plan))
    }

    fn measure_training<M: GraphModel>(&self, model: &M, train: &Loader, savings: Savings) -> Result<Cost, TaskError> {
        if !self.other_devices.is_empty() {
            return Err(MemoryError::UnsupportedDevice.into());
        }
        if train.batch_size() == 0 {
            return Err(TaskError::EmptySplit(Split::Train));
        }
        let recipe = Recipe {
            loss: self.loss.clone().unwrap_or_else(|| Arc::new(loss::standard)),
            class_weights: Vec::new(),
            precision: self.precision.clone(),
            batches: None,
            stream: StreamId::current(),
            steps: None,
            savings,
        };
        Ok(train.measure(&self.device, &|batch| {
            // The copy has its own running statistics and queued gradients, so a trial leaves the model as it was.
            let copy = model.valid().train().fork(&self.device);
            TrainStep::step(&Supervised::validated(copy, recipe.clone(), ()), batch);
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
