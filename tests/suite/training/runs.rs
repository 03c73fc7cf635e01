//! A run's history, and how it ends.

use std::sync::atomic::{AtomicUsize, Ordering};

use burn::{
    module::ParamGroup,
    optim::{SgdConfig, lr_scheduler::module_lr_scheduler::ModuleLrScheduler},
    prelude::*,
};
use burn_gnn::{
    prelude::*,
    train::{Stop, TaskError, loss},
};
use burn_gnn_tests::values;

use super::{
    checkpoints::worsening,
    nodes::{contradiction, leaning_to_class_0},
};

#[test]
fn the_history_has_each_epochs_loss_metrics_and_rate() {
    let device = &Device::flex().autodiff();
    let task = worsening(device).with_validation_interval(2).with_patience(2);
    let run = task.run(leaning_to_class_0(device), FusedAdamConfig::new().init(), 0.1).unwrap();
    assert_eq!((run.stop, run.best_epoch, run.history.len()), (Stop::Patience, Some(2), 4));
    // The logits start 2 apart, and Adam's first step brings them 0.4 closer.
    for (epoch, gap) in run.history.iter().zip([2.0f64, 1.6]) {
        assert!((epoch.loss - gap.exp().ln_1p()).abs() < 1e-5 && epoch.learning_rate == 0.1, "{epoch:?}");
    }
    assert_eq!(
        Vec::from_iter(run.history.iter().map(|epoch| epoch.valid(Metric::Accuracy))),
        [None, Some(1.0), None, Some(1.0)]
    );
    let best = task.evaluate(&run.model, Split::Valid).unwrap().get(Metric::Loss).ok();
    assert_eq!(run.history[1].valid(Metric::Loss), best);
}

#[test]
fn a_plateau_lowers_every_groups_rate_also_after_a_restart() {
    let (device, folder) = (&Device::flex().autodiff(), tempfile::tempdir().unwrap());
    // Each step moves a parameter by its rate.
    let task = worsening(device)
        .with_plateau(0.5, 1)
        .with_checkpoints(folder.path())
        .with_loss(|outputs, batch| if batch.device().is_autodiff() { outputs.sum() } else { -outputs.sum() });
    let run = |epochs| {
        let rates = ModuleLrScheduler::new(1.0).with_group(ParamGroup::from_path("linear.bias"), 2.0);
        task.clone()
            .with_epochs(epochs)
            .run(leaning_to_class_0(device), SgdConfig::new().init(), rates)
            .unwrap()
    };
    run(4);
    assert_eq!(Vec::from_iter(run(6).history.iter().map(|epoch| epoch.learning_rate)), [1.0, 1.0, 1.0, 0.5, 0.5, 0.25]);
    let last = leaning_to_class_0(device).load_file(folder.path().join("model-6.bpk")).linear;
    assert_eq!((values(last.weight.val())[1], values(last.bias.unwrap().val())[1]), (-4.25, -8.5));
}

/// Turns the loss of the third epoch, and of all after it, into NaN.
fn failing(task: NodeTask) -> NodeTask {
    let steps = AtomicUsize::new(0);
    task.with_epochs(50).with_progress(false).with_loss(move |outputs, batch| {
        let is_late = batch.device().is_autodiff() && steps.fetch_add(1, Ordering::Relaxed) >= 2;
        loss::standard(outputs, batch) * if is_late { f32::NAN } else { 1.0 }
    })
}

#[test]
fn a_run_that_diverges_is_an_error_that_holds_the_best_model() {
    let device = &Device::flex().autodiff();
    let error = failing(worsening(device))
        .fit(leaning_to_class_0(device), FusedAdamConfig::new().init(), 0.1)
        .unwrap_err();
    let TaskError::Diverged(divergence) = &error else { panic!("{error}") };
    assert_eq!((divergence.epoch, divergence.best_epoch, divergence.history.len()), (3, 1, 3));
    let bias = values(error.best_model::<Gcn>().unwrap().linear.bias.unwrap().val());
    assert!((bias[0] - 1.9).abs() < 1e-5, "{bias:?}");
}

#[test]
fn without_validation_the_last_good_epoch_stays_in_the_folder() {
    let (device, folder) = (&Device::flex().autodiff(), tempfile::tempdir().unwrap());
    let task =
        NodeTask::new(contradiction().with_split(Split::Train, [0]).unwrap(), device).with_checkpoints(folder.path());
    let result = failing(task).fit(leaning_to_class_0(device), FusedAdamConfig::new().init(), 0.1);
    assert!(matches!(result, Err(TaskError::NotFinite)));
    let kept = leaning_to_class_0(device).load_file(folder.path().join("model-2.bpk"));
    assert!((values(kept.linear.bias.unwrap().val())[0] - 1.8).abs() < 0.01);
    assert_eq!(std::fs::read_dir(folder.path()).unwrap().count(), 5);
}

#[test]
fn a_metric_of_ones_own_chooses_the_best_epoch() {
    let device = &Device::flex().autodiff();
    let dataset = contradiction()
        .with_split(Split::Train, [0])
        .unwrap()
        .with_split(Split::Valid, [1])
        .unwrap();
    let gap = Metric::Minimized("gap");
    let task = NodeTask::new(dataset, device)
        .with_epochs(9)
        .with_progress(false)
        .with_metric_fn(gap, |predictions| {
            assert_eq!((&predictions.ids[..], predictions.labels.as_floats()), (&[1][..], &[0.0][..]));
            let logits = predictions.outputs.to_floats();
            (logits[0] - logits[1]).abs().into()
        });
    let run = task.run(leaning_to_class_0(device), FusedAdamConfig::new().init(), 0.1).unwrap();
    assert_eq!((run.best_epoch, run.stop), (Some(5), Stop::LastEpoch));
    assert_eq!(task.evaluate(&run.model, Split::Valid).unwrap().get(gap).ok(), run.history[4].valid(gap));
}
