//! The walk over a row's edges that the graph kernels share.

use std::ops::Range;

use burn_flex::FlexTensor;
use burn_gnn_graph::CsrView;

use super::{
    matrix::{Matrix, csr, words},
    real::Real,
    stored::Stored,
    tile::prefetch,
    weights::Weights,
};
use crate::spec::{Adjacency, Messages};

/// How many edges ahead features are fetched. The distance runs on into the following rows.
const PREFETCH_EDGES: usize = 14;
/// The same for arrays that are read in order, which the processor misses among so many gathers.
pub(crate) const STREAM_EDGES: usize = 128;

#[derive(Clone, Copy)]
pub(crate) struct Walk<'a, E: Stored> {
    pub csr: CsrView<'a>,
    pub heads: usize,
    pub channels: usize,
    pub weights: Option<Weights<'a, E>>,
    pub order: Option<&'a [u32]>,
    pub skip_loops: bool,
}

/// An edge of a row.
#[derive(Clone, Copy)]
pub(crate) struct Edge {
    pub position: usize,
    pub column: usize,
    /// The column of a later edge, to prefetch.
    pub upcoming: usize,
}

impl<'a, T: Real, E: Stored<Real = T>> Walk<'a, E> {
    pub fn of(messages: &'a mut Messages<FlexTensor, FlexTensor>) -> Self {
        Self {
            csr: csr(&messages.adjacency),
            heads: messages.heads,
            channels: messages.channels,
            weights: messages.weights.as_mut().map(Weights::of),
            order: messages.order.as_ref().map(words),
            skip_loops: messages.skip_loops,
        }
    }

    /// The edges alone, for a kernel that brings its own weights and features.
    pub fn unweighted(adjacency: &'a Adjacency<FlexTensor>, order: Option<&'a FlexTensor>) -> Self {
        Self { csr: csr(adjacency), heads: 1, channels: 0, weights: None, order: order.map(words), skip_loops: false }
    }

    pub fn width(&self) -> usize {
        self.heads * self.channels
    }

    #[inline(always)]
    pub fn for_each_edge(&self, row: usize, edges: Range<usize>, mut visit: impl FnMut(Edge)) {
        let columns = &self.csr.columns[edges.clone()];
        let ahead = self.csr.columns.get(edges.start + PREFETCH_EDGES..edges.end + PREFETCH_EDGES);
        let skipped = if self.skip_loops { row } else { usize::MAX };
        for ((position, &column), &upcoming) in edges.zip(columns).zip(ahead.unwrap_or(columns)) {
            prefetch(self.csr.columns, position + STREAM_EDGES, 1);
            if column as usize != skipped {
                visit(Edge { position, column: column as usize, upcoming: upcoming as usize });
            }
        }
    }

    /// One head's weights by position, if they lie in that order.
    #[inline]
    pub fn weights_in_order(&self, head: usize) -> Option<&'a [T]> {
        self.weights.filter(|_| self.order.is_none())?.column(head)
    }

    pub fn is_weighted(&self) -> bool {
        self.weights.is_some()
    }

    /// The edge's row in a per-edge matrix.
    #[inline]
    pub fn id(&self, edge: Edge) -> usize {
        match self.order {
            Some(order) => order[edge.position] as usize,
            None => edge.position,
        }
    }

    /// The same for a later edge, to prefetch values that lie in the caller's order.
    #[inline]
    pub fn upcoming_id(&self, edge: Edge) -> Option<usize> {
        Some(*self.order?.get(edge.position + PREFETCH_EDGES)? as usize)
    }

    #[inline(always)]
    pub fn weight(&self, edge: Edge, head: usize) -> T {
        match &self.weights {
            Some(weights) => {
                if let Some(id) = self.upcoming_id(edge) {
                    weights.prefetch(id, head);
                }
                weights.at(self.id(edge), head)
            }
            None => T::one(),
        }
    }

    /// One head's columns of a node matrix, whose heads may all share their features.
    #[inline(always)]
    pub fn head<'m>(&self, matrix: Matrix<'m, E>, head: usize) -> Matrix<'m, E> {
        matrix.head(if matrix.width == self.channels { 0 } else { head }, self.channels)
    }
}
