//! The watch, on planted leaks and on healthy runs.

use std::sync::{Arc, Mutex};

use burn::{optim::AdamConfig, prelude::*};
use burn_gnn::{
    data::{EdgeSplit, generate_communities, generate_rings_and_trees},
    memory::{Symptom, Tracker, Watch, end_step, phase},
    prelude::*,
    train::MixedPrecision,
};
use burn_gnn_tests::devices;

use crate::{Counter, device};

/// Times belong to the benchmark.
fn findings(watch: &Watch) -> Vec<(Symptom, String)> {
    let warnings = watch.warnings().into_iter().filter(|warning| warning.symptom != Symptom::StepTime);
    warnings.map(|warning| (warning.symptom, warning.phase.unwrap_or_default())).collect()
}

fn ones(rows: usize, device: &Device) -> Tensor<2> {
    Tensor::from_data(TensorData::new(vec![1f32; rows * 64], [rows, 64]), device)
}

#[test]
fn a_planted_leak_is_named_with_its_phase() {
    let _alone = Counter::exclusive();
    for device in &devices() {
        for culprit in ["forward", "logging"] {
            let (watch, mut kept) = (Watch::new(&Tracker::start(device)), Vec::new());
            let (layer, graph) =
                (GcnConfig::new(64, 64).init(device), Graph::from_edges(1000, [(0, 1)], device).unwrap());
            for _ in 0..45 {
                let mut enter = |name| {
                    let phase = phase(name);
                    kept.extend((name == culprit).then(|| ones(400, device)));
                    phase
                };
                let forward = enter("forward");
                let loss = layer.forward(ones(1000, device), &graph).square().sum();
                drop(forward);
                drop((enter("backward"), loss.backward()));
                drop(enter("logging"));
                end_step();
            }
            assert_eq!(findings(&watch), [(Symptom::LiveMemory, culprit.into())], "on {device:?}");
            assert!(watch.warnings().iter().any(|warning| {
                warning
                    .to_string()
                    .starts_with(&format!("live memory keeps growing in `{culprit}`: from"))
            }));
        }
    }
}

#[test]
fn a_leak_in_a_task_is_traced_to_what_made_the_tensor() {
    let (_alone, watch, kept) =
        (Counter::exclusive(), Watch::new(&Tracker::start(&device())), Arc::new(Mutex::new(Vec::new())));
    let task = NodeTask::new(generate_communities(300, 0).unwrap(), &device())
        .with_epochs(45)
        .with_progress(false)
        .with_transform(move |batch| {
            kept.lock().unwrap().extend(batch.device().is_autodiff().then(|| batch.inputs() * 2.0));
            batch
        });
    task.fit(GcnConfig::new(200, 5).init(&device()), AdamConfig::new().init(), 0.01).unwrap();
    assert_eq!(findings(&watch), [(Symptom::LiveMemory, "load".into())]);
}

#[test]
fn a_peak_that_grows_is_named_too() {
    let (_alone, watch) = (Counter::exclusive(), Watch::new(&Tracker::start(&device())));
    for step in 0..170 {
        drop((phase("history"), std::hint::black_box(vec![1u8; 20_000 * step])));
        end_step();
    }
    assert_eq!(findings(&watch), [(Symptom::PeakMemory, "history".into())]);
}

#[test]
fn a_tracked_forward_without_backward_is_named() {
    let _alone = Counter::exclusive();
    for device in &devices() {
        let (layer, graph) = (GcnConfig::new(64, 2).init(device), Graph::from_edges(4, [(0, 1)], device).unwrap());
        let forward = |name| {
            let _phase = phase(name);
            layer.forward(ones(4, device), &graph).sum()
        };
        // Each backward pass frees what the evaluation before it left.
        let watch = Watch::new(&Tracker::start(device));
        for _ in 0..5 {
            forward("training").backward();
            forward("evaluation");
            end_step();
        }
        assert_eq!(findings(&watch), [(Symptom::NoBackward, "evaluation".into())]);
        assert!(watch.warnings()[0].to_string().contains("`model.valid()`"));

        let watch = Watch::new(&Tracker::start(device));
        (0..40).for_each(|_| drop(layer.forward(ones(4, device), &graph)));
        assert_eq!(findings(&watch), [(Symptom::NoBackward, "Gcn".into())]);
        forward("training").backward();
    }
}

#[test]
fn an_unused_output_and_summed_losses_are_healthy() {
    let (_alone, device, watch) = (Counter::exclusive(), &device(), Watch::new(&Tracker::start(&device())));
    let (layer, graph) = (GcnConfig::new(64, 2).init(device), Graph::from_edges(4, [(0, 1)], device).unwrap());
    layer.forward(ones(4, device), &graph);
    for _ in 0..5 {
        let loss = |_| {
            let _phase = phase("forward");
            layer.forward(ones(4, device), &graph);
            layer.forward(ones(4, device), &graph).sum()
        };
        (0..40).map(loss).reduce(Tensor::add).unwrap().backward();
        end_step();
    }
    assert_eq!(findings(&watch), []);
}

#[test]
fn no_task_leaks_or_leaves_a_tracked_pass() {
    #[derive(Module, Debug)]
    struct Pooled {
        layer: Gcn,
        pool: GlobalPool,
    }
    impl GraphLayer for Pooled {
        fn forward(&self, x: Tensor<2>, edges: impl Into<Edges>) -> Tensor<2> {
            let edges = edges.into();
            self.pool.forward(self.layer.forward(x, &edges), edges.graph())
        }
    }
    let (_alone, device, adam) = (Counter::exclusive(), &device(), || AdamConfig::new().init());
    let (watch, nodes, graphs) = (
        Watch::new(&Tracker::start(device)),
        generate_communities(400, 0).unwrap(),
        generate_rings_and_trees(60, 0).unwrap(),
    );

    let links = LinkTask::new(EdgeSplit::new(0.05, 0.1).apply(nodes.graph()).unwrap(), device)
        .with_epochs(5)
        .with_progress(false);
    let link_model = LinkModel::new(GcnConfig::new(200, 8).init(device), DotProduct::new());
    links.fit(link_model.clone(), adam(), 0.01).unwrap();
    let by_node = NodeTask::new(nodes, device)
        .with_neighbors(Neighbors::new([5]))
        .with_batch_size(4)
        .with_mixed_precision(MixedPrecision::f16())
        .with_accumulation(2)
        .with_workers(2)
        .with_epochs(40)
        .with_progress(false);
    let node_model = SageConfig::new(200, 5).init(device);
    by_node.fit(node_model.clone(), adam(), 0.01).unwrap();
    let pooled = Pooled {
        layer: GcnConfig::new(graphs.input_width(), graphs.labels().num_outputs()).init(device),
        pool: GlobalPoolConfig::new(Reduce::Sum).init(),
    };
    let by_graph = GraphTask::new(graphs, device).with_batch_size(8).with_epochs(10).with_progress(false);
    by_graph.fit(pooled.clone(), adam(), 0.01).unwrap();

    // Given models that are in training mode.
    for _ in 0..35 {
        by_node.evaluate(&node_model, Split::Valid).unwrap();
        by_graph.predict(&pooled).unwrap();
        links.evaluate(&link_model, Split::Valid).unwrap();
    }
    node_model
        .forward(Tensor::ones([1, 200], device), Graph::from_edges(1, [(0, 0)], device).unwrap())
        .sum()
        .backward();
    assert_eq!(findings(&watch), []);
}
