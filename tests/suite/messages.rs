//! Message functions on graphs of many chunks: threads, dropout, and what a closure can read and return.

use std::{
    collections::BTreeSet,
    sync::{Arc, Mutex},
    thread,
};

use burn::{
    nn::LinearConfig,
    prelude::*,
    tensor::{DType, Distribution},
};
use burn_gnn::{
    message::{Message, MessageInputs, recompute},
    prelude::*,
};
use burn_gnn_check::{
    ReferenceCheck,
    reference::{self, Matrix, Number, Reduction},
};
use burn_gnn_tests::{assert_close, devices, values};

use crate::{
    misuse::refused,
    modules::half::{Cast, with_fixed_weights},
};

const NO_MODULE: &Option<Mlp> = &None;
const NODES: usize = 50;

/// The sources and the targets of edges in no order, a third of which end at node 0.
fn ends(edges: usize) -> [Vec<usize>; 2] {
    let node = |seed: usize| (seed.wrapping_mul(0x9E37_79B9_7F4A_7C15) >> 40) % NODES;
    let target = |edge: usize| if edge.is_multiple_of(3) { 0 } else { node(edge * edge) };
    [(0..edges).map(node).collect(), (0..edges).map(target).collect()]
}

fn graph_of([sources, targets]: &[Vec<usize>; 2], device: &Device) -> Graph {
    Graph::from_edges(NODES, sources.iter().copied().zip(targets.iter().copied()), device).unwrap()
}

/// Values that do not depend on the device's generator, which other tests share.
fn fixed([rows, width]: [usize; 2], device: &Device) -> Tensor<2> {
    let values = (0..rows * width).map(|place| (place as f32 * 0.7).sin());
    Tensor::from_data(TensorData::new(values.collect(), [rows, width]), device)
}

fn on_threads<R: Send>(threads: usize, body: impl FnOnce() -> R + Send) -> R {
    rayon::ThreadPoolBuilder::new().num_threads(threads).build().unwrap().install(body)
}

#[test]
fn chunks_run_on_several_threads_with_the_same_bits() {
    let device = &Device::flex().autodiff();
    let (graph, network) = (graph_of(&ends(30_000), device), MlpConfig::new(vec![64, 64, 64]).init(device));
    let step = |threads| {
        on_threads(threads, || {
            let (x, seen) = (fixed([NODES, 64], device).require_grad(), Arc::new(Mutex::new(BTreeSet::new())));
            let noted = seen.clone();
            let y = graph.propagate(&network, x.clone(), [Reduce::Sum, Reduce::Max], move |network, e| {
                noted.lock().unwrap().insert(format!("{:?}", thread::current().id()));
                network.forward(e.source() - e.target())
            });
            let grads = y.clone().square().sum().backward();
            let all = [y, x.grad(&grads).unwrap(), network.linears[0].weight.grad(&grads).unwrap()];
            (all.map(values), seen.lock().unwrap().len())
        })
    };
    let ((alone, one), (together, several)) = (step(1), step(3));
    assert!(one == 1 && several > 1, "{one} and {several} threads ran the closure");
    assert!(alone == together);
}

/// The messages are linear in `x`, and `x` is one, so the gradient equals the output if the masks are replayed.
#[test]
fn dropout_on_several_threads_is_replayed_and_differs_between_chunks() {
    let device = &Device::flex().autodiff();
    let loops = Graph::from_edges(20_000, (0..20_000).map(|node| (node, node)), device).unwrap();
    let (dropout, x) = (EpilogueConfig::new().with_dropout(0.5).init(), Tensor::<2>::ones([20_000, 128], device));
    let x = x.require_grad();
    let (y, gradient) = on_threads(3, || {
        let y = recompute(&dropout, [x.clone()], move |dropout, [x]| {
            loops.propagate(dropout, x, Reduce::Sum, |dropout, e| dropout.forward(e.source()))
        });
        (values(y.clone()), values(x.grad(&y.sum().backward()).unwrap()))
    });
    assert!(y == gradient);
    let masks: BTreeSet<Vec<bool>> = y.chunks(128).map(|row| row.iter().map(|&value| value > 0.0).collect()).collect();
    assert_eq!(masks.len(), 20_000);
}

