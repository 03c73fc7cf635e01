use std::{ops::Range, sync::Arc};

use burn_gnn_graph::{Id, Topology};

use super::split::Splits;
use crate::{
    DataError, EdgeSet, Field, Fields, GraphData, Labels, NodeSet, Preprocessing, Role, Split, error::ensure,
    graph::inputs::Tally,
};

/// A data set for graph classification or regression: many small graphs, each with a label. It is cheap to clone.
#[derive(Debug, Clone)]
pub struct GraphDataset {
    joined: GraphData,
    members: Members,
    fields: Fields,
    labels: Labels,
    splits: Splits,
}

/// Each graph's topology, with the ranges of its nodes and edges in the disjoint union.
#[derive(Clone)]
struct Members(Arc<[(Topology, [Range<u32>; 2])]>);

impl GraphDataset {
    /// Creates a data set from graphs and a row of labels for each. The graphs must all have the same fields, and must
    /// not be heterogeneous.
    pub fn new(graphs: &[GraphData], labels: Labels) -> Result<Self, DataError> {
        graphs.iter().try_for_each(|graph| graph.require_one_set("a data set of graphs"))?;
        let Some(first) = graphs.first() else {
            return Err(DataError::Invalid("a data set needs a graph".into()));
        };
        let stack = |fields: fn(&GraphData) -> &Fields| {
            let (stacked, unlike) = Fields::stack(&graphs.iter().map(fields).collect::<Vec<_>>());
            match unlike.first() {
                Some(role) => Err(DataError::Invalid(format!(
                    "not all graphs have the field `{role}` with the same kind and width"
                ))),
                None => Ok(stacked),
            }
        };
        let nodes = NodeSet { fields: stack(|graph| &graph.nodes().fields)?, ..NodeSet::new(first.nodes().name(), 0) };
        let topology = Topology::batch(graphs.iter().map(|graph| &graph.edges().topology))?;
        let edges = EdgeSet {
            fields: stack(|graph| &graph.edges().fields)?,
            is_symmetrized: graphs.iter().all(|graph| graph.edges().is_symmetrized),
            ..EdgeSet::new(first.edges().relation(), topology)
        };
        Self::from_joined(first.with_sets(vec![nodes], vec![edges]), labels)
    }

    /// Creates a data set without labels, for prediction with a saved model.
    pub fn unlabelled(graphs: &[GraphData]) -> Result<Self, DataError> {
        Self::new(graphs, Labels::unknown(graphs.len()))
    }

    /// Creates a data set from a disjoint union, whose topology must come directly from `Topology::batch`.
    pub(crate) fn from_joined(joined: GraphData, labels: Labels) -> Result<Self, DataError> {
        let mut next = [0; 2];
        let place = |member: Topology| {
            let first = next;
            next = [first[0] + member.num_sources() as u32, first[1] + member.num_edges() as u32];
            (member, [first[0]..next[0], first[1]..next[1]])
        };
        let members = Members(joined.edges().topology.unbatch().into_iter().map(place).collect());
        let (rows, graphs) = (labels.rows(), members.0.len());
        ensure!(rows == graphs, DataError::Invalid, "there are {rows} labels for {graphs} graphs");
        Ok(Self { joined, members, fields: Fields::new(graphs), labels, splits: Splits::default() })
    }

    /// Sets a field with one row per graph.
    pub fn with_field(mut self, role: impl Into<Role>, field: Field) -> Result<Self, DataError> {
        self.fields.insert(role.into(), field)?;
        Ok(self)
    }

    /// Replaces the labels, for instance with ones of another kind.
    pub fn with_labels(self, labels: Labels) -> Result<Self, DataError> {
        ensure!(
            labels.rows() == self.num_graphs(),
            DataError::Invalid,
            "there are {} labels for {} graphs",
            labels.rows(),
            self.num_graphs()
        );
        Ok(Self { labels, ..self })
    }

    /// Sets the graphs of one split. Returns an error if a graph is listed twice or is already in another split.
    pub fn with_split(mut self, split: Split, graphs: impl IntoIterator<Item: Id>) -> Result<Self, DataError> {
        self.splits.set(split, graphs, self.labels.rows(), "graph")?;
        self.fitted()
    }

    /// Replaces the splits with a random split of the labelled graphs, stratified by class. `valid` and `test` are the
    /// fractions for validation and testing.
    pub fn with_random_split(self, valid: f64, test: f64, seed: u64) -> Result<Self, DataError> {
        let splits = Splits::random(&self.labels, self.numbers(), valid, test, seed)?;
        Self { splits, ..self }.fitted()
    }

