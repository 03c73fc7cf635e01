//! The training and inference steps that burn-train calls.

use std::{
    fmt,
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering},
    },
};

use burn::{
    module::{ModuleMapper, ModuleVisitor},
    optim::{
        GradientsAccumulator, GradientsParams, ModuleOptimizer, MultiGradientsParams,
        lr_scheduler::module_lr_scheduler::ModuleLearningRate,
    },
    prelude::*,
    tensor::{DType, StreamId},
};
use burn_train::{InferenceStep, TrainOutput, TrainStep, metric::Adaptor};

use super::{
    Batch, ForceLoss, GraphModel, MixedPrecision, StepOutput,
    forces::{gradient::loss_and_gradient, loss::Errors},
    gradients, loss,
    loss::Loss,
    tally::Steps,
};
use crate::{
    atoms::derivatives::Response,
    batch::of_seeds,
    memory::{Savings, end_step, phase},
    message::noting_recomputation,
    nn::step_embedding_tables,
    reflect::gradients::renew_unused,
    reflect::parameters::is_distributed,
};

/// Wraps a model, and implements burn-train's `TrainStep` and `InferenceStep` for the batches of any
/// [`Loader`](super::Loader).
///
/// The tasks wrap the model for you. Wrap it yourself if you want to configure `SupervisedTraining` in your own way.
/// The wrapper's checkpoints are the same as those of the bare model. With gradient accumulation or several devices,
/// burn-train sums the gradients, whereas a task averages them.
#[derive(Clone)]
pub struct Supervised<M, V = ()> {
    model: M,
    pub(super) recipe: Recipe,
    /// A task's whole-split validation, which replaces the default of reporting each batch's loss.
    pub(super) validation: V,
}

/// The settings and shared state of a training step.
#[derive(Clone)]
pub(super) struct Recipe {
    pub loss: Loss,
    /// Replaces `loss` if the model is a force field.
    pub force_loss: Option<ForceLoss>,
    /// The class weights that `loss` applies.
    pub class_weights: Vec<f32>,
    pub precision: Option<MixedPrecision>,
    /// The number of batches since the last optimiser step, if their gradients are to be averaged. burn-train only sums
    /// them.
    pub batches: Option<Arc<AtomicUsize>>,
    /// The stream on which steps are queued. With several devices, burn-train starts new threads in each epoch, and a
    /// GPU would otherwise keep a memory pool for each thread's stream.
    pub stream: StreamId,
    /// The state through which a task lowers the learning rate and reads it.
    pub steps: Option<Arc<Steps>>,
    pub savings: Savings,
}

pub(super) const NO_RECOMPUTATION: &str = "cannot train a model that runs code again in backward, as \
    `recompute`, `propagate` and the layers built on them do";

impl<M: GraphModel> Supervised<M> {
    /// Wraps a model, with the [standard loss](loss::standard).
    pub fn new(model: M) -> Self {
        Self::validated(
            model,
            Recipe {
                loss: Arc::new(loss::standard),
                force_loss: None,
                class_weights: Vec::new(),
                precision: None,
                batches: None,
                stream: StreamId::current(),
                steps: None,
                savings: Savings::default(),
            },
            (),
        )
    }

    /// Sets a custom loss function. It receives the batch, and one row of outputs per seed node, pair of nodes or
    /// graph.
    #[must_use]
    pub fn with_loss(mut self, loss: impl Fn(Tensor<2>, &Batch) -> Tensor<1> + Send + Sync + 'static) -> Self {
        self.recipe.loss = Arc::new(loss);
        self
    }

    /// Trains a [`ForceModel`](crate::atoms::ForceModel) on the batches of a
    /// [`StructureSampler`](crate::data::StructureSampler). Unlike a [`ForceTask`](super::ForceTask), this does not
    /// check that the model is smooth. A step panics under mixed precision.
    #[must_use]
    #[track_caller]
    pub fn with_force_loss(mut self, loss: ForceLoss) -> Self {
        self.recipe.force_loss = Some(loss.checked());
        self
    }

    /// Trains with mixed precision: the forward and backward passes run in half precision. The master weights, the loss
    /// and validation stay in f32.
    #[must_use]
    pub fn with_mixed_precision(mut self, precision: MixedPrecision) -> Self {
        self.recipe.precision = Some(precision);
        self
    }
}

