//! What the oracle cannot show of ready-made stacks.

use burn::{optim::AdamConfig, prelude::*};
use burn_gnn::{data::generate_communities, graph::Nodes, prelude::*};
use burn_gnn_tests::{devices, values};

use super::{EDGES, assert_alike, fixed, step};
use crate::misuse::refused;

#[test]
fn residuals_skip_hidden_layers_of_equal_width() {
    let device = &Device::flex();
    let (graph, x) = (Graph::from_edges(5, EDGES, device).unwrap(), fixed([5, 3], device));
    let model = StackConfig::new(3, 4, 3)
        .with_activation(Activation::Tanh)
        .with_residual(true)
        .init_sage(device);
    let first = model.layers[0].forward(x.clone(), &graph).tanh();
    let second = model.layers[1].forward(first.clone(), &graph).tanh() + first;
    assert_alike(&values(model.forward(x, &graph)), &values(model.layers[2].forward(second, &graph)));
}

#[test]
fn recomputation_carries_gradients_to_edge_values() {
    for device in &devices() {
        let graph = Graph::from_edges(5, EDGES, device).unwrap();
        let init = |recompute| {
            let layer = |d_input, d_output| GatConfig::new(d_input, d_output).with_d_edge(Some(2)).init(device);
            StackConfig::new(3, 4, 2).with_recompute(recompute).init_with(layer, device)
        };
        let plain = init(false);
        let models = [init(true).load_record(plain.clone().into_record()), plain];
        let inputs = [[5, 3], [9, 1], [9, 2]].map(|dims| fixed(dims, device));
        let [again, once] =
            models.map(|model| step(&inputs, |[x, w, e]| model.forward(x, graph.weighted(w).with_features(e))));
        assert_alike(&again, &once);
    }
}

/// Without biases and activations the model is linear, so `y . c` equals `x . gradient` if the masks agree.
#[test]
fn recomputation_replays_dropout() {
    for device in &devices() {
        let graph = Graph::from_edges(5, EDGES, device).unwrap();
        let config = StackConfig::new(6, 6, 3)
            .with_activation(Activation::Identity)
            .with_dropout(0.5)
            .with_recompute(true);
        let model = config.init_with(|_, _| AppnpConfig::new(2, 0.2).with_edge_dropout(0.5).init(), device);
        let x = fixed([5, 6], device);
        let y = model.forward(x.clone(), &graph);
        assert_ne!(values(y.clone()), values(model.valid().forward(x.clone().without_autodiff(), &graph)));
        let grad = x.grad(&y.clone().sum().backward()).unwrap();
        assert_alike(&values((grad * x.without_autodiff()).sum()), &values(y.sum()));
    }
}

#[test]
fn blocks_give_the_rows_of_the_whole_graph() {
    let device = &Device::flex();
    let path = [(1, 0), (2, 1), (3, 2)];
    let block = |hops: usize| {
        Graph::from_edges(Nodes::Block { sources: hops + 1, targets: hops }, path[..hops].iter().copied(), device)
            .unwrap()
    };
    let model = StackConfig::new(4, 4, 3).with_residual(true).with_jump(Some(Jump::Max)).init_sage(device);
    let whole = model.forward(fixed([4, 4], device), Graph::from_edges(4, path, device).unwrap());
    let seed = model.forward_blocks(fixed([4, 4], device), |layer| block(3 - layer).into());
    assert_alike(&values(seed), &values(whole)[..4]);
}

#[test]
fn a_task_trains_a_recomputed_stack() {
    let (device, dataset) = (Device::flex().autodiff(), generate_communities(300, 0).unwrap());
    let classes = dataset.labels().num_outputs();
    let config = StackConfig::new(dataset.input_width(), 16, 3)
        .with_d_output(Some(classes))
        .with_norm(Some(Norm::Batch))
        .with_dropout(0.2);
    let model = config.with_residual(true).with_recompute(true).init_gcn(&device);
    let task = NodeTask::new(dataset, &device).with_epochs(40).with_progress(false);
    let model = task.fit(model, AdamConfig::new().init(), 0.02).unwrap();
    let accuracy = task.evaluate(&model, Split::Train).unwrap().get(Metric::Accuracy).unwrap();
    assert!(accuracy > 2.0 / classes as f64, "{accuracy} among {classes} classes");
}

#[test]
fn impossible_settings_are_named() {
    let device = &Device::flex();
    refused("Stack: `depth` must be at least 1", || StackConfig::new(3, 4, 0).init_gcn(device));
    refused("Stack: 3 heads do not divide `d_hidden`", || StackConfig::new(3, 4, 2).init_gat(3, device));
    refused("Gps: 3 heads do not divide", || {
        GpsConfig::new(4).with_heads(3).init(LightGcnConfig::new().init(), device)
    });
    refused("Pna: `degrees` counts no node with an edge", || PnaConfig::new(4, 4, vec![7]).init(device));
    refused("pooling cannot keep Ratio(2.0)", || SagPoolConfig::new(4).with_keep(Keep::Ratio(2.0)).init(device));
    refused("Gcn2: `layer` counts from 1", || Gcn2Config::new(4, 0.1).with_theta(0.5, 0));
}
