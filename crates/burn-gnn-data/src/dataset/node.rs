use burn_gnn_graph::Id;

use super::{Cuts, split::Splits};
use crate::{
    DataError, GraphData, LabelKind, Labels, NodeSet, Preprocessing, Split, TimeSplit, error::ensure,
    graph::inputs::Tally,
};

/// A data set for node classification or regression: one graph, with labels on the nodes of one type. It is cheap to
/// clone.
#[derive(Debug, Clone)]
pub struct NodeDataset {
    graph: GraphData,
    node_type: usize,
    labels: Labels,
    splits: Splits,
    /// Under a split by time, the cut-off times and the graphs for training and for validation.
    past: Option<(Cuts, [GraphData; 2])>,
}

impl NodeDataset {
    /// Creates a data set from a graph with one node type, and a row of labels for each node. The splits are empty
    /// until you set them.
    pub fn new(graph: GraphData, labels: Labels) -> Result<Self, DataError> {
        let name = graph.nodes[graph.only_node_type()?].name.clone();
        Self::of_type(graph, &name, labels)
    }

    /// Creates a data set with a row of labels for each node of the type `node_type`. The splits are empty until you
    /// set them.
    pub fn of_type(graph: GraphData, node_type: &str, labels: Labels) -> Result<Self, DataError> {
        let node_type = graph.node_type(node_type)?;
        let (rows, nodes) = (labels.rows(), graph.nodes[node_type].count());
        ensure!(rows == nodes, DataError::Invalid, "there are {rows} labels for {nodes} nodes");
        Ok(Self { graph, node_type, labels, splits: Splits::default(), past: None })
    }

    /// Creates a data set whose labels come from a named node field, and removes that field from the graph. Exactly one
    /// node type must have the field.
    pub fn from_field(mut graph: GraphData, name: &str, kind: LabelKind) -> Result<Self, DataError> {
        let holders: Vec<usize> =
            (0..graph.nodes.len()).filter(|&at| graph.nodes[at].fields.get(name).is_some()).collect();
        ensure!(
            holders.len() < 2,
            DataError::Invalid,
            "several node types have the field `{name}`; use `NodeDataset::of_type`"
        );
        let set = &mut graph.nodes[holders.first().copied().unwrap_or(0)];
        let labels = Labels::from_field(set.fields.require(name)?, kind)?;
        set.fields.remove(name.into());
        let node_type = set.name.clone();
        Self::of_type(graph, &node_type, labels)
    }

    /// Sets the nodes of one split.
    ///
    /// Returns an error if a node has no label, is listed twice or is already in another split, or if the data set is
    /// split by time.
    pub fn with_split(mut self, split: Split, nodes: impl IntoIterator<Item: Id>) -> Result<Self, DataError> {
        ensure!(
            self.past.is_none(),
            DataError::Invalid,
            "the data set is split by time, so its {split} nodes cannot be set by hand"
        );
        self.splits.set(split, nodes, self.labels.rows(), "node")?;
        match self.split(split).iter().find(|&&node| !self.labels.is_known(node as usize)) {
            Some(&node) => {
                Err(DataError::Invalid(format!("{split} node {} has no label", self.nodes().id(node as usize))))
            }
            None => self.fitted(None),
        }
    }

    /// Like `with_split`, but skips unlabelled nodes, which a mask may include.
    pub(crate) fn with_labelled_among(
        self,
        split: Split,
        nodes: impl Iterator<Item = usize>,
    ) -> Result<Self, DataError> {
        let labelled = Vec::from_iter(nodes.filter(|&node| self.labels.is_known(node)));
        self.with_split(split, labelled)
    }

    /// Replaces the splits with a random split of the labelled nodes, stratified by class.
    ///
    /// `valid` and `test` are the fractions for validation and testing. The split depends on the node ids, and not on
    /// the order of a file's rows.
    pub fn with_random_split(self, valid: f64, test: f64, seed: u64) -> Result<Self, DataError> {
        let order = self.nodes().in_order_of_ids();
        let splits = Splits::random(&self.labels, order, valid, test, seed)?;
        Self { splits, ..self }.fitted(None)
    }

    /// Replaces the splits with one fold of stratified cross-validation. The fold with the index `fold`, counted from
    /// 0, is the validation split, and the other folds are the training split.
    pub fn with_fold(self, fold: usize, folds: usize, seed: u64) -> Result<Self, DataError> {
        let order = self.nodes().in_order_of_ids();
        let splits = Splits::fold(&self.labels, order, fold, folds, seed)?;
        Self { splits, ..self }.fitted(None)
    }

    /// Replaces the splits with a temporal split of the labelled nodes, by their [`Role::Times`](crate::Role::Times).
    ///
    /// Training and validation each pass messages on [the graph as it was](Self::graph_of) at the end of their period.
    pub fn with_time_split(self, split: TimeSplit) -> Result<Self, DataError> {
        let Some(times) = self.nodes().fields.times() else {
            return Err(DataError::Invalid(format!(
                "a split by time needs `Role::Times` on the `{}` nodes",
                self.nodes().name
            )));
        };
        let labelled = (0..times.len()).filter(|&node| self.labels.is_known(node));
        let cuts = split.cuts(labelled.clone().map(|node| times[node]).collect())?;
        let mut rows = [const { Vec::new() }; 3];
        labelled.for_each(|node| rows[cuts.split_of(times[node]) as usize].push(node as u32));
        Self { splits: Splits::sorted(rows), ..self }.fitted(Some(cuts))
    }

