//! The formats with a fixed layout.

use burn_gnn_data::{Contents, Format, GraphDataset, LabelKind, Role, Split, read};

use crate::{floats, folder, gzip, listing, message, pairs};

pub const TU: [(&str, &str); 6] = [
    ("DS_A.txt", "3, 4\n1, 2\n5, 4\n"),
    ("DS_graph_indicator.txt", "1\n1\n2\n2\n2\n"),
    ("DS_graph_labels.txt", "1\n-1\n"),
    ("DS_node_attributes.txt", " 0.5\n1\n2\n3\n4\n"),
    ("DS_node_labels.txt", "1\n2\n1\n3\n1\n"),
    ("DS_edge_labels.txt", "2\n0\n1\n"),
];
pub const OGB: [(&str, &str); 9] = [
    ("raw/num-node-list.csv", "2\n1\n3\n"),
    ("raw/num-edge-list.csv", "1\n0\n2\n"),
    ("raw/edge.csv", "0,1\n0,2\n2,1\n"),
    ("raw/edge-feat.csv", "0\n1\n2\n"),
    ("raw/node-feat.csv", "5,0\n0,1\n1,0\n2,0\n3,0\n4,1\n"),
    ("raw/graph-label.csv", "1,\n,\n0,1\n"),
    ("split/scaffold/train.csv", "2\n"),
    ("split/scaffold/valid.csv", "0\n"),
    ("split/scaffold/test.csv", "1\n"),
];
pub const TRIPLES: [(&str, &str); 2] = [("train.txt", "a\tr\tb\r\n"), ("test.txt", "a\tq\tc\r\n")];
pub const LINQS: [(&str, &str); 2] = [("c.content", "35\t1\t0\tAI\n7\t0\t1\tML\n"), ("c.cites", "35\t7\n35\t9\n")];
pub const RDF: [(&str, &str); 2] = [
    (
        "g.nt",
        "<http://a> <http://p> \"x \\\"y\\\"\"@en .\n\n# note\n_:b <http://q> <http://a> .\n<http://a> <http://p> \"http://a\" .\n",
    ),
    ("trainingSet.tsv", "id\tperson\tlabel_group\r\n1.0\thttp://a\tone\r\n"),
];
pub const MATRIX: [(&str, &str); 1] =
    [("m.mtx", "%%MatrixMarket matrix coordinate real symmetric\n% note\n3 3 2\n1 1 5\n2 1 7\n")];

fn try_read(files: &[(&str, &str)], changed: &[(&str, &str)]) -> Result<(Format, Contents), String> {
    let folder = folder(&[files, changed].concat());
    read(folder.path()).map_err(|error| message(error, folder.path()))
}

fn graphs(files: &[(&str, &str)], format: Format) -> GraphDataset {
    match try_read(files, &[]).unwrap() {
        (found, Contents::Graphs(dataset)) if found == format => dataset,
        other => panic!("{other:?}"),
    }
}

#[test]
fn matrix_market_mirrors_all_but_the_diagonal() {
    for (kind, body, nodes, expected) in [
        ("coordinate real symmetric", "3 3 2\n1 1 5\n2 1 7", 3, "1>1*5 2>1*7 1>2*7"),
        ("coordinate integer skew-symmetric", "3 3 1\n2 1 7", 3, "2>1*7 1>2*-7"),
        ("COORDINATE Pattern General", "  2\t2 2\r\n\r\n2 1\r\n1 1\r\n", 2, "2>1 1>1"),
        ("coordinate real general", "2 2 1\n1 2 .5", 2, "1>2*0.5"),
        ("array real general", "2 2\n0\n3\n4\n0", 2, "2>1*3 1>2*4"),
        ("array real symmetric", "2 2\n1\n3\n0", 2, "1>1*1 2>1*3 1>2*3"),
    ] {
        let (_, contents) = try_read(&[("m.mtx", &format!("%%MatrixMarket matrix {kind}\n{body}"))], &[]).unwrap();
        assert_eq!((contents.graph().num_nodes(), &*listing(contents.graph())), (nodes, expected));
    }
    let (_, wide) =
        try_read(&[("m.mtx", "%%MatrixMarket matrix coordinate pattern general\n1 3 1\n1 3\n")], &[]).unwrap();
    assert_eq!((wide.graph().num_nodes(), pairs(wide.graph())), (4, vec![(0, 2)]));
}

