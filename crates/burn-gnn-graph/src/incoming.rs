//! The incoming edges of each node, in the form that samplers read and that graph stores keep on disk.

use std::{ops::Range, sync::Arc};

use crate::{Csr, CsrView, End, Ids, Nodes, Shared, Topology, ids::check_count, topology::Inner};

/// The incoming edges of each node, as a plain CSR with a row for each target. Within a row, edges keep the order of
/// the edge list.
#[derive(Clone)]
pub struct Incoming {
    /// The position at which each row starts, followed by the number of edges.
    pub offsets: Shared<u32>,
    /// The source of each edge.
    pub sources: Shared<u32>,
    /// The position of each edge in the edge list.
    pub edges: Shared<u32>,
}

impl Incoming {
    /// Borrows the arrays as a CSR whose rows are the targets and whose columns are the sources.
    #[inline]
    pub fn view(&self) -> CsrView<'_> {
        CsrView::unsplit(&self.offsets, &self.sources)
    }

    fn fits(&self, nodes: Nodes, edges: usize) -> bool {
        let offsets = &*self.offsets;
        offsets.len() == nodes.count(End::Target) + 1
            && offsets.is_sorted()
            && (offsets[0], offsets[offsets.len() - 1] as usize) == (0, edges)
            && are_below(&self.sources, edges, nodes.count(End::Source))
            && are_below(&self.edges, edges, edges)
    }
}

fn are_below(ids: &[u32], count: usize, bound: usize) -> bool {
    ids.len() == count && ids.iter().copied().max().is_none_or(|most| (most as usize) < bound)
}

struct Part(Csr, Range<usize>);

impl AsRef<[u32]> for Part {
    fn as_ref(&self) -> &[u32] {
        &self.0.as_ref()[self.1.clone()]
    }
}

impl Topology {
    /// The edges grouped by target. They are sorted on first use, unless they came from a graph store.
    #[doc(hidden)]
    pub fn incoming(&self) -> Incoming {
        self.0.stored.clone().unwrap_or_else(|| {
            let part = |csr: &Csr, range| Shared::Foreign(Arc::new(Part(csr.clone(), range)));
            let (csr, edges) = (self.adjacency(End::Target), self.num_edges());
            Incoming {
                offsets: part(csr, edges..edges + self.num_targets() + 1),
                sources: part(csr, 0..edges),
                edges: part(self.ends(End::Target).groups(), 0..edges),
            }
        })
    }

    /// The incoming edges that were passed to [`from_stored`](Self::from_stored), if it built this graph.
    #[doc(hidden)]
    pub fn stored(&self) -> Option<&Incoming> {
        self.0.stored.as_ref()
    }

    /// Builds a graph on existing arrays, such as mapped files, without copying them. Returns `None` if a size or an id
    /// is out of range.
    #[doc(hidden)]
    pub fn from_stored(nodes: Nodes, [sources, targets]: [Shared<u32>; 2], incoming: Incoming) -> Option<Self> {
        let nodes = nodes.checked().ok()?;
        let edges = check_count("edges", sources.len() as u128).ok()?;
        let ids = |ids: Shared<u32>, end| {
            let bound = nodes.count(end);
            are_below(&ids, edges, bound).then(|| Ids::sharing(bound, ids))
        };
        let listed = Inner::listed(nodes, ids(sources, End::Source)?, ids(targets, End::Target)?);
        let stored = Some(incoming.fits(nodes, edges).then_some(incoming)?);
        Some(Inner { stored, ..listed }.finish())
    }
}
