//! Runs numbered jobs on worker threads, and yields their results in order.

use std::{
    ops::Range,
    panic,
    sync::{Arc, mpsc},
    thread,
    thread::JoinHandle,
};

/// Worker `w` of `n` does jobs `w`, `w + n` and so on, so no result depends on timing.
pub(super) struct Prefetch<T> {
    job: Arc<dyn Fn(usize) -> T + Send + Sync>,
    pending: Range<usize>,
    workers: Vec<(mpsc::Receiver<T>, JoinHandle<()>)>,
}

impl<T: Send + 'static> Prefetch<T> {
    /// Each worker runs at most `ahead` jobs ahead of the consumer. With no workers, the calling thread does the jobs.
    pub fn new(jobs: usize, workers: usize, ahead: usize, job: impl Fn(usize) -> T + Send + Sync + 'static) -> Self {
        let job = Arc::new(job);
        let workers = if jobs > 1 { workers.min(jobs) } else { 0 };
        let spawn = |worker: usize| {
            let ((sender, receiver), job) = (mpsc::sync_channel(ahead.saturating_sub(1)), job.clone());
            (
                receiver,
                thread::spawn(move || {
                    _ = (worker..jobs).step_by(workers).try_for_each(|number| sender.send(job(number)))
                }),
            )
        };
        Self { workers: (0..workers).map(spawn).collect(), job, pending: 0..jobs }
    }
}

impl<T> Iterator for Prefetch<T> {
    type Item = T;

    fn next(&mut self) -> Option<T> {
        let number = self.pending.next()?;
        let Some(worker) = number.checked_rem(self.workers.len()) else {
            return Some((self.job)(number));
        };
        match self.workers[worker].0.recv() {
            Ok(result) => Some(result),
            Err(_) => panic::resume_unwind(
                self.workers
                    .swap_remove(worker)
                    .1
                    .join()
                    .expect_err("a worker ends early only by a panic"),
            ),
        }
    }
}

impl<T> Drop for Prefetch<T> {
    fn drop(&mut self) {
        // Dropping a worker's receiver makes it stop after its current job.
        let handles: Vec<_> = self.workers.drain(..).map(|(_, handle)| handle).collect();
        handles.into_iter().for_each(|handle| _ = handle.join());
    }
}
