//! Checking a ported model against PyG's output.

use std::path::{Path, PathBuf};

use burn::{nn::LinearConfig, prelude::*};
use burn_gnn::{
    prelude::*,
    store::{StoreError, check_output},
};

/// The weights of an oracle case, and its inputs and output as a recording in `folder`.
fn recorded(case: &str, folder: &Path) -> (StateDict, PathBuf) {
    let all = StateDict::read(format!("{}/oracle/more_cases/{case}.safetensors", env!("CARGO_MANIFEST_DIR"))).unwrap();
    let (mut recording, path) = (all.clone().under("in").unwrap(), folder.join("recording.safetensors"));
    assert!(recording.insert("out", all.get("out").unwrap().clone()).is_none());
    recording.write(&path).unwrap();
    (all.under("param").unwrap(), path)
}

#[test]
fn settings_that_load_alike_are_told_apart() {
    let (folder, device) = (tempfile::tempdir().unwrap(), Device::flex().autodiff());
    let (weights, path) = recorded("GraphSAGE.graph_layer_norm", folder.path());
    let check = |config: StackConfig| {
        let mut model = config.with_dropout(0.5).init_sage(&device);
        weights.load_into(&mut model).unwrap();
        check_output(&model, &path)
    };
    let right = StackConfig::new(5, 6, 3)
        .with_norm(Some(Norm::GraphLayer))
        .with_activation(Activation::Prelu);
    let right = right.with_activation_first(Some(true));
    check(right.clone()).unwrap();
    for wrong in [
        right.clone().with_norm(Some(Norm::Layer)),
        right.clone().with_activation_first(None),
        right.with_norm_epsilon(Some(1e-3)),
    ] {
        assert!(matches!(check(wrong), Err(StoreError::OtherOutput { .. })));
    }
}

#[test]
fn a_recording_that_does_not_fit_is_an_error() {
    let (folder, device) = (tempfile::tempdir().unwrap(), Device::flex());
    let (_, path) = recorded("GCN.weighted", folder.path());
    let original = StateDict::read(&path).unwrap();
    let refused = |d_input: usize, change: fn(&mut StateDict), cause: &str| {
        let mut recording = original.clone();
        change(&mut recording);
        recording.write(&path).unwrap();
        let error = check_output(&GcnConfig::new(d_input, 2).init(&device), &path).unwrap_err().to_string();
        assert!(error.contains(cause), "{error}");
    };
    refused(5, |_| {}, "its output has shape");
    refused(4, |_| {}, "Gcn");
    refused(5, |recording| drop(recording.remove("out")), "no `out`");
    refused(5, |recording| drop(recording.insert("edge_weights", [1.0f32])), "`edge_weights`");
    refused(5, |recording| drop(recording.insert("edge_weight", [1.0f32])), "weights");
}

#[test]
fn named_modules_have_the_keys_of_a_module_dict() {
    let device = Device::flex();
    let named = |names: [&str; 2]| Named::from_iter(names.map(|name| (name, LinearConfig::new(2, 3).init(&device))));
    let (first, mut second) = (named(["paper", "author"]), named(["author", "paper"]));
    let state = StateDict::from_module(&first).unwrap();
    assert!(state.keys().eq(["author.bias", "author.weight", "paper.bias", "paper.weight"]));
    state.load_into(&mut second).unwrap();
    assert_eq!(second["paper"].weight.val().into_data(), first["paper"].weight.val().into_data());
}

#[test]
fn an_activation_before_the_norm_takes_an_index_of_a_sequential() {
    let config = MlpConfig::new(vec![2, 3, 2])
        .with_norm(Some(Norm::Layer))
        .with_activation_first(Some(true));
    let state = StateDict::from_module(&config.init(&Device::flex())).unwrap();
    assert!(
        state
            .keys()
            .filter(|key| key.ends_with("weight"))
            .eq(["0.weight", "2.weight", "3.weight"])
    );
    let mut norm_first = config.with_activation_first(None).init(&Device::flex());
    assert!(matches!(state.load_into(&mut norm_first), Err(StoreError::Mismatch(_))));
}
