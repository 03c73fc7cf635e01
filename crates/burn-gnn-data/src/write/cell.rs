//! One value of a table that is written.

use std::borrow::Cow;

use serde::Serialize;

#[derive(Serialize)]
#[serde(untagged)]
pub(super) enum Cell<'a> {
    Text(Cow<'a, str>),
    F32(f32),
    /// NaN is a missing value.
    F64(f64),
    Vector(Cow<'a, [f32]>),
    Indices(&'a [u32]),
}

/// The variant of [`Cell`] that a column holds. Parquet and Arrow need it even if there are no rows.
#[derive(Clone, Copy)]
pub(super) enum CellType {
    Text,
    F32,
    F64,
    Vector,
    Indices,
}

/// The name and the type of each column.
pub(super) type Header = [(String, CellType)];
