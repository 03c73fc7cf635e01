//! Reading data to train on.

use burn_gnn::data::{Contents, DataReader, Fields, GraphData};

use crate::Failure;

/// A model may have a row for each node and for each code, so a file must have entries behind them: one for every
/// `CLAIMS_PER_ENTRY`, beyond the first `FREE_CLAIMS`.
const FREE_CLAIMS: usize = 1 << 16;
const CLAIMS_PER_ENTRY: usize = 16;

/// Reads, names what is left unused, and refuses a small file that would ask for a huge model.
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
        return Err(format!("the data claims {nodes} nodes for {edges} edges, and a model would need a row for each; give the edges as an edge list, whose nodes are those that occur").into());
    }
    let of_edges = graph.edge_sets().iter().map(|set| set.fields());
    for (role, field) in graph.node_sets().iter().map(|set| set.fields()).chain(of_edges).flat_map(Fields::iter) {
        let codes: usize = field.code_sizes().iter().sum();
        let entries = || (0..field.rows()).map(|row| field.row_codes(row).count()).sum();
        if codes > FREE_CLAIMS && !is_backed(codes, entries()) {
            return Err(format!("`{role}` has codes up to {codes} in only {} entries, and a model would need a row for each; number the codes that occur from 0, or if they are numbers in JSON, add `--lists features`", entries()).into());
        }
    }
    Ok(())
}
