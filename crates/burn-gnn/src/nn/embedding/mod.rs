//! An embedding table whose optimiser touches only the rows that a step used.

pub(super) mod code_encoder;
mod optimizer;
mod shared;
mod versions;

use burn::{module::Param, nn::Initializer, prelude::*, tensor::DType};
use shared::SharedRows;

use crate::{
    graph::{Graph, Index, Nodes},
    memory,
    ops::{Op, Reduce, aggregate, gather, seeds::is_recomputed, zeros},
    pyg_keys::{Naming, PygKeys, renamed, special},
    shape::expect_device,
};
pub use optimizer::SparseOptimizer;
#[cfg(feature = "train")]
pub(crate) use shared::embedding_tables;
pub use shared::step_embedding_tables;

/// Settings of an [`EmbeddingTable`].
#[derive(Config, Debug)]
#[non_exhaustive]
pub struct EmbeddingTableConfig {
    /// The number of rows.
    pub rows: usize,
    /// The width of a row.
    pub d_output: usize,
    /// How rows are updated.
    #[config(default = "SparseOptimizer::ADAM")]
    pub optimizer: SparseOptimizer,
    /// The table's learning rate, as a multiple of the model's.
    #[config(default = 1.0)]
    pub learning_rate_factor: f64,
    /// How the rows start.
    #[config(default = "Initializer::Normal { mean: 0.0, std: 0.1 }")]
    pub initializer: Initializer,
}

impl EmbeddingTableConfig {
    /// Makes the table, whose outputs are on this device.
    #[track_caller]
    pub fn init(&self, device: &Device) -> EmbeddingTable {
        assert!(self.d_output > 0, "EmbeddingTable: `d_output` is 0");
        let weight = self
            .initializer
            .init_with([self.rows, self.d_output], Some(self.rows), Some(self.d_output), &Device::flex())
            .val();
        EmbeddingTable {
            rows: SharedRows::new(weight.cast(DType::F32), self.optimizer, self.learning_rate_factor),
            anchor: Initializer::Zeros.init([1, 1], device),
        }
    }
}

/// A learned row for each node, with a row-sparse optimiser of its own. The work and the temporary
/// memory of a step do not depend on the number of rows.
///
/// The rows and their moments stay in the host's memory, in `f32`, and are saved with the module.
/// On a GPU each lookup uploads its rows, and its backward pass reads their gradients back.
///
/// A backward pass queues its gradients. This crate's tasks apply them; in a loop of your own call
/// [`step_embedding_tables`] beside the optimiser's step. Without that the table would never learn, so
/// its next lookup panics.
///
/// A clone keeps the rows as they are, and so does `valid()`. Either costs a copy only if it is kept while
/// training goes on. Clones queue their gradients together, so train them one at a time, and use
/// `valid().train()` for a copy that trains beside the original.
#[derive(Module, Debug)]
pub struct EmbeddingTable {
    rows: SharedRows,
    /// Always zero. It gives lookups a place in the autodiff graph, and follows `valid`, `freeze` and `to_device`.
    anchor: Param<Tensor<2>>,
}

impl EmbeddingTable {
    /// The rows with these ids, such as a batch's `node_ids()`. Under a predictor, a node that training did
    /// not have gets zeros.
    ///
    /// # Shapes
    ///
    /// - output: `[ids.len(), d_output]`
    #[track_caller]
    pub fn forward(&self, ids: &Index) -> Tensor<2> {
        let _phase = memory::layer("EmbeddingTable", self);
        let (weight, mut op) = (self.weight(), Op::default());
        let ([rows, width], bound) = (weight.dims(), ids.trained_bound());
        assert!(bound == rows, "EmbeddingTable has {rows} rows, but the ids are in 0..{bound}");
        let (anchor, slot) = op.input(self.anchor.val());
        if slot.is_tracked() {
            assert!(
                !self.rows.is_overdue(),
                "EmbeddingTable: an optimiser stepped the model, but the table's gradients were not applied; call `step_embedding_tables` beside the optimiser's step, or train through a task or `Supervised`"
            );
            assert!(
                !is_recomputed(),
                "EmbeddingTable: its rows get no gradient inside `recompute` or a message; look them up outside, and pass them in"
            );
        }
        expect_device("EmbeddingTable", "the layer", &anchor.device(), ids.device());
        let found = match ids.is_empty() {
            true => zeros([0, width], &anchor),
            false => look_up(weight, ids).to_device(&anchor.device()).cast(anchor.dtype()),
        };
        let (queue, ids) = (self.rows.queuer(), ids.clone());
        op.finish(found, [ids.len(), width], move |grad, grads| {
            if !ids.is_empty() {
                queue(ids.as_slice(), rows, grad.into_data().convert::<f32>());
            }
            grads.set(slot, || zeros([1, 1], &anchor));
        })
    }

    /// All rows as they are now, on the CPU and without autodiff.
    pub fn weight(&self) -> Tensor<2> {
        self.rows.weight()
    }
}

/// The rows on the CPU, and zeros for an id past the last.
fn look_up(weight: Tensor<2>, ids: &Index) -> Tensor<2> {
    let (rows, device) = (weight.dims()[0], &Device::flex());
    if ids.bound() == rows {
        return gather(weight, &ids.to_device(device));
    }
    let nodes = Nodes::Bipartite { sources: rows, targets: ids.len() };
    let known = ids.as_slice().iter().copied().zip(0..).filter(|&(id, _)| (id as usize) < rows);
    let lookup = Graph::from_edges(nodes, known, device).expect("the ids were checked");
    aggregate(weight, &lookup, Reduce::Sum)
}

impl PygKeys for EmbeddingTable {
    const KEYS: Naming = Naming::of(&[renamed("rows.weight", "weight"), special("anchor")]);
}
