//! GNNExplainer, on models whose right explanation is known.

use burn::{
    module::Param,
    nn::{BatchNorm, BatchNormConfig, Dropout, DropoutConfig},
    prelude::*,
};
use burn_gnn::{
    explain::{Explanation, FeatureMask, GnnExplainerConfig, Target},
    prelude::*,
};
use burn_gnn_tests::{devices, values};

use crate::misuse::refused;

mod drawing;

/// Node 0 hears one feature from each of three nodes. The last edge is out of its reach.
const STAR: [(usize, usize); 4] = [(1, 0), (2, 0), (3, 0), (4, 5)];
/// The first feature speaks for class 0, the second less for class 1, and the third hardly at all.
const CLASSES: [[f32; 2]; 3] = [[4.0, 0.0], [0.0, 2.0], [0.01, 0.0]];

type Weight = Param<Tensor<2>>;

fn star(device: &Device) -> (Graph, Tensor<2>) {
    let x: [[f32; 3]; 6] =
        [[0.0, 0.0, 0.0], [1.0, 0.0, 0.0], [0.0, 1.0, 0.0], [0.0, 0.0, 1.0], [0.0, 0.0, 1.0], [0.0, 0.0, 0.0]];
    (Graph::from_edges(6, STAR, device).unwrap(), Tensor::from_floats(x, device))
}

fn weight<const WIDTH: usize>(rows: [[f32; WIDTH]; 3], device: &Device) -> Weight {
    Param::from_tensor(Tensor::from_floats(rows, device))
}

fn summed(weight: &Weight, x: Tensor<2>, edges: &Edges) -> Tensor<2> {
    ops::aggregate(x, edges, Reduce::Sum).matmul(weight.val())
}

/// Settles in few steps and, without the edges' entropy, wherever the masks start.
fn decisive() -> GnnExplainerConfig {
    GnnExplainerConfig::new()
        .with_epochs(40)
        .with_learning_rate(0.2)
        .with_edge_size(0.05)
        .with_edge_entropy(0.0)
        .with_feature_size(0.1)
}

fn brief() -> GnnExplainerConfig {
    GnnExplainerConfig::new().with_epochs(3)
}

fn on_star<const WIDTH: usize>(config: GnnExplainerConfig, rows: [[f32; WIDTH]; 3], target: Target) -> Explanation {
    let device = &Device::flex();
    let (graph, x) = star(device);
    config.init().explain(&weight(rows, device), x, &graph, target, summed)
}

/// The positions of the values above a half.
fn kept<T: Copy + Into<f64>>(mask: &[T]) -> Vec<usize> {
    let is_kept = |&at: &usize| Into::<f64>::into(mask[at]) > 0.5;
    (0..mask.len()).filter(is_kept).collect()
}

#[test]
fn a_node_is_explained_by_the_edge_and_feature_of_its_class() {
    for device in &devices() {
        let (graph, x) = star(device);
        let explanation = decisive().with_feature_mask(FeatureMask::PerFeature).init().explain(
            &weight(CLASSES, device),
            x,
            &graph,
            Target::node(0),
            summed,
        );
        assert_eq!(explanation.class(), Some(0));
        assert_eq!(kept(explanation.edge_mask()), [0]);
        assert_eq!(explanation.edge_mask()[3], 0.0);
        assert_eq!(explanation.top_edges(1), [0]);
        assert_eq!(explanation.top_edges(9).len(), 3);
        let features = explanation.feature_mask().unwrap();
        assert!(!features.is_autodiff());
        assert_eq!(kept(&values(features)), [0]);
    }
}

#[test]
fn a_chosen_class_a_logit_and_a_value_each_have_their_edges() {
    let (node, logit) = (Target::node(0), [[4.0], [-2.0], [0.01]]);
    let found = |explanation: Explanation| (explanation.class(), kept(explanation.edge_mask()));
    let chosen = on_star(decisive(), CLASSES, node.clone().with_class(1));
    assert_eq!(found(chosen), (Some(1), vec![1]));
    let positive = on_star(decisive(), logit, node.clone());
    assert_eq!(found(positive), (Some(1), vec![0]));
    let negative = on_star(decisive(), logit, node.clone().with_class(0));
    assert_eq!(found(negative), (Some(0), vec![1]));
    let value = on_star(decisive(), [[4.0], [2.0], [0.01]], node.regression());
    assert_eq!(found(value), (None, vec![0, 1]));
}

