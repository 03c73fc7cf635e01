//! The least work of one step of each workload, forward plus backward. Each kind of work at the
//! machine's best rate for it takes a time, and the longest of these bounds the step.
//!
//! - Streamed: inputs, outputs and their gradients once each, and the edges once each way.
//!   Intermediate values are free, except the hidden layers of a model.
//! - Gathered: the rows of features that an edge needs from its far end when each output row has
//!   one owner, in whole cache lines. Numbers per node and head are free.
//! - Flops: the dense products, whose backward is two more of the same size, and the arithmetic on
//!   each value of an edge. An exponential counts as one.
//!
//! The model knows nothing of reuse. The rows of hubs, the neighbours in a graph with locality and
//! the tensors of a small workload stay in cache, so a step can beat its bound.

use std::{collections::HashSet, ops::Add, path::Path};

use burn_gnn::{
    data::{Block, DataError, GraphData, Neighbors, NodeSampler, Sampler},
    graph::Topology,
};
use serde::Serialize;

use super::{Workload, epoch, molecule, sampling};
use crate::{
    generator::{
        self, ARXIV, CORA_SIZE, DENSE, EdgeList, RGAT, RGAT_LARGE, RGCN, RGCN_MANY, STAR_LEAVES, Skewed, TypedEdges,
        joined, small_graph, sweep,
    },
    real_graphs,
};

const VALUE_BYTES: usize = 4;
const LINE_BYTES: usize = 64;

#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize)]
pub struct Work {
    streamed_bytes: usize,
    gathered_bytes: usize,
    /// The size of the largest table that rows are gathered from.
    table_bytes: usize,
    flops: usize,
}

/// What a layer that keeps the width does, forward plus backward.
#[derive(Clone, Copy)]
struct Cost {
    /// Rows gathered for each edge.
    rows: usize,
    /// For each edge and feature.
    flops: usize,
    /// Square linear maps of all nodes.
    maps: usize,
}

const fn cost(rows: usize, flops: usize, maps: usize) -> Cost {
    Cost { rows, flops, maps }
}

const SUM: Cost = cost(2, 4, 0);
/// A star's rows come in order, so they only stream.
const SUM_IN_ORDER: Cost = cost(0, 4, 0);
const MAX: Cost = cost(2, 2, 0);
const DOT: Cost = cost(3, 6, 0);
const GCN: Cost = cost(2, 4, 1);
const SAGE: Cost = cost(2, 2, 2);
const GAT: Cost = cost(2, 6, 1);
const GATV2: Cost = cost(4, 18, 2);
const TRANSFORMER: Cost = cost(6, 12, 4);
const CGCONV: Cost = cost(7, 18, 4);
/// These two are without the relations' maps.
const RGCN_EDGES: Cost = cost(2, 2, 1);
const RGAT_EDGES: Cost = cost(2, 6, 0);

