//! Scenarios, which are the examples of long and large runs. Each runs burn-train for a fixed number of steps under a
//! memory tracker.

use std::{
    fmt::Display,
    path::PathBuf,
    sync::{Arc, Mutex, PoisonError},
};

use burn::{data::dataloader::DataLoader, nn::LinearConfig, prelude::*, tensor::TensorReadError};
use burn_gnn::{
    memory::{self, Step, Tracker, Watch},
    nn::FeedForward,
    train::{
        Batch, GraphModel, Limited, Loader, NoLog, PeakMemoryMetric, ProgressRenderer, StepOutput, StepTimeMetric,
        Supervised,
        burn_train::{
            ExecutionStrategy, InferenceStep, Interrupter, Learner, MultiDeviceOptim, SupervisedTraining, TrainStep,
            TrainingStrategy,
            metric::{LossMetric, Metric, MetricMetadata, MetricName, SerializedEntry},
        },
    },
};

use crate::{DeviceName, Failure, LimitFlag, Outcome};

/// The flags that all scenarios share.
#[derive(Debug, clap::Args)]
pub struct ScenarioFlags {
    /// The number of optimiser steps
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(1..))]
    steps: Option<u32>,
    /// The device to train on
    #[arg(long, value_enum, default_value_t = DeviceName::Cpu)]
    device: DeviceName,
    /// The random seed for the generated data, weight initialisation and sampling
    #[arg(long, default_value_t = 0)]
    pub seed: u64,
    /// Divide the size of the problem by this factor, for a quicker run
    #[arg(long, value_name = "N", default_value_t = 1, value_parser = clap::value_parser!(u32).range(1..))]
    shrink: u32,
    /// Write the memory report for each phase to STEM.json, and its timeline to STEM.svg
    #[arg(long, value_name = "STEM")]
    report: Option<PathBuf>,
    /// Print the results as one JSON object
    #[arg(long)]
    json: bool,
}

/// A run whose memory use and step times are being recorded.
pub struct Scenario {
    /// The device to train on, with autodiff enabled.
    pub device: Device,
    /// The number of optimiser steps to take.
    pub steps: usize,
    tracker: Tracker,
    before: u64,
    watch: Watch,
    interrupter: Interrupter,
    records: Arc<Mutex<Vec<Step>>>,
    losses: Losses,
}

/// The data loaders and settings of a scenario's training run.
pub struct Training<B> {
    /// The training loader, and its number of mini-batches per epoch.
    pub train: (Arc<dyn DataLoader<B>>, usize),
    /// The validation loader, which is evaluated after each epoch.
    pub valid: Arc<dyn DataLoader<B>>,
    /// The learning rate of Adam.
    pub learning_rate: f64,
    /// The number of mini-batches per device whose gradients are accumulated for one optimiser step.
    pub accumulation: usize,
    /// Further devices for data-parallel training, besides the scenario's own.
    pub other_devices: Vec<Device>,
}

impl<B> Training<B> {
    /// Training on one device, with an optimiser step for each mini-batch.
    pub fn new(
        train: Arc<dyn DataLoader<B>>,
        batches: usize,
        valid: Arc<dyn DataLoader<B>>,
        learning_rate: f64,
    ) -> Self {
        Self { train: (train, batches), valid, learning_rate, accumulation: 1, other_devices: Vec::new() }
    }
}

impl Training<Batch> {
    /// Training from two graph loaders. Returns the model too, since a memory limit changes how it runs.
    pub fn of_loaders<M: GraphModel>(
        model: Supervised<M>,
        [train, valid]: [Loader; 2],
        batches: usize,
        learning_rate: f64,
        limit: &LimitFlag,
    ) -> Result<(Supervised<M>, Self), Failure> {
        let Some(bytes) = limit.memory_limit else {
            return Ok((model, Self::new(Arc::new(train), batches, Arc::new(valid), learning_rate)));
        };
        let Limited { model, train, valid, plan, .. } = model.with_memory_limit(bytes, train, valid)?;
        eprintln!("{plan}");
        Ok((model, Self::new(train, batches, valid, learning_rate)))
    }
}

impl ScenarioFlags {
    /// Divides a size by `--shrink`, but returns at least `least`.
    pub fn shrunk(&self, size: usize, least: usize) -> usize {
        (size / self.shrink as usize).max(least)
    }

    /// Opens and seeds the device, and starts the memory tracker and its watch.
    pub fn start(&self, default_steps: usize) -> Result<Scenario, Failure> {
        if let Some(path) = &self.report {
            crate::expect_separate_files(&[], &[path])?;
        }
        let (device, steps) =
            (self.device.open()?.autodiff(), self.steps.map_or(default_steps, |steps| steps as usize));
        warm_up_threads();
        device.seed(self.seed);
        // The capacity is reserved in advance, so that the records do not count as memory growth.
        let room = steps.min(1 << 20);
        let (records, losses) =
            (Arc::new(Mutex::new(Vec::with_capacity(room))), Losses(Arc::new(Mutex::new(Vec::with_capacity(room)))));
        let (tracker, interrupter) = (Tracker::start(&device), Interrupter::new());
        let (log, stop) = (records.clone(), interrupter.clone());
        tracker.on_step(move |step, _| {
            log.lock().unwrap_or_else(PoisonError::into_inner).push(step);
            if step.number == steps as u64 {
                stop.stop(None);
            }
        });
        Ok(Scenario {
            device,
            steps,
            before: tracker.report().total().live_bytes,
            watch: Watch::new(&tracker),
            tracker,
            interrupter,
            records,
            losses,
        })
    }

