//! A folder with a file of triples for each split.

use std::{collections::BTreeSet, path::Path};

use super::{
    EdgeFile, Folder, Memory,
    edge_columns::EdgeColumns,
    edge_file::read_rows,
    graph_reader::{Nodes, check_listed},
    rows::{EdgeRows, NodeTypes},
    table_stem,
};
use crate::{
    DataError, Field, LinkDataset, Links, Names, Relation, Role, Split,
    error::ensure,
    file::{Input, blame, is_number},
};

const STEMS: [&[&str]; 3] = [&["train"], &["valid", "dev", "val", "validation"], &["test"]];

pub fn is_split(name: &str, split: Split) -> bool {
    table_stem(name).is_some_and(|stem| STEMS[split as usize].contains(&stem))
}

/// Reads a knowledge graph from a folder with `train.txt`, and optionally `valid.txt` and `test.txt`.
///
/// Each row is a (head, relation, tail) triple. Files with two columns hold the links of a graph without relations.
/// Entities and relations are numbered consistently across the three files. In every split, message passing uses the
/// training triples only.
pub fn read_triples(path: impl AsRef<Path>) -> Result<LinkDataset, DataError> {
    Folder::read(path.as_ref(), |folder| read(folder, &EdgeFile::new(path.as_ref()), true))
}

/// The settings in `stated` apply to each file. `expects_triples` is whether three integer columns without a header are
/// known to be triples.
pub fn read(folder: &Folder, stated: &EdgeFile, expects_triples: bool) -> Result<LinkDataset, DataError> {
    folder.require("train.txt", |name| is_split(name, Split::Train))?;
    let (mut types, mut parts) = (NodeTypes::new(), Vec::new());
    let mut of_training = None::<(usize, EdgeColumns, Relation)>;
    let mut training_has_header = false;
    for split in Split::ALL {
        let Some(path) = folder.find(|name| is_split(name, split))? else {
            continue;
        };
        folder.notes.add(path, format!("the {split} links"));
        let (mut file, input) = (stated.at(path), Input::in_memory(path)?);
        if split != Split::Train && input.start()?.trim_ascii().is_empty() {
            continue;
        }
        // The layout of a short file is harder to detect, so fall back on that of the training file.
        let lacks_header = of_training.as_ref().map_or(expects_triples, |_| !training_has_header);
        if lacks_header && file.table(&input, &Memory, &Default::default()).is_err() {
            file = file.with_header(false);
        }
        let table = file.table(&input, &Memory, folder.notes)?;
        training_has_header |= split == Split::Train && table.has_header();
        let is_all_numbers = (0..table.width()).all(|column| table.sample(column).all(is_number));
        let columns = match &of_training {
            Some((width, columns, _)) if !table.has_header() && table.width() == *width => columns.clone(),
            _ => file.columns_in(&table, expects_triples || !is_all_numbers)?,
        };
        let (_, first, relation) = match &of_training {
            Some(known) => known,
            None => of_training.insert((table.width(), columns.clone(), file.relation_in(&table, &columns, true)?)),
        };
        let is_typed = |columns: &EdgeColumns| columns.roles.iter().any(|(role, _)| *role == Role::Relations);
        ensure!(
            is_typed(first) == is_typed(&columns),
            blame(path),
            "this file and the training file must both have a relation column, or neither"
        );
        parts.push((split, read_rows(&table, &columns, relation.clone(), &mut types, &Memory)?));
    }
    types.values().try_for_each(|interner| check_listed(interner, &[]))?;
    share_relations(&mut parts)?;
    let (nodes, mut dataset) = (Nodes::new(types)?, None);
    for (split, rows) in parts {
        let set = nodes.edge_set(rows, &Memory)?;
        let relation = |edge: usize| set.fields.relations().map_or(0, |codes| codes[edge]);
        let triples = set
            .topology
            .edges()
            .enumerate()
            .map(|(edge, (source, target))| (relation(edge), source, target));
        let links = Links::from_edges(triples.collect(), set.fields.clone())?;
        let before = match dataset {
            Some(before) => before,
            None => LinkDataset::new(nodes.graph(vec![set])?),
        };
        dataset = Some(before.with_links(split, links)?);
    }
    Ok(dataset.expect("the training file was read"))
}

/// Numbers the relations over all files.
fn share_relations(parts: &mut [(Split, EdgeRows)]) -> Result<(), DataError> {
    let names = parts.iter().filter_map(|(_, rows)| rows.fields.get(Role::Relations)?.names());
    let names = Names::new(names.flat_map(Names::iter).collect::<BTreeSet<_>>())?;
    for (_, rows) in parts {
        let Some(own) = rows.fields.get(Role::Relations).and_then(Field::texts) else {
            continue;
        };
        let codes = own.filter_map(|name| Some(names.position(name)? as u32)).collect();
        rows.fields.insert(Role::Relations, Field::named_codes(names.clone(), codes)?)?;
    }
    Ok(())
}
