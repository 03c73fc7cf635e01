//! Training on several devices, and detecting which of them has failed.

use std::panic::{self, AssertUnwindSafe};

use burn::{
    prelude::*,
    tensor::distributed::{DistributedConfig, ReduceOperation},
};
use burn_train::{ExecutionStrategy, MultiDeviceOptim};

#[cfg(feature = "cuda")]
use burn_gnn_kernels::cuda::has_nccl;

use super::{Settings, Task};
use crate::{
    nn::embedding_tables,
    train::{TaskError, step::NO_RECOMPUTATION},
};

pub(super) fn with_autodiff(device: Device) -> Device {
    if device.is_autodiff() { device } else { device.autodiff() }
}

impl<G> Task<G> {
    /// Trains on all these devices, instead of the one that the task was created with. The devices may be of different
    /// kinds, and may be remote.
    ///
    /// Each device gets a fixed share of the training seeds, and processes one mini-batch per step. The first device
    /// holds the model, takes the optimiser step on the mean gradient of all devices, and runs evaluation.
    ///
    /// # Panics
    ///
    /// If `devices` is empty.
    #[must_use]
    #[track_caller]
    pub fn with_devices(mut self, devices: impl IntoIterator<Item = Device>) -> Self {
        let mut devices = devices.into_iter().map(with_autodiff);
        self.settings.device = devices.next().expect("a task needs a device");
        self.settings.other_devices = devices.collect();
        self.settings.is_data_parallel = false;
        self
    }

    /// Trains on several CUDA devices with Burn's distributed data parallel (DDP), in which each device has its own
    /// copy of the model and the optimiser. **This has not been run on multiple CUDA devices.**
    ///
    /// `fit` returns an error if DDP is combined with recomputation, gradient accumulation, mixed precision or an
    /// embedding table. [`with_devices`](Self::with_devices) has none of these limits.
    ///
    /// # Panics
    ///
    /// If `devices` is empty.
    #[must_use]
    #[track_caller]
    pub fn with_data_parallel(self, devices: impl IntoIterator<Item = Device>) -> Self {
        let mut task = self.with_devices(devices);
        task.settings.is_data_parallel = true;
        task
    }
}

impl Settings {
    pub(super) fn devices(&self) -> Vec<Device> {
        let all = [&self.device].into_iter().chain(&self.other_devices);
        all.cloned().collect()
    }

    /// Whether burn-train sums the gradients of several batches.
    pub(super) fn sums_batches(&self) -> bool {
        self.accumulation > 1 || (!self.other_devices.is_empty() && !self.is_data_parallel)
    }

    pub(super) fn strategy(&self) -> ExecutionStrategy {
        if self.is_data_parallel {
            let all_reduce_op = ReduceOperation::Mean;
            return ExecutionStrategy::ddp(self.devices(), DistributedConfig { all_reduce_op });
        }
        // With one device this is the plain loop.
        ExecutionStrategy::multi(self.devices(), MultiDeviceOptim::OptimMainDevice)
    }

    pub(super) fn check_data_parallel(&self, model: &impl Module, recomputes: bool) -> Result<(), TaskError> {
        // Each device takes its own optimiser steps, so features that keep shared state between steps cannot work.
        let cause = if recomputes {
            NO_RECOMPUTATION
        } else if self.accumulation > 1 || self.precision.is_some() {
            "supports neither gradient accumulation nor mixed precision"
        } else if !embedding_tables(model).is_empty() {
            "cannot train an `EmbeddingTable`"
        } else if !are_distinct_cuda_devices(&self.devices()) {
            "needs two or more distinct CUDA devices, and the feature `cuda`"
        } else if !has_nccl() {
            "needs NCCL (libnccl), which was not found"
        } else {
            return Ok(());
        };
        Err(TaskError::DataParallel(cause.into()))
    }

    /// Runs `body`. Burn reports a lost server as an arbitrary error or panic, so after any failure this checks the
    /// remote devices, and reports a lost one as the cause.
    pub(super) fn blaming_servers<R>(&self, body: impl FnOnce() -> Result<R, TaskError>) -> Result<R, TaskError> {
        match panic::catch_unwind(AssertUnwindSafe(body)) {
            Ok(Ok(done)) => Ok(done),
            Ok(Err(error)) => Err(lost_server(self.devices()).unwrap_or(error)),
            Err(panic) => Err(lost_server(self.devices()).unwrap_or_else(|| panic::resume_unwind(panic))),
        }
    }
}

#[cfg(not(feature = "cuda"))]
fn has_nccl() -> bool {
    false
}

fn are_distinct_cuda_devices(devices: &[Device]) -> bool {
    #[cfg(feature = "cuda")]
    let present = Vec::from_iter(Device::enumerate(burn::tensor::DeviceType::Cuda));
    #[cfg(not(feature = "cuda"))]
    let present = Vec::<Device>::new();
    devices.len() > 1 && present.iter().filter(|own| devices.contains(own)).count() == devices.len()
}

#[cfg(not(feature = "remote"))]
fn lost_server(_: Vec<Device>) -> Option<TaskError> {
    None
}

/// Finds a remote device that has failed. All are queried concurrently, because a server that is waiting for another's
/// tensor may never answer.
#[cfg(feature = "remote")]
fn lost_server(mut devices: Vec<Device>) -> Option<TaskError> {
    use std::{sync::mpsc, thread, time::Duration};

    use burn::backend::DispatchDevice;

    devices.retain(|device| {
        let device = device.clone().without_autodiff();
        matches!(device.as_dispatch(), DispatchDevice::Remote(_))
    });
    let (sender, receiver) = mpsc::channel();
    for device in devices {
        let sender = sender.clone();
        thread::spawn(move || {
            if !panic::catch_unwind(AssertUnwindSafe(|| device.sync().is_ok())).unwrap_or(false) {
                let cause = "its session has ended, because its server or another has died or refused an \
                    operation. See the servers' logs for the cause, then restart the servers and this process";
                _ = sender.send(TaskError::device(&device, cause));
            }
        });
    }
    drop(sender);
    receiver.recv_timeout(Duration::from_secs(5)).ok()
}
