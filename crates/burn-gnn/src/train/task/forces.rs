use burn::{
    data::dataloader::DataLoader,
    optim::{ModuleOptimizer, lr_scheduler::module_lr_scheduler::ModuleLrScheduler},
    prelude::*,
};
use burn_gnn_data::internal::Fingerprint;
use serde_json::json;

use super::{
    Task,
    evaluate::without_panics,
    plan::{Evaluate, Plan},
};
use crate::{
    atoms::{
        ForceModel, Potential,
        derivatives::{Response, atomic_energies, edge_vectors},
    },
    batch::{Batch, GraphModel, PredictError, download},
    data::{DataError, Evaluation, Metric, Split, StructureDataset, StructureSampler},
    memory::MemoryEstimate,
    ops::{Reduce, scatter, seeds::rehearse},
    train::{
        ForceLoss, Loader, Run, TaskError,
        forces::{
            loss::Errors,
            smoothness::{check_cutoff, check_differences},
        },
    },
};

const BATCH_SIZE: usize = 4;
/// The gradient is checked on this many batches, or until they have this many edges. A few small structures may lie
/// on no kink of a ReLU.
const CHECKED_BATCHES: usize = 8;
const CHECKED_EDGES: usize = 4000;
/// The mean absolute error and the root mean squared error of each kind of label, in the order of `Errors::of`.
const METRICS: [[Metric; 2]; 3] = [
    [Metric::EnergyMae, Metric::EnergyRmse],
    [Metric::ForceMae, Metric::ForceRmse],
    [Metric::StressMae, Metric::StressRmse],
];

/// A task that trains a [`ForceModel`] on energies, forces and stresses. The [`atoms`](crate::atoms) module has an
/// example.
///
/// Burn has no second derivatives, so the gradient of a loss on forces is a central difference, which takes three
/// forward and backward passes for each step. Before the first step, the task checks that difference on the first
/// batches, and refuses [a model that is not smooth](TaskError::NotSmooth).
///
/// The validation loss selects the best epoch by default. See [`Task`] for the settings that all tasks share. A custom
/// loss or metric, a transform, class weights, a target scale, mixed precision and distributed data parallel do not
/// apply to this task, and give an error.
pub type ForceTask = Task<ForceGoal>;

/// The data set of a [`ForceTask`].
#[derive(Debug, Clone)]
pub struct ForceGoal {
    dataset: StructureDataset,
}

impl ForceTask {
    /// Creates a task that by default trains for 100 epochs, on mini-batches of 4 structures.
    pub fn new(dataset: StructureDataset, device: &Device) -> Self {
        Self::of(ForceGoal { dataset }, device, 100).with_force_loss(ForceLoss::new())
    }

    /// Sets the weights of energies, forces and stresses in the loss.
    ///
    /// # Panics
    ///
    /// If a weight is negative or not finite, or if all are zero.
    #[must_use]
    #[track_caller]
    pub fn with_force_loss(mut self, loss: ForceLoss) -> Self {
        self.settings.force_loss = Some(loss.checked());
        self
    }

    /// Returns the task's data set.
    pub fn dataset(&self) -> &StructureDataset {
        &self.goal.dataset
    }

