//! The host side, through its public API.

mod ambiguous;
mod arrays;
mod budgets;
mod database;
mod datasets;
mod dialects;
#[cfg(feature = "download")]
mod download;
mod edge_lists;
mod exported;
mod folders;
mod formats;
mod hubs;
mod labels;
mod limits;
mod links;
mod metrics;
mod mirrors;
mod mutated;
mod neighbors;
mod node_tables;
mod planetoid;
mod preprocessing;
mod store;
mod time;
mod walks;
mod writing;
mod xyz;

use std::{fs, path::Path};

use burn_gnn_data::{EdgeSet, Field, Fields, GraphData, Role};
use burn_gnn_graph::{Nodes, Topology};
use proptest::test_runner::{Config, RngSeed};
use tempfile::TempDir;

/// `PROPTEST_RNG_SEED` picks another seed, and `PROPTEST_CASES` runs more cases.
fn seeded(cases: u32) -> Config {
    Config { cases, failure_persistence: None, rng_seed: RngSeed::Fixed(0), ..Config::default() }
}

fn folder(files: &[(&str, impl AsRef<[u8]>)]) -> TempDir {
    let folder = tempfile::tempdir().unwrap();
    for (name, contents) in files {
        let path = folder.path().join(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, contents).unwrap();
    }
    folder
}

/// An error's text without the temporary folder.
fn message(error: impl ToString, folder: &Path) -> String {
    error.to_string().replace(&format!("{}/", folder.display()), "")
}

fn gzip(bytes: &[u8]) -> Vec<u8> {
    let mut encoder = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
    std::io::Write::write_all(&mut encoder, bytes).unwrap();
    encoder.finish().unwrap()
}

fn plain(nodes: usize, edges: impl IntoIterator<Item = (u32, u32)>) -> GraphData {
    GraphData::new(Topology::from_edges(nodes, edges).unwrap()).unwrap()
}

/// A relation between two node types of these sizes.
fn between(
    relation: (&str, &str, &str),
    [sources, targets]: [usize; 2],
    edges: impl IntoIterator<Item = (u32, u32)>,
) -> EdgeSet {
    EdgeSet::new(relation, Topology::from_edges(Nodes::Bipartite { sources, targets }, edges).unwrap())
}

fn column(values: &[f32]) -> Field {
    Field::floats(1, values.into()).unwrap()
}

fn floats(fields: &Fields, role: impl Into<Role>) -> Vec<f32> {
    fields.require(role).unwrap().to_floats().to_vec()
}

fn pairs(graph: &GraphData) -> Vec<(u32, u32)> {
    graph.edges().topology().edges().collect()
}

/// Each edge as `source>target`, with any `:relation`, `*weight` and `@time`.
fn listing(graph: &GraphData) -> String {
    let (nodes, fields, relations) = (graph.nodes(), graph.edges().fields(), graph.relations());
    let line = |(edge, (source, target)): (usize, (u32, u32))| {
        let relation = fields
            .get(Role::Relations)
            .map(|field| format!(":{}", relations[field.as_codes().unwrap()[edge] as usize].name()));
        let weight = fields.get(Role::Weights).map(|field| format!("*{}", field.as_floats().unwrap()[edge]));
        let time = fields.get(Role::Times).map(|field| format!("@{}", field.as_numbers().unwrap()[edge]));
        format!(
            "{}>{}{}",
            nodes.id(source as usize),
            nodes.id(target as usize),
            String::from_iter([relation, weight, time].into_iter().flatten())
        )
    };
    Vec::from_iter(pairs(graph).into_iter().enumerate().map(line)).join(" ")
}

/// Each node type with its number of nodes.
fn node_types(graph: &GraphData) -> String {
    let types = graph.node_sets().iter().map(|set| format!("{}:{}", set.name(), set.count()));
    Vec::from_iter(types).join(" ")
}

/// Each row's category.
fn texts(fields: &Fields, name: &str) -> Vec<String> {
    let field = fields.require(name).unwrap();
    let name = |&code: &u32| field.names().unwrap().get(code as usize).unwrap().into();
    field.as_codes().unwrap().iter().map(name).collect()
}

fn warnings(reading: &burn_gnn_data::Reading) -> Vec<&str> {
    let warnings = reading.notes.iter().filter(|note| note.is_warning);
    warnings.map(|note| note.text.as_str()).collect()
}
