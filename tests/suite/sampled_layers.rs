//! Every layer on a sample of all neighbours gives the whole graph's rows, or refuses the sample.

use std::panic::{AssertUnwindSafe, catch_unwind};

use burn::prelude::*;
use burn_gnn::{
    data::{Field, Labels, Role, TimeBound},
    graph::Topology,
    prelude::*,
    train::{Layerwise, TaskError},
};
use burn_gnn_tests::{
    assert_close,
    catalog::{Entry, Reads, Subject, composed_layers, fused_layers},
    scattered, values, with_values,
};

use crate::{
    misuse::{refusal, refused},
    sampled::{batch, of_seeds},
};

const NODES: usize = 30;
const WIDTH: usize = 4;
const SEEDS: [u32; 3] = [17, 3, 0];
/// No number of hops gives these the whole graph's rows.
const GLOBAL: [&str; 8] =
    ["Gps", "Dcrnn", "GraphNorm", "GraphInstanceNorm", "GraphLayerNorm", "PairNorm", "TopKPool", "SagPool"];
const TWO_HOPS: [&str; 8] = ["Appnp", "Tag", "Cheb", "GatedGraph", "Arma", "Stack", "GConvGru", "Tgcn"];

/// Directed, with repeated edges and repeated self-loops, and a node that sends far more than any near the seeds.
fn graph(reads: Reads, is_weighted: bool) -> GraphData {
    let ring = (0..NODES).flat_map(|node| [((node + 1) % NODES, node), ((node * 7 + 2) % NODES, node)]);
    let loops = (0..NODES).filter(|node| node % 3 != 1).chain([2, 18, 5]).map(|node| (node, node));
    let edges = Vec::from_iter(ring.chain(loops).chain([(4, 3), (4, 3)]).chain([(10, 9); 9]));
    let count = edges.len();
    let column =
        |width| Field::floats(width, (0..count * width).map(|at| 0.3 + (at % 7) as f32 / 5.0).collect()).unwrap();
    let fields = [
        is_weighted.then(|| (Role::Weights, column(1))),
        matches!(reads, Reads::Features(_)).then(|| (Role::Features, column(reads.width()))),
        (reads == Reads::Relations)
            .then(|| (Role::Relations, Field::codes([3], (0..count as u32).map(|edge| edge % 3).collect()).unwrap())),
    ];
    let graph = GraphData::new(Topology::from_edges(NODES, edges).unwrap()).unwrap();
    let graph = graph.with_node_field(Role::Features, scattered(NODES, WIDTH)).unwrap();
    fields
        .into_iter()
        .flatten()
        .fold(graph, |graph, (role, field)| graph.with_edge_field(role, field).unwrap())
}

/// The catalogue, and each further setting that uses degrees.
fn layers(device: &Device) -> Vec<Entry> {
    let cheb = |laplacian| ChebConfig::new(WIDTH, WIDTH, 3).with_laplacian(laplacian);
    let settings: [(_, AnyLayer); 8] = [
        ("Gcn, no loops", GcnConfig::new(WIDTH, WIDTH).with_self_loops(false).init(device).into()),
        ("Gcn, improved", GcnConfig::new(WIDTH, WIDTH).with_self_loop_weight(2.0).init(device).into()),
        ("Sgc, no loops", SgcConfig::new(WIDTH, WIDTH).with_self_loops(false).init(device).into()),
        ("Appnp, no loops", AppnpConfig::new(2, 0.1).with_self_loops(false).init().into()),
        ("Cheb, random walk", cheb(Laplacian::RandomWalk).init(device).into()),
        ("Cheb, given lambda", cheb(Laplacian::Unnormalized).with_lambda_max(Some(9.0)).init(device).into()),
        ("Gat", GatConfig::new(WIDTH, WIDTH).init(device).into()),
        ("Sage, max", SageConfig::new(WIDTH, WIDTH).with_reduce(Reduce::Max).init(device).into()),
    ];
    let settings = settings.map(|(name, layer)| (name, Subject::Any(layer), Reads::Weights));
    let all = fused_layers(WIDTH, device)
        .into_iter()
        .chain(composed_layers(WIDTH, device))
        .chain(settings);
    // Readouts have no row for a node.
    all.filter(|entry| !matches!(entry.1, Subject::Attentional(_) | Subject::Set2Set(_)))
        .collect()
}

#[test]
fn every_layer_is_exact_or_refuses() {
    let device = &Device::flex();
    for ((name, layer, reads), is_weighted) in layers(device).iter().flat_map(|entry| [(entry, false), (entry, true)]) {
        println!("{name}, weighted: {is_weighted}");
        let (graph, kind) = (graph(*reads, is_weighted), name.split(',').next().unwrap());
        let run = |neighbors| {
            let batch = batch(&graph, "node", neighbors, &SEEDS, device);
            of_seeds(layer.forward(batch.inputs(), batch.layer(0)), &batch)
        };
        let whole = values(run(None));
        if GLOBAL.contains(&kind) {
            assert!(refusal(|| run(Some(Neighbors::all(3)))).contains("which a sampled neighbourhood lacks"));
            assert_eq!(run(Some(Neighbors::all(3).with_approximation(true))).dims()[0], SEEDS.len());
            continue;
        }
        assert_close(run(Some(Neighbors::all(2))), &whole);
        if TWO_HOPS.contains(&kind) {
            assert!(refusal(|| run(Some(Neighbors::all(1)))).contains("reads 2 hops from the seed nodes"));
            assert!(catch_unwind(AssertUnwindSafe(|| run(Some(Neighbors::all(1).with_blocks(true))))).is_err());
            continue;
        }
        assert_close(run(Some(Neighbors::all(1))), &whole);
        assert_close(run(Some(Neighbors::all(1).with_blocks(true))), &whole);
        let by_layer = Layerwise::new(device)
            .with_budget(7, 20)
            .run(&graph, 1, |_, batch| layer.forward(batch.inputs(), batch.layer(0)));
        let rows = by_layer.unwrap().nodes().fields().require(Role::Features).unwrap().select(&SEEDS);
        assert_close(Tensor::<1>::from_floats(&rows.to_floats()[..], device), &whole);
    }
}

