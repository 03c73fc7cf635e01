//! What a user states about a database. These types are the format of a schema file, and are saved with a model.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::{
    DataError,
    error::{ensure, listed, quoted},
};

/// The keys, the times and the kinds of the columns of a database's tables.
///
/// [`DatabaseReader::detect_schema`](crate::DatabaseReader::detect_schema) proposes one. The `burn-gnn` command reads
/// and writes it as TOML, with the names of these fields.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct Schema {
    /// Whether a label also sees the rows that have exactly its own time. By default it sees only earlier rows.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub includes_own_time: bool,
    /// The tables. Each has the name of its file, without the extension.
    pub tables: BTreeMap<String, TableSchema>,
}

/// The part of a [`Schema`] that describes one table. A column that it does not mention is left out, with a warning.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct TableSchema {
    /// The primary key. A table needs one if foreign keys or labels point to it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub key: Option<String>,
    /// For each column of foreign keys, the table that it points to. A missing value gives no edge.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub foreign_keys: BTreeMap<String, String>,
    /// The column with the time at which each row became known, as ISO 8601 dates or as numbers.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub time: Option<String>,
    /// A column of foreign keys. Each row takes its time from the row that it points to.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub time_from: Option<String>,
    /// A number that is added to each row's time. For dates it is in seconds.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub time_offset: Option<f64>,
    /// States that all rows are known from the start, although they point to rows that have times.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub timeless: bool,
    /// States that a row may have fewer cells than the header, because its last values are missing.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub short_rows: bool,
    /// Columns of numbers, which are standardised.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub numbers: Vec<String>,
    /// Columns of numbers that [span orders of magnitude](crate::Input::heavy_tailed).
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub heavy_tailed: Vec<String>,
    /// Columns of categories, each of which gets an embedding.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub categories: Vec<String>,
    /// Columns of [dates](crate::Input::date). The column of the rows' times may be one of them.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub dates: Vec<String>,
    /// Columns that are left out.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub ignore: Vec<String>,
}

impl TableSchema {
    /// The columns that a model takes as inputs.
    pub(super) fn inputs(&self) -> impl Iterator<Item = &String> {
        [&self.numbers, &self.heavy_tailed, &self.categories, &self.dates].into_iter().flatten()
    }

    pub(super) fn has_time(&self) -> bool {
        self.time.is_some() || self.time_from.is_some()
    }

    /// The table that the rows take their times from.
    pub(super) fn time_source(&self) -> Option<&String> {
        self.foreign_keys.get(self.time_from.as_ref()?)
    }
}

impl Schema {
    /// Checks everything that does not depend on the files.
    pub(super) fn check(&self) -> Result<(), DataError> {
        ensure!(!self.tables.is_empty(), DataError::Invalid, "the schema has no tables");
        for (name, table) in &self.tables {
            let checked = self.check_keys(table).and_then(|()| self.check_time(table));
            checked.map_err(|cause| DataError::Invalid(format!("in the schema's table {}, {cause}", quoted(name))))?;
        }
        Ok(())
    }

    fn check_keys(&self, table: &TableSchema) -> Result<(), String> {
        for (column, target) in &table.foreign_keys {
            let pointing = format!("the foreign key {} points to {}", quoted(column), quoted(target));
            let Some(target) = self.tables.get(target) else {
                return Err(format!("{pointing}, but the tables are {}", listed(self.tables.keys())));
            };
            ensure!(target.key.is_some(), String::from, "{pointing}, which has no `key`");
        }
        Ok(())
    }

    fn check_time(&self, table: &TableSchema) -> Result<(), String> {
        let stated = [table.time.is_some(), table.time_from.is_some(), table.timeless];
        let count = stated.into_iter().filter(|&is_stated| is_stated).count();
        ensure!(count < 2, String::from, "give only one of `time`, `time_from` and `timeless`");
        ensure!(
            table.time_offset.is_none_or(|offset| offset.is_finite() && table.has_time()),
            String::from,
            "`time_offset` must be finite, and needs `time` or `time_from`"
        );
        let timed = table.foreign_keys.iter().find(|(_, target)| self.tables[*target].has_time());
        if let (0, Some((column, target))) = (count, timed) {
            return Err(format!(
                "the rows have no time, but point to rows of {} that do, so a model could see the future. Give `time` \
                 or `time_from = {}`, or `timeless = true` if all rows are known from the start",
                quoted(target),
                quoted(column)
            ));
        }
        let Some(column) = &table.time_from else {
            return Ok(());
        };
        let known = || listed(table.foreign_keys.keys());
        ensure!(
            table.time_source().is_some(),
            String::from,
            "`time_from` must be one of the foreign keys: {}",
            known()
        );
        // A chain that is longer than the number of tables is a circle.
        let chain = std::iter::successors(Some(table), |table| self.tables.get(table.time_source()?));
        ensure!(
            chain.take(self.tables.len()).any(|table| table.time.is_some()),
            String::from,
            "`time_from = {}` leads to no table that has a `time`",
            quoted(column)
        );
        Ok(())
    }
}
