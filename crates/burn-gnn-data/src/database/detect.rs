//! Proposes a schema for a folder of tables. `docs/tables.md` lists the rules in the same order.

use super::{
    Schema, TableSchema,
    keys::{Keys, is_named_after, is_named_time, is_null},
    units::UNIX_SECONDS,
};
use crate::{
    DataError,
    file::{Amount, is_date, is_missing_number, parse_number, parse_time},
    read::{Table, ends_in_word_id, plain_name},
};

const SAMPLE_ROWS: usize = 100_000;
/// A column with at most this many distinct values may be categorical, however few rows it has.
const FEW: usize = 20;

/// What the first rows of a table say about its columns.
pub(super) struct Profile {
    name: String,
    columns: Vec<Column>,
    has_short_rows: bool,
}

struct Column {
    name: String,
    content: Content,
    /// The number of rows that have a value, and the number of distinct values.
    known: usize,
    distinct: usize,
    /// Whether every row has a value of its own.
    is_unique: bool,
    /// Each row's number or time, or NaN if it has none.
    values: Vec<f64>,
}

#[derive(PartialEq)]
enum Content {
    Empty,
    Numbers,
    Dates,
    Text,
}

impl Profile {
    pub fn of(name: &str, table: &Table) -> Result<Self, DataError> {
        let named = (0..table.width()).filter(|&column| !table.is_unnamed(column));
        let (mut columns, mut rows) = (Vec::from_iter(named.map(|column| Keys::new(table, column))), 0);
        table.scan_while(&mut |_, cells| {
            columns.iter_mut().for_each(|column| _ = column.push(cells));
            rows += 1;
            Ok(rows < SAMPLE_ROWS)
        })?;
        Ok(Self {
            name: name.into(),
            columns: columns.iter().map(|cells| Column::of(table, cells)).collect(),
            has_short_rows: table.options.has_short_rows,
        })
    }

    /// A unique column that is named `id` or after the table. Otherwise the first column, if it is unique and either
    /// has a name that ends in "id" or occurs in another table.
    fn key<'a>(&'a self, all: &[Self]) -> Option<&'a Column> {
        let is_own = |column: &&Column| plain_name(&column.name) == "id" || is_named_after(&column.name, &self.name);
        let is_shared = |column: &Column| {
            let mut of_others = all.iter().filter(|other| other.name != self.name).flat_map(|other| &other.columns);
            column.content != Content::Dates
                && of_others.any(|other| plain_name(&other.name) == plain_name(&column.name))
        };
        let named = self.columns.iter().filter(|column| column.is_unique).find(is_own);
        named.or(self
            .columns
            .first()
            .filter(|first| first.is_unique && (first.is_id() || is_shared(first))))
    }

    /// The most complete column of dates, and among those the latest, since a row is known only once all its dates have
    /// passed. Otherwise a column of numbers with a name such as `timestamp`.
    fn time(&self) -> Option<&Column> {
        let dates = self.columns.iter().filter(|column| column.content == Content::Dates);
        let latest = dates.max_by(|a, b| a.known.cmp(&b.known).then(a.mean().total_cmp(&b.mean())));
        let named = || self.columns.iter().find(|column| column.is_timestamp());
        let is_birth =
            |column: &Column| ["dob", "birth", "born"].iter().any(|word| plain_name(&column.name).contains(word));
        latest.filter(|column| !is_birth(column)).or_else(named)
    }
}

impl Column {
    fn of(table: &Table, cells: &Keys) -> Self {
        let number = |cell: &str| parse_number(Amount::of(cell).digits);
        let is_known = |cell: &&str| !is_null(cell, table.options);
        let distinct = || cells.distinct.iter().map(|cell| &**cell).filter(is_known);
        let present = || distinct().filter(|cell| !is_missing_number(cell));
        // A date in a form that cannot be read still counts, so that reading it gives an error, and the table does not
        // silently lose its times. A time of day, or a duration such as 1:26.5, is text.
        let is_calendar_date =
            |cell: &str| is_date(cell) && cell.split(' ').next().is_some_and(|day| !day.contains(':'));
        let content = if present().next().is_none() {
            Content::Empty
        } else if table.is_of_times(cells.column) {
            Content::Dates
        } else if !table.is_text(cells.column) && present().all(|cell| number(cell).is_some()) {
            Content::Numbers
        } else if 2 * present().filter(|cell| parse_time(cell).is_some() || is_calendar_date(cell)).count()
            > present().count()
        {
            Content::Dates
        } else {
            Content::Text
        };
        let known = cells.values().filter(is_known).count();
        Self {
            name: table.name(cells.column).into(),
            content,
            known,
            distinct: distinct().count(),
            is_unique: cells.is_unique() && cells.values().all(|cell| !cell.is_empty()),
            values: cells
                .values()
                .map(|cell| parse_time(cell).or_else(|| number(cell)).unwrap_or(f64::NAN))
                .collect(),
        }
    }

    fn is_id(&self) -> bool {
        plain_name(&self.name) == "id" || ends_in_word_id(&self.name)
    }

