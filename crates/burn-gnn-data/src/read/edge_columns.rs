//! Detects what each column of an edge list holds. `docs/data.md` lists the rules in the same order.

use foldhash::HashSet;

use super::{
    conventions::{konect_kind, names_nodes, stem},
    ids::Spelling,
    table::{Table, plain_name},
};
use crate::{
    DataError, Relation, Role,
    error::{ensure, listed, setting},
    file::{blame, is_date, is_missing, is_number},
};

/// Known pairs of names for the source and target columns, with the most reliable first.
const ENDS: [[&[&str]; 2]; 16] = [
    [&["source", "src", "from"], &["target", "tgt", "dst", "dest", "destination", "to"]],
    [&["head"], &["tail"]],
    [&["subject"], &["object"]],
    [&["sender"], &["receiver", "recipient"]],
    [&["origin"], &["destination", "dest"]],
    [&["node1", "id1", "nodea", "entity1"], &["node2", "id2", "nodeb", "entity2"]],
    [&["startid", "startnode"], &["endid", "endnode"]],
    [&["u"], &["v"]],
    [&["payer"], &["payee"]],
    [&["caller"], &["callee"]],
    [&["buyer"], &["seller"]],
    [&["user"], &["item"]],
    [&["citing"], &["cited"]],
    [&["parent"], &["child"]],
    [&["follower"], &["followee", "followed"]],
    [&["person", "user"], &["friend"]],
];
const ROLES: [(Role, &[&str]); 3] = [
    (Role::Weights, &["weight", "weights", "edgeweight", "w"]),
    (Role::Relations, &["relation", "rel", "relationship", "predicate", "relationtype", "edgetype", "etype", "type"]),
    (Role::Times, &["time", "timestamp", "datetime", "date", "ts"]),
];
const INDEX_NAMES: [&str; 4] = ["id", "index", "level0", "edgeid"];
/// How many candidate columns are compared when no column is named as an endpoint.
const RIVALS: usize = 8;
/// 1973 in Unix seconds. No weight is this large in every row.
const LEAST_UNIX_TIME: f64 = 1e8;

#[derive(Debug, Clone, PartialEq)]
pub struct EdgeColumns {
    pub ends: [usize; 2],
    pub roles: Vec<(Role, usize)>,
    /// Gephi's column that marks each edge as directed or undirected.
    pub direction: Option<usize>,
    pub rule: EndsRule,
}

/// The rule that found the columns of the source and of the target.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum EndsRule {
    Stated,
    NodeTypes,
    KnownNames,
    FirstIds,
    Position,
}

impl EndsRule {
    pub fn reason(self) -> &'static str {
        match self {
            Self::Stated => "as was stated",
            Self::NodeTypes => "since it is named as the node type",
            Self::KnownNames => "by its name",
            Self::FirstIds => "as one of the first two columns with ids",
            Self::Position => "by its position",
        }
    }
}

/// Finds the source and target columns by a known pair of names. `names` are [`plain_name`]s.
pub fn named_ends(names: &[String]) -> Option<[usize; 2]> {
    let find = |words: &[&str], suffixes: &[&str]| {
        // Neo4j adds the type: `:START_ID(Shop)`.
        let is_named = |name: &str, word: &str| {
            name.strip_prefix(word)
                .is_some_and(|rest| suffixes.contains(&rest) || word.ends_with("id"))
        };
        words.iter().find_map(|word| names.iter().position(|name| is_named(name, word)))
    };
    let end = |words| {
        [&["id", "node", "nodeid"][..], &[""], &["name"]]
            .into_iter()
            .find_map(|suffixes| find(words, suffixes))
    };
    ENDS.iter().find_map(|[sources, targets]| Some([end(sources)?, end(targets)?]))
}

/// Finds the columns that are named after the source and target node types, if these types differ.
pub fn ends_named_as_types(names: &[String], relation: Option<&Relation>) -> [Option<usize>; 2] {
    let Some(relation) = relation.filter(|own| own.source() != own.target()) else {
        return [None; 2];
    };
    let position = |node_type: &str| names.iter().position(|name| stem(name) == stem(&plain_name(node_type)));
    [relation.source(), relation.target()].map(position)
}

