//! What a reader knows of its table before it is opened.

/// What a reader knows of its table beforehand.
pub struct Expected<'a> {
    pub is_of_edges: bool,
    /// Whether these cells, as [`plain_name`]s and as they stand, name the columns that it looks for.
    pub is_header: &'a dyn Fn(&[String], &[String]) -> bool,
    /// Whether text is known to be a node's id.
    pub is_id: &'a dyn Fn(&str) -> bool,
}

impl Expected<'_> {
    pub fn least_columns(&self) -> usize {
        1 + usize::from(self.is_of_edges)
    }

    pub fn is_named_by(&self, cells: &[String]) -> bool {
        (self.is_header)(&Vec::from_iter(cells.iter().map(|cell| plain_name(cell))), cells)
    }
}

/// A column's name in lower case, with only its letters and digits.
pub fn plain_name(name: &str) -> String {
    name.chars()
        .filter(|letter| letter.is_alphanumeric())
        .flat_map(char::to_lowercase)
        .collect()
}
