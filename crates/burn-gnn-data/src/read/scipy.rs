//! SciPy's sparse matrices, as `save_npz` writes them.

use super::archive::{Archive, Pairs, pairs};
use crate::DataError;

pub struct Sparse {
    pub shape: [usize; 2],
    pub entries: Pairs,
    pub values: Vec<f32>,
}

impl Sparse {
    /// Reads a matrix in CSR, CSC, COO or DIA format from the arrays whose names start with `prefix`.
    pub fn take(archive: &mut Archive, prefix: &str, what: &str) -> Result<Option<Self>, DataError> {
        let named = |part: &str| [format!("{prefix}{part}")];
        let Some(shape) = archive.indices(&named("shape"), what)? else {
            return Ok(None);
        };
        let damaged = || {
            DataError::Invalid(format!(
                "the arrays of the SciPy matrix `{prefix}*` do not fit each other; save it in CSR"
            ))
        };
        let shape = <[u32; 2]>::try_from(shape).map_err(|_| damaged())?;
        let is_by_column = archive.indices(&named("format"), what)?.is_some_and(|format| format == [1]);
        archive.unused.remove("_is_array");
        let data = archive.take(&named("data"), what)?.ok_or_else(damaged)?;
        let mut values = Vec::from_iter(data.values().map(|value| value as f32));
        let entries = if let Some(offsets) = archive.indices(&named("indptr"), what)? {
            let indices = archive.indices(&named("indices"), what)?.ok_or_else(damaged)?;
            let fits = offsets.len() == shape[usize::from(is_by_column)] as usize + 1
                && offsets.is_sorted()
                && (offsets[0], offsets[offsets.len() - 1] as usize) == (0, indices.len());
            fits.then_some(()).ok_or_else(damaged)?;
            let outer = offsets
                .array_windows()
                .zip(0..)
                .flat_map(|([start, end], outer)| std::iter::repeat_n(outer, (end - start) as usize));
            outer
                .zip(indices)
                .map(|(outer, inner)| if is_by_column { (inner, outer) } else { (outer, inner) })
                .collect()
        } else if let Some(offsets) = archive.take(&named("offsets"), what)? {
            (data.shape().first() == Some(&offsets.values().len()))
                .then_some(())
                .ok_or_else(damaged)?;
            // Each diagonal is padded to the number of columns, and its zeros do not count as entries.
            let places = offsets
                .values()
                .flat_map(|offset| (0..data.row_width()).map(move |column| (column as f64 - offset, column)));
            let is_inside =
                |row: f64, column: usize| (0.0..f64::from(shape[0])).contains(&row) && column < shape[1] as usize;
            let kept = places
                .zip(values)
                .filter(|&((row, column), value)| value != 0.0 && is_inside(row, column));
            let entries;
            (entries, values) = kept.map(|((row, column), value)| ((row as u32, column as u32), value)).unzip();
            entries
        } else if let Some(coordinates) = archive.take(&named("coords"), what)? {
            pairs(&coordinates, true)?
        } else {
            let rows = archive.indices(&named("row"), what)?.ok_or_else(damaged)?;
            let columns = archive.indices(&named("col"), what)?.filter(|columns| columns.len() == rows.len());
            rows.into_iter().zip(columns.ok_or_else(damaged)?).collect()
        };
        let is_inside = |&(row, column): &(u32, u32)| row < shape[0] && column < shape[1];
        (values.len() == entries.len() && entries.iter().all(is_inside))
            .then_some(())
            .ok_or_else(damaged)?;
        Ok(Some(Self { shape: shape.map(|len| len as usize), entries, values }))
    }
}
