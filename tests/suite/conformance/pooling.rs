//! PyG's readouts, pooling and normalisation by graph.

use burn_gnn::prelude::*;
use burn_gnn_tests::values;

use super::{Case, layers::network};

fn global(case: &Case, reduce: Reduce) {
    case.verify(GlobalPoolConfig::new(reduce).init().forward(case.leaf("in.x"), &case.graph()));
}

pub fn sum_pool(case: &Case) {
    global(case, Reduce::Sum);
}

pub fn mean_pool(case: &Case) {
    global(case, Reduce::Mean);
}

pub fn max_pool(case: &Case) {
    global(case, Reduce::Max);
}

pub fn attentional(case: &Case) {
    let pool = AttentionalPoolConfig::new()
        .init(network(case, &case.config["gate_nn"]), case.config.get("nn").map(|spec| network(case, spec)));
    case.verify(case.load(pool).forward(case.leaf("in.x"), &case.graph()));
}

pub fn set2set(case: &Case) {
    let config = Set2SetConfig::new(case.size("in_channels").unwrap(), case.size("processing_steps").unwrap())
        .with_depth(case.size("num_layers").unwrap_or(1));
    case.verify(case.load(config.init(&case.device)).forward(case.leaf("in.x"), &case.graph()));
}

pub fn graph_norm(case: &Case) {
    let config =
        GraphNormConfig::new(case.size("in_channels").unwrap()).with_epsilon(case.number("eps").unwrap_or(1e-5));
    case.verify(case.load(config.init(&case.device)).forward(case.leaf("in.x"), &case.graph()));
}

pub fn pair_norm(case: &Case) {
    let config = PairNormConfig::new()
        .with_scale(case.number("scale").unwrap_or(1.0))
        .with_scale_individually(case.flag("scale_individually", false))
        .with_epsilon(case.number("eps").unwrap_or(1e-5));
    case.verify(config.init().forward(case.leaf("in.x"), &case.graph()));
}

fn keep(case: &Case) -> Keep {
    match (case.number("min_score"), case.number("ratio").unwrap_or(0.5)) {
        (Some(least), _) => Keep::MinScore(least),
        (None, ratio) if ratio < 1.0 => Keep::Ratio(ratio),
        (None, count) => Keep::Count(count as usize),
    }
}

fn verify_pooled(case: &Case, pooled: Pooled) {
    let (graph, ids) = (pooled.edges.graph(), |index: &Index| -> Vec<usize> {
        index.as_slice().iter().map(|&id| id as usize).collect()
    });
    assert_eq!(ids(&pooled.node_ids), case.ids("out.perm"));
    assert_eq!(ids(graph.membership()), case.ids("out.batch"));
    assert_eq!([ids(graph.sources()), ids(graph.targets())].concat(), case.ids("out.edge_index"));
    assert_eq!(graph.num_graphs(), case.graph().num_graphs());
    case.compare("out.score", &values(pooled.scores));
    if case.has("out.edge_attr") {
        case.compare("out.edge_attr", &values(pooled.edges.features().unwrap()));
    }
    case.verify(pooled.x);
}

pub fn top_k(case: &Case) {
    let config = TopKPoolConfig::new(case.size("in_channels").unwrap())
        .with_keep(keep(case))
        .with_multiplier(case.number("multiplier").unwrap_or(1.0));
    verify_pooled(case, case.load(config.init(&case.device)).forward(case.leaf("in.x"), case.edges()));
}

pub fn sag(case: &Case) {
    let config = SagPoolConfig::new(case.size("in_channels").unwrap())
        .with_keep(keep(case))
        .with_multiplier(case.number("multiplier").unwrap_or(1.0));
    verify_pooled(case, case.load(config.init(&case.device)).forward(case.leaf("in.x"), case.edges()));
}

pub fn instance_norm(case: &Case) {
    let config = GraphInstanceNormConfig::new(case.size("in_channels").unwrap())
        .with_epsilon(case.number("eps").unwrap_or(1e-5))
        .with_affine(case.flag("affine", false));
    let norm = config.init(&case.device);
    let norm = if config.affine { case.load(norm) } else { norm };
    case.verify(norm.forward(case.leaf("in.x"), &case.graph()));
}

pub fn layer_norm(case: &Case) {
    let config = GraphLayerNormConfig::new(case.size("in_channels").unwrap())
        .with_epsilon(case.number("eps").unwrap_or(1e-5))
        .with_affine(case.flag("affine", true));
    let norm = config.init(&case.device);
    let norm = if config.affine { case.load(norm) } else { norm };
    case.verify(norm.forward(case.leaf("in.x"), &case.graph()));
}

pub fn several(case: &Case) {
    let pool = GlobalPoolConfig::of_several(case.aggregators("aggrs").unwrap()).init();
    case.verify(pool.forward(case.leaf("in.x"), &case.graph()));
}
