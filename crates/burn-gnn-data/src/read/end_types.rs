//! Whether an edge list joins nodes of one type or of two, and whether it is directed.

use super::{
    Memory, Sink,
    edge_columns::{BY_KNOWN_NAMES, EdgeColumns},
    ids::{Interner, Spelling},
    table::Table,
};
use crate::{
    DataError,
    error::{quoted, setting},
    file::{blame, blame_line},
};

/// Two of these may well be the same people.
const PEOPLE: [&str; 16] = [
    "user", "customer", "client", "account", "member", "person", "author", "student", "patient", "actor", "reviewer",
    "player", "employee", "visitor", "buyer", "listener",
];
const THINGS: [&str; 34] = [
    "item",
    "movie",
    "film",
    "product",
    "article",
    "paper",
    "book",
    "song",
    "track",
    "artist",
    "album",
    "business",
    "merchant",
    "shop",
    "store",
    "course",
    "game",
    "video",
    "post",
    "page",
    "tag",
    "ad",
    "job",
    "drug",
    "gene",
    "disease",
    "company",
    "group",
    "venue",
    "hotel",
    "restaurant",
    "recipe",
    "anime",
    "device",
];
/// Names that share so many letters at one end, as `from_user` and `to_user` do, are of one type.
const SHARED_LETTERS: usize = 4;

/// A plain name without the `id` at its end.
pub fn stem(name: &str) -> &str {
    let stem = ["id", "idx"].iter().find_map(|suffix| name.strip_suffix(suffix));
    stem.filter(|stem| !stem.is_empty()).unwrap_or(name)
}

/// Whether a plain name is that of a column of ids.
pub fn names_nodes(name: &str) -> bool {
    stem(name) != name || is_known_kind(name)
}

fn is_known_kind(stem: &str) -> bool {
    PEOPLE.contains(&stem) || THINGS.contains(&stem)
}

/// The `Shop` of Neo4j's `:START_ID(Shop)` or `shop_id:ID(Shop)`.
pub fn id_space(name: &str) -> Option<&str> {
    let (field, space) = name.strip_suffix(')')?.split_once('(')?;
    (field.contains(':') && field.ends_with("ID")).then_some(space)
}

/// The column that Neo4j marks with a field such as `:ID`, with or without an id space after it.
pub fn neo4j_column(table: &Table, field: &str) -> Option<usize> {
    let is_marked = |name: &str| name.split('(').next().is_some_and(|own| own.ends_with(field));
    (0..table.width()).find(|&column| is_marked(&table.name(column)))
}

/// The first word of a KONECT file: `sym`, `asym` or `bip`.
pub fn konect_kind<'a>(table: &'a Table) -> Option<&'a str> {
    let first = table.preamble().first()?.strip_prefix('%')?.split_whitespace().next();
    first.filter(|word| ["sym", "asym", "bip"].contains(word))
}

/// Whether the comments say so, as KONECT's and SNAP's do.
pub fn is_undirected(table: &Table) -> bool {
    let says_so = |comment: &String| comment.trim_start_matches(['#', ' ']).starts_with("Undirected graph");
    konect_kind(table) == Some("sym") || table.preamble().first().is_some_and(says_so)
}

/// The types of the sources and of the targets, if the file gives any. With other edge lists beside it, names
/// alone do not tell which of their nodes are the same.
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
    let are_two_kinds = stems.iter().all(|stem| is_known_kind(stem)) && stems.iter().any(|stem| THINGS.contains(stem));
    let may_be_two = columns.reason != BY_KNOWN_NAMES && plain.iter().all(|name| names_nodes(name));
    // Where no id is in both columns, one type loses nothing.
    if are_alike(source, target) || !(are_two_kinds || may_be_two) {
        return Ok(None);
    }
    match shared_id(table, columns.ends)? {
        None => Ok(None),
        Some(_) if are_two_kinds && is_alone => Ok(Some(stems.map(String::from))),
        Some(id) => Err(blame(&table.path)(format!(
            "the id {} is in both {} and {}, and may be one node or two; state two types with {}, or one with `--node-types node`",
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
