use burn::{nn::Initializer, prelude::*, tensor::DType};
use burn_gnn::prelude::*;
use burn_gnn_tests::{assert_close, column, devices, on_every_target};

use super::{REDUCTIONS, assert_step, gcn, graph, pairs};

#[test]
fn the_node_count_is_not_guessed_from_the_edges() {
    on_every_target(|device| {
        let graph = graph(4, &[(0, 1)], device);
        assert_close(ops::aggregate(column(&[1., 2., 3., 4.], device), &graph, Reduce::Sum), &[0., 1., 0., 0.]);
        assert_eq!(pairs(&Graph::batch([&graph, &graph]).unwrap()), [(0, 1), (4, 5)]);
    });
}

#[test]
fn an_id_out_of_range_is_named_with_its_edge() {
    let device = Device::flex();
    for (source, target, named) in
        [(0, 3, "target 3"), (-1, 0, "source -1"), (0, 4_294_967_297i64, "target 4294967297")]
    {
        let tensor = Tensor::from_data([[0, source], [1, target]], (&device, DType::I64));
        let attempts = [
            Graph::from_edges(3, [(0, 1), (source, target)], &device),
            Graph::from_lists(3, &[0, source], &[1, target], &device),
            Graph::from_tensor(3, tensor),
        ];
        for attempt in attempts {
            assert!(attempt.unwrap_err().to_string().starts_with(&format!("edge 1 has {named}, ")));
        }
    }
    let huge = Tensor::from_data([[0], [u64::MAX]], (&device, DType::U64));
    assert!(Graph::from_tensor(3, huge).unwrap_err().to_string().contains(&u64::MAX.to_string()));
    assert!(
        Graph::from_csr(3, &[0, 1, 1, 2], &[1, 3], &device)
            .unwrap_err()
            .to_string()
            .starts_with("edge 1 has target 3")
    );
    assert!(
        Index::new(3, [0, -1], &device)
            .unwrap_err()
            .to_string()
            .starts_with("the id at position 1 is -1")
    );
}

#[test]
fn the_layout_and_dtype_of_an_edge_tensor_are_not_guessed() {
    for device in devices() {
        for dtype in [DType::I32, DType::I64, DType::U32]
            .into_iter()
            .filter(|&dtype| device.supports_dtype(dtype))
        {
            let tensor = Tensor::from_data([[0, 1], [2, 3]], (&device, dtype));
            assert_eq!(pairs(&Graph::from_tensor(4, tensor.clone()).unwrap()), [(0, 2), (1, 3)]);
            assert_eq!(pairs(&Graph::from_tensor(4, tensor.transpose()).unwrap()), [(0, 1), (2, 3)]);
        }
        let error = Graph::from_tensor(4, Tensor::from_data([[0, 1], [2, 3], [1, 2]], &device)).unwrap_err();
        assert!(error.to_string().starts_with("the edge index has shape [3, 2], expected [2, edges]"));
    }
}

#[test]
fn duplicate_edges_all_count() {
    on_every_target(|device| {
        let (doubled, x) = (graph(3, &[(0, 1), (0, 1), (2, 1)], device), column(&[1., 0., 4.], device));
        assert_close(ops::aggregate(x.clone(), &doubled, Reduce::Sum), &[0., 6., 0.]);
        assert_close(ops::aggregate(x, &doubled, Reduce::Mean), &[0., 2., 0.]);
        assert_close(
            ops::scatter(column(&[2., 3., 1.], device), &doubled.merge_duplicates().1, Reduce::Sum),
            &[5., 1.],
        );
        assert_eq!(graph(3, &[(0, 1), (1, 0), (2, 2)], device).symmetrize().unwrap().0.num_edges(), 3);
    });
}

#[test]
fn a_self_loop_is_not_added_twice() {
    on_every_target(|device| {
        let (graph, weights) = (graph(2, &[(0, 0), (0, 1)], device), column(&[3., 2.], device));
        for weights in [weights.clone(), weights.without_autodiff()] {
            assert_close(gcn().init(device).forward(column(&[3., 6.], device), graph.weighted(weights)), &[3., 4.]);
        }
        assert_eq!(pairs(&graph.add_self_loops().unwrap()), [(0, 0), (0, 1), (1, 1)]);
    });
}

#[test]
fn sorting_keeps_edges_with_their_data() {
    on_every_target(|device| {
        let graph = graph(3, &[(2, 1), (0, 2), (1, 0)], device);
        let (x, w) = (column(&[1., 2., 3.], device), column(&[10., 20., 30.], device));
        assert_step(
            ops::aggregate(x.clone(), graph.weighted(w.clone()), Reduce::Sum),
            &[60., 30., 20.],
            &[(&w, &[3., 1., 2.])],
        );
        assert_close(ops::edge_dot(x.clone(), x, &graph), &[6., 3., 2.]);
    });
}

#[test]
fn messages_flow_from_source_to_target() {
    on_every_target(|device| {
        let (graph, x) = (graph(3, &[(0, 1), (0, 2), (1, 2)], device), column(&[1., 2., 3.], device));
        assert_step(ops::aggregate(x.clone(), &graph, Reduce::Sum), &[0., 1., 3.], &[(&x, &[2., 1., 0.])]);
        assert_close(gcn().init(device).forward(x, &graph), &[1., 1.7071, 2.3938]);
    });
}

