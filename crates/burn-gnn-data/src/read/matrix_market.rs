//! Matrix Market, as a graph's adjacency matrix.

use std::{borrow::Cow, path::Path};

use burn_gnn_graph::Topology;

use super::table::{Comments, Records};
use crate::{
    DataError, EdgeSet, Field, GraphData, NodeSet, Role,
    error::{ensure, quoted},
    file::{self, DecimalMark, blame, blame_line},
    graph::{EDGE, NODE, nodes_between},
    limits::claimed_nodes,
};

/// Reads a Matrix Market file as an adjacency matrix. Each entry gives an edge from its row to its column, and its
/// value is the edge's weight.
///
/// Node ids count from 1, as in the file. In a symmetric matrix, each off-diagonal entry is followed by its reverse
/// edge, whose weight is negated if the matrix is skew-symmetric. A matrix that is not square gives a bipartite graph
/// with the node types `row` and `column`. In the dense `array` format, zeros give no edges.
pub fn read_matrix_market(path: impl AsRef<Path>) -> Result<GraphData, DataError> {
    parse(path.as_ref(), &file::text(path.as_ref())?)
}

struct Kind {
    is_dense: bool,
    has_values: bool,
    /// The factor of a mirrored entry.
    mirror: Option<f32>,
}

impl Kind {
    fn parse(text: &str) -> Result<Self, String> {
        let banner = text.trim_start().split(['\r', '\n']).next().unwrap_or_default().to_lowercase();
        // The Network Repository's files have one percent sign.
        ensure!(
            banner.starts_with('%') && banner.trim_start_matches('%').starts_with("matrixmarket"),
            String::from,
            "a Matrix Market file starts with %%MatrixMarket"
        );
        let unsupported =
            || format!("expected a matrix of real, integer or pattern entries, found {}", quoted(&banner));
        let [
            _,
            "matrix",
            layout @ ("coordinate" | "array"),
            values @ ("real" | "double" | "integer" | "unsigned-integer" | "pattern"),
            symmetry,
        ] = banner.split_whitespace().collect::<Vec<_>>()[..]
        else {
            return Err(unsupported());
        };
        let mirror = match symmetry {
            "general" => None,
            "symmetric" | "hermitian" => Some(1.0),
            "skew-symmetric" => Some(-1.0),
            _ => return Err(unsupported()),
        };
        Ok(Self { is_dense: layout == "array", has_values: values != "pattern" || layout == "array", mirror })
    }
}

pub fn parse(path: &Path, text: &str) -> Result<GraphData, DataError> {
    let kind = Kind::parse(text).map_err(blame_line(path, 1))?;
    let text = text.replace('\t', " ");
    let mut records = Records::new(&text, b' ', Comments::All);
    let (mut pairs, mut weights) = (Vec::new(), Vec::new());
    let [rows, columns] = read_entries(&mut records, &kind, |row, column, value| {
        let mirrored = kind.mirror.filter(|_| row != column).map(|factor| (column, row, factor * value));
        for (source, target, weight) in [(row, column, value)].into_iter().chain(mirrored) {
            pairs.push((source as u32, target as u32));
            weights.push(weight);
        }
    })
    .map_err(|cause| blame_line(path, records.line.max(1))(cause))?;
    let [rows, columns] = [rows, columns].map(|count| claimed_nodes(count, pairs.len()).map_err(blame(path)));
    let counts = [rows?, columns?];
    let (names, ends) = if counts[0] == counts[1] { (&[NODE][..], [0, 0]) } else { (&["row", "column"][..], [0, 1]) };
    let mut edges = EdgeSet::new(
        (names[0], EDGE, names[ends[1]]),
        Topology::from_edges(nodes_between(ends, |set| counts[set]), pairs)?,
    );
    if kind.has_values {
        edges = edges.with_field(Role::Weights, Field::floats(1, weights)?)?;
    }
    GraphData::from_sets(names.iter().zip(counts).map(|(name, count)| NodeSet::from_one(name, count)), [edges])
}

/// Visits each entry, with its row and column from 0, and returns the size of the matrix.
fn read_entries(records: &mut Records, kind: &Kind, mut visit: impl FnMut(u64, u64, f32)) -> Result<[u64; 2], String> {
    let integer = |cell: &Cow<str>| {
        cell.parse::<u64>()
            .map_err(|_| format!("expected a whole number, found {}", quoted(cell)))
    };
    ensure!(records.advance()?, String::from, "the line with the size is missing");
    let size = records.cells.iter().map(integer).collect::<Result<Vec<_>, _>>()?;
    let skips_diagonal = kind.mirror == Some(-1.0);
    let (rows, columns, promised) = match (kind.is_dense, &size[..]) {
        (false, &[rows, columns, entries]) => (rows, columns, entries),
        (true, &[rows, columns]) if kind.mirror.is_none() => (rows, columns, rows.saturating_mul(columns)),
        (true, &[rows, columns]) => (
            rows,
            columns,
            rows.saturating_mul(if skips_diagonal { rows.saturating_sub(1) } else { rows.saturating_add(1) }) / 2,
        ),
        _ => {
            return Err(format!(
                "expected the size as rows, columns{}",
                if kind.is_dense { "" } else { " and entries" }
            ));
        }
    };
    ensure!(kind.mirror.is_none() || rows == columns, String::from, "a symmetric matrix cannot be {rows} by {columns}");
    let first_row = |column: u64| kind.mirror.map_or(0, |_| column + u64::from(skips_diagonal));
    let mut dense = (0..columns).flat_map(|column| (first_row(column)..rows).map(move |row| (row, column)));
    let (width, mut count, mut triangle) = (if kind.is_dense { 1 } else { 2 + usize::from(kind.has_values) }, 0, None);
    while records.advance()? {
        let cells = &records.cells;
        ensure!(cells.len() == width, String::from, "expected {width} columns, found {}", cells.len());
        count += 1;
        ensure!(count <= promised, String::from, "there are more entries than the {promised} that the size promises");
        let (row, column) = match kind.is_dense {
            true => dense.next().unwrap_or_default(),
            false => (integer(&cells[0])?.wrapping_sub(1), integer(&cells[1])?.wrapping_sub(1)),
        };
        ensure!(
            row < rows && column < columns,
            String::from,
            "the entry is outside the matrix, whose rows are 1 to {rows} and columns 1 to {columns}"
        );
        ensure!(!skips_diagonal || row != column, String::from, "a skew-symmetric matrix has no diagonal");
        ensure!(
            kind.mirror.is_none() || row == column || *triangle.get_or_insert(row > column) == (row > column),
            String::from,
            "a symmetric matrix lists one triangle, but this entry is in the other"
        );
        let cell = &cells[width - 1];
        let value =
            if kind.has_values { cell.parse().ok().or_else(|| DecimalMark::Comma.parse(cell)) } else { Some(1.0) };
        let value = value
            .map(|value| value as f32)
            .filter(|value| value.is_finite())
            .ok_or_else(|| format!("expected a finite number, found {}", quoted(cell)))?;
        if !kind.is_dense || value != 0.0 {
            visit(row, column, value);
        }
    }
    ensure!(
        count == promised,
        String::from,
        "the file ends after {count} of the {promised} entries that its size promises"
    );
    Ok([rows, columns])
}
