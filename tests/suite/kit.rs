//! Layers that users write with the kit, and what holds for every layer in the list.

use burn::{module::Param, nn::Linear, prelude::*, tensor::Distribution};
use burn_gnn::{nn::kit::*, ops::Attention, prelude::*};
use burn_gnn_check::GradientCheck;
use burn_gnn_tests::{
    assert_close,
    catalog::{TESTED_APART, composed_layers, fused_layers},
    devices, values,
};

use crate::misuse::{refusal, refused};

fn random(dims: [usize; 2], device: &Device) -> Tensor<2> {
    Tensor::random(dims, Distribution::Uniform(-1.0, 1.0), device)
}

fn graph_on(nodes: Nodes, device: &Device) -> Graph {
    Graph::from_edges(nodes, [(0, 1), (1, 2), (3, 2), (4, 0), (4, 2), (2, 2), (3, 2)], device).unwrap()
}

const SQUARE: Nodes = Nodes::Square(5);
const BLOCK: Nodes = Nodes::Block { sources: 5, targets: 3 };

#[test]
fn the_catalogue_and_the_manual_have_every_layer() {
    let entries = [fused_layers(2, &Device::flex()), composed_layers(2, &Device::flex())].concat();
    let manual = include_str!("../../docs/layers.md");
    for &name in LAYER_NAMES {
        let is_tested = entries.iter().any(|entry| entry.0 == name) || TESTED_APART.contains(&name);
        assert!(is_tested, "add {name} to tests/src/catalog.rs");
        assert!(manual.contains(&format!("`{name}`")), "add {name} to docs/layers.md");
    }
}

#[test]
fn every_layer_reports_a_wrong_input_in_its_own_name() {
    const WIDTH: usize = 2;
    let device = &Device::flex();
    let graph = graph_on(SQUARE, device);
    for (name, layer, reads) in [fused_layers(WIDTH, device), composed_layers(WIDTH, device)].concat() {
        let name = name.split([',', ' ']).next().unwrap();
        // What the catalogue's call gets wrong first. A stack leaves the check to its first layer.
        let (start, argument) = match name {
            "Stack" => ("Gin", "x"),
            "PointNet" => (name, "positions"),
            "JumpingKnowledge" => continue,
            _ => (name, "x"),
        };
        let edges = reads.edges(&graph, None, random([7, reads.width()], device));
        let run = |dims| layer.forward(random(dims, device), &edges);
        refused(&format!("{start}: `{argument}` has shape [4, 2], expected [5, 2]"), || run([4, WIDTH]));
        if !["Appnp", "LightGcn", "PairNorm"].contains(&name) {
            refused(&format!("{start}: `x` has shape [5, 9]"), || run([5, 9]));
        }
    }
}

#[test]
fn each_part_of_a_pair_is_named_as_it_was_passed() {
    let device = &Device::flex();
    let graph = graph_on(SQUARE, device);
    let [narrow, wide] = [2, 3].map(|width| random([5, width], device));
    let sage = SageConfig::new(2, 4).with_d_target(Some(3)).init(device);
    refused("Sage: `x.0` has shape [5, 3], expected [5, 2]", || sage.forward((wide.clone(), wide), &graph));
    refused("Sage: `x` has shape [5, 2], expected [5, 3]", || sage.forward(narrow.clone(), &graph));
    let gat = GatConfig::new(2, 2).with_heads(2).init(device);
    refused("Gat: `weights` has shape [7, 3], expected [7, 2]", || {
        gat.forward(narrow.clone(), graph.weighted(random([7, 3], device)))
    });
    let bipartite = graph_on(Nodes::Bipartite { sources: 5, targets: 3 }, device);
    let message = refusal(|| gat.forward(narrow, &bipartite));
    assert!(
        message.starts_with("Gat: on ") && message.ends_with("pass `x` as a pair `(sources, targets)`"),
        "{message}"
    );
}

#[derive(Module, Debug)]
struct Parts {
    narrow: Linear,
    wide: Linear,
    square: Linear,
    bias: Option<Param<Tensor<1>>>,
}

impl Layer for Parts {
    const NAME: &'static str = "Parts";

    fn accepts(&self) -> Accepts {
        Accepts::edge_weights().with_weights_per_head(3).with_any_edge_features()
    }
}

impl Parts {
    fn new(device: &Device) -> Self {
        let init = Init::on(device);
        Self {
            narrow: init.linear([3, 2], true),
            wide: init.linear([3, 40], true),
            square: init.linear([3, 3], true),
            bias: Some(Param::from_tensor(Tensor::from_floats([0.5, -1.0], device))),
        }
    }
}

