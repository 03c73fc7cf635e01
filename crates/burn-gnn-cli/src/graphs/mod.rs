//! Trains a graph neural network to predict the labels of whole graphs, such as molecules.

mod model;

use std::sync::{Arc, Mutex};

use burn::prelude::*;
use burn_gnn::{
    data::{self, Contents, LabelKind},
    prelude::*,
};
use model::Model;
use serde::{Deserialize, Serialize};

use crate::{Failure, Report, baseline, layer::Layer, options::Options, report::OF_LABELS};

const LEARNING_RATE: f64 = 0.005;
/// The fraction of the graphs for validation, and again for testing, in a data set that comes without a split.
const HELD_OUT: f64 = 0.1;
const SPLIT_SEED: u64 = 0;

/// The flags that are saved with a model.
#[derive(Clone, Copy, Default, Serialize, Deserialize)]
pub struct Settings {
    layer: Option<Layer>,
    hidden: Option<u16>,
    codes_only: bool,
}

impl Settings {
    fn with_flags(self, options: &Options) -> Self {
        Self {
            layer: options.run.model.or(self.layer),
            hidden: options.run.hidden.or(self.hidden),
            codes_only: options.graphs.codes_only || self.codes_only,
        }
    }
}

fn fit(options: &Options, task: &GraphTask, epochs: usize, model: Model) -> Result<Model, Failure> {
    let steps = task.dataset().split(Split::Train).len().div_ceil(options.run.batch_size().unwrap_or(32))
        * options.run.epochs(epochs);
    let rate = options.run.decaying_rate(LEARNING_RATE, steps)?;
    Ok(options.run.finish(task.run(model, FusedAdamConfig::new().init(), rate)?, &OF_LABELS))
}

fn cross_validate(
    options: &Options,
    dataset: &GraphDataset,
    folds: usize,
    epochs: usize,
    device: &Device,
) -> Result<Report, Failure> {
    if options.run.names_one_model() || dataset.labels().kind() == LabelKind::Values {
        return Err(
            "--folds trains a classifier for each fold and keeps none, so it cannot be used for regression, or with \
            --save, --load, --predictions, --plot or --checkpoints"
                .into(),
        );
    }
    let by_epoch = Arc::new(Mutex::new(vec![Vec::new(); options.run.epochs(epochs)]));
    for fold in 0..folds {
        eprintln!("fold {} of {folds}", fold + 1);
        let (task, by_epoch) =
            (GraphTask::new(dataset.clone().with_fold(fold, folds, options.run.seed)?, device), by_epoch.clone());
        let task = options
            .run
            .configure(task, epochs)
            .with_progress(false)
            .with_observer(move |epoch, evaluation| {
                by_epoch.lock().expect("no observer panics")[epoch - 1].extend(evaluation.get(Metric::Accuracy))
            });
        let (settings, dataset) = (Settings::default().with_flags(options), task.dataset());
        fit(options, &task, epochs, Model::new(settings, dataset.joined(), dataset.labels().num_outputs(), device)?)?;
    }
    let mean = |values: &[f64]| values.iter().sum::<f64>() / values.len() as f64;
    let by_epoch = by_epoch.lock().expect("no observer panics");
    let whole: Vec<_> = by_epoch.iter().filter(|accuracies| accuracies.len() == folds).collect();
    let (Some(best), Some(last)) = (whole.iter().max_by(|a, b| mean(a).total_cmp(&mean(b))), whole.last()) else {
        return Err("no epoch was validated on every fold".into());
    };
    let spread = mean(&Vec::from_iter(last.iter().map(|accuracy| (accuracy - mean(last)).powi(2)))).sqrt();
    Ok(Report::default()
        .with("test_accuracy", mean(last))
        .with("spread_over_folds", spread)
        .with("best_epoch_accuracy", mean(best)))
}

pub fn run(options: &Options) -> Result<Report, Failure> {
    let device = &options.run.start([])?;
    let graphs = match options.contents()? {
        None => data::generate_rings_and_trees(600, 0)?,
        Some(Contents::Graphs(graphs)) => graphs,
        Some(_) => {
            return Err("this is not a set of graphs; expected a folder in TU's or OGB's format".into());
        }
    };
    eprintln!(
        "{} graphs, {} nodes, {} edges",
        graphs.num_graphs(),
        graphs.joined().num_nodes(),
        graphs.joined().num_edges()
    );
    if let Some(folds) = options.graphs.folds {
        return cross_validate(options, &with_split(&graphs)?, folds.into(), epochs(&graphs), device);
    }
    let file = options.run.model_file()?;
    if let Some(file) = file.as_ref().filter(|file| file.preprocessing().is_ok()) {
        return use_saved(options, file, &graphs, device);
    }
    let (settings, dataset) = (Settings::default().with_flags(options), with_split(&graphs)?);
    let mut model = Model::new(settings, dataset.joined(), dataset.labels().num_outputs(), device)?;
    if let Some(weights) = file {
        model = weights.load_weights(model)?;
    }
    let task = options.run.configure(GraphTask::new(dataset, device), epochs(&graphs));
    train(options, settings, &task, model, &graphs)
}

/// Predicts with a saved model. If the graphs have labels, the model is also evaluated, or trained further.
fn use_saved(options: &Options, file: &ModelFile, graphs: &GraphDataset, device: &Device) -> Result<Report, Failure> {
    let (settings, preprocessing) = (file.settings::<Settings>()?.with_flags(options), file.preprocessing()?);
    let outputs = preprocessing.labels().map_or(0, |labels| labels.num_outputs());
    let predictor = file.load(Model::new(settings, &preprocessing.outline()?, outputs, device)?, device)?;

    let dataset = with_split(graphs).and_then(|dataset| Ok(dataset.with_preprocessing(preprocessing)?));
    let task = options.run.for_loaded_model(dataset)?.map(|dataset| {
        let task = GraphTask::new(dataset, device).with_target_scale(predictor.target_scale().clone());
        options.run.configure(task, epochs(graphs))
    });
    if let Some(task) = task.as_ref().filter(|_| options.run.trains()) {
        return train(options, settings, task, predictor.model().clone(), graphs);
    }
    options.deliver(|| Ok(predictor.clone()), &settings, |predictor| Ok(predictor.graphs(graphs)?))?;
    task.map_or(Ok(Report::default()), |task| report(&task, predictor.model()))
}

fn with_split(graphs: &GraphDataset) -> Result<GraphDataset, Failure> {
    if graphs.labels().num_outputs() == 0 {
        return Err("the graphs have no labels".into());
    }
    if !graphs.split(Split::Train).is_empty() {
        return Ok(graphs.clone());
    }
    Ok(graphs.clone().with_random_split(HELD_OUT, HELD_OUT, SPLIT_SEED)?)
}

fn epochs(graphs: &GraphDataset) -> usize {
    (150_000 / graphs.num_graphs()).clamp(10, 60)
}

fn train(
    options: &Options,
    settings: Settings,
    task: &GraphTask,
    mut model: Model,
    graphs: &GraphDataset,
) -> Result<Report, Failure> {
    if options.run.trains() {
        model = fit(options, task, epochs(graphs), model)?;
    }
    options.deliver(|| Ok(task.predictor(&model)?), &settings, |predictor| Ok(predictor.graphs(graphs)?))?;
    report(task, &model)
}

fn report(task: &GraphTask, model: &Model) -> Result<Report, Failure> {
    let (report, dataset) = (Report::of(&OF_LABELS, |split| task.evaluate(model, split))?, task.dataset());
    baseline::with_constant(report, dataset.labels(), [Split::Train, Split::Test].map(|split| dataset.split(split)))
}
