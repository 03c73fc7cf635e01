//! Lanes, and sampling from them. A lane is a group of edges that share a fan-out, indexed by target in CSR form.

use std::ops::Range;

use burn_gnn_graph::{End, Incoming, MAX_COUNT, Topology};
use foldhash::HashSet;
use rand::{
    Rng, RngExt,
    distr::{Distribution, weighted::WeightedIndex},
    seq::index,
};

use super::{Neighbors, Random, TimeBound, priority, weight_sums::WeightSums};
use crate::{DataError, Field, GraphData, error::ensure, graph::ALWAYS};

/// If there are more nodes per edge than this, a lane stores rows only for the nodes that have incoming edges in it.
const NODES_PER_EDGE: usize = 8;
/// Up to this degree, scanning all of a node's edges is as fast as rejection sampling.
const HUB_EDGES: usize = 256;

/// The edges that share a fan-out. This is a whole edge set or, in a typed graph, either one relation with its own
/// fan-outs or all the other relations together.
pub(super) struct Lane {
    pub set: usize,
    pub fanouts: Vec<usize>,
    /// Each target's edges, earliest first. The lists below are in the same order.
    pub incoming: Incoming,
    /// The node of each row, unless every node has one.
    targets: Option<Vec<u32>>,
    times: Option<Vec<f64>>,
    weights: Option<Vec<f64>>,
    weight_sums: Option<WeightSums>,
    /// In a graph for prediction, the positions of each target's edges in the order in which a fan-out takes them.
    ranking: Option<Vec<u32>>,
}

/// The positions of each node's edges in a lane.
#[derive(Clone, Copy)]
pub(super) struct Rows<'a> {
    offsets: &'a [u32],
    targets: Option<&'a [u32]>,
    /// The source at each position.
    pub columns: &'a [u32],
}

impl Rows<'_> {
    /// The index of a node's row in [`all`](Self::all), if it has one.
    #[inline]
    pub fn number(self, node: u32) -> Option<usize> {
        self.targets.map_or(Some(node as usize), |targets| targets.binary_search(&node).ok())
    }

    #[inline]
    pub fn row(self, node: usize) -> Range<usize> {
        self.number(node as u32)
            .map_or(0..0, |row| self.offsets[row] as usize..self.offsets[row + 1] as usize)
    }

    /// Each row, with its node.
    pub fn all(self) -> impl Iterator<Item = (u32, Range<usize>)> {
        let rows = self.offsets.array_windows().zip(0..);
        rows.map(move |(&[start, end], row)| {
            (self.targets.map_or(row, |targets| targets[row as usize]), start as usize..end as usize)
        })
    }
}

/// Groups the edges in `order` by target, keeping their order within each row. If only nodes with edges get a row, also
/// returns those nodes.
fn by_target(topology: &Topology, mut order: Vec<u32>) -> Result<(Incoming, Option<Vec<u32>>), DataError> {
    if order.len() * NODES_PER_EDGE >= topology.num_targets() {
        let incoming = topology.select_edges(&order)?.0.incoming();
        let edges = Vec::from_iter(incoming.edges.iter().map(|&kept| order[kept as usize])).into();
        return Ok((Incoming { edges, ..incoming }, None));
    }
    let [sources, ends] = [End::Source, End::Target].map(|end| topology.ends(end).as_slice());
    order.sort_by_key(|&edge| ends[edge as usize]);
    let (mut offsets, mut targets) = (vec![0], Vec::new());
    for row in order.chunk_by(|&a, &b| ends[a as usize] == ends[b as usize]) {
        targets.push(ends[row[0] as usize]);
        offsets.push(offsets[offsets.len() - 1] + row.len() as u32);
    }
    let sources = Vec::from_iter(order.iter().map(|&edge| sources[edge as usize])).into();
    Ok((Incoming { offsets: offsets.into(), sources, edges: order.into() }, Some(targets)))
}

