//! Named arrays, from a PyTorch Geometric export or a NumPy archive, and the meanings of the usual names.

use std::{
    collections::{BTreeSet, HashSet},
    io::Cursor,
    path::Path,
};

use burn_gnn_graph::MAX_COUNT;
use zip::ZipArchive;

use super::{Array, Notes};
use crate::{
    DataError, Field, Fields, Labels, NodeDataset, Role, Split,
    error::{ensure, listed, setting},
    file::{self, blame},
    limits::{MAX_CODES, unpacked_bytes},
};

pub type Pairs = Vec<(u32, u32)>;
type Load<'a> = Box<dyn FnMut(&str) -> Result<Array, DataError> + 'a>;

/// Integers below this bound may be category indices, however few rows the array has.
const FEW_CODES: usize = 1 << 16;
pub const SPLIT_NAMES: [&[&str]; 3] = [&["train"], &["val", "valid"], &["test"]];

/// A set of named arrays. Each array is loaded only when it is taken.
pub struct Archive<'a> {
    pub path: &'a Path,
    pub notes: &'a Notes,
    pub unused: BTreeSet<String>,
    /// The prefix that is added to each name that is looked up.
    pub prefix: String,
    /// Which of several splits to take, if the user chose one.
    split_number: Option<usize>,
    load: Load<'a>,
}

impl<'a> Archive<'a> {
    pub fn new(path: &'a Path, names: impl IntoIterator<Item = String>, load: Load<'a>, notes: &'a Notes) -> Self {
        Self { path, notes, unused: names.into_iter().collect(), prefix: String::new(), split_number: None, load }
    }

    pub fn with_split_number(self, split_number: Option<usize>) -> Self {
        Self { split_number, ..self }
    }

    pub fn npz(path: &'a Path, bytes: &'a [u8], notes: &'a Notes) -> Result<Self, DataError> {
        let mut zip = ZipArchive::new(Cursor::new(bytes))
            .map_err(|error| blame(path)(format!("it is not a .npz archive: {error}")))?;
        let names = Vec::from_iter(
            (0..zip.len())
                .filter_map(|at| Some(zip.by_index_raw(at).ok()?.name().ok()?.strip_suffix(".npy")?.to_string())),
        );
        let (limit, mut unpacked) = (unpacked_bytes(bytes.len() as u64), 0u64);
        let load = move |name: &str| {
            let damaged = |cause: String| blame(path)(format!("in `{name}`: {cause}"));
            let member = zip.by_name(&format!("{name}.npy")).map_err(|error| damaged(error.to_string()))?;
            let size = member.size();
            unpacked = unpacked.saturating_add(size);
            ensure!(
                unpacked <= limit,
                damaged,
                "it is too large: decompressed, the archive is over the limit of {limit} bytes; \
                 save it with `numpy.savez`, which does not compress"
            );
            let bytes = file::read_up_to(member, size, path)?;
            // SciPy stores its sparse format as text. It is converted to a number here: 1 for CSC, and otherwise 0.
            if name.ends_with("format") {
                let is_by_column = bytes.ends_with(b"csc") || bytes.ends_with(b"c\0\0\0s\0\0\0c\0\0\0");
                return Array::decode(&"|u1".parse().expect("it is a type"), vec![1], &[is_by_column.into()])
                    .map_err(damaged);
            }
            Array::parse(&bytes).map_err(damaged)
        };
        Ok(Self::new(path, names, Box::new(load), notes))
    }

    pub fn has(&self, name: &str) -> bool {
        self.unused.contains(&format!("{}{name}", self.prefix))
    }

    /// Loads the first of these arrays that exists, marks it as used, and notes it as `what`.
    pub fn take(&mut self, names: &[impl AsRef<str>], what: &str) -> Result<Option<Array>, DataError> {
        let Some(name) = names.iter().find(|name| self.has(name.as_ref())) else {
            return Ok(None);
        };
        let name = format!("{}{}", self.prefix, name.as_ref());
        self.unused.remove(&name);
        self.notes.add(self.path, format!("array `{name}`: {what}"));
        (self.load)(&name).map(Some)
    }