#[test]
fn matrix_market_does_not_trust_its_header() {
    for (kind, body, expected) in [
        (
            "coordinate real general",
            "3 3 99999999999999\n1 1 1",
            "line 3: the file ends after 1 of the 99999999999999 entries",
        ),
        ("coordinate real general", "2000000000 2000000000 1\n1 1 1", "2000000000 nodes are over the limit"),
        ("array real general", "4000000000 4000000000\n1", "the file ends after 1"),
        ("array real general", "0 18000000000000000000\n1", "more entries than the 0"),
        ("coordinate real general", "3 3 1\n1 1 1\n2 2 1", "line 4: there are more entries"),
        ("coordinate real general", "3 3 1\n0 1 1", "line 3: the entry is outside"),
        ("coordinate real symmetric", "3 3 2\n2 1 1\n1 2 1", "line 4: a symmetric matrix lists one triangle"),
        ("coordinate complex general", "3 3 0", "line 1: expected a matrix of real"),
    ] {
        let error = try_read(&[("m.mtx", &format!("%%MatrixMarket matrix {kind}\n{body}"))], &[]).unwrap_err();
        assert!(error.starts_with("m.mtx") && error.contains(expected), "{error}");
    }
}

#[test]
fn tu_graphs_are_cut_by_the_indicator() {
    let dataset = graphs(&TU, Format::Tu);
    let second = dataset.graph(1).unwrap();
    assert_eq!((second.num_nodes(), pairs(&second)), (3, vec![(0, 1), (2, 1)]));
    assert_eq!(format!("{:?}", second.nodes().fields().get(Role::Features).unwrap()), "Floats[3, 1]");
    assert_eq!(floats(second.nodes().fields(), Role::Features), [2.0, 3.0, 4.0]);
    assert_eq!(second.nodes().fields().get(Role::Codes).unwrap().as_codes().unwrap(), [0, 2, 0]);
    assert_eq!(second.edges().fields().get(Role::Codes).unwrap().as_codes().unwrap(), [2, 1]);
    assert_eq!((dataset.labels().class(0), &*dataset.labels().name(0)), (Some(1), "-1"));
    assert_eq!(listing(dataset.joined()), "1>2 3>4 5>4");
}

#[test]
fn ogb_graphs_are_cut_by_the_counts_and_gain_their_reverses() {
    let dataset = graphs(&OGB, Format::Ogb);
    let each = [0, 1, 2].map(|graph| dataset.graph(graph).unwrap());
    assert_eq!(each.each_ref().map(pairs), [vec![(0, 1), (1, 0)], vec![], vec![(0, 2), (2, 1), (2, 0), (1, 2)]]);
    assert_eq!(each[2].edges().fields().get(Role::Codes).unwrap().as_codes().unwrap(), [1, 2, 1, 2]);
    assert_eq!(dataset.joined().nodes().fields().get(Role::Codes).unwrap().code_sizes(), [6, 2]);
    assert_eq!(
        (dataset.labels().kind(), format!("{:?}", dataset.labels().as_floats())),
        (LabelKind::Binary, "[1.0, NaN, NaN, NaN, 0.0, 1.0]".into())
    );
    assert_eq!(Split::ALL.map(|split| dataset.split(split)), [[2], [0], [1]]);
}

#[test]
fn ogb_with_node_labels_is_one_graph() {
    let one = [
        ("raw/num-node-list.csv", "3\n"),
        ("raw/num-edge-list.csv", "3\n"),
        ("raw/node-feat.csv", "0.5\n1.0\n2.0\n"),
        ("raw/node-label.csv", "0\n1\n1\n"),
    ];
    let files: Vec<_> = OGB.into_iter().filter(|(name, _)| !name.contains("graph-label")).collect();
    let (_, Contents::Nodes(dataset)) = try_read(&files, &one).unwrap() else { panic!() };
    assert_eq!((pairs(dataset.graph()).len(), dataset.input_width(), dataset.split(Split::Train)), (3, 1, &[2][..]));
}

