//! Edges that share a fan-out, grouped by target, and the draw among them.

use std::ops::Range;

use burn_gnn_graph::{Incoming, MAX_COUNT};
use rand::{
    Rng, RngExt,
    distr::{Distribution, weighted::WeightedIndex},
    seq::index,
};

use super::{Neighbors, Random, TimeBound, priority};
use crate::{DataError, GraphData, error::ensure, graph::ALWAYS};

/// An edge set, or on a typed graph one relation with fan-outs of its own, or all the others.
pub(super) struct Lane {
    pub set: usize,
    pub fanouts: Vec<usize>,
    /// Each target's edges, earliest first. The lists below are in the same order.
    pub incoming: Incoming,
    times: Option<Vec<f64>>,
    weights: Option<Vec<f64>>,
    /// In a graph for prediction, the order in which each target's positions are taken.
    ranking: Option<Vec<u32>>,
}

impl Lane {
    pub fn all(graph: &GraphData, config: &Neighbors) -> Result<Vec<Self>, DataError> {
        check(graph, config)?;
        let mut own = vec![None; graph.num_relations()];
        for (name, fanouts) in &config.by_relation {
            let (given, hops) = (fanouts.len(), config.fanouts.len());
            ensure!(
                given == hops,
                DataError::Invalid,
                "the relation `{name}` has {given} fan-outs, but there are {hops} hops"
            );
            own[graph.relation(name)?] = Some(fanouts);
        }
        let Some(codes) = graph.edges.first().and_then(|set| set.fields.relations()) else {
            let lane = |set: usize| {
                Self::new(
                    graph,
                    config,
                    set,
                    own[set].unwrap_or(&config.fanouts),
                    |_| true,
                )
            };
            return (0..graph.edges.len()).map(lane).collect();
        };
        let mut lanes = vec![Self::new(graph, config, 0, &config.fanouts, |edge| {
            own[codes[edge] as usize].is_none()
        })?];
        for (relation, fanouts) in own.iter().enumerate() {
            if let Some(fanouts) = fanouts {
                lanes.push(Self::new(graph, config, 0, fanouts, |edge| {
                    codes[edge] as usize == relation
                })?);
            }
        }
        Ok(lanes)
    }

    fn new(
        graph: &GraphData,
        config: &Neighbors,
        at: usize,
        fanouts: &[usize],
        belongs: impl Fn(usize) -> bool,
    ) -> Result<Self, DataError> {
        let set = &graph.edges[at];
        let weights = match config.weights.clone().and_then(|role| set.fields.get(role)) {
            Some(field) => {
                let is_valid = |weights: &Vec<f64>| {
                    weights
                        .iter()
                        .all(|weight| (0.0..=f64::from(f32::MAX)).contains(weight))
                };
                Some(field.scalars().filter(is_valid).ok_or_else(|| DataError::Invalid(format!("sampling weights must be one number per edge, finite and not negative, and those of `{}` are not", set.relation)))?)
            }
            None => None,
        };
        let times = config.time_bound.and_then(|_| edge_times(graph, at));
        let all = 0..set.topology.num_edges() as u32;
        let is_kept = |&edge: &u32| {
            let edge = edge as usize;
            belongs(edge) && weights.as_ref().is_none_or(|weights| weights[edge] > 0.0)
        };
        // The whole set needs no index of its own, so a store's stays on disk.
        let incoming = if times.is_none() && all.clone().all(|edge| is_kept(&edge)) {
            set.topology.incoming()
        } else {
            let mut order: Vec<u32> = all.filter(is_kept).collect();
            if let Some(times) = &times {
                order.sort_by(|&a, &b| times[a as usize].total_cmp(&times[b as usize]));
            }
            // The sort by target is stable, so each row stays in the order of time.
            let incoming = set.topology.select_edges(&order)?.0.incoming();
            let edges = incoming.edges.iter().map(|&kept| order[kept as usize]);
            Incoming {
                edges: Vec::from_iter(edges).into(),
                ..incoming
            }
        };
        let sorted = |values: Vec<f64>| {
            let edges = incoming.edges.iter();
            edges.map(|&edge| values[edge as usize]).collect()
        };
        let times: Option<Vec<f64>> = times.map(sorted);
        Ok(Self {
            set: at,
            fanouts: fanouts.into(),
            ranking: priority::ranking(set, &incoming, times.as_deref().filter(|_| config.latest)),
            times,
            weights: weights.map(sorted),
            incoming,
        })
    }

