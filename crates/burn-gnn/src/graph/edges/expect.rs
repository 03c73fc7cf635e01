//! Checks that the edges carry what an operation needs, and nothing that it would ignore.

use std::sync::Arc;

use burn::tensor::Tensor;

use super::Edges;
use crate::{
    graph::{Nodes, relations::Relations},
    shape::{expect_device, expect_size},
};

impl Edges {
    #[track_caller]
    pub(super) fn expect_rows<const D: usize>(&self, operation: &str, argument: &str, values: &Tensor<D>) {
        expect_size(operation, argument, &values.dims(), 0, self.graph.num_edges(), "one row per edge");
        expect_device(operation, argument, &values.device(), self.graph.device());
    }

    /// Panics unless the edge features have dimension `width`. If `width` is `None`, there must be no edge features.
    #[track_caller]
    pub(crate) fn expect_features(&self, operation: &str, width: Option<usize>) {
        match (&self.features, width) {
            (Some(features), Some(width)) => {
                expect_size(operation, "features", &features.dims(), 1, width, "the configured edge feature dimension")
            }
            (None, Some(_)) => {
                panic!(
                    "{operation} needs edge features; pass `graph.with_features(..)`. A batch's edges carry only \
                    the data set's numeric edge features (`Role::Features`); categorical ones are in \
                    `batch.edge_rows().inputs()`"
                )
            }
            (Some(_), None) => panic!(
                "{operation} cannot use edge features; pass the graph without them, or use a layer that takes edge \
                 features and set its `d_edge`"
            ),
            (None, None) => {}
        }
    }

    #[track_caller]
    pub(crate) fn refuse_relations(&self, operation: &str) {
        assert!(
            self.relations.is_none(),
            "{operation} cannot use relations; pass the graph without them, or use Rgcn or Rgat"
        );
    }

    /// Returns the edges grouped by relation. Panics unless they have relations, and the number of relations is
    /// `count`.
    #[track_caller]
    pub(crate) fn expect_relations(&self, operation: &str, count: usize) -> &Arc<Relations> {
        let Some(relations) = &self.relations else {
            panic!("{operation} needs the relation of each edge; pass `graph.with_relations(..)`")
        };
        let bound = relations.ids.bound();
        assert!(
            bound == count,
            "{operation} was made for {count} relations, but the index of relations has a bound of {bound}"
        );
        relations
    }

    /// For operations that take at most one weight per edge, and no other values.
    #[track_caller]
    pub(crate) fn expect_plain_weights(&self, operation: &str) {
        self.expect_features(operation, None);
        self.refuse_relations(operation);
        self.expect_one_weight(operation);
    }

    #[track_caller]
    pub(crate) fn expect_one_weight(&self, operation: &str) {
        if let Some(weights) = &self.weights {
            expect_size(operation, "weights", &weights.values.dims(), 1, 1, "one weight per edge");
        }
    }

    /// Panics unless the graph is homogeneous, which a layer needs if it propagates its own output again.
    #[track_caller]
    pub(crate) fn expect_square(&self, operation: &str) {
        let nodes = self.graph.nodes();
        assert!(matches!(nodes, Nodes::Square(_)), "{operation} needs a homogeneous graph, not {nodes}");
    }
}
