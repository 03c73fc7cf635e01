//! Dropout masks as a function of (seed, row, column), so that backward regenerates them.
//!
//! Only 32-bit arithmetic is used, which WGSL has. `cube/epilogue.rs` computes the same bits.

/// The multipliers of the `lowbias32` integer hash.
pub(crate) const MIX: [u32; 2] = [0x7feb_352d, 0x846c_a68b];
/// 2^32 over the golden ratio, which spreads consecutive columns.
pub(crate) const COLUMN_STEP: u32 = 0x9e37_79b9;

#[inline(always)]
fn mix(mut bits: u32) -> u32 {
    bits = (bits ^ (bits >> 16)).wrapping_mul(MIX[0]);
    bits = (bits ^ (bits >> 15)).wrapping_mul(MIX[1]);
    bits ^ (bits >> 16)
}

/// It has two words, since with one, a few of every hundred thousand rows would share their masks, and many more would
/// be shifted copies of each other.
#[inline(always)]
pub(crate) fn row_key(seed: [u32; 2], row: usize) -> [u32; 2] {
    let mixed = mix(row as u32 ^ seed[0]);
    [mix(mixed ^ seed[1]), mixed.wrapping_add(seed[0])]
}

/// An element is dropped when these bits are below the [`threshold`].
#[inline(always)]
pub(crate) fn bits([start, salt]: [u32; 2], column: u32) -> u32 {
    mix(start.wrapping_add(column.wrapping_mul(COLUMN_STEP)) ^ salt)
}

pub(crate) fn threshold(probability: f64) -> u32 {
    (probability * 2f64.powi(32)) as u32
}

#[cfg(test)]
mod tests {
    use std::collections::HashSet;

    use super::*;

    /// Two million random windows of 64 bits are distinct, except once in ten million times.
    #[test]
    fn no_run_of_a_mask_repeats_in_another_row_or_under_another_seed() {
        let mut seen = HashSet::new();
        for seed in [[0, 0], [0, 1], [1, 2], [0xab_cdef, 0x12_3456]] {
            for row in 0..125_000 {
                let key = row_key(seed, row);
                let mask = (0..67).fold(0u128, |mask, column| mask << 1 | u128::from(bits(key, column) >> 31));
                for shift in 0..4 {
                    assert!(seen.insert((mask >> shift) as u64), "row {row} under {seed:?}");
                }
            }
        }
    }
}
