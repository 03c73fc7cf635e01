//! Checkpoints, resuming and early stopping.

use std::{
    fs,
    path::Path,
    sync::{Arc, Mutex},
};

use burn::{
    optim::{AdamConfig, lr_scheduler::exponential::ExponentialLrSchedulerConfig},
    prelude::*,
};
use burn_gnn::{data::Labels, prelude::*, train::TaskError};
use burn_gnn_tests::{assert_close, column, devices, values, with_values};

use super::{
    links::knowledge_graph,
    nodes::{contradiction, leaning_to_class_0},
};

fn files(folder: &Path) -> Vec<String> {
    let mut names = Vec::from_iter(
        fs::read_dir(folder)
            .unwrap()
            .map(|entry| entry.unwrap().file_name().into_string().unwrap()),
    );
    names.sort();
    names
}

/// With sampling, a scheduler, Adam's moments and an embedding table's.
#[test]
fn a_resumed_run_equals_an_unbroken_one() {
    for device in &devices() {
        let (folder, (task, model)) = (tempfile::tempdir().unwrap(), knowledge_graph(device));
        let (task, model) = (
            task.with_metric(Metric::Loss)
                .with_ranking_among_all(false)
                .with_batch_size(800),
            model.valid(),
        );
        let run = |task: LinkTask, model, epochs| {
            let trained = task
                .clone()
                .with_epochs(epochs)
                .fit(
                    model,
                    AdamConfig::new().init(),
                    ExponentialLrSchedulerConfig::new(0.03, 0.9).init().unwrap(),
                )
                .unwrap();
            task.predict(&trained, task.dataset().links(Split::Test).clone())
                .unwrap()
        };
        let (unbroken, saving) = (
            run(task.clone(), model.clone(), 2),
            task.with_checkpoints(folder.path()),
        );
        assert_ne!(run(saving.clone(), model, 1), unbroken);
        // The second time there is nothing left to do.
        for _ in 0..2 {
            assert_eq!(run(saving.clone(), knowledge_graph(device).1, 2), unbroken);
            assert_eq!(
                files(folder.path()),
                [
                    "best-2.bpk",
                    "model-2.bpk",
                    "optim-2.bpk",
                    "scheduler-2.bpk",
                    "state.json"
                ]
            );
        }
    }
}

#[test]
fn a_checkpoint_loads_into_a_fresh_model_with_its_trained_eps() {
    let (device, folder) = (&Device::flex().autodiff(), tempfile::tempdir().unwrap());
    let gin = || {
        GinConfig::new().with_train_eps(true).init(
            MlpConfig::new(vec![1, 1])
                .with_bias(false)
                .with_initializer(burn::nn::Initializer::Ones)
                .init(device)
                .no_grad(),
            device,
        )
    };
    let dataset = NodeDataset::new(
        with_values(&[1.0, 2.0], &[(0, 1)]),
        Labels::values(1, vec![1.5, 4.0]).unwrap(),
    )
    .unwrap()
    .with_split(Split::Train, [0, 1])
    .unwrap();
    NodeTask::new(dataset, device)
        .with_epochs(1)
        .with_progress(false)
        .with_checkpoints(folder.path())
        .fit(gin(), burn::optim::SgdConfig::new().init(), 0.2)
        .unwrap();
    let loaded = gin().load_file(folder.path().join("model-1.bpk")).valid();
    assert_close(
        loaded.forward(
            column(&[1.0, 2.0], device).without_autodiff(),
            Graph::from_edges(2, [(0, 1)], device).unwrap(),
        ),
        &[1.5, 4.0],
    );
}

fn worsening(device: &Device) -> NodeTask {
    NodeTask::new(
        contradiction()
            .with_split(Split::Train, [0])
            .unwrap()
            .with_split(Split::Valid, [1])
            .unwrap(),
        device,
    )
    .with_metric(Metric::Loss)
    .with_progress(false)
}

