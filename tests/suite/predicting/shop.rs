//! Tables with every kind of column, and a model of them. Users have columns, and items only ids.

use std::{fs, path::Path};

use burn::{
    nn::{Linear, LinearConfig},
    prelude::*,
};
use burn_gnn::{
    data::{DataError, EdgeFile, GraphReader, Input, LabelKind, NewRows, NodeFile, Role, Row, TimeBound},
    prelude::*,
};
use rand::{RngExt, SeedableRng, rngs::Xoshiro256PlusPlus, seq::SliceRandom};

const WIDTH: usize = 8;
const HEADERS: [&str; 3] = ["id,age,spent,town,joined,score", "source,target,weight,time", "source,target,weight,time"];

/// The rows of users, of purchases and of follows.
#[derive(Clone, Default)]
pub struct Tables([Vec<Vec<String>>; 3]);

impl Tables {
    /// Rows for the users `first..last`, whose edges also reach the users and the items from `reach` on.
    pub fn draw(seed: u64, reach: usize, [first, last]: [usize; 2]) -> Self {
        let (mut random, mut tables) = (Xoshiro256PlusPlus::seed_from_u64(seed), Self::default());
        let date = |day: u32| format!("2024-03-{day:02}");
        for user in first..last {
            let age = if random.random_bool(0.1) { String::new() } else { random.random_range(18..80).to_string() };
            let row = format!(
                "u{user},{age},{:.2},town{},{},{}",
                random.random_range(0.0..9f64).exp(),
                random.random_range(reach..reach + 3 + first / 10),
                date(random.random_range(10..29)),
                random.random_range(500..900),
            );
            tables.add(0, &row);
            for _ in 0..random.random_range(1..5) {
                let [item, other] = [reach + (last - reach) / 3, last].map(|end| random.random_range(reach..end));
                let mut values = || format!("{},{}", random.random_range(1..4), date(random.random_range(1..20)));
                tables.add(1, &format!("u{user},i{item},{}", values()));
                tables.add(2, &format!("u{user},u{other},{}", values()));
            }
        }
        tables
    }

    fn add(&mut self, table: usize, row: &str) {
        self.0[table].push(row.split(',').map(String::from).collect());
    }

    pub fn joined(mut self, more: &Self) -> Self {
        self.0.iter_mut().zip(&more.0).for_each(|(own, more)| own.extend_from_slice(more));
        self
    }

    /// Writes the files, in an order of rows and of columns that follows the seed. Only training has labels.
    pub fn write(&self, folder: &Path, order: u64, has_labels: bool) {
        let mut random = Xoshiro256PlusPlus::seed_from_u64(order);
        for ((name, header), rows) in ["users", "buys", "follows"].into_iter().zip(HEADERS).zip(&self.0) {
            let (header, mut rows) = (Vec::from_iter(header.split(',').map(String::from)), rows.clone());
            let mut columns = Vec::from_iter((0..header.len()).filter(|&at| has_labels || header[at] != "score"));
            columns.shuffle(&mut random);
            rows.shuffle(&mut random);
            let line = |row: &Vec<String>| Vec::from_iter(columns.iter().map(|&at| &*row[at])).join(",") + "\n";
            fs::write(
                folder.join(format!("{name}.csv")),
                String::from_iter([header.clone()].iter().chain(&rows).map(line)),
            )
            .unwrap();
        }
    }

    pub fn graph(&self, order: u64, has_labels: bool) -> GraphData {
        let folder = tempfile::tempdir().unwrap();
        self.write(folder.path(), order, has_labels);
        read(folder.path()).unwrap()
    }

    pub fn as_new_rows(&self) -> NewRows {
        let [users, buys, follows] = &self.0;
        let rows = users.iter().fold(NewRows::new(), |rows, user| {
            let columns = ["age".into(), "spent".into(), "town".into(), Role::Times].into_iter().zip(&user[1..]);
            rows.with_node(
                "user",
                &user[0],
                columns.fold(Row::new(), |row, (column, text)| row.with_text(column, text)),
            )
        });
        let edges = [("buys", buys), ("follows", follows)]
            .into_iter()
            .flat_map(|(name, rows)| rows.iter().map(move |row| (name, row)));
        edges.fold(rows, |rows, (name, edge)| {
            let row = Row::new().with_text(Role::Weights, &edge[2]).with_text(Role::Times, &edge[3]);
            rows.with_edge(name, &edge[0], &edge[1], row)
        })
    }
}

