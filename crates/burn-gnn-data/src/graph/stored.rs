//! Features in a store's files, which may be in half precision.

use std::sync::Arc;

use burn_gnn_graph::Shared;
use half::{bf16, f16, slice::HalfFloatSliceExt};

use super::{
    inputs::{Inputs, Tally},
    pick_rows,
};

/// The floating-point format in which a store keeps its [features](crate::Role::Features). Mini-batches always hold
/// them as `f32`.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Default)]
#[non_exhaustive]
pub enum Precision {
    /// Single precision, which stores the features exactly.
    #[default]
    F32,
    /// Half precision: half the bytes, about three significant digits, and no magnitude above 65,504.
    F16,
    /// bfloat16: half the bytes, about two significant digits, and the range of `f32`.
    Bf16,
}

/// The features of a store. They were checked to be finite when they were written, so opening a store need not read
/// them all.
#[derive(Clone, PartialEq)]
pub(crate) enum StoredFeatures {
    F32(Shared<f32>),
    F16(Shared<f16>),
    Bf16(Shared<bf16>),
    /// Encoded on demand from a store's raw columns, for the requested rows only.
    Computed(Arc<Inputs>),
}

impl StoredFeatures {
    pub fn len(&self) -> usize {
        match self {
            Self::F32(values) => values.len(),
            Self::F16(values) => values.len(),
            Self::Bf16(values) => values.len(),
            Self::Computed(inputs) => inputs.parts[0].field.rows() * inputs.feature_width(),
        }
    }

    pub fn precision(&self) -> Precision {
        match self {
            Self::F32(_) | Self::Computed(_) => Precision::F32,
            Self::F16(_) => Precision::F16,
            Self::Bf16(_) => Precision::Bf16,
        }
    }

    pub fn to_floats(&self) -> Arc<Vec<f32>> {
        match self {
            Self::F32(values) => values.to_heap(),
            Self::F16(values) => values.to_f32_vec().into(),
            Self::Bf16(values) => values.to_f32_vec().into(),
            Self::Computed(inputs) => {
                let all = Vec::from_iter(0..inputs.parts[0].field.rows() as u32);
                self.select(inputs.feature_width(), &all).into()
            }
        }
    }

    pub fn select(&self, width: usize, rows: &[u32]) -> Vec<f32> {
        match self {
            Self::F32(values) => pick_rows(values, width, rows),
            Self::F16(values) => pick_rows(values, width, rows).to_f32_vec(),
            Self::Bf16(values) => pick_rows(values, width, rows).to_f32_vec(),
            Self::Computed(inputs) => {
                (inputs.rows(rows, "", &mut Tally::default())).expect("all rows were encoded once")
            }
        }
    }
}
