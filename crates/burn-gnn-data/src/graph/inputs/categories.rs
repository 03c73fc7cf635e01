//! Matches the categories in new data to those seen in training.

use std::cell::OnceCell;

use foldhash::HashMap;

use crate::{
    Names,
    error::quoted,
    file::{is_missing, parse_time},
};

/// The category names seen in training.
pub(crate) struct Vocabulary<'a> {
    names: &'a Names,
    /// For each number or date, the indices of the first and the last name that parse to it.
    by_value: OnceCell<HashMap<u64, [usize; 2]>>,
}

impl<'a> Vocabulary<'a> {
    pub fn new(names: &'a Names) -> Self {
        Self { names, by_value: OnceCell::new() }
    }

    /// The index of a category. Names are compared exactly, except that true and false match in any letter case,
    /// because a reader takes their spelling from a file's first row. A word such as `NA` is a category if training had
    /// it, and a missing value otherwise.
    pub fn find(&self, name: &str) -> Option<usize> {
        let is_truth = ["true", "false"].map(|word| name.eq_ignore_ascii_case(word));
        let respelled = || (self.names.iter()).position(|own| own.eq_ignore_ascii_case(name));
        (self.names.position(name))
            .or_else(|| is_truth.contains(&true).then(respelled)?)
            .or_else(|| self.names.position("").filter(|_| is_missing(name)))
    }

    /// Looks up a category by numeric value, for a column that was text in training but holds only numbers or dates in
    /// the new data.
    pub fn find_number(&self, value: f64) -> Result<Option<usize>, String> {
        if value.is_nan() {
            return Ok(self.find(""));
        }
        let by_value = self.by_value.get_or_init(|| {
            let mut found = HashMap::<u64, [usize; 2]>::default();
            for (at, name) in self.names.iter().enumerate() {
                if let Some(value) = parse_number(name) {
                    found.entry(bits(value)).or_insert([at; 2])[1] = at;
                }
            }
            found
        });
        match by_value.get(&bits(value)) {
            Some(&[first, last]) if first != last => {
                let [first, last] = [first, last].map(|at| quoted(self.names.get(at).unwrap_or("")));
                Err(format!(
                    "was read as numbers, and {value} may be the category {first} or {last}; read it with \
                     `with_categories` (or `--categories`)"
                ))
            }
            found => Ok(found.map(|&[first, _]| first)),
        }
    }
}

/// A number, or an ISO 8601 date as seconds since 1970.
pub(super) fn parse_number(text: &str) -> Option<f64> {
    let text = text.trim();
    text.parse().ok().or_else(|| parse_time(text))
}

/// Adding zero merges -0 with 0.
fn bits(value: f64) -> u64 {
    (value + 0.0).to_bits()
}
