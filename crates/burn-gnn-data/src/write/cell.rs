//! One value of a table of predictions.

use std::borrow::Cow;

use serde::Serialize;

#[derive(Serialize)]
#[serde(untagged)]
pub(super) enum Cell<'a> {
    Text(Cow<'a, str>),
    Number(f32),
}
