//! A counting sort by target, in bounded memory.

use burn_gnn_graph::Incoming;

use super::StoreWriter;
use crate::{DataError, read::Sink};

/// Each pass over the edges fills one window of the result, so every file is read and written in order.
pub(super) fn by_target(
    store: &StoreWriter,
    [sources, targets]: [&[u32]; 2],
    nodes: usize,
) -> Result<Incoming, DataError> {
    let mut offsets = vec![0u32; nodes + 1];
    for &target in targets {
        offsets[target as usize + 1] += 1;
    }
    for node in 0..nodes {
        offsets[node + 1] += offsets[node];
    }
    let row_at = |position: usize| offsets.partition_point(|&own| own as usize <= position) - 1;

    let (mut columns, mut positions) = (store.array(1)?, store.array(1)?);
    let size = (store.buffer_bytes / size_of::<[u32; 2]>()).max(1);
    let mut window = vec![[0; 2]; size.min(targets.len())];
    for start in (0..targets.len()).step_by(size) {
        let window = &mut window[..size.min(targets.len() - start)];
        let first_row = row_at(start);
        let mut next = offsets[first_row..=row_at(start + window.len() - 1)].to_vec();
        for (edge, &target) in targets.iter().enumerate() {
            if let Some(slot) = next.get_mut((target as usize).wrapping_sub(first_row)) {
                // The first and the last row may reach outside the window.
                if let Some(place) = window.get_mut((*slot as usize).wrapping_sub(start)) {
                    *place = [sources[edge], edge as u32];
                }
                *slot += 1;
            }
        }
        columns.extend(window.iter().map(|&[source, _]| source))?;
        positions.extend(window.iter().map(|&[_, edge]| edge))?;
    }
    Ok(Incoming { offsets: store.copy(&offsets, 1)?, sources: columns.finish()?, edges: positions.finish()? })
}