#[test]
fn a_graph_of_a_batch_is_explained_by_its_own_edges() {
    let device = &Device::flex();
    let (graph, x) = star(device);
    let pool = GlobalPoolConfig::new(Reduce::Sum).init();
    let explanation = decisive().init().explain(
        &weight(CLASSES, device),
        Tensor::cat(vec![x.clone(), x], 0),
        Graph::batch([&graph, &graph]).unwrap(),
        Target::graph(1),
        |weight, x, edges| pool.forward(summed(weight, x, edges), edges.graph()),
    );
    assert_eq!(explanation.edge_mask()[..4], [0.0; 4]);
    assert_eq!(kept(explanation.edge_mask()), [4]);
}

#[test]
fn features_out_of_reach_get_zero_in_every_shape_of_mask() {
    for (kind, dims, reached) in [
        (FeatureMask::PerFeature, [1, 3], [0, 1, 2]),
        (FeatureMask::PerNode, [6, 1], [1, 2, 3]),
        (FeatureMask::PerNodeAndFeature, [6, 3], [3, 7, 11]),
    ] {
        let explanation = on_star(brief().with_feature_mask(kind), CLASSES, Target::node(0));
        let mask = explanation.feature_mask().unwrap();
        assert_eq!(mask.dims(), dims);
        let mask = values(mask);
        let positive: Vec<usize> = (0..mask.len()).filter(|&at| mask[at] > 0.0).collect();
        assert_eq!(positive, reached, "{kind:?}");
    }
    let unmasked = on_star(brief(), CLASSES, Target::node(0));
    assert!(unmasked.feature_mask().is_none());
}

#[test]
fn the_mask_multiplies_existing_weights_and_leaves_their_autodiff_graph_alone() {
    let device = &Device::flex().autodiff();
    let (graph, x) = star(device);
    let leaf = Tensor::<1>::from_floats([0.0, 1.0, 0.5, 0.5], device).require_grad();
    let (weights, x) = (leaf.clone() * 2.0, x.require_grad() * 1.0);
    let explanation = decisive().init().explain(
        &weight(CLASSES, device),
        x.clone(),
        graph.weighted(weights.clone()),
        Target::node(0),
        summed,
    );
    assert_eq!(explanation.class(), Some(1));
    assert_eq!(explanation.edge_mask()[0], 0.0);
    assert_eq!(kept(explanation.edge_mask()), [1]);
    let grads = (weights.sum() + x.sum()).backward();
    assert_eq!(values(leaf.grad(&grads).unwrap()), [2.0; 4]);
}

#[test]
fn every_layer_is_explained_with_its_edge_features_and_relations() {
    let device = &Device::flex();
    let (graph, x) = star(device);
    let plain = &Edges::from(&graph);
    let featured = &graph.with_features(Tensor::ones([4, 3], device));
    let typed = &graph.with_relations(&Index::new(2, [0, 1, 1, 0], device).unwrap());
    let mlp = |widths: [usize; 2]| MlpConfig::new(widths.into()).init(device);
    let layers: [(AnyLayer, &Edges); 15] = [
        (GcnConfig::new(3, 4).init(device).into(), plain),
        (SgcConfig::new(3, 4).init(device).into(), plain),
        (SageConfig::new(3, 4).init(device).into(), plain),
        (GraphConvConfig::new(3, 4).init(device).into(), plain),
        (GinConfig::new().init(mlp([3, 4]), device).into(), plain),
        (GatConfig::new(3, 4).init(device).into(), plain),
        (GatV2Config::new(3, 4).init(device).into(), plain),
        (GraphTransformerConfig::new(3, 4).init(device).into(), plain),
        (CgConvConfig::new(3).init(device).into(), plain),
        (ResGatedConfig::new(3, 4).init(device).into(), plain),
        (EdgeConvConfig::new().init(mlp([6, 4])).into(), plain),
        (GineConfig::new(3).init(mlp([3, 4]), device).into(), featured),
        (NnConvConfig::new(3, 4).init(mlp([3, 12]), device).into(), featured),
        (RgcnConfig::new(3, 4, 2).init(device).into(), typed),
        (RgatConfig::new(3, 4, 2).init(device).into(), typed),
    ];
    for (layer, edges) in layers {
        for kind in [FeatureMask::None, FeatureMask::PerFeature] {
            let explanation = brief().with_feature_mask(kind).init().explain(
                &layer,
                x.clone(),
                edges,
                Target::node(0),
                |layer, x, edges| layer.forward(x, edges),
            );
            assert!(!explanation.top_edges(1).is_empty(), "{layer:?}");
            assert_eq!(explanation.edge_mask()[3], 0.0, "{layer:?}");
        }
    }
}

