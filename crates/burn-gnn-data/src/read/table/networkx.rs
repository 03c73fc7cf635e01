//! NetworkX's edge lists, in which a Python dictionary follows the endpoints: `0 1 {'weight': 4}`.

use std::borrow::Cow;

use indexmap::IndexSet;
use py_literal::Value;

use super::{Records, Rows, Source, Visit, lines::Lines};
use crate::{
    DataError,
    error::{ensure, quoted},
    file::blame_line,
};

/// Returns the delimiter before the dictionary, if the first row ends in a dictionary.
pub(super) fn delimiter(head: &str) -> Option<u8> {
    let first = head.lines().map(str::trim).find(|line| !line.is_empty() && !line.starts_with('#'))?;
    let (ends, dictionary) = first.strip_suffix('}')?.split_once('{')?;
    let delimiter = ends.bytes().last().filter(|last| b" ,;\t".contains(last))?;
    let has_two_ends = Records::split(&ends[..ends.len() - 1], delimiter).len() == 2;
    (has_two_ends && (dictionary.is_empty() || dictionary.starts_with('\''))).then_some(delimiter)
}

pub(super) fn open(lines: Lines) -> Result<Source, DataError> {
    let mut keys = IndexSet::new();
    lines.scan(|records| {
        keys.extend(attributes(&lines, records)?.into_iter().map(|(key, _)| key));
        Ok(true)
    })?;
    let header = Vec::from_iter(["source", "target"].map(String::from).into_iter().chain(keys.clone()));
    let description = "a NetworkX edge list, with a column for each attribute".into();
    Ok(Source::named(Dictionaries { lines, keys }, header, description))
}

struct Dictionaries {
    lines: Lines,
    keys: IndexSet<String>,
}

impl Rows for Dictionaries {
    fn scan(&self, visit: Visit) -> Result<(), DataError> {
        self.lines.scan(|records| {
            let Some(ends) = records.cells.get(..2) else {
                return Ok(true);
            };
            // NetworkX counts an edge without a weight as 1.
            let absent = self.keys.iter().map(|key| Cow::from(if key == "weight" { "1" } else { "" }));
            let mut cells = Vec::from_iter(ends.iter().cloned().chain(absent));
            for (key, value) in attributes(&self.lines, records)? {
                cells[2 + self.keys.get_index_of(&key).unwrap_or_default()] = value.into();
            }
            visit(records.line, &cells)
        })
    }
}

fn attributes(lines: &Lines, records: &Records) -> Result<Vec<(String, String)>, DataError> {
    if records.cells.is_empty() {
        return Ok(Vec::new());
    }
    let line = records.start.split(['\r', '\n']).next().unwrap_or_default().trim();
    let dictionary = line.find('{').map_or("", |start| &line[start..]);
    // The parser's time doubles with each level of brackets.
    let is_flat = dictionary.matches(['{', '[', '(']).count() <= 4;
    let parsed = is_flat.then(|| dictionary.parse::<Value>().ok()).flatten();
    let entries = parsed.as_ref().and_then(Value::as_dict);
    ensure!(
        entries.is_some() && records.cells.get(2).is_some_and(|third| third.starts_with('{')),
        blame_line(&lines.input.path, records.line),
        "expected two nodes and a dictionary of plain values, found {}",
        quoted(line)
    );
    let text = |value: &Value| match value {
        Value::String(text) => text.clone(),
        Value::None => String::new(),
        other => other.to_string(),
    };
    Ok(entries.into_iter().flatten().map(|(key, value)| (text(key), text(value))).collect())
}
