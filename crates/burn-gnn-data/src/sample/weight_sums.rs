//! Running sums of sampling weights, which find the edge at a random point in constant expected time.
//!
//! A binary search over a hub's sums misses the cache at nearly every step. A guide table (Chen and Asau, 1974) divides
//! each row's total weight into equal buckets, and narrows the search to the few positions of one bucket.

use std::ops::Range;

/// The mean number of positions in a bucket, whose sums then fill about one cache line.
const BUCKET: usize = 8;

pub(super) struct WeightSums {
    /// The sum of the weights up to each position, within its row.
    sums: Vec<f64>,
    /// For each bucket, the first position of its row whose sum is in that bucket or in a later one.
    guide: Vec<u32>,
}

impl WeightSums {
    /// `rows` are the positions of each row. All weights are positive.
    pub fn new(sums: Vec<f64>, rows: impl Iterator<Item = Range<usize>>) -> Self {
        let mut own = Self { guide: vec![0; sums.len() / BUCKET], sums };
        for row in rows {
            let mut position = row.start;
            for bucket in buckets(&row) {
                while position < row.end && own.bucket_of(own.sums[position], &row) < bucket {
                    position += 1;
                }
                own.guide[bucket] = position as u32;
            }
        }
        own
    }

    /// For each share, the position at which the running sum passes that share of the weight of the row's first `count`
    /// positions. The row has at least `BUCKET` positions.
    pub fn positions_at(&self, shares: impl Iterator<Item = f64>, row: &Range<usize>, count: usize) -> Vec<usize> {
        let last = row.start + count - 1;
        let narrow = |share: f64| {
            let point = share * self.sums[last];
            let bucket = self.bucket_of(point, row);
            let end = if bucket + 1 < buckets(row).end { self.guide[bucket + 1] as usize } else { row.end };
            (point, self.guide[bucket] as usize, end)
        };
        let search = |(point, start, end): (f64, usize, usize)| {
            (start + self.sums[start..end].partition_point(|&sum| sum <= point)).min(last)
        };
        // Two passes, so that the lookups of each do not wait for one another.
        Vec::from_iter(shares.map(narrow)).into_iter().map(search).collect()
    }

    fn bucket_of(&self, sum: f64, row: &Range<usize>) -> usize {
        let buckets = buckets(row);
        let within = (sum / self.sums[row.end - 1] * buckets.len() as f64) as usize;
        buckets.start + within.min(buckets.len() - 1)
    }
}

/// The entries of the guide table that belong to a row.
fn buckets(row: &Range<usize>) -> Range<usize> {
    row.start / BUCKET..row.end / BUCKET
}

#[cfg(test)]
mod tests {
    use proptest::{collection::vec, prelude::*, sample::Index, test_runner::RngSeed};

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig { failure_persistence: None, rng_seed: RngSeed::Fixed(0), ..ProptestConfig::default() })]

        #[test]
        fn the_guide_finds_what_a_linear_search_does(
            exponents in vec(vec(-20..20, BUCKET..60), 1..4),
            count in any::<Index>(),
            share in prop_oneof![0.0..1.0, Just(0.0), Just(0.5)],
        ) {
            let (mut sums, mut rows) = (Vec::new(), Vec::new());
            for row in &exponents {
                rows.push(sums.len()..sums.len() + row.len());
                sums.extend(row.iter().scan(0.0, |sum, &exponent| {
                    *sum += 3f64.powi(exponent);
                    Some(*sum)
                }));
            }
            let guided = WeightSums::new(sums.clone(), rows.iter().cloned());
            for row in rows {
                let count = 1 + count.index(row.len());
                let last = row.start + count - 1;
                let expected = (row.start..last).find(|&at| sums[at] > share * sums[last]).unwrap_or(last);
                prop_assert_eq!(guided.positions_at([share].into_iter(), &row, count), [expected]);
            }
        }
    }
}
