//! The kinds of fault that reach relations and types.

use burn::{nn::Initializer, prelude::*};
use burn_gnn::prelude::*;
use burn_gnn_tests::{assert_close, column, devices, on_every_target, values};

use super::{assert_step, graph};

const BUYS: (&str, &str, &str) = ("user", "buys", "item");

fn shop(purchases: &[(u32, u32)], device: &Device) -> (ByType, HeteroGraph) {
    let graph = HeteroGraph::new([("user", 2), ("item", 3)], device).unwrap();
    let x = [("user", column(&[1., 2.], device)), ("item", column(&[10., 20., 30.], device))];
    (x.into(), graph.with_edges(BUYS, purchases.iter().copied()).unwrap())
}

fn sage(device: &Device) -> Sage {
    SageConfig::new(1, 1).with_bias(false).with_initializer(Initializer::Ones).init(device)
}

#[test]
fn each_relation_is_averaged_by_itself() {
    on_every_target(|device| {
        let edges =
            graph(4, &[(1, 0), (3, 0), (2, 0)], device).with_relations(&Index::new(3, [0, 2, 0], device).unwrap());
        let layer = RgcnConfig::new(1, 1, 3)
            .with_root_weight(false)
            .with_initializer(Initializer::Ones)
            .init(device);
        let y = layer.forward(column(&[0., 2., 4., 9.], device), edges);
        assert_close(y.clone(), &[12., 0., 0., 0.]);
        assert_close(layer.weights.matrices.grad(&y.sum().backward()).unwrap(), &[3., 0., 9.]);
    });
    let error = Index::new(3, [0, 3], &Device::flex()).unwrap_err();
    assert_eq!(error.to_string(), "the id at position 1 is 3, but ids must be in 0..3");
}

#[test]
fn relations_keep_their_edges_and_weights_through_sorting() {
    on_every_target(|device| {
        let (x, w) = (column(&[1., 2., 3.], device), column(&[10., 20., 30.], device));
        let edges =
            graph(3, &[(2, 1), (0, 2), (1, 0)], device).with_relations(&Index::new(3, [2, 0, 1], device).unwrap());
        let layer = RgcnConfig::new(1, 1, 3)
            .with_root_weight(false)
            .with_initializer(Initializer::Ones)
            .init(device);
        assert_step(layer.forward(x, edges.weighted(w.clone())), &[60., 30., 20.], &[(&w, &[3., 1., 2.])]);
    });
}

#[test]
fn a_type_that_receives_nothing_survives_two_layers() {
    for device in &devices() {
        for (purchases, expected) in [(&[(0, 1), (1, 2)][..], [10., 22., 34.]), (&[], [10., 20., 30.])] {
            let ((x, graph), layer) = (shop(purchases, device), HeteroConfig::new().init([(BUYS, sage(device))]));
            let y = layer.forward(layer.forward(x.clone(), &graph), &graph);
            assert_close(y["user"].clone(), &[1., 2.]);
            assert_step(y["item"].clone(), &expected, &[(&x["item"], &[1.; 3])]);

            let ((x, graph), hgt) = (shop(purchases, device), HgtConfig::for_graph(&graph, |_| 1, 1).init(device));
            let y = hgt.forward(hgt.forward(x, &graph), &graph);
            assert_close(y["user"].clone(), &[1., 2.]);
            assert!(y["item"].dims() == [3, 1] && values(y["item"].clone()).iter().all(|value| value.is_finite()));
        }
    }
}

#[test]
fn a_wrapper_adds_loops_only_within_a_type() {
    for device in &devices() {
        let (follows, (x, graph)) = (("user", "follows", "user"), shop(&[(0, 1), (1, 2)], device));
        let graph = graph.with_edges::<u32>(follows, []).unwrap();
        let gat = GatConfig::new(1, 1).with_initializer(Initializer::Ones).init(device);
        let gcn = GcnConfig::new(1, 1).with_initializer(Initializer::Ones).with_bias(false).init(device);
        for own in [AnyLayer::from(gat.clone()), gcn.into()] {
            let y = HeteroConfig::new()
                .init([(BUYS, gat.clone().into()), (follows, own)])
                .forward(x.clone(), &graph);
            assert_close(y["item"].clone(), &[0., 1., 2.]);
            assert_close(y["user"].clone(), &[1., 2.]);
        }
    }
}

#[test]
fn a_wrapper_combines_relations_in_each_way() {
    let (device, views) = (&Device::flex().autodiff(), ("user", "views", "item"));
    let (x, graph) = shop(&[(0, 1), (1, 2)], device);
    let graph = graph
        .with_edges(views, [(1, 1)])
        .unwrap()
        .weighted(views, Tensor::from_floats([-2.], device));
    let cases = [
        (Reduce::Sum, [20., 37., 62.]),
        (Reduce::Mean, [10., 18.5, 31.]),
        (Reduce::Max, [10., 21., 32.]),
        (Reduce::Min, [10., 16., 30.]),
    ];
    for (reduce, expected) in cases {
        let layer = HeteroConfig::new()
            .with_reduce(reduce)
            .init([views, BUYS].map(|relation| (relation, sage(device))));
        assert_close(layer.forward(x.clone(), &graph)["item"].clone(), &expected);
    }
}

