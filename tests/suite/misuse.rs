//! Each ordinary mistake is refused with a message that names it.

use std::panic::{AssertUnwindSafe, catch_unwind};

use burn::prelude::*;
use burn_gnn::{
    data::{EdgeSet, Field, NodeSet, Role},
    graph::Topology,
    prelude::*,
};
use burn_gnn_tests::gpu;

#[track_caller]
pub fn refused<R>(expected: &str, attempt: impl FnOnce() -> R) {
    assert!(!expected.is_empty(), "any panic would pass");
    let message = refusal(attempt);
    assert!(message.starts_with(expected), "{message:?}");
}

/// The message of the panic that an attempt ends in.
#[track_caller]
pub fn refusal<R>(attempt: impl FnOnce() -> R) -> String {
    let payload = catch_unwind(AssertUnwindSafe(attempt)).err().expect("it was accepted");
    let message = payload.downcast_ref::<String>().map(String::as_str);
    message.or(payload.downcast_ref::<&str>().copied()).unwrap().into()
}

fn ones<const D: usize>(dims: [usize; D]) -> Tensor<D> {
    Tensor::ones(dims, &Device::flex())
}

/// Three nodes and six edges.
fn triangle() -> Graph {
    Graph::complete(3, false, &Device::flex()).unwrap()
}

#[test]
fn wrong_shapes_name_the_operation_the_argument_and_both_shapes() {
    let (graph, device) = (triangle(), Device::flex());
    let (sum, index) = (Reduce::Sum, graph.targets());
    refused("aggregate: `x` has shape [4, 2], expected [3, 2]", || ops::aggregate(ones([4, 2]), &graph, sum));
    refused("aggregate: `x` has shape [3, 2, 5], but weights of shape [6, 4]", || {
        ops::aggregate(ones([3, 2, 5]), graph.weighted(ones([6, 4])), sum)
    });
    refused("weighted: `weights` has shape [5], expected [6]", || graph.weighted(ones([5])));
    refused("with_features: `features` has shape [3, 2], expected [6, 2]", || graph.with_features(ones([3, 2])));
    refused("edge_dot: `targets` has shape [3, 4], expected [3, 2]", || {
        ops::edge_dot(ones([3, 2]), ones([3, 4]), &graph)
    });
    refused("gather: `x` has shape [6], expected [3]", || ops::gather(ones([6]), index));
    refused("scatter: `x` has shape [3], expected [6]", || ops::scatter(ones([3]), index, sum));
    refused("softmax: `x` has shape [3, 1], expected [6, 1]", || ops::softmax(ones([3, 1]), index));
    refused("cross_entropy: `logits` has shape [5, 3], expected [6, 3]", || ops::cross_entropy(ones([5, 3]), index));
    refused("cross_entropy: `logits` has shape [6, 2], expected [6, 3]", || ops::cross_entropy(ones([6, 2]), index));
    refused("epilogue: `bias` has shape [3], expected [2]", || {
        ops::epilogue(ones([3, 2]), Some(ones([3])), Activation::Relu, 0.0)
    });

    let (gcn, sage) = (GcnConfig::new(2, 4).init(&device), SageConfig::new(2, 4).init(&device));
    refused("Gcn: `x` has shape [3, 5], expected [3, 2]", || gcn.forward(ones([3, 5]), &graph));
    refused("Gcn: `x` has shape [2, 2], expected [3, 2]", || gcn.forward(ones([2, 2]), &graph));
    refused("Sage: `x.1` has shape [3, 1], expected [3, 2]", || sage.forward((ones([3, 2]), ones([3, 1])), &graph));
    refused("GlobalPool: `x` has shape [2, 2]", || GlobalPoolConfig::new(sum).init().forward(ones([2, 2]), &graph));
}

#[test]
fn a_layer_never_ignores_what_it_cannot_use() {
    fn check(name: &str, layer: impl GraphLayer) {
        let (graph, x) = (triangle(), ones([3, 2]));
        let bipartite = Graph::complete(Nodes::Bipartite { sources: 3, targets: 3 }, true, &Device::flex()).unwrap();
        refused(&format!("{name} cannot use edge features"), || {
            layer.forward(x.clone(), graph.with_features(ones([6, 2])))
        });
        refused(&format!("{name}: `weights` has shape [6, 2]"), || {
            layer.forward(x.clone(), graph.weighted(ones([6, 2])))
        });
        refused(name, || layer.forward(x, bipartite));
    }
    let device = &Device::flex();
    check("Gcn", GcnConfig::new(2, 2).init(device));
    check("Sgc", SgcConfig::new(2, 2).init(device));
    check("Sage", SageConfig::new(2, 2).init(device));
    check("GraphConv", GraphConvConfig::new(2, 2).init(device));
    check("Gin", GinConfig::new().init(MlpConfig::new(vec![2, 2]).init(device), device));
}

