//! Consecutive rows of a CSR with a bounded number of edges.
//!
//! A kernel chooses its loop once for a span instead of once for each row, and can keep a few values for each of the
//! span's edges on the stack.

use std::ops::Range;

use burn_gnn_graph::{CsrView, PIECE_EDGES};

use super::{prefetch::Prefetch, tile::prefetch};

/// The most edges of a span: a piece of a hub and an added self-loop.
pub(crate) const MAX_EDGES: usize = PIECE_EDGES + 1;
/// How many edges ahead a kernel usually prefetches.
pub(crate) const LOOKAHEAD: usize = 32;
/// The same for rows of one cache line, which is the most.
pub(crate) const MAX_LOOKAHEAD: usize = 4 * LOOKAHEAD;
/// About how many features a span gathers, so that a second pass finds them in the second-level cache.
const SPAN_ELEMENTS: usize = 1 << 14;
/// The edges that are searched for self-loops and copied at once. Most rows have no more.
const RUN: usize = 16;
/// The position of a self-loop that is not in the CSR.
const ADDED: u32 = u32::MAX;

/// How the self-loops that a kernel sees differ from those of the CSR.
#[derive(Clone, Copy, Default, PartialEq)]
pub(crate) struct SelfLoops {
    /// Whether the CSR's own are left out.
    pub are_skipped: bool,
    /// The number of leading rows that get one after their last edge.
    pub added: usize,
}

/// Some whole rows, or one piece of a hub. Its edges are numbered from zero.
#[derive(Clone, Copy)]
pub(crate) struct Span<'a> {
    pub first_row: usize,
    pub prefetch: Prefetch,
    /// Where each row starts and where the last one ends, counted from any origin.
    offsets: &'a [u32],
    /// The columns of its edges, followed by those of later spans.
    onwards: &'a [u32],
    /// The CSR position of each edge, unless the offsets are the CSR's own.
    positions: Option<&'a [u32]>,
}

impl<'a> Span<'a> {
    #[inline(always)]
    pub fn num_rows(&self) -> usize {
        self.offsets.len() - 1
    }

    #[inline(always)]
    pub fn num_edges(&self) -> usize {
        (self.offsets[self.num_rows()] - self.offsets[0]) as usize
    }

    #[inline(always)]
    pub fn columns(&self) -> &'a [u32] {
        &self.onwards[..self.num_edges()]
    }

    /// For each edge, the column of the one that comes `distance` later.
    #[inline(always)]
    pub fn upcoming(&self, distance: usize) -> &'a [u32] {
        self.onwards.get(distance..distance + self.num_edges()).unwrap_or(self.columns())
    }

    /// Each row with its edges.
    #[inline(always)]
    pub fn rows(&self) -> impl Iterator<Item = (usize, Range<usize>)> + use<'a> {
        let origin = self.offsets[0];
        let edges = move |&[start, end]: &[u32; 2]| (start - origin) as usize..(end - origin) as usize;
        (self.first_row..).zip(self.offsets.array_windows().map(edges))
    }

    /// Each row with the CSR positions of its edges, and with its part of `states`.
    #[inline(always)]
    pub fn rows_with<'s, T>(&self, states: &'s mut [T]) -> impl Iterator<Item = (usize, Range<usize>, &'s mut [T])> {
        let first = self.in_order().expect("the kernel changes no self-loops").start;
        let states = states.chunks_exact_mut(states.len() / self.num_rows());
        (self.rows().zip(states)).map(move |((row, edges), state)| (row, first + edges.start..first + edges.end, state))
    }

    /// The CSR positions of the edges, if they are consecutive.
    #[inline(always)]
    pub fn in_order(&self) -> Option<Range<usize>> {
        self.positions
            .is_none()
            .then(|| self.offsets[0] as usize..self.offsets[self.num_rows()] as usize)
    }

    /// The CSR position of an edge, unless it is an added self-loop.
    #[inline(always)]
    pub fn position(&self, edge: usize) -> Option<usize> {
        match self.positions {
            None => Some(self.offsets[0] as usize + edge),
            Some(positions) => (positions[edge] != ADDED).then_some(positions[edge] as usize),
        }
    }
}

