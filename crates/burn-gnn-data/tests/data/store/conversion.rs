//! Files that are read in parts give what they give when read whole, errors included.

use std::path::Path;

use burn_gnn_data::{DataError, EdgeFile, GraphData, GraphReader, NodeFile, Role, StoreWriter, read_store};
use proptest::{prelude::*, sample::select};

use crate::{
    folder, gzip, message,
    mutated::{edited, edits},
    seeded,
};

/// From a byte at a time to the whole file.
const BUFFERS: [usize; 4] = [16, 100, 500, 1 << 20];

fn converted(reader: &GraphReader, folder: &Path, buffer: usize) -> Result<GraphData, DataError> {
    let store = StoreWriter::create(folder.join("store"))?.with_buffer(buffer);
    let graph = store.read(reader)?;
    store.finish(&graph)?;
    read_store(folder.join("store"))
}

/// NaN stands for what is missing, so fields are compared as text.
fn spelled(graph: GraphData) -> String {
    let ids = graph.node_sets().iter().flat_map(|set| (0..set.count()).map(|node| set.id(node)));
    let edges = graph
        .edge_sets()
        .iter()
        .map(|set| (set.relation(), Vec::from_iter(set.topology().edges())));
    let of_edges = graph.edge_sets().iter().map(|set| set.fields());
    let fields = graph.node_sets().iter().map(|set| set.fields()).chain(of_edges);
    let fields = fields.flat_map(|fields| fields.iter()).map(|(role, field)| {
        let names = field.names().map(|names| Vec::from_iter(names.iter()));
        format!("{role} {field:?} {:?} {:?} {names:?}", field.to_floats(), field.as_numbers())
    });
    format!("{:?}", (Vec::from_iter(ids), Vec::from_iter(edges), Vec::from_iter(fields)))
}

/// Returns whether the files could be read.
#[track_caller]
fn assert_alike(files: &[(&str, Vec<u8>)], reader: impl Fn(&Path) -> GraphReader) -> bool {
    let folder = folder(files);
    let (path, reader) = (folder.path(), reader(folder.path()));
    let told = |graph: Result<_, DataError>| graph.map(spelled).map_err(|error| message(error, path));
    let expected = told(reader.read());
    for buffer in BUFFERS {
        assert_eq!(told(converted(&reader, path, buffer)), expected, "with {buffer} bytes");
    }
    expected.is_ok()
}

fn edges_alike(text: impl Into<Vec<u8>>) -> bool {
    assert_alike(&[("e.csv", text.into())], |path| GraphReader::new().with_edges(path.join("e.csv")))
}

fn nodes_alike(edges: &str, nodes: impl Into<Vec<u8>>, is_partial: bool) -> bool {
    assert_alike(&[("e.csv", edges.into()), ("n", nodes.into())], |path| {
        let nodes = NodeFile::new(path.join("n")).with_absent_nodes(is_partial);
        GraphReader::new().with_edges(path.join("e.csv")).with_nodes(nodes)
    })
}

const RICH: &str = "My graph\n\nsource;target;weight;type;date;note;ok;late\n\
    # a \"remark\nb;a;1.234;likes;2024-01-31;\"two\nlines; \"\"quoted\"\"\";True;\n\
    \u{e9};b;2;hates;2024-02-01;5\" tall;TRUE;NA\n\
    source;target;weight;type;date;note;ok;late\n\
    a;a;0,5;admires;2024-02-02;;false;7\n";

#[test]
fn edge_lists_as_people_save_them() {
    let utf16 = [0xff, 0xfe].into_iter().chain(RICH.encode_utf16().flat_map(u16::to_le_bytes));
    for text in [
        RICH.into(),
        RICH.replace('\n', "\r\n").into(),
        format!("\u{feff}{}", RICH.trim_end()).into(),
        gzip(RICH.as_bytes()),
        utf16.collect(),
        Vec::from("% comment\n 10\t 7  0.5\n7 5000000\t1e3\n\n# end\n"),
        Vec::from("3,1,,\r1,2,,\r2,3,,"),
        Vec::from("source,target\n"),
    ] {
        assert!(edges_alike(text.clone()), "{}", String::from_utf8_lossy(&text));
    }
}

#[test]
fn a_fault_is_told_with_its_line() {
    let start = "source,target,weight\n1,2,1\n\n2,3,1\n3,4,1\n";
    for fault in ["4\n", "4,5,heavy\n", "4,,1\n", "\"4,5,1\n", "4,5,\"1,234\"\n", "4,\0,1\n"] {
        for ending in ["\n", "\r\n"] {
            assert!(!edges_alike(format!("{start}{fault}5,6,1\n").replace('\n', ending)));
        }
    }
    assert!(!edges_alike([start.as_bytes(), b"4,\xff,1\n"].concat()));
    assert!(!edges_alike(&gzip(start.as_bytes())[..30]));
    assert!(!edges_alike("") && !edges_alike("# nothing\n"));
}

