//! Trains a GNN encoder and a link decoder to rank the missing links of a graph or a knowledge graph.
//!
//! ```sh
//! cargo run --release --example link_prediction -- --data path/to/FB15k-237
//! ```

use std::{path::PathBuf, process::ExitCode};

use burn::{module::ModuleDisplay, optim::lr_scheduler::cosine::CosineAnnealingLrSchedulerConfig, prelude::*};
use burn_gnn::{
    data::{self, Contents, DataError, EdgeFile, EdgeSplit, GraphReader, Negatives, Role, Scores},
    graph::ByType,
    memory::TensorAllocator,
    prelude::*,
    train::loss,
};
use burn_gnn_examples::{Failure, Report, Run, exit_code, parse_fanout};
use clap::{Parser, ValueEnum};
use serde::{Deserialize, Serialize};

#[global_allocator]
static ALLOCATOR: TensorAllocator = TensorAllocator::new();

const WIDTH: usize = 100;
/// R-GCN's matrices are block-diagonal, with blocks of 5 by 5 as in its paper.
const BLOCKS: usize = 20;
const NEGATIVES: usize = 32;
const BATCHES_PER_EPOCH: usize = 16;

/// Trains a GNN encoder and a link decoder to rank the missing links of a graph or a knowledge graph.
#[derive(Parser)]
struct Args {
    /// The encoder's message passing layer. The default is rgcn if the edges have relations, and otherwise gcn. A graph
    /// with several node types always uses sage
    #[arg(long, value_enum)]
    model: Option<Layer>,
    /// The initial learning rate, which then decays with cosine annealing
    #[arg(long, default_value_t = 0.02)]
    learning_rate: f64,
    /// Train with neighbour sampling, and sample this many neighbours per node. Give a number, or `all`, for each hop
    #[arg(long, value_name = "N", value_delimiter = ',', value_parser = parse_fanout, allow_hyphen_values = true)]
    fanout: Vec<usize>,
    /// Hold out random edges for validation and testing, even if the edges have times. By default the latest edges are
    /// then held out
    #[arg(long)]
    random_split: bool,
    /// An edge list of node pairs for --predictions to score, instead of the test links
    #[arg(long, value_name = "FILE", requires = "predictions")]
    pairs: Option<PathBuf>,
    #[command(flatten)]
    run: Run,
}

/// The flags, and the facts about the data, that are saved with a model.
#[derive(Serialize, Deserialize)]
struct Settings {
    layer: Layer,
    has_node_types: bool,
    /// The number of relations that are predicted, if the edges have any.
    relations: Option<usize>,
    fanout: Vec<usize>,
    random_split: bool,
}

/// The settings, the model file and the data that a run starts from.
struct Start {
    settings: Settings,
    file: Option<ModelFile>,
    /// The data set, encoded with the model's preprocessing. A saved model can score pairs without one.
    dataset: Option<LinkDataset>,
    /// The message passing graph for `--predictions`, which scores `pairs`.
    graph: GraphData,
    pairs: Vec<(String, String, String)>,
}

#[derive(Debug, Clone, Copy, PartialEq, ValueEnum, Serialize, Deserialize)]
enum Layer {
    Rgcn,
    Gcn,
    Sage,
    Gat,
}

/// An encoder of one message passing layer with a residual connection.
#[derive(Module, Debug)]
struct Embedder {
    input: InputEncoder,
    dropout: Epilogue,
    layer: AnyLayer,
}

impl GraphModel for Embedder {
    type Output = Tensor<2>;

    fn forward_batch(&self, batch: &Batch) -> Tensor<2> {
        let x = self.dropout.forward(self.input.forward(batch.nodes()));
        let edges = match (&self.layer, batch.edges().relations()) {
            (AnyLayer::Rgcn(_), Some(relations)) => batch.graph().with_relations(relations),
            _ => batch.graph().into(),
        };
        self.layer.forward(x.clone(), edges) + x
    }
}

