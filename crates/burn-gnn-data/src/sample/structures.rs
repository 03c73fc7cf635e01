use std::sync::Arc;

use burn_gnn_graph::{Ids, NeighborQuery, Neighborhoods, Points, Topology};

use super::{Sample, Sampler, Seeds, check_items, sampled_graph::SampledGraph, seeds::SeedKind};
use crate::{
    DataError, Element, Field, Fields, GraphData, Labels, Role, Split, Structure, StructureDataset, error::ensure,
};

/// Builds mini-batches of structures, with an edge between any two atoms that are closer than a cutoff.
///
/// Neighbours are found for each mini-batch, so a data set takes no memory for edges. The labels are divided by the
/// [unit](crate::EnergyScale::unit) of the data set's scale, and a missing one is NaN.
///
/// | Part of a mini-batch | Holds |
/// |---|---|
/// | The nodes' `Role::Codes` | The atomic numbers |
/// | The edges' `Role::Features` | The vector from the target atom to the source atom or its periodic image |
/// | The labels | The energy, less the reference energies |
/// | The nodes' `"forces"` | The forces |
/// | The seeds' `"stress"` and `"volume"` | The nine components of the stress, and the cell's volume or NaN |
#[derive(Debug, Clone)]
pub struct StructureSampler {
    dataset: StructureDataset,
    structures: Vec<u32>,
    cutoff: f64,
}

impl StructureSampler {
    /// Creates a sampler over the structures of one split.
    ///
    /// Returns an error if the data set has no energy scale, or if a structure has an element that the scale lacks.
    pub fn new(dataset: &StructureDataset, split: Split, cutoff: f64) -> Result<Self, DataError> {
        let (scale, structures) = (dataset.energy_scale()?, dataset.split(split));
        for &number in structures {
            scale
                .reference_of(&dataset.structures()[number as usize])
                .map_err(Structure::blame(number as usize))?;
        }
        Ok(Self { dataset: dataset.clone(), structures: structures.into(), cutoff })
    }

    fn select(&self, numbers: &[u32]) -> Result<Vec<&Structure>, DataError> {
        check_items(numbers, self.dataset.structures().len())?;
        Ok(numbers.iter().map(|&number| &self.dataset.structures()[number as usize]).collect())
    }
}

impl Sampler for StructureSampler {
    fn items(&self) -> &[u32] {
        &self.structures
    }

    fn size(&self, structure: u32) -> [usize; 2] {
        // A structure that cannot be connected gives its error when it is sampled.
        self.size_of_sample(&[structure], 0).unwrap_or_default()
    }

    fn sample(&self, numbers: &[u32], seed: u64) -> Result<Sample, DataError> {
        let (structures, unit) = (self.select(numbers)?, self.dataset.energy_scale()?.unit());
        let mut forces = Vec::new();
        for structure in &structures {
            match &structure.forces {
                Some(known) => forces.extend(known.as_flattened().iter().map(|force| (force / unit) as f32)),
                None => forces.resize(forces.len() + 3 * structure.num_atoms(), f32::NAN),
            }
        }
        let graph = connect(&structures, numbers, self.cutoff)?.with_node_field("forces", Field::floats(3, forces)?)?;
        mini_batch(graph, self.seeds_of(numbers, seed)?)
    }

    fn seeds_of(&self, numbers: &[u32], _: u64) -> Result<Seeds, DataError> {
        let (structures, scale) = (self.select(numbers)?, self.dataset.energy_scale()?);
        let scaled = |value: Option<f64>| value.map_or(f32::NAN, |value| (value / scale.unit()) as f32);
        let (mut energies, mut stresses) = (Vec::new(), Vec::new());
        for structure in &structures {
            let reference = scale.reference_of(structure)?;
            energies.push(scaled(structure.energy.map(|energy| energy - reference)));
            let stress = structure.volume().and(structure.stress);
            stresses.extend((0..9).map(|part| scaled(stress.map(|stress| stress[part / 3][part % 3]))));
        }
        let mut seeds = unlabelled_seeds(&structures, numbers)?;
        seeds.fields.insert("stress".into(), Field::floats(9, stresses)?)?;
        Ok(Seeds { labels: Some(Labels::values(1, energies)?), ..seeds })
    }
}

