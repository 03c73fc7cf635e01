//! Columns of primary and foreign keys, and the names that such columns usually have.

use std::borrow::Cow;

use foldhash::fast::RandomState;
use indexmap::IndexSet;

use crate::{
    file::is_missing,
    read::{Spelling, Table, check_id, plain_name},
};

/// The values of one column, each stored once.
pub(super) struct Keys {
    pub column: usize,
    spelling: Spelling,
    pub distinct: IndexSet<Box<str>, RandomState>,
    /// For each row, the index of its value in `distinct`.
    pub rows: Vec<u32>,
}

impl Keys {
    pub fn new(table: &Table, column: usize) -> Self {
        Self { column, spelling: Spelling::of(table, column), distinct: IndexSet::default(), rows: Vec::new() }
    }

    /// Adds a row, and returns its key if no earlier row has it.
    pub fn push(&mut self, cells: &[Cow<str>]) -> Option<&str> {
        let key = self.spelling.id(&cells[self.column]);
        let known = self.distinct.get_index_of(&*key);
        let at = known.unwrap_or_else(|| self.distinct.insert_full(key.into()).0);
        self.rows.push(at as u32);
        known.is_none().then(|| &*self.distinct[at])
    }

    /// Adds a row of a foreign key, which may be missing.
    pub fn push_foreign(&mut self, cells: &[Cow<str>]) -> Result<(), String> {
        self.push(cells).filter(|key| !key.is_empty()).map_or(Ok(()), check_id)
    }

    pub fn is_unique(&self) -> bool {
        self.distinct.len() == self.rows.len()
    }

    /// The value of each row.
    pub fn values(&self) -> impl Iterator<Item = &str> {
        self.rows.iter().map(|&at| &*self.distinct[at as usize])
    }
}

/// Whether a key is a missing value, under the words that the user stated or else the usual ones.
pub(super) fn is_null(key: &str, stated: &crate::read::TableOptions) -> bool {
    stated.is_missing(key).unwrap_or_else(|| is_missing(key))
}

/// Whether a column is named after a table, as `customer_id`, `customerId` and `customer` are after `customers`.
pub(super) fn is_named_after(column: &str, table: &str) -> bool {
    let (column, table) = (plain_name(column), plain_name(table));
    let singulars = [
        Some(table.clone()),
        table.strip_suffix('s').map(String::from),
        table.strip_suffix("es").map(String::from),
        table.strip_suffix("ies").map(|stem| format!("{stem}y")),
    ];
    singulars
        .into_iter()
        .flatten()
        .any(|singular| matches!(column.strip_prefix(&singular), Some("" | "id")))
}

/// Whether a column's name is a usual one for the time of a row.
pub(super) fn is_named_time(column: &str) -> bool {
    ["time", "timestamp", "date", "datetime", "ts", "createdat", "created"].contains(&&*plain_name(column))
}
