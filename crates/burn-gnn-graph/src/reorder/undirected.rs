//! An undirected graph without duplicate edges or self-loops, whose nodes may stand for communities.

use std::cmp::Reverse;

use super::tally::Tally;
use crate::{End, Ids, Topology};

/// Each edge is counted at both endpoints, and twice [`MAX_COUNT`](crate::MAX_COUNT) still fits a `u32`.
pub(super) struct Undirected {
    offsets: Vec<usize>,
    /// Each neighbour, and the number of edges shared with it.
    links: Vec<(u32, u32)>,
    /// The degree of each node. For a community it is the sum of its members' degrees, including internal edges.
    pub degrees: Vec<u32>,
}

impl Undirected {
    /// `graph` must be homogeneous.
    pub fn new(graph: &Topology) -> Self {
        let sides = [End::Target, End::Source].map(|rows| graph.adjacency(rows).view());
        Self::from_rows(graph.num_targets(), |node, tally| {
            let rows = sides.map(|side| &side.columns[side.row(node)]);
            for &neighbor in rows.into_iter().flatten() {
                tally.add(neighbor, 1);
            }
            (rows[0].len() + rows[1].len()) as u32
        })
    }

    /// The graph with one node for each community.
    pub fn contract(&self, communities: &Ids) -> Self {
        let members = communities.groups().view();
        Self::from_rows(communities.bound(), |community, tally| {
            let mut degree = 0;
            for &member in &members.columns[members.row(community)] {
                degree += self.degrees[member as usize];
                for &(neighbor, edges) in self.links(member) {
                    tally.add(communities.as_slice()[neighbor as usize], edges);
                }
            }
            degree
        })
    }

    /// `row` tallies a node's neighbours and returns its degree.
    fn from_rows(nodes: usize, row: impl Fn(usize, &mut Tally) -> u32) -> Self {
        let (mut offsets, mut links, mut degrees) = (vec![0], Vec::new(), Vec::new());
        let mut tally = Tally::new(nodes);
        for node in 0..nodes {
            degrees.push(row(node, &mut tally));
            let others = tally.entries().filter(|&(id, _)| id as usize != node);
            links.extend(others);
            offsets.push(links.len());
            tally.clear();
        }
        Self { offsets, links, degrees }
    }

    pub fn num_nodes(&self) -> usize {
        self.degrees.len()
    }

    pub fn links(&self, node: u32) -> &[(u32, u32)] {
        &self.links[self.offsets[node as usize]..self.offsets[node as usize + 1]]
    }

    pub fn hubs_first(&self) -> Vec<u32> {
        let mut nodes: Vec<u32> = (0..self.num_nodes() as u32).collect();
        nodes.sort_by_key(|&node| Reverse(self.degrees[node as usize]));
        nodes
    }

    /// The nodes in breadth-first order. Each of `roots` that has not been reached yet starts a new search.
    pub fn breadth_first(&self, roots: &[u32]) -> Vec<u32> {
        let mut seen = vec![false; self.num_nodes()];
        let mut order = Vec::with_capacity(self.num_nodes());
        let mut is_new = |node: u32| !std::mem::replace(&mut seen[node as usize], true);
        let mut expanded = 0;
        for &root in roots {
            if is_new(root) {
                order.push(root);
            }
            while let Some(&node) = order.get(expanded) {
                let neighbors = self.links(node).iter().map(|&(neighbor, _)| neighbor);
                order.extend(neighbors.filter(|&neighbor| is_new(neighbor)));
                expanded += 1;
            }
        }
        order
    }
}
