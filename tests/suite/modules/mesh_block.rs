//! The layer that updates its edges.

use burn::{nn::LayerNorm, prelude::*, tensor::IndexingUpdateOp};
use burn_gnn::prelude::*;
use burn_gnn_check::GradientCheck;
use burn_gnn_tests::{assert_close, devices, values};

use super::{EDGES, random};

#[test]
fn a_mesh_block_updates_its_edges_and_then_its_nodes() {
    for device in &devices() {
        let (graph, block) = (Graph::from_edges(5, EDGES, device).unwrap(), MeshBlockConfig::new(3, 4).init(device));
        let [x, e, w] = [[5, 3], [9, 4], [9, 1]].map(|dims| random(dims, device));
        let (nodes, edges) = block.forward(x.clone(), graph.weighted(w.clone()).with_features(e.clone()));

        let update = |(network, norm): &(Mlp, LayerNorm), parts: Vec<Tensor<2>>| {
            parts[0].clone() + norm.forward(network.forward(Tensor::cat(parts, 1)))
        };
        let [sources, targets] = [graph.sources(), graph.targets()].map(Index::to_tensor);
        let expected =
            update(&block.edges, vec![e, x.clone().select(0, sources), x.clone().select(0, targets.clone())]);
        let sums = Tensor::zeros([5, 4], device).select_assign(0, targets, expected.clone() * w, IndexingUpdateOp::Add);
        assert_close(edges, &values(expected));
        assert_close(nodes, &values(update(&block.nodes, vec![x, sums])));

        for nodes in [0, 2] {
            let (graph, x) =
                (Graph::from_edges::<u32>(nodes, [], device).unwrap(), Tensor::ones([nodes, 3], device).require_grad());
            let (y, edges) = block.forward(x.clone(), graph.with_features(Tensor::empty([0, 4], device)));
            assert_eq!((y.dims(), edges.dims()), ([nodes, 3], [0, 4]));
            assert!(
                values(x.grad(&ops::backward_from(y, Tensor::ones([nodes, 3], device))).unwrap())
                    .iter()
                    .all(|value| value.is_finite())
            );
        }
    }
}

#[test]
fn stacked_mesh_blocks_pass_the_gradient_check() {
    let device = &Device::flex();
    let (graph, block) = (
        Graph::from_edges(5, EDGES, device).unwrap(),
        MeshBlockConfig::new(3, 4).with_activation(Activation::Tanh).init(device),
    );
    let inputs = [[5, 3], [9, 4], [9, 1]].map(|dims| random(dims, device));
    let check = GradientCheck::new().run(&block, inputs, |block, [x, e, w]| {
        let (x, e) = block.forward(x, graph.weighted(w).with_features(e));
        block.forward(x, graph.with_features(e)).0
    });
    assert_eq!(check, Ok(()));
}
