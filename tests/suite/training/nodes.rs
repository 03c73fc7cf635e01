//! Node tasks.

use burn::{
    nn::Initializer,
    optim::{AdamConfig, SgdConfig, decay::WeightDecayConfig},
    prelude::*,
};
use burn_gnn::{
    data::{Field, LabelKind, Labels, RandomWalks, Role, generate_communities, read_planetoid},
    prelude::*,
    train::TaskError,
};
use burn_gnn_tests::{assert_close, data_folder, devices, shop, with_values};

#[derive(Module, Debug)]
struct Model {
    hidden: Gcn,
    output: Gcn,
}

impl Model {
    fn new(dataset: &NodeDataset, device: &Device) -> Self {
        let hidden = GcnConfig::new(dataset.input_width(), 16)
            .with_activation(Activation::Relu)
            .with_dropout(0.5);
        Self { hidden: hidden.init(device), output: GcnConfig::new(16, dataset.labels().num_outputs()).init(device) }
    }
}

impl GraphLayer for Model {
    fn forward(&self, x: Tensor<2>, edges: impl Into<Edges>) -> Tensor<2> {
        let edges = edges.into();
        self.output.forward(self.hidden.forward(x, &edges), &edges)
    }
}

fn accuracy(task: &NodeTask, model: &impl GraphModel, split: Split) -> f64 {
    task.evaluate(model, split).unwrap().get(Metric::Accuracy).unwrap()
}

fn test_accuracy(dataset: NodeDataset, epochs: usize, device: &Device) -> f64 {
    let model = Model::new(&dataset, device);
    let task = NodeTask::new(dataset, device).with_epochs(epochs).with_progress(false);
    let optimizer = AdamConfig::new().with_weight_decay(Some(WeightDecayConfig::new(5e-4))).init();
    accuracy(&task, &task.fit(model, optimizer, 0.02).unwrap(), Split::Test)
}

/// Chance is 0.2. Other tests draw from the same generator, so the bounds hold for any seed.
#[test]
fn a_gcn_learns_the_generated_graph_on_every_kind_of_device() {
    let others = [Device::flex(), Device::flex().autodiff().gradient_checkpointing()];
    for device in devices().iter().chain(&others) {
        let accuracy = test_accuracy(generate_communities(1000, 1).unwrap(), 20, device);
        assert!(accuracy > 0.7, "{accuracy} on {device:?}");
    }
}

#[test]
#[cfg_attr(feature = "gpu", ignore = "uses no GPU, so the CPU's run has it")]
fn a_gcn_learns_cora() {
    let Some(folder) = data_folder("cora") else {
        return;
    };
    let accuracy = test_accuracy(read_planetoid(folder).unwrap().normalize_rows(), 100, &Device::flex().autodiff());
    assert!(accuracy > 0.78, "{accuracy}");
}

/// Two equal nodes of different classes: what training learns, validation gets wrong.
pub fn contradiction() -> NodeDataset {
    NodeDataset::new(with_values(&[1.0; 2], &[]), Labels::classes(2, [1, 0]).unwrap()).unwrap()
}

pub fn leaning_to_class_0(device: &Device) -> Gcn {
    let mut layer = GcnConfig::new(1, 2).with_initializer(Initializer::Zeros).init(device);
    layer.linear.bias = Some(burn::module::Param::from_data([2.0, 0.0], device));
    layer
}

#[test]
fn the_best_epoch_is_returned_or_without_validation_the_last() {
    for device in &devices() {
        let trained = contradiction().with_split(Split::Train, [0]).unwrap();
        for (dataset, on_training) in [(trained.clone().with_split(Split::Valid, [1]).unwrap(), 0.0), (trained, 1.0)] {
            let task = NodeTask::new(dataset, device).with_epochs(30).with_progress(false);
            let model = task.fit(leaning_to_class_0(device), AdamConfig::new().init(), 0.1).unwrap();
            assert_eq!(accuracy(&task, &model, Split::Train), on_training);
            if on_training == 0.0 {
                // Adam's first step moves each weight by the learning rate.
                assert_close(model.linear.weight.val(), &[-0.1, 0.1]);
                assert_close(model.linear.bias.unwrap().val(), &[1.9, 0.1]);
            }
        }
    }
}

#[test]
fn what_cannot_be_trained_is_an_error() {
    let device = Device::flex().autodiff();
    let fit = |dataset, model, learning_rate: f64| {
        let task = NodeTask::new(dataset, &device).with_epochs(5).with_progress(false);
        let optimizer = SgdConfig::new().with_weight_decay(Some(WeightDecayConfig::new(1.0))).init();
        task.fit::<Gcn>(model, optimizer, learning_rate)
    };
    let trained = contradiction().with_split(Split::Train, [0]).unwrap();
    let narrow = GcnConfig::new(1, 1).init(&device);
    assert!(matches!(fit(contradiction(), narrow.clone(), 0.1), Err(TaskError::EmptySplit(Split::Train))));
    assert!(matches!(
        fit(trained.clone(), narrow, 0.1),
        Err(TaskError::Output(cause)) if cause.ends_with("2 classes")
    ));
    assert!(matches!(fit(trained, leaning_to_class_0(&device), 1e30), Err(TaskError::NotFinite)));
}

