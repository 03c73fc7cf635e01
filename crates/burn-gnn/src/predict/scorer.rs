use std::sync::Arc;

use burn_gnn_data::internal::ScoringGraph;

use super::{Predictor, description::Target, predictor::Forward};
use crate::{
    batch::{Batch, GraphModel, Outputs, PredictError},
    data::{Field, GraphData, Neighbors, NewRows, Scores},
    memory::warn,
};

/// Predicts the nodes or links of one graph with a trained model.
///
/// [`Predictor::on`] creates a scorer, and encodes and indexes the graph once. A scorer is cheap to clone, and threads
/// can share it.
///
/// Each call reads only the neighbourhoods of the requested nodes or links, unless the model pools over all nodes or is
/// deeper than eight hops. If the task evaluated with neighbour sampling, the same fan-outs apply. The sample is then
/// determined by the node ids, so it depends neither on the order of rows nor on what else is requested.
#[derive(Debug, Clone)]
pub struct Scorer<M> {
    pub(super) predictor: Arc<Predictor<M>>,
    pub(super) graph: Arc<ScoringGraph>,
    pub(super) rows: Option<Arc<NewRows>>,
}

impl<M: GraphModel> Predictor<M> {
    /// Encodes and indexes a graph, and returns a [`Scorer`] for its nodes or links. The graph needs no labels.
    ///
    /// Data that the model did not see in training, such as unknown categories, is counted and reported on standard
    /// error and in [`Scorer::warnings`].
    pub fn on(&self, graph: &GraphData) -> Result<Scorer<M>, PredictError> {
        if self.description().target == Target::Graphs {
            return Err(self.not_trained_for("the nodes or links of one graph"));
        }
        let neighbors = self.description().neighbors.as_ref().map(Neighbors::from);
        let graph = ScoringGraph::new(self.preprocessing().clone().into(), graph, neighbors.as_ref())?;
        graph.warnings().iter().for_each(warn);
        Ok(Scorer { predictor: self.clone().into(), graph: graph.into(), rows: None })
    }
}

impl<M: GraphModel> Scorer<M> {
    /// Returns a scorer that sees these new nodes and edges in addition to the loaded graph. They replace any rows from
    /// an earlier `with_rows`.
    ///
    /// The loaded graph is neither modified nor indexed again, so the time of a prediction depends on the size of the
    /// neighbourhoods and not on the size of the graph.
    #[must_use]
    pub fn with_rows(&self, rows: NewRows) -> Self {
        Self { predictor: self.predictor.clone(), graph: self.graph.clone(), rows: Some(rows.into()) }
    }

    /// Returns warnings about data in the loaded graph that the model did not see in training, such as unknown
    /// categories.
    pub fn warnings(&self) -> &[String] {
        self.graph.warnings()
    }

    /// Returns the ids of the loaded graph's nodes of one type, in the graph's order.
    ///
    /// In a graph without types, the node type is called `node`.
    pub fn ids(&self, node_type: &str) -> Result<Vec<String>, PredictError> {
        let set = self.graph.graph().node_type(node_type)?;
        let (nodes, given) = (&self.graph.graph().node_sets()[set], self.graph.given_nodes(set));
        Ok(given.into_iter().map(|node| nodes.id(node as usize).into()).collect())
    }

    /// Predicts every node of the loaded graph that has the node type whose labels the model was trained on.
    pub fn all_nodes(&self) -> Result<Scores, PredictError> {
        self.nodes(self.ids(self.labelled_type()?)?)
    }

    /// Predicts the nodes with these ids.
    pub fn nodes(&self, ids: impl IntoIterator<Item: Into<String>>) -> Result<Scores, PredictError> {
        let ids = Vec::from_iter(ids.into_iter().map(Into::into));
        let (outputs, warnings) = self.run_nodes(self.labelled_type()?, &ids, &Predictor::forward)?;
        Ok(self.predictor.scores(ids, outputs, warnings))
    }