#[derive(Module, Debug)]
struct Noisy {
    layer: Gat,
    norm: BatchNorm,
    dropout: Dropout,
}

impl Noisy {
    fn apply(&self, x: Tensor<2>, edges: &Edges) -> Tensor<2> {
        let x = self.layer.forward(x, edges);
        self.dropout.forward(self.norm.forward(x))
    }
}

#[test]
fn a_model_in_training_is_evaluated_and_left_as_it_was() {
    let device = &Device::flex().autodiff();
    let (graph, x) = star(device);
    let model = Noisy {
        layer: GatConfig::new(3, 4).with_attention_dropout(0.5).with_dropout(0.5).init(device),
        norm: BatchNormConfig::new(4).init(device),
        dropout: DropoutConfig::new(0.5).init(),
    };
    _ = model.apply(x.clone(), &Edges::from(&graph)).sum().backward();
    let statistics = || {
        let norm = model.valid().norm;
        [norm.running_mean.value(), norm.running_var.value()].map(values)
    };
    let before = statistics();

    let explainer = brief().init();
    let explain = |model: &Noisy, x: Tensor<2>| explainer.explain(model, x, &graph, Target::node(0), Noisy::apply);
    let in_training = explain(&model, x.clone());
    let evaluated = explain(&model.valid(), x.without_autodiff());
    assert_eq!(in_training.edge_mask(), evaluated.edge_mask());
    // Batch statistics would bring the last edge into reach.
    assert_eq!(in_training.edge_mask()[3], 0.0);
    assert_eq!(statistics(), before);
    assert!(model.norm.training.is_enabled() && model.norm.gamma.val().is_require_grad());
}

#[test]
fn the_seed_alone_decides_the_masks() {
    let masks = |seed| {
        let config = brief().with_feature_mask(FeatureMask::PerNode);
        let explanation = on_star(config.with_seed(seed), CLASSES, Target::node(0));
        (explanation.edge_mask().to_vec(), values(explanation.feature_mask().unwrap()))
    };
    assert_eq!(masks(1), masks(1));
    assert_ne!(masks(1), masks(2));
}

#[test]
fn a_graph_without_edges_and_a_node_without_any_have_empty_explanations() {
    for device in &devices() {
        let graph = Graph::from_edges(2, Vec::<(usize, usize)>::new(), device).unwrap();
        let layer = GraphConvConfig::new(3, 2).init(device);
        for kind in [FeatureMask::None, FeatureMask::PerNode] {
            let explanation = brief().with_feature_mask(kind).init().explain(
                &layer,
                Tensor::ones([2, 3], device),
                &graph,
                Target::node(1),
                |layer, x, edges| layer.forward(x, edges),
            );
            assert!(explanation.edge_mask().is_empty() && explanation.top_edges(3).is_empty());
            if let Some(mask) = explanation.feature_mask().map(values) {
                assert!(mask[0] == 0.0 && mask[1] > 0.0, "{mask:?}");
            }
            assert_eq!(drawing::texts(&explanation.drawing().to_svg())[0], "1");
        }
    }
    let unheard = on_star(brief(), CLASSES, Target::node(4));
    assert_eq!(unheard.edge_mask(), [0.0; 4]);
}

