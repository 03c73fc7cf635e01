use serde::{Deserialize, Serialize};

use crate::Role;

/// Which edges a seed with a time may see.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum TimeBound {
    /// Those from strictly before its time.
    Before,
    /// Those at its time too.
    UpTo,
}

impl TimeBound {
    pub(super) fn admits(self, edge: f64, seed: f64) -> bool {
        edge < seed || (edge == seed && self == Self::UpTo)
    }
}

/// How the neighbourhood of seeds is sampled: along incoming edges, hop by hop.
///
/// A batch is one subgraph with the seeds first, in which each node appears and is expanded once.
/// Layers that normalise by degree see a node of the last hop as if it had been expanded too, so
/// with [`all`](Self::all) neighbours the seeds' outputs equal those on the whole graph. A model that
/// reads further than the hops reach is refused, unless you [accept that](Self::with_approximation).
#[derive(Debug, Clone, PartialEq)]
pub struct Neighbors {
    pub(super) fanouts: Vec<usize>,
    pub(super) by_relation: Vec<(String, Vec<usize>)>,
    pub(super) replace: bool,
    pub(super) weights: Option<Role>,
    pub(super) time_bound: Option<TimeBound>,
    pub(super) latest: bool,
    pub(super) blocks: bool,
    pub(super) approximates: bool,
    /// Of nodes and of edges.
    pub(super) budget: Option<[usize; 2]>,
}

impl Neighbors {
    /// The fan-out that takes every edge, once.
    pub const ALL: usize = usize::MAX;

    /// At most this many edges into each node at each hop, listed from the seeds outward.
    ///
    /// On a heterogeneous graph it counts for each relation, and on a typed one for all together.
    pub fn new(fanouts: impl IntoIterator<Item = usize>) -> Self {
        Self {
            fanouts: fanouts.into_iter().collect(),
            by_relation: Vec::new(),
            replace: false,
            weights: None,
            time_bound: None,
            latest: false,
            blocks: false,
            approximates: false,
            budget: None,
        }
    }

    /// Every edge, for this many hops.
    pub fn all(hops: usize) -> Self {
        Self::new(vec![Self::ALL; hops])
    }

    /// Gives one relation, by [name](crate::GraphData::relation), fan-outs of its own.
    #[must_use]
    pub fn with_relation(mut self, name: impl Into<String>, fanouts: impl IntoIterator<Item = usize>) -> Self {
        self.by_relation.push((name.into(), fanouts.into_iter().collect()));
        self
    }

    /// Sets whether an edge can be drawn again, so that a node with any edges gets the full fan-out.
    #[must_use]
    pub fn with_replacement(self, replace: bool) -> Self {
        Self { replace, ..self }
    }

    /// Draws edges in proportion to this field. Those of weight zero are never drawn, and edge sets
    /// without the field are drawn evenly.
    #[must_use]
    pub fn with_weights(self, field: impl Into<Role>) -> Self {
        Self { weights: Some(field.into()), ..self }
    }

    /// Bounds every hop by the seed's [`Role::Times`]. An edge is as late as the later of itself and
    /// its source node, and one with neither time is always seen. Seeds with different times get
    /// copies of their own of the nodes that they share.
    #[must_use]
    pub fn with_time_bound(self, bound: TimeBound) -> Self {
        Self { time_bound: Some(bound), ..self }
    }

    /// Sets whether the latest edges within the time bound are taken, instead of random ones.
    #[must_use]
    pub fn with_latest(self, latest: bool) -> Self {
        Self { latest, ..self }
    }

    /// Sets whether a batch also has one block per layer, each with only the rows that the next needs.
    #[must_use]
    pub fn with_blocks(self, blocks: bool) -> Self {
        Self { blocks, ..self }
    }

