//! Gathers the rows of a mini-batch, which is most of the time that sampling one takes.

use std::mem::MaybeUninit;

use burn_gnn_graph::prefetch;
use bytemuck::Pod;
use rayon::prelude::*;

const VALUES_PER_TASK: usize = 1 << 17;
/// About how far ahead of the copy its rows are prefetched.
const BYTES_AHEAD: usize = 4096;

/// Gathers rows, on all threads when there is enough to copy.
pub(crate) fn pick_rows<T: Pod + Send + Sync>(values: &[T], width: usize, rows: &[u32]) -> Vec<T> {
    let total = rows.len() * width;
    let copy = |(out, rows): (&mut [MaybeUninit<T>], &[u32])| match width {
        0 => {}
        // With a call to copy each single value, few of their cache misses would overlap.
        1 => out.iter_mut().zip(rows).for_each(|(out, &row)| _ = out.write(values[row as usize])),
        #[cfg(target_arch = "x86_64")]
        _ if streaming::suits(out, width, total) => streaming::copy(values, width, rows, out),
        _ => for_each_row(values, width, rows, out, |row, out| _ = out.write_copy_of_slice(row)),
    };
    let mut picked = Vec::with_capacity(total);
    let out = &mut picked.spare_capacity_mut()[..total];
    if total < 2 * VALUES_PER_TASK {
        copy((out, rows));
    } else {
        let per_task = VALUES_PER_TASK.div_ceil(width);
        out.par_chunks_mut(per_task * width).zip(rows.par_chunks(per_task)).for_each(copy);
    }
    // SAFETY: `copy` wrote `width` values for each of `rows`, which makes `total`.
    unsafe { picked.set_len(total) };
    picked
}

fn for_each_row<T>(
    values: &[T],
    width: usize,
    rows: &[u32],
    out: &mut [MaybeUninit<T>],
    copy: impl Fn(&[T], &mut [MaybeUninit<T>]),
) {
    let ahead = (BYTES_AHEAD / (width * size_of::<T>())).min(32);
    for (at, (&row, out)) in rows.iter().zip(out.chunks_exact_mut(width)).enumerate() {
        // The processor follows a row that is longer than the distance by itself.
        if let Some(&upcoming) = rows.get(at + ahead).filter(|_| ahead > 0) {
            prefetch(values, upcoming as usize * width, width);
        }
        copy(&values[row as usize * width..][..width], out);
    }
}

/// An ordinary store first reads its cache line from memory. A streaming store does not, and leaves nothing in cache.
#[cfg(target_arch = "x86_64")]
mod streaming {
    use std::arch::x86_64::{__m128i, _mm_sfence, _mm_stream_si128};

    use super::*;

    /// An output of this size would not stay in cache anyway.
    const LEAST_BYTES: usize = 16 << 20;
    const STORE_BYTES: usize = size_of::<__m128i>();

    /// `total` counts the values of the whole output, of which `out` is a part.
    pub fn suits<T>(out: &[MaybeUninit<T>], width: usize, total: usize) -> bool {
        total * size_of::<T>() >= LEAST_BYTES && is_aligned(out, width)
    }

    fn is_aligned<T>(out: &[MaybeUninit<T>], width: usize) -> bool {
        (out.as_ptr().addr() | (width * size_of::<T>())).is_multiple_of(STORE_BYTES)
    }

    /// Orders the streaming stores before all later use of their memory, even if a panic frees it.
    struct Fence;

    impl Drop for Fence {
        fn drop(&mut self) {
            // SAFETY: every x86-64 has SSE.
            unsafe { _mm_sfence() };
        }
    }

    pub fn copy<T: Pod>(values: &[T], width: usize, rows: &[u32], out: &mut [MaybeUninit<T>]) {
        assert!(is_aligned(out, width));
        let _fence = Fence;
        for_each_row(values, width, rows, out, |row, out| {
            for (at, &bytes) in bytemuck::cast_slice::<T, u8>(row).as_chunks::<STORE_BYTES>().0.iter().enumerate() {
                // SAFETY: `out` is aligned and as long as `row`, and nothing reads it before the fence.
                unsafe { _mm_stream_si128(out.as_mut_ptr().cast::<__m128i>().add(at), bytemuck::cast(bytes)) };
            }
        });
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn small_and_large_outputs_hold_their_rows_at_any_width() {
        for (width, len) in [0, 1, 3, 4, 100, 1500].into_iter().flat_map(|width| [(width, 5000), (width, 5 << 20)]) {
            let values = Vec::from_iter(0..101 * width as u32);
            let rows = Vec::from_iter((0..len / width.max(1)).map(|at| (at * 37 % 101) as u32));
            let expected = rows.iter().flat_map(|&row| row * width as u32..(row + 1) * width as u32);
            assert!(pick_rows(&values, width, &rows).into_iter().eq(expected), "{len} values in rows of {width}");
        }
    }
}
