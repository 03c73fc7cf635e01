//! Choosing the part of a graph that a picture shows.

use std::fmt;

use super::{
    Explanation, HeteroExplanation, Target,
    explanation::{EdgeMask, strongest},
    svg::{Arrow, Picture},
    target::Subject,
};
use crate::graph::End;

const DEFAULT_EDGES: usize = 24;
/// Beyond this a picture is unreadable, and its layout slow.
const MAX_EDGES: usize = 200;
/// The type of the nodes of a graph that has one set of them.
const UNTYPED: &str = "node";

type Labels<'a> = Box<dyn Fn(&str, usize) -> String + Send + Sync + 'a>;

/// A picture of the edges with the largest masks. Needs the feature `plot`, which is on by default.
///
/// An arrow is wider and darker the larger its mask is, and the explained node is orange. The
/// same explanation always gives the same picture, whose size does not depend on the graph's.
///
/// ```
/// # use burn::prelude::*;
/// # use burn_gnn::{explain::*, prelude::*};
/// # let device = Device::flex();
/// # let graph = Graph::from_edges(3, [(0, 1), (2, 1)], &device)?;
/// # let (model, x) = (GraphConvConfig::new(8, 3).init(&device), Tensor::ones([3, 8], &device));
/// # let explainer = GnnExplainerConfig::new().with_epochs(5).init();
/// # let explanation = explainer.explain(&model, x, &graph, Target::node(1), |model, x, edges| model.forward(x, edges));
/// let atoms = ["H", "O", "H"];
/// let svg = explanation.drawing().with_edges(10).with_labels(|_, node| atoms[node].into()).to_svg();
/// assert!(svg.starts_with("<svg"));
/// # Ok::<(), GraphError>(())
/// ```
#[must_use]
pub struct Drawing<'a> {
    masks: Vec<&'a EdgeMask>,
    /// The types of each mask's sources and targets.
    types: Vec<[&'a str; 2]>,
    target: &'a Target,
    class: Option<usize>,
    edges: usize,
    labels: Labels<'a>,
}

impl Explanation {
    /// Starts a picture of the explanation.
    pub fn drawing(&self) -> Drawing<'_> {
        let types = match self.edges.topology.nodes().is_bipartite() {
            true => ["source", "target"],
            false => [UNTYPED; 2],
        };
        Drawing::new(vec![&self.edges], vec![types], &self.target, self.class)
    }
}

impl HeteroExplanation {
    /// Starts a picture of the explanation, with the edges of all relations.
    pub fn drawing(&self) -> Drawing<'_> {
        let (masks, types) = self
            .edges
            .iter()
            .map(|(relation, mask)| (mask, [relation.source(), relation.target()]))
            .unzip();
        Drawing::new(masks, types, &self.target, self.class)
    }
}

impl<'a> Drawing<'a> {
    fn new(masks: Vec<&'a EdgeMask>, types: Vec<[&'a str; 2]>, target: &'a Target, class: Option<usize>) -> Self {
        Self {
            masks,
            types,
            target,
            class,
            edges: DEFAULT_EDGES,
            labels: Box::new(|node_type: &str, node: usize| match node_type {
                UNTYPED => node.to_string(),
                _ => format!("{node_type} {node}"),
            }),
        }
    }

    /// Shows up to this many edges instead of 24, and never more than 200.
    pub fn with_edges(self, count: usize) -> Self {
        Self { edges: count.min(MAX_EDGES), ..self }
    }

    /// Labels each node that is shown by a function of its type and its number. Outside a
    /// heterogeneous graph the type is `node`, or in a bipartite one `source` or `target`.
    ///
    /// A label is only ever text: markup is escaped, control characters become spaces, and a long
    /// one is cut.
    pub fn with_labels(self, labels: impl Fn(&str, usize) -> String + Send + Sync + 'a) -> Self {
        Self { labels: Box::new(labels), ..self }
    }

    /// The picture as an SVG image.
    pub fn to_svg(&self) -> String {
        let row = self.target.row;
        let explained = match &self.target.subject {
            Subject::Graph => None,
            Subject::Node => Some((self.types[0][1], row)),
            Subject::TypedNode(name) => Some((name.as_str(), row)),
        };
        let mut nodes = Vec::from_iter(explained);
        let mut arrows = Vec::new();
        for (position, edge) in strongest(&self.masks, self.edges) {
            let (mask, [sources, targets]) = (self.masks[position], self.types[position]);
            let ends = [(sources, End::Source), (targets, End::Target)].map(|(name, end)| {
                let node = (name, mask.topology.ends(end).as_slice()[edge] as usize);
                let known = nodes.iter().position(|&other| other == node);
                known.unwrap_or_else(|| {
                    nodes.push(node);
                    nodes.len() - 1
                })
            });
            arrows.push(Arrow { ends, mask: f64::from(mask.values[edge]) });
        }
        Picture {
            labels: nodes.iter().map(|&(name, node)| (self.labels)(name, node)).collect(),
            marked: explained.map(|_| 0),
            caption: self.caption(arrows.len()),
            arrows,
        }
        .to_svg()
    }

    fn caption(&self, shown: usize) -> String {
        let subject = match self.target.subject {
            Subject::Graph => "Graph",
            Subject::Node | Subject::TypedNode(_) => "Node",
        };
        let class = self.class.map_or(String::new(), |class| format!(", class {class}"));
        let values = self.masks.iter().flat_map(|mask| &mask.values);
        let reached = values.filter(|&&value| value > 0.0).count();
        format!("{subject} {}{class}: the top {shown} of {reached} edges with a mask above 0", self.target.row)
    }
}

impl fmt::Debug for Drawing<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Drawing")
            .field("target", self.target)
            .field("edges", &self.edges)
            .finish_non_exhaustive()
    }
}
