//! Edge weights and heads, as the graph kernels share them.

use burn_cubecl::{kernel::untile, tensor::CubeTensor};
use cubecl::prelude::*;

use super::{
    launch::{Launcher, load, maybe_arg},
    rows::{RowsLaunch, reduce},
};
use crate::spec::Messages;

#[derive(CubeType, CubeLaunch)]
pub(super) struct Edges<W: Float> {
    weights: ComptimeOption<OwnedTensor<W>>,
    order: ComptimeOption<OwnedTensor<u32>>,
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
        if comptime![self.skip_loops] {
            row != column
        } else {
            true.runtime()
        }
    }

    /// The edge's row in a per-edge matrix.
    pub fn id(&self, position: usize) -> usize {
        #[comptime]
        match &self.order {
            ComptimeOption::Some(order) => order[position] as usize,
            ComptimeOption::None => position,
        }
    }

    pub fn weight<F: Float>(&self, position: usize, head: usize) -> F {
        #[comptime]
        match &self.weights {
            ComptimeOption::Some(weights) => F::cast_from(
                weights[self.id(position) * weights.stride(0) + head * weights.stride(1)],
            ),
            ComptimeOption::None => F::new(1.0f32),
        }
    }
}

/// Where a lane of the output is in a node matrix, whose heads may all share their features.
#[cube]
pub(super) fn lane_in<F: Float, N: Size>(nodes: &Tensor<Vector<F, N>>, lane: usize) -> usize {
    lane % (nodes.shape(1) / N::value())
}

/// `weight * x[column]` at one lane.
#[cube]
pub(super) fn message<F: Float, E: Float, W: Float, N: Size>(
    edges: &Edges<W>,
    x: &Tensor<Vector<E, N>>,
    position: usize,
    column: usize,
    lane: usize,
) -> Vector<F, N> {
    load::<F, E, N>(x, column, lane_in(x, lane))
        * Vector::new(edges.weight::<F>(position, lane / edges.head_lanes))
}

pub(super) fn bind<W: Float>(
    messages: &Messages<CubeTensor, CubeTensor>,
    launcher: &Launcher,
) -> EdgesLaunch<W> {
    EdgesLaunch::new(
        maybe_arg(messages.weights.clone().map(untile).as_ref()),
        maybe_arg(messages.order.as_ref()),
        messages.heads,
        messages.channels / launcher.vector,
        messages.skip_loops,
    )
}

/// [`reduce`] with one unit for each vector of each head.
pub(super) fn reduce_messages(
    launcher: &Launcher,
    messages: &Messages<CubeTensor, CubeTensor>,
    launch: impl Fn(&Launcher, CubeCount, CubeDim, RowsLaunch, TensorArg) + Sync,
) -> CubeTensor {
    let width = messages.heads * messages.channels;
    reduce(
        launcher,
        &messages.adjacency,
        [width, width / launcher.vector],
        launch,
    )
}
