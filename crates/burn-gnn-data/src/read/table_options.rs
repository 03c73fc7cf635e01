/// The builder methods that every kind of table has, on a type with the field `options`.
macro_rules! table_options {
    () => {
        /// States whether there is a header, for a file that leaves it open.
        #[must_use]
        pub fn with_header(mut self, has_header: bool) -> Self {
            self.options.has_header = Some(has_header);
            self
        }

        /// States the delimiter. A space stands for any run of spaces and tabs.
        #[must_use]
        pub fn with_delimiter(mut self, delimiter: char) -> Self {
            self.options.delimiter = Some(delimiter);
            self
        }

        /// States the decimal mark, for numbers such as `1,234`.
        #[must_use]
        pub fn with_decimal_mark(mut self, mark: $crate::DecimalMark) -> Self {
            self.options.decimal_mark = Some(mark);
            self
        }

        /// Reads a column as [`Role::Weights`](crate::Role::Weights).
        #[must_use]
        pub fn with_weights(mut self, column: impl Into<String>) -> Self {
            self.options
                .roles
                .push(($crate::Role::Weights, column.into()));
            self
        }

        /// Reads a column as [`Role::Times`](crate::Role::Times): numbers, or ISO 8601 times as seconds since 1970.
        #[must_use]
        pub fn with_times(mut self, column: impl Into<String>) -> Self {
            self.options
                .roles
                .push(($crate::Role::Times, column.into()));
            self
        }

        /// Reads these columns as categories, even if they look like numbers or dates.
        #[must_use]
        pub fn with_categories(mut self, columns: impl IntoIterator<Item: Into<String>>) -> Self {
            self.options
                .categories
                .extend(columns.into_iter().map(Into::into));
            self
        }

        /// Leaves these columns unread.
        #[must_use]
        pub fn without(mut self, columns: impl IntoIterator<Item: Into<String>>) -> Self {
            self.options
                .left_out
                .extend(columns.into_iter().map(Into::into));
            self
        }
    };
}
pub(super) use table_options;
