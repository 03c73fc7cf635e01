//! NumPy's `.npy`.

use std::{fmt, io::Read, path::Path};

use npyz::{DType, Deserialize, NpyFile, Order, TypeChar};

use super::file::{self, blame};
use crate::{
    DataError, Field, StoreWriter,
    error::ensure,
    limits::{MAX_CODES, MAX_DENSE_VALUES},
    store::npy_header,
};

const MAGIC: &[u8] = b"\x93NUMPY";
/// That of a plain array has 118.
const MAX_HEADER_BYTES: usize = 4096;

/// A NumPy array of numbers or booleans, in row-major order whatever its file had.
#[derive(Clone, PartialEq)]
pub struct Array {
    shape: Vec<usize>,
    values: Values,
    has_integers: bool,
}

#[derive(Clone, PartialEq)]
enum Values {
    /// For the types that `f32` holds exactly.
    Narrow(Vec<f32>),
    Wide(Vec<f64>),
}

/// Reads a `.npy` file. An array of Python objects is refused, so no code runs.
pub fn read_npy(path: impl AsRef<Path>) -> Result<Array, DataError> {
    Array::parse(&file::bytes(path.as_ref())?).map_err(blame(path.as_ref()))
}

impl Array {
    /// The length of each axis.
    pub fn shape(&self) -> &[usize] {
        &self.shape
    }

    /// The values. Integers are exact: a file with one beyond 2^53 is refused.
    pub fn values(&self) -> impl ExactSizeIterator<Item = f64> + Clone {
        (0..self.shape.iter().product()).map(|at: usize| match &self.values {
            Values::Narrow(values) => values[at].into(),
            Values::Wide(values) => values[at],
        })
    }

    /// A field of floats, with a row for each index of the first axis.
    pub fn to_floats(&self) -> Result<Field, DataError> {
        let values = match &self.values {
            Values::Narrow(values) => values.clone(),
            Values::Wide(values) => values.iter().map(|&value| value as f32).collect(),
        };
        Field::floats(self.row_width(), values)
    }

    /// A field of codes, with a row for each index of the first axis. Each column's vocabulary ends at its largest.
    pub fn to_codes(&self) -> Result<Field, DataError> {
        let (codes, width) = (
            self.indices(MAX_CODES).map_err(DataError::Invalid)?,
            self.row_width(),
        );
        ensure!(!codes.is_empty(), DataError::Invalid, "the array is empty");

        Field::codes_up_to_largest(width, codes)
    }

    pub(super) fn has_integers(&self) -> bool {
        self.has_integers
    }

    pub(super) fn row_width(&self) -> usize {
        self.shape.iter().skip(1).product()
    }

    /// The values, which are whole numbers below a bound.
    pub(super) fn indices(&self, bound: usize) -> Result<Vec<u32>, String> {
        let index = |(at, value): (usize, f64)| {
            let fits = value.fract() == 0.0 && (0.0..bound as f64).contains(&value);
            ensure!(
                fits,
                String::from,
                "value {at} is {value}, but must be a whole number in 0..{bound}"
            );
            Ok(value as u32)
        };
        self.values().enumerate().map(index).collect()
    }

    pub(super) fn is_npy(bytes: &[u8]) -> bool {
        bytes.starts_with(MAGIC)
    }

    pub(super) fn parse(bytes: &[u8]) -> Result<Self, String> {
        let (file, data) = open(bytes, MAX_DENSE_VALUES)?;
        let data_bytes = data.len();
        let shape: Vec<usize> = file.shape().iter().map(|&len| len as usize).collect();
        let unsupported = format!(
            "expected numbers or booleans, found the type {}; objects are pickles, which are never loaded",
            file.dtype().descr()
        );
        let DType::Plain(kind) = file.dtype() else {
            return Err(unsupported);
        };
        let needed = file.len().saturating_mul(kind.size_field());
        ensure!(
            kind.uses_pickled_array() || needed == data_bytes as u64,
            String::from,
            "its header promises {needed} bytes of data, but it has {data_bytes}"
        );
        let values = match (kind.type_char(), kind.size_field()) {
            (TypeChar::Bool, 1) => Values::Narrow(convert::<bool, _>(file)?),
            (TypeChar::Int, 1) => Values::Narrow(convert::<i8, _>(file)?),
            (TypeChar::Uint, 1) => Values::Narrow(convert::<u8, _>(file)?),
            (TypeChar::Int, 2) => Values::Narrow(convert::<i16, _>(file)?),
            (TypeChar::Uint, 2) => Values::Narrow(convert::<u16, _>(file)?),
            (TypeChar::Float, 2) => Values::Narrow(convert::<half::f16, _>(file)?),
            (TypeChar::Float, 4) => Values::Narrow(convert::<f32, _>(file)?),
            (TypeChar::Int, 4) => Values::Wide(convert::<i32, _>(file)?),
            (TypeChar::Uint, 4) => Values::Wide(convert::<u32, _>(file)?),
            (TypeChar::Float, 8) => Values::Wide(convert::<f64, _>(file)?),
            (TypeChar::Int, 8) => Values::Wide(exact(convert::<i64, i64>(file)?)?),
            (TypeChar::Uint, 8) => Values::Wide(exact(convert::<u64, u64>(file)?)?),
            _ => return Err(unsupported),
        };
        Ok(Self {
            shape,
            values,
            has_integers: kind.type_char() != TypeChar::Float,
        })
    }
}

