use burn::prelude::*;

use crate::{
    graph::Graph,
    nn::{
        Aggregator,
        base::aggregator::{checked_list, statistics},
        kit::{Accepts, Layer},
    },
    ops::{Reduce, scatter},
    pyg_keys::{Naming, PygKeys},
};

/// The settings of a [`GlobalPool`].
#[derive(Config, Debug)]
#[non_exhaustive]
pub struct GlobalPoolConfig {
    /// How the node features of a graph are aggregated.
    pub reduce: Reduce,
    /// Several aggregations instead of `reduce`, whose results are concatenated, like PyTorch Geometric's
    /// `MultiAggregation`.
    pub aggregators: Option<Vec<Aggregator>>,
}

impl GlobalPoolConfig {
    /// Creates the settings for several aggregations at once.
    pub fn of_several(aggregators: impl IntoIterator<Item = Aggregator>) -> Self {
        Self::new(Reduce::Sum).with_aggregators(Some(aggregators.into_iter().collect()))
    }

    /// Creates the module.
    #[track_caller]
    pub fn init(&self) -> GlobalPool {
        GlobalPool { reduce: self.reduce, aggregators: checked_list(GlobalPool::NAME, &self.aggregators) }
    }
}

/// Global pooling: aggregates the node features of each graph of a batch into one row. The output for a graph without
/// nodes is zero.
///
/// ```text
/// y[g] = reduce over the nodes i of graph g of x[i]
/// ```
///
/// To pool by any other grouping, call [`scatter`] with an [`Index`](crate::graph::Index).
///
/// # Memory
///
/// Stores nothing for a sum or a mean. For a max or a min, stores its input and its output.
///
/// # Example
///
/// ```
/// # use burn::prelude::*;
/// # use burn_gnn::prelude::*;
/// # let device = Device::flex();
/// let graph = Graph::from_edges(4, [(0, 1), (1, 2), (3, 2)], &device)?;
/// let y = GlobalPoolConfig::new(Reduce::Mean).init().forward(Tensor::ones([4, 8], &device), &graph);
/// assert_eq!(y.dims(), [1, 8]);
/// # Ok::<(), GraphError>(())
/// ```
#[derive(Module, Debug)]
pub struct GlobalPool {
    #[module(skip)]
    reduce: Reduce,
    /// Empty if `reduce` applies.
    #[module(skip)]
    aggregators: Vec<Aggregator>,
}

impl Layer for GlobalPool {
    const NAME: &'static str = "GlobalPool";

    fn accepts(&self) -> Accepts {
        Accepts::edge_weights()
    }
}

impl GlobalPool {
    /// Pools each graph of a batch.
    ///
    /// # Shapes
    ///
    /// - x: `[targets, width]`
    /// - output: `[graphs, width]` for each aggregation, concatenated along the feature axis
    #[track_caller]
    pub fn forward(&self, x: Tensor<2>, graph: &Graph) -> Tensor<2> {
        let call = self.begin(graph);
        let x = call.per_target("x", x).eval();
        let pool = |x, reduce| scatter(x, graph.membership(), reduce);
        if self.aggregators.is_empty() {
            return pool(x, self.reduce);
        }
        statistics(&self.aggregators, x, pool, |squares| pool(squares, Reduce::Mean))
    }
}

impl PygKeys for GlobalPool {
    const KEYS: Naming = Naming::UNCHANGED;
}
