//! The file of a saved model.

use std::{fs, path::Path};

use burn::prelude::*;
use burn_gnn::{
    data::{Field, Labels, generate_communities},
    graph::Topology,
    predict::ModelFileError,
    prelude::*,
};
use burn_gnn_tests::{devices, fixture, tangle};

use super::{
    assert_alike, rows,
    shop::{self, Tables, samplings},
};

fn task() -> NodeTask {
    NodeTask::new(generate_communities(60, 0).unwrap(), &Device::flex())
        .with_epochs(2)
        .with_progress(false)
}

fn config() -> StackConfig {
    StackConfig::new(200, 8, 2).with_d_output(Some(5))
}

#[test]
fn a_ready_made_stack_needs_only_its_file() {
    let (folder, device, task) = (tempfile::tempdir().unwrap(), &Device::flex(), task());
    let path = folder.path().join("model");
    let check = |expected: burn_gnn::data::Scores| {
        // The second time, it is the loaded stack that was saved.
        for _ in 0..2 {
            let loaded = ModelFile::read(&path).unwrap().load_stack(device).unwrap();
            assert_eq!(rows(&loaded.on(task.dataset().graph()).unwrap().all_nodes().unwrap()), rows(&expected));
            loaded.save(&path).unwrap();
        }
    };
    macro_rules! check {
        ($($model:expr),*) => {$(
            let predictor = task.predictor(&task.fit($model, FusedAdamConfig::new().init(), 0.01).unwrap()).unwrap();
            predictor.save(&path).unwrap();
            check(predictor.on(task.dataset().graph()).unwrap().all_nodes().unwrap());
        )*};
    }
    check!(
        config().with_dropout(0.5).init_gcn(device),
        config()
            .with_norm(Some(Norm::Batch))
            .with_activation(Activation::Elu(0.5))
            .init_sage(device),
        config().with_jump(Some(Jump::Max)).with_residual(true).init_gin(device),
        config().init_gat(2, device)
    );
}

#[test]
fn other_settings_are_refused_unless_they_are_of_training_alone() {
    let (folder, device) = (tempfile::tempdir().unwrap(), &Device::flex());
    let (path, sage) = (folder.path().join("model.bpk"), SageConfig::new(200, 5));
    let max = sage.clone().with_reduce(Reduce::Max);
    task()
        .predictor(&max.init(device))
        .unwrap()
        .with_settings(&[7])
        .unwrap()
        .save(&path)
        .unwrap();
    let file = ModelFile::read(&path).unwrap();
    assert_eq!(file.settings::<[u8; 1]>().unwrap(), [7]);
    file.load(max.clone().with_dropout(0.3).init(&device.clone().autodiff()), device).unwrap();
    for (other, cause) in [
        (sage, "`model.reduce` is Max in the file, and Mean here"),
        (
            max.clone().with_activation(Activation::Relu),
            "`model.epilogue.activation` is Identity in the file, and Relu here",
        ),
        (max.clone().with_normalize(true), "`model.normalize` is false in the file, and true here"),
        (max.with_root_weight(false), "`model.root` is Linear in the file, and None here"),
    ] {
        let error = file.load(other.init(device), device).unwrap_err().to_string();
        assert_eq!(error, format!("{} holds another model: {cause}", path.display()));
    }
    assert!(matches!(file.load_stack(device), Err(ModelFileError::Mismatch { .. })));

    task().predictor(&GcnConfig::new(200, 5).init(device)).unwrap().save(&path).unwrap();
    let other = ModelFile::read(&path).unwrap().load(SgcConfig::new(200, 5).init(device), device);
    assert!(other.unwrap_err().to_string().contains("is Gcn in the file, and Sgc here"));
}

