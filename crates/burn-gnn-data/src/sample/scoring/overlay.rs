//! New nodes and edges, preprocessed for a saved model and joined by id to the nodes of a loaded graph.

use indexmap::IndexMap;

use super::{NewRows, Row, ScoringGraph, new_rows::NewEdge};
use crate::{
    DataError, Field, Fields, Role,
    error::{ensure, quoted},
    graph::inputs::Tally,
    hash::hash_of_text,
    preprocess::owner_of_edges,
    sample::{Neighbors, priority::add_priorities},
};

/// A node of the loaded graph, or one of the overlay's.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub(super) enum Node {
    Old(u32),
    New(usize),
}

pub(super) struct Overlay<'a> {
    base: &'a ScoringGraph,
    /// For each node set, the new nodes' rows by id.
    pub nodes: Vec<IndexMap<String, Fields>>,
    /// For each edge set, the new edges' sources, targets and rows.
    pub edges: Vec<Vec<([Node; 2], Fields)>>,
    pub tally: Tally,
}

impl<'a> Overlay<'a> {
    pub fn new(base: &'a ScoringGraph, rows: &NewRows) -> Result<Self, DataError> {
        let graph = base.graph();
        let mut overlay = Self {
            base,
            nodes: vec![IndexMap::new(); graph.nodes.len()],
            edges: vec![Vec::new(); graph.edges.len()],
            tally: Tally::default(),
        };
        for node in &rows.nodes {
            let set = graph.node_type(&node.node_type)?;
            ensure!(
                overlay.find(set, &node.id).is_none(),
                DataError::Invalid,
                "there is a `{}` node with the id {} already",
                node.node_type,
                quoted(&node.id)
            );
            overlay.add_node(set, &node.id, &node.row)?;
        }
        rows.edges.iter().try_for_each(|edge| overlay.add_edge(edge))?;
        Ok(overlay)
    }

    pub fn find(&self, set: usize, id: &str) -> Option<Node> {
        let old = || self.base.node(set, id).ok().map(Node::Old);
        self.nodes[set].get_index_of(id).map(Node::New).or_else(old)
    }

    pub fn id(&self, set: usize, node: Node) -> String {
        match node {
            Node::Old(node) => self.base.graph().nodes[set].id(node as usize).into(),
            Node::New(at) => self.nodes[set].get_index(at).expect("it was added").0.clone(),
        }
    }

    pub fn time(&self, set: usize, node: Node) -> Option<f64> {
        match node {
            Node::Old(node) => Some(self.base.graph().nodes[set].fields.times()?[node as usize]),
            Node::New(at) => Some(self.nodes[set][at].times()?[0]),
        }
    }

    /// The fields of a set's new edges, concatenated and in the same form as those of the loaded graph.
    pub fn edge_fields(&self, set: usize, config: &Neighbors) -> Result<Fields, DataError> {
        let (edges, [from, to]) = (&self.edges[set], self.base.graph().ends[set]);
        let mut fields = Fields::stack(&Vec::from_iter(edges.iter().map(|edge| &edge.1))).0;
        if config.is_limited() {
            let hash = |set, node| hash_of_text(&self.id(set, node));
            let ends = edges.iter().map(|&([source, target], _)| [hash(from, source), hash(to, target)]);
            add_priorities(&mut fields, ends, config)?;
        }
        Ok(fields)
    }

    fn add_node(&mut self, set: usize, id: &str, row: &Row) -> Result<Node, DataError> {
        let schema = &self.base.preprocessing.nodes[set];
        let fields = schema.fields.apply(&row.fields()?, &schema.owner(), &mut self.tally)?;
        if self.base.position(set, id).is_none() {
            schema.count_new(id, &mut self.tally);
        }
        // `select` drops the raw input columns, so that the row can be concatenated with the loaded graph's rows.
        Ok(Node::New(self.nodes[set].insert_full(id.into(), fields.select(&[0])).0))
    }

    fn add_edge(&mut self, edge: &NewEdge) -> Result<(), DataError> {
        let (graph, preprocessing) = (self.base.graph(), &*self.base.preprocessing);
        let relation = graph.relation(&edge.relation)?;
        let mut ends = [Node::Old(0); 2];
        for ((end, id), set) in ends.iter_mut().zip(&edge.ends).zip(graph.relation_ends(relation)) {
            *end = match self.find(set, id) {
                Some(node) => node,
                None if preprocessing.nodes[set].fields.needs_values() => {
                    let unknown = self.base.node(set, id).expect_err("it was not found");
                    return Err(DataError::Invalid(format!("{unknown}; give its columns with `with_node`")));
                }
                None => self.add_node(set, id, &Row::new())?,
            };
        }
        let set_of = |relation: usize| if graph.is_typed() { 0 } else { relation };
        let mut copies = vec![(relation, ends)];
        if preprocessing.edges[set_of(relation)].is_symmetrized && ends[0] != ends[1] {
            copies.push((relation, [ends[1], ends[0]]));
        }
        if let Some(reverse) = preprocessing.added_reverse(relation) {
            copies.extend(copies.clone().iter().map(|&(_, [source, target])| (reverse, [target, source])));
        }
        let (given, mut repeated) = (edge.row.fields()?, Tally::default());
        for (copy, (relation, ends)) in copies.into_iter().enumerate() {
            let schema = &preprocessing.edges[set_of(relation)];
            let tally = if copy == 0 { &mut self.tally } else { &mut repeated };
            let mut fields = schema.fields.apply(&given, &owner_of_edges(&schema.relation), tally)?;
            if let Some(names) = preprocessing.relations.clone() {
                fields.insert(Role::Relations, Field::named_codes(names, vec![relation as u32])?)?;
            }
            self.edges[set_of(relation)].push((ends, fields.select(&[0])));
        }
        Ok(())
    }
}
