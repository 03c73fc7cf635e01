//! Sampling that depends only on ids and values, so that renumbering a graph does not change a prediction.
//!
//! Each edge gets a pseudo-random priority from a hash of its endpoints' ids and its own values, and a fan-out takes
//! the edges with the lowest priorities. When a few edges are added, the new sample is a subset of the old sample and
//! the added edges. New rows can therefore be sampled without indexing the graph again.

use foldhash::HashMap;

use super::Neighbors;
use crate::{DataError, Field, Fields, Role, hash::mix};

/// The name of the field that holds the priorities. No table has a column of this name.
pub(super) const PRIORITY: &str = "\0priority";

/// Gives edges their priorities. `ends` are the hashes of the ids at each edge's source and target.
pub(super) fn add_priorities(
    fields: &mut Fields,
    ends: impl Iterator<Item = [u64; 2]>,
    config: &Neighbors,
) -> Result<(), DataError> {
    let floats = [Role::Features, Role::Weights].map(|role| fields.get(role));
    let floats = Vec::from_iter(floats.into_iter().flatten().map(|field| (field.width(), field.to_floats())));
    let codes = [Role::Codes, Role::Relations].map(|role| fields.get(role));
    let times = fields.times().filter(|_| config.time_bound.is_some());
    let weights = (config.weights.clone()).and_then(|role| fields.get(role)?.scalars());
    // Count repeats, because identical edges would otherwise get one priority and be sampled all together or not at
    // all.
    let mut repeats = HashMap::<u64, u64>::default();
    let priority = |(edge, ends): (usize, [u64; 2])| {
        let of_floats = floats.iter().flat_map(|(width, values)| &values[edge * width..][..*width]);
        let of_codes = codes.iter().flatten().flat_map(|field| field.row_codes(edge));
        let values = of_floats.map(|value| value.to_bits()).chain(of_codes).map(u64::from);
        let hash = (ends.into_iter().chain(values))
            .chain(times.map(|times| times[edge].to_bits()))
            .fold(0, mix);
        let repeat = repeats.entry(hash).or_default();
        *repeat += 1;
        let uniform = ((mix(hash, *repeat) >> 11) + 1) as f64 / (1u64 << 53) as f64;
        // Taking the lowest of these exponential variates samples in proportion to the weights (Efraimidis and
        // Spirakis, 2006).
        -uniform.ln() / weights.as_ref().map_or(1.0, |weights| weights[edge])
    };
    let priorities = ends.enumerate().map(priority).collect();
    fields.insert(PRIORITY.into(), Field::numbers(priorities))
}
