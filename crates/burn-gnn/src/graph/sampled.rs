//! Checks that a sampled neighbourhood has all that a layer reads. A layer then either gives the same outputs as on the
//! full graph, or panics.

use std::{
    cell::Cell,
    fmt::Display,
    sync::{Arc, OnceLock},
};

use burn_gnn_graph::{InDegree, ParentDegrees, Sampling};

use super::{Edges, Graph, Topology};

const WAY_OUT: &str = "accept the difference with `Neighbors::with_approximation`";

thread_local! {
    /// The most hops that any layer on this thread has asked for, or `usize::MAX` for all nodes.
    static NEEDED_HOPS: Cell<usize> = const { Cell::new(0) };
}

/// Runs a model, and also returns the smallest number of sampled hops that all of its layers accept.
#[cfg(feature = "train")]
pub(crate) fn noting_hops<R>(run: impl FnOnce() -> R) -> (R, usize) {
    NEEDED_HOPS.set(0);
    (run(), NEEDED_HOPS.get())
}

/// Panics if the graph was sampled with fewer hops than this many steps of message passing need.
#[track_caller]
pub(crate) fn expect_hops(topology: &Topology, reader: impl Display, needed: usize) {
    NEEDED_HOPS.set(NEEDED_HOPS.get().max(needed));
    if let Some(hops) = topology.sampling().and_then(|sampling| sampling.hops) {
        assert!(
            needed <= hops,
            "{reader} reads {needed} hops from the seed nodes, but only {hops} were sampled; give a fan-out for \
             each hop, or {WAY_OUT}"
        );
    }
}

/// Panics if the graph is a sampled neighbourhood. This is for layers that need the full graph, however many hops are
/// sampled.
#[track_caller]
pub(crate) fn refuse_sample(graph: &Graph, layer: &str, reason: &str) {
    NEEDED_HOPS.set(usize::MAX);
    assert!(
        graph.topology().sampling().is_none_or(|sampling| sampling.hops.is_none()),
        "{layer} {reason}, which a sampled neighbourhood lacks; run it on the whole graph, or {WAY_OUT}"
    );
}

impl Edges {
    /// The degrees in the full graph that these edges were sampled from, and whether to use the weighted ones. The
    /// sampler knows only the data set's weights, so this is `None` if the user has set other weights.
    pub(crate) fn parent(&self) -> Option<(&dyn ParentDegrees, bool)> {
        let parent = self.graph().topology().sampling()?.parent.as_deref()?;
        let is_weighted = self.weights().is_some();
        (!is_weighted || self.has_weights_of_data()).then_some((parent, is_weighted))
    }
}

impl Graph {
    /// For edge dropout, where this graph has a random fraction `kept_share` of the edges of `sample`. It copies the
    /// sampling record, with the full graph's degrees scaled by that fraction.
    pub(crate) fn thinned_from(self, sample: &Graph, kept_share: f32) -> Self {
        let Some(Sampling { hops, parent }) = sample.topology().sampling().cloned() else {
            return self;
        };
        let thinned = |parent| -> Arc<dyn ParentDegrees> {
            Arc::new(Thinned { parent, kept_share, incoming: Default::default() })
        };
        let sampling = Sampling { hops, parent: parent.map(thinned) };
        Self::new(self.topology().with_sampling(sampling), self.device())
    }
}

/// The expected degrees after edge dropout.
struct Thinned {
    parent: Arc<dyn ParentDegrees>,
    kept_share: f32,
    incoming: [OnceLock<Vec<InDegree>>; 2],
}

impl ParentDegrees for Thinned {
    fn incoming(&self, weighted: bool) -> &[InDegree] {
        let thin = |degree: &InDegree| InDegree { others: degree.others * self.kept_share, ..*degree };
        self.incoming[usize::from(weighted)].get_or_init(|| self.parent.incoming(weighted).iter().map(thin).collect())
    }

    fn outgoing(&self, weighted: bool) -> Vec<f64> {
        let degrees = self.parent.outgoing(weighted).into_iter();
        degrees.map(|degree| degree * f64::from(self.kept_share)).collect()
    }

    fn largest_outgoing(&self, weighted: bool) -> Option<f64> {
        Some(self.parent.largest_outgoing(weighted)? * f64::from(self.kept_share))
    }
}
