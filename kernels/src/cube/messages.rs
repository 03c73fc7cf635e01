//! Edge weights and heads, as the graph kernels share them.

use burn_cubecl::{kernel::untile, tensor::CubeTensor};
use cubecl::prelude::*;

use super::{
    buffer::maybe_buffer,
    launch::Launcher,
    matrix::{Matrix, Strided, strided},
    optional::Optional,
};
use crate::spec::Messages;

#[derive(CubeType, CubeLaunch)]
pub(super) struct Edges<W: Float> {
    weights: Optional<Strided<W>>,
    order: Optional<Box<[u32]>>,
    pub heads: usize,
    /// The vectors in one head.
    pub head_lanes: usize,
    #[cube(comptime)]
    skip_loops: bool,
}

#[cube]
impl<W: Float> Edges<W> {
    pub fn lanes(&self) -> usize {
        self.heads * self.head_lanes
    }

    pub fn counts(&self, row: usize, column: usize) -> bool {
        if comptime![self.skip_loops] { row != column } else { true.runtime() }
    }

    /// The edge's row in a per-edge matrix.
    pub fn id(&self, position: usize) -> usize {
        #[comptime]
        match &self.order.given {
            ComptimeOption::Some(order) => order[position] as usize,
            ComptimeOption::None => position,
        }
    }

    pub fn weight<F: Float>(&self, position: usize, head: usize) -> F {
        #[comptime]
        match &self.weights.given {
            ComptimeOption::Some(weights) => weights.at::<F>(self.id(position), head),
            ComptimeOption::None => F::new(1.0f32),
        }
    }
}

/// A lane of the output in a node matrix, whose heads may all share their features.
#[cube]
pub(super) fn load_node<F: Float, E: Float, N: Size>(nodes: &Matrix<E, N>, node: usize, lane: usize) -> Vector<F, N> {
    nodes.load::<F>(node, lane % nodes.lanes)
}

/// `weight * x[column]` at one lane.
#[cube]
pub(super) fn message<F: Float, E: Float, W: Float, N: Size>(
    edges: &Edges<W>,
    x: &Matrix<E, N>,
    position: usize,
    column: usize,
    lane: usize,
) -> Vector<F, N> {
    load_node::<F, E, N>(x, column, lane) * Vector::new(edges.weight::<F>(position, lane / edges.head_lanes))
}

pub(super) fn bind<W: Float>(messages: &Messages<CubeTensor, CubeTensor>, launcher: &Launcher) -> EdgesLaunch<W> {
    let weights = messages.weights.clone().map(untile);
    EdgesLaunch::new(
        weights.as_ref().map(strided).into(),
        maybe_buffer(messages.order.as_ref()),
        messages.heads,
        messages.channels / launcher.vector,
        messages.skip_loops,
    )
}
