//! The information that a sampled subgraph keeps about its parent, which is the full graph that it was drawn from.

use std::sync::{Arc, OnceLock};

use crate::{End, Topology, topology::Inner};

/// Marks a topology as the sampled neighbourhood of some seed nodes.
#[derive(Clone)]
pub struct Sampling {
    /// The number of message passing steps for which the sample is deep enough to stand in for the full graph at the
    /// seed nodes. It is `None` if the user accepts an approximation, and then no layer rejects the sample.
    pub hops: Option<usize>,
    /// The degrees of the nodes in the full graph. It is `None` for a bipartite graph, where no layer normalises by
    /// degree.
    pub parent: Option<Arc<dyn ParentDegrees>>,
}

/// The degrees that a sample's nodes have in the full graph, which include the edges that were not sampled.
///
/// They are computed only when a layer asks for them. With `weighted`, a degree is the sum of the data's edge weights
/// instead of the number of edges.
pub trait ParentDegrees: Send + Sync {
    /// The in-degree of each node of the sample.
    fn incoming(&self, weighted: bool) -> &[InDegree];

    /// The out-degree of each node of the sample, not counting self-loops.
    fn outgoing(&self, weighted: bool) -> Vec<f64>;

    /// The largest out-degree in the full graph, not counting self-loops. It is `None` if it depends on a seed node's
    /// time.
    fn largest_outgoing(&self, weighted: bool) -> Option<f64>;
}

/// The in-degree of a node, with its self-loops counted separately.
#[derive(Debug, Clone, Copy, Default)]
pub struct InDegree {
    /// The total weight of the edges from other nodes.
    pub others: f32,
    /// The total weight of the self-loops.
    pub loops: f32,
    /// The weight of the last self-loop, which is the one that a layer keeps when it adds self-loops.
    pub last_loop: Option<f32>,
}

impl InDegree {
    /// Adds an incoming edge with this weight.
    pub fn add(&mut self, weight: f32, is_loop: bool) {
        if is_loop {
            (self.loops, self.last_loop) = (self.loops + weight, Some(weight));
        } else {
            self.others += weight;
        }
    }

    /// The in-degree that a layer normalises by. `added_loop` is the weight of the self-loop that the layer adds to
    /// nodes without one, or `None` if it adds no self-loops.
    pub fn total(&self, added_loop: Option<f64>) -> f64 {
        let loops = match added_loop {
            Some(added) => self.last_loop.map_or(added, f64::from),
            None => self.loops.into(),
        };
        f64::from(self.others) + loops
    }
}

impl Topology {
    /// Returns a graph with the same edges, marked as a sampled neighbourhood. A transform that changes the edges
    /// discards the mark.
    #[doc(hidden)]
    pub fn with_sampling(&self, sampling: Sampling) -> Self {
        let (sources, targets) = (self.ends(End::Source), self.ends(End::Target));
        Inner {
            sampling: Some((sampling, OnceLock::new())),
            ..Inner::listed(self.nodes(), sources.clone(), targets.clone())
        }
        .finish()
    }

    /// How the graph was sampled, if it is a sampled neighbourhood.
    #[doc(hidden)]
    pub fn sampling(&self) -> Option<&Sampling> {
        Some(&self.0.sampling.as_ref()?.0)
    }

    pub(crate) fn sampled_degrees(&self) -> Option<&[f32]> {
        let (sampling, degrees) = self.0.sampling.as_ref()?;
        let parent = sampling.parent.as_ref()?;
        Some(degrees.get_or_init(|| {
            let own = &parent.incoming(true)[..self.num_sources()];
            own.iter().map(|degree| degree.others).collect()
        }))
    }
}
