//! PyG's relational and heterogeneous layers.

use burn::prelude::*;
use burn_gnn::{graph::Relation, prelude::*};
use burn_gnn_tests::values;
use serde_json::Value;

use super::{Case, attention, layers::widths};

fn decomposition(case: &Case) -> Decomposition {
    match (case.size("num_bases"), case.size("num_blocks")) {
        (Some(bases), _) => Decomposition::Bases(bases),
        (_, Some(blocks)) => Decomposition::Blocks(blocks),
        _ => Decomposition::Full,
    }
}

pub fn rgcn(case: &Case) {
    let (d_input, d_target, d_output) = widths(case);
    let layer = RgcnConfig::new(d_input, d_output, case.size("num_relations").unwrap())
        .with_d_target(d_target)
        .with_decomposition(decomposition(case))
        .with_reduce(case.reduce("aggr", Reduce::Mean))
        .with_root_weight(case.flag("root_weight", true))
        .with_bias(case.flag("bias", true))
        .init(&case.device);
    let layer = case.load(layer);
    case.verify(match case.has("in.x") {
        true => layer.forward(case.nodes(), case.edges()),
        false => layer.forward_featureless(case.edges()),
    });
}

pub fn rgat(case: &Case) {
    let (d_input, _, d_output) = widths(case);
    let score = match case.config["attention_mode"].as_str() {
        Some("multiplicative-self-attention") => RgatScore::Multiplicative(case.size("dim").unwrap()),
        _ => RgatScore::Additive(case.number("negative_slope").unwrap_or(0.2)),
    };
    let cardinality = case.config["mod"].as_str().map(|name| match name {
        "additive" => Cardinality::Additive,
        "scaled" => Cardinality::Scaled,
        "f-additive" => Cardinality::FixedAdditive,
        "f-scaled" => Cardinality::FixedScaled,
        other => panic!("unknown mod {other}"),
    });
    let config = RgatConfig::new(d_input, d_output, case.size("num_relations").unwrap())
        .with_d_edge(case.size("edge_dim"))
        .with_decomposition(decomposition(case))
        .with_heads(case.size("heads").unwrap())
        .with_concat(case.flag("concat", true))
        .with_score(score)
        .with_within_relation(case.config["attention_mechanism"] == "within-relation")
        .with_cardinality(cardinality)
        .with_bias(case.flag("bias", true));
    let make = || (case.load(config.init(&case.device)), case.edges());
    attention::verify(case, make, |layer, x, edges| layer.forward_with_attention(x, edges));
}

fn relation(triple: &Value) -> Relation {
    serde_json::from_value::<(String, String, String)>(triple.clone()).unwrap().into()
}

fn hetero_inputs(case: &Case, relations: &[Relation]) -> (ByType, HeteroGraph) {
    let x: ByType = case.names_under("in.x.").map(|name| (name, case.leaf(&format!("in.x.{name}")))).collect();
    let mut graph = HeteroGraph::new(x.iter().map(|(name, x)| (name, x.dims()[0])), &case.device).unwrap();
    for relation in relations {
        graph = graph.with_edges(relation, case.pairs_in(&format!("in.edge_index.{relation}"))).unwrap();
    }
    (x, graph)
}

/// PyG leaves out the types that receive nothing. Here they keep their features.
fn verify_types(case: &Case, x: &ByType, y: &ByType) {
    let (received, kept): (Vec<_>, Vec<_>) = y.iter().partition(|(name, _)| case.has(&format!("out.{name}")));
    assert!(!kept.is_empty());
    for (name, y) in kept {
        assert_eq!(values(y.clone()), values(x[name].clone()));
    }
    case.verify(Tensor::cat(received.into_iter().map(|(_, y)| y.clone()).collect(), 0));
}

pub fn hetero(case: &Case) {
    let layer_of = |entry: &Value| {
        let (relation, config) = (relation(&entry["edge_type"]), &entry["config"]);
        let [d_input, d_target] = serde_json::from_value(config["in_channels"].clone()).unwrap();
        let d_output = config["out_channels"].as_u64().unwrap() as usize;
        let layer = SageConfig::new(d_input, d_output).with_d_target(Some(d_target)).init(&case.device);
        (relation, layer)
    };
    let layers: Vec<_> = case.config["convs"].as_array().unwrap().iter().map(layer_of).collect();
    let (x, graph) = hetero_inputs(case, &layers.iter().map(|(relation, _)| relation.clone()).collect::<Vec<_>>());
    let layer = HeteroConfig::new().with_reduce(case.reduce("aggr", Reduce::Sum)).init(layers);
    verify_types(case, &x, &case.load(layer).forward(x.clone(), &graph));
}

pub fn hgt(case: &Case) {
    let relations: Vec<_> = case.config["metadata"][1].as_array().unwrap().iter().map(relation).collect();
    let ((x, graph), heads) = (hetero_inputs(case, &relations), case.size("heads").unwrap_or(1));
    let config = HgtConfig::for_graph(&graph, |name| x[name].dims()[1], case.size("out_channels").unwrap());
    let layer = config.with_heads(heads).with_pyg_order(Some(relations)).init(&case.device);
    verify_types(case, &x, &case.load(layer).forward(x.clone(), &graph));
}
