//! Files that PyTorch wrote. `fixtures/README.md` says how.

use std::fs;

use burn::{
    nn::{
        attention::{MhaInput, MultiHeadAttention, MultiHeadAttentionConfig},
        conv::{Conv1d, Conv1dConfig},
        gru::{Gru, GruConfig},
        *,
    },
    prelude::*,
};
use burn_gnn::{prelude::*, store::StoreError};
use burn_gnn_tests::{assert_close, data_folder, devices, fixture};
use clap::Parser;

use super::{contents, graph, snapshot};

#[path = "../../../examples/pyg_checkpoint.rs"]
#[allow(dead_code, reason = "its `main` is not called")]
mod example;

/// `Mixed` of `oracle/checkpoints.py`.
#[derive(Module, Debug)]
struct Mixed {
    embedding: Embedding,
    convs: Vec<AnyLayer>,
    norm: BatchNorm,
    gin: Gin,
    act: PRelu,
    gru: Gru,
    lstm: BiLstm,
    attention: MultiHeadAttention,
    filter: Conv1d,
    final_norm: LayerNorm,
    head: Mlp,
}

impl Mixed {
    fn new(device: &Device) -> Self {
        let network = |widths| MlpConfig::new(widths).with_norm(Some(Norm::Batch));
        let shared = GatV2Config::new(4, 2).with_heads(2).with_shared_weights(true);
        Self {
            embedding: EmbeddingConfig::new(5, 4).init(device),
            convs: vec![GcnConfig::new(4, 4).init(device).into(), shared.init(device).into()],
            norm: BatchNormConfig::new(4).init(device),
            gin: GinConfig::new().init(network(vec![4, 6, 4]).with_dropout(0.5).init(device), device),
            act: PReluConfig::new().init(device),
            gru: GruConfig::new(4, 4, true).init(device),
            lstm: BiLstmConfig::new(4, 2, true).init(device),
            attention: MultiHeadAttentionConfig::new(4, 2).init(device),
            filter: Conv1dConfig::new(4, 4, 1).init(device),
            final_norm: LayerNormConfig::new(4).init(device),
            head: network(vec![4, 4, 3]).init(device),
        }
    }

    fn forward(&self) -> Tensor<2> {
        let first = self.embedding.weight.val();
        let graph = graph(&first.device());
        let x = self.convs.iter().fold(first.clone(), |x, conv| conv.forward(x, &graph));
        let x = self.act.forward(self.gin.forward(self.norm.forward(x), &graph));
        let x = self.gru.forward(x.unsqueeze_dim(1), Some(first)).swap_dims(0, 1);
        let x = x.clone() + self.lstm.forward(x, None).0;
        let x = x.clone() + self.attention.forward(MhaInput::self_attn(x)).context;
        let x = self.filter.forward(x.transpose()).transpose().squeeze_dim::<2>(0);
        self.head.forward(self.final_norm.forward(x))
    }
}

fn read(name: &str) -> StateDict {
    StateDict::read(fixture(name)).unwrap()
}

fn expected() -> Vec<f64> {
    read("mixed_output.safetensors").get("out").unwrap().iter().collect()
}

#[test]
fn a_mixed_model_predicts_as_in_pytorch_from_every_kind_of_file() {
    let training = read("mixed_training.pth").under("model.module").unwrap();
    for device in &devices() {
        for state in [read("mixed.pt"), read("mixed.safetensors"), read("whole_model.pt"), training.clone()] {
            let mut model = Mixed::new(device);
            state.load_into(&mut model).unwrap();
            assert_close(model.valid().forward(), &expected());
        }
    }
}

#[test]
fn a_loaded_model_keeps_its_ids_and_what_it_trains() {
    let mut model = Mixed::new(&Device::flex().autodiff());
    model.embedding = model.embedding.freeze();
    let id = model.act.alpha.id;
    // An update of the running statistics that is still pending must not outlast the loading.
    model.forward().sum().backward();
    let mut evaluating = model.valid();
    for model in [&mut model, &mut evaluating] {
        read("mixed.pt").load_into(model).unwrap();
        assert_close(model.valid().forward(), &expected());
    }
    for model in [model, evaluating.train()] {
        let grads = model.forward().sum().backward();
        assert!(model.act.alpha.id == id && model.act.alpha.grad(&grads).is_some());
        assert!(model.gin.eps.grad(&grads).is_none() && model.embedding.weight.grad(&grads).is_none());
    }
}

