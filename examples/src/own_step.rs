//! burn-train's steps for a model whose batches are not graphs from a loader, with a phase for each part.

use std::sync::{
    Arc,
    atomic::{AtomicU64, Ordering},
};

use burn::{
    data::{
        dataloader::{DataLoader, DataLoaderBuilder, batcher::Batcher},
        dataset::InMemDataset,
    },
    module::ModuleDisplay,
    optim::{GradientsParams, ModuleOptimizer, lr_scheduler::module_lr_scheduler::ModuleLearningRate},
    prelude::*,
};
use burn_gnn::{
    memory::{end_step, phase},
    train::{
        StepOutput,
        burn_train::{InferenceStep, TrainOutput, TrainStep},
    },
};
use rand::{SeedableRng, rngs::Xoshiro256PlusPlus};

/// The generator of the examples' data.
pub type Random = Xoshiro256PlusPlus;

/// A model with its loss.
pub trait Objective: Module + ModuleDisplay {
    /// What it learns from.
    type Batch: Send + 'static;

    /// The loss on one batch.
    fn loss(&self, batch: Self::Batch) -> Tensor<1>;
}

/// An [`Objective`] for burn-train.
#[derive(Module, Debug)]
pub struct OwnStep<M> {
    /// The model.
    pub model: M,
}

impl<M: Objective> TrainStep for OwnStep<M> {
    type Input = M::Batch;
    type Output = StepOutput;

    fn step(&self, batch: M::Batch) -> TrainOutput<StepOutput> {
        let loss = {
            let _phase = phase("forward");
            self.model.loss(batch)
        };
        let _phase = phase("backward");
        TrainOutput::new(self, loss.backward(), StepOutput::new(loss))
    }

    fn optimize(self, optimizer: &mut ModuleOptimizer, rate: ModuleLearningRate, grads: GradientsParams) -> Self {
        let optimised = {
            let _phase = phase("optimiser");
            optimizer.step(rate, self, grads)
        };
        end_step();
        optimised
    }
}

impl<M: Objective> InferenceStep for OwnStep<M> {
    type Input = M::Batch;
    type Output = StepOutput;

    fn step(&self, batch: M::Batch) -> StepOutput {
        let _phase = phase("evaluation");
        StepOutput::new(self.model.loss(batch))
    }
}

/// A loader of this many batches an epoch, each made anew.
pub fn fresh_batches<B: Send + Clone + std::fmt::Debug + 'static>(
    batches: usize,
    seed: u64,
    make: impl Fn(&mut Random, &Device) -> B + Send + Sync + 'static,
) -> Arc<dyn DataLoader<B>> {
    struct Fresh<F>(F, AtomicU64);
    impl<B, F: Fn(&mut Random, &Device) -> B + Send + Sync> Batcher<(), B> for Fresh<F> {
        fn batch(&self, _: Vec<()>, device: &Device) -> B {
            let _phase = phase("load");
            self.0(&mut Random::seed_from_u64(self.1.fetch_add(1, Ordering::Relaxed)), device)
        }
    }
    DataLoaderBuilder::new(Fresh(make, (seed << 32).into()))
        .batch_size(1)
        .build(InMemDataset::new(vec![(); batches]))
}
