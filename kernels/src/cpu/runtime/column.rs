//! Scratch space on the stack, with a value for each edge of a span.

use std::mem::MaybeUninit;

use super::{
    buffer::arbitrary,
    heads::{GROUP, PerHead},
    real::Real,
    span::MAX_EDGES,
};

/// It is not cleared, because most spans use a small part of it.
#[repr(align(64))]
pub(crate) struct Column<X>([MaybeUninit<X>; MAX_EDGES]);

impl<X: Copy> Column<X> {
    #[inline(always)]
    pub fn new() -> Self {
        Self([const { MaybeUninit::uninit() }; MAX_EDGES])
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

impl<T: Real> Column<PerHead<T>> {
    /// The first `len` places with any values in them, for a caller that writes each before it reads it.
    #[inline(always)]
    pub fn arbitrary(&mut self, len: usize) -> &mut [PerHead<T>] {
        let used = &mut self.0[..len];
        // SAFETY: a `PerHead` is `GROUP` adjacent values.
        let values = unsafe { std::slice::from_raw_parts_mut(used.as_mut_ptr().cast::<MaybeUninit<T>>(), len * GROUP) };
        arbitrary(values);
        // SAFETY: `arbitrary` initialised them.
        unsafe { used.assume_init_mut() }
    }
}
