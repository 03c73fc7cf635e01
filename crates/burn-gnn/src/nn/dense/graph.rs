//! A batch of graphs as padded tensors.

use burn::prelude::*;

use crate::{
    graph::{Edges, Graph, Index},
    nn::kit::Accepts,
    ops::{Reduce, filled, gather, scatter, segment_matmul, times},
    shape::{expect_size, reshaped},
};

/// Converts node features between a row for each node and a padded `[graphs, slots, width]` tensor, like PyTorch
/// Geometric's `to_dense_batch`. Each graph's nodes keep their order, and the largest graph sets the number of slots.
///
/// ```
/// # use burn::prelude::*;
/// # use burn_gnn::prelude::*;
/// # let device = Device::flex();
/// let batch = Graph::batch(&[Graph::complete(2, false, &device)?, Graph::complete(3, false, &device)?])?;
/// let padding = Padding::new(&batch);
/// let x = padding.pad(Tensor::ones([5, 8], &device));
/// assert_eq!((x.dims(), padding.mask().dims()), ([2, 3, 8], [2, 3]));
/// assert_eq!(padding.unpad(x).dims(), [5, 8]);
/// # Ok::<(), GraphError>(())
/// ```
#[derive(Debug, Clone)]
pub struct Padding {
    /// Each node's position among the slots of all graphs.
    places: Index,
    graphs: usize,
    slots: usize,
}

impl Padding {
    /// Creates the padding for the target nodes of a batch.
    ///
    /// # Panics
    ///
    /// If the graphs together would have more than [`MAX_COUNT`](crate::graph::MAX_COUNT) slots.
    #[track_caller]
    pub fn new(batch: &Graph) -> Self {
        let members = batch.membership();
        let (graphs, slots) = (members.bound(), members.ids().counts().into_iter().max().unwrap_or(0).max(1) as usize);
        let mut next = Vec::from_iter((0..graphs).map(|graph| graph * slots));
        let place = |&graph: &u32| {
            next[graph as usize] += 1;
            next[graph as usize] - 1
        };
        match Index::new(graphs * slots, members.as_slice().iter().map(place), batch.device()) {
            Ok(places) => Self { places, graphs, slots },
            Err(error) => panic!("Padding: {error}"),
        }
    }

    /// Turns `[nodes, width]` into `[graphs, slots, width]`, with zeros in the empty slots.
    #[track_caller]
    pub fn pad(&self, x: Tensor<2>) -> Tensor<3> {
        expect_size("Padding::pad", "x", &x.dims(), 0, self.places.len(), "one row per node");
        let width = x.dims()[1];
        reshaped(scatter(x, &self.places, Reduce::Sum), [self.graphs, self.slots, width])
    }

    /// Turns `[graphs, slots, width]` back into `[nodes, width]`.
    #[track_caller]
    pub fn unpad(&self, x: Tensor<3>) -> Tensor<2> {
        expect_slots("Padding::unpad", "x", &x, [self.graphs, self.slots]);
        gather(as_rows(x), &self.places)
    }

    /// Whether each slot holds a node, `[graphs, slots]`.
    pub fn mask(&self) -> Tensor<2, Bool> {
        let ones = filled(1.0, [self.places.len(), 1], burn::tensor::DType::F32, self.places.device());
        reshaped(self.pad(ones), [self.graphs, self.slots]).greater_scalar(0.0)
    }
}

/// A batch of graphs with dense adjacency matrices, for the layers whose names start with `Dense`, and for
/// [DiffPool](Self::diff_pool) and [MinCut pooling](Self::min_cut_pool).
///
/// It takes `graphs * slots²` numbers, so it suits small graphs. As in PyTorch Geometric, `adjacency[g, i, j]` is the
/// weight of the edges from `i` to `j`, and the dense layers aggregate over row `i`. On a directed graph they therefore
/// pass messages against the edges. To follow the edges, build it from the [`reverse`](Graph::reverse).
///
/// ```
/// # use burn::prelude::*;
/// # use burn_gnn::prelude::*;
/// # let device = Device::flex();
/// let batch = Graph::batch(&[Graph::complete(4, false, &device)?, Graph::complete(6, false, &device)?])?;
/// let dense = DenseGraph::new(&batch);
/// let x = dense.pad(Tensor::ones([10, 8], &device));
/// let assignments = DenseSageConfig::new(8, 3).init(&device).forward(x.clone(), &dense);
///
/// let pooled = dense.diff_pool(x, assignments);
/// assert_eq!((pooled.x.dims(), pooled.graph.adjacency().dims()), ([2, 3, 8], [2, 3, 3]));
/// # Ok::<(), GraphError>(())
/// ```
#[derive(Debug, Clone)]
pub struct DenseGraph {
    adjacency: Tensor<3>,
    /// `None` if every slot holds a node.
    padding: Option<Padding>,
}

