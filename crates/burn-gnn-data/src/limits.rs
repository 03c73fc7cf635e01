//! How much a file may make us allocate. `docs/data.md` states these.

use crate::error::ensure;

/// Of one file, after unpacking.
pub const MAX_FILE_BYTES: u64 = 1 << 31;
/// Of one table.
pub const MAX_COLUMNS: usize = 1 << 20;
/// The codes of one field, and the classes of one set of labels.
pub const MAX_CODES: usize = 1 << 24;
/// Of a table that is stored sparsely and held densely.
pub const MAX_DENSE_VALUES: usize = 1 << 30;

/// What a compressed file of this size may unpack to. Real data shrinks far less than a file can be made to.
pub fn unpacked_bytes(packed: u64) -> u64 {
    packed.saturating_mul(256).clamp(1 << 28, MAX_FILE_BYTES)
}

/// Checks a number of nodes that a header or an id claims, against the entries that back it.
pub fn claimed_nodes(nodes: u64, entries: usize) -> Result<usize, String> {
    let limit = (entries as u64).saturating_mul(16).clamp(1 << 24, burn_gnn_graph::MAX_COUNT as u64);
    ensure!(
        nodes <= limit,
        String::from,
        "{nodes} nodes are over the limit of {limit} for a file with {entries} entries"
    );
    Ok(nodes as usize)
}

/// Checks the size of a dense table against the entries that fill it, and returns its number of values.
pub fn dense_values(rows: usize, width: usize, entries: usize) -> Result<usize, String> {
    let limit = entries.saturating_mul(1 << 13).clamp(1 << 26, MAX_DENSE_VALUES);
    let count = rows.checked_mul(width).filter(|&count| count <= limit);
    count.ok_or_else(|| {
        format!(
            "{rows} nodes of {width} features are over the limit of {limit} values for a file with {entries} entries"
        )
    })
}