#[test]
fn writing_gives_pytorchs_own_file_back() {
    let (original, device) = (read("mixed.safetensors"), Device::flex());
    let (mut model, mut state) = (Mixed::new(&device), original.clone());
    state.update_from(&model).unwrap();
    assert_ne!(contents(&state), contents(&original));
    original.load_into(&mut model).unwrap();
    state.update_from(&model).unwrap();
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("mödel 1.safetensors");
    for _ in 0..2 {
        state.write(&path).unwrap();
        assert_eq!(contents(&StateDict::read(&path).unwrap()), contents(&original));
    }
    assert_eq!(fs::read_dir(folder.path()).unwrap().count(), 1);

    let plain = folder.path().join("plain");
    fs::write(&plain, "").unwrap();
    let [written, usual] = [path, plain].map(|path| fs::metadata(path).unwrap().permissions());
    assert_eq!(written, usual);
}

#[test]
fn every_difference_is_listed_and_the_model_is_untouched() {
    let device = &Device::flex();
    let mut model = Mixed::new(device);
    model.embedding = EmbeddingConfig::new(6, 4).init(device);
    model.convs[0] = GcnConfig::new(4, 3).with_bias(false).init(device).into();
    let before = snapshot(&model);
    let mut state = read("mixed.pt").without("act").unwrap().renamed("filter.bias", "stray").unwrap();
    let error = state.load_into(&mut model).unwrap_err();
    assert_eq!(
        error.to_string(),
        "the state dict does not fit the module
  missing: act.weight
  missing: filter.bias
  extra: convs.0.bias
  extra: stray
  misshapen: convs.0.lin.weight is [4, 4], but the module needs [3, 4]
  misshapen: embedding.weight is [5, 4], but the module needs [6, 4]"
    );
    assert_eq!(snapshot(&model), before);
    let before = contents(&state);
    assert!(matches!(state.update_from(&model), Err(StoreError::Mismatch(found)) if found.missing.len() == 2));
    assert_eq!(contents(&state), before);
}

#[test]
fn a_training_checkpoint_names_the_prefix_to_take() {
    let error = read("mixed_training.pth").load_into(&mut Mixed::new(&Device::flex())).unwrap_err();
    assert!(error.to_string().contains("try `.under(\"model.module\")`"), "{error}");
}

#[test]
fn files_that_are_no_state_dict_name_the_cause() {
    let folder = tempfile::tempdir().unwrap();
    let message = |path: &std::path::Path| StateDict::read(path).unwrap_err().to_string();
    assert!(message(&fixture("cora_gat_classes.txt")).contains("model.state_dict()"));
    assert!(message(&folder.path().join("absent.pt")).contains("absent.pt: No such file"));
    for name in ["mixed.pt", "mixed.safetensors"] {
        let (whole, path) = (fs::read(fixture(name)).unwrap(), folder.path().join(name));
        for length in [0, 5, 200, whole.len() / 2, whole.len() - 30] {
            fs::write(&path, &whole[..length]).unwrap();
            assert!(message(&path).starts_with(&format!("cannot read {}", path.display())));
        }
    }
    let (state, path) = (read("mixed.pt"), folder.path().join("mixed.pt"));
    let before = fs::read(&path).unwrap();
    assert!(state.write(&path).unwrap_err().to_string().contains("end the name with .safetensors"));
    assert_eq!(fs::read(&path).unwrap(), before);
    assert!(state.write(folder.path().join("absent/model.safetensors")).is_err());
}

#[test]
fn a_gat_from_pyg_predicts_the_same_class_for_every_node_of_cora() {
    let Some(cora) = data_folder("cora") else {
        return;
    };
    let folder = tempfile::tempdir().unwrap();
    let (model, classes) = (fixture("cora_gat.pt"), folder.path().join("classes.txt"));
    let flags = [("--data", &cora), ("--load", &model), ("--classes", &classes)]
        .map(|(flag, path)| [flag, path.to_str().unwrap()]);
    let accuracy = example::run(&example::Args::parse_from([&["example"], flags.as_flattened()].concat())).unwrap();
    assert!(accuracy > 0.78, "{accuracy}");
    assert!(fs::read(classes).unwrap() == fs::read(fixture("cora_gat_classes.txt")).unwrap());
}

#[test]
fn a_file_whose_stem_has_21_bytes_loads() {
    let state = StateDict::read(fixture("checkpoint_epoch_0100.pt")).unwrap();
    let bias = Vec::from_iter(state.get("bias").unwrap().iter::<f32>());
    assert_eq!((Vec::from_iter(state.keys()), bias), (vec!["bias", "weight"], vec![-0.6750264, -0.07003938]));
}
