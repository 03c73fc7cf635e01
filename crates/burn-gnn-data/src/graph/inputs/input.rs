use crate::Role;

/// A column for [`with_inputs`](crate::NodeSet::with_inputs), with the encoding that turns it into a model input.
///
/// | Created from | The model receives |
/// |---|---|
/// | The name of a numeric column | The standardised number |
/// | The name of a categorical column | A category index, for an embedding |
/// | [`Input::heavy_tailed`] | The number on a logarithmic scale, standardised |
/// | [`Input::date`] | The standardised time, and the sine and cosine of its position in the day, week and year |
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Input {
    pub(super) field: Role,
    pub(super) kind: Kind,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Kind {
    AsRead,
    Number,
    HeavyTailed,
    Date,
}

impl Input {
    /// Encodes a column whose values span orders of magnitude, such as amounts of money, on a logarithmic scale. Zero
    /// and negative values are allowed.
    pub fn heavy_tailed(column: impl Into<Role>) -> Self {
        Self { field: column.into(), kind: Kind::HeavyTailed }
    }

    /// Encodes dates, or seconds since 1970, from a column or from [`Role::Times`]. Days, weeks and years are in UTC.
    ///
    /// The time is clamped to the range of the training rows before it is standardised, because all later data lies
    /// beyond that range.
    pub fn date(column: impl Into<Role>) -> Self {
        Self { field: column.into(), kind: Kind::Date }
    }

    /// A column that must hold numbers, or vectors of them, whatever it was read as.
    pub(crate) fn number(field: Role) -> Self {
        Self { field, kind: Kind::Number }
    }

    pub(crate) fn as_read(field: Role) -> Self {
        Self { field, kind: Kind::AsRead }
    }
}

impl<S: AsRef<str>> From<S> for Input {
    fn from(column: S) -> Self {
        Self::as_read(column.as_ref().into())
    }
}
