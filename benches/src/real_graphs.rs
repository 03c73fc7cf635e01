//! The real graphs, each from its folder under `--data`.

use std::path::Path;

use burn_gnn::data::{DataError, GraphReader, Split, read_triples};

use crate::generator::{EdgeList, TypedEdges};

pub const NOTRE_DAME: &str = "web-NotreDame";
pub const FB15K: &str = "FB15k-237";

fn missing(name: &str) -> DataError {
    DataError::Invalid(format!("{name} needs `--data DIR`"))
}

pub fn notre_dame(data: Option<&Path>) -> Result<(usize, EdgeList), DataError> {
    let folder = data.ok_or_else(|| missing(NOTRE_DAME))?.join(NOTRE_DAME);
    let graph = GraphReader::new().with_edges(folder.join("web-NotreDame.txt.gz")).read()?;
    let edges = graph.edges().topology().edges().collect();
    Ok((graph.num_nodes(), edges))
}

/// The training triples, from head to tail.
pub fn fb15k(data: Option<&Path>) -> Result<TypedEdges, DataError> {
    let dataset = read_triples(data.ok_or_else(|| missing(FB15K))?.join(FB15K))?;
    let triples = dataset.links(Split::Train).triples().iter();
    let (types, edges) = triples.map(|&(relation, source, target)| (relation, (source, target))).unzip();
    let graph = dataset.graph(Split::Train);
    Ok(TypedEdges { nodes: graph.num_nodes(), relations: graph.num_relations(), edges, types })
}
