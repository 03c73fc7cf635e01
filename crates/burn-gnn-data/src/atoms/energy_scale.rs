use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use super::{Element, Structure};
use crate::{DataError, error::listed};

/// The ridge of the least-squares fit, relative to the mean diagonal. It picks the smallest reference energies when the
/// compositions do not determine them, as when all structures are one molecule.
const RIDGE: f64 = 1e-8;
/// Fitting what is left this many times removes the bias of the ridge.
const ROUNDS: usize = 4;

/// Converts a model's outputs to energies: `unit * output + reference energy`, summed over the atoms in f64.
///
/// A total energy is often a million times larger than the differences that matter, which f32 could not hold. The model
/// therefore learns only what the reference energies leave.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct EnergyScale {
    references: BTreeMap<Element, f64>,
    unit: f64,
}

impl EnergyScale {
    /// Creates a scale from a reference energy for each element, such as that of an isolated atom, and from the energy
    /// that an output of 1 stands for.
    pub fn new(references: impl IntoIterator<Item = (Element, f64)>, unit: f64) -> Result<Self, DataError> {
        let references = BTreeMap::from_iter(references);
        if !(unit.is_normal() && unit > 0.0 && references.values().all(|energy| energy.is_finite())) {
            return Err(DataError::Invalid("reference energies must be finite, and their unit positive".into()));
        }
        Ok(Self { references, unit })
    }

    /// Fits the reference energies by least squares. The unit is the root mean square of the forces or, without forces,
    /// that of the remaining energy per atom.
    pub(crate) fn fit(structures: &[&Structure]) -> Self {
        let elements = BTreeSet::from_iter(structures.iter().flat_map(|structure| structure.elements.iter().copied()));
        let elements = Vec::from_iter(elements);
        let equation = |structure: &&Structure| {
            let (energy, atoms) = (structure.energy?, structure.num_atoms() as f64);
            let mut shares = BTreeMap::new();
            for element in &structure.elements {
                *shares.entry(elements.partition_point(|other| other < element)).or_insert(0.0) += atoms.recip();
            }
            Some(Equation { shares: Vec::from_iter(shares), energy: energy / atoms })
        };
        let equations = Vec::from_iter(structures.iter().filter_map(equation));
        let references = least_squares(&equations, elements.len());

        let forces = structures.iter().filter_map(|structure| structure.forces.as_ref()).flatten().flatten();
        let unit = root_mean_square(forces.copied())
            .or_else(|| root_mean_square(equations.iter().map(|equation| equation.residual(&references))));
        Self { references: elements.into_iter().zip(references).collect(), unit: unit.unwrap_or(1.0) }
    }

    /// Each known element with its reference energy, in order of atomic number.
    pub fn references(&self) -> impl ExactSizeIterator<Item = (Element, f64)> {
        self.references.iter().map(|(&element, &energy)| (element, energy))
    }

    /// The energy that an output of 1 stands for.
    pub fn unit(&self) -> f64 {
        self.unit
    }

    /// The sum of the reference energies of a structure's atoms. Returns an error if an element has none.
    pub fn reference_of(&self, structure: &Structure) -> Result<f64, DataError> {
        let of_atom = |element: &Element| {
            self.references.get(element).ok_or_else(|| {
                let known = listed(self.references.keys().map(|element| element.symbol()));
                DataError::Invalid(format!("it contains {element}, but the elements of the training data are {known}"))
            })
        };
        structure.elements.iter().map(of_atom).sum()
    }
}

/// A structure's energy per atom, and each element's share of its atoms.
struct Equation {
    shares: Vec<(usize, f64)>,
    energy: f64,
}

impl Equation {
    fn residual(&self, references: &[f64]) -> f64 {
        self.energy - self.shares.iter().map(|&(element, share)| share * references[element]).sum::<f64>()
    }
}

fn least_squares(equations: &[Equation], elements: usize) -> Vec<f64> {
    let mut references = vec![0.0; elements];
    if equations.is_empty() {
        return references;
    }
    let mut normal = vec![vec![0.0; elements]; elements];
    for Equation { shares, .. } in equations {
        for &(row, first) in shares {
            shares.iter().for_each(|&(column, second)| normal[row][column] += first * second);
        }
    }
    let ridge = RIDGE * (0..elements).map(|element| normal[element][element]).sum::<f64>() / elements as f64;
    (0..elements).for_each(|element| normal[element][element] += ridge);
    for _ in 0..ROUNDS {
        let mut right = vec![0.0; elements];
        for equation in equations {
            let residual = equation.residual(&references);
            equation.shares.iter().for_each(|&(element, share)| right[element] += share * residual);
        }
        references
            .iter_mut()
            .zip(solve(normal.clone(), right))
            .for_each(|(energy, change)| *energy += change);
    }
    references
}

/// Gauss-Jordan elimination, which needs no pivoting because the matrix is positive definite.
fn solve(mut matrix: Vec<Vec<f64>>, mut right: Vec<f64>) -> Vec<f64> {
    for pivot in 0..right.len() {
        let pivot_row = matrix[pivot].clone();
        for row in (0..right.len()).filter(|&row| row != pivot) {
            let factor = matrix[row][pivot] / pivot_row[pivot];
            matrix[row].iter_mut().zip(&pivot_row).for_each(|(value, other)| *value -= factor * other);
            right[row] -= factor * right[pivot];
        }
    }
    right.iter().enumerate().map(|(row, value)| value / matrix[row][row]).collect()
}

/// `None` if there are no values, or if they are all zero but for rounding.
fn root_mean_square(values: impl Iterator<Item = f64>) -> Option<f64> {
    const NEGLIGIBLE: f64 = 1e-9;
    let (sum, count) = values.fold((0.0, 0.0), |(sum, count), value| (sum + value * value, count + 1.0));
    Some(f64::sqrt(sum / count)).filter(|&size| size > NEGLIGIBLE)
}
