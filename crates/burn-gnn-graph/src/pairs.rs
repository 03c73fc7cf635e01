//! The distinct (relation, node) pairs at the sources or at the targets of typed edges, split into chunks.
//!
//! A relational layer transforms each pair once, however many edges share it.

use crate::{Csr, End, Ids};

/// The distinct (relation, node) pairs that carry a graph's edges.
#[derive(Debug)]
pub struct Pairs {
    /// The pairs, split into chunks.
    pub chunks: Vec<PairChunk>,
    /// For each edge, its position when the edges of all chunks are listed in the order of their pairs.
    pub places: Ids,
}

/// Some (relation, node) pairs, ordered by relation and then by node, with their edges.
#[derive(Debug)]
pub struct PairChunk {
    /// Whether the pairs' nodes are the sources or the targets of the edges.
    pub end: End,
    /// The relations that occur in the chunk, in ascending order.
    pub relations: Ids,
    /// For each pair, the position of its relation in `relations`.
    pub segments: Ids,
    /// Connects each pair to the node in that pair.
    pub own: Link,
    /// Connects each pair to the opposite endpoints of its edges.
    pub other: Link,
    /// The edge at each position of `other.by_pair`, and of `other.by_node`.
    pub edges: [Ids; 2],
}

/// A bipartite adjacency between a chunk's pairs and nodes, stored in both directions. Nodes without a connection take
/// no space.
#[derive(Debug)]
pub struct Link {
    /// A CSR with a row for each pair, whose columns are node ids.
    pub by_pair: Csr,
    /// The nodes that have a connection, in ascending order.
    pub nodes: Ids,
    /// A CSR with a row for each entry of `nodes`, whose columns are pairs.
    pub by_node: Csr,
}

impl Link {
    /// Connects `pairs[i]` to `nodes[i]`, and also returns the `i` at each position of `by_node`. `places` is scratch
    /// space with a slot for each node, and holds only `u32::MAX` before and after the call.
    fn new(pairs: &Ids, nodes: &[u32], places: &mut [u32]) -> (Self, Vec<u32>) {
        let mut distinct = Vec::new();
        for &node in nodes {
            if std::mem::replace(&mut places[node as usize], 0) == u32::MAX {
                distinct.push(node);
            }
        }
        distinct.sort_unstable();
        for (place, &node) in (0..).zip(&distinct) {
            places[node as usize] = place;
        }
        let rows = Ids::trusted(distinct.len(), nodes.iter().map(|&node| places[node as usize]).collect());
        for &node in &distinct {
            places[node as usize] = u32::MAX;
        }
        let link = Self {
            by_pair: Csr::sort(pairs, nodes.iter().copied()),
            nodes: Ids::trusted(places.len(), distinct),
            by_node: Csr::sort(&rows, pairs.as_slice().iter().copied()),
        };
        (link, rows.groups().view().columns.to_vec())
    }
}

/// The edges sorted by relation and then by node, with two counting sorts.
fn sorted_edges(relations: &Ids, nodes: &Ids) -> Vec<u32> {
    let by_node = nodes.groups().view().columns;
    Csr::sort(&relations.pick(by_node), by_node.iter().copied()).view().columns.to_vec()
}

fn runs<'a>(sorted: &'a [u32], relations: &'a Ids, nodes: &'a Ids) -> impl Iterator<Item = &'a [u32]> {
    let key = |edge: u32| (relations.as_slice()[edge as usize], nodes.as_slice()[edge as usize]);
    sorted.chunk_by(move |&edge, &next| key(edge) == key(next))
}

impl Pairs {
    /// Groups the edges by (relation, node) pair, in chunks of at most `size` pairs. `ends` has the sources and the
    /// targets of the edges, and `end_of` tells for each edge which of the two is the node of its pair.
    pub fn new(relations: &Ids, ends: [&Ids; 2], end_of: impl Fn(usize) -> End, size: usize) -> Self {
        let (num_edges, mut chunks) = (relations.as_slice().len(), Vec::new());
        for end in [End::Source, End::Target] {
            if !(0..num_edges).any(|edge| end_of(edge) == end) {
                continue;
            }
            let (nodes, others) = (ends[end as usize], ends[end.other() as usize]);
            let mut sorted = sorted_edges(relations, nodes);
            sorted.retain(|&edge| end_of(edge as usize) == end);
            let mut slots = [nodes, others].map(|ids| vec![u32::MAX; ids.bound()]);
            let mut runs = runs(&sorted, relations, nodes).peekable();
            while runs.peek().is_some() {
                let pairs: Vec<_> = runs.by_ref().take(size).collect();
                chunks.push(PairChunk::new(&pairs, end, [relations, nodes, others], &mut slots));
            }
        }
        let mut places = vec![0; num_edges];
        for (place, &edge) in (0..).zip(chunks.iter().flat_map(|chunk| chunk.edges[0].as_slice())) {
            places[edge as usize] = place;
        }
        Self { chunks, places: Ids::trusted(num_edges, places) }
    }

