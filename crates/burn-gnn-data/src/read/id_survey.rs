//! Which column of a node table holds the ids. Every row counts, since a file may begin with nodes that have no edges.

use std::{borrow::Cow, hash::BuildHasher};

use foldhash::{HashMap, quality::FixedState};

use super::{
    file::blame,
    interner::Interner,
    text::{Table, is_number, plain_name},
};
use crate::{
    DataError,
    error::{ensure, listed},
};

pub(super) const ID_NAMES: [&str; 9] = [
    "id", "node", "nodeid", "name", "nodename", "vertex", "key", "entity", "user",
];

pub(super) struct IdSurvey<'a> {
    /// The ids of the edges.
    interner: &'a Interner,
    columns: Vec<Candidate>,
    rows: usize,
}

#[derive(Default, Clone)]
struct Candidate {
    /// A bit for each node that it names, in words of 64. Most columns name few.
    nodes: HashMap<u32, u64>,
    known_cells: usize,
    /// Tells columns that are copies of each other.
    digest: u64,
    first: String,
    repeats_first: bool,
}

impl Candidate {
    fn known_nodes(&self) -> usize {
        let counts = self.nodes.values().map(|word| word.count_ones() as usize);
        counts.sum()
    }
}

impl<'a> IdSurvey<'a> {
    /// Of the first `columns` columns. With none, it only counts the rows.
    pub fn new(columns: usize, interner: &'a Interner) -> Self {
        Self {
            interner,
            columns: vec![Candidate::default(); columns],
            rows: 0,
        }
    }

    pub fn add(&mut self, cells: &[Cow<str>]) {
        for (column, cell) in self.columns.iter_mut().zip(cells) {
            if let Some(node) = self.interner.find(cell) {
                *column.nodes.entry(node / 64).or_default() |= 1 << (node % 64);
                column.known_cells += 1;
            }
            column.digest = FixedState::default().hash_one((column.digest, cell));
            match self.rows {
                0 => column.first = cell.to_string(),
                _ => column.repeats_first |= column.first == *cell,
            }
        }
        self.rows += 1;
    }

    pub fn is_empty(&self) -> bool {
        self.rows == 0
    }

    /// The column with the most ids of the edges. One that is named like an id goes before one that
    /// merely counts the rows.
    pub fn likeliest(&self, table: &Table) -> Result<usize, DataError> {
        let columns = &self.columns;
        let known: Vec<usize> = columns.iter().map(Candidate::known_nodes).collect();
        let most = known.iter().copied().max().unwrap_or(0);
        let rank = |column: usize| {
            let name = plain_name(&table.name(column));
            let is_named = ID_NAMES.contains(&name.as_str())
                || name.ends_with("id")
                || (!table.has_header() && column == 0);
            (
                is_named && 2 * known[column] >= most,
                known[column],
                !name.is_empty(),
            )
        };
        let best = (0..columns.len()).map(rank).max().unwrap_or_default();
        let tied: Vec<usize> = (0..columns.len())
            .filter(|&column| rank(column) == best)
            .collect();
        let is_same = |&other: &usize| columns[other].digest == columns[tied[0]].digest;
        ensure!(
            most == 0 || !best.0 || tied.iter().all(is_same),
            blame(&table.path),
            "any of the columns {} could hold the ids; state which does",
            listed(tied.iter().map(|&column| table.name(column)))
        );
        Ok(tied[0])
    }

    /// Whether the first row is of words that come nowhere else, above rows that are mostly of known nodes.
    pub fn first_row_stands_apart(&self, id: usize) -> bool {
        let is_lone_word = |column: &Candidate| !is_number(&column.first) && !column.repeats_first;
        let ids = &self.columns[id];
        self.interner.find(&ids.first).is_none()
            && 2 * ids.known_cells > self.rows
            && self.columns.iter().all(is_lone_word)
    }
}