#[test]
fn degrees_follow_the_weights_that_a_layer_is_given() {
    let (device, graph) = (&Device::flex(), graph(Reads::Weights, true));
    let gcn = GcnConfig::new(WIDTH, WIDTH).init(device);
    let run = |neighbors, edges: fn(&Batch) -> Edges| {
        let batch = batch(&graph, "node", neighbors, &SEEDS, device);
        of_seeds(gcn.forward(batch.inputs(), edges(&batch)), &batch)
    };
    let without = |batch: &Batch| batch.graph().into();
    assert_close(run(Some(Neighbors::all(1)), without), &values(run(None, without)));
    let own = |batch: &Batch| batch.graph().weighted(batch.edge_rows().field(Role::Weights).square());
    assert_close(run(Some(Neighbors::all(2)), own), &values(run(None, own)));
    refused("normalising by weights other than the data's own", || run(Some(Neighbors::all(1)), own));
}

#[derive(Module, Debug)]
struct TwoLayers {
    first: Gcn,
    second: Sage,
}

impl GraphLayer for TwoLayers {
    fn forward(&self, x: Tensor<2>, edges: impl Into<Edges>) -> Tensor<2> {
        let edges = edges.into();
        self.second.forward(self.first.forward(x, &edges), &edges)
    }
}

fn two_layers(device: &Device) -> (NodeTask, TwoLayers) {
    let labels = Labels::classes(2, (0..NODES as u32).map(|node| node % 2)).unwrap();
    let dataset = NodeDataset::new(graph(Reads::Weights, false), labels)
        .unwrap()
        .with_random_split(0.2, 0.2, 0)
        .unwrap();
    let model =
        TwoLayers { first: GcnConfig::new(WIDTH, WIDTH).init(device), second: SageConfig::new(WIDTH, 2).init(device) };
    (NodeTask::new(dataset, device).with_epochs(1).with_progress(false), model)
}

#[test]
fn a_model_that_is_deeper_than_the_sampling_is_refused() {
    let device = &Device::flex().autodiff();
    let (task, model) = two_layers(device);
    let fit = |task: NodeTask| task.fit(model.clone(), FusedAdamConfig::new().init(), 0.1).map(drop);
    let one_hop = Neighbors::new([5]);
    for task in [
        task.clone().with_neighbors(one_hop.clone()),
        task.clone().with_neighbors(one_hop.clone().with_blocks(true)),
        task.clone().with_evaluation_neighbors(Some(one_hop.clone())),
    ] {
        assert!(matches!(task.predict(&model), Err(TaskError::TooFewHops)));
        assert!(matches!(task.evaluate(&model, Split::Test), Err(TaskError::TooFewHops)));
        assert!(matches!(fit(task), Err(TaskError::TooFewHops)));
    }
    fit(task.clone().with_neighbors(one_hop.clone().with_approximation(true))).unwrap();
    fit(task.clone().with_neighbors(Neighbors::new([5, 1]))).unwrap();
    let batch = batch(task.dataset().graph(), "node", Some(one_hop), &SEEDS, device);
    refused("a model with a layer 1 reads 2 hops", || batch.layer(1));
}

#[test]
fn a_prediction_does_not_depend_on_its_batch() {
    let (task, model) = two_layers(&Device::flex());
    let predict = |size, seed| {
        let task = task.clone().with_neighbors(Neighbors::new([2, 1])).with_batch_size(size).with_seed(seed);
        Tensor::<1>::from_floats(&task.predict(&model).unwrap().to_floats()[..], &Device::flex())
    };
    let alone = values(predict(1, 0));
    assert_close(predict(7, 0), &alone);
    assert_close(predict(NODES, 0), &alone);
    assert_ne!(values(predict(1, 1)), alone);
}

#[test]
fn ages_are_subtracted_before_they_are_rounded() {
    let now = 1_700_000_000.0;
    let graph = with_values(&[0.0; 3], &[(1, 0), (2, 0)])
        .with_node_field(Role::Times, Field::numbers(vec![now, now - 60.0, now - 2.0]))
        .and_then(|graph| graph.with_edge_field(Role::Times, Field::numbers(vec![now - 30.0, now - 1.0])))
        .unwrap();
    let bounded = Neighbors::all(1).with_time_bound(TimeBound::Before);
    let single = batch(&graph, "node", Some(bounded), &[0], &Device::flex());
    for batch in [single.clone(), single.with_dtype(burn::tensor::DType::F16)] {
        assert_eq!(values(batch.edge_rows().ages()), [30.0, 1.0]);
        assert_eq!(values(batch.nodes().ages()), [0.0, 60.0, 2.0]);
        refused("the time 1699999970 would become", || batch.edge_rows().field(Role::Times));
    }
}
