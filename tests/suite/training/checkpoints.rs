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
use burn_gnn::{
    data::{Labels, generate_communities},
    prelude::*,
    train::TaskError,
};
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
        let (task, model) =
            (task.with_metric(Metric::Loss).with_ranking_among_all(false).with_batch_size(800), model.valid());
        let run = |task: LinkTask, model, epochs| {
            let trained = task
                .clone()
                .with_epochs(epochs)
                .fit(model, AdamConfig::new().init(), ExponentialLrSchedulerConfig::new(0.03, 0.9).init().unwrap())
                .unwrap();
            task.predict(&trained, task.dataset().links(Split::Test).clone()).unwrap()
        };
        let (unbroken, saving) = (run(task.clone(), model.clone(), 2), task.with_checkpoints(folder.path()));
        assert_ne!(run(saving.clone(), model, 1), unbroken);
        // The second time there is nothing left to do.
        for _ in 0..2 {
            assert_eq!(run(saving.clone(), knowledge_graph(device).1, 2), unbroken);
            assert_eq!(
                files(folder.path()),
                ["best-2.bpk", "model-2.bpk", "optim-2.bpk", "scheduler-2.bpk", "state.json", "state.lock"]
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
    let dataset = NodeDataset::new(with_values(&[1.0, 2.0], &[(0, 1)]), Labels::values(1, vec![1.5, 4.0]).unwrap())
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
        loaded.forward(column(&[1.0, 2.0], device).without_autodiff(), Graph::from_edges(2, [(0, 1)], device).unwrap()),
        &[1.5, 4.0],
    );
}

pub fn worsening(device: &Device) -> NodeTask {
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
    let (device, folder, seen) =
        (&Device::flex().autodiff(), tempfile::tempdir().unwrap(), Arc::new(Mutex::new(Vec::new())));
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
    assert!(biases.iter().all(|bias| *bias == biases[0] && (bias[0] - 1.8).abs() < 0.01), "{biases:?}");
    assert_eq!(files(folder.path())[..2], ["best-2.bpk", "model-6.bpk"]);
}

#[test]
fn a_folder_that_cannot_be_resumed_is_an_error_and_is_left_alone() {
    let (device, folder) = (&Device::flex().autodiff(), tempfile::tempdir().unwrap());
    let task = worsening(device).with_checkpoints(folder.path()).with_epochs(1);
    let fit = |task: NodeTask, model| task.fit::<Gcn>(model, AdamConfig::new().init(), 0.1);
    fit(task.clone(), leaning_to_class_0(device)).unwrap();
    let (task, before) = (task.with_epochs(2), files(folder.path()));
    let refused = |result: Result<Gcn, TaskError>, name: &str| {
        assert!(matches!(&result, Err(TaskError::Checkpoint { path, .. }) if path.ends_with(name)), "{result:?}")
    };
    refused(fit(task.clone().with_metric(Metric::Accuracy), leaning_to_class_0(device)), "");
    refused(fit(task.clone(), GcnConfig::new(1, 2).with_bias(false).init(device)), "");
    for name in ["optim-1.bpk", "best-1.bpk", "state.json"] {
        fs::write(folder.path().join(name), "damaged").unwrap();
        refused(fit(task.clone(), leaning_to_class_0(device)), name);
    }
    assert_eq!(files(folder.path()), before);
}

/// The run that each of `tests/fixtures/checkpoints_*` holds the first three epochs of.
fn run_of_the_fixture(folder: Option<&Path>, epochs: usize) -> Vec<f64> {
    let device = &Device::flex().autodiff();
    let graph = with_values(&[1.0, -2.0, 0.5, -1.0, 2.0, -0.5], &[(0, 2), (1, 3), (2, 4)]);
    let dataset = NodeDataset::new(graph, Labels::classes(2, [1, 0, 1, 0, 1, 0]).unwrap())
        .and_then(|dataset| dataset.with_split(Split::Train, 0..4))
        .and_then(|dataset| dataset.with_split(Split::Valid, 4..6))
        .unwrap();
    let task = NodeTask::new(dataset, device).with_epochs(epochs).with_progress(false);
    let task = match folder {
        Some(folder) => task.with_checkpoints(folder),
        None => task.with_metric(Metric::Accuracy),
    };
    let rate = ExponentialLrSchedulerConfig::new(0.2, 0.95).init().unwrap();
    let trained = task.fit(leaning_to_class_0(device), AdamConfig::new().init(), rate);
    values(trained.unwrap().linear.weight.val())
}

fn fixture(version: u32) -> std::path::PathBuf {
    burn_gnn_tests::fixture(&format!("checkpoints_{version}"))
}

#[test]
#[ignore = "writes the fixture of a new format"]
fn write_checkpoints_of_this_version() {
    assert!(!fixture(2).exists(), "a fixture is never written again");
    run_of_the_fixture(Some(&fixture(2)), 3);
}

#[test]
fn a_folder_of_each_version_resumes_as_if_the_run_had_not_stopped() {
    let last = |folder: &Path| {
        leaning_to_class_0(&Device::flex())
            .load_file(folder.join("model-12.bpk"))
            .linear
            .weight
            .val()
    };
    let unbroken = tempfile::tempdir().unwrap();
    // Version 1 chose the best of two classes by accuracy.
    let best = [None, Some(unbroken.path())].map(|folder| run_of_the_fixture(folder, 12));
    for (version, best) in (1..).zip(best) {
        let folder = tempfile::tempdir().unwrap();
        for name in files(&fixture(version)) {
            fs::copy(fixture(version).join(&name), folder.path().join(name)).unwrap();
        }
        let resumed = run_of_the_fixture(Some(folder.path()), 12);
        assert_close(Tensor::<1>::from_floats(&resumed[..], &Device::flex()), &best);
        assert_close(last(folder.path()), &values(last(unbroken.path())));
        assert_eq!(files(folder.path()).len(), 6);
    }
}

