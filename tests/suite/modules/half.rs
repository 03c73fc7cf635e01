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
    fixed, positive,
};

pub struct Cast(pub DType);

impl ModuleMapper for Cast {
    fn map_float<const D: usize>(&mut self, param: Param<Tensor<D>>) -> Param<Tensor<D>> {
        param.map(|tensor| tensor.cast(self.0))
    }
}

pub fn halves(device: &Device) -> impl Iterator<Item = DType> {
    [DType::F16, DType::BF16].into_iter().filter(|&dtype| device.supports_dtype(dtype))
}

/// The same weights in every run. With random ones, rounding sometimes flips a ReLU or a maximum, and no
/// tight bound holds for the gradient.
pub fn with_fixed_weights<M: Module>(module: M) -> M {
    struct Fix(usize);
    impl ModuleMapper for Fix {
        fn map_float<const D: usize>(&mut self, param: Param<Tensor<D>>) -> Param<Tensor<D>> {
            self.0 += 1;
            param.map(|old| {
                let wave = |at: usize| ((at * at + 31 * self.0) as f32 * 0.7).sin() * 0.5;
                // Vectors may be variances.
                let value = |at| if D == 1 { 0.6 + wave(at) } else { wave(at) };
                let data = TensorData::new(Vec::from_iter((0..old.shape().num_elements()).map(value)), old.shape());
                Tensor::from_data(data, &old.device()).set_require_grad(old.is_require_grad())
            })
        }
    }
    module.map(&mut Fix(0))
}

/// An output and a gradient, each within a share of its own largest value, so that zeros never pass.
#[track_caller]
pub fn assert_near_single(half: &[Vec<f64>; 2], single: &[Vec<f64>; 2], dtype: DType, layer: &str) {
    let allowed = if dtype == DType::F16 { [0.004, 0.01] } else { [0.03, 0.08] };
    for ((half, single), allowed) in half.iter().zip(single).zip(allowed) {
        let size = single.iter().fold(0.0, |size: f64, value| size.max(value.abs()));
        let error = half.iter().zip(single).map(|(a, b)| (a - b).abs()).max_by(f64::total_cmp).unwrap() / size;
        assert!(error < allowed, "{layer} in {dtype:?} is off by {error}: {single:?} {half:?}");
    }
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
            let layer = with_fixed_weights(layer);
            let inputs = [fixed([5, 3], device), positive([9, 1], device), positive([9, 2], device)];
            let forward = |dtype, of_weights| {
                let [x, w, e] = [(0, dtype), (1, of_weights), (2, dtype)]
                    .map(|(at, dtype)| inputs[at].clone().cast(dtype).detach().require_grad());
                let edges = if number < 2 { (&graph).into() } else { with_values(&graph, [w, e], d_edge, is_typed) };
                let y = layer.clone().map(&mut Cast(dtype)).forward(x.clone(), edges);
                let cotangent = (fixed(y.dims(), device).detach() * 40.0).sin().cast(dtype);
                let grad = x.grad(&ops::backward_from(y.clone(), cotangent)).unwrap();
                assert_eq!([y.dtype(), grad.dtype()], [dtype; 2]);
                [y, grad].map(values)
            };
            let single = forward(DType::F32, DType::F32);
            // A batch's weights stay in f32.
            for (dtype, of_weights) in halves(device).flat_map(|dtype| [(dtype, dtype), (dtype, DType::F32)]) {
                assert_near_single(&forward(dtype, of_weights), &single, dtype, &format!("layer {number}"));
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
                ops::scatter(ops::gather(x.clone(), star.sources()), star.targets(), Reduce::Mean),
                ops::aggregate_gated(GatedMessage::new(Gate::LeakyRelu(0.0), x.clone()), &star, Reduce::Mean),
                star.propagate(&None::<Mlp>, x.clone(), Reduce::Mean, |_, edges| edges.source()),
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
            assert_eq!(means.map(|mean| (mean.dtype(), values(mean)[0])), [(dtype, 1024.0); 5]);
        }
    }
}