    /// The number of distinct (relation, node) pairs.
    pub fn count(relations: &Ids, nodes: &Ids) -> usize {
        let (by_node, mut last_nodes) = (nodes.groups().view(), vec![usize::MAX; relations.bound()]);
        let edges = (0..by_node.rows())
            .flat_map(|node| by_node.columns[by_node.row(node)].iter().map(move |&edge| (node, edge)));
        let is_new = |&(node, edge): &(usize, u32)| {
            std::mem::replace(&mut last_nodes[relations.as_slice()[edge as usize] as usize], node) != node
        };
        edges.filter(is_new).count()
    }

    /// For each edge, the index of its (relation, node) pair among all distinct pairs.
    pub fn numbers(relations: &Ids, nodes: &Ids) -> Ids {
        let sorted = sorted_edges(relations, nodes);
        let (mut numbers, mut count) = (vec![0; sorted.len()], 0);
        for edges in runs(&sorted, relations, nodes) {
            edges.iter().for_each(|&edge| numbers[edge as usize] = count);
            count += 1;
        }
        Ids::trusted(count as usize, numbers)
    }
}

impl PairChunk {
    fn new(
        pairs: &[&[u32]],
        end: End,
        [relations, nodes, others]: [&Ids; 3],
        [own_slots, other_slots]: &mut [Vec<u32>; 2],
    ) -> Self {
        let (count, all_edges) = (pairs.len(), relations.as_slice().len());
        let firsts: Vec<u32> = pairs.iter().map(|edges| edges[0]).collect();
        let (mut distinct, mut segments) = (Vec::new(), Vec::with_capacity(count));
        for run in relations.pick(&firsts).as_slice().chunk_by(u32::eq) {
            segments.extend(run.iter().map(|_| distinct.len() as u32));
            distinct.push(run[0]);
        }
        let each_pair = Ids::trusted(count, (0..count as u32).collect());
        let (own, _) = Link::new(&each_pair, nodes.pick(&firsts).as_slice(), own_slots);

        let edges = Ids::trusted(all_edges, pairs.concat());
        let pair_of_edge = (0..).zip(pairs).flat_map(|(pair, edges)| edges.iter().map(move |_| pair));
        let pair_of_edge = Ids::trusted(count, pair_of_edge.collect());
        let (other, by_node) = Link::new(&pair_of_edge, others.pick(edges.as_slice()).as_slice(), other_slots);
        Self {
            end,
            segments: Ids::trusted(distinct.len(), segments),
            relations: Ids::trusted(relations.bound(), distinct),
            own,
            other,
            edges: [edges.clone(), edges.pick(&by_node)],
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn chunks_hold_each_edge_once_under_its_own_pair() {
        let ids = |bound, step: usize| Ids::new(bound, (0..200usize).map(|edge| edge * edge / step % bound)).unwrap();
        let (relations, nodes, others) = (ids(5, 7), ids(9, 3), ids(11, 2));
        let distinct = std::collections::BTreeSet::from_iter(relations.as_slice().iter().zip(nodes.as_slice()));
        assert_eq!(Pairs::count(&relations, &nodes), distinct.len());
        for size in [1, 4, 1000] {
            let pairs = Pairs::new(&relations, [&nodes, &others], |_| End::Source, size);
            let mut listed = Vec::new();
            for chunk in &pairs.chunks {
                let of_pair = |pair: usize| {
                    let relation = chunk.relations.as_slice()[chunk.segments.as_slice()[pair] as usize];
                    (relation, chunk.own.by_pair.view().columns[pair])
                };
                let (by_node, mut count) = (chunk.other.by_node.view(), 0);
                for (row, &other) in chunk.other.nodes.as_slice().iter().enumerate() {
                    for position in by_node.row(row) {
                        let edge = chunk.edges[1].as_slice()[position] as usize;
                        assert_eq!(
                            of_pair(by_node.columns[position] as usize),
                            (relations.as_slice()[edge], nodes.as_slice()[edge])
                        );
                        assert_eq!(other, others.as_slice()[edge]);
                        count += 1;
                    }
                }
                assert_eq!(count, chunk.edges[0].as_slice().len());
                listed.extend_from_slice(chunk.edges[0].as_slice());
            }
            assert!(pairs.places.as_slice().iter().map(|&place| listed[place as usize]).eq(0..200));
        }
    }
}
