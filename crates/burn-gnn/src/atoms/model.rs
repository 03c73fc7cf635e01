//! What a model of the energy is given, and what it must return.

use std::f64::consts::PI;

use burn::prelude::*;

use crate::{
    batch::{Batch, GraphModel},
    data::{Element, Field, Role},
    graph::{Graph, Index},
    ops::{divided, map_rows, transcendental},
    shape::as_matrix,
    spatial::lengths,
};

/// A model of the energy of each atom. Its `forward_batch` reads [`Atoms`], and returns `[atoms, 1]`.
///
/// The energy must be a smooth function of the edge vectors, so use activations such as SiLU, and not ReLU or max
/// aggregation. Each edge's effect must also fade to zero at the cutoff. A `ForceTask` checks both.
///
/// ```
/// # use burn::{module::Param, prelude::*};
/// # use burn_gnn::{atoms::*, prelude::*};
/// #[derive(Module, Debug)]
/// struct Model {
///     embedding: Param<Tensor<2>>,
///     block: SchNetBlock,
/// }
///
/// impl GraphModel for Model {
///     type Output = Tensor<2>;
///
///     fn forward_batch(&self, batch: &Batch) -> Tensor<2> {
///         let atoms = Atoms::of(batch);
///         let x = ops::gather(self.embedding.val(), &atoms.elements);
///         self.block.forward(x, atoms.graph.with_features(atoms.distances())).sum_dim(1)
///     }
/// }
///
/// impl ForceModel for Model {
///     fn cutoff(&self) -> f64 {
///         5.0
///     }
/// }
/// ```
pub trait ForceModel: GraphModel<Output = Tensor<2>> {
    /// Two atoms are joined by edges if they are closer than this.
    fn cutoff(&self) -> f64;
}

/// A mini-batch of structures, as a [`ForceModel`] sees it.
///
/// It has edge vectors instead of positions. The energy is therefore invariant to translations and to the choice of
/// periodic images, and its gradient gives both the forces and the stress.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct Atoms {
    /// The atomic number of each atom, with the bound [`Element::BOUND`].
    pub elements: Index,
    /// The edges between atoms within the cutoff, in both directions.
    pub graph: Graph,
    /// For each edge, the vector from its target to its source, `[edges, 3]`.
    pub vectors: Tensor<2>,
}

impl Atoms {
    /// Reads a batch of structures.
    ///
    /// # Panics
    ///
    /// If the batch does not come from a `ForceTask`, a [`Potential`](super::Potential) or a
    /// [`StructureSampler`](crate::data::StructureSampler).
    #[track_caller]
    pub fn of(batch: &Batch) -> Self {
        let edges = batch.edges();
        let codes = batch
            .nodes()
            .fields()
            .get(Role::Codes)
            .filter(|codes| codes.code_sizes() == [Element::BOUND]);
        let (Some(numbers), Some(vectors)) = (codes.and_then(Field::as_codes), edges.features()) else {
            panic!("the batch does not hold atomic structures; train a force field with a `ForceTask`")
        };
        let elements = Index::new(Element::BOUND, numbers, batch.device()).expect("the codes were checked");
        Self { elements, graph: edges.graph().clone(), vectors }
    }

    /// The length of each edge, `[edges, 1]`.
    pub fn distances(&self) -> Tensor<2> {
        as_matrix(lengths(self.vectors.clone()))
    }

    /// The cosine envelope of each edge, `[edges, 1]`, which falls smoothly from 1 at distance zero to 0 at the cutoff.
    /// Pass it as the edge weights of a layer that has no cutoff of its own.
    pub fn envelope(&self, cutoff: f64) -> Tensor<2> {
        map_rows(self.distances(), 1, |distances| {
            (transcendental(divided(distances, cutoff).clamp_max(1.0) * PI, Tensor::cos) + 1.0) * 0.5
        })
    }
}