#[test]
fn what_a_killed_run_left_half_written_is_removed() {
    let folder = tempfile::tempdir().unwrap();
    run_of_the_fixture(Some(folder.path()), 1);
    let lock = folder.path().join("state.lock");
    fs::write(&lock, fs::read_to_string(&lock).unwrap() + "model-2.bpk\noptim-2.bpk\n").unwrap();
    for name in ["model-2.bpk", ".optim-2.bpk.a1b2c3.burn-gnn-draft", ".state.json.a1b2c3.burn-gnn-draft"] {
        fs::write(folder.path().join(name), "half").unwrap();
    }
    run_of_the_fixture(Some(folder.path()), 2);
    assert_eq!(
        files(folder.path())[1..],
        ["model-2.bpk", "optim-2.bpk", "scheduler-2.bpk", "state.json", "state.lock"]
    );
}

#[test]
fn another_runs_folder_is_refused_by_what_differs() {
    let (device, folder) = (&Device::flex().autodiff(), tempfile::tempdir().unwrap());
    let dataset = generate_communities(60, 0).unwrap();
    let task = |dataset: NodeDataset| {
        NodeTask::new(dataset, device)
            .with_epochs(2)
            .with_progress(false)
            .with_checkpoints(folder.path())
    };
    let (layer, adam) = (SageConfig::new(dataset.input_width(), 5), FusedAdamConfig::new());
    let run = |task: NodeTask, layer: &SageConfig, optimizer, rate: f64| task.run(layer.init(device), optimizer, rate);
    let with_task = |task| run(task, &layer, adam.init(), 0.01);
    let same = || task(dataset.clone());
    assert_eq!(with_task(same()).unwrap().resumed_from, None);

    let other_labels = Labels::classes(5, (0..60).map(|node| dataset.labels().class(59 - node))).unwrap();
    let relabelled = Split::ALL
        .into_iter()
        .fold(NodeDataset::new(dataset.graph().clone(), other_labels).unwrap(), |own, split| {
            own.with_split(split, dataset.split(split)).unwrap()
        });
    let rewired = dataset.clone().map_graph(|graph| graph.subgraph((0..60).rev())).unwrap();
    for (result, name) in [
        (with_task(task(relabelled)), "labels"),
        (with_task(task(dataset.clone().with_fold(1, 5, 0).unwrap())), "split"),
        (with_task(task(rewired)), "graph: edges"),
        (with_task(task(dataset.clone().normalize_rows())), "graph: features"),
        (with_task(same().with_seed(1)), "seed"),
        (with_task(same().with_batch_size(2)), "batch size"),
        (with_task(same().with_neighbors(Neighbors::new([2]))), "neighbours"),
        (with_task(same().with_class_weights([1.0, 9.0, 1.0, 1.0, 3.0])), "loss or class weights"),
        (run(same(), &layer, adam.init(), 0.02), "learning rate (0.01, now 0.02)"),
        (run(same(), &layer, AdamConfig::new().init(), 0.01), "optimiser"),
        (run(same(), &layer, adam.clone().with_weight_decay(1e-5).init(), 0.01), "optimiser"),
        (run(same(), &layer.clone().with_reduce(Reduce::Max), adam.init(), 0.01), "model"),
        (run(same(), &layer.clone().with_dropout(0.1), adam.init(), 0.01), "dropout"),
    ] {
        let message = result.map(drop).expect_err(name).to_string();
        assert!(message.contains("it holds another run") && message.contains(name), "{message}");
    }
    let longer = with_task(same().with_epochs(3).with_patience(9)).unwrap();
    assert_eq!((longer.resumed_from, longer.history.len()), (Some(2), 3));
}

#[test]
fn a_second_run_on_a_folder_is_refused_while_the_first_lasts() {
    let (device, folder) = (Device::flex().autodiff(), tempfile::tempdir().unwrap());
    let task = worsening(&device).with_epochs(1).with_checkpoints(folder.path());
    let fit = |task: &NodeTask| task.fit(leaning_to_class_0(&Device::flex()), AdamConfig::new().init(), 0.1).map(drop);
    let (second, outcome) = (task.clone(), Arc::new(Mutex::new(None)));
    let seen = outcome.clone();
    fit(&task.clone().with_observer(move |_, _| *seen.lock().unwrap() = fit(&second).err())).unwrap();
    assert!(outcome.lock().unwrap().as_ref().unwrap().to_string().contains("another run is using it"));
    fit(&task).unwrap();
}

#[test]
fn the_users_own_files_in_the_folder_stay() {
    let (device, folder) = (&Device::flex().autodiff(), tempfile::tempdir().unwrap());
    let own = ["model-1.bpk", "model-3.bpk", "best-1.bpk", "state.json.new"];
    own.iter().for_each(|name| fs::write(folder.path().join(name), "mine").unwrap());
    for epochs in [3, 4] {
        let task = worsening(device).with_epochs(epochs).with_checkpoints(folder.path());
        task.fit(leaning_to_class_0(device), AdamConfig::new().init(), 0.1).unwrap();
        assert!(own.iter().all(|name| fs::read(folder.path().join(name)).unwrap() == b"mine"));
        assert_eq!(files(folder.path()).len(), own.len() + 6);
    }
}