#[test]
fn a_damaged_or_newer_file_is_refused_and_bare_weights_say_what_they_lack() {
    let (folder, device) = (tempfile::tempdir().unwrap(), &Device::flex());
    let (path, model) = (folder.path().join("model.bpk"), config().init_gcn(device));
    let (task, predictor) = (task(), task().predictor(&model).unwrap());
    predictor.save(&path).unwrap();
    let whole = fs::read(&path).unwrap();
    let expected = rows(&predictor.on(task.dataset().graph()).unwrap().nodes(["0"]).unwrap());
    let mut refused = 0;
    for at in (0..whole.len()).step_by(37) {
        fs::write(&path, &whole[..at]).unwrap();
        assert!(ModelFile::read(&path).is_err(), "cut at {at}");
        let mut flipped = whole.clone();
        flipped[at] ^= 1;
        fs::write(&path, flipped).unwrap();
        // Padding means nothing.
        match ModelFile::read(&path).and_then(|file| file.load_stack(device)) {
            Ok(loaded) => assert_eq!(rows(&loaded.on(task.dataset().graph()).unwrap().nodes(["0"]).unwrap()), expected),
            Err(_) => refused += 1,
        }
    }
    assert!(refused > whole.len() / 37 / 2);

    let (mut newer, key) = (whole.clone(), b"burn-gnn.version");
    newer[whole.windows(key.len()).position(|bytes| bytes == key).unwrap() + key.len() + 1] = b'2';
    fs::write(&path, newer).unwrap();
    assert!(ModelFile::read(&path).unwrap_err().to_string().contains("version 2 of the format"));

    model.clone().save_file(&path).unwrap();
    let bare = ModelFile::read(&path).unwrap();
    assert!(matches!(bare.load(model, device), Err(ModelFileError::OnlyWeights { .. })));
    let upgraded = task.predictor(&bare.load_weights(config().init_gcn(device)).unwrap()).unwrap();
    assert_eq!(rows(&upgraded.on(task.dataset().graph()).unwrap().nodes(["0"]).unwrap()), expected);
    let released = ModelFile::read(fixture("release_0_1.bpk")).unwrap();
    assert!(
        released
            .preprocessing()
            .unwrap_err()
            .to_string()
            .contains("only weights, and no preprocessing")
    );
}

/// With more categories than get a column each.
fn many_categories() -> GraphData {
    let names = Vec::from_iter((0..600).map(|node| format!("c{node}")));
    let graph = GraphData::new(Topology::from_edges(600, tangle(600, 600, 900)).unwrap()).unwrap();
    graph
        .with_node_field("name", Field::categories(names.iter().map(String::as_str)).unwrap())
        .unwrap()
}

fn scores_of_the_fixtures(folder: &Path, device: &Device) -> [burn_gnn::data::Scores; 2] {
    let stack = ModelFile::read(folder.join("stack.bpk")).unwrap().load_stack(device).unwrap();
    [
        shop::load(&folder.join("shop.bpk"), device)
            .on(&shop::read(folder).unwrap())
            .unwrap()
            .all_nodes(),
        stack.on(&many_categories()).unwrap().nodes((0..20).map(|node| node.to_string())),
    ]
    .map(Result::unwrap)
}

#[test]
fn files_of_version_1_still_predict_what_they_did_on_every_device() {
    let folder = fixture("model_1");
    let expected: [Vec<(String, Vec<f32>)>; 2] =
        serde_json::from_slice(&fs::read(folder.join("expected.json")).unwrap()).unwrap();
    for device in devices() {
        for (found, expected) in scores_of_the_fixtures(&folder, &device).iter().zip(&expected) {
            assert_eq!(found.len(), expected.len());
            for ((key, found), expected) in rows(found).iter().zip(expected) {
                let is_close = |(a, b): (&f32, &f32)| (a - b).abs() <= 1e-4 * b.abs().max(1.0);
                assert!(
                    *key == expected.0 && found.iter().zip(&expected.1).all(is_close),
                    "{found:?} for {expected:?}"
                );
            }
        }
    }
}

#[test]
#[ignore = "writes the fixture of a new version of the format"]
fn write_models_of_this_version() {
    let (folder, device) = (fixture("model_1"), &Device::flex());
    fs::create_dir(&folder).expect("a version's fixture is written once");
    Tables::draw(1, 2, [2, 20]).write(&folder, 0, false);
    let predictor = shop::predictor(&Tables::draw(0, 0, [0, 20]), samplings()[5].clone());
    predictor.save(folder.join("shop.bpk")).unwrap();

    let graph = many_categories().symmetrize().unwrap().with_inputs(["name"]).unwrap();
    let dataset = NodeDataset::new(graph, Labels::classes(3, (0..600).map(|node| node % 3)).unwrap()).unwrap();
    let dataset = dataset.with_random_split(0.1, 0.1, 0).unwrap();
    let config = StackConfig::new(dataset.input_width(), 4, 2)
        .with_d_output(Some(3))
        .with_norm(Some(Norm::Batch));
    NodeTask::new(dataset, device)
        .predictor(&config.init_gat(2, device))
        .unwrap()
        .save(folder.join("stack.bpk"))
        .unwrap();

    let scores = scores_of_the_fixtures(&folder, device);
    assert_alike(&scores[0], &predictor.on(&shop::read(&folder).unwrap()).unwrap().all_nodes().unwrap());
    fs::write(folder.join("expected.json"), serde_json::to_vec(&scores.each_ref().map(rows)).unwrap()).unwrap();
}
