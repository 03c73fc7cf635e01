//! Builds mini-batches on the host. A loader calls a [`Sampler`] from its worker threads and uploads the result.

mod budget;
mod capacity;
mod degrees;
mod graphs;
mod index;
mod known;
mod lanes;
mod links;
mod mini_batch;
mod negatives;
mod neighborhood;
mod neighbors;
mod nodes;
mod priority;
mod reached;
mod sampled_graph;
mod scale_model;
mod scoring;
mod seeds;
mod structures;
mod walks;
mod weight_sums;

use std::fmt::Debug;

use burn_gnn_graph::Ids;
use rand::{RngExt, SeedableRng};

use crate::DataError;

pub use capacity::Capacity;
pub use graphs::GraphSampler;
pub use known::KnownLinks;
pub use links::LinkSampler;
pub use mini_batch::Sample;
pub use negatives::Negatives;
pub use neighbors::{Neighbors, SavedNeighbors, TimeBound};
pub use nodes::NodeSampler;
pub use sampled_graph::Block;
pub use scale_model::scale_model;
pub use scoring::{NewRows, Row, ScoringGraph};
pub use seeds::{Pair, Seeds};
pub use structures::{StructureSampler, sample_structures};
pub use walks::{RandomWalks, WalkSampler, WalkWeights};

type Random = rand::rngs::Xoshiro256PlusPlus;

/// Builds a mini-batch from a list of items, which are the indices of seed nodes, seed links or graphs.
pub trait Sampler: Debug + Send + Sync {
    /// The items that one epoch iterates over.
    fn items(&self) -> &[u32];

    /// The numbers of nodes and edges that an item counts towards a loader's budget.
    fn size(&self, _item: u32) -> [usize; 2] {
        [1, 0]
    }

    /// The maximum number of items in one mini-batch.
    fn max_batch_size(&self) -> usize {
        usize::MAX
    }

    /// Builds the mini-batch for these items. The same items and random seed always give the same mini-batch.
    fn sample(&self, items: &[u32], seed: u64) -> Result<Sample, DataError>;

    /// Like `sample`, but returns `None` if the mini-batch would exceed the capacity. A neighbour sampler finds that out
    /// before it copies any features.
    #[doc(hidden)]
    fn sample_within(&self, items: &[u32], seed: u64, capacity: Capacity) -> Result<Option<Sample>, DataError> {
        Ok(Some(self.sample(items, seed)?).filter(|sample| capacity.holds(sample)))
    }

    /// The numbers of nodes and edges of the mini-batch that `sample` would build. The built-in samplers count them
    /// without copying any features.
    #[doc(hidden)]
    fn size_of_sample(&self, items: &[u32], seed: u64) -> Result<[usize; 2], DataError> {
        let sample = self.sample(items, seed)?;
        Ok([sample.graph().num_nodes(), sample.graph().num_edges()])
    }

    /// The seeds of the mini-batch of these items, for their labels and fields. Their rows refer to no graph.
    #[doc(hidden)]
    fn seeds_of(&self, items: &[u32], seed: u64) -> Result<Seeds, DataError> {
        Ok(self.sample(items, seed)?.seeds)
    }

    /// Two small mini-batches for checking a model's depth: one with the sampled number of hops, and one with an extra
    /// hop. If a model's outputs for the seeds differ between them, the model is deeper than the sampling. Returns
    /// `None` if the sampler does not limit a model's depth.
    #[doc(hidden)]
    fn depth_probe(&self, _items: &[u32]) -> Result<Option<[Sample; 2]>, DataError> {
        Ok(None)
    }
}

/// Checks that the requested items are in range.
fn check_items(items: &[u32], count: usize) -> Result<(), DataError> {
    Ids::new(count, items)?;
    Ok(())
}

/// A random number generator that depends only on these keys, and not on the rest of the mini-batch.
fn fixed_stream(keys: [u64; 3]) -> Random {
    let mix = |seed: u64, key: u64| Random::seed_from_u64(seed).random::<u64>() ^ key;
    Random::seed_from_u64(keys.into_iter().fold(0, mix))
}
