//! Dropout seeds, recorded in a forward pass so that its recomputation draws the same masks.
//!
//! Burn's generator cannot be rewound, so the seeds themselves are kept.

use std::{cell::RefCell, collections::VecDeque};

use crate::graph::upload::Words;

pub(crate) type Seeds = VecDeque<Words>;

enum Frame {
    Recording(Seeds),
    Replaying(Seeds),
}

thread_local! {
    /// A stack with the innermost frame last, because recomputed code can be nested.
    static FRAMES: RefCell<Vec<Frame>> = const { RefCell::new(Vec::new()) };
}

/// Whether the caller is inside recomputed code. Such code is in training mode, although its first run has no autodiff.
pub(crate) fn is_recomputed() -> bool {
    FRAMES.with_borrow(|frames| !frames.is_empty())
}

/// The next recorded seed if one is being replayed, and otherwise a fresh one.
pub(super) fn next(fresh: impl FnOnce() -> Words) -> Words {
    FRAMES.with_borrow_mut(|frames| {
        let replaying = frames.iter().rposition(|frame| matches!(frame, Frame::Replaying(_)));
        let seed = match replaying.map(|position| &mut frames[position]) {
            Some(Frame::Replaying(seeds)) => seeds
                .pop_front()
                .expect("a recomputed closure must apply dropout the same number of times in every run"),
            _ => fresh(),
        };
        for frame in &mut frames[replaying.map_or(0, |position| position + 1)..] {
            if let Frame::Recording(seeds) = frame {
                seeds.push_back(seed.clone());
            }
        }
        seed
    })
}

pub(crate) fn record<R>(body: impl FnOnce() -> R) -> (R, Seeds) {
    within(Frame::Recording(Seeds::new()), body)
}

pub(crate) fn replay<R>(seeds: Seeds, body: impl FnOnce() -> R) -> R {
    within(Frame::Replaying(seeds), body).0
}

fn within<R>(frame: Frame, body: impl FnOnce() -> R) -> (R, Seeds) {
    struct Leave;
    impl Drop for Leave {
        fn drop(&mut self) {
            FRAMES.with_borrow_mut(Vec::pop);
        }
    }
    FRAMES.with_borrow_mut(|frames| frames.push(frame));
    let _leave = Leave;
    let result = body();
    let seeds = FRAMES.with_borrow_mut(|frames| match frames.last_mut() {
        Some(Frame::Recording(seeds) | Frame::Replaying(seeds)) => std::mem::take(seeds),
        None => unreachable!("the frame is left only below"),
    });
    (result, seeds)
}