    /// Whether these are numbers with a name such as `time`, or Unix times with a name such as `order_time`.
    fn is_timestamp(&self) -> bool {
        let has_ending = ["time", "timestamp", "date", "edat"]
            .iter()
            .any(|end| plain_name(&self.name).ends_with(end));
        self.content == Content::Numbers
            && (is_named_time(&self.name) || (has_ending && self.mean() >= UNIX_SECONDS.start))
    }

    fn mean(&self) -> f64 {
        self.values.iter().filter(|value| !value.is_nan()).sum::<f64>() / self.known.max(1) as f64
    }

    /// Whether the mean magnitude is more than twice the median one, as it is for counts and amounts of money.
    fn is_heavy_tailed(&self) -> bool {
        let mut sizes = Vec::from_iter(self.values.iter().filter(|value| !value.is_nan()).map(|value| value.abs()));
        sizes.sort_unstable_by(f64::total_cmp);
        self.distinct > FEW && sizes.iter().sum::<f64>() > 2.0 * sizes[sizes.len() / 2] * sizes.len() as f64
    }

    /// The list of the schema that the column belongs in, if it is neither a key nor the time.
    fn kind<'a>(&self, time: Option<&Self>, table: &'a mut TableSchema) -> &'a mut Vec<String> {
        let is_later = |time: &Self| self.values.iter().zip(&time.values).any(|(own, of_row)| own > of_row);
        let is_identifier = self.distinct > FEW && 2 * self.distinct > self.known;
        match self.content {
            Content::Empty => &mut table.ignore,
            // A date after the row's time, such as that of a delivery, was not yet known at that time.
            Content::Dates if time.is_some_and(is_later) => &mut table.ignore,
            Content::Dates => &mut table.dates,
            Content::Numbers if !self.is_id() && self.is_heavy_tailed() => &mut table.heavy_tailed,
            Content::Numbers if !self.is_id() => &mut table.numbers,
            _ if is_identifier => &mut table.ignore,
            _ => &mut table.categories,
        }
    }
}

pub(super) fn schema(profiles: &[Profile]) -> Schema {
    let keys = Vec::from_iter(profiles.iter().filter_map(|table| Some((table, table.key(profiles)?))));
    let mut schema = Schema::default();
    for profile in profiles {
        let (key, time) = (profile.key(profiles), profile.time());
        let mut table = TableSchema {
            key: key.map(|column| column.name.clone()),
            time: time.map(|column| column.name.clone()),
            short_rows: profile.has_short_rows,
            ..TableSchema::default()
        };
        for column in &profile.columns {
            let name = column.name.clone();
            let is_key = table.key.as_ref() == Some(&name);
            match target_of(column, &keys).filter(|&target| !is_key || target != profile.name) {
                Some(target) => _ = table.foreign_keys.insert(name, target.into()),
                None if is_key || table.time.as_ref() == Some(&name) => {}
                None => column.kind(time, &mut table).push(name),
            }
        }
        schema.tables.insert(profile.name.clone(), table);
    }
    inherit_times(&mut schema, profiles);
    schema
}

/// The table that a column points to: the one that it is named after, else the one whose key has its name, else the one
/// that the end of its name is named after, as in `home_team_id`.
fn target_of<'a>(column: &Column, keys: &[(&'a Profile, &Column)]) -> Option<&'a str> {
    let (name, plain) = (&column.name, plain_name(&column.name));
    let word_starts = name.char_indices().filter(|(_, letter)| !letter.is_lowercase());
    let ends_like =
        |table: &str| column.is_id() && word_starts.clone().any(|(at, _)| is_named_after(&name[at..], table));
    // A column `circuit` may hold names where the key of `circuits` holds numbers.
    let candidates = || keys.iter().filter(|(_, key)| column.is_id() || key.content == column.content);
    let found = (candidates().find(|(table, _)| is_named_after(name, &table.name)))
        .or_else(|| candidates().find(|(_, key)| plain != "id" && plain_name(&key.name) == plain))
        .or_else(|| candidates().find(|(table, _)| ends_like(&table.name)));
    found.map(|(table, _)| &*table.name)
}

/// Gives each table without a time the times of the table that it points to whose rows are latest on average.
fn inherit_times(schema: &mut Schema, profiles: &[Profile]) {
    let of_columns = profiles.iter().filter_map(|table| Some((table.name.clone(), table.time()?.mean())));
    let mut mean_times = foldhash::HashMap::from_iter(of_columns);
    for _ in profiles {
        for (name, table) in schema.tables.iter_mut().filter(|(_, table)| !table.has_time()) {
            let timed = table
                .foreign_keys
                .iter()
                .filter_map(|(column, target)| Some((column, *mean_times.get(target)?)));
            if let Some((column, mean)) = timed.max_by(|a, b| a.1.total_cmp(&b.1)) {
                table.time_from = Some(column.clone());
                mean_times.insert(name.clone(), mean);
            }
        }
    }
}