#[test]
fn heterogeneous_layers_get_a_mask_for_each_relation_and_type() {
    let device = &Device::flex().autodiff();
    let (buys, returns, follows) = (("user", "buys", "item"), ("user", "returns", "item"), ("user", "follows", "user"));
    let graph = HeteroGraph::new([("user", 3), ("item", 2)], device)
        .and_then(|graph| graph.with_edges(buys, [(0, 0), (1, 0), (2, 1)]))
        .and_then(|graph| graph.with_edges(returns, Vec::<(usize, usize)>::new()))
        .and_then(|graph| graph.with_edges(follows, [(0, 1)]))
        .unwrap()
        .weighted(buys, Tensor::from_floats([2.0, 0.0, 1.0], device));
    let x = ByType::from([("user", Tensor::ones([3, 3], device)), ("item", Tensor::ones([2, 3], device))]);
    let hetero = HeteroConfig::new()
        .init([buys, returns, follows].map(|relation| (relation, GraphConvConfig::new(3, 4).init(device))));
    let hgt = HgtConfig::for_graph(&graph, |_| 3, 4).init(device);
    let target = Target::typed_node("item", 0);
    for kind in [FeatureMask::None, FeatureMask::PerNode] {
        let explainer = brief().with_feature_mask(kind).init();
        for explanation in [
            explainer.explain_hetero(&hetero, x.clone(), &graph, target.clone(), |model, x, graph| {
                model.forward(x, graph)["item"].clone()
            }),
            explainer.explain_hetero(&hgt, x.clone(), &graph, target.clone(), |model, x, graph| {
                model.forward(x, graph)["item"].clone()
            }),
        ] {
            let top = explanation.top_edges(9);
            assert_eq!(top.len(), 1);
            assert_eq!((top[0].0.name(), top[0].1), ("buys", 0));
            assert_eq!(explanation.edge_mask(follows).unwrap(), [0.0]);
            assert!(explanation.edge_mask(returns).unwrap().is_empty());
            let users = explanation.feature_mask("user").map(values);
            assert_eq!(users.is_some(), kind == FeatureMask::PerNode);
            assert!(users.is_none_or(|mask| mask[0] > 0.0 && mask[2] == 0.0));
            assert_eq!(drawing::texts(&explanation.drawing().to_svg())[..2], ["item 0", "user 0"]);
        }
    }
    refused("GnnExplainer: the graph has no node type `shop`", || {
        let target = Target::typed_node("shop", 0);
        brief().init().explain_hetero(&hgt, x, &graph, target, |_, x, _| x["item"].clone())
    });
}

#[test]
fn mistakes_are_named() {
    refused("GnnExplainer: cannot explain row 6 of an output of shape [6, 2]", || {
        on_star(brief(), CLASSES, Target::node(6))
    });
    refused("GnnExplainer: cannot explain class 2 of an output with 2", || {
        on_star(brief(), CLASSES, Target::node(0).with_class(2))
    });
    refused("GnnExplainer: this graph has no node types", || on_star(brief(), CLASSES, Target::typed_node("user", 0)));
    refused("GnnExplainer: row 0 of the output is not finite", || on_star(brief(), [[f32::NAN]; 3], Target::node(0)));
    refused("GnnExplainer: `epochs` is 0", || brief().with_epochs(0).init());
    refused("GnnExplainer: `edge_size` is -1", || brief().with_edge_size(-1.0).init());

    let device = &Device::flex().autodiff();
    let ((graph, x), model) = (star(device), weight(CLASSES, device));
    let (unmasked, explainer) = (Edges::from(&graph), brief().with_feature_mask(FeatureMask::PerFeature).init());
    let attempt = |forward: &dyn Fn(&Weight, Tensor<2>, &Edges) -> Tensor<2>| {
        explainer.explain(&model, x.clone(), &graph, Target::node(0), forward)
    };
    refused("GnnExplainer: the output does not depend on the masks", || {
        attempt(&|model, _, _| summed(model, x.clone(), &unmasked))
    });
    refused("GnnExplainer: the output does not depend on the edge mask", || {
        attempt(&|model, x, _| summed(model, x, &unmasked))
    });
    refused("GnnExplainer: the output does not depend on the feature mask", || {
        attempt(&|model, _, edges| summed(model, x.clone(), edges))
    });
    refused("GnnExplainer: the closure captures a tensor or module that requires a gradient", || {
        attempt(&|_, x, edges| summed(&model, x, edges))
    });
}
