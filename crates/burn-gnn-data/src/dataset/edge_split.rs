use foldhash::HashMap;
use rand::{SeedableRng, rngs::Xoshiro256PlusPlus, seq::SliceRandom};

use super::split::check_shares;
use crate::{
    DataError, Field, Fields, GraphData, LabelKind, Labels, LinkDataset, Links, NodeSet, Role, Split, TimeSplit,
    error::ensure,
    graph::{ALWAYS, Triple},
};

/// Builds a [`LinkDataset`] by holding out some of a graph's edges as links to predict.
///
/// A random split depends on the node ids, and not on the order of a file's rows. It puts an edge, its duplicates and
/// its reverses in the same split. This includes the edges of any relation that is detected to be the reverse of a
/// split relation, whether or not you [paired](GraphData::with_reverse) the two. In a split [by time](Self::by_time),
/// each edge's time decides its split, so a node pair can recur in later splits.
///
/// Training and validation pass messages over the training edges. By default, testing uses the validation edges too.
/// Edge fields that all predicted relations have are copied to the links, where [`Role::Weights`] becomes a field named
/// `weight`.
#[derive(Debug, Clone)]
pub struct EdgeSplit {
    valid: f64,
    test: f64,
    seed: u64,
    by_time: Option<TimeSplit>,
    relations: Option<Vec<String>>,
    labels: Option<(Role, LabelKind)>,
    positive_class: Option<String>,
    tests_with_valid_edges: bool,
}

impl EdgeSplit {
    /// A random split that holds out these fractions of the edges of all relations for validation and testing.
    pub fn new(valid: f64, test: f64) -> Self {
        Self {
            valid,
            test,
            seed: 0,
            by_time: None,
            relations: None,
            labels: None,
            positive_class: None,
            tests_with_valid_edges: true,
        }
    }

    /// A temporal split. The cut-offs apply to all relations, and by default the edges of all relations are predicted.
    pub fn by_time(split: TimeSplit) -> Self {
        Self { by_time: Some(split), ..Self::new(0.0, 0.0) }
    }

    /// Sets the random seed, which is 0 by default.
    #[must_use]
    pub fn with_seed(self, seed: u64) -> Self {
        Self { seed, ..self }
    }

    /// Sets whether the held-out fractions are the [latest edges](TimeSplit::shares) instead of random ones.
    #[must_use]
    pub fn with_time_order(self, by_time: bool) -> Self {
        let shares = TimeSplit::shares(self.valid, self.test);
        Self { by_time: by_time.then(|| self.by_time.unwrap_or(shares)), ..self }
    }

    /// Predicts only the relations with these names. The other relations are used for message passing in every split,
    /// subject to the cut-offs of a split by time.
    #[must_use]
    pub fn with_relations(self, names: impl IntoIterator<Item: Into<String>>) -> Self {
        Self { relations: Some(names.into_iter().map(Into::into).collect()), ..self }
    }

    /// Uses an edge field as the labels of the links.
    #[must_use]
    pub fn with_labels(self, field: impl Into<Role>, kind: LabelKind) -> Self {
        Self { labels: Some((field.into(), kind)), ..self }
    }

    /// Turns the class labels into a binary label that says whether a link has this class. See
    /// [`Labels::with_positive_class`].
    #[must_use]
    pub fn with_positive_class(self, class: impl Into<String>) -> Self {
        Self { positive_class: Some(class.into()), ..self }
    }

    /// Sets whether the validation edges are used for message passing during testing. The default is true.
    #[must_use]
    pub fn with_valid_edges_in_test(self, tests_with_valid_edges: bool) -> Self {
        Self { tests_with_valid_edges, ..self }
    }

    /// Splits the edges of a graph, and returns the link prediction data set.
    pub fn apply(&self, graph: &GraphData) -> Result<LinkDataset, DataError> {
        let graph = graph.clone().with_mirrors_found();
        match self.by_time {
            Some(split) => self.cut(graph, split),
            None => self.draw(graph),
        }
    }

    fn cut(&self, mut graph: GraphData, split: TimeSplit) -> Result<LinkDataset, DataError> {
        let chosen = self.chosen_relations(&graph)?;
        let candidates = graph.timed_triples().filter(|(edge, _)| chosen[edge.0 as usize]);
        let mut times = Vec::new();
        for ((relation, ..), time) in candidates {
            ensure!(
                time != ALWAYS,
                DataError::Invalid,
                "a split by time needs `Role::Times` on the `{}` edges or on their nodes; to predict other \
                 relations, name them in `with_relations`",
                graph.relations()[relation as usize].name()
            );
            times.push(time);
        }
        let cuts = split.cuts(times.clone())?;
        graph.fit_inputs_before(cuts.0[0])?;
        let splits = Vec::from_iter(times.iter().map(|&time| cuts.split_of(time)));
        let links = self.candidates(&graph)?.with_field(Role::Times, Field::numbers(times))?;
        let mut dataset = LinkDataset::new(graph.edges_before(cuts.0[0])?).with_cuts(cuts);
        if self.tests_with_valid_edges {
            dataset = dataset.with_graph(Split::Test, graph.edges_before(cuts.0[1])?)?;
        }
        deal(dataset, &links, |link| splits[link])
    }

