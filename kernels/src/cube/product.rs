//! One tile of a matrix product, in the working dtype. All dense and segment products are made of it.
//!
//! A cube multiplies a few steps of the depth from one half of its shared memory, and meanwhile fetches the next ones
//! for the other half. Each element is one chain of multiply-adds in the order of the depth, so it does not depend on
//! the tile's shape or on its place in the tile.

use burn::tensor::DType;
use cubecl::prelude::*;

use super::{
    launch::Launcher,
    math::splat,
    side::{FOUR, Layout, STAGED, Side, Stage, Strip},
};

/// How the units of a cube cover a tile.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub(super) struct TileShape {
    /// The units along the rows and along the columns.
    down: usize,
    across: usize,
    /// The rows and the columns that each unit has, in fours.
    tall: usize,
    wide: usize,
}

impl TileShape {
    pub fn for_width(width: usize, dtype: DType) -> Self {
        let (down, across, tall, wide) = match width {
            ..=16 => (32, 4, 1, 1),
            // The largest tile would not fit the registers in f64.
            _ if dtype == DType::F64 => (16, 16, 1, 1),
            17..=64 => (16, 8, 2, 2),
            _ => (8, 16, 2, 2),
        };
        Self { down, across, tall, wide }
    }

    pub fn units(self) -> usize {
        self.down * self.across
    }

    pub fn rows(self) -> usize {
        self.down * self.unit_rows()
    }

    pub fn columns(self) -> usize {
        self.across * self.unit_columns()
    }

    pub fn unit_rows(self) -> usize {
        FOUR * self.tall
    }

    pub fn unit_columns(self) -> usize {
        FOUR * self.wide
    }

    /// The elements of the tile that each unit has.
    pub fn unit_len(self) -> usize {
        self.unit_rows() * self.unit_columns()
    }

    /// The distance from a unit's first row to its `own`th.
    fn row_offset(self, own: usize) -> usize {
        own / FOUR * FOUR * self.down + own % FOUR
    }

    fn column_offset(self, own: usize) -> usize {
        own / FOUR * FOUR * self.across + own % FOUR
    }

    fn stage(self, lines: usize) -> Stage {
        Stage { lines, units: self.units() }
    }
}

/// The launcher of a product, with the widest vectors if they suit both sides and divide all of `runs`, and otherwise
/// with single numbers. The sizes between those would each be another compilation.
pub(super) fn launcher(sides: [Layout; 2], runs: impl IntoIterator<Item = usize>, written: DType) -> Launcher {
    let is_divisible = sides.map(Layout::run).into_iter().chain(runs).all(|run| run.is_multiple_of(FOUR));
    Launcher::with_vectors_of(if is_divisible { FOUR } else { 1 }, sides[0].tensor, written)
}

/// This unit's first row and column in the tile.
///
/// Units come in pairs that have the same columns, and two adjacent pairs have the same rows. An NVIDIA GPU merges
/// the reads of such neighbours from shared memory.
#[cube]
fn corner(#[comptime] shape: TileShape) -> (usize, usize) {
    let (pair, second) = (UNIT_POS as usize / 2, UNIT_POS as usize % 2);
    let across = comptime![shape.across];
    ((pair / across * 2 + second) * FOUR, pair % across * FOUR)
}

/// The place of a unit's first four numbers in shared memory, unchanged. The mask stops NVRTC from adding the constant
/// offsets of the other numbers first, which would cost two instructions for each read.
#[cube]
fn as_base(place: usize) -> usize {
    place & 0xFFFC
}

/// The row and the column of the output that this unit's element `at` belongs in. They may be past the end.
#[cube]
pub(super) fn place(
    rows: &Strip,
    columns: &Strip,
    #[comptime] at: usize,
    #[comptime] shape: TileShape,
) -> (usize, usize) {
    let (row, column) = corner(shape);
    (
        rows.first + row + comptime![shape.row_offset(at / shape.unit_columns())],
        columns.first + column + comptime![shape.column_offset(at % shape.unit_columns())],
    )
}

/// A unit's elements before anything is added.
#[cube]
pub(super) fn zero_sums<F: Float>(#[comptime] shape: TileShape) -> Array<F> {
    let mut sums = Array::<F>::new(comptime![shape.unit_len()]);
    #[unroll]
    for at in 0..comptime![shape.unit_len()] {
        sums[at] = F::new(0.0f32);
    }
    sums
}

/// The vector of a unit's elements that starts at `at`.
#[cube]
pub(super) fn vector_at<F: Float, N: Size>(sums: &Array<F>, #[comptime] at: usize) -> Vector<F, N> {
    let mut vector = splat::<F, N>(0.0f32);
    #[unroll]
    for k in 0..N::value() {
        vector.insert(k, sums[comptime![at + k]]);
    }
    vector
}

