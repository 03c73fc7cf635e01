//! The real data sets have the counts that their sources state.

use burn_gnn::{
    data::{Contents, Fields, LabelKind, Role, read},
    graph::End,
    prelude::*,
};
use burn_gnn_tests::data_folder;

fn contents(name: &str) -> Option<Contents> {
    Some(read(data_folder(name)?).unwrap().1)
}

fn class_sizes(labels: &burn_gnn::data::Labels) -> Vec<usize> {
    (0..labels.num_outputs() as u32)
        .map(|class| (0..labels.rows()).filter(|&row| labels.class(row) == Some(class)).count())
        .collect()
}

fn widths(fields: &Fields) -> [usize; 2] {
    [Role::Features, Role::Codes].map(|role| fields.get(role).map_or(0, |field| field.width()))
}

/// Nodes, edges, self-loops, isolated nodes and the greatest in-degree.
#[test]
fn graphs() {
    for (name, expected) in [
        ("cora", [2708, 10_556, 0, 0, 168]),
        ("citeseer", [3327, 9104, 0, 48, 99]),
        ("cora-linqs", [2708, 5429, 0, 0, 166]),
        ("MUTAG", [3371, 7442, 0, 0, 4]),
        ("PROTEINS", [43_471, 162_088, 0, 5, 25]),
        ("WN18RR", [40_943, 86_835, 7, 384, 476]),
        ("FB15k-237", [14_541, 272_115, 1625, 36, 6289]),
        ("umls", [135, 5216, 0, 0, 184]),
        ("wiki-Vote", [7115, 103_689, 0, 0, 457]),
        ("web-NotreDame", [325_729, 1_497_134, 27_455, 0, 10_721]),
        ("netscience", [1589, 5484, 0, 128, 34]),
        ("minesweeper", [10_000, 39_402, 0, 0, 4]),
        ("chesapeake", [39, 340, 0, 0, 33]),
        ("ogbg_molhiv", [1_049_163, 2_259_376, 0, 2313, 10]),
    ] {
        let Some(contents) = contents(name) else {
            continue;
        };
        let topology = contents.graph().edges().topology();
        let [outgoing, incoming] = [End::Source, End::Target].map(|end| topology.degrees(end));
        let isolated = outgoing.iter().zip(&incoming).filter(|degrees| *degrees == (&0, &0)).count();
        let loops = topology.edges().filter(|(source, target)| source == target).count();
        assert_eq!(
            [topology.num_sources(), topology.num_edges(), loops, isolated, *incoming.iter().max().unwrap() as usize],
            expected,
            "{name}"
        );
    }
}

/// Features, non-zero features, classes, nodes without a label and the three splits.
#[test]
fn citation_networks() {
    for (name, expected) in [
        ("cora", [1433, 49_216, 7, 0, 140, 500, 1000]),
        ("citeseer", [3703, 105_165, 6, 15, 120, 500, 1000]),
        ("cora-linqs", [1433, 49_216, 7, 0, 0, 0, 0]),
    ] {
        let Some(contents) = contents(name) else {
            continue;
        };
        let Contents::Nodes(dataset) = contents else { panic!("{name}") };
        let (labels, [train, valid, test]) = (dataset.labels(), Split::ALL.map(|split| dataset.split(split).len()));
        let non_zero = dataset
            .nodes()
            .fields()
            .get(Role::Features)
            .unwrap()
            .to_floats()
            .iter()
            .filter(|value| **value != 0.0)
            .count();
        let unlabelled = labels.rows() - class_sizes(labels).iter().sum::<usize>();
        assert_eq!(
            [dataset.input_width(), non_zero, labels.num_outputs(), unlabelled, train, valid, test],
            expected,
            "{name}"
        );
    }
}