#[test]
fn two_node_sets_are_not_treated_as_one() {
    on_every_target(|device| {
        let nodes = Nodes::Bipartite { sources: 2, targets: 3 };
        let graph = Graph::from_edges(nodes, [(0, 1), (1, 2)], device).unwrap();
        let (sources, targets) = (column(&[1., 2.], device), column(&[10., 20., 30.], device));
        assert_close(ops::aggregate(sources.clone(), &graph, Reduce::Mean), &[0., 1., 2.]);
        let sage = SageConfig::new(1, 1).with_bias(false).with_initializer(Initializer::Ones).init(device);
        assert_close(sage.forward((sources, targets), &graph), &[10., 21., 32.]);
        assert!(graph.add_self_loops().is_err() && graph.symmetrize().is_err());
        assert_eq!(Graph::from_edges(nodes, [(1, 1)], device).unwrap().remove_self_loops().0.num_edges(), 1);
    });
}

#[test]
fn a_field_is_not_told_by_its_length() {
    on_every_target(|device| {
        let part = graph(3, &[(0, 1), (1, 2), (2, 0)], device).subgraph([0, 1]).unwrap();
        assert_close(ops::gather(column(&[10., 20., 30.], device), &part.nodes), &[10., 20.]);
        assert_close(ops::gather(column(&[7., 8., 9.], device), &part.edges), &[7.]);
    });
}

#[test]
fn a_node_with_no_incoming_edge_gets_zero() {
    on_every_target(|device| {
        for reduce in REDUCTIONS {
            let x = column(&[-5., 7.], device);
            assert_step(ops::aggregate(x.clone(), graph(2, &[(0, 1)], device), reduce), &[0., -5.], &[(&x, &[1., 0.])]);
        }
    });
}

#[test]
fn no_edges_give_zeros_even_in_a_reused_buffer() {
    on_every_target(|device| {
        let (graph, x) = (graph(2, &[], device), column(&[1., 2.], device));
        for reduce in REDUCTIONS {
            assert_close(x.clone().without_autodiff() + 9.0, &[10., 11.]);
            assert_step(ops::aggregate(x.clone(), &graph, reduce), &[0., 0.], &[(&x, &[0., 0.])]);
        }
        assert_close(gcn().init(device).forward(x, &graph), &[1., 2.]);
    });
}

#[test]
fn no_nodes_give_no_rows_and_backward_runs() {
    fn check(layer: impl GraphLayer, device: &Device) {
        let x = Tensor::<2>::zeros([0, 3], device).require_grad();
        let y = layer.forward(x.clone(), graph(0, &[], device));
        assert_eq!(y.dims(), [0, 5]);
        assert_eq!(x.grad(&y.sum().backward()).unwrap().dims(), [0, 3]);
    }
    for device in &devices() {
        check(GcnConfig::new(3, 5).with_dropout(0.5).init(device), device);
        check(SgcConfig::new(3, 5).with_hops(2).init(device), device);
        check(SageConfig::new(3, 5).with_normalize(true).with_project(true).init(device), device);
        check(GraphConvConfig::new(3, 5).with_reduce(Reduce::Max).init(device), device);
        let network = MlpConfig::new(vec![3, 4, 5]).with_norm(Some(Norm::Batch)).init(device);
        check(GinConfig::new().with_train_eps(true).init(network, device), device);
    }
}

#[test]
fn nothing_cached_goes_stale() {
    let sgc = SgcConfig::new(1, 1).with_bias(false).with_initializer(Initializer::Ones);
    let first = graph(2, &[(0, 1)], &Device::flex());
    for device in &devices() {
        let (gcn, sgc, x) = (gcn().init(device), sgc.init(device), column(&[1., 2.], device));
        let (forwards, backwards) = (first.to_device(device), graph(2, &[(1, 0)], device));
        for (graph, expected) in [(&forwards, [1., 1.7071]), (&backwards, [1.9142, 2.]), (&forwards, [1., 1.7071])] {
            assert_close(gcn.forward(x.clone(), graph), &expected);
            assert_close(sgc.forward(x.clone(), graph), &expected);
        }
        for (weight, expected) in [(3., 2.), (8., 2.8889)] {
            let edges = forwards.weighted(Tensor::<1>::from_floats([weight], device));
            assert_close(gcn.forward(x.clone(), &edges), &[1., expected]);
            assert_close(gcn.forward(x.clone() * 2.0, &edges), &[2., 2. * expected]);
        }
        assert_close(ops::aggregate_normalized(x.clone(), &forwards, Some(2.0)), &[1., 1.7416]);
        if device.supports_dtype(DType::F64) {
            let double = burn_gnn_tests::values(ops::aggregate_normalized(x.cast(DType::F64), &forwards, Some(1.0)));
            assert!((double[1] - 1.0 - 0.5f64.sqrt()).abs() < 1e-14, "factors in f32 were reused: {double:?}");
        }
    }
}