    /// The positions of the edges into a node that a seed of this time may see.
    pub fn visible(&self, row: Range<usize>, time: f64, bound: Option<TimeBound>) -> Range<usize> {
        let Some(times) = &self.times else { return row };
        let is_seen = |&own: &f64| bound.is_none_or(|bound| bound.admits(own, time));
        row.start..row.start + times[row.clone()].partition_point(is_seen)
    }

    /// The positions of a node's visible edges, in the order in which they are taken, if there is one.
    pub fn ranked(&self, node: u32, visible: Range<usize>) -> Option<impl Iterator<Item = usize>> {
        let row = &self.ranking.as_ref()?[self.incoming.view().row(node as usize)];
        let positions = row.iter().map(|&position| position as usize);
        Some(positions.filter(move |position| visible.contains(position)))
    }

    /// Draws among `count` candidates, whose positions `position` gives, into `drawn`.
    pub fn draw(
        &self,
        config: &Neighbors,
        fanout: usize,
        (count, position): (usize, impl Fn(usize) -> usize),
        random: &mut Random,
        drawn: &mut Vec<usize>,
    ) {
        /// Up to here, looking through what was drawn beats a set.
        const FEW: usize = 32;
        drawn.clear();
        let replace = config.replace && fanout != Neighbors::ALL && count > 0;
        let weight = self
            .weights
            .as_ref()
            .map(|weights| |candidate: usize| weights[position(candidate)]);
        match weight {
            _ if !replace && count <= fanout => drawn.extend(0..count),
            _ if config.latest && self.times.is_some() => drawn.extend(count - fanout..count),
            Some(weight) if replace => {
                let chances = WeightedIndex::new((0..count).map(weight))
                    .expect("the weights are positive and finite");
                drawn.extend(chances.sample_iter(random).take(fanout));
            }
            Some(weight) => drawn.extend(
                index::sample_weighted(random, count, weight, fanout)
                    .expect("the weights are positive and finite"),
            ),
            None if replace => drawn.extend((0..fanout).map(|_| random.random_range(0..count))),
            None if fanout > FEW => drawn.extend(index::sample(random, count, fanout)),
            // Floyd's algorithm, without the allocation of `index::sample`.
            None => {
                for last in count - fanout..count {
                    // Scaling 64 bits is off by under 2^-32, and several times faster than rejection.
                    let pick =
                        ((u128::from(random.next_u64()) * (last as u128 + 1)) >> 64) as usize;
                    drawn.push(if drawn.contains(&pick) { last } else { pick });
                }
            }
        }
        drawn
            .iter_mut()
            .for_each(|candidate| *candidate = position(*candidate));
    }
}

fn check(graph: &GraphData, config: &Neighbors) -> Result<(), DataError> {
    ensure!(
        !config.fanouts.is_empty(),
        DataError::Invalid,
        "sampling needs a fan-out for at least one hop"
    );
    ensure!(
        !config.latest
            || (config.time_bound.is_some() && !config.replace && config.weights.is_none()),
        DataError::Invalid,
        "taking the latest edges needs a time bound, and neither weights nor replacement"
    );
    let mut fanouts = config
        .by_relation
        .iter()
        .flat_map(|(_, own)| own)
        .chain(&config.fanouts);
    ensure!(
        !config.replace || fanouts.all(|&fanout| fanout <= MAX_COUNT || fanout == Neighbors::ALL),
        DataError::Invalid,
        "a fan-out with replacement is over the limit of {MAX_COUNT}"
    );
    if let Some(role) = &config.weights {
        ensure!(
            graph
                .edges
                .iter()
                .any(|set| set.fields.get(role.clone()).is_some()),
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

/// An edge is as late as the later of itself and its source. Its target was reached, so it is known.
pub(super) fn edge_times(graph: &GraphData, at: usize) -> Option<Vec<f64>> {
    let (set, of_nodes) = (
        &graph.edges[at],
        graph.nodes[graph.ends[at][0]].fields.times(),
    );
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