#[test]
fn saved_weights_follow_the_names_of_the_relations() {
    let (device, views) = (&Device::flex(), ("user", "views", "item"));
    let make = |relations: [_; 2]| {
        HeteroConfig::new().init(relations.map(|relation| (relation, SageConfig::new(1, 1).init(device))))
    };
    let weights = |layer: &Hetero<Sage>| {
        ["user__buys__item", "user__views__item"]
            .map(|name| values(layer.layers.get(name).unwrap().neighbors.weight.val()))
    };
    let saved = make([BUYS, views]);
    let expected = weights(&saved);
    assert_ne!(expected[0], expected[1]);
    assert_eq!(weights(&make([views, BUYS]).load_record(saved.clone().into_record())), expected);
    assert!(make([BUYS, ("user", "wants", "item")]).try_load_record(saved.into_record()).is_err());
}

#[test]
fn a_bad_heterogeneous_graph_names_the_relation() {
    let device = &Device::flex();
    let shop = || HeteroGraph::new([("user", 2), ("item", 3)], device).unwrap();
    let errors = [
        (
            shop().with_edges(BUYS, [(0, 2), (2, 0)]),
            "relation `user__buys__item`: edge 1 has source 2, but source ids must be in 0..2",
        ),
        (
            shop().with_edges(("user", "buys", "items"), [(0, 0)]),
            "relation `user__buys__items`: the graph has no node type `items`",
        ),
        (
            shop().with_edges(BUYS, [(0, 0)]).and_then(|graph| graph.with_edges(BUYS, [(1, 1)])),
            "the relation `user__buys__item` is given twice",
        ),
        (shop().with_relation(BUYS, graph(3, &[], device)), "relation `user__buys__item`: its edges form"),
        (HeteroGraph::new([("user", 2), ("user", 3)], device), "the node type `user` is given twice"),
        (HeteroGraph::new([("a", usize::MAX), ("b", 2)], device), "18446744073709551617 nodes are too many"),
    ];
    for (result, expected) in errors {
        let message = result.unwrap_err().to_string();
        assert!(message.starts_with(expected), "{message}");
    }
}

/// Sampled batches often have none of some type. Work on its empty tensors must spoil no other's.
#[test]
fn a_type_without_nodes_leaves_the_gradients_of_the_others_right() {
    let (cpu, relations) =
        (Device::flex().autodiff(), [("a", "r", "none"), ("none", "r", "a"), ("none", "r", "none"), ("a", "r", "a")]);
    let layers: [AnyLayer; 7] = [
        SageConfig::new(2, 2).init(&cpu).into(),
        GinConfig::new()
            .with_train_eps(true)
            .init(MlpConfig::new(vec![2, 2]).init(&cpu), &cpu)
            .into(),
        GatConfig::new(2, 1).with_heads(2).with_residual(true).init(&cpu).into(),
        GatV2Config::new(2, 2)
            .with_heads(2)
            .with_concat(false)
            .with_shared_weights(true)
            .init(&cpu)
            .into(),
        GraphTransformerConfig::new(2, 2).with_gate(true).init(&cpu).into(),
        CgConvConfig::new(2).with_reduce(Reduce::Mean).init(&cpu).into(),
        ResGatedConfig::new(2, 2).init(&cpu).into(),
    ];
    for layer in layers.map(|layer| layer.valid().train()) {
        let gradient = |device: &Device| {
            let mut graph = HeteroGraph::new([("a", 2), ("none", 0)], device).unwrap();
            for (relation, count) in relations.into_iter().zip([0, 0, 0, 3]) {
                graph = graph.with_edges(relation, [(0, 1), (1, 1), (1, 0)].into_iter().take(count)).unwrap();
                graph = graph.weighted(
                    relation,
                    Tensor::from_data(TensorData::new(vec![0.5; count], [count]), device).require_grad(),
                );
            }
            let model = HeteroConfig::new().init(relations.map(|relation| (relation, layer.clone().fork(device))));
            let a = Tensor::<2>::from_floats([[0.5, -1.], [2., 0.25]], device).require_grad();
            let x = [("a", a.clone()), ("none", Tensor::empty([0, 2], device).require_grad())];
            let y = model.forward(model.forward(x, &graph), &graph)["a"].clone();
            a.grad(&y.sum().backward()).unwrap()
        };
        let expected = values(gradient(&cpu));
        assert!(expected.iter().all(|value| value.is_finite()));
        burn_gnn_tests::gpu()
            .into_iter()
            .for_each(|gpu| assert_close(gradient(&gpu.autodiff()), &expected));
    }
}
