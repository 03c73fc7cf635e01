//! Inputs are fitted on training rows, and new data is encoded by name.

use std::collections::BTreeSet;

use burn_gnn_data::{
    EdgeSplit, Field, GraphData, GraphDataset, GraphReader, Input, LabelKind, Labels, NodeDataset, Preprocessing, Role,
    Split, StoreWriter, read_store, read_tu,
};
use proptest::prelude::*;

use crate::{floats, folder, listing, plain, seeded};

const UNKNOWN: u32 = u32::MAX;

fn read(edges: &str, nodes: &str) -> GraphData {
    let folder = folder(&[("e.csv", edges), ("n.csv", nodes)]);
    let reader = GraphReader::new().with_edges(folder.path().join("e.csv"));
    reader.with_nodes(folder.path().join("n.csv")).read().unwrap()
}

fn table(nodes: &str) -> GraphData {
    read("0,1\n", nodes)
}

fn dataset(graph: GraphData) -> NodeDataset {
    NodeDataset::from_field(graph, "pet", LabelKind::Classes).unwrap()
}

fn codes(graph: &GraphData) -> Vec<u32> {
    let field = graph.nodes().fields().require(Role::Codes).unwrap();
    field.as_codes().unwrap().into()
}

fn features(graph: &GraphData) -> Vec<f32> {
    floats(graph.nodes().fields(), Role::Features)
}

/// As a saved model gives it back.
fn saved(graph: &GraphData, labels: Option<&Labels>) -> Preprocessing {
    let fitted = Preprocessing::of(graph, labels, |_| false, false);
    let loaded = serde_json::from_str(&serde_json::to_string(&fitted).unwrap()).unwrap();
    assert_eq!(fitted, loaded);
    loaded
}

/// Fitted on the first two rows of a table.
fn trained(nodes: &str, columns: impl IntoIterator<Item: Into<Input>>) -> Preprocessing {
    let dataset = dataset(table(nodes).with_inputs(columns).unwrap());
    let dataset = dataset.with_split(Split::Train, [0, 1]).unwrap();
    saved(dataset.graph(), Some(dataset.labels()))
}

fn applied(preprocessing: &Preprocessing, graph: GraphData) -> Result<(NodeDataset, Vec<String>), String> {
    let applied = dataset(graph).with_preprocessing(preprocessing);
    applied.map_err(|error| error.to_string())
}

const PETS: &str = "id,age,town,pet\n0,10,oslo,cat\n1,30,bergen,dog\n2,1e30,rome,cat\n3,,oslo,dog\n";

#[test]
fn only_training_rows_are_fitted_on_whenever_the_inputs_are_named() {
    let encode = |dataset: NodeDataset| dataset.map_graph(|graph| graph.with_inputs(["age", "town"])).unwrap();
    let split = |dataset: NodeDataset| dataset.with_split(Split::Train, [0, 1]).unwrap();
    let raw = dataset(table(PETS));
    for dataset in [split(encode(raw.clone())), encode(split(raw.clone()))] {
        assert_eq!(features(dataset.graph()), [-1.0, 1.0, 100.0, 0.0]);
        assert_eq!(codes(dataset.graph()), [1, 0, UNKNOWN, 1]);
        assert_eq!((dataset.input_width(), dataset.graph().unfitted_input()), (3, None));
    }
    let unsplit = encode(raw);
    assert_eq!(unsplit.graph().unfitted_input(), Some(&"age".into()));
    let as_of_old = split(unsplit.map_graph(GraphData::with_inputs_fitted_on_all_rows).unwrap());
    assert_eq!((as_of_old.input_width(), codes(as_of_old.graph())), (5, vec![1, 0, 2, 1]));
}

#[test]
fn new_data_is_encoded_by_name_and_what_is_unseen_is_counted() {
    let preprocessing = trained(PETS, ["age", "town"]);
    let new = "Town,pet,id,AGE\nOslo,Dog,0,40\noslo,dog,1,\n,cat,2,-1e9\n";
    // A program may repeat `with_inputs` on the new data, which must not fit anything.
    for graph in [table(new), table(new).with_inputs(["town", "age"]).unwrap()] {
        let (dataset, warnings) = applied(&preprocessing, graph).unwrap();
        assert_eq!(features(dataset.graph()), [2.0, 0.0, -100.0]);
        assert_eq!(codes(dataset.graph()), [UNKNOWN, 1, UNKNOWN]);
        assert_eq!([0, 1, 2].map(|row| dataset.labels().class(row)), [None, Some(1), Some(0)]);
        assert_eq!(
            warnings,
            [
                "the column \"age\" of the `node` nodes: 1, such as \"-1e9\", with a value far beyond those of training, which is capped",
                "the column \"age\" of the `node` nodes: 1 with no value, which counts as the mean, since training had none missing",
                "the column \"town\" of the `node` nodes: 2, such as \"Oslo\", with a category that training did not see, which gets the slot for unknown ones",
                "the labels: 1, such as \"Dog\", with a class that the model does not know, which no metric counts",
            ]
        );
        let again = dataset.with_split(Split::Train, [1, 2]).unwrap();
        assert_eq!(features(again.graph()), [2.0, 0.0, -100.0]);
    }
}

