//! One tile of a matrix product, in the working dtype. All dense and segment products are made of it.
//!
//! A cube stages a few steps of the depth in shared memory, and meanwhile fetches the next ones to
//! registers. Each element is one chain of multiply-adds in the order of the depth, so it does not
//! depend on the tile's shape or on its place in the tile.

use burn::tensor::DType;
use cubecl::prelude::*;

use super::matrix::Strided;

pub(super) const TILE_UNITS: usize = 256;
/// The steps of the depth that are in shared memory together.
pub(super) const STAGED: usize = 8;

/// Shared memory is read four numbers at a time. They lie a quarter of the tile apart, so that
/// adjacent units read and write adjacent elements of global memory, at any width and stride.
type Four<F> = Vector<F, Const<4>>;

/// How the units of a cube cover a tile.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub(super) struct TileShape {
    /// The units along the columns.
    across: usize,
    /// The rows and the columns that each unit has, in fours.
    tall: usize,
    wide: usize,
}

impl TileShape {
    pub fn for_width(width: usize, dtype: DType) -> Self {
        let (across, tall, wide) = match width {
            ..=16 => (4, 1, 1),
            // The largest tile would not fit the registers in f64.
            _ if width <= 64 || dtype == DType::F64 => (16, 2, 1),
            _ => (16, 2, 2),
        };
        Self { across, tall, wide }
    }

    fn down(self) -> usize {
        TILE_UNITS / self.across
    }

    pub fn rows(self) -> usize {
        self.down() * self.unit_rows()
    }

    pub fn columns(self) -> usize {
        self.across * self.unit_columns()
    }

    pub fn unit_rows(self) -> usize {
        4 * self.tall
    }

    pub fn unit_columns(self) -> usize {
        4 * self.wide
    }
}

/// What a tile reads of one side: some rows of the left one, or some columns of the right.
#[derive(CubeType)]
pub(super) struct Strip {
    /// Where the side's matrix starts in its buffer.
    pub offset: usize,
    pub first: usize,
    /// The end of the matrix, which the tile may cross.
    pub end: usize,
}

/// The row of the output that is this unit's `own`th.
#[cube]
pub(super) fn row_of(rows: &Strip, #[comptime] own: usize, #[comptime] shape: TileShape) -> usize {
    let shift = comptime![own / 4 * shape.down() + own % 4 * (shape.rows() / 4)];
    rows.first + UNIT_POS as usize / comptime![shape.across] + shift
}

#[cube]
pub(super) fn column_of(columns: &Strip, #[comptime] own: usize, #[comptime] shape: TileShape) -> usize {
    let shift = comptime![own / 4 * shape.across + own % 4 * (shape.columns() / 4)];
    columns.first + UNIT_POS as usize % comptime![shape.across] + shift
}

/// Which of the `fours`, and which staged step, this unit fetches in a turn. Adjacent units follow
/// whichever axis is contiguous.
#[cube]
fn fetched<E: Float>(side: &Strided<E>, #[comptime] turn: usize, #[comptime] fours: usize) -> (usize, usize) {
    let number = (UNIT_POS as usize + comptime![turn * TILE_UNITS]) % comptime![fours * STAGED];
    let is_along_depth = side.column_stride == 1;
    (select(is_along_depth, number / STAGED, number % fours), select(is_along_depth, number % STAGED, number / fours))
}

/// Zeros past the end of the depth. Past the end of the strip it repeats the last row, whose
/// results are never stored.
#[cube]
fn fetch<F: Float, E: Float>(
    side: &Strided<E>,
    strip: &Strip,
    first_depth: usize,
    end_depth: usize,
    #[comptime] turn: usize,
    #[comptime] fours: usize,
) -> Four<F> {
    let (four, step) = fetched::<E>(side, turn, fours);
    let depth = first_depth + step;
    let mut values = Four::<F>::new(F::new(0.0f32));
    #[unroll]
    for part in 0..4usize {
        let row = (strip.first + four + part * fours).min(strip.end - 1);
        let value = side.offset_at::<F>(strip.offset, row, depth.min(end_depth - 1));
        values.insert(part, select(depth < end_depth, value, F::new(0.0f32)));
    }
    values
}

