//! Detects whether an edge list connects nodes of one type, or is a bipartite graph of two types.

use super::{
    Memory, Sink,
    conventions::{are_two_kinds, id_space, konect_kind, names_nodes, stem},
    edge_columns::{EdgeColumns, EndsRule},
    ids::{Interner, Spelling},
    table::Table,
};
use crate::{
    DataError,
    error::{quoted, setting},
    file::{blame, blame_line},
};

/// Column names with a common prefix or suffix of this length, such as `from_user` and `to_user`, denote one node type.
const SHARED_LETTERS: usize = 4;

/// Returns the source and target node types, if the file implies any. If the graph has other edge lists, column names
/// alone are not enough, because they do not show which node types the lists have in common.
pub fn find(table: &Table, columns: &EdgeColumns, is_alone: bool) -> Result<Option<[String; 2]>, DataError> {
    let names = columns.ends.map(|column| table.name(column));
    if let [Some(source), Some(target)] = names.each_ref().map(|name| id_space(name)) {
        return Ok(Some([source.into(), target.into()]));
    }
    if konect_kind(table) == Some("bip") {
        return Ok(Some(["left".into(), "right".into()]));
    }
    let plain = columns.ends.map(|column| table.plain_name(column));
    let stems @ [source, target] = plain.each_ref().map(|name| stem(name));
    let are_two_kinds = are_two_kinds(stems);
    let may_be_two = columns.rule != EndsRule::KnownNames && plain.iter().all(|name| names_nodes(name));
    // If no id occurs in both columns, a single node type merges no nodes, so it is safe.
    if are_alike(source, target) || !(are_two_kinds || may_be_two) {
        return Ok(None);
    }
    match shared_id(table, columns.ends)? {
        None => Ok(None),
        Some(_) if are_two_kinds && is_alone => Ok(Some(stems.map(String::from))),
        Some(id) => Err(blame(&table.path)(format!(
            "the id {} is in both {} and {}, and may be one node or two; \
             state two node types with {}, or one with `--node-types node`",
            quoted(&id),
            quoted(&names[0]),
            quoted(&names[1]),
            setting("of_relation", &format!("--node-types {source},{target}"))
        ))),
    }
}

fn are_alike(first: &str, second: &str) -> bool {
    let least = SHARED_LETTERS.min(first.len()).min(second.len());
    let is_same = |(own, other): &(u8, u8)| own == other;
    let at_start = first.bytes().zip(second.bytes()).take_while(is_same).count();
    let at_end = first.bytes().rev().zip(second.bytes().rev()).take_while(is_same).count();
    least < 2 || at_start.max(at_end) >= least
}

fn shared_id(table: &Table, ends: [usize; 2]) -> Result<Option<String>, DataError> {
    let spellings = ends.map(|column| Spelling::of(table, column));
    let (mut seen, mut shared) = ([(); 2].map(|()| Interner::below(Memory::DIRECT_IDS)), None);
    table.scan_while(&mut |line, cells| {
        for end in 0..2 {
            let id = spellings[end].id(&cells[ends[end]]);
            if seen[1 - end].find(&id).is_some() {
                shared = Some(id.into_owned());
            } else if table.options.is_missing(&id) != Some(true) {
                seen[end].number(&id, line).map_err(blame_line(&table.path, line))?;
            }
        }
        Ok(shared.is_none())
    })?;
    Ok(shared)
}