/// Each formula through terms, and through the operations and Burn's own linear layer, one step at a time.
#[test]
fn a_term_gives_what_its_steps_give_one_by_one() {
    for device in &devices() {
        let parts = Parts::new(device);
        let Parts { narrow, wide, square, bias } = &parts;
        for nodes in [SQUARE, BLOCK] {
            let weighted = graph_on(nodes, device).weighted(random([7, 1], device));
            let (x, call) =
                (random([5, 3], device), parts.begin(weighted.clone().with_features(random([7, 4], device))));
            let (sources, targets) = (|| call.endpoints(x.clone()).0, || call.endpoints(x.clone()).1);
            let own = x.clone().slice(0..call.graph().num_targets());
            let reduced = |x: Tensor<2>, reduce| ops::aggregate(x, &weighted, reduce);
            let check = |term: Term, expected: Tensor<2>| assert_close(term.eval(), &values(expected));

            for (linear, reduce) in [(narrow, Reduce::Sum), (wide, Reduce::Mean), (narrow, Reduce::Max)] {
                let (neighbors, root) = (|| sources().aggregate(reduce).linear(linear), || targets().linear(linear));
                let expected = linear.forward(reduced(x.clone(), reduce));
                check(neighbors(), expected.clone());
                check(neighbors() + root(), expected.clone() + linear.forward(own.clone()));
                check(root() + neighbors(), expected.clone() + linear.forward(own.clone()));
                check(neighbors() + (neighbors() + root()), expected * 2.0 + linear.forward(own.clone()));
                // The bias is part of each message here.
                check(sources().linear(linear).aggregate(reduce), reduced(linear.forward(x.clone()), reduce));
            }
            check(targets().linear(square).linear(narrow), narrow.forward(square.forward(own.clone())));
            check(
                (targets().linear(square) + targets()).linear(narrow),
                narrow.forward(square.forward(own.clone()) + own.clone()),
            );
            check(sources().aggregate(Reduce::Sum) + own.clone(), reduced(x.clone(), Reduce::Sum) + own.clone());
            let extra = bias.as_ref().unwrap().val().unsqueeze();
            check(targets().linear(narrow).plus_bias(bias) + None::<Term>, narrow.forward(own) + extra);
            refused("Parts: cannot add terms of shapes", || targets().linear(narrow) + targets().linear(wide));
        }
    }
}

#[test]
fn a_term_does_not_take_weights_per_head_for_weights_per_feature() {
    let device = &Device::flex();
    let parts = Parts::new(device);
    let edges = graph_on(SQUARE, device)
        .weighted(random([7, 3], device))
        .with_features(random([7, 1], device));
    refused("Parts: `weights` has shape [7, 3], expected [7, 1]", || {
        parts
            .begin(edges)
            .sources(random([5, 3], device))
            .aggregate(Reduce::Sum)
            .linear(&parts.square)
            .eval()
    });
}

/// GAT without edge features, from the public kit alone.
#[derive(Module, Debug)]
struct OwnGat {
    linear: Linear,
    vectors: [Param<Tensor<2>>; 2],
    heads: Heads,
}

impl Layer for OwnGat {
    const NAME: &'static str = "OwnGat";

    fn accepts(&self) -> Accepts {
        Accepts::edge_weights().with_weights_per_head(self.heads.count())
    }
}

impl AttentionLayer for OwnGat {
    fn attend(&self, call: &Call, x: NodeFeatures) -> Tensor<2> {
        let values = call.sources(x).linear(&self.linear).eval_shared();
        let [of_sources, of_targets] = self.vectors.each_ref().map(|vector| self.heads.dot(values.clone(), vector));
        let scores = Attention::additive(of_sources, call.target_rows(of_targets), 0.2).with_self_loops(true);
        self.heads.attend(call, scores, values).eval()
    }
}

#[test]
fn an_attention_layer_of_ones_own_equals_ours_and_returns_its_weights() {
    let device = &Device::flex();
    let ours = GatConfig::new(3, 2).with_heads(2).with_bias(false).init(device);
    // Clones of a parameter that was never used would each draw their own values.
    ours.forward(random([5, 3], device), graph_on(SQUARE, device));
    let own = OwnGat {
        linear: ours.sources.clone(),
        vectors: [ours.source_vector.clone(), ours.target_vector.clone()],
        heads: Heads::new(OwnGat::NAME, [2, 2], true, 0.0, device),
    };
    for nodes in [SQUARE, BLOCK] {
        let (graph, x) = (graph_on(nodes, device), random([5, 3], device));
        let (y, attention) = own.forward_with_attention(x.clone(), &graph);
        let (expected, weights) = ours.forward_with_attention(x.clone(), &graph);
        assert_eq!((values(y), values(attention.edges)), (values(expected), values(weights.edges)));
        GradientCheck::new()
            .run(&own, [x], |own, [x]| own.attend(&own.begin(&graph), x.into()))
            .unwrap();
    }
    let with_features = graph_on(SQUARE, device).with_features(random([7, 1], device));
    refused("OwnGat cannot use edge features", || own.forward_with_attention(random([5, 3], device), with_features));
}
