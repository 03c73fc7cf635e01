//! Metrics against values worked out by hand, against their definitions, and against scikit-learn's.

use burn_gnn_data::{Evaluation, Labels, Metric};
use proptest::{collection::vec, prelude::*};

use crate::seeded;

const NAN: f32 = f32::NAN;

fn of(outputs: &[f32], labels: Labels) -> Evaluation {
    let mut evaluation = Evaluation::default();
    evaluation.add(outputs, &labels).unwrap();
    evaluation
}

fn assert_values(evaluation: &Evaluation, expected: &[(Metric, f64)]) {
    for &(metric, value) in expected {
        assert!(
            (evaluation.get(metric).unwrap() - value).abs() < 1e-12,
            "{metric} is {:?}, not {value}",
            evaluation.get(metric)
        );
    }
}

#[test]
fn classes() {
    let outputs = [[1., 0., 0., 0.], [1., 0., 0., 0.], [0., 1., 0., 0.], [0., 1., 0., 0.], [0., 0., 0., 1.]].concat();
    let evaluation = of(&outputs, Labels::classes(4, [Some(0), Some(1), Some(1), Some(2), None]).unwrap());
    assert_values(
        &evaluation,
        &[(Metric::Accuracy, 0.5), (Metric::MicroF1, 0.5), (Metric::MacroF1, (2.0 / 3.0 + 0.5) / 3.0)],
    );
    assert_eq!(
        evaluation.get(Metric::Mae).unwrap_err().to_string(),
        "mae is undefined here: it needs regression labels"
    );
    assert!(evaluation.get(Metric::RocAuc).is_err());
    assert_values(&of(&[5., 6., 0., 2.], Labels::classes(2, [0, 1]).unwrap()), &[(Metric::RocAuc, 1.0)]);
}

#[test]
fn binary_columns_skip_what_is_missing_and_columns_of_one_class() {
    let evaluation = of(
        &[-0.9, 1., -0.6, 1., -0.65, -1., 0.8, 9.],
        Labels::binary(2, vec![0., 1., 0., NAN, 1., 1., 1., NAN]).unwrap(),
    );
    assert_values(
        &evaluation,
        &[
            (Metric::RocAuc, 0.75),
            (Metric::AveragePrecision, 5.0 / 6.0),
            (Metric::Accuracy, (3.0 / 4.0 + 1.0 / 2.0) / 2.0),
            (Metric::MicroF1, 4.0 / 6.0),
        ],
    );
}

#[test]
fn values() {
    let evaluation = of(&[1., 5., 0., 7.], Labels::values(2, vec![4., NAN, -4., NAN]).unwrap());
    assert_values(&evaluation, &[(Metric::Mae, 3.5), (Metric::Rmse, 12.5f64.sqrt())]);
    assert!(evaluation.get(Metric::Accuracy).is_err());
}

#[test]
fn ranks_share_ties_and_recall_is_by_source() {
    let mut evaluation = Evaluation::default();
    for (source, score, rivals) in [(0, 1.0, [0.0, NAN, 0.5]), (0, 1.0, [1.0, 1.0, 1.0]), (1, 1.0, [2.0, 0.0, 0.0])] {
        evaluation.add_ranked(score, &rivals);
        evaluation.add_recommended((0, source), score, &rivals);
    }
    assert_values(
        &evaluation,
        &[
            (Metric::Mrr, (1.0 + 0.4 + 0.5) / 3.0),
            (Metric::HitsAt(1), 1.0 / 3.0),
            (Metric::HitsAt(2), 2.0 / 3.0),
            (Metric::RecallAt(2), 0.75),
        ],
    );
}

/// One source has its three links at the positions 1, 3 and 6, and another its only link at 2.
#[test]
fn recommendations_are_scored_by_their_positions() {
    let mut evaluation = Evaluation::default();
    for (source, position) in [(0, 3), (0, 1), (0, 6), (1, 2)] {
        evaluation.add_recommended((0, source), 0.0, &vec![1.0; position - 1]);
    }
    let second = 3f64.log2().recip();
    assert_values(
        &evaluation,
        &[
            (Metric::PrecisionAt(4), (2.0 / 4.0 + 1.0 / 4.0) / 2.0),
            (Metric::RecallAt(4), (2.0 / 3.0 + 1.0) / 2.0),
            (Metric::NdcgAt(4), (1.5 / (1.5 + second) + second) / 2.0),
            (Metric::NdcgAt(2), (1.0 / (1.0 + second) + second) / 2.0),
            (Metric::MapAt(4), ((1.0 + 2.0 / 3.0) / 3.0 + 0.5) / 2.0),
            (Metric::MapAt(2), (1.0 / 2.0 + 0.5) / 2.0),
        ],
    );
    assert!(evaluation.get(Metric::PrecisionAt(0)).is_err());

    let mut tied = Evaluation::default();
    (0..3).for_each(|_| tied.add_recommended((0, 0), 1.0, &[1.0, 1.0]));
    assert_values(&tied, &[(Metric::PrecisionAt(2), 1.0), (Metric::RecallAt(2), 2.0 / 3.0)]);
}