impl Workload {
    /// `None` where the work is not modelled.
    pub fn least_work(self, data: Option<&Path>) -> Result<Option<Work>, DataError> {
        let (arxiv, dense) = (Size::of(ARXIV), Size::of(DENSE));
        Ok(Some(match self {
            Self::Spmm => arxiv.weighted(128, SUM),
            Self::SpmmMax => arxiv.layer(128, MAX),
            Self::Sddmm => arxiv.weighted(128, DOT),
            Self::Gcn => arxiv.layer(128, GCN),
            Self::Sage => arxiv.layer(128, SAGE),
            Self::Gat => arxiv.layer(128, GAT),
            Self::Gatv2 => arxiv.layer(128, GATV2),
            Self::Transformer => arxiv.layer(128, TRANSFORMER),
            Self::Gcn3 => arxiv.gcn_model(&[128, 256, 256, 40]),
            Self::DenseSpmm => dense.weighted(64, SUM),
            Self::DenseGat => dense.layer(64, GAT),
            Self::DenseGatv2 => dense.layer(64, GATV2),
            Self::CoraSize => Size::of(CORA_SIZE).gcn_model(&[1433, 16, 7]),
            Self::SgcBatches => {
                let Size { nodes, edges } = small_batch();
                stream(edges + nodes * 128) + products(2, [nodes, 1, 128])
            }
            Self::Cgconv => small_batch().layer(32, CGCONV),
            Self::Rgcn => relational(&RGCN.listed(1), 128, RGCN_EDGES, 0),
            Self::RgcnMany => relational(&RGCN_MANY.listed(1), 100, RGCN_EDGES, 30),
            Self::Temporal => stream(2 * 80 * 600 * (600 + 32)) + products(3, [80 * 600, 600, 32]),
            Self::Rgat => relational(&RGAT.listed(1), 64, RGAT_EDGES, 0),
            Self::RgatLarge => relational(&RGAT_LARGE.listed(1), 128, RGAT_EDGES, 0),
            Self::Trilinear => stream(2 * 60 * 200 * (200 + 100 + 100)) + products(3, [60 * 200, 200, 100]),
            Self::Sample => {
                let rows = first_blocks(sampling::SEEDS, &sampling::FANOUTS)?[0].sources[0];
                gather(rows, [ARXIV.nodes, 128]) + stream(rows * 128)
            }
            Self::GcnNotredame => Size::listed(real_graphs::notre_dame(data)?).layer(128, GCN),
            Self::RgcnFb15k => relational(&real_graphs::fb15k(data)?, 100, RGCN_EDGES, 30),
            Self::Spmm1 => arxiv.weighted(1, SUM),
            Self::Spmm7 => arxiv.weighted(7, SUM),
            Self::Spmm16 => arxiv.weighted(16, SUM),
            Self::Spmm40 => arxiv.weighted(40, SUM),
            Self::Spmm100 => arxiv.weighted(100, SUM),
            Self::Spmm512 => Size::of(ARXIV.shrunk(4)).weighted(512, SUM),
            Self::Star => Size::listed(generator::star(STAR_LEAVES)).weighted(32, SUM_IN_ORDER),
            Self::SageEpoch => sage_epoch()?,
            Self::GinMolecule => gin_inference(),
            Self::Gat1m => Size::of(sweep(1)).layer(64, GAT),
            Self::Gat2m => Size::of(sweep(2)).layer(64, GAT),
            Self::Gat5m => Size::of(sweep(5)).layer(64, GAT),
            Self::Gat10m => Size::of(sweep(10)).layer(64, GAT),
            Self::Edgeconv
            | Self::Fagcn
            | Self::Pna
            | Self::Schnet
            | Self::Molecules
            | Self::Products
            | Self::SpmmBf16
            | Self::Gatv2Edges => return Ok(None),
        }))
    }
}

impl Add for Work {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        Self {
            streamed_bytes: self.streamed_bytes + other.streamed_bytes,
            gathered_bytes: self.gathered_bytes + other.gathered_bytes,
            table_bytes: self.table_bytes.max(other.table_bytes),
            flops: self.flops + other.flops,
        }
    }
}

fn stream(values: usize) -> Work {
    Work { streamed_bytes: values * VALUE_BYTES, ..Work::default() }
}

fn gather(count: usize, [rows, width]: [usize; 2]) -> Work {
    Work {
        gathered_bytes: count * (width * VALUE_BYTES).next_multiple_of(LINE_BYTES),
        table_bytes: rows * width * VALUE_BYTES,
        ..Work::default()
    }
}

fn compute(flops: usize) -> Work {
    Work { flops, ..Work::default() }
}

fn products(count: usize, [rows, inner, columns]: [usize; 3]) -> Work {
    compute(count * 2 * rows * inner * columns)
}

#[derive(Clone, Copy)]
struct Size {
    nodes: usize,
    edges: usize,
}

impl Size {
    fn of(graph: Skewed) -> Self {
        Self { nodes: graph.nodes, edges: graph.num_edges() }
    }

    fn listed((nodes, edges): (usize, EdgeList)) -> Self {
        Self { nodes, edges: edges.len() }
    }

    fn layer(self, width: usize, cost: Cost) -> Work {
        let Self { nodes, edges } = self;
        stream(4 * nodes * width + 2 * edges)
            + gather(cost.rows * edges, [nodes, width])
            + compute(cost.flops * edges * width)
            + products(3 * cost.maps, [nodes, width, width])
    }