impl Embedder {
    fn new(kind: Layer, graph: &GraphData, device: &Device) -> Self {
        let layer = match kind {
            Layer::Rgcn => RgcnConfig::new(WIDTH, WIDTH, graph.num_relations())
                .with_decomposition(Decomposition::Blocks(BLOCKS))
                .with_root_weight(false)
                .init(device)
                .into(),
            Layer::Gcn => GcnConfig::new(WIDTH, WIDTH).init(device).into(),
            Layer::Sage => SageConfig::new(WIDTH, WIDTH).init(device).into(),
            Layer::Gat => GatConfig::new(WIDTH, WIDTH).init(device).into(),
        };
        Self {
            input: InputEncoderConfig::for_nodes(graph.nodes(), WIDTH).init(device),
            dropout: EpilogueConfig::new().with_dropout(0.2).init(),
            layer,
        }
    }
}

/// An encoder for several node types, such as users and items. It has a GraphSAGE layer for each relation, and a
/// residual connection.
#[derive(Module, Debug)]
struct TypedEmbedder {
    inputs: Named<InputEncoder>,
    dropout: Epilogue,
    layer: Hetero<Sage>,
}

impl GraphModel for TypedEmbedder {
    type Output = ByType;

    fn forward_batch(&self, batch: &Batch) -> ByType {
        let encode = |(name, encoder): (&str, &InputEncoder)| {
            (name.to_string(), self.dropout.forward(encoder.forward(batch.nodes_of(name))))
        };
        let x: ByType = self.inputs.iter().map(encode).collect();
        let y = self.layer.forward(x.clone(), &batch.hetero());
        self.inputs.iter().map(|(name, _)| (name, y[name].clone() + x[name].clone())).collect()
    }
}

impl TypedEmbedder {
    fn new(_: Layer, graph: &GraphData, device: &Device) -> Self {
        let layers = graph
            .relations()
            .into_iter()
            .map(|relation| (relation, SageConfig::new(WIDTH, WIDTH).init(device)));
        Self {
            inputs: InputEncoderConfig::init_by_type(graph, WIDTH, device),
            dropout: EpilogueConfig::new().with_dropout(0.2).init(),
            layer: HeteroConfig::new().init(layers),
        }
    }
}

/// Holds out edges for validation and testing, unless the data comes with a split.
fn split(contents: &Contents, at_random: bool) -> Result<LinkDataset, Failure> {
    let is_held_out =
        |dataset: &LinkDataset| [Split::Valid, Split::Test].iter().any(|&split| !dataset.links(split).is_empty());
    let dataset = match contents {
        Contents::Links(dataset) if is_held_out(dataset) => dataset.clone(),
        other if other.graph().has_times() && !at_random => {
            eprintln!("holding out the latest edges");
            let split = EdgeSplit::new(0.05, 0.1).with_time_order(true).apply(other.graph());
            split.map_err(|cause| format!("{cause}; --random-split ignores the times"))?
        }
        other => EdgeSplit::new(0.05, 0.1).apply(other.graph())?,
    };
    if !is_held_out(&dataset) {
        return Err("the graph has too few edges to hold some out for testing".into());
    }
    Ok(dataset)
}

/// Converts links to `(source id, relation name, target id)`, with the ids that the user's files have.
fn by_id(graph: &GraphData, triples: impl IntoIterator<Item = (u32, u32, u32)>) -> Vec<(String, String, String)> {
    let relations = graph.relations();
    let named = |(relation, source, target): (u32, u32, u32)| {
        let [from, to] = graph.relation_ends(relation as usize).map(|set| &graph.node_sets()[set]);
        (from.id(source as usize).into(), relations[relation as usize].name().into(), to.id(target as usize).into())
    };
    triples.into_iter().map(named).collect()
}