#[test]
fn a_score_that_is_not_a_number_ranks_last() {
    let mut evaluation = Evaluation::default();
    evaluation.add_ranked(NAN, &[0.3, 0.9, 0.1]);
    assert_values(&evaluation, &[(Metric::Mrr, 0.25)]);
}

/// The values are scikit-learn 1.9.1's, with accuracy averaged over columns as OGB does. Hits follow OGB's formula.
#[test]
fn known_names_give_the_known_numbers() {
    use Metric::*;
    let table = |width: usize, cell: &dyn Fn(usize, usize) -> f32| {
        Vec::from_iter((0..45 * width).map(|at| cell(at / width, at % width)))
    };
    let noise = |row: usize, column: usize| (((row * 7 + column * 11) % 13) as f32 - 7.5) / 4.0;
    let truth = |row: usize, column: usize| f32::from(column < 2 && row.is_multiple_of([5, 3][column]));
    let score = |row, column| {
        if column < 2 { noise(row, column) + truth(row, column) } else { -1.0 }
    };
    let binary = |width| of(&table(width, &score), Labels::binary(width, table(width, &truth)).unwrap());
    assert_values(
        &binary(1),
        &[
            (Accuracy, 0.6222222222222222),
            (F1, 0.41379310344827586),
            (MacroF1, 0.567552289429056),
            (MicroF1, 0.6222222222222222),
            (RocAuc, 0.7561728395061729),
            (AveragePrecision, 0.5615479135594077),
            (HitsAt(1), 1.0 / 3.0),
            (HitsAt(5), 1.0 / 3.0),
            (HitsAt(20), 7.0 / 9.0),
            (HitsAt(37), 1.0),
        ],
    );
    assert_values(
        &binary(3),
        &[
            (Accuracy, 0.762962962962963),
            (MacroF1, 0.33612923268095685),
            (MicroF1, 0.5151515151515151),
            (RocAuc, 0.7664197530864197),
            (AveragePrecision, 0.6191752635793772),
        ],
    );
    assert_values(
        &of(&table(4, &noise), Labels::classes(4, (0..45).map(|row| row % 3)).unwrap()),
        &[(Accuracy, 0.26666666666666666), (MicroF1, 0.26666666666666666), (MacroF1, 0.19149690888821325)],
    );
    let amounts = Labels::values(2, table(2, &|row, column| [row % 5, 10 * row][column] as f32));
    assert_values(&of(&table(2, &noise), amounts.unwrap()), &[(Mae, 111.45), (Rmse, 129.36592665363005)]);
}

proptest! {
    #![proptest_config(seeded(256))]

    #[test]
    fn curves_match_their_definitions_in_any_chunks(rows in vec((-3..3i8, any::<bool>()), 0..40), chunk in 1..9usize) {
        let rows = [&[(0, true), (1, false)][..], &rows].concat();
        let mut evaluation = Evaluation::default();
        for part in rows.chunks(chunk).rev() {
            evaluation.add(&Vec::from_iter(part.iter().map(|row| f32::from(row.0))), &Labels::binary(1, part.iter().map(|row| f32::from(row.1)).collect()).unwrap()).unwrap();
        }
        let [yes, no] = [true, false].map(|truth| Vec::from_iter(rows.iter().filter(|row| row.1 == truth).map(|row| row.0)));
        let wins: f64 = yes.iter().flat_map(|a| no.iter().map(move |b| f64::from(a > b) + f64::from(a == b) / 2.0)).sum();
        let precision = |score: &i8| yes.iter().filter(|other| *other >= score).count() as f64 / rows.iter().filter(|row| row.0 >= *score).count() as f64;
        assert_values(&evaluation, &[(Metric::RocAuc, wins / (yes.len() * no.len()) as f64), (Metric::AveragePrecision, yes.iter().map(precision).sum::<f64>() / yes.len() as f64)]);
    }
}
