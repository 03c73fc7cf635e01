//! Trains an encoder and a decoder to rank the missing links of a graph or a knowledge graph.
//!
//! ```sh
//! cargo run --release --example link_prediction -- --data path/to/FB15k-237
//! ```

use std::process::ExitCode;

use burn::{
    module::ModuleDisplay, optim::lr_scheduler::cosine::CosineAnnealingLrSchedulerConfig,
    prelude::*,
};
use burn_gnn::{
    data::{self, Contents, DataError, EdgeSplit, Negatives, Role},
    memory::TensorAllocator,
    prelude::*,
    train::loss,
};
use burn_gnn_examples::{Encoder, Failure, Report, Run, exit_code, parse_fanout};
use clap::{Parser, ValueEnum};

#[global_allocator]
static ALLOCATOR: TensorAllocator = TensorAllocator::new();

const WIDTH: usize = 100;
/// R-GCN's matrices are block-diagonal, with blocks of 5 by 5 as in its paper.
const BLOCKS: usize = 20;
const NEGATIVES: usize = 32;
const BATCHES_PER_EPOCH: usize = 16;

/// Trains an encoder and a decoder to rank the missing links of a graph or a knowledge graph.
#[derive(Parser)]
struct Args {
    #[command(flatten)]
    run: Run,
    /// The encoder's layer. By default rgcn if the edges have relations, and otherwise gcn
    #[arg(long, value_enum)]
    model: Option<Layer>,
    /// The first learning rate, which then falls along a cosine
    #[arg(long, default_value_t = 0.02)]
    learning_rate: f64,
    /// Train on sampled neighbourhoods, with this many edges per node
    #[arg(long, value_name = "N", value_delimiter = ',', value_parser = parse_fanout, allow_hyphen_values = true)]
    fanout: Vec<usize>,
    /// Hold edges out at random even if they have times. By default the latest are held out
    #[arg(long)]
    random_split: bool,
}

#[derive(Debug, Clone, Copy, PartialEq, ValueEnum)]
enum Layer {
    Rgcn,
    Gcn,
    Sage,
    Gat,
}

/// One layer, added to its input.
#[derive(Module, Debug)]
struct Embedder {
    input: Encoder,
    dropout: Epilogue,
    layer: AnyLayer,
}

impl GraphModel for Embedder {
    type Output = Tensor<2>;

    fn forward_batch(&self, batch: &Batch) -> Tensor<2> {
        let x = self.dropout.forward(self.input.forward(batch));
        let edges = match (&self.layer, batch.edges().relations()) {
            (AnyLayer::Rgcn(_), Some(relations)) => batch.graph().with_relations(relations),
            _ => batch.graph().into(),
        };
        self.layer.forward(x.clone(), edges) + x
    }
}

fn train<D: Decoder + ModuleDisplay + 'static>(
    args: &Args,
    dataset: LinkDataset,
    kind: Layer,
    decoder: D,
    device: &Device,
) -> Result<(), Failure> {
    let (graph, links) = (
        dataset.graph(Split::Train),
        dataset.links(Split::Train).len(),
    );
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
    let encoder = Embedder {
        input: Encoder::new(graph.nodes(), WIDTH, device),
        dropout: EpilogueConfig::new().with_dropout(0.2).init(),
        layer,
    };

    let (epochs, batch_size) = (
        if links > 50_000 { 10 } else { 20 },
        args.run
            .batch_size()
            .unwrap_or(links.div_ceil(BATCHES_PER_EPOCH).max(1)),
    );
    let rate = CosineAnnealingLrSchedulerConfig::new(
        args.learning_rate,
        (links.div_ceil(batch_size) * args.run.epochs(epochs)).max(1),
    )
    .init()?;
    let task = LinkTask::new(dataset, device)
        .with_negatives(Negatives::new(NEGATIVES))
        .with_loss(loss::ranking)
        .with_batch_size(batch_size)
        .with_validation_interval(2);
    let mut task = args.run.configure(task, epochs);
    if !args.fanout.is_empty() {
        task = task.with_neighbors(Neighbors::new(args.fanout.clone()));
    }
    let model = args.run.train(LinkModel::new(encoder, decoder), |model| {
        task.fit(model, FusedAdamConfig::new().init(), rate)
    })?;

    if let Some(path) = &args.run.predictions {
        let (graph, links) = (
            task.dataset().graph(Split::Test),
            task.dataset().links(Split::Test),
        );
        data::write_link_predictions(path, graph, links, &task.predict(&model, links.clone())?)?;
    }
    let leaked =
        task.dataset().leaked_links(Split::Valid) + task.dataset().leaked_links(Split::Test);
    Report::of(
        &[
            Metric::Mrr,
            Metric::HitsAt(1),
            Metric::HitsAt(10),
            Metric::RocAuc,
        ],
        |split| task.evaluate(&model, split),
    )?
    .with("leaked_links", leaked as f64)
    .print(args.run.json);
    Ok(())
}

fn run(args: &Args) -> Result<(), Failure> {
    let device = &args.run.start([])?;
    let dataset = match args.run.contents()? {
        None => data::generate_triples(300, 0)?,
        Some(Contents::Links(dataset))
            if [Split::Valid, Split::Test]
                .iter()
                .any(|&split| !dataset.links(split).is_empty()) =>
        {
            dataset
        }
        Some(other) if other.graph().is_heterogeneous() => {
            return Err("this example takes a graph with one type of node".into());
        }
        Some(other) if other.graph().has_times() && !args.random_split => {
            eprintln!("holding out the latest edges");
            let split = EdgeSplit::new(0.05, 0.1)
                .with_time_order(true)
                .apply(other.graph());
            split.map_err(|cause| format!("{cause}; --random-split ignores the times"))?
        }
        Some(other) => EdgeSplit::new(0.05, 0.1).apply(other.graph())?,
    };
    if dataset.links(Split::Test).is_empty() {
        if dataset.links(Split::Valid).is_empty() {
            return Err("the graph has too few edges to hold some out for testing".into());
        }
        if args.run.predictions.is_some() {
            return Err("--predictions scores the test links, and there are none".into());
        }
    }
    let graph = dataset.graph(Split::Train);
    let (relations, is_typed) = (
        graph.num_relations(),
        graph.edges().fields().get(Role::Relations).is_some(),
    );
    eprintln!(
        "{} nodes, {relations} relations, {} links to train on",
        graph.num_nodes(),
        dataset.links(Split::Train).len()
    );
    let kind = args
        .model
        .unwrap_or(if is_typed { Layer::Rgcn } else { Layer::Gcn });
    if kind == Layer::Rgcn && !is_typed {
        return Err("rgcn needs edges with relations".into());
    }
    let both_ways = |graph: GraphData| -> Result<_, DataError> {
        if is_typed {
            graph.add_reverse_relations()
        } else {
            graph.symmetrize()
        }
    };
    let dataset = dataset.map_graphs(both_ways)?;
    match is_typed {
        true => train(
            args,
            dataset,
            kind,
            DistMultConfig::new(WIDTH, relations).init(device),
            device,
        ),
        false => train(args, dataset, kind, DotProduct::new(), device),
    }
}

fn main() -> ExitCode {
    exit_code(run(&Args::parse()))
}
