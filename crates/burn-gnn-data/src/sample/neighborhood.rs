//! Neighbour sampling: expands the seed nodes hop by hop, and builds the subgraph and its blocks.

use std::sync::Arc;

use burn_gnn_graph::{End, Ids, Nodes, ParentDegrees, Sampling, Topology, prefetch};
use foldhash::HashMap;
use rand::SeedableRng;

use super::{
    Block, Capacity, Neighbors, Random,
    budget::{Attempt, Overrun},
    degrees::SampleDegrees,
    fixed_stream,
    index::{Excluded, NeighborIndex},
    lanes::Lane,
    reached::Reached,
    sampled_graph::SampledGraph,
};
use crate::{DataError, EdgeSet, error::ensure, graph::nodes_between, hash::hash_of_text};

/// The maximum fan-out in the mini-batches that probe a model's depth.
const PROBE_FANOUT: usize = 2;
/// A node's sampled edges are prefetched, and are looked up once this many have been sampled.
const LOOKUP_EDGES: usize = 256;

/// The source of a mini-batch's random numbers.
#[derive(Clone, Copy)]
pub(super) enum Draws {
    /// One generator for the whole mini-batch, with this random seed.
    OfBatch(u64),
    /// A generator for each node and hop, so that a seed node's neighbourhood is the same in any mini-batch.
    Fixed(u64),
}

/// The sampled edges of one edge set, in hop order.
#[derive(Clone, Default)]
struct Drawn {
    sources: Vec<u32>,
    targets: Vec<u32>,
    edges: Vec<u32>,
    after_hop: Vec<usize>,
}

impl Drawn {
    /// Turns the edges that have no source yet from positions in a lane into edge ids, and adds their sources.
    fn look_up(&mut self, sources: &[u32], ids: &[u32]) {
        let positions = &mut self.edges[self.sources.len()..];
        self.sources.extend(positions.iter().map(|&position| sources[position as usize]));
        positions.iter_mut().for_each(|position| *position = ids[*position as usize]);
    }
}

/// A mini-batch under construction. The seed nodes are added first, and then expanded.
#[derive(Clone)]
pub(super) struct Neighborhood<'a> {
    index: &'a Arc<NeighborIndex>,
    /// Whether this is a probe of a model's depth, which has a small fan-out and one extra hop.
    is_probe: bool,
    reached: Vec<Reached>,
    drawn: Vec<Drawn>,
    /// The distinct times of the seeds, and a map from each time's bits to its index, which is called a moment.
    times: (Vec<f64>, HashMap<u64, u32>),
}

impl NeighborIndex {
    pub fn start(self: &Arc<Self>) -> Neighborhood<'_> {
        Neighborhood {
            index: self,
            is_probe: false,
            reached: self.graph.nodes.iter().map(|_| Reached::default()).collect(),
            drawn: self.graph.edges.iter().map(|_| Drawn::default()).collect(),
            times: Default::default(),
        }
    }
}

