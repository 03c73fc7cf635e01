//! Positional encodings, which are node features computed from the edges alone.

use burn::tensor::{DType, Tensor};

use super::{Edges, Graph, upload};

impl Graph {
    /// The random-walk positional encoding: for each node, the probability that a random walk from it is back at that
    /// node after 1, 2, ... `steps` steps ([Dwivedi et al.](https://arxiv.org/abs/2110.07875); PyTorch Geometric's
    /// `AddRandomWalkPE`).
    ///
    /// A walk follows outgoing edges, and ends at a node that has none. Self-loops count, and so does every duplicate
    /// edge.
    ///
    /// The encoding is computed on the host, and each thread needs O(nodes) memory in addition to the output. Each node
    /// costs `steps` passes over the edges within `steps / 2` hops of it, so a batch costs the same as its graphs would
    /// separately. The result is not cached, so reuse it between training steps.
    ///
    /// ```
    /// # use burn::prelude::*;
    /// # use burn_gnn::prelude::*;
    /// # let device = Device::flex();
    /// let triangle = Graph::complete(3, false, &device)?;
    /// let encoding = triangle.random_walk_encoding(3);
    /// assert_eq!(encoding.try_into_vec_as::<f32>().unwrap()[..3], [0., 0.5, 0.25]);
    /// # Ok::<(), GraphError>(())
    /// ```
    ///
    /// # Shapes
    ///
    /// - output: `[nodes, steps]`, in the device's float type
    ///
    /// # Panics
    ///
    /// If the graph is bipartite or a block.
    #[track_caller]
    pub fn random_walk_encoding(&self, steps: usize) -> Tensor<2> {
        encode(self, steps, None)
    }
}

impl Edges {
    /// The random-walk positional encoding of [`Graph::random_walk_encoding`], for weighted edges. The weights are used
    /// as in PyTorch Geometric: every outgoing edge of a node gets the same transition factor,
    /// `1 / max(1, sum of the node's outgoing weights)`.
    ///
    /// A walk therefore does not prefer heavier edges, and the values are probabilities only if each node's outgoing
    /// weights average 1. The weights are copied to the host, and get no gradient.
    ///
    /// ```
    /// # use burn::prelude::*;
    /// # use burn_gnn::prelude::*;
    /// # let device = Device::flex();
    /// let pair = Graph::complete(2, false, &device)?;
    /// let edges = pair.weighted(Tensor::<1>::from_floats([2., 4.], &device));
    /// let encoding = edges.random_walk_encoding(2);
    /// assert_eq!(encoding.try_into_vec_as::<f32>().unwrap(), [0., 0.125, 0., 0.125]);
    /// # Ok::<(), GraphError>(())
    /// ```
    ///
    /// # Panics
    ///
    /// If the graph is bipartite or a block, or if the edges have features, relations or more than one weight each.
    #[track_caller]
    pub fn random_walk_encoding(&self, steps: usize) -> Tensor<2> {
        self.expect_plain_weights("random_walk_encoding");
        let weights = self.weights().filter(|weights| weights.dims()[0] > 0);
        let weights: Option<Vec<f64>> = weights.map(|weights| weights.into_data().iter().collect());
        encode(self.graph(), steps, weights.as_deref())
    }
}

#[track_caller]
fn encode(graph: &Graph, steps: usize, weights: Option<&[f64]>) -> Tensor<2> {
    let chances = match graph.topology().return_chances(steps, weights) {
        Ok(chances) => chances,
        Err(error) => panic!("{error}"),
    };
    let dtype: DType = graph.device().settings().float_dtype.into();
    upload::floats(chances, [graph.num_targets(), steps], graph.device(), dtype)
}
