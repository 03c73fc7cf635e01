//! Which column of an edge list is which.

use std::collections::HashSet;

use super::{
    file::blame,
    text::{Table, is_date, is_number, plain_name},
};
use crate::{DataError, Role};

/// Names for the source and for the target that go together, the surest first.
const ENDS: [[&[&str]; 2]; 12] = [
    [
        &["source", "src", "from"],
        &["target", "tgt", "dst", "dest", "destination", "to"],
    ],
    [&["head"], &["tail"]],
    [&["subject"], &["object"]],
    [&["sender"], &["receiver", "recipient"]],
    [&["origin"], &["destination", "dest"]],
    [
        &["node1", "id1", "nodea", "entity1"],
        &["node2", "id2", "nodeb", "entity2"],
    ],
    [&["startid", "startnode"], &["endid", "endnode"]],
    [&["user"], &["item"]],
    [&["citing"], &["cited"]],
    [&["parent"], &["child"]],
    [&["follower"], &["followee", "followed"]],
    [&["person", "user"], &["friend"]],
];
const ROLES: [(Role, &[&str]); 3] = [
    (Role::Weights, &["weight", "weights", "edgeweight", "w"]),
    (
        Role::Relations,
        &[
            "relation",
            "rel",
            "relationship",
            "predicate",
            "relationtype",
            "edgetype",
            "etype",
            "type",
        ],
    ),
    (
        Role::Times,
        &["time", "timestamp", "datetime", "date", "ts"],
    ),
];
const INDEX_NAMES: [&str; 5] = ["", "id", "index", "edgeid", "unnamed0"];

#[derive(Debug, Clone, PartialEq)]
pub struct EdgeColumns {
    pub ends: [usize; 2],
    pub roles: Vec<(Role, usize)>,
}

/// The columns of the source and of the target, among plain names.
pub fn named_ends(names: &[impl AsRef<str>]) -> Option<[usize; 2]> {
    let find = |words: &[&str], suffixes: &[&str]| {
        let named = |word: &&str| {
            names.iter().position(|name| {
                name.as_ref()
                    .strip_prefix(word)
                    .is_some_and(|rest| suffixes.contains(&rest))
            })
        };
        words.iter().find_map(named)
    };
    let end = |words| {
        find(words, &["id", "node", "nodeid"])
            .or_else(|| find(words, &[""]))
            .or_else(|| find(words, &["name"]))
    };
    ENDS.iter()
        .find_map(|[sources, targets]| Some([end(sources)?, end(targets)?]))
}

impl EdgeColumns {
    /// `expects_triples` settles three columns that tell nothing, in favour of head, relation and tail.
    pub fn find(
        table: &Table,
        stated_ends: Option<&[String; 2]>,
        expects_triples: bool,
    ) -> Result<Self, DataError> {
        let mut roles = table.stated_roles()?;
        let stated = stated_ends
            .map(|[source, target]| {
                Ok::<_, DataError>([table.column(source)?, table.column(target)?])
            })
            .transpose()?;
        let taken: Vec<usize> = roles
            .iter()
            .map(|(_, column)| *column)
            .chain(table.left_out()?)
            .chain(stated.into_iter().flatten())
            .collect();
        let is_blank = |column: usize| {
            table.width() > 2 && !table.has_header() && table.sample(column).all(str::is_empty)
        };
        let mut free: Vec<usize> = (0..table.width())
            .filter(|column| !taken.contains(column) && !is_blank(*column))
            .collect();
        if !table.has_header() && taken.is_empty() {
            return Self::by_contents(table, &free, expects_triples);
        }
        let name = |column: &usize| plain_name(&table.name(*column));
        let named = named_ends(&free.iter().map(name).collect::<Vec<_>>())
            .map(|ends| ends.map(|at| free[at]));
        let ends = stated.or(named);
        free.retain(|column| ends.is_none_or(|ends| !ends.contains(column)));
        for (role, words) in ROLES {
            let found = words
                .iter()
                .find_map(|word| free.iter().position(|column| name(column) == *word));
            if let Some(at) = found.filter(|_| {
                roles.iter().all(|(own, _)| *own != role) && (ends.is_some() || free.len() > 2)
            }) {
                roles.push((role, free.remove(at)));
            }
        }
        if ends.is_none() && free.len() > 2 && INDEX_NAMES.contains(&name(&free[0]).as_str()) {
            free.remove(0);
        }
        let ends = match (ends, &free[..]) {
            (Some(ends), _) => ends,
            (None, &[source, target, ..]) if !ENDS[0][1].contains(&name(&source).as_str()) && !ENDS[0][0].contains(&name(&target).as_str()) => [source, target],
            _ => return Err(blame(&table.path)("cannot tell the columns of the source and the target; name them `source` and `target`".into())),
        };
        Ok(Self { ends, roles })
    }

    fn by_contents(
        table: &Table,
        columns: &[usize],
        expects_triples: bool,
    ) -> Result<Self, DataError> {
        let unclear = || {
            blame(&table.path)(format!(
                "cannot tell what its {} columns are; add a header with names such as source, target, weight, relation and time",
                columns.len()
            ))
        };
        let mostly = |column: usize, test: fn(&str) -> bool| {
            2 * table.sample(column).filter(|cell| test(cell)).count()
                > table.sample(column).filter(|cell| !cell.is_empty()).count()
        };
        let [first, second, rest @ ..] = columns else {
            return Ok(Self {
                ends: [0, 1],
                roles: Vec::new(),
            });
        };
        let (mut ends, mut others) = ([*first, *second], rest.to_vec());
        let mut roles = Vec::new();
        if let Some(&third) = rest.first().filter(|&&third| !mostly(third, is_date)) {
            let [heads, middle, last] =
                [*first, *second, third].map(|column| table.sample(column).collect::<HashSet<_>>());
            let [heads_are_numbers, middle_is_numbers, last_is_numbers] =
                [*first, *second, third].map(|column| mostly(column, is_number));
            let is_triple = match (!heads.is_disjoint(&middle), !heads.is_disjoint(&last)) {
                _ if last_is_numbers => {
                    heads_are_numbers
                        && if middle_is_numbers {
                            expects_triples
                        } else {
                            expects_triples
                                || (middle.len() < last.len()
                                    && last.iter().all(|cell| cell.parse::<u128>().is_ok()))
                        }
                }
                _ if heads_are_numbers && middle_is_numbers => false,
                (false, true) => true,
                (true, false) => false,
                _ if expects_triples || 2 * middle.len() <= last.len() => true,
                _ if 2 * last.len() <= middle.len() => false,
                _ => return Err(unclear()),
            };
            if is_triple {
                (ends[1], others) = (third, rest[1..].to_vec());
                roles.push((Role::Relations, *second));
            }
        }
        for column in others {
            let has = |role: Role| roles.iter().any(|(own, _)| *own == role);
            let role = match mostly(column, is_number) {
                true if has(Role::Weights) => Role::Times,
                true => Role::Weights,
                false if mostly(column, is_date) => Role::Times,
                false => Role::Relations,
            };
            if has(role.clone()) {
                return Err(unclear());
            }
            roles.push((role, column));
        }
        Ok(Self { ends, roles })
    }
}
