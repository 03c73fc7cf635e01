//! Farthest-point sampling.

use rayon::prelude::*;

use super::Points;
use crate::{GraphError, Ids};

/// Picks points from each graph in turn, each as far as possible from those before it. Users reach it through
/// `burn-gnn`'s `FarthestPoints`.
///
/// Given a graph's number and its number of points, `plan` returns how many to pick, and the position of the first among
/// them.
#[doc(hidden)]
pub fn farthest_points(
    points: &Points,
    plan: impl Fn(usize, usize) -> (usize, usize) + Sync,
) -> Result<Ids, GraphError> {
    let (membership, [nodes, dims]) = (points.membership()?, points.shape);
    let groups = membership.groups().view();
    let point = |node: u32| &points.positions[node as usize * dims..][..dims];
    let of_graph = |graph: usize| {
        let members = &groups.columns[groups.row(graph)];
        if members.is_empty() {
            return Vec::new();
        }
        let (count, mut next) = plan(graph, members.len());
        // The squared distance to the nearest picked point. It is negative for those themselves, so that coincident
        // points are still picked once each.
        let mut gaps = vec![f64::INFINITY; members.len()];
        let pick = |_| {
            let picked = members[next];
            gaps[next] = -1.0;
            let mut widest = f64::NEG_INFINITY;
            for (position, (gap, &node)) in gaps.iter_mut().zip(members).enumerate() {
                *gap = gap.min(point(node).iter().zip(point(picked)).map(|(a, b)| (a - b) * (a - b)).sum());
                if *gap > widest {
                    (widest, next) = (*gap, position);
                }
            }
            picked
        };
        (0..count.min(members.len())).map(pick).collect()
    };
    Ok(Ids::trusted(nodes, (0..groups.rows()).into_par_iter().flat_map_iter(of_graph).collect()))
}
