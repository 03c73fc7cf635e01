//! What labels mean, and how they are dealt to splits.

use burn_gnn_data::{Evaluation, Field, LabelKind, Labels, Metric, NodeDataset, Split};

use crate::plain;

fn words(values: &[&str], kind: LabelKind) -> Result<Labels, burn_gnn_data::DataError> {
    Labels::from_field(&Field::categories(values.iter().copied()).unwrap(), kind)
}

#[test]
fn words_for_yes_and_no_are_known_in_any_case_and_others_are_refused() {
    for column in [["Yes", "no", "yes"], ["TRUE", "false", "True"], ["1", "0", "1.0"], ["1", "-1", "1"]] {
        assert_eq!(words(&column, LabelKind::Binary).unwrap().as_floats(), [1.0, 0.0, 1.0]);
    }
    for column in [["fraud", "legit"], ["churned", "retained"]] {
        let error = words(&column, LabelKind::Binary).unwrap_err().to_string();
        assert!(error.contains("`with_positive_class` (or `--positive`)"), "{error}");
        let classes = words(&column, LabelKind::Classes).unwrap();
        assert!(classes.clone().with_positive_class("other").is_err());
        assert_eq!(classes.with_positive_class(column[0]).unwrap().as_floats(), [1.0, 0.0]);
    }
}

#[test]
fn precision_is_of_the_class_that_means_yes_or_is_refused() {
    let precision = |column: &[&str]| {
        let mut evaluation = Evaluation::default();
        evaluation
            .add(&[1.0, 0.0, 2.0, 0.0, 0.0, 0.0], &words(column, LabelKind::Classes).unwrap())
            .unwrap();
        assert_eq!(evaluation.get(Metric::RocAuc).unwrap(), 0.5);
        evaluation.get(Metric::AveragePrecision).ok()
    };
    // `Yes` sorts before `no`, and its one row has the second highest score.
    assert_eq!(precision(&["Yes", "no", "no"]), Some(0.5));
    assert_eq!(precision(&["fraud", "legit", "legit"]), None);
}

#[test]
fn minus_one_is_unlabelled_only_beside_classes_from_zero() {
    for (column, expected) in [
        (&[0, 1, -1, 1][..], &[Some(0), Some(1), None, Some(1)][..]),
        (&[-1, 1, 1], &[Some(0), Some(1), Some(1)]),
        (&[-1, 0, 0], &[Some(0), Some(1), Some(1)]),
        (&[-1, 1, 2], &[Some(0), Some(1), Some(2)]),
    ] {
        let text = Vec::from_iter(column.iter().map(i32::to_string));
        for field in [
            Field::numbers(column.iter().map(|&class| class.into()).collect()),
            Field::categories(text.iter().map(String::as_str)).unwrap(),
        ] {
            let labels = Labels::from_field(&field, LabelKind::Classes).unwrap();
            assert_eq!(Vec::from_iter((0..column.len()).map(|row| labels.class(row))), expected);
            assert_eq!(labels.num_outputs(), expected.iter().flatten().max().unwrap().to_owned() as usize + 1);
        }
    }
}

#[test]
fn every_split_and_fold_gets_its_share_of_a_rare_class() {
    for (positives, expected) in [(5, [3, 1, 1]), (3, [1, 1, 1])] {
        let binary = Labels::binary(1, (0..100).map(|row| f32::from(row < positives)).collect());
        let classes = Labels::classes(2, (0..100).map(|row| u32::from(row < positives)));
        for labels in [binary, classes] {
            let dataset = NodeDataset::new(plain(100, []), labels.unwrap()).unwrap();
            let count = |rows: &[u32]| rows.iter().filter(|&&row| row < positives).count();
            for seed in 0..100 {
                let split = dataset.clone().with_random_split(0.2, 0.2, seed).unwrap();
                assert_eq!(Split::ALL.map(|own| count(split.split(own))), expected);
                assert_eq!(Split::ALL.map(|own| split.split(own).len()), [60, 20, 20]);
            }
            let folds = (0..positives as usize).map(|fold| dataset.clone().with_fold(fold, positives as usize, 7));
            assert!(folds.map(Result::unwrap).all(|fold| count(fold.split(Split::Valid)) == 1));
        }
    }
}
