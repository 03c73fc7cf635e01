//! A node order that keeps each community contiguous, at every level of a hierarchy of communities.
//!
//! The communities come from the Louvain method, with a limit on its iterations. Keeping them together at every scale
//! suits a cache of any size. A breadth-first order alone does not, because the few edges between communities scatter
//! it after some hops.

use super::{tally::Tally, undirected::Undirected};
use crate::Ids;

/// These two limits bound the number of passes over the edges. Raising either saves almost no cache misses.
const MAX_LEVELS: usize = 8;
const MAX_ROUNDS: usize = 4;

/// The nodes, sorted by community from the coarsest level down, and then breadth-first.
pub(super) fn nested_order(mut graph: Undirected) -> Vec<u32> {
    let mut levels = Vec::new();
    let mut order = loop {
        let hubs_first = graph.hubs_first();
        let order = graph.breadth_first(&hubs_first);
        if levels.len() == MAX_LEVELS {
            break order;
        }
        let communities = compact(&find_communities(&graph, &hubs_first), &order);
        if communities.bound() == graph.num_nodes() {
            break order;
        }
        graph = graph.contract(&communities);
        levels.push((order, communities));
    };
    for (nodes, communities) in levels.into_iter().rev() {
        let by_community = communities.pick(&nodes);
        let places = by_community.groups().view();
        let places_of = |community: u32| &places.columns[places.row(community as usize)];
        let places = order.into_iter().flat_map(places_of);
        order = places.map(|&place| nodes[place as usize]).collect();
    }
    order
}

/// Moves each node to the neighbouring community that raises modularity the most.
///
/// Hubs move last, when their neighbours have formed communities to choose from.
fn find_communities(graph: &Undirected, hubs_first: &[u32]) -> Vec<u32> {
    let mut labels: Vec<u32> = (0..graph.num_nodes() as u32).collect();
    let mut volumes = graph.degrees.clone();
    let total: u32 = volumes.iter().sum();
    let mut shared = Tally::new(graph.num_nodes());
    for _ in 0..MAX_ROUNDS {
        let mut moved = false;
        for &node in hubs_first.iter().rev() {
            for &(neighbor, edges) in graph.links(node) {
                shared.add(labels[neighbor as usize], edges);
            }
            let (own, degree) = (labels[node as usize], graph.degrees[node as usize]);
            volumes[own as usize] -= degree;
            // The modularity gain: the edges shared with the community beyond those expected at random, times `total`.
            let gain = |label: u32| {
                i128::from(shared.get(label)) * i128::from(total)
                    - i128::from(degree) * i128::from(volumes[label as usize])
            };
            let better = |best, (label, _)| match gain(label) > gain(best) {
                true => label,
                false => best,
            };
            let best = shared.entries().fold(own, better);
            volumes[best as usize] += degree;
            labels[node as usize] = best;
            moved |= best != own;
            shared.clear();
        }
        if !moved {
            break;
        }
    }
    labels
}

/// Renumbers the labels from 0, in the order of their first occurrence in `order`.
fn compact(labels: &[u32], order: &[u32]) -> Ids {
    let mut numbers = vec![None; labels.len()];
    let mut compact = vec![0; labels.len()];
    let mut count = 0;
    for &node in order {
        let number = &mut numbers[labels[node as usize] as usize];
        compact[node as usize] = *number.get_or_insert_with(|| {
            count += 1;
            count - 1
        });
    }
    Ids::trusted(count as usize, compact)
}
