//! PyG's gated layers, and the pairwise similarity.

use burn_gnn::prelude::*;

use super::{
    Case,
    layers::{network, widths},
};

pub fn cg_conv(case: &Case) {
    let pair = |side: usize| case.config["channels"][side].as_u64().map(|width| width as usize);
    let layer = CgConvConfig::new(case.size("channels").or(pair(0)).unwrap())
        .with_d_target(pair(1))
        .with_d_edge(case.size("dim"))
        .with_norm(case.flag("batch_norm", false).then_some(Norm::Batch))
        .with_reduce(case.reduce("aggr", Reduce::Sum))
        .with_bias(case.flag("bias", true))
        .init(&case.device);
    case.verify_layer(layer);
}

pub fn res_gated(case: &Case) {
    let (d_input, d_target, d_output) = widths(case);
    let layer = ResGatedConfig::new(d_input, d_output)
        .with_d_target(d_target)
        .with_d_edge(case.size("edge_dim"))
        .with_root_weight(case.flag("root_weight", true))
        .with_bias(case.flag("bias", true))
        .init(&case.device);
    case.verify_layer(layer);
}

pub fn gine(case: &Case) {
    let config = GineConfig::new(case.dims("in.x")[1])
        .with_d_edge(case.size("edge_dim"))
        .with_train_eps(case.flag("train_eps", false));
    let layer = config.init(network(case, &case.config["nn"]), &case.device);
    case.verify_layer(layer);
}

pub fn trilinear(case: &Case) {
    let module = TrilinearConfig::new(case.size("channels").unwrap()).init(&case.device);
    case.verify(case.load(module).forward(case.leaf("in.h"), case.leaf("in.u")));
}

pub fn gated_graph(case: &Case) {
    let config = GatedGraphConfig::new(case.size("out_channels").unwrap(), case.size("num_layers").unwrap())
        .with_reduce(case.reduce("aggr", Reduce::Sum))
        .with_bias(case.flag("bias", true));
    case.verify_layer(config.init(&case.device));
}
