//! Rare classes, and targets in any unit.

use burn::{nn::Initializer, prelude::*};
use burn_gnn::{data::Labels, prelude::*, train::TargetScale};
use burn_gnn_tests::{values, with_values};

fn zeros(outputs: usize) -> Gcn {
    GcnConfig::new(1, outputs).with_initializer(Initializer::Zeros).init(&Device::flex())
}

fn task(x: &[f32], labels: Labels) -> NodeTask {
    let dataset = NodeDataset::new(with_values(x, &[]), labels)
        .unwrap()
        .with_random_split(0.2, 0.2, 0)
        .unwrap();
    NodeTask::new(dataset, &Device::flex()).with_epochs(60).with_progress(false)
}

#[test]
fn two_classes_are_judged_by_their_ranking_and_then_by_the_loss() {
    let x = Vec::from_iter((0..125).map(|node| f32::from(node < 5)));
    let task = task(&x, Labels::classes(2, x.iter().map(|&x| x as u32)).unwrap());
    let run = task.run(zeros(2), FusedAdamConfig::new().init(), 0.2).unwrap();
    assert_eq!(run.history[0].metrics[0].0, "roc_auc");
    assert_eq!(task.evaluate(&run.model, Split::Test).unwrap().get(Metric::F1).unwrap(), 1.0);
}

#[test]
fn class_weights_move_the_prior() {
    let labels = || (0..100).map(|node| node < 20);
    let classes = Labels::classes(2, labels().map(u32::from)).unwrap();
    for labels in [classes, Labels::binary(1, labels().map(f32::from).collect()).unwrap()] {
        let (outputs, task) = (labels.num_outputs(), task(&[0.0; 100], labels).with_metric(Metric::Loss));
        let odds = |task: NodeTask| {
            let model = task.fit(zeros(outputs), FusedAdamConfig::new().init(), 0.05).unwrap();
            let bias = values(model.linear.bias.unwrap().val());
            (bias[outputs - 1] - if outputs == 2 { bias[0] } else { 0.0 }).exp()
        };
        for (task, expected) in [
            (task.clone(), 0.25),
            (task.clone().with_balanced_classes(), 1.0),
            (task.clone().with_class_weights([1.0, 8.0]), 2.0),
        ] {
            let found = odds(task);
            assert!((found / expected - 1.0).abs() < 0.05, "{found}, not {expected}");
        }
        assert!(
            task.with_class_weights([1.0])
                .fit(zeros(outputs), FusedAdamConfig::new().init(), 0.05)
                .is_err()
        );
    }
}

#[test]
fn targets_train_alike_in_any_unit_and_come_back_in_it() {
    let x = Vec::from_iter((0..50).map(|node| node as f32 / 15.0 - 1.6));
    for (offset, unit) in [(85_000.0, 30_000.0), (0.0, 1e-5), (2000.0, 3.0)] {
        let amounts = Vec::from_iter(x.iter().map(|x| offset + unit * x));
        let task = task(&x, Labels::values(1, amounts.clone()).unwrap());
        let rmse = |task: &NodeTask, model: &Gcn| {
            task.evaluate(model, Split::Test).unwrap().get(Metric::Rmse).unwrap() / f64::from(unit)
        };
        let absolute_error = task
            .clone()
            .with_loss(move |outputs, batch| ((outputs - batch.labels()) / unit).abs().mean());
        for task in [&task, &absolute_error] {
            let model = task.fit(zeros(1), FusedAdamConfig::new().init(), 0.05).unwrap();
            assert!(rmse(task, &model) < 0.05, "{} in units of {unit}", rmse(task, &model));
            let predicted = task.predict(&model).unwrap().to_floats();
            assert!(predicted.iter().zip(&amounts).all(|(own, amount)| (own - amount).abs() < 0.1 * unit));
        }

        // A model that was trained on the raw targets is left as it is.
        let mut raw = zeros(1);
        raw.linear.weight = burn::module::Param::from_data([[unit]], &Device::flex());
        raw.linear.bias = Some(burn::module::Param::from_data([offset], &Device::flex()));
        assert!(rmse(&task, &raw) < 1e-3 && task.target_scale(&raw).unwrap() == TargetScale::none());

        // Other data takes the scale of the task that trained the model.
        let model = task.fit(zeros(1), FusedAdamConfig::new().init(), 0.05).unwrap();
        let later = NodeDataset::new(with_values(&x[..9], &[]), Labels::values(1, amounts[..9].into()).unwrap());
        let later = NodeTask::new(later.unwrap().with_split(Split::Test, 0..9).unwrap(), &Device::flex());
        assert!(later.predict(&model).unwrap_err().to_string().contains("`with_target_scale`"));
        assert!(rmse(&later.with_target_scale(task.target_scale(&model).unwrap()), &model) < 0.1);
    }
}
