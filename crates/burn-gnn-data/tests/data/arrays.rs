//! NumPy's files, written here byte by byte from the format's description.

use std::io::{Cursor, Write};

use burn_gnn_data::{Contents, GraphReader, Role, Split, read, read_npy};

use crate::{floats, folder, listing, message};

fn with_header(header: &str, data: &[u8]) -> Vec<u8> {
    [b"\x93NUMPY\x01\x00", &(header.len() as u16 + 1).to_le_bytes()[..], header.as_bytes(), b"\n", data].concat()
}

pub fn npy(kind: &str, shape: &str, data: &[u8]) -> Vec<u8> {
    with_header(&format!("{{'descr': '{kind}', 'fortran_order': False, 'shape': ({shape}), }}"), data)
}

pub fn integers(shape: &str, values: &[i64]) -> Vec<u8> {
    npy("<i8", shape, &Vec::from_iter(values.iter().flat_map(|value| value.to_le_bytes())))
}

pub fn reals(shape: &str, values: &[f32]) -> Vec<u8> {
    npy(">f4", shape, &Vec::from_iter(values.iter().flat_map(|value| value.to_be_bytes())))
}

pub fn npz(arrays: &[(&str, Vec<u8>)]) -> Vec<u8> {
    let mut zip = zip::ZipWriter::new(Cursor::new(Vec::new()));
    for (name, bytes) in arrays {
        zip.start_file(format!("{name}.npy"), zip::write::SimpleFileOptions::default()).unwrap();
        zip.write_all(bytes).unwrap();
    }
    zip.finish().unwrap().into_inner()
}

pub fn sparse(format: &[u8]) -> [(&'static str, Vec<u8>); 5] {
    [
        ("format", npy("|S3", "", format)),
        ("shape", integers("2,", &[3, 3])),
        ("indptr", integers("4,", &[0, 2, 2, 2])),
        ("indices", integers("2,", &[1, 2])),
        ("data", reals("2,", &[0.5, 2.0])),
    ]
}

fn try_read(name: &str, bytes: Vec<u8>) -> Result<Contents, String> {
    let folder = folder(&[(name, bytes)]);
    read(folder.path().join(name))
        .map(|(_, contents)| contents)
        .map_err(|error| message(error, folder.path()))
}

#[test]
fn every_order_and_type_reads_by_rows() {
    let by_columns = with_header("{'descr': '|u1', 'fortran_order': True, 'shape': (2, 3), }", &[0, 3, 1, 4, 2, 5]);
    let halves = npy("<f2", "2, 3", &[0, 0, 0, 0x3c, 0, 0x40, 0, 0x42, 0, 0x44, 0, 0x45]);
    for bytes in
        [by_columns, halves, integers("2, 3", &[0, 1, 2, 3, 4, 5]), reals("2, 3", &[0.0, 1.0, 2.0, 3.0, 4.0, 5.0])]
    {
        let array = read_npy(folder(&[("a.npy", bytes)]).path().join("a.npy")).unwrap();
        assert_eq!((array.shape(), Vec::from_iter(array.values())), (&[2, 3][..], vec![0.0, 1.0, 2.0, 3.0, 4.0, 5.0]));
        assert_eq!(array.to_codes().unwrap().code_sizes(), [4, 5, 6]);
    }
}

#[test]
fn graphs_come_from_every_layout() {
    let ids = [0, 1, 2, 3, 4, 5];
    for (name, bytes, expected) in [
        ("g.npy", integers("2, 3", &ids), "0>3 1>4 2>5"),
        ("g.npy", integers("3, 2", &ids), "0>1 2>3 4>5"),
        ("g.npy", integers("3, 3", &[0, 2, 0, 0, 0, 0, 1, 0, 0]), "0>1*2 2>0*1"),
        (
            "g.npz",
            npz(&[("edge_index", integers("2, 2", &ids[..4])), ("edge_type", integers("2,", &[1, 0]))]),
            "0>2:1 1>3:0",
        ),
        (
            "g.npz",
            npz(&[("edges", integers("2, 2", &ids[..4])), ("edge_weight", reals("2,", &[0.5, 2.0]))]),
            "0>1*0.5 2>3*2",
        ),
        ("g.npz", npz(&sparse(b"csr")), "0>1*0.5 0>2*2"),
        ("g.npz", npz(&sparse(b"csc")), "1>0*0.5 2>0*2"),
    ] {
        assert_eq!(listing(try_read(name, bytes).unwrap().graph()), expected);
    }
}

#[test]
fn an_archive_with_labels_is_a_data_set() {
    let arrays = [
        ("edge_index", integers("2, 1", &[0, 1])),
        ("x", reals("3, 1", &[1.0, 2.0, 3.0])),
        ("y", integers("3,", &[1, 0, 1])),
        ("test_mask", npy("|b1", "3,", &[0, 0, 1])),
        ("notes", npy("|O", "1,", b"pickle")),
    ];
    let Contents::Nodes(dataset) = try_read("g.npz", npz(&arrays)).unwrap() else { panic!() };
    assert_eq!(
        (dataset.nodes().count(), dataset.input_width(), dataset.labels().class(2), dataset.split(Split::Test)),
        (3, 1, Some(1), &[2][..])
    );
}

#[test]
fn an_array_gives_features_by_id() {
    let folder = folder(&[("e.txt", b"2 0\n".to_vec()), ("x.npy", reals("3, 1", &[1.0, 2.0, 3.0]))]);
    let graph = GraphReader::new()
        .with_edges(folder.path().join("e.txt"))
        .with_nodes(folder.path().join("x.npy"))
        .read()
        .unwrap();
    assert_eq!(
        (floats(graph.nodes().fields(), Role::Features), crate::pairs(&graph)),
        (vec![1.0, 2.0, 3.0], vec![(2, 0)])
    );
}

#[test]
fn lies_and_pickles_are_refused() {
    for (bytes, expected) in [
        (npy("|O", "2, 3", b"\x80\x02cos\nsystem\n"), "objects are pickles, which are never loaded"),
        (integers("2, 100000000", &[1]), "its header promises 1600000000 bytes of data, but it has 8"),
        (integers("4294967296, 4294967296", &[]), "over the limit"),
        (b"\x93NUMPY\x02\x00\xff\xff\xff\xff{".to_vec(), "its header is cut short"),
        (with_header(&"(".repeat(4000), &[]), "not that of a plain array"),
        (integers("2, 2", &[0, 1, 2, 3]), "may hold edges in rows or in columns"),
        (integers("2, 1", &[0, -1]), "value 1 is -1"),
        (integers("2, 1", &[0, 2_000_000_000]), "2000000001 nodes are over the limit"),
        (integers("2, 1", &[0, i64::MAX]), "over the limit of 2^53"),
    ] {
        let error = try_read("g.npy", bytes).unwrap_err();
        assert!(error.starts_with("g.npy: ") && error.contains(expected), "{error}");
    }
    let error = try_read("g.npz", npz(&[("edge_index", integers("3, 2", &[0; 6]))])).unwrap_err();
    assert_eq!(error, "g.npz: expected edges as [2, E], found Array[3, 2]");
}