    /// Trains a model, and returns it in evaluation mode as it was in the epoch with the best validation score. Without
    /// a validation split, the result is the model from the last epoch.
    pub fn fit<M: ForceModel + 'static>(
        &self,
        model: M,
        optimizer: ModuleOptimizer,
        learning_rate: impl Into<ModuleLrScheduler>,
    ) -> Result<M, TaskError> {
        Ok(self.run(model, optimizer, learning_rate)?.model)
    }

    /// Trains a model as [`fit`](Self::fit) does, and returns it in a [`Run`] with the training history and outcome.
    pub fn run<M: ForceModel + 'static>(
        &self,
        model: M,
        optimizer: ModuleOptimizer,
        learning_rate: impl Into<ModuleLrScheduler>,
    ) -> Result<Run<M>, TaskError> {
        let (dataset, settings, loss) = (&self.goal.dataset, &self.settings, self.loss());
        let first = dataset.split(Split::Train).first().ok_or(TaskError::EmptySplit(Split::Train))?;
        let (train, valid) = (self.loader(&model, Split::Train)?, self.loader(&model, Split::Valid)?);
        let (scale, cutoff) = (dataset.energy_scale()?, model.cutoff());
        let identity = || {
            let splits = Split::ALL
                .iter()
                .fold(Fingerprint::default(), |sum, &split| sum.numbers(dataset.split(split)));
            json!({
                "graph": Fingerprint::default().structures(dataset.structures()).to_string(),
                "split": splits.to_string(),
                "cutoff": cutoff,
                "weights of the loss": loss,
                "reference energies": Vec::from_iter(scale.references().map(|(_, energy)| energy)),
                "unit of energy": scale.unit(),
            })
        };
        settings.blaming_servers(|| {
            let (model, unit) = (settings.for_evaluation(&model), scale.unit());
            let element = dataset.structures()[*first as usize].elements[0];
            without_panics(|| check_cutoff(&model, element, train.device()))?;
            let evaluate = (valid.num_items() > 0)
                .then(|| -> Evaluate<M> { Box::new(move |model, _| evaluate(model, &valid, &loss, unit)) });
            let memory = settings.plan_memory(&model, (&train, None), evaluate.as_ref())?;
            let savings = memory.as_ref().map(|plan| plan.savings()).unwrap_or_default();
            savings.apply(|| rehearse(|| self.check_gradient(&model, &train)))?;
            let plan = Plan {
                train,
                labels: None,
                forward: total_energies,
                metric: settings.metric.unwrap_or(Metric::Loss),
                evaluate,
                memory,
                identity: &identity,
            };
            plan.run(settings, model, optimizer, learning_rate.into())
        })
    }

    /// Estimates the peak memory of training this model, without training it and whatever the memory limit.
    ///
    /// The model is measured on smaller mini-batches, as for a [memory limit](Self::with_memory_limit), and with the
    /// same requirements.
    pub fn estimate_memory<M: ForceModel>(&self, model: &M) -> Result<MemoryEstimate, TaskError> {
        self.settings.estimate_memory(model, self.loader(model, Split::Train)?)
    }

    /// Evaluates a model on one split. Returns the loss, and the errors of the energy per atom, of the forces and of
    /// the stress in the labels' units, such as [`Metric::ForceRmse`].
    pub fn evaluate<M: ForceModel>(&self, model: &M, split: Split) -> Result<Evaluation, TaskError> {
        if self.goal.dataset.split(split).is_empty() {
            return Err(TaskError::EmptySplit(split));
        }
        let (loader, unit) = (self.loader(model, split)?, self.goal.dataset.energy_scale()?.unit());
        evaluate(&self.settings.for_evaluation(model), &loader, &self.loss(), unit)
    }

    /// Bundles a model that this task trained with its reference energies, to save it or to predict new structures.
    pub fn potential<M: ForceModel>(&self, model: &M) -> Result<Potential<M>, TaskError> {
        Ok(Potential::new(model, self.goal.dataset.energy_scale()?.clone(), &self.settings.device))
    }

    fn loss(&self) -> ForceLoss {
        self.settings.force_loss.expect("`new` sets it")
    }

    /// Checks the gradient as training computes it: in training mode, on a copy that has its own running statistics.
    fn check_gradient<M: ForceModel>(&self, model: &M, train: &Loader) -> Result<(), TaskError> {
        let device = &self.settings.device;
        let (model, loader, mut edges) = (model.valid().train().fork(device), train.clone().with_workers(0), 0);
        let epochs = (0..CHECKED_BATCHES).flat_map(|_| loader.batches());
        for batch in epochs.take(CHECKED_BATCHES) {
            let batch = Batch::new(batch?.sample().clone(), device);
            check_differences(&model, &batch)?;
            edges += batch.edges().graph().num_edges();
            if edges >= CHECKED_EDGES {
                break;
            }
        }
        Ok(())
    }

    fn loader(&self, model: &impl ForceModel, split: Split) -> Result<Loader, TaskError> {
        let settings = &self.settings;
        let unsupported = [
            (settings.loss.is_some(), "`with_loss`; set the weights with `with_force_loss`"),
            (!settings.own_metrics.is_empty(), "`with_metric_fn`"),
            (settings.transform.is_some(), "`with_transform`"),
            (settings.class_weights.is_some(), "class weights"),
            (settings.target_scale.is_some(), "`with_target_scale`; use the data set's `with_energy_scale`"),
            (settings.precision.is_some(), "mixed precision, because a finite difference needs full precision"),
            (settings.is_data_parallel, "`with_data_parallel`; use `with_devices`"),
        ];
        if let Some((_, setting)) = unsupported.iter().find(|(is_set, _)| *is_set) {
            return Err(DataError::Invalid(format!("a `ForceTask` cannot use {setting}")).into());
        }
        let sampler = StructureSampler::new(&self.goal.dataset, split, model.cutoff())?;
        Ok(settings.loader(sampler, settings.batch_size.unwrap_or(BATCH_SIZE)))
    }
}

/// One row for each structure, as the code that all tasks share expects.
fn total_energies<M: GraphModel>(model: &M, batch: &Batch) -> Result<Tensor<2>, PredictError> {
    let edges = batch.edges();
    let energies = atomic_energies(model, batch, edge_vectors(batch))?;
    Ok(scatter(energies, edges.graph().membership(), Reduce::Sum))
}

fn evaluate<M: GraphModel>(model: &M, loader: &Loader, loss: &ForceLoss, unit: f64) -> Result<Evaluation, TaskError> {
    #[derive(Clone, Copy, Default)]
    struct Sums {
        absolute: f64,
        squared: f64,
        count: f64,
    }
    let (mut evaluation, mut all) = (Evaluation::default(), [Sums::default(); 3]);
    loader.fit_inference(model, |model, batch| Ok(Response::of(model, batch)?.forces()))?;
    for batch in loader.clone().all_parts() {
        let batch = batch?;
        let errors = Errors::of(&Response::of(model, &batch)?, &batch);
        let structures = batch.seeds().ids.len() as f64;
        if let Some(total) = loss.total(&errors) {
            evaluation.add_loss(f64::from(download(total.unsqueeze())?[0]) / structures, structures);
        }
        for (sums, errors) in all.iter_mut().zip(errors) {
            let Some(errors) = errors else { continue };
            sums.count += errors.count() as f64;
            for error in download(errors.values)? {
                sums.absolute += f64::from(error).abs();
                sums.squared += f64::from(error).powi(2);
            }
        }
    }
    for (sums, [mae, rmse]) in all.into_iter().zip(METRICS).filter(|(sums, _)| sums.count > 0.0) {
        evaluation.set(mae, unit * sums.absolute / sums.count);
        evaluation.set(rmse, unit * (sums.squared / sums.count).sqrt());
    }
    Ok(evaluation)
}