fn read_pairs(path: &PathBuf) -> Result<Vec<(String, String, String)>, Failure> {
    // Only the ids matter here, and the model knows their types.
    let file = EdgeFile::new(path).of_relation(("node", "edge", "node"));
    let graph = GraphReader::new().with_edges(file).read()?;
    let relations = graph.edges().fields().get(Role::Relations).and_then(|field| field.as_codes());
    let triple = |(edge, (source, target))| (relations.map_or(0, |codes| codes[edge]), source, target);
    Ok(by_id(&graph, graph.edges().topology().edges().enumerate().map(triple)))
}

/// Chooses the settings for a new model, and adds the reverse of each edge to the data set's graphs.
fn start_anew(args: &Args, dataset: LinkDataset) -> Result<(Settings, LinkDataset), Failure> {
    let graph = dataset.graph(Split::Train);
    let (relations, is_typed) = (graph.num_relations(), graph.edge_sets()[0].fields().get(Role::Relations).is_some());
    let has_node_types = graph.is_heterogeneous();
    if has_node_types && args.model.is_some_and(|layer| layer != Layer::Sage) {
        return Err("a graph with several node types needs --model sage".into());
    }
    eprintln!(
        "{} nodes, {relations} relations, {} links to train on",
        graph.num_nodes(),
        dataset.links(Split::Train).len()
    );
    let layer = args.model.unwrap_or(if is_typed { Layer::Rgcn } else { Layer::Gcn });
    if layer == Layer::Rgcn && !is_typed {
        return Err("--model rgcn needs edges with relations".into());
    }
    let both_ways = |graph: GraphData| -> Result<_, DataError> {
        if has_node_types {
            // Ratings and counts would scale the messages out of all proportion.
            let unweighted =
                |graph: GraphData, relation| graph.map_edges(relation, |edges| Ok(edges.without_field(Role::Weights)));
            graph.relations().into_iter().try_fold(graph, unweighted)?.add_reverse_relations()
        } else if is_typed {
            graph.add_reverse_relations()
        } else {
            graph.symmetrize()
        }
    };
    let settings = Settings {
        layer,
        has_node_types,
        relations: (is_typed || relations > 1).then_some(relations),
        fanout: args.fanout.clone(),
        random_split: args.random_split,
    };
    Ok((settings, dataset.map_graphs(both_ways)?))
}

fn start(args: &Args) -> Result<Start, Failure> {
    let file = args.run.model_file()?;
    let saved = file.as_ref().filter(|file| file.preprocessing().is_ok());
    let saved = saved
        .map(|file| Ok::<_, Failure>((file.settings::<Settings>()?, file.preprocessing()?)))
        .transpose()?;
    let contents = match args.run.contents()? {
        Some(contents) => contents,
        None => Contents::Links(data::generate_triples(300, 0)?),
    };
    let at_random = args.random_split || saved.as_ref().is_some_and(|(settings, _)| settings.random_split);
    let dataset = split(&contents, at_random);
    let (graph, pairs) = match (&args.pairs, &dataset) {
        (Some(path), _) => (contents.graph().clone(), read_pairs(path)?),
        (None, Ok(dataset)) => {
            let (graph, links) = (dataset.graph(Split::Test), dataset.links(Split::Test));
            (graph.clone(), by_id(graph, links.triples().iter().copied()))
        }
        (None, Err(cause)) => return Err(cause.to_string().into()),
    };
    if args.run.predictions.is_some() && pairs.is_empty() {
        return Err(
            "--predictions scores the test links, and there are none; give the pairs to score with --pairs".into()
        );
    }
    let (settings, dataset) = match saved {
        Some((mut settings, preprocessing)) => {
            settings.layer = args.model.unwrap_or(settings.layer);
            if !args.fanout.is_empty() {
                settings.fanout.clone_from(&args.fanout);
            }
            let dataset = dataset.and_then(|dataset| Ok(dataset.with_preprocessing(preprocessing)?));
            (settings, args.run.for_loaded_model(dataset)?)
        }
        None => start_anew(args, dataset?).map(|(settings, dataset)| (settings, Some(dataset)))?,
    };
    Ok(Start { settings, file, dataset, graph, pairs })
}

