use std::f64::consts::LN_2;

use burn::{
    prelude::*,
    tensor::{DType, Distribution},
};
use burn_gnn::prelude::*;
use burn_gnn_tests::{assert_close, column, devices, on_every_target, tangle, values};

use super::{REDUCTIONS, assert_step, gcn, graph};

const INF: f64 = f64::INFINITY;

/// Every other node sends to node 0.
fn star(leaves: u32, device: &Device) -> Graph {
    Graph::from_edges(leaves as usize + 1, (1..=leaves).map(|leaf| (leaf, 0)), device).unwrap()
}

fn one_group(len: usize, device: &Device) -> Index {
    Index::new(1, vec![0; len], device).unwrap()
}

#[test]
fn a_degree_of_zero_sends_nothing_and_a_negative_one_gives_nan() {
    on_every_target(|device| {
        let (x, w) = (column(&[1., 2., 3.], device), column(&[1., 1.], device));
        let (path, layer) = (graph(3, &[(0, 1), (1, 2)], device), gcn().with_self_loops(false).init(device));
        assert_close(layer.forward(x.clone(), &path), &[0., 0., 2.]);
        assert_step(
            layer.forward(x.clone(), path.weighted(w.clone())),
            &[0., 0., 2.],
            &[(&x, &[0., 1., 0.]), (&w, &[-1., 1.])],
        );

        let negative = graph(2, &[(0, 1)], device).weighted(column(&[-3.], device));
        assert_close(gcn().init(device).forward(column(&[1., 2.], device), negative), &[1., f64::NAN]);
    });
}

/// The CPU adds the messages of one feature in runs that reach into the next rows. Here the nodes `2 * k` and `2 * k + 1`
/// get `k` edges of value 2, and the odd one has a self-loop and an edge from a NaN before them.
#[test]
fn a_sum_of_one_feature_takes_only_its_own_edges_at_every_degree() {
    const TARGETS: u32 = 140;
    let (two, nan) = (TARGETS, TARGETS + 1);
    let edges = Vec::from_iter((0..TARGETS).flat_map(|target| {
        let others = [target, nan].into_iter().filter(move |_| target % 2 == 1);
        others.chain((0..target / 2).map(move |_| two)).map(move |source| (source, target))
    }));
    let expected = |of_even: fn(f64) -> f64| {
        Vec::from_iter((0..TARGETS).map(|target| if target % 2 == 0 { of_even((target / 2).into()) } else { f64::NAN }))
    };
    on_every_target(|device| {
        let graph = graph(TARGETS as usize + 2, &edges, device);
        let x = column(&[vec![1.; TARGETS as usize], vec![2., f64::NAN]].concat(), device);
        let targets = |y: Tensor<2>| y.narrow(0, 0, TARGETS as usize);
        assert_close(targets(ops::aggregate(x.clone(), &graph, Reduce::Sum)), &expected(|k| 2. * k));
        let weighted = graph.weighted(column(&vec![3.; edges.len()], device));
        assert_close(targets(ops::aggregate(x.clone(), weighted, Reduce::Sum)), &expected(|k| 6. * k));
        let normalised = expected(|k| 2. * k / (k + 1.).sqrt() + 1. / (k + 1.));
        assert_close(targets(ops::aggregate_normalized(x, &graph, Some(1.))), &normalised);
    });
}

#[test]
fn softmax_survives_extreme_scores() {
    on_every_target(|device| {
        let index = Index::new(4, [0, 0, 1, 1, 2, 2, 2, 3, 3], device).unwrap();
        let x = column(&[1000., 1001., -1001., -1000., -INF, 0., 0., -INF, -INF], device);
        let y = ops::softmax(x.clone(), &index);
        assert_close(y.clone(), &[0.2689, 0.7311, 0.2689, 0.7311, 0., 0.5, 0.5, 0., 0.]);
        let grads = ops::backward_from(y, column(&[1., 0., 0., 1., 5., 1., 0., 1., 2.], device));
        assert_close(x.grad(&grads).unwrap(), &[0.1966, -0.1966, -0.1966, 0.1966, 0., 0.25, -0.25, 0., 0.]);
    });
}

#[test]
fn cross_entropy_survives_extreme_logits_and_keeps_a_nan_to_its_row() {
    on_every_target(|device| {
        let (nan, classes) = (f64::NAN, Index::new(3, [0, 1, 2, 0], device).unwrap());
        let x = column(&[1000., 1001., -INF, 500., -500., 0., -INF, -INF, 3., 0., nan, 1.], device);
        let losses = ops::cross_entropy(x.clone().reshape([4, 3]), &classes);
        assert_close(losses.clone(), &[1.3133, 1000., 0., nan]);
        let expected = [-0.7311, 0.7311, 0., 1., -1., 0., 0., 0., 0., nan, nan, nan];
        assert_close(x.grad(&losses.sum().backward()).unwrap(), &expected);
    });
}

