//! Trains a graph neural network to classify whole graphs, such as molecules.
//!
//! ```sh
//! cargo run --release --example graph_classification -- --data path/to/MUTAG
//! ```

use std::{
    process::ExitCode,
    sync::{Arc, Mutex},
};

use burn::{
    nn::{BatchNorm, BatchNormConfig, Linear, LinearConfig},
    optim::lr_scheduler::cosine::CosineAnnealingLrSchedulerConfig,
    prelude::*,
};
use burn_gnn::{
    data::{self, Contents, LabelKind, Role},
    memory::TensorAllocator,
    prelude::*,
};
use burn_gnn_examples::{Failure, Report, Run, exit_code};
use clap::{Parser, ValueEnum};
use serde::{Deserialize, Serialize};

#[global_allocator]
static ALLOCATOR: TensorAllocator = TensorAllocator::new();

const LAYERS: usize = 4;
const HIDDEN: u16 = 32;
/// The fraction of the graphs for validation, and again for testing, in a data set that comes without a split.
const HELD_OUT: f64 = 0.1;
const SPLIT_SEED: u64 = 0;

/// Trains a graph neural network to classify whole graphs, such as molecules.
#[derive(Parser)]
struct Args {
    /// The message passing layer. The default is gine if the edges have numeric or categorical features, and otherwise
    /// gin
    #[arg(long, value_enum)]
    model: Option<Layer>,
    /// The number of hidden features in each layer. The default is 32
    #[arg(long, value_parser = clap::value_parser!(u16).range(1..))]
    hidden: Option<u16>,
    /// The initial learning rate, which then decays with cosine annealing
    #[arg(long, default_value_t = 0.005)]
    learning_rate: f64,
    /// Use only the nodes' categorical features, and ignore their numeric attributes
    #[arg(long)]
    codes_only: bool,
    /// Run K-fold cross-validation, and report the accuracy at the last epoch. Also reports `best_epoch_accuracy`,
    /// which follows the GIN paper in picking the best epoch on the held-out folds
    #[arg(long, value_name = "K", value_parser = clap::value_parser!(u16).range(2..))]
    folds: Option<u16>,
    #[command(flatten)]
    run: Run,
}

/// The flags that are saved with a model.
#[derive(Clone, Copy, Default, Serialize, Deserialize)]
struct Settings {
    layer: Option<Layer>,
    hidden: Option<u16>,
    codes_only: bool,
}

impl Settings {
    fn with_flags(self, args: &Args) -> Self {
        Self {
            layer: args.model.or(self.layer),
            hidden: args.hidden.or(self.hidden),
            codes_only: args.codes_only || self.codes_only,
        }
    }
}

#[derive(Debug, Clone, Copy, PartialEq, ValueEnum, Serialize, Deserialize)]
enum Layer {
    Gin,
    Gine,
    Gcn,
    Sage,
    Gat,
}

/// The architecture of the GIN paper. The input and the output of every layer are sum-pooled over each graph. Each
/// pooled vector has its own linear classifier (a vote), and their logits are added.
#[derive(Module, Debug)]
struct Model {
    /// Normalises the numeric attributes, which may have any scale.
    scale: Option<BatchNorm>,
    input: Linear,
    layers: Vec<AnyLayer>,
    norms: Vec<BatchNorm>,
    relu: Epilogue,
    pool: GlobalPool,
    dropout: Epilogue,
    votes: Vec<Linear>,
    #[module(skip)]
    node_inputs: NodeInputs,
}

#[derive(Debug, Clone, Copy)]
enum NodeInputs {
    All,
    Codes,
    /// The log of the in-degree, for graphs whose nodes have no features.
    Degrees,
}

