//! A predictor gives what its task does, for nodes, links and graphs, and reads no more than it must.

use std::{cell::Cell, fs};

use burn::prelude::*;
use burn_gnn::{
    data::{
        EdgeSplit, Field, GraphReader, LabelKind, Labels, Links, NewRows, Role, Row, generate_rings_and_trees, read_npy,
    },
    graph::Topology,
    prelude::*,
    train::TaskError,
};
use burn_gnn_tests::{
    catalog::{Reads, Subject, composed_layers, fused_layers},
    scattered,
};

use super::{
    assert_alike, rows,
    shop::{self, Tables},
};

const WIDTH: usize = 4;

#[track_caller]
fn assert_same_outputs(found: &Field, expected: &Field, what: &str) {
    assert_eq!((found.rows(), found.width()), (expected.rows(), expected.width()), "{what}");
    for (found, expected) in found.to_floats().iter().zip(expected.to_floats().iter()) {
        assert!((found - expected).abs() <= 1e-4 * expected.abs().max(1.0), "{what}: {found} for {expected}");
    }
}

/// Each node hears the next, and one far away.
fn ring(nodes: usize) -> GraphData {
    let edges = (0..nodes).flat_map(|node| [((node + 1) % nodes, node), ((node * 7 + 2) % nodes, node)]);
    let graph = GraphData::new(Topology::from_edges(nodes, edges).unwrap()).unwrap();
    graph.with_node_field(Role::Features, scattered(nodes, WIDTH)).unwrap()
}

fn task_on(graph: GraphData) -> NodeTask {
    let labels = Labels::classes(2, (0..graph.num_nodes() as u32).map(|node| node % 2)).unwrap();
    NodeTask::new(NodeDataset::new(graph, labels).unwrap(), &Device::flex())
}

#[derive(Module, Debug)]
struct Wrapped {
    layer: Subject,
}

impl GraphModel for Wrapped {
    type Output = Tensor<2>;

    fn forward_batch(&self, batch: &Batch) -> Tensor<2> {
        self.layer.forward(batch.inputs(), batch.edges())
    }
}

#[test]
fn every_layer_that_was_tried_on_a_tiny_graph_is_exact_on_a_large_one() {
    let (device, large) = (&Device::flex(), ring(400));
    let (mut tried, mut local) = (0, 0);
    for (name, layer, reads) in [fused_layers(WIDTH, device), composed_layers(WIDTH, device)].concat() {
        // Pooling gives no row for each node.
        if !matches!(reads, Reads::Nothing | Reads::Weights)
            || ["TopKPool", "SagPool", "AttentionalPool", "Set2Set"].contains(&name)
        {
            continue;
        }
        let model = Wrapped { layer };
        let scorer = task_on(ring(7)).predictor(&model).unwrap().on(&large).unwrap();
        let expected = task_on(large.clone()).predict(&model).unwrap().select(&[17, 3]);
        assert_same_outputs(scorer.nodes(["17", "3"]).unwrap().outputs(), &expected, name);
        let read = Cell::new(0);
        let count = |_: &Wrapped, batch: &Batch| {
            read.set(batch.sample().graph().num_nodes());
            batch.inputs()
        };
        scorer.embeddings("node", ["17"], count).unwrap();
        let is_global =
            ["Gps", "Dcrnn", "GraphNorm", "GraphInstanceNorm", "GraphLayerNorm", "PairNorm"].contains(&name);
        assert_eq!(read.get() == 400, is_global, "{name} reads {} nodes", read.get());
        (tried, local) = (tried + 1, local + usize::from(read.get() <= 7));
    }
    assert!(tried > 15 && local > 10, "{tried}, {local}");
}

#[test]
fn a_training_graph_without_long_paths_does_not_hide_a_models_depth() {
    let pairs =
        GraphData::new(Topology::from_edges(20, (0..10).map(|pair| (2 * pair, 2 * pair + 1))).unwrap()).unwrap();
    let pairs = pairs.with_node_field(Role::Features, scattered(20, WIDTH)).unwrap();
    let model = StackConfig::new(WIDTH, 8, 3).with_d_output(Some(2)).init_sage(&Device::flex());
    let scorer = task_on(pairs).predictor(&model).unwrap().on(&ring(50)).unwrap();
    assert_same_outputs(
        scorer.nodes(["9"]).unwrap().outputs(),
        &task_on(ring(50)).predict(&model).unwrap().select(&[9]),
        "Sage",
    );
}