impl EdgeColumns {
    /// If `expects_triples` is set, three ambiguous columns are read as head, relation and tail.
    pub fn find(
        table: &Table,
        stated_ends: Option<&[String; 2]>,
        relation: Option<&Relation>,
        expects_triples: bool,
    ) -> Result<Self, DataError> {
        let mut roles = table.stated_roles()?;
        let stated = match stated_ends {
            Some([source, target]) => Some([table.column(source)?, table.column(target)?]),
            None => table.has_ids_first().then_some([0, 1]),
        };
        let mut taken: HashSet<usize> = table.columns(&table.options.left_out)?;
        taken.extend(roles.iter().map(|(_, column)| *column).chain(stated.into_iter().flatten()));
        let is_padding = |column| table.width() > 2 && !table.has_header() && table.sample(column).all(str::is_empty);
        let mut free =
            Vec::from_iter((0..table.width()).filter(|column| !taken.contains(column) && !is_padding(*column)));
        if !table.has_header() && taken.is_empty() {
            return Self::by_contents(table, &free, expects_triples);
        }

        let names = Vec::from_iter(free.iter().map(|&column| table.plain_name(column)));
        let of_types = ends_named_as_types(&names, relation).map(|at| Some(free[at?]));
        let rules = [
            (stated, EndsRule::Stated),
            (of_types[0].zip(of_types[1]).map(Into::into), EndsRule::NodeTypes),
            (named_ends(&names).map(|ends| ends.map(|at| free[at])), EndsRule::KnownNames),
        ];
        let named = rules.into_iter().find_map(|(ends, rule)| Some((ends?, rule)));
        free.retain(|column| named.is_none_or(|(ends, _)| !ends.contains(column)));
        let direction = free.iter().position(|&column| is_direction(table, column)).map(|at| free.remove(at));
        for (role, words) in ROLES {
            let found = words
                .iter()
                .find_map(|word| free.iter().position(|&column| table.plain_name(column) == *word));
            let is_open = roles.iter().all(|(own, _)| *own != role) && (named.is_some() || free.len() > 2);
            roles.extend(found.filter(|_| is_open).map(|at| (role, free.remove(at))));
        }
        let (mut ends, rule) = match named {
            Some(found) => found,
            None => (first_two(table, free)?, EndsRule::FirstIds),
        };
        if named.is_none() && (of_types[0] == Some(ends[1]) || of_types[1] == Some(ends[0])) {
            ends.reverse();
        }
        Ok(Self { ends, roles, direction, rule })
    }

    fn by_contents(table: &Table, columns: &[usize], expects_triples: bool) -> Result<Self, DataError> {
        let mut found = Self { ends: [0, 1], roles: Vec::new(), direction: None, rule: EndsRule::Position };
        let [first, second, ref rest @ ..] = *columns else {
            return Ok(found);
        };
        let mut others = rest;
        found.ends = [first, second];
        if let [third, ref after @ ..] = *rest
            && are_triples(table, [first, second, third], after.len(), expects_triples)?
        {
            (found.ends[1], others) = (third, after);
            found.roles.push((Role::Relations, second));
        }
        for &column in others {
            let has = |role: &Role| found.roles.iter().any(|(own, _)| own == role);
            let role = match (mostly(table, column, is_number), has(&Role::Weights)) {
                (true, false) if are_times(table, column) && found.ends[1] != second => Role::Times,
                (true, false) => Role::Weights,
                (true, true) => Role::Times,
                _ if mostly(table, column, is_date) => Role::Times,
                _ => Role::Relations,
            };
            ensure!(!has(&role), blame(&table.path), "{}", cannot_tell(table));
            found.roles.push((role, column));
        }
        Ok(found)
    }
}

fn cannot_tell(table: &Table) -> String {
    format!(
        "cannot tell what its {} columns are; add a header with names such as source, target, weight, relation and \
         time, or state them with {} and {}",
        table.width(),
        setting("with_ends", "--source N --target N"),
        setting("with_relations", "--relation N")
    )
}

fn mostly(table: &Table, column: usize, test: fn(&str) -> bool) -> bool {
    let known = table.sample(column).filter(|cell| !is_missing(cell));
    2 * known.clone().filter(|cell| test(cell)).count() > known.count()
}

fn distinct<'a>(table: &'a Table, column: usize) -> HashSet<&'a str> {
    table.sample(column).collect()
}

fn numbers(table: &Table, column: usize) -> impl Iterator<Item = f64> + Clone {
    table.sample(column).filter_map(|cell| cell.parse().ok())
}

fn are_times(table: &Table, column: usize) -> bool {
    let is_year = |value: f64| (1900.0..=2100.0).contains(&value) && value.fract() == 0.0;
    let values = numbers(table, column);
    values.clone().next().is_some()
        && (values.clone().all(|value| value >= LEAST_UNIX_TIME) || values.clone().all(is_year))
}

fn is_direction(table: &Table, column: usize) -> bool {
    let is_one = |cell: &str| ["directed", "undirected"].iter().any(|word| cell.eq_ignore_ascii_case(word));
    matches!(&*table.plain_name(column), "type" | "direction") && table.sample(column).all(is_one)
}

