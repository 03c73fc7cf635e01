//! Loaders, tasks, tables and decoders, in counted bytes.

use std::sync::{Arc, Mutex};

use burn::{nn::Initializer, optim::AdamConfig, prelude::*};
use burn_gnn::{
    data::{Field, Labels, Role, generate_communities},
    graph::Topology,
    prelude::*,
    train::Layerwise,
};
use burn_gnn_tests::{scattered, tangle};

use crate::{Counter, WIDTH, assert_bounded, device};

#[test]
fn a_step_of_a_table_takes_the_same_memory_with_5_million_rows() {
    let (counter, device) = (Counter::exclusive(), &device());
    let peak = |rows: usize| {
        let mut table = EmbeddingTableConfig::new(rows, 4).with_initializer(Initializer::Zeros).init(device);
        let (mut optimizer, ids) =
            (AdamConfig::new().init(), Index::new(rows, (0..500).map(|row| row * (rows / 500)), device).unwrap());
        let mut step = || {
            let grads = burn::optim::GradientsParams::from_grads(table.forward(&ids).sum().backward(), &table);
            // As burn-train does it: on a clone, while it holds the model.
            step_embedding_tables(&table.clone(), 0.1);
            table = optimizer.step(0.1, table.clone(), grads);
            drop(table.valid());
        };
        step();
        let peak = counter.peak_of(step);
        assert!((table.weight().narrow(0, 0, 1).mean().into_scalar::<f32>() + 0.2).abs() < 1e-5);
        peak
    };
    let (small, large) = (peak(1000), peak(5_000_000));
    assert!(large < small + 4096 && large < 200_000, "{small} and {large} bytes");
}

#[test]
fn decoders_add_no_features_per_pair() {
    let (counter, device) = (&Counter::exclusive(), &device());
    let relations = |graph: &Graph| Index::new(200, (0..graph.num_edges()).map(|pair| pair * 7 % 200), device).unwrap();
    let (dist_mult, mlp) = (DistMultConfig::new(WIDTH, 200).init(device), MlpDecoderConfig::new(WIDTH, 4).init(device));
    assert_bounded(counter, "DotProduct", |x, graph, _| DotProduct::new().forward(x, graph, &relations(graph)));
    assert_bounded(counter, "MlpDecoder", |x, graph, _| mlp.forward(x, graph, &relations(graph)));
    // It also counts and sorts the pairs. One feature of each would be 256.
    let bytes = crate::growth(counter, |x, graph, _| dist_mult.forward(x, graph, &relations(graph)));
    assert!(bytes < 64.0, "DistMult adds {bytes:.1} bytes per pair");
}

/// 2,000 steps on graphs that all differ, with evaluation in between.
#[test]
fn live_memory_does_not_creep_over_a_sampled_run() {
    let (counter, device, live) = (Counter::exclusive(), &device(), Arc::new(Mutex::new(Vec::with_capacity(100))));
    let (dataset, log) =
        (generate_communities(400, 0).unwrap().with_split(Split::Valid, [0u32; 0]).unwrap(), live.clone());
    let valid = Vec::from_iter(
        (0..400)
            .filter(|node| Split::ALL.iter().all(|&split| !dataset.split(split).contains(node)))
            .take(4),
    );
    let task = NodeTask::new(dataset.with_split(Split::Valid, valid).unwrap(), device)
        .with_neighbors(Neighbors::new([3]))
        .with_batch_size(2);
    let task = task
        .with_epochs(100)
        .with_progress(false)
        .with_observer(move |_, _| log.lock().unwrap().push(crate::counter::live()));
    task.fit(SageConfig::new(200, 5).init(device), AdamConfig::new().init(), 0.01).unwrap();
    drop(counter);
    let live = live.lock().unwrap();
    let least = |epochs: std::ops::Range<usize>| *live[epochs].iter().min().unwrap() as f64;
    let per_step = (least(90..100) - least(10..20)) / 1600.0;
    assert!(per_step < 16.0, "{per_step} bytes a step");
}

#[test]
fn layerwise_inference_holds_no_hidden_layer_of_the_whole_graph() {
    const NODES: usize = 20_000;
    let (counter, device) = (Counter::exclusive(), &Device::flex());
    let graph = GraphData::new(Topology::from_edges(NODES, tangle(NODES, NODES, 5 * NODES)).unwrap())
        .unwrap()
        .with_node_field(Role::Features, scattered(NODES, 2))
        .unwrap();
    let layer = GinConfig::new().init(MlpConfig::new(vec![2, 512, 2]).init(device), device);
    let run = || {
        drop(
            Layerwise::new(device)
                .with_budget(200, 2000)
                .run(&graph, 2, |_, batch| layer.forward(batch.inputs(), batch.layer(0)))
                .unwrap(),
        )
    };
    run();
    let peak = counter.peak_of(run);
    assert!(peak < NODES * 512 * 4 / 8, "{peak} bytes");
}

