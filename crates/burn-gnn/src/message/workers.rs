//! Runs the chunks of a sweep on several threads, and combines their results in a fixed order.
//!
//! A chunk fits in cache, and is too small for each of its operations to be divided among threads. Each
//! worker therefore runs whole chunks.

use std::{
    collections::BTreeMap,
    sync::{Condvar, Mutex},
    thread,
};

use rayon::{ThreadPool, ThreadPoolBuilder};

use crate::ops::lock;

/// The stack size of a main thread on Linux, since a closure that works there should work on a worker.
const STACK_BYTES: usize = 8 << 20;

/// A worker is a Rayon pool of one thread, so that the operations of a chunk stay on that thread. In a shared pool, a
/// thread that waits within an operation would start another chunk in the middle of its own.
static IDLE_WORKERS: Mutex<Vec<ThreadPool>> = Mutex::new(Vec::new());

/// Calls `work` for each job on up to `workers` threads, and `commit` for each result in the order of the jobs.
///
/// Each thread gets its own clone of `state`, because a Burn module need not be `Sync`.
pub(super) fn in_order<S: Clone + Send, J: Send, R: Send>(
    workers: usize,
    state: &S,
    jobs: impl ExactSizeIterator<Item = J> + Send,
    work: impl Fn(&S, J) -> R + Sync,
    mut commit: impl FnMut(R) + Send,
) {
    let workers = workers.min(jobs.len());
    if workers <= 1 {
        return jobs.for_each(|job| commit(work(state, job)));
    }
    let (states, jobs) = (Mutex::new(vec![state.clone(); workers]), Mutex::new(jobs.enumerate()));
    let results = Results::new(workers, &mut commit);
    on_workers(workers, &|| {
        let _guard = StopOnPanic(&results);
        let state = lock(&states).pop().expect("each worker has a state");
        let next_job = || lock(&jobs).next();
        while let Some((position, job)) = next_job() {
            if !results.hand_in(position, work(&state, job)) {
                break;
            }
        }
    });
}

/// Runs `body` once on each of `count` workers, and waits for all. A worker's panic continues on the calling thread.
fn on_workers(count: usize, body: &(dyn Fn() + Sync)) {
    fn start(pools: &[ThreadPool], body: &(dyn Fn() + Sync)) {
        let [pool, others @ ..] = pools else { return };
        pool.in_place_scope(|scope| {
            scope.spawn(|_| body());
            start(others, body);
        });
    }
    let new = || {
        let builder = ThreadPoolBuilder::new().num_threads(1).stack_size(STACK_BYTES);
        builder
            .thread_name(|_| "burn-gnn-messages".into())
            .build()
            .expect("the system can start a thread")
    };
    let pools: Vec<_> = (0..count).map(|_| lock(&IDLE_WORKERS).pop().unwrap_or_else(new)).collect();
    start(&pools, body);
    lock(&IDLE_WORKERS).extend(pools);
}

/// The results that wait for an earlier one before they can be committed.
struct Results<'a, R> {
    queue: Mutex<Queue<'a, R>>,
    has_advanced: Condvar,
    /// Workers pause at this many waiting results, so that one slow chunk does not let the others fill the memory.
    most_waiting: usize,
}

struct Queue<'a, R> {
    waiting: BTreeMap<usize, R>,
    next: usize,
    commit: &'a mut (dyn FnMut(R) + Send),
    has_failed: bool,
}

impl<'a, R> Results<'a, R> {
    fn new(most_waiting: usize, commit: &'a mut (dyn FnMut(R) + Send)) -> Self {
        let queue = Queue { waiting: BTreeMap::new(), next: 0, commit, has_failed: false };
        Self { queue: Mutex::new(queue), has_advanced: Condvar::new(), most_waiting }
    }

    /// Commits every result whose turn has come. Returns whether the worker should take another job.
    fn hand_in(&self, position: usize, result: R) -> bool {
        let Ok(mut guard) = self.queue.lock() else { return false };
        let queue = &mut *guard;
        queue.waiting.insert(position, result);
        while let Some(result) = queue.waiting.remove(&queue.next) {
            (queue.commit)(result);
            queue.next += 1;
        }
        self.has_advanced.notify_all();
        let is_full = |queue: &mut Queue<R>| !queue.has_failed && queue.waiting.len() >= self.most_waiting;
        self.has_advanced.wait_while(guard, is_full).is_ok_and(|queue| !queue.has_failed)
    }
}

/// Releases the workers that would wait forever for the result of a job that panicked.
struct StopOnPanic<'a, 'b, R>(&'a Results<'b, R>);

impl<R> Drop for StopOnPanic<'_, '_, R> {
    fn drop(&mut self) {
        if thread::panicking() {
            lock(&self.0.queue).has_failed = true;
            self.0.has_advanced.notify_all();
        }
    }
}

#[cfg(test)]
mod tests {
    use std::{
        panic::catch_unwind,
        sync::atomic::{AtomicUsize, Ordering::SeqCst},
        time::Duration,
    };

    use super::*;

    #[test]
    fn results_are_committed_in_order_and_few_wait_for_a_slow_one() {
        let (started, mut committed) = (AtomicUsize::new(0), Vec::new());
        let work = |(): &(), job: usize| {
            started.fetch_add(1, SeqCst);
            thread::sleep(Duration::from_millis(if job.is_multiple_of(40) { 30 } else { 0 }));
            job
        };
        in_order(4, &(), 0..100, work, |job| {
            assert!(started.load(SeqCst) <= job + 8);
            committed.push(job);
        });
        assert_eq!(committed, Vec::from_iter(0..100));
    }

    #[test]
    fn a_panic_reaches_the_caller_with_its_message() {
        let fail = |job: usize| assert!(job != 7, "the seventh");
        let in_work = catch_unwind(|| in_order(3, &(), 0..100, |(), job| fail(job), |()| {}));
        let in_commit = catch_unwind(|| in_order(3, &(), 0..100, |(), job| job, fail));
        for outcome in [in_work, in_commit] {
            assert_eq!(outcome.unwrap_err().downcast_ref::<&str>(), Some(&"the seventh"));
        }
    }
}
