//! The walk over a row's edges that the graph kernels share.

use std::ops::Range;

use burn_flex::FlexTensor;
use burn_gnn_graph::CsrView;

use super::{
    column::Column,
    heads::PerHead,
    matrix::{Matrix, csr, words},
    real::Real,
    span::{LOOKAHEAD, Span},
    stored::Stored,
    weights::Weights,
};
use crate::spec::{Adjacency, Messages};

/// How many edges ahead features are fetched. The distance runs on into the following rows.
const PREFETCH_EDGES: usize = 14;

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
    pub fn for_each_edge(&self, edges: Range<usize>, mut visit: impl FnMut(Edge)) {
        let columns = &self.csr.columns[edges.clone()];
        let ahead = self.csr.columns.get(edges.start + PREFETCH_EDGES..edges.end + PREFETCH_EDGES);
        for ((position, &column), &upcoming) in edges.zip(columns).zip(ahead.unwrap_or(columns)) {
            visit(Edge { position, column: column as usize, upcoming: upcoming as usize });
        }
    }

    /// The weights of a span's edges, if there is one head and they lie in that order.
    #[inline(always)]
    pub fn weights_in_order(&self, span: Span) -> Option<&'a [T]> {
        let all = self.weights.filter(|_| self.heads == 1 && self.order.is_none())?.column(0)?;
        Some(&all[span.in_order()?])
    }

    /// A copy of the weights of a span's edges, for one head.
    #[inline(always)]
    pub fn head_weights<'s>(&self, span: Span, head: usize, space: &'s mut Column<T>) -> &'s mut [T] {
        self.copy_weights(
            (span, head),
            T::one(),
            space,
            #[inline(always)]
            |weights, id| weights.at(id, head),
        )
    }

    /// The same for a group of heads.
    #[inline(always)]
    pub fn group_weights<'s>(
        &self,
        span: Span,
        heads: Range<usize>,
        space: &'s mut Column<PerHead<T>>,
    ) -> &'s mut [PerHead<T>] {
        self.copy_weights(
            (span, heads.start),
            PerHead::splat(T::one()),
            space,
            #[inline(always)]
            |weights, id| weights.per_head(id, heads.clone()),
        )
    }

    /// Unweighted edges get `one`.
    #[inline(always)]
    fn copy_weights<'s, X: Copy>(
        &self,
        (span, first_head): (Span, usize),
        one: X,
        space: &'s mut Column<X>,
        read: impl Fn(&Weights<E>, usize) -> X,
    ) -> &'s mut [X] {
        let Some(weights) = self.weights else {
            return space.refill(span.num_edges(), |_| one);
        };
        space.refill(
            span.num_edges(),
            #[inline(always)]
            |edge| {
                let position = span.position(edge).expect("no self-loop is added");
                if let Some(id) = self.upcoming_id(position) {
                    weights.prefetch(id, first_head);
                }
                read(&weights, self.id(position))
            },
        )
    }

    /// The row in a per-edge matrix of the edge at a CSR position.
    #[inline]
    pub fn id(&self, position: usize) -> usize {
        self.order.map_or(position, |order| order[position] as usize)
    }

    /// The same for a later edge, to prefetch values that lie in the caller's order.
    #[inline]
    pub fn upcoming_id(&self, position: usize) -> Option<usize> {
        Some(*self.order?.get(position + LOOKAHEAD)? as usize)
    }

    /// The weight of the edge at a CSR position.
    #[inline(always)]
    pub fn weight(&self, position: usize, head: usize) -> T {
        match &self.weights {
            Some(weights) => {
                if let Some(id) = self.upcoming_id(position) {
                    weights.prefetch(id, head);
                }
                weights.at(self.id(position), head)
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
