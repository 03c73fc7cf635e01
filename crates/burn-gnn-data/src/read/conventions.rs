//! Conventions for column names and comments: common kinds of node, and the markers of Neo4j, KONECT and SNAP.

use super::table::Table;

/// Kinds of node that are people. Two columns with such names may well refer to the same nodes.
const PEOPLE: [&str; 16] = [
    "user", "customer", "client", "account", "member", "person", "author", "student", "patient", "actor", "reviewer",
    "player", "employee", "visitor", "buyer", "listener",
];

#[rustfmt::skip]
const THINGS: [&str; 34] = [
    "item", "movie", "film", "product", "article", "paper", "book", "song", "track", "artist", "album", "business",
    "merchant", "shop", "store", "course", "game", "video", "post", "page", "tag", "ad", "job", "drug", "gene",
    "disease", "company", "group", "venue", "hotel", "restaurant", "recipe", "anime", "device",
];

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

/// Returns the id space of a Neo4j column name: `Shop` for `:START_ID(Shop)` or `shop_id:ID(Shop)`.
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

/// Whether the file's first comment declares the graph undirected, as in KONECT and SNAP files.
pub fn is_undirected(table: &Table) -> bool {
    let says_so = |comment: &String| comment.trim_start_matches(['#', ' ']).starts_with("Undirected graph");
    konect_kind(table) == Some("sym") || table.preamble().first().is_some_and(says_so)
}

/// Whether two stems name kinds of node that cannot be the same, as `user` and `movie` do.
pub fn are_two_kinds(stems: [&str; 2]) -> bool {
    stems.iter().all(|stem| is_known_kind(stem)) && stems.iter().any(|stem| THINGS.contains(stem))
}
