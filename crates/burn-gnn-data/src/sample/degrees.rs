//! The degrees of a mini-batch's nodes, including edges outside the mini-batch, for layers that normalise by degree.

use std::{
    ops::Range,
    sync::{Arc, OnceLock},
};

use burn_gnn_graph::{End, Ids, InDegree, ParentDegrees};

use super::{
    Neighbors,
    index::{Excluded, NeighborIndex, Totals},
    lanes::{Lane, edge_times},
};

/// The degrees in one mini-batch, for one edge set whose sources and targets have the same node type.
pub(super) struct SampleDegrees {
    pub index: Arc<NeighborIndex>,
    pub excluded: Arc<Excluded>,
    pub set: usize,
    pub nodes: Ids,
    /// Under a time bound, the time of the seed that each row was reached from.
    pub times: Option<Arc<[f64]>>,
    /// The number of leading rows that were expanded, that is, whose incoming edges were sampled.
    pub expanded: usize,
    /// For each sampled edge: its source's row, its target's row, and its index in the original graph.
    pub drawn: [Ids; 3],
    /// The cap on fan-outs that a budget imposed.
    pub limit: Option<usize>,
    pub incoming: [OnceLock<Vec<InDegree>>; 2],
}

impl SampleDegrees {
    fn lanes(&self) -> impl Iterator<Item = &Lane> {
        self.index.lanes.iter().filter(|lane| lane.set == self.set)
    }

    fn totals(&self) -> &Totals {
        &self.index.totals[self.set]
    }

    fn weights(&self, weighted: bool) -> Option<&[f32]> {
        self.index.graph.edges[self.set].fields.weights().filter(|_| weighted)
    }

    fn time(&self, row: usize) -> f64 {
        self.times.as_ref().map_or(f64::INFINITY, |times| times[row])
    }

    /// The fraction of a node's `edges` incoming edges that one more hop would sample.
    fn share(&self, lane: &Lane, edges: usize) -> f32 {
        (self.last_fanout(lane) as f32 / edges.max(1) as f32).min(1.0)
    }

    fn last_fanout(&self, lane: &Lane) -> usize {
        lane.fanouts[lane.fanouts.len() - 1].min(self.limit.unwrap_or(Neighbors::ALL))
    }

    /// Adds the edges that one more hop would sample to the degrees of the last hop's nodes. Returns `None` if the lane
    /// has no ranking, so that those edges are not determined in advance.
    fn add_ranked(
        &self,
        lane: &Lane,
        visible: &[Range<usize>],
        weights: Option<&[f32]>,
        degrees: &mut [InDegree],
    ) -> Option<()> {
        let rows = lane.rows();
        for ((row, &node), visible) in self.nodes.as_slice().iter().enumerate().skip(self.expanded).zip(visible) {
            for position in lane.ranked(node, visible.clone())?.take(self.last_fanout(lane)) {
                let weight = weights.map_or(1.0, |weights| weights[lane.incoming.edges[position] as usize]);
                degrees[row].add(weight, rows.columns[position] == node);
            }
        }
        Some(())
    }

    /// Adds the expected contribution of one more hop along a lane to the degrees of the last hop's nodes.
    fn add_expected(&self, (number, lane): (usize, &Lane), weights: Option<&[f32]>, degrees: &mut [InDegree]) {
        let (rows, bound) = (lane.rows(), self.index.config.time_bound);
        let last_hop = &self.nodes.as_slice()[self.expanded..];
        let visible = lane.visible_rows(last_hop, |at| self.time(self.expanded + at), bound);
        if self.add_ranked(lane, &visible, weights, degrees).is_some() {
            return;
        }
        let loops = &self.totals().loops.get_or_init(|| self.lanes().map(loop_positions).collect())[number];
        let sums = weights.map(|weights| {
            let of_lane = |lane| weights_from_others(lane, weights, bound.is_some());
            &self.totals().weights.get_or_init(|| self.lanes().map(of_lane).collect())[number]
        });
        let place = |(&node, visible): (&u32, &Range<usize>)| match bound {
            Some(_) => visible.clone().last(),
            None => rows.number(node),
        };
        // These lookups miss the cache too, so they have a pass of their own.
        let places = last_hop.iter().zip(&visible).map(place);
        let totals = sums.map(|sums| Vec::from_iter(places.map(|place| place.map_or(0.0, |at| sums[at] as f32))));
        for (at, (visible, degree)) in visible.iter().zip(&mut degrees[self.expanded..]).enumerate() {
            let [first, end] = [visible.start, visible.end].map(|at| loops.partition_point(|&own| own < at));
            let total = totals.as_ref().map_or((visible.len() - (end - first)) as f32, |totals| totals[at]);
            degree.others += self.share(lane, visible.len()) * total;
            for &position in &loops[first..end] {
                let edge = lane.incoming.edges[position] as usize;
                degree.add(weights.map_or(1.0, |weights| weights[edge]), true);
            }
        }
    }

