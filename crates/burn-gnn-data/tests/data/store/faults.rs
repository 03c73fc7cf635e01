//! Stores that are damaged or newer, and conversions that do not end.

use std::{
    env, fs,
    io::{self, BufRead, BufReader, Read},
    path::{Path, PathBuf},
    process::{Command, Stdio},
};

use burn_gnn_data::{DataError, Neighbors, NodeSampler, Sampler, StoreWriter, read_store};
use flate2::Crc;
use serde_json::Value;

use super::{shop, stored};
use crate::plain;

const MANIFEST: &str = "graph-store.json";

fn entries(folder: &Path) -> Vec<PathBuf> {
    let mut paths = Vec::from_iter(fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path()));
    paths.sort();
    paths
}

#[test]
fn any_cut_or_changed_byte_or_lost_file_is_told() {
    let folder = tempfile::tempdir().unwrap();
    drop(stored(&shop(), folder.path()));
    let mut files = entries(&folder.path().join("graph-store-1"));
    files.push(folder.path().join(MANIFEST));
    for file in files {
        let whole = fs::read(&file).unwrap();
        let flipped = (0..whole.len()).rev().step_by(7).map(|at| {
            let mut bytes = whole.clone();
            bytes[at] ^= 0x41;
            bytes
        });
        let cut = [0, 9, whole.len() / 2, whole.len() - 1].map(|len| whole[..len].to_vec());
        for bytes in flipped.chain(cut).chain([[&whole[..], b"0000"].concat()]) {
            fs::write(&file, bytes).unwrap();
            let error = read_store(folder.path()).unwrap_err();
            let name = file.file_name().unwrap().to_str().unwrap();
            assert!(name == MANIFEST || error.to_string().contains(name), "{error}");
        }
        fs::remove_file(&file).unwrap();
        assert!(read_store(folder.path()).is_err());
        fs::write(&file, whole).unwrap();
    }
    assert_eq!(read_store(folder.path()).unwrap(), shop());
}

