//! The parameters' gradient of a loss on forces, without second derivatives.
//!
//! Forces and stresses are linear in `g`, the gradient of the energy `E` with respect to the edge vectors `r`. With
//! `u = dLoss/dg` held constant, the parameters' gradient of the loss is that of `u . g`, which is the derivative of `E`
//! along `u`. A central difference, `(E(r + hu) - E(r - hu)) / 2h`, gives it in two ordinary passes, and the mean of
//! the two also serves for the loss on the energy. Unlike a tangent pass, this needs no rule for each operation, so it
//! works for users' own layers and on every device.

use burn::{
    optim::{GradientsAccumulator, GradientsParams},
    prelude::*,
    tensor::DType,
};

use super::loss::{Errors, ForceLoss};
use crate::{
    atoms::derivatives::{Response, atomic_energies},
    batch::{Batch, GraphModel, PredictError},
    memory::phase,
    ops::{backward_from, divided, seeds::Streams},
};

/// The largest change of a component of an edge's vector. A larger one adds truncation error, and a smaller one adds
/// rounding error. In f32 both are then near 1e-4 of the gradient, if the vectors are in ångströms.
pub(super) fn largest_move(dtype: DType) -> f64 {
    if dtype == DType::F64 { 1e-5 } else { 4e-3 }
}

/// Runs a model several times on one batch, with one neighbour list and the same dropout masks.
pub(super) struct Passes<'a, M> {
    model: &'a M,
    batch: &'a Batch,
    dropout: Streams,
}

impl<'a, M: GraphModel> Passes<'a, M> {
    pub fn new(model: &'a M, batch: &'a Batch) -> Self {
        Self { model, batch, dropout: Streams::draw(&batch.device().clone().without_autodiff()) }
    }

    pub fn response(&self) -> Result<Response, PredictError> {
        self.dropout.within(0, || Response::of(&self.model.clone().no_grad(), self.batch))
    }

    /// The atomic energies at these edge vectors, and the parameters' gradient of their sum with these weights.
    pub fn at(&self, vectors: Tensor<2>, weights: Tensor<2>) -> Result<(Tensor<2>, GradientsParams), PredictError> {
        let energies = self.dropout.within(0, || atomic_energies(self.model, self.batch, vectors.autodiff()))?;
        let grads = GradientsParams::from_grads(backward_from(energies.clone(), weights), self.model);
        Ok((energies.without_autodiff(), grads))
    }
}

/// The loss of a batch, as its share of the mean over `structures` structures, and the parameters' gradient of that.
pub(crate) fn loss_and_gradient<M: GraphModel>(
    model: &M,
    batch: &Batch,
    weights: &ForceLoss,
    structures: usize,
) -> Result<(Tensor<1>, GradientsParams), PredictError> {
    let passes = Passes::new(model, batch);
    let response = {
        let _phase = phase("forward");
        passes.response()?
    };
    let _phase = phase("backward");
    let leaf = |tensor: Tensor<2>| tensor.autodiff().require_grad();
    let response = Response { energies: leaf(response.energies), gradient: leaf(response.gradient), ..response };
    let Some(total) = weights.total(&Errors::of(&response, batch)) else {
        return Ok((Tensor::zeros([1], response.graph.device()), GradientsParams::new()));
    };
    let loss = divided(total, structures as f64);
    let grads = loss.backward();
    let Response { energies, gradient, vectors, graph } = response;
    let of_energies = energies.grad(&grads).unwrap_or_else(|| energies.without_autodiff().zeros_like());
    let Some(direction) = gradient.grad(&grads).filter(|_| graph.num_edges() > 0) else {
        return Ok((loss, passes.at(vectors, of_energies)?.1));
    };

    // The step stays on the device, as its inverse, which is zero and not infinite if the forces are already exact.
    let largest = direction.clone().abs().max().unsqueeze::<2>().clamp_min(f32::MIN_POSITIVE);
    let inverse_step = largest / largest_move(vectors.dtype());
    let mut total = GradientsAccumulator::new();
    for sign in [1.0, -1.0] {
        let moved = vectors.clone() + direction.clone() / inverse_step.clone() * sign;
        total.accumulate(model, passes.at(moved, (of_energies.clone() + inverse_step.clone() * sign) * 0.5)?.1);
    }
    Ok((loss, total.grads()))
}
