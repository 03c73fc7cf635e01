use std::{collections::BTreeMap, fmt, sync::Arc};

use burn_gnn_graph::{Nodes, Shared, Topology};

use super::{StoredFeatures, pick_rows};
use crate::{DataError, Names};

/// The index of a category that training did not see. It is outside every vocabulary, so its embedding is zero.
pub(crate) const UNKNOWN: u32 = u32::MAX;

/// An array with one row for each node, edge, link or graph, like an attribute of PyG's `Data`. It is cheap to clone.
///
/// There are four kinds of field. Categorical features are stored as integer category indices, which the API calls
/// codes. A vocabulary is the set of categories that a column can hold.
///
/// | Kind | Each row holds | Typical use |
/// |---|---|---|
/// | [`floats`](Self::floats) | `width` values of `f32` | Features and weights |
/// | [`numbers`](Self::numbers) | One `f64` | Times, and a table's numeric columns |
/// | [`codes`](Self::codes) | One category index per column, each with its own vocabulary | Atom types, categories |
/// | [`lists`](Self::lists) | Any number of category indices from one vocabulary | Words, tags |
#[derive(Clone)]
pub struct Field(Storage);

#[derive(Clone, PartialEq)]
pub(crate) enum Storage {
    Floats { width: usize, values: Shared<f32> },
    Stored { width: usize, values: StoredFeatures },
    Numbers(Shared<f64>),
    Codes { sizes: Arc<[usize]>, names: Option<Names>, codes: Shared<u32> },
    Lists { size: [usize; 1], offsets: Shared<u64>, codes: Shared<u32> },
}
use Storage::{Codes, Floats, Lists, Numbers, Stored};

impl Field {
    /// Creates a field with `width` floats per row, from values in row-major order.
    pub fn floats(width: usize, values: Vec<f32>) -> Result<Self, DataError> {
        Self::checked(Floats { width, values: values.into() })
    }

    /// Creates a field with one `f64` per row. NaN marks a missing value.
    pub fn numbers(values: Vec<f64>) -> Self {
        Self(Numbers(values.into()))
    }

    /// Creates categorical features from category indices in row-major order. Column `i` has indices in `0..sizes[i]`.
    pub fn codes(sizes: impl IntoIterator<Item = usize>, codes: Vec<u32>) -> Result<Self, DataError> {
        super::check::known(&codes)?;
        Self::checked(Codes { sizes: sizes.into_iter().collect(), names: None, codes: codes.into() })
    }

