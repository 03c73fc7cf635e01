//! Auxiliary graphs and indices that operations derive from a graph, and that the graph caches.

use burn::tensor::{DType, Tensor};

use super::{Graph, Index, Nodes};

/// One added self-loop per target, which replaces any self-loops among the graph's edges.
pub(crate) struct AddedLoops {
    /// The added loops alone.
    pub graph: Graph,
    /// The target of each edge. A replaced self-loop goes to an extra group instead, whose id is the number of targets.
    pub edge_groups: Index,
    /// The ids of `edge_groups`, followed by the target of each added self-loop.
    pub groups: Index,
}

const IN_RANGE: &str = "the ids are the graph's own";

impl Graph {
    pub(crate) fn added_loops(&self) -> &AddedLoops {
        self.0.added_loops.get_or_init(|| {
            let (targets, device) = (self.num_targets() as u32, self.device());
            let groups =
                (self.topology().edges()).map(|(source, target)| if source == target { targets } else { target });
            let bound = self.num_targets() + 1;
            AddedLoops {
                graph: Self::from_edges(self.nodes(), (0..targets).map(|node| (node, node)), device).expect(IN_RANGE),
                edge_groups: Index::new(bound, groups.clone(), device).expect(IN_RANGE),
                groups: Index::new(bound, groups.chain(0..targets), device)
                    .expect("edges and nodes together fit 31 bits"),
            }
        })
    }

    /// `[edges, 1]`: zero for a self-loop, and otherwise one.
    pub(crate) fn is_no_loop(&self, dtype: DType) -> Tensor<2> {
        self.constant(("is no loop", 0), ([self.num_edges(), 1], dtype), || {
            let edges = self.topology().edges();
            edges.map(|(source, target)| f64::from(source != target)).collect()
        })
    }

    /// The graph with its self-loops replaced by one per target, which come last. The index has the original ids of the
    /// other edges.
    pub(crate) fn with_one_loop_each(&self) -> &(Self, Index) {
        self.0.with_one_loop_each.get_or_init(|| {
            let (graph, kept) = self.remove_self_loops();
            let looped = graph.add_self_loops();
            (looped.expect("edges and nodes together fit 31 bits"), kept)
        })
    }

    /// All targets as one group, even in a batch.
    pub(crate) fn whole(&self) -> &Index {
        let zeros = std::iter::repeat_n(0u32, self.num_targets());
        (self.0.whole).get_or_init(|| Index::new(1, zeros, self.device()).expect(IN_RANGE))
    }

    /// The target of each row, when `count` tensors with a row per target are concatenated along the first axis.
    pub(crate) fn repeated_targets(&self, count: usize) -> Index {
        self.0.repeated_targets.get_or(count, || {
            let targets = (0..count).flat_map(|_| 0..self.num_targets());
            Index::new(self.num_targets(), targets, self.device()).expect("relations times nodes fit 31 bits")
        })
    }

    /// The cached [`reverse`](Self::reverse). It holds no reference to this graph, so the two are freed together.
    pub(crate) fn reversed(&self) -> &Self {
        self.0.reversed.get_or_init(|| self.reverse())
    }

    /// The bipartite graph from each edge to its target. Aggregating over it sums per-edge values into the targets.
    pub(crate) fn incidence(&self) -> &Self {
        self.0.incidence.get_or_init(|| {
            let nodes = Nodes::Bipartite { sources: self.num_edges(), targets: self.num_targets() };
            let edges = (0..).zip(self.targets().as_slice().iter().copied());
            Self::from_edges(nodes, edges, self.device()).expect(IN_RANGE)
        })
    }
}
