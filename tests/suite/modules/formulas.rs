//! Sizes and values that the oracle's small graphs do not reach.

use burn::{prelude::*, tensor::activation::softmax};
use burn_gnn::{
    message::{MessageInputs, MessageReduce},
    prelude::*,
    spatial::NeighborSearch,
};
use burn_gnn_check::GradientCheck;
use burn_gnn_tests::{assert_close, column, devices, tangle, values};

use super::{EDGES, assert_alike, fixed, step};

fn edgeless(sizes: &[usize], device: &Device) -> Graph {
    let members: Vec<_> = sizes.iter().map(|&nodes| Graph::from_edges::<u32>(nodes, [], device).unwrap()).collect();
    Graph::batch(&members).unwrap()
}

/// The large graph spans two blocks of pairs, and the members' nodes are interleaved.
#[test]
fn global_attention_in_blocks_equals_dense_attention() {
    let device = &Device::flex().autodiff();
    let graph = edgeless(&[5, 0, 790, 16], device)
        .subgraph((0..811).map(|node| node * 7 % 811))
        .unwrap()
        .graph;
    let layer = GpsConfig::new(4)
        .with_norm(None)
        .with_hidden_activation(Activation::Tanh)
        .init(LightGcnConfig::new().init(), device);
    let members = graph.membership().to_tensor();
    let is_apart = members
        .clone()
        .unsqueeze_dim::<2>(0)
        .expand([811, 811])
        .not_equal(members.unsqueeze_dim::<2>(1).expand([811, 811]));
    let x = [fixed([811, 4], device)];
    let expected = step(&x, |[x]| {
        let [queries, keys, values] = layer.attention_input.forward(x.clone()).chunk(3, 1).try_into().unwrap();
        let scores = (queries.matmul(keys.transpose()) / 2.0).mask_fill(is_apart, f32::NEG_INFINITY);
        let h = x * 2.0 + layer.attention_output.forward(softmax(scores, 1).matmul(values));
        h.clone() + layer.network.forward(h)
    });
    assert_alike(&step(&x, |[x]| layer.forward(x, &graph)), &expected);
}

#[test]
fn a_scored_softmax_merges_the_pieces_of_hubs() {
    for device in &devices() {
        let graph = Graph::from_edges(6, tangle(6, 6, 40), device).unwrap();
        let x = [fixed([6, 4], device)];
        let expected = step(&x, |[x]| {
            let [scores, values] = ops::gather(x, graph.sources()).chunk(2, 1).try_into().unwrap();
            ops::scatter(ops::softmax(scores, graph.targets()) * values, graph.targets(), Reduce::Sum)
        });
        let in_threes = |[x]: [_; 1]| {
            let inputs = MessageInputs::new().with_sources(x).with_budget(200);
            graph.propagate(&None::<Mlp>, inputs, MessageReduce::ScoredSoftmax, |_, e| e.source())
        };
        assert_alike(&step(&x, in_threes), &expected);
    }
}

/// The hub has ties in several pieces, and the other targets share chunks.
#[test]
fn reductions_side_by_side_merge_the_pieces_of_hubs() {
    let reductions = [Reduce::Max, Reduce::Mean, Reduce::Min, Reduce::Sum];
    for device in &devices() {
        let edges = (0..20).map(|edge| (edge % 6, 2)).chain([(1, 0), (3, 0), (2, 1), (0, 3), (4, 5)]);
        let graph = Graph::from_edges::<u32>(6, edges, device).unwrap();
        let x = [fixed([6, 4], device)];
        let expected = step(&x, |[x]| {
            let messages = ops::gather(x, graph.sources());
            Tensor::cat(reductions.map(|reduce| ops::scatter(messages.clone(), graph.targets(), reduce)).into(), 1)
        });
        let in_threes = |[x]: [_; 1]| {
            let inputs = MessageInputs::new().with_sources(x).with_budget(200);
            graph.propagate(&None::<Mlp>, inputs, reductions, |_, e| e.source())
        };
        assert_alike(&step(&x, in_threes), &expected);
    }
}

/// A narrow first layer runs on the nodes, and a wide one on the edges.
#[test]
fn edge_conv_follows_its_formula_at_any_hidden_width() {
    for device in &devices() {
        let graph = Graph::from_edges(7, tangle(6, 6, 20), device).unwrap();
        for hidden in [3, 9] {
            let network = MlpConfig::new(vec![8, hidden, 2]).with_activation(Activation::Tanh).init(device);
            let layer = EdgeConvConfig::new().with_reduce(Reduce::Mean).init(network);
            let x = [fixed([7, 4], device)];
            let expected = step(&x, |[x]| {
                let [source, target] = [graph.sources(), graph.targets()].map(|ends| ops::gather(x.clone(), ends));
                let messages = layer.network.forward(Tensor::cat(vec![target.clone(), source - target], 1));
                ops::scatter(messages, graph.targets(), Reduce::Mean)
            });
            assert_alike(&step(&x, |[x]| layer.forward(x, &graph)), &expected);
        }
    }
}

