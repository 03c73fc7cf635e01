//! PyG's layers whose messages run on chunks of edges.

use burn_gnn::prelude::*;
use burn_gnn_tests::values;
use serde_json::from_value;

use super::{
    Case,
    layers::{activation, network, norm, widths},
};

pub fn edge_conv(case: &Case) {
    let config = EdgeConvConfig::new().with_reduce(case.reduce("aggr", Reduce::Max));
    case.verify_layer(config.init(network(case, &case.config["nn"])));
}

pub fn nn_conv(case: &Case) {
    let (d_input, d_target, d_output) = widths(case);
    let config = NnConvConfig::new(d_input, d_output)
        .with_d_target(d_target)
        .with_reduce(case.reduce("aggr", Reduce::Sum))
        .with_root_weight(case.flag("root_weight", true))
        .with_bias(case.flag("bias", true));
    case.verify_layer(config.init(network(case, &case.config["nn"]), &case.device));
}

pub fn pna(case: &Case) {
    let (d_input, _, d_output) = widths(case);
    let names = |key: &str| from_value::<Vec<String>>(case.config[key].clone()).unwrap().into_iter();
    let aggregators = names("aggregators").map(|name| match name.as_str() {
        "sum" => Aggregator::Sum,
        "mean" => Aggregator::Mean,
        "min" => Aggregator::Min,
        "max" => Aggregator::Max,
        "var" => Aggregator::Variance,
        "std" => Aggregator::Deviation,
        other => panic!("unknown aggregator {other}"),
    });
    let scalers = names("scalers").map(|name| match name.as_str() {
        "identity" => Scaler::Identity,
        "amplification" => Scaler::Amplification,
        "attenuation" => Scaler::Attenuation,
        "linear" => Scaler::Linear,
        "inverse_linear" => Scaler::InverseLinear,
        other => panic!("unknown scaler {other}"),
    });
    let layer = PnaConfig::new(d_input, d_output, from_value(case.config["deg"].clone()).unwrap())
        .with_aggregators(aggregators.collect())
        .with_scalers(scalers.collect())
        .with_d_edge(case.size("edge_dim"))
        .with_towers(case.size("towers").unwrap_or(1))
        .with_divide_input(case.flag("divide_input", false))
        .with_pre_layers(case.size("pre_layers").unwrap_or(1))
        .with_post_layers(case.size("post_layers").unwrap_or(1))
        .with_train_degrees(case.flag("train_norm", false))
        .init(&case.device);
    if !case.flag("train_norm", false) {
        case.compare("param.aggr_module.avg_deg_lin", &values(layer.mean_degree.val()));
        case.compare("param.aggr_module.avg_deg_log", &values(layer.mean_log_degree.val()));
    }
    case.verify_layer(layer);
}

pub fn gen_conv(case: &Case) {
    let (d_input, d_target, d_output) = widths(case);
    let reduce = match case.config["aggr"].as_str().unwrap() {
        "softmax" => GenReduce::Softmax(case.number("t").unwrap_or(1.0)),
        "powermean" => GenReduce::PowerMean(case.number("p").unwrap_or(1.0)),
        _ => GenReduce::Plain(case.reduce("aggr", Reduce::Sum)),
    };
    let config = GenConvConfig::new(d_input, d_output)
        .with_d_target(d_target)
        .with_d_edge(case.size("edge_dim"))
        .with_reduce(reduce)
        .with_train_reduce(case.flag("learn_t", false) || case.flag("learn_p", false))
        .with_message_norm(case.flag("msg_norm", false))
        .with_train_message_scale(case.flag("learn_msg_scale", false))
        .with_depth(case.size("num_layers").unwrap_or(2))
        .with_norm(norm(case, Some(Norm::Batch)))
        .with_bias(case.flag("bias", false));
    case.verify_layer(config.init(&case.device));
}

pub fn film(case: &Case) {
    let (d_input, d_target, d_output) = widths(case);
    let hidden = case.config["nn"]["channels"][1].as_u64();
    let config = FilmConfig::new(d_input, d_output)
        .with_d_target(d_target)
        .with_relations(case.size("num_relations").unwrap_or(1))
        .with_hidden(hidden.into_iter().map(|width| width as usize).collect())
        .with_reduce(case.reduce("aggr", Reduce::Mean))
        .with_activation(activation(case));
    case.verify_layer(config.init(&case.device));
}

pub fn gmm(case: &Case) {
    let (d_input, d_target, d_output) = widths(case);
    let config = GmmConfig::new(d_input, d_output, case.size("dim").unwrap(), case.size("kernel_size").unwrap())
        .with_d_target(d_target)
        .with_separate_gaussians(case.flag("separate_gaussians", false))
        .with_reduce(case.reduce("aggr", Reduce::Mean))
        .with_bias(case.flag("bias", true));
    case.verify_layer(config.init(&case.device));
}

pub fn point_net(case: &Case) {
    let layer = PointNetConfig::new()
        .with_self_loops(case.flag("add_self_loops", true))
        .with_reduce(case.reduce("aggr", Reduce::Max))
        .init(network(case, &case.config["local_nn"]), case.config.get("global_nn").map(|spec| network(case, spec)));
    let positions: NodeFeatures = match case.has("in.pos_dst") {
        true => (case.leaf("in.pos"), case.leaf("in.pos_dst")).into(),
        false => case.leaf::<2>("in.pos").into(),
    };
    let x = case.has("in.x").then(|| case.leaf("in.x"));
    case.verify(case.load(layer).forward(x, positions, case.edges()));
}

fn filter(case: &Case, [d_input, d_output]: [&str; 2]) -> CfConvConfig {
    CfConvConfig::new(case.size(d_input).unwrap(), case.size(d_output).unwrap(), case.number("cutoff").unwrap())
        .with_filters(case.size("num_filters").unwrap())
        .with_gaussians(case.size("num_gaussians").unwrap())
}

/// PyG's SchNet passes the distances as `edge_weight`.
fn verify_on_distances(case: &Case, layer: impl GraphLayer + 'static) {
    let graph = case.graph();
    let distances = graph.weighted(case.leaf::<1>("in.edge_weight")).weights().unwrap();
    case.verify(case.load(layer).forward(case.leaf("in.x"), graph.with_features(distances)));
}

pub fn cf_conv(case: &Case) {
    verify_on_distances(case, filter(case, ["in_channels", "out_channels"]).init(&case.device));
}

pub fn schnet_block(case: &Case) {
    verify_on_distances(case, filter(case, ["hidden_channels"; 2]).init_block(&case.device));
}
