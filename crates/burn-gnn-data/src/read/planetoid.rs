//! The Planetoid format of Cora, Citeseer and Pubmed.

use std::{
    collections::{BTreeSet, HashSet},
    fs,
    path::{Path, PathBuf},
};

use burn_gnn_graph::{GraphError, Topology};

use super::pickle::{DenseMatrix, Parsed, Pickle, SparseMatrix};
use crate::{
    DataError, Field, GraphData, Labels, NodeDataset, Role, Split,
    error::ensure,
    file,
    limits::{MAX_DENSE_VALUES, dense_values},
};

const PARTS: [&str; 8] = ["allx", "ally", "graph", "test.index", "tx", "ty", "x", "y"];
const VALIDATION_NODES: usize = 500;
/// Lower than for other files, because a parsed pickle is several times its size.
const MAX_FILE_BYTES: u64 = 1 << 28;

/// Reads a data set in Planetoid's format, with its standard split.
///
/// `path` is a folder of `ind.<name>.*` files. If the folder holds several data sets, pass any one file of the data set
/// that you want. The pickles are parsed as plain data, so no code in them runs. As in PyTorch Geometric, self-loops
/// and duplicate edges are dropped. A node without a feature row, of which Citeseer has 15, gets all-zero features and
/// no label.
///
/// # Errors
///
/// Returns an error if a file is missing, damaged or inconsistent with the others. The size of a pickle is limited to
/// 256 MiB, and the features, which are stored densely once read, are limited to 2^30 values.
pub fn read_planetoid(path: impl AsRef<Path>) -> Result<NodeDataset, DataError> {
    let files = Files::find(path.as_ref())?;
    let (known, tested) = (Table::read(&files, "allx", "ally")?, Table::read(&files, "tx", "ty")?);
    let trained = files.unpickle("y", |pickle| DenseMatrix::from_node(pickle.root()))?.dims[0];
    let (edges, greatest_key) = files.unpickle("graph", |pickle| pickle.adjacency_lists())?;

    let ([known_rows, width], num_classes) = (known.features.dims, known.num_classes);
    let ([test_rows, test_width], test_classes) = (tested.features.dims, tested.num_classes);
    ensure!(test_width == width, files.blame("tx"), "it has {test_width} columns, but allx has {width}");
    ensure!(
        test_classes == num_classes,
        files.blame("ty"),
        "it has {test_classes} classes, but ally has {num_classes}"
    );
    ensure!(trained <= known_rows, files.blame("y"), "it has {trained} rows, but ally only {known_rows}");

    // Test ids may skip nodes, but a mistyped one must not add thousands.
    let in_graph = greatest_key.map_or(0, |key| usize::try_from(key).map_or(0, |key| key.saturating_add(1)));
    let limit = (known_rows + 2 * test_rows).max(in_graph).min(MAX_DENSE_VALUES);
    let test_ids = read_test_ids(&files, known_rows..limit)?;
    ensure!(
        test_ids.len() == test_rows,
        files.blame("test.index"),
        "it has {} ids, but tx has {test_rows} rows",
        test_ids.len()
    );
    let nodes = test_ids.iter().max().map_or(known_rows, |last| last + 1);
    dense_values(nodes, width, known.features.entries.len() + tested.features.entries.len())
        .map_err(files.blame("allx"))?;

    let topology = Topology::from_edges(nodes, edges.iter().copied()).map_err(|error| match error {
        GraphError::NodeOutOfRange { edge, .. } => {
            let (source, target) = edges[edge];
            files.blame("graph")(format!("it has the edge {source} -> {target}, but the nodes are 0..{nodes}"))
        }
        other => other.into(),
    })?;
    let (mut features, mut classes) = (vec![0.0; nodes * width], vec![None; nodes]);
    known.place(|row| row, &mut features, &mut classes);
    tested.place(|row| test_ids[row], &mut features, &mut classes);

    let assemble = || {
        let topology = topology.remove_self_loops().0.merge_duplicates().0;
        NodeDataset::new(
            GraphData::new(topology)?.with_node_field(Role::Features, Field::floats(width, features)?)?,
            Labels::classes(num_classes, classes)?,
        )?
        .with_split(Split::Train, 0..trained)?
        .with_split(Split::Valid, trained..known_rows.min(trained + VALIDATION_NODES))?
        .with_split(Split::Test, &test_ids)
    };
    assemble().map_err(|error| DataError::file(path.as_ref(), error))
}

