//! GCN's aggregation: an SpMM with the symmetrically normalised adjacency matrix.

use burn::tensor::{DType, Tensor};
use burn_gnn_kernels::working_dtype;

use super::{
    EpilogueOp, Reduce,
    aggregate::{Summing, scaled_sum},
    gather, inverse_sqrt, scatter,
};
use crate::{
    graph::{
        Edges, End, Graph, expect_hops, refuse_sample,
        upload::{self, Scales, Scaling},
    },
    shape::{expect_size, reshaped},
};

/// GCN's aggregation: for each target `i`, the sum of `weight * x[j] / sqrt(degree[i] * degree[j])` over the edges
/// `j -> i`.
///
/// This is an SpMM with the symmetrically normalised adjacency matrix, `D^-1/2 * A * D^-1/2`.
///
/// Both degrees are weighted in-degrees, that is, sums of incoming edge weights. A node of degree zero sends and
/// receives nothing. A negative degree gives NaN.
///
/// With `self_loops` set to `Some(weight)`, every node has exactly one self-loop. A node that has none gets a new one
/// of that weight, and any other node keeps its last self-loop with that edge's weight. The self-loops are implicit, so
/// no new graph is built.
///
/// # Gradients
///
/// The gradient of `x` is an SpMM on the transposed graph, with the same normalisation. The gradient of the edge
/// weights is an SDDMM, plus the part that flows through the degrees.
///
/// # Shapes
///
/// - x: `[sources, width]`
/// - edge weights, if any: `[edges]`
/// - output: `[targets, width]`
///
/// # Panics
///
/// If the graph is bipartite, because its sources have no in-degree.
#[track_caller]
pub fn aggregate_normalized(x: Tensor<2>, edges: impl Into<Edges>, self_loops: Option<f64>) -> Tensor<2> {
    aggregate_normalized_with_epilogue("aggregate_normalized", x, &edges.into(), self_loops, EpilogueOp::NONE)
}

#[track_caller]
pub(crate) fn aggregate_normalized_with_epilogue(
    operation: &str,
    x: Tensor<2>,
    edges: &Edges,
    self_loops: Option<f64>,
    epilogue: EpilogueOp,
) -> Tensor<2> {
    let (graph, dtype) = (edges.graph(), working_dtype(x.dtype()));
    let nodes = graph.nodes();
    assert!(
        !nodes.is_bipartite(),
        "{operation} normalises by degree, so it needs a homogeneous graph or a block, but got {nodes}"
    );
    edges.expect_plain_weights(operation);
    expect_size(operation, "x", &x.dims(), 0, graph.num_sources(), "one row per node");
    let skip_loops = self_loops.is_some();
    if graph.num_targets() == 0 || x.dims()[1] == 0 {
        return scaled_sum(x, edges, Summing::default(), epilogue);
    }
    if edges.weights().is_some_and(|weights| weights.is_tracked()) {
        // The factors need gradients too, so they stay outside the kernel.
        let factors = Factors::of_weights(edges, edges, self_loops, dtype);
        return epilogue.apply(factors.around_sum(x, edges));
    }
    let scales = edges.scales().get_or((Scaling::Symmetric(self_loops), dtype), || {
        let values = match edges.weights() {
            Some(_) => Factors::of_weights(edges, edges, self_loops, dtype).stacked(),
            None => unweighted_factors(edges, self_loops, dtype),
        };
        Scales { values, columns: Some(0), rows: Some(0), loops: skip_loops.then_some(1) }
    });
    scaled_sum(x, edges, Summing { scales: Some(scales), skip_loops }, epilogue)
}

