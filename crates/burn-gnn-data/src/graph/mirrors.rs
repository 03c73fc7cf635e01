//! Mirrors: relations that hold the same links in opposite directions, and so must be held out together.

use std::collections::BTreeMap;

use super::Triple;
use crate::{DataError, GraphData, error::ensure};

/// A relation mirrors another if at least this fraction of its node pairs occur reversed in the other. The threshold is
/// below one because exports lose a few rows, and far above what two unrelated relations share.
const MIRRORED_SHARE: f64 = 0.9;

impl GraphData {
    /// Records that two relations, by [name](Self::relation), are each other's reverse.
    ///
    /// A link and its reverse are then put in the same split, and are excluded from a training mini-batch's graph
    /// together. [`add_reverse_relations`](Self::add_reverse_relations) adds no reverse for either relation.
    pub fn with_reverse(mut self, relation: &str, reverse: &str) -> Result<Self, DataError> {
        let pair = [self.relation(relation)?, self.relation(reverse)?];
        let [from, to] = self.relation_ends(pair[0]);
        ensure!(
            pair[0] != pair[1] && self.relation_ends(pair[1]) == [to, from],
            DataError::Invalid,
            "`{reverse}` cannot be the reverse of `{relation}`: it must be another relation, between the same node \
             types in the other direction"
        );
        self.reverses.resize(self.num_relations(), None);
        for ([own, other], name) in [(pair, relation), ([pair[1], pair[0]], reverse)] {
            let before = self.reverses[own].replace(other as u32);
            ensure!(
                before.is_none_or(|before| before as usize == other),
                DataError::Invalid,
                "`{name}` already has a reverse"
            );
        }
        Ok(self)
    }

    /// A key that an edge shares with its duplicates and its reverses, and with no other edge.
    pub(crate) fn link_key(&self, (relation, source, target): Triple) -> Triple {
        let (base, is_swapped) = self.base_of(relation);
        let [from, to] = self.relation_ends(base as usize);
        if (from == to && source > target) || (from != to && is_swapped) {
            (base, target, source)
        } else {
            (base, source, target)
        }
    }

    /// The first of the relations that hold the same links as this one, and whether its endpoints are swapped.
    pub(crate) fn base_of(&self, relation: u32) -> (u32, bool) {
        let reverse = self.reverse_of(relation as usize);
        let earlier = reverse
            .map(|reverse| (reverse as u32, true))
            .filter(|&(reverse, _)| reverse < relation)
            .or_else(|| *self.mirrors.get(relation as usize)?);
        earlier.map_or((relation, false), |(earlier, swaps)| {
            let (base, is_swapped) = self.base_of(earlier);
            (base, is_swapped != swaps)
        })
    }

    /// Detects and records relations that mirror each other without having been paired, such as `buys` and a user's own
    /// `rev_buys`. The relations and their indices do not change.
    pub(crate) fn with_mirrors_found(mut self) -> Self {
        let found = self.mirrored_pairs();
        let is_mutual = |&[part, whole]: &[u32; 2]| found.binary_search(&[whole, part]).is_ok();
        let (mutual, partial): (Vec<_>, Vec<_>) = found.iter().copied().partition(is_mutual);
        // Every purchase may also be a view, but that does not make `rev_views` a mirror of `buys`.
        let has_own_mirror = |relation: u32| mutual.iter().any(|pair| pair[0] == relation);
        let partial = partial.iter().filter(|pair| !has_own_mirror(pair[1]));
        for pair in mutual.iter().chain(partial) {
            let [(first, swaps_first), (second, swaps_second)] = pair.map(|own| self.base_of(own));
            if first != second {
                self.mirrors.resize(self.num_relations(), None);
                self.mirrors[first.max(second) as usize] = Some((first.min(second), swaps_first == swaps_second));
            }
        }
        self
    }

    /// The sorted pairs of relations `[part, whole]` where nearly all edges of `part` occur reversed in `whole`.
    fn mirrored_pairs(&self) -> Vec<[u32; 2]> {
        let is_base = |relation: u32| self.base_of(relation).0 == relation;
        let relations = 0..self.num_relations() as u32;
        if relations.filter(|&relation| is_base(relation)).count() < 2 {
            return Vec::new();
        }
        // Each edge's endpoints as `(node set, node)`, and its relation.
        let mut edges: Vec<([(u32, u32); 2], u32)> = self
            .all_triples()
            .filter(|triple| is_base(triple.0))
            .map(|(relation, source, target)| {
                let [from, to] = self.relation_ends(relation as usize);
                ([(from as u32, source), (to as u32, target)], relation)
            })
            .filter(|([source, target], _)| source != target)
            .collect();
        edges.sort_unstable();
        edges.dedup();
        let (mut sizes, mut shared) = (vec![0; self.num_relations()], BTreeMap::new());
        for &([source, target], part) in &edges {
            sizes[part as usize] += 1;
            let first = edges.partition_point(|edge| edge.0 < [target, source]);
            let reverses = edges[first..].iter();
            for &(_, whole) in reverses.take_while(|edge| edge.0 == [target, source]) {
                *shared.entry([part, whole]).or_insert(0) += 1;
            }
        }
        shared.retain(|&[part, whole], count: &mut u32| {
            part != whole && f64::from(*count) >= MIRRORED_SHARE * f64::from(sizes[part as usize])
        });
        shared.into_keys().collect()
    }
}
