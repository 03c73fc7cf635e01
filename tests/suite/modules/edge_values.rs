//! Layers that read edge features or relations.

use burn::prelude::*;
use burn_gnn::prelude::*;
use burn_gnn_check::GradientCheck;
use burn_gnn_tests::{assert_close, devices, values};

use super::{EDGES, random};

/// Each layer that reads edge features or relations, from 3 features to 4, and whether it is typed.
pub fn layers_of_edge_values(device: &Device) -> Vec<(AnyLayer, Option<usize>, bool)> {
    let (d_edge, network) = (Some(2), MlpConfig::new(vec![3, 4]).init(device));
    let rgat = RgatConfig::new(3, 2, 3).with_heads(2).with_d_edge(d_edge);
    vec![
        (GatConfig::new(3, 2).with_heads(2).with_d_edge(d_edge).init(device).into(), d_edge, false),
        (
            GatV2Config::new(3, 4)
                .with_heads(2)
                .with_concat(false)
                .with_shared_weights(true)
                .with_d_edge(d_edge)
                .init(device)
                .into(),
            d_edge,
            false,
        ),
        (
            GraphTransformerConfig::new(3, 2)
                .with_heads(2)
                .with_gate(true)
                .with_d_edge(d_edge)
                .init(device)
                .into(),
            d_edge,
            false,
        ),
        (
            CgConvConfig::new(3)
                .with_d_output(Some(4))
                .with_d_edge(d_edge)
                .with_norm(Some(Norm::Layer))
                .init(device)
                .into(),
            d_edge,
            false,
        ),
        (
            ResGatedConfig::new(3, 4)
                .with_d_edge(d_edge)
                .with_reduce(Reduce::Mean)
                .init(device)
                .into(),
            d_edge,
            false,
        ),
        (GineConfig::new(3).with_d_edge(d_edge).init(network, device).into(), d_edge, false),
        (RgcnConfig::new(3, 4, 3).with_decomposition(Decomposition::Bases(2)).init(device).into(), None, true),
        (rgat.clone().with_cardinality(Some(Cardinality::Additive)).init(device).into(), d_edge, true),
        (
            rgat.with_cardinality(Some(Cardinality::Scaled))
                .with_within_relation(true)
                .init(device)
                .into(),
            d_edge,
            true,
        ),
    ]
}

pub fn with_values(graph: &Graph, [w, e]: [Tensor<2>; 2], d_edge: Option<usize>, is_typed: bool) -> Edges {
    let relations = Index::new(3, (0..graph.num_edges()).map(|edge| edge % 2 * 2), graph.device()).unwrap();
    let edges = if d_edge.is_some() { graph.weighted(w).with_features(e) } else { graph.weighted(w) };
    if is_typed { edges.with_relations(&relations) } else { edges }
}

#[test]
fn layers_of_edge_values_pass_the_gradient_check_and_reload() {
    let device = &Device::flex();
    let graph = Graph::from_edges(5, EDGES, device).unwrap();
    for ((layer, d_edge, is_typed), (fresh, ..)) in
        layers_of_edge_values(device).into_iter().zip(layers_of_edge_values(device))
    {
        let inputs = [[5, 3], [9, 1], [9, 2]].map(|dims| random(dims, device));
        let forward = |layer: &AnyLayer, [x, w, e]: [Tensor<2>; 3]| {
            layer.forward(x, with_values(&graph, [w, e], d_edge, is_typed))
        };
        let expected = values(forward(&layer, inputs.clone()));
        assert_eq!(GradientCheck::new().run(&layer, inputs.clone(), forward), Ok(()), "{layer}");
        assert_eq!(values(forward(&fresh.load_record(layer.into_record()), inputs)), expected);
    }
}

/// A block's targets are the first of its sources, so it gives the first rows of the whole.
#[test]
fn layers_of_edge_values_run_on_blocks_and_without_nodes() {
    for device in &devices() {
        for (layer, d_edge, is_typed) in layers_of_edge_values(device) {
            let [x, w, e] = [[5, 3], [9, 1], [9, 2]].map(|dims| random(dims, device));
            let forward = |nodes: Nodes| {
                let graph = Graph::from_edges(nodes, EDGES, device).unwrap();
                layer.forward(x.clone(), with_values(&graph, [w.clone(), e.clone()], d_edge, is_typed))
            };
            assert_close(forward(Nodes::Block { sources: 5, targets: 4 }), &values(forward(5.into()).narrow(0, 0, 4)));

            let [x, w, e] = [3, 1, 2].map(|width| Tensor::<2>::empty([0, width], device).require_grad());
            let graph = Graph::from_edges::<u32>(0, [], device).unwrap();
            let y = layer.forward(x.clone(), with_values(&graph, [w, e], d_edge, is_typed));
            let grads = ops::backward_from(y, Tensor::empty([0, 4], device));
            assert_eq!(x.grad(&grads).unwrap().dims(), [0, 3]);
        }
    }
}
