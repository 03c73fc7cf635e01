//! The preprocessing that was fitted on a model's training data, and its application to new data.

mod fields;
mod labels;
mod prepare;

use burn_gnn_graph::Topology;
use fields::FieldsSchema;
use labels::LabelSchema;
pub(crate) use prepare::{Prepared, owner_of_edges};
use serde::{Deserialize, Serialize};

use crate::{
    DataError, EdgeSet, Field, GraphData, Labels, Names, NodeSet, Relation, Role,
    graph::{NodeIds, REVERSE_PREFIX, inputs::Tally, nodes_between},
};

/// The preprocessing that was fitted on a model's training data, which new data must go through too.
///
/// It holds each input's scaling or categories, the names of the classes and relations, the node ids of the embedding
/// rows, and whether reverse edges were added. Everything is matched by name, so the order of rows and columns does not
/// matter. A task's `predictor` method creates it, and it is saved with the model.
// These fields are part of a saved model's format.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Preprocessing {
    pub(crate) nodes: Vec<NodeSchema>,
    pub(crate) edges: Vec<EdgeSchema>,
    /// The names of the relations, if the graph is typed.
    pub(crate) relations: Option<Names>,
    /// For each relation, its reverse. Empty if none has one.
    pub(crate) reverses: Vec<Option<u32>>,
    labels: Option<LabelSchema>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct NodeSchema {
    pub name: String,
    pub fields: FieldsSchema,
    /// The node ids and their count, if the model has an embedding for each node.
    pub ids: Option<(NodeIds, usize)>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct EdgeSchema {
    pub relation: Relation,
    pub fields: FieldsSchema,
    pub is_symmetrized: bool,
}

impl Preprocessing {
    /// Records the preprocessing of a training graph. `embeds` says for each node set whether the model looks up its
    /// nodes by index, and `needs_times` says whether its sampling has a time bound.
    #[doc(hidden)]
    pub fn of(graph: &GraphData, labels: Option<&Labels>, embeds: impl Fn(usize) -> bool, needs_times: bool) -> Self {
        let of_nodes = |(at, set): (usize, &NodeSet)| NodeSchema {
            name: set.name.clone(),
            fields: FieldsSchema::of(&set.fields, false, needs_times),
            ids: (embeds(at) || set.trained.is_some()).then(|| set.trained_ids()),
        };
        let of_edges = |set: &EdgeSet| EdgeSchema {
            relation: set.relation.clone(),
            fields: FieldsSchema::of(&set.fields, true, needs_times),
            is_symmetrized: set.is_symmetrized,
        };
        let names = || Names::new(graph.relations().iter().map(Relation::name));
        Self {
            nodes: graph.nodes.iter().enumerate().map(of_nodes).collect(),
            edges: graph.edges.iter().map(of_edges).collect(),
            relations: (graph.is_typed()).then(|| names().expect("relations are distinct")),
            reverses: graph.reverses.clone(),
            labels: labels.map(LabelSchema::of),
        }
    }

    /// A graph without edges that has the node types, relations and feature dimensions of the training graph.
    ///
    /// To rebuild a model before loading its weights, pass this graph to the code that built the model. The graph has
    /// only the nodes that the model has embeddings for.
    pub fn outline(&self) -> Result<GraphData, DataError> {
        let mut nodes = Vec::new();
        for NodeSchema { name, fields, ids } in &self.nodes {
            let (ids, count) = ids.clone().unwrap_or((NodeIds::From(0), 0));
            nodes.push(NodeSet { ids, fields: fields.blank(count)?, ..NodeSet::new(name, count) });
        }
        let bare = GraphData::from_sets(nodes, [])?;
        let edges = self.edges.iter().map(|schema| self.no_edges(schema, &bare));
        let edges = edges.collect::<Result<Vec<_>, _>>()?;
        Ok(GraphData { reverses: self.reverses.clone(), ..GraphData::from_sets(bare.nodes, edges)? })
    }

    /// Empty labels with the kind and the names of the training labels, or `None` if training had no labels.
    pub fn labels(&self) -> Option<Labels> {
        self.labels.as_ref().map(|labels| labels.empty.clone())
    }

    /// The names of the columns that a node type needs, each with whether it is categorical.
    ///
    /// If a file's categories could be mistaken for numbers, pass the categorical columns to
    /// [`with_categories`](crate::NodeFile::with_categories).
    pub fn columns(&self, node_type: &str) -> impl Iterator<Item = (&str, bool)> {
        let own = self.nodes.iter().filter(move |set| set.name == node_type);
        own.flat_map(|set| set.fields.named_columns())
    }

    pub(crate) fn relabel(&self, labels: &Labels, tally: &mut Tally) -> Result<Labels, DataError> {
        match &self.labels {
            Some(trained) => trained.apply(labels, tally),
            None => Err(DataError::Invalid("the model was trained without labels".into())),
        }
    }

    pub(crate) fn is_heterogeneous(&self) -> bool {
        self.nodes.len() != 1 || self.edges.len() != 1
    }

    /// The relation that `add_reverse_relations` made from this one.
    pub(crate) fn added_reverse(&self, relation: usize) -> Option<usize> {
        let reverse = (*self.reverses.get(relation)?)? as usize;
        let name = |at: usize| match &self.relations {
            Some(names) => names.get(at),
            None => Some(self.edges.get(at)?.relation.name()),
        };
        (name(reverse)?.strip_prefix(REVERSE_PREFIX) == name(relation)).then_some(reverse)
    }

    fn no_edges(&self, schema: &EdgeSchema, graph: &GraphData) -> Result<EdgeSet, DataError> {
        let relation = &schema.relation;
        let ends = [graph.node_type(relation.source())?, graph.node_type(relation.target())?];
        let nodes = nodes_between(ends, |set| graph.nodes[set].count());
        let mut set = EdgeSet {
            fields: schema.fields.blank(0)?,
            is_symmetrized: schema.is_symmetrized,
            ..EdgeSet::new(relation, Topology::from_edges::<u32>(nodes, [])?)
        };
        if let Some(names) = self.relations.clone() {
            set = set.with_field(Role::Relations, Field::named_codes(names, Vec::new())?)?;
        }
        Ok(set)
    }
}

impl NodeSet {
    /// The ids of the nodes that a model learns embeddings for, and their count.
    fn trained_ids(&self) -> (NodeIds, usize) {
        let count = self.trained.unwrap_or(self.count());
        let ids = match &self.ids {
            NodeIds::Named(ids) if count < ids.len() => {
                NodeIds::Named(Names::new(ids.iter().take(count)).expect("ids are distinct"))
            }
            all => all.clone(),
        };
        (ids, count)
    }
}
