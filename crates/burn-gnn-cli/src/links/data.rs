//! Turns the user's edges into links to train on, to test on and to score.

use std::path::{Path, PathBuf};

use burn_gnn::{
    data::{Contents, DataError, EdgeFile, EdgeSplit, GraphReader, Links, Role, generate_triples},
    prelude::*,
};

use super::settings::Settings;
use crate::{Failure, layer::Layer, options::Options};

/// The fractions of the edges for validation and for testing.
const HELD_OUT: [f64; 2] = [0.05, 0.1];
/// The fractions that benchmarks of temporal link prediction use.
const HELD_OUT_IN_TIME: [f64; 2] = [0.15, 0.15];

/// A link as `(source id, relation name, target id)`, with the ids that the user's files have.
pub type Pair = (String, String, String);

/// The data of a run.
pub struct Data {
    pub contents: Contents,
    /// The links of `--test`.
    test: Option<Links>,
}

impl Data {
    pub fn read(options: &Options) -> Result<Self, Failure> {
        let contents = match options.contents()? {
            Some(contents) => contents,
            None => Contents::Links(generate_triples(300, 0)?),
        };
        match options.links.test.as_ref().zip(options.run.data.as_ref()) {
            Some((test, train)) => Self::with_test_file(options, contents.graph(), [train, test]),
            None => Ok(Self { contents, test: None }),
        }
    }

    /// Reads both files together, so that they share their ids. `alone` is the training file as it was read by itself.
    fn with_test_file(options: &Options, alone: &GraphData, [train, test]: [&Path; 2]) -> Result<Self, Failure> {
        if !train.is_file() || has_relations(alone) {
            return Err("--test needs the training data as one edge list without relations".into());
        }
        let relation = alone.edge_sets()[0].relation();
        let reader = GraphReader::new()
            .with_edges(options.reading.edge_file(train).of_relation(relation))
            .with_edges(
                options
                    .reading
                    .edge_file(test)
                    .of_relation((relation.source(), "test", relation.target())),
            );
        let both = reader.read()?;
        let [train, test] = both.edge_sets() else {
            return Err("the file of --test must have the columns of the training data, and no relations".into());
        };
        Ok(Self {
            contents: Contents::Graph(GraphData::from_sets(both.node_sets().to_vec(), [train.clone()])?),
            test: Some(Links::new(test.topology().edges())?),
        })
    }

    /// Whether the latest edges can be held out, and predicted one by one from all that came before.
    pub fn is_stream(&self) -> bool {
        let graph = self.contents.graph();
        let has_times = graph.edge_sets().iter().all(|set| set.fields().get(Role::Times).is_some());
        has_times && !has_relations(graph) && self.test.is_none() && self.own_split().is_none()
    }

    /// Holds out edges for validation and testing, unless the data comes with a split.
    pub fn split(&self, settings: &Settings) -> Result<LinkDataset, Failure> {
        if let Some(dataset) = self.own_split() {
            return Ok(dataset.clone());
        }
        let (graph, [valid, test]) =
            (self.contents.graph(), if settings.layer == Layer::Temporal { HELD_OUT_IN_TIME } else { HELD_OUT });
        let split = EdgeSplit::new(valid, if self.test.is_some() { 0.0 } else { test });
        let mut dataset = if graph.has_times() && !settings.random_split {
            eprintln!("holding out the latest edges");
            let split = split.with_time_order(true).apply(graph);
            split.map_err(|cause| format!("{cause}; --random-split ignores the times"))?
        } else {
            split.apply(graph)?
        };
        if let Some(links) = &self.test {
            dataset = dataset.with_links(Split::Test, links.clone())?;
        }
        if !is_held_out(&dataset) {
            return Err("the graph has too few edges to hold some out for testing".into());
        }
        Ok(dataset)
    }

    /// Lets a held-out link of a temporal model see the held-out edges before it too. That model samples only edges
    /// from before each link's time, so it sees neither the link nor its future.
    pub fn with_history(&self, settings: &Settings, dataset: LinkDataset) -> Result<LinkDataset, DataError> {
        let mut held_out = [Split::Valid, Split::Test].into_iter().filter(|_| settings.layer == Layer::Temporal);
        held_out.try_fold(dataset, |dataset, split| dataset.with_graph(split, self.contents.graph().clone()))
    }

    fn own_split(&self) -> Option<&LinkDataset> {
        match &self.contents {
            Contents::Links(dataset) if is_held_out(dataset) => Some(dataset),
            _ => None,
        }
    }
}

fn is_held_out(dataset: &LinkDataset) -> bool {
    [Split::Valid, Split::Test].iter().any(|&split| !dataset.links(split).is_empty())
}

pub fn has_relations(graph: &GraphData) -> bool {
    graph.num_relations() > 1 || graph.edge_sets().iter().any(|set| set.fields().get(Role::Relations).is_some())
}

/// Adds the reverse of each edge, in the form that the encoder takes.
pub fn for_encoder(settings: &Settings, mut graph: GraphData) -> Result<GraphData, DataError> {
    if settings.layer == Layer::Temporal {
        // A node that first appears after training has no embedding of its own, but its edges say as much.
        for set in graph.node_sets().to_vec().iter().filter(|set| set.fields().input_width() == 0) {
            graph = graph.map_nodes(set.name(), |nodes| nodes.with_constant_input())?;
        }
    }
    if settings.has_node_types || settings.layer == Layer::Temporal {
        // Ratings and counts would scale the messages out of all proportion.
        let unweighted =
            |graph: GraphData, relation| graph.map_edges(relation, |edges| Ok(edges.without_field(Role::Weights)));
        graph.relations().into_iter().try_fold(graph, unweighted)?.add_reverse_edge_sets()
    } else if settings.relations.is_some() {
        graph.add_reverse_relations()
    } else {
        graph.symmetrize()
    }
}

pub fn by_id(graph: &GraphData, triples: impl IntoIterator<Item = (u32, u32, u32)>) -> Vec<Pair> {
    let relations = graph.relations();
    let named = |(relation, source, target): (u32, u32, u32)| {
        let [from, to] = graph.relation_ends(relation as usize).map(|set| &graph.node_sets()[set]);
        (from.id(source as usize).into(), relations[relation as usize].name().into(), to.id(target as usize).into())
    };
    triples.into_iter().map(named).collect()
}

pub fn read_pairs(path: &PathBuf) -> Result<Vec<Pair>, Failure> {
    // Only the ids matter here, and the model knows their types.
    let file = EdgeFile::new(path).of_relation(("node", "edge", "node"));
    let graph = GraphReader::new().with_edges(file).read()?;
    let relations = graph.edges().fields().get(Role::Relations).and_then(|field| field.as_codes());
    let triple = |(edge, (source, target))| (relations.map_or(0, |codes| codes[edge]), source, target);
    Ok(by_id(&graph, graph.edges().topology().edges().enumerate().map(triple)))
}
