//! Edge lists and node tables, joined by id.

use std::{collections::BTreeSet, path::Path};

use super::{
    EdgeFile, Memory, NodeFile, Notes, Sink,
    ids::Interner,
    rows::{EdgeRows, NodeRows, NodeTypes},
};
use crate::{
    DataError, EdgeSet, Field, Fields, GraphData, NodeSet, Role,
    error::{ensure, quoted, setting},
    file::blame,
    graph::nodes_between,
};

/// Reads a graph from edge lists and node tables, which it joins by node id.
///
/// Node ids are compared as text, and [`NodeSet::id`] returns a node's original id. If all ids of a node type are
/// integers, its nodes are numbered in ascending order of id, and otherwise in order of first appearance. Edges keep
/// the order of their rows, and duplicate edges and self-loops are kept.
///
/// ```no_run
/// use burn_gnn_data::{EdgeFile, GraphReader, NodeFile};
///
/// let plain = GraphReader::new().with_edges("edges.csv").with_nodes("nodes.csv").read()?;
/// let shop = GraphReader::new()
///     .with_edges(EdgeFile::new("orders.csv").of_relation(("user", "buys", "item")))
///     .with_nodes(NodeFile::new("users.csv").of_type("user"))
///     .read()?;
/// # Ok::<(), burn_gnn_data::DataError>(())
/// ```
#[derive(Debug, Clone, Default)]
pub struct GraphReader {
    edges: Vec<EdgeFile>,
    nodes: Vec<NodeFile>,
}

impl GraphReader {
    /// Creates a reader with no files.
    pub fn new() -> Self {
        Self::default()
    }

    /// Adds an edge list, given as a path or an [`EdgeFile`]. For a heterogeneous graph, add one for each relation.
    #[must_use]
    pub fn with_edges(mut self, file: impl Into<EdgeFile>) -> Self {
        self.edges.push(file.into());
        self
    }

    /// Adds a file of node attributes, given as a path or a [`NodeFile`]. Several files may describe the same nodes.
    #[must_use]
    pub fn with_nodes(mut self, file: impl Into<NodeFile>) -> Self {
        self.nodes.push(file.into());
        self
    }

    /// Reads the files into memory. Any file may be compressed with gzip. Data that is left unused is reported on
    /// standard error.
    pub fn read(&self) -> Result<GraphData, DataError> {
        Notes::aloud(|notes| self.read_into(&Memory, notes))
    }

    pub(crate) fn read_into(&self, sink: &impl Sink, notes: &Notes) -> Result<GraphData, DataError> {
        ensure!(!self.edges.is_empty(), DataError::Invalid, "a graph needs an edge list; add one with `with_edges`");
        let (mut types, mut edges, mut tables, mut of_splits) = (NodeTypes::new(), Vec::new(), Vec::new(), Vec::new());
        for file in &self.edges {
            edges.push(file.rows(&mut types, self.edges.len() == 1, sink, notes)?);
        }
        for file in &self.nodes {
            let (set, rows) = file.rows(&mut types, sink, notes)?;
            (if file.split.is_some() { &mut of_splits } else { &mut tables }).push((file, set, rows));
        }
        if let Some(&(file, set, _)) = of_splits.first() {
            tables.push((file, set, stacked(of_splits, &types[set])?));
        }
        for (set, interner) in types.values().enumerate() {
            let own = tables.iter().filter(|(_, own, _)| *own == set);
            check_listed(interner, &Vec::from_iter(own.map(|(file, _, rows)| (*file, rows))))?;
        }
        let mut nodes = Nodes::new(types)?;
        for (file, set, rows) in tables {
            nodes.join(set, rows, sink).map_err(|error| error.within(&file.path))?;
        }
        let sets = edges.into_iter().map(|rows| nodes.edge_set(rows, sink));
        nodes.graph(sets.collect::<Result<_, _>>()?)
    }
}

/// Checks that every node has a row in each table that may not omit nodes. Also checks that an id which usually means a
/// missing value, such as `NA`, is listed in a node table.
pub(super) fn check_listed(interner: &Interner, tables: &[(&NodeFile, &NodeRows)]) -> Result<(), DataError> {
    let is_listed = |node: &&u32| tables.iter().any(|(_, rows)| rows.nodes.contains(node));
    if let Some(&node) = interner.doubtful.iter().find(|node| !is_listed(node)) {
        let id = interner.id(node);
        let way = setting("with_missing", &format!("--missing '{id}'"));
        let cause = format!(
            "{} may be a node, or a missing endpoint; skip such rows with {way}, or make it a node with `--missing ''`",
            quoted(&id)
        );
        return Err(interner.blame(node, cause));
    }
    for (file, rows) in tables.iter().filter(|(file, _)| !file.is_partial) {
        let mut is_absent = vec![true; interner.len()];
        rows.nodes.iter().for_each(|&node| is_absent[node as usize] = false);
        if let Some(first) = is_absent.iter().position(|&is_absent| is_absent) {
            let others = match interner.len() - rows.nodes.len() - 1 {
                0 => String::new(),
                others => format!(" (nor do {others} more)"),
            };
            let (id, way) = (quoted(&interner.id(first as u32)), setting("with_absent_nodes", "--absent-nodes"));
            let cause = format!("node {id} has no row in {}{others}; allow that with {way}", file.path.display());
            return Err(interner.blame(first as u32, cause));
        }
    }
    Ok(())
}

