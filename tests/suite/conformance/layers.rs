//! Each of PyG's layers, built from a case's settings and parameters.

use burn_gnn::prelude::*;
use serde_json::Value;

use super::{Case, quirks};

/// The widths of the sources, of the targets if they differ, and of the output.
pub fn widths(case: &Case) -> (usize, Option<usize>, usize) {
    let pair = |side: usize| case.config["in_channels"][side].as_u64().map(|width| width as usize);
    (case.size("in_channels").or(pair(0)).unwrap(), pair(1), case.size("out_channels").unwrap())
}

pub fn gcn(case: &Case) {
    let (d_input, _, d_output) = widths(case);
    let layer = GcnConfig::new(d_input, d_output)
        .with_normalize(case.flag("normalize", true))
        .with_self_loops(case.flag("add_self_loops", true))
        .with_self_loop_weight(if case.flag("improved", false) { 2.0 } else { 1.0 })
        .with_bias(case.flag("bias", true))
        .init(&case.device);
    if case.is_quirk() {
        if case.has("in.edge_weight") { quirks::overwritten_loops(case) } else { quirks::improved(case) }
    }
    case.verify_layer(layer);
}

pub fn sgc(case: &Case) {
    let (d_input, _, d_output) = widths(case);
    let layer = SgcConfig::new(d_input, d_output)
        .with_hops(case.size("K").unwrap_or(1))
        .with_self_loops(case.flag("add_self_loops", true))
        .with_bias(case.flag("bias", true))
        .init(&case.device);
    case.verify_layer(layer);
}

pub fn sage(case: &Case) {
    let (d_input, d_target, d_output) = widths(case);
    let layer = SageConfig::new(d_input, d_output)
        .with_d_target(d_target)
        .with_reduce(case.reduce("aggr", Reduce::Mean))
        .with_aggregators(case.aggregators("aggr"))
        .with_root_weight(case.flag("root_weight", true))
        .with_project(case.flag("project", false))
        .with_normalize(case.flag("normalize", false))
        .with_bias(case.flag("bias", true))
        .init(&case.device);
    case.verify_layer(layer);
}

pub fn graph_conv(case: &Case) {
    let (d_input, d_target, d_output) = widths(case);
    let layer = GraphConvConfig::new(d_input, d_output)
        .with_d_target(d_target)
        .with_reduce(case.reduce("aggr", Reduce::Sum))
        .with_bias(case.flag("bias", true))
        .init(&case.device);
    case.verify_layer(layer);
}

/// A wrapped network: a `Linear`, a `Sequential` of them, or PyG's `MLP`, which has batch norms.
pub fn network(case: &Case, spec: &Value) -> Mlp {
    let kind = spec["module"].as_str().unwrap();
    MlpConfig::new(serde_json::from_value(spec["channels"].clone()).unwrap())
        .with_norm((kind == "MLP" || kind.contains("BatchNorm")).then_some(Norm::Batch))
        .with_plain_last(spec["plain_last"].as_bool().unwrap_or(true))
        .init(&case.device)
}

/// The `act` setting, which is a ReLU unless it is given.
pub fn activation(case: &Case) -> Activation {
    match case.config.get("act").map(Value::as_str) {
        None => Activation::Relu,
        Some(None) => Activation::Identity,
        Some(Some("tanh")) => Activation::Tanh,
        Some(Some("gelu")) => Activation::Gelu,
        Some(Some("silu")) => Activation::Silu,
        Some(Some("softplus")) => Activation::Softplus,
        Some(Some("prelu")) => Activation::Prelu,
        Some(Some(other)) => panic!("unknown activation {other}"),
    }
}

pub fn norm(case: &Case, default: Option<Norm>) -> Option<Norm> {
    let Some(name) = case.config.get("norm") else { return default };
    Some(match name.as_str()? {
        "batch" | "batch_norm" => Norm::Batch,
        "layer_norm" if case.config["norm_kwargs"]["mode"] != "node" => Norm::GraphLayer,
        "layer" | "layer_norm" => Norm::Layer,
        "instance_norm" => Norm::Instance,
        "graph_norm" => Norm::Graph,
        other => panic!("unknown norm {other}"),
    })
}

pub fn gin(case: &Case) {
    let config = GinConfig::new().with_train_eps(case.flag("train_eps", false));
    case.verify_layer(config.init(network(case, &case.config["nn"]), &case.device));
}

fn index(case: &Case, size: &str) -> Index {
    Index::new(case.size(size).unwrap(), case.ids("in.index"), &case.device).unwrap()
}

pub fn scatter(case: &Case) {
    let (index, reduce) = (index(case, "dim_size"), case.reduce("reduce", Reduce::Sum));
    if case.is_quirk() {
        quirks::ties_at_zero(case);
    }
    match case.dims("in.src").len() {
        3 => case.verify(ops::scatter(case.leaf::<3>("in.src"), &index, reduce)),
        _ => case.verify(ops::scatter(case.leaf::<2>("in.src"), &index, reduce)),
    }
}

pub fn softmax(case: &Case) {
    let index = index(case, "num_nodes");
    match case.dims("in.src").len() {
        1 => case.verify(ops::softmax(case.leaf::<1>("in.src"), &index)),
        _ => case.verify(ops::softmax(case.leaf::<2>("in.src"), &index)),
    }
}

pub fn weighted_temporal(case: &Case) {
    let x = match case.dims("in.x").len() {
        2 => case.leaf::<2>("in.x").unsqueeze_dim(1),
        _ => case.leaf::<3>("in.x"),
    };
    case.verify(ops::aggregate(x, case.graph().weighted(case.leaf::<2>("in.w")), Reduce::Sum));
}
