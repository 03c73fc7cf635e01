//! Reading data to train on.

use burn_gnn::data::{Contents, DataReader, Fields, GraphData};

use crate::Failure;

/// A model may allocate a row of parameters for each node and each category that a file declares. If there are more
/// than `FREE_CLAIMS` of them, the file must therefore have one entry for every `CLAIMS_PER_ENTRY`.
const FREE_CLAIMS: usize = 1 << 16;
const CLAIMS_PER_ENTRY: usize = 16;

/// Reads the data, and prints a warning for each part that was not used. Returns an error for a small file that would
/// need a huge model.
pub fn read_for_training(reader: &DataReader) -> Result<Contents, Failure> {
    let reading = reader.read()?;
    for note in reading.notes.iter().filter(|note| note.is_warning) {
        eprintln!("warning: {note}");
    }
    check_claims(reading.contents.graph())?;
    Ok(reading.contents)
}

fn check_claims(graph: &GraphData) -> Result<(), Failure> {
    let is_backed =
        |claimed: usize, entries: usize| claimed <= FREE_CLAIMS.max(entries.saturating_mul(CLAIMS_PER_ENTRY));
    let described = graph
        .node_sets()
        .iter()
        .filter(|set| set.fields().iter().len() > 0)
        .map(|set| set.count());
    let (nodes, edges) = (graph.num_nodes(), graph.num_edges());
    if !is_backed(nodes, 2 * edges + described.sum::<usize>()) {
        return Err(format!(
            "the data claims {nodes} nodes but has only {edges} edges, and a model would need a row of parameters for \
             each node; give the edges as an edge list, so that only the nodes that occur in it are counted"
        )
        .into());
    }
    let of_edges = graph.edge_sets().iter().map(|set| set.fields());
    for (role, field) in graph.node_sets().iter().map(|set| set.fields()).chain(of_edges).flat_map(Fields::iter) {
        let codes: usize = field.code_sizes().iter().sum();
        let entries = || (0..field.rows()).map(|row| field.row_codes(row).count()).sum();
        if codes > FREE_CLAIMS && !is_backed(codes, entries()) {
            return Err(format!(
                "`{role}` has category indices up to {codes} in only {} entries, and a model would need a row of \
                 parameters for each index; renumber the categories that occur from 0, or add `--lists features` if \
                 they are numeric features in a JSON file",
                entries()
            )
            .into());
        }
    }
    Ok(())
}
