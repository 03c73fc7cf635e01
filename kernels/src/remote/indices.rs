//! What the values of each kernel's index operands must be.

use std::fmt;

use burn_gnn_graph::{CsrShape, CsrView, MAX_COUNT, Schedule};

use crate::spec::{Adjacency, Dims, Gated, Kernel, Messages};

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub(super) enum Rule {
    /// A packed CSR and its tasks.
    Csr {
        shape: CsrShape,
        schedule: Schedule,
        columns: usize,
    },
    /// The first `count` values are below `bound`. All are, if there are fewer.
    Below {
        bound: usize,
        count: usize,
    },
    Distinct {
        bound: usize,
    },
}

impl Rule {
    pub fn holds(self, words: &[u32]) -> bool {
        let below = |bound: usize| move |&word: &u32| (word as usize) < bound;
        match self {
            Self::Csr { shape, schedule, columns } => {
                shape.describes(words, columns) && {
                    let (csr, tasks) = words.split_at(shape.words());
                    schedule.describes(tasks, CsrView::new(shape, csr).offsets)
                }
            }
            Self::Below { bound, count } => words.iter().take(count).all(below(bound)),
            Self::Distinct { bound } => {
                let mut sorted = words.to_vec();
                sorted.sort_unstable();
                sorted.is_sorted_by(|a, b| a < b) && sorted.last().is_none_or(below(bound))
            }
        }
    }
}

impl fmt::Display for Rule {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Csr { shape, columns, .. } => {
                write!(f, "{} edges from {columns} nodes to {}", shape.edges, shape.rows)
            }
            Self::Below { bound, .. } => write!(f, "below {bound}"),
            Self::Distinct { bound } => write!(f, "distinct and below {bound}"),
        }
    }
}

struct Rules<'a, I>(Vec<(&'a I, Rule)>);

impl<'a, I> Rules<'a, I> {
    fn csr(&mut self, adjacency: &'a Adjacency<I>, columns: usize) {
        let rule = Rule::Csr { shape: adjacency.shape, schedule: adjacency.schedule, columns };
        self.0.push((&adjacency.words, rule));
    }

    fn below(&mut self, ids: impl Into<Option<&'a I>>, bound: usize, count: usize) {
        let rule = Rule::Below { bound, count };
        self.0.extend(ids.into().map(|ids| (ids, rule)));
    }

    fn messages(&mut self, messages: &'a Messages<Dims, I>, columns: usize) {
        self.csr(&messages.adjacency, columns);
        if let Some([rows, _]) = messages.weights {
            self.below(&messages.order, rows, messages.adjacency.shape.edges);
        }
    }
}

/// The sources and the targets that have a row in each operand.
fn ends<I>(gated: &Gated<Dims, I>) -> [usize; 2] {
    let targets = [gated.targets, gated.grad].into_iter().flatten();
    let targets = targets.map(|[rows, _]| rows).min();
    [gated.sources[0], targets.unwrap_or(MAX_COUNT)]
}

impl<I> Kernel<Dims, I> {
    /// A dropout's seed and the order that picks its mask may hold anything.
    pub(super) fn index_rules(&self) -> Vec<(&I, Rule)> {
        const ALL: usize = usize::MAX;
        let mut rules = Rules(Vec::new());
        match self {
            Self::Aggregate(kernel) => rules.messages(&kernel.messages, kernel.x[0]),
            Self::TieShares(kernel) => rules.messages(&kernel.messages, kernel.x[0]),
            Self::ExtremeBackward(kernel) => rules.messages(&kernel.messages, kernel.shares[0]),
            Self::EdgeDot(kernel) => {
                let edges = kernel.messages.adjacency.shape.edges;
                rules.csr(&kernel.messages.adjacency, kernel.at_columns[0]);
                rules.below(&kernel.messages.order, edges, edges);
            }
            Self::SharedBackward(kernel) => {
                rules.messages(&kernel.by_target, kernel.by_source.adjacency.shape.rows);
                rules.messages(&kernel.by_source, kernel.grad[0]);
            }
            Self::Gather(kernel) => rules.below(&kernel.ids, kernel.x[0], kernel.count),
            Self::Softmax(kernel) => {
                rules.below(&kernel.ids, kernel.groups.shape.rows, ALL);
                rules.csr(&kernel.groups, kernel.x[0]);
            }
            Self::AddRows(kernel) => {
                let bound = kernel.total[0];
                rules.0.push((&kernel.ids, Rule::Distinct { bound }));
                if let Some(messages) = &kernel.messages {
                    rules.messages(messages, kernel.rows[0]);
                }
            }
            Self::Attend(kernel) => {
                rules.csr(&kernel.attention.adjacency, kernel.attention.values[0]);
            }
            Self::AttendBackward(kernel) => {
                rules.csr(&kernel.attention.adjacency, kernel.attention.values[0]);
                if let Some(by_source) = &kernel.by_source {
                    rules.csr(by_source, kernel.attention.queries[0]);
                }
            }
            Self::GatedSum(kernel) => {
                let (edges, by_source) = (kernel.adjacency.shape.edges, kernel.by_source);
                let columns = ends(&kernel.gated)[usize::from(by_source)];
                rules.csr(&kernel.adjacency, columns);
                rules.below(&kernel.gated.order, edges, edges);
            }
            Self::GatedEdges(kernel) => {
                for (ids, bound) in kernel.ends.iter().zip(ends(&kernel.gated)) {
                    rules.below(ids, bound, ALL);
                }
            }
            Self::SegmentDense(kernel) => rules.csr(&kernel.groups, kernel.x[0]),
            Self::SegmentGram(kernel) => rules.csr(&kernel.groups, kernel.x[0]),
            Self::Finish(_)
            | Self::FinishBackward(_)
            | Self::Dense(_)
            | Self::Gram(_)
            | Self::Adam(_)
            | Self::ScaledAdd(_)
            | Self::HeadDots(_)
            | Self::HeadDotsBackward(_)
            | Self::BatchNorm(_)
            | Self::BatchNormBackward(_) => {}
        }
        rules.0
    }
}