#[test]
fn a_panic_in_a_later_chunk_reaches_the_caller() {
    let device = &Device::flex();
    let loops = Graph::from_edges(20_000, (0..20_000).map(|node| (node, node)), device).unwrap();
    let numbers = Tensor::arange(0..20_000, device).float().unsqueeze_dim::<2>(1).repeat_dim(1, 128);
    refused("a late edge", || {
        on_threads(3, || {
            loops.propagate(NO_MODULE, numbers, Reduce::Sum, |_, e| {
                assert!(values(e.source())[0] < 9000.0, "a late edge");
                e.source()
            })
        })
    });
}

#[test]
fn a_linear_layer_of_both_ends_equals_that_of_their_concatenation() {
    let ends = ends(200);
    for device in &devices() {
        let (graph, linear) = (graph_of(&ends, device), LinearConfig::new(5, 4).init(device));
        let outcome = ReferenceCheck::new().run(
            &linear,
            [fixed([NODES, 3], device), fixed([NODES, 2], device)],
            |linear, [targets, sources]| {
                let inputs = MessageInputs::new().with_linear_of_ends(linear, targets, sources);
                graph.propagate(NO_MODULE, inputs, Reduce::Mean, |_, e| e.linear_of_ends(0).tanh())
            },
            |linear, [targets, sources]| {
                let both = reference::gather(targets, &ends[1]).beside(&reference::gather(sources, &ends[0]));
                let messages = both.matmul(&linear["weight"]).plus(&linear["bias"]).map(Number::tanh);
                reference::scatter(&messages, &ends[1], NODES, Reduction::Mean)
            },
        );
        assert_eq!(outcome, Ok(()));
        refused("with_linear_of_ends: `linear.weight` has shape [5, 4], expected [6, 4]", || {
            MessageInputs::new().with_linear_of_ends(&linear, fixed([NODES, 3], device), fixed([NODES, 3], device))
        });
    }
}

fn normalising_networks(device: &Device) -> [Mlp; 2] {
    let config = MlpConfig::new(vec![3, 4, 3])
        .with_activation(Activation::Tanh)
        .with_norm(Some(Norm::Batch));
    [config.init(device), config.init(device)]
}

/// The output and the gradients of a training step, and the running statistics after it.
type Step = ([Tensor<2>; 4], Vec<f64>);

/// A step of two networks on weighted edges, with a hub that spans several chunks: on all edges at once, in chunks, and
/// in chunks under `recompute`.
fn steps_with_batch_norms(networks: &[Mlp; 2], dtype: DType, device: &Device) -> [Step; 3] {
    fn running_statistics(networks: &[Mlp; 2]) -> Vec<f64> {
        let of_network = |network: &Mlp| match &network.valid().norms[0] {
            AnyNorm::Batch(norm) => [norm.running_mean.value(), norm.running_var.value()],
            _ => unreachable!(),
        };
        networks.iter().flat_map(of_network).flat_map(values).collect()
    }
    let message = |[gate, content]: &[Mlp; 2], source: Tensor<2>, target: Tensor<2>| {
        content.forward(gate.forward(target).tanh() * source)
    };
    let fixed = |dims| fixed(dims, device).cast(dtype);
    let (graph, weights) = (graph_of(&ends(300), device), fixed([300, 1]));
    let step = |forward: &dyn Fn(&[Mlp; 2], Tensor<2>) -> Tensor<2>| {
        let networks = Module::map(networks.valid(), &mut Cast(dtype)).train();
        let x = fixed([NODES, 3]).require_grad();
        let y = forward(&networks, x.clone());
        let grads = (y.clone() * fixed([NODES, 3])).sum().backward();
        let [gate, content] = networks.each_ref().map(|network| network.linears[0].weight.grad(&grads).unwrap());
        ([y, x.grad(&grads).unwrap(), gate, content], running_statistics(&networks))
    };
    let at_once = |networks: &[Mlp; 2], x: Tensor<2>| {
        let messages = message(networks, ops::gather(x.clone(), graph.sources()), ops::gather(x, graph.targets()));
        ops::scatter(messages * weights.clone(), graph.targets(), Reduce::Mean)
    };
    let edges = graph.weighted(weights.clone());
    let chunked = move |networks: &[Mlp; 2], x: Tensor<2>| {
        let inputs = MessageInputs::from(x).with_budget(80_000);
        edges.propagate(networks, inputs, Reduce::Mean, move |networks, e| message(networks, e.source(), e.target()))
    };
    let recomputed = |networks: &[Mlp; 2], x| {
        let chunked = chunked.clone();
        recompute(networks, [x], move |networks, [x]| chunked(networks, x))
    };
    [step(&at_once), step(&chunked), step(&recomputed)]
}

