//! Detects a text table's layout from the top of its file: the delimiter, the number of columns, the header and any
//! title.

use foldhash::HashSet;

use super::{
    Expected,
    header::Header,
    options::Dialect,
    plain_name,
    records::Comments,
    top::{AtLine, Top},
};
use crate::file::is_number;

pub struct Layout {
    pub delimiter: u8,
    pub comments: Comments,
    pub width: usize,
    pub header: Header,
    /// Whether the last column takes all further cells, as one list.
    pub has_tail: bool,
    /// The comments above the first row.
    pub preamble: Vec<String>,
}

impl Layout {
    pub fn detect(text: &str, dialect: &Dialect, expected: &Expected) -> Result<Self, AtLine> {
        let read = |comments| Top::best(text, dialect.delimiter.map(|own| own as u8), comments, expected);
        let mut top = read(if dialect.has_comments == Some(false) { Comments::None } else { Comments::All })?;
        if dialect.has_comments.is_none() && !top.numeric[0] {
            top = read(Comments::Spaced)?;
        }
        if lacks_name_of_row_names(&top, expected) {
            top.rows[0].cells.insert(0, String::new());
        }
        let header = top.find_header(text, dialect.has_header, expected)?;
        let (mut width, mut has_tail) = (top.width, false);
        if let Some(names) = &header.names {
            let named = names.iter().rposition(|name| !name.is_empty()).map_or(0, |last| last + 1);
            width = named.max(top.width.min(names.len()));
            // JODIE's files end in `comma_separated_list_of_features`.
            has_tail = width < top.width && names.last().is_some_and(|last| plain_name(last).ends_with("features"));
        }
        Ok(Self {
            delimiter: top.delimiter,
            comments: top.comments,
            width: width.max(expected.least_columns()),
            header,
            has_tail,
            preamble: top.rows.first().map_or_else(Vec::new, |row| row.comments.clone()),
        })
    }
}

/// Whether the header lacks a cell for the row names. R's `write.table` starts each row with a name, by default the
/// row's number in quotes, but writes no header cell above these names.
fn lacks_name_of_row_names(top: &Top, expected: &Expected) -> bool {
    let Some((first, below)) = top.rows.split_first() else {
        return false;
    };
    let names = || below.iter().map(|row| &row.cells[0]);
    let is_counted = names().zip(1..).all(|(name, number)| *name == number.to_string());
    let is_quoted = top.rows.iter().all(|row| row.is_quoted);
    first.cells.len() > 1
        && first.cells.len() + 1 == top.width
        && !first.cells.iter().any(|cell| is_number(cell))
        && HashSet::from_iter(names()).len() == below.len()
        && (is_quoted || (is_counted && expected.is_named_by(&first.cells)))
}