#[test]
fn values_are_in_the_labels_units() {
    let tables = Tables::draw(0, 0, [0, 30]);
    let (task, model) = shop::task(&tables, None, &Device::flex());
    let nodes = task.dataset().nodes();
    let scorer = task.predictor(&model).unwrap().on(&tables.graph(5, false)).unwrap();
    let scores = scorer.nodes((0..nodes.count()).map(|node| nodes.id(node))).unwrap();
    assert_same_outputs(scores.outputs(), &task.predict(&model).unwrap(), "scores");
    assert!(scores.class(0).is_none() && (300.0..1100.0).contains(&scores.values(0)[0]));
}

#[derive(Module, Debug)]
struct Entities {
    table: EmbeddingTable,
    layer: Rgcn,
}

impl GraphModel for Entities {
    type Output = Tensor<2>;

    fn forward_batch(&self, batch: &Batch) -> Tensor<2> {
        self.layer.forward(self.table.forward(&batch.node_ids()), batch.layer(0))
    }
}

#[test]
fn links_and_embeddings_follow_ids() {
    let (folder, device) = (tempfile::tempdir().unwrap(), &Device::flex());
    let read = |rows: &mut dyn Iterator<Item = usize>| {
        let rows = rows.map(|row| format!("e{},r{},e{}\n", row % 20, row % 3, row * row % 19));
        fs::write(folder.path().join("kg.csv"), format!("head,relation,tail\n{}", String::from_iter(rows))).unwrap();
        GraphReader::new().with_edges(folder.path().join("kg.csv")).read().unwrap()
    };
    let [dataset, reordered] =
        [read(&mut (0..60)), read(&mut (0..60).rev())].map(|graph| EdgeSplit::new(0.1, 0.2).apply(&graph).unwrap());
    let task = LinkTask::new(dataset.clone().map_graphs(GraphData::add_reverse_relations).unwrap(), device);
    let encoder = Entities {
        table: EmbeddingTableConfig::new(20, WIDTH).init(device),
        layer: RgcnConfig::new(WIDTH, WIDTH, 6).init(device),
    };
    let model = LinkModel::new(encoder, DistMultConfig::new(WIDTH, 3).init(device));
    let predictor = task.predictor(&model).unwrap();

    let node = |id| dataset.graph(Split::Test).nodes().position(id).unwrap();
    let links = Links::new([(node("e3"), node("e9"))]).unwrap().with_relations([2]).unwrap();
    let scorer = predictor.on(reordered.graph(Split::Test)).unwrap();
    let scores = scorer.pairs([("e3", "r2", "e9")]).unwrap();
    assert_same_outputs(scores.outputs(), &task.predict(&model, links).unwrap(), "pairs");
    let mrr = |task: &LinkTask| task.evaluate(&model, Split::Test).unwrap().get(Metric::Mrr).unwrap();
    let (reordered, warnings) = reordered.with_preprocessing(predictor.preprocessing()).unwrap();
    assert!((mrr(&LinkTask::new(reordered, device)) - mrr(&task)).abs() < 1e-9 && warnings.is_empty());

    // A new entity has no embedding of its own, but its neighbours have.
    let served = scorer.with_rows(NewRows::new().with_edge("r1", "e3", "new", Row::new()));
    let embed = |model: &LinkModel<Entities, DistMult>, batch: &Batch| model.encoder.table.forward(&batch.node_ids());
    let own = served.embeddings("node", ["new", "e3"], embed).unwrap();
    assert_eq!(own.values(0), [0.0; WIDTH]);
    assert_eq!(
        own.values(1),
        model
            .encoder
            .table
            .weight()
            .narrow(0, node("e3"), 1)
            .into_data()
            .try_into_vec::<f32>()
            .unwrap()
    );
    assert!(own.warnings()[0].contains("1, such as \"new\", with an id that training did not have"));
    assert_ne!(served.pairs([("new", "r0", "e9")]).unwrap().values(0), [0.0]);
    for (pair, cause) in
        [(("x", "r0", "e9"), "no `node` node with the id \"x\""), (("e3", "r7", "e9"), "no relation \"r7\"")]
    {
        assert!(scorer.pairs([pair]).unwrap_err().to_string().contains(cause));
    }
    assert!(scorer.all_nodes().unwrap_err().to_string().contains("the model predicts links"));

    let smaller = LinkTask::new(EdgeSplit::new(0.1, 0.2).apply(&read(&mut (0..10))).unwrap(), device);
    assert!(matches!(smaller.predict(&model, Links::new([(0, 1)]).unwrap()), Err(TaskError::Model(_))));
}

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

