use std::{fmt, sync::Arc};

use burn_gnn_graph::{Id, Ids, MAX_COUNT};

use foldhash::HashMap;

use super::Cuts;
use crate::{
    DataError, Field, Fields, GraphData, Labels, Preprocessing, Role, Split,
    error::ensure,
    graph::{ALWAYS, Triple, inputs::Tally},
};

/// The node pairs to predict, like PyG's `edge_label_index`. They need not be edges of the graph. They are cheap to
/// clone.
///
/// If the links have no labels, each one is a positive example. A [`Role::Weights`] field scales each link's loss, and
/// a [`Role::Times`] field gives each link's time for temporal sampling.
#[derive(Clone)]
pub struct Links {
    pub(crate) triples: Arc<[Triple]>,
    pub(crate) labels: Option<Labels>,
    pub(crate) fields: Fields,
}

impl Links {
    /// Creates links from `(source, target)` pairs of node indices. They all belong to relation 0.
    pub fn new<I: Id>(pairs: impl IntoIterator<Item = (I, I)>) -> Result<Self, DataError> {
        let (sources, targets): (Vec<I>, Vec<I>) = pairs.into_iter().unzip();
        let (sources, targets) = (Ids::new(MAX_COUNT, sources)?, Ids::new(MAX_COUNT, targets)?);
        Ok(Self::from_triples(
            sources
                .as_slice()
                .iter()
                .zip(targets.as_slice())
                .map(|(&source, &target)| (0, source, target))
                .collect(),
        ))
    }

    /// Sets the [index](GraphData::relation) of each link's relation, which determines the node types of its endpoints.
    pub fn with_relations(self, relations: impl IntoIterator<Item: Id>) -> Result<Self, DataError> {
        let relations = Ids::new(MAX_COUNT, relations)?;
        let relations = relations.as_slice();
        ensure!(
            relations.len() == self.len(),
            DataError::Invalid,
            "there are {} relations for {} links",
            relations.len(),
            self.len()
        );
        Ok(Self {
            triples: self
                .triples
                .iter()
                .zip(relations)
                .map(|(&(_, source, target), &relation)| (relation, source, target))
                .collect(),
            ..self
        })
    }

    /// Sets a row of labels for each link.
    pub fn with_labels(self, labels: Labels) -> Result<Self, DataError> {
        ensure!(
            labels.rows() == self.len(),
            DataError::Invalid,
            "there are {} labels for {} links",
            labels.rows(),
            self.len()
        );
        Ok(Self { labels: Some(labels), ..self })
    }

    /// Sets a field with one row per link.
    pub fn with_field(mut self, role: impl Into<Role>, field: Field) -> Result<Self, DataError> {
        self.fields.insert(role.into(), field)?;
        Ok(self)
    }

    /// The number of links.
    pub fn len(&self) -> usize {
        self.triples.len()
    }

    /// Whether there are no links.
    pub fn is_empty(&self) -> bool {
        self.triples.is_empty()
    }

    /// The `(relation, source, target)` of each link.
    pub fn triples(&self) -> &[(u32, u32, u32)] {
        &self.triples
    }

    /// The labels, if there are any.
    pub fn labels(&self) -> Option<&Labels> {
        self.labels.as_ref()
    }

    /// The fields that have one row per link.
    pub fn fields(&self) -> &Fields {
        &self.fields
    }

    /// Each link with its time.
    pub(crate) fn timed_triples(&self) -> impl Iterator<Item = (Triple, f64)> {
        let times = self.fields.times().unwrap_or_default().iter().copied();
        self.triples.iter().copied().zip(times.chain(std::iter::repeat(ALWAYS)))
    }

    pub(crate) fn from_triples(triples: Arc<[Triple]>) -> Self {
        Self { fields: Fields::new(triples.len()), triples, labels: None }
    }

    /// Turns edges into links, with their fields.
    pub(crate) fn from_edges(triples: Arc<[Triple]>, mut fields: Fields) -> Result<Self, DataError> {
        fields.remove(Role::Relations);
        // An edge weight scales a message, so it must not become the link's weight in the loss.
        if let Some(weights) = fields.remove(Role::Weights) {
            fields.insert("weight".into(), weights)?;
        }
        Ok(Self { triples, labels: None, fields })
    }

    pub(crate) fn select(&self, links: &[u32]) -> Self {
        Self {
            triples: links.iter().map(|&link| self.triples[link as usize]).collect(),
            labels: self.labels.as_ref().map(|labels| labels.select(links)),
            fields: self.fields.select(links),
        }
    }

