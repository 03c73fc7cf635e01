//! Flags that override what the readers detect in a file, with one flag for each option of the readers.

use std::path::Path;

use burn_gnn::data::{DataReader, DatabaseReader, DecimalMark, EdgeFile, LabelFile, NodeFile, Role};
use serde::{Deserialize, Serialize};

/// Flags for the layout of tables and for the columns of edge lists. A column is given by its name, or by its number
/// from 1.
#[derive(Debug, clap::Args)]
#[command(next_help_heading = "For files that are ambiguous")]
pub struct TableFlags {
    /// Whether the first row of each table is a header. By default this is detected
    #[arg(long, value_name = "true|false")]
    header: Option<bool>,
    /// Whether lines that start with #, % or // are comments
    #[arg(long, value_name = "true|false")]
    comments: Option<bool>,
    /// The character that separates columns. By default it is detected
    #[arg(long, value_name = "CHARACTER")]
    delimiter: Option<char>,
    /// The decimal mark in numbers. By default it is detected
    #[arg(long, value_name = "MARK", value_parser = [".", ","])]
    decimal: Option<String>,
    /// Columns of the edge list to read as categorical, even if they look like numbers or dates. A column of ids is
    /// then taken exactly as it is written
    #[arg(long, value_name = "COLUMNS", value_delimiter = ',')]
    categories_on_edges: Vec<String>,
    /// Columns of the edge list to skip
    #[arg(long, value_name = "COLUMNS", value_delimiter = ',')]
    ignore_on_edges: Vec<String>,
    /// Which split to use from an archive that has several, numbered from 0
    #[arg(long, value_name = "N")]
    split_number: Option<usize>,
    #[command(flatten)]
    pub meanings: Meanings,
}

/// The flags that say what the cells of a file mean, whatever its text format. They are saved with a model.
#[derive(Debug, Default, clap::Args, Serialize, Deserialize)]
#[command(about = None, long_about = None)]
pub struct Meanings {
    /// The words that mean a missing value, besides an empty cell, in place of NA, null and the like. Edges with a
    /// missing endpoint are then skipped
    #[arg(long, value_name = "WORDS", value_delimiter = ',', allow_hyphen_values = true)]
    missing: Option<Vec<String>>,
    /// The column with each edge's source node, by name or by number from 1
    #[arg(long, value_name = "COLUMN", requires = "target")]
    source: Option<String>,
    /// The column with each edge's target node, by name or by number from 1
    #[arg(long, value_name = "COLUMN", requires = "source")]
    target: Option<String>,
    /// The node types of the sources and of the targets, as in user,item. Each type has its own ids. Give one name if
    /// both have the same type
    #[arg(long, value_name = "SOURCE,TARGET", value_parser = parse_types)]
    node_types: Option<[String; 2]>,
    /// The column with each edge's weight
    #[arg(long, value_name = "COLUMN")]
    weight: Option<String>,
    /// The column with each edge's relation (its edge type)
    #[arg(long, value_name = "COLUMN")]
    relation: Option<String>,
    /// The column with each edge's time, or with each time in --labels
    #[arg(long, value_name = "COLUMN")]
    time: Option<String>,
}

/// Flags for the node tables of `--nodes`.
#[derive(Debug, clap::Args)]
#[command(next_help_heading = "For files that are ambiguous")]
pub struct NodeFlags {
    /// Columns to skip in each table of --nodes
    #[arg(long, value_name = "COLUMNS", value_delimiter = ',', requires = "nodes")]
    ignore: Vec<String>,
    /// The column with each node's weight in the loss
    #[arg(long, value_name = "COLUMN", requires = "nodes")]
    node_weight: Option<String>,
    /// The column with each node's time
    #[arg(long, value_name = "COLUMN", requires = "nodes")]
    node_time: Option<String>,
    /// Accept nodes that occur in the edges but have no row in a node table, and give them missing values
    #[arg(long, requires = "nodes")]
    absent_nodes: bool,
    /// Whether the lists in a JSON file are feature vectors (features) or category indices (codes)
    #[arg(long, value_parser = ["features", "codes"], requires = "nodes")]
    lists: Option<String>,
}

