//! Applies a saved model's preprocessing to a new graph.

use burn_gnn_graph::Topology;

use super::{NodeSchema, Preprocessing};
use crate::{
    DataError, EdgeSet, Field, GraphData, Names, NodeSet, Relation, Role,
    error::{ensure, listed, quoted},
    graph::{NodeIds, Triple, inputs::Tally, nodes_between},
};

const NO_WEIGHTS: &str = "of a relation that training did not have, which is left out of message passing";

/// A new graph that was converted to the node types, relations and input encodings of training.
#[derive(Debug, Clone)]
pub(crate) struct Prepared {
    pub graph: GraphData,
    /// For each node set that was renumbered, the new index of each node of the given graph. The training graph's nodes
    /// then come first, so that a node's index is its embedding row. Those that the given graph lacks have no edges.
    pub numbers: Vec<Option<Vec<u32>>>,
}

impl Prepared {
    /// The index of a node type. If the graph has only one, any name matches it.
    pub fn node_type(&self, name: &str) -> Result<usize, DataError> {
        (self.graph.only_node_type()).or_else(|_| self.graph.node_type(name))
    }

    pub fn number(&self, set: usize, node: u32) -> u32 {
        (self.numbers[set].as_ref()).map_or(node, |numbers| numbers[node as usize])
    }

    /// Converts links of the given graph to the node and relation indices of the prepared graph.
    pub fn triples(&self, given: &GraphData, triples: &[Triple]) -> Result<Vec<Triple>, DataError> {
        let (theirs, ours) = (given.relations(), self.graph.relations());
        let find = |relation: &Relation| match self.graph.is_heterogeneous() {
            true => ours.iter().position(|own| own == relation),
            false if !self.graph.is_typed() => Some(0),
            false => ours.iter().position(|own| own.name() == relation.name()),
        };
        let relations = Vec::from_iter(theirs.iter().map(find));
        let renumbered = |&(relation, source, target): &Triple| {
            let name = || quoted(theirs[relation as usize].name());
            let relation = relations[relation as usize]
                .ok_or_else(|| DataError::Invalid(format!("the model was not trained on the relation {}", name())))?;
            let [from, to] = self.graph.relation_ends(relation);
            Ok((relation as u32, self.number(from, source), self.number(to, target)))
        };
        triples.iter().map(renumbered).collect()
    }
}

impl Preprocessing {
    pub(crate) fn prepare(&self, given: &GraphData, tally: &mut Tally) -> Result<Prepared, DataError> {
        let (mut nodes, mut numbers) = (Vec::new(), Vec::new());
        for schema in &self.nodes {
            let set = match given.node_sets() {
                [only] if self.nodes.len() == 1 => only,
                all => all.iter().find(|set| set.name == schema.name).ok_or_else(|| {
                    DataError::Invalid(format!(
                        "the node type {} is missing, and the model was trained with it; the data has: {}",
                        quoted(&schema.name),
                        listed(all.iter().map(NodeSet::name))
                    ))
                })?,
            };
            let (set, own) = schema.apply(set, tally)?;
            nodes.push(set);
            numbers.push(own);
        }
        let bare = Prepared { graph: GraphData::from_sets(nodes, [])?, numbers };
        let edges = (0..self.edges.len()).map(|at| self.edge_set(at, given, &bare, tally));
        let edges = edges.collect::<Result<Vec<_>, _>>()?;
        for set in given.edges.iter().filter(|_| given.is_heterogeneous()) {
            if self.edges.iter().all(|own| own.relation != set.relation) {
                tally.add("the edges", NO_WEIGHTS, set.fields.rows(), Some(set.relation.name()));
            }
        }
        let graph = GraphData { reverses: self.reverses.clone(), ..GraphData::from_sets(bare.graph.nodes, edges)? };
        Ok(Prepared { graph, ..bare })
    }

    fn edge_set(&self, at: usize, given: &GraphData, bare: &Prepared, tally: &mut Tally) -> Result<EdgeSet, DataError> {
        let (schema, relation) = (&self.edges[at], &self.edges[at].relation);
        let find = |at: usize| match given.is_heterogeneous() || self.is_heterogeneous() {
            true => (given.edges.iter()).find(|set| set.relation == self.edges[at].relation),
            false => given.edges.first(),
        };
        let forward = (0..self.edges.len()).find(|&other| self.added_reverse(other) == Some(at));
        let owner = owner_of_edges(relation);
        let (set, fields) = match (find(at), forward.and_then(find)) {
            (Some(set), _) => (set.clone(), schema.fields.apply(&set.fields, &owner, tally)?),
            (None, Some(set)) => {
                let fields = schema.fields.apply(&set.fields, &owner, &mut Tally::default())?;
                (set.reversed(relation.name()), fields)
            }
            (None, None) => {
                // A file with a column of relations may well lack one relation. It is an error only if no edge set
                // connects these node types.
                let wanted = &self.edges[forward.unwrap_or(at)].relation;
                let has_ends = |set: &EdgeSet| {
                    (set.relation.source(), set.relation.target()) == (wanted.source(), wanted.target())
                };
                ensure!(
                    given.edges.iter().any(has_ends),
                    DataError::Invalid,
                    "the relation `{wanted}` is missing, and the model was trained with it; the data has: {}",
                    listed(given.edges.iter().map(|set| set.relation.to_string()))
                );
                if forward.is_none() {
                    tally.add(
                        "the relations",
                        "with no edges in this data, although training had some",
                        1,
                        Some(wanted.name()),
                    );
                }
                return self.no_edges(schema, &bare.graph);
            }
        };
        let mut prepared = EdgeSet {
            relation: relation.clone(),
            topology: renumbered(&set.topology, relation, bare)?,
            fields,
            is_symmetrized: set.is_symmetrized,
        };
        if let Some(names) = &self.relations {
            prepared = with_relations(prepared, given, names, tally)?;
        }
        if schema.is_symmetrized && !prepared.is_symmetrized {
            prepared = prepared.symmetrized()?;
        }
        let Some(names) = &self.relations else {
            return Ok(prepared);
        };
        let theirs = Names::new(given.relations().iter().map(Relation::name))?;
        let lacks = |reverse: &usize| names.get(*reverse).is_some_and(|name| theirs.position(name).is_none());
        let added = Vec::from_iter((0..names.len()).map(|relation| self.added_reverse(relation).filter(lacks)));
        if added.iter().all(Option::is_none) {
            return Ok(prepared);
        }
        prepared.with_reversed_edges(names.clone(), |relation| Some(added[relation as usize]? as u32))
    }
}