#[test]
fn a_column_that_is_read_as_another_kind_keeps_its_meaning_or_is_refused() {
    let preprocessing = trained("id,size,zip,ok,pet\n0,1,007,TRUE,a\n1,3,A1,FALSE,b\n", ["size", "zip", "ok"]);
    let (dataset, _) = applied(&preprocessing, table("id,size,zip,ok,pet\n0,,007,false,a\n1,,8,True,a\n")).unwrap();
    assert_eq!(features(dataset.graph()), [0.0, 0.0]);
    assert_eq!(codes(dataset.graph()), [0, 0, UNKNOWN, 1]);

    let refusal = |preprocessing, nodes| applied(preprocessing, table(nodes)).unwrap_err();
    assert_eq!(
        refusal(&preprocessing, "id,size,zip,ok,pet\n0,big,A1,true,a\n1,small,A1,true,a\n"),
        "the column \"size\" of the `node` nodes must hold numbers or ISO dates, but has \"big\""
    );
    assert_eq!(
        refusal(&preprocessing, "id,length,zip,ok,pet\n0,1,A1,true,a\n1,2,A1,true,a\n"),
        "the column \"size\" of the `node` nodes is missing, and the model was trained with it; the data has: \"length\", \"ok\", \"zip\""
    );
    let graph = plain(2, [(0, 1)]).with_node_field("zip", Field::categories(["007", "7"]).unwrap());
    let both = saved(&graph.unwrap().with_inputs(["zip"]).unwrap(), preprocessing.labels().as_ref());
    assert!(refusal(&both, "id,zip,pet\n0,007,a\n1,7,a\n").contains("7 may be the category \"007\" or \"7\""));
}

#[test]
fn heavy_tails_are_logarithmic_and_dates_have_a_calendar() {
    let nodes = "id,amount,day,pet\n0,1,2024-01-04,a\n1,1000,2024-01-11T06:00,b\n";
    let preprocessing = trained(nodes, [Input::heavy_tailed("amount"), Input::date("day")]);
    let new = table("id,amount,day,pet\n0,1000000,2024-01-18T12:00,a\n1,0,1970-01-01,a\n");
    let found = features(applied(&preprocessing, new).unwrap().0.graph());
    let [low, high] = [1f32.asinh(), 1000f32.asinh()];
    let score = |amount: f32| (2.0 * amount.asinh() - low - high) / (high - low);
    let wave = |turns: f32| [(turns * std::f32::consts::TAU).sin(), (turns * std::f32::consts::TAU).cos()];
    // Both days are Thursdays, and the first is 19,740 days after the second.
    let year = (19_740.5f64 / 365.2425).fract() as f32;
    let expected = [
        [score(1e6), 1.0],
        wave(0.5),
        wave(0.5 / 7.0),
        wave(year),
        [score(0.0), -1.0],
        wave(0.0),
        wave(0.0),
        wave(0.0),
    ];
    assert_eq!(found.len(), 16);
    for (found, expected) in found.iter().zip(expected.as_flattened()) {
        assert!((found - expected).abs() < 1e-5, "{found} for {expected}");
    }
}

#[test]
fn relations_go_by_name_and_get_their_reverses() {
    let nodes = "id,pet\n0,a\n1,b\n2,a\n";
    let train = dataset(
        read("source,target,relation\n0,1,likes\n1,2,pays\n", nodes)
            .add_reverse_relations()
            .unwrap(),
    );
    let preprocessing = saved(train.graph(), Some(train.labels()));
    let new = read("source,target,relation,weight\n0,2,pays,5\n1,2,hates,5\n", nodes);
    for graph in [new.clone(), new.add_reverse_relations().unwrap()] {
        let (dataset, warnings) = applied(&preprocessing, graph).unwrap();
        assert_eq!(listing(dataset.graph()), "0>2:pays 2>0:rev_pays");
        assert_eq!(dataset.graph().relations(), train.graph().relations());
        assert!(warnings[0].contains("\"hates\", of a relation that training did not have"), "{warnings:?}");
    }

    let train = dataset(read("source,target,weight\n0,1,2\n", nodes).symmetrize().unwrap());
    let preprocessing = saved(train.graph(), Some(train.labels()));
    let (dataset, _) = applied(&preprocessing, read("source,target,weight\n1,2,3\n", nodes)).unwrap();
    assert_eq!(listing(dataset.graph()), "1>2*3 2>1*3");
    let error = applied(&preprocessing, read("source,target\n1,2\n", nodes)).unwrap_err();
    assert!(error.starts_with("`Role::Weights` of the `edge` edges is missing"), "{error}");
}

