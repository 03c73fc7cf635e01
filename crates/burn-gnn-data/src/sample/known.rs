//! Known links, which are filtered out of negative samples and ranking candidates.

use std::{fmt, ops::Range};

use burn_gnn_graph::End;

use crate::{
    GraphData, LinkDataset, Split,
    graph::{ALWAYS, Triple},
};

/// The known links, which are filtered out of negative samples and of the candidates in a ranking.
///
/// They are the message-passing edges and the links of some splits.
///
/// The reverse of a known link is also known in the paired reverse relation, if there is one. It is known in the link's
/// own relation too, if that relation is symmetric in the training graph. In a plain graph, every self-loop counts as
/// known, so a node is never paired with itself.
pub struct KnownLinks([Replacements; 2]);

/// For each relation and node at one endpoint, the sorted nodes at the other endpoint of its known links.
#[derive(Default)]
struct Replacements {
    rows: foldhash::HashMap<(u32, u32), Range<u32>>,
    nodes: Vec<u32>,
    /// The earliest time of each known link. Empty if no link has a time.
    times: Vec<f64>,
}

impl KnownLinks {
    /// Collects the edges and the links of these splits.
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

    /// Treats exactly these `(relation, source, target)` triples as known, without adding reverses or self-loops.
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

    /// The nodes that give a known link when they replace the endpoint `end` of a `(relation, source, target)` triple,
    /// in ascending order.
    pub fn replacements(&self, link: (u32, u32, u32), end: End) -> &[u32] {
        &self.0[end as usize].nodes[self.row(link, end)]
    }

    /// Returns a predicate for whether replacing this endpoint with a node gives a link that was known by `time`.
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

/// For each relation in `is_asked`, whether it is symmetric: it has edges other than self-loops, and each has a
/// reverse.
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
