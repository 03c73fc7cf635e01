//! Ways in which a model could train on a wrong gradient, or not at all, without a word.

use burn::{nn::DropoutConfig, optim::GradientsParams, prelude::*, tensor::Distribution};
use burn_gnn::{
    message::{MessageInputs, MessageReduce, recompute},
    prelude::*,
};
use burn_gnn_tests::{assert_close, column, devices, values};

use crate::misuse::refused;

const NO_MODULE: &Option<Mlp> = &None;

#[test]
fn a_closure_that_does_not_repeat_itself_is_refused() {
    for device in &devices() {
        let ring = Graph::from_edges(8, (0..8).map(|node| (node, (node + 1) % 8)), device).unwrap();
        let x = || Tensor::<2>::ones([8, 8], device).require_grad();
        let dropout = |x| DropoutConfig::new(0.5).init().forward(x);
        let noise = |x: Tensor<2>| x.random_like(Distribution::Default).detach() * x;
        let changes: [fn(Tensor<2>) -> Tensor<2>; 2] = [dropout, noise];
        for change in changes {
            refused("propagate: the closure gave other values", || {
                ring.propagate(NO_MODULE, x(), Reduce::Sum, move |_, e| change(e.source()))
                    .sum()
                    .backward()
            });
            refused("recompute: the closure gave other values", || {
                recompute(NO_MODULE, [x()], move |_, [x]| change(x)).sum().backward()
            });
        }
    }
}

#[test]
fn edge_weights_apply_after_a_softmax() {
    for device in &devices() {
        let graph = Graph::from_edges(Nodes::Bipartite { sources: 2, targets: 1 }, [(0, 0), (1, 0)], device).unwrap();
        let x = Tensor::<2>::from_floats([[-5.0, 10.0], [0.0, 20.0]], device);
        // With the least budget, the two edges are pieces of a hub.
        for budget in [1, 1 << 20] {
            for (weights, expected) in [([0.0, 1.0], 19.866_142), ([0.5, 0.5], 9.966_536)] {
                let inputs = MessageInputs::new().with_sources(x.clone()).with_budget(budget);
                let edges = graph.weighted(column(&weights, device).detach());
                assert_close(
                    edges.propagate(NO_MODULE, inputs, MessageReduce::ScoredSoftmax, |_, e| e.source()),
                    &[expected],
                );
            }
        }
    }
}

#[test]
fn a_tensor_for_both_ends_has_one_number() {
    let device = &Device::flex();
    let graph = Graph::from_edges(2, [(0, 1)], device).unwrap();
    let [a, b] = [[100.0, 200.0], [1.0, 3.0]].map(|rows| Tensor::<1>::from_floats(rows, device).unsqueeze_dim(1));
    let inputs = MessageInputs::new().with_sources(a).with_nodes(b);
    assert_close(
        graph.map_edges(NO_MODULE, inputs.clone(), |_, e| e.source() + e.source_at(1) - e.target_at(1)),
        &[98.0],
    );
    refused("the message reads tensor 0 of `with_targets`", || {
        graph.map_edges(NO_MODULE, inputs, |_, e| e.source() - e.target())
    });
}

fn normalized_identity(device: &Device) -> Mlp {
    MlpConfig::new(vec![1, 1])
        .with_plain_last(false)
        .with_norm(Some(Norm::Batch))
        .with_bias(false)
        .with_initializer(burn::nn::Initializer::Ones)
        .init(device)
}

#[test]
fn a_gradient_with_respect_to_the_input_trains_nothing() {
    let device = &Device::flex();
    let network = MlpConfig::new(vec![2, 8, 2]).with_norm(Some(Norm::Batch)).with_dropout(0.5).init(device);
    let x = Tensor::<2>::random([9, 2], Distribution::Uniform(3.0, 9.0), device);
    let before = values(network.forward(x.clone()));
    let y = network.forward(x.clone().autodiff().require_grad());
    y.clone().sum().backward();
    assert_close(y, &before);
    assert_close(network.valid().forward(x.clone()), &before);
    assert_ne!(values(network.train().forward(x.autodiff())), before);
}

