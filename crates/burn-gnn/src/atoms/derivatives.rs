//! Forces and virials, from the gradient of the energy with respect to the edge vectors.

use burn::prelude::*;

use crate::{
    batch::{Batch, GraphModel, Outputs, PredictError},
    data::Field,
    graph::Graph,
    ops::{Reduce, backward_from, map_rows, minus, scatter, times},
};

/// A model's atomic energies and their gradient, without autodiff.
pub(crate) struct Response {
    /// `[atoms, 1]`.
    pub energies: Tensor<2>,
    /// The gradient of the total energy with respect to each edge's vector, `[edges, 3]`.
    pub gradient: Tensor<2>,
    pub vectors: Tensor<2>,
    pub graph: Graph,
}

impl Response {
    /// Runs one forward and one backward pass. The model's parameters should not require gradients.
    pub fn of(model: &impl GraphModel, batch: &Batch) -> Result<Self, PredictError> {
        let edges = batch.edges();
        let vectors = edge_vectors(batch).without_autodiff();
        let leaf = vectors.clone().autodiff().require_grad();
        let energies = atomic_energies(model, batch, leaf.clone())?;
        let gradient = if edges.graph().num_edges() == 0 {
            vectors.clone()
        } else {
            let grads = energies.is_tracked().then(|| backward_from(energies.clone(), energies.ones_like()));
            let cause = "the energies do not depend on `Atoms::vectors`, so there are no forces";
            grads
                .and_then(|grads| leaf.grad(&grads))
                .ok_or_else(|| PredictError::Output(cause.into()))?
        };
        Ok(Self { energies: energies.without_autodiff(), gradient, vectors, graph: edges.graph().clone() })
    }

    /// The force on each atom, `[atoms, 3]`. An edge's vector grows with its source's position, and shrinks with its
    /// target's.
    pub fn forces(&self) -> Tensor<2> {
        let [at_targets, at_sources] =
            [self.graph.targets(), self.graph.sources()].map(|ends| scatter(self.gradient.clone(), ends, Reduce::Sum));
        minus(at_targets, at_sources)
    }

    /// Each atom's share of the derivative of the energy with respect to a symmetric strain, `[atoms, 9]`.
    pub fn strain_derivatives(&self) -> Tensor<2> {
        let row = |axis| {
            let component = map_rows(self.vectors.clone(), 1, |vectors| vectors.narrow(1, axis, 1));
            scatter(times(self.gradient.clone(), component), self.graph.targets(), Reduce::Sum)
        };
        let outer = Tensor::stack::<3>((0..3).map(row).collect(), 1);
        ((outer.clone() + outer.swap_dims(1, 2)) * 0.5).flatten(1, 2)
    }
}

/// Runs the model with other edge vectors, and checks that it returns one energy for each atom.
pub(crate) fn atomic_energies(
    model: &impl GraphModel,
    batch: &Batch,
    vectors: Tensor<2>,
) -> Result<Tensor<2>, PredictError> {
    let moved = batch.clone().with_edges(batch.graph().with_features(vectors));
    let energies = Into::<Outputs>::into(model.forward_batch(&moved)).of_nodes(batch, 0)?;
    match energies.dims() {
        [_, 1] => Ok(energies),
        [_, width] => Err(PredictError::Output(format!("it has {width} columns, but each atom has one energy"))),
    }
}

/// The vector of each edge of a batch of structures.
pub(crate) fn edge_vectors(batch: &Batch) -> Tensor<2> {
    batch.edges().features().expect("the edges of structures have vectors")
}

/// The volume of each structure of the batch, which is NaN for a molecule.
pub(crate) fn volumes(batch: &Batch) -> &[f64] {
    batch
        .seeds()
        .fields
        .get("volume")
        .and_then(Field::as_numbers)
        .expect("structures have volumes")
}
