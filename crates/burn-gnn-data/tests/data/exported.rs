//! Files that pandas and PyTorch Geometric wrote, by `fixtures/exported/generate.py`.

use std::path::{Path, PathBuf};

use burn_gnn_data::{Contents, DataReader, LabelKind, Role, Split};

use crate::{floats, listing, node_types, pairs, texts, warnings};

pub fn fixture(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/fixtures/exported").join(name)
}

fn whole(name: &str) -> Contents {
    let reading = DataReader::new(fixture(&format!("{name}.safetensors"))).read().unwrap();
    assert_eq!(warnings(&reading), [""; 0]);
    reading.contents
}

#[test]
fn pyg_data_keeps_its_fields_and_masks() {
    let Contents::Nodes(dataset) = whole("nodes") else { panic!() };
    let fields = dataset.nodes().fields();
    assert_eq!(listing(dataset.graph()), "0>1*2 1>2*3");
    assert_eq!((floats(fields, Role::Features), floats(fields, "pos")[4]), (vec![0.5, 1.0, 2.0], 1.0));
    assert_eq!(texts(fields, "name"), ["a", "b", "c"]);
    assert_eq!(Split::ALL.map(|split| dataset.split(split)), [&[0][..], &[], &[2]]);
    assert_eq!(dataset.labels().as_floats(), [1.0, 0.0, 1.0]);
}

#[test]
fn a_pyg_data_set_keeps_its_graphs() {
    let Contents::Graphs(dataset) = whole("graphs") else { panic!() };
    let each = [0, 1, 2].map(|graph| dataset.graph(graph).unwrap());
    assert_eq!(each.each_ref().map(pairs), [vec![(0, 1)], vec![], vec![(0, 1), (1, 2)]]);
    assert_eq!(each[2].nodes().fields().get(Role::Codes).unwrap().as_codes().unwrap(), [6, 6, 7]);
    assert_eq!((dataset.labels().kind(), dataset.labels().as_floats()), (LabelKind::Values, &[0.5, 1.5, -1.0][..]));
    assert_eq!(texts(dataset.fields(), "smiles"), ["CO", "C", "CCN"]);
}

#[test]
fn pyg_types_times_and_links() {
    let Contents::Nodes(shop) = whole("hetero") else { panic!() };
    assert_eq!(
        (node_types(shop.graph()), shop.nodes().name(), shop.split(Split::Train)),
        ("user:2 item:3".into(), "item", &[0, 1][..])
    );
    assert_eq!(
        (pairs(shop.graph()), floats(shop.graph().edges().fields(), Role::Times)),
        (vec![(0, 1), (1, 2)], vec![10.0, 20.0])
    );

    let Contents::Links(links) = whole("links") else { panic!() };
    assert_eq!(
        (listing(links.graph(Split::Test)), links.links(Split::Test).triples()),
        ("0>1:1".into(), &[(0, 1, 2)][..])
    );

    let temporal = whole("temporal");
    assert_eq!(
        (listing(temporal.graph()), floats(temporal.graph().edges().fields(), Role::Features)),
        ("0>1@10 1>2@20".into(), vec![0.5, 1.0])
    );
}

#[test]
fn the_labels_of_heterogeneous_graphs_are_on_a_node_for_each_graph() {
    let Contents::Nodes(dataset) = whole("hetero_graphs") else { panic!() };
    assert_eq!(node_types(dataset.graph()), "user:2 item:3 graph:2");
    assert_eq!((dataset.nodes().name(), dataset.labels().as_floats()), ("graph", &[1.0, 0.0][..]));
    assert_eq!(texts(dataset.nodes().fields(), "store"), ["store 1", "store 0"]);
    let of_items = &dataset.graph().edge_sets()[dataset.graph().relation("item__in__graph").unwrap()];
    assert_eq!(Vec::from_iter(of_items.topology().edges()), [(0, 0), (1, 0), (2, 1)]);
}

#[test]
fn the_faces_of_a_mesh_become_edges() {
    let mesh = whole("mesh");
    assert_eq!(listing(mesh.graph()), "0>1 0>2 1>0 1>2 1>3 2>0 2>1 2>3 3>1 3>2");
    assert_eq!(mesh.graph().nodes().fields().require("pos").unwrap().width(), 3);
}

#[test]
#[cfg(feature = "parquet")]
fn parquet_and_arrow_keep_their_types_in_memory_and_in_a_store() {
    for edges in ["edges.parquet", "edges.feather"] {
        let (reader, folder) =
            (DataReader::new(fixture(edges)).with_nodes(fixture("nodes.parquet")), tempfile::tempdir().unwrap());
        let store = burn_gnn_data::StoreWriter::create(folder.path()).unwrap();
        for reading in [reader.read().unwrap(), reader.read_for(&store).unwrap()] {
            let (graph, fields) = (reading.contents.graph(), reading.contents.graph().nodes().fields());
            assert_eq!(listing(graph), "9007199254740993>5*0.1@1706702400.5 5>7*2@1706745600");
            assert_eq!(
                (texts(fields, "zip").join(","), texts(fields, "town").join(",")),
                ("NA,007,".into(), "bonn,oslo,oslo".into())
            );
            assert_eq!(format!("{:?}", floats(fields, "size")), "[NaN, 1.25, 950.0]");
            assert_eq!(floats(fields, "embedding"), [2.0, 3.0, 0.5, 1.0, 4.0, 5.0]);
            assert!(
                matches!(warnings(&reading)[..], [only] if only.contains("photo"))
                    && graph.edges().fields().iter().len() == 2
            );
        }
    }
}

#[test]
#[cfg(feature = "parquet")]
fn predictions_come_back_from_parquet_and_arrow() {
    let folder = crate::folder(&[("e.csv", "source,target\n=a,007\n")]);
    let (outputs, labels) = (
        burn_gnn_data::Field::floats(1, vec![0.1, -2.0]).unwrap(),
        burn_gnn_data::Labels::values(1, Vec::new()).unwrap(),
    );
    for name in ["p.parquet", "p.arrow"] {
        let path = folder.path().join(name);
        burn_gnn_data::write_predictions(&path, ["007", "=a"], &outputs, &labels).unwrap();
        let reading = DataReader::new(folder.path().join("e.csv")).with_nodes(path).read().unwrap();
        assert_eq!(floats(reading.contents.graph().nodes().fields(), "prediction"), [-2.0, 0.1]);
    }
}

#[test]
#[cfg(feature = "parquet")]
fn an_arrow_file_with_a_damaged_footer_is_an_error() {
    let whole = std::fs::read(fixture("edges.feather")).unwrap();
    let length = u32::from_le_bytes(whole[whole.len() - 10..][..4].try_into().unwrap()) as usize;
    let is_refused = |at: &usize| {
        let mut bytes = whole.clone();
        bytes[whole.len() - 10 - length + at] = 0;
        burn_gnn_data::read(crate::folder(&[("e.feather", bytes)]).path()).is_err()
    };
    assert!((0..64).filter(is_refused).count() > 0);
}