impl<M: GraphModel, V> Supervised<M, V> {
    pub(super) fn validated(model: M, recipe: Recipe, validation: V) -> Self {
        Self { model, recipe, validation }
    }

    /// Returns a reference to the wrapped model.
    pub fn model(&self) -> &M {
        &self.model
    }

    /// Returns the wrapped model, and consumes the wrapper.
    pub fn into_model(self) -> M {
        self.model
    }

    /// The loss of a mini-batch, or a part's share of it.
    fn loss(&self, outputs: Tensor<2>, batch: &Batch) -> Tensor<1> {
        let loss = (self.recipe.loss)(outputs, batch);
        match &batch.part {
            Some(part) => loss * loss::share_of(batch.seeds(), part.all_seeds(), &self.recipe.class_weights),
            None => loss,
        }
    }

    fn gradients(&self, batch: &Batch, forward: impl Fn(&M, &Batch) -> Tensor<2>) -> TrainOutput<StepOutput> {
        if let Some(weights) = &self.recipe.force_loss {
            assert!(self.recipe.precision.is_none(), "a loss on forces needs full precision, and not mixed precision");
            let (loss, grads) = loss_and_gradient(&self.model, batch, weights, num_seeds(batch))
                .unwrap_or_else(|error| panic!("{error}"));
            return TrainOutput { grads, item: StepOutput::new(loss) };
        }
        if let Some(precision) = &self.recipe.precision {
            let (loss, grads) = precision.backward(&self.model, |half| {
                let outputs = forward(half, &batch.clone().with_dtype(precision.dtype()));
                self.loss(outputs.cast(DType::F32), batch)
            });
            return TrainOutput { grads, item: StepOutput::new(loss) };
        }
        let loss = {
            let _phase = phase("forward");
            self.loss(forward(&self.model, batch), batch)
        };
        let _phase = phase("backward");
        TrainOutput::new(&self.model, loss.backward(), StepOutput::new(loss))
    }

    /// Sums the gradients and the losses of a mini-batch's parts.
    fn gradients_of_parts(&self, batch: Batch) -> TrainOutput<StepOutput> {
        if batch.part.is_none() {
            return self.gradients(&batch, outputs);
        }
        let mut total = GradientsAccumulator::new();
        let item = sum_over_parts(batch, |part| {
            let TrainOutput { grads, item } = self.gradients(part, outputs);
            total.accumulate(&self.model, grads);
            item.loss
        });
        TrainOutput { grads: total.grads(), item }
    }

    /// Averages and unscales the gradients, and updates the embedding tables. Returns whether the optimiser should take
    /// this step.
    fn prepare(&self, parts: &mut [&mut GradientsParams], rate: &mut ModuleLearningRate) -> bool {
        if let Some(steps) = &self.recipe.steps {
            steps.adjust(rate, &self.model);
        }
        let Recipe { precision, batches, .. } = &self.recipe;
        if let Some(batches) = batches {
            gradients::scale(&self.model, parts, (batches.swap(0, Ordering::Relaxed).max(1) as f32).recip());
        }
        let is_taken = precision.as_ref().is_none_or(|precision| precision.unscale_parts(&self.model, parts));
        step_embedding_tables(&self.model, rate.base());
        is_taken
    }

    fn changed(self, change: impl FnOnce(M) -> M) -> Self {
        Self { model: change(self.model), ..self }
    }
}

/// Sums the losses of a mini-batch's parts. Only one part is in memory at a time.
fn sum_over_parts(mut batch: Batch, mut loss: impl FnMut(&Batch) -> Tensor<1>) -> StepOutput {
    let mut losses = Vec::new();
    loop {
        losses.push(loss(&batch).mean());
        let part = batch.part.take();
        drop(batch);
        match part.and_then(|part| part.next()) {
            Some(next) => batch = next.unwrap_or_else(|error| panic!("{error}")),
            None => return StepOutput::new(Tensor::cat(losses, 0).sum()),
        }
    }
}

/// The number of seeds of the whole mini-batch, of which `batch` may be a part.
fn num_seeds(batch: &Batch) -> usize {
    batch.part.as_ref().map_or(batch.seeds(), |part| part.all_seeds()).ids.len()
}

fn outputs(model: &impl GraphModel, batch: &Batch) -> Tensor<2> {
    of_seeds(model, batch).unwrap_or_else(|error| panic!("{error}"))
}

