//! Renumbers the nodes to improve the cache locality of the feature rows that a kernel reads.

mod communities;
mod tally;
#[cfg(test)]
mod tests;
mod undirected;

use undirected::Undirected;

use crate::{End, GraphError, Ids, Topology, topology::Inner};

impl Topology {
    /// Renumbers the nodes so that nodes with shared neighbours have nearby ids. The edges keep their order. Also
    /// returns the original id of each new node, and the new id of each original node.
    #[doc(hidden)]
    pub fn reorder_nodes(&self) -> Result<(Self, Ids, Ids), GraphError> {
        let count = self.nodes().require_square("reorder_nodes")?;
        let order = communities::nested_order(Undirected::new(self));

        // Each graph of a batch permutes its own ids, so the membership does not change.
        let membership = self.membership();
        let own_ids = membership.groups().view();
        let mut next = own_ids.offsets.to_vec();
        let (mut old_ids, mut new_ids) = (vec![0; count], vec![0; count]);
        for old in order {
            let slot = &mut next[membership.as_slice()[old as usize] as usize];
            let new = own_ids.columns[*slot as usize];
            *slot += 1;
            old_ids[new as usize] = old;
            new_ids[old as usize] = new;
        }

        let new_ids = Ids::trusted(count, new_ids);
        let [sources, targets] = [End::Source, End::Target].map(|end| new_ids.pick(self.ends(end).as_slice()));
        let parent_degrees = self
            .parent_degrees()
            .map(|degrees| old_ids.iter().map(|&old| degrees[old as usize]).collect());
        let reordered = Inner {
            membership: self.0.membership.clone(),
            parent_degrees,
            ..Inner::listed(self.nodes(), sources, targets)
        };
        Ok((reordered.finish(), Ids::trusted(count, old_ids), new_ids))
    }
}