impl Lane {
    pub fn all(graph: &GraphData, config: &Neighbors) -> Result<Vec<Self>, DataError> {
        check(graph, config)?;
        let mut own = vec![None; graph.num_relations()];
        // `None` for a name that several relations share.
        let mut numbers = foldhash::HashMap::<String, Option<usize>>::default();
        for (number, relation) in graph.relations().iter().enumerate() {
            numbers
                .entry(relation.name().into())
                .and_modify(|shared| *shared = None)
                .or_insert(Some(number));
        }
        for (name, fanouts) in &config.by_relation {
            let (given, hops) = (fanouts.len(), config.fanouts.len());
            ensure!(
                given == hops,
                DataError::Invalid,
                "the relation `{name}` has {given} fan-outs, but there are {hops} hops"
            );
            let named = numbers.get(&**name).copied().flatten();
            own[named.map_or_else(|| graph.relation(name), Ok)?] = Some(fanouts);
        }
        let codes = graph.edges.first().and_then(|set| set.fields.relations());
        let (Some(codes), false) = (codes, config.by_relation.is_empty()) else {
            let lane = |set: usize| {
                let fanouts = own.get(set).copied().flatten().unwrap_or(&config.fanouts);
                Self::new(graph, config, (set, &EdgeValues::of(graph, config, set)?), fanouts, None)
            };
            return (0..graph.edges.len()).map(lane).collect();
        };
        // The first lane is that of all relations without fan-outs of their own.
        let mut members = vec![Vec::new(); 1 + own.len()];
        for (edge, &code) in (0..).zip(codes) {
            members[own[code as usize].map_or(0, |_| 1 + code as usize)].push(edge);
        }
        let (values, fanouts) = (EdgeValues::of(graph, config, 0)?, [Some(&config.fanouts)].into_iter().chain(own));
        let lane = |(fanouts, edges): (Option<&Vec<usize>>, _)| {
            Some(Self::new(graph, config, (0, &values), fanouts?, Some(edges)))
        };
        fanouts.zip(members).filter_map(lane).collect()
    }

    /// Builds the lane of the edges in `members`, or of the whole edge set if that is `None`.
    fn new(
        graph: &GraphData,
        config: &Neighbors,
        (at, EdgeValues { times, weights }): (usize, &EdgeValues),
        fanouts: &[usize],
        members: Option<Vec<u32>>,
    ) -> Result<Self, DataError> {
        let (set, count) = (&graph.edges[at], graph.edges[at].topology.num_edges());
        let is_drawn = |&edge: &u32| weights.as_ref().is_none_or(|weights| weights[edge as usize] > 0.0);
        let is_whole = members.is_none() && times.is_none() && (0..count as u32).all(|edge| is_drawn(&edge));
        let is_dense = count * NODES_PER_EDGE >= set.topology.num_targets() || set.topology.stored().is_some();
        // A lane of the whole set reuses the topology's index, so a store's index stays on disk.
        let (incoming, targets) = if is_whole && is_dense {
            (set.topology.incoming(), None)
        } else {
            let mut order = members.unwrap_or_else(|| (0..count as u32).collect());
            order.retain(is_drawn);
            if let Some(times) = times {
                order.sort_by(|&a, &b| times[a as usize].total_cmp(&times[b as usize]));
            }
            by_target(&set.topology, order)?
        };
        let sorted = |values: &Vec<f64>| Vec::from_iter(incoming.edges.iter().map(|&edge| values[edge as usize]));
        let mut lane = Self {
            set: at,
            fanouts: fanouts.into(),
            times: times.as_ref().map(sorted),
            weights: weights.as_ref().map(sorted),
            weight_sums: None,
            ranking: None,
            incoming,
            targets,
        };
        let priorities = set.fields.get(priority::PRIORITY).and_then(Field::as_numbers);
        lane.ranking = priorities.map(|priorities| lane.ranked_by(priorities, config.latest));
        let sums = lane.weights.as_ref().map(|weights| lane.running_sums(|_, position| weights[position]));
        lane.weight_sums = sums.map(|sums| WeightSums::new(sums, lane.rows().all().map(|(_, row)| row)));
        Ok(lane)
    }