/// This unit's elements of `left * transpose(right)` over some of the depth, row after row. One more
/// row follows, which with `sums_right` holds the sums of `right` over that depth.
///
/// The whole cube must call it together.
#[cube]
pub(super) fn multiply_tile<F: Float, E: Float>(
    left: &Strided<E>,
    right: &Strided<E>,
    rows: &Strip,
    columns: &Strip,
    first_depth: usize,
    end_depth: usize,
    #[comptime] shape: TileShape,
    #[comptime] sums_right: bool,
) -> Array<F> {
    let left_fours = comptime![shape.rows() / 4];
    let right_fours = comptime![shape.columns() / 4];
    let turns = comptime![left_fours * STAGED / TILE_UNITS];
    let height = comptime![shape.unit_rows()];
    let width = comptime![shape.unit_columns()];
    // Each step is padded by one, which spreads its writes over the banks.
    let mut staged_left = Shared::<[Four<F>]>::new_slice(comptime![STAGED * (left_fours + 1)]);
    let mut staged_right = Shared::<[Four<F>]>::new_slice(comptime![STAGED * (right_fours + 1)]);
    let mut next_left = Array::<Four<F>>::new(turns);
    let mut sums = Array::<F>::new(comptime![(height + 1) * width]);
    #[unroll]
    for at in 0..comptime![(height + 1) * width] {
        sums[at] = F::new(0.0f32);
    }
    let down = UNIT_POS as usize / comptime![shape.across];
    let across = UNIT_POS as usize % comptime![shape.across];
    for depth in range_stepped(first_depth, end_depth + STAGED, STAGED) {
        #[unroll]
        for turn in 0..turns {
            next_left[turn] = fetch::<F, E>(left, rows, depth, end_depth, turn, left_fours);
        }
        let next_right = fetch::<F, E>(right, columns, depth, end_depth, 0usize, right_fours);
        if depth > first_depth {
            for step in 0..STAGED {
                #[unroll]
                for wide in 0..comptime![shape.wide] {
                    let at = step * (right_fours + 1) + across + comptime![wide * shape.across];
                    let of_columns = staged_right[at];
                    #[unroll]
                    for tall in 0..comptime![shape.tall] {
                        let at = step * (left_fours + 1) + down + comptime![tall * shape.down()];
                        let of_rows = staged_left[at];
                        #[unroll]
                        for at in 0..16usize {
                            sums[comptime![(4 * tall + at / 4) * width + 4 * wide + at % 4]] +=
                                of_rows.extract(comptime![at / 4]) * of_columns.extract(comptime![at % 4]);
                        }
                    }
                    if sums_right {
                        #[unroll]
                        for part in 0..4usize {
                            sums[comptime![height * width + 4 * wide + part]] += of_columns.extract(part);
                        }
                    }
                }
            }
        }
        sync_cube();
        #[unroll]
        for turn in 0..turns {
            let (four, step) = fetched::<E>(left, turn, left_fours);
            staged_left[step * (left_fours + 1) + four] = next_left[turn];
        }
        if (UNIT_POS as usize) < comptime![right_fours * STAGED] {
            let (four, step) = fetched::<E>(right, 0usize, right_fours);
            staged_right[step * (right_fours + 1) + four] = next_right;
        }
        sync_cube();
    }
    sums
}

/// Stores this unit's elements in a packed matrix that starts at `offset`.
#[cube]
pub(super) fn store_tile<F: Float, O: Float>(
    sums: &Array<F>,
    rows: &Strip,
    columns: &Strip,
    out: &mut [O],
    offset: usize,
    stride: usize,
    #[comptime] shape: TileShape,
) {
    let width = comptime![shape.unit_columns()];
    #[unroll]
    for at in 0..comptime![shape.unit_rows() * width] {
        let row = row_of(rows, comptime![at / width], shape);
        let column = column_of(columns, comptime![at % width], shape);
        if row < rows.end && column < columns.end {
            out[offset + row * stride + column] = O::cast_from(sums[at]);
        }
    }
}

/// The tiles of one product. A launch has them for each of its products.
#[derive(CubeType, CubeLaunch)]
pub(super) struct Tiles {
    pub rows: usize,
    pub depth: usize,
    pub columns: usize,
    down: usize,
    across: usize,
    #[cube(comptime)]
    pub shape: TileShape,
}

/// The launch argument of [`Tiles`], and how many there are.
pub(super) fn tiles([rows, depth, columns]: [usize; 3], dtype: DType) -> (TilesLaunch, usize) {
    let shape = TileShape::for_width(columns, dtype);
    let (down, across) = (rows.div_ceil(shape.rows()), columns.div_ceil(shape.columns()));
    let tiles = TilesLaunch::new(rows, depth, columns, down, across, shape);
    (tiles, down * across)
}

#[cube]
impl Tiles {
    /// The number of this cube's product, which may be past the last.
    pub fn product(&self) -> usize {
        CUBE_POS / (self.down * self.across)
    }

    pub fn row_strip(&self, offset: usize) -> Strip {
        Strip { offset, first: CUBE_POS / self.across % self.down * comptime![self.shape.rows()], end: self.rows }
    }

    pub fn column_strip(&self, offset: usize) -> Strip {
        Strip { offset, first: CUBE_POS % self.across * comptime![self.shape.columns()], end: self.columns }
    }
}