    pub fn indices(&mut self, names: &[impl AsRef<str>], what: &str) -> Result<Option<Vec<u32>>, DataError> {
        let indices = |array: Array| {
            array
                .indices(MAX_COUNT)
                .map_err(|cause| DataError::Invalid(format!("among {what}, {cause}")))
        };
        self.take(names, what)?.map(indices).transpose()
    }

    /// Adds each unused array with the current prefix as a named field, if it has as many rows as `fields`.
    pub fn take_the_rest(&mut self, fields: &mut Fields) -> Result<(), DataError> {
        let own = self.unused.range(self.prefix.clone()..).map_while(|name| name.strip_prefix(&self.prefix));
        for name in Vec::from_iter(own.map(String::from)) {
            let array = (self.load)(&format!("{}{name}", self.prefix))?;
            if array.shape().first() == Some(&fields.rows()) && array.row_width() > 0 {
                self.take(&[&name], "a named field")?;
                let field = if array.row_width() == 1 {
                    Field::numbers(array.values().collect())
                } else {
                    array.to_floats()?
                };
                fields.insert(Role::Named(name), field)?;
            }
        }
        Ok(())
    }

    pub fn warn_of_unused(&self) {
        if !self.unused.is_empty() {
            self.notes.warn(self.path, format!("arrays that are not used: {}", listed(&self.unused)));
        }
    }

    pub fn node_inputs(&mut self) -> Result<Option<(Role, Field)>, DataError> {
        let names = ["x", "features", "node_features", "node_feat", "feat"];
        self.take(&names, "the nodes' inputs")?.map(|array| inputs(&array)).transpose()
    }

    pub fn times(&mut self, names: &[&str], fields: &mut Fields) -> Result<(), DataError> {
        let times = self.take(names, "the times")?.map(|array| Field::numbers(array.values().collect()));
        times.map_or(Ok(()), |times| fields.insert(Role::Times, times))
    }

    pub fn edge_fields(&mut self, fields: &mut Fields) -> Result<(), DataError> {
        if let Some(array) = self.take(&["edge_weight", "edge_weights"], "the weights")? {
            fields.insert(Role::Weights, array.to_floats()?)?;
        }
        if let Some(array) = self.take(&["edge_attr", "edge_features", "edge_feat"], "the edges' inputs")? {
            let (role, field) = inputs(&array)?;
            fields.insert(role, field)?;
        }
        self.times(&["edge_time"], fields)
    }

    pub fn relations(&mut self, fields: &mut Fields) -> Result<(), DataError> {
        let relations = self.take(&["edge_type"], "the relations")?;
        relations.map_or(Ok(()), |array| fields.insert(Role::Relations, array.to_codes()?))
    }

    pub fn labels(&mut self) -> Result<Option<Labels>, DataError> {
        let names = ["y", "labels", "label", "target", "node_labels", "node_label"];
        self.take(&names, "the labels")?.map(|array| labels(&array)).transpose()
    }

