//! A ready-made model for the tables of a relational [`Database`](crate::data::Database).

use burn::{nn::Linear, prelude::*};

use crate::{
    batch::{Batch, GraphModel, InputEncoder, InputEncoderConfig, Rows},
    data::{GraphData, LabelRows, NodeSet, Role},
    graph::{ByType, Graph, HeteroGraph},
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
        let tables = || graph.node_sets().iter().filter(|set| set.name() != LabelRows::NODE_TYPE);
        let encoder = |set: &NodeSet| RowEncoder {
            columns: InputEncoderConfig::for_nodes(set, width).init(device),
            age: set.fields().get(Role::Times).map(|_| init.linear([Rows::AGE_FEATURES, width], false)),
        };
        let layer = |_| {
            let keys = graph.relations().into_iter().filter(|relation| relation.target() != LabelRows::NODE_TYPE);
            TableLayer {
                own: tables().map(|set| (set.name(), init.linear([width; 2], true))).collect(),
                neighbors: keys
                    .map(|relation| (relation.to_string(), init.linear([width + 1, width], false)))
                    .collect(),
            }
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
/// x[i] = relu(own[table](x[i]) + sum over relations r of linear[r](mean of x[j], ln(1 + count of j)))    in each layer
/// y[label row] = mlp(x[its entity])
/// ```
///
/// Here `j` are the rows that were sampled for `i` along `r`. An [`InputEncoder`] encodes each table's numbers,
/// categories and dates, and the [age](Rows::age_features) of a row is counted from the time of the label. Train the
/// model with the database's [`neighbors`](crate::data::Database::neighbors), with one fan-out for each layer.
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
/// let task = NodeTask::new(dataset, &device).with_neighbors(database.neighbors([16, 16])).with_epochs(10);
/// let model = task.fit(model, FusedAdamConfig::new().init(), 0.003)?;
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
    neighbors: Named<Linear>,
}

impl GraphModel for TableModel {
    type Output = Tensor<2>;

    fn forward_batch(&self, batch: &Batch) -> Tensor<2> {
        let _phase = memory::layer("TableModel", self);
        let activate = |_: &str, x| self.epilogue.forward(x);
        let encoded = self
            .encoders
            .iter()
            .map(|(table, encoder)| (table, encoder.forward(batch.nodes_of(table))));
        let mut x = ByType::from_iter(encoded).map(activate);
        for (number, layer) in self.layers.iter().enumerate() {
            x = layer.forward(&x, &batch.hetero_layer(number)).map(activate);
        }
        let last = batch.hetero_layer(self.layers.len());
        let mut to_labels = last.relations().filter(|(relation, _)| relation.target() == LabelRows::NODE_TYPE);
        let (relation, edges) = to_labels.next().expect("TableModel: the batch has no label rows");
        self.head.forward(aggregate(x[relation.source()].clone(), edges, Reduce::Sum))
    }
}

impl RowEncoder {
    fn forward(&self, rows: &Rows) -> Tensor<2> {
        let of_age = self.age.iter().map(|linear| FeedForward::forward(linear, rows.age_features()));
        of_age.fold(self.columns.forward(rows), plus)
    }
}

impl TableLayer {
    fn forward(&self, x: &ByType, graph: &HeteroGraph) -> ByType {
        let update = |table: &str, own: &Linear| {
            let targets = graph.num_targets(table).expect("the model's tables are the graph's");
            let incoming = graph
                .relations()
                .filter(|(relation, edges)| relation.target() == table && edges.graph().num_edges() > 0);
            let messages = incoming.map(|(relation, edges)| {
                let summary = mean_and_count(x[relation.source()].clone(), edges.graph());
                FeedForward::forward(&self.neighbors[&*relation.to_string()], summary)
            });
            messages.fold(FeedForward::forward(own, take_rows(x[table].clone(), 0..targets)), plus)
        };
        self.own.iter().map(|(table, own)| (table, update(table, own))).collect()
    }
}

/// A mean alone cannot tell one order from ten, and a sum's scale would depend on the fan-out.
fn mean_and_count(x: Tensor<2>, graph: &Graph) -> Tensor<2> {
    let counts = graph.of_degrees(("log of degrees", 0), x.dtype(), f64::ln_1p);
    concat_columns(vec![aggregate(x, graph, Reduce::Mean), counts])
}