#[test]
fn graphs_need_no_labels() {
    let (dataset, device) = (generate_rings_and_trees(50, 0).unwrap(), &Device::flex());
    let model = Pooled {
        layer: GcnConfig::new(dataset.input_width(), dataset.labels().num_outputs()).init(device),
        pool: GlobalPoolConfig::new(Reduce::Sum).init(),
    };
    let task = GraphTask::new(dataset.clone(), device);
    let chosen = GraphDataset::unlabelled(&[40, 2].map(|graph| dataset.graph(graph).unwrap())).unwrap();
    let predictor = task.predictor(&model).unwrap();
    let scores = predictor.graphs(&chosen).unwrap();
    assert_same_outputs(scores.outputs(), &task.predict(&model).unwrap().select(&[40, 2]), "graphs");
    assert!((scores.values(1).iter().sum::<f32>() - 1.0).abs() < 1e-6 && scores.class(1).is_some());
    let pooled = predictor.graph_embeddings(&chosen, |model, batch| model.forward_batch(batch)).unwrap();
    assert_eq!(pooled.values(0), scores.outputs().select(&[0]).to_floats()[..]);
}

#[test]
fn scores_are_written_by_id_with_the_class_second() {
    let (folder, device) = (tempfile::tempdir().unwrap(), &Device::flex());
    let graph = ring(6)
        .with_node_field("kind", Field::categories(["fraud", "legit"].repeat(3)).unwrap())
        .unwrap();
    let dataset = NodeDataset::from_field(graph, "kind", LabelKind::Classes)
        .unwrap()
        .with_positive_class("fraud")
        .unwrap();
    let model = StackConfig::new(WIDTH, 3, 2).with_d_output(Some(1)).init_gcn(device);
    let scorer = NodeTask::new(dataset, device).predictor(&model).unwrap().on(&ring(9)).unwrap();
    let path = |name| folder.path().join(name);

    let scores = scorer.nodes(["8"]).unwrap();
    scores.write(path("out.csv")).unwrap();
    let chance = scores.values(0)[0];
    let class = if chance > 0.5 { "fraud" } else { "legit" };
    assert_eq!(
        fs::read_to_string(path("out.csv")).unwrap(),
        format!("\u{feff}id,prediction,probability_fraud\n8,{class},{chance}\n")
    );

    let hidden = scorer
        .embeddings("node", ["8", "2"], |model, batch| model.embed(batch.inputs(), batch.edges()))
        .unwrap();
    hidden.write(path("out.npy")).unwrap();
    assert_eq!(&read_npy(path("out.npy")).unwrap().to_floats().unwrap(), hidden.outputs());
    assert_eq!(
        (hidden.outputs().width(), &*fs::read_to_string(path("out.npy.ids.csv")).unwrap()),
        (3, "\u{feff}id\n8\n2\n")
    );
    assert!(rows(&scorer.nodes(Vec::<String>::new()).unwrap()).is_empty());
    assert_alike(&scorer.all_nodes().unwrap(), &scorer.nodes(scorer.ids("node").unwrap()).unwrap());
}

#[test]
fn what_would_silently_change_the_inputs_is_refused() {
    let (device, model) = (&Device::flex(), GcnConfig::new(WIDTH, 2).init(&Device::flex()));
    let predictor = task_on(ring(9)).predictor(&model).unwrap();
    let wider = ring(9).with_node_field(Role::Features, scattered(9, 5)).unwrap();
    assert_eq!(
        predictor.on(&wider).unwrap_err().to_string(),
        "`Role::Features` of the `node` nodes is Floats[9, 5], but training had 4 numbers in a row"
    );
    assert!(matches!(task_on(wider).predict(&model), Err(TaskError::Model(_))));

    let unsplit = ring(9)
        .with_node_field("age", Field::numbers(vec![1.0; 9]))
        .unwrap()
        .with_inputs(["age"])
        .unwrap();
    let error = task_on(unsplit).predict(&GcnConfig::new(5, 2).init(device)).unwrap_err().to_string();
    assert!(error.contains("would fit `age` on data that the model was not trained on"), "{error}");

    let doubled = |batch: Batch| batch.clone().with_features(batch.inputs() * 2.0);
    let error = task_on(ring(9)).with_transform(doubled).predictor(&model).unwrap_err().to_string();
    assert!(error.contains("a saved model cannot hold a closure"), "{error}");
    let in_training = move |batch: Batch| {
        if batch.device().is_autodiff() { doubled(batch) } else { batch }
    };
    task_on(ring(9)).with_transform(in_training).predictor(&model).unwrap();
}