/// Builds the task, and also returns its total number of training steps.
fn task(args: &Args, settings: &Settings, dataset: LinkDataset, device: &Device) -> (LinkTask, usize) {
    let links = dataset.links(Split::Train).len();
    let epochs = if links > 50_000 { 10 } else { 20 };
    let batch_size = args.run.batch_size().unwrap_or(links.div_ceil(BATCHES_PER_EPOCH).max(1));
    let task = LinkTask::new(dataset, device)
        .with_negatives(Negatives::new(NEGATIVES))
        .with_loss(loss::ranking)
        .with_batch_size(batch_size)
        .with_validation_interval(2);
    let mut task = args.run.configure(task, epochs);
    if !settings.fanout.is_empty() {
        task = task.with_neighbors(Neighbors::new(settings.fanout.clone()));
    }
    (task, links.div_ceil(batch_size) * args.run.epochs(epochs))
}

fn train<E: GraphModel + ModuleDisplay + 'static, D: Decoder + ModuleDisplay + 'static>(
    args: &Args,
    start: Start,
    encoder: fn(Layer, &GraphData, &Device) -> E,
    decoder: D,
    device: &Device,
) -> Result<Report, Failure> {
    let Start { settings, file, dataset, graph, pairs } = start;
    let outline = match (&dataset, &file) {
        (Some(dataset), _) => dataset.graph(Split::Train).clone(),
        (None, file) => file.as_ref().ok_or("there is no model")?.preprocessing()?.outline()?,
    };
    let (mut model, mut loaded) = (LinkModel::new(encoder(settings.layer, &outline, device), decoder), None);
    if let Some(file) = &file {
        model = match file.preprocessing() {
            Ok(_) => loaded.insert(file.load(model, device)?).model().clone(),
            Err(_) => file.load_weights(model)?,
        };
    }
    let task = dataset.map(|dataset| task(args, &settings, dataset, device));
    if let Some((task, steps)) = task.as_ref().filter(|_| args.run.trains()) {
        let rate = CosineAnnealingLrSchedulerConfig::new(args.learning_rate, (*steps).max(1)).init()?;
        (model, loaded) = (task.fit(model, FusedAdamConfig::new().init(), rate)?, None);
    }
    let predictor = || match (loaded, &task) {
        (Some(loaded), _) => Ok(loaded),
        (None, task) => Ok(task.as_ref().ok_or("there is no model")?.0.predictor(&model)?),
    };
    let predict = |predictor: &Predictor<_>| -> Result<Scores, Failure> { Ok(predictor.on(&graph)?.pairs(pairs)?) };
    args.run.deliver(predictor, &settings, predict)?;

    let Some((task, _)) = task else {
        return Ok(Report::default());
    };
    let leaked = task.dataset().leaked_links(Split::Valid) + task.dataset().leaked_links(Split::Test);
    let metrics = [Metric::Mrr, Metric::HitsAt(1), Metric::HitsAt(10), Metric::RocAuc];
    Ok(Report::of(&metrics, |split| task.evaluate(&model, split))?.with("leaked_links", leaked as f64))
}

fn run(args: &Args) -> Result<Report, Failure> {
    let device = &args.run.start(&args.pairs)?;
    let start = start(args)?;
    let by_relation = start
        .settings
        .relations
        .map(|relations| DistMultConfig::new(WIDTH, relations).init(device));
    match (start.settings.has_node_types, by_relation) {
        (false, Some(decoder)) => train(args, start, Embedder::new, decoder, device),
        (false, None) => train(args, start, Embedder::new, DotProduct::new(), device),
        (true, Some(decoder)) => train(args, start, TypedEmbedder::new, decoder, device),
        (true, None) => train(args, start, TypedEmbedder::new, DotProduct::new(), device),
    }
}

fn main() -> ExitCode {
    let args = Args::parse();
    exit_code(run(&args).map(|report| report.print(args.run.json)))
}
