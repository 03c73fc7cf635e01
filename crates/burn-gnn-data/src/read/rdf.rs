//! RDF graphs, and the folders of labelled entities that come with them.

use std::path::Path;

use super::{
    Contents, Folder, GraphReader, Memory, Sink,
    n_triples::is_n_triples,
    table::{Expected, Table, TableOptions},
    table_stem,
};
use crate::{
    DataError, Field, LabelKind, Labels, NodeDataset, Split,
    error::{ensure, quoted},
    file::{Input, blame, blame_line},
};

const SPLIT_FILES: [&[&str]; 3] = [&["trainingset"], &["validset", "validationset"], &["testset"]];

/// Reads RDF in N-Triples as a typed graph. Each triple gives an edge from its subject to its object, with the
/// predicate as the relation.
///
/// A node's id is its IRI without the angle brackets. Literals and blank nodes are nodes too, and their ids are their
/// N-Triples text.
///
/// `path` is the file, or a folder that holds it. If the folder also has labels in `trainingSet.tsv` and `testSet.tsv`,
/// as AIFB does, the result is [`Contents::Nodes`]. Otherwise it is [`Contents::Graph`].
pub fn read_rdf(path: impl AsRef<Path>) -> Result<Contents, DataError> {
    let path = path.as_ref();
    if !path.is_dir() {
        ensure!(is_n_triples(path), blame(path), "the name of an N-Triples file ends in .nt or .nt.gz");
        return GraphReader::new().with_edges(path).read().map(Contents::Graph);
    }
    Folder::read(path, read)
}

pub fn read(folder: &Folder) -> Result<Contents, DataError> {
    let graph = GraphReader::new()
        .with_edges(folder.require("*.nt", |name| name.ends_with(".nt"))?)
        .read_into(&Memory, folder.notes)?;
    let (mut classes, mut splits) = (vec![String::new(); graph.num_nodes()], Vec::new());
    for (split, stems) in Split::ALL.into_iter().zip(SPLIT_FILES) {
        let Some(path) = folder.find(|name| table_stem(name).is_some_and(|stem| stems.contains(&stem)))? else {
            continue;
        };
        let is_label = |name: &str| name.starts_with("label");
        let options = TableOptions::default();
        let is_header = |names: &[String], _: &[String]| names.iter().any(|name| is_label(name));
        let expected = Expected { is_of_edges: false, has_header: false, is_header: &is_header, is_id: &|_| false };
        let table = Table::open(&Input::in_memory(path)?, Memory.part_bytes(), &options, &expected, folder.notes)?;
        let label = (0..table.width())
            .find(|&column| is_label(&table.plain_name(column)))
            .ok_or_else(|| blame(path)("no column's name starts with `label`".into()))?;
        let known = |&column: &usize| table.sample(column).filter(|id| graph.nodes().position(id).is_some()).count();
        let id = (0..table.width()).filter(|&column| column != label).max_by_key(known).unwrap_or(0);
        let mut nodes = Vec::new();
        table.note(id, format_args!("the {split} nodes"));
        table.note(label, "their classes");
        table.scan(|line, cells| {
            let blame = blame_line(path, line);
            let node = graph
                .nodes()
                .position(&cells[id])
                .ok_or_else(|| blame(format!("{} is not in the graph", quoted(&cells[id]))))?;
            ensure!(classes[node].is_empty(), blame, "{} is labelled twice", quoted(&cells[id]));
            classes[node] = cells[label].to_string();
            nodes.push(node);
            Ok(())
        })?;
        splits.push((split, nodes));
    }
    if splits.is_empty() {
        return Ok(Contents::Graph(graph));
    }
    let labels = Labels::from_field(&Field::categories(classes.iter().map(String::as_str))?, LabelKind::Classes)?;
    let dataset = splits
        .into_iter()
        .try_fold(NodeDataset::new(graph, labels)?, |dataset, (split, nodes)| dataset.with_split(split, nodes));
    dataset.map(Contents::Nodes).map_err(|error| error.within(&folder.path))
}
