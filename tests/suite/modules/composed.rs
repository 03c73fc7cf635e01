//! What holds for every layer that is composed of the operations.

use burn::{prelude::*, tensor::DType};
use burn_gnn::{
    explain::{GnnExplainerConfig, Target},
    prelude::*,
};
use burn_gnn_check::{GradientCheck, strategies::square_graphs};
use burn_gnn_tests::{
    catalog::{Reads, Subject, composed_layers},
    devices, values,
};
use proptest::prelude::*;

use super::{
    EDGES, assert_alike, fixed,
    half::{Cast, assert_near_single, halves, with_fixed_weights},
    positive, random,
};
use crate::misuse::refusal;

const WIDTH: usize = 4;

/// Node features, positive weights, and edge features.
fn inputs(graph: &Graph, reads: Reads, device: &Device) -> [Tensor<2>; 3] {
    let positive = |rows, width| match rows {
        0 => Tensor::zeros([0, width], device),
        _ => random([rows, width], device),
    };
    let count = graph.num_edges();
    [fixed([graph.num_sources(), WIDTH], device), positive(count, 1), positive(count, reads.width())]
}

#[track_caller]
fn assert_mentions(message: String, one_of: &[&str]) {
    assert!(one_of.iter().any(|part| message.contains(part)), "{message}");
}

fn check_gradients(graph: &Graph) -> Result<(), String> {
    for (name, layer, reads) in composed_layers(WIDTH, graph.device()) {
        let forward = |layer: &Subject, [x, w, e]: [Tensor<2>; 3]| layer.forward(x, reads.edges(graph, Some(w), e));
        let check = GradientCheck::new()
            .with_samples(3)
            .run(&layer, inputs(graph, reads, graph.device()), forward);
        check.map_err(|error| format!("{name}: {error}"))?;
    }
    Ok(())
}

#[test]
fn gradients_agree_with_finite_differences() {
    let device = &Device::flex();
    let members = [(5, &EDGES[..]), (0, &[]), (2, &EDGES[..1])]
        .map(|(nodes, edges)| Graph::from_edges(nodes, edges.iter().copied(), device).unwrap());
    check_gradients(&Graph::batch(&members).unwrap()).unwrap();
}

proptest! {
    #![proptest_config(ProptestConfig { failure_persistence: None, max_shrink_iters: 0, ..ProptestConfig::with_cases(3) })]

    /// Sums run in another order, so f64 keeps the comparison tight.
    #[test]
    fn the_order_of_the_edges_does_not_matter(case in square_graphs()) {
        let device = &Device::flex();
        let graph = Graph::from_edges(case.sources, case.edges, device)?.remove_self_loops().0;
        let (reversed, order) = graph.select_edges((0..graph.num_edges()).rev())?;
        for (name, layer, reads) in composed_layers(WIDTH, device) {
            println!("{name}");
            let layer = layer.map(&mut Cast(DType::F64));
            let [x, w, e] = inputs(&graph, reads, device).map(|input| input.cast(DType::F64));
            let edges = reads.edges(&graph, Some(w.clone()), e.clone());
            let mut others = reads.edges(&reversed, Some(ops::gather(w, &order)), ops::gather(e, &order));
            if let Some(relations) = edges.relations() {
                others = others.with_relations(&Index::new(relations.bound(), relations.as_slice().iter().rev(), device)?);
            }
            assert_alike(&values(layer.forward(x.clone(), others)), &values(layer.forward(x, edges)));
        }
    }
}

#[test]
fn no_nodes_or_no_edges_give_finite_values_and_gradients() {
    for device in &devices() {
        for nodes in [0, 3] {
            let graph = Graph::from_edges::<u32>(nodes, [], device).unwrap();
            for (name, layer, reads) in composed_layers(WIDTH, device) {
                println!("{name} on {nodes} nodes");
                let [x, w, e] = inputs(&graph, reads, device).map(Tensor::require_grad);
                let y = layer.forward(x.clone(), reads.edges(&graph, Some(w), e));
                let is_readout = matches!(layer, Subject::Attentional(_) | Subject::Set2Set(_));
                assert_eq!(y.dims()[0], if is_readout { 1 } else { nodes });
                let grad = x.grad(&y.clone().sum().backward()).unwrap();
                assert_eq!(grad.dims(), x.dims());
                assert!([y, grad].into_iter().flat_map(values).all(f64::is_finite));
            }
        }
    }
}

#[test]
fn a_block_gives_the_rows_of_its_targets_or_is_refused() {
    const ONE_HOP: [&str; 16] = [
        "LightGcn",
        "Film",
        "Gmm",
        "Gmm, separate",
        "Pna",
        "Pna with linear messages",
        "GenConv",
        "GenConv, power",
        "CfConv",
        "SchNetBlock",
        "EdgeConv with a batch norm",
        "Gcn2",
        "PointNet",
        "Egnn",
        "Painn",
        "Sage with several aggregators and PReLU",
    ];
    let device = &Device::flex();
    let pairs = [(0, 1), (4, 1), (3, 0), (1, 0), (2, 2), (3, 2)];
    let [whole, block] = [Nodes::Square(5), Nodes::Block { sources: 5, targets: 3 }]
        .map(|nodes| Graph::from_edges(nodes, pairs, device).unwrap());
    for (name, layer, reads) in composed_layers(WIDTH, device) {
        println!("{name}");
        let [x, w, e] = inputs(&whole, reads, device);
        let on = |graph| values(layer.forward(x.clone(), reads.edges(graph, Some(w.clone()), e.clone())));
        if ONE_HOP.contains(&name) {
            let expected = on(&whole);
            assert_alike(&on(&block), &expected[..expected.len() / 5 * 3]);
        } else if reads != Reads::Nothing {
            assert_mentions(refusal(|| on(&block)), &["needs a homogeneous graph", "Gin: `x` has shape [3, 4]"]);
        }
    }
}

