//! Pairs that are links, and so are no negatives.

use std::{fmt, ops::Range};

use burn_gnn_graph::End;

use crate::{
    GraphData, LinkDataset, Split,
    graph::{ALWAYS, Triple},
};

/// Pairs that are no negatives and no rivals in a ranking: the edges and the links of some splits.
///
/// So are their reverses, in a relation that is paired with theirs, and in their own if the training
/// graph has all its edges in both directions. On a plain graph a node is never paired with itself.
pub struct KnownLinks([Replacements; 2]);

/// For each relation and node at one end, the known nodes at the other, sorted.
#[derive(Default)]
struct Replacements {
    rows: foldhash::HashMap<(u32, u32), Range<u32>>,
    nodes: Vec<u32>,
    /// When each first was a link. Empty if none has a time.
    times: Vec<f64>,
}

impl KnownLinks {
    /// What these splits' graphs and links hold.
    pub fn new(dataset: &LinkDataset, splits: &[Split]) -> Self {
        let training = dataset.graph(Split::Train);
        let mut is_predicted = vec![false; training.num_relations()];
        for link in Split::ALL.iter().flat_map(|&split| dataset.links(split).triples()) {
            is_predicted[link.0 as usize] = true;
        }
        let is_symmetric = symmetric_relations(training, &is_predicted);
        let mut known = Vec::new();
        for &split in splits {
            let all = dataset.links(split).timed_triples().chain(dataset.graph(split).timed_triples());
            for (link @ (relation, source, target), time) in all {
                let paired = training.reverse_of(relation as usize).map(|reverse| reverse as u32);
                let reverses = paired.into_iter().chain(is_symmetric[relation as usize].then_some(relation));
                let both = reverses.map(|reverse| (reverse, target, source)).chain([link]);
                known.extend(both.filter(|link| is_predicted[link.0 as usize]).map(|link| (link, time)));
            }
        }
        if !training.is_heterogeneous() && !training.is_typed() {
            known.extend((0..training.num_nodes() as u32).map(|node| ((0, node, node), ALWAYS)));
        }
        Self::from_timed(known)
    }

    /// Exactly these `(relation, source, target)`.
    pub fn from_triples(triples: &[(u32, u32, u32)]) -> Self {
        Self::from_timed(triples.iter().map(|&triple| (triple, ALWAYS)).collect())
    }

    fn from_timed(mut links: Vec<(Triple, f64)>) -> Self {
        let has_times = links.iter().any(|link| link.1 > ALWAYS);
        Self([End::Source, End::Target].map(|end| {
            links.sort_unstable_by(|a, b| keyed(a.0, end).cmp(&keyed(b.0, end)).then(a.1.total_cmp(&b.1)));
            links.dedup_by_key(|link| link.0);
            let mut found = Replacements::default();
            for row in links.chunk_by(|a, b| keyed(a.0, end).0 == keyed(b.0, end).0) {
                let first = found.nodes.len() as u32;
                found.nodes.extend(row.iter().map(|link| keyed(link.0, end).1));
                found.times.extend(row.iter().filter(|_| has_times).map(|link| link.1));
                found.rows.insert(keyed(row[0].0, end).0, first..found.nodes.len() as u32);
            }
            found
        }))
    }

    /// The nodes that, at this end of a `(relation, source, target)`, give a known link. Sorted.
    pub fn replacements(&self, link: (u32, u32, u32), end: End) -> &[u32] {
        &self.0[end as usize].nodes[self.row(link, end)]
    }

    /// Tells whether a node at this end of the link gives one that was known by this time.
    pub(super) fn known_by(&self, link: Triple, end: End, time: f64) -> impl Fn(u32) -> bool {
        let (Replacements { nodes, times, .. }, row) = (&self.0[end as usize], self.row(link, end));
        move |node| {
            let found = nodes[row.clone()].binary_search(&node);
            found.is_ok_and(|at| times.get(row.start + at).is_none_or(|&first| first <= time))
        }
    }

    fn row(&self, link: Triple, end: End) -> Range<usize> {
        let row = self.0[end as usize].rows.get(&keyed(link, end).0);
        row.map_or(0..0, |row| row.start as usize..row.end as usize)
    }
}

/// For each of the asked relations, whether it joins distinct nodes, and always in both directions.
fn symmetric_relations(graph: &GraphData, is_asked: &[bool]) -> Vec<bool> {
    let is_candidate = |&(relation, source, target): &Triple| {
        let [from, to] = graph.relation_ends(relation as usize);
        is_asked[relation as usize] && from == to && source != target
    };
    let mut edges = Vec::from_iter(graph.all_triples().filter(is_candidate));
    edges.sort_unstable();
    let mut is_symmetric = vec![false; is_asked.len()];
    for own in edges.chunk_by(|a, b| a.0 == b.0) {
        let has_reverse = |&(relation, source, target): &Triple| own.binary_search(&(relation, target, source)).is_ok();
        is_symmetric[own[0].0 as usize] = own.iter().all(has_reverse);
    }
    is_symmetric
}

fn keyed((relation, source, target): Triple, replaced: End) -> ((u32, u32), u32) {
    if replaced == End::Target { ((relation, source), target) } else { ((relation, target), source) }
}

impl fmt::Debug for KnownLinks {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "KnownLinks({})", self.0[0].nodes.len())
    }
}
