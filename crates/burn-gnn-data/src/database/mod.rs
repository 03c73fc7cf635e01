//! Relational databases: tables with keys and times, as a heterogeneous graph with labels at points in time.

mod detect;
mod keys;
mod label_file;
mod label_rows;
mod link;
mod reader;
mod schema;
mod units;

pub use label_file::LabelFile;
pub use label_rows::LabelRows;
pub use reader::DatabaseReader;
pub use schema::{Schema, TableSchema};

use std::path::PathBuf;

use units::TimeScale;

use crate::{DataError, GraphData, Neighbors, Note, TimeBound, error::quoted, file::parse_time, read::Notes};

/// The tables of a relational database as a heterogeneous graph, as in RelBench. It is cheap to clone.
///
/// Each table is a node type, and each of its rows is a node. Each foreign key is a relation with the name of its
/// column, from the row that holds it to the row that it points to, and has a reverse relation `rev_<column>`.
///
/// ```no_run
/// use burn_gnn_data::DatabaseReader;
///
/// let reader = DatabaseReader::new("shop");
/// let database = reader.read(&reader.detect_schema()?)?;
/// let dataset = database.read_labels("churn.csv")?.dataset()?;
/// let neighbors = database.neighbors([8, 4]);
/// # Ok::<(), burn_gnn_data::DataError>(())
/// ```
#[derive(Debug, Clone)]
pub struct Database {
    graph: GraphData,
    schema: Schema,
    /// The file of each table.
    paths: Vec<PathBuf>,
    time_scales: Vec<TimeScale>,
    notes: Vec<Note>,
}

impl Database {
    /// The graph. Each table's columns are its nodes' [inputs](crate::NodeSet::with_inputs), and its keys are their
    /// ids.
    pub fn graph(&self) -> &GraphData {
        &self.graph
    }

    /// How each table and column was interpreted, and what was left unused.
    pub fn notes(&self) -> &[Note] {
        &self.notes
    }

    /// Whether the rows' times are dates, or numbers of the size of seconds since 1970. A model counts ages in the unit
    /// of its training data, so this should be the same for the data that it predicts on.
    pub fn has_unix_times(&self) -> bool {
        self.time_scales.iter().any(TimeScale::is_unix)
    }

    /// The neighbour sampling for [label rows](LabelRows): the row's entity, and then at each hop the latest rows of
    /// each relation from before the label's time. Give a fan-out for each layer of the model.
    pub fn neighbors(&self, fanouts: impl IntoIterator<Item = usize>) -> Neighbors {
        let from_label = [1].into_iter().chain(fanouts);
        Neighbors::new(from_label)
            .with_time_bound(self.time_bound())
            .with_latest(true)
            .with_blocks(true)
    }

    /// Reads a table of `(entity, time, label)` rows. Warnings are printed on standard error.
    pub fn read_labels(&self, file: impl Into<LabelFile>) -> Result<LabelRows, DataError> {
        Notes::aloud(|notes| file.into().read(self, notes))
    }

    /// Creates a row without a label for each entity of a table that exists at one time, to predict them all.
    ///
    /// The time is an ISO 8601 date or a number. The default is just after the latest row of any table.
    pub fn rows_at(&self, table: &str, time: Option<&str>) -> Result<LabelRows, DataError> {
        let parse = |text: &str| {
            let number = || text.parse().ok().filter(|time: &f64| time.is_finite());
            let unreadable =
                || DataError::Invalid(format!("{} is not a date such as 2024-03-01, or a number", quoted(text)));
            parse_time(text).or_else(number).ok_or_else(unreadable)
        };
        let seed_time = time.map_or(Ok(self.graph.present()), parse)?;
        if let Some(text) = time {
            TimeScale::of("the prediction".as_ref(), [text].into_iter(), &[seed_time])
                .check_against(&self.time_scales)?;
        }
        let table = self.graph.node_type(table)?;
        let all = 0..self.graph.nodes[table].count() as u32;
        let entities = Vec::from_iter(all.filter(|&row| self.is_visible(table, row, seed_time)));
        let mut rows = LabelRows::new(self, table, &entities, vec![seed_time; entities.len()])?;
        if let Some(text) = time {
            rows.add_key("time", vec![text.into(); entities.len()]);
        }
        Ok(rows)
    }

    fn time_bound(&self) -> TimeBound {
        if self.schema.includes_own_time { TimeBound::UpTo } else { TimeBound::Before }
    }

    /// Whether a seed with this time sees a row.
    fn is_visible(&self, table: usize, row: u32, time: f64) -> bool {
        self.time_bound().admits(self.graph.node_time(table, row), time)
    }

    fn table_schema(&self, table: usize) -> &TableSchema {
        &self.schema.tables[self.graph.nodes[table].name()]
    }
}
