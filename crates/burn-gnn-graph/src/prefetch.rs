//! Prefetching, for loops that know early which rows they will read.

/// The size of a cache line.
pub const LINE_BYTES: usize = 64;

/// Starts fetching `values[at..at + len]`, which need not exist.
#[inline(always)]
pub fn prefetch<T>(values: &[T], at: usize, len: usize) {
    let (first, bytes) = (values.as_ptr().wrapping_add(at).cast::<i8>(), len * size_of::<T>());
    for line in 0..bytes.div_ceil(LINE_BYTES) {
        prefetch_line(first.wrapping_add(line * LINE_BYTES));
    }
    // Rows need not start on a line.
    if len > 1 {
        prefetch_line(first.wrapping_add(bytes - 1));
    }
}

#[inline(always)]
fn prefetch_line(_address: *const i8) {
    #[cfg(target_arch = "x86_64")]
    // SAFETY: every x86-64 has SSE, and a prefetch never faults, whatever the address.
    unsafe {
        std::arch::x86_64::_mm_prefetch::<{ std::arch::x86_64::_MM_HINT_T0 }>(_address);
    }
    #[cfg(target_arch = "aarch64")]
    // SAFETY: a prefetch never faults, whatever the address.
    unsafe {
        std::arch::asm!("prfm pldl1keep, [{}]", in(reg) _address, options(nostack, readonly, preserves_flags));
    }
}

/// Starts fetching a line into the second-level cache, for a use that is some way off.
#[inline(always)]
pub fn prefetch_far<T>(_address: *const T) {
    #[cfg(target_arch = "x86_64")]
    // SAFETY: every x86-64 has SSE, and a prefetch never faults, whatever the address.
    unsafe {
        std::arch::x86_64::_mm_prefetch::<{ std::arch::x86_64::_MM_HINT_T1 }>(_address.cast());
    }
    #[cfg(target_arch = "aarch64")]
    // SAFETY: a prefetch never faults, whatever the address.
    unsafe {
        std::arch::asm!("prfm pldl2keep, [{}]", in(reg) _address, options(nostack, readonly, preserves_flags));
    }
}
