//! Shares a kernel's tasks between the calling thread and rayon's pool.
//!
//! A parallel iterator would put a caller from outside the pool to sleep, and wake it again at the end. That delay
//! adds up in a relational layer, which launches hundreds of small kernels.

use std::{
    sync::{
        Mutex,
        atomic::{AtomicUsize, Ordering},
    },
    time::{Duration, Instant},
};

/// A thread takes this fraction of a share's remaining tasks at once, so that all finish together.
const TAKES_PER_SHARE: usize = 4;
/// How long the caller waits for the helpers' last tasks before it goes to sleep.
const PATIENCE: Duration = Duration::from_micros(300);

/// Runs `body` on each task, on as many threads as rayon's pool has. The caller is one of them.
///
/// Each thread starts with its own share of consecutive tasks, and then helps with the others'. It thus gets about the
/// same rows in one kernel as in the one before, and finds them in its own core's cache.
pub(crate) fn for_each<Task: Send>(tasks: Vec<Task>, body: impl Fn(Task) + Sync) {
    let threads = rayon::current_num_threads().min(tasks.len());
    if threads <= 1 {
        return tasks.into_iter().for_each(body);
    }
    let (len, mut tasks) = (tasks.len(), tasks.into_iter());
    let share = |thread| {
        let count = (thread + 1) * len / threads - thread * len / threads;
        Mutex::new(Vec::from_iter(tasks.by_ref().take(count)).into_iter())
    };
    let shares = Vec::from_iter((0..threads).map(share));
    let take = |owner: usize| {
        let mut rest = shares[owner].lock().expect("no task runs under the lock");
        let count = rest.len().div_ceil(TAKES_PER_SHARE);
        (count > 0).then(|| Vec::from_iter(rest.by_ref().take(count)))
    };
    with_helpers(threads - 1, &|thread| {
        for owner in (thread..threads).chain(0..thread) {
            std::iter::from_fn(|| take(owner)).flatten().for_each(&body);
        }
    });
}

/// `work` gets the thread's number, which is 0 for the caller. It is `dyn`, so that rayon is compiled only once.
fn with_helpers(helpers: usize, work: &(dyn Fn(usize) + Sync)) {
    let unfinished = &AtomicUsize::new(helpers);
    rayon::in_place_scope(|scope| {
        for helper in 1..=helpers {
            scope.spawn(move |_| {
                work(helper);
                unfinished.fetch_sub(1, Ordering::Relaxed);
            });
        }
        work(0);
        // A thread of the pool does not sleep at the end of a scope, but runs other jobs.
        if rayon::current_thread_index().is_none() {
            let start = Instant::now();
            while unfinished.load(Ordering::Relaxed) > 0 && start.elapsed() < PATIENCE {
                std::thread::yield_now();
            }
        }
    });
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_task_runs_once_from_inside_and_outside_the_pool() {
        let pool = rayon::ThreadPoolBuilder::new().num_threads(5).build().unwrap();
        for count in [0, 1, 2, 7, 1000] {
            let mut runs = vec![0; count];
            for_each(runs.iter_mut().collect(), |runs| *runs += 1);
            pool.install(|| for_each(runs.iter_mut().collect(), |runs| *runs += 10));
            assert_eq!(runs, vec![11; count]);
        }
    }

    #[test]
    #[should_panic(expected = "task 99")]
    fn a_panic_reaches_the_caller() {
        for_each(Vec::from_iter(0..100), |task| assert!(task < 99, "task {task}"));
    }
}
