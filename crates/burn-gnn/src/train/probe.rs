//! Linear evaluation of node embeddings.

use burn::{
    module::ParamGroup,
    nn::{Initializer, Linear, LinearConfig},
    optim::lr_scheduler::cosine::CosineAnnealingLrSchedulerConfig,
    prelude::*,
};

use super::{FusedAdamConfig, NodeTask, TaskError};
use crate::{
    batch::{Batch, GraphModel},
    data::{DataError, Evaluation, Field, GraphData, NodeDataset, Role, Split},
    graph::Topology,
    nn::FeedForward,
};

const STEPS: usize = 300;
const LEARNING_RATE: f64 = 0.1;

/// Fits a linear model from fixed embeddings to the labels of the training split, and evaluates it on `split`.
///
/// `embeddings` has a row for each of the data set's labelled type of node. They are centred and scaled to a mean square of
/// 1 on the training nodes. The model is logistic or ridge regression with a penalty of half the squared weights, like
/// scikit-learn's `LogisticRegression` with `C=1`. It starts from zero, so the result is not random.
pub fn linear_probe(
    dataset: &NodeDataset,
    embeddings: &Field,
    split: Split,
    device: &Device,
) -> Result<Evaluation, TaskError> {
    let (train, scored, nodes) = (dataset.split(Split::Train), dataset.split(split), dataset.labels().rows());
    if embeddings.rows() != nodes {
        return Err(DataError::Invalid(format!("there are {} embeddings for {nodes} nodes", embeddings.rows())).into());
    }
    if let Some(empty) = [Split::Train, split].into_iter().find(|&split| dataset.split(split).is_empty()) {
        return Err(TaskError::EmptySplit(empty));
    }
    let rows = [train, scored].concat();
    let graph = GraphData::new(Topology::from_lists::<u32>(rows.len(), &[], &[]).map_err(DataError::from)?)?;
    let graph = graph.with_node_field(Role::Features, standardized(&embeddings.select(&rows), train.len())?)?;
    let probed = NodeDataset::new(graph, dataset.labels().select(&rows))?
        .with_split(Split::Train, 0..train.len())?
        .with_split(Split::Test, train.len()..rows.len())?;

    let linear = LinearConfig::new(embeddings.width(), dataset.labels().num_outputs());
    let model = Probe { linear: linear.with_initializer(Initializer::Zeros).init(device) };
    let optimizer = FusedAdamConfig::new().with_weight_decay((train.len() as f64).recip()).init();
    let optimizer = optimizer.with_group(ParamGroup::from_path("linear.bias"), FusedAdamConfig::new().build(), None);
    let schedule = CosineAnnealingLrSchedulerConfig::new(LEARNING_RATE, STEPS)
        .init()
        .expect("the constants are valid");
    let task = NodeTask::new(probed, device).with_epochs(STEPS).with_workers(0).with_progress(false);
    task.evaluate(&task.fit(model, optimizer, schedule)?, Split::Test)
}

/// Centres each column and scales all alike, by the statistics of the first `fitted` rows.
fn standardized(embeddings: &Field, fitted: usize) -> Result<Field, DataError> {
    let (values, width) = (embeddings.to_floats(), embeddings.width());
    let mut means = vec![0.0; width];
    for row in values.chunks(width).take(fitted) {
        means
            .iter_mut()
            .zip(row)
            .for_each(|(mean, &value)| *mean += f64::from(value) / fitted as f64);
    }
    let centered = || values.iter().zip(means.iter().cycle()).map(|(&value, mean)| f64::from(value) - mean);
    let mean_square = centered().take(fitted * width).map(|value| value * value).sum::<f64>() / (fitted * width) as f64;
    let scale = if mean_square > 0.0 { mean_square.sqrt() } else { 1.0 };
    Field::floats(width, centered().map(|value| (value / scale) as f32).collect())
}

#[derive(Module, Debug)]
struct Probe {
    linear: Linear,
}

impl GraphModel for Probe {
    type Output = Tensor<2>;

    fn forward_batch(&self, batch: &Batch) -> Tensor<2> {
        FeedForward::forward(&self.linear, batch.inputs())
    }
}
