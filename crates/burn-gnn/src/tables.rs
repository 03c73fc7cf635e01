//! A ready-made model for the tables of a relational [`Database`](crate::data::Database).

use std::collections::BTreeSet;

use burn::{
    nn::{Initializer, Linear},
    prelude::*,
};

use crate::{
    batch::{Batch, GraphModel, InputEncoder, InputEncoderConfig, Rows},
    data::{GraphData, LabelRows, NodeSet, Role},
    graph::{ByType, Graph, HeteroGraph, Relation, upload},
    memory,
    nn::{Epilogue, EpilogueConfig, FeedForward, Mlp, MlpConfig, Named, kit::Init},
    ops::{Activation, Reduce, aggregate, concat_columns, plus, take_rows},
};

/// The settings of a [`TableModel`].
#[derive(Config, Debug)]
#[non_exhaustive]
pub struct TableModelConfig {
    /// The number of outputs for each label row, which is the labels' `num_outputs`.
    pub d_output: usize,
    /// The number of hidden features.
    #[config(default = 64)]
    pub d_hidden: usize,
    /// The number of message passing layers, which is the number of foreign keys that the model follows from an entity.
    #[config(default = 2)]
    pub layers: usize,
    /// The dropout probability of the hidden features during training.
    #[config(default = 0.2)]
    pub dropout: f64,
}

impl TableModelConfig {
    /// Creates a model for the graph of a data set from [`LabelRows::dataset`], or for a saved model's
    /// [`outline`](crate::data::Preprocessing::outline) of it.
    ///
    /// # Panics
    ///
    /// If the graph has no label rows.
    #[track_caller]
    pub fn init(&self, graph: &GraphData, device: &Device) -> TableModel {
        assert!(
            graph.node_type(LabelRows::NODE_TYPE).is_ok(),
            "TableModel: the graph has no label rows; use the graph of `LabelRows::dataset`"
        );
        let (width, initializer) = (self.d_hidden, Init::KAIMING);
        let init = Init::new(&initializer, device);
        // Only two age features are not zero, so weights that are scaled for all of them would make ages slow to learn.
        let like_embeddings = Init::new(&Initializer::Normal { mean: 0.0, std: 0.5 }, device);
        let tables = || graph.node_sets().iter().filter(|set| set.name() != LabelRows::NODE_TYPE);
        let has_times = |set: &NodeSet| set.fields().get(Role::Times).is_some();
        let encoder = |set: &NodeSet| RowEncoder {
            columns: InputEncoderConfig::for_nodes(set, width).init(device),
            age: has_times(set).then(|| like_embeddings.linear([Rows::AGE_FEATURES, width], false)),
        };
        let of_relation = |(at, relation): (usize, Relation)| {
            let is_one_to_many = graph.reverse_of(at).is_some_and(|foreign_key| foreign_key < at);
            let has_order = is_one_to_many && has_times(&graph.node_sets()[graph.relation_ends(at)[0]]);
            let neighbors = Summary {
                mean: init.linear([width + 1, width], false),
                recent: has_order.then(|| init.linear([width; 2], false)),
            };
            (relation.target() != LabelRows::NODE_TYPE).then(|| (relation.to_string(), neighbors))
        };
        let layer = |_| TableLayer {
            own: tables().map(|set| (set.name(), init.linear([width; 2], true))).collect(),
            neighbors: graph.relations().into_iter().enumerate().filter_map(of_relation).collect(),
        };
        TableModel {
            encoders: tables().map(|set| (set.name(), encoder(set))).collect(),
            layers: (0..self.layers).map(layer).collect(),
            epilogue: EpilogueConfig::new().with_activation(Activation::Relu).with_dropout(self.dropout).init(),
            head: MlpConfig::new(vec![width, width, self.d_output]).init(device),
        }
    }
}

/// A heterogeneous GraphSAGE that predicts the labels of a relational database's entities, after Fey et al.,
/// [Relational Deep Learning](https://arxiv.org/abs/2312.04615).
///
/// ```text
/// x[i] = relu(encoder[table](columns[i]) + linear[table](age features[i]))
/// x[i] = relu(own[table](x[i]) + sum over relations r of linear[r](summary of x[j]))    in each layer
/// y[label row] = mlp(x[its entity])
/// ```
///
/// Here `j` are the rows that were sampled for `i` along `r`. Their summary is their mean, the logarithm of their count
/// and, if they have times, a mean in which each counts half as much as the next later one.
///
/// An [`InputEncoder`] encodes each table's numbers, categories and dates, and the [age](Rows::age_features) of a row
/// is counted from the time of the label. Train the model with the database's
/// [`neighbors`](crate::data::Database::neighbors), with one fan-out for each layer.
///
/// # Example
///
/// ```no_run
/// use burn::prelude::*;
/// use burn_gnn::{data::DatabaseReader, prelude::*, tables::TableModelConfig};
///
/// let (reader, device) = (DatabaseReader::new("shop"), Device::flex().autodiff());
/// let database = reader.read(&reader.detect_schema()?)?;
/// let dataset = database.read_labels("churn.csv")?.dataset()?;
/// let model = TableModelConfig::new(dataset.labels().num_outputs()).init(dataset.graph(), &device);
///
/// let task = NodeTask::new(dataset, &device).with_neighbors(database.neighbors([8, 4])).with_epochs(10);
/// let model = task.fit(model, FusedAdamConfig::new().init(), 0.01)?;
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Module, Debug)]
pub struct TableModel {
    encoders: Named<RowEncoder>,
    layers: Vec<TableLayer>,
    epilogue: Epilogue,
    head: Mlp,
}

