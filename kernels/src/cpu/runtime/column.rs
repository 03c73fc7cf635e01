//! Scratch space on the stack, with a value for each of a few edges.

use std::mem::MaybeUninit;

/// The most edges of a batch. Rows are prefetched as many edges ahead.
pub(crate) const BATCH: usize = 32;

/// Space for one value for each edge of a batch. It is not cleared, because most rows are short.
pub(crate) struct Column<X>([MaybeUninit<X>; BATCH]);

impl<X: Copy> Column<X> {
    #[inline(always)]
    pub fn new() -> Self {
        Self([const { MaybeUninit::uninit() }; BATCH])
    }

    #[inline(always)]
    pub fn refill(&mut self, len: usize, mut value: impl FnMut(usize) -> X) -> &mut [X] {
        let used = &mut self.0[..len];
        for (at, place) in used.iter_mut().enumerate() {
            place.write(value(at));
        }
        // SAFETY: the loop wrote each of them.
        unsafe { used.assume_init_mut() }
    }
}
