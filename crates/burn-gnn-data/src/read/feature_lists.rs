//! JSON objects from a node's id to a list of numbers.

use std::fmt;

use foldhash::HashSet;
use serde::de::{Deserialize, Deserializer, MapAccess, Visitor};
use serde_json::Number;

use super::{
    Notes,
    ids::Interner,
    rows::{Listed, NodeRows},
};
use crate::{
    DataError, Field, Fields, Role,
    error::{ensure, quoted, setting},
    file::{Input, blame_line},
    limits::MAX_CODES,
};

/// The entries of the JSON object. A map would hide a repeated key by keeping only one of its entries.
struct Entries(Vec<(String, Vec<Number>)>);

impl<'de> Deserialize<'de> for Entries {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_map(Entries(Vec::new()))
    }
}

impl<'de> Visitor<'de> for Entries {
    type Value = Self;

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("an object from node ids to lists of numbers")
    }

    fn visit_map<A: MapAccess<'de>>(mut self, mut map: A) -> Result<Self, A::Error> {
        while let Some(entry) = map.next_entry()? {
            self.0.push(entry);
        }
        Ok(self)
    }
}

pub(super) fn rows(
    input: &Input,
    stated: Option<&Role>,
    interner: &mut Interner,
    notes: &Notes,
) -> Result<NodeRows, DataError> {
    let entries: Entries = serde_json::from_str(&input.text()?).map_err(|error| {
        blame_line(&input.path, error.line())(format!("expected lists of numbers by node id: {error}"))
    })?;
    let mut listed = Listed::default();
    for (id, _) in &entries.0 {
        listed.add(id.trim(), 0, interner).map_err(DataError::Invalid)?;
    }
    let role = stated.cloned().map_or_else(|| entries.role(), Ok)?;
    let (field, what) = match role {
        Role::Codes => (entries.codes()?, "bags of category indices"),
        _ => (entries.vectors()?, "vectors of features"),
    };
    notes.add(&input.path, format!("{what}, by id"));
    let mut fields = Fields::new(listed.nodes.len());
    fields.insert(role, field)?;
    Ok(NodeRows { nodes: listed.nodes, fields })
}

impl Entries {
    fn values(&self) -> impl Iterator<Item = &Number> {
        self.0.iter().flat_map(|(_, list)| list)
    }

    fn width(&self) -> usize {
        self.0.first().map_or(0, |(_, list)| list.len())
    }

    fn role(&self) -> Result<Role, DataError> {
        let (width, lists) = (self.width(), || self.0.iter().map(|(_, list)| list));
        let has_one_length = width > 0 && lists().all(|list| list.len() == width);
        let has_repeats = lists().any(|list| HashSet::from_iter(list).len() < list.len());
        let are_flags = self.values().all(|value| value.as_u64().is_some_and(|value| value < 2));
        let has_negatives = self.values().any(|value| !value.is_u64());
        if self.values().any(Number::is_f64) || (has_one_length && (are_flags || has_repeats || has_negatives)) {
            return Ok(Role::Features);
        }
        ensure!(
            !has_one_length || width == 1,
            DataError::Invalid,
            "each node has {width} integers, which may be a vector of features, or a bag of category indices \
             (codes); say which with {}",
            setting("with_lists", "--lists features|codes")
        );
        Ok(Role::Codes)
    }

    fn vectors(&self) -> Result<Field, DataError> {
        let width = self.width();
        for (id, list) in &self.0 {
            let (id, own) = (quoted(id), list.len());
            ensure!(own == width, DataError::Invalid, "node {id} has {own} features, but the first has {width}");
        }
        Field::floats(width, self.values().map(|value| value.as_f64().unwrap_or(f64::NAN) as f32).collect())
    }

    fn codes(&self) -> Result<Field, DataError> {
        let code = |value: &Number| value.as_u64().filter(|&code| code < MAX_CODES as u64).map(|code| code as u32);
        for (id, list) in &self.0 {
            if let Some(wrong) = list.iter().find(|value| code(value).is_none()) {
                let id = quoted(id);
                return Err(DataError::Invalid(format!(
                    "node {id} has the feature id {wrong}, but they must be in 0..{MAX_CODES}"
                )));
            }
        }
        let size = self.values().filter_map(code).max().map_or(0, |last| last as usize + 1);
        Field::lists(size, self.0.iter().map(|(_, list)| list.iter().filter_map(code)))
    }
}
