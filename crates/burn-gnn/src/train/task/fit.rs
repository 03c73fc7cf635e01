//! Sets up and runs burn-train's learner, and returns the best model.

use std::{
    io,
    io::Write,
    sync::{Arc, Mutex},
};

use burn::{
    optim::{ModuleOptimizer, lr_scheduler::module_lr_scheduler::ModuleLrScheduler},
    prelude::*,
    tensor::{DType, Distribution, StreamId},
};
use burn_train::{Learner, SupervisedTraining, metric::LossMetric};

use super::{
    Settings,
    checkpoints::{Checkpoints, EveryEpoch, PARTS, Part, Start},
    identity,
    objective::Objective,
    plan::Plan,
    score::{OncePerEpoch, ScoreMetric},
    standing::{Course, Standing},
    validation::{EndOfEpoch, Validation},
};
use crate::{
    batch::download,
    data::Split,
    memory::{Tracker, phase},
    message::noting_recomputation,
    train::{
        Batch, GraphModel, NoLog, PeakMemoryMetric, ProgressRenderer, Run, StepTimeMetric, Stop, Supervised, TaskError,
        loss, step::Recipe, tally::LossTally,
    },
};

impl<M: GraphModel + 'static> Plan<'_, M> {
    /// Trains `model`, which must be given in evaluation mode.
    pub fn run(
        mut self,
        settings: &Settings,
        model: M,
        optimizer: ModuleOptimizer,
        rates: ModuleLrScheduler,
    ) -> Result<Run<M>, TaskError> {
        if let Some(precision) = &settings.precision {
            settings.devices().iter().try_for_each(|device| precision.check(device))?;
        }
        if settings.plateau.is_some() && self.evaluate.is_none() {
            return Err(TaskError::EmptySplit(Split::Valid));
        }
        let (batch, recomputes) = noting_recomputation(|| self.try_out(settings, &model));
        let batch = batch?;
        let objective =
            Objective::for_model(settings, (Split::Train, self.labels.as_ref()), (&model, self.forward), || {
                Ok(self.train.clone())
            })?;
        let course = Course {
            dropout_seed: draw_seed(&settings.device)?,
            target_scale: objective.scale.clone(),
            plateaus: Vec::new(),
        };
        let open = |folder: &std::path::PathBuf| {
            let identity = identity::of_run(settings, &self, (&model, &batch), (&optimizer, &rates))?;
            Checkpoints::open(folder, identity).map(|opened| Unlocking(opened.into()))
        };
        let folder = settings.checkpoints.as_ref().map(open).transpose()?;
        drop(batch);
        if settings.is_data_parallel {
            settings.check_data_parallel(&model, recomputes)?;
            self.train = self.train.with_equal_steps(settings.devices().len())?;
        }
        let standing = Standing { epoch: 0, metric: self.metric, best: None, history: Vec::new(), course, error: None };
        let mut start = Start { model, optimizer, rates, standing, loss_scale: None };
        if let Some(Unlocking(folder)) = &folder {
            start = folder.resume(settings, start)?;
        }
        let Start { model, optimizer, rates, standing, loss_scale } = start;
        if let Some(precision) = &settings.precision {
            precision.restart(loss_scale);
        }
        let done = standing.epoch;
        let validation = Arc::new(Validation {
            settings: settings.clone(),
            objective: Objective { scale: standing.course.target_scale.clone(), ..objective },
            evaluate: self.evaluate.take(),
            standing: Mutex::new(standing),
            steps: Arc::default(),
            checkpoints: folder.as_ref().map(|folder| folder.0.clone()),
            is_open: Mutex::new(false),
        });
        let is_finished = done >= settings.epochs || validation.has_lost_patience();
        announce_resumption(settings, done, is_finished);
        let last = match is_finished {
            true => model,
            false => self.train(&validation, model, optimizer, rates)?,
        };
        let has_lost_patience = validation.has_lost_patience();
        let mut standing = validation.standing();
        if let Some(error) = standing.take_error() {
            return Err(error);
        }
        let (best_epoch, model) = match standing.best.take() {
            Some(best) => (Some(best.epoch), best.model),
            None => (None, self.try_out(settings, &last).map(|_| last)?),
        };
        Ok(Run {
            model,
            history: std::mem::take(&mut standing.history),
            best_epoch,
            stop: if has_lost_patience && standing.epoch < settings.epochs { Stop::Patience } else { Stop::LastEpoch },
            resumed_from: Some(done).filter(|&done| done > 0),
            memory: self.memory,
        })
    }