#[test]
fn bad_settings_are_refused_when_the_layer_is_made() {
    let device = &Device::flex();
    refused("dropout must be at least 0 and below 1, not 1", || GcnConfig::new(2, 2).with_dropout(1.0).init(device));
    refused("LeakyRelu(-1.0) needs", || EpilogueConfig::new().with_activation(Activation::LeakyRelu(-1.0)).init());
    refused("Mlp: `widths` is [4]", || MlpConfig::new(vec![4]).init(device));
}

#[test]
fn a_graph_on_another_device_is_named() {
    let Some(gpu) = gpu() else { return };
    refused("aggregate: `x` is on", || ops::aggregate(ones([3, 2]).to_device(&gpu), triangle(), Reduce::Sum));
    refused("Gcn: `x` is on", || GcnConfig::new(2, 2).init(&gpu).forward(ones([3, 2]), triangle().to_device(&gpu)));
    refused("Gcn: the layer is on", || GcnConfig::new(2, 2).init(&gpu).forward(ones([3, 2]), triangle()));
}

#[test]
fn a_message_that_would_lose_its_gradient_is_refused() {
    let (graph, device, sum) = (triangle(), Device::flex().autodiff(), Reduce::Sum);
    let (x, none) = (Tensor::<2>::ones([3, 2], &device).require_grad(), &None::<Mlp>);
    let captured = Tensor::<2>::ones([1, 2], &device).require_grad();
    refused("propagate: the closure captures a tensor that requires a gradient", || {
        graph.propagate(none, x.clone(), sum, move |_, e| e.source() * captured.clone())
    });
    refused("map_edges: `the message` has shape [1, 2], expected [6, 2]", || {
        graph.map_edges(none, x.clone(), |_, e| e.source().sum_dim(0))
    });
    refused("propagate: `sources` has shape [4, 2], expected [3, 2]", || {
        graph.propagate(none, ones([4, 2]), sum, |_, e| e.source())
    });
    refused("propagate: the message does not read the edge features", || {
        graph.with_features(ones([6, 1])).propagate(none, x.clone(), sum, |_, e| e.source())
    });
    refused("the message reads tensor 1 of `with_sources`", || {
        graph.propagate(none, x.clone(), sum, |_, e| e.source_at(1))
    });
    let (dropout, norm) = (nn::DropoutConfig::new(0.5).init(), nn::BatchNormConfig::new(2).init(&device));
    refused("propagate: the module holds Burn's Dropout", || {
        graph.propagate(&dropout, x.clone(), sum, |m, e| m.forward(e.source()))
    });
    refused("propagate: the module holds Burn's BatchNorm", || {
        graph.propagate(&norm, x.clone(), sum, |m, e| m.forward(e.source()))
    });
    assert!(graph.propagate(&norm.freeze(), x, sum, |m, e| m.forward(e.source())).is_tracked());
}

#[test]
fn values_that_a_layer_needs_or_cannot_use_are_named() {
    let (graph, device) = (triangle(), &Device::flex());
    let (x, typed) = (|| ones([3, 2]), graph.with_relations(&Index::new(4, [0; 6], device).unwrap()));
    let gat = GatConfig::new(2, 2);
    refused("Gat cannot use edge features", || gat.init(device).forward(x(), graph.with_features(ones([6, 3]))));
    refused("Gat cannot use relations", || gat.init(device).forward(x(), &typed));
    refused("Gcn cannot use relations", || GcnConfig::new(2, 2).init(device).forward(x(), &typed));
    refused("propagate cannot use relations", || typed.propagate(&None::<Mlp>, x(), Reduce::Sum, |_, e| e.source()));
    let gat = gat.with_d_edge(Some(3)).init(device);
    refused("Gat needs edge features", || gat.forward(x(), &graph));
    refused("Gat: `features` has shape [6, 4], expected [6, 3]", || {
        gat.forward(x(), graph.with_features(ones([6, 4])))
    });
    refused("Rgcn needs the relation of each edge", || RgcnConfig::new(2, 2, 4).init(device).forward(x(), &graph));
    refused("Rgcn was made for 3 relations, but the index of relations has a bound of 4", || {
        RgcnConfig::new(2, 2, 3).init(device).forward(x(), &typed)
    });
    refused("Rgcn: `x` has shape [3, 2], expected [3, 5]", || {
        RgcnConfig::new(5, 2, 4).init(device).forward(x(), &typed)
    });
    refused("Rgcn: without features, `d_input` is the number of sources", || {
        RgcnConfig::new(5, 2, 4).init(device).forward_featureless(&typed)
    });
    refused("with_relations: `relations` has shape [2], expected [6]", || {
        graph.with_relations(&Index::new(4, [0, 1], device).unwrap())
    });
    refused("segment_matmul: `weights` has shape [2, 2, 5], expected [3, 2, 5]", || {
        ops::segment_matmul(ones([6, 2]), ones([2, 2, 5]), graph.targets())
    });
    refused("attend: `queries` has shape [3, 1, 4], expected [3, 2, 4]", || {
        ops::attend(ones([3, 2, 4]), &graph, ops::Attention::dot(ones([3, 2, 4]), ones([3, 1, 4])))
    });
}