/// Whether three unnamed columns are (head, relation, tail) rather than (source, target, value).
fn are_triples(
    table: &Table,
    columns @ [first, _, third]: [usize; 3],
    more: usize,
    is_expected: bool,
) -> Result<bool, DataError> {
    let [heads, middle, last] = columns.map(|column| distinct(table, column));
    let is_written_as_ids = || {
        let are_floats = Spelling::of(table, first).is_of_floats() && Spelling::of(table, third).is_of_floats();
        are_floats || last.iter().all(|cell| cell.parse::<u128>().is_ok())
    };
    let unclear = |cause: String| Err(blame(&table.path)(cause));
    match columns.map(|column| mostly(table, column, is_number)) {
        _ if mostly(table, third, is_date) || konect_kind(table).is_some() => Ok(false),
        [true, _, true] if is_expected => Ok(true),
        [true, false, true] if middle.len() < last.len() && is_written_as_ids() && !heads.is_disjoint(&last) => {
            Ok(true)
        }
        _ if more > 1 && mostly(table, third, is_number) => unclear(cannot_tell(table)),
        [true, true, true] if is_written_as_ids() && numbers(table, third).any(|value| value != 1.0) => {
            unclear(bare_numbers(more))
        }
        [_, _, true] if more == 0 && are_times(table, third) => unclear(bare_numbers(more)),
        [true, false, true] if middle.len() < last.len() && is_written_as_ids() => unclear(cannot_tell(table)),
        [_, _, true] | [true, true, false] => Ok(false),
        _ if heads.is_disjoint(&middle) != heads.is_disjoint(&last) => Ok(heads.is_disjoint(&middle)),
        _ if is_expected || 2 * middle.len() <= last.len() => Ok(true),
        _ if 2 * last.len() <= middle.len() => Ok(false),
        _ => unclear(cannot_tell(table)),
    }
}

fn bare_numbers(more: usize) -> String {
    let then = if more > 0 { " --time 4" } else { "" };
    format!(
        "it has no header, and column 3 may hold weights, times, relations, or the tails of triples; \
         say which with {}, {} or {}. \
         If the sources and targets are two node types with separate ids, such as users and items, add {}",
        setting("with_weights", &format!("--weight 3{then}")),
        setting("with_times", "--time 3"),
        setting("with_relations", &format!("--relation 3{then}`, and for triples `--relation 2{then}")),
        setting("of_relation", "--node-types user,item")
    )
}

/// Returns the first two columns that can hold ids, or an error if another pair is as likely to be the endpoints.
fn first_two(table: &Table, mut free: Vec<usize>) -> Result<[usize; 2], DataError> {
    let mut diagonal = table
        .sample(0)
        .zip(1..)
        .map(|(id, column)| column < table.width() && table.name(column) == id);
    ensure!(
        table.width() <= 3 || table.sample(0).len() < 3 || !diagonal.all(|is_named_alike| is_named_alike),
        blame(&table.path),
        "its rows and its columns have the same names, so it is an adjacency matrix; \
         save the edges instead, as `networkx.to_pandas_edgelist` gives them, or the matrix with `numpy.save`"
    );
    while free.len() > 2 && (table.is_unnamed(free[0]) || INDEX_NAMES.contains(&&*table.plain_name(free[0]))) {
        free.remove(0);
    }
    let holds_values =
        |column| mostly(table, column, is_date) || numbers(table, column).any(|value| value.fract() != 0.0);
    let of_ids = Vec::from_iter(free.iter().copied().filter(|&column| !holds_values(column)).take(RIVALS));
    let rivals = if of_ids.len() < 2 || !table.has_header() { &free[..free.len().min(2)] } else { &of_ids };
    let way = setting("with_ends", "--source COLUMN --target COLUMN");
    let is_named = |column: usize, end: usize| ENDS[0][end].contains(&&*table.plain_name(column));
    let ends = match *rivals {
        [source, target, ..] if !is_named(source, 1) && !is_named(target, 0) => [source, target],
        _ => {
            return Err(blame(&table.path)(format!(
                "cannot tell the columns of the source and the target; \
                 name them `source` and `target`, or state them with {way}"
            )));
        }
    };
    let names = |pair: [usize; 2]| listed(pair.map(|column| table.name(column)));
    match likelier_pair(table, rivals) {
        Some(pair) => Err(blame(&table.path)(format!(
            "the source and target may be the columns {}, or {}; state them with {way}",
            names(ends),
            names(pair)
        ))),
        None => Ok(ends),
    }
}

/// Finds a pair of candidate columns that is at least as likely to be the endpoints as the first two. Source and target
/// columns share ids, whereas a transaction number or a year shares few with either.
fn likelier_pair(table: &Table, rivals: &[usize]) -> Option<[usize; 2]> {
    let &[first, second, third, ..] = rivals else {
        return None;
    };
    let is_of_nodes = |column: usize| names_nodes(&table.plain_name(column));
    let is_row_key = distinct(table, first).len() == table.sample(first).len();
    if is_of_nodes(first) && is_of_nodes(second) && !(is_row_key && is_of_nodes(third)) {
        return None;
    }
    let shared = |pair: [usize; 2]| {
        let [own, other] = pair.map(|column| distinct(table, column));
        own.intersection(&other).count() as f64 / own.union(&other).count().max(1) as f64
    };
    let of_first_two = shared([first, second]);
    let pairs = (0..rivals.len()).flat_map(|at| rivals[at + 1..].iter().map(move |&later| [rivals[at], later]));
    let mut others = pairs.skip(1).filter(|pair| pair[0] != first || of_first_two == 0.0);
    let likelier = others.find(|&pair| shared(pair) > 0.0 && shared(pair) >= of_first_two);
    likelier.or((is_row_key && of_first_two == 0.0).then_some([second, third]))
}
