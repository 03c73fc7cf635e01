//! Counts the values in new data that a model did not see in training, for warnings.

use std::collections::BTreeMap;

use crate::error::quoted;

/// For each place (such as a column) and finding, the number of affected rows and the first affected value.
#[derive(Debug, Default)]
pub(crate) struct Tally(BTreeMap<(String, &'static str), (usize, Option<String>)>);

impl Tally {
    /// Counts `rows` more rows. In the warning, `finding` follows the count, as in "3 with no value".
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
