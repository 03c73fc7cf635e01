use std::{
    cell::RefCell,
    collections::VecDeque,
    fmt,
    sync::{Arc, Mutex, MutexGuard, PoisonError, Weak},
    time::Duration,
};

use burn::tensor::Device;

use super::{Report, Source, ledger::Ledger, watch::Watcher};

/// burn-train's metrics read the steps a little later, on a thread of their own.
const RECENT_STEPS: usize = 256;

thread_local! {
    /// The latest last.
    static STARTED: RefCell<Vec<Weak<Shared>>> = const { RefCell::new(Vec::new()) };
}

/// Records time and memory by [`phase`](super::phase). Clones share one record.
///
/// It follows the phases of the thread that started it, until its last clone is dropped or a later
/// tracker takes over. Its bytes are those of the whole device or process; see [`Source`]. Its own
/// memory is bounded. On a GPU it waits for the device at each end of a phase, which slows a run.
#[derive(Clone)]
#[must_use = "tracking stops when this is dropped"]
pub struct Tracker(Arc<Shared>);

type Observer = Box<dyn FnMut(Step, &Tracker) + Send>;

struct Shared {
    state: Mutex<State>,
    /// Apart, so that an observer may use the tracker.
    observers: Mutex<Vec<Observer>>,
}

pub(super) struct State {
    pub ledger: Ledger,
    pub watcher: Option<Watcher>,
    recent: VecDeque<Step>,
}

/// What happened from one [`end_step`](super::end_step) to the next.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub struct Step {
    /// From 1.
    pub number: u64,
    /// With any evaluation in between.
    pub time: Duration,
    /// The bytes in use at its end.
    pub live_bytes: u64,
    /// The most in use within it.
    pub peak_bytes: u64,
    /// Those that were reserved at its end.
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

    /// Where its bytes come from.
    pub fn source(&self) -> Source {
        self.state().ledger.source()
    }

    /// The figures so far.
    pub fn report(&self) -> Report {
        self.state().ledger.report()
    }

    /// Calls this at the end of each step. It is lent the tracker, which a clone in it would keep running.
    pub fn on_step(&self, observer: impl FnMut(Step, &Tracker) + Send + 'static) {
        self.observers().push(Box::new(observer));
    }

    pub(crate) fn current() -> Option<Self> {
        STARTED.with_borrow(|started| started.iter().rev().find_map(Weak::upgrade)).map(Self)
    }

    /// The latest steps with a number above this one.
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
