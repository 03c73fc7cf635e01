//! Several devices under burn-train.

use std::sync::{Arc, Mutex};

use burn::{
    data::dataloader::split::split_dataloader,
    module::{ModuleMapper, Param},
    optim::SgdConfig,
    prelude::*,
};
use burn_gnn::{
    data::{Field, NodeSampler, generate_communities},
    prelude::*,
    train::{Loader, MixedPrecision, Supervised, burn_train::TrainStep},
};
use burn_gnn_tests::gpu;

use crate::misuse::refused;

const NODES: usize = 120;

/// The first nodes are the seeds, and there is no validation.
fn dataset(seeds: usize) -> NodeDataset {
    let all = generate_communities(NODES, 0).unwrap();
    NodeDataset::new(all.graph().clone(), all.labels().clone())
        .and_then(|dataset| dataset.with_split(Split::Train, 0..seeds))
        .unwrap()
}

pub fn task(seeds: usize) -> NodeTask {
    NodeTask::new(dataset(seeds), &Device::flex())
        .with_neighbors(Neighbors::all(2))
        .with_progress(false)
}

fn stack() -> StackConfig {
    StackConfig::new(200, 8, 2).with_d_output(Some(5))
}

pub fn model() -> Stack<Sage> {
    stack().init_sage(&Device::flex().autodiff()).valid()
}

/// Plain descent, which unlike Adam shows a gradient of the wrong scale.
pub fn outputs_after<M: GraphModel + 'static>(task: &NodeTask, model: &M) -> Field {
    let trained = task.fit(model.clone(), SgdConfig::new().init(), 0.2);
    task.predict(&trained.unwrap()).unwrap()
}

pub fn distance(a: &Field, b: &Field) -> f32 {
    let (a, b) = (a.to_floats(), b.to_floats());
    assert_eq!(a.len(), b.len());
    let differences = a.iter().zip(&*b).map(|(a, b)| (a - b).abs());
    differences.fold(0.0, f32::max)
}

fn pairs() -> Vec<[Device; 2]> {
    let mixed = gpu().map(|gpu| [[Device::flex(), gpu.clone()], [gpu, Device::flex()]]);
    let twice = [Device::flex(), Device::flex()];
    [twice].into_iter().chain(mixed.into_iter().flatten()).collect()
}

#[test]
fn a_step_on_two_devices_equals_two_batches_accumulated_on_one() {
    let (task, model) = (task(24).with_batch_size(12).with_epochs(3), model());
    let accumulated = outputs_after(&task.clone().with_accumulation(2), &model);
    assert!(distance(&accumulated, &outputs_after(&task, &model)) > 1e-3);
    for devices in pairs() {
        let shared = outputs_after(&task.clone().with_devices(devices), &model);
        assert!(distance(&shared, &accumulated) < 1e-5);
    }
}

#[test]
fn recomputation_and_accumulation_work_on_two_devices() {
    let config = stack().with_recompute(true);
    let model = config.init_sage(&Device::flex().autodiff()).valid();
    let task = task(24).with_batch_size(6).with_epochs(2);
    let shared = task.clone().with_accumulation(2);
    let shared = outputs_after(&shared.with_devices([Device::flex(), Device::flex()]), &model);
    assert!(distance(&shared, &outputs_after(&task.with_accumulation(4), &model)) < 1e-5);
}

#[test]
fn every_seed_comes_once_an_epoch_on_its_own_device() {
    let other = gpu().unwrap_or_else(Device::flex);
    let devices = [Device::flex(), other, Device::flex()];
    // Uneven shares, one more batch on the last device, and devices with nothing to do.
    for seeds in [23, 14, 2] {
        let seen = Arc::new(Mutex::new(Vec::new()));
        let notes = seen.clone();
        let noting = task(seeds).with_loss(move |outputs, batch| {
            let homes = [outputs.device(), batch.graph().device().clone()];
            assert!(homes.iter().all(|home| home == batch.device()));
            let placed = |&seed: &u32| (seed as usize, batch.device().clone());
            notes.lock().unwrap().extend(batch.seeds().ids.iter().map(placed));
            burn_gnn::train::loss::standard(outputs, batch)
        });
        let noting = noting.with_devices(devices.clone()).with_batch_size(4).with_epochs(2);
        noting.fit(model(), SgdConfig::new().init(), 0.1).unwrap();

        let home = |seed: usize| devices[seed.checked_div(seeds / 3).unwrap_or(2).min(2)].clone();
        let expected = Vec::from_iter((0..seeds).map(|seed| (seed, home(seed))));
        let mut seen = seen.lock().unwrap();
        assert_eq!(seen.len(), 2 * seeds);
        for epoch in seen.chunks_mut(seeds) {
            epoch.sort_by_key(|&(seed, _)| seed);
            assert_eq!(epoch, expected);
        }
    }
}

#[test]
fn equal_steps_give_every_share_as_many_batches() {
    let loader = |seeds| Loader::new(NodeSampler::new(&dataset(seeds), Split::Train), &Device::flex());
    for (seeds, devices, size) in [(17, 2, 8), (23, 3, 4), (8, 4, 1), (30, 4, 100)] {
        let even = loader(seeds).with_batch_size(size).with_equal_steps(devices);
        let shares = split_dataloader(Arc::new(even.unwrap()), &vec![Device::flex(); devices]);
        let batches = Vec::from_iter(
            shares
                .iter()
                .map(|share| Vec::from_iter(share.iter().map(|batch| batch.unwrap().seeds().ids.clone()))),
        );
        assert!(batches.iter().all(|own| own.len() == batches[0].len()));
        assert!(batches.iter().flatten().all(|ids| ids.len() <= size));
        assert!(batches.concat().concat().into_iter().eq(0..seeds as u32));
    }
    let error = loader(9).with_batch_size(1).with_equal_steps(2).unwrap_err();
    assert!(error.to_string().contains("9 items cannot be cut"), "{error}");
}

#[test]
fn data_parallel_says_what_it_cannot_do() {
    let task = task(24).with_data_parallel([Device::flex(), Device::flex()]);
    let refusal = |task: NodeTask, recomputes| {
        let model = stack().with_recompute(recomputes).init_sage(&Device::flex());
        let fitted = task.fit(model, SgdConfig::new().init(), 0.1);
        fitted.unwrap_err().to_string()
    };
    assert!(refusal(task.clone(), false).contains("two or more distinct CUDA devices"));
    assert!(refusal(task.clone(), true).contains("runs code again in backward"));
    assert!(refusal(task.clone().with_accumulation(2), false).contains("accumulation"));
    let half = task.with_mixed_precision(MixedPrecision::f16());
    assert!(refusal(half, false).contains("mixed precision"));
}

/// For a program that sets up burn-train itself.
#[test]
fn a_distributed_model_refuses_to_recompute() {
    struct Distribute;
    impl ModuleMapper for Distribute {
        fn map_float<const D: usize>(&mut self, param: Param<Tensor<D>>) -> Param<Tensor<D>> {
            let (id, tensor, mapper) = param.consume();
            Param::from_mapped_value(id, tensor.set_distributed(id), mapper)
        }
    }
    let Some(device) = gpu().map(Device::autodiff) else {
        return;
    };
    let model = stack().with_recompute(true).init_sage(&device);
    let model = Supervised::new(model.map(&mut Distribute));
    let loader = Loader::new(NodeSampler::new(&dataset(8), Split::Train), &device);
    let batch = loader.batches().next().unwrap().unwrap();
    refused("distributed data parallel cannot train", || TrainStep::step(&model, batch));
}
