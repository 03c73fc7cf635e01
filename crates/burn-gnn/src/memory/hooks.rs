//! The hooks through which code reports to its thread's tracker. They do nothing if the thread has no tracker.

use std::{marker::PhantomData, sync::Arc};

use burn::prelude::*;

use super::{
    Source, Tracker,
    ledger::{Layer, Ledger},
    passes::{Pass, WAITING_IN_STEP},
};
use crate::reflect::parameters::first_id;

/// A guard for an open phase, returned by [`phase`]. The phase ends when the guard is dropped.
///
/// The guard cannot be sent to another thread.
#[derive(Debug)]
#[must_use = "the phase ends when this is dropped; bind it to a name such as `_phase`"]
pub struct Phase(Option<(Tracker, u64)>, PhantomData<*const ()>);

impl Phase {
    fn open(open: impl FnOnce(&mut Ledger) -> Option<u64>) -> Self {
        let opened = Tracker::current().and_then(|tracker| {
            let number = open(&mut tracker.state().ledger)?;
            Some((tracker, number))
        });
        Self(opened, PhantomData)
    }
}

impl Drop for Phase {
    fn drop(&mut self) {
        let Some((tracker, number)) = &self.0 else {
            return;
        };
        let state = &mut *tracker.state();
        state.ledger.close(*number);
        if let Some(watcher) = &mut state.watcher {
            watcher.check_passes(&state.ledger, WAITING_IN_STEP);
        }
    }
}

/// Opens a phase, which is a named scope whose memory and time are recorded. It is nested in the current phase.
///
/// This does nothing if the thread has no [`Tracker`].
///
/// Calls with the same name and the same parent phase are added together. A tracker records at most 1,000 distinct
/// phases, so do not put step numbers in names.
pub fn phase(name: &str) -> Phase {
    Phase::open(|ledger| ledger.open(name, None))
}

/// Marks the end of a training step, if this thread has a [`Tracker`].
///
/// Tasks and `Supervised` call this after each optimiser step. In your own training loop, call it yourself.
pub fn end_step() {
    Tracker::current().iter().for_each(Tracker::end_step);
}

/// Opens a layer's phase. The id of its first parameter distinguishes it from other layers of the same kind, and is the
/// same in every copy of the model.
pub(crate) fn layer(kind: &'static str, module: &impl Module) -> Phase {
    Phase::open(|ledger| ledger.open_layer((kind, first_id(module).map_or(0, |id| id.val()))))
}

/// The layer and the forward pass in which an operation that requires a gradient ran, kept for its backward step.
pub(crate) struct Origin(Option<(Option<Layer>, Arc<Pass>)>);

impl Origin {
    pub fn here() -> Self {
        Self(Tracker::current().map(|tracker| tracker.state().ledger.origin()))
    }

    /// Records that the forward pass got its backward pass, and opens the layer's phase again.
    pub fn backward(self) -> Option<Phase> {
        let (layer, pass) = self.0?;
        pass.answer();
        layer.map(|layer| Phase::open(|ledger| ledger.open_layer(layer)))
    }
}

/// Samples memory after a kernel, unless every byte is counted anyway.
pub(crate) fn sampled<T>(outputs: T) -> T {
    if let Some(tracker) = Tracker::current().filter(|tracker| tracker.source() != Source::Counted) {
        tracker.state().ledger.sample();
    }
    outputs
}
