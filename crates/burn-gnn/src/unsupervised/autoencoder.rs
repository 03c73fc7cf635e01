use burn::{module::ModuleDisplay, prelude::*, tensor::Distribution};
use rand::RngExt;

use super::SelfSupervised;
use crate::{
    batch::{Batch, GraphModel},
    graph::{Edges, End, Graph},
    nn::GraphLayer,
    ops::{Activation, Reduce, activate, edge_dot, scaled, scatter, seeds::Streams, split_columns, transcendental},
    shape::as_matrix,
};

/// The logarithm of a standard deviation is capped at this, so that the variance stays finite.
const LARGEST_LOG_DEVIATION: f64 = 10.0;
/// A negative sample that is an edge is drawn again up to this many times, and then left out.
const DRAWS: usize = 8;

/// The graph autoencoder of Kipf and Welling, [plain or variational](https://arxiv.org/abs/1611.07308). It learns
/// embeddings `z` whose dot products tell the edges from random pairs of nodes.
///
/// ```text
/// loss = mean over the edges of -ln sigmoid(z[j] . z[i]) + mean over random pairs of -ln(1 - sigmoid(z[j] . z[i]))
/// ```
///
/// Each step draws one random pair for each edge, with the same target. The variational model also samples `z` during
/// training, and adds the mean Kullback-Leibler divergence divided by the number of nodes.
///
/// To predict held-out links instead, train a [`LinkModel`](crate::batch::LinkModel) with a
/// [`DotProduct`](crate::nn::DotProduct).
#[derive(Module, Debug)]
pub struct GraphAutoencoder<E> {
    /// The encoder.
    pub encoder: E,
    is_variational: bool,
}

impl<E: GraphLayer + ModuleDisplay> GraphAutoencoder<E> {
    /// Creates a plain autoencoder, whose encoder returns the embeddings.
    pub fn new(encoder: E) -> Self {
        Self { encoder, is_variational: false }
    }

    /// Creates a variational autoencoder. The first half of its encoder's output holds the means of the embeddings, and
    /// the second half the logarithms of their standard deviations.
    pub fn variational(encoder: E) -> Self {
        Self { encoder, is_variational: true }
    }

    /// The loss of each node, `[nodes, 1]`, for negative samples that you choose. Its mean is the model's loss.
    ///
    /// `samples` says whether a variational model samples its embeddings, as in training, or takes their means.
    #[track_caller]
    pub fn losses(&self, x: Tensor<2>, edges: impl Into<Edges>, negatives: &Graph, samples: bool) -> Tensor<2> {
        let edges = edges.into();
        let (mean, log_deviation) = self.encode(x, &edges);
        let reconstruction =
            |z: Tensor<2>| share_by_target(&z, edges.graph(), -1.0) + share_by_target(&z, negatives, 1.0);
        let Some(log_deviation) = log_deviation else { return reconstruction(mean) };
        let deviation = transcendental(log_deviation.clone(), Tensor::exp);
        let mut z = mean.clone();
        if samples {
            z = z + deviation.clone() * mean.random_like(Distribution::Normal(0.0, 1.0));
        }
        let nodes = mean.dims()[0] as f64;
        let divergence = (mean.square() + deviation.square() - 1.0) * 0.5 - log_deviation;
        reconstruction(z) + divergence.sum_dim(1) / nodes
    }

    /// The embeddings' means and, in a variational model, the logarithms of their standard deviations.
    #[track_caller]
    fn encode(&self, x: Tensor<2>, edges: &Edges) -> (Tensor<2>, Option<Tensor<2>>) {
        let output = self.encoder.forward(x, edges);
        if !self.is_variational {
            return (output, None);
        }
        let width = output.dims()[1];
        assert!(
            width.is_multiple_of(2),
            "GraphAutoencoder: a variational encoder returns a mean and a log deviation for each dimension, so its \
             width must be even, but it is {width}"
        );
        let [mean, log_deviation] = split_columns(output);
        (mean, Some(log_deviation.clamp_max(LARGEST_LOG_DEVIATION)))
    }
}

/// Charges `softplus(sign * z[j] . z[i])` to each pair's target, scaled so that the mean over the nodes is the mean over
/// the pairs.
fn share_by_target(z: &Tensor<2>, pairs: &Graph, sign: f64) -> Tensor<2> {
    let scores = as_matrix(edge_dot(z.clone(), z.clone(), pairs));
    let sums = scatter(activate(scaled(scores, sign), Activation::Softplus), pairs.targets(), Reduce::Sum);
    sums * (pairs.num_targets() as f64 / pairs.num_edges().max(1) as f64)
}

/// For each edge, a pair of its target and a random other node that has no edge to it.
fn negatives(graph: &Graph) -> Graph {
    let (incoming, nodes) = (graph.topology().adjacency(End::Target).view(), graph.num_sources());
    let (mut random, mut pairs) = (Streams::draw(graph.device()).generator(0), Vec::with_capacity(graph.num_edges()));
    // For each node, the latest target that it is, or that it has an edge to.
    let mut taken_for = vec![usize::MAX; nodes];
    for target in 0..nodes {
        let sources = &incoming.columns[incoming.row(target)];
        sources
            .iter()
            .map(|&source| source as usize)
            .chain([target])
            .for_each(|node| taken_for[node] = target);
        for _ in sources {
            let source = (0..DRAWS).map(|_| random.random_range(0..nodes)).find(|&node| taken_for[node] != target);
            pairs.extend(source.map(|source| (source, target)));
        }
    }
    Graph::from_edges(nodes, pairs, graph.device()).expect("the ids are the graph's own")
}

impl<E: GraphLayer + ModuleDisplay> GraphModel for GraphAutoencoder<E> {
    type Output = Tensor<2>;

    fn forward_batch(&self, batch: &Batch) -> Tensor<2> {
        let edges = batch.edges();
        self.losses(batch.inputs(), &edges, &negatives(edges.graph()), batch.device().is_autodiff())
    }
}

impl<E: GraphLayer + ModuleDisplay> SelfSupervised for GraphAutoencoder<E> {
    fn embed(&self, batch: &Batch) -> Tensor<2> {
        self.encode(batch.inputs(), &batch.edges()).0
    }
}
