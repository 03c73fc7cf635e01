//! No file of a folder and no array of an archive is passed over in silence.

use burn_gnn_data::{Contents, DataReader, EdgeFile, Format, LabelKind, NodeFile, Reading, Role, Split, read_triples};

use crate::{
    arrays::{integers, npy, npz, reals},
    floats, folder, formats, listing, message, node_types, pairs, texts, warnings,
};

fn try_read(files: &[(&str, impl AsRef<[u8]>)], state: impl FnOnce(EdgeFile) -> DataReader) -> Result<Reading, String> {
    let folder = folder(files);
    state(EdgeFile::new(folder.path())).read().map_err(|error| message(error, folder.path()))
}

fn reading(files: &[(&str, impl AsRef<[u8]>)]) -> Reading {
    try_read(files, DataReader::new).unwrap()
}

#[test]
fn tables_of_splits_beside_an_edge_list_hold_nodes() {
    let files = [
        ("edges.csv", "source,target\n0,1\n1,2\n"),
        ("train.csv", "id,label\n2,cat\n0,dog\n"),
        ("test.csv", "id\n1\n"),
        ("more.csv", "a,b\n"),
    ];
    let found = reading(&files);
    let fields = found.contents.graph().nodes().fields();
    assert_eq!(
        (texts(fields, "label"), texts(fields, "split")),
        (["dog", "", "cat"].map(String::from).into(), ["train", "test", "train"].map(String::from).into())
    );
    assert_eq!(warnings(&found), ["not used: \"more.csv\""]);
    let error = try_read(&[files[0], ("train.csv", "0,1\n")], DataReader::new).unwrap_err();
    assert!(error.contains("labelled nodes of edges.csv, or links"), "{error}");
}

#[test]
fn node_tables_find_their_types() {
    let neo4j = reading(&[
        ("rels.csv", ":START_ID(Shop),:END_ID(Trade),:TYPE\n1,ta,sells\n2,ta,buys\n"),
        ("shops.csv", "shop_id:ID(Shop),name\n1,North\n2,South\n"),
        ("trades.csv", "trade_id:ID(Trade),name\nta,Bread\ntb,Fish\n"),
    ]);
    let graph = neo4j.contents.graph();
    assert_eq!((node_types(graph), graph.num_relations(), warnings(&neo4j).len()), ("Shop:2 Trade:2".into(), 2, 0));
    assert_eq!(texts(graph.node_sets()[1].fields(), "name"), ["Bread", "Fish"]);

    let files = folder(&[
        ("r.csv", "userId,movieId\n1,1\n"),
        ("a.csv", "movieId,year\n1,1999\n2,2001\n"),
        ("b.csv", "id,age\n1,30\n"),
    ]);
    let reader = DataReader::new(files.path().join("r.csv")).with_nodes(files.path().join("a.csv"));
    assert_eq!(node_types(reader.read().unwrap().contents.graph()), "user:1 movie:2");
    let users = NodeFile::new(files.path().join("b.csv"));
    assert!(
        reader
            .clone()
            .with_nodes(users.clone())
            .read()
            .unwrap_err()
            .to_string()
            .contains("--nodes TYPE=FILE")
    );
    assert!(reader.with_nodes(users.of_type("user")).read().is_ok());
}

#[test]
fn bare_integers_in_split_files_need_a_statement() {
    let files = [("train.txt", "0 2 1\n1 3 2\n"), ("test.txt", "2 3 5\n")];
    assert!(try_read(&files, DataReader::new).unwrap_err().contains("--weight 3"));
    let weighted = try_read(&files, |file| DataReader::new(file.with_weights("3"))).unwrap();
    assert_eq!(listing(weighted.contents.graph()), "0>2*1 1>3*2");
    assert_eq!(listing(read_triples(folder(&files).path()).unwrap().graph(Split::Train)), "0>1:2 1>2:3");
    let error = try_read(&formats::TU, |file| DataReader::new(file.with_weights("3"))).unwrap_err();
    assert!(error.contains("takes no node tables and no statements"), "{error}");
}

#[test]
fn tu_drops_repeats_and_loops() {
    let changed = [("DS_A.txt", "3, 4\n1, 2\n3, 4\n5, 5\n"), ("DS_edge_labels.txt", "2\n0\n1\n1\n")];
    let found = reading(&[&formats::TU[..], &changed].concat());
    let graph = found.contents.graph();
    assert_eq!(
        (listing(graph), graph.edges().fields().get(Role::Codes).unwrap().as_codes()),
        ("1>2 3>4".into(), Some(&[0, 2][..]))
    );
}

