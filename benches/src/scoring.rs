//! The time to score one new payment against a loaded graph, and against one ten times as large.

use std::{error::Error, fmt, time::Instant};

use burn::{
    nn::{Linear, LinearConfig},
    prelude::*,
};
use burn_gnn::{
    data::{DataError, EdgeSet, Field, Input, Labels, NewRows, NodeSet, Row},
    graph::Topology,
    predict::Scorer,
    prelude::*,
};
use serde::Serialize;

const PAYMENTS: [usize; 2] = [200_000, 2_000_000];
const PAYMENTS_PER_ACCOUNT: usize = 10;
const PAYMENTS_PER_MERCHANT: usize = 100;
const FANOUTS: [usize; 2] = [10, 10];
const WIDTH: usize = 32;
const REQUESTS: usize = 2000;

/// One way of sampling, at both sizes.
#[derive(Serialize)]
pub struct Scoring {
    case: &'static str,
    payments: [usize; 2],
    /// To encode and index the graph, once.
    load_ms: [f64; 2],
    median_ms: [f64; 2],
    ratio: f64,
}

#[derive(Module, Debug)]
struct Model {
    inputs: Named<InputEncoder>,
    layers: Vec<Hetero<Sage>>,
    output: Linear,
}

impl GraphModel for Model {
    type Output = Tensor<2>;

    fn forward_batch(&self, batch: &Batch) -> Tensor<2> {
        let layers = self.layers.iter();
        let x = layers.fold(self.inputs.forward(batch), |x, layer| layer.forward(x, &batch.hetero()));
        self.output.forward(x["payment"].clone())
    }
}

/// A number below `count` that follows no order.
pub fn scattered(number: usize, salt: u64, count: usize) -> usize {
    let mixed = (number as u64 ^ salt).wrapping_mul(0x9e37_79b9_7f4a_7c15);
    ((mixed ^ mixed >> 29).wrapping_mul(0xbf58_476d_1ce4_e5b9) >> 33) as usize % count
}

fn payments(count: usize, merchants: usize) -> Result<GraphData, DataError> {
    let accounts = count / PAYMENTS_PER_ACCOUNT;
    let numbers = |rows: usize, most| Field::numbers((0..rows).map(|row| scattered(row, 1, most) as f64).collect());
    let trades = (0..merchants).map(|merchant| ["food", "travel", "books"][merchant % 3]);
    let nodes = [
        NodeSet::new("payment", count)
            .with_field("amount", numbers(count, 5000))?
            .with_inputs([Input::heavy_tailed("amount")])?,
        NodeSet::new("account", accounts)
            .with_field("age", numbers(accounts, 80))?
            .with_inputs(["age"])?,
        NodeSet::new("merchant", merchants)
            .with_field("trade", Field::categories(trades)?)?
            .with_inputs(["trade"])?,
    ];
    let edges = |name, target, targets, salt| -> Result<_, DataError> {
        let pairs = (0..count).map(|payment| (payment, scattered(payment, salt, targets)));
        let topology = Topology::from_edges(Nodes::Bipartite { sources: count, targets }, pairs)?;
        Ok(EdgeSet::new(("payment", name, target), topology))
    };
    let edges = [edges("from", "account", accounts, 2 << 40)?, edges("to", "merchant", merchants, 3 << 40)?];
    GraphData::from_sets(nodes, edges)?.add_reverse_relations()
}

/// Untrained, since the weights do not change the time.
fn predictor(graph: &GraphData, neighbors: Neighbors, device: &Device) -> Result<Predictor<Model>, Box<dyn Error>> {
    let labels = Labels::classes(2, (0..PAYMENTS[0] as u32).map(|payment| payment % 2))?;
    let dataset = NodeDataset::of_type(graph.clone(), "payment", labels)?.with_random_split(0.1, 0.1, 0)?;
    let sage = SageConfig::new(WIDTH, WIDTH).with_activation(Activation::Relu);
    let layer =
        |_| HeteroConfig::new().init(graph.relations().into_iter().map(|relation| (relation, sage.init(device))));
    let model = Model {
        inputs: InputEncoderConfig::init_by_type(dataset.graph(), WIDTH, device),
        layers: (0..FANOUTS.len()).map(layer).collect(),
        output: LinearConfig::new(WIDTH, 2).init(device),
    };
    Ok(NodeTask::new(dataset, device).with_neighbors(neighbors).predictor(&model)?)
}

fn request(scorer: &Scorer<Model>, number: usize, [accounts, merchants]: [usize; 2]) -> Result<f64, Box<dyn Error>> {
    let start = Instant::now();
    let rows = NewRows::new()
        .with_node("payment", "new", Row::new().with_number("amount", 25.0))
        .with_edge("from", "new", scattered(number, 4, accounts).to_string(), Row::new())
        .with_edge("to", "new", scattered(number, 5, merchants).to_string(), Row::new());
    std::hint::black_box(scorer.with_rows(rows).nodes(["new"])?);
    Ok(start.elapsed().as_secs_f64() * 1e3)
}

impl Scoring {
    /// With all neighbours the merchants grow with the graph, so that a neighbourhood stays the same size.
    /// With fan-outs they do not, so that each becomes a hub of ten times the degree.
    pub fn measure(device: &Device) -> Result<[Self; 2], Box<dyn Error>> {
        let growing = PAYMENTS.map(|count| count / PAYMENTS_PER_MERCHANT);
        Ok([
            Self::of("all neighbours", Neighbors::all(FANOUTS.len()), growing, device)?,
            Self::of("fan-outs of 10, growing hubs", Neighbors::new(FANOUTS), [growing[0]; 2], device)?,
        ])
    }

    fn of(
        case: &'static str,
        neighbors: Neighbors,
        merchants: [usize; 2],
        device: &Device,
    ) -> Result<Self, Box<dyn Error>> {
        let predictor = predictor(&payments(PAYMENTS[0], merchants[0])?, neighbors, device)?;
        let (mut scorers, mut load_ms) = (Vec::new(), [0.0; 2]);
        for size in 0..2 {
            let (graph, start) = (payments(PAYMENTS[size], merchants[size])?, Instant::now());
            scorers.push(predictor.on(&graph)?);
            load_ms[size] = start.elapsed().as_secs_f64() * 1e3;
        }
        // In turns, so that a change in the machine's speed meets both.
        let mut times = [Vec::new(), Vec::new()];
        for (number, size) in (0..REQUESTS).flat_map(|number| [(number, 0), (number, 1)]) {
            let counts = [PAYMENTS[size] / PAYMENTS_PER_ACCOUNT, merchants[size]];
            times[size].push(request(&scorers[size], number, counts)?);
        }
        let median_ms = times.map(|mut times| *times.select_nth_unstable_by(REQUESTS / 2, f64::total_cmp).1);
        Ok(Self { case, payments: PAYMENTS, load_ms, median_ms, ratio: median_ms[1] / median_ms[0] })
    }
}

impl fmt::Display for Scoring {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:", self.case)?;
        for size in 0..2 {
            let (payments, load, median) = (self.payments[size], self.load_ms[size], self.median_ms[size]);
            write!(f, " {median:.3} ms among {payments} payments, loaded in {load:.0} ms;")?;
        }
        write!(f, " ratio {:.2}", self.ratio)
    }
}