#[test]
fn settings_that_cannot_work_are_refused_at_once() {
    let device = &Device::flex();
    refused("Gat: `heads` is 0", || GatConfig::new(2, 2).with_heads(0).init(device));
    refused("Rgcn: 2 blocks do not divide the widths 4 and 3", || {
        RgcnConfig::new(4, 3, 2).with_decomposition(Decomposition::Blocks(2)).init(device)
    });
    refused("CgConv takes Reduce::Sum or Reduce::Mean", || CgConvConfig::new(2).with_reduce(Reduce::Max).init(device));
    refused("GraphTransformer: `gate` needs `root_weight`", || {
        GraphTransformerConfig::new(2, 2).with_gate(true).with_root_weight(false).init(device)
    });
    refused("Hetero: `a__b__a` is given twice", || {
        HeteroConfig::new().init([(); 2].map(|()| (("a", "b", "a"), SageConfig::new(2, 2).init(device))))
    });
}

#[test]
fn a_heterogeneous_layer_and_its_graph_must_agree() {
    let (device, buys) = (&Device::flex(), ("user", "buys", "item"));
    let bare = HeteroGraph::new([("user", 2), ("item", 3)], device).unwrap();
    let graph = bare.clone().with_edges(buys, [(0, 1)]).unwrap();
    let layer = HeteroConfig::new().init([(buys, SageConfig::new(1, 1).init(device))]);
    let x = || [("user", ones([2, 1])), ("item", ones([3, 1]))];
    refused("Hetero: the graph has no relation `user__buys__item`", || layer.forward(x(), &bare));
    let more = graph.clone().with_edges(("item", "links", "item"), [(0, 1)]).unwrap();
    refused("Hetero was not made for the graph's relation `item__links__item`", || layer.forward(x(), &more));
    refused("there are no features for the node type `user`", || layer.forward([("item", ones([3, 1]))], &graph));
    refused("Hetero: `item` has shape [2, 1], expected [3, 1]", || layer.forward([("item", ones([2, 1]))], &graph));
    let hgt = HgtConfig::for_graph(&graph, |_| 1, 2).init(device);
    refused("Hgt cannot use edge features", || hgt.forward(x(), &graph.with_features(buys, ones([1, 2]))));
}

#[test]
fn nodes_without_inputs_are_named_and_take_a_constant_one() {
    let nodes = Nodes::Bipartite { sources: 2, targets: 3 };
    let buys = Topology::from_edges(nodes, [(0, 1)]).unwrap();
    let users = NodeSet::new("user", 2).with_field(Role::Codes, Field::codes([4], vec![0, 3]).unwrap());
    let graph =
        GraphData::from_sets([users.unwrap(), NodeSet::new("item", 3)], [EdgeSet::new(("user", "buys", "item"), buys)])
            .unwrap();
    refused("Hgt: the `item` nodes have no inputs", || HgtConfig::for_data(&graph, 8));
    let overwritten = graph.clone().map_nodes("user", NodeSet::with_constant_input);
    assert_eq!(overwritten.unwrap_err().to_string(), "the `user` nodes already have inputs");

    let graph = graph.map_nodes("item", NodeSet::with_constant_input).unwrap();
    let first = HgtConfig::for_data(&graph, 8).with_heads(2);
    let second = first.following(6);
    assert_eq!(first.node_types, [("user".into(), 4), ("item".into(), 1)]);
    // Users receive nothing, and so keep their width.
    assert_eq!(second.node_types, [("user".into(), 4), ("item".into(), 8)]);
    assert_eq!((second.d_output, second.heads), (6, 2));
}