#[test]
fn ogb_is_read_as_its_loader_reads_it() {
    let graph = [
        ("raw/num-node-list.csv", "3\n"),
        ("raw/num-edge-list.csv", "2\n"),
        ("raw/edge.csv", "0,1\n1,2\n"),
        ("raw/edge_weight.csv", "2\n3\n"),
        ("raw/edge_year.csv", "1999\n2001\n"),
        ("raw/edge_reltype.csv", "1\n0\n"),
        ("raw/node_species.csv", "7\n8\n9\n"),
    ];
    let directed = reading(&[&graph[..], &[("split/time/train.pt", "")]].concat());
    assert_eq!(listing(directed.contents.graph()), "0>1:1*2@1999 1>2:0*3@2001");
    assert_eq!(floats(directed.contents.graph().nodes().fields(), "node_species"), [7.0, 8.0, 9.0]);
    assert_eq!(warnings(&directed), ["not used: \"split\""]);
    let products = reading(&[&graph[..4], &[("split/sales_ranking/.keep", "")]].concat());
    assert_eq!(listing(products.contents.graph()), "0>1*2 1>0*2 1>2*3 2>1*3");

    let data = npz(&[
        ("edge_index", integers("2, 3", &[0, 1, 2, 1, 2, 0])),
        ("num_nodes_list", integers("1,", &[3])),
        ("num_edges_list", integers("1,", &[3])),
        ("node_feat", reals("3, 1", &[0.5, 1.0, 2.0])),
        ("node_year", integers("3, 1", &[1990, 1991, 1992])),
    ]);
    let labels = npz(&[("node_label", reals("3, 1", &[1.0, f32::NAN, 0.0]))]);
    let Contents::Nodes(binary) = reading(&[("raw/data.npz", data), ("raw/node-label.npz", labels)]).contents else {
        panic!()
    };
    assert_eq!(
        (listing(binary.graph()), binary.labels().class(0), binary.labels().class(1)),
        ("0>1 1>2 2>0".into(), Some(1), None)
    );
    assert_eq!(floats(binary.nodes().fields(), Role::Times), [1990.0, 1991.0, 1992.0]);

    let mag = reading(&[
        ("raw/num-node-dict.csv", "author,paper\n1,3\n"),
        ("raw/triplet-type-list.csv", "author,writes,paper\n"),
        ("raw/relations/author___writes___paper/edge.csv", "0,2\n"),
        ("raw/relations/author___writes___paper/edge_reltype.csv", "0\n"),
        ("raw/node-feat/paper/node-feat.csv", "0.5\n1\n2\n"),
        ("raw/node-label/paper/node-label.csv", "0\n1\n1\n"),
        ("split/time/paper/train.csv", "2\n"),
        ("split/time/paper/valid.csv", "0\n"),
        ("split/time/paper/test.csv", "1\n"),
    ]);
    let Contents::Nodes(dataset) = &mag.contents else { panic!() };
    assert_eq!((node_types(dataset.graph()), pairs(dataset.graph())), ("author:1 paper:3".into(), vec![(0, 2)]));
    assert_eq!((dataset.input_width(), dataset.split(Split::Train), warnings(&mag).len()), (1, &[2][..], 0));
}

#[test]
fn an_archive_gives_its_features_labels_and_any_of_its_splits() {
    let arrays = [
        ("edges", integers("1, 2", &[0, 1])),
        ("node_features", reals("3, 1", &[1.0, 2.0, 3.0])),
        ("node_labels", integers("3,", &[1, 0, 1])),
        ("train_masks", npy("|b1", "2, 3", &[1, 0, 0, 0, 1, 0])),
        ("val_mask", npy("|b1", "3, 2", &[0, 1, 1, 0, 0, 0])),
        ("test_idx", integers("1,", &[2])),
        ("class_names", npy("|O", "1,", b"pickle")),
    ];
    let files = [("g.npz", npz(&arrays))];
    for (number, expected) in [(0, [[0], [1], [2]]), (1, [[1], [0], [2]])] {
        let found = try_read(&files, |file| DataReader::new(file).with_split_number(number)).unwrap();
        assert_eq!((found.format, warnings(&found)), (Format::Npz, vec!["arrays that are not used: \"class_names\""]));
        let Contents::Nodes(dataset) = found.contents else { panic!() };
        assert_eq!(Split::ALL.map(|split| dataset.split(split)), expected);
        assert_eq!(dataset.input_width(), 1);
    }
    assert!(
        try_read(&files, |file| DataReader::new(file).with_split_number(2))
            .unwrap_err()
            .contains("no split 2")
    );

    for (labels, kind) in [
        ([0.0, 1000.0, 2000.0], LabelKind::Values),
        ([1.0, 2.0, 2.0], LabelKind::Values),
        ([0.0, 1.0, f32::NAN], LabelKind::Classes),
    ] {
        let Contents::Nodes(dataset) =
            reading(&[("g.npz", npz(&[arrays[0].clone(), ("y", reals("3,", &labels))]))]).contents
        else {
            panic!()
        };
        assert_eq!(dataset.labels().kind(), kind);
    }
}

#[test]
fn matrices_as_scipy_and_the_network_repository_write_them() {
    let diagonals = [
        ("format", npy("|S3", "", b"dia")),
        ("shape", integers("2,", &[3, 3])),
        ("offsets", integers("2,", &[1, -2])),
        ("data", reals("2, 3", &[9.0, 1.0, 0.0, 2.0, 9.0, 9.0])),
    ];
    assert_eq!(listing(reading(&[("g.npz", npz(&diagonals))]).contents.graph()), "0>1*1 2>0*2");
    let matrix = "%MatrixMarket matrix coordinate unsigned-integer general \n2 2 1\n2 1 7\n";
    assert_eq!(listing(reading(&[("m.txt", matrix)]).contents.graph()), "2>1*7");
}

#[test]
fn a_spreadsheets_padding_changes_no_value() {
    let padded = formats::TU.map(|(name, text)| (name, text.replace('\n', ",\r\n") + ",\r\n"));
    let [Contents::Graphs(found), Contents::Graphs(clean)] =
        [reading(&padded).contents, reading(&formats::TU).contents]
    else {
        panic!()
    };
    assert_eq!((found.joined(), found.labels().as_floats()), (clean.joined(), clean.labels().as_floats()));
}
