//! Trains a graph neural network to predict the labels of nodes.

mod files;
mod model;
mod residual;
#[cfg(test)]
mod tests;

use burn::prelude::*;
use burn_gnn::{data::Role, prelude::*, train::TargetScale};
use model::Model;
use serde::{Deserialize, Serialize};

use crate::{Failure, Report, baseline, layer::Layer, options::Options, report::OF_LABELS, task_flags::Columns};

const LEARNING_RATE: f64 = 0.01;

/// The flags that are saved with a model.
#[derive(Serialize, Deserialize)]
pub struct Settings {
    layer: Layer,
    is_featureless: bool,
    blocks: u8,
    fanout: Vec<usize>,
    columns: Columns,
}

/// Removes the edge fields that this kind of layer cannot use, and adds the reverse edges unless `is_directed`.
fn prepare_edges(graph: GraphData, layer: Layer, is_directed: bool) -> Result<GraphData, burn_gnn::data::DataError> {
    let fields = graph.edges().fields();
    let has_negative = fields
        .get(Role::Weights)
        .is_some_and(|weights| weights.to_floats().iter().any(|&weight| weight < 0.0));
    let unused = [
        (Role::Features, true, "features"),
        (Role::Relations, layer != Layer::Rgcn, "relations"),
        (Role::Weights, has_negative, "weights, some of which are negative"),
    ];
    let unused: Vec<_> = unused
        .into_iter()
        .filter(|(role, is_unused, _)| *is_unused && fields.get(role.clone()).is_some())
        .collect();
    unused
        .iter()
        .for_each(|(.., what)| eprintln!("this model does not use the edges' {what}"));
    let relation = graph.edges().relation().clone();
    let graph = graph.map_edges(relation, |edges| {
        Ok(unused.into_iter().fold(edges, |edges, (role, ..)| edges.without_field(role)))
    })?;
    match (is_directed, layer) {
        (true, _) => Ok(graph),
        (false, Layer::Rgcn) => graph.add_reverse_relations(),
        (false, _) => graph.symmetrize(),
    }
}

pub fn run(options: &Options) -> Result<Report, Failure> {
    let device = &options.run.start(options.nodes.files.paths())?;
    match options.run.model_file()? {
        Some(file) if file.preprocessing().is_ok() => use_saved(options, &file, device),
        weights => start_anew(options, weights, device),
    }
}

/// Fits the preprocessing on the data, and trains a model. The model is new, or starts from a file that holds only
/// weights.
fn start_anew(options: &Options, weights: Option<ModelFile>, device: &Device) -> Result<Report, Failure> {
    let columns = &options.nodes.files.columns;
    let mut dataset = columns.for_training(options.nodes.files.contents(columns, options)?)?;
    if weights.is_some() {
        dataset = dataset.map_graph(GraphData::with_inputs_fitted_on_all_rows)?;
    }
    let (is_typed, is_sampled) = (dataset.graph().num_relations() > 1, !options.run.fanout.is_empty());
    let layer = options.run.model.unwrap_or(if is_typed {
        Layer::Rgcn
    } else if is_sampled {
        Layer::Sage
    } else {
        Layer::Gcn
    });
    if layer == Layer::Rgcn && options.nodes.directed && dataset.graph().edges().fields().get(Role::Relations).is_none()
    {
        return Err("--model rgcn needs edges with relations".into());
    }
    let dataset = dataset.map_graph(|graph| prepare_edges(graph, layer, options.nodes.directed))?;
    eprintln!(
        "{} nodes, {} edges, {} features",
        dataset.nodes().count(),
        dataset.graph().num_edges(),
        dataset.input_width()
    );

    let may_be_deep = weights.is_none() && !is_sampled && !matches!(layer, Layer::Rgcn | Layer::Sgc);
    let settings = Settings {
        layer,
        is_featureless: layer == Layer::Rgcn
            && !is_sampled
            && options.nodes.blocks.unwrap_or(0) == 0
            && Model::suits_featureless(&dataset),
        blocks: options.nodes.blocks.unwrap_or(if may_be_deep && residual::suits(&dataset) {
            residual::BLOCKS
        } else {
            0
        }),
        fanout: options.run.fanout.clone(),
        columns: columns.clone(),
    };
    let labels = dataset.labels().select(dataset.split(Split::Train));
    let mut model = Model::new(&settings, dataset.graph(), &labels, device)?;
    if let Some(file) = weights {
        model = file.load_weights(model)?;
    }
    let graph = dataset.graph().clone();
    let task = task(options, &settings, dataset, device);
    train(options, &settings, &task, model, &graph)
}

