//! Transforms that change the edges, and keep every node and a batch's membership.

use crate::{End, GraphError, Id, Ids, Nodes, Topology, ids::check_count, topology::Inner};

impl Topology {
    /// Appends a self-loop, in node order, for each target node that has none. Returns an error for a bipartite graph.
    pub fn add_self_loops(&self) -> Result<Self, GraphError> {
        self.nodes().require_shared_ids("add_self_loops")?;
        let mut has_loop = vec![false; self.num_targets()];
        for own in self.self_loops() {
            has_loop[own.node as usize] = true;
        }
        let missing = (0..self.num_targets() as u32).filter(|&node| !has_loop[node as usize]);
        self.append(missing.map(|node| (node, node)).collect())
    }

    /// Removes the self-loops. Also returns the original position of each remaining edge.
    pub fn remove_self_loops(&self) -> (Self, Ids) {
        let bipartite = self.nodes().is_bipartite();
        let kept = self.edges_where(|source, target| bipartite || source != target);
        (self.pick_edges(kept.as_slice()), kept)
    }

    /// Keeps every node, and only the edges at these positions, in the given order. Also returns the positions as
    /// [`Ids`].
    pub fn select_edges(&self, edges: impl IntoIterator<Item: Id>) -> Result<(Self, Ids), GraphError> {
        let kept = Ids::new(self.num_edges(), edges)?;
        Ok((self.pick_edges(kept.as_slice()), kept))
    }

    /// Swaps the source and the target of every edge. The reverse of a block is bipartite.
    pub fn reverse(&self) -> Self {
        let nodes = match self.nodes() {
            Nodes::Square(count) => Nodes::Square(count),
            _ => Nodes::Bipartite { sources: self.num_targets(), targets: self.num_sources() },
        };
        let (sources, targets) = (self.ends(End::Target), self.ends(End::Source));
        let [by_source, by_target] = self.0.adjacency.clone();
        Inner {
            membership: self.0.membership.clone().map(|[sources, targets]| [targets, sources]),
            adjacency: [by_target, by_source],
            ..Inner::listed(nodes, sources.clone(), targets.clone())
        }
        .finish()
    }

    /// Makes the graph undirected by appending the reverse of each edge that lacks one, so that any two nodes have the
    /// same number of edges in each direction.
    ///
    /// Also returns, for each edge of the result, the position of the original edge that it comes from. Returns an
    /// error if the graph is not homogeneous.
    pub fn symmetrize(&self) -> Result<(Self, Ids), GraphError> {
        self.nodes().require_square("symmetrize")?;
        let (sources, targets) = (self.ends(End::Source).as_slice(), self.ends(End::Target).as_slice());
        let unordered = |source: u32, target: u32| (source.min(target), source.max(target));
        let mut unmatched = Vec::new();
        for pair in self.sorted_by(unordered).chunk_by(|a, b| a.0 == b.0) {
            let ((low, high), _) = pair[0];
            let leaving = |node| {
                let edges = pair.iter().map(|&(_, edge)| edge);
                edges.filter(move |&edge| sources[edge as usize] == node)
            };
            unmatched.extend(leaving(low).skip(leaving(high).count()));
            unmatched.extend(leaving(high).skip(leaving(low).count()));
        }
        unmatched.sort_unstable();
        let reversed = unmatched.iter().map(|&edge| (targets[edge as usize], sources[edge as usize]));
        let symmetric = self.append(reversed.collect())?;
        let origins = (0..self.num_edges() as u32).chain(unmatched).collect();
        Ok((symmetric, Ids::trusted(self.num_edges(), origins)))
    }

    /// Removes duplicate edges, keeping the first of each set. Also returns, for each original edge, the position of
    /// the edge that it was merged into.
    pub fn merge_duplicates(&self) -> (Self, Ids) {
        // Each entry first holds the earliest equal edge. One more pass replaces it with that edge's new position.
        let mut merged_into = vec![0; self.num_edges()];
        for equal in self.sorted_by(|source, target| (source, target)).chunk_by(|a, b| a.0 == b.0) {
            for &(_, edge) in equal {
                merged_into[edge as usize] = equal[0].1;
            }
        }
        let mut kept = Vec::new();
        for edge in 0..self.num_edges() {
            let first = merged_into[edge] as usize;
            if first == edge {
                merged_into[edge] = kept.len() as u32;
                kept.push(edge as u32);
            } else {
                merged_into[edge] = merged_into[first];
            }
        }
        (self.pick_edges(&kept), Ids::trusted(kept.len(), merged_into))
    }

    /// For each edge, the position of the first edge between the same two nodes, in either direction.
    #[doc(hidden)]
    pub fn pair_leaders(&self) -> Vec<u32> {
        let mut leaders = vec![0; self.num_edges()];
        let sorted = self.sorted_by(|source, target| (source.min(target), source.max(target)));
        for pair in sorted.chunk_by(|a, b| a.0 == b.0) {
            for &(_, edge) in pair {
                leaders[edge as usize] = pair[0].1;
            }
        }
        leaders
    }

    pub(crate) fn edges_where(&self, keep: impl Fn(u32, u32) -> bool) -> Ids {
        let kept = self.edges().zip(0..).filter(|&((source, target), _)| keep(source, target));
        Ids::trusted(self.num_edges(), kept.map(|(_, edge)| edge).collect())
    }

    /// Each edge's key and position, sorted by both.
    fn sorted_by(&self, key: impl Fn(u32, u32) -> (u32, u32)) -> Vec<((u32, u32), u32)> {
        let mut keyed: Vec<_> = self.edges().map(|(source, target)| key(source, target)).zip(0..).collect();
        keyed.sort_unstable();
        keyed
    }

    fn pick_edges(&self, edges: &[u32]) -> Self {
        let [sources, targets] = [End::Source, End::Target].map(|end| self.ends(end).pick(edges));
        self.on_same_nodes(Inner::listed(self.nodes(), sources, targets))
    }

    fn append(&self, edges: Vec<(u32, u32)>) -> Result<Self, GraphError> {
        check_count("edges", self.num_edges() as u128 + edges.len() as u128)?;
        let (sources, targets) = self.edges().chain(edges).unzip();
        Ok(self.on_same_nodes(Inner::trusted(self.nodes(), sources, targets)))
    }

    fn on_same_nodes(&self, graph: Inner) -> Self {
        Inner { membership: self.0.membership.clone(), ..graph }.finish()
    }
}
