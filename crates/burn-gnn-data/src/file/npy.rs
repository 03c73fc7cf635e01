//! The NumPy `.npy` files that we write.

use std::panic::{RefUnwindSafe, UnwindSafe};

use bytemuck::Pod;
use half::{bf16, f16};

/// The header has a fixed size, so that it can be written last, once the rows are counted. This size also aligns the
/// values.
pub const NPY_HEADER_BYTES: usize = 128;

pub trait Element: Pod + Send + Sync + UnwindSafe + RefUnwindSafe {
    /// NumPy's code for this type, without the byte order.
    const CODE: &str;
}

macro_rules! elements {
    ($($type:ty => $code:literal),*) => {$(
        impl Element for $type {
            const CODE: &str = $code;
        }
    )*};
}
// NumPy has no bf16, so its bits are stored as 16-bit integers.
elements!(u32 => "u4", u64 => "u8", f32 => "f4", f64 => "f8", f16 => "f2", bf16 => "u2");

/// The header of a row-major array, for a type such as `<f4`.
pub fn npy_header(dtype: &str, [rows, width]: [usize; 2]) -> Vec<u8> {
    const START: &[u8] = b"\x93NUMPY\x01\x00\x76\x00";
    let fields = format!("{{'descr': '{dtype}', 'fortran_order': False, 'shape': ({rows}, {width}), }}");
    let padded = NPY_HEADER_BYTES - START.len() - 1;
    [START, format!("{fields:padded$}\n").as_bytes()].concat()
}
