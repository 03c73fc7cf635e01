//! PyG's modules that hold other layers.

use burn::module::ModuleDisplay;
use burn_gnn::prelude::*;

use super::{
    Case,
    layers::{activation, network, norm},
};

pub fn gps(case: &Case) {
    let (width, local) = (case.size("channels").unwrap(), &case.config["conv"]);
    let local: AnyLayer = match local["config"]["edge_dim"].as_u64() {
        Some(d_edge) => GineConfig::new(width)
            .with_d_edge(Some(d_edge as usize))
            .init(network(case, &local["config"]["nn"]), &case.device)
            .into(),
        None => SageConfig::new(width, width).init(&case.device).into(),
    };
    let config = GpsConfig::new(width)
        .with_heads(case.size("heads").unwrap())
        .with_norm(norm(case, Some(Norm::Batch)));
    case.verify_layer(config.init(local, &case.device));
}

fn jump(case: &Case, key: &str) -> Option<Jump> {
    case.config[key].as_str().map(|name| match name {
        "last" => Jump::Last,
        "cat" => Jump::Concat,
        "max" => Jump::Max,
        "lstm" => Jump::Lstm,
        other => panic!("unknown mode {other}"),
    })
}

pub fn jumping_knowledge(case: &Case) {
    let (width, depth) = (case.size("channels").unwrap(), case.size("num_layers").unwrap());
    let mut module = JumpingKnowledgeConfig::new(jump(case, "mode").unwrap(), width, depth).init(&case.device);
    if module.lstm.is_some() {
        module = case.load(module);
    }
    let layers = case.leaf::<3>("in.xs").chunk(depth, 0).into_iter();
    case.verify(module.forward(layers.map(|x| x.squeeze_dim(0)).collect()));
}

/// With and without recomputation.
fn stack<L: GraphLayer + ModuleDisplay + 'static>(case: &Case, init: impl Fn(StackConfig) -> Stack<L>) {
    let [d_input, d_hidden, depth] =
        ["in_channels", "hidden_channels", "num_layers"].map(|key| case.size(key).unwrap());
    let config = StackConfig::new(d_input, d_hidden, depth)
        .with_d_output(case.size("out_channels"))
        .with_norm(norm(case, None))
        .with_norm_epsilon(case.config["norm_kwargs"]["eps"].as_f64())
        .with_norm_affine(case.config["norm_kwargs"]["affine"].as_bool())
        .with_activation(activation(case))
        .with_activation_first(case.config["act_first"].as_bool())
        .with_jump(jump(case, "jk"));
    for recompute in [false, true] {
        let model = case.load(init(config.clone().with_recompute(recompute)));
        case.verify(model.forward(case.leaf("in.x"), case.edges()));
    }
}

pub fn gcn_stack(case: &Case) {
    stack(case, |config| config.init_gcn(&case.device));
}

pub fn sage_stack(case: &Case) {
    stack(case, |config| config.init_sage(&case.device));
}

pub fn gin_stack(case: &Case) {
    stack(case, |config| config.init_gin(&case.device));
}

pub fn gat_stack(case: &Case) {
    stack(case, |config| config.init_gat(case.size("heads").unwrap(), &case.device));
}

pub fn mlp(case: &Case) {
    let config = MlpConfig::new(serde_json::from_value(case.config["channel_list"].clone()).unwrap())
        .with_norm(norm(case, Some(Norm::Batch)))
        .with_norm_affine(case.config["norm_kwargs"]["affine"].as_bool())
        .with_activation(activation(case))
        .with_activation_first(case.config["act_first"].as_bool())
        .with_plain_last(case.flag("plain_last", true));
    case.verify(case.load(config.init(&case.device)).forward(case.leaf("in.x")));
}