impl<M: GraphModel, V> TrainStep for Supervised<M, V> {
    type Input = Batch;
    type Output = StepOutput;

    fn step(&self, batch: Batch) -> TrainOutput<StepOutput> {
        if let Some(batches) = &self.recipe.batches {
            batches.fetch_add(1, Ordering::Relaxed);
        }
        if !is_distributed(&self.model) {
            return self
                .recipe
                .stream
                .executes(|| self.recipe.savings.apply(|| self.gradients_of_parts(batch)));
        }
        // Recomputation runs a nested backward pass, which would upset Burn's count of the gradients and hang the
        // devices.
        self.gradients(&batch, |model, batch| {
            let (outputs, recomputes) = noting_recomputation(|| outputs(model, batch));
            assert!(!recomputes, "distributed data parallel {NO_RECOMPUTATION}");
            outputs
        })
    }

    fn optimize(
        mut self,
        optimizer: &mut ModuleOptimizer,
        mut rate: ModuleLearningRate,
        mut grads: GradientsParams,
    ) -> Self {
        let optimising = phase("optimiser");
        if self.prepare(&mut [&mut grads], &mut rate) {
            self.model = optimizer.step(rate, renew_unused(self.model, &[&grads]), grads);
        }
        drop(optimising);
        end_step();
        self
    }

    fn optimize_multi(
        mut self,
        optimizer: &mut ModuleOptimizer,
        mut rate: ModuleLearningRate,
        mut grads: MultiGradientsParams,
    ) -> Self {
        let optimising = phase("optimiser");
        if self.prepare(&mut Vec::from_iter(grads.grads.iter_mut().map(|(grads, _)| grads)), &mut rate) {
            let model = renew_unused(self.model, &Vec::from_iter(grads.grads.iter().map(|(grads, _)| grads)));
            self.model = optimizer.step_multi(rate, model, grads);
        }
        drop(optimising);
        end_step();
        self
    }
}

impl<M: GraphModel> InferenceStep for Supervised<M> {
    type Input = Batch;
    type Output = StepOutput;

    fn step(&self, batch: Batch) -> StepOutput {
        let _phase = phase("evaluation");
        let loss = |batch: &Batch| match &self.recipe.force_loss {
            Some(weights) => {
                let response = Response::of(&self.model, batch).unwrap_or_else(|error| panic!("{error}"));
                let total = weights.total(&Errors::of(&response, batch));
                total.unwrap_or_else(|| Tensor::zeros([1], batch.device())) / num_seeds(batch) as f64
            }
            None => self.loss(outputs(&self.model, batch), batch),
        };
        if batch.part.is_some() { sum_over_parts(batch, loss) } else { StepOutput::new(loss(&batch)) }
    }
}

/// Lets a custom metric take the `StepOutput` as its input.
impl Adaptor<StepOutput> for StepOutput {
    fn adapt(&self) -> Self {
        self.clone()
    }
}

/// Implemented by hand instead of derived, so that the model's parameters keep their own paths.
impl<M: GraphModel, V: Clone + Send> Module for Supervised<M, V> {
    fn collect_devices(&self, devices: Vec<Device>) -> Vec<Device> {
        self.model.collect_devices(devices)
    }

    fn fork(self, device: &Device) -> Self {
        let stream = self.recipe.stream;
        stream.executes(|| self.changed(|model| model.fork(device)))
    }

    fn to_device(self, device: &Device) -> Self {
        self.changed(|model| model.to_device(device))
    }

    fn train(self) -> Self {
        self.changed(M::train)
    }

    fn valid(&self) -> Self {
        Self::validated(self.model.valid(), self.recipe.clone(), self.validation.clone())
    }

    fn materialize(self) -> Self {
        self.changed(M::materialize)
    }

    fn visit<W: ModuleVisitor>(&self, visitor: &mut W) {
        self.model.visit(visitor);
    }

    fn map<P: ModuleMapper>(self, mapper: &mut P) -> Self {
        self.changed(|model| model.map(mapper))
    }
}

impl<M: fmt::Debug, V> fmt::Debug for Supervised<M, V> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Supervised").field(&self.model).finish()
    }
}

impl<M: fmt::Debug, V> fmt::Display for Supervised<M, V> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Supervised")
    }
}