impl NodeSchema {
    /// How messages name these nodes.
    pub fn owner(&self) -> String {
        format!(" of the `{}` nodes", self.name)
    }

    /// The preprocessed node set, and the new index of each given node if the nodes were renumbered.
    fn apply(&self, given: &NodeSet, tally: &mut Tally) -> Result<(NodeSet, Option<Vec<u32>>), DataError> {
        let set = NodeSet {
            name: self.name.clone(),
            ids: given.ids.clone(),
            fields: self.fields.apply(&given.fields, &self.owner(), tally)?,
            trained: self.ids.as_ref().map(|&(_, count)| count),
        };
        let is_other = |(ids, count): &(NodeIds, usize)| *ids != set.ids || *count != set.count();
        let Some((ids, count)) = self.ids.clone().filter(is_other) else {
            return Ok((set, None));
        };
        let trained = NodeSet { ids, ..NodeSet::new("", count) };
        let mut ids = Vec::from_iter((0..count).map(|node| trained.id(node)));
        let (mut rows, mut numbers) = (vec![given.count() as u32; count], Vec::new());
        for row in 0..given.count() {
            let id = given.id(row);
            // Numeric ids are parsed, so `007` would match `7` without this comparison of the text.
            let number = trained.position(&id).filter(|&number| ids[number] == id);
            let number = number.unwrap_or_else(|| {
                self.count_new(&id, tally);
                ids.push(id);
                rows.push(0);
                rows.len() - 1
            });
            rows[number] = row as u32;
            numbers.push(number as u32);
        }
        let renumbered = NodeSet { ids: NodeIds::Named(Names::new(ids)?), fields: set.fields.rearrange(&rows), ..set };
        Ok((renumbered, Some(numbers)))
    }

    /// Counts a node that training did not have, if the model has an embedding for each node id.
    pub fn count_new(&self, id: &str, tally: &mut Tally) {
        if self.ids.is_some() {
            let finding = "with an id that training did not have, whose embedding is zero";
            tally.add(&format!("the `{}` nodes", self.name), finding, 1, Some(id));
        }
    }
}

/// How messages name the edges of a relation.
pub(crate) fn owner_of_edges(relation: &Relation) -> String {
    format!(" of the `{}` edges", relation.name())
}

fn renumbered(topology: &Topology, relation: &Relation, nodes: &Prepared) -> Result<Topology, DataError> {
    let graph = &nodes.graph;
    let ends @ [from, to] = [graph.node_type(relation.source())?, graph.node_type(relation.target())?];
    if ends.iter().all(|&set| nodes.numbers[set].is_none()) {
        return Ok(topology.clone());
    }
    let pairs = (topology.edges()).map(|(source, target)| (nodes.number(from, source), nodes.number(to, target)));
    Ok(Topology::from_edges(nodes_between(ends, |set| graph.nodes[set].count()), pairs)?)
}

/// Renumbers a typed graph's relations as in training, and drops the edges of relations that training did not have.
fn with_relations(set: EdgeSet, given: &GraphData, names: &Names, tally: &mut Tally) -> Result<EdgeSet, DataError> {
    let theirs = given.relations();
    let numbers = Vec::from_iter(theirs.iter().map(|relation| names.position(relation.name())));
    ensure!(
        numbers.iter().any(Option::is_some) || set.fields.rows() == 0,
        DataError::Invalid,
        "the edges have the relations {}, but the model was trained on {}",
        listed(theirs.iter().map(Relation::name)),
        listed(names.iter())
    );
    let (mut kept, mut codes) = (Vec::new(), Vec::new());
    for (edge, (relation, ..)) in (0u32..).zip(given.triples(0)) {
        match numbers[relation as usize] {
            Some(number) => {
                kept.push(edge);
                codes.push(number as u32);
            }
            None => tally.add("the edges", NO_WEIGHTS, 1, Some(theirs[relation as usize].name())),
        }
    }
    let set =
        if kept.len() < set.fields.rows() { set.rearrange(set.topology.select_edges(&kept)?.0, &kept) } else { set };
    set.with_field(Role::Relations, Field::named_codes(names.clone(), codes)?)
}