impl Model {
    fn new(settings: Settings, graph: &GraphData, outputs: usize, device: &Device) -> Result<Self, Failure> {
        let (width, d_edge) = (usize::from(settings.hidden.unwrap_or(HIDDEN)), graph.edges().fields().input_width());
        let kind = settings.layer.unwrap_or(if d_edge > 0 { Layer::Gine } else { Layer::Gin });
        if kind == Layer::Gine && d_edge == 0 {
            return Err("--model gine needs edges with numeric or categorical features".into());
        }
        let (node_inputs, d_input) = match graph.nodes().fields().input_width() {
            _ if settings.codes_only => (NodeInputs::Codes, graph.nodes().fields().require(Role::Codes)?.width()),
            0 => (NodeInputs::Degrees, 1),
            all => (NodeInputs::All, all),
        };
        let network = || MlpConfig::new(vec![width; 3]).with_norm(Some(Norm::Batch)).init(device);
        let layer = |_| match kind {
            Layer::Gin => GinConfig::new().init(network(), device).into(),
            Layer::Gine => GineConfig::new(width).with_d_edge(Some(d_edge)).init(network(), device).into(),
            Layer::Gcn => GcnConfig::new(width, width).init(device).into(),
            Layer::Sage => SageConfig::new(width, width).init(device).into(),
            Layer::Gat => GatConfig::new(width, width).init(device).into(),
        };
        Ok(Self {
            scale: (!settings.codes_only && graph.nodes().fields().get(Role::Features).is_some())
                .then(|| BatchNormConfig::new(d_input).init(device)),
            input: LinearConfig::new(d_input, width).init(device),
            layers: (0..LAYERS).map(layer).collect(),
            norms: (0..LAYERS).map(|_| BatchNormConfig::new(width).init(device)).collect(),
            relu: EpilogueConfig::new().with_activation(Activation::Relu).init(),
            pool: GlobalPoolConfig::new(Reduce::Sum).init(),
            dropout: EpilogueConfig::new().with_dropout(0.5).init(),
            votes: (0..=LAYERS).map(|_| LinearConfig::new(width, outputs).init(device)).collect(),
            node_inputs,
        })
    }
}

impl GraphModel for Model {
    type Output = Tensor<2>;

    fn forward_batch(&self, batch: &Batch) -> Tensor<2> {
        let graph = batch.graph();
        let inputs = match self.node_inputs {
            NodeInputs::All => batch.inputs(),
            NodeInputs::Codes => batch.nodes().field(Role::Codes),
            NodeInputs::Degrees => graph.in_degrees().float().log1p().unsqueeze_dim(1),
        };
        let edges = match self.layers[0] {
            AnyLayer::Gine(_) => graph.with_features(batch.edge_rows().inputs()),
            _ => graph.clone().into(),
        };
        let vote =
            |map: &Linear, x: Tensor<2>| FeedForward::forward(map, self.dropout.forward(self.pool.forward(x, &graph)));
        let mut x = FeedForward::forward(&self.input, self.scale.iter().fold(inputs, |x, scale| scale.forward(x)));
        let mut logits = vote(&self.votes[0], x.clone());
        for ((layer, norm), map) in self.layers.iter().zip(&self.norms).zip(&self.votes[1..]) {
            x = self.relu.forward(norm.forward(layer.forward(x, &edges)));
            logits = logits + vote(map, x.clone());
        }
        logits
    }
}

fn fit(args: &Args, task: &GraphTask, epochs: usize, model: Model) -> Result<Model, Failure> {
    let steps = task.dataset().split(Split::Train).len().div_ceil(args.run.batch_size().unwrap_or(32))
        * args.run.epochs(epochs);
    let rate = CosineAnnealingLrSchedulerConfig::new(args.learning_rate, steps.max(1)).init()?;
    Ok(task.fit(model, FusedAdamConfig::new().init(), rate)?)
}

