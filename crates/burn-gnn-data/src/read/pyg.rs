//! PyTorch Geometric's data, as `examples/pyg_export.py` writes it. `docs/data.md` has the format.

use std::collections::{BTreeMap, BTreeSet};

use burn_gnn_graph::Topology;
use safetensors::{Dtype, SafeTensors};
use serde::Deserialize;

use super::{
    Array, Contents, Notes,
    archive::{self, Archive, Pairs, SPLIT_NAMES, pairs},
};
use crate::{
    DataError, EdgeSet, Field, Fields, GraphData, GraphDataset, Labels, LinkDataset, Links, NodeDataset, NodeSet,
    Relation, Role, Split,
    error::ensure,
    file::{Input, blame},
    graph::nodes_between,
    limits::claimed_nodes,
};

const KEY: &str = "burn-gnn.graph";
const VERSION: u32 = 1;

#[derive(Deserialize)]
struct Description {
    version: u32,
    node_types: Vec<String>,
    edge_types: Vec<(String, String, String)>,
    /// The text attributes, keyed by the names that they would have as tensors.
    texts: BTreeMap<String, Vec<String>>,
}

pub fn read(input: &Input, split_number: Option<usize>, notes: &Notes) -> Result<Contents, DataError> {
    let (path, bytes) = (&input.path, input.bytes()?);
    let damaged = |error: &dyn std::fmt::Display| blame(path)(format!("it is damaged or cut short: {error}"));
    let (_, header) = SafeTensors::read_metadata(&bytes).map_err(|error| damaged(&error))?;
    let description = header.metadata().as_ref().and_then(|metadata| metadata.get(KEY));
    let description = description
        .ok_or_else(|| blame(path)("it holds tensors, but no graph; write one with `examples/pyg_export.py`".into()))?;
    let description: Description = serde_json::from_str(description).map_err(|error| damaged(&error))?;
    ensure!(
        description.version == VERSION,
        blame(path),
        "it has version {} of the format, and this release reads {VERSION}",
        description.version
    );
    let tensors = SafeTensors::deserialize(&bytes).map_err(|error| damaged(&error))?;
    let load = |name: &str| {
        let tensor = tensors.tensor(name).map_err(|error| damaged(&error))?;
        let kind = match tensor.dtype() {
            Dtype::BOOL => "|b1",
            Dtype::I64 => "<i8",
            Dtype::F32 => "<f4",
            Dtype::F64 => "<f8",
            other => return Err(damaged(&format!("`{name}` has the type {other}"))),
        };
        let array = Array::decode(&kind.parse().expect("it is a type"), tensor.shape().into(), tensor.data());
        array.map_err(|cause| blame(path)(format!("in `{name}`: {cause}")))
    };
    let names = tensors.names().into_iter().map(String::from);
    let archive = Archive::new(path, names, Box::new(load), notes).with_split_number(split_number);
    let unused_texts = description.texts.keys().cloned().collect();
    let mut reader = Reader { archive, description, unused_texts, bytes: bytes.len() };
    let contents = reader.contents().map_err(|error| error.within(path))?;
    reader.archive.unused.append(&mut reader.unused_texts);
    reader.archive.warn_of_unused();
    Ok(contents)
}

struct Reader<'a> {
    archive: Archive<'a>,
    description: Description,
    unused_texts: BTreeSet<String>,
    bytes: usize,
}

fn prefix_of(relation: &Relation) -> String {
    format!("edges/{relation}/")
}