#[test]
fn files_that_disagree_are_named() {
    for (files, changed, expected) in [
        (&TU[..], ("DS_A.txt", "1, 2\n2, 3\n5, 4\n"), "DS_A.txt, line 2: the edge runs from graph 1 to graph 2"),
        (&TU, ("DS_A.txt", "0, 1\n"), "DS_A.txt, line 1: expected a whole number in 1..6, found 0"),
        (
            &TU,
            ("DS_graph_indicator.txt", "1\n2\n1\n2\n2\n"),
            "DS_graph_indicator.txt, line 3: the nodes must be listed graph after graph",
        ),
        (&TU, ("DS_graph_indicator.txt", "1\n1\n2\n2\n2000000000\n"), "DS_graph_indicator.txt, line 5:"),
        (&TU, ("DS_node_labels.txt", "1\n"), "DS_node_labels.txt: it has 1 rows, but there are 5 nodes"),
        (&OGB, ("raw/edge.csv", "0,2\n0,2\n2,1\n"), "raw/edge.csv, line 1: the edge is outside graph 0"),
        (&OGB, ("raw/num-edge-list.csv", "1\n0\n2000000000\n"), "raw/edge.csv: it has 3 rows"),
        (
            &OGB,
            ("raw/num-node-list.csv", "2\n1\n2000000000\n"),
            "raw/num-node-list.csv: 2000000003 nodes are over the limit",
        ),
        (&OGB, ("split/scaffold/test.csv", "2\n"), "split: test graph 2 is already a training graph"),
        (&TRIPLES, ("test.txt", "a\tr\tb\nb\tr\n"), "test.txt, line 2: expected 3 columns"),
        (&RDF, ("g.nt", "<http://a> <http://p> <http://b> .\n<http://a> oops .\n"), "g.nt, line 2:"),
        (
            &RDF,
            ("trainingSet.tsv", "person\tlabel\nhttp://z\tone\n"),
            "trainingSet.tsv, line 2: \"http://z\" is not in the graph",
        ),
    ] {
        let error = try_read(files, &[changed]).unwrap_err();
        assert!(error.starts_with(expected), "{error}");
    }
}

#[test]
fn triples_share_one_vocabulary() {
    let (_, Contents::Links(dataset)) = try_read(&TRIPLES, &[]).unwrap() else { panic!() };
    let graph = dataset.graph(Split::Test);
    assert_eq!((graph.num_nodes(), graph.num_relations(), &*listing(graph)), (3, 2, "a>b:r"));
    assert_eq!(Split::ALL.map(|split| dataset.links(split).triples()), [&[(1, 0, 1)][..], &[], &[(0, 0, 2)]]);
}

#[test]
fn linqs_edges_run_from_the_citing_paper() {
    let (_, Contents::Nodes(dataset)) = try_read(&LINQS, &[]).unwrap() else { panic!() };
    assert_eq!(listing(dataset.graph()), "7>35 9>35");
    assert_eq!(floats(dataset.nodes().fields(), Role::Features), [0.0, 1.0, 0.0, 0.0, 1.0, 0.0]);
    assert_eq!([0, 1, 2].map(|node| dataset.labels().class(node)), [Some(1), None, Some(0)]);
}

#[test]
fn a_literal_is_a_node_apart_from_the_iri_that_it_spells() {
    let (_, Contents::Nodes(dataset)) = try_read(&RDF, &[]).unwrap() else { panic!() };
    assert_eq!(
        listing(dataset.graph()),
        "http://a>\"x \\\"y\\\"\"@en:http://p _:b>http://a:http://q http://a>\"http://a\":http://p"
    );
    assert_eq!(dataset.split(Split::Train), [0]);
}

#[test]
fn every_file_may_be_gzip() {
    for files in [&TU[..], &OGB, &TRIPLES, &LINQS, &RDF, &MATRIX] {
        let packed: Vec<_> = files.iter().map(|(name, text)| (format!("{name}.gz"), gzip(text.as_bytes()))).collect();
        let folder = folder(&Vec::from_iter(packed.iter().map(|(name, bytes)| (name.as_str(), bytes))));
        assert_eq!(read(folder.path()).unwrap().1.graph(), try_read(files, &[]).unwrap().1.graph());
    }
}
