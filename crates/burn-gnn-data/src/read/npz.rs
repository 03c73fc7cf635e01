//! Graphs in NumPy arrays: a `.npz` archive, or the edges alone in a `.npy`.

use std::{io::Cursor, path::Path};

use burn_gnn_graph::{MAX_COUNT, Topology};
use zip::{ZipArchive, result::ZipError};

use super::{
    Array, Contents,
    file::{self, blame},
};
use crate::{
    DataError, Field, GraphData, Labels, NodeDataset, Role, Split,
    error::ensure,
    limits::{MAX_CODES, MAX_FILE_BYTES, claimed_nodes, dense_values},
};

type Pairs = Vec<(u32, u32)>;

/// Reads a graph from a `.npz` archive. With labels it gives [`Contents::Nodes`].
///
/// | What | Arrays |
/// |---|---|
/// | edges | `edge_index` as `[2, E]`; `edges` as `[E, 2]`; or a SciPy matrix in CSR, CSC or COO, alone or as `adj_*` |
/// | on edges | `edge_weight`, `edge_attr`, `edge_type`, `edge_time` |
/// | nodes | `num_nodes`; `x`, `features`, or a SciPy matrix as `attr_*` |
/// | labels | `y`, `labels` or `target`; `train_mask`, `val_mask` and `test_mask` |
///
/// Integer arrays of features become [`Role::Codes`]. Other arrays are not opened.
pub fn read_npz(path: impl AsRef<Path>) -> Result<Contents, DataError> {
    parse(path.as_ref(), &file::bytes(path.as_ref())?)
}

pub(super) fn parse(path: &Path, bytes: &[u8]) -> Result<Contents, DataError> {
    let zip = ZipArchive::new(Cursor::new(bytes))
        .map_err(|error| blame(path)(format!("it is not a .npz archive: {error}")))?;
    Archive { path, zip }
        .contents()
        .map_err(|error| error.within(path))
}

/// A graph from `[2, E]` or `[E, 2]` integers, or from a square matrix whose row is the source.
pub(super) fn graph_of_array(array: &Array) -> Result<GraphData, DataError> {
    match *array.shape() {
        [2, 2] => Err(DataError::Invalid("a 2 by 2 array may hold edges in rows or in columns; save it in a .npz as `edge_index` or `edges`".into())),
        [rows, columns] if rows == columns => {
            let entries = array.values().enumerate().filter(|(_, weight)| *weight != 0.0);
            let (pairs, weights): (Vec<_>, _) = entries.map(|(at, weight)| ((at / rows, at % rows), weight as f32)).unzip();
            GraphData::new(Topology::from_edges(rows, pairs)?)?.with_edge_field(Role::Weights, Field::floats(1, weights)?)
        }
        [rows, _] => graph(pairs(array, rows == 2)?, None, 0),
        _ => Err(DataError::Invalid(format!("expected edges as [2, E] or [E, 2], or a square matrix, found {array:?}"))),
    }
}

fn pairs(array: &Array, in_columns: bool) -> Result<Pairs, DataError> {
    let layout = if in_columns { "[2, E]" } else { "[E, 2]" };
    ensure!(
        array.shape().len() == 2 && array.shape()[usize::from(!in_columns)] == 2,
        DataError::Invalid,
        "expected edges as {layout}, found {array:?}"
    );
    let ids = array
        .indices(MAX_COUNT)
        .map_err(|cause| DataError::Invalid(format!("among the edges, {cause}")))?;
    let count = ids.len() / 2;
    Ok((0..count)
        .map(|edge| {
            if in_columns {
                (ids[edge], ids[count + edge])
            } else {
                (ids[2 * edge], ids[2 * edge + 1])
            }
        })
        .collect())
}

/// Without a stated count, the nodes end at the largest id.
fn graph(pairs: Pairs, stated: Option<usize>, rows: usize) -> Result<GraphData, DataError> {
    let nodes = stated.unwrap_or_else(|| {
        pairs
            .iter()
            .map(|&(source, target)| source.max(target) as usize + 1)
            .max()
            .unwrap_or(0)
    });
    GraphData::new(Topology::from_edges(
        claimed_nodes(nodes as u64, pairs.len() + rows).map_err(DataError::Invalid)?,
        pairs,
    )?)
}