    /// Turns the class labels into a binary label that says whether a node has this class. See
    /// [`Labels::with_positive_class`].
    pub fn with_positive_class(self, class: &str) -> Result<Self, DataError> {
        Ok(Self { labels: self.labels.with_positive_class(class)?, ..self })
    }

    /// Transforms the graph, for example with [`GraphData::symmetrize`]. The labels and splits are kept, so `change`
    /// must keep the labelled nodes.
    pub fn map_graph(self, change: impl FnOnce(GraphData) -> Result<GraphData, DataError>) -> Result<Self, DataError> {
        let (name, cuts) = (self.nodes().name.clone(), self.cuts());
        Self { splits: self.splits, ..Self::of_type(change(self.graph)?, &name, self.labels)? }.fitted(cuts)
    }

    /// Encodes new data with a saved model's preprocessing, so that you can evaluate or fine-tune that model on it.
    ///
    /// Also returns warnings that count what the model did not see in training, such as unknown categories. Nodes of a
    /// class that the model does not know are removed from the splits.
    pub fn with_preprocessing(self, preprocessing: &Preprocessing) -> Result<(Self, Vec<String>), DataError> {
        let mut tally = Tally::default();
        let prepared = preprocessing.prepare(&self.graph, &mut tally)?;
        let node_type = prepared.node_type(self.nodes().name())?;
        let labels = preprocessing.relabel(&self.labels, &mut tally)?;
        let (number, width) = (|node| prepared.number(node_type, node), labels.width());
        let mut values = vec![f32::NAN; prepared.graph.nodes[node_type].count() * width];
        for (node, row) in (0..).zip(labels.as_floats().chunks_exact(width)) {
            values[number(node) as usize * width..][..width].copy_from_slice(row);
        }
        let dataset = Self {
            node_type,
            splits: (self.splits).renumbered(|node| labels.is_known(node as usize).then(|| number(node))),
            labels: labels.with_rows(values),
            graph: prepared.graph,
            past: None,
        };
        Ok((dataset.fitted(self.cuts())?, tally.into_warnings()))
    }

    /// Fits the inputs on the training rows. Under a split by time, also builds the graphs for training and validation.
    fn fitted(mut self, cuts: Option<Cuts>) -> Result<Self, DataError> {
        let (training, labelled) = (self.splits.get(Split::Train), self.node_type);
        self.past = None;
        if let Some(cuts) = cuts {
            self.graph = self.graph.with_mirrors_found();
            self.graph.fit_inputs_before(cuts.0[0])?;
            let [train, valid] = cuts.0.map(|cut| self.graph.edges_before(cut));
            self.past = Some((cuts, [train?, valid?]));
        } else if !training.is_empty() {
            let held_out = [Split::Valid, Split::Test].map(|split| self.splits.get(split));
            (self.graph).fit_inputs_on_nodes(labelled, training, &held_out)?;
        }
        Ok(self)
    }

    pub(crate) fn cuts(&self) -> Option<Cuts> {
        Some(self.past.as_ref()?.0)
    }

    /// Normalises each node's numeric features so that their absolute values sum to one. Rows of zeros are unchanged.
    #[must_use]
    pub fn normalize_rows(mut self) -> Self {
        for set in &mut self.graph.nodes {
            let mut inputs = set.fields.inputs();
            let numeric = inputs.numeric().count();
            if numeric == 0 {
                continue;
            }
            inputs.normalized.push(numeric);
            (set.fields.set_inputs(inputs)).expect("scaled features keep their shape and stay finite");
            set.fields.drop_unscaled_features();
        }
        for graph in self.past.iter_mut().flat_map(|(_, graphs)| graphs) {
            graph.nodes.clone_from(&self.graph.nodes);
        }
        self
    }

    /// The whole graph.
    pub fn graph(&self) -> &GraphData {
        &self.graph
    }

    /// The graph that is used for message passing in one split. This is the whole graph, except that under a split by
    /// time it has only the edges up to the end of that split.
    pub fn graph_of(&self, split: Split) -> &GraphData {
        let past = self.past.as_ref().and_then(|(_, graphs)| graphs.get(split as usize));
        past.unwrap_or(&self.graph)
    }

    /// Whether the data set was [split by time](Self::with_time_split).
    pub fn is_split_by_time(&self) -> bool {
        self.past.is_some()
    }

    /// The node set that has the labels.
    pub fn nodes(&self) -> &NodeSet {
        &self.graph.nodes[self.node_type]
    }

    /// The number of [input features](crate::Fields::input_width) of the labelled node type.
    pub fn input_width(&self) -> usize {
        self.nodes().fields.input_width()
    }

    /// The labels, with one row for each node of the labelled type.
    pub fn labels(&self) -> &Labels {
        &self.labels
    }

    /// The indices of the nodes in one split.
    pub fn split(&self, split: Split) -> &[u32] {
        self.splits.get(split)
    }
}