    /// With a number for each edge, each way.
    fn weighted(self, width: usize, cost: Cost) -> Work {
        self.layer(width, cost) + stream(2 * self.edges)
    }

    /// Each layer sums on its narrower side, and the features get no gradient.
    fn gcn_model(self, widths: &[usize]) -> Work {
        let Self { nodes, edges } = self;
        let layer = |(depth, &[d_input, d_output]): (usize, &[usize; 2])| {
            let (is_first, width) = (depth == 0, d_input.min(d_output));
            let sums = if is_first && width == d_input { 1 } else { 2 };
            stream(nodes * (d_input + d_output) + sums * edges)
                + gather(sums * edges, [nodes, width])
                + compute(2 * sums * edges * width)
                + products(3 - usize::from(is_first), [nodes, d_input, d_output])
        };
        let layers = widths.array_windows().enumerate().map(layer);
        layers.fold(Work::default(), Work::add)
    }
}

fn small_batch() -> Size {
    Size::listed(joined(&(0..100).map(small_graph).collect::<Vec<_>>()))
}

/// Only the (relation, node) pairs that occur are transformed, at the end that has fewer.
fn relational(graph: &TypedEdges, width: usize, cost: Cost, bases: usize) -> Work {
    let pairs = |end: fn(&(u32, u32)) -> u32| {
        let pairs = graph.types.iter().zip(graph.edges.iter().map(end));
        pairs.collect::<HashSet<_>>().len()
    };
    let rows = pairs(|edge| edge.0).min(pairs(|edge| edge.1));
    let size = Size { nodes: graph.nodes, edges: graph.edges.len() };
    size.layer(width, cost) + products(3, [rows, width, width]) + products(3, [graph.relations, bases, width * width])
}

/// The blocks around the first nodes of arxiv, which stand for those of any batch.
fn first_blocks(seeds: u32, fanouts: &[usize]) -> Result<Vec<Block>, DataError> {
    let graph = GraphData::new(Topology::from_edges(ARXIV.nodes, ARXIV.edges())?)?;
    let neighbors = Neighbors::new(fanouts.iter().copied()).with_blocks(true);
    let sampler = NodeSampler::of_type(&graph, graph.nodes().name())?.with_neighbors(&neighbors)?;
    let seeds: Vec<u32> = (0..seeds).collect();
    let sample = sampler.sample(&seeds, 0)?;
    Ok(sample.blocks().to_vec())
}

/// Each batch gathers its features, and has two maps in each layer. The rest is within a cache.
fn sage_epoch() -> Result<Work, DataError> {
    use epoch::{BATCH_SIZE, CLASSES, FANOUTS, WIDTH};
    let blocks = first_blocks(BATCH_SIZE as u32, &FANOUTS)?;
    let in_epoch = |rows: usize| rows * epoch::training_nodes(ARXIV.nodes) / BATCH_SIZE;
    Ok(gather(in_epoch(blocks[0].sources[0]), [ARXIV.nodes, WIDTH])
        + products(2 * 2, [in_epoch(blocks[0].targets[0]), WIDTH, WIDTH])
        + products(2 * 3, [in_epoch(blocks[1].targets[0]), WIDTH, CLASSES]))
}

/// Forward only, and within a cache.
fn gin_inference() -> Work {
    let Size { nodes, edges } = Size::listed(generator::molecule());
    let layer = |&[d_input, d_output]: &[usize; 2]| {
        compute(edges * d_input) + products(1, [nodes, d_input + d_output, d_output])
    };
    let layers = molecule::WIDTHS.array_windows().map(layer);
    layers.fold(Work::default(), Work::add)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_relational_layer_transforms_the_end_with_fewer_pairs() {
        let graph = TypedEdges { nodes: 4, relations: 2, edges: vec![(1, 0), (2, 0), (3, 0)], types: vec![0, 0, 1] };
        let expected = Work {
            streamed_bytes: 4 * (4 * 4 * 5 + 2 * 3),
            gathered_bytes: 2 * 3 * 64,
            table_bytes: 4 * 5 * 4,
            flops: 2 * 3 * 5 + 3 * 2 * (4 + 2) * 5 * 5,
        };
        assert_eq!(relational(&graph, 5, RGCN_EDGES, 0), expected);
    }
}
