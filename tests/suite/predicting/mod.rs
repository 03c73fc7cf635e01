//! Saved models, and predictions on data that they were not trained on.

mod files;
mod invariance;
mod shop;
mod targets;

use burn_gnn::data::Scores;

/// Each row's key and values.
fn rows(scores: &Scores) -> Vec<(String, Vec<f32>)> {
    (0..scores.len()).map(|row| (scores.key(row).join(" "), scores.values(row))).collect()
}

/// Sums in another order round differently.
#[track_caller]
fn assert_alike(found: &Scores, expected: &Scores) {
    assert_eq!(found.len(), expected.len());
    for (found, expected) in rows(found).iter().zip(rows(expected)) {
        let is_close = |(a, b): (&f32, &f32)| (a - b).abs() <= 1e-5 * b.abs().max(1.0);
        assert!(found.0 == expected.0 && found.1.iter().zip(&expected.1).all(is_close), "{found:?} for {expected:?}");
    }
}
