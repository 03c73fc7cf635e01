//! Lays out the nodes of a small graph, so that distances on the page approximate shortest-path distances.
//!
//! This is the method of Zheng et al., Graph Drawing by Stochastic Gradient Descent, from a fixed seed.

use std::collections::VecDeque;

use rand::{RngExt, SeedableRng, rngs::Xoshiro256PlusPlus, seq::SliceRandom};

const ROUNDS: i32 = 40;
const LAST_STEP: f64 = 0.05;

/// Returns a point in the unit square for each node. Time and memory are quadratic in the number of nodes.
pub(super) fn layout(nodes: usize, edges: &[[usize; 2]]) -> Vec<[f64; 2]> {
    let mut random = Xoshiro256PlusPlus::seed_from_u64(0);
    let mut points: Vec<[f64; 2]> = (0..nodes).map(|_| [random.random(), random.random()]).collect();
    let mut pairs = distances(nodes, edges);
    let mut step = pairs.iter().map(|pair| pair.2).fold(1.0_f64, f64::max).powi(2);
    let decay = (LAST_STEP / step).powf(f64::from(ROUNDS).recip());
    for _ in 0..ROUNDS {
        pairs.shuffle(&mut random);
        for &(node, other, distance) in &pairs {
            let ([x, y], [other_x, other_y]) = (points[node], points[other]);
            let (dx, dy) = (x - other_x, y - other_y);
            let length = dx.hypot(dy).max(1e-9);
            let pull = (step / distance.powi(2)).min(1.0) * (length - distance) / (2.0 * length);
            points[node] = [x - pull * dx, y - pull * dy];
            points[other] = [other_x + pull * dx, other_y + pull * dy];
        }
        step *= decay;
    }
    fit(&points)
}

/// The distance in hops between each pair of nodes, ignoring edge directions. A disconnected pair gets one more than
/// the largest distance.
fn distances(nodes: usize, edges: &[[usize; 2]]) -> Vec<(usize, usize, f64)> {
    let mut neighbors = vec![Vec::new(); nodes];
    for &[source, target] in edges {
        neighbors[source].push(target);
        neighbors[target].push(source);
    }
    let mut pairs: Vec<(usize, usize, Option<u32>)> = Vec::new();
    for start in 0..nodes {
        let (mut hops, mut queue) = (vec![None; nodes], VecDeque::from([(start, 0u32)]));
        while let Some((node, count)) = queue.pop_front() {
            if hops[node].is_none() {
                hops[node] = Some(count);
                queue.extend(neighbors[node].iter().map(|&next| (next, count + 1)));
            }
        }
        pairs.extend((0..start).map(|other| (start, other, hops[other])));
    }
    let apart = pairs.iter().filter_map(|pair| pair.2).max().unwrap_or(0) + 1;
    pairs
        .into_iter()
        .map(|(node, other, hops)| (node, other, f64::from(hops.unwrap_or(apart))))
        .collect()
}

/// Centres the points, and scales both axes alike.
fn fit(points: &[[f64; 2]]) -> Vec<[f64; 2]> {
    let [(left, right), (top, bottom)] = [0, 1].map(|axis| {
        let values = || points.iter().map(move |point| point[axis]);
        (values().fold(f64::INFINITY, f64::min), values().fold(f64::NEG_INFINITY, f64::max))
    });
    // The lower bound keeps a graph of a few nodes from being stretched over the whole page.
    let extent = (right - left).max(bottom - top).max(3.0);
    let place = |value: f64, low: f64, high: f64| 0.5 + (value - low.midpoint(high)) / extent;
    points.iter().map(|&[x, y]| [place(x, left, right), place(y, top, bottom)]).collect()
}