fn parse_types(text: &str) -> Result<[String; 2], String> {
    let (source, target) = text.split_once(',').unwrap_or((text, text));
    let types = [source, target].map(|name| name.trim().to_string());
    let is_valid = types.iter().all(|name| !name.is_empty() && !name.contains(','));
    is_valid.then_some(types).ok_or("expected one node type, or two as in user,item".into())
}

/// Calls a builder's method if there is a value for it.
pub fn stating<File, T>(file: File, value: Option<T>, state: impl FnOnce(File, T) -> File) -> File {
    match value {
        Some(value) => state(file, value),
        None => file,
    }
}

/// Opens a file with the flags for table layout. It is a macro because the readers have these methods without a trait
/// in common.
macro_rules! in_dialect {
    ($kind:ident, $path:expr, $flags:expr) => {{
        let mark = |mark| {
            if mark == "," { DecimalMark::Comma } else { DecimalMark::Point }
        };
        let file = stating($kind::new($path), $flags.header, $kind::with_header);
        let file = stating(file, $flags.comments, $kind::with_comments);
        let file = stating(file, $flags.delimiter, $kind::with_delimiter);
        let file = stating(file, $flags.decimal.as_deref().map(mark), $kind::with_decimal_mark);
        stating(file, $flags.meanings.missing.clone(), $kind::with_missing)
    }};
}

impl Meanings {
    /// Takes each flag that is not given from those that a model was trained with.
    pub fn or(self, saved: Self) -> Self {
        Self {
            missing: self.missing.or(saved.missing),
            source: self.source.or(saved.source),
            target: self.target.or(saved.target),
            node_types: self.node_types.or(saved.node_types),
            weight: self.weight.or(saved.weight),
            relation: self.relation.or(saved.relation),
            time: self.time.or(saved.time),
        }
    }
}

impl TableFlags {
    /// A reader for a file or a folder, configured by the flags.
    pub fn reader(&self, path: &Path) -> DataReader {
        stating(DataReader::new(self.edge_file(path)), self.split_number, DataReader::with_split_number)
    }

    pub fn database_reader(&self, folder: &Path) -> DatabaseReader {
        in_dialect!(DatabaseReader, folder, self)
    }

    pub fn label_file(&self, path: &Path) -> LabelFile {
        stating(in_dialect!(LabelFile, path, self), self.meanings.time.as_ref(), LabelFile::with_times)
    }

    pub fn edge_file(&self, path: &Path) -> EdgeFile {
        let file = in_dialect!(EdgeFile, path, self)
            .without(&self.ignore_on_edges)
            .with_categories(&self.categories_on_edges);
        let file =
            stating(file, self.meanings.source.clone().zip(self.meanings.target.clone()), |file, (source, target)| {
                file.with_ends(source, target)
            });
        let file = stating(file, self.meanings.node_types.as_ref(), |file, [source, target]| {
            file.of_relation((&**source, "edge", &**target))
        });
        let file = stating(file, self.meanings.weight.clone(), EdgeFile::with_weights);
        let file = stating(file, self.meanings.relation.clone(), EdgeFile::with_relations);
        stating(file, self.meanings.time.clone(), EdgeFile::with_times)
    }
}

impl NodeFlags {
    /// A node table, configured by the flags.
    pub fn node_file(&self, path: &Path, id: Option<&String>, tables: &TableFlags) -> NodeFile {
        let file = stating(self.feature_file(path, tables).without(&self.ignore), id, NodeFile::with_id);
        let file = stating(file, self.node_weight.clone(), NodeFile::with_weights);
        stating(file, self.node_time.clone(), NodeFile::with_times)
    }

    /// A file of additional node features, all of whose columns are read.
    pub fn feature_file(&self, path: &Path, tables: &TableFlags) -> NodeFile {
        let role = |lists| {
            if lists == "codes" { Role::Codes } else { Role::Features }
        };
        let file = in_dialect!(NodeFile, path, tables).with_absent_nodes(self.absent_nodes);
        stating(file, self.lists.as_deref().map(role), NodeFile::with_lists)
    }
}
