//! NumPy's `.npy`.

use std::{fmt, io::Read, path::Path};

use npyz::{DType, Deserialize, NpyFile, NpyHeader, Order, TypeChar, TypeRead, TypeStr};

use super::Sink;
use crate::{
    DataError, Field,
    error::ensure,
    file::{self, Input, blame},
    limits::{MAX_CODES, MAX_DENSE_VALUES, MAX_FILE_BYTES},
};

const MAGIC: &[u8] = b"\x93NUMPY";
/// The maximum size of a header. A plain array's header has 118 bytes.
const MAX_HEADER_BYTES: usize = 4096;
/// The maximum number of digits in a header, so that the product of its dimensions fits in 64 bits.
const MAX_DIGITS: usize = 19;

/// A NumPy array of numbers or booleans. Its values are in row-major order, even if the file was column-major.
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

/// Reads a NumPy `.npy` file. An array of Python objects is an error, so the file cannot run code.
pub fn read_npy(path: impl AsRef<Path>) -> Result<Array, DataError> {
    Array::parse(&file::bytes(path.as_ref(), MAX_FILE_BYTES)?).map_err(blame(path.as_ref()))
}

impl Array {
    /// The length of each axis.
    pub fn shape(&self) -> &[usize] {
        &self.shape
    }

    /// Returns the values in row-major order. Integers are exact, because reading a file with an integer beyond 2^53 is
    /// an error.
    pub fn values(&self) -> impl ExactSizeIterator<Item = f64> + Clone {
        (0..self.shape.iter().product()).map(|at: usize| match &self.values {
            Values::Narrow(values) => values[at].into(),
            Values::Wide(values) => values[at],
        })
    }

    /// Converts the array to a field of floats, with a row for each index of the first axis.
    pub fn to_floats(&self) -> Result<Field, DataError> {
        let values = match &self.values {
            Values::Narrow(values) => values.clone(),
            Values::Wide(values) => values.iter().map(|&value| value as f32).collect(),
        };
        Field::floats(self.row_width(), values)
    }

    /// Converts the array to a field of categorical features (integer category indices), with a row for each index of
    /// the first axis. The number of categories in each column is its largest value plus one.
    pub fn to_codes(&self) -> Result<Field, DataError> {
        let (codes, width) = (self.indices(MAX_CODES).map_err(DataError::Invalid)?, self.row_width());
        ensure!(!codes.is_empty(), DataError::Invalid, "the array is empty");

        Field::codes_up_to_largest(width, codes)
    }

    pub(super) fn has_integers(&self) -> bool {
        self.has_integers
    }

    pub(super) fn row_width(&self) -> usize {
        self.shape.iter().skip(1).product()
    }

    /// Returns the values, after checking that they are whole numbers below `bound`.
    pub(super) fn indices(&self, bound: usize) -> Result<Vec<u32>, String> {
        let index = |(at, value): (usize, f64)| {
            let fits = value.fract() == 0.0 && (0.0..bound as f64).contains(&value);
            ensure!(fits, String::from, "value {at} is {value}, but must be a whole number in 0..{bound}");
            Ok(value as u32)
        };
        self.values().enumerate().map(index).collect()
    }

    pub(crate) fn parse(bytes: &[u8]) -> Result<Self, String> {
        let (header, data) = Header::parse(bytes)?;
        let count = header.shape.iter().map(|&len| len.max(1)).product::<usize>();
        ensure!(
            count <= MAX_DENSE_VALUES,
            String::from,
            "its shape {:?} is over the limit of {MAX_DENSE_VALUES} values",
            header.shape
        );
        let needed = header.shape.iter().product::<usize>() * header.kind.size_field() as usize;
        ensure!(
            needed == data.len(),
            String::from,
            "its header promises {needed} bytes of data, but it has {}",
            data.len()
        );
        let array = Self::decode(&header.kind, header.shape, data)?;
        Ok(if header.is_by_column { array.by_rows() } else { array })
    }

    /// The data must fill the shape.
    pub(super) fn decode(kind: &TypeStr, shape: Vec<usize>, data: &[u8]) -> Result<Self, String> {
        let values = match (kind.type_char(), kind.size_field()) {
            (TypeChar::Bool, 1) => Values::Narrow(convert::<bool, _>(kind, data)?),
            (TypeChar::Int, 1) => Values::Narrow(convert::<i8, _>(kind, data)?),
            (TypeChar::Uint, 1) => Values::Narrow(convert::<u8, _>(kind, data)?),
            (TypeChar::Int, 2) => Values::Narrow(convert::<i16, _>(kind, data)?),
            (TypeChar::Uint, 2) => Values::Narrow(convert::<u16, _>(kind, data)?),
            (TypeChar::Float, 2) => Values::Narrow(convert::<half::f16, _>(kind, data)?),
            (TypeChar::Float, 4) => Values::Narrow(convert::<f32, _>(kind, data)?),
            (TypeChar::Int, 4) => Values::Wide(convert::<i32, _>(kind, data)?),
            (TypeChar::Uint, 4) => Values::Wide(convert::<u32, _>(kind, data)?),
            (TypeChar::Float, 8) => Values::Wide(convert::<f64, _>(kind, data)?),
            (TypeChar::Int, 8) => Values::Wide(exact(convert::<i64, i64>(kind, data)?)?),
            (TypeChar::Uint, 8) => Values::Wide(exact(convert::<u64, u64>(kind, data)?)?),
            _ => return Err(unsupported(&DType::Plain(kind.clone()))),
        };
        Ok(Self { shape, values, has_integers: kind.type_char() != TypeChar::Float })
    }

