use burn::prelude::*;

use crate::{
    graph::Graph,
    nn::{
        CellWeights,
        kit::{Accepts, Layer},
    },
    ops::{Reduce, gather, map_rows, scatter, softmax, times, zeros},
    pyg_keys::{Keys, Naming, PygKeys, Spelling, lstm_cell, special},
    reflect::tree::Node,
};

/// The settings of a [`Set2Set`].
#[derive(Config, Debug)]
#[non_exhaustive]
pub struct Set2SetConfig {
    /// The number of input features. The output has twice as many.
    pub d_input: usize,
    /// The number of processing steps, each of which attends to the nodes once.
    pub steps: usize,
    /// The number of stacked LSTM cells.
    #[config(default = 1)]
    pub depth: usize,
}

impl Set2SetConfig {
    /// Creates the module.
    ///
    /// # Panics
    ///
    /// If `steps` or `depth` is zero.
    #[track_caller]
    pub fn init(&self, device: &Device) -> Set2Set {
        assert!(self.steps * self.depth > 0, "Set2Set: `steps` and `depth` must be at least 1");
        let cell = |depth| CellWeights::lstm([if depth == 0 { 2 } else { 1 } * self.d_input, self.d_input], device);
        Set2Set { lstm: (0..self.depth).map(cell).collect(), steps: self.steps }
    }
}

/// The Set2Set readout of Vinyals et al., [Order Matters](https://arxiv.org/abs/1511.06391).
///
/// ```text
/// y = 0, and then `steps` times:
/// q = lstm(y)
/// y = [q, sum over the graph's nodes i of softmax(x . q)[i] * x[i]]
/// ```
///
/// For a graph without nodes, the output is the query `q` followed by zeros.
///
/// # Shapes
///
/// - x: `[targets, d_input]`
/// - output: `[graphs, 2 * d_input]`
///
/// # Memory
///
/// Stores one `[targets, d_input]` tensor per step.
///
/// # Example
///
/// ```
/// # use burn::prelude::*;
/// # use burn_gnn::prelude::*;
/// # let device = Device::flex();
/// let graph = Graph::from_edges(4, [(0, 1), (1, 2), (3, 2)], &device)?;
/// let pool = Set2SetConfig::new(8, 3).init(&device);
/// assert_eq!(pool.forward(Tensor::ones([4, 8], &device), &graph).dims(), [1, 16]);
/// # Ok::<(), GraphError>(())
/// ```
#[derive(Module, Debug)]
pub struct Set2Set {
    /// The stacked LSTM cells, in order.
    pub lstm: Vec<CellWeights>,
    steps: usize,
}

impl Layer for Set2Set {
    const NAME: &'static str = "Set2Set";

    fn accepts(&self) -> Accepts {
        Accepts::edge_weights()
    }
}

impl Set2Set {
    /// Pools each graph of a batch.
    #[track_caller]
    pub fn forward(&self, x: Tensor<2>, graph: &Graph) -> Tensor<2> {
        let call = self.begin(graph);
        let x = call.per_target("x", x).expect_input_of(&self.lstm[0].hidden).eval();
        let (members, width) = (graph.membership(), 2 * x.dims()[1]);
        let mut states = vec![None; self.lstm.len()];
        let mut read = |y| {
            let query = self.lstm.iter().zip(&mut states).fold(y, |input, (cell, state)| {
                let next = cell.lstm_step(input, state.take());
                state.insert(next)[0].clone()
            });
            let scores = map_rows(times(x.clone(), gather(query.clone(), members)), 1, |products| products.sum_dim(1));
            let sums = scatter(times(x.clone(), softmax(scores, members)), members, Reduce::Sum);
            Tensor::cat(vec![query, sums], 1)
        };
        (0..self.steps).fold(zeros([members.bound(), width], &x), |y, _| map_rows(y, width, &mut read))
    }
}

impl PygKeys for Set2Set {
    const KEYS: Naming = Naming::of(&[special("lstm")]).and(special_keys);
}

fn special_keys(keys: &mut Keys, node: &Node, key: &str, _: Spelling) {
    for (depth, weights) in node.list("lstm").into_iter().enumerate() {
        lstm_cell(keys, weights, key, &format!("_l{depth}"));
    }
}
