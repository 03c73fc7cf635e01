//! Labels at points in time, as nodes of a database's graph.

use burn_gnn_graph::{Nodes, Topology};

use super::Database;
use crate::{
    DataError, EdgeSet, Field, GraphData, Labels, NodeDataset, NodeSet, Role, Scores, Split, TimeSplit, error::ensure,
};

/// The fraction of the labels for validation, and again for testing, if the file has no split.
const HELD_OUT: f64 = 0.15;

/// Rows of `(entity, time, label)`, joined to the graph of a [`Database`]. Rows to predict have no labels.
///
/// Each row is a node of the type [`NODE_TYPE`](Self::NODE_TYPE), with the row's time and one edge from its entity. No
/// edge leaves it, so a model never sees another label. Under the database's [sampling](Database::neighbors), each row
/// sees only what came before its own time.
#[derive(Debug, Clone)]
pub struct LabelRows {
    graph: GraphData,
    /// The name and the values of each column that identifies a row in a file of predictions.
    keys: Vec<(String, Vec<String>)>,
    pub(super) labels: Option<Labels>,
    pub(super) splits: Option<Vec<Option<Split>>>,
}

impl LabelRows {
    /// The name of the rows' node type.
    pub const NODE_TYPE: &str = "label row";

    pub(super) fn new(database: &Database, table: usize, entities: &[u32], times: Vec<f64>) -> Result<Self, DataError> {
        let (mut graph, of_table) = (database.graph.clone(), &database.graph.nodes[table]);
        let nodes = Nodes::Bipartite { sources: of_table.count(), targets: entities.len() };
        let topology = Topology::from_edges(nodes, entities.iter().copied().zip(0..))?;
        graph
            .nodes
            .push(NodeSet::new(Self::NODE_TYPE, entities.len()).with_field(Role::Times, Field::numbers(times))?);
        graph.edges.push(EdgeSet::new((of_table.name(), "has", Self::NODE_TYPE), topology));
        graph.reverses.push(None);
        let name = database.table_schema(table).key.clone().unwrap_or("id".into());
        Ok(Self {
            graph: GraphData { reverses: graph.reverses, ..GraphData::from_sets(graph.nodes, graph.edges)? },
            keys: vec![(name, entities.iter().map(|&row| of_table.id(row as usize).into()).collect())],
            labels: None,
            splits: None,
        })
    }

    pub(super) fn add_key(&mut self, name: &str, values: Vec<String>) {
        self.keys.push((name.into(), values));
    }

    /// The database's graph together with these rows. Give it to a predictor to predict them.
    pub fn graph(&self) -> &GraphData {
        &self.graph
    }

    /// The name of the table that the entities are rows of.
    pub fn table(&self) -> &str {
        self.to_rows().relation.source()
    }

    /// For each row, the index of its entity in that table.
    pub fn entities(&self) -> &[u32] {
        self.to_rows().topology.ends(burn_gnn_graph::End::Source).as_slice()
    }

    /// The time of each row.
    pub fn times(&self) -> &[f64] {
        let rows = self.graph.nodes.last().and_then(|rows| rows.fields.times());
        rows.expect("the rows are the last node set")
    }

    /// Builds the data set to train on.
    ///
    /// If the file has no split, the latest 15% of the labels are for testing and the 15% before them for validation.
    /// If all labels have the same time, the split is random. The encodings of the tables' columns are fitted on the
    /// rows that are not later than the last training label.
    pub fn dataset(&self) -> Result<NodeDataset, DataError> {
        let labels = self.labels.clone().ok_or_else(|| DataError::Invalid("the rows have no labels".into()))?;
        let splits = self.rows_of_splits(&labels)?;
        let mut graph = self.graph.clone();
        let of_training = splits[Split::Train as usize].iter().map(|&row| self.times()[row as usize]);
        if let Some(last) = of_training.reduce(f64::max) {
            graph.fit_inputs_before(last.next_up())?;
            graph.fix_inputs();
        }
        let dataset = NodeDataset::of_type(graph, Self::NODE_TYPE, labels)?;
        Split::ALL
            .into_iter()
            .zip(splits)
            .try_fold(dataset, |dataset, (split, rows)| dataset.with_split(split, rows))
    }

    /// Takes a predictor's scores for all of these rows, and identifies each by its entity's key and its time, as they
    /// were written in the files.
    pub fn identify(&self, scores: Scores) -> Result<Scores, DataError> {
        let count = self.times().len();
        let is_in_order = scores.len() == count && (0..count).all(|row| scores.key(row) == [row.to_string()]);
        ensure!(is_in_order, DataError::Invalid, "the scores are not those of `all_nodes` on the graph of these rows");
        let keys = (0..count).flat_map(|row| self.keys.iter().map(move |(_, values)| values[row].clone()));
        Ok(scores.with_keys(self.keys.iter().map(|(name, _)| name.clone()).collect(), keys.collect()))
    }

    fn to_rows(&self) -> &EdgeSet {
        self.graph.edges.last().expect("the edges to the rows are the last edge set")
    }

    fn rows_of_splits(&self, labels: &Labels) -> Result<[Vec<u32>; 3], DataError> {
        let labelled = Vec::from_iter((0..labels.rows()).filter(|&row| labels.is_known(row)));
        ensure!(!labelled.is_empty(), DataError::Invalid, "all the labels are missing");
        let times = Vec::from_iter(labelled.iter().map(|&row| self.times()[row]));
        let splits = match &self.splits {
            Some(stated) => stated.clone(),
            None if times.iter().all(|&time| time == times[0]) => {
                let dataset = NodeDataset::of_type(self.graph.clone(), Self::NODE_TYPE, labels.clone())?;
                let dataset = dataset.with_random_split(HELD_OUT, HELD_OUT, 0)?;
                return Ok(Split::ALL.map(|split| dataset.split(split).into()));
            }
            None => {
                let cuts = TimeSplit::shares(HELD_OUT, HELD_OUT).cuts(times)?;
                self.times().iter().map(|&time| Some(cuts.split_of(time))).collect()
            }
        };
        let rows_of = |split| {
            labelled
                .iter()
                .filter(|&&row| splits[row] == Some(split))
                .map(|&row| row as u32)
                .collect()
        };
        Ok(Split::ALL.map(rows_of))
    }
}
