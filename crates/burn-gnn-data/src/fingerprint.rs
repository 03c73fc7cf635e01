//! Checksums that identify a data set, so that a training run is not resumed on different data.

use std::fmt;

use flate2::Crc;

use crate::{Field, Fields, GraphData, Labels, Links, Structure, graph::Storage};

/// A store's features may be far larger than memory, so only about this many of their values are read.
const STORED_VALUES: usize = 1 << 22;

/// A checksum of everything that is added to it. It is stored in checkpoints, so it must not change between releases.
#[derive(Debug, Default)]
pub struct Fingerprint(Crc);

impl Fingerprint {
    /// Adds a list of numbers.
    #[must_use]
    pub fn numbers<T: bytemuck::Pod>(mut self, values: &[T]) -> Self {
        self.0.update(&(values.len() as u64).to_le_bytes());
        self.0.update(bytemuck::cast_slice(values));
        self
    }

    /// Adds the edges of a graph.
    #[must_use]
    pub fn edges(self, graph: &GraphData) -> Self {
        graph.edges.iter().fold(self, |sum, set| {
            let incoming = set.topology.incoming();
            sum.numbers(&incoming.offsets).numbers(&incoming.sources)
        })
    }

    /// Adds the fields of a graph's nodes and edges.
    #[must_use]
    pub fn graph_fields(self, graph: &GraphData) -> Self {
        let of_nodes = graph.nodes.iter().map(|set| &set.fields);
        of_nodes.chain(graph.edges.iter().map(|set| &set.fields)).fold(self, Self::fields)
    }

    /// Adds labels, with the names of their classes.
    #[must_use]
    pub fn labels(self, labels: &Labels) -> Self {
        let sum = self.numbers(labels.as_floats());
        labels.all_names().fold(sum, |sum, name| sum.numbers(name.as_bytes()))
    }

    /// Adds links, with their fields.
    #[must_use]
    pub fn links(self, links: &Links) -> Self {
        let triples = Vec::from_iter(links.triples().iter().copied().map(<[u32; 3]>::from));
        self.numbers(&triples).fields(links.fields())
    }

    /// Adds structures, with their labels.
    #[must_use]
    pub fn structures(self, structures: &[Structure]) -> Self {
        structures.iter().fold(self, |sum, structure| {
            sum.numbers(&Vec::from_iter(structure.elements.iter().map(|element| element.number())))
                .numbers(&structure.positions)
                .numbers(structure.lattice.as_slice())
                .numbers(&structure.periodic.map(u8::from))
                .numbers(structure.energy.as_slice())
                .numbers(structure.forces.as_deref().unwrap_or_default())
                .numbers(structure.stress.as_slice())
        })
    }

    /// Adds fields.
    #[must_use]
    pub fn fields(self, fields: &Fields) -> Self {
        fields.iter().fold(self, |sum, (_, field)| sum.field(field))
    }

    fn field(self, field: &Field) -> Self {
        match field.storage() {
            Storage::Floats { values, .. } => self.numbers(values),
            Storage::Stored { width, .. } => {
                let step = (field.rows() * width).div_ceil(STORED_VALUES).max(1);
                self.field(&field.select(&Vec::from_iter((0..field.rows() as u32).step_by(step))))
            }
            Storage::Numbers(values) => self.numbers(values),
            Storage::Codes { codes, .. } => self.numbers(codes),
            Storage::Lists { offsets, codes, .. } => self.numbers(offsets).numbers(codes),
        }
    }
}

impl fmt::Display for Fingerprint {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:08x}", self.0.sum())
    }
}