#[test]
fn the_edges_of_a_link_split_and_the_graphs_of_a_set_are_fitted_on_those_that_train() {
    let amounts = Field::numbers((0..10).map(|edge| f64::from(edge * edge)).collect());
    let graph = plain(11, (0..10).map(|edge| (edge, edge + 1)))
        .with_edge_field("amount", amounts)
        .unwrap();
    let encode = |graph: GraphData| graph.map_edges(("node", "edge", "node"), |edges| edges.with_inputs(["amount"]));
    let split = EdgeSplit::new(0.2, 0.2);
    for dataset in [split.apply(&encode(graph.clone()).unwrap()), split.apply(&graph).unwrap().map_graphs(encode)] {
        let dataset = dataset.unwrap();
        let [train, test] =
            [Split::Train, Split::Test].map(|split| floats(dataset.graph(split).edges().fields(), Role::Features));
        assert!(train.iter().sum::<f32>().abs() < 1e-5, "{train:?}");
        assert!(test.len() == 8 && train.iter().all(|value| test.contains(value)), "{test:?}");
    }

    let member = |(size, kind)| {
        let graph = plain(1, []).with_node_field("size", Field::numbers(vec![size]))?;
        graph.with_node_field("kind", Field::categories([kind])?)?.with_inputs(["size", "kind"])
    };
    let graphs = [(1.0, "o"), (3.0, "c"), (5.0, "n")].map(|own| member(own).unwrap());
    let dataset = GraphDataset::new(&graphs, Labels::classes(2, [0, 1, 0]).unwrap()).unwrap();
    let dataset = dataset.with_split(Split::Train, [0, 1]).unwrap();
    assert_eq!((features(dataset.joined()), codes(dataset.joined())), (vec![-1.0, 1.0, 3.0], vec![1, 0, UNKNOWN]));
}

#[test]
fn a_tu_folder_that_lacks_the_least_label_keeps_the_others_meanings() {
    let read = |labels| {
        let files = [
            ("T_A.txt", "1,2\n"),
            ("T_graph_indicator.txt", "1\n1\n"),
            ("T_graph_labels.txt", "1\n"),
            ("T_node_labels.txt", labels),
        ];
        read_tu(folder(&files).path()).unwrap()
    };
    for (train, new) in [("1\n3\n", "3\n4\n"), ("0\n2\n", "2\n3\n"), ("-2\n0\n", "0\n5\n")] {
        let train = read(train);
        let (dataset, _) = read(new).with_preprocessing(&saved(train.joined(), Some(train.labels()))).unwrap();
        assert_eq!(codes(dataset.joined()), [2, UNKNOWN]);
    }
}

#[test]
fn a_store_keeps_the_columns_of_its_inputs_for_a_split_to_fit() {
    let folder = tempfile::tempdir().unwrap();
    let store = StoreWriter::create(folder.path()).unwrap();
    let graph = table(PETS).map_nodes("node", |nodes| store.inputs(nodes, ["age", "town"])).unwrap();
    store.finish(&graph).unwrap();
    let stored = read_store(folder.path()).unwrap();
    let split = dataset(stored.clone()).with_split(Split::Train, [0, 1]).unwrap();
    for dataset in [split, applied(&trained(PETS, ["age", "town"]), stored).unwrap().0] {
        assert_eq!(features(dataset.graph()), [-1.0, 1.0, 100.0, 0.0]);
        assert_eq!(codes(dataset.graph()), [1, 0, UNKNOWN, 1]);
        let field = dataset.nodes().fields().require(Role::Features).unwrap();
        assert!(field.as_floats().is_none(), "the features are in memory");
    }
}

proptest! {
    #![proptest_config(seeded(32))]

    #[test]
    fn random_splits_do_not_depend_on_the_order_of_rows(order in Just(Vec::from_iter(0..40usize)).prop_shuffle(), seed: u64) {
        let splits = |order: &[usize]| {
            let rows = |header: &str, row: &dyn Fn(usize) -> String| format!("{header}\n{}", String::from_iter(order.iter().map(|&at| row(at))));
            let graph = read(
                &rows("source,target", &|at| format!("n{at},n{}\n", at * at % 40)),
                &rows("id,pet", &|at| format!("n{at},{}\n", ["cat", "dog", "eel"][at % 3])),
            );
            let id = |node: u32| graph.nodes().id(node as usize).into_owned();
            let links = EdgeSplit::new(0.2, 0.2).with_seed(seed).apply(&graph).unwrap();
            let nodes = [dataset(graph.clone()).with_random_split(0.2, 0.2, seed), dataset(graph.clone()).with_fold(1, 3, seed)];
            let nodes = nodes.map(Result::unwrap);
            Split::ALL.map(|split| (
                BTreeSet::from_iter(links.links(split).triples().iter().map(|link| [link.1, link.2].map(id))),
                nodes.each_ref().map(|nodes| BTreeSet::from_iter(nodes.split(split).iter().copied().map(id))),
            ))
        };
        prop_assert_eq!(splits(&order), splits(&Vec::from_iter(0..40)));
    }
}
