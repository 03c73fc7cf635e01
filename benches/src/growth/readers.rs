//! Generated files of each format.

use std::{
    fs,
    io::{Cursor, Write},
};

use burn_gnn::{
    data::{DataReader, Field, GraphData, Links, StoreWriter, write_link_predictions},
    graph::Topology,
};
use safetensors::{Dtype, tensor::TensorView};
use tempfile::TempDir;

use super::{Case, Failure, Job, scattered_edges};

const EDGES: usize = 200_000;

pub const CASES: &[Case] = &[
    ("edge list: rows", EDGES, |size| {
        read([("e.csv", lines("source,target,weight\n", size, |a, b| format!("{a},{b},0.5")))])
    }),
    ("edge list: rows with text ids", EDGES, |size| read([("e.txt", lines("", size, |a, b| format!("n{a} n{b}")))])),
    ("edge list: rows, into a store", EDGES, |size| {
        convert([("e.txt", lines("", size, |a, b| format!("{a} {b} 0.5")))])
    }),
    ("NetworkX edge list: rows", 5000, |size| {
        read([("e.txt", lines("", size, |a, b| format!("{a} {b} {{'weight': 2}}")))])
    }),
    ("node table: rows", 50_000, |size| read(node_table(size, 8))),
    ("node table: columns", 500, |size| read(node_table(200, size))),
    ("node table: columns, into a store", 500, |size| convert(node_table(200, size))),
    ("JSON lists: rows", 50_000, |size| {
        let lists = Vec::from_iter((0..size).map(|node| format!("\"{node}\": [{}, 0.5]", node % 7))).join(",");
        read([("edges.csv", "0,1".into()), ("x.json", format!("{{{lists}}}").into())])
    }),
    ("Parquet: rows", EDGES, |size| read([("e.parquet", columnar("e.parquet", size)?)])),
    ("Arrow: rows", EDGES, |size| read([("e.arrow", columnar("e.arrow", size)?)])),
    ("GraphML: edges", 50_000, |size| {
        let nodes = String::from_iter((0..size / 10).map(|node| format!("<node id='{node}'/>\n")));
        let edges =
            lines(&format!("<graphml><graph>{nodes}"), size, |a, b| format!("<edge source='{a}' target='{b}'/>"));
        read([("g.graphml", [edges, "</graph></graphml>".into()].concat())])
    }),
    ("Matrix Market: entries", EDGES, |size| {
        let top = format!("%%MatrixMarket matrix coordinate pattern general\n{size} {size} {size}\n");
        read([("m.mtx", lines(&top, size, |a, b| format!("{} {}", a + 1, b + 1)))])
    }),
    ("npy: edges", EDGES, |size| read([("e.npy", npy(size))])),
    ("npz: edges", EDGES, |size| read([("g.npz", npz([("edge_index", npy(size))])?)])),
    ("PyG export: edges", EDGES, |size| read([("g.safetensors", exported(size)?)])),
    ("TU: graphs", 20_000, |size| {
        let edges = rows(size, |graph| format!("{0}, {1}\n{1}, {0}", 2 * graph + 1, 2 * graph + 2));
        read([("d_A.txt", edges), ("d_graph_indicator.txt", rows(2 * size, |node| (node / 2 + 1).to_string()))])
    }),
    ("OGB: graphs", 20_000, |size| {
        let each = |row: &'static str| rows(size, |_| row.into());
        read([("num-node-list.csv", each("3")), ("num-edge-list.csv", each("2")), ("edge.csv", each("0,1\n1,2"))])
    }),
    ("OGB, binary: edges", EDGES, |size| {
        let count = |count: usize| array("1,", &(count as i64).to_le_bytes());
        let arrays = [("edge_index", npy(size)), ("num_nodes_list", count(size / 10)), ("num_edges_list", count(size))];
        read([("raw/data.npz", npz(arrays)?)])
    }),
    ("OGB, heterogeneous: edges", EDGES, |size| {
        read([
            ("raw/triplet-type-list.csv", "a,to,b".into()),
            ("raw/num-node-dict.csv", format!("a,b\n{0},{0}", size / 10).into()),
            ("raw/relations/a___to___b/edge.csv", lines("", size, |a, b| format!("{a},{b}"))),
        ])
    }),
    ("Planetoid: entries of the adjacency lists", EDGES, planetoid),
    ("LINQS: columns", 500, |size| {
        let content = rows(200, |node| format!("{node}\t{}AI", "1\t".repeat(size)));
        read([("c.content", content), ("c.cites", "0\t1".into())])
    }),
    ("triples: rows and relations", EDGES, |size| {
        read([("train.txt", lines("", size, |a, b| format!("e{a}\tr{}\te{b}", b / 10)))])
    }),
    ("N-Triples: rows", 50_000, |size| {
        read([("g.nt", lines("", size, |a, b| format!("<n:{a}> <p:{}> <n:{b}> .", b % 9)))])
    }),
];

