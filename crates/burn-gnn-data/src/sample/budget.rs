//! The search for a cap on the fan-outs that keeps a mini-batch within its budget.

use super::Neighbors;

/// One attempt to sample a mini-batch within its budget.
pub(super) struct Attempt {
    /// The maximum numbers of nodes and of edges.
    budget: [usize; 2],
    /// The cap on every fan-out.
    pub limit: Option<usize>,
    /// Whether this is the last attempt, which stops adding edges at the budget instead of failing.
    is_last: bool,
    /// The largest number of edges that any node has requested.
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

    /// Grants a fan-out to a node with `candidates` incoming edges, before they are sampled. `nodes` is an upper bound
    /// on the number of nodes in the mini-batch so far.
    #[inline]
    pub fn grant(&mut self, fanout: usize, candidates: usize, replace: bool, nodes: usize) -> Result<usize, Overrun> {
        let limit = self.limit.unwrap_or(Neighbors::ALL);
        // With replacement, capping `ALL` must not sample more edges than the node has.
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