    pub(crate) fn check(&self, graph: &GraphData) -> Result<(), DataError> {
        let relations = graph.num_relations();
        for (link, &(relation, source, target)) in self.triples.iter().enumerate() {
            ensure!(
                (relation as usize) < relations,
                DataError::Invalid,
                "link {link} has relation {relation}, but relations must be in 0..{relations}"
            );
            for (node, set) in [source, target].into_iter().zip(graph.relation_ends(relation as usize)) {
                let set = &graph.nodes[set];
                ensure!(
                    (node as usize) < set.count(),
                    DataError::Invalid,
                    "link {link} has node {node}, but `{}` nodes must be in 0..{}",
                    set.name,
                    set.count()
                );
            }
        }
        Ok(())
    }
}

impl fmt::Debug for Links {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Links")
            .field("labels", &self.labels)
            .field("fields", &self.fields)
            .finish_non_exhaustive()
    }
}

/// A data set for link prediction. For each split, it holds the links to predict and the graph that is used for message
/// passing. It is cheap to clone.
///
/// [`EdgeSplit`](crate::EdgeSplit) builds one by holding out some of a graph's own edges.
#[derive(Debug, Clone)]
pub struct LinkDataset {
    graphs: [GraphData; 3],
    links: [Links; 3],
    cuts: Option<Cuts>,
}

impl LinkDataset {
    /// Creates a data set that has no links yet, and uses this graph for message passing in every split.
    pub fn new(graph: GraphData) -> Self {
        Self {
            graphs: Split::ALL.map(|_| graph.clone()),
            links: Split::ALL.map(|_| Links::from_triples(Arc::default())),
            cuts: None,
        }
    }

    /// Sets the links to predict in one split. The links of all splits must have the same kind of labels, or all have
    /// no labels.
    pub fn with_links(mut self, split: Split, links: Links) -> Result<Self, DataError> {
        links.check(self.graph(split))?;
        let kind = |links: &Links| links.labels().map(|labels| (labels.kind(), labels.num_outputs()));
        for other in Split::ALL.into_iter().filter(|&other| other != split && !self.links(other).is_empty()) {
            ensure!(
                links.is_empty() || kind(&links) == kind(self.links(other)),
                DataError::Invalid,
                "the {split} links and the {other} links differ in their kind of labels"
            );
        }
        self.links[split as usize] = links;
        if split == Split::Train {
            self.fit_inputs()?;
        }
        Ok(self)
    }

    /// Sets the graph that is used for message passing in one split. It must have the same nodes and relations as the
    /// graphs of the other splits.
    pub fn with_graph(mut self, split: Split, graph: GraphData) -> Result<Self, DataError> {
        let outline = |graph: &GraphData| {
            (graph.nodes.iter().map(|set| (set.name.clone(), set.count())).collect::<Vec<_>>(), graph.relations())
        };
        ensure!(
            outline(&graph) == outline(self.graph(split)),
            DataError::Invalid,
            "the {split} graph must have the same nodes and relations as the others"
        );
        self.graphs[split as usize] = graph;
        self.fit_inputs()?;
        Ok(self)
    }

    /// Transforms the graph of every split, for example with [`GraphData::add_reverse_relations`].
    pub fn map_graphs(
        self,
        mut change: impl FnMut(GraphData) -> Result<GraphData, DataError>,
    ) -> Result<Self, DataError> {
        let mut changed = Self { cuts: self.cuts, ..Self::new(change(self.graphs[0].clone())?) };
        for (split, links) in Split::ALL.into_iter().zip(self.links) {
            let graph = &self.graphs[split as usize];
            // Splits that share a graph go on sharing it.
            if *graph != self.graphs[0] {
                changed = changed.with_graph(split, change(graph.clone())?)?;
            }
            changed = changed.with_links(split, links)?;
        }
        Ok(changed)
    }

