//! Layers in half precision.

use burn::{
    module::{ModuleMapper, Param},
    prelude::*,
    tensor::DType,
};
use burn_gnn::{
    ops::{Gate, GatedMessage},
    prelude::*,
};
use burn_gnn_tests::{devices, values};

use super::{
    EDGES,
    edge_values::{layers_of_edge_values, with_values},
    random,
};

pub struct Cast(pub DType);

impl ModuleMapper for Cast {
    fn map_float<const D: usize>(&mut self, param: Param<Tensor<D>>) -> Param<Tensor<D>> {
        param.map(|tensor| tensor.cast(self.0))
    }
}

pub fn halves(device: &Device) -> impl Iterator<Item = DType> {
    [DType::F16, DType::BF16]
        .into_iter()
        .filter(|&dtype| device.supports_dtype(dtype))
}

#[test]
fn layers_agree_with_single_precision() {
    for device in &devices() {
        let graph = Graph::from_edges(5, EDGES, device).unwrap();
        let plain: [AnyLayer; 5] = [
            GatConfig::new(3, 4).init(device).into(),
            GraphTransformerConfig::new(3, 4).init(device).into(),
            GcnConfig::new(3, 4).init(device).into(),
            SageConfig::new(3, 4).init(device).into(),
            EdgeConvConfig::new()
                .with_reduce(Reduce::Mean)
                .init(MlpConfig::new(vec![6, 4]).init(device))
                .into(),
        ];
        for (number, (layer, d_edge, is_typed)) in plain
            .map(|layer| (layer, None, false))
            .into_iter()
            .chain(layers_of_edge_values(device))
            .enumerate()
        {
            let inputs = [[5, 3], [9, 1], [9, 2]].map(|dims| random(dims, device));
            let forward = |dtype, of_weights| {
                let [x, w, e] = [(0, dtype), (1, of_weights), (2, dtype)]
                    .map(|(at, dtype)| inputs[at].clone().cast(dtype).detach().require_grad());
                let edges = if number < 2 {
                    (&graph).into()
                } else {
                    with_values(&graph, [w, e], d_edge, is_typed)
                };
                let y = layer
                    .clone()
                    .map(&mut Cast(dtype))
                    .forward(x.clone(), edges);
                let grad = x.grad(&y.clone().sum().backward()).unwrap();
                assert!(
                    [y.dtype(), grad.dtype()] == [dtype; 2]
                        && values(grad).iter().all(|value| value.is_finite())
                );
                values(y)
            };
            let single = forward(DType::F32, DType::F32);
            // A batch's weights stay in f32.
            for (dtype, of_weights) in
                halves(device).flat_map(|dtype| [(dtype, dtype), (dtype, DType::F32)])
            {
                let (half, allowed) = (
                    forward(dtype, of_weights),
                    if dtype == DType::F16 { 0.05 } else { 0.4 },
                );
                assert!(
                    single
                        .iter()
                        .zip(&half)
                        .all(|(single, half)| (single - half).abs()
                            < allowed * single.abs().max(1.0)),
                    "layer {number} in {dtype:?}: {single:?} {half:?}"
                );
            }
        }
    }
}

/// Each piece of the hub's sum is past the range of f16 too.
#[test]
fn no_mean_overflows_on_its_way() {
    for device in &devices() {
        let star = Graph::from_edges(3001, (1..=3000).map(|leaf| (leaf, 0)), device).unwrap();
        for dtype in halves(device) {
            let x = Tensor::<2>::full([3001, 4], 1024.0, (device, dtype));
            let means = [
                ops::aggregate(x.clone(), &star, Reduce::Mean),
                ops::scatter(
                    ops::gather(x.clone(), star.sources()),
                    star.targets(),
                    Reduce::Mean,
                ),
                ops::aggregate_gated(
                    GatedMessage::new(Gate::LeakyRelu(0.0), x.clone()),
                    &star,
                    Reduce::Mean,
                ),
                star.propagate(&None::<Mlp>, x.clone(), Reduce::Mean, |_, edges| {
                    edges.source()
                }),
                ops::attend(
                    x.reshape([3001, 1, 4]),
                    &star,
                    ops::Attention::additive(
                        Tensor::zeros([3001, 1], (device, dtype)),
                        Tensor::zeros([3001, 1], (device, dtype)),
                        0.2,
                    ),
                )
                .flatten(1, 2),
            ];
            assert_eq!(
                means.map(|mean| (mean.dtype(), values(mean)[0])),
                [(dtype, 1024.0); 5]
            );
        }
    }
}
