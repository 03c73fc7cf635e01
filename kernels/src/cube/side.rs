//! One side of a matrix product, and its way from global memory through registers to shared memory.
//!
//! A side is a matrix of lines by depth. The lines are the rows of the left side, and the columns of the right.

use burn_cubecl::tensor::CubeTensor;
use cubecl::prelude::*;

use super::{
    buffer::{buffer, dims, strides},
    math::splat,
};

/// The most elements in a vector, and the number of adjacent lines that a unit multiplies.
pub(super) const FOUR: usize = 4;
/// The steps of the depth that are in shared memory together.
pub(super) const STAGED: usize = 8;

/// A side on the host.
#[derive(Clone, Copy)]
pub(super) struct Layout<'a> {
    pub tensor: &'a CubeTensor,
    /// These two are by lines and then by depth.
    dims: [usize; 2],
    strides: [usize; 2],
    /// Whether a vector runs along the depth. Otherwise it runs across the lines.
    is_along_depth: bool,
}

impl<'a> Layout<'a> {
    /// The side whose lines are the rows of `tensor`.
    pub fn of(tensor: &'a CubeTensor) -> Self {
        let strides = strides(tensor);
        Self { tensor, dims: dims(tensor), strides, is_along_depth: strides[1] == 1 }
    }

    /// The side whose lines are the rows of a packed block somewhere in `tensor`.
    pub fn of_block(tensor: &'a CubeTensor, dims: [usize; 2]) -> Self {
        Self { tensor, dims, strides: [dims[1], 1], is_along_depth: true }
    }

    pub fn transposed(mut self) -> Self {
        self.dims.reverse();
        self.strides.reverse();
        Self { is_along_depth: !self.is_along_depth, ..self }
    }

    /// A number that the size of a vector must divide.
    pub fn run(self) -> usize {
        let along = usize::from(self.is_along_depth);
        if self.strides[along] == 1 { self.dims[along] | self.strides[1 - along] } else { 1 }
    }

    pub fn bind<E: Float, N: Size>(self) -> SideLaunch<E, N> {
        SideLaunch::new(buffer(self.tensor), self.strides[0], self.strides[1], self.is_along_depth)
    }
}

#[derive(CubeType, CubeLaunch)]
pub(super) struct Side<E: Float, N: Size> {
    values: Box<[Vector<E, N>]>,
    /// The strides count elements, not vectors.
    line_stride: usize,
    depth_stride: usize,
    #[cube(comptime)]
    is_along_depth: bool,
}

/// The lines of a side that one tile reads.
#[derive(CubeType)]
pub(super) struct Strip {
    /// Where the side's matrix starts in its buffer, in elements.
    pub offset: usize,
    pub first: usize,
    /// The end of the matrix, which the tile may cross.
    pub end: usize,
}

/// The part of a strip that is in shared memory at one time, step after step of the depth.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub(super) struct Stage {
    pub lines: usize,
    /// The units that fill it.
    pub units: usize,
}

impl Stage {
    /// The distance between steps. The padding spreads a unit's writes along the depth over the banks.
    pub fn pitch(self) -> usize {
        self.lines + FOUR
    }

    pub fn len(self) -> usize {
        STAGED * self.pitch()
    }

    fn vectors(self, vector: usize) -> usize {
        self.lines * STAGED / vector
    }

    /// The vectors that a unit fetches.
    pub fn turns(self, vector: usize) -> usize {
        self.vectors(vector).div_ceil(self.units)
    }
}

#[cube]
impl<E: Float, N: Size> Side<E, N> {
    /// The line and the step of this unit's vector in a turn. Adjacent units read adjacent vectors.
    fn place(&self, #[comptime] turn: usize, #[comptime] stage: Stage) -> (usize, usize) {
        let vector = N::value();
        let number = (UNIT_POS as usize + comptime![turn * stage.units]) % comptime![stage.vectors(vector)];
        let element = number * vector;
        if comptime![self.is_along_depth] {
            (element / STAGED, element % STAGED)
        } else {
            (element % comptime![stage.lines], element / comptime![stage.lines])
        }
    }

    /// This unit's vectors of the stage that starts at `first_depth`, with zeros past the end of the depth. Past the
    /// end of the strip it repeats the last lines, whose results are never stored.
    pub fn fetch(
        &self,
        strip: &Strip,
        first_depth: usize,
        end_depth: usize,
        #[comptime] stage: Stage,
    ) -> Array<Vector<E, N>> {
        let vector = N::value();
        let mut fetched = Array::<Vector<E, N>>::new(comptime![stage.turns(vector)]);
        #[unroll]
        for turn in 0..comptime![stage.turns(vector)] {
            let (line, step) = self.place(turn, stage);
            let line = (strip.first + line).min(strip.end - comptime![if self.is_along_depth { 1 } else { vector }]);
            let depth = first_depth + step;
            // A `select` would wait for the load, which is meant to arrive while the previous stage is multiplied.
            fetched[turn] = splat::<E, N>(0.0f32);
            if depth < end_depth {
                fetched[turn] =
                    self.values[(strip.offset + line * self.line_stride + depth * self.depth_stride) / vector];
            }
        }
        fetched
    }

    /// Writes what was fetched to the stage at `start`.
    pub fn stage<F: Float>(
        &self,
        fetched: &Array<Vector<E, N>>,
        shared: &mut Shared<[F]>,
        start: usize,
        #[comptime] stage: Stage,
    ) {
        let vector = N::value();
        #[unroll]
        for turn in 0..comptime![stage.turns(vector)] {
            let (line, step) = self.place(turn, stage);
            let is_whole_turn = comptime![(turn + 1) * stage.units <= stage.vectors(vector)];
            if is_whole_turn || (UNIT_POS as usize) < comptime![stage.vectors(vector) - turn * stage.units] {
                let at = start + step * comptime![stage.pitch()] + line;
                #[unroll]
                for k in 0..vector {
                    shared[at + comptime![if self.is_along_depth { k * stage.pitch() } else { k }]] =
                        F::cast_from(fetched[turn].extract(k));
                }
            }
        }
    }
}
