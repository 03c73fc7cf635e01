//! Synthetic data sets, for trying things out without a download.

use burn_gnn_graph::Topology;
use rand::{RngExt, SeedableRng, rngs::Xoshiro256PlusPlus, seq::SliceRandom};

use crate::{
    DataError, EdgeSplit, Field, GraphData, GraphDataset, Labels, LinkDataset, NodeDataset, Role, Split, error::ensure,
};

const CLASSES: usize = 5;
const WORDS_PER_CLASS: usize = 40;
const WORDS_PER_NODE: usize = 12;
const LINKS_PER_NODE: usize = 3;
/// The probability that a word, or a link, is drawn from the node's own class rather than from all classes.
const TOPICAL_WORDS: f64 = 0.25;
const TOPICAL_LINKS: f64 = 0.75;

/// Generates a node classification data set that resembles a citation network.
///
/// The graph is undirected and has five classes. Nodes mostly link to nodes of their own class, and have 200 word
/// counts as features.
///
/// The features alone predict the class poorly, so a model gains from using the edges. A tenth of
/// the nodes are for training, a fifth for validation and the rest for testing.
pub fn generate_communities(nodes: usize, seed: u64) -> Result<NodeDataset, DataError> {
    const SIZES: std::ops::RangeInclusive<usize> = 10..=5_000_000;
    ensure!(SIZES.contains(&nodes), DataError::Invalid, "a generated graph has {SIZES:?} nodes, not {nodes}");
    let mut random = Xoshiro256PlusPlus::seed_from_u64(seed);
    let width = CLASSES * WORDS_PER_CLASS;
    let (mut words, mut links) = (vec![0.0; nodes * width], Vec::new());
    for node in 0..nodes {
        // The class of a node or a word is its index modulo CLASSES.
        let mut draw = |count: usize, topical: f64| match random.random_bool(topical) {
            true => random.random_range(0..count / CLASSES) * CLASSES + node % CLASSES,
            false => random.random_range(0..count),
        };
        for _ in 0..WORDS_PER_NODE {
            words[node * width + draw(width, TOPICAL_WORDS)] += 1.0;
        }
        links.extend((0..LINKS_PER_NODE).map(|_| (node, draw(nodes, TOPICAL_LINKS))));
    }
    let topology = Topology::from_edges(nodes, links)?
        .remove_self_loops()
        .0
        .merge_duplicates()
        .0
        .symmetrize()?
        .0;
    let labels = Labels::classes(CLASSES, (0..nodes).map(|node| (node % CLASSES) as u32))?;
    let mut order: Vec<usize> = (0..nodes).collect();
    order.shuffle(&mut random);
    let (train, rest) = order.split_at(nodes / 10);
    let (valid, test) = rest.split_at(nodes / 5);
    let graph = GraphData::new(topology)?.with_node_field(Role::Features, Field::floats(width, words)?)?;
    NodeDataset::new(graph, labels)?
        .with_split(Split::Train, train)?
        .with_split(Split::Valid, valid)?
        .with_split(Split::Test, test)
}

/// Generates a graph classification data set of small graphs in two classes: rings with a tail, and trees.
///
/// Each node has one categorical feature, drawn at random from three categories, so only the edges reveal the class. A
/// tenth of the graphs are for validation, and another tenth for testing.
pub fn generate_rings_and_trees(graphs: usize, seed: u64) -> Result<GraphDataset, DataError> {
    const COUNTS: std::ops::RangeInclusive<usize> = 20..=1_000_000;
    ensure!(COUNTS.contains(&graphs), DataError::Invalid, "a generated set has {COUNTS:?} graphs, not {graphs}");
    let mut random = Xoshiro256PlusPlus::seed_from_u64(seed);
    let generate = |graph: usize| {
        let (nodes, is_ring): (usize, bool) = (random.random_range(8..20), graph % 2 == 1);
        let mut edges: Vec<_> = (1..nodes)
            .map(|node| (node, if is_ring { node - 1 } else { random.random_range(0..node) }))
            .collect();
        edges.extend(is_ring.then(|| (0, random.random_range(nodes / 2..nodes))));
        let codes = Field::codes([3], (0..nodes).map(|_| random.random_range(0..3)).collect())?;
        GraphData::new(Topology::from_edges(nodes, edges)?)?
            .with_node_field(Role::Codes, codes)?
            .symmetrize()
    };
    let members = (0..graphs).map(generate).collect::<Result<Vec<_>, _>>()?;
    let labels = Labels::classes(2, (0..graphs as u32).map(|graph| graph % 2))?;
    GraphDataset::new(&members, labels)?.with_random_split(0.1, 0.1, seed)
}

/// Generates a link prediction data set: a knowledge graph without features.
///
/// The entities form groups of ten. Each of the four relations links the entities of a group to entities of a single
/// target group. A tenth of the triples are for validation, and another tenth for testing.
pub fn generate_triples(entities: usize, seed: u64) -> Result<LinkDataset, DataError> {
    const SIZES: std::ops::RangeInclusive<usize> = 20..=5_000_000;
    const GROUP: usize = 10;
    const RELATIONS: usize = 4;
    const TAILS: usize = 8;
    ensure!(SIZES.contains(&entities), DataError::Invalid, "a generated graph has {SIZES:?} entities, not {entities}");
    let mut random = Xoshiro256PlusPlus::seed_from_u64(seed);
    let (groups, mut pairs, mut relations) = (entities / GROUP, Vec::new(), Vec::new());
    for relation in 0..RELATIONS {
        let mut leads_to: Vec<usize> = (0..groups).collect();
        leads_to.shuffle(&mut random);
        for head in 0..entities {
            let members = rand::seq::index::sample(&mut random, GROUP, TAILS);
            pairs.extend(members.iter().map(|member| (head, leads_to[head / GROUP % groups] * GROUP + member)));
        }
        relations.resize(pairs.len(), relation as u32);
    }
    let graph = GraphData::new(Topology::from_edges(entities, pairs)?)?
        .with_edge_field(Role::Relations, Field::codes([RELATIONS], relations)?)?;
    EdgeSplit::new(0.1, 0.1).with_seed(seed).apply(&graph)
}
