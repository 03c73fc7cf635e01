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

/// The settings of an [`EmbeddingTable`].
#[derive(Config, Debug)]
#[non_exhaustive]
pub struct EmbeddingTableConfig {
    /// The number of embeddings, usually one per node.
    pub rows: usize,
    /// The embedding dimension.
    pub d_output: usize,
    /// The sparse optimiser that updates the embeddings.
    #[config(default = "SparseOptimizer::ADAM")]
    pub optimizer: SparseOptimizer,
    /// The table's learning rate, as a multiple of the model's.
    #[config(default = 1.0)]
    pub learning_rate_factor: f64,
    /// The initialiser of the embeddings.
    #[config(default = "Initializer::Normal { mean: 0.0, std: 0.1 }")]
    pub initializer: Initializer,
}

impl EmbeddingTableConfig {
    /// Creates the table. Its lookups return tensors on `device`.
    #[track_caller]
    pub fn init(&self, device: &Device) -> EmbeddingTable {
        assert!(self.d_output > 0, "EmbeddingTable: `d_output` must be at least 1");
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

/// A learned embedding for each node, with its own sparse optimiser. The time and the temporary memory of a training
/// step do not depend on the size of the table.
///
/// The embeddings and the optimiser's moments stay in host memory, in `f32`, and are saved with the module. On a GPU,
/// each lookup copies its rows to the device, and its backward pass copies their gradients to the host.
///
/// A backward pass only queues the table's gradients. This crate's tasks apply them automatically. In your own training
/// loop, call [`step_embedding_tables`] with each step of the optimiser. Without that call the table would never learn,
/// so its next lookup panics.
///
/// A clone is a snapshot of the embeddings, and so is the result of `valid()`. A snapshot copies the table only if it
/// is kept while training continues. Clones share one queue of gradients, so train them one at a time. For a copy that
/// trains independently of the original, use `valid().train()`.
#[derive(Module, Debug)]
pub struct EmbeddingTable {
    rows: SharedRows,
    /// Always zero. It gives lookups a place in the autodiff graph, and follows `valid`, `freeze` and `to_device`.
    anchor: Param<Tensor<2>>,
}

impl EmbeddingTable {
    /// Looks up the embeddings with these ids, such as a mini-batch's `node_ids()`. In a predictor, a node that did not
    /// exist in training gets zeros.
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
                "EmbeddingTable: an optimiser stepped the model, but the table's gradients were not applied; call \
                 `step_embedding_tables` with each step of the optimiser, or train through a task or `Supervised`"
            );
            assert!(
                !is_recomputed(),
                "EmbeddingTable: its rows get no gradient inside `recompute` or a message function; look them up \
                 outside, and pass them in as an input"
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

    /// Returns the current embeddings of all nodes, on the CPU and without autodiff.
    pub fn weight(&self) -> Tensor<2> {
        self.rows.weight()
    }
}

/// Looks up rows on the CPU. An id beyond the end of the table gets zeros.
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
