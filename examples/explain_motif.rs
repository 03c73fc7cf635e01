//! Trains a GNN to find house motifs planted in a random graph, and uses GNNExplainer to see which links it relies on.
//!
//! ```sh
//! cargo run --release --example explain_motif -- --svg house.svg
//! ```
//!
//! The graph resembles BA-Shapes, from the GNNExplainer paper. In BA-Shapes the nodes have no features, and a model can
//! separate the classes by degrees alone, so a faithful explanation need not be the house. Here a node's features say
//! which part it is (wall, floor or roof), and its class is whether its house has all six links. Those six links are
//! therefore the only correct explanation.

use std::{path::PathBuf, process::ExitCode};

use burn::{
    nn::{Linear, LinearConfig, loss::CrossEntropyLossConfig},
    optim::GradientsParams,
    prelude::*,
};
use burn_gnn::{
    data::{Evaluation, Labels},
    explain::{GnnExplainerConfig, Target},
    memory::TensorAllocator,
    prelude::*,
};
use burn_gnn_examples::{DeviceName, Failure, Random, Report, exit_code};
use clap::Parser;
use rand::{RngExt, SeedableRng};

// The tests include this file.
#[cfg_attr(not(test), global_allocator)]
static ALLOCATOR: TensorAllocator = TensorAllocator::new();

const BASE_NODES: usize = 60;
const HOUSES: usize = 40;
const NODES: usize = BASE_NODES + HOUSES * HOUSE_PARTS.len();
const PART_NAMES: [&str; 4] = ["base", "wall", "floor", "roof"];
const HOUSE_PARTS: [usize; 5] = [1, 1, 2, 2, 3];
const HOUSE_LINKS: [(usize, usize); 6] = [(0, 1), (1, 2), (2, 3), (3, 0), (4, 0), (4, 1)];
/// The class of the nodes of a house that has all its links.
const WHOLE: usize = 1;
const WIDTH: usize = 16;

/// Trains a GNN to find planted house motifs, and measures how well GNNExplainer recovers their links.
#[derive(Parser)]
pub struct Args {
    /// The random seed for the graph, weight initialisation and the explainer's masks
    #[arg(long, default_value_t = 0)]
    seed: u64,
    /// The number of training epochs, each of which is one step on the whole graph
    #[arg(long, default_value_t = 300)]
    epochs: usize,
    /// The number of nodes to explain, each in a different house
    #[arg(long, value_name = "N", default_value_t = 10, value_parser = clap::value_parser!(u8).range(1..=HOUSES as i64))]
    nodes: u8,
    /// The device to train and explain on
    #[arg(long, value_enum, default_value_t = DeviceName::Cpu)]
    device: DeviceName,
    /// Draw the first explanation in this SVG file
    #[arg(long, value_name = "FILE")]
    svg: Option<PathBuf>,
    /// Print the results as one JSON object
    #[arg(long)]
    json: bool,
}

/// How well the model classifies, and how well its explanations match the houses.
pub struct Scores {
    /// The model's accuracy on the whole graph.
    pub accuracy: f64,
    /// The ROC AUC of the edge masks, for a house's links against the other links in the model's receptive field.
    pub auc: f64,
    /// The fraction of an explanation's six strongest links that belong to the explained node's house.
    pub precision: f64,
}

#[derive(Module, Debug)]
struct Model {
    layers: Vec<GraphConv>,
    classes: Linear,
}

impl Model {
    /// The model has three layers, because the farthest link of a house is three hops from a node.
    fn new(device: &Device) -> Self {
        let layer = |d_input| GraphConvConfig::new(d_input, WIDTH).with_activation(Activation::Relu).init(device);
        Self {
            layers: [PART_NAMES.len(), WIDTH, WIDTH].map(layer).into(),
            classes: LinearConfig::new(WIDTH, 2).init(device),
        }
    }
}

impl GraphLayer for Model {
    fn forward(&self, x: Tensor<2>, edges: impl Into<Edges>) -> Tensor<2> {
        let edges: Edges = edges.into();
        let x = self.layers.iter().fold(x, |x, layer| layer.forward(x, &edges));
        FeedForward::forward(&self.classes, x)
    }
}

fn house_of(node: usize) -> Option<usize> {
    Some(node.checked_sub(BASE_NODES)? / HOUSE_PARTS.len())
}

fn first_node_of(house: usize) -> usize {
    BASE_NODES + house * HOUSE_PARTS.len()
}

fn part_of(node: usize) -> usize {
    house_of(node).map_or(0, |house| HOUSE_PARTS[node - first_node_of(house)])
}

/// Generates the undirected links: first those of each house, then two from each house to the base graph, and then the
/// base graph, which grows by preferential attachment.
fn generate(random: &mut Random) -> Vec<(usize, usize)> {
    let mut links = Vec::new();
    for first in (0..HOUSES).map(first_node_of) {
        links.extend(HOUSE_LINKS.map(|(a, b)| (first + a, first + b)));
    }
    for first in (0..HOUSES).map(first_node_of) {
        for _ in 0..2 {
            let corner = first + random.random_range(0..HOUSE_PARTS.len());
            links.push((random.random_range(0..BASE_NODES), corner));
        }
    }
    let mut ends = vec![0];
    for node in 1..BASE_NODES {
        let mut chosen = Vec::from([(); 2].map(|()| ends[random.random_range(0..ends.len())]));
        chosen.dedup();
        for other in chosen {
            links.push((other, node));
            ends.extend([other, node]);
        }
    }
    links
}

