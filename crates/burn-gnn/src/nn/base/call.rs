//! One call of a layer: its checked arguments, and its phase in the memory tracker.

use std::cell::OnceCell;
use std::sync::Arc;

use burn::prelude::*;

use super::accepts::Accepts;
use super::layer::NodeFeatures;
use super::term::Term;
use crate::graph::Edges;
use crate::graph::Graph;
use crate::graph::relations::Relations;
use crate::memory;
use crate::memory::Phase;
use crate::ops::AttentionWeights;
use crate::ops::fork;
use crate::ops::take_rows;
use crate::shape::expect_device;
use crate::shape::expect_size;

/// Declares a layer's name and the inputs that it accepts. The layer's `forward` starts by calling
/// [`begin`](Self::begin).
pub trait Layer: Module {
    /// The name that error messages and memory reports use.
    const NAME: &'static str;

    /// The edge values and the kinds of graph that the layer can use.
    fn accepts(&self) -> Accepts;

    /// Checks the edges, and starts a forward pass on them.
    ///
    /// # Panics
    ///
    /// If the edges are not what the layer [accepts](Self::accepts).
    #[track_caller]
    fn begin(&self, edges: impl Into<Edges>) -> Call {
        let (phase, edges) = (memory::layer(Self::NAME, self), edges.into());
        self.accepts().check(Self::NAME, &edges);
        Call { layer: Self::NAME, edges, attention: None, _phase: phase }
    }
}

/// One forward pass of a [`Layer`]. It holds the checked edges, and checks the node features and turns them into
/// [`Term`]s.
///
/// While the call exists, a memory [`Tracker`](crate::memory::Tracker) attributes allocations to the layer.
#[derive(Debug)]
#[must_use]
pub struct Call {
    layer: &'static str,
    edges: Edges,
    /// Receives the attention weights, if the caller asked for them.
    pub(crate) attention: Option<OnceCell<AttentionWeights>>,
    _phase: Phase,
}

/// The names that error messages use for the node features: as a single tensor, and as each part of a pair.
pub(crate) type ArgumentNames = [&'static str; 3];

const X: ArgumentNames = ["x", "x.0", "x.1"];

impl Call {
    /// The edges of this call, with any edge weights, edge features and relations.
    pub fn edges(&self) -> &Edges {
        &self.edges
    }

    /// The graph of this call.
    pub fn graph(&self) -> &Graph {
        self.edges.graph()
    }

    /// The edges grouped by relation, for a layer that accepts only edges with relations.
    pub(crate) fn relations(&self) -> &Arc<Relations> {
        self.edges.grouped_relations().expect("the layer requires relations")
    }

    /// The features of the source nodes, `x[j]`, for a layer whose formula does not read those of the targets.
    #[track_caller]
    pub fn sources(&self, x: impl Into<NodeFeatures>) -> Term<'_> {
        let (argument, sources, _) = self.checked(X, x.into());
        self.named(argument, sources)
    }

    /// The features of the source nodes and of the target nodes, `x[j]` and `x[i]`.
    ///
    /// If `x` is a single tensor, the targets' features are its first rows. A bipartite graph needs a pair instead:
    /// with a single tensor, using the targets' term panics.
    #[track_caller]
    pub fn endpoints(&self, x: impl Into<NodeFeatures>) -> (Term<'_>, Term<'_>) {
        self.named_endpoints(X, x.into())
    }

    #[track_caller]
    pub(crate) fn named_endpoints(&self, names: ArgumentNames, x: NodeFeatures) -> (Term<'_>, Term<'_>) {
        let (argument, sources, targets) = self.checked(names, x);
        let (sources, nodes) = (fork(sources), self.graph().nodes());
        let targets = match targets {
            Some(targets) => self.named(names[2], fork(targets)),
            None if nodes.is_bipartite() => self.named(argument, sources.clone()).missing_on(nodes),
            None => self.named(argument, sources.clone()).first_rows(self.graph().num_targets()),
        };
        (self.named(argument, sources), targets)
    }

    /// Whether the targets' features are the first rows of the sources' features. If so, a result that was computed for
    /// the sources can be reused for the targets through [`target_rows`](Self::target_rows).
    pub fn has_one_input(&self, x: &NodeFeatures) -> bool {
        !x.is_pair() && !self.graph().nodes().is_bipartite()
    }

    /// Checks that `x` is on the graph's device and has one row per target node, and returns it as a term. Use it for
    /// the input of a readout or a normalisation. `argument` names `x` in panic messages.
    #[track_caller]
    pub fn per_target(&self, argument: &'static str, x: Tensor<2>) -> Term<'_> {
        self.expect_rows(argument, &x, self.graph().num_targets());
        self.named(argument, x)
    }

    /// Checks that `x` is on the graph's device and has one row per source node, and returns it as a term. `argument`
    /// names `x` in panic messages.
    #[track_caller]
    pub fn per_source(&self, argument: &'static str, x: Tensor<2>) -> Term<'_> {
        self.expect_rows(argument, &x, self.graph().num_sources());
        self.named(argument, x)
    }

    /// Wraps a tensor that the layer has computed as a term.
    pub fn term(&self, x: Tensor<2>) -> Term<'_> {
        self.named("an intermediate result", x)
    }

    /// Selects the target nodes' rows from a tensor with one row per source node. These are all rows on a homogeneous
    /// graph, and the first rows on a sampled block.
    pub fn target_rows(&self, x: Tensor<2>) -> Tensor<2> {
        take_rows(x, 0..self.graph().num_targets())
    }

    /// Checks `x`. Returns the sources' name in error messages, their features, and the targets' features if `x` is a
    /// pair.
    #[track_caller]
    fn checked(&self, names: ArgumentNames, x: NodeFeatures) -> (&'static str, Tensor<2>, Option<Tensor<2>>) {
        let argument = names[usize::from(x.is_pair())];
        self.expect_rows(argument, &x.sources, self.graph().num_sources());
        if let Some(targets) = &x.targets {
            self.expect_rows(names[2], targets, self.graph().num_targets());
        }
        (argument, x.sources, x.targets)
    }

    #[track_caller]
    fn expect_rows(&self, argument: &str, x: &Tensor<2>, rows: usize) {
        expect_size(self.layer, argument, &x.dims(), 0, rows, "one row per node");
        expect_device(self.layer, argument, &x.device(), self.graph().device());
    }

    fn named(&self, argument: &'static str, x: Tensor<2>) -> Term<'_> {
        Term::new(self.layer, argument, x).over(&self.edges)
    }
}
