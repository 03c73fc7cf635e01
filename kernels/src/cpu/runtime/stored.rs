//! The types that tensors are stored in. Half precision is widened as it enters a register.

use std::sync::atomic::{AtomicU16, AtomicU32, AtomicU64, Ordering};

use burn::tensor::Element;
use bytemuck::{Pod, Zeroable};
use half::{bf16, f16, slice::HalfFloatSliceExt};
use pulp::Simd;

use super::real::Real;

type Register<S, E> = <<E as Stored>::Real as Real>::Native<S>;

pub(crate) trait Stored: Element + Pod + Send + Sync {
    /// The type to compute in.
    type Real: Real;
    /// Lets threads write scattered elements of one buffer.
    type Shared: Default + Send + Sync;

    /// A constant, so that code for half precision leaves the other types' kernels.
    const IS_HALF: bool = size_of::<Self>() == 2;

    fn widen(self) -> Self::Real;
    fn widen_all(values: &[Self], out: &mut [Self::Real]);
    fn narrow_all(values: &[Self::Real], out: &mut [Self]);
    /// The first values of the slice; zeros where it is too short.
    fn load<S: Simd>(simd: S, values: &[Self]) -> Register<S, Self>;
    /// The same for a slice that fills a register, which leaves the compiler far less to remove.
    fn load_whole<S: Simd>(simd: S, values: &[Self]) -> Register<S, Self>;
    fn store_shared(value: Self::Real, slot: &Self::Shared);
    fn from_shared(slot: Self::Shared) -> Self;
}

macro_rules! impl_wide {
    ($real:ty, $shared:ty, $native:ident, $partial_load:ident) => {
        impl Stored for $real {
            type Real = Self;
            type Shared = $shared;

            #[inline(always)]
            fn widen(self) -> Self {
                self
            }
            #[inline(always)]
            fn widen_all(values: &[Self], out: &mut [Self]) {
                out.copy_from_slice(values);
            }
            #[inline(always)]
            fn narrow_all(values: &[Self], out: &mut [Self]) {
                out.copy_from_slice(values);
            }
            #[inline(always)]
            fn load<S: Simd>(simd: S, values: &[Self]) -> S::$native {
                if values.len() >= size_of::<S::$native>() / size_of::<Self>() {
                    Self::load_whole(simd, values)
                } else {
                    std::hint::cold_path();
                    simd.$partial_load(values)
                }
            }
            #[inline(always)]
            fn load_whole<S: Simd>(_: S, values: &[Self]) -> S::$native {
                read_register(values)
            }
            #[inline(always)]
            fn store_shared(value: Self, slot: &$shared) {
                slot.store(value.to_bits(), Ordering::Relaxed);
            }
            #[inline(always)]
            fn from_shared(slot: $shared) -> Self {
                Self::from_bits(slot.into_inner())
            }
        }
    };
}
impl_wide!(f32, AtomicU32, f32s, partial_load_f32s);
impl_wide!(f64, AtomicU64, f64s, partial_load_f64s);

macro_rules! impl_half {
    ($half:ty, $widen:ident, $narrow:expr) => {
        impl Stored for $half {
            type Real = f32;
            type Shared = AtomicU16;

            #[inline(always)]
            fn widen(self) -> f32 {
                self.to_f32_const()
            }
            fn widen_all(values: &[Self], out: &mut [f32]) {
                values.convert_to_f32_slice(out);
            }
            fn narrow_all(values: &[f32], out: &mut [Self]) {
                $narrow(out, values);
            }
            #[inline(always)]
            fn load<S: Simd>(simd: S, values: &[Self]) -> S::f32s {
                let spare;
                let whole = if values.len() >= S::F32_LANES {
                    values
                } else {
                    spare = padded(values);
                    &spare
                };
                Self::load_whole(simd, whole)
            }
            #[inline(always)]
            fn load_whole<S: Simd>(simd: S, values: &[Self]) -> S::f32s {
                $widen(simd, zero_extended::<S>(bytemuck::cast_slice(values)))
            }
            #[inline(always)]
            fn store_shared(value: f32, slot: &AtomicU16) {
                slot.store(Self::from_f32(value).to_bits(), Ordering::Relaxed);
            }
            #[inline(always)]
            fn from_shared(slot: AtomicU16) -> Self {
                Self::from_bits(slot.into_inner())
            }
        }
    };
}
impl_half!(f16, widen_f16s, <[f16]>::convert_from_f32_slice);
impl_half!(bf16, widen_bf16s, narrow_bf16s);