    fn draw(&self, graph: GraphData) -> Result<LinkDataset, DataError> {
        check_shares(self.valid, self.test)?;
        let (graph, chosen) = (&graph, self.chosen_relations(&graph)?);
        let mut splits = HashMap::default();
        let mut keys: Vec<_> = (graph.all_triples())
            .filter(|edge| chosen[edge.0 as usize])
            .map(|link| graph.link_key(link))
            .filter(|&key| splits.insert(key, Split::Train).is_none())
            .collect();
        sort_by_ids(graph, &mut keys);
        keys.shuffle(&mut Xoshiro256PlusPlus::seed_from_u64(self.seed));
        let [valid, test] = [self.valid, self.test].map(|share| (share * keys.len() as f64).round() as usize);
        ensure!(valid + test < keys.len(), DataError::Invalid, "{} distinct edges are too few to split", keys.len());
        for (from_end, key) in keys.into_iter().rev().take(valid + test).enumerate() {
            splits.insert(key, if from_end < test { Split::Test } else { Split::Valid });
        }

        let split_of = |triple| splits.get(&graph.link_key(triple)).copied().unwrap_or(Split::Train);
        let mut train = graph.keep_edges(|_, _, triple| split_of(triple) == Split::Train)?;
        train.fit_inputs(|_, _| None)?;
        let mut fitted = graph.clone();
        fitted.fit_inputs_as(&train)?;
        let (mut dataset, links) = (LinkDataset::new(train), self.candidates(&fitted)?);
        if self.tests_with_valid_edges {
            let known = fitted.keep_edges(|_, _, triple| split_of(triple) != Split::Test)?;
            dataset = dataset.with_graph(Split::Test, known)?;
        }
        deal(dataset, &links, |link| split_of(links.triples[link]))
    }

    /// For each relation, whether its edges are predicted.
    fn chosen_relations(&self, graph: &GraphData) -> Result<Vec<bool>, DataError> {
        let is_original = |relation: usize| graph.reverse_of(relation).is_none_or(|reverse| reverse > relation);
        let mut chosen: Vec<bool> = (0..graph.num_relations())
            .map(|relation| self.relations.is_none() && is_original(relation))
            .collect();
        for name in self.relations.iter().flatten() {
            chosen[graph.relation(name)?] = true;
        }
        Ok(chosen)
    }

    /// Every edge of the predicted relations, as a link.
    fn candidates(&self, graph: &GraphData) -> Result<Links, DataError> {
        let chosen = self.chosen_relations(graph)?;
        let (mut triples, mut parts) = (Vec::new(), Vec::new());
        for at in (0..graph.edges.len()).filter(|&at| graph.is_typed() || chosen[at]) {
            let (edges, own): (Vec<u32>, Vec<_>) =
                (0..).zip(graph.triples(at)).filter(|(_, triple)| chosen[triple.0 as usize]).unzip();
            triples.extend(own);
            parts.push(graph.edges[at].fields.select(&edges));
        }
        let mut fields = Fields::stack(&parts.iter().collect::<Vec<_>>()).0;
        let Some((role, kind)) = &self.labels else {
            return Links::from_edges(triples.into(), fields);
        };
        let field = fields.require(role.clone())?;
        let labels = match &self.positive_class {
            Some(class) => Labels::from_field(field, LabelKind::Classes)?.with_positive_class(class)?,
            None => Labels::from_field(field, *kind)?,
        };
        fields.remove(role.clone());
        Links::from_edges(triples.into(), fields)?.with_labels(labels)
    }
}

/// Sorts links by the ids of their endpoints, so that their order does not depend on the order of a file's rows.
fn sort_by_ids(graph: &GraphData, links: &mut [Triple]) {
    let ranks = |set: &NodeSet| {
        let mut ranks = vec![0; set.count()];
        for (node, rank) in set.in_order_of_ids().into_iter().zip(0u32..) {
            ranks[node as usize] = rank;
        }
        ranks
    };
    let ranks = Vec::from_iter(graph.nodes.iter().map(ranks));
    links.sort_by_cached_key(|&(relation, source, target)| {
        let [from, to] = graph.relation_ends(relation as usize);
        let mut ends = [ranks[from][source as usize], ranks[to][target as usize]];
        if from == to {
            ends.sort_unstable();
        }
        (relation, ends)
    });
}

fn deal(dataset: LinkDataset, links: &Links, split_of: impl Fn(usize) -> Split) -> Result<LinkDataset, DataError> {
    Split::ALL.into_iter().try_fold(dataset, |dataset, split| {
        let own = (0..links.len() as u32).filter(|&link| split_of(link as usize) == split);
        dataset.with_links(split, links.select(&Vec::from_iter(own)))
    })
}