/// Concatenates the node tables of the splits, and adds a column `split`. A table may lack a column: a test set often
/// has no labels.
fn stacked(tables: Vec<(&NodeFile, usize, NodeRows)>, interner: &Interner) -> Result<NodeRows, DataError> {
    let folder = blame(tables[0].0.path.parent().unwrap_or(Path::new("")));
    let nodes = Vec::from_iter(tables.iter().flat_map(|(.., rows)| &rows.nodes).copied());
    let mut seen = BTreeSet::new();
    if let Some(&node) = nodes.iter().find(|&&node| !seen.insert(node)) {
        return Err(folder(format!("node {} is in two splits", quoted(&interner.id(node)))));
    }
    let mut fields = Fields::new(nodes.len());
    let has_values = |field: &&Field| field.texts().is_none_or(|mut texts| texts.any(|text| !text.is_empty()));
    for (role, first) in tables.iter().flat_map(|(.., rows)| rows.fields.iter()) {
        if fields.contains(role) || !has_values(&first) {
            continue;
        }
        let blank = first.select(&[]).with_missing_row()?;
        let part = |(.., rows): &(_, _, NodeRows)| {
            let own = rows.fields.get(role.clone()).filter(has_values);
            own.cloned().unwrap_or_else(|| blank.select(&vec![0; rows.nodes.len()]))
        };
        let parts = Vec::from_iter(tables.iter().map(part));
        let unlike = || folder(format!("the column {} has different types in the splits", quoted(&role.to_string())));
        fields.insert(role.clone(), Field::stack(&Vec::from_iter(&parts)).ok_or_else(unlike)?)?;
    }
    let splits = tables
        .iter()
        .flat_map(|(file, _, rows)| std::iter::repeat_n(file.split.unwrap_or_default(), rows.nodes.len()));
    fields.insert("split".into(), Field::categories(splits)?)?;
    Ok(NodeRows { nodes, fields })
}

/// The nodes of all types, once all ids are known.
pub(super) struct Nodes {
    sets: Vec<NodeSet>,
    /// For each node set, maps the numbers that its interner assigned to the final node indices.
    numberings: Vec<Vec<u32>>,
}

impl Nodes {
    pub fn new(types: NodeTypes) -> Result<Self, DataError> {
        let (mut sets, mut numberings) = (Vec::new(), Vec::new());
        for (name, interner) in types {
            let (ids, numbering) = interner.finish()?;
            sets.push(NodeSet { ids, ..NodeSet::new(name, numbering.len()) });
            numberings.push(numbering);
        }
        Ok(Self { sets, numberings })
    }

    fn join(&mut self, set: usize, rows: NodeRows, sink: &impl Sink) -> Result<(), DataError> {
        let (numbering, fields) = (&self.numberings[set], &mut self.sets[set].fields);
        let mut row_of = vec![rows.nodes.len() as u32; numbering.len()];
        for (&number, row) in rows.nodes.iter().zip(0..) {
            row_of[numbering[number as usize] as usize] = row;
        }
        for (role, field) in rows.fields.iter() {
            ensure!(
                !fields.contains(role),
                DataError::Invalid,
                "another file gives these nodes the field `{role}` too"
            );
            fields.insert(role.clone(), sink.arranged(field, &row_of)?)?;
        }
        Ok(())
    }

    pub fn edge_set(&self, rows: EdgeRows, sink: &impl Sink) -> Result<EdgeSet, DataError> {
        let position = |name: &str| {
            self.sets
                .iter()
                .position(|set| set.name == name)
                .expect("the types are those of the edges")
        };
        let ends = [rows.relation.source(), rows.relation.target()].map(position);
        let ([sources, targets], [from, to]) = (&rows.ends, ends.map(|set| &self.numberings[set]));
        let pairs =
            (sources.iter().zip(targets.iter())).map(|(&source, &target)| (from[source as usize], to[target as usize]));
        let topology = sink.topology(nodes_between(ends, |set| self.numberings[set].len()), pairs)?;
        Ok(EdgeSet { fields: rows.fields, ..EdgeSet::new(rows.relation, topology) })
    }

    pub fn graph(&self, mut edges: Vec<EdgeSet>) -> Result<GraphData, DataError> {
        if self.sets.len() > 1 || edges.len() > 1 {
            edges = edges.into_iter().map(by_relation).collect::<Result<Vec<_>, _>>()?.concat();
        }
        GraphData::from_sets(self.sets.clone(), edges)
    }
}

/// If the edges have a relation column, splits them into one edge set for each relation.
fn by_relation(mut set: EdgeSet) -> Result<Vec<EdgeSet>, DataError> {
    let Some(relations) = set.fields.remove(Role::Relations) else {
        return Ok(vec![set]);
    };
    let mut edges = vec![Vec::new(); relations.width()];
    relations
        .as_codes()
        .into_iter()
        .flatten()
        .zip(0u32..)
        .for_each(|(&code, edge)| edges[code as usize].push(edge));
    let own_set = |(name, edges): (&str, Vec<u32>)| {
        let relation = (set.relation.source(), name, set.relation.target()).into();
        Ok(EdgeSet { relation, ..set.derive(set.topology.select_edges(&edges)?.0, &edges) })
    };
    relations
        .names()
        .into_iter()
        .flat_map(|names| names.iter())
        .zip(edges)
        .map(own_set)
        .collect()
}
