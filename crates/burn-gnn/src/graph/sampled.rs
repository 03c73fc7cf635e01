//! What layers ask of a sampled neighbourhood, so that they give the whole graph's outputs or refuse.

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

/// Runs a model, and also returns the hops below which one of its layers would refuse a sample.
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
            "{reader} reads {needed} hops from the seeds, but only {hops} were sampled; give a fan-out for each hop, or {WAY_OUT}"
        );
    }
}

/// Panics on a sampled neighbourhood, for a layer that no number of hops is enough for.
#[track_caller]
pub(crate) fn refuse_sample(graph: &Graph, layer: &str, reason: &str) {
    NEEDED_HOPS.set(usize::MAX);
    assert!(
        graph.topology().sampling().is_none_or(|sampling| sampling.hops.is_none()),
        "{layer} {reason}, which a sampled neighbourhood lacks; run it on the whole graph, or {WAY_OUT}"
    );
}

impl Edges {
    /// The degrees in the graph that these were sampled from, and whether to ask for weighted ones.
    /// The sampler knows only the data's weights, so there are none under weights of the user's own.
    pub(crate) fn parent(&self) -> Option<(&dyn ParentDegrees, bool)> {
        let parent = self.graph().topology().sampling()?.parent.as_deref()?;
        let is_weighted = self.weights().is_some();
        (!is_weighted || self.has_weights_of_data()).then_some((parent, is_weighted))
    }
}

impl Graph {
    /// This graph, which has a random share of a sample's edges, with that share of the sample's degrees.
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

/// The degrees that edge dropout leaves on average.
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
