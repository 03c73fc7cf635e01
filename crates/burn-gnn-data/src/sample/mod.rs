//! Batches on the host. A loader calls a [`Sampler`] from its threads and uploads the result.

mod budget;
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
mod scoring;
mod seeds;
mod walks;

use std::fmt::Debug;

use burn_gnn_graph::Ids;
use rand::{RngExt, SeedableRng};

use crate::DataError;

pub use graphs::GraphSampler;
pub use known::KnownLinks;
pub use links::LinkSampler;
pub use mini_batch::Sample;
pub use negatives::Negatives;
pub use neighbors::{Neighbors, SavedNeighbors, TimeBound};
pub use nodes::NodeSampler;
pub use sampled_graph::Block;
pub use scoring::{NewRows, Row, ScoringGraph};
pub use seeds::{Pair, Seeds};
pub use walks::{RandomWalks, WalkSampler, WalkWeights};

type Random = rand::rngs::Xoshiro256PlusPlus;

/// Makes a batch from some items: seed nodes, links or graphs.
pub trait Sampler: Debug + Send + Sync {
    /// The items of one epoch.
    fn items(&self) -> &[u32];

    /// The nodes and the edges that an item counts as, against a loader's budget.
    fn size(&self, _item: u32) -> [usize; 2] {
        [1, 0]
    }

    /// The most items that one batch can take.
    fn max_batch_size(&self) -> usize {
        usize::MAX
    }

    /// One batch. The same items and seed give the same batch.
    fn sample(&self, items: &[u32], seed: u64) -> Result<Sample, DataError>;

    /// A small batch with the sampled hops, and the same with one hop more. A model that gives the seeds
    /// other outputs on the second is deeper than the sampling. `None` if the batches have no such limit.
    #[doc(hidden)]
    fn depth_probe(&self, _items: &[u32]) -> Result<Option<[Sample; 2]>, DataError> {
        Ok(None)
    }
}

/// Checks the items that a caller asks for.
fn check_items(items: &[u32], count: usize) -> Result<(), DataError> {
    Ids::new(count, items)?;
    Ok(())
}

/// A stream of draws that depends on these numbers alone, and not on the batch.
fn fixed_stream(keys: [u64; 3]) -> Random {
    let mix = |seed: u64, key: u64| Random::seed_from_u64(seed).random::<u64>() ^ key;
    Random::seed_from_u64(keys.into_iter().fold(0, mix))
}
