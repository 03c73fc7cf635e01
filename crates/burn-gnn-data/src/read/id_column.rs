//! Detects which column of a node table holds the ids. All rows are scanned, because a file may begin with nodes that
//! have no edges.

use std::hash::BuildHasher;

use foldhash::{HashMap, quality::FixedState};

use super::{
    ids::{Interner, Spelling},
    table::Table,
};
use crate::{
    DataError,
    error::{ensure, listed, setting},
    file::blame,
};

pub(super) const ID_NAMES: [&str; 9] = ["id", "node", "nodeid", "name", "nodename", "vertex", "key", "entity", "user"];

#[derive(Default, Clone)]
struct Candidate {
    /// A sparse bit set of the nodes that occur in this column, in 64-bit words. Most columns contain few node ids.
    nodes: HashMap<u32, u64>,
    known_cells: usize,
    /// A hash of the cells, which detects columns that are copies of each other.
    digest: u64,
}

/// Returns the column that contains the most ids from the edge lists. A column with a name like `id` is preferred, and
/// an index column is the last choice.
pub(super) fn find(table: &Table, interner: &Interner) -> Result<usize, DataError> {
    let spellings = Vec::from_iter((0..table.width()).map(|column| Spelling::of(table, column)));
    let mut columns = vec![Candidate::default(); table.width()];
    table.scan(|_, cells| {
        for ((column, spelling), cell) in columns.iter_mut().zip(&spellings).zip(cells) {
            let id = spelling.id(cell);
            if let Some(node) = interner.find(&id) {
                *column.nodes.entry(node / 64).or_default() |= 1 << (node % 64);
                column.known_cells += 1;
            }
            column.digest = FixedState::default().hash_one((column.digest, id));
        }
        Ok(())
    })?;
    let count = |column: &Candidate| column.nodes.values().map(|word| word.count_ones() as usize).sum();
    let known: Vec<usize> = columns.iter().map(count).collect();
    let most = known.iter().copied().max().unwrap_or(0);
    let rank = |column: usize| {
        let name = table.plain_name(column);
        let is_named = ID_NAMES.contains(&&*name) || name.ends_with("id") || (!table.has_header() && column == 0);
        let is_index = table.is_unnamed(column) || matches!(&*name, "index" | "level0");
        let has_no_repeats = known[column] == columns[column].known_cells;
        (is_named && 2 * known[column] >= most, known[column], has_no_repeats, !is_index)
    };
    let best = (0..columns.len()).map(rank).max().unwrap_or_default();
    let tied = Vec::from_iter((0..columns.len()).filter(|&column| rank(column) == best));
    ensure!(
        most == 0 || tied.iter().all(|&other| columns[other].digest == columns[tied[0]].digest),
        blame(&table.path),
        "any of the columns {} could hold the ids; state which does with {}",
        listed(tied.iter().map(|&column| table.name(column))),
        setting("with_id", "--id COLUMN")
    );
    Ok(tied[0])
}
