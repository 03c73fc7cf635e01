use burn::{module::Param, nn::Initializer, prelude::*};
use burn_gnn_kernels::spec::BlockShape;
use serde::{Deserialize, Serialize};

use crate::{
    graph::relations::Relations,
    nn::kit::{Init, Term},
    ops::{RelationMatrices, gather, matmul},
    pyg_keys::{Form, Keys, join},
    reflect::{hint::Hint, tree::Node},
    shape::as_matrix,
};

/// How the weight matrices of the relations are parameterised. A decomposition reduces the number of parameters when
/// there are many relations.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[non_exhaustive]
pub enum Decomposition {
    /// No decomposition: each relation has its own full matrix.
    Full,
    /// Basis decomposition: each relation's matrix is a linear combination of this many shared matrices.
    Bases(usize),
    /// Block-diagonal decomposition: each relation's matrix has this many blocks on its diagonal.
    Blocks(usize),
}

/// The weight matrices of all relations, stored according to a [`Decomposition`].
#[derive(Module, Debug)]
pub struct RelationWeights {
    /// The matrices, of shape `[relations, inputs, outputs]`. For a basis decomposition, these are the bases, of shape
    /// `[bases, inputs, outputs]`. For a block-diagonal decomposition, each relation's blocks are stacked vertically,
    /// in the shape `[relations, inputs, outputs / blocks]`.
    pub matrices: Param<Tensor<3>>,
    /// The coefficients of a basis decomposition, of shape `[relations, bases]`.
    pub coefficients: Option<Param<Tensor<2>>>,
    blocks: usize,
    /// The number of blocks, if the matrices are stored as blocks.
    block_count: Hint,
}

impl RelationWeights {
    #[track_caller]
    pub(crate) fn new(
        layer: &str,
        [relations, inputs, outputs]: [usize; 3],
        decomposition: Decomposition,
        initializer: &Initializer,
        device: &Device,
    ) -> Self {
        let (bases, blocks) = match decomposition {
            Decomposition::Full => (None, 1),
            Decomposition::Bases(bases) => (Some(bases), 1),
            Decomposition::Blocks(blocks) => (None, blocks),
        };
        assert!(
            [relations, inputs, outputs, blocks, bases.unwrap_or(1)].iter().all(|&size| size > 0),
            "{layer}: the widths and the numbers of relations, bases and blocks must be at least 1"
        );
        assert!(
            inputs.is_multiple_of(blocks) && outputs.is_multiple_of(blocks),
            "{layer}: {blocks} blocks do not divide the widths {inputs} and {outputs}"
        );
        let dims = [bases.unwrap_or(relations), inputs, outputs / blocks];
        Self {
            matrices: initializer.init_with(dims, Some(inputs / blocks), Some(outputs / blocks), device),
            coefficients: bases.map(|bases| Init::new(initializer, device).parameter([relations, bases])),
            blocks,
            block_count: Hint::of(matches!(decomposition, Decomposition::Blocks(_)).then_some(blocks)),
        }
    }

    pub(crate) fn num_relations(&self) -> usize {
        self.coefficients.as_ref().map_or_else(|| self.matrices.dims()[0], |mix| mix.dims()[0])
    }

    pub(crate) fn shape(&self) -> BlockShape {
        let [_, inputs, outputs] = self.matrices.dims();
        BlockShape { blocks: self.blocks, inputs: inputs / self.blocks, outputs }
    }

    /// Checks that an input has the width and the device of the matrices, and evaluates it.
    #[track_caller]
    pub(crate) fn checked(&self, x: Term) -> Tensor<2> {
        x.expect_width(self.matrices.dims()[1]).expect_on(&self.matrices.device()).eval()
    }

    /// The matrices of the relations that have edges. The others cost nothing.
    pub(crate) fn present(&self, relations: &Relations) -> RelationMatrices {
        let stored = as_matrix(self.matrices.val());
        let rows = match &self.coefficients {
            Some(mix) => matmul(relations.of_present(mix.val()), stored),
            None => relations.of_present(stored),
        };
        RelationMatrices { rows, shape: self.shape() }
    }
}

impl Relations {
    /// Given a row for each relation, selects the rows of the relations that have edges.
    pub(crate) fn of_present(&self, rows: Tensor<2>) -> Tensor<2> {
        if self.present.len() == self.present.bound() { rows } else { gather(rows, &self.present) }
    }
}

/// Adds the PyG keys of the matrices. PyG's layers differ in their names for the bases and the coefficients.
pub(crate) fn matrix_keys(keys: &mut Keys, weights: &Node, key: &str, [bases, coefficients]: [&str; 2]) {
    let mix = weights.filled("coefficients");
    if let Some(mix) = mix {
        keys.add(&[mix], &join(key, coefficients), Form::Plain);
    }
    keys.add(&[weights.field("matrices")], &join(key, if mix.is_some() { bases } else { "weight" }), Form::Plain);
    if let (Some(blocks), &[relations, inputs, outputs]) = (weights.number("block_count", 0), &keys.last().dims[..]) {
        keys.last().dims = vec![relations, blocks, inputs / blocks, outputs];
    }
}