    /// The weighted out-degree of a node without self-loops, as seen by a seed with this time. Each edge is scaled by
    /// its probability of being sampled, so that sums over a sample keep the scale of those over the whole graph.
    fn sent_by(&self, node: u32, time: f64, weights: Option<&[f32]>, excluded: &Excluded) -> f64 {
        assert!(
            !self.index.is_excerpt,
            "a layer that reads outgoing degrees cannot score new rows; add them to the graph, and pass that graph \
             to `Predictor::on`"
        );
        let (graph, bound) = (&self.index.graph, self.index.config.time_bound);
        let edges = &graph.edges[self.set];
        let (by_source, targets) =
            (edges.topology.ends(End::Source).groups().view(), edges.topology.ends(End::Target).as_slice());
        let times = self.totals().edge_times.get_or_init(|| bound.and_then(|_| edge_times(graph, self.set)));
        let sent = |&edge: &u32| {
            let (edge, target) = (edge as usize, targets[edge as usize]);
            let relation = edges.fields.relations().map_or(self.set as u32, |codes| codes[edge]);
            let is_seen = bound.zip(times.as_ref()).is_none_or(|(bound, times)| {
                bound.admits(times[edge], time) && graph.node_time(graph.ends[self.set][1], target) <= time
            });
            if target == node || !is_seen || excluded.contains(graph, (relation, node, target)) {
                return 0.0;
            }
            let (mut drawn, mut all) = (0.0, 0);
            for lane in self.lanes() {
                let count = lane.visible(lane.rows().row(target as usize), time, bound).len();
                (drawn, all) = (drawn + f64::from(self.share(lane, count)) * count as f64, all + count);
            }
            f64::from(weights.map_or(1.0, |weights| weights[edge])) * drawn / all.max(1) as f64
        };
        by_source.columns[by_source.row(node as usize)].iter().map(sent).sum()
    }
}

impl ParentDegrees for SampleDegrees {
    /// The in-degree of each node from its sampled edges. The last hop's nodes get the in-degree that one more hop
    /// would give them.
    fn incoming(&self, weighted: bool) -> &[InDegree] {
        let weights = self.weights(weighted);
        self.incoming[usize::from(weights.is_some())].get_or_init(|| {
            let mut degrees = vec![InDegree::default(); self.nodes.as_slice().len()];
            let [sources, targets, edges] = self.drawn.each_ref().map(Ids::as_slice);
            for ((source, &target), &edge) in sources.iter().zip(targets).zip(edges) {
                let weight = weights.map_or(1.0, |weights| weights[edge as usize]);
                degrees[target as usize].add(weight, *source == target);
            }
            for lane in self.lanes().enumerate() {
                self.add_expected(lane, weights, &mut degrees);
            }
            degrees
        })
    }

    fn outgoing(&self, weighted: bool) -> Vec<f64> {
        let rows = self.nodes.as_slice().iter().enumerate();
        rows.map(|(row, &node)| self.sent_by(node, self.time(row), self.weights(weighted), &self.excluded))
            .collect()
    }

    fn largest_outgoing(&self, weighted: bool) -> Option<f64> {
        let (weights, none) = (self.weights(weighted), Excluded::default());
        let largest = || {
            let nodes = 0..self.nodes.bound() as u32;
            nodes.map(|node| self.sent_by(node, f64::INFINITY, weights, &none)).fold(0.0, f64::max)
        };
        match (&self.times, self.limit) {
            (Some(_), _) => None,
            (None, Some(_)) => Some(largest()),
            (None, None) => Some(*self.totals().largest_outgoing[usize::from(weighted)].get_or_init(largest)),
        }
    }
}

fn loop_positions(lane: &Lane) -> Vec<usize> {
    let rows = lane.rows();
    rows.all()
        .flat_map(|(node, row)| row.filter(move |&at| rows.columns[at] == node))
        .collect()
}

fn weights_from_others(lane: &Lane, weights: &[f32], by_position: bool) -> Vec<f64> {
    let (sources, edges) = (&*lane.incoming.sources, &*lane.incoming.edges);
    let weight = |node: u32, at: usize| {
        if sources[at] == node { 0.0 } else { f64::from(weights[edges[at] as usize]) }
    };
    if by_position {
        return lane.running_sums(weight);
    }
    lane.rows().all().map(|(node, row)| row.map(|at| weight(node, at)).sum()).collect()
}