#[test]
fn batch_norms_take_their_statistics_over_all_edges() {
    for device in &devices() {
        // Two norms amplify f32's rounding past the tolerance for some weights. The next test has random ones, in f64.
        let networks = with_fixed_weights(normalising_networks(device));
        let [(expected, statistics), chunked, recomputed] = steps_with_batch_norms(&networks, DType::F32, device);
        for (actual, updated) in [chunked, recomputed] {
            actual
                .into_iter()
                .zip(&expected)
                .for_each(|(actual, expected)| assert_close(actual, &values(expected.clone())));
            assert!(updated.iter().zip(&statistics).all(|(a, b)| (a - b).abs() < 1e-5), "{updated:?} {statistics:?}");
        }
        let graph = graph_of(&ends(300), device);
        refused("propagate: a batch norm in a message function takes its statistics over all edges", || {
            graph.propagate(&networks[0], fixed([NODES, 3], device), Reduce::Sum, |network, e| {
                network.forward(e.source().repeat_dim(0, 2)).narrow(0, 0, e.num_edges())
            })
        });
    }
}

#[test]
fn chunks_change_only_the_rounding_of_batch_norms() {
    let device = &Device::flex().autodiff();
    let numbers = |(tensors, statistics): Step| Vec::from_iter(tensors.into_iter().flat_map(values).chain(statistics));
    for _ in 0..5 {
        let [expected, others @ ..] =
            steps_with_batch_norms(&normalising_networks(device), DType::F64, device).map(numbers);
        for actual in others {
            assert_eq!(actual.len(), expected.len());
            for (actual, expected) in actual.iter().zip(&expected) {
                assert!((actual - expected).abs() < 1e-9, "{actual}, not {expected}");
            }
        }
    }
}

#[test]
fn attention_drops_whole_heads_after_the_softmax() {
    for device in &devices() {
        // Each target has two edges with equal scores, so each weight is a half, or one once dropout has scaled it.
        let pairs = (0..400).map(|edge| (edge, edge / 2));
        let graph = Graph::from_edges(Nodes::Bipartite { sources: 400, targets: 200 }, pairs, device).unwrap();
        let attend = |x: Tensor<3>| {
            graph.propagate_many(NO_MODULE, MessageInputs::new().with_source_vectors(x), |_, e| {
                let scores = e.source_vectors(0).detach().mean_dim(2).squeeze_dim(2);
                Message::attended(scores, e.source_vectors(0), 0.5)
            })
        };
        let x = Tensor::<3>::ones([400, 2, 3], device).require_grad();
        let y = attend(x.clone());
        let heads: Vec<_> = values(y.clone()).chunks(3).map(<[f64]>::to_vec).collect();
        assert!(heads.iter().all(|head| head[0] == head[1] && head[1] == head[2]));
        assert!(
            BTreeSet::from_iter(heads.iter().map(|head| head[0].round() as i32))
                .into_iter()
                .eq([0, 1, 2])
        );
        let gradient = x.grad(&y.clone().sum().backward()).unwrap();
        assert_close(gradient.reshape([200, 2, 6]).sum_dim(1), &values(y));
        assert_close(attend(x.without_autodiff()), &[1.0; 1200]);
    }
}