#[test]
fn a_newer_store_is_named_and_left_whole() {
    let folder = tempfile::tempdir().unwrap();
    drop(stored(&shop(), folder.path()));
    fs::write(folder.path().join(MANIFEST), r#"{"version": 2, "shards": []}"#).unwrap();
    let error = read_store(folder.path()).unwrap_err().to_string();
    assert!(error.contains("version 2") && error.contains("newer burn-gnn"), "{error}");
    let before = entries(folder.path());
    drop(StoreWriter::create(folder.path()).unwrap());
    assert_eq!(entries(folder.path()), before);
}

fn crc32(bytes: &[u8]) -> u32 {
    let mut crc = Crc::new();
    crc.update(bytes);
    crc.sum()
}

/// Rewrites the description with a checksum that fits, as a faulty writer would.
fn describe(store: &Path, description: &Value) {
    let text = description.to_string();
    let manifest = serde_json::json!({"version": 1, "contents": "graph-store-1", "crc32": crc32(text.as_bytes())});
    fs::write(store.join("graph-store-1/graph.json"), text).unwrap();
    fs::write(store.join(MANIFEST), manifest.to_string()).unwrap();
}

/// The JSON pointers of all numbers and strings.
fn leaves(value: &Value, at: String) -> Vec<String> {
    match value {
        Value::Array(items) => (0..).zip(items).flat_map(|(key, item)| leaves(item, format!("{at}/{key}"))).collect(),
        Value::Object(items) => items.iter().flat_map(|(key, item)| leaves(item, format!("{at}/{key}"))).collect(),
        _ => vec![at],
    }
}

/// It is refused, or it can be sampled.
fn is_refused(store: &Path) -> bool {
    match read_store(store) {
        Ok(graph) => {
            let seeds = NodeSampler::of_type(&graph, graph.node_sets()[0].name()).unwrap();
            seeds.with_neighbors(&Neighbors::all(3)).unwrap().sample(&[0, 1, 2], 0).unwrap();
            false
        }
        Err(error) => {
            assert!(matches!(error, DataError::File { .. } | DataError::Io { .. }), "{error}");
            true
        }
    }
}

#[test]
fn wrong_contents_under_right_checksums_are_never_followed() {
    let folder = tempfile::tempdir().unwrap();
    let (store, contents) = (folder.path(), folder.path().join("graph-store-1"));
    drop(stored(&shop(), store));
    let whole: Value = serde_json::from_slice(&fs::read(contents.join("graph.json")).unwrap()).unwrap();
    for leaf in leaves(&whole, String::new()) {
        for value in [Value::from(0), 1.into(), 9.into(), u64::MAX.into(), "../graph-store.json".into()] {
            let mut changed = whole.clone();
            *changed.pointer_mut(&leaf).unwrap() = value;
            describe(store, &changed);
            is_refused(store);
        }
    }
    for entry in [
        "edges/0/ends/0",
        "edges/0/offsets",
        "edges/0/columns",
        "edges/0/positions",
        "nodes/1/fields/0/1/lists/offsets",
        "nodes/1/fields/0/1/lists/codes",
    ] {
        let mut changed = whole.clone();
        let entry = changed.pointer_mut(&format!("/{entry}")).unwrap();
        let file = contents.join(entry["file"].as_str().unwrap());
        let before = fs::read(&file).unwrap();
        let mut bytes = before.clone();
        bytes[128] = 200;
        entry["crc32"] = crc32(&bytes[128..]).into();
        fs::write(&file, bytes).unwrap();
        describe(store, &changed);
        assert!(is_refused(store), "{}", file.display());
        fs::write(&file, before).unwrap();
    }
}

const FOLDER: &str = "BURN_GNN_TEST_STORE";

/// What the test below kills.
#[test]
#[ignore = "it waits to be killed"]
fn conversion_process() {
    let Some(folder) = env::var_os(FOLDER) else {
        return;
    };
    let store = StoreWriter::create(folder).unwrap();
    let _edges = store.edges(9, (0..100_000).map(|edge| (edge % 9, 0))).unwrap();
    let mut features = store.features(1).unwrap();
    features.push(&vec![1.0; 100_000]).unwrap();
    println!("halfway");
    _ = io::stdin().read(&mut [0]);
}

#[test]
fn a_conversion_that_is_killed_or_fails_leaves_the_old_store_whole() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path();
    fs::write(path.join("notes.txt"), "mine").unwrap();
    let error = read_store(path).unwrap_err().to_string();
    assert!(error.contains("not a graph store"), "{error}");
    drop(stored(&shop(), path));
    let before = entries(path);

    let mut process = Command::new(env::current_exe().unwrap())
        .args(["--ignored", "--exact", "--nocapture", "store::faults::conversion_process"])
        .env(FOLDER, path)
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .spawn()
        .unwrap();
    let mut lines = BufReader::new(process.stdout.take().unwrap()).lines();
    assert!(lines.any(|line| line.unwrap().ends_with("halfway")));
    let error = StoreWriter::create(path).unwrap_err().to_string();
    assert!(error.contains("another conversion"), "{error}");
    process.kill().unwrap();
    process.wait().unwrap();
    assert_eq!(read_store(path).unwrap(), shop());
    assert_eq!(entries(path).len(), before.len() + 1);

    // One that is given up clears away its own draft and the dead one.
    let store = StoreWriter::create(path).unwrap();
    assert!(store.edges(2, [(0, 2)]).is_err());
    drop(store);
    assert_eq!(entries(path), before);
    assert_eq!(stored(&plain(2, [(0, 1)]), path).num_edges(), 1);
    assert_eq!(fs::read_to_string(path.join("notes.txt")).unwrap(), "mine");
}

proptest::proptest! {
    #![proptest_config(crate::seeded(500))]

    /// With the right checksum, as a program that knows the format could write it.
    #[test]
    fn a_mutated_description_gives_a_graph_or_an_error(
        at in proptest::prelude::any::<proptest::sample::Index>(),
        number in proptest::sample::select(vec!["0", "1", "2", "7", "4294967295", "18446744073709551615"]),
        edits in proptest::option::weighted(0.2, crate::mutated::edits()),
    ) {
        let fixture = std::path::Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/fixtures/store_1/f32/graph-store-1");
        let mut description = std::fs::read(fixture.join("graph.json")).unwrap();
        let digits = Vec::from_iter((0..description.len()).filter(|&at| description[at].is_ascii_digit()));
        let at = *at.get(&digits);
        description.splice(at..=at, number.bytes());
        let description = crate::mutated::edited(description, edits.unwrap_or_default());
        let mut crc = flate2::Crc::new();
        crc.update(&description);
        let manifest = format!(r#"{{"version": 1, "contents": "c", "crc32": {}}}"#, crc.sum());
        let folder = crate::folder(&[("graph-store.json", manifest.into_bytes()), ("c/graph.json", description)]);
        for array in std::fs::read_dir(fixture).unwrap().flatten().filter(|entry| entry.file_name() != "graph.json") {
            std::fs::copy(array.path(), folder.path().join("c").join(array.file_name())).unwrap();
        }
        if let Ok(graph) = read_store(folder.path()) {
            let mut ids = graph.node_sets().iter().flat_map(|set| (0..set.count().min(9)).map(|node| set.id(node)));
            proptest::prop_assert!(graph.num_edges() < 100 && ids.all(|id| id.len() < 40));
        }
    }
}
