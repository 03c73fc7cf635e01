//! The constructors of a topology, which validate the caller's node ids.

use crate::{
    End, GraphError, Id, Nodes, Topology,
    ids::{check_count, narrow, narrow_all},
    topology::Inner,
};

impl Topology {
    /// Builds a graph from `(source, target)` pairs. Duplicate edges and self-loops are kept. Returns an error if a
    /// node id is out of range.
    pub fn from_edges<I: Id>(
        nodes: impl Into<Nodes>,
        edges: impl IntoIterator<Item = (I, I)>,
    ) -> Result<Self, GraphError> {
        Self::from_mixed_pairs(nodes.into(), edges.into_iter())
    }

    /// Builds a graph from COO lists: edge `i` runs from `sources[i]` to `targets[i]`.
    pub fn from_lists<I: Id>(nodes: impl Into<Nodes>, sources: &[I], targets: &[I]) -> Result<Self, GraphError> {
        if sources.len() != targets.len() {
            return Err(GraphError::length("the list of targets", targets.len(), sources.len()));
        }
        let nodes = nodes.into().checked()?;
        check_count("edges", sources.len() as u128)?;
        match narrow_all(sources, nodes.count(End::Source)).zip(narrow_all(targets, nodes.count(End::Target))) {
            Some((sources, targets)) => Ok(Inner::trusted(nodes, sources, targets).finish()),
            // This finds the first edge that is out of range.
            None => Self::from_edges(nodes, sources.iter().zip(targets)),
        }
    }

    /// Builds a graph from CSR arrays with a row for each source: node `i` has an edge to each node in
    /// `targets[offsets[i]..offsets[i + 1]]`.
    pub fn from_csr(nodes: impl Into<Nodes>, offsets: &[impl Id], targets: &[impl Id]) -> Result<Self, GraphError> {
        let nodes = nodes.into().checked()?;
        let (rows, edges) = (nodes.count(End::Source), targets.len());
        if offsets.len() != rows + 1 {
            return Err(GraphError::length("the list of offsets", offsets.len(), rows + 1));
        }
        let mut previous = 0;
        for (position, offset) in offsets.iter().map(|offset| offset.widen()).enumerate() {
            let least = if position == rows { edges as i128 } else { previous };
            let most = if position == 0 { 0 } else { edges as i128 };
            if !(least..=most).contains(&offset) {
                return Err(GraphError::Offsets { position, offset, edges });
            }
            previous = offset;
        }
        let sources = offsets
            .windows(2)
            .enumerate()
            .flat_map(|(source, row)| std::iter::repeat_n(source, (row[1].widen() - row[0].widen()) as usize));
        Self::from_mixed_pairs(nodes, sources.zip(targets))
    }

    /// Builds the complete graph, which has an edge from every source to every target. The edges are ordered by source.
    ///
    /// `self_loops` sets whether the edges `i -> i` are included. It has no effect on a bipartite graph, where those
    /// edges are not self-loops and are always included.
    pub fn complete(nodes: impl Into<Nodes>, self_loops: bool) -> Result<Self, GraphError> {
        let nodes = nodes.into().checked()?;
        let (sources, targets) = (nodes.count(End::Source), nodes.count(End::Target));
        let skips_diagonal = !self_loops && !nodes.is_bipartite();
        let per_target = sources.saturating_sub(usize::from(skips_diagonal));
        check_count("edges", per_target as u128 * targets as u128)?;
        let pairs = (0..sources).flat_map(|source| (0..targets).map(move |target| (source, target)));
        Self::from_edges(nodes, pairs.filter(|(source, target)| !skips_diagonal || source != target))
    }

    /// Attaches the in-degree that each source node has in the full graph that this one was sampled from, not counting
    /// self-loops.
    ///
    /// Layers that normalise by degree then use these parent degrees. A transform that changes the edges discards them.
    pub fn with_parent_degrees(&self, degrees: &[f32]) -> Result<Self, GraphError> {
        self.nodes().require_shared_ids("with_parent_degrees")?;
        if degrees.len() != self.num_sources() {
            let expected = self.num_sources();
            return Err(GraphError::length("the list of degrees", degrees.len(), expected));
        }
        if let Some(node) = degrees.iter().position(|d| !d.is_finite() || *d < 0.0) {
            return Err(GraphError::ParentDegree { node, degree: degrees[node] });
        }
        let (sources, targets) = (self.ends(End::Source), self.ends(End::Target));
        Ok(Inner {
            parent_degrees: Some(degrees.into()),
            membership: self.0.membership.clone(),
            adjacency: self.0.adjacency.clone(),
            ..Inner::listed(self.nodes(), sources.clone(), targets.clone())
        }
        .finish())
    }

    fn from_mixed_pairs(nodes: Nodes, edges: impl Iterator<Item = (impl Id, impl Id)>) -> Result<Self, GraphError> {
        let nodes = nodes.checked()?;
        let expected = check_count("edges", edges.size_hint().0 as u128)?;
        let (mut sources, mut targets) = (Vec::with_capacity(expected), Vec::with_capacity(expected));
        for edge in Self::check_edges(nodes, edges)? {
            let [source, target] = edge?;
            sources.push(source);
            targets.push(target);
        }
        sources.shrink_to_fit();
        targets.shrink_to_fit();
        Ok(Inner::trusted(nodes, sources, targets).finish())
    }

    /// Validates `(source, target)` pairs one at a time as the iterator is consumed, without storing them.
    #[doc(hidden)]
    pub fn check_edges(
        nodes: Nodes,
        edges: impl Iterator<Item = (impl Id, impl Id)>,
    ) -> Result<impl Iterator<Item = Result<[u32; 2], GraphError>>, GraphError> {
        let nodes = nodes.checked()?;
        Ok(edges.enumerate().map(move |(edge, (source, target))| {
            check_count("edges", edge as u128 + 1)?;
            Ok([check_node(nodes, edge, End::Source, source)?, check_node(nodes, edge, End::Target, target)?])
        }))
    }
}

fn check_node(nodes: Nodes, edge: usize, end: End, id: impl Id) -> Result<u32, GraphError> {
    let count = nodes.count(end);
    narrow(id, count).map_err(|id| GraphError::NodeOutOfRange { edge, end, id, count })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn lists_give_the_edges_or_the_error_of_their_pairs() {
        let nodes = Nodes::Bipartite { sources: 5, targets: 3 };
        let outcome = |built: Result<Topology, GraphError>| {
            built.map(|graph| Vec::from_iter(graph.edges())).map_err(|error| error.to_string())
        };
        for (id, end) in [-1, 2, 3, 4, 5, 1 << 32].into_iter().flat_map(|id| [(id, 0), (id, 1)]) {
            let mut lists = [5, 3].map(|count| Vec::from_iter((0..40i64).map(|edge| edge % count)));
            lists[end][37] = id;
            let actual = outcome(Topology::from_lists(nodes, &lists[0], &lists[1]));
            assert_eq!(actual.is_ok(), (0..[5, 3][end]).contains(&id));
            assert_eq!(actual, outcome(Topology::from_edges(nodes, lists[0].iter().zip(&lists[1]))));
        }
    }
}