    /// For each target in turn, the positions of its edges in the order in which a fan-out takes them.
    fn ranked_by(&self, priorities: &[f64], takes_latest: bool) -> Vec<u32> {
        let (edges, times) = (&*self.incoming.edges, self.times.as_ref().filter(|_| takes_latest));
        let time = |position: u32| times.map_or(0.0, |times| times[position as usize]);
        let priority = |position: u32| priorities[edges[position as usize] as usize];
        let mut ranking = Vec::from_iter(0..edges.len() as u32);
        for (_, row) in self.rows().all() {
            ranking[row]
                .sort_unstable_by(|&a, &b| time(b).total_cmp(&time(a)).then(priority(a).total_cmp(&priority(b))));
        }
        ranking
    }

    #[inline]
    pub fn rows(&self) -> Rows<'_> {
        Rows { offsets: &self.incoming.offsets, targets: self.targets.as_deref(), columns: &self.incoming.sources }
    }

    /// The running sums of `value(node, position)` within each row.
    pub fn running_sums(&self, value: impl Fn(u32, usize) -> f64) -> Vec<f64> {
        let mut sums = Vec::with_capacity(self.incoming.edges.len());
        for (node, row) in self.rows().all() {
            let mut sum = 0.0;
            sums.extend(row.map(|position| {
                sum += value(node, position);
                sum
            }));
        }
        sums
    }

    /// The positions of a node's incoming edges that the time bound allows for a seed with this time.
    pub fn visible(&self, row: Range<usize>, time: f64, bound: Option<TimeBound>) -> Range<usize> {
        let Some(times) = &self.times else { return row };
        let is_seen = |&own: &f64| bound.is_none_or(|bound| bound.admits(own, time));
        row.start..row.start + times[row.clone()].partition_point(is_seen)
    }

    /// [`visible`](Self::visible) for each of these nodes. `time` maps a place in `nodes` to the time of its seed.
    pub fn visible_rows(
        &self,
        nodes: &[u32],
        time: impl Fn(usize) -> f64,
        bound: Option<TimeBound>,
    ) -> Vec<Range<usize>> {
        // On a large graph both lookups miss the cache. In passes of their own, they do not wait for one another.
        let rows = self.rows();
        let mut visible = Vec::from_iter(nodes.iter().map(|&node| rows.row(node as usize)));
        if self.times.is_some() {
            for (at, row) in visible.iter_mut().enumerate() {
                *row = self.visible(row.clone(), time(at), bound);
            }
        }
        visible
    }

    /// The positions of a node's visible edges in the order in which they are taken, or `None` if the lane has no
    /// ranking.
    pub fn ranked(&self, node: u32, visible: Range<usize>) -> Option<impl Iterator<Item = usize>> {
        let row = &self.ranking.as_ref()?[self.rows().row(node as usize)];
        let positions = row.iter().map(|&position| position as usize);
        Some(positions.filter(move |position| visible.contains(position)))
    }

    pub fn is_weighted(&self) -> bool {
        self.weights.is_some()
    }

    pub fn is_hub(edges: usize, fanout: usize) -> bool {
        edges > HUB_EDGES && edges / 8 > fanout
    }

    /// Rejection sampling for a high-degree node: samples among the visible positions that are allowed, in a time that
    /// does not grow with their number.
    ///
    /// Redrawing after a forbidden or repeated position gives the same distribution as [`draw`](Self::draw).
    pub fn draw_from_hub(
        &self,
        config: &Neighbors,
        fanout: usize,
        (node, visible, is_allowed): (u32, Range<usize>, impl Fn(usize) -> bool),
        random: &mut Random,
        drawn: &mut Vec<usize>,
    ) {
        drawn.clear();
        if config.latest && self.times.is_some() {
            drawn.extend(visible.rev().filter(|&position| is_allowed(position)).take(fanout));
            return drawn.reverse();
        }
        let (row, mut seen) = (self.rows().row(node as usize), HashSet::default());
        let mut attempts = 0;
        while attempts < 4 * fanout + 16 {
            let missing = 0..fanout - drawn.len();
            attempts += missing.len();
            let positions = match &self.weight_sums {
                Some(sums) => sums.positions_at(missing.map(|_| random.random()), &row, visible.len()),
                None => missing.map(|_| random.random_range(visible.clone())).collect(),
            };
            drawn.extend(positions.into_iter().filter(|&at| is_allowed(at) && (config.replace || seen.insert(at))));
            if drawn.len() == fanout {
                return;
            }
        }
        // Rejection failed too often: a few edges have most of the weight, or most edges are forbidden.
        let (rest, mut more) = (Vec::from_iter(visible.filter(|at| is_allowed(*at) && !seen.contains(at))), Vec::new());
        self.draw(config, fanout - drawn.len(), (rest.len(), |at| rest[at]), random, &mut more);
        drawn.extend(more);
    }

    /// Samples from `count` candidates, and writes their positions to `drawn`. `position` maps a candidate to its
    /// position.
    pub fn draw(
        &self,
        config: &Neighbors,
        fanout: usize,
        (count, position): (usize, impl Fn(usize) -> usize),
        random: &mut Random,
        drawn: &mut Vec<usize>,
    ) {
        /// Up to this fan-out, a linear search of the sampled edges is faster than a hash set.
        const FEW: usize = 32;
        drawn.clear();
        let replace = config.replace && fanout != Neighbors::ALL && count > 0;
        let weight = self.weights.as_ref().map(|weights| |candidate: usize| weights[position(candidate)]);
        match weight {
            _ if !replace && count <= fanout => drawn.extend(0..count),
            _ if config.latest && self.times.is_some() => drawn.extend(count - fanout..count),
            Some(weight) if replace => {
                let chances = WeightedIndex::new((0..count).map(weight)).expect("the weights are positive and finite");
                drawn.extend(chances.sample_iter(random).take(fanout));
            }
            Some(weight) => drawn.extend(
                index::sample_weighted(random, count, weight, fanout).expect("the weights are positive and finite"),
            ),
            None if replace => drawn.extend((0..fanout).map(|_| random.random_range(0..count))),
            None if fanout > FEW => drawn.extend(index::sample(random, count, fanout)),
            // Without the allocation of `index::sample`.
            None => {
                drawn.resize(fanout, 0);
                draw_few(count, random, drawn);
            }
        }
        drawn.iter_mut().for_each(|candidate| *candidate = position(*candidate));
    }
}

