//! Dense batches. `oracle/objectives.py` says how their results are laid out.

use burn::prelude::*;
use burn_gnn::prelude::*;
use burn_gnn_tests::values;

use super::Case;

fn dense(case: &Case) -> DenseGraph {
    let Some(merged) = case.config["merged"].as_array() else { return DenseGraph::new(case.edges()) };
    let members = Vec::from_iter(case.ids("in.batch").into_iter().map(|graph| merged[graph].as_u64().unwrap()));
    let members = Index::new(*members.last().unwrap() as usize + 1, members, &case.device).unwrap();
    DenseGraph::new(case.graph().with_membership(&members).unwrap().weighted(case.leaf::<1>("in.edge_weight")))
}

fn widths(case: &Case) -> (usize, usize) {
    (case.size("in_channels").unwrap(), case.size("out_channels").unwrap())
}

fn verify_layer(case: &Case, forward: impl Fn(Tensor<3>, &DenseGraph) -> Tensor<3>) {
    let graph = dense(case);
    case.verify(forward(graph.pad(case.leaf("in.x")), &graph));
}

pub fn to_dense(case: &Case) {
    let (graph, padding, x) = (dense(case), Padding::new(&case.graph()), case.leaf::<2>("in.x"));
    let padded = padding.pad(x.clone());
    assert_eq!(values(graph.unpad(padded.clone())), values(x));
    let mask = padding.mask().float().autodiff().flatten(0, 1);
    case.verify(Tensor::<1>::cat(vec![padded.flatten(0, 2), graph.adjacency().flatten(0, 2), mask], 0));
}

pub fn dense_gcn(case: &Case) {
    let (d_input, d_output) = widths(case);
    let config = DenseGcnConfig::new(d_input, d_output).with_self_loops(case.call["add_loop"] != false);
    let layer = case.load(config.with_bias(case.flag("bias", true)).init(&case.device));
    verify_layer(case, |x, graph| layer.forward(x, graph));
}

pub fn dense_sage(case: &Case) {
    let (d_input, d_output) = widths(case);
    let config = DenseSageConfig::new(d_input, d_output).with_normalize(case.flag("normalize", false));
    let layer = case.load(config.init(&case.device));
    verify_layer(case, |x, graph| layer.forward(x, graph));
}

pub fn dense_graph_conv(case: &Case) {
    let (d_input, d_output) = widths(case);
    let layer = case.load(DenseGraphConvConfig::new(d_input, d_output).init(&case.device));
    verify_layer(case, |x, graph| layer.forward(x, graph));
}

fn verify_pool(case: &Case, pool: fn(&DenseGraph, Tensor<3>, Tensor<3>) -> Clustered) {
    let graph = dense(case);
    let pooled = pool(&graph, graph.pad(case.leaf("in.x")), graph.pad(case.leaf("in.s")));
    let [x, adjacency] = [pooled.x, pooled.graph.adjacency()].map(|values| values.flatten(0, 2));
    case.verify(Tensor::cat(vec![x, adjacency, pooled.structure_loss, pooled.assignment_loss], 0));
}

pub fn diff_pool(case: &Case) {
    verify_pool(case, DenseGraph::diff_pool);
}

pub fn min_cut_pool(case: &Case) {
    verify_pool(case, DenseGraph::min_cut_pool);
}
