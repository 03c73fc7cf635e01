use std::{
    cell::RefCell,
    collections::VecDeque,
    fmt,
    sync::{Arc, Mutex, MutexGuard, PoisonError, Weak},
    time::Duration,
};

use burn::tensor::Device;

use super::{Report, Source, ledger::Ledger, watch::Watcher};

/// The number of steps that are kept for burn-train's metrics, which read them a little later on another thread.
const RECENT_STEPS: usize = 256;

thread_local! {
    /// The trackers that this thread has started, with the most recent last.
    static STARTED: RefCell<Vec<Weak<Shared>>> = const { RefCell::new(Vec::new()) };
}

/// Records the time and memory of each [`phase`](super::phase) of a run. Clones share the same record.
///
/// A tracker records the phases of the thread that started it, until its last clone is dropped or a newer tracker on
/// that thread takes over. The memory that it measures is that of the whole device or process; see [`Source`]. The
/// tracker's own memory use is bounded. On a GPU, it synchronises the device at the start and end of each phase, which
/// slows the run down.
#[derive(Clone)]
#[must_use = "tracking stops when this is dropped"]
pub struct Tracker(Arc<Shared>);

type Observer = Box<dyn FnMut(Step, &Tracker) + Send>;

struct Shared {
    state: Mutex<State>,
    /// These have a separate lock, so that an observer may use the tracker.
    observers: Mutex<Vec<Observer>>,
}

pub(super) struct State {
    pub ledger: Ledger,
    pub watcher: Option<Watcher>,
    recent: VecDeque<Step>,
}

/// The time and memory of one step, from one call of [`end_step`](super::end_step) to the next.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub struct Step {
    /// The step number, counted from 1.
    pub number: u64,
    /// The duration of the step, including any evaluation since the previous step.
    pub time: Duration,
    /// The bytes in use at the end of the step.
    pub live_bytes: u64,
    /// The peak number of bytes in use during the step.
    pub peak_bytes: u64,
    /// The reserved bytes (in use, or cached for reuse) at the end of the step.
    pub reserved_bytes: u64,
}

impl Tracker {
    /// Starts tracking a device's memory, and this thread's phases.
    pub fn start(device: &Device) -> Self {
        let state = State { recent: VecDeque::with_capacity(RECENT_STEPS), ledger: Ledger::new(device), watcher: None };
        let shared = Arc::new(Shared { state: state.into(), observers: Mutex::default() });
        STARTED.with_borrow_mut(|started| {
            started.retain(|earlier| earlier.strong_count() > 0);
            started.push(Arc::downgrade(&shared));
        });
        Self(shared)
    }

    /// Returns the source of the tracker's memory measurements.
    pub fn source(&self) -> Source {
        self.state().ledger.source()
    }

    /// Returns a report of the measurements so far.
    pub fn report(&self) -> Report {
        self.state().ledger.report()
    }

    /// Registers a callback that runs at the end of each step.
    ///
    /// The callback receives the tracker as an argument. Do not capture a clone of the tracker in it, because that
    /// clone would keep the tracker running for ever.
    pub fn on_step(&self, observer: impl FnMut(Step, &Tracker) + Send + 'static) {
        self.observers().push(Box::new(observer));
    }

    pub(crate) fn current() -> Option<Self> {
        STARTED.with_borrow(|started| started.iter().rev().find_map(Weak::upgrade)).map(Self)
    }

    /// The recent steps whose number is greater than `number`.
    #[cfg(feature = "train")]
    pub(crate) fn steps_after(&self, number: u64) -> Vec<Step> {
        self.state().recent.iter().filter(|step| step.number > number).copied().collect()
    }

    pub(super) fn end_step(&self) {
        let mut state = self.state();
        let State { ledger, watcher, recent } = &mut *state;
        let (figures, reserved_bytes) = ledger.end_step();
        let step = Step {
            number: ledger.steps,
            time: Duration::from_nanos(figures.nanos as u64),
            live_bytes: figures.live as u64,
            peak_bytes: figures.peak as u64,
            reserved_bytes,
        };
        if recent.len() == RECENT_STEPS {
            recent.pop_front();
        }
        recent.push_back(step);
        if let Some(watcher) = watcher {
            watcher.add(ledger, figures);
        }
        drop(state);
        let mut observers = std::mem::take(&mut *self.observers());
        observers.iter_mut().for_each(|observer| observer(step, self));
        self.observers().splice(..0, observers);
    }

    pub(super) fn state(&self) -> MutexGuard<'_, State> {
        self.0.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn observers(&self) -> MutexGuard<'_, Vec<Observer>> {
        self.0.observers.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl fmt::Debug for Tracker {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Tracker").field(&self.source()).finish()
    }
}
