//! Selects the part of a graph that a drawing shows.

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
/// The name of the node type in a homogeneous graph.
const UNTYPED: &str = "node";

type Labels<'a> = Box<dyn Fn(&str, usize) -> String + Send + Sync + 'a>;

/// A drawing of the edges with the largest mask values. It needs the Cargo feature `plot`, which is on by default.
///
/// A larger mask value gives a wider and darker arrow, and the explained node is orange. The same explanation always
/// gives the same drawing, and the size of the drawing does not depend on the size of the graph.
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
    /// Returns a [`Drawing`] of the explanation, which you can configure and render as SVG.
    pub fn drawing(&self) -> Drawing<'_> {
        let types = match self.edges.topology.nodes().is_bipartite() {
            true => ["source", "target"],
            false => [UNTYPED; 2],
        };
        Drawing::new(vec![&self.edges], vec![types], &self.target, self.class)
    }
}

impl HeteroExplanation {
    /// Returns a [`Drawing`] of the explanation with the edges of all relations, which you can configure and render as
    /// SVG.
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

    /// Sets the maximum number of edges to show. The default is 24, and larger values are capped at 200.
    pub fn with_edges(self, count: usize) -> Self {
        Self { edges: count.min(MAX_EDGES), ..self }
    }

    /// Sets the function that labels each node in the drawing, given its node type and its index.
    ///
    /// In a homogeneous graph the type is `node`, and in a bipartite graph it is `source` or `target`.
    ///
    /// A label is always plain text: markup is escaped, control characters become spaces, and a label is truncated to
    /// 24 characters.
    pub fn with_labels(self, labels: impl Fn(&str, usize) -> String + Send + Sync + 'a) -> Self {
        Self { labels: Box::new(labels), ..self }
    }

    /// Renders the drawing as an SVG image.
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
