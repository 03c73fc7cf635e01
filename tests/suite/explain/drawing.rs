//! Explanations as SVG, and the example that draws one.

use burn::prelude::*;
use burn_gnn::{explain::Target, prelude::*};
use clap::Parser;

use super::{CLASSES, brief, decisive, on_star, summed, weight};

#[path = "../../../examples/explain_motif.rs"]
#[allow(dead_code, reason = "its `main` is not called")]
mod explain_motif;

/// Something of each element with this name.
fn each<T>(svg: &str, tag: &str, read: impl Fn(roxmltree::Node<'_, '_>) -> T) -> Vec<T> {
    let document = roxmltree::Document::parse(svg).unwrap();
    let elements = document.descendants().filter(|node| node.has_tag_name(tag));
    elements.map(read).collect()
}

/// The nodes' labels, and then the caption.
pub(super) fn texts(svg: &str) -> Vec<String> {
    each(svg, "text", |text| text.text().unwrap().trim().to_string())
}

#[test]
fn a_drawing_shows_the_strongest_edges_and_marks_the_node() {
    let explanation = on_star(decisive(), CLASSES, Target::node(0));
    let svg = explanation.drawing().to_svg();
    assert_eq!(svg, explanation.drawing().to_svg());
    let opacities: Vec<f64> = each(&svg, "polyline", |line| line.attribute("opacity").unwrap().parse().unwrap());
    assert!(opacities.len() == 3 && opacities.is_sorted(), "{opacities:?}");
    assert!(opacities[0] < 0.5 && opacities[2] > 0.5, "{opacities:?}");
    let fills = each(&svg, "circle", |node| node.attribute("fill").unwrap().to_string());
    assert!(fills.len() == 4 && !fills[1..].contains(&fills[0]), "{fills:?}");
    assert_eq!(
        texts(&explanation.drawing().with_edges(1).to_svg()),
        ["0", "1", "Node 0, class 0: the top 1 of 3 edges with a mask above 0"]
    );
}

#[test]
fn labels_stay_text() {
    let long = "é".repeat(10_000);
    let labels = ["</text><script/>", "\"'&amp;]]><!--", "a\0b\u{1b}c\u{ffff}d", long.as_str()];
    let explanation = on_star(brief(), CLASSES, Target::node(0));
    let svg = explanation.drawing().with_labels(|_, node| labels[node].into()).to_svg();
    assert!(each(&svg, "script", |_| ()).is_empty());
    let (texts, cut) = (texts(&svg), format!("{}…", "é".repeat(24)));
    for expected in [labels[0], labels[1], "a b c d", cut.as_str()] {
        assert!(texts.iter().any(|text| text == expected), "{texts:?}");
    }
}

#[test]
fn a_drawing_of_a_large_graph_is_bounded() {
    let device = &Device::flex();
    let graph = Graph::complete(50, true, device).unwrap();
    let pool = GlobalPoolConfig::new(Reduce::Mean).init();
    let explanation = brief().init().explain(
        &weight(CLASSES, device),
        Tensor::ones([50, 3], device),
        &graph,
        Target::graph(0).regression(),
        |weight, x, edges| pool.forward(summed(weight, x, edges), edges.graph()),
    );
    let svg = explanation.drawing().with_edges(usize::MAX).to_svg();
    assert!(svg.len() < 100_000);
    assert_eq!(texts(&svg).last().unwrap(), "Graph 0: the top 200 of 2500 edges with a mask above 0");
}

#[test]
fn the_example_recovers_its_houses() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("house.svg");
    let flags = ["example", "--nodes", "3", "--svg", path.to_str().unwrap()];
    let scores = explain_motif::run(&explain_motif::Args::try_parse_from(flags).unwrap()).unwrap();
    let figures = [scores.accuracy, scores.auc, scores.precision];
    assert!(figures.iter().all(|&figure| figure > 0.75), "{figures:?}");
    assert_eq!(texts(&std::fs::read_to_string(path).unwrap())[0], "wall 60");
}
