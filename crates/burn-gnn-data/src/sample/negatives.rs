//! Negative sampling for link prediction.

use std::{fmt, sync::OnceLock};

use burn_gnn_graph::End;
use rand::{RngExt, seq::index};

use super::{KnownLinks, Random};
use crate::{LinkDataset, Split, graph::Triple};

/// The settings of negative sampling, which replaces one endpoint of a link with another node of the same type.
///
/// Under a split by time, the replacement is a node that exists before the split ends. Under a time bound, it is a node
/// that exists at the link's time, and only the links up to that time count as known links.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Negatives {
    per_link: usize,
    only: Option<End>,
    strict: bool,
}

impl Negatives {
    /// Draws `per_link` [strict](Self::with_strict) negative samples for each link, by replacing either endpoint.
    pub fn new(per_link: usize) -> Self {
        Self { per_link, only: None, strict: true }
    }

    /// Replaces only this endpoint, for example the item when recommending items to users.
    #[must_use]
    pub fn with_end(self, end: End) -> Self {
        Self { only: Some(end), ..self }
    }

    /// Sets whether the negative samples are strict, which is the default.
    ///
    /// The strict negatives of a link are distinct, and are never a [known link](KnownLinks). A link gets fewer of them
    /// if too few such pairs exist.
    #[must_use]
    pub fn with_strict(self, strict: bool) -> Self {
        Self { strict, ..self }
    }

    /// The number of negative samples per link.
    #[doc(hidden)]
    pub fn count(&self) -> usize {
        self.per_link
    }

    /// The settings, for a checkpoint to record.
    #[doc(hidden)]
    pub fn identity(&self) -> serde_json::Value {
        let end = self.only.map(|end| format!("{end:?}"));
        serde_json::json!({ "number": self.per_link, "end": end, "strict": self.strict })
    }

    /// The endpoints that may be replaced.
    pub fn ends(&self) -> &'static [End] {
        match self.only {
            None => &[End::Target, End::Source],
            Some(End::Target) => &[End::Target],
            Some(End::Source) => &[End::Source],
        }
    }
}

/// Draws the negatives of one split's links.
pub(super) struct NegativeSource {
    config: Negatives,
    dataset: LinkDataset,
    split: Split,
    known: Option<KnownLinks>,
    /// For each node set, its nodes with the times at which they appear, earliest first.
    appearances: OnceLock<Vec<Vec<(f64, u32)>>>,
}

impl NegativeSource {
    pub fn new(config: Negatives, dataset: &LinkDataset, split: Split) -> Self {
        let known = || KnownLinks::new(dataset, dataset.known_splits(split));
        Self { config, dataset: dataset.clone(), split, known: config.strict.then(known), appearances: OnceLock::new() }
    }

    /// Appends the negative samples of one link to `out`. `time` is the link's time if sampling has a time bound.
    pub fn draw(
        &self,
        link @ (relation, source, target): Triple,
        time: Option<f64>,
        random: &mut Random,
        out: &mut Vec<Triple>,
    ) {
        let graph = self.dataset.graph(self.split);
        let latest = time.or(self.dataset.end_of(self.split).map(f64::next_down));
        let sides = [End::Target, End::Source].map(|end| {
            let set = graph.relation_ends(relation as usize)[end as usize];
            let appeared = latest.map(|latest| self.appeared_by(set, latest));
            let count = appeared.map_or(graph.nodes[set].count(), <[_]>::len);
            let known = self.known.as_ref();
            let is_known = known.map(|known| known.known_by(link, end, time.unwrap_or(f64::INFINITY)));
            (appeared, is_known, if self.config.ends().contains(&end) { count } else { 0 })
        });
        let (targets, total) = (sides[0].2, sides[0].2 + sides[1].2);
        let pair = |rank: usize| {
            let is_target = rank < targets;
            let ((appeared, is_known, _), rank) =
                if is_target { (&sides[0], rank) } else { (&sides[1], rank - targets) };
            let node = appeared.map_or(rank as u32, |nodes| nodes[rank].1);
            let pair = if is_target { (relation, source, node) } else { (relation, node, target) };
            is_known.as_ref().is_none_or(|is_known| !is_known(node)).then_some(pair)
        };
        let (first, wanted) = (out.len(), self.config.per_link);
        if !self.config.strict {
            let draws = (0..wanted).filter(|_| total > 0);
            return out.extend(draws.filter_map(|_| pair(random.random_range(0..total))));
        }
        // Few pairs are known links, so a few spare draws nearly always suffice. Otherwise the number of draws doubles
        // until it covers all candidates.
        let mut draws = wanted.saturating_add(wanted / 4 + 2);
        loop {
            let ranks = index::sample(random, total, draws.min(total));
            out.extend(ranks.into_iter().filter_map(pair).take(wanted));
            if out.len() - first == wanted || draws >= total {
                return;
            }
            out.truncate(first);
            draws *= 2;
        }
    }

    fn appeared_by(&self, set: usize, time: f64) -> &[(f64, u32)] {
        let in_order = |times: Vec<f64>| {
            let mut nodes = Vec::from_iter(times.into_iter().zip(0..));
            nodes.sort_by(|a, b| a.0.total_cmp(&b.0));
            nodes
        };
        let all = || self.dataset.appearances(self.split).into_iter().map(in_order).collect();
        let nodes = &self.appearances.get_or_init(all)[set];
        &nodes[..nodes.partition_point(|node| node.0 <= time)]
    }
}

impl fmt::Debug for NegativeSource {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.config.fmt(f)
    }
}
