//! The Planetoid reader on small files, whole and damaged. `fixtures/generate.py` wrote them.

use std::{
    fs,
    path::{Path, PathBuf},
};

use burn_gnn_data::{DataError, NodeDataset, Role, Split, read_planetoid};
use proptest::{collection::vec, prelude::*, sample::select};

use crate::seeded;

const PARTS: [&str; 7] = ["allx", "ally", "graph", "test.index", "tx", "ty", "y"];

fn fixture(protocol: u8, part: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join(format!("tests/fixtures/ind.protocol{protocol}.{part}"))
}

fn bytes(part: &str) -> Vec<u8> {
    fs::read(fixture(2, part)).unwrap()
}

/// Reads a copy in which one file has other contents, or is missing.
fn read_with(protocol: u8, changed: &str, contents: Option<&[u8]>) -> Result<NodeDataset, DataError> {
    let folder = tempfile::tempdir().unwrap();
    for part in PARTS {
        let original = fs::read(fixture(protocol, part)).unwrap();
        if let Some(contents) = if part == changed { contents } else { Some(&original[..]) } {
            fs::write(folder.path().join(format!("ind.tiny.{part}")), contents).unwrap();
        }
    }
    read_planetoid(folder.path())
}

fn features(dataset: &NodeDataset) -> &[f32] {
    dataset.nodes().fields().get(Role::Features).unwrap().as_floats().unwrap()
}

/// The test ids are 4 and 2, so node 3 has no row.
fn assert_is_the_fixture(dataset: &NodeDataset) {
    assert_eq!(features(dataset), [1., 0., 0., 0., 2., 0., 0., 2.5, 3., 0., 0., 0., 0., 0., 4.]);
    assert_eq!([0, 1, 2, 3, 4].map(|node| dataset.labels().class(node)), [Some(0), Some(1), Some(1), None, Some(0)]);
    assert!(
        dataset
            .graph()
            .edges()
            .topology()
            .edges()
            .eq([(0, 1), (0, 4), (1, 0), (2, 3), (3, 2), (4, 0)])
    );
    assert_eq!([Split::Train, Split::Valid, Split::Test].map(|split| dataset.split(split)), [&[0][..], &[1], &[4, 2]]);
}

#[test]
fn every_protocol_dtype_and_memory_order_reads_the_same() {
    for protocol in [2, 4, 5] {
        assert_is_the_fixture(&read_planetoid(fixture(protocol, "graph")).unwrap());
    }
}

#[test]
fn the_index_reads_the_same_however_it_was_saved() {
    let utf16: Vec<u8> = "\u{feff}4\r\n2\r\n".encode_utf16().flat_map(u16::to_le_bytes).collect();
    for text in [b"4\r\n2", "\u{feff}4\n2\n".as_bytes(), b"\n 4 \n\n2\t\n\n", b"4\r2\r", &utf16] {
        assert_is_the_fixture(&read_with(2, "test.index", Some(text)).unwrap());
    }
}

#[test]
fn what_is_wrong_is_named_with_its_file() {
    let crlf: Vec<u8> = bytes("allx")
        .into_iter()
        .flat_map(|b| if b == b'\n' { vec![b'\r', b] } else { vec![b] })
        .collect();
    let cases: [(&str, &[u8], &str); 13] = [
        ("test.index", b"4\nx\n", ", line 2: expected a node id, found \"x\""),
        ("test.index", b"4\n4\n", ", line 2: node 4 is listed twice"),
        ("test.index", b"1\n2\n", ", line 1: node 1 is not in 2..6"),
        ("test.index", b"4000000000\n2\n", ", line 1: node 4000000000 is not in"),
        ("test.index", b"4\n", ": it has 1 ids, but tx has 2 rows"),
        ("allx", b"", ": this is not a Python pickle"),
        ("allx", b"<!DOCTYPE html>", ": this is not a Python pickle"),
        ("allx", &crlf, ": the pickle was damaged by converting its line endings"),
        ("allx", b"\x80\x02T\xff\xff\xff\x7fab", ": the pickle is cut short"),
        ("ty", &bytes("y"), ": it has 1 rows, but tx has 2"),
        ("ty", &bytes("graph"), ": expected a NumPy array, found an object made by `defaultdict`"),
        ("graph", b"\x80\x02}K\x00]K\x09as.", ": it has the edge 0 -> 9, but the nodes are 0..5"),
        ("graph", b"\x80\x02cos\nsystem\nU\x04true\x85R.", ": expected a dictionary, found an object made by `system`"),
    ];
    for (part, contents, expected) in cases {
        let error = read_with(2, part, Some(contents)).unwrap_err().to_string();
        assert!(error.contains(&format!("ind.tiny.{part}{expected}")), "{error}");
    }
    assert!(read_with(2, "ally", None).unwrap_err().to_string().contains("ind.tiny.ally: "));
}

#[test]
fn a_wrong_folder_is_explained() {
    let error = |path: &Path| read_planetoid(path).unwrap_err().to_string();
    let empty = tempfile::tempdir().unwrap();
    assert!(error(empty.path()).contains("no Planetoid files here"));
    assert!(error(&empty.path().join("missing")).starts_with("cannot read "));
    assert!(error(fixture(2, "x").parent().unwrap()).contains("give a file of one, such as ind.protocol2.graph"));
}

#[test]
fn deep_nesting_does_not_overflow_the_stack() {
    let nested = [&b"\x80\x02)"[..], &[0x85; 1_000_000], b"."].concat();
    assert!(read_with(2, "allx", Some(&nested)).unwrap_err().to_string().contains("found a list"));
}

proptest! {
    #![proptest_config(seeded(2000))]

    #[test]
    fn a_mutated_file_gives_a_small_data_set_or_an_error_with_a_path(
        protocol in select(vec![2u8, 4, 5]),
        part in select(PARTS.to_vec()),
        edits in vec(any::<(prop::sample::Index, u8)>(), 1..4),
        cut in prop::option::weighted(0.1, any::<prop::sample::Index>()),
    ) {
        let mut contents = fs::read(fixture(protocol, part)).unwrap();
        for (at, byte) in edits {
            *at.get_mut(&mut contents) = byte;
        }
        contents.truncate(cut.map_or(usize::MAX, |cut| cut.index(contents.len())));
        match read_with(protocol, part, Some(&contents)) {
            Ok(dataset) => prop_assert!(features(&dataset).len() < 1000),
            Err(error) => prop_assert!(matches!(error, DataError::File { .. }), "{error}"),
        }
    }
}