/// Starts fetching what follows `values[at]` at some distance, in an array that is read in order.
///
/// Among so many gathers, the processor does not notice such an array by itself.
#[inline(always)]
pub(crate) fn prefetch_stream<X>(values: &[X], at: usize) {
    prefetch(values, at + 4 * MAX_LOOKAHEAD, 1);
}

/// Cuts a CSR into spans.
pub(crate) struct Spans<'a> {
    csr: CsrView<'a>,
    /// The most rows and edges together in a span of several rows.
    budget: usize,
    loops: SelfLoops,
    prefetch: Prefetch,
    piece_offsets: [u32; 2],
    /// The last span, if self-loops are changed.
    edited: Option<Edited>,
}

struct Edited {
    offsets: [u32; MAX_EDGES],
    columns: [u32; MAX_EDGES + MAX_LOOKAHEAD],
    positions: [u32; MAX_EDGES + RUN],
}

impl<'a> Spans<'a> {
    /// For a kernel that reads about `width` features of each edge more than once.
    #[inline]
    pub fn new(csr: CsrView<'a>, width: usize, loops: SelfLoops, prefetch: Prefetch) -> Self {
        let edited =
            (loops != SelfLoops::default()).then_some(Edited { offsets: [0; _], columns: [0; _], positions: [0; _] });
        let budget = (SPAN_ELEMENTS / width.max(1)).clamp(2 * LOOKAHEAD, PIECE_EDGES);
        Self { csr, budget, loops, prefetch, piece_offsets: [0; 2], edited }
    }

    /// Takes the next span from the front of `items`, which are pieces or rows. A row that is a hub has no span.
    #[inline]
    pub fn take(&mut self, items: &mut Range<usize>, are_pieces: bool) -> Option<Span<'_>> {
        let span = if are_pieces { Some(self.piece(items.start)) } else { self.first_of(items.clone()) };
        items.start += span.map_or(1, |span| span.num_rows());
        span
    }

    fn piece(&mut self, piece: usize) -> Span<'_> {
        let (row, edges) = self.csr.piece(piece);
        self.piece_offsets = [edges.start as u32, edges.end as u32];
        let span = Span::of(self.csr, row, &self.piece_offsets, self.prefetch);
        let added = if edges.end == self.csr.row(row).end { self.loops.added } else { 0 };
        self.edited
            .as_mut()
            .map_or(span, |edited| edited.fill(span, SelfLoops { added, ..self.loops }))
    }

    /// As many of these rows as fit, from the first on. There is none if the first is a hub.
    fn first_of(&mut self, rows: Range<usize>) -> Option<Span<'_>> {
        let offsets = &self.csr.offsets[rows.start..=rows.end];
        if self.csr.row(rows.start).len() > PIECE_EDGES {
            return None;
        }
        // The offsets of a span of narrow rows take about three cache lines, and the next spans' follow them.
        prefetch(offsets, 128, 48);
        let fits =
            |count: usize| count < offsets.len() && count + (offsets[count] - offsets[0]) as usize <= self.budget;
        let mut count = 1;
        for stride in [8, 1] {
            while fits(count + stride) {
                count += stride;
            }
        }
        let span = Span::of(self.csr, rows.start, &offsets[..=count], self.prefetch);
        Some(self.edited.as_mut().map_or(span, |edited| edited.fill(span, self.loops)))
    }
}

impl<'a> Span<'a> {
    fn of(csr: CsrView<'a>, first_row: usize, offsets: &'a [u32], way: Prefetch) -> Self {
        let span =
            Self { first_row, prefetch: way, offsets, onwards: &csr.columns[offsets[0] as usize..], positions: None };
        // The next span's columns are read in passes that are too short to prefetch them.
        prefetch(span.onwards, span.num_edges() + LOOKAHEAD, span.num_edges().min(4 * LOOKAHEAD));
        span
    }
}

