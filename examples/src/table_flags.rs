//! What a user can state about a table that leaves it open.

use std::path::Path;

use burn_gnn::data::{DecimalMark, EdgeFile, NodeFile};

/// Flags for tables that are ambiguous. Columns are named, or numbered from 1.
#[derive(Debug, Default, PartialEq, clap::Args)]
#[command(next_help_heading = "For tables that are ambiguous")]
pub struct TableFlags {
    /// Whether the tables have a header
    #[arg(long, value_name = "true|false")]
    header: Option<bool>,
    /// The delimiter
    #[arg(long, value_name = "CHARACTER")]
    delimiter: Option<char>,
    /// The decimal mark
    #[arg(long, value_name = "MARK", value_parser = [".", ","])]
    decimal: Option<String>,
    /// The column of each edge's source
    #[arg(long, value_name = "COLUMN", requires = "target")]
    source: Option<String>,
    /// The column of each edge's target
    #[arg(long, value_name = "COLUMN", requires = "source")]
    target: Option<String>,
    /// The column of each edge's weight
    #[arg(long, value_name = "COLUMN")]
    weight: Option<String>,
    /// The column of each edge's relation
    #[arg(long, value_name = "COLUMN")]
    relation: Option<String>,
    /// The column of each edge's time
    #[arg(long, value_name = "COLUMN")]
    time: Option<String>,
    /// Columns of the edge list to leave unread
    #[arg(long, value_name = "COLUMNS", value_delimiter = ',')]
    ignore_on_edges: Vec<String>,
    /// Columns to leave unread in each table of --nodes
    #[arg(
        long,
        value_name = "COLUMNS",
        value_delimiter = ',',
        requires = "nodes"
    )]
    ignore: Vec<String>,
}

impl TableFlags {
    /// An edge list, as the flags describe it.
    pub fn edge_file(&self, path: &Path) -> EdgeFile {
        let file = self.header.into_iter().fold(
            EdgeFile::new(path).without(&self.ignore_on_edges),
            EdgeFile::with_header,
        );
        let file = self
            .delimiter
            .into_iter()
            .fold(file, EdgeFile::with_delimiter);
        let file = self
            .decimal_mark()
            .into_iter()
            .fold(file, EdgeFile::with_decimal_mark);
        let file = self
            .source
            .iter()
            .zip(&self.target)
            .fold(file, |file, (source, target)| {
                file.with_ends(source, target)
            });
        let file = self.weight.iter().fold(file, EdgeFile::with_weights);
        self.time.iter().fold(
            self.relation.iter().fold(file, EdgeFile::with_relations),
            EdgeFile::with_times,
        )
    }

    /// A node table, as the flags describe it.
    pub fn node_file(&self, path: &Path) -> NodeFile {
        self.feature_file(path).without(&self.ignore)
    }

    /// The same for a file of further features, all of whose columns are read.
    pub fn feature_file(&self, path: &Path) -> NodeFile {
        let file = self
            .header
            .into_iter()
            .fold(NodeFile::new(path), NodeFile::with_header);
        self.decimal_mark().into_iter().fold(
            self.delimiter
                .into_iter()
                .fold(file, NodeFile::with_delimiter),
            NodeFile::with_decimal_mark,
        )
    }

    fn decimal_mark(&self) -> Option<DecimalMark> {
        self.decimal.as_deref().map(|mark| {
            if mark == "," {
                DecimalMark::Comma
            } else {
                DecimalMark::Point
            }
        })
    }
}
