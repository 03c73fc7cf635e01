//! The search for fan-outs that hold a batch to its budget.

use super::Neighbors;

/// One attempt at a batch.
pub(super) struct Attempt {
    /// Of nodes and of edges.
    budget: [usize; 2],
    /// On every fan-out.
    pub limit: Option<usize>,
    /// Whether it stops at the budget, where an earlier one would give up.
    is_last: bool,
    /// The most edges that any node has asked for.
    widest: usize,
    edges: usize,
}

/// The attempt is over its budget.
pub(super) struct Overrun;

impl Attempt {
    pub fn first(budget: Option<[usize; 2]>) -> Self {
        Self { budget: budget.unwrap_or([usize::MAX; 2]), limit: None, is_last: false, widest: 0, edges: 0 }
    }

    pub fn next(self) -> Self {
        let limit = (self.widest * 2 / 3).min(self.budget[0]).min(self.budget[1]);
        Self { limit: Some(limit.max(1)), is_last: limit == 0, ..Self::first(Some(self.budget)) }
    }

    /// The fan-out for a node with `candidates` edges, asked for before they are drawn. The batch has
    /// at most `nodes` nodes so far.
    #[inline]
    pub fn grant(&mut self, fanout: usize, candidates: usize, replace: bool, nodes: usize) -> Result<usize, Overrun> {
        let limit = self.limit.unwrap_or(Neighbors::ALL);
        // With replacement, a limit must not raise "all" above the edges that there are.
        let fanout = if fanout == Neighbors::ALL && candidates <= limit { fanout } else { fanout.min(limit) };
        let edges = if replace && fanout != Neighbors::ALL && candidates > 0 { fanout } else { fanout.min(candidates) };
        let fits = edges <= self.budget[1] - self.edges;
        self.widest = self.widest.max(edges);
        match (self.is_last, fits) {
            (false, false) => return Err(Overrun),
            (true, _) if !fits || nodes >= self.budget[0] => return Ok(0),
            _ => self.edges += edges,
        }
        Ok(fanout)
    }

    pub fn check_nodes(&self, nodes: usize) -> Result<(), Overrun> {
        if nodes <= self.budget[0] { Ok(()) } else { Err(Overrun) }
    }
}