impl Reader<'_> {
    fn contents(&mut self) -> Result<Contents, DataError> {
        let (mut nodes, mut sizes) = (Vec::new(), Vec::new());
        for name in self.description.node_types.clone() {
            self.archive.prefix = format!("nodes/{name}/");
            let counts = self.required("num_nodes", "the nodes of each graph")?;
            let count = claimed_nodes(counts.iter().map(|&count| u64::from(count)).sum(), self.bytes);
            let mut set = NodeSet::new(name, count.map_err(DataError::Invalid)?);
            if let Some((role, field)) = self.archive.node_inputs()? {
                set.fields.insert(role, field)?;
            }
            self.archive.times(&["time", "node_time"], &mut set.fields)?;
            nodes.push(set);
            sizes.push(counts);
        }
        let mut graph = GraphData::from_sets(nodes, [])?;
        let is_plain = graph.nodes.len() == 1 && self.description.edge_types.len() == 1;
        let members = Some(&sizes[0][..]).filter(|sizes| is_plain && sizes.len() > 1);
        let edge_types = self.description.edge_types.clone().into_iter();
        let edges = edge_types.map(|relation| self.edge_set(relation.into(), &graph, is_plain, members));
        graph = GraphData::from_sets(graph.nodes.clone(), edges.collect::<Result<Vec<_>, _>>()?)?;
        if let Some(members) = members {
            return self.graphs(graph, members.len());
        }
        // Several heterogeneous graphs stay one disjoint union with a field `batch`, as in a PyG batch.
        for (set, counts) in graph.nodes.iter_mut().zip(&sizes).filter(|(_, counts)| counts.len() > 1) {
            let batch = counts
                .iter()
                .zip(0..)
                .flat_map(|(&count, graph)| std::iter::repeat_n(f64::from(graph), count as usize));
            set.fields.insert("batch".into(), Field::numbers(batch.collect()))?;
        }
        self.one_graph(graph)
    }

    fn required(&mut self, name: &str, what: &str) -> Result<Vec<u32>, DataError> {
        let found = self.archive.indices(&[name], what)?;
        found.ok_or_else(|| DataError::Invalid(format!("it lacks `{}{name}`", self.archive.prefix)))
    }

    fn edge_set(
        &mut self,
        relation: Relation,
        graph: &GraphData,
        is_plain: bool,
        members: Option<&[u32]>,
    ) -> Result<EdgeSet, DataError> {
        self.archive.prefix = prefix_of(&relation);
        let edges = self.archive.take(&["edge_index"], "the edges")?.map(|array| pairs(&array, true));
        let edges = edges.transpose()?.unwrap_or_default();
        let counts = self.required("num_edges", "the edges of each graph")?;
        let ends = [graph.node_type(relation.source())?, graph.node_type(relation.target())?];
        let topology = match members {
            Some(sizes) => batch(&edges, sizes, &counts)?,
            None => Topology::from_edges(nodes_between(ends, |set| graph.nodes[set].count()), edges)?,
        };
        let mut set = EdgeSet::new(relation, topology);
        self.archive.edge_fields(&mut set.fields)?;
        if !set.fields.contains(&Role::Times) {
            self.archive.times(&["time"], &mut set.fields)?;
        }
        if is_plain {
            self.archive.relations(&mut set.fields)?;
        }
        Ok(set)
    }

    /// Every attribute without a role becomes a named field.
    fn take_the_rest(&mut self, prefix: String, fields: &mut Fields) -> Result<(), DataError> {
        for (name, texts) in &self.description.texts {
            if let Some(own) = name.strip_prefix(&prefix).filter(|_| texts.len() == fields.rows()) {
                fields.insert(own.into(), Field::categories(texts.iter().map(String::as_str))?)?;
                self.archive.notes.add(self.archive.path, format!("text `{name}`: a named field"));
                self.unused_texts.remove(name);
            }
        }
        self.archive.prefix = prefix;
        self.archive.take_the_rest(fields)
    }

    fn with_the_rest(&mut self, mut graph: GraphData) -> Result<GraphData, DataError> {
        for set in &mut graph.nodes {
            self.take_the_rest(format!("nodes/{}/", set.name), &mut set.fields)?;
        }
        for set in &mut graph.edges {
            self.take_the_rest(prefix_of(&set.relation), &mut set.fields)?;
        }
        Ok(graph)
    }

    fn graphs(&mut self, graph: GraphData, count: usize) -> Result<Contents, DataError> {
        let graph = self.with_the_rest(graph)?;
        self.archive.prefix = "graphs/".into();
        let mut dataset = GraphDataset::from_joined(graph, self.archive.labels()?.unwrap_or(Labels::unknown(count)))?;
        for split in Split::ALL {
            if let Some(graphs) = self.archive.split(split, count)? {
                dataset = dataset.with_split(split, graphs)?;
            }
        }
        let mut fields = Fields::new(count);
        self.take_the_rest("graphs/".into(), &mut fields)?;
        let with_field =
            |dataset: GraphDataset, (role, field): (&Role, &Field)| dataset.with_field(role.clone(), field.clone());
        fields.iter().try_fold(dataset, with_field).map(Contents::Graphs)
    }

    fn one_graph(&mut self, graph: GraphData) -> Result<Contents, DataError> {
        let has = |set: &&NodeSet, names: &[&str]| {
            names
                .iter()
                .any(|name| self.archive.unused.contains(&format!("nodes/{}/{name}", set.name)))
        };
        // `RandomLinkSplit` leaves the nodes' labels in place, but the links are what is to be predicted.
        if (self.archive.unused.iter()).any(|name| name.ends_with("/edge_label_index")) {
            return self.links(graph);
        }
        let labelled = graph.nodes.iter().filter(|set| has(set, &["y", "train_y"]));
        let Some(set) = labelled.min_by_key(|set| !has(set, &["train_mask", "train_idx"])).cloned() else {
            return self.links(graph);
        };
        self.archive.prefix = format!("nodes/{}/", set.name);
        let dataset = match self.archive.labels()? {
            Some(labels) => self.archive.with_splits(NodeDataset::of_type(graph, &set.name, labels)?)?,
            None => self.labelled_by_split(graph, &set)?,
        };
        dataset.map_graph(|graph| self.with_the_rest(graph)).map(Contents::Nodes)
    }

    /// Reads labels that are given for each split, as in PyG's `Entities`: `train_idx` with `train_y`.
    fn labelled_by_split(&mut self, graph: GraphData, set: &NodeSet) -> Result<NodeDataset, DataError> {
        let (mut classes, mut splits) = (vec![f32::NAN; set.count()], Vec::new());
        for split in Split::ALL {
            let names = Vec::from_iter(SPLIT_NAMES[split as usize].iter().map(|word| format!("{word}_y")));
            let nodes = self.archive.split(split, set.count())?.unwrap_or_default();
            let own = self.archive.indices(&names, "the labels")?.unwrap_or_default();
            ensure!(
                own.len() == nodes.len(),
                DataError::Invalid,
                "there are {} labels for {} {split} nodes",
                own.len(),
                nodes.len()
            );
            nodes.iter().zip(own).for_each(|(&node, class)| classes[node] = class as f32);
            splits.push((split, nodes));
        }
        let dataset = NodeDataset::of_type(graph, &set.name, Labels::from_numbers(1, classes)?)?;
        splits
            .into_iter()
            .try_fold(dataset, |dataset, (split, nodes)| dataset.with_split(split, nodes))
    }

    /// Reads each split's links, which are either listed separately or selected from the edges by a mask. With masks,
    /// only the training edges are kept for message passing.
    fn links(&mut self, mut graph: GraphData) -> Result<Contents, DataError> {
        let has_links = |set: &EdgeSet| {
            let mut names = ["train_mask", "train_edge_index", "edge_label_index"].into_iter();
            names.any(|name| self.archive.unused.contains(&format!("{}{name}", prefix_of(&set.relation))))
        };
        let Some(at) = graph.edges.iter().position(has_links) else {
            return self.with_the_rest(graph).map(Contents::Graph);
        };
        self.archive.prefix = prefix_of(&graph.edges[at].relation);
        let (triples, mut parts, mut training) = (Vec::from_iter(graph.triples(at)), Vec::new(), None);
        for split in Split::ALL {
            if let Some(edges) = self.archive.split(split, triples.len())? {
                let edges = Vec::from_iter(edges.into_iter().map(|edge| edge as u32));
                let own = edges.iter().map(|&edge| triples[edge as usize]).collect();
                parts.push((split, Links::from_edges(own, graph.edges[at].fields.select(&edges))?));
                training = training.or(Some(edges));
            } else if let Some(links) = self.listed_links(split, at)? {
                parts.push((split, links));
            }
        }
        graph = self.with_the_rest(graph)?;
        if let Some(edges) = training {
            let set = &graph.edges[at];
            graph.edges[at] = set.rearrange(set.topology.select_edges(&edges)?.0, &edges);
        }
        let with_links = |dataset: LinkDataset, (split, links)| dataset.with_links(split, links);
        parts.into_iter().try_fold(LinkDataset::new(graph), with_links).map(Contents::Links)
    }

    fn listed_links(&mut self, split: Split, set: usize) -> Result<Option<Links>, DataError> {
        let named =
            |part: &str| Vec::from_iter(SPLIT_NAMES[split as usize].iter().map(|word| format!("{word}_edge_{part}")));
        let mut names = named("index");
        names.extend((split == Split::Train).then(|| "edge_label_index".into()));
        let Some(array) = self.archive.take(&names, &format!("the {split} links"))? else {
            return Ok(None);
        };
        let links = Links::new(pairs(&array, true)?)?;
        let relations = self.archive.indices(&named("type"), "their relations")?;
        let count = links.len();
        let links = links.with_relations(relations.unwrap_or_else(|| vec![set as u32; count]))?;
        match self.archive.take(&["edge_label"], "their labels")? {
            Some(labels) => links.with_labels(archive::labels(&labels)?).map(Some),
            None => Ok(Some(links)),
        }
    }
}

/// Builds a batch of graphs from edges whose node indices run through all the graphs.
fn batch(edges: &Pairs, sizes: &[u32], counts: &[u32]) -> Result<Topology, DataError> {
    let total: usize = counts.iter().map(|&count| count as usize).sum();
    ensure!(
        counts.len() == sizes.len() && total == edges.len(),
        DataError::Invalid,
        "its `num_edges` does not match its edges or its number of graphs"
    );
    let (mut members, mut rest, mut first) = (Vec::new(), &edges[..], 0u32);
    for (&size, &count) in sizes.iter().zip(counts) {
        let own = rest.split_off(..count as usize).unwrap_or_default().iter();
        members.push(Topology::from_edges(
            size as usize,
            own.map(|(source, target)| (source.wrapping_sub(first), target.wrapping_sub(first))),
        )?);
        first += size;
    }
    Ok(Topology::batch(&members)?)
}
