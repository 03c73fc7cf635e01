//! JSON objects from a node's id to a list of numbers.

use std::{fmt, path::Path};

use serde::de::{Deserialize, Deserializer, MapAccess, Visitor};
use serde_json::Number;

use super::{
    file::{blame, blame_line},
    interner::Interner,
    node_file::{Listed, NodeRows},
};
use crate::{
    DataError, Field, Fields, Role,
    error::{ensure, quoted},
    limits::MAX_CODES,
};

/// Not a map, which would drop all but one of a repeated key.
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
    path: &Path,
    text: &str,
    interner: &mut Interner,
) -> Result<NodeRows, DataError> {
    let Entries(entries) = serde_json::from_str(text).map_err(|error| {
        blame_line(path, error.line())(format!("expected lists of numbers by node id: {error}"))
    })?;
    let nodes = Listed::default().number(
        path,
        entries.iter().map(|(id, _)| id.trim()),
        |_| None,
        interner,
    )?;
    let values = || entries.iter().flat_map(|(_, list)| list);
    let (role, field) = if values().any(Number::is_f64) {
        let width = entries[0].1.len();
        for (id, list) in &entries {
            ensure!(
                list.len() == width,
                blame(path),
                "node {} has {} features, but the first has {width}",
                quoted(id),
                list.len()
            );
        }
        (
            Role::Features,
            Field::floats(
                width,
                values()
                    .map(|value| value.as_f64().unwrap_or(f64::NAN) as f32)
                    .collect(),
            ),
        )
    } else {
        let code = |value: &Number| {
            value
                .as_u64()
                .filter(|&code| code < MAX_CODES as u64)
                .map(|code| code as u32)
        };
        for (id, list) in &entries {
            if let Some(wrong) = list.iter().find(|value| code(value).is_none()) {
                return Err(blame(path)(format!(
                    "node {} has the feature id {wrong}, but they must be in 0..{MAX_CODES}",
                    quoted(id)
                )));
            }
        }
        let size = values()
            .filter_map(code)
            .max()
            .map_or(0, |last| last as usize + 1);
        (
            Role::Codes,
            Field::lists(
                size,
                entries.iter().map(|(_, list)| list.iter().filter_map(code)),
            ),
        )
    };
    let mut fields = Fields::new(nodes.len());
    field
        .and_then(|field| fields.insert(role, field))
        .map_err(|error| error.within(path))?;
    Ok(NodeRows { nodes, fields })
}
