//! The parts of a training run that differ between node, link and graph tasks.

use burn::data::dataloader::DataLoader;
use serde_json::Value;

use super::{Settings, evaluate::evaluate, objective::Objective};
use crate::{
    batch::{Forward, of_seeds},
    data::{Evaluation, Labels, Metric},
    train::{GraphModel, Loader, MemoryPlan, TaskError},
};

/// What a node, link or graph task supplies to the shared training code.
pub(super) struct Plan<'a, M> {
    pub train: Loader,
    /// The labels of the training split.
    pub labels: Option<Labels>,
    pub forward: Forward<M>,
    pub metric: Metric,
    pub evaluate: Option<Evaluate<M>>,
    pub memory: Option<MemoryPlan>,
    /// Describes the data and the sampling, for a checkpoint folder to record.
    pub identity: &'a dyn Fn() -> Value,
}

/// The validation function for a model that predicts the labels of a batch's seeds. `None` if `valid` is empty.
pub(super) fn of_labels<M: GraphModel + 'static>(settings: &Settings, valid: Loader) -> Option<Evaluate<M>> {
    let settings = settings.clone();
    (valid.num_items() > 0).then(|| -> Evaluate<M> {
        Box::new(move |model, objective| evaluate((&settings, objective), model, of_seeds, &valid, false))
    })
}

impl<M> Plan<'_, M> {
    pub fn train_items(&self) -> usize {
        self.train.num_items()
    }
}

pub(super) type Evaluate<M> = Box<dyn Fn(&M, &Objective) -> Result<Evaluation, TaskError> + Send + Sync>;