    /// Creates one categorical column from text. The categories are indexed in sorted order, so their indices do not
    /// depend on the order of the rows.
    pub fn categories<'a>(values: impl IntoIterator<Item = &'a str>) -> Result<Self, DataError> {
        let mut seen = BTreeMap::new();
        let number = |value| {
            let next = seen.len() as u32;
            *seen.entry(value).or_insert(next)
        };
        let mut codes: Vec<u32> = values.into_iter().map(number).collect();
        let mut sorted = vec![0; seen.len()];
        seen.values().zip(0..).for_each(|(&first, rank)| sorted[first as usize] = rank);
        codes.iter_mut().for_each(|code| *code = sorted[*code as usize]);
        Self::named_codes(Names::new(seen.into_keys())?, codes)
    }

    /// Creates one categorical column with named categories. Each value of `codes` is an index into `names`.
    pub fn named_codes(names: Names, codes: Vec<u32>) -> Result<Self, DataError> {
        super::check::known(&codes)?;
        Self::checked(Codes { sizes: [names.len()].into(), names: Some(names), codes: codes.into() })
    }

    /// Creates a field with a list of category indices in `0..size` for each row, such as a bag of words. An index that
    /// is repeated in a list counts once for each occurrence.
    pub fn lists(size: usize, rows: impl IntoIterator<Item: IntoIterator<Item = u32>>) -> Result<Self, DataError> {
        let (mut offsets, mut codes) = (vec![0], Vec::new());
        for list in rows {
            codes.extend(list);
            offsets.push(codes.len() as u64);
        }
        Self::checked(Lists { size: [size], offsets: offsets.into(), codes: codes.into() })
    }

    pub(crate) fn checked(storage: Storage) -> Result<Self, DataError> {
        super::check::storage(&storage)?;
        Ok(Self(storage))
    }

    pub(crate) fn storage(&self) -> &Storage {
        &self.0
    }

    /// The number of rows.
    pub fn rows(&self) -> usize {
        match &self.0 {
            Floats { width, values } => values.len() / width,
            Stored { width, values } => values.len() / width,
            Numbers(values) => values.len(),
            Codes { sizes, codes, .. } => codes.len() / sizes.len(),
            Lists { offsets, .. } => offsets.len() - 1,
        }
    }

    /// The number of columns that [`to_floats`](Self::to_floats) returns. For categorical features, this is the total
    /// size of the vocabularies.
    pub fn width(&self) -> usize {
        match &self.0 {
            Floats { width, .. } | Stored { width, .. } => *width,
            Numbers(_) => 1,
            Codes { .. } | Lists { .. } => self.code_sizes().iter().sum(),
        }
    }

    /// The values in row-major order, if this is a field of [`floats`](Self::floats).
    ///
    /// Returns `None` for features that a store keeps in half precision, or that are computed from a store's columns on
    /// demand.
    pub fn as_floats(&self) -> Option<&[f32]> {
        match &self.0 {
            Floats { values, .. } | Stored { values: StoredFeatures::F32(values), .. } => Some(values),
            _ => None,
        }
    }

    /// The values, if this is a field of [`numbers`](Self::numbers).
    pub fn as_numbers(&self) -> Option<&[f64]> {
        if let Numbers(values) = &self.0 { Some(values) } else { None }
    }

    /// The category indices in row-major order, if this is a field of [`codes`](Self::codes).
    ///
    /// In a model's inputs, `u32::MAX` marks a category that training did not see.
    pub fn as_codes(&self) -> Option<&[u32]> {
        if let Codes { codes, .. } = &self.0 { Some(codes) } else { None }
    }

    /// The number of categories in each vocabulary. The slice is empty for a field of floats or numbers.
    pub fn code_sizes(&self) -> &[usize] {
        match &self.0 {
            Codes { sizes, .. } => sizes,
            Lists { size, .. } => size,
            _ => &[],
        }
    }

    /// The names of the categories, if this is a categorical column with named categories.
    pub fn names(&self) -> Option<&Names> {
        if let Codes { names, .. } = &self.0 { names.as_ref() } else { None }
    }

    /// The category indices of one row, as indices into the concatenation of all vocabularies.
    ///
    /// Unknown categories are skipped. A field of floats or numbers yields nothing.
    pub fn row_codes(&self, row: usize) -> impl Iterator<Item = u32> {
        let (codes, sizes): (&[u32], &[usize]) = match &self.0 {
            Codes { sizes, codes, .. } => (&codes[row * sizes.len()..][..sizes.len()], sizes),
            Lists { offsets, codes, .. } => (&codes[offsets[row] as usize..offsets[row + 1] as usize], &[]),
            _ => (&[], &[]),
        };
        let mut first = 0;
        codes.iter().enumerate().filter_map(move |(column, &code)| {
            let numbered = (code != UNKNOWN).then(|| first + code);
            first += sizes.get(column).map_or(0, |&size| size as u32);
            numbered
        })
    }

    /// The rows as floats, in row-major order. Categorical features become one-hot or multi-hot counts.
    ///
    /// For a field in a store, this reads the whole field into memory.
    pub fn to_floats(&self) -> Arc<Vec<f32>> {
        match &self.0 {
            Floats { values, .. } => values.to_heap(),
            Stored { values, .. } => values.to_floats(),
            Numbers(values) => Arc::new(values.iter().map(|&value| value as f32).collect()),
            _ => {
                let width = self.width();
                let mut values = vec![0.0; self.rows() * width];
                for row in 0..self.rows() {
                    self.row_codes(row).for_each(|code| values[row * width + code as usize] += 1.0);
                }
                values.into()
            }
        }
    }

    /// The categorical features as a bipartite graph, with an edge from each category to each row that has it.
    #[doc(hidden)]
    pub fn code_graph(&self) -> Result<Topology, DataError> {
        let nodes = Nodes::Bipartite { sources: self.width(), targets: self.rows() };
        let pairs = (0..self.rows()).flat_map(|row| self.row_codes(row).map(move |code| (code, row as u32)));
        Ok(Topology::from_edges(nodes, pairs)?)
    }

    /// Gathers these rows, in the given order, into a new field.
    ///
    /// # Panics
    ///
    /// If a row index is out of range.
    #[must_use]
    pub fn select(&self, rows: &[u32]) -> Self {
        Self(match &self.0 {
            Floats { width, values } => Floats { width: *width, values: pick_rows(values, *width, rows).into() },
            Stored { width, values } => Floats { width: *width, values: values.select(*width, rows).into() },
            Numbers(values) => Numbers(pick_rows(values, 1, rows).into()),
            Codes { sizes, names, codes } => {
                Codes { sizes: sizes.clone(), names: names.clone(), codes: pick_rows(codes, sizes.len(), rows).into() }
            }
            Lists { size, .. } => {
                return Self::lists(size[0], rows.iter().map(|&row| self.row_codes(row as usize)))
                    .expect("the codes were checked");
            }
        })
    }

    /// Categorical features with `width` columns, where each column's vocabulary ends at its largest index.
    pub(crate) fn codes_up_to_largest(width: usize, codes: Vec<u32>) -> Result<Self, DataError> {
        let size = |column: usize| codes.iter().skip(column).step_by(width).max().map_or(0, |&last| last as usize + 1);
        Self::codes((0..width).map(size).collect::<Vec<_>>(), codes)
    }

    /// Gathers rows, each at most once. The index one past the last row stands for a missing row.
    pub(crate) fn arranged(&self, rows: &[u32]) -> Result<Self, DataError> {
        Ok(match self.rows() < rows.len() {
            true => self.with_missing_row()?.select(rows),
            false => self.select(rows),
        })
    }

    /// Appends a row of missing values: zeros, NaN, the empty category or an empty list.
    pub(crate) fn with_missing_row(&self) -> Result<Self, DataError> {
        match &self.0 {
            Floats { width, .. } | Stored { width, .. } => {
                Self::floats(*width, [&self.to_floats()[..], &vec![0.0; *width]].concat())
            }
            Numbers(values) => Ok(Self::numbers([&values[..], &[f64::NAN]].concat())),
            Codes { names: Some(names), codes, .. } => {
                Self::categories(codes.iter().filter_map(|&code| names.get(code as usize)).chain([""]))
            }
            _ => {
                Self::lists(self.width(), (0..self.rows()).map(|row| self.row_codes(row).collect()).chain([Vec::new()]))
            }
        }
    }

    /// Appends a row that contributes nothing to a model: zeros, unknown categories or an empty list.
    pub(crate) fn with_blank_row(&self) -> Self {
        match &self.0 {
            Numbers(values) => Self::numbers([&values[..], &[0.0]].concat()),
            Codes { sizes, names, codes } => Self(Codes {
                sizes: sizes.clone(),
                names: names.clone(),
                codes: [&codes[..], &vec![UNKNOWN; sizes.len()]].concat().into(),
            }),
            _ => self.with_missing_row().expect("one more row breaks no limit"),
        }
    }

    /// The category name of each row, if the field has named categories.
    pub(crate) fn texts(&self) -> Option<impl Iterator<Item = &str>> {
        let (names, codes) = self.names().zip(self.as_codes())?;
        Some((codes.iter()).map(|&code| names.get(code as usize).unwrap_or("")))
    }

    /// Whether the two have the same values, where NaN equals NaN.
    pub(crate) fn is_copy_of(&self, other: &Self) -> bool {
        match self.as_numbers().zip(other.as_numbers()) {
            Some((own, others)) => bytemuck::cast_slice::<_, u64>(own) == bytemuck::cast_slice::<_, u64>(others),
            None => self == other,
        }
    }

    /// One number per row, if that is what the field holds.
    pub(crate) fn scalars(&self) -> Option<Vec<f64>> {
        match &self.0 {
            Numbers(values) => Some(values.to_vec()),
            Floats { width: 1, .. } | Stored { width: 1, .. } => {
                Some(self.to_floats().iter().map(|&value| value.into()).collect())
            }
            _ => None,
        }
    }

    /// Concatenates the rows of all parts, if they have the same kind and width. Named categories are merged by name.
    pub(crate) fn stack(parts: &[&Self]) -> Option<Self> {
        let empty = parts.first()?.select(&[]);
        if parts.iter().any(|part| part.select(&[]) != empty) {
            let texts: Option<Vec<_>> = parts.iter().map(|part| part.texts()).collect();
            return Self::categories(texts?.into_iter().flatten()).ok();
        }
        fn join<'a, T: Copy + 'a>(parts: impl Iterator<Item = &'a [T]>) -> Shared<T> {
            Vec::from_iter(parts.flatten().copied()).into()
        }
        let parts = parts.iter();
        Some(Self(match empty.0 {
            Floats { width, .. } | Stored { width, .. } => {
                let parts: Vec<_> = parts.map(|part| part.to_floats()).collect();
                Floats { width, values: join(parts.iter().map(|part| &part[..])) }
            }
            Numbers(_) => Numbers(join(parts.filter_map(|part| part.as_numbers()))),
            Codes { sizes, names, .. } => Codes { sizes, names, codes: join(parts.filter_map(|part| part.as_codes())) },
            Lists { size, .. } => {
                return Self::lists(size[0], parts.flat_map(|part| (0..part.rows()).map(|row| part.row_codes(row))))
                    .ok();
            }
        }))
    }
}

/// Two fields are equal if their values are, whether they are in memory or in a store.
impl PartialEq for Field {
    fn eq(&self, other: &Self) -> bool {
        match self.as_floats().zip(other.as_floats()) {
            Some((own, others)) => self.width() == other.width() && own == others,
            None => self.0 == other.0,
        }
    }
}

impl fmt::Debug for Field {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let kind = match self.0 {
            Floats { .. } | Stored { .. } => "Floats",
            Numbers(_) => "Numbers",
            Codes { .. } => "Codes",
            Lists { .. } => "Lists",
        };
        write!(f, "{kind}[{}, {}]", self.rows(), self.width())
    }
}
