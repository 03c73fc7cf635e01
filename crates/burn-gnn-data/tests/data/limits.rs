//! Small files that ask for much are refused at once, and wide tables need few open files.
#![cfg(target_os = "linux")]

use std::{env, fs, io::Write, process::Command};

use burn_gnn_data::{GraphReader, StoreWriter, read, read_store};

use crate::{
    arrays::{integers, npz, reals},
    floats, folder, gzip,
};

const IN_CHILD: &str = "BURN_GNN_LIMITED";

/// Runs a test again under a `ulimit`, and tells whether this is that run.
fn is_limited(test: &str, limit: &str) -> bool {
    if env::var_os(IN_CHILD).is_some() {
        return true;
    }
    let mut shell = Command::new("sh");
    shell.args(["-c", &format!("ulimit {limit} && exec \"$0\" --exact limits::{test}")]);
    let done = shell.arg(env::current_exe().unwrap()).env(IN_CHILD, "1").output().unwrap();
    let output = String::from_utf8_lossy(&[done.stdout, done.stderr].concat()).into_owned();
    assert!(done.status.success() && output.contains("1 passed"), "{output}");
    false
}

#[test]
fn bombs_are_refused_within_256_mib() {
    if !is_limited("bombs_are_refused_within_256_mib", "-d 262144") {
        return;
    }
    let mebibyte = b"1 2\n".repeat(1 << 18);
    // The size that an archive's directory states for its member.
    let mut archive = npz(&[("edge_index", integers("2, 1", &[0, 1]))]);
    let directory = archive.windows(4).position(|bytes| bytes == b"PK\x01\x02").unwrap();
    archive[directory + 24..][..4].copy_from_slice(&(1u32 << 30).to_le_bytes());
    let sparse_features = npz(&[
        ("edge_index", integers("2, 1", &[0, 1])),
        ("attr_shape", integers("2,", &[2, 500_000_000])),
        ("attr_row", integers("1,", &[0])),
        ("attr_col", integers("1,", &[0])),
        ("attr_data", reals("1,", &[1.0])),
    ]);
    let mut packed = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::best());
    packed.write_all(&mebibyte).unwrap();
    let columnar = ["bomb.parquet", "bomb.feather"].into_iter().filter(|_| cfg!(feature = "parquet"));
    let columnar = columnar.map(|name| (name, fs::read(crate::exported::fixture(name)).unwrap()));
    for (name, bytes) in [
        ("e.txt.gz", packed.finish().unwrap().repeat(2100)),
        ("g.npz", archive),
        ("g.npz", sparse_features),
        ("g.npy", gzip(&integers("2, 2000000000", &[]))),
    ]
    .into_iter()
    .chain(columnar)
    {
        let error = read(folder(&[(name, bytes)]).path()).unwrap_err().to_string();
        assert!(error.contains("over the limit") && !error.contains("damaged"), "{error}");
    }
}

#[test]
fn a_wide_table_converts_with_few_open_files() {
    if !is_limited("a_wide_table_converts_with_few_open_files", "-n 32") {
        return;
    }
    let row =
        |start: &str, cell: fn(usize) -> String| format!("{start},{}\n", Vec::from_iter((0..200).map(cell)).join(","));
    let nodes = row("id", |at| format!("x{at}")) + &row("1", |at| at.to_string()) + &row("0", |_| "5".into());
    let folder = folder(&[("e.csv", "0,1\n".to_string()), ("n.csv", nodes)]);
    let (path, store) = (folder.path(), StoreWriter::create(folder.path().join("store")).unwrap());
    let graph = store
        .read(&GraphReader::new().with_edges(path.join("e.csv")).with_nodes(path.join("n.csv")))
        .unwrap();
    store.finish(&graph).unwrap();
    fs::remove_file(path.join("n.csv")).unwrap();
    assert_eq!(floats(read_store(path.join("store")).unwrap().nodes().fields(), "x199"), [5.0, 199.0]);
}
