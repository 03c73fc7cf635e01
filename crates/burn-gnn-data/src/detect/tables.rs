//! Detects which tables in a folder are edge lists, and which are node tables.

use std::path::Path;

use crate::{
    DataError, EdgeFile, GraphReader, NodeFile, Split,
    error::ensure,
    file::{self, blame},
    read::{Folder, Heading, table_stem, triples},
};

const OF_EDGES: [&str; 3] = ["edges", "edgelist", "edge_list"];
const OF_NODES: [&str; 6] = ["nodes", "target", "labels", "label", "features", "feature"];

/// A reader of the folder's tables, if it has an edge list. `given` are node files that the user adds.
pub(super) fn find(folder: &Folder, stated: &EdgeFile, given: &[NodeFile]) -> Result<Option<GraphReader>, DataError> {
    let ends_in = |name: &str, endings: &[&str]| {
        table_stem(name).is_some_and(|stem| endings.iter().any(|end| stem.ends_with(end)))
    };
    let tables = folder.entries.iter().filter(|(name, _)| table_stem(name).is_some());
    let headings = Vec::from_iter(tables.map(|(_, path)| (path, stated.at(path).heading())));
    let with_heading =
        |wanted: Heading| headings.iter().filter(move |(_, own)| *own == wanted).map(|(path, _)| path.as_path());

    let mut edges = Vec::from_iter(with_heading(Heading::Neo4jEdges));
    if edges.is_empty() {
        // KONECT's edge list is `out.<name>`.
        let is_edges =
            |name: &str| ends_in(name, &OF_EDGES) || (name.starts_with("out.") && table_stem(name).is_none());
        edges.extend(folder.find(is_edges)?);
    }
    let Some(&first) = edges.first() else {
        return Ok(None);
    };
    let mut reader = edges.iter().fold(GraphReader::new(), |reader, path| reader.with_edges(stated.at(path)));
    let is_given = |path: &Path| given.iter().any(|file| file.path.canonicalize().ok() == path.canonicalize().ok());
    for (name, path) in folder.entries.iter().filter(|(_, path)| !edges.contains(&path.as_path())) {
        let mut file = NodeFile::new(path);
        file.options.dialect = stated.options.dialect.clone();
        if is_given(path) {
            folder.notes.add(path, "a node table, as was stated");
        } else if let Some(split) = Split::ALL.into_iter().find(|&split| triples::is_split(name, split)) {
            ensure!(
                with_heading(Heading::Nodes).any(|own| own == path),
                blame(&folder.path),
                "{name} may hold labelled nodes of {}, or links; \
                 name its column of node ids `id`, or keep only one of the two files here",
                file::name(first)
            );
            file.split = Some(["train", "valid", "test"][split as usize]);
            reader = reader.with_nodes(file.with_absent_nodes(true));
        } else if ends_in(name, &OF_NODES)
            || name.ends_with(".json")
            || with_heading(Heading::Neo4jNodes).any(|own| own == path)
        {
            reader = reader.with_nodes(file);
        }
    }
    Ok(Some(reader))
}
