use crate::Role;

/// A column for [`with_inputs`](crate::NodeSet::with_inputs), and how it becomes a model's input.
///
/// | Made by | The model gets |
/// |---|---|
/// | the name of a column of numbers | The number, standardised |
/// | the name of a column of categories | A code, for an embedding |
/// | [`Input::heavy_tailed`] | The number on a logarithmic scale, standardised |
/// | [`Input::date`] | The time, standardised, and its place in the day, the week and the year |
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Input {
    pub(super) field: Role,
    pub(super) kind: Kind,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Kind {
    AsRead,
    HeavyTailed,
    Date,
}

impl Input {
    /// Numbers that span orders of magnitude, such as amounts of money. Zero and negative ones are fine.
    pub fn heavy_tailed(column: impl Into<Role>) -> Self {
        Self { field: column.into(), kind: Kind::HeavyTailed }
    }

    /// Dates, or seconds since 1970, from a column or from [`Role::Times`]. The calendar is that of UTC.
    ///
    /// The standardised time stays within the range of the training rows, since all later data lies beyond it.
    pub fn date(column: impl Into<Role>) -> Self {
        Self { field: column.into(), kind: Kind::Date }
    }
}

impl<S: AsRef<str>> From<S> for Input {
    fn from(column: S) -> Self {
        Self { field: column.as_ref().into(), kind: Kind::AsRead }
    }
}