    /// Encodes new data with a saved model's preprocessing, and also returns warnings. See
    /// [`NodeDataset::with_preprocessing`](crate::NodeDataset::with_preprocessing).
    pub fn with_preprocessing(mut self, preprocessing: &Preprocessing) -> Result<(Self, Vec<String>), DataError> {
        // The test graph contains the graphs of the other splits, so only its warnings are kept.
        let (mut tally, mut repeated) = (Tally::default(), Tally::default());
        for (at, (graph, links)) in self.graphs.iter_mut().zip(&mut self.links).enumerate() {
            let own = if at == Split::Test as usize { &mut tally } else { &mut repeated };
            let prepared = preprocessing.prepare(graph, own)?;
            links.triples = prepared.triples(graph, &links.triples)?.into();
            let labels = links.labels.as_ref().map(|labels| preprocessing.relabel(labels, &mut tally));
            links.labels = labels.transpose()?;
            *graph = prepared.graph.with_mirrors_found();
        }
        Ok((self, tally.into_warnings()))
    }

    /// Fits the inputs on the training graph, once there are links to train on.
    fn fit_inputs(&mut self) -> Result<(), DataError> {
        let [train, others @ ..] = &mut self.graphs;
        if self.links[Split::Train as usize].is_empty() {
            return Ok(());
        }
        match self.cuts {
            Some(cuts) => train.fit_inputs_before(cuts.0[0])?,
            None => train.fit_inputs(|_, _| None)?,
        }
        others.iter_mut().try_for_each(|graph| graph.fit_inputs_as(train))
    }

    /// The graph that is used for message passing in one split.
    pub fn graph(&self, split: Split) -> &GraphData {
        &self.graphs[split as usize]
    }

    /// The links to predict in one split.
    pub fn links(&self, split: Split) -> &Links {
        &self.links[split as usize]
    }

    /// Whether the data set was [split by time](crate::EdgeSplit::by_time).
    pub fn is_split_by_time(&self) -> bool {
        self.cuts.is_some()
    }

    /// The number of links in a held-out split that leak to the model.
    ///
    /// A link leaks if it is also a training link or an edge of the split's own graph, either directly or in a paired
    /// reverse relation. A link that recurs at a later time is a new link, and is not counted. The result is 0 for the
    /// training split, and for a data set that is split by time.
    pub fn leaked_links(&self, split: Split) -> usize {
        if split == Split::Train || self.is_split_by_time() {
            return 0;
        }
        let graph = self.graph(split);
        let held_out = self.links(split).triples().iter();
        let mut last_shown: HashMap<Triple, Option<f64>> = held_out.map(|&link| (link, None)).collect();
        let shown = graph.timed_triples().chain(self.links(Split::Train).timed_triples());
        for (edge @ (relation, source, target), time) in shown {
            let time = if time == ALWAYS { f64::INFINITY } else { time };
            let reverse = graph.reverse_of(relation as usize);
            let reverse = reverse.map(|reverse| (reverse as u32, target, source));
            for link in [edge].into_iter().chain(reverse) {
                if let Some(last) = last_shown.get_mut(&link) {
                    *last = Some(last.map_or(time, |last| last.max(time)));
                }
            }
        }
        let is_leaked = |(link, time): &(Triple, f64)| last_shown[link].is_some_and(|last| last >= *time);
        self.links(split).timed_triples().filter(is_leaked).count()
    }

    /// The splits whose links count as known in this split, and so are neither negative samples nor ranking candidates.
    /// During training only the training split is known. Under a split by time, later splits are never known.
    #[doc(hidden)]
    pub fn known_splits(&self, split: Split) -> &'static [Split] {
        if split == Split::Train || self.is_split_by_time() { &Split::ALL[..=split as usize] } else { &Split::ALL }
    }

    /// For each node set, the nodes that appear only after the end of a split's period.
    #[doc(hidden)]
    pub fn later_nodes(&self, split: Split) -> Vec<Vec<u32>> {
        let Some(end) = self.end_of(split) else {
            return vec![Vec::new(); self.graph(split).nodes.len()];
        };
        let later = |times: Vec<f64>| (0..times.len() as u32).filter(|&node| times[node as usize] >= end).collect();
        self.appearances(split).into_iter().map(later).collect()
    }

    /// The time at which each node appears, judged from the edges and links that are known in this split.
    pub(crate) fn appearances(&self, split: Split) -> Vec<Vec<f64>> {
        let known = self.known_splits(split).iter();
        let links = known.flat_map(|&known| self.links(known).timed_triples());
        self.graph(split).appearances(links)
    }

    pub(crate) fn end_of(&self, split: Split) -> Option<f64> {
        self.cuts?.end_of(split)
    }

    pub(super) fn with_cuts(self, cuts: Cuts) -> Self {
        Self { cuts: Some(cuts), ..self }
    }
}
