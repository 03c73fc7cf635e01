//! The rows of a text file of any size.

use super::{Comments, Records};
use crate::{
    DataError,
    error::ensure,
    file::{Input, blame_line},
};

const MAX_ROW_BYTES: usize = 64 << 20;

/// A text file that is read in chunks of `part_bytes`.
pub(super) struct Lines {
    pub input: Input,
    pub part_bytes: usize,
    pub delimiter: u8,
    pub comments: Comments,
}

impl Lines {
    /// Calls `visit` on each row until it returns false. The call at the end of the file has no cells, but may have
    /// skipped comments.
    pub fn scan(&self, mut visit: impl FnMut(&mut Records) -> Result<bool, DataError>) -> Result<(), DataError> {
        let (path, mut text) = (&self.input.path, self.input.text_parts()?);
        while !text.is_whole {
            // Doubling the buffer keeps a row that is longer than a chunk from being parsed over and over.
            text.read(self.part_bytes.max(text.pending.len()))?;
            if self.delimiter == b' ' && text.pending.contains('\t') {
                text.pending = text.pending.replace('\t', " ");
            }
            let mut records = Records::new(&text.pending, self.delimiter, self.comments).after(text.lines_before);
            let mut rest = records.rest();
            loop {
                let advanced = records.advance();
                // A row that reaches the end of the chunk may continue in the next one.
                if !text.is_whole && records.rest().0 == 0 {
                    break;
                }
                let has_row = advanced.map_err(|cause| blame_line(path, records.line)(cause))?;
                if !visit(&mut records)? || !has_row {
                    return Ok(());
                }
                rest = records.rest();
            }
            text.pending.drain(..text.pending.len() - rest.0);
            text.lines_before = rest.1;
            ensure!(
                text.pending.len() <= MAX_ROW_BYTES,
                blame_line(path, text.lines_before + 1),
                "a quote is opened and not closed, or a row is over {MAX_ROW_BYTES} bytes"
            );
        }
        Ok(())
    }
}
