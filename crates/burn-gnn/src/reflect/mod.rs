//! Looking into any module through Burn's visitors.

pub(crate) mod hint;
pub(crate) mod stand_in;
