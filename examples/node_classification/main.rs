//! Trains a two-layer graph neural network to classify the nodes of a graph.
//!
//! ```sh
//! cargo run --release --example node_classification -- --data path/to/cora
//! cargo run --release --example node_classification -- \
//!     --edges edges.csv --nodes nodes.csv --label topic --save model.bpk
//! cargo run --release --example node_classification -- \
//!     --edges new_edges.csv --nodes new_nodes.csv --load model.bpk --predictions topics.csv
//! ```

mod files;
mod model;
mod residual;
#[cfg(test)]
mod tests;

use std::process::ExitCode;

use burn::prelude::*;
use burn_gnn::{data::Role, memory::TensorAllocator, prelude::*, train::TargetScale};
use burn_gnn_examples::{Failure, Report, Run, exit_code};
use clap::Parser;
use files::{Columns, Files};
use model::{Layer, Model};
use serde::{Deserialize, Serialize};

/// This allocator is optional. It avoids the page faults that newly allocated tensors cause in each step.
#[global_allocator]
static ALLOCATOR: TensorAllocator = TensorAllocator::new();

const LEARNING_RATE: f64 = 0.01;

/// Trains a two-layer graph neural network to classify the nodes of a graph.
#[derive(Parser)]
struct Args {
    /// The message passing layer. The default is rgcn if the edges have several relations, otherwise sage with
    /// --fanout, and otherwise gcn
    #[arg(long, value_enum)]
    model: Option<Layer>,
    /// Train with neighbour sampling. Give the number of neighbours per node at each of the two hops, from the seed
    /// nodes outwards, as in 10,5 or 10,all
    #[arg(long, value_name = "FIRST,SECOND", value_delimiter = ',', value_parser = burn_gnn_examples::parse_fanout, allow_hyphen_values = true)]
    fanout: Vec<usize>,
    /// Use this many residual blocks instead of the two plain layers. The default is 5 on a heterophilous graph, where
    /// adjacent training nodes share a class no more often than at random, and otherwise 0
    #[arg(long, value_name = "N", conflicts_with = "fanout")]
    blocks: Option<u8>,
    /// Pass messages only from source to target. By default the graph is made undirected
    #[arg(long)]
    directed: bool,
    /// Weight each class in the loss by the inverse of its frequency, so that rare classes are predicted too
    #[arg(long)]
    balanced: bool,
    #[command(flatten)]
    run: Run,
    #[command(flatten)]
    files: Files,
}

/// The flags that are saved with a model.
#[derive(Serialize, Deserialize)]
struct Settings {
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

fn run(args: &Args) -> Result<Report, Failure> {
    let device = &args.run.start(args.files.paths())?;
    match args.run.model_file()? {
        Some(file) if file.preprocessing().is_ok() => use_saved(args, &file, device),
        weights => start_anew(args, weights, device),
    }
}

/// Fits the preprocessing on the data, and trains a model. The model is new, or starts from a file that holds only
/// weights.
fn start_anew(args: &Args, weights: Option<ModelFile>, device: &Device) -> Result<Report, Failure> {
    let columns = &args.files.columns;
    let mut dataset = columns.for_training(args.files.contents(columns, &args.run)?)?;
    if weights.is_some() {
        dataset = dataset.map_graph(GraphData::with_inputs_fitted_on_all_rows)?;
    }
    let (is_typed, is_sampled) = (dataset.graph().num_relations() > 1, !args.fanout.is_empty());
    let layer = args.model.unwrap_or(if is_typed {
        Layer::Rgcn
    } else if is_sampled {
        Layer::Sage
    } else {
        Layer::Gcn
    });
    if layer == Layer::Rgcn && args.directed && dataset.graph().edges().fields().get(Role::Relations).is_none() {
        return Err("--model rgcn needs edges with relations".into());
    }
    let dataset = dataset.map_graph(|graph| prepare_edges(graph, layer, args.directed))?;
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
            && args.blocks.unwrap_or(0) == 0
            && Model::suits_featureless(&dataset),
        blocks: args
            .blocks
            .unwrap_or(if may_be_deep && residual::suits(&dataset) { residual::BLOCKS } else { 0 }),
        fanout: args.fanout.clone(),
        columns: columns.clone(),
    };
    let labels = dataset.labels().select(dataset.split(Split::Train));
    let mut model = Model::new(&settings, dataset.graph(), &labels, device);
    if let Some(file) = weights {
        model = file.load_weights(model)?;
    }
    let graph = dataset.graph().clone();
    let task = task(args, &settings, dataset, device);
    train(args, &settings, &task, model, &graph)
}

/// Predicts with a saved model. If the data has labels, the model is also evaluated, or trained further.
fn use_saved(args: &Args, file: &ModelFile, device: &Device) -> Result<Report, Failure> {
    let (mut settings, preprocessing) = (file.settings::<Settings>()?, file.preprocessing()?);
    if !args.fanout.is_empty() {
        settings.fanout.clone_from(&args.fanout);
    }
    let labels = preprocessing.labels().ok_or("the model predicts no labels")?;
    settings.layer = args.model.unwrap_or(settings.layer);
    settings.blocks = args.blocks.unwrap_or(settings.blocks);
    let model = Model::new(&settings, &preprocessing.outline()?, &labels, device);
    let predictor = file.load(model, device)?;

    let (contents, columns) = (args.files).contents_for_saved(&settings.columns, preprocessing, &args.run)?;
    let graph = contents.graph().clone();
    let dataset = (columns.labelled(contents)).and_then(|dataset| Ok(dataset.with_preprocessing(preprocessing)?));
    let task = (args.run.for_loaded_model(dataset)?).map(|dataset| task(args, &settings, dataset, device));
    if let Some(task) = task.as_ref().filter(|_| args.run.trains()) {
        return train(args, &settings, task, predictor.model().clone(), &graph);
    }
    let predict = |predictor: &Predictor<Model>| Ok(predictor.on(&graph)?.all_nodes()?);
    args.run.deliver(|| Ok(predictor.clone()), &settings, predict)?;
    task.map_or(Ok(Report::default()), |task| report(&task, predictor.model()))
}

fn task(args: &Args, settings: &Settings, dataset: NodeDataset, device: &Device) -> NodeTask {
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
    let mut task = args.run.configure(
        NodeTask::new(dataset, device)
            .with_batch_size(batch_size)
            .with_target_scale(TargetScale::none()),
        epochs,
    );
    if args.balanced {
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
    args: &Args,
    settings: &Settings,
    task: &NodeTask,
    mut model: Model,
    graph: &GraphData,
) -> Result<Report, Failure> {
    if args.run.trains() {
        let optimizer = FusedAdamConfig::new().with_weight_decay(model.weight_decay());
        model = task.fit(model, optimizer.init(), LEARNING_RATE)?;
    }
    let predict = |predictor: &Predictor<Model>| Ok(predictor.on(graph)?.all_nodes()?);
    args.run.deliver(|| Ok(task.predictor(&model)?), settings, predict)?;
    report(task, &model)
}

fn report(task: &NodeTask, model: &Model) -> Result<Report, Failure> {
    let metrics = [Metric::Accuracy, Metric::RocAuc, Metric::AveragePrecision, Metric::Rmse, Metric::Mae];
    Ok(Report::of(&metrics, |split| task.evaluate(model, split))?)
}

fn main() -> ExitCode {
    let args = Args::parse();
    exit_code(run(&args).map(|report| report.print(args.run.json)))
}
