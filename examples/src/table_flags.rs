//! What a user can state about files that leave it open: a flag for each option of the readers.

use std::path::Path;

use burn_gnn::data::{DataReader, DecimalMark, EdgeFile, NodeFile, Role};

/// Flags for how tables are written, and for edge lists. Columns are named, or numbered from 1.
#[derive(Debug, clap::Args)]
#[command(next_help_heading = "For files that are ambiguous")]
pub struct TableFlags {
    /// Whether the tables have a header
    #[arg(long, value_name = "true|false")]
    header: Option<bool>,
    /// Whether lines that start with #, % or // are comments
    #[arg(long, value_name = "true|false")]
    comments: Option<bool>,
    /// The delimiter
    #[arg(long, value_name = "CHARACTER")]
    delimiter: Option<char>,
    /// The decimal mark
    #[arg(long, value_name = "MARK", value_parser = [".", ","])]
    decimal: Option<String>,
    /// What means missing, beside an empty cell. An edge with a missing end is then skipped
    #[arg(long, value_name = "WORDS", value_delimiter = ',', allow_hyphen_values = true)]
    missing: Option<Vec<String>>,
    /// The column of each edge's source
    #[arg(long, value_name = "COLUMN", requires = "target")]
    source: Option<String>,
    /// The column of each edge's target
    #[arg(long, value_name = "COLUMN", requires = "source")]
    target: Option<String>,
    /// The types of the sources and of the targets, each with its own ids, or one type for both
    #[arg(long, value_name = "SOURCE,TARGET", value_parser = parse_types)]
    node_types: Option<[String; 2]>,
    /// The column of each edge's weight
    #[arg(long, value_name = "COLUMN")]
    weight: Option<String>,
    /// The column of each edge's relation
    #[arg(long, value_name = "COLUMN")]
    relation: Option<String>,
    /// The column of each edge's time
    #[arg(long, value_name = "COLUMN")]
    time: Option<String>,
    /// Columns of the edge list that are categories, or ids exactly as they are written
    #[arg(long, value_name = "COLUMNS", value_delimiter = ',')]
    categories_on_edges: Vec<String>,
    /// Columns of the edge list to leave unread
    #[arg(long, value_name = "COLUMNS", value_delimiter = ',')]
    ignore_on_edges: Vec<String>,
    /// Which of an archive's splits to take, from 0
    #[arg(long, value_name = "N")]
    split_number: Option<usize>,
}

/// Flags for the files of `--nodes`.
#[derive(Debug, clap::Args)]
#[command(next_help_heading = "For files that are ambiguous")]
pub struct NodeFlags {
    /// Columns to leave unread in each table of --nodes
    #[arg(long, value_name = "COLUMNS", value_delimiter = ',', requires = "nodes")]
    ignore: Vec<String>,
    /// The column of each node's weight in the loss
    #[arg(long, value_name = "COLUMN", requires = "nodes")]
    node_weight: Option<String>,
    /// The column of each node's time
    #[arg(long, value_name = "COLUMN", requires = "nodes")]
    node_time: Option<String>,
    /// Accept nodes that have edges but no row, as nodes with nothing known
    #[arg(long, requires = "nodes")]
    absent_nodes: bool,
    /// What the lists of a JSON file are
    #[arg(long, value_parser = ["features", "codes"], requires = "nodes")]
    lists: Option<String>,
}

fn parse_types(text: &str) -> Result<[String; 2], String> {
    let (source, target) = text.split_once(',').unwrap_or((text, text));
    let types = [source, target].map(|name| name.trim().to_string());
    let is_valid = types.iter().all(|name| !name.is_empty() && !name.contains(','));
    is_valid.then_some(types).ok_or("expected two names, as in user,item, or one".into())
}

/// Calls a builder's method if there is a value for it.
fn stating<File, T>(file: File, value: Option<T>, state: impl FnOnce(File, T) -> File) -> File {
    match value {
        Some(value) => state(file, value),
        None => file,
    }
}

/// Edge lists and node tables have these methods without a trait in common.
macro_rules! in_dialect {
    ($kind:ident, $path:expr, $flags:expr) => {{
        let mark = |mark| {
            if mark == "," { DecimalMark::Comma } else { DecimalMark::Point }
        };
        let file = stating($kind::new($path), $flags.header, $kind::with_header);
        let file = stating(file, $flags.comments, $kind::with_comments);
        let file = stating(file, $flags.delimiter, $kind::with_delimiter);
        let file = stating(file, $flags.decimal.as_deref().map(mark), $kind::with_decimal_mark);
        stating(file, $flags.missing.clone(), $kind::with_missing)
    }};
}

impl TableFlags {
    /// A reader of a file or a folder, as the flags describe it.
    pub fn reader(&self, path: &Path) -> DataReader {
        let file = in_dialect!(EdgeFile, path, self)
            .without(&self.ignore_on_edges)
            .with_categories(&self.categories_on_edges);
        let file = stating(file, self.source.clone().zip(self.target.clone()), |file, (source, target)| {
            file.with_ends(source, target)
        });
        let file = stating(file, self.node_types.as_ref(), |file, [source, target]| {
            file.of_relation((&**source, "edge", &**target))
        });
        let file = stating(file, self.weight.clone(), EdgeFile::with_weights);
        let file = stating(file, self.relation.clone(), EdgeFile::with_relations);
        let file = stating(file, self.time.clone(), EdgeFile::with_times);
        stating(DataReader::new(file), self.split_number, DataReader::with_split_number)
    }
}

impl NodeFlags {
    /// A node table, as the flags describe it.
    pub fn node_file(&self, path: &Path, id: Option<&String>, tables: &TableFlags) -> NodeFile {
        let file = stating(self.feature_file(path, tables).without(&self.ignore), id, NodeFile::with_id);
        let file = stating(file, self.node_weight.clone(), NodeFile::with_weights);
        stating(file, self.node_time.clone(), NodeFile::with_times)
    }

    /// A file of further features, all of whose columns are read.
    pub fn feature_file(&self, path: &Path, tables: &TableFlags) -> NodeFile {
        let role = |lists| {
            if lists == "codes" { Role::Codes } else { Role::Features }
        };
        let file = in_dialect!(NodeFile, path, tables).with_absent_nodes(self.absent_nodes);
        stating(file, self.lists.as_deref().map(role), NodeFile::with_lists)
    }
}
