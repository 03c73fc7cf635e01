//! What the CPU kernels are written on: blocks and spans of rows, SIMD lanes, tiles and views of tensors.

pub(super) mod autotune;
pub(super) mod blocks;
pub(super) mod buffer;
pub(super) mod column;
pub(super) mod heads;
pub(super) mod lanes;
pub(super) mod level;
pub(super) mod matrix;
pub(super) mod messages;
pub(super) mod prefetch;
pub(super) mod real;
pub(super) mod rows;
pub(super) mod span;
pub(super) mod stored;
pub(super) mod table;
pub(super) mod tally;
pub(super) mod threads;
pub(super) mod tile;
pub(super) mod unroll;
pub(super) mod weights;
