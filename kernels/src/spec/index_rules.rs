//! Rules for the values of a kernel's index operands, which a remote server checks because it cannot trust its client.

use burn_gnn_graph::{CsrShape, Schedule};

use super::{Adjacency, Dims, Messages};

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) enum IndexRule {
    /// A packed CSR and its tasks.
    Csr {
        shape: CsrShape,
        schedule: Schedule,
        columns: usize,
    },
    /// The first `count` values, or all of them if there are fewer, are below `bound`.
    Below {
        bound: usize,
        count: usize,
    },
    Distinct {
        bound: usize,
    },
}

/// Index operands, each with its rule. A dropout's seed, and the edge order that determines its mask, need no rule: any
/// value is valid.
#[derive(Default)]
pub(crate) struct IndexRules(pub Vec<(usize, IndexRule)>);

impl IndexRules {
    pub(super) fn csr(&mut self, adjacency: &Adjacency<usize>, columns: usize) {
        let rule = IndexRule::Csr { shape: adjacency.shape, schedule: adjacency.schedule, columns };
        self.0.push((adjacency.words, rule));
    }

    pub(super) fn below(&mut self, ids: impl Into<Option<usize>>, bound: usize, count: usize) {
        self.0.extend(ids.into().map(|ids| (ids, IndexRule::Below { bound, count })));
    }

    pub(super) fn all_below(&mut self, ids: usize, bound: usize) {
        self.below(ids, bound, usize::MAX);
    }

    pub(super) fn distinct(&mut self, ids: usize, bound: usize) {
        self.0.push((ids, IndexRule::Distinct { bound }));
    }

    pub(super) fn messages(&mut self, messages: &Messages<Dims, usize>, columns: usize) {
        self.csr(&messages.adjacency, columns);
        if let Some([rows, _]) = messages.weights {
            self.below(messages.order, rows, messages.adjacency.shape.edges);
        }
    }
}
