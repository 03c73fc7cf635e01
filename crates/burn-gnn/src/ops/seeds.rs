//! Dropout seeds, recorded in a forward pass so that its recomputation draws the same masks.
//!
//! Burn's generator cannot be rewound, so the seeds themselves are kept.

use std::{cell::RefCell, collections::VecDeque};

use burn::tensor::{DType, Device, Distribution};
use rand::{RngExt, SeedableRng, rngs::Xoshiro256PlusPlus};

use crate::graph::upload::{self, Words};

/// Some backends draw integers through f32, which has 24 bits of precision. A remote server cannot cast them.
const BOUND: u32 = 1 << 24;

pub(crate) type Seeds = VecDeque<Words>;

enum Frame {
    Recording(Seeds),
    Replaying(Seeds),
    /// New seeds come from this generator on the host, instead of the device's.
    Generating(Xoshiro256PlusPlus),
}

thread_local! {
    /// A stack with the innermost frame last, because recomputed code can be nested.
    static FRAMES: RefCell<Vec<Frame>> = const { RefCell::new(Vec::new()) };
}

/// Whether the caller is inside recomputed code. Such code is in training mode, although its first run has no autodiff.
pub(crate) fn is_recomputed() -> bool {
    FRAMES.with_borrow(|frames| frames.iter().any(|frame| !matches!(frame, Frame::Generating(_))))
}

/// The next recorded seed if one is being replayed, and otherwise a new one. It is drawn on the device, so there is no
/// copy in either direction.
pub(super) fn next(device: &Device) -> Words {
    FRAMES.with_borrow_mut(|frames| {
        let source = frames.iter().rposition(|frame| !matches!(frame, Frame::Recording(_)));
        let seed = match source.map(|position| &mut frames[position]) {
            Some(Frame::Replaying(seeds)) => seeds
                .pop_front()
                .expect("a recomputed closure must apply dropout the same number of times in every run"),
            Some(Frame::Generating(generator)) => {
                upload::words([0; 2].map(|_| generator.random_range(0..BOUND)), device)
            }
            _ => Words::random([2], Distribution::Uniform(0.0, BOUND.into()), (device, DType::U32)),
        };
        for frame in &mut frames[source.map_or(0, |position| position + 1)..] {
            if let Frame::Recording(seeds) = frame {
                seeds.push_back(seed.clone());
            }
        }
        seed
    })
}

/// Independent sequences of seeds for jobs on several threads, which would draw from the device's generator in a
/// different order in every run.
#[derive(Clone, Copy)]
pub(crate) struct Streams(u64);

impl Streams {
    /// Takes one seed, and reads it on the host.
    pub fn draw(device: &Device) -> Self {
        Self(next(device).into_data().iter::<u32>().fold(0, |root, word| root << 32 | u64::from(word)))
    }

    /// Runs `body` with the sequence of the job that has this number.
    pub fn within<R>(self, number: usize, body: impl FnOnce() -> R) -> R {
        within(Frame::Generating(self.generator(number)), body).0
    }

    /// The generator of the job that has this number.
    pub fn generator(self, number: usize) -> Xoshiro256PlusPlus {
        // Spreading the numbers keeps a job from getting the sequence of another job under a neighbouring root.
        Xoshiro256PlusPlus::seed_from_u64(self.0 ^ (number as u64).wrapping_mul(0x9E37_79B9_7F4A_7C15))
    }
}

/// Runs code whose result is not used, without affecting the seeds that later code gets.
pub(crate) fn rehearse<R>(body: impl FnOnce() -> R) -> R {
    Streams(0).within(0, body)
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
        _ => Seeds::new(),
    });
    (result, seeds)
}
