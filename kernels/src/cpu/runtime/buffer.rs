//! The memory of an output.

use std::{
    mem::MaybeUninit,
    ops::{Deref, DerefMut},
    slice,
};

use burn_flex::{FlexTensor, Layout};
pub(crate) use burn_gnn_graph::LINE_BYTES;
use burn_std::{AccessError, AccessPolicy, AllocationController, AllocationProperty, Bytes};

use super::{real::Real, stored::Stored};

/// Values that start on a cache line. A row that straddles lines costs one more miss each time it
/// is gathered, and Burn's own buffers are aligned to at most 16 bytes.
pub(crate) struct Buffer<T> {
    values: Vec<T>,
    start: usize,
}

/// A [`Buffer`] that is yet to be written.
pub(crate) struct Reserved<T> {
    buffer: Buffer<T>,
    len: usize,
}

impl<T: Stored> Reserved<T> {
    pub fn new(len: usize) -> Self {
        let padding = LINE_BYTES / size_of::<T>();
        let mut values = Vec::<T>::with_capacity(len.saturating_add(padding));
        let start = values.as_ptr().align_offset(LINE_BYTES).min(padding);
        values.resize(start, bytemuck::Zeroable::zeroed());
        let mut reserved = Self { buffer: Buffer { values, start }, len };
        advise_huge_pages(reserved.space());
        reserved
    }

    pub fn space(&mut self) -> &mut [MaybeUninit<T>] {
        &mut self.buffer.values.spare_capacity_mut()[..self.len]
    }

    /// # Safety
    ///
    /// Every element of the space must have been written.
    pub unsafe fn written(mut self) -> Buffer<T> {
        // SAFETY: `new` wrote the padding, and the caller promises the rest.
        unsafe { self.buffer.values.set_len(self.buffer.start + self.len) };
        self.buffer
    }
}

impl<T: Stored> Buffer<T> {
    pub fn zeros(len: usize) -> Self {
        let mut reserved = Reserved::new(len);
        zeroed(reserved.space());
        // SAFETY: all of it was zeroed.
        unsafe { reserved.written() }
    }

    pub fn into_tensor(self, shape: [usize; 2]) -> FlexTensor {
        assert_eq!(self.len(), shape[0] * shape[1], "a kernel made the wrong shape");
        let len = size_of_val(&*self);
        // SAFETY: the controller's memory is exactly `len` initialised bytes.
        let bytes = unsafe { Bytes::from_controller(Box::new(self), len) };
        FlexTensor::new(bytes, Layout::contiguous(shape.into()), T::dtype())
    }
}

impl<T> From<Vec<T>> for Buffer<T> {
    fn from(values: Vec<T>) -> Self {
        Self { values, start: 0 }
    }
}

impl<T> Deref for Buffer<T> {
    type Target = [T];

    fn deref(&self) -> &[T] {
        &self.values[self.start..]
    }
}

impl<T> DerefMut for Buffer<T> {
    fn deref_mut(&mut self) -> &mut [T] {
        &mut self.values[self.start..]
    }
}

impl<T: Stored> AllocationController for Buffer<T> {
    fn alloc_align(&self) -> usize {
        align_of::<T>()
    }

    fn property(&self) -> AllocationProperty {
        AllocationProperty::Native
    }

    unsafe fn memory_mut(&mut self, _: AccessPolicy) -> Result<&mut [MaybeUninit<u8>], AccessError> {
        // SAFETY: these are the slice's own bytes, and any bytes are a valid float.
        Ok(unsafe { slice::from_raw_parts_mut(self.as_mut_ptr().cast(), size_of_val(&**self)) })
    }

    fn memory(&self, _: AccessPolicy) -> Result<&[MaybeUninit<u8>], AccessError> {
        // SAFETY: these are the slice's own bytes.
        Ok(unsafe { slice::from_raw_parts(self.as_ptr().cast(), size_of_val(&**self)) })
    }
}

#[inline(always)]
pub(crate) fn zeroed<E: Stored>(space: &mut [MaybeUninit<E>]) -> &mut [E] {
    filled(space, bytemuck::Zeroable::zeroed())
}

/// The space with any values in it, at no cost. A debug build fills it with NaN, so that tests notice a value that a
/// kernel reads or leaves.
pub(crate) fn arbitrary<T: Real>(space: &mut [MaybeUninit<T>]) -> &mut [T] {
    #[cfg(any(target_arch = "x86_64", target_arch = "aarch64"))]
    if !cfg!(debug_assertions) {
        // SAFETY: the compiler must assume that the empty assembly block has written the space, and any bytes are a
        // valid float.
        return unsafe {
            std::arch::asm!("/* {} */", in(reg) space.as_mut_ptr(), options(nostack, preserves_flags));
            space.assume_init_mut()
        };
    }
    filled(space, T::nan())
}

#[inline(always)]
fn filled<E: Copy>(space: &mut [MaybeUninit<E>], value: E) -> &mut [E] {
    space.fill(MaybeUninit::new(value));
    // SAFETY: every element was written on the line above.
    unsafe { space.assume_init_mut() }
}

/// Faulting in a large buffer 4 KiB at a time can cost more than the kernel that fills it.
fn advise_huge_pages<E>(_buffer: &mut [E]) {
    #[cfg(target_os = "linux")]
    {
        const HUGE_PAGE: usize = 2 << 20;
        let start = _buffer.as_mut_ptr().cast::<u8>();
        let skipped = start.align_offset(HUGE_PAGE);
        let len = size_of_val(_buffer).saturating_sub(skipped) / HUGE_PAGE * HUGE_PAGE;
        if len > 0 {
            // SAFETY: `skipped + len` is within the buffer, and the advice changes no contents.
            unsafe { libc::madvise(start.add(skipped).cast(), len, libc::MADV_HUGEPAGE) };
        }
    }
}