/// Fills `drawn` with distinct numbers below `count`, by Floyd's algorithm.
fn draw_few(count: usize, random: &mut Random, drawn: &mut [usize]) {
    const BITS: usize = u64::BITS as usize;
    // A bit for each remainder that has been drawn. Most nodes have few enough edges for that to replace the search.
    let (mut remainders, bit) = (0u64, |number: usize| 1 << (number % BITS));
    for (done, last) in (count - drawn.len()..count).enumerate() {
        // Scaling 64 random bits has a bias below 2^-32, and is several times faster than rejection sampling.
        let pick = ((u128::from(random.next_u64()) * (last as u128 + 1)) >> 64) as usize;
        let may_repeat = remainders & bit(pick) != 0;
        let repeats = if count <= BITS { may_repeat } else { may_repeat && drawn[..done].contains(&pick) };
        drawn[done] = std::hint::select_unpredictable(repeats, last, pick);
        remainders |= bit(drawn[done]);
    }
}

/// The times and sampling weights of a set's edges, if the configuration uses them.
struct EdgeValues {
    times: Option<Vec<f64>>,
    weights: Option<Vec<f64>>,
}

impl EdgeValues {
    fn of(graph: &GraphData, config: &Neighbors, at: usize) -> Result<Self, DataError> {
        let set = &graph.edges[at];
        let weights = config.weights.clone().and_then(|role| set.fields.get(role)).map(|field| {
            let is_valid =
                |weights: &Vec<f64>| weights.iter().all(|weight| (0.0..=f64::from(f32::MAX)).contains(weight));
            field.scalars().filter(is_valid).ok_or_else(|| {
                DataError::Invalid(format!(
                    "sampling weights must be one number per edge, finite and not negative, and those of `{}` \
                     are not",
                    set.relation
                ))
            })
        });
        Ok(Self { times: config.time_bound.and_then(|_| edge_times(graph, at)), weights: weights.transpose()? })
    }
}

