//! The walk outward from seeds, and the subgraph and blocks that it gives.

use std::fmt;

use burn_gnn_graph::{Ids, Nodes, Topology};
use foldhash::{HashMap, HashSet};
use rand::SeedableRng;

use super::{
    Block, Neighbors, Random, SampledGraph,
    budget::{Attempt, Overrun},
    lanes::Lane,
    reached::Reached,
};
use crate::{
    DataError, EdgeSet, GraphData,
    error::ensure,
    graph::{Triple, nodes_between},
};

/// A graph, indexed for one way of sampling.
pub(super) struct NeighborIndex {
    graph: GraphData,
    pub config: Neighbors,
    lanes: Vec<Lane>,
    /// For a plain graph, whose layers may normalise by degree.
    degrees: Option<Vec<Degree>>,
}

#[derive(Clone, Copy, Default)]
struct Degree {
    /// The weight that the last hop would bring in on average, without self-loops.
    incoming: f32,
    /// What its own self-loop weighs over the one that a layer adds in its absence.
    loop_excess: f32,
}

/// Edges that must not carry messages in one batch.
#[derive(Default)]
pub(super) struct Excluded {
    keys: HashSet<Triple>,
    /// By node set and number. Only edges into these need a look.
    ends: HashSet<(usize, u32)>,
}

impl Excluded {
    pub fn new(graph: &GraphData, links: &[Triple]) -> Self {
        let ends = |&(relation, source, target): &Triple| {
            graph
                .relation_ends(relation as usize)
                .into_iter()
                .zip([source, target])
        };
        Self {
            keys: links.iter().map(|&link| graph.link_key(link)).collect(),
            ends: links.iter().flat_map(ends).collect(),
        }
    }

    pub fn contains(&self, graph: &GraphData, edge: Triple) -> bool {
        self.keys.contains(&graph.link_key(edge))
    }
}

/// The edges of one set that were drawn, hop after hop.
#[derive(Clone, Default)]
struct Drawn {
    sources: Vec<u32>,
    targets: Vec<u32>,
    edges: Vec<u32>,
    after_hop: Vec<usize>,
}

/// One batch while it is sampled: seeds go in, and then it is expanded.
#[derive(Clone)]
pub(super) struct Neighborhood<'a> {
    index: &'a NeighborIndex,
    reached: Vec<Reached>,
    drawn: Vec<Drawn>,
    /// The distinct times of the seeds, and the position of each by its bits.
    times: (Vec<f64>, HashMap<u64, u32>),
}

impl NeighborIndex {
    pub fn new(graph: &GraphData, config: &Neighbors) -> Result<Self, DataError> {
        let lanes = Lane::all(graph, config)?;
        let degrees = (!graph.is_heterogeneous() && !graph.is_typed()).then(|| {
            let rows = lanes[0].incoming.view();
            (0..graph.num_nodes())
                .map(|node| degree_of(graph, &lanes[0], node as u32, rows.row(node), None))
                .collect()
        });
        Ok(Self {
            graph: graph.clone(),
            config: config.clone(),
            lanes,
            degrees,
        })
    }

    pub fn start(&self) -> Neighborhood<'_> {
        Neighborhood {
            index: self,
            reached: self
                .graph
                .nodes
                .iter()
                .map(|_| Reached::default())
                .collect(),
            drawn: self.graph.edges.iter().map(|_| Drawn::default()).collect(),
            times: Default::default(),
        }
    }

    /// The most edges that the first hop can draw into a node.
    pub fn first_hop_edges(&self, set: usize, node: u32) -> usize {
        let into = self
            .lanes
            .iter()
            .filter(|lane| self.graph.ends[lane.set][1] == set);
        into.map(|lane| {
            lane.incoming
                .view()
                .row(node as usize)
                .len()
                .min(lane.fanouts[0])
        })
        .sum()
    }
}

fn degree_of(
    graph: &GraphData,
    lane: &Lane,
    node: u32,
    positions: std::ops::Range<usize>,
    limit: Option<usize>,
) -> Degree {
    let (weights, sources, mut degree) = (
        graph.edges[0].fields.weights(),
        &*lane.incoming.sources,
        Degree::default(),
    );
    let share = (lane.fanouts[lane.fanouts.len() - 1].min(limit.unwrap_or(Neighbors::ALL)) as f32
        / positions.len().max(1) as f32)
        .min(1.0);
    for position in positions {
        let weight = weights.map_or(1.0, |weights| {
            weights[lane.incoming.edges[position] as usize]
        });
        if sources[position] == node {
            degree.loop_excess = weight - 1.0
        } else {
            degree.incoming += weight * share
        }
    }
    degree
}

