//! Operands that a kernel may lack.

use cubecl::prelude::*;

/// An operand whose presence is known at compile time. Kernels take this, and never a bare `ComptimeOption`.
///
/// CubeCL 0.11 hashes a `ComptimeOption` without its variant, so `(Some, None)` and `(None, Some)` have the same hash.
/// Its disk cache finds kernels by that hash alone, and would launch the kernel for a bias with a dropout seed in its
/// place.
#[derive(CubeType, CubeLaunch)]
pub(super) struct Optional<T: LaunchArg> {
    #[cube(comptime)]
    _is_given: bool,
    pub given: ComptimeOption<T>,
}

impl<T: LaunchArg> From<Option<T::RuntimeArg>> for OptionalLaunch<T> {
    fn from(operand: Option<T::RuntimeArg>) -> Self {
        Self::new(operand.is_some(), operand.into())
    }
}