    /// Prints the memory report on standard error and the results on standard output, and writes the files of
    /// `--report`.
    pub fn finish(&self, outcome: &Outcome) -> Result<(), Failure> {
        eprintln!("{}", outcome.report);
        outcome.figures().print(self.json);
        let Some(stem) = &self.report else {
            return Ok(());
        };
        for (extension, text) in [("json", outcome.report.to_json()), ("svg", outcome.report.to_svg())] {
            let path = stem.with_added_extension(extension);
            burn_gnn::data::write_file(path, |file| file.write_all(text.as_bytes()))?;
        }
        Ok(())
    }
}

/// Runs a matrix product on every thread. The CPU's product allocates a cache-sized buffer the first time that a thread
/// runs it. That could otherwise happen in any step, where it would look like memory growth.
fn warm_up_threads() {
    let multiply = || {
        let cpu = Device::flex();
        FeedForward::forward(&LinearConfig::new(64, 64).init(&cpu), Tensor::ones([256, 64], &cpu));
    };
    rayon::broadcast(|_| multiply());
    multiply();
}

impl Scenario {
    /// Trains a model whose optimiser step calls `memory::end_step`, as `Supervised` does.
    pub fn train<M, B>(self, model: M, training: Training<B>) -> Result<Outcome, Failure>
    where
        M: Module
            + Display
            + TrainStep<Input = B, Output = StepOutput>
            + InferenceStep<Input = B, Output = StepOutput>
            + 'static,
        B: Send + 'static,
    {
        let Training { train: (train, batches), valid, learning_rate, accumulation, other_devices } = training;
        let steps_per_epoch = batches.div_ceil(1 + other_devices.len()).div_ceil(accumulation);
        let strategy = if other_devices.is_empty() {
            ExecutionStrategy::SingleDevice(self.device.clone())
        } else {
            let devices = [self.device.clone()].into_iter().chain(other_devices.into_iter().map(Device::autodiff));
            ExecutionStrategy::MultiDevice(devices.collect(), MultiDeviceOptim::OptimMainDevice)
        };
        let result = SupervisedTraining::new("", train, valid)
            .with_training_strategy(TrainingStrategy::Default(strategy))
            .metric_train_numeric(LossMetric::new())
            .metric_valid_numeric(LossMetric::new())
            .metric_train_numeric(PeakMemoryMetric::new(&self.tracker))
            .metric_train_numeric(StepTimeMetric::new(&self.tracker))
            .metric_train(self.losses.clone())
            .with_metric_logger(NoLog)
            .with_application_logger(None)
            .renderer(Box::new(ProgressRenderer::new()))
            .with_interrupter(self.interrupter.clone())
            .grads_accumulation(accumulation)
            .num_epochs(self.steps.div_ceil(steps_per_epoch))
            .launch(Learner::new(model, burn_gnn::train::FusedAdamConfig::new().init(), learning_rate));
        result.error.map_or_else(|| Ok(self.outcome()), |error| Err(error.to_string().into()))
    }

    /// Calls `step` once for each of the scenario's steps, instead of training. `step` returns the loss.
    pub fn repeat(self, mut step: impl FnMut() -> Result<f64, Failure>) -> Result<Outcome, Failure> {
        for _ in 0..self.steps {
            self.losses.push(step()?);
            memory::end_step();
        }
        Ok(self.outcome())
    }

    fn outcome(self) -> Outcome {
        Outcome {
            before: self.before,
            report: self.tracker.report(),
            warnings: self.watch.warnings(),
            steps: self.records.lock().unwrap_or_else(PoisonError::into_inner).clone(),
            losses: self.losses.0.lock().unwrap_or_else(PoisonError::into_inner).clone(),
        }
    }
}

/// A burn-train metric that records the loss of each mini-batch.
#[derive(Debug, Clone)]
struct Losses(Arc<Mutex<Vec<f64>>>);

impl Losses {
    fn push(&self, loss: f64) {
        self.0.lock().unwrap_or_else(PoisonError::into_inner).push(loss);
    }
}

impl Metric for Losses {
    type Input = StepOutput;

    fn name(&self) -> MetricName {
        "Losses".to_string().into()
    }

    fn update(&mut self, output: &StepOutput, _: &MetricMetadata) -> Result<SerializedEntry, TensorReadError> {
        self.push(output.loss.clone().into_scalar());
        self.compute()
    }

    fn compute(&mut self) -> Result<SerializedEntry, TensorReadError> {
        Ok(SerializedEntry::not_available(None))
    }

    fn clear(&mut self) {}
}