#[test]
fn patience_ends_a_run_and_the_best_model_outlives_a_restart() {
    let (device, folder, seen) = (
        &Device::flex().autodiff(),
        tempfile::tempdir().unwrap(),
        Arc::new(Mutex::new(Vec::new())),
    );
    let log = seen.clone();
    let task = worsening(device)
        .with_patience(3)
        .with_validation_interval(2)
        .with_checkpoints(folder.path())
        .with_observer(move |epoch, _| log.lock().unwrap().push(epoch));
    let biases = [4, 100, 100].map(|epochs| {
        values(
            task.clone()
                .with_epochs(epochs)
                .fit(leaning_to_class_0(device), AdamConfig::new().init(), 0.1)
                .unwrap()
                .linear
                .bias
                .unwrap()
                .val(),
        )
    });
    assert_eq!(*seen.lock().unwrap(), [2, 4, 6]);
    assert!(
        biases
            .iter()
            .all(|bias| *bias == biases[0] && (bias[0] - 1.8).abs() < 0.01),
        "{biases:?}"
    );
    assert_eq!(files(folder.path())[..2], ["best-2.bpk", "model-6.bpk"]);
}

#[test]
fn a_folder_that_cannot_be_resumed_is_an_error_and_is_left_alone() {
    let (device, folder) = (&Device::flex().autodiff(), tempfile::tempdir().unwrap());
    let task = worsening(device)
        .with_checkpoints(folder.path())
        .with_epochs(1);
    let fit = |task: NodeTask, model| task.fit::<Gcn>(model, AdamConfig::new().init(), 0.1);
    fit(task.clone(), leaning_to_class_0(device)).unwrap();
    let (task, before) = (task.with_epochs(2), files(folder.path()));
    let refused = |result: Result<Gcn, TaskError>, name: &str| {
        assert!(
            matches!(&result, Err(TaskError::Checkpoint { path, .. }) if path.ends_with(name)),
            "{result:?}"
        )
    };
    refused(
        fit(
            task.clone().with_metric(Metric::Accuracy),
            leaning_to_class_0(device),
        ),
        "",
    );
    refused(
        fit(
            task.clone(),
            GcnConfig::new(1, 2).with_bias(false).init(device),
        ),
        "best-1.bpk",
    );
    for name in ["optim-1.bpk", "state.json"] {
        fs::write(folder.path().join(name), "damaged").unwrap();
        refused(fit(task.clone(), leaning_to_class_0(device)), name);
    }
    assert_eq!(files(folder.path()), before);
}

/// The run that `tests/fixtures/checkpoints_1` holds the first three epochs of.
fn run_of_the_fixture(folder: Option<&Path>, epochs: usize) -> Vec<f64> {
    let device = &Device::flex().autodiff();
    let graph = with_values(
        &[1.0, -2.0, 0.5, -1.0, 2.0, -0.5],
        &[(0, 2), (1, 3), (2, 4)],
    );
    let dataset = NodeDataset::new(graph, Labels::classes(2, [1, 0, 1, 0, 1, 0]).unwrap())
        .and_then(|dataset| dataset.with_split(Split::Train, 0..4))
        .and_then(|dataset| dataset.with_split(Split::Valid, 4..6))
        .unwrap();
    let task = NodeTask::new(dataset, device)
        .with_epochs(epochs)
        .with_progress(false);
    let task = match folder {
        Some(folder) => task.with_checkpoints(folder),
        None => task.with_metric(Metric::Accuracy),
    };
    let rate = ExponentialLrSchedulerConfig::new(0.2, 0.95).init().unwrap();
    let trained = task.fit(leaning_to_class_0(device), AdamConfig::new().init(), rate);
    values(trained.unwrap().linear.weight.val())
}

#[test]
fn a_folder_of_version_1_resumes_as_if_the_run_had_not_stopped() {
    let folder = tempfile::tempdir().unwrap();
    let fixture = Path::new(env!("CARGO_MANIFEST_DIR")).join("fixtures/checkpoints_1");
    for entry in std::fs::read_dir(fixture).unwrap() {
        let path = entry.unwrap().path();
        std::fs::copy(&path, folder.path().join(path.file_name().unwrap())).unwrap();
    }
    assert_eq!(
        run_of_the_fixture(Some(folder.path()), 12),
        run_of_the_fixture(None, 12)
    );
}
