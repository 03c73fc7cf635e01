//! A GPU beside the CPU, where burn-train starts new threads each epoch.

use std::sync::{Arc, Mutex};

use burn::{optim::SgdConfig, prelude::*};
use burn_gnn::{data::generate_communities, memory::release, prelude::*};
use burn_gnn_tests::gpu;

use crate::Counter;

#[test]
fn reserved_bytes_stay_flat_over_many_epochs_on_two_devices() {
    let (_alone, Some(gpu)) = (Counter::exclusive(), gpu()) else {
        return;
    };
    let dataset = generate_communities(200, 0).unwrap();
    for devices in [[Device::flex(), gpu.clone()], [gpu.clone(), Device::flex()]] {
        release(&gpu);
        let reserved = Arc::new(Mutex::new(Vec::new()));
        let (notes, watched) = (reserved.clone(), gpu.clone());
        let task = NodeTask::new(dataset.clone(), &Device::flex())
            .with_devices(devices)
            .with_epochs(40)
            .with_progress(false)
            .with_observer(move |_, _| {
                let usage = watched.memory_pool_usage().unwrap();
                notes.lock().unwrap().push(usage.bytes_reserved);
            });
        let model = SageConfig::new(dataset.input_width(), 5).init(&Device::flex());
        // Adam launches with new scalars in each step, which take 1,000 steps to fill CubeCL's cache.
        task.fit(model, SgdConfig::new().init(), 0.01).unwrap();
        let reserved = reserved.lock().unwrap();
        println!("{reserved:?}");
        let (early, late) = reserved.split_at(10);
        assert!(late.len() == 30 && early[9] > 0);
        // A pool for a new thread would take megabytes in each epoch. Threads also race to decide which
        // operations are fused, so that cache still gains an entry now and then.
        assert!(late.iter().all(|&bytes| bytes < early[9] + (1 << 20)));
    }
}