struct Files {
    folder: PathBuf,
    name: String,
}

impl Files {
    fn find(path: &Path) -> Result<Self, DataError> {
        let name_of = |file: &Path| {
            let stem = file.file_name()?.to_str()?.trim_end_matches(".gz").strip_prefix("ind.")?;
            PARTS.iter().find_map(|part| stem.strip_suffix(part)?.strip_suffix('.')).map(String::from)
        };
        let (folder, names): (&Path, BTreeSet<String>) = if path.is_file() {
            (path.parent().unwrap_or(path), name_of(path).into_iter().collect())
        } else {
            let entries = fs::read_dir(path).map_err(DataError::io(path))?;
            (path, entries.flatten().filter_map(|entry| name_of(&entry.path())).collect())
        };
        let cause = match Vec::from_iter(names).as_slice() {
            [name] => {
                return Ok(Self { folder: folder.into(), name: name.clone() });
            }
            [] => "no Planetoid files here; expected a folder with files such as ind.cora.graph".into(),
            several => {
                format!("it holds the data sets {several:?}; give a file of one, such as ind.{}.graph", several[0])
            }
        };
        Err(DataError::file(path, cause))
    }

    fn path(&self, part: &str) -> PathBuf {
        let plain = self.folder.join(format!("ind.{}.{part}", self.name));
        let packed = plain.with_added_extension("gz");
        if !plain.exists() && packed.exists() { packed } else { plain }
    }

    fn blame(&self, part: &str) -> impl FnOnce(String) -> DataError + use<> {
        let path = self.path(part);
        |cause| DataError::file(path, cause)
    }

    fn unpickle<T>(&self, part: &str, extract: impl FnOnce(&Pickle) -> Parsed<T>) -> Result<T, DataError> {
        Pickle::parse(&file::bytes(&self.path(part), MAX_FILE_BYTES)?)
            .and_then(|pickle| extract(&pickle))
            .map_err(self.blame(part))
    }
}

/// Features and classes for some of the nodes.
struct Table {
    features: SparseMatrix,
    classes: Vec<Option<u32>>,
    num_classes: usize,
}

impl Table {
    fn read(files: &Files, x: &str, y: &str) -> Result<Self, DataError> {
        let features = files.unpickle(x, |pickle| SparseMatrix::from_node(pickle.root()))?;
        let one_hot = files.unpickle(y, |pickle| DenseMatrix::from_node(pickle.root()))?;
        let ([rows, num_classes], expected) = (one_hot.dims, features.dims[0]);
        ensure!(rows == expected, files.blame(y), "it has {rows} rows, but {x} has {expected}");
        let mut classes = Vec::with_capacity(rows);
        for (row, values) in one_hot.values.chunks_exact(num_classes).enumerate() {
            let mut marked = (0..).zip(values).filter(|(_, value)| **value != 0.0);
            classes.push(marked.next().map(|(class, _)| class));
            ensure!(marked.next().is_none(), files.blame(y), "row {row} marks several classes");
        }
        Ok(Self { features, classes, num_classes })
    }

    fn place(self, node_of: impl Fn(usize) -> usize, features: &mut [f32], classes: &mut [Option<u32>]) {
        for (row, column, value) in self.features.entries {
            features[node_of(row) * self.features.dims[1] + column] += value as f32;
        }
        for (row, class) in self.classes.into_iter().enumerate() {
            classes[node_of(row)] = class;
        }
    }
}

fn read_test_ids(files: &Files, allowed: std::ops::Range<usize>) -> Result<Vec<usize>, DataError> {
    let text = file::text(&files.path("test.index"))?;
    let (mut ids, mut seen) = (Vec::new(), HashSet::new());
    for (row, line) in text.lines().zip(1..) {
        let blame = |cause| DataError::File { path: files.path("test.index"), line: Some(line), cause };
        for word in row.split_whitespace() {
            let id = word.parse().map_err(|_| blame(format!("expected a node id, found {word:.40?}")))?;
            ensure!(allowed.contains(&id), blame, "node {id} is not in {allowed:?}, which follows the rows of allx");
            ensure!(seen.insert(id), blame, "node {id} is listed twice");
            ids.push(id);
        }
    }
    Ok(ids)
}
