//! Trains a two-layer graph network to classify the nodes of a graph.
//!
//! ```sh
//! cargo run --release --example node_classification -- --data path/to/cora
//! cargo run --release --example node_classification -- \
//!     --edges edges.csv --nodes nodes.csv --label topic --save model.bpk --predictions topics.csv
//! ```

mod files;
mod model;

use std::process::ExitCode;

use burn_gnn::{
    data::{Role, write_predictions},
    memory::TensorAllocator,
    prelude::*,
    train::TargetScale,
};
use burn_gnn_examples::{Failure, Report, Run, exit_code};
use clap::Parser;
use files::Files;
use model::{Layer, Model};

/// Optional: it spares each step the page faults of fresh tensors.
#[global_allocator]
static ALLOCATOR: TensorAllocator = TensorAllocator::new();

const LEARNING_RATE: f64 = 0.01;

/// Trains a two-layer graph network to classify the nodes of a graph.
#[derive(Parser)]
struct Args {
    #[command(flatten)]
    run: Run,
    /// The kind of layer. By default gcn, sage with --fanout, or rgcn if the edges have relations
    #[arg(long, value_enum)]
    model: Option<Layer>,
    /// Train on sampled neighbourhoods: the edges per node at the two hops, from the seeds outward, as in 10,5 or 10,all
    #[arg(long, value_name = "FIRST,SECOND", value_delimiter = ',', value_parser = burn_gnn_examples::parse_fanout, allow_hyphen_values = true)]
    fanout: Vec<usize>,
    /// Send messages only from source to target. By default they go both ways
    #[arg(long)]
    directed: bool,
    /// Weight each class by the inverse of its share, so that a rare one is predicted at all
    #[arg(long)]
    balanced: bool,
    #[command(flatten)]
    files: Files,
}

/// Leaves on the edges what this kind of layer can use, and adds their reverses.
fn prepare_edges(
    graph: GraphData,
    layer: Layer,
    is_directed: bool,
) -> Result<GraphData, burn_gnn::data::DataError> {
    let fields = graph.edges().fields();
    let has_negative = fields
        .get(Role::Weights)
        .is_some_and(|weights| weights.to_floats().iter().any(|&weight| weight < 0.0));
    let unused = [
        (Role::Features, true, "features"),
        (Role::Relations, layer != Layer::Rgcn, "relations"),
        (
            Role::Weights,
            has_negative,
            "weights, some of which are negative",
        ),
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
        Ok(unused
            .into_iter()
            .fold(edges, |edges, (role, ..)| edges.without_field(role)))
    })?;
    match (is_directed, layer) {
        (true, _) => Ok(graph),
        (false, Layer::Rgcn) => graph.add_reverse_relations(),
        (false, _) => graph.symmetrize(),
    }
}

fn run(args: &Args) -> Result<(), Failure> {
    let device = &args.run.start(args.files.paths())?;
    let dataset = args.files.dataset(args.run.contents()?)?;
    let (is_typed, is_sampled) = (dataset.graph().num_relations() > 1, !args.fanout.is_empty());
    let layer = args.model.unwrap_or(if is_typed {
        Layer::Rgcn
    } else if is_sampled {
        Layer::Sage
    } else {
        Layer::Gcn
    });
    if layer == Layer::Rgcn
        && args.directed
        && dataset
            .graph()
            .edges()
            .fields()
            .get(Role::Relations)
            .is_none()
    {
        return Err("rgcn needs edges with relations".into());
    }
    let dataset = dataset.map_graph(|graph| prepare_edges(graph, layer, args.directed))?;
    eprintln!(
        "{} nodes, {} edges, {} features",
        dataset.nodes().count(),
        dataset.graph().num_edges(),
        dataset.input_width()
    );

    let model = Model::new(layer, &dataset, is_sampled, device);
    let optimizer = FusedAdamConfig::new()
        .with_weight_decay(model.weight_decay())
        .init();
    let epochs = if is_sampled || layer == Layer::Rgcn {
        50
    } else {
        200
    };
    // A small training split still gets several steps an epoch.
    let batch_size = if is_sampled {
        (dataset.split(Split::Train).len() / 8).clamp(32, 1024)
    } else {
        usize::MAX
    };
    let mut task = args.run.configure(
        NodeTask::new(dataset, device)
            .with_batch_size(batch_size)
            .with_target_scale(TargetScale::none()),
        epochs,
    );
    if args.balanced {
        task = task.with_balanced_classes();
    }
    if let Some(&last) = args.fanout.last() {
        // The last number stands for any further hops. Evaluation sees every neighbour.
        let (mut fanouts, hops) = (args.fanout.clone(), if layer == Layer::Sgc { 4 } else { 2 });
        fanouts.resize(fanouts.len().max(hops), last);
        let blocks = fanouts.len() == 2;
        task = task
            .with_neighbors(Neighbors::new(fanouts).with_blocks(blocks))
            .with_evaluation_neighbors(None);
    }
    let model = args
        .run
        .train(model, |model| task.fit(model, optimizer, LEARNING_RATE))?;

    if let Some(path) = &args.run.predictions {
        let (nodes, labels) = (task.dataset().nodes(), task.dataset().labels());
        write_predictions(
            path,
            (0..nodes.count()).map(|node| nodes.id(node)),
            &task.predict(&model)?,
            labels,
        )?;
    }
    Report::of(
        &[
            Metric::Accuracy,
            Metric::RocAuc,
            Metric::AveragePrecision,
            Metric::Rmse,
            Metric::Mae,
        ],
        |split| task.evaluate(&model, split),
    )?
    .print(args.run.json);
    Ok(())
}

