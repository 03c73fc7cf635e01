//! Follows the foreign keys of a database's tables, which gives the edges and the times that rows inherit.

use std::path::PathBuf;

use burn_gnn_graph::Topology;

use super::{
    Schema,
    keys::{Keys, is_null},
    units::TimeScale,
};
use crate::{
    DataError, EdgeSet, Field, GraphData, NodeSet, Role,
    error::{ensure, quoted},
    file::blame,
    graph::{NEVER, nodes_between},
    read::{Notes, TableOptions},
};

/// One table, before its foreign keys are followed.
pub(super) struct TableRows {
    pub path: PathBuf,
    pub nodes: NodeSet,
    /// The values of the time column, with NaN for missing ones.
    pub times: Option<Vec<f64>>,
    pub time_scale: Option<TimeScale>,
    /// In the order of the schema's foreign keys.
    pub foreign_keys: Vec<Keys>,
}

/// One column of foreign keys, with the row that each of its keys points to.
struct Link<'a> {
    column: &'a str,
    /// The table that has the column, and the table that it points to.
    ends: [usize; 2],
    targets: Vec<Option<u32>>,
}

/// `tables` are in the order of the schema's.
pub(super) fn graph(
    schema: &Schema,
    tables: &[TableRows],
    options: &TableOptions,
    notes: &Notes,
) -> Result<GraphData, DataError> {
    let mut links = Vec::new();
    for (from, (table, rows)) in schema.tables.values().zip(tables).enumerate() {
        for ((column, target), keys) in table.foreign_keys.iter().zip(&rows.foreign_keys) {
            let to = schema.tables.keys().position(|name| name == target).expect("the schema was checked");
            let targets = follow((column, keys), [rows, &tables[to]], options, notes)?;
            links.push(Link { column, ends: [from, to], targets });
        }
    }
    let mut nodes = Vec::new();
    for (at, rows) in tables.iter().enumerate() {
        nodes.push(match times(schema, tables, &links, at) {
            Some(times) => rows.nodes.clone().with_field(Role::Times, hiding_unknown(times, rows, notes)?)?,
            None => rows.nodes.clone(),
        });
    }
    let edges = links.iter().map(|Link { column, ends, targets }| {
        let pairs = (0..).zip(targets).filter_map(|(row, target)| Some((row, (*target)?)));
        let topology = Topology::from_edges(nodes_between(*ends, |set| nodes[set].count()), pairs)?;
        Ok(EdgeSet::new((nodes[ends[0]].name(), *column, nodes[ends[1]].name()), topology))
    });
    let edges = edges.collect::<Result<Vec<_>, DataError>>()?;
    GraphData::from_sets(nodes, edges)?.add_reverse_edge_sets()
}

/// For each row of `from`, the row of `to` that its key points to.
fn follow(
    (column, keys): (&str, &Keys),
    [from, to]: [&TableRows; 2],
    options: &TableOptions,
    notes: &Notes,
) -> Result<Vec<Option<u32>>, DataError> {
    let found = Vec::from_iter(keys.distinct.iter().map(|key| to.nodes.position(key).map(|row| row as u32)));
    let targets = Vec::from_iter(keys.rows.iter().map(|&key| found[key as usize]));
    let mut dangling = keys
        .values()
        .zip(&targets)
        .filter(|(key, target)| target.is_none() && !is_null(key, options));
    if let Some((example, _)) = dangling.next() {
        let (count, known) = (1 + dangling.count(), targets.iter().flatten().count());
        let cause = format!(
            "in column {}, {count} foreign keys, such as {}, are not keys of {}",
            quoted(column),
            quoted(example),
            quoted(to.nodes.name())
        );
        ensure!(count <= known, blame(&from.path), "{cause}; that is most of them, so check the table they point to");
        notes.warn(&from.path, format!("{cause}, and give no edge"));
    }
    Ok(targets)
}

/// The time of each row of a table, with NaN where it is unknown.
fn times(schema: &Schema, tables: &[TableRows], links: &[Link], table: usize) -> Option<Vec<f64>> {
    let stated = &schema.tables[tables[table].nodes.name()];
    let inherited = || {
        let column = stated.time_from.as_ref()?;
        let link = links.iter().find(|link| link.ends[0] == table && link.column == column)?;
        let of_targets = times(schema, tables, links, link.ends[1])?;
        Some(
            link.targets
                .iter()
                .map(|target| target.map_or(f64::NAN, |row| of_targets[row as usize]))
                .collect(),
        )
    };
    let own: Vec<f64> = tables[table].times.clone().or_else(inherited)?;
    Some(own.into_iter().map(|time| time + stated.time_offset.unwrap_or(0.0)).collect())
}

/// A row whose time is unknown could be from the future of any label, so no label sees it.
fn hiding_unknown(times: Vec<f64>, rows: &TableRows, notes: &Notes) -> Result<Field, DataError> {
    let unknown = times.iter().filter(|time| time.is_nan()).count();
    if unknown > 0 {
        ensure!(unknown < times.len(), blame(&rows.path), "none of its rows has a time");
        notes.warn(&rows.path, format!("{unknown} rows have no time, so the model never sees them"));
    }
    Ok(Field::numbers(times.into_iter().map(|time| if time.is_nan() { NEVER } else { time }).collect()))
}
