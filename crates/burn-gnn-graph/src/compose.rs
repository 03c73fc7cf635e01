//! The composition of two sets of edges, which is the sparse product of their adjacency matrices.

use crate::{End, GraphError, Nodes, Topology, ids::check_count, topology::Inner};

impl Topology {
    /// Builds the graph with an edge from `a` to `c` wherever this graph has an edge from `a` to some `b`, and `next` has
    /// one from that `b` to `c`. Also returns the number of such paths for each edge.
    ///
    /// The edges are distinct, and sorted by source and then by target. The result is homogeneous if both graphs are, and
    /// bipartite otherwise. Returns an error unless this graph has as many targets as `next` has sources.
    pub fn compose(&self, next: &Self) -> Result<(Self, Vec<f64>), GraphError> {
        self.compose_counted(&vec![1.0; self.num_edges()], next)
    }

    /// Like `compose`, for edges that each stand for `paths` paths already.
    #[doc(hidden)]
    pub fn compose_counted(&self, paths: &[f64], next: &Self) -> Result<(Self, Vec<f64>), GraphError> {
        if self.num_targets() != next.num_sources() {
            return Err(GraphError::length(
                "the list of the second graph's sources",
                next.num_sources(),
                self.num_targets(),
            ));
        }
        let (leaving, onward) = (self.ends(End::Source).groups().view(), next.adjacency(End::Source).view());
        let (middles, mut counts) = (self.ends(End::Target).as_slice(), vec![0.0; next.num_targets()]);
        let mut reach = |source: usize| {
            let mut reached = Vec::new();
            for &edge in &leaving.columns[leaving.row(source)] {
                for &target in &onward.columns[onward.row(middles[edge as usize] as usize)] {
                    if counts[target as usize] == 0.0 {
                        reached.push(target);
                    }
                    counts[target as usize] += paths[edge as usize];
                }
            }
            Vec::from_iter(reached.into_iter().map(|target| (target, std::mem::take(&mut counts[target as usize]))))
        };
        // Paths through hubs can give far too many edges, so those are counted before any is stored.
        let total = (0..self.num_sources())
            .try_fold(0, |total, source| check_count("edges", (total + reach(source).len()) as u128))?;
        let (mut sources, mut targets, mut totals) =
            (Vec::with_capacity(total), Vec::with_capacity(total), Vec::with_capacity(total));
        for source in 0..self.num_sources() {
            let mut reached = reach(source);
            reached.sort_unstable_by_key(|&(target, _)| target);
            sources.resize(sources.len() + reached.len(), source as u32);
            targets.extend(reached.iter().map(|&(target, _)| target));
            totals.extend(reached.iter().map(|&(_, count)| count));
        }
        let nodes = match (self.nodes(), next.nodes()) {
            (Nodes::Square(count), Nodes::Square(_)) => Nodes::Square(count),
            _ => Nodes::Bipartite { sources: self.num_sources(), targets: next.num_targets() },
        };
        let membership = match (&self.0.membership, &next.0.membership) {
            (Some([first, middle]), Some([same, last]))
                if middle.bound() == same.bound() && middle.as_slice() == same.as_slice() =>
            {
                Some([first.clone(), last.clone()])
            }
            _ => None,
        };
        Ok((Inner { membership, ..Inner::trusted(nodes, sources, targets) }.finish(), totals))
    }
}
