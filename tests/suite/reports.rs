//! Reports without a counting allocator, their files, burn-train's metrics, and tensors that cannot fit.

use std::{panic::AssertUnwindSafe, time::Duration};

use burn::{data::dataloader::Progress, prelude::*, tensor::DType};
use burn_gnn::{
    memory::{Source, Tracker, check_fits, end_step, phase},
    prelude::*,
    train::{
        PeakMemoryMetric, StepTimeMetric,
        burn_train::metric::{Metric, MetricMetadata, Numeric},
    },
};
use burn_gnn_tests::{devices, gpu};

#[test]
fn without_the_allocator_the_resident_size_stands_in() {
    let tracker = Tracker::start(&Device::flex());
    let loading = phase("load");
    let block = std::hint::black_box(vec![1u8; 256 << 20]);
    drop((loading, block));
    let report = tracker.report();
    let load = report.phase("load").unwrap();
    assert!(report.source == Source::Resident && load.peak_bytes > 256 << 20);
    assert_eq!((load.largest_bytes, load.held_bytes, report.largest()), (None, None, None));
    assert!(report.to_string().contains("resident size") && report.to_string().contains("CountingAllocator"));
}

#[test]
fn names_stay_text_in_the_table_the_json_and_the_svg() {
    const NAME: &str = "<script>alert(\"x\")</script> & ]]> é\n\u{0}\u{FFFF}";
    let tracker = Tracker::start(&Device::flex());
    let empty = tracker.report();
    drop((phase("inner"), phase(NAME)));
    let report = tracker.report();
    assert_eq!(report.to_string().lines().count(), empty.to_string().lines().count() + 2);

    let json: serde_json::Value = serde_json::from_str(&report.to_json()).unwrap();
    assert_eq!(
        (&json["source"], &json["phases"][2]["name"], &json["phases"][2]["calls"]),
        (&"resident".into(), &NAME.into(), &1.into())
    );
    assert_eq!(json["timeline"].as_array().unwrap().len(), report.timeline.len());

    roxmltree::Document::parse(&empty.to_svg()).unwrap();
    let svg = report.to_svg();
    let document = roxmltree::Document::parse(&svg).unwrap();
    assert!(document.descendants().all(|node| !node.has_tag_name("script")));
    assert!(
        document
            .descendants()
            .filter_map(|node| node.text())
            .any(|text| text.contains("inner/<script>alert(\"x\")</script> & ]]> é"))
    );
}

#[test]
fn the_metrics_give_each_step_and_the_epochs_total() {
    let (tracker, (sender, steps)) = (Tracker::start(&Device::flex()), std::sync::mpsc::channel());
    end_step();
    let (mut memory, mut time) = (PeakMemoryMetric::new(&tracker), StepTimeMetric::new(&tracker));
    tracker.on_step(move |step, _| sender.send(step).unwrap());
    let metadata = MetricMetadata { progress: Progress::new(1, 1, None), iteration: None, lr: None };
    assert!(memory.update(&(), &metadata).is_ok() && memory.value().is_none());
    (0..3).for_each(|_| end_step());
    let steps = Vec::from_iter(steps.try_iter());
    assert_eq!(Vec::from_iter(steps.iter().map(|step| step.number)), [2, 3, 4]);

    assert!(memory.update(&(), &metadata).unwrap().formatted.ends_with(" MiB") && time.update(&(), &metadata).is_ok());
    let mib = |bytes: u64| bytes as f64 / 1_048_576.0;
    assert_eq!(
        [memory.value().unwrap().current(), memory.final_value().current()],
        [steps[2].peak_bytes, steps.iter().map(|step| step.peak_bytes).max().unwrap()].map(mib)
    );
    let mean = steps.iter().map(|step| step.time).sum::<Duration>().as_secs_f64() * 1e3 / 3.0;
    assert!((time.final_value().current() - mean).abs() < 1e-6);
}

#[test]
fn a_tensor_too_large_for_the_device_is_refused_with_a_way_out() {
    for device in &devices() {
        let (x, index) = (Tensor::<2>::ones([1, 1 << 20], device), Index::new(1, vec![0; 1 << 24], device).unwrap());
        let error = check_fits(&[1 << 24, 1 << 20], DType::F32, device).unwrap_err();
        assert!(error.bytes == 1 << 46 && check_fits(&[error.limit as usize / 4], DType::F32, device).is_ok());
        let panic = std::panic::catch_unwind(AssertUnwindSafe(|| ops::gather(x, &index))).unwrap_err();
        let message = panic.downcast_ref::<String>().unwrap();
        assert!(
            *message == error.to_string()
                && message.starts_with("a tensor of [16777216, 1048576] in f32 takes 67108864.0 MiB, but the limit")
                && message.contains("Use smaller batches"),
            "{message}"
        );
        assert_eq!(check_fits(&[usize::MAX, usize::MAX], DType::F64, device).unwrap_err().bytes, u64::MAX);
    }
    // Its last row would start at element 2^31, which a kernel's 32 bits cannot reach.
    let refusals = gpu().map(|gpu| check_fits(&[(1 << 23) + 1, 256], DType::F16, &gpu).unwrap_err());
    assert!(
        refusals
            .iter()
            .all(|error| error.limit < 1 << 32 && error.to_string().contains("`Offload`"))
    );
}