impl Neighborhood<'_> {
    /// Adds a seed, and returns its row.
    pub fn seed(&mut self, set: usize, node: u32, time: Option<f64>) -> u32 {
        let time = time
            .filter(|_| self.index.config.time_bound.is_some())
            .unwrap_or(f64::INFINITY);
        let (times, moments) = &mut self.times;
        let moment = *moments.entry(time.to_bits()).or_insert_with(|| {
            times.push(time);
            times.len() as u32 - 1
        });
        self.reached[set].row(node, moment)
    }

    pub fn expand(mut self, excluded: &Excluded, seed: u64) -> Result<SampledGraph, DataError> {
        let (budget, seeds) = (self.index.config.budget, self.num_nodes());
        let mut attempt = Attempt::first(budget);
        ensure!(
            attempt.check_nodes(seeds).is_ok(),
            DataError::Invalid,
            "a batch has {seeds} seed nodes, which is over its budget of {} nodes; raise that, or lower the batch size",
            budget.unwrap_or_default()[0]
        );
        let start = budget.map(|_| self.clone());
        while self.walk(excluded, seed, &mut attempt).is_err() {
            (self, attempt) = (
                start.clone().expect("only a budget is overrun"),
                attempt.next(),
            );
        }
        self.finish(attempt.limit)
    }

    fn num_nodes(&self) -> usize {
        self.reached.iter().map(|set| set.nodes.len()).sum()
    }

    fn walk(
        &mut self,
        excluded: &Excluded,
        seed: u64,
        attempt: &mut Attempt,
    ) -> Result<(), Overrun> {
        let mut random = Random::seed_from_u64(seed);
        self.reached
            .iter_mut()
            .for_each(|set| set.after_hop.push(set.nodes.len()));
        for hop in 0..self.index.config.fanouts.len() {
            for lane in self.index.lanes.iter().filter(|lane| lane.fanouts[hop] > 0) {
                self.follow(lane, hop, excluded, &mut random, attempt)?;
                attempt.check_nodes(self.num_nodes())?;
            }
            self.reached
                .iter_mut()
                .for_each(|set| set.after_hop.push(set.nodes.len()));
            self.drawn
                .iter_mut()
                .for_each(|set| set.after_hop.push(set.edges.len()));
        }
        Ok(())
    }

    /// Draws one lane's edges into the nodes that the hop before reached.
    fn follow(
        &mut self,
        lane: &Lane,
        hop: usize,
        excluded: &Excluded,
        random: &mut Random,
        attempt: &mut Attempt,
    ) -> Result<(), Overrun> {
        let nodes = self.num_nodes();
        let NeighborIndex { graph, config, .. } = self.index;
        let ([from, to], rows, codes) = (
            graph.ends[lane.set],
            lane.incoming.view(),
            graph.edges[lane.set].fields.relations(),
        );
        let (edges, counts) = (&*lane.incoming.edges, &self.reached[to].after_hop);
        let frontier = hop.checked_sub(1).map_or(0, |before| counts[before])..counts[hop];
        let (out, mut picked) = (&mut self.drawn[lane.set], Vec::new());
        let first = out.edges.len();
        for row in frontier {
            let (node, moment) = (self.reached[to].nodes[row], self.reached[to].moments[row]);
            let visible = lane.visible(
                rows.row(node as usize),
                self.times.0[moment as usize],
                config.time_bound,
            );
            let mut grant = |candidates| {
                attempt.grant(
                    lane.fanouts[hop],
                    candidates,
                    config.replace,
                    nodes + out.edges.len() - first,
                )
            };
            if excluded.ends.contains(&(to, node)) {
                let relation = |position: usize| {
                    codes.map_or(lane.set as u32, |codes| codes[edges[position] as usize])
                };
                let allowed: Vec<usize> = visible
                    .filter(|&position| {
                        !excluded
                            .contains(graph, (relation(position), rows.columns[position], node))
                    })
                    .collect();
                lane.draw(
                    config,
                    grant(allowed.len())?,
                    (allowed.len(), |at| allowed[at]),
                    random,
                    &mut picked,
                );
            } else {
                lane.draw(
                    config,
                    grant(visible.len())?,
                    (visible.len(), |at| visible.start + at),
                    random,
                    &mut picked,
                );
            }
            out.edges
                .extend(picked.iter().map(|&position| position as u32));
            out.targets.resize(out.edges.len(), row as u32);
        }
        // In passes of their own, whose reads do not wait for each other.
        out.sources.extend(
            out.edges[first..]
                .iter()
                .map(|&position| rows.columns[position as usize]),
        );
        out.edges[first..]
            .iter_mut()
            .for_each(|position| *position = edges[*position as usize]);
        let is_timeless = self.times.0.len() == 1;
        if is_timeless {
            self.reached[from].expect(out.edges.len() - first, graph.nodes[from].count());
        }
        for (source, &target) in out.sources[first..].iter_mut().zip(&out.targets[first..]) {
            let moment = if is_timeless {
                0
            } else {
                self.reached[to].moments[target as usize]
            };
            *source = self.reached[from].row(*source, moment);
        }
        Ok(())
    }

    fn finish(self, limit: Option<usize>) -> Result<SampledGraph, DataError> {
        let graph = &self.index.graph;
        let select = || {
            graph
                .nodes
                .iter()
                .zip(&self.reached)
                .map(|(set, reached)| set.select(&reached.nodes))
                .collect()
        };
        let (nodes, edges) = rayon::join(select, || self.edges(limit));
        let (edges, blocks) = edges?;
        let node_ids = graph
            .nodes
            .iter()
            .zip(&self.reached)
            .map(|(set, reached)| Ids::new(set.count(), &reached.nodes))
            .collect::<Result<_, _>>()?;
        let edge_ids = graph
            .edges
            .iter()
            .zip(&self.drawn)
            .map(|(set, drawn)| Ids::new(set.topology.num_edges(), &drawn.edges))
            .collect::<Result<_, _>>()?;
        Ok(SampledGraph {
            blocks,
            fanout_limit: limit,
            ..SampledGraph::part(graph.with_sets(nodes, edges), node_ids, edge_ids)
        })
    }

    /// The subgraph's edge sets, and the blocks.
    fn edges(&self, limit: Option<usize>) -> Result<(Vec<EdgeSet>, Vec<Block>), DataError> {
        let NeighborIndex { graph, config, .. } = self.index;
        let (hops, degrees) = (config.fanouts.len(), self.degrees(limit));
        // The edges of the first `hops` hops, on the nodes that they reach.
        let edge_sets = |hops: usize, as_block: bool| {
            let edge_set = |(at, drawn): (usize, &Drawn)| {
                let (ends @ [from, to], count) = (graph.ends[at], drawn.after_hop[hops - 1]);
                let (sources, targets) = (
                    self.reached[from].after_hop[hops],
                    self.reached[to].after_hop[hops - 1],
                );
                let nodes = match as_block {
                    true if from == to => Nodes::Block { sources, targets },
                    true => Nodes::Bipartite { sources, targets },
                    false => nodes_between(ends, |set| self.reached[set].nodes.len()),
                };
                let mut topology =
                    Topology::from_lists(nodes, &drawn.sources[..count], &drawn.targets[..count])?;
                if let Some(degrees) = &degrees {
                    let seen = |(row, degree): (usize, &Degree)| {
                        (degree.incoming
                            + if row < targets {
                                0.0
                            } else {
                                degree.loop_excess
                            })
                        .max(0.0)
                    };
                    topology = topology.with_parent_degrees(
                        &degrees[..sources]
                            .iter()
                            .enumerate()
                            .map(seen)
                            .collect::<Vec<_>>(),
                    )?;
                }
                Ok(graph.edges[at].derive(topology, &drawn.edges[..count]))
            };
            self.drawn
                .iter()
                .enumerate()
                .map(edge_set)
                .collect::<Result<Vec<_>, DataError>>()
        };
        let counts = |hops: usize| self.reached.iter().map(|set| set.after_hop[hops]).collect();
        let block = |hops: usize| {
            Ok(Block {
                sources: counts(hops),
                targets: counts(hops - 1),
                edges: edge_sets(hops, true)?,
            })
        };
        let blocks = (1..=hops)
            .rev()
            .filter(|_| config.blocks)
            .map(block)
            .collect::<Result<_, DataError>>()?;

        Ok((edge_sets(hops, false)?, blocks))
    }

    /// Of each reached node: what was drawn into it, or for the last hop's what would have been.
    fn degrees(&self, limit: Option<usize>) -> Option<Vec<Degree>> {
        let NeighborIndex {
            graph,
            config,
            lanes,
            degrees,
        } = self.index;
        let (whole, reached, drawn) = (degrees.as_ref()?, &self.reached[0], &self.drawn[0]);
        let (rows, expanded) = (
            lanes[0].incoming.view(),
            reached.after_hop[config.fanouts.len() - 1],
        );
        let expected = |(&node, &moment): (&u32, &u32)| match config.time_bound {
            None if limit.is_none() => whole[node as usize],
            bound => degree_of(
                graph,
                &lanes[0],
                node,
                lanes[0].visible(
                    rows.row(node as usize),
                    self.times.0[moment as usize],
                    bound,
                ),
                limit,
            ),
        };
        let mut degrees: Vec<Degree> = reached
            .nodes
            .iter()
            .zip(&reached.moments)
            .map(expected)
            .collect();
        degrees[..expanded].fill(Degree::default());
        let weights = graph.edges[0].fields.weights();
        for ((&source, &target), &edge) in
            drawn.sources.iter().zip(&drawn.targets).zip(&drawn.edges)
        {
            let (weight, degree) = (
                weights.map_or(1.0, |weights| weights[edge as usize]),
                &mut degrees[target as usize],
            );
            if source == target {
                degree.loop_excess = weight - 1.0
            } else {
                degree.incoming += weight
            }
        }
        Some(degrees)
    }
}

impl fmt::Debug for NeighborIndex {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.config.fmt(f)
    }
}
