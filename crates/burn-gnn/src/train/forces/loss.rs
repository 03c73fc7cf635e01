//! The loss on energies, forces and stresses.

use burn::prelude::*;

use crate::{
    atoms::derivatives::{Response, volumes},
    batch::Batch,
    data::Field,
    graph::upload,
    ops::{Reduce, scatter},
};

/// The weights of a force field's loss, which for each structure is
///
/// ```text
/// energy * (error of the energy per atom)^2 + forces * mean(error of a force)^2 + stress * mean(error of the stress)^2
/// ```
///
/// The means are over components, and a label that a structure lacks adds nothing. Errors are measured in the
/// [unit](crate::data::EnergyScale::unit) of the data set's scale. The defaults suit positions in ångströms.
#[derive(Config, Debug, Copy, PartialEq)]
#[non_exhaustive]
pub struct ForceLoss {
    /// The weight of the energy per atom.
    #[config(default = 10.0)]
    pub energy: f64,
    /// The weight of the forces.
    #[config(default = 1.0)]
    pub forces: f64,
    /// The weight of the stress.
    #[config(default = 100.0)]
    pub stress: f64,
}

/// One kind of label of a batch: the model's errors, which are zero where the label is missing.
pub(crate) struct Errors {
    pub values: Tensor<2>,
    /// For each row, its weight in the sum of its structure's loss. It is zero where the label is missing.
    shares: Vec<f64>,
}

impl Errors {
    /// The errors of the energy per atom, of the forces and of the stress, for those that the batch has labels of.
    pub fn of(response: &Response, batch: &Batch) -> [Option<Self>; 3] {
        let members = response.graph.membership();
        let sizes = Vec::from_iter(members.ids().counts().into_iter().map(f64::from));
        let totals = |of_atoms: Tensor<2>| scatter(of_atoms, members, Reduce::Sum);
        let divided = |rows: Tensor<2>, divisors: &[f64]| {
            let factors = divisors.iter().map(|divisor| if divisor.is_nan() { 0.0 } else { divisor.recip() });
            let factors = upload::floats(factors.collect(), [divisors.len(), 1], response.graph.device(), rows.dtype());
            rows * factors
        };
        let floats = |field: Option<&Field>| {
            let values = field.and_then(Field::as_floats).expect("a batch of structures has labels");
            Vec::from_iter(values.iter().map(|&value| f64::from(value)))
        };
        let energies = batch.seeds().labels.as_ref().expect("a batch of structures has labels").as_floats();
        let energies = energies.iter().zip(&sizes).map(|(&energy, size)| f64::from(energy) / size).collect();
        let share_of_atom = |atom: usize| (3.0 * sizes[members.as_slice()[atom] as usize]).recip();
        [
            Self::new(energies, || divided(totals(response.energies.clone()), &sizes), |_| 1.0),
            Self::new(floats(batch.nodes().fields().get("forces")), || response.forces(), share_of_atom),
            Self::new(
                floats(batch.seeds().fields.get("stress")),
                || divided(totals(response.strain_derivatives()), volumes(batch)),
                |_| 1.0 / 9.0,
            ),
        ]
    }

    fn new(labels: Vec<f64>, predict: impl FnOnce() -> Tensor<2>, share: impl Fn(usize) -> f64) -> Option<Self> {
        labels.iter().find(|label| !label.is_nan())?;
        let predicted = predict();
        let ([rows, width], device, dtype) =
            (predicted.dims(), predicted.device().without_autodiff(), predicted.dtype());
        let known = Vec::from_iter(labels.iter().step_by(width).map(|label| f64::from(!label.is_nan())));
        let shares = known.iter().enumerate().map(|(row, known)| known * share(row)).collect();
        let labels = labels.into_iter().map(|label| if label.is_nan() { 0.0 } else { label }).collect();
        let values = predicted * upload::floats(known, [rows, 1], &device, dtype)
            - upload::floats(labels, [rows, width], &device, dtype);
        Some(Self { values, shares })
    }

    /// The number of values that have a label.
    pub fn count(&self) -> usize {
        self.shares.iter().filter(|&&share| share > 0.0).count() * self.values.dims()[1]
    }
}

impl ForceLoss {
    /// The sum of the structures' losses, or `None` if none of them has a label.
    pub(crate) fn total(&self, errors: &[Option<Errors>; 3]) -> Option<Tensor<1>> {
        let term = |(errors, weight): (&Option<Errors>, f64)| {
            let Errors { values, shares } = errors.as_ref()?;
            let weights = shares.iter().map(|share| share * weight).collect();
            let weights =
                upload::floats(weights, [shares.len(), 1], &values.device().without_autodiff(), values.dtype());
            Some((values.clone() * values.clone() * weights).sum())
        };
        errors.iter().zip(self.weights()).filter_map(term).reduce(Tensor::add)
    }

    pub(crate) fn weights(&self) -> [f64; 3] {
        [self.energy, self.forces, self.stress]
    }

    #[track_caller]
    pub(crate) fn checked(self) -> Self {
        let weights = self.weights();
        assert!(
            weights.iter().all(|weight| (0.0..f64::INFINITY).contains(weight)) && weights != [0.0; 3],
            "the weights of {self:?} must be finite, not negative, and not all zero"
        );
        self
    }
}
