//! What the CPU kernels are written on: blocks of rows across threads, SIMD lanes, tiles and views of tensors.

pub(super) mod batch;
pub(super) mod blocks;
pub(super) mod buffer;
pub(super) mod column;
pub(super) mod lanes;
pub(super) mod level;
pub(super) mod matrix;
pub(super) mod messages;
pub(super) mod real;
pub(super) mod rows;
pub(super) mod stored;
pub(super) mod table;
pub(super) mod tally;
pub(super) mod tile;
pub(super) mod unroll;
pub(super) mod weights;