    /// Reorders the values from column-major to row-major order.
    fn by_rows(self) -> Self {
        let order = (0..self.values().len()).map(|at| column_major(&self.shape, at));
        let values = match &self.values {
            Values::Narrow(values) => Values::Narrow(order.map(|at| values[at]).collect()),
            Values::Wide(values) => Values::Wide(order.map(|at| values[at]).collect()),
        };
        Self { values, ..self }
    }
}

/// Where a column-major array has the value at this row-major position.
fn column_major(shape: &[usize], mut at: usize) -> usize {
    let mut position = 0;
    for &len in shape.iter().rev() {
        (at, position) = (at / len, position * len + at % len);
    }
    position
}

fn unsupported(kind: &DType) -> String {
    format!(
        "expected numbers or booleans, found the type {}; objects are pickles, which are never loaded",
        kind.descr()
    )
}

struct Header {
    kind: TypeStr,
    shape: Vec<usize>,
    is_by_column: bool,
}

impl Header {
    /// Returns the header and the bytes after it. `npyz` trusts a header, so its length, nesting and number of digits
    /// are checked first.
    fn parse(bytes: &[u8]) -> Result<(Self, &[u8]), String> {
        let (len, rest) = match bytes.strip_prefix(MAGIC).ok_or("this is not a NumPy .npy file")? {
            [1, _, low, high, rest @ ..] => (usize::from(u16::from_le_bytes([*low, *high])), rest),
            [_, _, a, b, c, d, rest @ ..] => (u32::from_le_bytes([*a, *b, *c, *d]) as usize, rest),
            _ => return Err("its header is cut short".into()),
        };
        let (text, data) = (rest.split_at_checked(len).filter(|_| len <= MAX_HEADER_BYTES))
            .ok_or("its header is cut short, or too long for a plain array")?;
        let count = |matches: fn(&u8) -> bool| text.iter().filter(|byte| matches(byte)).count();
        ensure!(
            count(|byte| b"{([".contains(byte)) == 2 && !text.contains(&b'x'),
            String::from,
            "its header is not that of a plain array"
        );
        ensure!(count(u8::is_ascii_digit) <= MAX_DIGITS, String::from, "its shape is damaged, or over the limit");
        let header = NpyHeader::from_reader(bytes)
            .map_err(|error| format!("its header is damaged: {:.200}", error.to_string()))?;
        let file = NpyFile::with_header(header, data);
        match file.dtype() {
            DType::Plain(kind) if !kind.uses_pickled_array() && kind.size_field() <= 8 => {
                let shape = file.shape().iter().map(|&len| len as usize).collect();
                Ok((Self { kind, shape, is_by_column: file.order() == Order::Fortran }, data))
            }
            other => Err(unsupported(&other)),
        }
    }
}

/// Reads a `.npy` file of any size as features, in chunks.
pub(super) fn features(input: &Input, sink: &impl Sink) -> Result<Field, DataError> {
    let (path, mut reader, mut start) = (&input.path, input.open()?, Vec::new());
    let read = |reader: &mut dyn Read, count: usize, bytes: &mut Vec<u8>| {
        reader.take(count as u64).read_to_end(bytes).map_err(file::unreadable(path))
    };
    read(&mut reader, 2 * MAX_HEADER_BYTES, &mut start)?;
    let (Header { kind, shape, is_by_column }, data) = Header::parse(&start).map_err(blame(path))?;
    let (rows, width) = (shape.first().copied().unwrap_or(1), shape.iter().skip(1).product::<usize>());
    let (mut reader, size) = (data.chain(reader), kind.size_field() as usize);
    let mut for_each_part = |unit: usize, visit: &mut dyn FnMut(&[f32]) -> Result<(), DataError>| {
        let run = unit * sink.part_bytes().div_ceil(unit.saturating_mul(size).max(1));
        for first in (0..rows * width).step_by(run.max(1)) {
            let (count, mut part) = (run.min(rows * width - first), Vec::new());
            let is_whole = read(&mut reader, count.saturating_mul(size), &mut part)? / size.max(1) == count;
            ensure!(is_whole, blame(path), "it is cut short: its header promises {rows} rows");
            visit(&Array::decode(&kind, vec![count], &part).map_err(blame(path))?.to_floats()?.to_floats())?;
        }
        ensure!(read(&mut reader, 1, &mut Vec::new())? == 0, blame(path), "it has more data than its header promises");
        Ok(())
    };
    let mut read_all = || {
        if !is_by_column {
            let mut features = sink.feature_rows(width)?;
            for_each_part(width, &mut |rows| features.push(rows))?;
            return features.finish();
        }
        let mut columns = sink.values(1)?;
        for_each_part(1, &mut |values| columns.push(values))?;
        let columns = columns.finish()?;
        sink.computed([rows, width], |asked| {
            let positions = asked.iter().flat_map(|&row| row as usize * width..(row as usize + 1) * width);
            positions.map(|at| columns[column_major(&shape, at)]).collect()
        })
    };
    read_all().map_err(|error| error.within(path))
}

fn convert<Stored: Deserialize + Into<Held>, Held>(kind: &TypeStr, data: &[u8]) -> Result<Vec<Held>, String> {
    let reader = Stored::reader(&DType::Plain(kind.clone())).map_err(|error| error.to_string())?;
    let mut values = Vec::with_capacity(data.len() / size_of::<Stored>());
    for bytes in data.chunks_exact(size_of::<Stored>()) {
        values.push(reader.read_one(bytes).map_err(|error| error.to_string())?.into());
    }
    Ok(values)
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