    /// Holds every batch to this many nodes and edges, over all types, so that no hub can end a run.
    ///
    /// A batch that fits is left as it is. Any other is drawn again with a limit on all fan-outs, lower
    /// by a third each time, so hubs give up edges first. If even one edge each is too many, the last
    /// nodes get none. A batch with more seeds than `nodes` is an error.
    #[must_use]
    pub fn with_budget(self, nodes: usize, edges: usize) -> Self {
        Self { budget: Some([nodes, edges]), ..self }
    }

    /// Sets whether a model may treat each batch as a graph of its own, as ShaDow-GNN does.
    ///
    /// By default one is refused that could not give the whole graph's outputs even with all neighbours:
    /// one with more steps of message passing than there are hops, or that pools over all nodes.
    #[must_use]
    pub fn with_approximation(self, approximates: bool) -> Self {
        Self { approximates, ..self }
    }

    /// The settings that decide what is drawn, for a checkpoint to record.
    #[doc(hidden)]
    pub fn identity(&self) -> serde_json::Value {
        serde_json::json!({
            "fan-outs": self.fanouts,
            "fan-outs of relations": self.by_relation,
            "replacement": self.replace,
            "weights": self.weights.as_ref().map(Role::to_string),
            "time bound": self.time_bound.map(|bound| format!("{bound:?}")),
            "latest": self.latest,
            "budget": self.budget,
        })
    }

    /// Whether any fan-out may leave edges out.
    pub(super) fn is_limited(&self) -> bool {
        let own = self.by_relation.iter().flat_map(|(_, fanouts)| fanouts);
        self.budget.is_some() || own.chain(&self.fanouts).any(|&fanout| fanout != Self::ALL)
    }

    /// Whether batches have blocks.
    pub fn has_blocks(&self) -> bool {
        self.blocks
    }

    /// The time bound, if there is one.
    pub fn time_bound(&self) -> Option<TimeBound> {
        self.time_bound
    }
}

/// [`Neighbors`] as a saved model holds them. This type is part of that format.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct SavedNeighbors {
    /// `None` takes every edge, whatever the width of `usize`.
    fanouts: Vec<Option<usize>>,
    by_relation: Vec<(String, Vec<Option<usize>>)>,
    replace: bool,
    weights: Option<Role>,
    /// Under a time bound, whether edges at the seed's own time are seen.
    sees_own_time: Option<bool>,
    latest: bool,
    blocks: bool,
    approximates: bool,
    budget: Option<[Option<usize>; 2]>,
}

impl From<&Neighbors> for SavedNeighbors {
    fn from(own: &Neighbors) -> Self {
        let limit = |count: usize| (count != Neighbors::ALL).then_some(count);
        let limits = |counts: &[usize]| counts.iter().copied().map(limit).collect();
        Self {
            fanouts: limits(&own.fanouts),
            by_relation: (own.by_relation.iter()).map(|(name, counts)| (name.clone(), limits(counts))).collect(),
            replace: own.replace,
            weights: own.weights.clone(),
            sees_own_time: own.time_bound.map(|bound| bound == TimeBound::UpTo),
            latest: own.latest,
            blocks: own.blocks,
            approximates: own.approximates,
            budget: own.budget.map(|budget| budget.map(limit)),
        }
    }
}

impl From<&SavedNeighbors> for Neighbors {
    fn from(saved: &SavedNeighbors) -> Self {
        let count = |limit: Option<usize>| limit.unwrap_or(Self::ALL);
        let counts = |limits: &[Option<usize>]| limits.iter().copied().map(count).collect();
        let bound = |sees_own_time| {
            if sees_own_time { TimeBound::UpTo } else { TimeBound::Before }
        };
        Self {
            fanouts: counts(&saved.fanouts),
            by_relation: (saved.by_relation.iter()).map(|(name, limits)| (name.clone(), counts(limits))).collect(),
            replace: saved.replace,
            weights: saved.weights.clone(),
            time_bound: saved.sees_own_time.map(bound),
            latest: saved.latest,
            blocks: saved.blocks,
            approximates: saved.approximates,
            budget: saved.budget.map(|budget| budget.map(count)),
        }
    }
}