fn main() -> ExitCode {
    exit_code(run(&Args::parse()))
}

#[test]
fn own_files_give_a_saved_model_whose_predictions_repeat() -> Result<(), Failure> {
    let folder = std::env::temp_dir().join(format!("burn-gnn-example-{}", std::process::id()));
    let path = |name: &str| folder.join(name).display().to_string();
    std::fs::create_dir_all(&folder)?;
    // Each odd node has the colour of the even one before it, so only the edges tell its class. One has no label.
    let edges = (0..40).map(|pair| format!("=n{};=n{}\r\n", 2 * pair, 2 * pair + 1));
    let nodes = (0..80).map(|node| {
        let colour = ["red", "blue"][node / 2 % 2];
        let (own, ring) = if node % 2 == 0 {
            (colour, "")
        } else {
            ("grey", colour)
        };
        format!(
            "=n{node};{},5;{own};{}\r\n",
            node % 3,
            if node == 3 { "" } else { ring }
        )
    });
    std::fs::write(
        path("edges.csv"),
        format!("From;To\r\n{}", String::from_iter(edges)),
    )?;
    std::fs::write(
        path("nodes.csv"),
        format!("Name;Size;Colour;Ring\r\n{}", String::from_iter(nodes)),
    )?;
    let with = |flags: &[&str]| {
        run(&Args::try_parse_from(
            [
                &[
                    "",
                    "--edges",
                    &path("edges.csv"),
                    "--nodes",
                    &path("nodes.csv"),
                    "--label",
                    "ring",
                    "--fanout",
                    "2,all",
                ],
                flags,
            ]
            .concat(),
        )?)
    };

    with(&[
        "--save",
        &path("model"),
        "--predictions",
        &path("first.csv"),
        "--batch-size",
        "4",
    ])?;
    with(&[
        "--load",
        &path("model"),
        "--predictions",
        &path("second.csv"),
        "--seed",
        "1",
    ])?;
    let [first, second] =
        ["first.csv", "second.csv"].map(|name| std::fs::read_to_string(path(name)));
    let first = first?;
    assert!(first == second? && first.lines().count() == 81, "{first}");
    assert!(first.starts_with("\u{feff}id,prediction,probability_blue,probability_red\n"));
    for node in (1..80).step_by(2) {
        let row = format!("\n'=n{node},{},", ["red", "blue"][node / 2 % 2]);
        assert!(first.contains(&row), "{first}");
    }
    with(&[
        "--positive",
        "blue",
        "--balanced",
        "--split-by-time",
        "size",
        "--predictions",
        &path("blue.jsonl"),
    ])?;
    assert!(
        std::fs::read_to_string(path("blue.jsonl"))?
            .starts_with(r#"{"id":"=n0","probability_blue":"#)
    );
    let roundabout = folder
        .join("..")
        .join(folder.file_name().unwrap())
        .join("model");
    for (flags, cause) in [
        (
            &["--predictions", &path("nodes.csv")][..],
            "it is one of the inputs",
        ),
        (
            &[
                "--load",
                &path("model"),
                "--predictions",
                roundabout.to_str().unwrap(),
            ],
            "it is the model's file",
        ),
    ] {
        assert!(with(flags).is_err_and(|error| error.to_string().ends_with(cause)));
    }
    Ok(std::fs::remove_dir_all(folder)?)
}