/// LightGCN's aggregation between two node types: the sum of `weight * x[j] / sqrt(in_degree[i] * out_degree[j])`.
#[track_caller]
pub(crate) fn aggregate_normalized_bipartite(operation: &str, x: Tensor<2>, edges: &Edges) -> Tensor<2> {
    let (graph, dtype) = (edges.graph(), working_dtype(x.dtype()));
    edges.expect_plain_weights(operation);
    refuse_sample(graph, operation, "needs all the edges of each source to normalise between two node types");
    if graph.num_edges() == 0 || x.dims()[1] == 0 {
        return scaled_sum(x, edges, Summing::default(), EpilogueOp::NONE);
    }
    if let Some(weights) = edges.weights() {
        let scale = |nodes| gather(inverse_sqrt(scatter(weights.clone().cast(dtype), nodes, Reduce::Sum)), nodes);
        let normalized = weights.clone().cast(dtype) * scale(graph.sources()) * scale(graph.targets());
        return scaled_sum(x, &graph.weighted(normalized), Summing::default(), EpilogueOp::NONE);
    }
    let scales = graph.scales().get_or((Scaling::Bipartite, dtype), || {
        let nodes = graph.num_sources().max(graph.num_targets());
        let factors = [End::Source, End::Target].into_iter().flat_map(|end| {
            let padded = graph.topology().degrees(end).into_iter().chain(std::iter::repeat(0)).take(nodes);
            padded.map(|degree| f64::from(degree.max(1)).sqrt().recip())
        });
        let values = upload::floats(factors.collect(), [2, nodes], graph.device(), dtype);
        Scales { values, columns: Some(0), rows: Some(1), loops: None }
    });
    scaled_sum(x, edges, Summing { scales: Some(scales), skip_loops: false }, EpilogueOp::NONE)
}

/// [`aggregate_normalized`] with dropout on the weight of each edge and self-loop. The degrees are computed before
/// dropout.
#[track_caller]
pub(crate) fn aggregate_normalized_with_dropout(
    x: Tensor<2>,
    edges: &Edges,
    self_loops: Option<f64>,
    dropout: &EpilogueOp,
) -> Tensor<2> {
    let weighted = edges.graph().weighted(edges.weights_or_ones(&x));
    let mut factors = Factors::of_weights(&weighted, edges, self_loops, working_dtype(x.dtype()));
    let thin = |values| dropout.clone().apply_beside(values, &x);
    factors.loops = factors.loops.map(thin);
    let thinned = edges.graph().weighted(thin(edges.weights_or_ones(&x)));
    factors.around_sum(x, &thinned)
}

/// The per-node factors of the normalisation, each of shape `[sources, 1]`.
struct Factors {
    /// One over the square root of the degree.
    scale: Tensor<2>,
    /// The weight of the node's single self-loop.
    loops: Option<Tensor<2>>,
}

impl Factors {
    /// Computes the factors from the weights of `edges`. `given` is what the layer was called with, and may be
    /// unweighted.
    #[track_caller]
    fn of_weights(edges: &Edges, given: &Edges, self_loops: Option<f64>, dtype: DType) -> Self {
        let (graph, weights) = (edges.graph(), edges.weights().expect("the edges are weighted"));
        let (sources, device) = (graph.num_sources(), graph.device());
        let column = ([sources, 1], dtype);
        let of_parent = |parent: &[f32]| {
            let degrees = || parent.iter().map(|&degree| f64::from(degree)).collect();
            graph.constant(("parent's degrees", 0), column, degrees)
        };
        let incoming = |skip_loops| {
            let ones = Tensor::ones([sources, 1], (device, dtype));
            let sums = scaled_sum(ones, edges, Summing { scales: None, skip_loops }, EpilogueOp::NONE);
            match sources - graph.num_targets() {
                0 => sums,
                senders => Tensor::cat(vec![sums, Tensor::zeros([senders, 1], (device, dtype))], 0),
            }
        };
        let loops = self_loops.map(|fill| {
            let kept = graph.kept_loops();
            let added = graph.constant(("added loops", fill.to_bits()), column, || loop_weights(graph, fill, 0.0));
            match kept.edges.is_empty() {
                true => added,
                false => added + scatter(gather(weights, &kept.edges), &kept.nodes, Reduce::Sum).cast(dtype),
            }
        });
        if let Some((parent, is_weighted)) = given.parent() {
            let name = if is_weighted { "sample's weighted degrees" } else { "sample's degrees" };
            let degrees = || {
                let own = &parent.incoming(is_weighted)[..sources];
                own.iter().map(|degree| degree.total(self_loops)).collect()
            };
            let degree = graph.constant((name, self_loops.map_or(u64::MAX, f64::to_bits)), column, degrees);
            return Self { scale: inverse_sqrt(degree), loops };
        }
        // Weights that the user has set are known only on the sampled edges, so the sample must include the sources'
        // incoming edges too.
        let (topology, reader) = (graph.topology(), "normalising by weights other than the data's own");
        expect_hops(topology, reader, 2);
        if sources > graph.num_targets() {
            refuse_sample(graph, reader, "needs the edges into a block's sources");
        }
        let mut degree = match topology.parent_degrees().filter(|_| topology.sampling().is_none()) {
            None => incoming(self_loops.is_some()),
            Some(parent) if self_loops.is_some() => of_parent(parent),
            // The full graph's degrees exclude self-loops, which count as ordinary edges here, so add them.
            Some(parent) => of_parent(parent) + (incoming(false) - incoming(true)),
        };
        degree = loops.clone().into_iter().fold(degree, |degree, loops| degree + loops);
        Self { scale: inverse_sqrt(degree), loops }
    }