/// Builds a mini-batch without labels. In errors, the structures are numbered from `first`.
pub fn sample_structures(structures: &[Structure], first: usize, cutoff: f64) -> Result<Sample, DataError> {
    let (structures, numbers) = (Vec::from_iter(structures), Vec::from_iter((first as u32..).take(structures.len())));
    for (structure, &number) in structures.iter().zip(&numbers) {
        structure.check().map_err(Structure::blame(number as usize))?;
    }
    mini_batch(connect(&structures, &numbers, cutoff)?, unlabelled_seeds(&structures, &numbers)?)
}

fn unlabelled_seeds(structures: &[&Structure], numbers: &[u32]) -> Result<Seeds, DataError> {
    let mut fields = Fields::new(numbers.len());
    let volumes = structures.iter().map(|structure| structure.volume().unwrap_or(f64::NAN));
    fields.insert("volume".into(), Field::numbers(volumes.collect()))?;
    Ok(Seeds { ids: numbers.into(), kind: SeedKind::Graphs, labels: None, fields })
}

/// The atoms and edges belong to no larger graph, so their ids are their positions in the mini-batch.
fn mini_batch(graph: GraphData, seeds: Seeds) -> Result<Sample, DataError> {
    let [nodes, edges] = [graph.num_nodes(), graph.num_edges()].map(|count| Ids::new(count, 0..count));
    Ok(Sample { graph: Arc::new(SampledGraph::part(graph, vec![nodes?], vec![edges?])), seeds })
}

fn connect(structures: &[&Structure], numbers: &[u32], cutoff: f64) -> Result<GraphData, DataError> {
    let atoms_alone = |structure: &&Structure| Topology::from_lists::<u32>(structure.num_atoms(), &[], &[]);
    let batch = Topology::batch(&structures.iter().map(atoms_alone).collect::<Result<Vec<_>, _>>()?)?;
    let cells = structures.iter().map(|structure| structure.cell()).collect::<Result<_, _>>()?;
    let positions = Vec::from_iter(structures.iter().flat_map(|structure| structure.positions.iter().copied()));
    let query = NeighborQuery { radius: Some(cutoff), cells: Some(cells), ..NeighborQuery::default() };
    let Neighborhoods { topology, translations, .. } = query.run(Points {
        positions: positions.as_flattened().into(),
        shape: [positions.len(), 3],
        batch: Some(&batch),
    })?;

    // The differences are taken in f64, so that they are as precise far from the origin as near it.
    let mut vectors = Vec::with_capacity(3 * topology.num_edges());
    for (edge, (source, target)) in topology.edges().enumerate() {
        let vector = [0, 1, 2].map(|axis| {
            let translation = translations.get(3 * edge + axis).unwrap_or(&0.0);
            (positions[source as usize][axis] - positions[target as usize][axis] + translation) as f32
        });
        let blame =
            |cause| Structure::blame(numbers[batch.membership().as_slice()[target as usize] as usize] as usize)(cause);
        ensure!(
            vector != [0.0; 3],
            |cause| blame(DataError::Invalid(cause)),
            "two of its atoms, or their periodic images, are both at {:?}",
            positions[target as usize]
        );
        vectors.extend(vector);
    }
    let elements = structures
        .iter()
        .flat_map(|structure| &structure.elements)
        .map(|element| element.number().into());
    GraphData::new(topology)?
        .with_node_field(Role::Codes, Field::codes([Element::BOUND], elements.collect())?)?
        .with_edge_field(Role::Features, Field::floats(3, vectors)?)
}
