//! What a reader expects of a table, which helps to detect the table's layout.

/// What a reader expects of a table before opening it.
pub struct Expected<'a> {
    pub is_of_edges: bool,
    /// Whether the table is known to have a header, unless the user states that it has none.
    pub has_header: bool,
    /// Whether a row names the columns that the reader looks for. It takes the row's cells twice: as [`plain_name`]s,
    /// and unchanged.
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

/// Returns a column's "plain name": its name in lower case, with only the letters and digits.
pub fn plain_name(name: &str) -> String {
    name.chars()
        .filter(|letter| letter.is_alphanumeric())
        .flat_map(char::to_lowercase)
        .collect()
}