    /// Returns the rows of a split, out of `count` rows, from a mask or a list of indices.
    pub fn split(&mut self, split: Split, count: usize) -> Result<Option<Vec<usize>>, DataError> {
        let named = |forms: &[&str]| {
            let words = SPLIT_NAMES[split as usize].iter();
            Vec::from_iter(words.flat_map(|word| forms.iter().map(move |form| form.replace('*', word))))
        };
        let number = self.split_number.unwrap_or(0);
        let within = |splits: usize, notes: &Notes, path| {
            let way = setting("with_split_number", "--split-number");
            ensure!(
                number < splits,
                DataError::Invalid,
                "there is no split {number}: it has {splits}, numbered from 0"
            );
            if splits > 1 && split == Split::Train {
                notes.add(path, format!("split {number} of its {splits}, numbered from 0; choose another with {way}"));
            }
            Ok(())
        };
        if let Some(mask) = self.take(&named(&["*_mask", "*_masks"]), &format!("the {split} split"))? {
            let (splits, first, step) = match *mask.shape() {
                [rows] if rows == count => (usize::MAX, 0, 1),
                [rows, splits] if rows == count => (splits, number, splits),
                [splits, rows] if rows == count => (splits, number.saturating_mul(count), 1),
                _ => {
                    return Err(DataError::Invalid(format!(
                        "the {split} mask is {mask:?}, but there are {count} rows"
                    )));
                }
            };
            if mask.shape().len() > 1 {
                within(splits, self.notes, self.path)?;
            }
            let marks = mask.values().skip(first).step_by(step).take(count).enumerate();
            return Ok(Some(marks.filter(|(_, mark)| *mark != 0.0).map(|(row, _)| row).collect()));
        }
        let forms = ["*_idx", "idx_*", "*_index", "*_indices", "*_nodes"];
        let Some(array) = self.take(&named(&forms), &format!("the {split} split"))? else {
            return Ok(None);
        };
        let rows = array
            .indices(count)
            .map_err(|cause| DataError::Invalid(format!("in the {split} split, {cause}")))?;
        let own = match *array.shape() {
            [splits, each] if each > 1 => {
                within(splits, self.notes, self.path).map(|()| &rows[number * each..][..each])?
            }
            _ => &rows[..],
        };
        Ok(Some(own.iter().map(|&row| row as usize).collect()))
    }

    pub fn with_splits(&mut self, mut dataset: NodeDataset) -> Result<NodeDataset, DataError> {
        for split in Split::ALL {
            if let Some(nodes) = self.split(split, dataset.labels().rows())? {
                dataset = dataset.with_labelled_among(split, nodes.into_iter())?;
            }
        }
        Ok(dataset)
    }
}

pub fn pairs(array: &Array, in_columns: bool) -> Result<Pairs, DataError> {
    let layout = if in_columns { "[2, E]" } else { "[E, 2]" };
    ensure!(
        array.shape().len() == 2 && array.shape()[usize::from(!in_columns)] == 2,
        DataError::Invalid,
        "expected edges as {layout}, found {array:?}"
    );
    let ids = array
        .indices(MAX_COUNT)
        .map_err(|cause| DataError::Invalid(format!("among the edges, {cause}")))?;
    let (count, step) = (ids.len() / 2, if in_columns { 1 } else { 2 });
    let to_target = if in_columns { count } else { 1 };
    Ok((0..count).map(|edge| (ids[edge * step], ids[edge * step + to_target])).collect())
}

/// Reads integers as classes. Floats are regression targets, unless they count up from 0 without a gap and mostly
/// repeat. Such floats are classes that were stored as floats so that NaN could mark missing labels.
pub fn labels(array: &Array) -> Result<Labels, DataError> {
    let values = Vec::from_iter(array.values().map(|value| value as f32));
    let known = || values.iter().filter(|value| **value >= 0.0);
    let distinct = HashSet::<u32>::from_iter(known().map(|value| value.to_bits())).len();
    let are_counted =
        known().all(|&value| value < distinct as f32) && values.iter().all(|value| value.is_nan() || *value >= -1.0);
    if array.has_integers() || (are_counted && (distinct <= 2 || 2 * distinct <= known().count())) {
        return Labels::from_numbers(array.row_width(), values);
    }
    Labels::values(array.row_width(), values)
}

/// Reads integers as categorical features, and floats as numeric features. Integers are numeric too if they are all 0
/// or 1, if any is negative, or if any is far too large to be a category index for an array of this size.
fn inputs(array: &Array) -> Result<(Role, Field), DataError> {
    let most = array.values().len().saturating_mul(16).clamp(FEW_CODES, MAX_CODES) as f64;
    let has_codes = array.has_integers()
        && array.values().all(|value| (0.0..most).contains(&value))
        && array.values().any(|value| value > 1.0);
    Ok(if has_codes { (Role::Codes, array.to_codes()?) } else { (Role::Features, array.to_floats()?) })
}