impl Neighborhood<'_> {
    /// Adds a seed node, and returns its row in the mini-batch.
    pub fn seed(&mut self, set: usize, node: u32, time: Option<f64>) -> u32 {
        let time = time.filter(|_| self.index.config.time_bound.is_some()).unwrap_or(f64::INFINITY);
        let (times, moments) = &mut self.times;
        let moment = *moments.entry(time.to_bits()).or_insert_with(|| {
            times.push(time);
            times.len() as u32 - 1
        });
        self.reached[set].row(node, moment)
    }

    pub fn expand(self, excluded: &Arc<Excluded>, draws: Draws) -> Result<SampledGraph, DataError> {
        let budget = self.index.config.budget;
        self.expand_to_budget(excluded, draws, budget)
    }

    /// Like `expand`, but returns `None` if the result would exceed the capacity.
    pub fn expand_within(
        mut self,
        excluded: &Arc<Excluded>,
        draws: Draws,
        capacity: Capacity,
    ) -> Result<Option<SampledGraph>, DataError> {
        let own = self.index.config.budget.unwrap_or([usize::MAX; 2]);
        let tighter = [own[0].min(capacity.nodes), own[1].min(capacity.edges)];
        if tighter == own {
            return self.expand(excluded, draws).map(Some);
        }
        if self.num_nodes() > capacity.nodes {
            return Ok(None);
        }
        if capacity.lowers_fanouts {
            return self.expand_to_budget(excluded, draws, Some(tighter)).map(Some);
        }
        let fits = self.walk(excluded, draws, &mut Attempt::first(Some(tighter))).is_ok();
        fits.then(|| self.finish(excluded, None, self.hops())).transpose()
    }

    /// The numbers of nodes and edges that `expand` would give.
    pub fn expanded_size(mut self, excluded: &Excluded, draws: Draws) -> Result<[usize; 2], DataError> {
        self.walk_to_budget(excluded, draws, self.index.config.budget)?;
        Ok([self.num_nodes(), self.drawn.iter().map(|set| set.edges.len()).sum()])
    }

    fn expand_to_budget(
        mut self,
        excluded: &Arc<Excluded>,
        draws: Draws,
        budget: Option<[usize; 2]>,
    ) -> Result<SampledGraph, DataError> {
        let fanout_limit = self.walk_to_budget(excluded, draws, budget)?;
        self.finish(excluded, fanout_limit, self.hops())
    }

    /// Samples all hops, and returns the limit on the fan-outs if the budget needed one.
    fn walk_to_budget(
        &mut self,
        excluded: &Excluded,
        draws: Draws,
        budget: Option<[usize; 2]>,
    ) -> Result<Option<usize>, DataError> {
        let seeds = self.num_nodes();
        let mut attempt = Attempt::first(budget);
        ensure!(
            attempt.check_nodes(seeds).is_ok(),
            DataError::Invalid,
            "a mini-batch has {seeds} seed nodes, which is over its budget of {} nodes; raise the limit in \
             `with_budget`, or lower the batch size",
            budget.unwrap_or_default()[0]
        );
        let start = budget.map(|_| self.clone());
        while self.walk(excluded, draws, &mut attempt).is_err() {
            (*self, attempt) = (start.clone().expect("only a budget is overrun"), attempt.next());
        }
        Ok(attempt.limit)
    }

    /// Two graphs with the same nodes and degrees. The second also has the edges of one extra hop.
    pub fn probe(mut self) -> Result<[SampledGraph; 2], DataError> {
        self.is_probe = true;
        let none = Arc::default();
        let walked = self.walk(&none, Draws::OfBatch(0), &mut Attempt::first(None));
        assert!(walked.is_ok(), "only a budget is overrun");
        Ok([self.finish(&none, None, self.hops() - 1)?, self.finish(&none, None, self.hops())?])
    }

    fn hops(&self) -> usize {
        self.index.config.fanouts.len() + usize::from(self.is_probe)
    }

    fn fanout(&self, lane: &Lane, hop: usize) -> usize {
        match self.is_probe {
            true => lane.fanouts.get(hop).map_or(PROBE_FANOUT, |&own| own.min(PROBE_FANOUT)),
            false => lane.fanouts[hop],
        }
    }

    /// Whether a node gets a separate row for each hop that reaches it. Fan-outs differ between hops, so if a node
    /// shared one row as a seed and as a neighbour, its edges would depend on which seeds share the mini-batch. In a
    /// probe, seed nodes that are each other's neighbours would hide the missing hop.
    fn copies_by_hop(&self, draws: Draws) -> bool {
        let mut fanouts = self.index.lanes.iter().flat_map(|lane| &lane.fanouts);
        let is_limited = fanouts.any(|&fanout| fanout != Neighbors::ALL);
        self.is_probe || (is_limited && matches!(draws, Draws::Fixed(_)))
    }

    fn num_nodes(&self) -> usize {
        self.reached.iter().map(|set| set.nodes.len()).sum()
    }

    fn walk(&mut self, excluded: &Excluded, draws: Draws, attempt: &mut Attempt) -> Result<(), Overrun> {
        let (Draws::OfBatch(seed) | Draws::Fixed(seed)) = draws;
        let mut random = Random::seed_from_u64(seed);
        self.reached.iter_mut().for_each(|set| set.after_hop.push(set.nodes.len()));
        for hop in 0..self.hops() {
            if self.copies_by_hop(draws) {
                self.reached.iter_mut().for_each(Reached::forget);
            }
            for lane in self.index.lanes.iter().enumerate() {
                self.follow(lane, hop, excluded, (draws, &mut random), attempt)?;
                attempt.check_nodes(self.num_nodes())?;
            }
            self.reached.iter_mut().for_each(|set| set.after_hop.push(set.nodes.len()));
            self.drawn.iter_mut().for_each(|set| set.after_hop.push(set.edges.len()));
        }
        Ok(())
    }

    /// Samples one lane's edges into the nodes that the previous hop reached.
    fn follow(
        &mut self,
        (number, lane): (usize, &Lane),
        hop: usize,
        excluded: &Excluded,
        (draws, random): (Draws, &mut Random),
        attempt: &mut Attempt,
    ) -> Result<(), Overrun> {
        let (nodes, fanout, copies) = (self.num_nodes(), self.fanout(lane, hop), self.copies_by_hop(draws));
        if fanout == 0 {
            return Ok(());
        }
        let NeighborIndex { graph, config, .. } = &**self.index;
        let ([from, to], rows, codes) = (graph.ends[lane.set], lane.rows(), graph.edges[lane.set].fields.relations());
        let (edges, counts) = (&*lane.incoming.edges, &self.reached[to].after_hop);
        let frontier = hop.checked_sub(1).map_or(0, |before| counts[before])..counts[hop];
        let (out, mut picked) = (&mut self.drawn[lane.set], Vec::new());
        let first = out.edges.len();
        let time = |at: usize| self.times.0[self.reached[to].moments[frontier.start + at] as usize];
        let visible = lane.visible_rows(&self.reached[to].nodes[frontier.clone()], time, config.time_bound);
        for (row, visible) in frontier.zip(visible) {
            let node = self.reached[to].nodes[row];
            if let Draws::Fixed(seed) = draws {
                *random = fixed_stream([seed, (number << 16 | hop) as u64, node.into()]);
            }
            let mut grant =
                |candidates| attempt.grant(fanout, candidates, config.replace, nodes + out.edges.len() - first);
            let has_excluded = excluded.touches(to, node);
            let is_allowed = |position: usize| {
                let relation = codes.map_or(lane.set as u32, |codes| codes[edges[position] as usize]);
                !has_excluded || !excluded.contains(graph, (relation, rows.columns[position], node))
            };
            if let Some(ranked) = lane.ranked(node, visible.clone()) {
                let fanout = grant(visible.len())?;
                if config.replace {
                    let (all, id) = (Vec::from_iter(ranked), graph.nodes[to].id(node as usize));
                    *random = fixed_stream([0, (number << 16 | hop) as u64, hash_of_text(&id)]);
                    lane.draw(config, fanout, (all.len(), |at| all[at]), random, &mut picked);
                } else {
                    picked.clear();
                    picked.extend(ranked.take(fanout));
                }
            } else if (lane.is_weighted() || has_excluded) && Lane::is_hub(visible.len(), fanout) {
                lane.draw_from_hub(config, grant(visible.len())?, (node, visible, is_allowed), random, &mut picked);
            } else if has_excluded {
                let allowed = Vec::from_iter(visible.filter(|&position| is_allowed(position)));
                lane.draw(config, grant(allowed.len())?, (allowed.len(), |at| allowed[at]), random, &mut picked);
            } else {
                lane.draw(config, grant(visible.len())?, (visible.len(), |at| visible.start + at), random, &mut picked);
            }
            if out.edges.len() - out.sources.len() >= LOOKUP_EDGES {
                out.look_up(rows.columns, edges);
            }
            for &position in &picked {
                prefetch(rows.columns, position, 1);
                prefetch(edges, position, 1);
            }
            out.edges.extend(picked.iter().map(|&position| position as u32));
            out.targets.resize(out.edges.len(), row as u32);
        }
        out.look_up(rows.columns, edges);
        let is_timeless = self.times.0.len() == 1;
        if is_timeless {
            self.reached[from].expect(out.edges.len() - first, graph.nodes[from].count());
            if !copies {
                self.reached[from].replace_by_rows(&mut out.sources[first..]);
                return Ok(());
            }
        }
        for (source, &target) in out.sources[first..].iter_mut().zip(&out.targets[first..]) {
            let moment = if is_timeless { 0 } else { self.reached[to].moments[target as usize] };
            // Keep a self-loop as a self-loop, even where its source would otherwise get a new row.
            let is_loop = copies && from == to && self.reached[to].nodes[target as usize] == *source;
            *source = if is_loop { target } else { self.reached[from].row(*source, moment) };
        }
        Ok(())
    }

    /// Builds the graph of all reached nodes and the edges of the first `hops` hops.
    fn finish(&self, excluded: &Arc<Excluded>, limit: Option<usize>, hops: usize) -> Result<SampledGraph, DataError> {
        let graph = &self.index.graph;
        let sets = || graph.nodes.iter().zip(&self.reached);
        let node_ids: Vec<Ids> = sets()
            .map(|(set, reached)| Ids::new(set.count(), &reached.nodes))
            .collect::<Result<_, _>>()?;
        let (nodes, edges) = rayon::join(
            || sets().map(|(set, reached)| set.select(&reached.nodes)).collect(),
            || {
                let of_set = |set| self.edges(set, &node_ids, excluded, limit, hops);
                (0..graph.edges.len()).map(of_set).collect::<Result<Vec<_>, _>>()
            },
        );
        let edges = edges?;
        let counts = |hops: usize| self.reached.iter().map(|set| set.after_hop[hops]).collect();
        let block = |hops: usize| Block {
            sources: counts(hops),
            targets: counts(hops - 1),
            edges: edges.iter().map(|set| set.blocks[hops - 1].clone()).collect(),
        };
        let blocks = (1..=hops).rev().filter(|_| self.has_blocks()).map(block).collect();
        let (edges, edge_ids) = edges.into_iter().map(|set| (set.subgraph, set.ids)).unzip();
        Ok(SampledGraph {
            blocks,
            fanout_limit: limit,
            seed_times: (0..graph.nodes.len()).map(|set| self.seed_times(set)).collect(),
            ..SampledGraph::part(graph.with_sets(nodes, edges), node_ids, edge_ids)
        })
    }

    /// Under a time bound, the time of the seed that each row of a node set was reached from.
    fn seed_times(&self, set: usize) -> Option<Arc<[f64]>> {
        let times = self.reached[set].moments.iter().map(|&at| self.times.0[at as usize]);
        self.index.config.time_bound.map(|_| times.collect())
    }

    fn has_blocks(&self) -> bool {
        self.index.config.blocks && !self.is_probe
    }

    fn edges(
        &self,
        set: usize,
        node_ids: &[Ids],
        excluded: &Arc<Excluded>,
        limit: Option<usize>,
        hops: usize,
    ) -> Result<SampledEdges, DataError> {
        let NeighborIndex { graph, config, .. } = &**self.index;
        let (drawn, ends @ [from, to]) = (&self.drawn[set], graph.ends[set]);
        let first_hops = |nodes: Nodes, hops: usize| {
            let count = drawn.after_hop[hops - 1];
            Topology::from_lists(nodes, &drawn.sources[..count], &drawn.targets[..count])
        };
        let nodes = nodes_between(ends, |set| self.reached[set].nodes.len());
        let (all, ids) =
            (first_hops(nodes, self.hops())?, Ids::new(graph.edges[set].topology.num_edges(), &drawn.edges)?);
        let degrees = || -> Arc<dyn ParentDegrees> {
            Arc::new(SampleDegrees {
                index: self.index.clone(),
                excluded: excluded.clone(),
                set,
                nodes: node_ids[to].clone(),
                times: self.seed_times(to),
                expanded: self.reached[to].after_hop[self.hops() - 1],
                drawn: [all.ends(End::Source), all.ends(End::Target), &ids].map(Ids::clone),
                limit,
                incoming: Default::default(),
            })
        };
        let sampling = Sampling {
            hops: Some(hops).filter(|_| !config.approximates && !self.is_probe),
            parent: (from == to).then(degrees),
        };
        let edge_set = |topology: &Topology| {
            let origins = &drawn.edges[..topology.num_edges()];
            graph.edges[set].derive(topology.with_sampling(sampling.clone()), origins)
        };
        let block = |hops: usize| {
            let (sources, targets) = (self.reached[from].after_hop[hops], self.reached[to].after_hop[hops - 1]);
            let nodes = match from == to {
                true => Nodes::Block { sources, targets },
                false => Nodes::Bipartite { sources, targets },
            };
            Ok(edge_set(&first_hops(nodes, hops)?))
        };
        let blocks = (1..=hops).filter(|_| self.has_blocks()).map(block).collect::<Result<_, DataError>>()?;
        Ok(match hops == self.hops() {
            true => SampledEdges { subgraph: edge_set(&all), ids, blocks },
            false => SampledEdges {
                subgraph: edge_set(&first_hops(nodes, hops)?),
                ids: Ids::new(ids.bound(), &drawn.edges[..drawn.after_hop[hops - 1]])?,
                blocks,
            },
        })
    }
}

/// The part of one edge set that is in a mini-batch.
struct SampledEdges {
    subgraph: EdgeSet,
    ids: Ids,
    /// The blocks with the edges of the first hop, of the first two hops, and so on.
    blocks: Vec<EdgeSet>,
}
