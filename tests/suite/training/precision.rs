//! Mixed precision and gradient accumulation.

use burn::{
    nn::{BatchNorm, BatchNormConfig, LayerNorm, LayerNormConfig, Linear, LinearConfig},
    optim::{AdamConfig, GradientsParams, SgdConfig},
    prelude::*,
    tensor::DType,
};
use burn_gnn::{
    data::generate_communities,
    prelude::*,
    train::{MixedPrecision, TaskError},
};
use burn_gnn_tests::{devices, gpu, values};

fn usable(device: &Device) -> impl Iterator<Item = MixedPrecision> {
    [MixedPrecision::f16(), MixedPrecision::bf16()]
        .into_iter()
        .filter(|precision| precision.check(device).is_ok())
}

/// Burn's own layers and a table, around one of ours.
#[derive(Module, Debug)]
struct Model {
    table: EmbeddingTable,
    input: Linear,
    batch_norm: BatchNorm,
    layer: Gat,
    layer_norm: LayerNorm,
    output: Linear,
}

impl GraphModel for Model {
    type Output = Tensor<2>;

    fn forward_batch(&self, batch: &Batch) -> Tensor<2> {
        let x = self
            .batch_norm
            .forward(self.input.forward(batch.inputs()) + self.table.forward(&batch.node_ids()));
        assert_eq!(x.dtype() == DType::F32, !batch.device().is_autodiff(), "only training is in half precision");
        self.output.forward(self.layer_norm.forward(self.layer.forward(x, batch.edges())))
    }
}

#[test]
fn a_model_with_burns_own_layers_trains_and_stays_in_f32() {
    for device in &devices() {
        for precision in usable(device) {
            let model = Model {
                table: EmbeddingTableConfig::new(200, 16).init(device),
                input: LinearConfig::new(200, 16).init(device),
                batch_norm: BatchNormConfig::new(16).with_momentum(0.5).init(device),
                layer: GatConfig::new(16, 8).with_heads(2).init(device),
                layer_norm: LayerNormConfig::new(16).init(device),
                output: LinearConfig::new(16, 5).init(device),
            };
            let rows = values(model.table.weight());
            let task = NodeTask::new(generate_communities(200, 0).unwrap(), device)
                .with_mixed_precision(precision)
                .with_epochs(30)
                .with_validation_interval(30)
                .with_progress(false);
            let model = task.fit(model, AdamConfig::new().init(), 0.01).unwrap();
            assert!(task.evaluate(&model, Split::Train).unwrap().get(Metric::Accuracy).unwrap() > 0.9);
            let variance = model.batch_norm.running_var.value();
            assert_eq!([variance.dtype(), model.input.weight.dtype()], [DType::F32; 2]);
            assert!(values(variance).iter().all(|&variance| variance > 0.0 && variance != 1.0));
            assert!(
                values(model.table.weight())
                    .iter()
                    .zip(rows)
                    .any(|(after, before)| (after - before).abs() > 0.05)
            );
        }
    }
}

#[test]
fn the_scale_saves_small_gradients_and_backs_off_from_overflow() {
    for device in devices().iter().filter(|device| device.supports_dtype(DType::F16)) {
        let model = LinearConfig::new(1, 1).init(device);
        let gradient = |precision: &MixedPrecision, factor: f64| {
            let (_, grads) = precision.backward(&model, |half| {
                half.forward(Tensor::<2>::ones([1, 1], (device, DType::F16))).cast(DType::F32).sum() * factor
            });
            precision
                .unscale(&model, grads)
                .map(|grads| grads.get::<2>(model.weight.id).unwrap())
                .inspect(|grad| assert_eq!(grad.dtype(), DType::F32))
                .map(|grad| values(grad)[0])
        };
        let tiny = 2f64.powi(-28);
        assert_eq!(gradient(&MixedPrecision::f16().with_loss_scale(1.0), tiny), Some(0.0));
        assert_eq!(gradient(&MixedPrecision::f16(), tiny), Some(tiny));

        let precision = MixedPrecision::f16().with_growth_interval(2);
        let steps = [(); 5].map(|()| (gradient(&precision, 2.0), precision.loss_scale()));
        assert_eq!(
            steps,
            [(None, 32768.0), (None, 16384.0), (Some(2.0), 16384.0), (Some(2.0), 32768.0), (None, 16384.0)]
        );
        assert_eq!(precision.skipped_steps(), 3);
    }
}

#[test]
fn a_table_takes_nothing_from_a_skipped_step() {
    let device = &Device::flex().autodiff();
    let (table, ids, precision) =
        (EmbeddingTableConfig::new(3, 2).init(device), Index::new(3, [1], device).unwrap(), MixedPrecision::f16());
    let before = values(table.weight());
    let step = || {
        let grads = precision.backward(&table, |half| half.forward(&ids).cast(DType::F32).sum()).1;
        let is_taken = precision.unscale(&table, grads).is_some();
        step_embedding_tables(&table, 0.5);
        (
            is_taken,
            Vec::from_iter(
                values(table.weight())
                    .iter()
                    .zip(&before)
                    .map(|(after, before)| ((after - before) * 1e3).round() / 1e3),
            ),
        )
    };
    assert_eq!(step(), (false, vec![0.0; 6]));
    assert_eq!(step(), (true, vec![0.0, 0.0, -0.5, -0.5, 0.0, 0.0]));
}