/// Predicts with a saved model. If the data has labels, the model is also evaluated, or trained further.
fn use_saved(options: &Options, file: &ModelFile, device: &Device) -> Result<Report, Failure> {
    let (mut settings, preprocessing) = (file.settings::<Settings>()?, file.preprocessing()?);
    if !options.run.fanout.is_empty() {
        settings.fanout.clone_from(&options.run.fanout);
    }
    let labels = preprocessing.labels().ok_or("the model predicts no labels")?;
    settings.layer = options.run.model.unwrap_or(settings.layer);
    settings.blocks = options.nodes.blocks.unwrap_or(settings.blocks);
    let model = Model::new(&settings, &preprocessing.outline()?, &labels, device)?;
    let predictor = file.load(model, device)?;

    let (contents, columns) = options.nodes.files.contents_for_saved(&settings.columns, preprocessing, options)?;
    let graph = contents.graph().clone();
    let dataset = (columns.labelled(contents)).and_then(|dataset| Ok(dataset.with_preprocessing(preprocessing)?));
    let task = (options.run.for_loaded_model(dataset)?).map(|dataset| task(options, &settings, dataset, device));
    if let Some(task) = task.as_ref().filter(|_| options.run.trains()) {
        return train(options, &settings, task, predictor.model().clone(), &graph);
    }
    let predict = |predictor: &Predictor<Model>| Ok(predictor.on(&graph)?.all_nodes()?);
    options.deliver(|| Ok(predictor.clone()), &settings, predict)?;
    task.map_or(Ok(Report::default()), |task| report(&task, predictor.model()))
}

fn task(options: &Options, settings: &Settings, dataset: NodeDataset, device: &Device) -> NodeTask {
    let (layer, is_sampled) = (settings.layer, !settings.fanout.is_empty());
    let epochs = if is_sampled || layer == Layer::Rgcn {
        50
    } else if settings.blocks > 0 {
        300
    } else {
        200
    };
    // A small training split still gets several steps an epoch.
    let batch_size = if is_sampled { (dataset.split(Split::Train).len() / 8).clamp(32, 1024) } else { usize::MAX };
    let mut task = options.run.configure(
        NodeTask::new(dataset, device)
            .with_batch_size(batch_size)
            .with_target_scale(TargetScale::none()),
        epochs,
    );
    if options.nodes.balanced {
        task = task.with_balanced_classes();
    }
    if let Some(&last) = settings.fanout.last() {
        // The last fan-out is repeated for any further hops. Evaluation uses all neighbours.
        let (mut fanouts, hops) = (settings.fanout.clone(), if layer == Layer::Sgc { 4 } else { 2 });
        fanouts.resize(fanouts.len().max(hops), last);
        let blocks = fanouts.len() == 2;
        task = task
            .with_neighbors(Neighbors::new(fanouts).with_blocks(blocks))
            .with_evaluation_neighbors(None);
    }
    task
}

fn train(
    options: &Options,
    settings: &Settings,
    task: &NodeTask,
    mut model: Model,
    graph: &GraphData,
) -> Result<Report, Failure> {
    if options.run.trains() {
        let optimizer = FusedAdamConfig::new().with_weight_decay(model.weight_decay());
        let rate = options.run.learning_rate.unwrap_or(LEARNING_RATE);
        model = options.run.finish(task.run(model, optimizer.init(), rate)?, &OF_LABELS);
    }
    let predict = |predictor: &Predictor<Model>| Ok(predictor.on(graph)?.all_nodes()?);
    options.deliver(|| Ok(task.predictor(&model)?), settings, predict)?;
    report(task, &model)
}

fn report(task: &NodeTask, model: &Model) -> Result<Report, Failure> {
    let (report, dataset) = (Report::of(&OF_LABELS, |split| task.evaluate(model, split))?, task.dataset());
    baseline::with_constant(report, dataset.labels(), [Split::Train, Split::Test].map(|split| dataset.split(split)))
}