#[test]
fn a_column_of_times_does_not_mix_numbers_and_dates() {
    for (usual, odd, cause) in
        [("2024-01-31", "20.01", "is a number, among dates"), ("20.01", "2024-01-31", "expected a number")]
    {
        for at in 0..4 {
            let row = |row| format!("{row},9,{}\n", if row == at { odd } else { usual });
            let text = format!("source,target,time\n{}", String::from_iter((0..4).map(row)));
            assert!(!edges_alike(text.clone()));
            let folder = folder(&[("e.csv", text)]);
            let reader = GraphReader::new().with_edges(folder.path().join("e.csv"));
            let error = message(reader.read().unwrap_err(), folder.path());
            assert!(error.contains(cause) && error.contains(odd), "{error}");
        }
    }
}

#[test]
fn node_tables_are_joined_by_id() {
    let (edges, nodes) = ("a,b\nb,c\nc,a\n", "age,id,town\nNA,c,oslo\n,z,\n40,a,bonn\n");
    assert!(nodes_alike(edges, format!("{nodes}7.5,b,oslo\n"), false));
    assert!(nodes_alike(edges, nodes, true));
    assert!(!nodes_alike(edges, format!("{nodes}7,b,oslo\n8,c,oslo\n"), false));
    assert!(!nodes_alike(edges, format!("{nodes}7,b,oslo\n9,y,oslo\nold,x,oslo\n"), false));
    assert!(nodes_alike(edges, r#"{"c": [1], "a": [0, 2], "b": []}"#, false));
}

#[test]
fn a_node_tables_ids_are_told_by_all_its_rows() {
    // Over 4 MiB of nodes without edges come first, under row numbers that look like the edges' ids.
    let (rows, padding) = (5000, "x".repeat(1000));
    let row = |row: usize| format!("{row},{},{padding}\n", rows - 1 - row);
    let nodes = format!(",id,note\n{}", String::from_iter((0..rows).map(row)));
    let folder = folder(&[("e.csv", "0,1\n1,2\n".to_string()), ("n.csv", nodes)]);
    let reader = GraphReader::new()
        .with_edges(folder.path().join("e.csv"))
        .with_nodes(folder.path().join("n.csv"));
    let found = converted(&reader, folder.path(), 1 << 20).unwrap();
    let names = found.nodes().fields().iter().map(|(role, _)| role.clone());
    assert_eq!(Vec::from_iter(names), [Role::Named("note".into())]);
    assert!(found == reader.read().unwrap());
}

fn npy(dtype: &str, shape: &str, data: impl IntoIterator<Item = u8>) -> Vec<u8> {
    let header = format!("{{'descr': '{dtype}', 'fortran_order': False, 'shape': ({shape})}}");
    let header = format!("{header:117}\n").into_bytes();
    [b"\x93NUMPY\x01\x00\x76\x00".to_vec(), header, Vec::from_iter(data)].concat()
}

#[test]
fn arrays_of_features_of_any_type() {
    let doubles = npy("<f8", "3, 2", (0..6).flat_map(|at| (f64::from(at) / 3.0).to_le_bytes()));
    let shorts = npy(">i2", "3,", [-3i16, 0, 9].into_iter().flat_map(i16::to_be_bytes));
    for array in [doubles.clone(), gzip(&doubles), shorts, npy("|u1", "3, 2, 2", 0..12)] {
        assert!(nodes_alike("2,0\n0,1\n", array.clone(), false));
        // In another order than the array's, and with a node that it lacks.
        assert!(nodes_alike("source,target\n2,x\n0,1\n", array, true));
    }
    let cut = &doubles[..doubles.len() - 1];
    let by_column = String::from_utf8_lossy(&doubles[10..128]).replace("False", "True ");
    let by_column = [&doubles[..10], by_column.as_bytes(), &doubles[128..]].concat();
    assert!(nodes_alike("2,0\n0,1\n", by_column, false));
    let infinite = npy("<f4", "2, 1", [1.0, f32::INFINITY].into_iter().flat_map(f32::to_le_bytes));
    for (array, cause) in [
        (cut.to_vec(), "cut short"),
        ([&doubles[..], &[0]].concat(), "more data"),
        (infinite, "row 1 has inf"),
        (npy("|O", "2,", []), "pickles"),
    ] {
        let folder = folder(&[("e.csv", Vec::from("0,1\n")), ("n.npy", array)]);
        let path = folder.path();
        let reader = GraphReader::new().with_edges(path.join("e.csv")).with_nodes(path.join("n.npy"));
        let error = message(converted(&reader, path, 100).unwrap_err(), path);
        assert!(error.starts_with("n.npy: ") && error.contains(cause), "{error}");
    }
}

#[test]
fn several_types_of_node() {
    let files = [("buys.csv", "user,item\nann,7\nbob,3\n"), ("knows.csv", "source,target\nbob,cy\n")];
    assert!(assert_alike(&files.map(|(name, text)| (name, text.into())), |path| {
        GraphReader::new()
            .with_edges(EdgeFile::new(path.join("buys.csv")).of_relation(("user", "buys", "item")))
            .with_edges(EdgeFile::new(path.join("knows.csv")).of_relation(("user", "knows", "user")))
    }));
}

#[test]
fn a_tables_columns_become_inputs_on_disk() {
    let nodes = "id,age,town,size\n2,30,oslo,1\n0,NA,bonn,5\n1,45,oslo,2\n";
    let folder = folder(&[("e.csv", "0,1\n1,2\n"), ("n.csv", nodes)]);
    let (path, columns) = (folder.path(), ["size", "town", "age"]);
    let reader = GraphReader::new().with_edges(path.join("e.csv")).with_nodes(path.join("n.csv"));
    let store = StoreWriter::create(path.join("store")).unwrap().with_buffer(16);
    let graph = store.read(&reader).unwrap().map_nodes("node", |nodes| store.inputs(nodes, columns));
    store.finish(&graph.unwrap()).unwrap();
    let found = read_store(path.join("store")).unwrap();
    assert_eq!(found.nodes().fields().require(Role::Features).unwrap().width(), 3);
    assert_eq!(found, reader.read().unwrap().with_inputs(columns).unwrap());
}

const EDGE_LISTS: [&str; 4] = [
    RICH,
    "% comment\r\n 10\t 7  0.5 17\r\n7 50\t1e3 18\r\n\r\n# more\r\n50 10 2 1.5\r\n7 7 1 20",
    "a,b,\"1,5\",2024-01-31\rb,\"c\rd\",2,2024-02-01\r\"a\",a,\"3\",2024-02-02\r",
    "from\tto\tts\tamount\n1\t2\t5\t1,234\n2\t3\t6\t7\n3\t1\t7\t9007199254740993\n",
];
const NODE_TABLES: [&str; 3] = [
    "age;id;town;joined;ok\nNA;c;oslo;2024-01-31;true\n;z;\"a;\nb\";;False\n\
        40,5;a;bonn;2024-02-01;TRUE\n7;b;oslo;2024-02-02;false\n",
    "a 1.5 x\r\nb\t2 y\r\n# remark\r\nc 3 x\r\n",
    ",id,size\n0,a,\"1,234\"\n1,b,2.5\n2,c,-\n",
];

fn mutations(texts: &'static [&'static str]) -> impl Strategy<Value = Vec<u8>> {
    (select(texts), edits()).prop_map(|(text, edits)| edited(text.into(), edits))
}

/// Of several faults, either may be told first.
#[track_caller]
fn assert_alike_or_both_refuse(reader: &GraphReader, folder: &Path, buffer: usize) {
    let store = StoreWriter::create(folder.join("store")).unwrap();
    let in_parts = store.with_buffer(buffer).read(reader).map(spelled);
    let whole = reader.read().map(spelled);
    assert!(in_parts.as_ref().ok() == whole.as_ref().ok(), "in parts {in_parts:?}, whole {whole:?}");
}

proptest! {
    #![proptest_config(seeded(2000))]

    #[test]
    fn a_mutated_edge_list_is_read_alike_or_refused_by_both(text in mutations(&EDGE_LISTS), buffer in 16..900usize) {
        let folder = folder(&[("e.csv", text)]);
        let reader = GraphReader::new().with_edges(folder.path().join("e.csv"));
        assert_alike_or_both_refuse(&reader, folder.path(), buffer);
    }

    #[test]
    fn a_mutated_node_table_is_read_alike_or_refused_by_both(text in mutations(&NODE_TABLES), buffer in 16..900usize) {
        let folder = folder(&[("e.csv", "a,b\nb,c\nc,a\n".into()), ("n.csv", text)]);
        let nodes = NodeFile::new(folder.path().join("n.csv")).with_absent_nodes(true);
        let reader = GraphReader::new().with_edges(folder.path().join("e.csv")).with_nodes(nodes);
        assert_alike_or_both_refuse(&reader, folder.path(), buffer);
    }
}