/// Adds `left * transpose(right)` over some of the depth to this unit's elements, which go row after row. With
/// `sums_right`, it returns the sums over that depth of one vector of `right`'s lines: the unit's own, by its number.
///
/// The whole cube must call it together.
#[cube]
pub(super) fn multiply_tile<F: Float, E: Float, N: Size>(
    left: &Side<E, N>,
    right: &Side<E, N>,
    rows: &Strip,
    columns: &Strip,
    first_depth: usize,
    end_depth: usize,
    sums: &mut Array<F>,
    #[comptime] shape: TileShape,
    #[comptime] sums_right: bool,
) -> Vector<F, N> {
    let left_stage = comptime![shape.stage(shape.rows())];
    let right_stage = comptime![shape.stage(shape.columns())];
    let half = comptime![left_stage.len() + right_stage.len()];
    // The alignment lets the compiler read and write four adjacent numbers at once.
    let mut shared = Shared::<[F]>::new_aligned_slice(comptime![2 * half], 16usize);
    let (first_row, first_column) = corner(shape);
    let mut of_right = splat::<F, N>(0.0f32);
    // The first round only fetches, and the last fetches nothing.
    for round in 0..(end_depth - first_depth).div_ceil(STAGED) + 1 {
        let (depth, filled) = (first_depth + round * STAGED, round % 2);
        let next_left = left.fetch(rows, depth, end_depth, left_stage);
        let next_right = right.fetch(columns, depth, end_depth, right_stage);
        if round > 0 {
            let of_rows = as_base(filled * half + first_row);
            let of_columns = as_base(filled * half + comptime![left_stage.len()] + first_column);
            multiply_stage::<F>(&shared, of_rows, of_columns, sums, shape);
            if sums_right {
                of_right = plus_stage::<F, N>(of_right, &shared, filled * half + comptime![left_stage.len()], shape);
            }
        }
        let free = (filled ^ 1) * half;
        left.stage::<F>(&next_left, &mut shared, free, left_stage);
        right.stage::<F>(&next_right, &mut shared, free + comptime![left_stage.len()], right_stage);
        sync_cube();
    }
    of_right
}

/// Adds the products of the steps that are in shared memory, given the places of this unit's first row and column.
#[cube]
fn multiply_stage<F: Float>(
    shared: &Shared<[F]>,
    of_rows: usize,
    of_columns: usize,
    sums: &mut Array<F>,
    #[comptime] shape: TileShape,
) {
    let (height, width) = (comptime![shape.unit_rows()], comptime![shape.unit_columns()]);
    // Only CUDA and HIP report multiprocessors. Other drivers get the shorter source, and may unroll it themselves.
    let properties = comptime::device_properties();
    let is_unrolled = comptime![properties.hardware.num_streaming_multiprocessors.is_some()];
    #[unroll(is_unrolled)]
    for step in 0..STAGED {
        let mut factors = Array::<F>::new(width);
        #[unroll]
        for column in 0..width {
            let offset =
                step * comptime![shape.stage(shape.columns()).pitch()] + comptime![shape.column_offset(column)];
            factors[column] = shared[of_columns + offset];
        }
        #[unroll]
        for row in 0..height {
            let offset = step * comptime![shape.stage(shape.rows()).pitch()] + comptime![shape.row_offset(row)];
            let of_row = shared[of_rows + offset];
            #[unroll]
            for column in 0..width {
                sums[comptime![row * width + column]] += of_row * factors[column];
            }
        }
    }
}

/// `earlier` plus this unit's vector of each step of the right side's stage, which begins at `start`.
#[cube]
fn plus_stage<F: Float, N: Size>(
    earlier: Vector<F, N>,
    shared: &Shared<[F]>,
    start: usize,
    #[comptime] shape: TileShape,
) -> Vector<F, N> {
    let own = UNIT_POS as usize * N::value();
    let mut sum = earlier;
    if own < comptime![shape.columns()] {
        #[unroll]
        for step in 0..STAGED {
            #[unroll]
            for k in 0..N::value() {
                let term = shared[start + own + comptime![step * shape.stage(shape.columns()).pitch() + k]];
                sum.insert(k, sum.extract(k) + term);
            }
        }
    }
    sum
}

/// Stores this unit's elements in a matrix that starts `offset` elements into `out`.
#[cube]
pub(super) fn store_tile<F: Float, O: Float, N: Size>(
    sums: &Array<F>,
    rows: &Strip,
    columns: &Strip,
    out: &mut [Vector<O, N>],
    offset: usize,
    stride: usize,
    #[comptime] shape: TileShape,
) {
    let vector = N::value();
    #[unroll]
    for number in 0..comptime![shape.unit_len() / vector] {
        let at = comptime![number * vector];
        let (row, column) = place(rows, columns, at, shape);
        if row < rows.end && column < columns.end {
            out[(offset + row * stride + column) / vector] = Vector::cast_from(vector_at::<F, N>(sums, at));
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

/// [`Tiles`] on the host.
pub(super) struct Tiling {
    sizes: [usize; 3],
    shape: TileShape,
    down: usize,
    across: usize,
}

impl Tiling {
    pub fn of(sizes @ [rows, _, columns]: [usize; 3], dtype: DType) -> Self {
        let shape = TileShape::for_width(columns, dtype);
        Self { sizes, shape, down: rows.div_ceil(shape.rows()), across: columns.div_ceil(shape.columns()) }
    }

    /// The units that one product takes.
    pub fn units(&self) -> usize {
        self.down * self.across * self.shape.units()
    }

    pub fn grid(&self, products: usize, launcher: &Launcher) -> (CubeCount, CubeDim) {
        launcher.cubes(products * self.down * self.across, self.shape.units())
    }

    pub fn bind(&self) -> TilesLaunch {
        let [rows, depth, columns] = self.sizes;
        TilesLaunch::new(rows, depth, columns, self.down, self.across, self.shape)
    }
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
