//! Checking the values of a kernel's index operands.

use std::fmt;

use burn_gnn_graph::CsrView;

use crate::spec::IndexRule;

impl IndexRule {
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

impl fmt::Display for IndexRule {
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
