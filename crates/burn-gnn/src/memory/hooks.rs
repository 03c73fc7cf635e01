//! What code tells the tracker of its thread. Without one, none of this does anything.

use std::{marker::PhantomData, sync::Arc};

use burn::prelude::*;

use super::{
    Source, Tracker,
    ledger::{Layer, Ledger},
    passes::{Pass, WAITING_IN_STEP},
};
use crate::reflect::parameters::first_id;

/// An open phase, which ends when this is dropped. It stays on its thread.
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

/// Opens a phase inside the present one, if this thread has a [`Tracker`].
///
/// Calls with one name in one place add up. A tracker keeps 1,000 such, so leave step numbers out of names.
pub fn phase(name: &str) -> Phase {
    Phase::open(|ledger| ledger.open(name, None))
}

/// Ends a step, if this thread has a [`Tracker`]. Tasks and `Supervised` call it after the optimiser.
pub fn end_step() {
    Tracker::current().iter().for_each(Tracker::end_step);
}

/// Opens a layer's phase. Its first parameter tells it from others of its kind, in any copy of the model.
pub(crate) fn layer(kind: &'static str, module: &impl Module) -> Phase {
    Phase::open(|ledger| ledger.open_layer((kind, first_id(module).map_or(0, |id| id.val()))))
}

/// Where a tracked operation ran, for its backward pass.
pub(crate) struct Origin(Option<(Option<Layer>, Arc<Pass>)>);

impl Origin {
    pub fn here() -> Self {
        Self(Tracker::current().map(|tracker| tracker.state().ledger.origin()))
    }

    /// Opens the layer's phase again.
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
