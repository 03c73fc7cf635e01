//! NumPy arrays and SciPy CSR matrices inside a pickle.

use std::{borrow::Cow, convert::identity};

use super::{Node, Parsed};
use crate::error::ensure;

/// A two-dimensional array, by rows.
pub(crate) struct DenseMatrix {
    pub dims: [usize; 2],
    pub values: Vec<f64>,
}

/// A matrix as (row, column, value) entries, all within its dimensions. Repeats add up.
pub(crate) struct SparseMatrix {
    pub dims: [usize; 2],
    pub entries: Vec<(usize, usize, f64)>,
}

impl DenseMatrix {
    pub fn from_node(node: Node) -> Parsed<Self> {
        let Array { shape, by_columns, mut values } = Array::from_node(node)?;
        let [rows, width] = shape[..] else {
            return Err(format!("expected a matrix, found shape {shape:?}"));
        };
        ensure!(width > 0, identity, "the matrix has no columns");
        if by_columns {
            values = (0..values.len()).map(|at| values[at % width * rows + at / width]).collect();
        }
        Ok(Self { dims: [rows, width], values })
    }
}

impl SparseMatrix {
    pub fn from_node(node: Node) -> Parsed<Self> {
        match node.call() {
            Some((b"csr_matrix" | b"csr_array", _)) => Self::from_csr(node.state()?),
            Some((b"_reconstruct" | b"_frombuffer", _)) => {
                let DenseMatrix { dims, values } = DenseMatrix::from_node(node)?;
                let nonzero = values.into_iter().enumerate().filter(|&(_, value)| value != 0.0);
                let entries = nonzero.map(|(at, value)| (at / dims[1], at % dims[1], value)).collect();
                Ok(Self { dims, entries })
            }
            _ => node.unexpected("a SciPy CSR matrix or a NumPy array"),
        }
    }

    fn from_csr(state: Node) -> Parsed<Self> {
        let field = |name: &str| -> Parsed<Node> {
            let found = state.items()?.find(|[key, _]| key.bytes() == Ok(name.as_bytes()));
            Ok(found.ok_or(format!("the CSR matrix has no `{name}`"))?[1])
        };
        let array = |name| Array::from_node(field(name)?).map(|array| array.values);
        let [rows, width] = sizes(field("_shape")?)?[..] else {
            return Err("the CSR matrix is not 2-D".into());
        };
        let (offsets, columns, values) = (array("indptr")?, array("indices")?, array("data")?);
        ensure!(
            offsets.len().checked_sub(1) == Some(rows)
                && columns.len() == values.len()
                && offsets.is_sorted()
                && (offsets[0], offsets[rows]) == (0.0, values.len() as f64),
            identity,
            "the offsets of the CSR matrix do not fit its {rows} rows and {} values",
            values.len()
        );
        let mut entries = Vec::with_capacity(values.len());
        for (row, span) in offsets.windows(2).enumerate() {
            for at in span[0] as usize..span[1] as usize {
                let column = columns[at];
                ensure!((0.0..width as f64).contains(&column), identity, "row {row} has column {column} of {width}");
                entries.push((row, column as usize, values[at]));
            }
        }
        Ok(Self { dims: [rows, width], entries })
    }
}

struct Array {
    shape: Vec<usize>,
    by_columns: bool,
    values: Vec<f64>,
}

impl Array {
    fn from_node(node: Node) -> Parsed<Self> {
        let (shape, dtype, by_columns, data) = match node.call() {
            Some((b"_reconstruct", _)) => {
                let [_version, shape, dtype, by_columns, data] = node.state()?.fields()?;
                (shape, dtype, by_columns.int()? != 0, data)
            }
            Some((b"_frombuffer", arguments)) => {
                let [data, dtype, shape, order] = arguments.fields()?;
                (shape, dtype, order.bytes()? == b"F", data)
            }
            _ => return node.unexpected("a NumPy array"),
        };
        let (shape, values) = (sizes(shape)?, numbers(dtype, data)?);
        let claimed = shape.iter().try_fold(1usize, |count, &size| count.checked_mul(size));
        ensure!(claimed == Some(values.len()), identity, "an array of shape {shape:?} has {} values", values.len());
        Ok(Self { shape, by_columns, values })
    }
}

/// A NumPy integer, as adjacency lists made from arrays hold them.
pub(super) fn scalar(node: Node) -> Parsed<i64> {
    let Some((_, arguments)) = node.call() else {
        return node.unexpected("an integer");
    };
    let [dtype, data] = arguments.fields()?;
    match numbers(dtype, data)?[..] {
        [value] if value.fract() == 0.0 => Ok(value as i64),
        _ => node.unexpected("an integer"),
    }
}

fn sizes(shape: Node) -> Parsed<Vec<usize>> {
    let size = |node: Node| usize::try_from(node.int()?).map_err(|_| "a size is negative".to_string());
    shape.sequence()?.map(size).collect()
}

fn numbers(dtype: Node, data: Node) -> Parsed<Vec<f64>> {
    let Some((b"dtype", arguments)) = dtype.call() else {
        return dtype.unexpected("a NumPy dtype");
    };
    let ([code], [_version, byte_order]) = (arguments.fields()?, dtype.state()?.fields()?);
    let (bytes, big_endian) = (buffer(data)?, byte_order.bytes()? == b">");
    macro_rules! decode {
        ($type:ty) => {{
            let (elements, rest) = bytes.as_chunks();
            ensure!(rest.is_empty(), identity, "an array ends within an element");
            let read = if big_endian { <$type>::from_be_bytes } else { <$type>::from_le_bytes };
            elements.iter().map(|&element| read(element) as f64).collect()
        }};
    }
    Ok(match code.bytes()? {
        b"b1" | b"u1" => decode!(u8),
        b"u2" => decode!(u16),
        b"u4" => decode!(u32),
        b"u8" => decode!(u64),
        b"i1" => decode!(i8),
        b"i2" => decode!(i16),
        b"i4" => decode!(i32),
        b"i8" => decode!(i64),
        b"f4" => decode!(f32),
        b"f8" => decode!(f64),
        other => {
            return Err(format!("arrays of NumPy type `{}` are not supported", other.escape_ascii()));
        }
    })
}

/// Under protocol 2, Python 3 writes bytes as a call that encodes text as Latin-1.
fn buffer<'a>(data: Node<'_, 'a>) -> Parsed<Cow<'a, [u8]>> {
    match data.call() {
        Some((b"encode", arguments)) => {
            let text = arguments.fields::<1>()?[0].bytes()?;
            let letters = str::from_utf8(text).map_err(|error| error.to_string())?.chars();
            let bytes: Result<Vec<u8>, _> = letters.map(u8::try_from).collect();
            bytes.map(Cow::Owned).map_err(|_| "an array's bytes are damaged".into())
        }
        Some((b"bytes", _)) => Ok(Cow::Borrowed(&[])),
        _ => data.bytes().map(Cow::Borrowed),
    }
}
