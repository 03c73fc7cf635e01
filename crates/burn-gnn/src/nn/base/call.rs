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

/// What a layer states about itself. Its `forward` then starts with [`begin`](Self::begin).
pub trait Layer: Module {
    /// The name that error messages and memory reports use.
    const NAME: &'static str;

    /// The edge values and the kinds of graph that the layer can use.
    fn accepts(&self) -> Accepts;

    /// Starts a call on these edges.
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

/// One call of a [`Layer`]. It checks the node features and turns them into [`Term`]s.
///
/// Until it is dropped, a memory [`Tracker`](crate::memory::Tracker) charges what is allocated to the layer.
#[derive(Debug)]
#[must_use]
pub struct Call {
    layer: &'static str,
    edges: Edges,
    /// Where attention leaves its weights, if the caller asked for them.
    pub(crate) attention: Option<OnceCell<AttentionWeights>>,
    _phase: Phase,
}

/// How messages name node features: given as one tensor, and as the two parts of a pair.
pub(crate) type ArgumentNames = [&'static str; 3];

const X: ArgumentNames = ["x", "x.0", "x.1"];

impl Call {
    /// The graph, with the values on its edges.
    pub fn edges(&self) -> &Edges {
        &self.edges
    }

    /// The graph.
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
    /// If `x` is one tensor, the targets are its first rows. On a bipartite graph they are then unknown, and using
    /// their term panics.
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

    /// Whether the targets' features are the first rows of the sources', so that what is computed for the sources
    /// serves the targets too, through [`target_rows`](Self::target_rows).
    pub fn has_one_input(&self, x: &NodeFeatures) -> bool {
        !x.is_pair() && !self.graph().nodes().is_bipartite()
    }

    /// An argument with one row per target node, such as the input of a readout or of a normalisation.
    #[track_caller]
    pub fn per_target(&self, argument: &'static str, x: Tensor<2>) -> Term<'_> {
        self.expect_rows(argument, &x, self.graph().num_targets());
        self.named(argument, x)
    }

    /// An argument with one row per source node.
    #[track_caller]
    pub fn per_source(&self, argument: &'static str, x: Tensor<2>) -> Term<'_> {
        self.expect_rows(argument, &x, self.graph().num_sources());
        self.named(argument, x)
    }

    /// A tensor that the layer has computed, as a term.
    pub fn term(&self, x: Tensor<2>) -> Term<'_> {
        self.named("an intermediate result", x)
    }

    /// The targets' rows of a tensor with one row per source: all rows, or on a sampled block the first.
    pub fn target_rows(&self, x: Tensor<2>) -> Tensor<2> {
        take_rows(x, 0..self.graph().num_targets())
    }

    /// The sources with their name in messages, and the targets if they were given apart.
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
