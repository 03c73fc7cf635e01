//! Keys that depend on more than a layer's kind.

use burn::{
    nn::{Linear, LinearConfig, LinearLayout, LstmConfig},
    prelude::*,
};
use burn_gnn::{prelude::*, store::StoreError};
use burn_gnn_tests::values;

use super::snapshot;

fn state_of(module: &impl Module) -> StateDict {
    StateDict::from_module(module).unwrap()
}

fn keys_of(module: &impl Module) -> Vec<String> {
    state_of(module).keys().map(String::from).collect()
}

fn linear(device: &Device) -> Linear {
    LinearConfig::new(2, 3).with_bias(false).init(device)
}

#[test]
fn a_users_struct_with_one_of_our_names_keeps_its_fields() {
    #[derive(Module, Debug)]
    struct Gcn {
        linear: Linear,
    }
    #[derive(Module, Debug)]
    struct Mlp {
        linears: Vec<Linear>,
    }
    let device = &Device::flex();
    let model = (Gcn { linear: linear(device) }, Mlp { linears: vec![linear(device)] });
    assert_eq!(keys_of(&model), ["0.linear.weight", "1.linears.0.weight"]);
}

#[test]
fn wrappers_and_optimiser_state_leave_no_trace() {
    let device = &Device::flex();
    let table = EmbeddingTableConfig::new(4, 2).init(device);
    let layer: AnyLayer = SgcConfig::new(2, 2).with_bias(false).init(device).into();
    let model = (table, Offload::new(layer));
    assert_eq!(keys_of(&model), ["0.weight", "1.lin.weight"]);
    let mut other = EmbeddingTableConfig::new(4, 2).init(device);
    state_of(&model).under("0").unwrap().load_into(&mut other).unwrap();
    assert_eq!(values(other.weight()), values(model.0.weight()));
}

#[test]
fn a_linear_map_by_columns_loads_like_any_other() {
    let device = &Device::flex();
    let (by_rows, config) = (linear(device), LinearConfig::new(2, 3).with_bias(false));
    let mut by_columns = config.with_layout(LinearLayout::Col).init(device);
    state_of(&by_rows).load_into(&mut by_columns).unwrap();
    assert_eq!(values(by_columns.weight.val()), values(by_rows.weight.val()));
}

#[test]
fn a_sequential_loads_with_any_gaps_but_in_no_other_order() {
    let device = &Device::flex();
    let config = MlpConfig::new(vec![2, 2, 2]).with_norm(Some(Norm::Batch));
    let (saved, mut network) = (config.clone().with_dropout(0.5).init(device), config.init(device));
    assert!(keys_of(&saved).contains(&"4.weight".into()) && keys_of(&network).contains(&"3.weight".into()));
    state_of(&saved).renamed("4", "10").unwrap().load_into(&mut network).unwrap();
    assert_eq!(values(network.linears[1].weight.val()), values(saved.linears[1].weight.val()));
    for (from, to) in [("1", "2"), ("3", "2")] {
        let reordered = state_of(&network).renamed(from, to).unwrap();
        assert!(matches!(reordered.load_into(&mut network), Err(StoreError::Mismatch(_))));
    }
}

#[test]
fn weights_that_were_not_shared_do_not_load_as_shared() {
    let device = &Device::flex();
    let config = GatV2Config::new(2, 2).with_bias(false);
    let mut shared = config.clone().with_shared_weights(true).init(device);
    let error = state_of(&config.init(device)).load_into(&mut shared).unwrap_err();
    assert!(matches!(error, StoreError::Mismatch(found) if found.extra == ["lin_r.weight"]));
    state_of(&shared).without("lin_r").unwrap().load_into(&mut shared).unwrap();
}

#[test]
fn older_spellings_load() {
    let device = &Device::flex();
    let buys = ("user", "buys", "item");
    let new = || HeteroConfig::new().init([(buys, GatConfig::new(2, 2).init(device))]);
    let saved = new();
    for older in ["convs.user__buys__item", "user__buys__item"] {
        let state = state_of(&saved).renamed("convs.<user___buys___item>", older).unwrap();
        let state = state.renamed(&format!("{older}.lin"), &format!("{older}.lin_src")).unwrap();
        let mut layer = new();
        state.load_into(&mut layer).unwrap();
        assert_eq!(snapshot(&layer), snapshot(&saved));
    }
}

#[test]
fn what_cannot_be_matched_says_why() {
    let device = &Device::flex();
    let relations = vec![("a", "r", "a").into(), ("a", "s", "a").into()];
    let hgt = HgtConfig::new(vec![("a".into(), 2)], relations, 2).init(device);
    assert!(StateDict::from_module(&hgt).unwrap_err().to_string().contains("with_pyg_order"));
    let coupled = LstmConfig::new(2, 2, true).with_input_forget(true).init(device);
    assert!(StateDict::from_module(&coupled).unwrap_err().to_string().contains("lacks a gate"));
}

#[test]
fn prefixes_are_whole_parts_of_keys() {
    let state = state_of(&vec![linear(&Device::flex()); 11]);
    assert!(state.clone().under("1.").unwrap().keys().eq(["weight"]));
    assert_eq!(state.clone().without("1").unwrap().keys().len(), 10);
    assert!(state.clone().renamed("", "module").unwrap().keys().all(|key| key.starts_with("module.")));
    assert!(matches!(state.clone().renamed("1", "2"), Err(StoreError::RepeatedKey(key)) if key == "2.weight"));
    assert!(matches!(state.under("model"), Err(StoreError::NoSuchPrefix { .. })));
}

#[test]
fn ogbs_embeddings_for_each_vocabulary_load_into_one_encoder() {
    let device = &Device::flex();
    let embeddings = Vec::from([3, 2].map(|size| burn::nn::EmbeddingConfig::new(size, 4).init(device)));
    let all = Vec::from_iter(embeddings.iter().flat_map(|embedding| values(embedding.weight.val())));
    for list in ["atom_embedding_list", "bond_embedding_list"] {
        let (mut state, mut encoder) =
            (state_of(&embeddings).renamed("", list).unwrap(), CodeEncoderConfig::new(vec![3, 2], 4).init(device));
        state.load_into(&mut encoder).unwrap();
        assert_eq!(values(encoder.weight.val()), all);
        let mut other = CodeEncoderConfig::new(vec![3, 2], 4).init(device);
        state.update_from(&other).unwrap();
        state.load_into(&mut encoder).unwrap();
        assert_eq!(values(encoder.weight.val()), values(other.weight.val()));
        other = CodeEncoderConfig::new(vec![2, 3], 4).init(device);
        assert!(state.load_into(&mut other).is_err());
    }
}

#[test]
fn to_heteros_names_for_relations_with_spaces_and_hyphens_load() {
    let device = &Device::flex();
    let layer = || SageConfig::new(2, 2).init(device);
    let (saved, mut model) = (layer(), HeteroConfig::new().init([(("co-author", "works at", "lab"), layer())]));
    let state = state_of(&saved).renamed("", "co_author__works_at__lab").unwrap();
    state.load_into(&mut model).unwrap();
    let values = |tensors: Vec<(String, Vec<u8>)>| Vec::from_iter(tensors.into_iter().map(|tensor| tensor.1));
    assert_eq!(values(snapshot(&model)), values(snapshot(&saved)));
}
