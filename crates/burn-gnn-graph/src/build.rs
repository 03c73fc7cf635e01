//! The constructors, where ids from outside are checked.

use crate::{
    End, GraphError, Id, Nodes, Topology,
    ids::{check_count, narrow},
    topology::Inner,
};

impl Topology {
    /// A graph from `(source, target)` pairs. Duplicates and self-loops are kept.
    pub fn from_edges<I: Id>(
        nodes: impl Into<Nodes>,
        edges: impl IntoIterator<Item = (I, I)>,
    ) -> Result<Self, GraphError> {
        Self::from_mixed_pairs(nodes.into(), edges.into_iter())
    }

    /// A graph whose edge `i` runs from `sources[i]` to `targets[i]`.
    pub fn from_lists<I: Id>(nodes: impl Into<Nodes>, sources: &[I], targets: &[I]) -> Result<Self, GraphError> {
        if sources.len() != targets.len() {
            return Err(GraphError::length("the list of targets", targets.len(), sources.len()));
        }
        Self::from_edges(nodes, sources.iter().zip(targets))
    }

    /// A graph in which source `i` sends to `targets[offsets[i]..offsets[i + 1]]`.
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

    /// Every edge from a source to a target, ordered by source.
    ///
    /// `self_loops` says whether a node sends to itself. A bipartite graph has none either way.
    pub fn complete(nodes: impl Into<Nodes>, self_loops: bool) -> Result<Self, GraphError> {
        let nodes = nodes.into().checked()?;
        let (sources, targets) = (nodes.count(End::Source), nodes.count(End::Target));
        let skips_diagonal = !self_loops && !nodes.is_bipartite();
        let per_target = sources.saturating_sub(usize::from(skips_diagonal));
        check_count("edges", per_target as u128 * targets as u128)?;
        let pairs = (0..sources).flat_map(|source| (0..targets).map(move |target| (source, target)));
        Self::from_edges(nodes, pairs.filter(|(source, target)| !skips_diagonal || source != target))
    }

    /// Records each source's in-degree, without self-loops, in the graph that this was sampled
    /// from. Layers that normalise by degree then use these. Changing the edges drops them.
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

    /// Checks `(source, target)` pairs one at a time, and keeps none.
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
