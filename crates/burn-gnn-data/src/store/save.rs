//! Writes a graph's arrays to a store's files. Arrays that are already in the draft are only renamed.

use std::{
    collections::HashMap,
    fs,
    path::PathBuf,
    sync::{Arc, atomic::Ordering},
};

use burn_gnn_graph::{End, Incoming};

use super::{
    StoreWriter, description,
    description::{Description, Entry},
    folder,
    mapping::Mapping,
    sort,
};
use crate::{
    DataError, EdgeSet, Field, Fields, GraphData, Names, NodeSet, Role,
    file::Element,
    graph::{NodeIds, Storage, StoredFeatures, inputs::Inputs},
    read::Sink,
};

struct Saver<'a> {
    store: &'a StoreWriter,
    /// The arrays that were saved so far, so that an array with two uses is saved once.
    saved: HashMap<PathBuf, (Arc<Mapping>, Entry)>,
}

pub(super) fn graph(store: &StoreWriter, graph: &GraphData) -> Result<Description, DataError> {
    let mut saver = Saver { store, saved: HashMap::new() };
    let (mut nodes, mut edges) = (Vec::new(), Vec::new());
    for (at, set) in graph.nodes.iter().enumerate() {
        nodes.push(saver.nodes(&format!("nodes-{at}"), set)?);
    }
    for (at, set) in graph.edges.iter().enumerate() {
        edges.push(saver.edges(&format!("edges-{at}"), set)?);
    }
    Ok(Description { nodes, edges, reverses: graph.reverses.clone() })
}

fn listed(names: &Names) -> Vec<String> {
    names.iter().map(String::from).collect()
}

impl Saver<'_> {
    fn nodes(&mut self, name: &str, set: &NodeSet) -> Result<description::Nodes, DataError> {
        Ok(description::Nodes {
            name: set.name.clone(),
            count: set.count(),
            ids: match &set.ids {
                NodeIds::From(first) => description::Ids::From(*first),
                NodeIds::Named(ids) => description::Ids::Named(listed(ids)),
            },
            fields: self.fields(name, &set.fields)?,
            inputs: self.inputs(name, &set.fields.inputs)?,
        })
    }

    fn edges(&mut self, name: &str, set: &EdgeSet) -> Result<description::Edges, DataError> {
        let (relation, topology) = (&set.relation, &set.topology);
        let ends = [End::Source, End::Target].map(|end| topology.ends(end).as_slice());
        let Incoming { offsets, sources, edges } = match topology.stored() {
            Some(incoming) => incoming.clone(),
            None => sort::by_target(self.store, ends, topology.num_targets())?,
        };
        let mut array = |part, ids| self.array(&format!("{name}-{part}"), ids, 1);
        Ok(description::Edges {
            relation: (relation.source().into(), relation.name().into(), relation.target().into()),
            ends: [array("sources", ends[0])?, array("targets", ends[1])?],
            offsets: array("offsets", &offsets)?,
            columns: array("columns", &sources)?,
            positions: array("positions", &edges)?,
            is_symmetrized: set.is_symmetrized,
            fields: self.fields(name, &set.fields)?,
            inputs: self.inputs(name, &set.fields.inputs)?,
        })
    }

    fn fields(&mut self, name: &str, fields: &Fields) -> Result<Vec<(Role, description::Field)>, DataError> {
        let save = |(at, (role, field)): (usize, (&Role, &Field))| {
            // Users' names stay out of paths.
            let field = match role {
                Role::Features => self.field(&format!("{name}-features"), &self.store.narrowed(field)?),
                _ => self.field(&format!("{name}-field-{at}"), field),
            };
            Ok((role.clone(), field?))
        };
        fields.iter().enumerate().map(save).collect()
    }

    fn inputs(&mut self, name: &str, inputs: &Inputs) -> Result<Option<description::Inputs>, DataError> {
        let mut columns = Vec::new();
        for (at, part) in inputs.parts.iter().enumerate() {
            let field = self.field(&format!("{name}-input-{at}"), &part.field)?;
            columns.push((part.column.clone(), part.fit, field));
        }
        Ok((!columns.is_empty()).then(|| description::Inputs { columns, normalized: inputs.normalized.clone() }))
    }

    fn field(&mut self, name: &str, field: &Field) -> Result<description::Field, DataError> {
        use description::Field::{Bf16, Codes, F16, F32, Lists, Numbers};
        Ok(match field.storage() {
            Storage::Floats { width, values } => F32(self.array(name, values, *width)?),
            Storage::Stored { width, values } => match values {
                StoredFeatures::F32(values) => F32(self.array(name, values, *width)?),
                StoredFeatures::F16(values) => F16(self.array(name, values, *width)?),
                StoredFeatures::Bf16(values) => Bf16(self.array(name, values, *width)?),
                StoredFeatures::Computed(_) => self.field(name, &self.store.narrowed(field)?)?,
            },
            Storage::Numbers(values) => Numbers(self.array(name, values, 1)?),
            Storage::Codes { sizes, names, codes } => Codes {
                sizes: sizes.to_vec(),
                names: names.as_ref().map(listed),
                codes: self.array(name, codes, sizes.len())?,
            },
            Storage::Lists { size: [size], offsets, codes } => Lists {
                size: *size,
                offsets: self.array(&format!("{name}-offsets"), offsets, 1)?,
                codes: self.array(name, codes, 1)?,
            },
        })
    }

    fn array<T: Element>(&mut self, name: &str, values: &[T], width: usize) -> Result<Entry, DataError> {
        let draft = &self.store.draft;
        let Some(array) = draft.holder(bytemuck::cast_slice(values)) else {
            return self.array(name, &self.store.copy(values, width)?, width);
        };
        if let Some((_, entry)) = self.saved.get(&array.path) {
            return Ok(entry.clone());
        }
        let entry = Entry { file: format!("{name}.npy"), shape: array.shape, crc32: array.checksum };
        let path = draft.path().join(&entry.file);
        folder::sync(&array.path)?;
        fs::rename(&array.path, &path).map_err(DataError::write(path))?;
        array.is_kept.store(true, Ordering::Relaxed);
        self.saved.insert(array.path.clone(), (array, entry.clone()));
        Ok(entry)
    }
}