#[test]
fn one_row_is_normalised_by_the_running_statistics() {
    for device in &devices() {
        let network = normalized_identity(device);
        let input = |value: f32| Tensor::<2>::full([1, 1], value, device);
        for _ in 0..10 {
            let y = network.forward(input(3.0));
            y.clone().sum().backward();
            assert!((values(y)[0] - 3.0).abs() < 1e-4);
        }
        assert!((values(network.valid().forward(input(4.0).without_autodiff()))[0] - 4.0).abs() < 1e-4);

        let network = MlpConfig::new(vec![2, 4, 2]).with_norm(Some(Norm::Batch)).init(device);
        let (layer, edge) = (EdgeConvConfig::new().init(network), Graph::from_edges(2, [(0, 1)], device).unwrap());
        let x = column(&[1.0, 5.0], device);
        let evaluated = values(layer.valid().forward(x.clone().without_autodiff(), &edge));
        assert_close(layer.forward(x.clone(), &edge), &evaluated);
        assert_close(layer.valid().forward(x.without_autodiff(), &edge), &evaluated);
    }
}

/// Copies of a module on several devices share their running statistics.
#[test]
fn a_norm_over_edges_trains_on_one_device_after_another() {
    let devices = devices();
    let layer =
        EdgeConvConfig::new().init(MlpConfig::new(vec![2, 4, 2]).with_norm(Some(Norm::Batch)).init(&devices[0]));
    let copies = Vec::from_iter(devices.iter().map(|device| layer.clone().fork(device)));
    let step = |(layer, device): (&EdgeConv, &Device)| {
        let y = layer.forward(column(&[1.0, 5.0, -2.0], device), Graph::complete(3, false, device).unwrap());
        y.clone().sum().backward();
        y
    };
    let expected = values(step((&copies[0], &devices[0])));
    copies.iter().zip(&devices).for_each(|copy| assert_close(step(copy), &expected));
}

fn gradients(table: &EmbeddingTable, rows: [u32; 2]) -> GradientsParams {
    let ids = Index::new(4, rows, &Device::flex()).unwrap();
    GradientsParams::from_grads(table.forward(&ids).sum().backward(), table)
}

#[test]
fn a_table_that_nothing_steps_is_refused() {
    let (device, mut optimizer) = (&Device::flex().autodiff(), FusedAdamConfig::new().init());
    let mut table = EmbeddingTableConfig::new(4, 2).init(device);
    for is_stepped in [true, true, false] {
        let grads = gradients(&table, [0, 1]);
        table = optimizer.step(0.1, table, grads);
        if is_stepped {
            step_embedding_tables(&table, 0.1);
        }
    }
    refused("EmbeddingTable: an optimiser stepped the model", || gradients(&table, [0, 1]));
    let ids = Index::new(4, [0], device).unwrap();
    refused("EmbeddingTable: its rows get no gradient inside `recompute`", || {
        recompute(&table, [], move |table, []| table.forward(&ids)).sum().backward()
    });
}

#[test]
fn a_clone_of_a_table_stays_as_it_was() {
    let table = EmbeddingTableConfig::new(4, 2).init(&Device::flex().autodiff());
    let (twin, mut kept) = (table.valid().train(), Vec::new());
    let step = |table: &EmbeddingTable, rows| {
        gradients(table, rows);
        step_embedding_tables(table, 0.1);
    };
    for rows in [[0, 1], [1, 2], [0, 3]] {
        kept.push((table.clone(), values(twin.weight())));
        step(&table, rows);
        step(&twin, rows);
    }
    assert!(values(table.weight()) == values(twin.weight()) && values(table.weight()) != kept[2].1);
    assert!(kept.iter().all(|(clone, then)| values(clone.weight()) == *then));
    // It also has the moments of then, so it goes on as the original did.
    step(&kept[2].0, [0, 3]);
    assert_eq!(values(kept[2].0.weight()), values(table.weight()));
    // A model that holds a table twice has one.
    let tied = (table.clone(), table);
    gradients(&tied.1, [0, 1]);
    step_embedding_tables(&tied, 0.1);
    step(&twin, [0, 1]);
    assert!([tied.0, tied.1].iter().all(|table| values(table.weight()) == values(twin.weight())));
}
