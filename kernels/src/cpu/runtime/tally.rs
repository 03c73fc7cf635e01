//! A sum that tasks add to at scattered places, and that repeats bit for bit at any thread count.

use super::{real::Real, threads::for_each};

/// Tasks form chains of a fixed length. One thread runs a chain into a partial sum of its own, and
/// those are added in order, so only as many exist at once as there are threads.
pub(crate) struct Tally<T> {
    total: Vec<T>,
    parts: Vec<Vec<T>>,
    chain: usize,
}

impl<T: Real> Tally<T> {
    pub fn new(len: usize, chain: usize) -> Self {
        Self { total: vec![T::zero(); len], parts: Vec::new(), chain: chain.max(1) }
    }

    pub fn run<Task: Send>(&mut self, tasks: Vec<Task>, body: impl Fn(Task, &mut [T]) + Sync) {
        let (len, mut tasks) = (self.total.len(), tasks.into_iter());
        while tasks.len() > 0 {
            let count = rayon::current_num_threads().min(tasks.len().div_ceil(self.chain));
            if self.parts.len() < count {
                self.parts.resize_with(count, || vec![T::zero(); len]);
            }
            let chains: Vec<Vec<Task>> = (0..count).map(|_| tasks.by_ref().take(self.chain).collect()).collect();
            for_each(chains.into_iter().zip(&mut self.parts).collect(), |(chain, part)| {
                chain.into_iter().for_each(|task| body(task, part))
            });
            for part in &mut self.parts[..count] {
                const RUN: usize = 1 << 15;
                let runs = self.total.chunks_mut(RUN).zip(part.chunks_mut(RUN));
                for_each(runs.collect(), |(total, part)| {
                    for (total, part) in total.iter_mut().zip(part) {
                        (*total, *part) = (*total + *part, T::zero());
                    }
                });
            }
        }
    }

    pub fn into_total(self) -> Vec<T> {
        self.total
    }
}