fn cross_validate(
    args: &Args,
    dataset: &GraphDataset,
    folds: usize,
    epochs: usize,
    device: &Device,
) -> Result<Report, Failure> {
    if args.run.names_one_model() || dataset.labels().kind() == LabelKind::Values {
        return Err(
            "--folds trains a classifier for each fold and keeps none, so it cannot be used for regression, or with \
            --save, --load, --predictions or --checkpoints"
                .into(),
        );
    }
    let by_epoch = Arc::new(Mutex::new(vec![Vec::new(); args.run.epochs(epochs)]));
    for fold in 0..folds {
        eprintln!("fold {} of {folds}", fold + 1);
        let (task, by_epoch) =
            (GraphTask::new(dataset.clone().with_fold(fold, folds, args.run.seed)?, device), by_epoch.clone());
        let task = args
            .run
            .configure(task, epochs)
            .with_progress(false)
            .with_observer(move |epoch, evaluation| {
                by_epoch.lock().expect("no observer panics")[epoch - 1].extend(evaluation.get(Metric::Accuracy))
            });
        let (settings, dataset) = (Settings::default().with_flags(args), task.dataset());
        fit(args, &task, epochs, Model::new(settings, dataset.joined(), dataset.labels().num_outputs(), device)?)?;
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

fn run(args: &Args) -> Result<Report, Failure> {
    let device = &args.run.start([])?;
    let graphs = match args.run.contents()? {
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
    if let Some(folds) = args.folds {
        return cross_validate(args, &with_split(&graphs)?, folds.into(), epochs(&graphs), device);
    }
    let file = args.run.model_file()?;
    if let Some(file) = file.as_ref().filter(|file| file.preprocessing().is_ok()) {
        return use_saved(args, file, &graphs, device);
    }
    let (settings, dataset) = (Settings::default().with_flags(args), with_split(&graphs)?);
    let mut model = Model::new(settings, dataset.joined(), dataset.labels().num_outputs(), device)?;
    if let Some(weights) = file {
        model = weights.load_weights(model)?;
    }
    let task = args.run.configure(GraphTask::new(dataset, device), epochs(&graphs));
    train(args, settings, &task, model, &graphs)
}

/// Predicts with a saved model. If the graphs have labels, the model is also evaluated, or trained further.
fn use_saved(args: &Args, file: &ModelFile, graphs: &GraphDataset, device: &Device) -> Result<Report, Failure> {
    let (settings, preprocessing) = (file.settings::<Settings>()?.with_flags(args), file.preprocessing()?);
    let outputs = preprocessing.labels().map_or(0, |labels| labels.num_outputs());
    let predictor = file.load(Model::new(settings, &preprocessing.outline()?, outputs, device)?, device)?;

    let dataset = with_split(graphs).and_then(|dataset| Ok(dataset.with_preprocessing(preprocessing)?));
    let task = args.run.for_loaded_model(dataset)?.map(|dataset| {
        let task = GraphTask::new(dataset, device).with_target_scale(predictor.target_scale().clone());
        args.run.configure(task, epochs(graphs))
    });
    if let Some(task) = task.as_ref().filter(|_| args.run.trains()) {
        return train(args, settings, task, predictor.model().clone(), graphs);
    }
    (args.run).deliver(|| Ok(predictor.clone()), &settings, |predictor| Ok(predictor.graphs(graphs)?))?;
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
    args: &Args,
    settings: Settings,
    task: &GraphTask,
    mut model: Model,
    graphs: &GraphDataset,
) -> Result<Report, Failure> {
    if args.run.trains() {
        model = fit(args, task, epochs(graphs), model)?;
    }
    (args.run).deliver(|| Ok(task.predictor(&model)?), &settings, |predictor| Ok(predictor.graphs(graphs)?))?;
    report(task, &model)
}

fn report(task: &GraphTask, model: &Model) -> Result<Report, Failure> {
    let metrics = [Metric::Accuracy, Metric::RocAuc, Metric::Rmse, Metric::Mae];
    Ok(Report::of(&metrics, |split| task.evaluate(model, split))?)
}

fn main() -> ExitCode {
    let args = Args::parse();
    exit_code(run(&args).map(|report| report.print(args.run.json)))
}
