//! Reductions over the rows of a CSR, by its [`Schedule`](burn_gnn_graph::Schedule).
//!
//! One launch reduces whole rows and the pieces of hubs. If there are pieces, further launches of
//! the same kernel merge them in a fixed order. Pieces are never narrowed to half precision.

use std::ops::Range;

use burn_cubecl::tensor::CubeTensor;
use burn_gnn_graph::TASK_WORDS;
use cubecl::prelude::*;

use super::{
    buffer::{buffer, dims},
    launch::Launcher,
    math::splat,
    matrix::Matrix,
};
use crate::spec::Adjacency;

/// The loads that a unit has in flight. Loops take this many steps at a time, without a branch: a
/// step past the end repeats the last load, and its value is discarded.
pub(super) const AHEAD: usize = 4;

/// A packed CSR, and the tasks of one launch.
#[derive(CubeType, CubeLaunch)]
pub(super) struct Rows {
    words: Box<[u32]>,
    pub rows: usize,
    pub edges: usize,
    /// Where the first task is among the words.
    first: usize,
    pub tasks: usize,
    /// One if the tasks merge pieces, and zero if they reduce edges.
    merges: u32,
}

/// What one task reduces: edges or pieces.
#[derive(CubeType)]
pub(super) struct Span {
    pub row: usize,
    /// Whether the result is the row's. Otherwise it is the piece `piece`.
    pub is_whole: bool,
    pub piece: usize,
    /// The row again if the result is whole. Storing by it frees the row's register during a loop.
    slot: usize,
    pub start: usize,
    pub end: usize,
    pub first_piece: usize,
    pub end_piece: usize,
}

#[cube]
impl Rows {
    fn word(&self, at: usize) -> usize {
        self.words[at] as usize
    }

    pub fn column(&self, position: usize) -> usize {
        self.word(position)
    }

    /// Whether this unit has work, when each task takes `lanes` units.
    pub fn has_work(&self, lanes: usize) -> bool {
        ABSOLUTE_POS / lanes < self.tasks
    }

    /// This unit's task. A unit without work repeats the last one.
    pub fn span(&self, lanes: usize) -> Span {
        self.task((ABSOLUTE_POS / lanes).min(self.tasks - 1))
    }

    pub fn task(&self, number: usize) -> Span {
        let at = self.first + number * TASK_WORDS;
        let (start, end, slot) = (self.word(at), self.word(at + 1), self.word(at + 2));
        let merges = self.merges != 0;
        Span {
            row: self.word(at + 3),
            is_whole: slot < self.rows,
            piece: slot.max(self.rows) - self.rows,
            slot,
            start: select(merges, 0, start),
            end: select(merges, 0, end),
            first_piece: select(merges, start, 0),
            end_piece: select(merges, end, 0),
        }
    }
}

/// Where tasks write: a row of the output, or a piece of the same width.
#[derive(CubeType, CubeLaunch)]
pub(super) struct Results<F: Float, O: Float, N: Size> {
    pub out: Matrix<O, N>,
    pieces: Box<[Vector<F, N>]>,
}

#[cube]
impl<F: Float, O: Float, N: Size> Results<F, O, N> {
    /// One of the span's pieces, or its last if `piece` is past the end.
    pub fn piece(&self, span: &Span, piece: usize, lane: usize) -> Vector<F, N> {
        self.pieces[piece.min(span.end_piece - 1) * self.out.lanes + lane]
    }

    pub fn sum_of_pieces(&self, span: &Span, lane: usize) -> Vector<F, N> {
        let mut total = splat::<F, N>(0.0f32);
        for first in range_stepped(span.first_piece, span.end_piece, AHEAD) {
            #[unroll]
            for k in 0..AHEAD {
                let piece = self.piece(span, first + k, lane);
                total = select(first + k < span.end_piece, total + piece, total);
            }
        }
        total
    }

    pub fn store(&mut self, span: &Span, lane: usize, value: Vector<F, N>) {
        self.store_at(span, span.slot, lane, value);
    }

    /// Stores a piece, or a whole row's result in the given row of the output.
    pub fn store_at(&mut self, span: &Span, row: usize, lane: usize, value: Vector<F, N>) {
        if span.is_whole {
            self.out.store::<F>(row, lane, value);
        } else {
            let at = span.piece * self.out.lanes + lane;
            self.pieces[at] = value;
        }
    }
}

/// One launch of a reduction.
pub(super) struct Round<'a> {
    adjacency: &'a Adjacency<CubeTensor>,
    tasks: Range<usize>,
}

impl Round<'_> {
    pub fn tasks(&self) -> usize {
        self.tasks.len()
    }

    pub fn bind(&self) -> RowsLaunch {
        let shape = self.adjacency.shape;
        RowsLaunch::new(
            buffer(&self.adjacency.words),
            shape.rows,
            shape.edges,
            shape.words() + self.tasks.start * TASK_WORDS,
            self.tasks.len(),
            u32::from(self.tasks.start > 0),
        )
    }
}

/// The first round reduces every edge, and the others merge pieces.
pub(super) fn rounds(adjacency: &Adjacency<CubeTensor>) -> impl Iterator<Item = Round<'_>> {
    let rounds = adjacency.schedule.rounds();
    rounds.map(move |tasks| Round { adjacency, tasks })
}

pub(super) fn first_round(adjacency: &Adjacency<CubeTensor>) -> Round<'_> {
    let first = rounds(adjacency).next();
    first.expect("an adjacency on a GPU has tasks")
}

/// A reduction's output, and the pieces of its hubs.
pub(super) struct Reduction<'a> {
    launcher: &'a Launcher,
    adjacency: &'a Adjacency<CubeTensor>,
    pub out: CubeTensor,
    pub pieces: CubeTensor,
}

impl<'a> Reduction<'a> {
    pub fn new(launcher: &'a Launcher, adjacency: &'a Adjacency<CubeTensor>, width: usize) -> Self {
        let out = launcher.output([adjacency.shape.rows, width]);
        Self::into(launcher, adjacency, out)
    }

    pub fn into(launcher: &'a Launcher, adjacency: &'a Adjacency<CubeTensor>, out: CubeTensor) -> Self {
        // Bound even if there are none, so that the first graph with a hub compiles nothing new.
        let pieces = launcher.scratch([adjacency.schedule.pieces as usize, dims(&out)[1]]);
        Self { launcher, adjacency, out, pieces }
    }

    pub fn bind<F: Float, O: Float, N: Size>(&self) -> ResultsLaunch<F, O, N> {
        ResultsLaunch::new(self.launcher.bind(&self.out), buffer(&self.pieces))
    }

    /// Calls `launch` for each round, with `lanes` units for each task, and returns the output.
    pub fn run<F: Float, O: Float, N: Size>(
        self,
        lanes: usize,
        launch: impl Fn(CubeCount, CubeDim, RowsLaunch, ResultsLaunch<F, O, N>),
    ) -> CubeTensor {
        for round in rounds(self.adjacency) {
            let (count, dim) = self.launcher.grid(round.tasks() * lanes);
            launch(count, dim, round.bind(), self.bind());
        }
        self.out
    }
}
