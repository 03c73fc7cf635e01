//! What a kind of task brings to a run.

use burn::data::dataloader::DataLoader;
use serde_json::Value;

use super::{Settings, evaluate::evaluate, objective::Objective};
use crate::{
    batch::{Forward, of_seeds},
    data::{Evaluation, Labels, Metric},
    train::{GraphModel, Loader, TaskError},
};

/// What a kind of task brings to a run.
pub(super) struct Plan<'a, M> {
    pub train: Loader,
    /// Those of the training split.
    pub labels: Option<Labels>,
    pub forward: Forward<M>,
    pub metric: Metric,
    pub evaluate: Option<Evaluate<M>>,
    /// The data and the sampling, for a checkpoint folder to record.
    pub identity: &'a dyn Fn() -> Value,
}

/// Validation of a model that predicts the labels of a batch's seeds, if there are any.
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