/// Reads a `.npy` file of any size into a store's features. `None` if it is another kind of file.
pub(super) fn spill(path: &Path, store: &StoreWriter) -> Result<Option<Field>, DataError> {
    let (mut reader, mut start) = (file::open(path)?, Vec::new());
    let read = |reader: &mut dyn Read, count: u64, bytes: &mut Vec<u8>| {
        let done = reader.take(count).read_to_end(bytes);
        done.map_err(file::unreadable(path))
    };
    read(&mut reader, 2 * MAX_HEADER_BYTES as u64, &mut start)?;
    if !Array::is_npy(&start) {
        return Ok(None);
    }
    let (header, data) = open(&start, usize::MAX >> 4).map_err(blame(path))?;
    let (rows, width) = match header.shape() {
        [rows, others @ ..] => (*rows as usize, others.iter().product::<u64>() as usize),
        [] => (1, 1),
    };
    let kind = match header.dtype() {
        DType::Plain(kind) if !kind.uses_pickled_array() && kind.size_field() <= 8 => kind,
        _ => return Array::parse(&start).map(|_| None).map_err(blame(path)),
    };
    ensure!(
        header.order() == Order::C || width == 1,
        blame(path),
        "it is stored column by column, so it cannot be read in parts; save `numpy.ascontiguousarray` of it"
    );
    let within = |error: DataError| error.within(path);
    let (mut reader, mut features) = (data.chain(reader), store.features(width).map_err(within)?);
    let row_bytes = width * kind.size_field() as usize;
    let run = store.part_bytes().div_ceil(row_bytes.max(1));
    for first in (0..rows).step_by(run) {
        // Each part is parsed as a file of its own.
        let count = run.min(rows - first);
        let mut part = npy_header(&kind.to_string(), [count, width]);
        ensure!(
            read(&mut reader, (count * row_bytes) as u64, &mut part)? == count * row_bytes,
            blame(path),
            "it is cut short: its header promises {rows} rows"
        );
        let values = Array::parse(&part).map_err(blame(path))?.to_floats()?;
        features.push(&values.to_floats()).map_err(within)?;
    }
    ensure!(
        read(&mut reader, 1, &mut Vec::new())? == 0,
        blame(path),
        "it has more data than its header promises"
    );
    features.finish().map(Some)
}

/// The file, and its bytes after the header.
fn open(bytes: &[u8], max_values: usize) -> Result<(NpyFile<&[u8]>, &[u8]), String> {
    let data = check_header(bytes, max_values)?;
    let file = NpyFile::new(bytes)
        .map_err(|error| format!("its header is damaged: {:.200}", error.to_string()))?;
    Ok((file, data))
}

/// Bounds what the library would take on trust, and returns the bytes after the header.
fn check_header(bytes: &[u8], max_values: usize) -> Result<&[u8], String> {
    let (len, rest) = match bytes
        .strip_prefix(MAGIC)
        .ok_or("this is not a NumPy .npy file")?
    {
        [1, _, low, high, rest @ ..] => (usize::from(u16::from_le_bytes([*low, *high])), rest),
        [_, _, a, b, c, d, rest @ ..] => (u32::from_le_bytes([*a, *b, *c, *d]) as usize, rest),
        _ => return Err("its header is cut short".into()),
    };
    let header = String::from_utf8_lossy(
        rest.get(..len)
            .filter(|_| len <= MAX_HEADER_BYTES)
            .ok_or("its header is cut short, or too long for a plain array")?,
    );
    ensure!(
        header.matches(['{', '(', '[']).count() == 2,
        String::from,
        "its header is not that of a plain array"
    );
    let shape = header
        .split(['(', ')'])
        .nth(1)
        .ok_or("its header has no shape")?;
    let mut lengths = shape
        .split(',')
        .map(|len| len.trim().trim_end_matches('L'))
        .filter(|len| !len.is_empty());
    let count = lengths.try_fold(1usize, |count, len| {
        count.checked_mul(len.parse::<usize>().ok()?.max(1))
    });
    ensure!(
        count.is_some_and(|count| count <= max_values),
        String::from,
        "its shape ({shape:.80}) is damaged, or over the limit of {max_values} values"
    );
    Ok(&rest[len..])
}

fn convert<Stored: Deserialize + Copy + Into<Held>, Held>(
    file: NpyFile<&[u8]>,
) -> Result<Vec<Held>, String> {
    let axes: Vec<(u64, u64)> = file
        .shape()
        .iter()
        .copied()
        .zip(file.strides().iter().copied())
        .rev()
        .collect();
    let is_transposed = file.order() == Order::Fortran;
    let stored: Vec<Stored> = file.into_vec().map_err(|error| error.to_string())?;
    if !is_transposed {
        return Ok(stored.into_iter().map(Into::into).collect());
    }
    let position = |at: u64| {
        axes.iter()
            .fold((at, 0), |(at, position), (len, stride)| {
                (at / len, position + at % len * stride)
            })
            .1
    };
    Ok((0..stored.len() as u64)
        .map(|at| stored[position(at) as usize].into())
        .collect())
}

fn exact(integers: Vec<impl Into<i128>>) -> Result<Vec<f64>, String> {
    let exact = |integer: i128| {
        if integer.unsigned_abs() <= 1 << 53 {
            Ok(integer as f64)
        } else {
            Err(format!("the integer {integer} is over the limit of 2^53"))
        }
    };
    integers.into_iter().map(Into::into).map(exact).collect()
}

impl fmt::Debug for Array {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Array{:?}", self.shape)
    }
}