#[test]
fn a_run_that_always_overflows_or_lacks_the_dtype_is_an_error() {
    let fit = |device: &Device, precision, epochs| {
        let task = NodeTask::new(generate_communities(100, 0).unwrap(), device)
            .with_mixed_precision(precision)
            .with_epochs(epochs)
            .with_patience(2)
            .with_progress(false);
        let task = task.with_transform(|batch| batch.clone().with_features(batch.inputs() * 1e8));
        task.fit(GcnConfig::new(200, 5).init(device), AdamConfig::new().init(), 0.01).map(drop)
    };
    for epochs in [3, 100] {
        assert!(matches!(fit(&Device::flex(), MixedPrecision::f16(), epochs), Err(TaskError::Overflow(DType::F16))));
    }
    assert!(fit(&Device::flex(), MixedPrecision::bf16(), 3).is_ok());
    if let Some(gpu) = gpu().filter(|gpu| !gpu.supports_dtype(DType::BF16)) {
        assert!(
            fit(&gpu, MixedPrecision::bf16(), 3)
                .unwrap_err()
                .to_string()
                .starts_with("the device cannot compute in bf16")
        );
    }
}

#[test]
fn an_overflow_in_forward_leaves_the_scale_and_the_statistics_alone() {
    let (device, precision) = (&Device::flex().autodiff(), MixedPrecision::f16().with_loss_scale(8.0));
    let input = |large: f32| Tensor::<2>::from_floats([[large], [0.0]], device).cast(DType::F16);
    let norm = BatchNormConfig::new(1).init(device);
    let grads = precision.backward(&norm, |half| half.forward(input(1e9)).square().sum()).1;
    assert!(precision.unscale(&norm, grads).is_none());
    assert_eq!((precision.loss_scale(), values(norm.running_var.value_sync())), (8.0, vec![1.0]));

    // This variance is past the range of f16.
    let network = MlpConfig::new(vec![1, 1, 1])
        .with_norm(Some(Norm::Batch))
        .with_initializer(burn::nn::Initializer::Ones)
        .init(device);
    let [single, half] = [
        network.clone().train().forward(input(2000.0).cast(DType::F32)).sum(),
        precision.backward(&network, |half| half.forward(input(2000.0)).sum()).0,
    ]
    .map(|loss| values(loss)[0]);
    assert!((single - half).abs() < 0.01, "{half}, not {single}");
}

#[test]
fn each_fit_starts_from_the_first_scale_and_waits_for_it_to_come_down() {
    let (device, precision) = (&Device::flex().autodiff(), MixedPrecision::f16().with_loss_scale(2f32.powi(30)));
    let task = NodeTask::new(generate_communities(200, 0).unwrap(), device)
        .with_mixed_precision(precision.clone())
        .with_epochs(40)
        .with_patience(6)
        .with_progress(false);
    for _ in 0..2 {
        let model = task.fit(GcnConfig::new(200, 5).init(device), AdamConfig::new().init(), 0.1).unwrap();
        assert!(task.evaluate(&model, Split::Train).unwrap().get(Metric::Accuracy).unwrap() > 0.6);
        assert!(
            precision.skipped_steps() > 6 && precision.loss_scale() == 2f32.powi(30 - precision.skipped_steps() as i32)
        );
    }
}

#[test]
fn accumulated_batches_equal_one_large_batch() {
    let (device, dataset) = (&Device::flex().autodiff(), generate_communities(200, 0).unwrap());
    let (count, model) = (dataset.split(Split::Train).len(), GcnConfig::new(200, 5).init(device).valid().train());
    assert!(count.is_multiple_of(4));
    let fit = |change: &dyn Fn(NodeTask) -> NodeTask| {
        let task = change(
            NodeTask::new(dataset.clone(), device)
                .with_epochs(3)
                .with_validation_interval(3)
                .with_progress(false),
        );
        values(task.fit(model.clone(), SgdConfig::new().init(), 1.0).unwrap().linear.weight.val())
    };
    let (start, whole) = (values(model.linear.weight.val()), fit(&|task| task));
    let distance = |other: &[f64]| {
        other.iter().zip(&whole).map(|(a, b)| (a - b).abs()).fold(0.0, f64::max)
            / start.iter().zip(&whole).map(|(a, b)| (a - b).abs()).fold(0.0, f64::max)
    };
    // With 7, an epoch ends before the count is reached.
    for batches in [4, 7] {
        assert!(distance(&fit(&|task| task.with_batch_size(count / 4).with_accumulation(batches))) < 1e-4);
    }
    assert!(
        distance(&fit(&|task| task
            .with_batch_size(count / 4)
            .with_accumulation(4)
            .with_mixed_precision(MixedPrecision::f16().with_loss_scale(1024.0))))
            < 5e-3
    );
}

#[test]
fn frozen_parameters_get_no_gradient_and_keep_their_digits() {
    let device = &Device::flex().autodiff();
    let model = vec![BatchNormConfig::new(2).init(device).freeze(), BatchNormConfig::new(2).init(device)];
    model[0].running_mean.update(Tensor::full([2], 0.123_456_7, device));
    let before = values(model[0].running_mean.value_sync());
    let x = Tensor::<2>::from_floats([[1.0, 2.0], [3.0, 6.0]], device).cast(DType::F16);
    let grads: GradientsParams = MixedPrecision::f16()
        .with_loss_scale(1.0)
        .backward(&model, |half| half[1].forward(half[0].forward(x)).square().sum())
        .1;
    assert_eq!((grads.len(), values(model[0].running_mean.value_sync())), (2, before));
    assert!((values(model[1].running_mean.value_sync())[1] - 0.3877).abs() < 1e-3);
}
