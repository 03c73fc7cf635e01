//! What a sampled graph knows of the graph that it was drawn from.

use std::sync::{Arc, OnceLock};

use crate::{End, Topology, topology::Inner};

/// Marks a topology as the neighbourhood of some seeds.
#[derive(Clone)]
pub struct Sampling {
    /// How many steps of message passing give the seeds what the whole graph would.
    /// `None` if the user accepts an approximation, so that no layer refuses the sample.
    pub hops: Option<usize>,
    /// `None` between two node sets, where no layer normalises by degree.
    pub parent: Option<Arc<dyn ParentDegrees>>,
}

/// The degrees of a sample's nodes, counting edges that the sample lacks. They are worked out only
/// for a layer that asks. `weighted` sums the data's edge weights instead of counting edges.
pub trait ParentDegrees: Send + Sync {
    /// For each node of the sample.
    fn incoming(&self, weighted: bool) -> &[InDegree];

    /// For each node of the sample, without self-loops.
    fn outgoing(&self, weighted: bool) -> Vec<f64>;

    /// The largest of those in the whole graph, unless that depends on a seed's time.
    fn largest_outgoing(&self, weighted: bool) -> Option<f64>;
}

/// The edges into a node.
#[derive(Debug, Clone, Copy, Default)]
pub struct InDegree {
    /// From other nodes.
    pub others: f32,
    /// From itself.
    pub loops: f32,
    /// The last of those, which is the one that a layer keeps when it adds self-loops.
    pub last_loop: Option<f32>,
}

impl InDegree {
    /// Counts one more edge.
    pub fn add(&mut self, weight: f32, is_loop: bool) {
        if is_loop {
            (self.loops, self.last_loop) = (self.loops + weight, Some(weight));
        } else {
            self.others += weight;
        }
    }

    /// The degree under a layer that gives nodes without a self-loop one of this weight, or adds none.
    pub fn total(&self, added_loop: Option<f64>) -> f64 {
        let loops = match added_loop {
            Some(added) => self.last_loop.map_or(added, f64::from),
            None => self.loops.into(),
        };
        f64::from(self.others) + loops
    }
}

impl Topology {
    /// The same edges, marked as a sample. Changing the edges drops the mark.
    #[doc(hidden)]
    pub fn with_sampling(&self, sampling: Sampling) -> Self {
        let (sources, targets) = (self.ends(End::Source), self.ends(End::Target));
        Inner {
            sampling: Some((sampling, OnceLock::new())),
            ..Inner::listed(self.nodes(), sources.clone(), targets.clone())
        }
        .finish()
    }

    /// How it was sampled, if it is a neighbourhood.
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