struct Archive<'a> {
    path: &'a Path,
    zip: ZipArchive<Cursor<&'a [u8]>>,
}

/// A SciPy matrix.
struct Sparse {
    shape: [usize; 2],
    entries: Pairs,
    values: Vec<f32>,
}

impl Archive<'_> {
    fn contents(mut self) -> Result<Contents, DataError> {
        let (mut stated, mut weights) = (
            self.indices("num_nodes")?
                .and_then(|count| Some(*count.first()? as usize)),
            None,
        );
        let edges = if let Some(array) = self.array("edge_index")? {
            pairs(&array, true)?
        } else if let Some(array) = self.array("edges")? {
            pairs(&array, false)?
        } else if let Some(Sparse {
            shape: [rows, columns],
            entries,
            values,
        }) = self
            .sparse("adj_")?
            .map_or_else(|| self.sparse(""), |found| Ok(Some(found)))?
        {
            ensure!(
                rows == columns,
                DataError::Invalid,
                "an adjacency matrix cannot be {rows} by {columns}"
            );
            (stated, weights) = (Some(rows), Some(Field::floats(1, values)?));
            entries
        } else {
            return Err(DataError::Invalid(
                "it has no array `edge_index` or `edges`, and no SciPy matrix".into(),
            ));
        };
        let features = match (self.first_of(&["x", "features"])?, self.sparse("attr_")?) {
            (Some(array), _) => Some(inputs(&array)?),
            (
                None,
                Some(Sparse {
                    shape: [rows, width],
                    entries,
                    values,
                }),
            ) => {
                let mut dense = vec![
                    0.0;
                    dense_values(
                        claimed_nodes(rows as u64, entries.len()).map_err(DataError::Invalid)?,
                        width
                    )
                    .map_err(DataError::Invalid)?
                ];
                entries
                    .iter()
                    .zip(values)
                    .for_each(|(&(row, column), value)| {
                        dense[row as usize * width + column as usize] += value
                    });
                Some((Role::Features, Field::floats(width, dense)?))
            }
            (None, None) => None,
        };
        let labels = self
            .first_of(&["y", "labels", "target"])?
            .map(|array| {
                Labels::from_numbers(
                    array.row_width(),
                    array.values().map(|value| value as f32).collect(),
                )
            })
            .transpose()?;
        let rows = features
            .as_ref()
            .map(|(_, field)| field.rows())
            .or(labels.as_ref().map(Labels::rows));
        let mut graph = graph(edges, stated.or(rows), rows.unwrap_or(0))?;
        let on_edges = [
            self.array("edge_weight")?
                .map(|array| array.to_floats())
                .transpose()?
                .or(weights)
                .map(|field| (Role::Weights, field)),
            self.array("edge_attr")?
                .map(|array| inputs(&array))
                .transpose()?,
            self.array("edge_type")?
                .map(|array| array.to_codes())
                .transpose()?
                .map(|field| (Role::Relations, field)),
            self.array("edge_time")?
                .map(|array| (Role::Times, Field::numbers(array.values().collect()))),
        ];
        for (role, field) in on_edges.into_iter().flatten() {
            graph = graph.with_edge_field(role, field)?;
        }
        if let Some((role, field)) = features {
            graph = graph.with_node_field(role, field)?;
        }
        let Some(labels) = labels else {
            return Ok(Contents::Graph(graph));
        };
        let (nodes, mut dataset) = (labels.rows(), NodeDataset::new(graph, labels)?);
        for (split, name) in Split::ALL
            .into_iter()
            .zip(["train_mask", "val_mask", "test_mask"])
        {
            let Some(mask) = self.array(name)? else {
                continue;
            };
            ensure!(
                mask.shape() == [nodes],
                DataError::Invalid,
                "`{name}` is {mask:?}, but there are {nodes} nodes"
            );
            let marked = mask.values().enumerate().filter(|(_, mark)| *mark != 0.0);
            dataset = dataset.with_labelled_among(split, marked.map(|(node, _)| node))?;
        }
        Ok(Contents::Nodes(dataset))
    }

    fn bytes(&mut self, name: &str) -> Result<Option<Vec<u8>>, DataError> {
        match self.zip.by_name(&format!("{name}.npy")) {
            Ok(member) => {
                ensure!(
                    member.size() <= MAX_FILE_BYTES,
                    DataError::Invalid,
                    "`{name}` is over the limit of {MAX_FILE_BYTES} bytes"
                );
                let size = member.size();
                file::read_up_to(member, size, self.path).map(Some)
            }
            Err(ZipError::FileNotFound) => Ok(None),
            Err(error) => Err(DataError::Invalid(format!("in `{name}`: {error}"))),
        }
    }

    fn array(&mut self, name: &str) -> Result<Option<Array>, DataError> {
        self.bytes(name)?
            .map(|bytes| {
                Array::parse(&bytes)
                    .map_err(|cause| DataError::Invalid(format!("in `{name}`: {cause}")))
            })
            .transpose()
    }

    fn first_of(&mut self, names: &[&str]) -> Result<Option<Array>, DataError> {
        names
            .iter()
            .find_map(|name| self.array(name).transpose())
            .transpose()
    }

    fn indices(&mut self, name: &str) -> Result<Option<Vec<u32>>, DataError> {
        self.array(name)?
            .map(|array| {
                array
                    .indices(MAX_COUNT)
                    .map_err(|cause| DataError::Invalid(format!("in `{name}`, {cause}")))
            })
            .transpose()
    }

    fn sparse(&mut self, prefix: &str) -> Result<Option<Sparse>, DataError> {
        let mut part = |name: &str| self.indices(&format!("{prefix}{name}"));
        let (Some(shape), offsets, indices, rows, columns) = (
            part("shape")?,
            part("indptr")?,
            part("indices")?,
            part("row")?,
            part("col")?,
        ) else {
            return Ok(None);
        };
        let damaged = || {
            DataError::Invalid(format!(
                "the arrays of the SciPy matrix `{prefix}*` do not fit each other"
            ))
        };
        let shape = <[u32; 2]>::try_from(shape).map_err(|_| damaged())?;
        let by_column = self
            .bytes(&format!("{prefix}format"))?
            .is_some_and(|format| {
                format.ends_with(b"csc") || format.ends_with(b"c\0\0\0s\0\0\0c\0\0\0")
            });
        let entries: Pairs = match (offsets, indices, rows, columns) {
            (Some(offsets), Some(indices), ..) => {
                let fit = offsets.len() == shape[usize::from(by_column)] as usize + 1
                    && offsets[0] == 0
                    && offsets.is_sorted()
                    && offsets.last() == Some(&(indices.len() as u32));
                if !fit {
                    return Err(damaged());
                }
                let outer = offsets
                    .array_windows()
                    .zip(0..)
                    .flat_map(|([start, end], outer)| {
                        std::iter::repeat_n(outer, (end - start) as usize)
                    });
                outer
                    .zip(indices)
                    .map(|(outer, inner)| {
                        if by_column {
                            (inner, outer)
                        } else {
                            (outer, inner)
                        }
                    })
                    .collect()
            }
            (_, _, Some(rows), Some(columns)) if rows.len() == columns.len() => {
                rows.into_iter().zip(columns).collect()
            }
            _ => return Err(damaged()),
        };
        let values: Vec<f32> = self
            .array(&format!("{prefix}data"))?
            .ok_or_else(damaged)?
            .values()
            .map(|value| value as f32)
            .collect();
        if values.len() != entries.len()
            || entries
                .iter()
                .any(|&(row, column)| row >= shape[0] || column >= shape[1])
        {
            return Err(damaged());
        }
        Ok(Some(Sparse {
            shape: shape.map(|len| len as usize),
            entries,
            values,
        }))
    }
}

/// Integers are codes, except for zeros and ones, which are as good as features.
fn inputs(array: &Array) -> Result<(Role, Field), DataError> {
    let has_codes = array.has_integers()
        && array
            .values()
            .all(|value| (0.0..MAX_CODES as f64).contains(&value))
        && array.values().any(|value| value > 1.0);
    Ok(if has_codes {
        (Role::Codes, array.to_codes()?)
    } else {
        (Role::Features, array.to_floats()?)
    })
}
