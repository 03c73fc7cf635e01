//! Counts of what a model meets in new data and never met in training.

use std::collections::BTreeMap;

use crate::error::quoted;

/// For each place and finding, how many rows have it, and the first one's value.
#[derive(Debug, Default)]
pub(crate) struct Tally(BTreeMap<(String, &'static str), (usize, Option<String>)>);

impl Tally {
    /// `finding` goes on from a count, as in "3 with no value".
    pub fn add(&mut self, place: &str, finding: &'static str, rows: usize, example: Option<&str>) {
        if rows > 0 {
            let entry = self.0.entry((place.into(), finding));
            entry.or_insert_with(|| (0, example.map(quoted))).0 += rows;
        }
    }

    pub fn into_warnings(self) -> Vec<String> {
        let warning = |((place, finding), (rows, example)): (_, (usize, Option<String>))| {
            let example = example.map_or(String::new(), |value| format!(", such as {value},"));
            format!("{place}: {rows}{example} {finding}")
        };
        self.0.into_iter().map(warning).collect()
    }
}