#[test]
fn sets_of_graphs() {
    for (name, classes, columns, splits) in [
        ("MUTAG", [63, 125], [1, 1], [0; 3]),
        ("PROTEINS", [663, 450], [1, 0], [0; 3]),
        ("ogbg_molhiv", [39_684, 1443], [9, 3], [32_901, 4113, 4113]),
    ] {
        let Some(contents) = contents(name) else {
            continue;
        };
        let Contents::Graphs(dataset) = contents else { panic!("{name}") };
        let fields = [dataset.joined().nodes().fields(), dataset.joined().edges().fields()];
        assert_eq!(
            fields.map(|fields| fields.get(Role::Codes).map_or(0, |codes| codes.code_sizes().len())),
            columns,
            "{name}"
        );
        assert_eq!(
            (class_sizes(dataset.labels()), Split::ALL.map(|split| dataset.split(split).len())),
            (classes.into(), splits),
            "{name}"
        );
        assert!(name != "MUTAG" || fields.map(widths) == [[0, 7], [0, 4]]);
        assert!(name != "PROTEINS" || fields.map(widths) == [[1, 3], [0, 0]]);
    }
}

#[test]
fn knowledge_graphs() {
    for (name, relations, splits) in [
        ("WN18RR", 11, [86_835, 3034, 3134]),
        ("FB15k-237", 237, [272_115, 17_535, 20_466]),
        ("umls", 46, [5216, 652, 661]),
    ] {
        let Some(contents) = contents(name) else {
            continue;
        };
        let Contents::Links(dataset) = contents else { panic!("{name}") };
        assert_eq!(
            (dataset.graph(Split::Test).num_relations(), Split::ALL.map(|split| dataset.links(split).len())),
            (relations, splits),
            "{name}"
        );
    }
}

#[test]
fn aifb() {
    let Some(contents) = contents("aifb") else {
        return;
    };
    let Contents::Nodes(dataset) = contents else { panic!() };
    let (graph, mut classes) =
        (dataset.graph().clone().add_reverse_relations().unwrap(), class_sizes(dataset.labels()));
    classes.sort_unstable();
    assert_eq!([graph.num_nodes(), graph.num_edges(), graph.num_relations()], [8285, 58_086, 90]);
    assert_eq!((classes, Split::ALL.map(|split| dataset.split(split).len())), (vec![15, 28, 60, 73], [140, 0, 36]));
}

/// Nodes, edges, edges both ways, their greatest degree and the vocabulary.
#[test]
fn social_networks() {
    for (name, label, expected, classes, (node, class)) in [
        (
            "facebook-page-page",
            "page_type",
            [22_470, 171_002, 341_825, 709, 4714],
            &[6495, 6880, 5768, 3327][..],
            ("1", "government"),
        ),
        ("twitch-engb", "mature", [7126, 35_324, 70_648, 720, 3170], &[3238, 3888], ("153", "True")),
    ] {
        let Some(contents) = contents(name) else {
            continue;
        };
        let dataset = NodeDataset::from_field(contents.graph().clone(), label, LabelKind::Classes).unwrap();
        let (both_ways, labels) = (dataset.graph().clone().symmetrize().unwrap(), dataset.labels());
        let greatest = both_ways.edges().topology().degrees(End::Target).into_iter().max().unwrap() as usize;
        assert_eq!(
            [
                both_ways.num_nodes(),
                dataset.graph().num_edges(),
                both_ways.num_edges(),
                greatest,
                dataset.input_width()
            ],
            expected,
            "{name}"
        );
        assert_eq!(class_sizes(labels), classes, "{name}");
        assert_eq!(labels.name(labels.class(dataset.nodes().position(node).unwrap()).unwrap() as usize), class);
    }
}

#[test]
fn files_of_three_bare_integers_are_read_as_their_errors_ask() {
    use burn_gnn::data::{DataReader, EdgeFile};
    let (Some(messages), Some(lastfm)) = (data_folder("college-messages"), data_folder("lastfm")) else {
        return;
    };
    assert!(read(&messages).unwrap_err().to_string().contains("--time 3"));
    let found = DataReader::new(EdgeFile::new(messages).with_times("3")).read().unwrap().contents;
    let times = found.graph().edges().fields().get(Role::Times).unwrap().as_numbers().unwrap();
    assert_eq!((found.graph().num_nodes(), times.len(), times[0]), (1899, 59_835, 1_082_040_961.0));

    let plays = EdgeFile::new(lastfm.join("data1.txt.gz"))
        .with_weights("3")
        .of_relation(("user", "plays", "artist"));
    let found = DataReader::new(plays).read().unwrap().contents;
    let counts = Vec::from_iter(found.graph().node_sets().iter().map(|set| set.count()));
    assert_eq!((counts, found.graph().num_edges()), (vec![1878, 4476], 42_135));
}