    /// Runs burn-train over the epochs that are left, and returns the last model.
    fn train(
        &self,
        validation: &Arc<Validation<M>>,
        model: M,
        optimizer: ModuleOptimizer,
        rates: ModuleLrScheduler,
    ) -> Result<M, TaskError> {
        let settings = &validation.settings;
        let (done, metric) = {
            let standing = validation.standing();
            (standing.epoch, standing.metric)
        };
        let renderer = match settings.shows_progress {
            true => ProgressRenderer::new(),
            false => ProgressRenderer::hidden(),
        };
        let train = self.train.clone().with_shuffle(true).with_epoch(done as u64);
        let mut training = SupervisedTraining::new("", Arc::new(train), Arc::new(OncePerEpoch::default()))
            .with_training_strategy(settings.strategy().into())
            .metric_train_numeric(LossMetric::new())
            .metric_train(LossTally(validation.steps.clone()))
            .with_metric_logger(NoLog)
            .with_application_logger(None)
            .renderer(Box::new(renderer.after(done)))
            .early_stopping(EndOfEpoch(validation.clone()))
            .num_epochs(settings.epochs - done);
        if let Some(tracker) = Tracker::current() {
            training = training
                .metric_train_numeric(PeakMemoryMetric::new(&tracker))
                .metric_train_numeric(StepTimeMetric::new(&tracker));
        }
        if settings.accumulation > 1 {
            training = training.grads_accumulation(settings.accumulation);
        }
        if validation.evaluate.is_some() {
            training = training.metric_valid_numeric(ScoreMetric { metric, latest: None });
        }
        if let Some(checkpoints) = &validation.checkpoints {
            let [model, optimizer, scheduler] =
                PARTS.map(|name| Part { checkpoints: checkpoints.clone(), name, done_before: done });
            training = training
                .with_custom_checkpointers(model, optimizer, scheduler)
                .with_checkpointing_strategy(EveryEpoch);
        }
        let recipe = Recipe {
            loss: validation.objective.loss(),
            force_loss: settings.force_loss,
            class_weights: validation.objective.class_weights.clone(),
            precision: settings.precision.clone(),
            batches: settings.sums_batches().then(Arc::default),
            stream: StreamId::current(),
            steps: Some(validation.steps.clone()),
            savings: self.memory.as_ref().map(|plan| plan.savings()).unwrap_or_default(),
        };
        let model = Supervised::validated(model.train().fork(&settings.device), recipe, validation.clone());
        validation.start_epoch();
        let result = training.launch(Learner::new(model, optimizer, rates));
        match result.error {
            Some(error) => Err(TaskError::Training(error)),
            None => Ok(result.model.into_model()),
        }
    }

    /// Runs one batch without autodiff, so that a model that does not fit the data gives an error instead of a panic.
    fn try_out(&self, settings: &Settings, model: &M) -> Result<Batch, TaskError> {
        let _phase = phase("evaluation");
        let batch = self.train.first_batch().ok_or(TaskError::EmptySplit(Split::Train))??;
        let outputs = (self.forward)(model, &batch)?;
        if settings.loss.is_none() {
            loss::labels_for(&outputs, &batch)?;
        }
        download(outputs)?;
        Ok(batch)
    }
}

struct Unlocking(Arc<Checkpoints>);

impl Drop for Unlocking {
    fn drop(&mut self) {
        self.0.unlock();
    }
}

/// Draws a seed from the device's random generator, so that `device.seed` determines the dropout masks.
fn draw_seed(device: &Device) -> Result<u64, TaskError> {
    let device = device.clone().without_autodiff();
    let parts = download(Tensor::random([1, 2], Distribution::Default, (&device, DType::F32)))?;
    Ok(u64::from(parts[0].to_bits()) << 32 | u64::from(parts[1].to_bits()))
}

fn announce_resumption(settings: &Settings, done: usize, is_finished: bool) {
    if let Some(folder) = settings.checkpoints.as_ref().filter(|_| done > 0 && settings.shows_progress) {
        let next = if is_finished { "there is nothing left to train" } else { "resuming from there" };
        // A closed pipe is no reason to end a run.
        _ = writeln!(io::stderr(), "{} holds this run up to epoch {done}; {next}", folder.display());
    }
}
