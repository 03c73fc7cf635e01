use burn_gnn_graph::PeriodicCell;

use super::Element;
use crate::{DataError, error::ensure};

/// A molecule or a crystal: atoms in space, with any known energy, forces and stress.
///
/// The library does not convert units. The manual and the defaults assume ångströms and electronvolts.
///
/// ```
/// # use burn_gnn_data::Structure;
/// let elements = vec!["Cs".parse()?, "Cl".parse()?];
/// let lattice = [[4.12, 0.0, 0.0], [0.0, 4.12, 0.0], [0.0, 0.0, 4.12]];
/// let mut crystal = Structure::new(elements, vec![[0.0; 3], [2.06; 3]]).with_cell(lattice, [true; 3]);
/// crystal.energy = Some(-6.6);
/// # Ok::<(), burn_gnn_data::DataError>(())
/// ```
#[derive(Debug, Clone, PartialEq)]
#[non_exhaustive]
pub struct Structure {
    /// The element of each atom.
    pub elements: Vec<Element>,
    /// The Cartesian position of each atom. It may lie outside the cell.
    pub positions: Vec<[f64; 3]>,
    /// The cell, with one lattice vector in each row.
    pub lattice: Option<[[f64; 3]; 3]>,
    /// Whether the structure repeats along each lattice vector.
    pub periodic: [bool; 3],
    /// The total energy.
    pub energy: Option<f64>,
    /// The force on each atom, which is the negative gradient of the energy.
    pub forces: Option<Vec<[f64; 3]>>,
    /// The derivative of the energy with respect to strain, divided by the volume. As in ASE, it is positive under
    /// tension. Training uses it only if the structure has a [volume](Self::volume).
    pub stress: Option<[[f64; 3]; 3]>,
    /// The other keys and values of an XYZ file's comment line. A word without a value has an empty one.
    pub info: Vec<(String, String)>,
    /// The other columns of an XYZ file.
    pub columns: Vec<AtomColumn>,
}

/// A property of each atom that is only carried from a file that is read to one that is written.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct AtomColumn {
    /// The property's name.
    pub name: String,
    /// Its type in extended XYZ: `R` for real, `I` for integer, `L` for logical or `S` for string.
    pub kind: char,
    /// The number of values for each atom.
    pub width: usize,
    /// The values as they were written, atom by atom.
    pub values: Vec<String>,
}

impl Structure {
    /// Creates a molecule, without a cell or labels.
    pub fn new(elements: Vec<Element>, positions: Vec<[f64; 3]>) -> Self {
        Self {
            elements,
            positions,
            lattice: None,
            periodic: [false; 3],
            energy: None,
            forces: None,
            stress: None,
            info: Vec::new(),
            columns: Vec::new(),
        }
    }

    /// Sets the lattice vectors, as rows, and whether the structure repeats along each.
    #[must_use]
    pub fn with_cell(self, lattice: [[f64; 3]; 3], periodic: [bool; 3]) -> Self {
        Self { lattice: Some(lattice), periodic, ..self }
    }

    /// The number of atoms.
    pub fn num_atoms(&self) -> usize {
        self.elements.len()
    }

    /// The volume of the cell, if the structure is periodic and has three independent lattice vectors.
    pub fn volume(&self) -> Option<f64> {
        let [a, b, c] = self.lattice.filter(|_| self.periodic.contains(&true))?;
        let term =
            |axis: usize| a[axis] * (b[(axis + 1) % 3] * c[(axis + 2) % 3] - b[(axis + 2) % 3] * c[(axis + 1) % 3]);
        Some((0..3).map(term).sum::<f64>().abs()).filter(|&volume| volume > 0.0)
    }

    pub(crate) fn cell(&self) -> Result<PeriodicCell, DataError> {
        ensure!(
            self.lattice.is_some() || !self.periodic.contains(&true),
            DataError::Invalid,
            "it is periodic, but has no lattice vectors"
        );
        Ok(PeriodicCell::new(&self.lattice.unwrap_or_default(), &self.periodic)?)
    }

    /// Checks that the parts agree with each other, and that all numbers are finite.
    pub(crate) fn check(&self) -> Result<(), DataError> {
        let atoms = self.num_atoms();
        ensure!(atoms > 0, DataError::Invalid, "it has no atoms");
        for (name, rows) in [("positions", Some(&self.positions)), ("forces", self.forces.as_ref())] {
            let count = rows.map_or(atoms, Vec::len);
            ensure!(count == atoms, DataError::Invalid, "it has {atoms} atoms, but {count} {name}");
        }
        for AtomColumn { name, width, values, .. } in &self.columns {
            ensure!(
                values.len() == atoms * width,
                DataError::Invalid,
                "its column `{name}` does not have a row for each of the {atoms} atoms"
            );
        }
        let numbers: [(&str, &[f64]); 5] = [
            ("positions", self.positions.as_flattened()),
            ("lattice vectors", self.lattice.as_slice().as_flattened().as_flattened()),
            ("energy", self.energy.as_slice()),
            ("forces", self.forces.as_deref().unwrap_or_default().as_flattened()),
            ("stress", self.stress.as_slice().as_flattened().as_flattened()),
        ];
        for (name, values) in numbers {
            ensure!(
                values.iter().all(|value| value.is_finite()),
                DataError::Invalid,
                "a value of its {name} is not finite"
            );
        }
        self.cell().map(drop)
    }

    pub(crate) fn check_all(structures: &[Self]) -> Result<(), DataError> {
        let mut numbered = structures.iter().enumerate();
        numbered.try_for_each(|(number, structure)| structure.check().map_err(Self::blame(number)))
    }

    /// Names the structure with this index in an error.
    pub(crate) fn blame(number: usize) -> impl Fn(DataError) -> DataError {
        move |cause| DataError::Invalid(format!("structure {number}, counted from 0: {cause}"))
    }
}
