//! The checks that a model is fit to be trained on forces.

use burn::{optim::GradientsParams, prelude::*, tensor::DType};
use burn_gnn_data::internal::sample_structures;
use rand::{RngExt, SeedableRng, rngs::Xoshiro256PlusPlus};

use super::gradient::{Passes, largest_move};
use crate::{
    atoms::{
        ForceModel,
        derivatives::{atomic_energies, edge_vectors},
    },
    batch::{Batch, GraphModel},
    data::{Element, Structure},
    graph::upload,
    reflect::gradients::map_gradients,
    train::TaskError,
};

/// The relative difference beyond which a model is refused: above the rounding of a smooth model, below a ReLU's kinks.
const TOLERANCE: f64 = 0.03;
/// The rounding error of a pass is taken to be at most this many times the precision of its dtype.
const ROUNDINGS: f64 = 16.0;
/// A single random direction too often crosses few kinks, or is nearly orthogonal to what a gradient lacks.
const DIRECTIONS: usize = 4;

/// Checks the central difference that training relies on, along fixed directions. Its slope must agree with the
/// model's own gradient, and its gradient for the parameters must stay the same when the step is doubled.
pub(crate) fn check_differences<M: GraphModel>(model: &M, batch: &Batch) -> Result<(), TaskError> {
    let passes = Passes::new(model, batch);
    let response = passes.response()?;
    let (dims, dtype, device) = (response.vectors.dims(), response.vectors.dtype(), response.graph.device());
    if dims[0] == 0 {
        return Ok(());
    }
    let (mut random, step) = (Xoshiro256PlusPlus::seed_from_u64(0), largest_move(dtype));
    let directions =
        [(); DIRECTIONS].map(|()| Vec::from_iter((0..3 * dims[0]).map(|_| random.random_range(-1.0..1.0))));
    let precision = ROUNDINGS * if dtype == DType::F64 { f64::EPSILON } else { f32::EPSILON.into() };
    let difference = |direction: &[f64], step: f64| -> Result<[Difference; 2], TaskError> {
        let moves = upload::floats(direction.into(), dims, device, dtype);
        let side = |sign: f64| -> Result<_, TaskError> {
            let moved = response.vectors.clone() + moves.clone() * (sign * step);
            let (energies, grads) = passes.at(moved, response.energies.ones_like())?;
            Ok([on_host(energies)?, flattened(model, grads)?])
        };
        let (ahead, behind) = (side(1.0)?, side(-1.0)?);
        Ok([0, 1].map(|part| Difference::new(&ahead[part], &behind[part], step, precision)))
    };
    let mut of_energies = Vec::new();
    for direction in &directions {
        let ([energies, narrow], [_, wide]) = (difference(direction, step)?, difference(direction, 2.0 * step)?);
        of_energies.push(energies);
        let change = norm(narrow.slopes.iter().zip(&wide.slopes).map(|(narrow, wide)| narrow - wide));
        let size = norm(narrow.slopes.iter().copied());
        if change > TOLERANCE * size + narrow.rounding {
            return Err(TaskError::NotSmooth(format!(
                "its gradient changes by {:.0}% when the step of the finite difference is doubled. Replace ReLU, max \
                 aggregation, clamps and absolute values by smooth functions such as `Activation::Silu`, and Burn's \
                 `Dropout` by an `Epilogue`. Compute in f32 or f64, without TF32, and give lengths in ångströms",
                100.0 * change / size
            )));
        }
    }
    let gradient = on_host(response.gradient)?;
    for (direction, energies) in directions.iter().zip(of_energies) {
        let expected: f64 = gradient.iter().zip(direction).map(|(gradient, direction)| gradient * direction).sum();
        let slope: f64 = energies.slopes.iter().sum();
        if (slope - expected).abs() > TOLERANCE * norm(gradient.iter().copied()) + energies.rounding {
            return Err(TaskError::NotSmooth(format!(
                "its energy changes at the rate {slope:.3e} when the atoms move, but its gradient gives \
                 {expected:.3e}. Compute everything from `Atoms::vectors`, without detaching it or copying it to the host"
            )));
        }
    }
    Ok(())
}

/// Checks that the energy does not jump when an atom crosses the cutoff of another. `model` must be in evaluation mode.
pub(crate) fn check_cutoff(model: &impl ForceModel, element: Element, device: &Device) -> Result<(), TaskError> {
    let cutoff = model.cutoff();
    // The first atom has a second neighbour, so that a mean over neighbours shows too.
    let energy = |distance: f64| -> Result<f64, TaskError> {
        let positions = [0.0, -0.3, distance].map(|place| [place * cutoff, 0.0, 0.0]);
        let batch =
            Batch::new(sample_structures(&[Structure::new(vec![element; 3], positions.into())], 0, cutoff)?, device);
        Ok(on_host(atomic_energies(model, &batch, edge_vectors(&batch))?)?.iter().sum())
    };
    let (near, inside, outside) = (energy(0.3)?, energy(0.9999)?, energy(1.0001)?);
    if (inside - outside).abs() > 0.1 * TOLERANCE * (near - outside).abs() + 1e-5 * outside.abs() {
        return Err(TaskError::NotSmooth(format!(
            "its energy jumps when an atom crosses the cutoff of {cutoff}. Give its layers that cutoff, or weight the \
             edges with `Atoms::envelope`, and sum the messages instead of averaging them"
        )));
    }
    Ok(())
}

/// A central difference of a list of values.
struct Difference {
    slopes: Vec<f64>,
    /// A bound on the norm of the slopes' rounding errors.
    rounding: f64,
}

impl Difference {
    fn new(ahead: &[f64], behind: &[f64], step: f64, precision: f64) -> Self {
        let slopes = ahead.iter().zip(behind).map(|(ahead, behind)| (ahead - behind) / (2.0 * step)).collect();
        Self { slopes, rounding: precision * norm(ahead.iter().copied()) / (2.0 * step) }
    }
}

fn norm(values: impl Iterator<Item = f64>) -> f64 {
    values.map(|value| value * value).sum::<f64>().sqrt()
}

fn flattened(model: &impl Module, mut grads: GradientsParams) -> Result<Vec<f64>, TaskError> {
    let mut parts = Vec::new();
    map_gradients(model, &mut grads, |grad| {
        parts.push(on_host(grad.clone()));
        grad
    });
    Ok(parts.into_iter().collect::<Result<Vec<_>, _>>()?.concat())
}

fn on_host<const D: usize>(tensor: Tensor<D>) -> Result<Vec<f64>, TaskError> {
    let values: Vec<f64> = tensor.try_to_vec_as().map_err(|cause| TaskError::device(&tensor.device(), cause))?;
    if values.iter().all(|value| value.is_finite()) { Ok(values) } else { Err(TaskError::NotFinite) }
}