fn check(graph: &GraphData, config: &Neighbors) -> Result<(), DataError> {
    ensure!(!config.fanouts.is_empty(), DataError::Invalid, "sampling needs a fan-out for at least one hop");
    ensure!(
        !config.latest || (config.time_bound.is_some() && !config.replace && config.weights.is_none()),
        DataError::Invalid,
        "`with_latest` needs a time bound, and cannot be combined with weights or replacement"
    );
    let mut fanouts = config.by_relation.iter().flat_map(|(_, own)| own).chain(&config.fanouts);
    ensure!(
        !config.replace || fanouts.all(|&fanout| fanout <= MAX_COUNT || fanout == Neighbors::ALL),
        DataError::Invalid,
        "a fan-out with replacement is over the limit of {MAX_COUNT}"
    );
    if let Some(role) = &config.weights {
        ensure!(
            graph.edges.iter().any(|set| set.fields.get(role.clone()).is_some()),
            DataError::Invalid,
            "no edges have the field `{role}` to weight the sampling by"
        );
    }
    ensure!(
        graph.has_times() || config.time_bound.is_none(),
        DataError::Invalid,
        "a time bound needs `Role::Times` on edges or nodes"
    );
    Ok(())
}

/// The time of each edge for sampling: the later of its own time and its source's. The target's time is not needed,
/// because sampling has already reached the target.
pub(super) fn edge_times(graph: &GraphData, at: usize) -> Option<Vec<f64>> {
    let (set, of_nodes) = (&graph.edges[at], graph.nodes[graph.ends[at][0]].fields.times());
    let own = graph.own_edge_times(at);
    let own = own.as_deref();
    own.or(of_nodes)?;
    let time = |times: Option<&[f64]>, row: usize| times.map_or(ALWAYS, |times| times[row]);
    Some(
        set.topology
            .edges()
            .enumerate()
            .map(|(edge, (source, _))| time(own, edge).max(time(of_nodes, source as usize)))
            .collect(),
    )
}

#[cfg(test)]
mod tests {
    use rand::SeedableRng;

    use super::*;

    #[test]
    fn few_draws_are_distinct_and_uniform_on_both_sides_of_the_bit_mask() {
        const TRIALS: usize = 20_000;
        let mut random = Random::seed_from_u64(0);
        for (count, fanout) in [(2, 1), (6, 5), (64, 32), (65, 32), (200, 15)] {
            let (mut times, mut drawn) = (vec![0.0; count], vec![0; fanout]);
            for _ in 0..TRIALS {
                draw_few(count, &mut random, &mut drawn);
                assert_eq!(HashSet::from_iter(&drawn).len(), fanout, "{drawn:?}");
                drawn.iter().for_each(|&number| times[number] += 1.0);
            }
            let chance = fanout as f64 / count as f64;
            let (mean, deviation) = (TRIALS as f64 * chance, (TRIALS as f64 * chance * (1.0 - chance)).sqrt());
            assert!(times.iter().all(|times| (times - mean).abs() < 5.0 * deviation), "{fanout} of {count}: {times:?}");
        }
    }
}