type Files<const N: usize> = [(&'static str, Vec<u8>); N];

fn written<const N: usize>(files: Files<N>) -> Result<TempDir, Failure> {
    let folder = TempDir::new()?;
    for (name, bytes) in files {
        let path = folder.path().join(name);
        path.parent().map(fs::create_dir_all).transpose()?;
        fs::write(path, bytes)?;
    }
    Ok(folder)
}

fn read<const N: usize>(files: Files<N>) -> Result<Job, Failure> {
    let folder = written(files)?;
    Ok(Box::new(move || Ok(DataReader::new(folder.path()).read().map(drop)?)))
}

fn convert<const N: usize>(files: Files<N>) -> Result<Job, Failure> {
    let folder = written(files)?;
    Ok(Box::new(move || {
        let target = TempDir::new()?;
        let store = StoreWriter::create(target.path())?;
        let reading = DataReader::new(folder.path()).read_for(&store)?;
        store.finish(reading.contents.graph())?;
        Ok(DataReader::new(target.path()).read().map(drop)?)
    }))
}

fn rows(count: usize, row: impl Fn(usize) -> String) -> Vec<u8> {
    String::from_iter((0..count).map(|at| row(at) + "\n")).into()
}

fn lines(top: &str, edges: usize, line: impl Fn(usize, usize) -> String) -> Vec<u8> {
    let body = scattered_edges(edges).map(|(source, target)| line(source, target) + "\n");
    (top.to_string() + &String::from_iter(body)).into()
}

fn node_table(nodes: usize, columns: usize) -> Files<2> {
    let row = |row: usize| match row.checked_sub(1) {
        None => "id".to_string() + &String::from_iter((0..columns).map(|at| format!(",x{at}"))),
        Some(node) => node.to_string() + &String::from_iter((0..columns).map(|at| format!(",{}.5", (node + at) % 9))),
    };
    [("edges.csv", "0,1".into()), ("nodes.csv", rows(nodes + 1, row))]
}

fn edge_index(edges: usize) -> Vec<u8> {
    let (sources, targets): (Vec<_>, Vec<_>) = scattered_edges(edges).unzip();
    sources.into_iter().chain(targets).flat_map(|node| (node as i64).to_le_bytes()).collect()
}

fn npy(edges: usize) -> Vec<u8> {
    array(&format!("2, {edges}"), &edge_index(edges))
}

/// A `.npy` file of 64-bit integers.
fn array(shape: &str, values: &[u8]) -> Vec<u8> {
    let header = format!("{{'descr': '<i8', 'fortran_order': False, 'shape': ({shape})}}");
    [b"\x93NUMPY\x01\x00\x76\x00", format!("{header:117}\n").as_bytes(), values].concat()
}

fn npz<const N: usize>(arrays: Files<N>) -> Result<Vec<u8>, Failure> {
    let mut zip = zip::ZipWriter::new(Cursor::new(Vec::new()));
    for (name, bytes) in arrays {
        zip.start_file(format!("{name}.npy"), zip::write::SimpleFileOptions::default())?;
        zip.write_all(&bytes)?;
    }
    Ok(zip.finish()?.into_inner())
}

/// The tests' small data set, with a pickled `{0: [0, 1, 0, 1, ..]}` as its graph.
fn planetoid(entries: usize) -> Result<Job, Failure> {
    macro_rules! fixture {
        ($part:literal) => {
            (
                concat!("ind.small.", $part),
                include_bytes!(concat!("../../../crates/burn-gnn-data/tests/fixtures/ind.protocol2.", $part)).to_vec(),
            )
        };
    }
    let list = Vec::from_iter((0..entries).flat_map(|entry| [b'K', (entry % 2) as u8]));
    let graph = ("ind.small.graph", [&b"\x80\x02}K\x00]("[..], &list, b"es."].concat());
    read([
        graph,
        fixture!("x"),
        fixture!("y"),
        fixture!("allx"),
        fixture!("ally"),
        fixture!("tx"),
        fixture!("ty"),
        fixture!("test.index"),
    ])
}

fn exported(edges: usize) -> Result<Vec<u8>, Failure> {
    let (index, counts) = (edge_index(edges), [edges / 10, edges].map(|count| (count as i64).to_le_bytes()));
    let tensors = [
        ("nodes/n/num_nodes", TensorView::new(Dtype::I64, vec![1], &counts[0])?),
        ("edges/n__e__n/num_edges", TensorView::new(Dtype::I64, vec![1], &counts[1])?),
        ("edges/n__e__n/edge_index", TensorView::new(Dtype::I64, vec![2, edges], &index)?),
    ];
    let description = r#"{"version": 1, "node_types": ["n"], "edge_types": [["n", "e", "n"]], "texts": {}}"#;
    Ok(safetensors::serialize(tensors, Some([("burn-gnn.graph".into(), description.into())].into()))?)
}

fn columnar(name: &str, edges: usize) -> Result<Vec<u8>, Failure> {
    let (folder, graph) = (TempDir::new()?, GraphData::new(Topology::from_edges::<u32>(edges, [])?)?);
    let (path, scores) = (folder.path().join(name), Field::floats(1, vec![0.5; edges])?);
    write_link_predictions(&path, &graph, &Links::new(scattered_edges(edges))?, &scores)?;
    Ok(fs::read(path)?)
}
