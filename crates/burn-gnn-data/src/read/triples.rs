//! A folder with a file of triples for each split.

use std::{collections::BTreeSet, path::Path};

use super::{
    EdgeFile,
    edge_columns::EdgeColumns,
    edge_file::read_rows,
    file::{self, Folder, blame, table_stem},
    graph_reader::edge_set,
    interner::Interner,
};
use crate::{
    DataError, Field, GraphData, LinkDataset, Links, Names, NodeSet, Role, Split,
    error::ensure,
    graph::{EDGE, NODE},
};

const STEMS: [&[&str]; 3] = [
    &["train"],
    &["valid", "dev", "val", "validation"],
    &["test"],
];

pub(super) fn is_split(name: &str, split: Split) -> bool {
    table_stem(name).is_some_and(|stem| STEMS[split as usize].contains(&stem))
}

/// Reads a knowledge graph from a folder with `train.txt` and, if it has them, `valid.txt` and `test.txt`.
///
/// Rows are head, relation and tail, or with two columns the links of a plain graph. Entities and
/// relations are numbered over all three files. The training triples carry the messages of every split.
pub fn read_triples(path: impl AsRef<Path>) -> Result<LinkDataset, DataError> {
    let folder = Folder::open(path.as_ref())?;
    folder.require("train.txt", |name| is_split(name, Split::Train))?;
    let (mut interners, mut parts, mut of_training) = (
        [Interner::default()],
        Vec::new(),
        None::<(usize, EdgeColumns)>,
    );
    for split in Split::ALL {
        let Some(path) = folder.find(|name| is_split(name, split))? else {
            continue;
        };
        let (file, text) = (EdgeFile::new(path), file::text(path)?);
        if split != Split::Train && text.trim().is_empty() {
            continue;
        }
        let table = file.table(&text)?;
        // A short file says less of its columns than the training file did.
        let columns = match &of_training {
            Some((width, columns)) if !table.has_header() && table.width() == *width => {
                columns.clone()
            }
            _ => EdgeColumns::find(&table, None, true)?,
        };
        let is_typed = |columns: &EdgeColumns| {
            columns
                .roles
                .iter()
                .any(|(role, _)| *role == Role::Relations)
        };
        let (_, first) = of_training.get_or_insert((table.width(), columns.clone()));
        ensure!(
            is_typed(first) == is_typed(&columns),
            blame(path),
            "only one of it and the training file has a column of relations"
        );
        parts.push((split, read_rows(&table, &columns, &mut interners, [0, 0])?));
    }
    let names = parts
        .iter()
        .filter_map(|(_, rows)| rows.fields.get(Role::Relations)?.names())
        .flat_map(Names::iter);
    let names = Names::new(names.collect::<BTreeSet<_>>())?;
    let [interner] = interners;
    let (ids, numbering) = interner.finish()?;
    let (nodes, numberings) = (
        NodeSet {
            ids,
            ..NodeSet::new(NODE, numbering.len())
        },
        [numbering],
    );

    let mut dataset = None;
    for (split, mut rows) in parts {
        if let Some(own) = rows.fields.remove(Role::Relations) {
            let shared: Vec<usize> = own
                .names()
                .into_iter()
                .flat_map(Names::iter)
                .filter_map(|name| names.position(name))
                .collect();
            let codes = own
                .as_codes()
                .into_iter()
                .flatten()
                .map(|&code| shared[code as usize] as u32)
                .collect();
            rows.fields
                .insert(Role::Relations, Field::named_codes(names.clone(), codes)?)?;
        }
        let graph = GraphData::from_sets(
            [nodes.clone()],
            [edge_set(
                (NODE, EDGE, NODE).into(),
                rows,
                [0, 0],
                &numberings,
                None,
            )?],
        )?;
        let links = Links::from_edges(graph.triples(0).collect(), graph.edges().fields.clone())?;
        dataset = Some(
            dataset
                .unwrap_or_else(|| LinkDataset::new(graph))
                .with_links(split, links)?,
        );
    }
    Ok(dataset.expect("the training file was read"))
}
