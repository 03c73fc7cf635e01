//! Graph tasks, and a learner of one's own.

use std::sync::Arc;

use burn::{optim::AdamConfig, prelude::*};
use burn_gnn::{
    data::{GraphSampler, generate_rings_and_trees},
    prelude::*,
    train::{
        Loader, ProgressRenderer, Supervised,
        burn_train::{
            ExecutionStrategy, Learner, SupervisedTraining, TrainingStrategy, logger::InMemoryMetricLogger,
            metric::LossMetric,
        },
    },
};
use burn_gnn_tests::devices;

#[derive(Module, Debug)]
struct Model {
    atoms: CodeEncoder,
    layer: Gin,
    pool: GlobalPool,
}

impl Model {
    fn new(device: &Device) -> Self {
        Self {
            atoms: CodeEncoderConfig::new(vec![3], 8).init(device),
            layer: GinConfig::new()
                .init(MlpConfig::new(vec![8, 32, 2]).with_norm(Some(Norm::Batch)).init(device), device),
            pool: GlobalPoolConfig::new(Reduce::Mean).init(),
        }
    }
}

impl GraphModel for Model {
    type Output = Tensor<2>;

    fn forward_batch(&self, batch: &Batch) -> Tensor<2> {
        self.pool
            .forward(self.layer.forward(self.atoms.forward(&batch.codes()), batch.edges()), &batch.graph())
    }
}

fn auc(task: &GraphTask, model: &Model) -> f64 {
    task.evaluate(model, Split::Train).unwrap().get(Metric::RocAuc).unwrap()
}

#[test]
fn rings_are_told_from_trees_and_batches_change_no_metric() {
    for device in &devices() {
        // Batch norm's running statistics take some 40 steps to catch up.
        let task = GraphTask::new(generate_rings_and_trees(120, 0).unwrap(), device)
            .with_epochs(25)
            .with_metric(Metric::Loss)
            .with_progress(false);
        let model = task.fit(Model::new(device), AdamConfig::new().init(), 0.03).unwrap();
        let found = auc(&task, &model);
        assert!(found > 0.9, "{found}");
        let [by_count, by_budget] = [task.clone(), task.clone().with_budget(300, 9999)]
            .map(|task| task.evaluate(&model, Split::Train).unwrap().get(Metric::Loss).unwrap());
        assert!((by_count - by_budget).abs() < 1e-5, "{by_count} and {by_budget}");
        assert_eq!(task.predict(&model).unwrap().rows(), 120);
    }
}

#[test]
fn a_model_that_does_not_pool_is_told_so() {
    let device = &Device::flex().autodiff();
    let error = GraphTask::new(generate_rings_and_trees(20, 0).unwrap(), device)
        .fit(GcnConfig::new(3, 2).init(device), AdamConfig::new().init(), 0.1)
        .unwrap_err();
    assert!(error.to_string().ends_with("for 16 graphs; pool the nodes with `GlobalPool`"), "{error}");
}

#[test]
fn the_parts_serve_a_learner_of_ones_own() {
    let (device, dataset) = (Device::flex().autodiff(), generate_rings_and_trees(120, 0).unwrap());
    let [train, valid] = [Split::Train, Split::Valid].map(|split| {
        Arc::new(
            Loader::new(GraphSampler::new(&dataset, split), &device)
                .with_batch_size(16)
                .with_shuffle(true),
        )
    });
    let training = SupervisedTraining::new("", train, valid)
        .with_training_strategy(TrainingStrategy::Default(ExecutionStrategy::SingleDevice(device.clone())))
        .metrics((LossMetric::new(),))
        .with_metric_logger(InMemoryMetricLogger::new())
        .with_application_logger(None)
        .renderer(Box::new(ProgressRenderer::hidden()))
        .grads_accumulation(2)
        .num_epochs(20);
    let model = training
        .launch(Learner::new(Supervised::new(Model::new(&device)), AdamConfig::new().init(), 0.03))
        .model
        .into_model();
    assert!(auc(&GraphTask::new(dataset, &device), &model) > 0.9);
}