impl DenseGraph {
    /// Converts a batch, like PyTorch Geometric's `to_dense_adj`. Any edge weights receive a gradient, and those of
    /// duplicate edges add up.
    ///
    /// # Panics
    ///
    /// If the graph is not homogeneous, the edges have features or relations, or the matrices would have more than
    /// [`MAX_COUNT`](crate::graph::MAX_COUNT) entries.
    #[track_caller]
    pub fn new(edges: impl Into<Edges>) -> Self {
        let edges = edges.into();
        Accepts::edge_weights()
            .on_one_node_set()
            .on_whole_graph("holds whole graphs")
            .check("DenseGraph", &edges);
        let (graph, padding) = (edges.graph(), Padding::new(edges.graph()));
        let (places, Padding { graphs, slots, .. }) = (padding.places.as_slice(), &padding);
        let entry = |(source, target): (u32, u32)| {
            places[source as usize] as usize * slots + places[target as usize] as usize % slots
        };
        let entries = match Index::new(graphs * slots * slots, graph.topology().edges().map(entry), graph.device()) {
            Ok(entries) => entries,
            Err(error) => panic!("DenseGraph: {graphs} matrices of {slots} by {slots} entries do not fit: {error}"),
        };
        let weights = edges.weights().unwrap_or_else(|| Tensor::ones([graph.num_edges(), 1], graph.device()));
        let adjacency = reshaped(scatter(weights, &entries, Reduce::Sum), [*graphs, *slots, *slots]);
        Self { padding: Some(padding), ..Self::from_adjacency(adjacency) }
    }

    /// Wraps matrices of shape `[graphs, nodes, nodes]`, in which every slot holds a node.
    #[track_caller]
    pub fn from_adjacency(adjacency: Tensor<3>) -> Self {
        let dims @ [graphs, slots, _] = adjacency.dims();
        expect_size("DenseGraph", "adjacency", &dims, 2, slots, "square matrices");
        assert!(graphs * slots > 0, "DenseGraph: `adjacency` has shape {dims:?}, but needs a graph and a node");
        Self { adjacency, padding: None }
    }

    /// The adjacency matrices, `[graphs, slots, slots]`.
    pub fn adjacency(&self) -> Tensor<3> {
        self.adjacency.clone()
    }

    /// Turns `[nodes, width]` into `[graphs, slots, width]`, with zeros in the empty slots.
    #[track_caller]
    pub fn pad(&self, x: Tensor<2>) -> Tensor<3> {
        match &self.padding {
            Some(padding) => padding.pad(x),
            None => {
                let [graphs, slots, _] = self.adjacency.dims();
                expect_size("DenseGraph::pad", "x", &x.dims(), 0, graphs * slots, "one row per node");
                self.by_graph(x)
            }
        }
    }

    /// Turns `[graphs, slots, width]` back into `[nodes, width]`.
    #[track_caller]
    pub fn unpad(&self, x: Tensor<3>) -> Tensor<2> {
        match &self.padding {
            Some(padding) => padding.unpad(x),
            None => self.rows_of("DenseGraph::unpad", "x", x),
        }
    }

    /// Checks a padded tensor, and returns it with a row for each slot.
    #[track_caller]
    pub(super) fn rows_of(&self, operation: &str, argument: &str, x: Tensor<3>) -> Tensor<2> {
        let [graphs, slots, _] = self.adjacency.dims();
        expect_slots(operation, argument, &x, [graphs, slots]);
        as_rows(x)
    }

    /// The reverse of `rows_of`.
    pub(super) fn by_graph(&self, rows: Tensor<2>) -> Tensor<3> {
        let ([graphs, slots, _], [_, width]) = (self.adjacency.dims(), rows.dims());
        reshaped(rows, [graphs, slots, width])
    }

    /// Sets the rows of the empty slots to zero.
    pub(super) fn masked(&self, rows: Tensor<2>) -> Tensor<2> {
        let Some(Padding { places, .. }) = &self.padding else { return rows };
        let ones = filled(1.0, [places.len(), 1], rows.dtype(), places.device());
        times(rows, scatter(ones, places, Reduce::Sum))
    }

    /// The adjacency matrices with a row for each slot, in the dtype of `like`.
    pub(super) fn matrix_rows(&self, like: &Tensor<2>) -> Tensor<2> {
        as_rows(self.adjacency()).cast(like.dtype())
    }

    /// Multiplies each graph's part of `left` by its part of `right`.
    pub(super) fn product(&self, left: Tensor<2>, right: Tensor<2>) -> Tensor<2> {
        products(left, self.by_graph(right))
    }
}

/// Multiplies each of several equal runs of rows by its own matrix. Unlike Burn's product, it never rounds to TF32.
pub(super) fn products(rows: Tensor<2>, matrices: Tensor<3>) -> Tensor<2> {
    let (count, graphs) = (rows.dims()[0], matrices.dims()[0]);
    let owners = Index::new(graphs, (0..count).map(|row| row / (count / graphs)), &rows.device());
    segment_matmul(rows, matrices, &owners.expect("a tensor's rows fit 31 bits"))
}

pub(super) fn as_rows(x: Tensor<3>) -> Tensor<2> {
    let [graphs, slots, width] = x.dims();
    reshaped(x, [graphs * slots, width])
}

/// The identity matrices of a batch, `[graphs * size, size]`.
pub(super) fn identities(graphs: usize, size: usize, like: &Tensor<2>) -> Tensor<2> {
    Tensor::<2>::eye(size, &like.device().without_autodiff())
        .cast(like.dtype())
        .repeat_dim(0, graphs)
}

#[track_caller]
fn expect_slots(operation: &str, argument: &str, x: &Tensor<3>, sizes: [usize; 2]) {
    for (axis, size) in sizes.into_iter().enumerate() {
        expect_size(operation, argument, &x.dims(), axis, size, "`[graphs, slots, width]`");
    }
}
