//! Relations that stand for paths along other relations.

use burn_gnn_graph::Topology;

use super::nodes_between;
use crate::{DataError, EdgeSet, Field, GraphData, error::ensure};

impl GraphData {
    /// Adds a relation with an edge from the start to the end of every path along `relations`, like PyG's `AddMetaPaths`.
    ///
    /// The new edges are distinct, and their field `paths` holds the number of paths that each stands for. They would
    /// reveal any links that are later held out for testing, so for link prediction, remove those first.
    ///
    /// ```
    /// # use burn_gnn_data::*;
    /// # use burn_gnn_graph::{Nodes, Topology};
    /// let writes = Topology::from_edges(Nodes::Bipartite { sources: 3, targets: 1 }, [(0, 0), (2, 0)])?;
    /// let nodes = [NodeSet::new("author", 3), NodeSet::new("paper", 1)];
    /// let graph = GraphData::from_sets(nodes, [EdgeSet::new(("author", "writes", "paper"), writes)])?;
    /// let graph = graph.add_reverse_relations()?.with_metapath("coauthor", &["writes", "rev_writes"])?;
    /// assert!(graph.edge_sets()[2].topology().edges().eq([(0, 0), (0, 2), (2, 0), (2, 2)]));
    /// # Ok::<(), DataError>(())
    /// ```
    ///
    /// # Errors
    ///
    /// If the graph is typed, if a relation does not start at the node type where the previous one ends, or if the paths
    /// pass edges or nodes that have times. The new edges would have none, and so would leak the future.
    pub fn with_metapath(self, name: &str, relations: &[&str]) -> Result<Self, DataError> {
        ensure!(!self.is_typed(), DataError::Invalid, "a metapath needs a graph with an edge set for each relation");
        ensure!(relations.len() > 1, DataError::Invalid, "the metapath `{name}` needs at least two relations");
        let sets: Vec<usize> = relations.iter().map(|name| self.relation(name)).collect::<Result<_, _>>()?;
        let first = &self.edges[sets[0]].topology;
        let (mut topology, mut paths) = (first.clone(), vec![1.0; first.num_edges()]);
        for &[previous, next] in sets.array_windows() {
            let (before, after, middle) = (&self.edges[previous], &self.edges[next], self.ends[previous][1]);
            ensure!(
                middle == self.ends[next][0],
                DataError::Invalid,
                "in the metapath `{name}`, `{}` does not start where `{}` ends",
                after.relation,
                before.relation
            );
            ensure!(
                [&before.fields, &after.fields, &self.nodes[middle].fields]
                    .iter()
                    .all(|fields| fields.times().is_none()),
                DataError::Invalid,
                "the metapath `{name}` passes edges or nodes that have times, which its own edges would not respect"
            );
            (topology, paths) = topology.compose_counted(&paths, &after.topology)?;
        }
        let ends = [self.ends[sets[0]][0], self.ends[sets[sets.len() - 1]][1]];
        let topology = Topology::from_edges(nodes_between(ends, |set| self.nodes[set].count()), topology.edges())?;
        let relation = (self.nodes[ends[0]].name(), name, self.nodes[ends[1]].name());
        let added = EdgeSet::new(relation, topology).with_field("paths", Field::numbers(paths))?;

        let Self { nodes, mut edges, mut reverses, mut mirrors, .. } = self;
        edges.push(added);
        // Each list is either empty or has an entry for every relation.
        reverses.extend((!reverses.is_empty()).then_some(None));
        mirrors.extend((!mirrors.is_empty()).then_some(None));
        Ok(Self { reverses, mirrors, ..Self::from_sets(nodes, edges)? })
    }
}
