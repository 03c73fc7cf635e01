//! The LINQS format of Cora and Citeseer.

use std::path::Path;

use super::{EdgeFile, Folder, GraphReader, Memory, NodeFile, Notes};
use crate::{DataError, Field, LabelKind, NodeDataset, Role, error::ensure, limits::dense_values};

/// Reads a citation network in the LINQS format, from a folder with `<name>.content` and `<name>.cites`. The data set
/// has no split.
///
/// Each line of `.cites` lists the cited paper first, and gives an edge from the citing paper to the cited one. A paper
/// that is missing from `.content`, as some are in Citeseer, gets all-zero features and no label.
pub fn read_linqs(path: impl AsRef<Path>) -> Result<NodeDataset, DataError> {
    Folder::read(path.as_ref(), read)
}

pub fn read(folder: &Folder) -> Result<NodeDataset, DataError> {
    let content = folder.require("*.content", |name| name.ends_with(".content"))?;
    let edges = citations(folder.require("*.cites", |name| name.ends_with(".cites"))?);
    folder.notes.add(content, "each paper's id, features and class");
    folder.notes.add(&edges.path, "the edges, from the citing paper in column 2");
    let nodes = NodeFile::new(content).with_header(false).with_id("1").with_absent_nodes(true);
    let assemble = |mut graph: crate::GraphData| {
        let (fields, rows) = (&mut graph.nodes[0].fields, graph.edges[0].topology.num_sources());
        let last = fields.iter().len() + 1;
        ensure!(last > 2, DataError::Invalid, "a row must have an id, features and a class");
        let mut features = vec![0.0; dense_values(rows, last - 2, usize::MAX).map_err(DataError::Invalid)?];
        for column in 2..last {
            let field = fields.remove(Role::Named(column.to_string()));
            let values = field
                .as_ref()
                .and_then(Field::as_numbers)
                .ok_or_else(|| DataError::Invalid(format!("column {column} does not hold numbers")))?;
            for (row, value) in values.iter().enumerate().filter(|(_, value)| !value.is_nan()) {
                features[row * (last - 2) + column - 2] = *value as f32;
            }
        }
        fields.insert(Role::Features, Field::floats(last - 2, features)?)?;
        NodeDataset::from_field(graph, &last.to_string(), LabelKind::Classes)
    };
    assemble(
        GraphReader::new()
            .with_edges(edges)
            .with_nodes(nodes)
            .read_into(&Memory, &Notes::default())?,
    )
    .map_err(|error| error.within(content))
}

/// A `.cites` file, whose lines have the target first.
pub fn citations(path: &Path) -> EdgeFile {
    EdgeFile::new(path).with_header(false).with_ends("2", "1")
}