    /// Returns the embeddings that `embed` computes for the nodes with these ids.
    ///
    /// For example, the closure can return the output of a link model's encoder, or of
    /// [`Stack::embed`](crate::nn::Stack::embed).
    pub fn embeddings<O: Into<Outputs>>(
        &self,
        node_type: &str,
        ids: impl IntoIterator<Item: Into<String>>,
        embed: impl Fn(&M, &Batch) -> O,
    ) -> Result<Scores, PredictError> {
        let ids = Vec::from_iter(ids.into_iter().map(Into::into));
        let (outputs, warnings) = self.run_nodes(node_type, &ids, &|model, batch| embed(model, batch).into())?;
        Ok(Scores::new(ids, false, outputs, None, warnings))
    }

    /// Predicts links, each given as `(source id, relation, target id)`.
    ///
    /// In a graph without types, the relation is called `edge`.
    pub fn pairs<S: Into<String>>(&self, pairs: impl IntoIterator<Item = (S, S, S)>) -> Result<Scores, PredictError> {
        if self.predictor.description().target != Target::Links {
            return Err(self.predictor.not_trained_for("links"));
        }
        let keys = pairs.into_iter().flat_map(|(source, relation, target)| [source, relation, target]);
        let keys: Vec<String> = keys.map(Into::into).collect();
        let (mut numbers, mut relations, mut seeds) = (foldhash::HashMap::default(), Vec::new(), Vec::new());
        for [source, name, target] in keys.as_chunks().0 {
            let relation = match numbers.get(name) {
                Some(&known) => known,
                None => *numbers.entry(name).or_insert(self.graph.graph().relation(name)?),
            };
            relations.push(relation as u32);
            seeds.extend(self.graph.graph().relation_ends(relation).into_iter().zip([&**source, &**target]));
        }
        let graph = self.graph_around(&seeds, false)?;
        let nodes = seeds.iter().map(|&(set, id)| graph.node(set, id)).collect::<Result<Vec<_>, _>>()?;
        let triples = relations.into_iter().zip(nodes.as_chunks().0);
        let triples = Vec::from_iter(triples.map(|(relation, &[source, target])| (relation, source, target)));
        let outputs = (self.predictor).run(&triples, &|pairs| graph.sample_pairs(pairs), &Predictor::forward)?;
        Ok(self.predictor.scores(keys, outputs, self.warnings_of(&graph)))
    }

    fn labelled_type(&self) -> Result<&str, PredictError> {
        match &self.predictor.description().target {
            Target::Nodes(node_type) => Ok(node_type),
            _ => Err(self.predictor.not_trained_for("nodes")),
        }
    }

    pub(super) fn run_nodes(
        &self,
        node_type: &str,
        ids: &[String],
        forward: Forward<M>,
    ) -> Result<(Field, Vec<String>), PredictError> {
        let set = self.graph.graph().node_type(node_type)?;
        let graph = self.graph_around(&Vec::from_iter(ids.iter().map(|id| (set, &**id))), true)?;
        let nodes = ids.iter().map(|id| graph.node(set, id)).collect::<Result<Vec<_>, _>>()?;
        let outputs = self.predictor.run(&nodes, &|nodes| graph.sample_nodes(set, nodes), forward)?;
        Ok((outputs, self.warnings_of(&graph)))
    }

    /// The graph to sample from. With new rows, this is the part of the combined graph that is within the seeds' reach.
    fn graph_around(&self, seeds: &[(usize, &str)], are_timed: bool) -> Result<Arc<ScoringGraph>, PredictError> {
        Ok(match &self.rows {
            Some(rows) => self.graph.excerpt(rows, seeds.iter().copied(), are_timed)?.into(),
            None => self.graph.clone(),
        })
    }

    /// The warnings about the new rows only. Empty if there are no new rows.
    fn warnings_of(&self, graph: &ScoringGraph) -> Vec<String> {
        self.rows.as_ref().map_or_else(Vec::new, |_| graph.warnings().into())
    }
}