/// Each step removes a tenth of the links, so that the model sees incomplete houses. The other links get random
/// weights, as they will under an edge mask, because a model that has only seen weights of 1 is explained poorly.
fn train(x: &Tensor<2>, graph: &Graph, epochs: usize, random: &mut Random) -> Model {
    let device = &x.device();
    let (mut model, mut adam) = (Model::new(device), FusedAdamConfig::new().init());
    let cross_entropy = CrossEntropyLossConfig::new().init(device);
    for _ in 0..epochs {
        let strengths: Vec<f32> = (0..graph.num_edges() / 2)
            .map(|_| match random.random_bool(0.1) {
                true => 0.0,
                false => random.random_range(0.4..1.0),
            })
            .collect();
        let is_whole = |house: usize| !strengths[house * HOUSE_LINKS.len()..][..HOUSE_LINKS.len()].contains(&0.0);
        let classes: Vec<i32> = (0..NODES).map(|node| i32::from(house_of(node).is_some_and(is_whole))).collect();
        let weights = TensorData::new(strengths.repeat(2), [graph.num_edges()]);
        let edges = graph.weighted(Tensor::<1>::from_data(weights, device));
        let loss = cross_entropy
            .forward(model.forward(x.clone(), edges), Tensor::from_data(TensorData::new(classes, [NODES]), device));
        let grads = GradientsParams::from_grads(loss.backward(), &model);
        model = adam.step(0.01, model, grads);
    }
    model
}

fn accuracy(model: &Model, x: &Tensor<2>, graph: &Graph) -> Result<f64, Failure> {
    let logits = model.valid().forward(x.clone().without_autodiff(), graph);
    let classes = (0..NODES).map(|node| u32::from(house_of(node).is_some()));
    let mut evaluation = Evaluation::default();
    evaluation.add(&logits.try_into_vec_as::<f32>()?, &Labels::classes(2, classes)?)?;
    Ok(evaluation.get(Metric::Accuracy)?)
}

/// Trains the model and explains it.
pub fn run(args: &Args) -> Result<Scores, Failure> {
    let device = &args.device.open()?.autodiff();
    device.seed(args.seed);
    let mut random = Random::seed_from_u64(args.seed);
    let links = generate(&mut random);
    let reversed = links.iter().map(|&(a, b)| (b, a));
    let graph = Graph::from_edges(NODES, links.iter().copied().chain(reversed), device)?;
    let parts: Vec<f32> = (0..NODES)
        .flat_map(|node| (0..PART_NAMES.len()).map(move |part| f32::from(part == part_of(node))))
        .collect();
    let x = Tensor::<2>::from_data(TensorData::new(parts, [NODES, PART_NAMES.len()]), device);
    let model = train(&x, &graph, args.epochs, &mut random);

    // At the default learning rate a mask's logit moves by only about 1, and the entropy penalty outweighs the model's
    // prediction.
    let explainer = GnnExplainerConfig::new()
        .with_learning_rate(0.05)
        .with_edge_size(0.05)
        .with_edge_entropy(0.1)
        .with_seed(args.seed)
        .init();
    let (mut evaluation, mut hits) = (Evaluation::default(), 0);
    for house in 0..usize::from(args.nodes) {
        let node = first_node_of(house) + house % HOUSE_PARTS.len();
        let target = Target::node(node).with_class(WHOLE);
        let explanation =
            explainer.explain(&model, x.clone(), &graph, target, |model, x, edges| model.forward(x, edges));

        // A link's score is the larger mask of its two directions. Links outside the receptive field are left out,
        // because they would inflate the AUC.
        let (forth, back) = explanation.edge_mask().split_at(links.len());
        let mut ranked: Vec<(f32, bool)> = (0..links.len())
            .map(|link| (forth[link].max(back[link]), link / HOUSE_LINKS.len() == house))
            .filter(|&(mask, is_own)| is_own || mask > 0.0)
            .collect();
        ranked.sort_by(|a, b| b.0.total_cmp(&a.0));
        let strongest = ranked.iter().take(HOUSE_LINKS.len());
        hits += strongest.filter(|&&(mask, is_own)| is_own && mask > 0.0).count();
        let (masks, truths): (Vec<f32>, Vec<f32>) =
            ranked.into_iter().map(|(mask, is_own)| (mask, f32::from(is_own))).unzip();
        evaluation.add(&masks, &Labels::binary(1, truths)?)?;

        if let Some(path) = args.svg.as_ref().filter(|_| house == 0) {
            let drawing = explanation
                .drawing()
                .with_labels(|_, node| format!("{} {node}", PART_NAMES[part_of(node)]));
            burn_gnn::data::write_file(path, |file| file.write_all(drawing.to_svg().as_bytes()))?;
        }
    }
    Ok(Scores {
        accuracy: accuracy(&model, &x, &graph)?,
        auc: evaluation.get(Metric::RocAuc)?,
        precision: hits as f64 / (usize::from(args.nodes) * HOUSE_LINKS.len()) as f64,
    })
}

fn main() -> ExitCode {
    let args = Args::parse();
    exit_code(run(&args).map(|scores| {
        Report::default()
            .with("accuracy", scores.accuracy)
            .with("link_auc", scores.auc)
            .with("precision_at_6", scores.precision)
            .print(args.json);
    }))
}
