//! What a user can state about a table.

use super::plain_name;
use crate::{DecimalMark, Role};

/// Whatever is not stated is detected.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct TableOptions {
    pub dialect: Dialect,
    /// Columns with a role.
    pub roles: Vec<(Role, String)>,
    pub categories: Vec<String>,
    pub left_out: Vec<String>,
}

/// How a table is written, which is usually the same for all of a folder.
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

    /// Whether a cell is missing, if it is empty or the user has said what is.
    pub fn is_missing(&self, cell: &str) -> Option<bool> {
        let stated = || Some(self.dialect.missing.as_ref()?.iter().any(|word| word == cell));
        cell.is_empty().then_some(true).or_else(stated)
    }
}

/// The builder methods that every kind of table has, on a type with the field `options`.
macro_rules! table_options {
    () => {
        /// States whether there is a header, for a file that leaves it open.
        #[must_use]
        pub fn with_header(mut self, has_header: bool) -> Self {
            self.options.dialect.has_header = Some(has_header);
            self
        }

        /// States whether lines that start with `#`, `%` or `// ` are comments, or rows.
        #[must_use]
        pub fn with_comments(mut self, has_comments: bool) -> Self {
            self.options.dialect.has_comments = Some(has_comments);
            self
        }

        /// States what means missing, beside an empty cell, in place of `NA`, `null` and the like.
        /// A row of an edge list with a missing end is then no edge.
        #[must_use]
        pub fn with_missing(mut self, words: impl IntoIterator<Item: Into<String>>) -> Self {
            self.options.dialect.missing = Some(words.into_iter().map(Into::into).collect());
            self
        }

        /// States the delimiter. A space stands for any run of spaces and tabs.
        #[must_use]
        pub fn with_delimiter(mut self, delimiter: char) -> Self {
            self.options.dialect.delimiter = Some(delimiter);
            self
        }

        /// States the decimal mark, for numbers such as `1,234`.
        #[must_use]
        pub fn with_decimal_mark(mut self, mark: $crate::DecimalMark) -> Self {
            self.options.dialect.decimal_mark = Some(mark);
            self
        }

        /// Reads a column as [`Role::Weights`](crate::Role::Weights).
        #[must_use]
        pub fn with_weights(mut self, column: impl Into<String>) -> Self {
            self.options.roles.push(($crate::Role::Weights, column.into()));
            self
        }

        /// Reads a column as [`Role::Times`](crate::Role::Times): numbers, or ISO 8601 times as seconds since 1970.
        #[must_use]
        pub fn with_times(mut self, column: impl Into<String>) -> Self {
            self.options.roles.push(($crate::Role::Times, column.into()));
            self
        }

        /// Reads these columns as categories, even if they look like numbers or dates. A column of ids is
        /// then taken exactly as it is written.
        #[must_use]
        pub fn with_categories(mut self, columns: impl IntoIterator<Item: Into<String>>) -> Self {
            self.options.categories.extend(columns.into_iter().map(Into::into));
            self
        }

        /// Leaves these columns unread.
        #[must_use]
        pub fn without(mut self, columns: impl IntoIterator<Item: Into<String>>) -> Self {
            self.options.left_out.extend(columns.into_iter().map(Into::into));
            self
        }
    };
}
pub(crate) use table_options;