    /// Replaces the splits with one fold of stratified cross-validation. The fold with the index `fold`, counted from
    /// 0, is the validation split, and the other folds are the training split.
    pub fn with_fold(self, fold: usize, folds: usize, seed: u64) -> Result<Self, DataError> {
        let splits = Splits::fold(&self.labels, self.numbers(), fold, folds, seed)?;
        Self { splits, ..self }.fitted()
    }

    /// Encodes new graphs with a saved model's preprocessing, and also returns warnings. See
    /// [`NodeDataset::with_preprocessing`](crate::NodeDataset::with_preprocessing).
    pub fn with_preprocessing(self, preprocessing: &Preprocessing) -> Result<(Self, Vec<String>), DataError> {
        let mut tally = Tally::default();
        let graphs = self.prepared(preprocessing, &mut tally)?;
        let labels = preprocessing.relabel(&self.labels, &mut tally)?;
        let dataset = Self {
            splits: (self.splits).renumbered(|graph| labels.is_known(graph as usize).then_some(graph)),
            fields: self.fields,
            ..Self::new(&graphs, labels)?
        };
        Ok((dataset, tally.into_warnings()))
    }

    /// Encodes the graphs with a saved model's preprocessing, dropping the labels and splits. Also returns warnings.
    #[doc(hidden)]
    pub fn for_prediction(&self, preprocessing: &Preprocessing) -> Result<(Self, Vec<String>), DataError> {
        let mut tally = Tally::default();
        let dataset =
            Self { fields: self.fields.clone(), ..Self::unlabelled(&self.prepared(preprocessing, &mut tally)?)? };
        Ok((dataset, tally.into_warnings()))
    }

    fn prepared(&self, preprocessing: &Preprocessing, tally: &mut Tally) -> Result<Vec<GraphData>, DataError> {
        let members = (0..self.num_graphs()).filter_map(|graph| self.graph(graph));
        members.map(|graph| Ok(preprocessing.prepare(&graph, tally)?.graph)).collect()
    }

    fn numbers(&self) -> Vec<u32> {
        (0..self.num_graphs() as u32).collect()
    }

    /// Fits the inputs on the nodes and edges of the training graphs.
    fn fitted(mut self) -> Result<Self, DataError> {
        let training = self.splits.get(Split::Train);
        if !training.is_empty() {
            self.joined.fit_inputs(|_, set| {
                let rows = |&graph: &u32| self.members.0[graph as usize].1[set].clone();
                Some(training.iter().flat_map(rows).collect())
            })?;
        }
        Ok(self)
    }

    /// The number of graphs.
    pub fn num_graphs(&self) -> usize {
        self.members.0.len()
    }

    /// The graph with this index, or `None` if the index is out of range.
    pub fn graph(&self, graph: usize) -> Option<GraphData> {
        let (topology, [nodes, edges]) = self.members.0.get(graph)?.clone();
        let nodes = NodeSet {
            fields: self.joined.nodes().fields.rearrange(&Vec::from_iter(nodes)),
            ..NodeSet::new(self.joined.nodes().name(), 0)
        };
        let edges = self.joined.edges().rearrange(topology, &Vec::from_iter(edges));
        Some(self.joined.with_sets(vec![nodes], vec![edges]))
    }

    /// The disjoint union of all graphs, with their nodes and edges concatenated in order. The node and edge ids of a
    /// mini-batch are indices into this graph.
    pub fn joined(&self) -> &GraphData {
        &self.joined
    }

    /// The fields that have one row per graph.
    pub fn fields(&self) -> &Fields {
        &self.fields
    }

    /// The number of [input features](Fields::input_width) of each node.
    pub fn input_width(&self) -> usize {
        self.joined.nodes().fields.input_width()
    }

    /// The labels, with one row for each graph.
    pub fn labels(&self) -> &Labels {
        &self.labels
    }

    /// The indices of the graphs in one split.
    pub fn split(&self, split: Split) -> &[u32] {
        self.splits.get(split)
    }

    pub(crate) fn member(&self, graph: u32) -> &(Topology, [Range<u32>; 2]) {
        &self.members.0[graph as usize]
    }

    pub(crate) fn part(&self, topology: Topology, nodes: &[u32], edges: &[u32]) -> GraphData {
        self.joined
            .with_sets(vec![self.joined.nodes().select(nodes)], vec![self.joined.edges().derive(topology, edges)])
    }
}

impl std::fmt::Debug for Members {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.0.len().fmt(f)
    }
}
