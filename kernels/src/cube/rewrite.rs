//! Outputs that are written over an operand where that is allowed.

use burn_cubecl::tensor::CubeTensor;
use cubecl::prelude::*;

use super::{launch::Launcher, math::splat, matrix::Matrix, optional::Optional};

/// An output that starts from the values of an operand, and takes its buffer if nothing else holds it.
pub(super) struct Rewrite {
    pub out: CubeTensor,
    apart: Option<CubeTensor>,
    is_in_place: bool,
}

impl Rewrite {
    /// The launcher's vectors must fit the operand, whose rows are contiguous.
    pub fn of(operand: Option<CubeTensor>, shape: [usize; 2], launcher: &Launcher) -> Self {
        match operand {
            Some(out) if out.handle.can_mut() && out.is_nonoverlapping() && out.dtype == launcher.written => {
                Self { out, apart: None, is_in_place: true }
            }
            apart => Self { out: launcher.output(shape), apart, is_in_place: false },
        }
    }

    pub fn bind<E: Float, N: Size>(&self, launcher: &Launcher) -> EarlierLaunch<E, N> {
        EarlierLaunch::new(launcher.maybe_bind(self.apart.as_ref()), self.is_in_place)
    }
}

/// The values that a [`Rewrite`] starts from.
#[derive(CubeType, CubeLaunch)]
pub(super) struct Earlier<E: Float, N: Size> {
    apart: Optional<Matrix<E, N>>,
    #[cube(comptime)]
    is_in_place: bool,
}

#[cube]
impl<E: Float, N: Size> Earlier<E, N> {
    /// Zeros if there is no operand.
    pub fn load<F: Float, O: Float>(&self, out: &Matrix<O, N>, row: usize, lane: usize) -> Vector<F, N> {
        if comptime![self.is_in_place] {
            out.load::<F>(row, lane)
        } else {
            #[comptime]
            match &self.apart.given {
                ComptimeOption::Some(apart) => apart.load::<F>(row, lane),
                ComptimeOption::None => splat::<F, N>(0.0f32),
            }
        }
    }
}
