//! A task's memory estimate and memory limit.

use std::io::{self, Write};

use super::{Settings, Task, objective::Objective, plan::Evaluate};
use crate::{
    batch::cost::optimizer_bytes,
    data::Labels,
    memory::{MemoryError, MemoryEstimate, Savings},
    train::{GraphModel, Loader, MemoryPlan, Supervised, TaskError},
};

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
        let (model, train) = (self.for_trials(self.for_evaluation(model))?, as_trained(&train).with_memory_limit(None));
        // Chunks that are kept only in the smaller trials would hide the growth.
        let cost = model.measure(&self.device, &train, Savings { recomputes: false, chunk_bytes: Some(usize::MAX) })?;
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
        let objective = Objective::new(self, labels)?;
        let validate = || evaluate.map_or(Ok(()), |evaluate| evaluate(model, &objective).map(drop));
        let plan = self
            .for_trials(model.clone())?
            .plan_memory(limit, &self.device, &as_trained(train), validate)?;
        if self.shows_progress || plan.parts > 1 {
            // A closed pipe is no reason to end a run.
            _ = writeln!(io::stderr(), "{plan}");
        }
        Ok(Some(plan))
    }

    /// Wraps the model with the settings that affect the memory of a step.
    fn for_trials<M: GraphModel>(&self, model: M) -> Result<Supervised<M>, MemoryError> {
        if !self.other_devices.is_empty() {
            return Err(MemoryError::UnsupportedDevice);
        }
        let mut model = Supervised::new(model);
        model.recipe.precision = self.precision.clone();
        model.recipe.force_loss = self.force_loss;
        if let Some(loss) = &self.loss {
            model.recipe.loss = loss.clone();
        }
        Ok(model)
    }
}

/// The loader with the mini-batches that training will get. It shares its memory limit with `train`.
fn as_trained(train: &Loader) -> Loader {
    train.clone().with_shuffle(true)
}