pub fn read(folder: &Path) -> Result<GraphData, DataError> {
    GraphReader::new()
        .with_nodes(NodeFile::new(folder.join("users.csv")).of_type("user").with_id("id").with_times("joined"))
        .with_edges(EdgeFile::new(folder.join("buys.csv")).of_relation(("user", "buys", "item")))
        .with_edges(EdgeFile::new(folder.join("follows.csv")).of_relation(("user", "follows", "user")))
        .read()
}

pub fn users(range: std::ops::Range<usize>) -> Vec<String> {
    range.map(|user| format!("u{user}")).collect()
}

/// The whole graph, and each way to sample it.
pub fn samplings() -> Vec<Option<Neighbors>> {
    let limited = Neighbors::new([3, 2]);
    let timed = limited.clone().with_time_bound(TimeBound::Before);
    let sampled = [
        limited.clone().with_relation("follows", [1, 4]),
        limited.clone().with_replacement(true),
        limited.with_weights(Role::Weights),
        timed.clone().with_latest(true),
        timed,
        Neighbors::all(2).with_time_bound(TimeBound::UpTo),
    ];
    [None].into_iter().chain(sampled.map(Some)).collect()
}

#[derive(Module, Debug)]
pub struct Model {
    inputs: Named<InputEncoder>,
    layers: Vec<Hetero<AnyLayer>>,
    output: Linear,
}

impl Model {
    pub fn new(graph: &GraphData, device: &Device) -> Self {
        let relation = |relation: burn_gnn::data::Relation| {
            let layer: AnyLayer = match relation.source() == relation.target() {
                true => GcnConfig::new(WIDTH, WIDTH).init(device).into(),
                false => SageConfig::new(WIDTH, WIDTH).init(device).into(),
            };
            (relation, layer)
        };
        let layer = |_| HeteroConfig::new().init(graph.relations().into_iter().map(relation));
        Self {
            inputs: InputEncoderConfig::init_by_type(graph, WIDTH, device),
            layers: (0..2).map(layer).collect(),
            output: LinearConfig::new(WIDTH, 1).init(device),
        }
    }
}

impl GraphModel for Model {
    type Output = Tensor<2>;

    fn forward_batch(&self, batch: &Batch) -> Tensor<2> {
        let layers = self.layers.iter();
        let x = layers.fold(self.inputs.forward(batch), |x, layer| layer.forward(x, &batch.hetero()));
        self.output.forward(x["user"].clone())
    }
}

/// A regression on the users' scores, whose weights are as they started.
pub fn task(tables: &Tables, neighbors: Option<Neighbors>, device: &Device) -> (NodeTask, Model) {
    let columns = ["age".into(), Input::heavy_tailed("spent"), "town".into(), Input::date(Role::Times)];
    let graph = tables.graph(0, true).map_nodes("user", |users| users.with_inputs(columns)).unwrap();
    let dataset = NodeDataset::from_field(graph.add_reverse_relations().unwrap(), "score", LabelKind::Values);
    let dataset = dataset.unwrap().with_random_split(0.2, 0.2, 0).unwrap();
    let model = Model::new(dataset.graph(), device);
    (neighbors.into_iter().fold(NodeTask::new(dataset, device), NodeTask::with_neighbors), model)
}

pub fn predictor(tables: &Tables, neighbors: Option<Neighbors>) -> Predictor<Model> {
    let (task, model) = task(tables, neighbors, &Device::flex());
    task.predictor(&model).unwrap()
}

pub fn load(path: &Path, device: &Device) -> Predictor<Model> {
    let file = ModelFile::read(path).unwrap();
    let model = Model::new(&file.preprocessing().unwrap().outline().unwrap(), device);
    file.load(model, device).unwrap()
}