#[derive(Module, Debug)]
struct RowEncoder {
    columns: InputEncoder,
    age: Option<Linear>,
}

/// Unlike a `Hetero` of `Sage` layers, this transforms a row's own features once and not for each relation, and skips
/// the relations without edges. Near the seeds, those are most of a database's relations.
#[derive(Module, Debug)]
struct TableLayer {
    own: Named<Linear>,
    neighbors: Named<Summary>,
}

/// What a row learns from its neighbours along one relation.
#[derive(Module, Debug)]
struct Summary {
    /// Takes their mean and their count. A mean alone cannot tell one order from ten, and the scale of a sum would
    /// depend on the fan-out.
    mean: Linear,
    /// Takes a mean in which the latest neighbours weigh most, if there can be several and they have times.
    recent: Option<Linear>,
}

impl GraphModel for TableModel {
    type Output = Tensor<2>;

    fn forward_batch(&self, batch: &Batch) -> Tensor<2> {
        let _phase = memory::layer("TableModel", self);
        let blocks = Vec::from_iter((0..self.layers.len()).map(|layer| batch.hetero_layer(layer)));
        let last = batch.hetero_layer(self.layers.len());
        let (of_entities, edges) = (last.relations())
            .find(|(relation, _)| relation.target() == LabelRows::NODE_TYPE)
            .expect("TableModel: the batch has no label rows");

        // The tables whose rows reach the entities: before the first layer, and after each layer.
        let mut needed = vec![BTreeSet::from([of_entities.source()])];
        for block in blocks.iter().rev() {
            let senders = needed[0]
                .iter()
                .flat_map(|table| incoming(block, table).map(|(relation, _)| relation.source()));
            needed.insert(0, senders.chain(needed[0].iter().copied()).collect());
        }

        let encode = |table: &str| self.epilogue.forward(self.encoders[table].forward(batch.nodes_of(table)));
        let mut x: ByType = needed[0].iter().map(|&table| (table, encode(table))).collect();
        for ((layer, block), tables) in self.layers.iter().zip(&blocks).zip(&needed[1..]) {
            x = tables
                .iter()
                .map(|&table| (table, self.epilogue.forward(layer.forward(&x, batch, block, table))))
                .collect();
        }
        self.head.forward(aggregate(x[of_entities.source()].clone(), edges, Reduce::Sum))
    }
}

impl RowEncoder {
    fn forward(&self, rows: &Rows) -> Tensor<2> {
        let of_age = self.age.iter().map(|linear| FeedForward::forward(linear, rows.age_features()));
        of_age.fold(self.columns.forward(rows), plus)
    }
}

impl TableLayer {
    fn forward(&self, x: &ByType, batch: &Batch, block: &HeteroGraph, table: &str) -> Tensor<2> {
        let targets = block.num_targets(table).expect("the model's tables are the graph's");
        let messages = incoming(block, table).map(|(relation, graph)| {
            self.neighbors[&*relation.to_string()].forward(
                &x[relation.source()],
                batch.nodes_of(relation.source()),
                graph,
            )
        });
        messages.fold(FeedForward::forward(&self.own[table], take_rows(x[table].clone(), 0..targets)), plus)
    }
}

/// The relations that have edges into a table.
fn incoming<'a>(block: &'a HeteroGraph, table: &str) -> impl Iterator<Item = (&'a Relation, &'a Graph)> {
    let all = block.relations().map(|(relation, edges)| (relation, edges.graph()));
    all.filter(move |(relation, graph)| relation.target() == table && graph.num_edges() > 0)
}

impl Summary {
    fn forward(&self, x: &Tensor<2>, sources: &Rows, graph: &Graph) -> Tensor<2> {
        let counts = graph.of_degrees(("log of degrees", 0), x.dtype(), f64::ln_1p);
        let mean = concat_columns(vec![aggregate(x.clone(), graph, Reduce::Mean), counts]);
        let recent = self.recent.iter().map(|linear| {
            let weights = recency_weights(graph, &sources.ages_on_host());
            let weights = upload::rows(weights.into(), [graph.num_edges(), 1], graph.device(), Some(x.dtype()));
            FeedForward::forward(linear, aggregate(x.clone(), graph.weighted(weights), Reduce::Sum))
        });
        recent.fold(FeedForward::forward(&self.mean, mean), plus)
    }
}

/// Edge weights that sum to one for each target, and halve with each of its sources that is younger.
fn recency_weights(graph: &Graph, ages: &[f64]) -> Vec<f32> {
    let edges = graph.topology().edges().enumerate();
    let mut edges = Vec::from_iter(edges.map(|(edge, (source, target))| (target, ages[source as usize], edge)));
    edges.sort_unstable_by(|a, b| a.0.cmp(&b.0).then(a.1.total_cmp(&b.1)));
    let mut weights = vec![0.0; edges.len()];
    for own in edges.chunk_by(|a, b| a.0 == b.0) {
        let halved = |age: f64| 0.5f32.powi(own.partition_point(|other| other.1 < age) as i32);
        let total: f32 = own.iter().map(|&(_, age, _)| halved(age)).sum();
        own.iter().for_each(|&(_, age, edge)| weights[edge] = halved(age) / total);
    }
    weights
}
