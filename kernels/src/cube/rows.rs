//! Reductions over the rows of a CSR, with hubs split into pieces.
//!
//! A kernel is launched for the pieces, which it writes below the output's rows, and then for the
//! rows, where a hub merges its pieces in order. One buffer holds both to spare a binding, unless the
//! output is in half precision: pieces are never narrowed.
//!
//! Rows may be visited from the longest to the shortest, so that those in one plane end together.

use std::{any::type_name_of_val, ops::Range};

use burn::backend::TensorMetadata;
use burn_cubecl::tensor::CubeTensor;
use burn_gnn_graph::PIECE_EDGES;
use cubecl::prelude::*;

use super::{
    launch::{Launcher, arg, load, maybe_arg},
    tune::Job,
};
use crate::spec::Adjacency;

/// A packed CSR, and the rows or pieces that one launch works on.
#[derive(CubeType, CubeLaunch)]
pub(super) struct Rows {
    words: OwnedTensor<u32>,
    /// The pieces of a half-precision output, once they are written.
    pieces_apart: ComptimeOption<OwnedTensor<f32>>,
    pub rows: usize,
    pub edges: usize,
    pieces: usize,
    first_slot: usize,
    slots: usize,
    /// The slot of the buffer's first row.
    base: usize,
    /// Where the words list the rows in the order to visit them, or zero.
    order: usize,
}

/// What one unit reduces: edges, or for a hub the slots of its pieces.
#[derive(CubeType)]
pub(super) struct Span {
    /// The number of the row, or of the piece counted on from the last row.
    pub slot: usize,
    /// The row of the buffer to write.
    pub place: usize,
    pub row: usize,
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

    pub fn offset(&self, row: usize) -> usize {
        self.word(self.edges + row)
    }

    fn piece_offset(&self, row: usize) -> usize {
        self.word(self.edges + self.rows + 1 + row)
    }

    /// Whether this unit has work, when each slot takes `lanes` units.
    pub fn has_work(&self, lanes: usize) -> bool {
        ABSOLUTE_POS / lanes < self.slots
    }

    /// A unit without work repeats the last slot.
    pub fn span(&self, lanes: usize) -> Span {
        let mut slot = self.first_slot + (ABSOLUTE_POS / lanes).min(self.slots - 1);
        if self.order != 0 {
            slot = self.word(self.order + slot);
        }
        let mut row = slot;
        if slot >= self.rows {
            row = self.word(self.edges + self.rows + 2 + slot);
        }
        let mut start = self.offset(row);
        let mut end = self.offset(row + 1).min(self.edges);
        let mut first_piece = self.rows;
        let mut end_piece = self.rows;
        if end > start + PIECE_EDGES {
            if slot >= self.rows {
                start += (slot - self.rows - self.piece_offset(row)) * PIECE_EDGES;
                end = end.min(start + PIECE_EDGES);
            } else {
                first_piece += self.piece_offset(row);
                end_piece += self.piece_offset(row + 1).min(self.pieces);
                end = start;
            }
        }
        Span {
            slot,
            place: slot - self.base,
            row,
            start,
            end,
            first_piece,
            end_piece,
        }
    }

    /// The row that holds a position, by bisection.
    pub fn row_of(&self, position: usize) -> usize {
        let mut low = 0usize;
        let mut high = self.rows;
        while low + 1 < high {
            let middle = (low + high) / 2;
            if self.offset(middle) <= position {
                low = middle;
            } else {
                high = middle;
            }
        }
        low
    }
}

/// Vector `lane` of the piece in a slot.
#[cube]
pub(super) fn load_piece<F: Float, O: Float, N: Size>(
    rows: &Rows,
    out: &Tensor<Vector<O, N>>,
    slot: usize,
    lane: usize,
) -> Vector<F, N> {
    #[comptime]
    match &rows.pieces_apart {
        ComptimeOption::Some(pieces) => {
            let first = (slot - rows.rows) * pieces.stride(0) + lane * N::value();
            let mut vector = Vector::<F, N>::new(F::new(0.0f32));
            #[unroll]
            for k in 0..N::value() {
                vector.insert(k, F::cast_from(pieces[first + k]));
            }
            vector
        }
        ComptimeOption::None => load::<F, O, N>(out, slot, lane),
    }
}

/// For a kernel that finds the rows of its own positions.
pub(super) fn bind(adjacency: &Adjacency<CubeTensor>) -> RowsLaunch {
    bind_slots(adjacency, &(0..0), 0, None, false)
}

fn bind_slots(
    adjacency: &Adjacency<CubeTensor>,
    slots: &Range<usize>,
    base: usize,
    pieces: Option<&CubeTensor>,
    by_degree: bool,
) -> RowsLaunch {
    let shape = adjacency.shape;
    let has_order = adjacency.words.shape().num_elements() > shape.words();
    RowsLaunch::new(
        arg(&adjacency.words),
        maybe_arg(pieces),
        shape.rows,
        shape.edges,
        shape.pieces,
        slots.start,
        slots.len(),
        base,
        if by_degree && has_order {
            shape.words()
        } else {
            0
        },
    )
}

/// Calls `launch` for the pieces and then the rows, and returns the rows.
///
/// Each slot has `width` elements, and is worked on by `lanes` units.
pub(super) fn reduce(
    launcher: &Launcher,
    adjacency: &Adjacency<CubeTensor>,
    [width, lanes]: [usize; 2],
    launch: impl Fn(&Launcher, CubeCount, CubeDim, RowsLaunch, TensorArg) + Sync,
) -> CubeTensor {
    let (rows, pieces) = (adjacency.shape.rows, adjacency.shape.pieces);
    let stage = |launcher: &Launcher, slots: Range<usize>, base, pieces, out: &CubeTensor| {
        let start = |count, dim, by_degree| {
            let rows = bind_slots(adjacency, &slots, base, pieces, by_degree);
            launch(launcher, count, dim, rows, arg(out));
        };
        if slots.start < rows {
            let job = Job {
                kernel: type_name_of_val(&launch),
                launcher,
                rows,
                edges: adjacency.shape.edges,
                lanes,
                launch: &start,
            };
            job.run();
        } else if !slots.is_empty() {
            // Pieces are of one length, so their order does not matter.
            let (count, dim) = launcher.grid(slots.len() * lanes);
            start(count, dim, false);
        }
    };
    if launcher.writes_half() && pieces > 0 {
        let wide = launcher.wide();
        let (apart, out) = (wide.output([pieces, width]), launcher.output([rows, width]));
        stage(&wide, rows..rows + pieces, rows, None, &apart);
        stage(launcher, 0..rows, 0, Some(&apart), &out);
        return out;
    }
    let buffer = launcher.output([rows + pieces, width]);
    for slots in [rows..rows + pieces, 0..rows] {
        stage(launcher, slots, 0, None, &buffer);
    }
    let CubeTensor {
        client,
        device,
        handle,
        dtype,
        ..
    } = buffer;
    CubeTensor::new_contiguous(client, device, [rows, width].into(), handle, dtype)
}