#[test]
fn the_same_model_learns_from_neighbourhoods_and_from_random_walks() {
    let (device, dataset) = (&Device::flex().autodiff(), generate_communities(1000, 1).unwrap());
    let task = NodeTask::new(dataset.clone(), device).with_epochs(10).with_progress(false);
    for task in [
        task.clone().with_neighbors(Neighbors::new([4, 4])).with_batch_size(32),
        task.with_random_walks(RandomWalks::new(60, 4).with_batches(4)),
    ] {
        let model = task.fit(Model::new(&dataset, device), AdamConfig::new().init(), 0.02).unwrap();
        let (found, outputs) = (accuracy(&task, &model, Split::Test), task.predict(&model).unwrap());
        assert!(found > 0.7, "{found} for {task:?}");
        assert_eq!((outputs.rows(), outputs.width()), (1000, 5));
    }
}

#[test]
fn missing_targets_are_skipped_in_regression_and_in_multi_label_classification() {
    let x = Vec::from_iter((0..40).map(|node| node as f32 / 20.0 - 0.975));
    for (kind, metric, bounds) in
        [(LabelKind::Values, Metric::Rmse, 0.0..=0.05), (LabelKind::Binary, Metric::RocAuc, 1.0..=1.0)]
    {
        let target = |value: f32| {
            if kind == LabelKind::Binary { f32::from(value > 0.0) } else { value }
        };
        let targets = x
            .iter()
            .enumerate()
            .flat_map(|(node, x)| [if node % 2 == 0 { f32::NAN } else { target(x + 0.5) }, target(-x)]);
        let labels = Labels::from_field(&Field::floats(2, targets.collect()).unwrap(), kind).unwrap();
        let dataset = NodeDataset::new(with_values(&x, &[]), labels).unwrap();
        let dataset = Split::ALL
            .into_iter()
            .zip(0..)
            .fold(dataset, |dataset, (split, first)| dataset.with_split(split, (first..40).step_by(3)).unwrap());
        let device = &Device::flex().autodiff();
        let task = NodeTask::new(dataset, device).with_epochs(100).with_progress(false);
        let model = task
            .fit(GcnConfig::new(1, 2).with_initializer(Initializer::Zeros).init(device), AdamConfig::new().init(), 0.05)
            .unwrap();
        let found = task.evaluate(&model, Split::Test).unwrap().get(metric).unwrap();
        assert!(bounds.contains(&found), "{metric} is {found}");
    }
}

#[test]
fn a_loss_and_a_transform_of_ones_own_fit_in() {
    let device = &Device::flex().autodiff();
    let dataset = contradiction()
        .map_graph(|graph| graph.with_node_field("goal", Field::numbers(vec![6.0, 0.0])))
        .unwrap()
        .with_split(Split::Train, [0])
        .unwrap();
    let task = NodeTask::new(dataset, device).with_epochs(1).with_progress(false);
    let task = task
        .with_transform(|batch| batch.clone().with_features(batch.inputs() * 2.0))
        .with_loss(|outputs, batch| (outputs - batch.seed_field("goal")).square().sum());
    let model = task
        .fit(GcnConfig::new(1, 1).with_initializer(Initializer::Zeros).init(device), SgdConfig::new().init(), 0.01)
        .unwrap();
    assert_close(model.linear.weight.val(), &[0.24]);
    let loss = task.evaluate(&model, Split::Train).unwrap().get(Metric::Loss).unwrap();
    assert!((loss - 5.4 * 5.4).abs() < 1e-4, "{loss}");
}

#[test]
fn one_type_of_a_heterogeneous_graph_is_learned_on_blocks() {
    let graph = shop();
    let signs = graph.node_sets()[1]
        .fields()
        .get(Role::Features)
        .unwrap()
        .to_floats()
        .iter()
        .step_by(4)
        .map(|&value| u32::from(value > 0.0))
        .collect::<Vec<_>>();
    let dataset = NodeDataset::of_type(graph.clone(), "item", Labels::classes(2, signs).unwrap())
        .unwrap()
        .with_split(Split::Train, 0..30)
        .unwrap();
    for device in &devices() {
        let model = super::PerRelation::new(&graph, 2, device);
        let task = NodeTask::new(dataset.clone(), device)
            .with_epochs(15)
            .with_progress(false)
            .with_batch_size(15);
        let too_deep = task.clone().with_batch_size(4).with_neighbors(Neighbors::all(3).with_blocks(true)).fit(
            model.clone(),
            AdamConfig::new().init(),
            0.2,
        );
        assert!(too_deep.unwrap_err().to_string().ends_with("give a fan-out for each layer"));
        let task = task.with_neighbors(Neighbors::new([2]).with_blocks(true));
        let found = accuracy(&task, &task.fit(model, AdamConfig::new().init(), 0.2).unwrap(), Split::Train);
        assert!(found > 0.8, "{found}");
    }
}
