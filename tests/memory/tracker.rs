//! The tracker's figures, against bytes that the tests know.

use std::hint::black_box;

use burn::{optim::AdamConfig, prelude::*};
use burn_gnn::{
    data::generate_communities,
    memory::{Report, Source, Tracker, phase, release},
    prelude::*,
};
use burn_gnn_tests::gpu;

use crate::{Counter, device};

const MIB: u64 = 1 << 20;

fn block(mib: usize) -> Vec<u8> {
    black_box(vec![1; mib << 20])
}

/// Whole MiB above what was live at the start: `[live, peak]`, and then `[largest, held]`.
fn mibs(report: &Report, path: &str, before: u64) -> [u64; 4] {
    let phase = report.phase(path).unwrap();
    [
        phase.live_bytes.saturating_sub(before),
        phase.peak_bytes - before,
        phase.largest_bytes.unwrap(),
        phase.held_bytes.unwrap(),
    ]
    .map(|bytes| (bytes + MIB / 2) / MIB)
}

#[test]
fn nested_phases_get_their_own_bytes() {
    let (counter, tracker) = (Counter::exclusive(), Tracker::start(&device()));
    let (before, mut kept) = (tracker.report().total().live_bytes, Vec::new());
    // The counter below also sees two bytes of tag for each allocation.
    assert!((before..before + before / 16).contains(&(counter.live() as u64)));
    for _ in 0..2 {
        let _outer = phase("outer");
        kept.push(block(1));
        {
            let _inner = phase("inner");
            let mut grown = block(2);
            grown.reserve_exact(6 << 20);
            drop((grown, block(4)));
        }
        let _other = phase("other");
        kept.push(block(3));
    }
    let report = tracker.report();
    assert_eq!(report.source, Source::Counted);
    assert_eq!(
        Vec::from_iter(report.phases.iter().map(|phase| (phase.path.as_str(), phase.calls))),
        [("", 1), ("outer", 2), ("outer/inner", 2), ("outer/other", 2)]
    );
    assert_eq!(mibs(&report, "outer", before), [8, 17, 8, 8]);
    assert_eq!(mibs(&report, "outer/inner", before), [5, 17, 8, 0]);
    assert_eq!(mibs(&report, "outer/other", before), [8, 8, 3, 6]);
    assert_eq!(report.largest().unwrap().path, "outer/inner");
    assert!(
        report
            .to_string()
            .contains("The largest allocation in a phase, 8.0 MiB, was in `outer/inner`"),
        "{report}"
    );
    drop(kept);
    assert_eq!(mibs(&tracker.report(), "outer", before)[3], 0);
}

#[test]
fn a_later_tracker_takes_the_phases_and_both_see_the_peak() {
    let (_alone, outer) = (Counter::exclusive(), Tracker::start(&device()));
    let (before, inner) = (outer.report().total().live_bytes, Tracker::start(&device()));
    {
        let _phase = phase("first");
        block(8);
    }
    assert!(inner.report().phase("first").is_some());
    drop(inner);
    // Closed out of order.
    let (second, third) = (phase("second"), phase("third"));
    drop((second, third, phase("fourth")));
    let report = outer.report();
    assert_eq!(
        Vec::from_iter(report.phases.iter().map(|phase| phase.path.as_str())),
        ["", "second", "second/third", "second/third/fourth"]
    );
    assert!(report.total().peak_bytes >= before + 8 * MIB);
}

#[test]
fn a_tracker_stays_small_under_endless_names_and_steps() {
    let (counter, tracker) = (Counter::exclusive(), Tracker::start(&device()));
    let before = counter.live();
    for step in 0..5000 {
        drop(phase(&format!("step {step}")));
        burn_gnn::memory::end_step();
    }
    assert!(counter.live() < before + (1 << 19));
    assert_eq!((tracker.report().phases.len(), tracker.report().steps), (1000, 5000));
}

#[test]
fn a_task_reports_each_part_of_a_step_and_each_layer() {
    #[derive(Module, Debug)]
    struct Model {
        layers: Vec<Sage>,
    }
    impl GraphLayer for Model {
        fn forward(&self, x: Tensor<2>, edges: impl Into<Edges>) -> Tensor<2> {
            let edges = edges.into();
            self.layers.iter().fold(x, |x, layer| layer.forward(x, &edges))
        }
    }
    let (_alone, tracker) = (Counter::exclusive(), Tracker::start(&device()));
    let model =
        Model { layers: vec![SageConfig::new(200, 64).init(&device()), SageConfig::new(64, 5).init(&device())] };
    NodeTask::new(generate_communities(1000, 0).unwrap(), &device())
        .with_epochs(3)
        .fit(model, AdamConfig::new().init(), 0.01)
        .unwrap();
    let report = tracker.report();
    for path in ["load", "forward", "forward/Sage", "forward/Sage 2", "backward", "optimiser"] {
        assert_eq!(report.phase(path).map(|phase| phase.calls), Some(3), "{path} in\n{report}");
    }
    for pass in ["forward", "backward", "evaluation"] {
        let [first, second] =
            ["Sage", "Sage 2"].map(|layer| report.phase(&format!("{pass}/{layer}")).unwrap().largest_bytes.unwrap());
        assert!(first.min(second) >= 1000 * 5 * 4 && first.max(second) >= 1000 * 64 * 4);
    }
    assert_eq!(report.steps, 3);
}

#[test]
fn a_gpus_pool_is_sampled_after_each_operation() {
    let (_alone, Some(gpu)) = (Counter::exclusive(), gpu()) else {
        return;
    };
    release(&gpu);
    let (tracker, x) = (Tracker::start(&gpu), Tensor::<2>::ones([1, 1024], &gpu));
    let (before, index) = (tracker.report().total().live_bytes, Index::new(1, vec![0; 12_000], &gpu).unwrap());
    {
        let _phase = phase("wide");
        ops::scatter(ops::gather(x, &index), &index, Reduce::Sum);
    }
    drop(phase("idle"));
    let (report, bytes) = (tracker.report(), 12_000 * 1024 * 4);
    let (wide, idle) = (report.phase("wide").unwrap(), report.phase("idle").unwrap());
    assert!(report.source == Source::Pool && report.to_string().contains("sampled"));
    assert!(
        (bytes..bytes + MIB).contains(&(wide.peak_bytes - before))
            && wide.reserved_bytes >= wide.peak_bytes
            && wide.live_bytes < before + MIB,
        "{report}"
    );
    assert_eq!((wide.largest_bytes, idle.largest_bytes, wide.held_bytes), (Some(bytes), None, None));
}
