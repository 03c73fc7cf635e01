use serde::{Deserialize, Serialize};

use crate::Role;

/// Which edges temporal sampling may use, relative to the time of the seed node or link.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum TimeBound {
    /// Only edges from strictly before the seed's time.
    Before,
    /// Edges up to and including the seed's time.
    UpTo,
}

impl TimeBound {
    pub(crate) fn admits(self, edge: f64, seed: f64) -> bool {
        edge < seed || (edge == seed && self == Self::UpTo)
    }
}

/// The settings of neighbour sampling, which expands the seed nodes along incoming edges, one hop at a time.
///
/// A mini-batch is a single subgraph with the seed nodes first, in which each node appears once and is expanded once.
/// Layers that normalise by degree see the nodes of the last hop with the degrees that they would have if they were
/// expanded too. With [`all`](Self::all) neighbours, the outputs for the seed nodes therefore equal those on the whole
/// graph.
///
/// A model with more message-passing steps than there are hops causes an error or a panic, unless you allow it with
/// [`with_approximation`](Self::with_approximation).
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
    /// The maximum numbers of nodes and of edges in a mini-batch.
    pub(super) budget: Option<[usize; 2]>,
}

impl Neighbors {
    /// The fan-out that takes every incoming edge exactly once, like -1 in PyG's `num_neighbors`.
    pub const ALL: usize = usize::MAX;

    /// Samples at most `fanouts[i]` incoming edges of each node at hop `i`, counted outwards from the seed nodes.
    ///
    /// In a heterogeneous graph, a fan-out applies to each relation separately. In a typed graph, it applies to all
    /// relations together.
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

    /// Takes all neighbours, for this many hops.
    pub fn all(hops: usize) -> Self {
        Self::new(vec![Self::ALL; hops])
    }

    /// Sets separate fan-outs, one for each hop, for the relation with this [name](crate::GraphData::relation).
    #[must_use]
    pub fn with_relation(mut self, name: impl Into<String>, fanouts: impl IntoIterator<Item = usize>) -> Self {
        self.by_relation.push((name.into(), fanouts.into_iter().collect()));
        self
    }

    /// Sets whether edges are sampled with replacement, so that every node with incoming edges gets the full fan-out.
    #[must_use]
    pub fn with_replacement(self, replace: bool) -> Self {
        Self { replace, ..self }
    }

    /// Samples edges with probability proportional to this edge field. Edges of weight zero are never sampled. Edge
    /// sets without the field are sampled uniformly.
    #[must_use]
    pub fn with_weights(self, field: impl Into<Role>) -> Self {
        Self { weights: Some(field.into()), ..self }
    }

    /// Turns on temporal sampling: every hop uses only edges that are within `bound` of the seed's [`Role::Times`].
    ///
    /// The time of an edge is the later of its own time and that of its source node. An edge with neither time can
    /// always be sampled. Seeds with different times get separate copies of the nodes that they share.
    #[must_use]
    pub fn with_time_bound(self, bound: TimeBound) -> Self {
        Self { time_bound: Some(bound), ..self }
    }

    /// Sets whether the most recent edges within the time bound are taken, instead of random ones.
    #[must_use]
    pub fn with_latest(self, latest: bool) -> Self {
        Self { latest, ..self }
    }

    /// Sets whether a mini-batch also has a block for each layer, as in DGL. A block computes only the nodes that the
    /// next layer needs.
    #[must_use]
    pub fn with_blocks(self, blocks: bool) -> Self {
        Self { blocks, ..self }
    }

    /// Limits every mini-batch to this many nodes and edges, summed over all types, so that a high-degree node cannot
    /// exhaust the memory.
    ///
    /// A mini-batch within the budget is unchanged. A larger one is sampled again with a cap on all fan-outs, which is
    /// lowered by a third on each attempt, so high-degree nodes lose edges first. If even one edge per node is too
    /// many, the last nodes get none. Sampling returns an error if a mini-batch has more than `nodes` seed nodes.
    #[must_use]
    pub fn with_budget(self, nodes: usize, edges: usize) -> Self {
        Self { budget: Some([nodes, edges]), ..self }
    }

    /// Sets whether a model may treat each mini-batch as a graph of its own, as ShaDow-GNN does.
    ///
    /// By default, a model causes an error or a panic if it could not reproduce its outputs on the whole graph even
    /// with all neighbours sampled. That applies to a model with more message-passing steps than there are hops, and to
    /// one that pools over all nodes.
    #[must_use]
    pub fn with_approximation(self, approximates: bool) -> Self {
        Self { approximates, ..self }
    }

    /// The settings that determine which edges are sampled, for a checkpoint to record.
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

    /// Whether mini-batches have a [block](Self::with_blocks) for each layer.
    pub fn has_blocks(&self) -> bool {
        self.blocks
    }

    /// The time bound, if there is one.
    pub fn time_bound(&self) -> Option<TimeBound> {
        self.time_bound
    }
}

/// The serialised form of [`Neighbors`]. This type is part of a saved model's format.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct SavedNeighbors {
    /// `None` stands for `Neighbors::ALL`, whose value depends on the width of `usize`.
    fanouts: Vec<Option<usize>>,
    by_relation: Vec<(String, Vec<Option<usize>>)>,
    replace: bool,
    weights: Option<Role>,
    /// Under a time bound, whether edges at exactly the seed's time can be sampled.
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
