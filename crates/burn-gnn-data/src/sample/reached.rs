use burn_gnn_graph::prefetch;
use foldhash::HashMap;

/// The nodes of one set that a mini-batch has reached, in order. A node gets one row for each moment, which is the
/// index of a distinct time among the seeds.
#[derive(Clone, Default)]
pub(super) struct Reached {
    /// Maps `(node, moment)` to its row plus one.
    rows: HashMap<(u32, u32), u32>,
    /// A dense table that replaces `rows` once a mini-batch is large: each node's row plus one, or zero if it has none.
    table: Vec<u32>,
    /// The first row that lookups can still find. Earlier rows were dropped by `forget`.
    first: usize,
    pub nodes: Vec<u32>,
    pub moments: Vec<u32>,
    /// The number of seed nodes, followed by the number of rows after each hop.
    pub after_hop: Vec<usize>,
}

impl Reached {
    /// Prepares for this many lookups, in a mini-batch with one moment. The dense table is faster than hashing, but is
    /// used only if its size is proportional to the mini-batch.
    pub fn expect(&mut self, lookups: usize, all_nodes: usize) {
        const NODES_PER_LOOKUP: usize = 32;
        if self.table.is_empty() && all_nodes <= lookups * NODES_PER_LOOKUP {
            (self.table, self.rows) = (vec![0; all_nodes], HashMap::default());
            self.nodes
                .iter()
                .zip(1..)
                .skip(self.first)
                .for_each(|(&node, row)| self.table[node as usize] = row);
        }
    }

    /// Clears the lookups, so that a node that is reached again gets a new row.
    pub fn forget(&mut self) {
        (self.rows, self.table, self.first) = (HashMap::default(), Vec::new(), self.nodes.len());
    }

    /// Replaces each node by its [`row`](Self::row), in a mini-batch with one moment.
    pub fn replace_by_rows(&mut self, nodes: &mut [u32]) {
        if self.table.is_empty() {
            return nodes.iter_mut().for_each(|node| *node = self.row(*node, 0));
        }
        // Whether a node is new cannot be predicted, so this loop has no branch on it.
        let mut len = self.nodes.len();
        self.nodes.resize(len + nodes.len().min(self.table.len() + 1), 0);
        for at in 0..nodes.len() {
            const NODES_AHEAD: usize = 32;
            prefetch(&self.table, nodes[(at + NODES_AHEAD).min(nodes.len() - 1)] as usize, 1);
            let node = &mut nodes[at];
            let slot = &mut self.table[*node as usize];
            self.nodes[len] = *node;
            len += usize::from(*slot == 0);
            *slot = std::hint::select_unpredictable(*slot == 0, len as u32, *slot);
            *node = *slot - 1;
        }
        self.nodes.truncate(len);
        self.moments.resize(len, 0);
    }

    #[inline]
    pub fn row(&mut self, node: u32, moment: u32) -> u32 {
        let slot = match self.table.get_mut(node as usize) {
            Some(slot) => slot,
            None => self.rows.entry((node, moment)).or_default(),
        };
        if *slot == 0 {
            self.nodes.push(node);
            self.moments.push(moment);
            *slot = self.nodes.len() as u32;
        }
        *slot - 1
    }
}