/// Dropout follows the device's one generator, so this needs the process to itself.
#[test]
fn a_resumed_run_has_the_dropout_and_the_loss_scale_of_an_unbroken_one() {
    let (_alone, device) = (Counter::exclusive(), &device());
    let dataset = generate_communities(60, 0).unwrap();
    // So high that the first steps overflow, and the scale rises and falls throughout.
    let precision = burn_gnn::train::MixedPrecision::f16().with_loss_scale(1e7).with_growth_interval(2);
    let task = NodeTask::new(dataset, device).with_mixed_precision(precision).with_progress(false);
    let run = |task: &NodeTask, epochs, seed| {
        device.seed(seed);
        let model = StackConfig::new(200, 5, 2).with_dropout(0.5).init_gcn(device);
        let run = task.clone().with_epochs(epochs).run(model, FusedAdamConfig::new().init(), 0.01).unwrap();
        (run.history, run.best_epoch, task.predict(&run.model).unwrap())
    };
    let (unbroken, folder) = (run(&task, 24, 0), tempfile::tempdir().unwrap());
    assert_ne!(run(&task, 24, 1).0, unbroken.0);
    let saving = task.with_checkpoints(folder.path());
    run(&saving, 9, 0);
    run(&saving, 16, 1);
    assert_eq!(run(&saving, 24, 2), unbroken);
}

#[test]
fn a_column_of_distinct_values_takes_memory_in_proportion_to_the_rows() {
    let counter = Counter::exclusive();
    let peak = |rows: usize| {
        let towns = Vec::from_iter((0..rows).map(|row| format!("t{row}")));
        counter.peak_of(|| {
            let graph =
                GraphData::new(Topology::from_edges(rows, (1..rows).map(|row| (row - 1, row))).unwrap()).unwrap();
            let graph = graph
                .with_node_field("town", Field::categories(towns.iter().map(String::as_str)).unwrap())
                .unwrap();
            let labels = Labels::classes(2, (0..rows as u32).map(|row| row % 2)).unwrap();
            let dataset = NodeDataset::new(graph.with_inputs(["town"]).unwrap(), labels).unwrap();
            let dataset = dataset.with_random_split(0.2, 0.2, 0).unwrap();
            let model = GcnConfig::new(dataset.input_width(), 2).init(&Device::flex());
            let task = NodeTask::new(dataset, &Device::flex()).with_epochs(1).with_progress(false);
            task.fit(model, FusedAdamConfig::new().init(), 0.01).unwrap();
        })
    };
    // One-hot rows would be 48,000 bytes each.
    let per_row = (peak(20_000) - peak(2_000)) / 18_000;
    assert!(per_row < 3000, "{per_row} bytes a row");
}

#[derive(Module, Debug)]
struct WithUnusedBranch {
    used: Sage,
    unused: Sage,
}

impl GraphLayer for WithUnusedBranch {
    fn forward(&self, x: Tensor<2>, edges: impl Into<Edges>) -> Tensor<2> {
        let edges = edges.into();
        drop(self.unused.forward(x.clone(), &edges));
        self.used.forward(x, &edges)
    }
}

/// A heterogeneous model has such a branch for each node type that no path joins to the labels.
#[test]
fn a_branch_that_does_not_reach_the_loss_is_freed() {
    let (counter, device, live) = (Counter::exclusive(), &device(), Arc::new(Mutex::new(Vec::with_capacity(60))));
    let log = live.clone();
    let task = NodeTask::new(generate_communities(200, 0).unwrap(), device)
        .with_epochs(60)
        .with_progress(false)
        .with_observer(move |_, _| log.lock().unwrap().push(crate::counter::live()));
    let layer = || SageConfig::new(200, 5).with_activation(Activation::Relu).init(device);
    task.fit(WithUnusedBranch { used: layer(), unused: layer() }, AdamConfig::new().init(), 0.01)
        .unwrap();
    drop(counter);
    let live = live.lock().unwrap();
    // The unused output alone has 4,000 bytes, and the run's history takes some hundreds for each epoch.
    let per_step = (live[59] as f64 - live[29] as f64) / 30.0;
    assert!(per_step < 2000.0, "{per_step} bytes a step");
}

/// All scores together would take 96 MB.
#[test]
fn recommending_keeps_one_chunk_of_scores() {
    let (counter, device, nodes) = (Counter::exclusive(), &device(), 4900);
    let graph = GraphData::new(Topology::from_edges(nodes, (1..nodes).map(|node| (node - 1, node))).unwrap()).unwrap();
    let features = Field::floats(1, (0..nodes).map(|node| (node as f32).sin()).collect()).unwrap();
    let graph = graph.with_node_field(Role::Features, features).unwrap();
    let task = LinkTask::new(burn_gnn::data::EdgeSplit::new(0.0, 0.0).apply(&graph).unwrap(), device);
    let predictor = task
        .predictor(&LinkModel::new(SageConfig::new(1, 2).init(device), DotProduct::new()))
        .unwrap();
    let scorer = predictor.on(&graph).unwrap();
    let peak = counter
        .peak_of(|| assert_eq!(scorer.recommend("edge", scorer.ids("node").unwrap(), 2).unwrap().len(), 2 * nodes));
    assert!(peak < 24 << 20, "{peak} bytes");
}
