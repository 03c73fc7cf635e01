//! What a layer's step asks of a GPU: few launches, no transfer in either direction, and any schedule.

use std::sync::{
    Arc,
    atomic::{AtomicUsize, Ordering::Relaxed},
};

use burn::{
    backend::{Backend, Dispatch},
    optim::GradientsParams,
    prelude::*,
    tensor::Distribution,
};
use burn_gnn::prelude::*;
use burn_gnn_kernels::Forced;
use burn_gnn_tests::{gpu, tangle, values};
use cubecl::logging::{LaunchObservation, LaunchObserver};

use crate::counter::Counter;

/// A multiple of 256, so that no product has rows left over.
const NODES: usize = 256;
const WIDTH: usize = 16;
const RELATIONS: usize = 3;

#[derive(Default)]
struct Launches(AtomicUsize);

impl LaunchObserver for Launches {
    fn launched(&self, _: &'static str) {
        self.0.fetch_add(1, Relaxed);
    }
}

/// Each with the most launches that its forward and backward passes may take together.
fn layers(device: &Device) -> [(&'static str, AnyLayer, usize); 8] {
    let gcn = GcnConfig::new(WIDTH, WIDTH).with_activation(Activation::Relu);
    let gat = GatConfig::new(WIDTH, 4).with_heads(4);
    let gatv2 = GatV2Config::new(WIDTH, 4).with_heads(4);
    let transformer = GraphTransformerConfig::new(WIDTH, 4).with_heads(4);
    [
        ("Gcn", gcn.init(device).into(), 14),
        (
            "Sage",
            SageConfig::new(WIDTH, WIDTH).init(device).into(),
            20,
        ),
        ("Gat", gat.init(device).into(), 48),
        ("GatV2", gatv2.init(device).into(), 32),
        ("GraphTransformer", transformer.init(device).into(), 40),
        ("CgConv", CgConvConfig::new(WIDTH).init(device).into(), 29),
        (
            "Rgcn",
            RgcnConfig::new(WIDTH, WIDTH, RELATIONS).init(device).into(),
            32,
        ),
        (
            "Rgat",
            RgatConfig::new(WIDTH, WIDTH, RELATIONS).init(device).into(),
            64,
        ),
    ]
}

/// Forward and backward, on a graph with a hub. It gives the gradients, so that fusion runs them.
fn step_of(
    layer: &AnyLayer,
    edges: usize,
    device: &Device,
) -> impl Fn() -> (GradientsParams, Tensor<2>) {
    let hub = (0..600).map(|source| (source % NODES, 0));
    let graph = Graph::from_edges(
        NODES,
        tangle(NODES, NODES, edges).into_iter().chain(hub),
        device,
    )
    .unwrap();
    let ids = (0..graph.num_edges()).map(|edge| edge % RELATIONS);
    let edges = match layer {
        AnyLayer::Rgcn(_) | AnyLayer::Rgat(_) => {
            graph.with_relations(&Index::new(RELATIONS, ids, device).unwrap())
        }
        _ => Edges::from(&graph),
    };
    let x = Tensor::<2>::random([NODES, WIDTH], Distribution::Default, device).require_grad();
    move || {
        let grads = layer.forward(x.clone(), &edges).sum().backward();
        let of_x = x.grad(&grads).unwrap();
        (GradientsParams::from_grads(grads, layer), of_x)
    }
}

#[test]
fn a_layer_takes_few_launches_however_many_edges_it_has() {
    let (_alone, Some(device)) = (Counter::exclusive(), gpu().map(Device::autodiff)) else {
        return;
    };
    let counts = layers(&device).map(|(name, layer, most)| {
        let [few, many] = [5_000, 50_000].map(|edges| {
            let step = step_of(&layer, edges, &device);
            let finish = || {
                let _grads = step();
                device.sync().unwrap();
            };
            (0..3).for_each(|_| finish());
            let launches = Arc::new(Launches::default());
            let _watching = LaunchObservation::new(launches.clone());
            finish();
            launches.0.load(Relaxed)
        });
        println!("{name}: {few} and {many} launches");
        (name, few.max(many), most)
    });
    for (name, count, most) in counts {
        assert!((1..=most).contains(&count), "{name} takes {count} launches");
    }
}

/// Records a step after some warm-ups. A device refuses to record a read or a write.
fn record<T>(device: &Device, step: impl Fn() -> T) -> Result<(), String> {
    let plain = device.clone().without_autodiff();
    let finish = || {
        let _kept = step();
        device.sync().unwrap();
    };
    finish();
    Dispatch::graph_prepare(plain.as_dispatch()).unwrap();
    (0..3).for_each(|_| finish());
    Dispatch::graph_start_capture(plain.as_dispatch()).unwrap();
    let _kept = step();
    let recording = Dispatch::graph_stop_capture(plain.as_dispatch());
    recording.map(drop).map_err(|error| error.to_string())
}

#[test]
fn a_step_on_a_known_graph_transfers_nothing() {
    let (_alone, Some(device)) = (Counter::exclusive(), gpu().map(Device::autodiff)) else {
        return;
    };
    let found = layers(&device)
        .map(|(name, layer, _)| (name, record(&device, step_of(&layer, 5_000, &device))));
    assert!(found.iter().all(|(_, result)| result.is_ok()), "{found:#?}");

    let on_a_new_graph = || {
        let graph = Graph::from_edges(2, [(0, 1)], &device).unwrap();
        ops::aggregate(Tensor::<2>::ones([2, 1], &device), &graph, Reduce::Sum)
    };
    let refusal = record(&device, on_a_new_graph).unwrap_err();
    assert!(refusal.contains("write"), "{refusal}");
}

#[test]
fn tuning_changes_no_bit() {
    let (_alone, Some(device)) = (Counter::exclusive(), gpu().map(Device::autodiff)) else {
        return;
    };
    for (name, layer, _) in layers(&device).into_iter().step_by(2).take(2) {
        let step = step_of(&layer, 2_000, &device);
        let [plain, tuned] = [false, true].map(|tuning| {
            let forced = Forced {
                tuning,
                ..Forced::default()
            };
            forced.during(|| values(step().1))
        });
        assert_eq!(plain, tuned, "{name}");
    }
}