#[test]
fn softmax_survives_whole_pieces_of_masked_scores() {
    on_every_target(|device| {
        let (mut scores, mut expected) = (vec![-INF; 2000], vec![0.; 2000]);
        assert_close(ops::softmax(column(&scores, device), &one_group(2000, device)), &expected);
        for at in [1100, 1999] {
            (scores[at], expected[at]) = (0., 0.5);
        }
        assert_close(ops::softmax(column(&scores, device), &one_group(2000, device)), &expected);
    });
}

#[test]
fn ties_share_the_gradient_of_an_extreme() {
    on_every_target(|device| {
        for (tied, reduce) in [([2., 2., 1.], Reduce::Max), ([0., 0., -1.], Reduce::Max), ([0., 0., 1.], Reduce::Min)] {
            let x = column(&tied, device);
            assert_step(ops::scatter(x.clone(), &one_group(3, device), reduce), &tied[..1], &[(&x, &[0.5, 0.5, 0.])]);
            let graph = graph(3, &[(0, 0), (1, 0), (2, 0)], device);
            assert_step(ops::aggregate(x.clone(), graph, reduce), &[tied[0], 0., 0.], &[(&x, &[0.5, 0.5, 0.])]);
        }
    });
}

#[test]
fn an_extreme_keeps_nan_and_has_no_sentinel() {
    on_every_target(|device| {
        let reduced = |x: &[f64], reduce| ops::scatter(column(x, device), &one_group(x.len(), device), reduce);
        for reduce in [Reduce::Max, Reduce::Min] {
            for (len, at) in [(2, 0), (2, 1), (1500, 0), (1500, 700), (1500, 1499)] {
                let mut x = vec![1.; len];
                x[at] = f64::NAN;
                assert_close(reduced(&x, reduce), &[f64::NAN]);
            }
        }
        assert_close(reduced(&[-3e38, -2e38], Reduce::Max), &[-2e38]);
        assert_close(reduced(&[3e38, 2e38], Reduce::Min), &[2e38]);
        assert_close(reduced(&[-INF], Reduce::Max), &[-INF]);
    });
}

#[test]
fn half_precision_is_accumulated_in_f32() {
    for device in &devices() {
        for (dtype, sum) in [(DType::F16, 3000.), (DType::BF16, 3008.)] {
            if !device.supports_dtype(dtype) {
                continue;
            }
            let hub = |value: f64, reduce| {
                let y =
                    ops::aggregate(Tensor::<2>::full([3001, 1], value, (device, dtype)), star(3000, device), reduce);
                assert_eq!(y.dtype(), dtype);
                values(y)[0]
            };
            assert_eq!((hub(1., Reduce::Sum), hub(100., Reduce::Mean)), (sum, 100.));
        }
    }
}

#[test]
fn sizes_past_32_bits_are_refused_without_allocating() {
    let device = Device::flex();
    let error = |attempt: Result<Graph, GraphError>| attempt.unwrap_err().to_string();
    assert!(error(Graph::complete(1 << 16, true, &device)).starts_with("4294967296 edges are too many"));
    assert!(error(Graph::from_edges(1 << 32, [(0, 1)], &device)).starts_with("4294967296 nodes are too many"));
    assert!(error(Graph::from_edges(2, std::iter::repeat_n((0, 1), 1 << 31), &device)).starts_with("2147483648 edges"));
    let large = Graph::from_edges(1 << 30, [(0, 1)], &device).unwrap();
    assert!(error(Graph::batch([&large, &large])).starts_with("2147483648 nodes are too many"));
}

#[test]
fn the_degree_gets_its_share_of_a_weight_gradient() {
    on_every_target(|device| {
        let (x, w) = (column(&[1., 2.], device), column(&[3.], device));
        let edges = graph(2, &[(0, 1)], device).weighted(w.clone());
        assert_step(gcn().init(device).forward(x.clone(), &edges), &[1., 2.], &[(&w, &[0.1875])]);
        assert_step(gcn().init(device).no_grad().forward(x.without_autodiff(), &edges), &[1., 2.], &[(&w, &[0.1875])]);
    });
}

/// Mesa's software Vulkan ends a unit's loops after 65,535 iterations.
#[test]
fn a_hub_of_70_000_is_summed_whole_in_both_passes() {
    for device in &devices() {
        let (graph, x) = (star(70_000, device), column(&vec![1.; 70_001], device));
        assert_eq!(values(ops::aggregate(x.clone(), &graph, Reduce::Sum))[0], 70_000.);
        let layer = GraphConvConfig::new(1, 1).with_initializer(burn::nn::Initializer::Ones).init(device);
        let y = layer.forward(x.clone(), graph.reverse());
        let grads = ops::backward_from(y.clone(), y.ones_like());
        assert_eq!(values(x.grad(&grads).unwrap())[0], 70_001.);
        assert_close(layer.neighbors.weight.grad(&grads).unwrap(), &[70_000.]);
        assert_close(layer.neighbors.bias.unwrap().grad(&grads).unwrap(), &[70_001.]);
    }
}