/// Rounds to the nearest, and ties to even. `half`'s own loop has branches, and is not vectorised.
fn narrow_bf16s(out: &mut [bf16], values: &[f32]) {
    const QUIET: u32 = 1 << 22;
    for (out, value) in out.iter_mut().zip(values) {
        let bits = value.to_bits();
        let rounded = bits.wrapping_add(0x7FFF + ((bits >> 16) & 1));
        let kept = if value.is_nan() { bits | QUIET } else { rounded };
        *out = bf16::from_bits((kept >> 16) as u16);
    }
}

/// Not `inline(always)`, so that it is simplified once and not at each of its many uses.
#[inline]
fn read_register<T: Pod, R: Pod>(values: &[T]) -> R {
    let whole = &values[..size_of::<R>() / size_of::<T>()];
    bytemuck::pod_read_unaligned(bytemuck::cast_slice(whole))
}

#[cold]
#[inline(never)]
fn padded<E: Pod>(halves: &[E]) -> [E; 16] {
    std::array::from_fn(|lane| halves.get(lane).copied().unwrap_or(E::zeroed()))
}

/// A loop of fixed length, which the compiler turns into one instruction.
#[inline]
fn zero_extended<S: Simd>(halves: &[u16]) -> S::u32s {
    let mut words = [S::u32s::zeroed()];
    for (word, &half) in bytemuck::cast_slice_mut::<_, u32>(&mut words).iter_mut().zip(&halves[..S::U32_LANES]) {
        *word = u32::from(half);
    }
    words[0]
}

#[inline(always)]
fn widen_bf16s<S: Simd>(simd: S, bits: S::u32s) -> S::f32s {
    simd.transmute_f32s_u32s(simd.wrapping_dyn_shl_u32s(bits, simd.splat_u32s(16)))
}

/// pulp has no conversion, and `half`'s own is a call for each register.
#[inline(always)]
fn widen_f16s<S: Simd>(simd: S, bits: S::u32s) -> S::f32s {
    // The exponents' biases are 15 and 127.
    const REBIAS: u32 = 112 << 23;
    const LEAST_NORMAL: f32 = 1.0 / 16384.0;
    let sign = simd.wrapping_dyn_shl_u32s(simd.and_u32s(bits, simd.splat_u32s(0x8000)), simd.splat_u32s(16));
    let shifted = simd.wrapping_dyn_shl_u32s(simd.and_u32s(bits, simd.splat_u32s(0x7FFF)), simd.splat_u32s(13));
    let rebiased = simd.add_u32s(shifted, simd.splat_u32s(REBIAS));
    let (normal, least) = (simd.transmute_f32s_u32s(rebiased), simd.splat_f32s(LEAST_NORMAL));
    // A subnormal was given a leading one that it does not have.
    let subnormal = simd.sub_f32s(simd.add_f32s(normal, normal), least);
    let not_finite = simd.transmute_f32s_u32s(simd.add_u32s(rebiased, simd.splat_u32s(REBIAS)));
    let finite = simd.select_f32s(simd.less_than_f32s(normal, least), subnormal, normal);
    let magnitude = simd.select_f32s(simd.less_than_f32s(normal, simd.splat_f32s(65536.0)), finite, not_finite);
    simd.or_f32s(magnitude, simd.transmute_f32s_u32s(sign))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn bf16_narrows_to_the_same_bits_as_in_the_library() {
        for high in 0..=u32::from(u16::MAX) {
            let values = [0, 1, 0x7FFF, 0x8000, 0x8001, 0xFFFF].map(|low| f32::from_bits(high << 16 | low));
            let mut actual = [bf16::ZERO; 6];
            bf16::narrow_all(&values, &mut actual);
            assert_eq!(actual.map(bf16::to_bits), values.map(|value| bf16::from_f32(value).to_bits()));
        }
    }

    #[test]
    fn every_half_widens_to_the_same_bits_as_in_the_library() {
        for bits in 0..=u16::MAX {
            let (narrow, brain) = (f16::from_bits(bits), bf16::from_bits(bits));
            for (actual, exact) in [
                (f16::load(pulp::Scalar, &[narrow]), narrow.to_f32()),
                (bf16::load(pulp::Scalar, &[brain]), brain.to_f32()),
            ] {
                assert!(
                    actual.to_bits() == exact.to_bits() || (actual.is_nan() && exact.is_nan()),
                    "{bits:#x} gives {actual}, not {exact}"
                );
            }
        }
    }
}
