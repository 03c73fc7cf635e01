//! Setting up burn-train's learner, and taking the best model from it.

use std::sync::{Arc, Mutex};

use burn::{
    data::dataloader::DataLoader,
    optim::{ModuleOptimizer, lr_scheduler::module_lr_scheduler::ModuleLrScheduler},
    prelude::*,
    tensor::StreamId,
};
use burn_train::{
    EarlyStoppingStrategy, Learner, SupervisedTraining,
    metric::{LossMetric, store::EventStoreClient},
};

use super::{
    Settings,
    checkpoints::{Checkpoints, EveryEpoch, PARTS, Part},
    evaluate::{Forward, download, evaluate, of_seeds},
    validation::{Evaluate, OncePerEpoch, ScoreMetric, Standing, Validation},
};
use crate::{
    data::{Labels, Metric, Split},
    memory::{Tracker, phase},
    message::noting_recomputation,
    train::{
        GraphModel, Loader, NoLog, PeakMemoryMetric, ProgressRenderer, StepTimeMetric, Supervised,
        TaskError, loss, step::Recipe,
    },
};

/// What a kind of task brings to a run.
pub(super) struct Plan<M> {
    pub train: Loader,
    pub forward: Forward<M>,
    pub metric: Metric,
    pub evaluate: Option<Evaluate<M>>,
}

impl<M: GraphModel + 'static> Plan<M> {
    /// For a model that predicts the labels of a batch's seeds.
    pub fn for_labels(settings: &Settings, labels: &Labels, train: Loader, valid: Loader) -> Self {
        let own = settings.clone();
        Self {
            train,
            forward: of_seeds,
            metric: settings.metric(Some(labels)),
            evaluate: (valid.num_items() > 0).then(|| {
                Box::new(move |model: &M| evaluate(&own, model, of_seeds, &valid, false))
                    as Evaluate<M>
            }),
        }
    }

    pub fn fit(
        self,
        settings: &Settings,
        model: M,
        optimizer: ModuleOptimizer,
        rate: ModuleLrScheduler,
    ) -> Result<M, TaskError> {
        settings.blaming_servers(|| self.run(settings, model, optimizer, rate))
    }

    fn run(
        mut self,
        settings: &Settings,
        model: M,
        optimizer: ModuleOptimizer,
        rate: ModuleLrScheduler,
    ) -> Result<M, TaskError> {
        if let Some(precision) = &settings.precision {
            let devices = settings.devices();
            devices
                .iter()
                .try_for_each(|device| precision.check(device))?;
            precision.restart();
        }
        let model = settings.for_evaluation(&model);
        let (tried, recomputes) = noting_recomputation(|| self.try_out(settings, &model));
        tried?;
        if settings.is_data_parallel {
            settings.check_data_parallel(&model, recomputes)?;
            self.train = self.train.with_equal_steps(settings.devices().len())?;
        }
        let checkpoints = settings
            .checkpoints
            .as_ref()
            .map(|folder| Checkpoints::open(folder, self.metric))
            .transpose()?;
        let resumed = checkpoints
            .as_ref()
            .map(|checkpoints| checkpoints.resume(&model))
            .transpose()?
            .flatten();
        let (standing, model) = resumed.unwrap_or((
            Standing {
                epoch: 0,
                best: None,
                error: None,
            },
            model,
        ));
        let done = standing.epoch;
        let validation = Arc::new(Validation {
            settings: settings.clone(),
            metric: self.metric,
            evaluate: self.evaluate.take(),
            standing: Mutex::new(standing),
        });

        let last = if done >= settings.epochs || validation.should_stop() {
            model
        } else {
            let renderer = if settings.shows_progress {
                ProgressRenderer::new()
            } else {
                ProgressRenderer::hidden()
            };
            let train = self
                .train
                .clone()
                .with_shuffle(true)
                .with_epoch(done as u64);
            let mut training =
                SupervisedTraining::new("", Arc::new(train), Arc::new(OncePerEpoch::default()))
                    .with_training_strategy(settings.strategy().into())
                    .metric_train_numeric(LossMetric::new())
                    .with_metric_logger(NoLog)
                    .with_application_logger(None)
                    .renderer(Box::new(renderer))
                    .early_stopping(EndOfEpoch {
                        validation: validation.clone(),
                        checkpoints: checkpoints.clone(),
                    })
                    .num_epochs(settings.epochs);
            if let Some(tracker) = Tracker::current() {
                training = training
                    .metric_train_numeric(PeakMemoryMetric::new(&tracker))
                    .metric_train_numeric(StepTimeMetric::new(&tracker));
            }
            if settings.accumulation > 1 {
                training = training.grads_accumulation(settings.accumulation);
            }
            if validation.evaluate.is_some() {
                training = training.metric_valid_numeric(ScoreMetric {
                    metric: self.metric,
                    latest: None,
                });
            }
            if let Some(checkpoints) = checkpoints {
                let [model, optimizer, scheduler] =
                    PARTS.map(|part| Part(checkpoints.clone(), part));
                training = training
                    .with_custom_checkpointers(model, optimizer, scheduler)
                    .with_checkpointing_strategy(EveryEpoch);
            }
            if done > 0 {
                training = training.checkpoint(done);
            }
            let recipe = Recipe {
                loss: settings.loss(),
                precision: settings.precision.clone(),
                batches: settings.sums_batches().then(Arc::default),
                stream: StreamId::current(),
            };
            let model = Supervised::validated(
                model.train().fork(&settings.device),
                recipe,
                validation.clone(),
            );
            let result = training.launch(Learner::new(model, optimizer, rate));
            result
                .error
                .map_or(Ok(result.model.into_model()), |error| {
                    Err(TaskError::Training(error))
                })?
        };
        let mut standing = validation.standing();
        match (standing.error.take(), standing.best.take()) {
            // A run that diverges ends there, and what was good before it stands.
            (None | Some(TaskError::NotFinite | TaskError::Overflow(_)), Some(best)) => {
                Ok(best.model)
            }
            (Some(error), _) => Err(error),
            (None, None) => self.try_out(settings, &last).map(|()| last),
        }
    }

    /// Runs one batch without autodiff, so that a model that does not fit is an error and no panic.
    fn try_out(&self, settings: &Settings, model: &M) -> Result<(), TaskError> {
        if self.train.num_items() == 0 {
            return Err(TaskError::EmptySplit(Split::Train));
        }
        let _phase = phase("evaluation");
        let loader = self.train.clone().with_workers(0);
        let batch = loader.batches().next().expect("there are items")?;
        let outputs = (self.forward)(model, &batch)?;
        if settings.loss.is_none() {
            loss::labels_for(&outputs, &batch)?;
        }
        download(outputs).map(drop)
    }
}

/// burn-train asks this after it has validated, and started to save.
#[derive(Clone)]
struct EndOfEpoch<M> {
    validation: Arc<Validation<M>>,
    checkpoints: Option<Checkpoints>,
}

impl<M: Module> EarlyStoppingStrategy for EndOfEpoch<M> {
    fn should_stop(&mut self, _: usize, _: &EventStoreClient) -> bool {
        if let Some(checkpoints) = &self.checkpoints {
            let mut standing = self.validation.standing();
            if let Err(error) = checkpoints.commit(&standing) {
                standing.error = Some(error);
            }
        }
        self.validation.should_stop()
    }
}
