//! Chooses for each typed edge whether the (relation, node) pair at its source or the one at its target carries it.
//!
//! Each pair costs a matrix product. The pairs are the vertices of a bipartite graph with the same edges, so the fewest
//! pairs that carry all edges are a minimum vertex cover. In a knowledge graph, for example, a one-to-many relation is
//! cheapest at its sources, and a many-to-one relation at its targets.

use crate::{End, Ids};

/// A relation that is divided between both ends has its matrix prepared twice, which costs about this many pairs.
const DIVISION_PAIRS: usize = 64;
const ENDS: [End; 2] = [End::Source, End::Target];

/// The end at which each edge's pair should be. `pairs` has the [numbers](crate::Pairs::numbers) of the edges' pairs at
/// their sources and at their targets.
///
/// The search is greedy and takes linear time. It may miss the minimum, but never needs more pairs than either end alone.
pub fn cover_with_pairs(relations: &Ids, pairs: [&Ids; 2]) -> Vec<End> {
    let mut cover = Cover { pairs, open: pairs.map(Ids::counts), ends: vec![None; relations.as_slice().len()] };
    let whole = cover.count_by_relation(relations, |_, _| true);
    cover.take_neighbors_of_leaves();
    let taken = cover.count_by_relation(relations, |edge, end| cover.ends[edge] == Some(end));
    let left = cover.count_by_relation(relations, |edge, _| cover.ends[edge].is_none());

    let cheaper = |[sources, targets]: [usize; 2]| if targets < sources { End::Target } else { End::Source };
    let least = |counts: [usize; 2]| counts[cheaper(counts) as usize];
    let choose = |(&relation, end): (&u32, Option<End>)| {
        let [whole, taken, left] = [&whole, &taken, &left].map(|counts| counts[relation as usize]);
        let is_divided = taken[0] + taken[1] + least(left) + DIVISION_PAIRS < least(whole);
        if is_divided { end.unwrap_or(cheaper(left)) } else { cheaper(whole) }
    };
    relations.as_slice().iter().zip(cover.ends).map(choose).collect()
}

/// Its arrays of two are indexed by [`End`].
struct Cover<'a> {
    /// The pair of each edge.
    pairs: [&'a Ids; 2],
    /// For each pair, the number of its edges that no pair carries yet.
    open: [Vec<u32>; 2],
    ends: Vec<Option<End>>,
}

impl Cover<'_> {
    /// Karp and Sipser's rule: if a pair has one open edge, some minimum cover has the pair at that edge's other end.
    fn take_neighbors_of_leaves(&mut self) {
        let Self { pairs, open, ends } = self;
        let edges_of = |end: End, pair: usize| {
            let groups = pairs[end as usize].groups().view();
            groups.columns[groups.row(pair)].iter().map(|&edge| edge as usize)
        };
        let pair_of = |end: End, edge: usize| pairs[end as usize].as_slice()[edge] as usize;
        let all = ENDS
            .into_iter()
            .flat_map(|end| (0..pairs[end as usize].bound()).map(move |pair| (end, pair)));
        let mut leaves = Vec::from_iter(all.filter(|&(end, pair)| open[end as usize][pair] == 1));
        while let Some((end, leaf)) = leaves.pop() {
            let Some(only) = edges_of(end, leaf).find(|&edge| ends[edge].is_none()) else { continue };
            for edge in edges_of(end.other(), pair_of(end.other(), only)) {
                if ends[edge].is_none() {
                    ends[edge] = Some(end.other());
                    let pair = pair_of(end, edge);
                    open[end as usize][pair] -= 1;
                    if open[end as usize][pair] == 1 {
                        leaves.push((end, pair));
                    }
                }
            }
        }
    }

    /// For each relation and end, the number of pairs with an edge that `counts`.
    fn count_by_relation(&self, relations: &Ids, counts: impl Fn(usize, End) -> bool) -> Vec<[usize; 2]> {
        let mut totals = vec![[0; 2]; relations.bound()];
        for (end, pairs) in ENDS.into_iter().zip(self.pairs) {
            let groups = pairs.groups().view();
            for edges in (0..groups.rows()).map(|pair| &groups.columns[groups.row(pair)]) {
                if let Some(&edge) = edges.iter().find(|&&edge| counts(edge as usize, end)) {
                    totals[relations.as_slice()[edge as usize] as usize][end as usize] += 1;
                }
            }
        }
        totals
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use super::*;
    use crate::Pairs;

    /// Each edge is `[relation, source, target]`.
    fn pairs_needed(edges: &[[usize; 3]]) -> usize {
        let [relations, sources, targets] =
            [0, 1, 2].map(|part| Ids::new(10_000, edges.iter().map(|edge| edge[part])).unwrap());
        let pairs = [sources, targets].map(|nodes| Pairs::numbers(&relations, &nodes));
        let ends = cover_with_pairs(&relations, pairs.each_ref());
        BTreeSet::from_iter(edges.iter().zip(ends).map(|(edge, end)| (edge[0], end as usize, edge[1 + end as usize])))
            .len()
    }

    #[test]
    fn each_relation_takes_its_own_cheaper_end() {
        let edges = Vec::from_iter((0..20).flat_map(|leaf| [[0, 7, leaf], [1, leaf, 7]]));
        assert_eq!(pairs_needed(&edges), 2);
        assert_eq!(pairs_needed(&[]), 0);
    }

    #[test]
    fn a_relation_is_divided_if_that_saves_enough() {
        let stars = |leaves| Vec::from_iter((1..=leaves).flat_map(|leaf| [[0, 0, leaf], [0, leaf, 0], [0, leaf, 0]]));
        assert_eq!(pairs_needed(&stars(10)), 11);
        assert_eq!(pairs_needed(&stars(500)), 2);
        // A complete part has no leaves, and takes its narrower side.
        let complete = (1000..1009).flat_map(|source| (1000..1004).map(move |target| [0, source, target]));
        assert_eq!(pairs_needed(&Vec::from_iter(stars(500).into_iter().chain(complete))), 2 + 4);
    }
}
