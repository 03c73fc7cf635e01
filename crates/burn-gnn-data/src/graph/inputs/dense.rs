//! Encodes categorical features as floats, for a model that takes all its inputs in one tensor.
//!
//! A small vocabulary is one-hot encoded. For a large one that would take rows × categories floats, so it gets a Bloom
//! embedding (Serrà and Karatzoglou, 2017): each category is hashed to a few of a fixed number of columns.

use crate::{Field, graph::UNKNOWN, hash::mix};

/// The maximum number of features for one categorical column.
const MOST_FOR_CATEGORIES: usize = 256;
/// The maximum number of features for lists. A bag of words fills far more columns than a single category does.
const MOST_FOR_LISTS: usize = 8192;
/// The number of hashes per category, and the magnitude that each adds. Saved weights depend on both, and on `mix`.
const MARKS: u64 = 4;
const MARK: f32 = 0.5;

impl Field {
    /// The width of [`to_inputs`](Self::to_inputs).
    pub(crate) fn input_width(&self) -> usize {
        match self.code_sizes() {
            [] => self.width(),
            sizes => sizes.iter().map(|&size| size.min(self.most())).sum(),
        }
    }

    /// Encodes the rows as floats, with a bounded number of columns for each vocabulary.
    #[doc(hidden)]
    pub fn to_inputs(&self) -> Self {
        let (width, most) = (self.input_width(), self.most());
        if width == self.width() {
            return self.clone();
        }
        let mut values = vec![0.0; self.rows() * width];
        for (at, mut row) in values.chunks_exact_mut(width).enumerate() {
            let Some(codes) = self.as_codes() else {
                self.row_codes(at).for_each(|code| mark(row, code));
                continue;
            };
            let sizes = self.code_sizes();
            for (&code, &size) in codes[at * sizes.len()..].iter().zip(sizes) {
                let (own, rest) = row.split_at_mut(size.min(most));
                match code {
                    UNKNOWN => {}
                    _ if size <= most => own[code as usize] = 1.0,
                    _ => mark(own, code),
                }
                row = rest;
            }
        }
        Self::floats(width, values).expect("they are whole rows")
    }

    fn most(&self) -> usize {
        match self.as_codes() {
            Some(_) => MOST_FOR_CATEGORIES,
            None => MOST_FOR_LISTS,
        }
    }
}

fn mark(columns: &mut [f32], code: u32) {
    for number in 0..MARKS {
        let hash = mix(mix(0, number), code.into());
        let sign = if hash >> 63 == 0 { 1.0 } else { -1.0 };
        columns[(hash % columns.len() as u64) as usize] += sign * MARK;
    }
}
