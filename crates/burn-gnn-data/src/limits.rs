//! Limits on the memory that reading a file may allocate. `docs/data.md` lists them.

use crate::error::ensure;

/// The maximum size of one file, after decompression.
pub const MAX_FILE_BYTES: u64 = 1 << 31;
/// The maximum number of columns in one table.
pub const MAX_COLUMNS: usize = 1 << 20;
/// The maximum number of categories in one field, and of classes in one set of labels.
pub const MAX_CODES: usize = 1 << 24;
/// The maximum number of values in a dense array, including a matrix that is sparse in its file and dense once read.
pub const MAX_DENSE_VALUES: usize = 1 << 30;

/// The maximum decompressed size of a compressed file of this size. Real data compresses far less than a crafted file
/// can.
pub fn unpacked_bytes(packed: u64) -> u64 {
    packed.saturating_mul(256).clamp(1 << 28, MAX_FILE_BYTES)
}

/// Checks that a node count, which a header declares or an id implies, is plausible for a file with this many entries.
pub fn claimed_nodes(nodes: u64, entries: usize) -> Result<usize, String> {
    let limit = (entries as u64).saturating_mul(16).clamp(1 << 24, burn_gnn_graph::MAX_COUNT as u64);
    ensure!(
        nodes <= limit,
        String::from,
        "{nodes} nodes are over the limit of {limit} for a file with {entries} entries"
    );
    Ok(nodes as usize)
}

/// Checks that the size of a dense matrix is plausible for a file with this many entries, and returns its number of
/// values.
pub fn dense_values(rows: usize, width: usize, entries: usize) -> Result<usize, String> {
    let limit = entries.saturating_mul(1 << 13).clamp(1 << 26, MAX_DENSE_VALUES);
    let count = rows.checked_mul(width).filter(|&count| count <= limit);
    count.ok_or_else(|| {
        format!(
            "{rows} nodes of {width} features are over the limit of {limit} values for a file with {entries} entries"
        )
    })
}