/// Edge weights, even of one, make the layer compute its messages on the edges. The last node has no edges.
#[test]
fn pna_gives_the_same_from_nodes_as_from_edges() {
    use Aggregator::*;
    for device in &devices() {
        let graph = Graph::from_edges(7, tangle(6, 6, 20), device).unwrap();
        let config =
            PnaConfig::new(4, 4, vec![1, 2, 3]).with_aggregators(vec![Sum, Mean, Min, Max, Variance, Deviation]);
        let layer = config.with_towers(2).with_divide_input(true).init(device);
        let (x, ones) = ([fixed([7, 4], device)], Tensor::<1>::ones([graph.num_edges()], device));
        let expected = step(&x, |[x]| layer.forward(x, graph.weighted(ones)));
        assert_alike(&step(&x, |[x]| layer.forward(x, &graph)), &expected);
    }
}

/// The mean of the squares less the square of the mean has no digit left here.
#[test]
fn a_deviation_survives_a_large_mean() {
    for device in &devices() {
        let config = PnaConfig::new(1, 1, vec![0, 1])
            .with_aggregators(vec![Aggregator::Deviation])
            .with_scalers(vec![Scaler::Identity]);
        let layer = config.with_initializer(nn::Initializer::Ones).init(device);
        let graph = Graph::from_edges(3, [(1, 0), (2, 0)], device).unwrap();
        let y = layer.forward(column(&[0., 10_000., 10_001.], device), &graph);
        // Each of the last two maps adds a bias of one.
        assert_close(y.narrow(0, 0, 1), &[2.5]);
    }
}

#[test]
fn top_k_rounds_as_pyg_and_orders_saturated_and_equal_scores() {
    for device in &devices() {
        let kept = |keep, scores: &[f64]| {
            let mut pool = TopKPoolConfig::new(1).with_keep(keep).init(device);
            pool.weight = pool.weight.map(|weight| weight.ones_like());
            let pooled = pool.forward(column(scores, device), edgeless(&[scores.len()], device));
            pooled.node_ids.as_slice().to_vec()
        };
        assert_eq!(kept(Keep::Ratio(0.6), &[1.0; 25]), Vec::from_iter(0..16));
        assert_eq!(kept(Keep::Ratio(1.0), &[50., -1., 70., 60.]), [2, 3, 0, 1]);
        assert_eq!(kept(Keep::Count(9), &[-0., 0., f64::NAN]), [2, 0, 1]);
        assert_eq!(kept(Keep::MinScore(0.9), &[1., 2., 0.]), [1]);
    }
}

#[test]
fn pooling_carries_relations_along() {
    let device = &Device::flex();
    let graph = Graph::from_edges(5, EDGES, device).unwrap();
    let edges = graph.with_relations(&Index::new(9, 0..9, device).unwrap());
    let pooled = SagPoolConfig::new(3)
        .with_keep(Keep::Count(4))
        .init(device)
        .forward(fixed([5, 3], device), edges);
    assert!(!pooled.edge_ids.is_empty());
    assert_eq!(pooled.edges.relations().unwrap().as_slice(), pooled.edge_ids.as_slice());
}

/// Every normalised weight is a half, and doubles where it is kept.
#[test]
fn appnp_drops_edges_and_loops_after_normalising() {
    for device in &devices() {
        let pairs = Graph::from_edges(2000, (0..2000).map(|node| (node ^ 1, node)), device).unwrap();
        let layer = AppnpConfig::new(1, 0.0).with_edge_dropout(0.5).init();
        let y = values(layer.forward(Tensor::<2>::ones([2000, 1], device), &pairs));
        let share = |sum: f64| y.iter().filter(|&&own| (own - sum).abs() < 1e-5).count() as f64 / 2000.0;
        for (sum, chance) in [(0.0, 0.25), (1.0, 0.5), (2.0, 0.25)] {
            assert!((share(sum) - chance).abs() < 0.07, "{sum} has a share of {}", share(sum));
        }
        assert_close(
            layer.forward(Tensor::<2>::ones([2000, 1], &device.clone().without_autodiff()), &pairs),
            &[1.0; 2000],
        );
    }
}

#[test]
fn an_edge_beyond_the_cutoff_has_no_effect() {
    let device = &Device::flex();
    let graph = Graph::from_edges(2, [(0, 1)], device).unwrap();
    let layer = CfConvConfig::new(3, 2, 2.0).with_gaussians(2).init(device);
    let at = |distance: f32| {
        layer.forward(fixed([2, 3], device), graph.with_features(Tensor::from_floats([[distance]], device)))
    };
    assert_close(at(3.5), &[0.0; 4]);
    assert_ne!(values(at(1.0)), [0.0; 4]);
}

#[test]
fn forces_are_the_gradient_of_a_schnet_energy() {
    let device = &Device::flex();
    let positions = fixed([6, 3], device);
    let near = NeighborSearch::within(1.5).connect(&positions).unwrap();
    assert!(near.graph().num_edges() > 0);
    let block = CfConvConfig::new(4, 4, 1.5).with_filters(8).with_gaussians(5).init_block(device);
    let energy = |block: &SchNetBlock, [x, positions]: [Tensor<2>; 2]| {
        block
            .forward(x, near.graph().with_features(near.distances(positions).unsqueeze_dim(1)))
            .sum()
    };
    GradientCheck::new()
        .run(&block, [fixed([6, 4], device), positions.clone()], energy)
        .unwrap();
    let tracked = positions.autodiff().require_grad();
    let forces = -tracked
        .grad(&energy(&block.valid(), [fixed([6, 4], device), tracked.clone()]).backward())
        .unwrap();
    assert!(values(forces.clone()).iter().any(|force| force.abs() > 1e-4));
    assert_close(forces.sum_dim(0), &[0.0; 3]);
}
