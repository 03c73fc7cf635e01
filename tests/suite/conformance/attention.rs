//! PyG's attention layers.

use burn::prelude::*;
use burn_gnn::{ops::AttentionWeights, prelude::*};
use burn_gnn_tests::values;

use super::{Case, layers::widths};

/// The edges, with PyG's loops spelled out where ours differ.
///
/// Between two node sets PyG joins the unrelated nodes `i -> i`. Here those are ordinary edges.
fn edges(case: &Case, self_loops: bool) -> Edges {
    let edges = case.edges();
    let (nodes, pairs) = (edges.graph().nodes(), case.pairs().into_iter());
    let Nodes::Bipartite { sources, targets } = nodes else {
        return edges;
    };
    if !self_loops {
        return edges;
    }
    assert!(edges.features().is_none());
    let pairs = pairs
        .filter(|(source, target)| source != target)
        .chain((0..sources.min(targets)).map(|node| (node, node)));
    Graph::from_edges(nodes, pairs, &case.device).unwrap().into()
}

/// Both with and without the weights, which take different kernels.
pub fn verify<L: GraphLayer<NodeFeatures>>(
    case: &Case,
    make: impl Fn() -> (L, Edges),
    with_attention: impl Fn(&L, NodeFeatures, &Edges) -> (Tensor<2>, AttentionWeights),
) {
    let (layer, edges) = make();
    case.verify(layer.forward(case.nodes(), edges));
    let (layer, edges) = make();
    let (output, weights) = with_attention(&layer, case.nodes(), &edges);
    case.verify(output);
    if !case.has("out.alpha") {
        return;
    }
    // PyG deletes the loops that it replaces, and lists the added ones last.
    let (heads, of_edges) = (weights.edges.dims()[1], values(weights.edges));
    let mut listed = Vec::new();
    for ((source, target), row) in edges.graph().topology().edges().zip(of_edges.chunks(heads)) {
        if source == target && weights.self_loops.is_some() {
            assert!(row.iter().all(|&weight| weight == 0.0));
        } else {
            listed.extend(row);
        }
    }
    listed.extend(weights.self_loops.into_iter().flat_map(values));
    case.compare("out.alpha", &listed);
}

pub fn gat(case: &Case) {
    let ((d_input, d_target, d_output), self_loops) = (widths(case), case.flag("add_self_loops", true));
    let config = GatConfig::new(d_input, d_output)
        .with_d_target(d_target)
        .with_d_edge(case.size("edge_dim"))
        .with_heads(case.size("heads").unwrap())
        .with_concat(case.flag("concat", true))
        .with_negative_slope(case.number("negative_slope").unwrap_or(0.2))
        .with_self_loops(self_loops)
        .with_loop_feature(case.number("fill_value"))
        .with_residual(case.flag("residual", false))
        .with_bias(case.flag("bias", true));
    let make = || (case.load(config.init(&case.device)), edges(case, self_loops));
    verify(case, make, |layer, x, edges| layer.forward_with_attention(x, edges));
}

pub fn gat_v2(case: &Case) {
    let ((d_input, d_target, d_output), self_loops) = (widths(case), case.flag("add_self_loops", true));
    let config = GatV2Config::new(d_input, d_output)
        .with_d_target(d_target)
        .with_d_edge(case.size("edge_dim"))
        .with_heads(case.size("heads").unwrap())
        .with_concat(case.flag("concat", true))
        .with_negative_slope(case.number("negative_slope").unwrap_or(0.2))
        .with_self_loops(self_loops)
        .with_shared_weights(case.flag("share_weights", false))
        .with_residual(case.flag("residual", false))
        .with_bias(case.flag("bias", true));
    let make = || (case.load(config.init(&case.device)), edges(case, self_loops));
    verify(case, make, |layer, x, edges| layer.forward_with_attention(x, edges));
}

pub fn transformer(case: &Case) {
    let (d_input, d_target, d_output) = widths(case);
    let config = GraphTransformerConfig::new(d_input, d_output)
        .with_d_target(d_target)
        .with_d_edge(case.size("edge_dim"))
        .with_heads(case.size("heads").unwrap())
        .with_concat(case.flag("concat", true))
        .with_root_weight(case.flag("root_weight", true))
        .with_gate(case.flag("beta", false))
        .with_bias(case.flag("bias", true));
    let make = || (case.load(config.init(&case.device)), case.edges());
    verify(case, make, |layer, x, edges| layer.forward_with_attention(x, edges));
}
