use foldhash::HashMap;

/// The nodes of one set that a batch reached, in order. Each is reached once per moment, which is a
/// distinct time among the seeds.
#[derive(Clone, Default)]
pub(super) struct Reached {
    /// Each row plus one, by node and moment.
    rows: HashMap<(u32, u32), u32>,
    /// The same by node, with zero for none, in place of the map once a batch is large.
    table: Vec<u32>,
    /// The first row that is still looked up.
    first: usize,
    pub nodes: Vec<u32>,
    pub moments: Vec<u32>,
    /// The count of seeds, then the count after each hop.
    pub after_hop: Vec<usize>,
}

impl Reached {
    /// Prepares for this many lookups, in a batch with one moment. A table is faster than hashing,
    /// and is used only where it keeps the cost in proportion to the batch.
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

    /// From here on, a node that was reached before gets another row.
    pub fn forget(&mut self) {
        (self.rows, self.table, self.first) = (HashMap::default(), Vec::new(), self.nodes.len());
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