#[test]
fn half_precision_stays_near_single() {
    let device = &Device::flex().autodiff();
    let graph = Graph::from_edges(5, EDGES, device).unwrap();
    for (name, layer, reads) in composed_layers(WIDTH, device) {
        println!("{name}");
        let layer = with_fixed_weights(layer);
        let inputs = [fixed([5, WIDTH], device), positive([9, 1], device), positive([9, reads.width()], device)];
        let forward = |dtype| {
            // A batch's weights stay in f32.
            let [x, w, e] = [(0, dtype), (1, DType::F32), (2, dtype)]
                .map(|(at, dtype)| inputs[at].clone().cast(dtype).detach().require_grad());
            let y = layer
                .valid()
                .map(&mut Cast(dtype))
                .train()
                .forward(x.clone(), reads.edges(&graph, Some(w), e));
            let cotangent = (fixed(y.dims(), device).detach() * 40.0).sin().cast(dtype);
            let grad = x.grad(&ops::backward_from(y.clone(), cotangent)).unwrap();
            assert_eq!([y.dtype(), grad.dtype()], [dtype; 2]);
            [y, grad].map(values)
        };
        let single = forward(DType::F32);
        for dtype in halves(device) {
            assert_near_single(&forward(dtype), &single, dtype, name);
        }
    }
}

#[test]
fn values_that_a_layer_cannot_use_are_refused() {
    let device = &Device::flex();
    let graph = Graph::from_edges(5, EDGES, device).unwrap();
    for (name, layer, reads) in composed_layers(WIDTH, device) {
        println!("{name}");
        let [x, w, e] = inputs(&graph, reads, device);
        let edges = reads.edges(&graph, Some(w), e);
        if !matches!(layer, Subject::Jump(_)) {
            assert_mentions(refusal(|| layer.forward(fixed([6, WIDTH], device), &edges)), &["one row per node"]);
        }
        if reads != Reads::Nothing && !matches!(layer, Subject::TopK(_) | Subject::Sag(_)) {
            let features = edges.clone().with_features(fixed([9, 7], device));
            assert_mentions(
                refusal(|| layer.forward(x.clone(), features)),
                &["cannot use edge features", "`features`"],
            );
            let relations = edges.with_relations(&Index::new(9, 0..9, device).unwrap());
            assert_mentions(
                refusal(|| layer.forward(x.clone(), relations)),
                &["cannot use relations", "relations has a bound of 9"],
            );
        }
    }
}

#[test]
fn every_layer_that_reads_edges_can_be_explained() {
    let device = &Device::flex();
    let graph = Graph::from_edges(5, EDGES, device).unwrap();
    let explainer = GnnExplainerConfig::new().with_epochs(2).init();
    for (name, layer, reads) in composed_layers(WIDTH, device).into_iter().filter(|entry| entry.2 != Reads::Nothing) {
        let [x, _, e] = inputs(&graph, reads, device);
        let explanation = explainer.explain(
            &layer,
            x,
            reads.edges(&graph, None, e),
            Target::node(1).with_class(0),
            |layer, x, edges| layer.forward(x, edges),
        );
        let mask = explanation.edge_mask();
        // The second edge is 2 -> 1.
        assert!(mask[1] > 0.0 && mask.iter().all(|share| (0.0..=1.0).contains(share)), "{name}: {mask:?}");
    }
}

/// Vulkan has no `exp`, `log` or `cos` in f64.
#[test]
#[cfg(feature = "gpu")]
fn double_precision_is_the_same_on_every_device() {
    let cpu = &Device::flex();
    let graph = Graph::from_edges(5, EDGES, cpu).unwrap();
    for (name, layer, reads) in composed_layers(WIDTH, cpu) {
        let layer = layer.map(&mut Cast(DType::F64));
        let inputs = inputs(&graph, reads, cpu).map(|input| input.without_autodiff().cast(DType::F64));
        let on = |device: &Device| {
            let [x, w, e] = inputs.clone().map(|input| input.to_device(device));
            values(
                layer
                    .valid()
                    .to_device(device)
                    .forward(x, reads.edges(&graph.to_device(device), Some(w), e)),
            )
        };
        if let Some(device) = burn_gnn_tests::gpu().filter(|gpu| gpu.supports_dtype(DType::F64)) {
            let mut pairs = on(&device).into_iter().zip(on(cpu));
            assert!(pairs.all(|(gpu, cpu)| (gpu - cpu).abs() < 1e-10 * (1.0 + cpu.abs())), "{name}");
        }
    }
}