    /// The SpMM with these factors applied before and after the kernel. The result is cast to the dtype of `x` only at
    /// the end.
    fn around_sum(self, x: Tensor<2>, edges: &Edges) -> Tensor<2> {
        let (Self { scale, loops }, original) = (self, x.dtype());
        let targets = 0..edges.graph().num_targets();
        let x = x.cast(scale.dtype()) * scale.clone();
        let summing = Summing { scales: None, skip_loops: loops.is_some() };
        let sum = scaled_sum(x.clone(), edges, summing, EpilogueOp::NONE);
        let sum = loops.into_iter().fold(sum, |sum, loops| sum + (x.clone() * loops).slice(targets.clone()));
        (sum * scale.slice(targets)).cast(original)
    }

    fn stacked(self) -> Tensor<2> {
        let nodes = self.scale.dims()[0];
        let rows = [self.scale].into_iter().chain(self.loops);
        Tensor::cat(rows.map(|factors| reshaped(factors.without_autodiff(), [1, nodes])).collect(), 0)
    }
}

/// [`Factors::stacked`] for an unweighted graph, computed on the host.
fn unweighted_factors(edges: &Edges, self_loops: Option<f64>, dtype: DType) -> Tensor<2> {
    let (graph, nodes) = (edges.graph(), edges.graph().num_sources());
    let loops = self_loops.map_or(Vec::new(), |fill| loop_weights(graph, fill, 1.0));
    let degrees = match edges.parent() {
        Some((parent, _)) => {
            let own = &parent.incoming(false)[..nodes];
            own.iter().map(|degree| degree.total(self_loops)).collect()
        }
        None => unweighted_degrees(graph, self_loops.map(|_| &loops[..])),
    };
    let scales = degrees.into_iter().map(|degree| if degree == 0.0 { 0.0 } else { degree.sqrt().recip() });
    let kinds = 1 + usize::from(self_loops.is_some());
    upload::floats(scales.chain(loops).collect(), [kinds, nodes], graph.device(), dtype)
}

/// Each node's in-degree without self-loops, plus its entry of `loops`. Without `loops`, the graph's own self-loops are
/// counted instead.
fn unweighted_degrees(graph: &Graph, loops: Option<&[f64]>) -> Vec<f64> {
    let topology = graph.topology();
    let mut degrees: Vec<f64> = match topology.parent_degrees() {
        Some(parent) => parent.iter().map(|&degree| f64::from(degree)).collect(),
        None => topology.degrees_without_loops().into_iter().map(f64::from).collect(),
    };
    degrees.resize(graph.num_sources(), 0.0);
    match loops {
        Some(loops) => degrees.iter_mut().zip(loops).for_each(|(degree, own)| *degree += own),
        None => topology.self_loops().iter().for_each(|own| degrees[own.node as usize] += 1.0),
    }
    degrees
}

/// `existing` for each node that has a self-loop, and `added` for the others.
fn loop_weights(graph: &Graph, added: f64, existing: f64) -> Vec<f64> {
    let mut weights = vec![added; graph.num_sources()];
    for own in graph.topology().self_loops() {
        weights[own.node as usize] = existing;
    }
    weights
}