#[test]
fn a_hub_may_have_a_whole_chunk_of_masked_edges() {
    let device = &Device::flex().autodiff();
    let graph =
        Graph::from_edges(Nodes::Bipartite { sources: 3, targets: 1 }, [(0, 0), (1, 0), (2, 0)], device).unwrap();
    let scores = Tensor::<2>::from_floats([[f32::NEG_INFINITY], [0.0], [0.0]], device).require_grad();
    let x = Tensor::from_floats([[100.0], [1.0], [3.0]], device);
    let inputs = MessageInputs::new().with_sources(scores.clone()).with_sources(x).with_budget(1);
    let y = graph.propagate_many(NO_MODULE, inputs, |_, e| Message::attended(e.source(), e.source_at(1), 0.0));
    assert_close(y.clone(), &[2.0]);
    assert_close(scores.grad(&y.sum().backward()).unwrap(), &[0.0, -0.5, 0.5]);
}

#[test]
fn an_unused_output_gets_no_gradient() {
    let ends = ends(40);
    for device in &devices() {
        let graph = graph_of(&ends, device);
        let outcome = ReferenceCheck::new().run(
            NO_MODULE,
            [fixed([NODES, 2], device)],
            |_, [x]| {
                let both = |_: &Option<Mlp>, e: &burn_gnn::message::EdgeChunk| {
                    (Message::reduced(e.source(), Reduce::Max), Message::per_edge(e.source() * e.target()))
                };
                graph.propagate_many(NO_MODULE, x, both).1
            },
            |_, [x]: &[Matrix; 1]| reference::gather(x, &ends[0]).times(&reference::gather(x, &ends[1])),
        );
        assert_eq!(outcome, Ok(()));
    }
}

#[test]
fn messages_that_do_not_fit_together_are_refused() {
    let device = &Device::flex();
    let (graph, x) = (graph_of(&ends(40), device), Tensor::<2>::random([NODES, 3], Distribution::Default, device));
    refused("Message::attended: `values` has shape [40, 3], whose second axis cannot be divided among 2 heads", || {
        graph
            .propagate_many(NO_MODULE, x.clone(), |_, e| Message::attended(e.source().narrow(1, 0, 2), e.source(), 0.0))
    });
    refused("propagate_many: the closure must return messages of the same shapes and kinds", || {
        graph.propagate_many(NO_MODULE, MessageInputs::from(x.clone()).with_budget(1000), |_, e| {
            Message::per_edge(e.source().repeat_dim(1, e.num_edges()))
        })
    });
    refused("the message reads relations; pass `graph.with_relations(..)`", || {
        graph.propagate(NO_MODULE, x.clone(), Reduce::Sum, |_, e| ops::gather(e.source(), e.relations()))
    });
}

#[test]
fn a_kept_chunk_has_the_right_gradients_and_follows_the_same_rules() {
    let (ends, device) = (ends(400), &Device::flex());
    let (graph, linear) = (graph_of(&ends, device), LinearConfig::new(3, 2).init(device));
    let outcome = ReferenceCheck::new().run(
        &linear,
        [fixed([NODES, 3], device)],
        |linear, [x]| {
            graph.propagate(linear, x, Reduce::Sum, |linear, e| linear.forward(e.source() * e.target()).tanh())
        },
        |linear, [x]| {
            let products = reference::gather(x, &ends[0]).times(&reference::gather(x, &ends[1]));
            let messages = products.matmul(&linear["weight"]).plus(&linear["bias"]).map(Number::tanh);
            reference::scatter(&messages, &ends[1], NODES, Reduction::Sum)
        },
    );
    assert_eq!(outcome, Ok(()));
    refused("propagate: the closure gave other values", || {
        let x = fixed([NODES, 3], device).autodiff().require_grad();
        graph.propagate(NO_MODULE, x, Reduce::Sum, |_, e| e.source().random_like(Distribution::Default) * e.source())
    });
}

#[test]
#[should_panic(expected = "a norm over each graph")]
fn a_norm_over_graphs_is_refused_in_a_message() {
    let device = Device::flex();
    let network = MlpConfig::new(vec![2, 2, 2]).with_norm(Some(Norm::Instance)).init(&device);
    let graph = Graph::complete(3, false, &device).unwrap();
    graph
        .propagate(&network, Tensor::<2>::ones([3, 2], &device), Reduce::Sum, |network, e| network.forward(e.source()));
}