/// Past 16 MiB of features, the CPU looks up each edge's normalisation ahead of the sum.
#[test]
fn features_too_large_for_the_cache_are_normalised_alike() {
    let (device, nodes) = (Device::flex().autodiff(), 20_000);
    let hub = (0..2000).map(|node| (node, 7));
    let edges = tangle(nodes, nodes, 40_000).into_iter().chain(hub);
    let graph = Graph::from_edges(nodes, edges, &device).unwrap();
    let x = Tensor::<2>::random([nodes, 256], Distribution::Default, &device);
    for self_loops in [None, Some(2.0)] {
        let [whole, part] = [x.clone(), x.clone().narrow(1, 0, 3)].map(|x| {
            let x = x.detach().require_grad();
            let y = ops::aggregate_normalized(x.clone(), &graph, self_loops);
            let gradient = x.grad(&ops::backward_from(y.clone(), y.clone())).unwrap();
            [y, gradient].map(|found| found.narrow(1, 0, 3))
        });
        for (whole, part) in whole.into_iter().zip(part) {
            assert_close(whole, &values(part));
        }
    }
}

#[test]
fn activations_do_not_overflow() {
    on_every_target(|device| {
        let cases = [
            (Activation::Sigmoid, [0., 0., 1., 1.], [0.; 4]),
            (Activation::Tanh, [-1., -1., 1., 1.], [0.; 4]),
            (Activation::Elu(1.0), [-1., -1., 45., 1e30], [0., 0., 1., 1.]),
            (Activation::ShiftedSoftplus, [-LN_2, -LN_2, 45. - LN_2, 1e30], [0., 0., 1., 1.]),
            (Activation::Softplus, [0., 0., 45., 1e30], [0., 0., 1., 1.]),
            (Activation::Silu, [0., 0., 45., 1e30], [0., 0., 1., 1.]),
            (Activation::Gelu, [0., 0., 45., 1e30], [0., 0., 1., 1.]),
        ];
        for (activation, expected, gradient) in cases {
            let x = column(&[-1e30, -90., 45., 1e30], device);
            assert_step(ops::epilogue(x.clone(), None, activation, 0.0), &expected, &[(&x, &gradient)]);
        }
        assert_close(ops::epilogue(column(&[f64::NAN], device), None, Activation::Relu, 0.0), &[f64::NAN]);
    });
}

#[test]
fn results_repeat_bit_for_bit_at_any_thread_count() {
    let (device, nodes) = (Device::flex().autodiff(), 3000);
    let edges = (0..40_000u64).map(|edge| (edge * 7919 % 3000, edge * edge % 3000 * (edge % 3) / 2));
    let graph = Graph::from_edges(nodes, edges, &device).unwrap();
    let x = (Tensor::<2>::random([nodes, 24], Distribution::Normal(0.0, 4.0), &device).exp() - 1.0)
        .detach()
        .require_grad();
    let w = Tensor::<1>::random([40_000], Distribution::Default, &device).require_grad();
    let layers = REDUCTIONS.map(|reduce| GraphConvConfig::new(24, 16).with_reduce(reduce).init(&device));
    let step = || {
        layers.each_ref().map(|layer| {
            let y = layer.forward(x.clone(), graph.weighted(ops::softmax(w.clone(), graph.targets())));
            let grads = ops::backward_from(y.clone(), y.clone());
            let weight = layer.neighbors.weight.grad(&grads).unwrap();
            [values(y), values(x.grad(&grads).unwrap()), values(w.grad(&grads).unwrap()), values(weight)]
        })
    };
    let on = |threads| rayon::ThreadPoolBuilder::new().num_threads(threads).build().unwrap().install(step);
    assert!(on(1) == on(4));

    let typed = graph.with_relations(&Index::new(9, (0..40_000).map(|edge| edge % 9), &device).unwrap());
    let others: [(AnyLayer, Edges); 4] = [
        (GatV2Config::new(24, 8).with_heads(2).init(&device).into(), (&graph).into()),
        (CgConvConfig::new(24).init(&device).into(), (&graph).into()),
        (RgcnConfig::new(24, 16, 9).init(&device).into(), typed.clone()),
        (RgatConfig::new(24, 4, 9).with_heads(2).init(&device).into(), typed),
    ];
    let over_time = graph.weighted(Tensor::<2>::random([40_000, 5], Distribution::Default, &device));
    let step = || {
        let outputs = others.iter().map(|(layer, edges)| layer.forward(x.clone(), edges));
        let sums = ops::aggregate(x.clone().unsqueeze_dim::<3>(1), &over_time, Reduce::Sum).flatten(1, 2);
        let both = |y: Tensor<2>| [values(y.clone()), values(x.grad(&ops::backward_from(y.clone(), y)).unwrap())];
        outputs.chain([sums]).map(both).collect::<Vec<_>>()
    };
    let on = |threads| rayon::ThreadPoolBuilder::new().num_threads(threads).build().unwrap().install(step);
    assert!(on(1) == on(4));
}
