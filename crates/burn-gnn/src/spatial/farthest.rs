use burn::tensor::Tensor;
use burn_gnn_graph::farthest_points;
use rand::{RngExt, SeedableRng, rngs::Xoshiro256PlusPlus};

use super::search::points;
use crate::graph::{Graph, GraphError, Index};

/// The farthest-point sampling of [PointNet++](https://arxiv.org/abs/1706.02413), like PyTorch Geometric's `fps`: it picks
/// points one by one, each as far as possible from those before it.
///
/// It runs on the host, in O(points · picked) time for each graph. No point is picked twice, and ties go to the lower id.
///
/// ```
/// # use burn::prelude::*;
/// # use burn_gnn::{prelude::*, spatial::{FarthestPoints, NeighborSearch}};
/// # let device = Device::flex();
/// let positions = Tensor::<2>::from_floats([[0., 0.], [1., 0.], [5., 0.], [6., 0.]], &device);
/// let picked = FarthestPoints::ratio(0.5).sample(&positions)?;
/// assert_eq!(picked.as_slice(), [0, 3]);
///
/// let centres = ops::gather(positions.clone(), &picked);
/// let groups = NeighborSearch::within(2.0).connect_between(&positions, &centres)?;
/// assert_eq!(groups.graph().sources().as_slice(), [0, 1, 3, 2]);
/// # Ok::<(), GraphError>(())
/// ```
#[derive(Debug, Clone)]
#[must_use]
pub struct FarthestPoints {
    ratio: f64,
    limit: usize,
    seed: Option<u64>,
}

impl FarthestPoints {
    /// Picks this share of each graph's points, rounded up.
    ///
    /// # Panics
    ///
    /// Unless `ratio` is above 0 and at most 1.
    #[track_caller]
    pub fn ratio(ratio: f64) -> Self {
        assert!(ratio > 0.0 && ratio <= 1.0, "FarthestPoints: the ratio must be above 0 and at most 1, not {ratio}");
        Self { ratio, limit: usize::MAX, seed: None }
    }

    /// Picks this many of each graph's points, or all of them if it has fewer.
    pub fn count(count: usize) -> Self {
        Self { ratio: 1.0, limit: count, seed: None }
    }

    /// Starts each graph at a random point, which this seed determines. By default it starts at its first point.
    pub fn with_random_start(self, seed: u64) -> Self {
        Self { seed: Some(seed), ..self }
    }

    /// Samples `[points, dims]` positions, and returns the ids in the order in which they were picked. Returns an error if
    /// a position is not finite.
    pub fn sample(&self, positions: &Tensor<2>) -> Result<Index, GraphError> {
        self.run(positions, None)
    }

    /// Samples each graph of a batch, and returns the ids graph by graph. The batch's [`subgraph`](Graph::subgraph) on
    /// those ids has the membership of the picked points.
    pub fn sample_batch(&self, positions: &Tensor<2>, batch: &Graph) -> Result<Index, GraphError> {
        self.run(positions, Some(batch))
    }

    fn run(&self, positions: &Tensor<2>, batch: Option<&Graph>) -> Result<Index, GraphError> {
        let plan = |graph: usize, points: usize| {
            // The margin keeps a product such as 0.07 * 100 from being rounded up to 8.
            let count = (self.ratio * points as f64 * (1.0 - 1e-12)).ceil() as usize;
            let start = |seed: u64| {
                Xoshiro256PlusPlus::seed_from_u64(seed ^ (graph as u64).rotate_left(32)).random_range(0..points)
            };
            (count.min(self.limit), self.seed.map_or(0, start))
        };
        Ok(Index::from_ids(farthest_points(&points(positions, batch)?, plan)?, &positions.device()))
    }
}