impl Edited {
    fn fill(&mut self, span: Span, loops: SelfLoops) -> Span<'_> {
        let mut len = 0;
        for ((row, edges), end) in span.rows().zip(&mut self.offsets[1..]) {
            let skipped = if loops.are_skipped { row as u32 } else { u32::MAX };
            for start in edges.clone().step_by(RUN) {
                let (first, count) = (span.offsets[0] + start as u32, RUN.min(edges.end - start));
                match span.onwards[start..].first_chunk::<RUN>() {
                    // What is copied from beyond the row is overwritten later.
                    Some(run) if !run.iter().fold(false, |found, &column| found | (column == skipped)) => {
                        self.columns[len..len + RUN].copy_from_slice(run);
                        let positions: [u32; RUN] = std::array::from_fn(|at| first + at as u32);
                        self.positions[len..len + RUN].copy_from_slice(&positions);
                        len += count;
                    }
                    _ => {
                        for (position, &column) in (first..).zip(&span.onwards[start..start + count]) {
                            (self.positions[len], self.columns[len]) = (position, column);
                            len += usize::from(column != skipped);
                        }
                    }
                }
            }
            if row < loops.added {
                (self.positions[len], self.columns[len]) = (ADDED, row as u32);
                len += 1;
            }
            *end = len as u32;
        }
        let later = &span.onwards[span.num_edges()..];
        let later = &later[..later.len().min(MAX_LOOKAHEAD)];
        self.columns[len..len + later.len()].copy_from_slice(later);
        Span {
            first_row: span.first_row,
            prefetch: span.prefetch,
            offsets: &self.offsets[..span.offsets.len()],
            onwards: &self.columns[..len + later.len()],
            positions: Some(&self.positions[..len]),
        }
    }
}

#[cfg(test)]
mod tests {
    use burn_gnn_graph::{End, Topology};

    use super::*;

    /// Each edge as its row, its column and its CSR position.
    fn edges_of(span: Span) -> Vec<(usize, u32, Option<usize>)> {
        assert!(span.num_edges() <= MAX_EDGES);
        let edges = span.rows().flat_map(|(row, edges)| edges.map(move |edge| (row, edge)));
        edges.map(|(row, edge)| (row, span.columns()[edge], span.position(edge))).collect()
    }

    #[test]
    fn spans_hold_each_edge_once_in_order_with_the_self_loops_that_were_asked_for() {
        let degrees = [0, 3, RUN, RUN + 1, PIECE_EDGES, PIECE_EDGES + 1, 0, 2 * PIECE_EDGES, 40, PIECE_EDGES - 1];
        let degree = |row: usize| degrees.get(row).copied().unwrap_or(row % 3);
        let (nodes, added) = (1500, 1200);
        // Every other row has self-loops, which fall at the start, within and at the end of a run.
        let column =
            |row: usize, at: usize| if row % 2 == 1 && at % 23 == row % 17 { row } else { (row + 1 + at) % nodes };
        let edges = (0..nodes).flat_map(|row| (0..degree(row)).map(move |at| (column(row, at), row)));
        let topology = Topology::from_edges(nodes, edges).unwrap();
        let csr = topology.adjacency(End::Target).view();
        for (are_skipped, added, width) in [(false, 0, 1), (true, 0, 300), (false, added, 1), (true, added, 64)] {
            let (mut spans, mut actual, mut row) =
                (Spans::new(csr, width, SelfLoops { are_skipped, added }, Prefetch::WholeRows), Vec::new(), 0);
            while row < nodes {
                let span = spans.first_of(row..nodes).map(|span| (span.num_rows(), edges_of(span)));
                let (rows, edges) =
                    span.unwrap_or_else(|| (1, csr.pieces_of(row).flat_map(|at| edges_of(spans.piece(at))).collect()));
                actual.extend(edges);
                row += rows;
            }
            let expected = (0..nodes).flat_map(|row| {
                let own = csr.row(row).map(move |position| (row, csr.columns[position], Some(position)));
                own.filter(move |edge| !(are_skipped && edge.1 as usize == row))
                    .chain((row < added).then_some((row, row as u32, None)))
            });
            assert!(expected.eq(actual), "{are_skipped} {added} {width}");
        }
    }
}
