//! The settings that a user can give for a table.

use super::plain_name;
use crate::{DecimalMark, Role};

/// A table's settings. Any that the user has not set are detected.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct TableOptions {
    pub dialect: Dialect,
    /// Columns with a role.
    pub roles: Vec<(Role, String)>,
    pub categories: Vec<String>,
    pub left_out: Vec<String>,
    /// Whether a schema gives the kinds of the columns, in place of methods and flags.
    pub has_schema: bool,
    /// Whether a row may end early, in which case its other cells are missing values.
    pub has_short_rows: bool,
}

/// A table's text format, which is usually the same for all tables in a folder.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Dialect {
    pub has_header: Option<bool>,
    pub has_comments: Option<bool>,
    pub delimiter: Option<char>,
    pub decimal_mark: Option<DecimalMark>,
    pub missing: Option<Vec<String>>,
}

impl TableOptions {
    /// The plain names of the columns that these options and `others` mention, by which a header is recognised.
    pub fn named_columns<'a>(&'a self, others: impl IntoIterator<Item = &'a String>) -> foldhash::HashSet<String> {
        let roles = self.roles.iter().map(|(_, name)| name);
        let names = roles.chain(&self.categories).chain(&self.left_out).chain(others);
        names.filter(|name| name.parse::<usize>().is_err()).map(|name| plain_name(name)).collect()
    }

    /// Whether a cell is a missing value. Returns `None` if the cell is not empty and the user has not set the missing
    /// values.
    pub fn is_missing(&self, cell: &str) -> Option<bool> {
        let stated = || Some(self.dialect.missing.as_ref()?.iter().any(|word| word == cell));
        cell.is_empty().then_some(true).or_else(stated)
    }
}

/// Defines the builder methods for a table's text format. The type must have a field `options`.
macro_rules! dialect_options {
    () => {
        /// Sets whether the table has a header row. By default this is detected, and an ambiguous first row is an
        /// error.
        #[must_use]
        pub fn with_header(mut self, has_header: bool) -> Self {
            self.options.dialect.has_header = Some(has_header);
            self
        }

        /// Sets whether lines that start with `#`, `%` or `// ` are comments. If not, they are read as rows.
        #[must_use]
        pub fn with_comments(mut self, has_comments: bool) -> Self {
            self.options.dialect.has_comments = Some(has_comments);
            self
        }

        /// Sets the words that mean a missing value, in place of the defaults such as `NA` and `null`. An empty cell is
        /// always missing. With this setting, a row of an edge list that has a missing endpoint is skipped.
        #[must_use]
        pub fn with_missing(mut self, words: impl IntoIterator<Item: Into<String>>) -> Self {
            self.options.dialect.missing = Some(words.into_iter().map(Into::into).collect());
            self
        }

        /// Sets the delimiter between cells, which by default is detected. A space stands for any run of spaces and
        /// tabs.
        #[must_use]
        pub fn with_delimiter(mut self, delimiter: char) -> Self {
            self.options.dialect.delimiter = Some(delimiter);
            self
        }

        /// Sets the decimal mark, for files in which numbers such as `1,234` are ambiguous.
        #[must_use]
        pub fn with_decimal_mark(mut self, mark: $crate::DecimalMark) -> Self {
            self.options.dialect.decimal_mark = Some(mark);
            self
        }
    };
}
pub(crate) use dialect_options;

/// Defines the builder methods that `EdgeFile` and `NodeFile` share. The type must have a field `options`.
macro_rules! table_options {
    () => {
        $crate::read::dialect_options!();

        /// Reads a column as the weights of the edges or nodes, with the role [`Role::Weights`](crate::Role::Weights).
        #[must_use]
        pub fn with_weights(mut self, column: impl Into<String>) -> Self {
            self.options.roles.push(($crate::Role::Weights, column.into()));
            self
        }

        /// Reads a column as timestamps, with the role [`Role::Times`](crate::Role::Times). It may hold numbers, or ISO
        /// 8601 dates and times, which are converted to seconds since 1970.
        #[must_use]
        pub fn with_times(mut self, column: impl Into<String>) -> Self {
            self.options.roles.push(($crate::Role::Times, column.into()));
            self
        }

        /// Reads these columns as categorical, even if they look like numbers or dates. If you name an id column, its
        /// ids are taken exactly as they are written.
        #[must_use]
        pub fn with_categories(mut self, columns: impl IntoIterator<Item: Into<String>>) -> Self {
            self.options.categories.extend(columns.into_iter().map(Into::into));
            self
        }

        /// Skips these columns.
        #[must_use]
        pub fn without(mut self, columns: impl IntoIterator<Item: Into<String>>) -> Self {
            self.options.left_out.extend(columns.into_iter().map(Into::into));
            self
        }
    };
}
pub(crate) use table_options;
