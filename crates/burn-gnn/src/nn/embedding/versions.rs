//! Copy-on-write versions of an embedding table's values, which its clones refer to.
//!
//! A clone must keep its values, but burn-train clones the model for every step and drops the old one just after. So a
//! step updates the table in place, and saves the overwritten rows in the old version. The old version gets a full copy
//! only if it is read, or is still held one step later.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError, Weak};

use burn::{prelude::*, tensor::DType};

/// The weights, the moments and the count of steps, on the CPU.
pub(super) type Tensors = [Tensor<2>; 3];

/// Callers hold the lock that the clones of a table share, so two versions are never locked in two orders.
pub(super) struct Version(Mutex<Contents>);

enum Contents {
    Own {
        tensors: Box<Tensors>,
        /// The previous version, as long as it is stored as a difference from this one.
        older: Weak<Version>,
    },
    Before {
        newer: Arc<Version>,
        /// For each tensor, the rows that the step changed, and their values before it.
        overwritten: [(Vec<usize>, Vec<f32>); 3],
    },
}

impl Version {
    pub fn new(tensors: Tensors) -> Arc<Self> {
        Self::after(tensors, Weak::new())
    }

    fn after(tensors: Tensors, older: Weak<Self>) -> Arc<Self> {
        Arc::new(Self(Mutex::new(Contents::Own { tensors: tensors.into(), older })))
    }

    pub fn tensors(&self) -> Tensors {
        let mut contents = self.lock();
        let tensors = match &*contents {
            Contents::Own { tensors, .. } => return (**tensors).clone(),
            Contents::Before { newer, overwritten } => changed(newer.tensors(), |parts| {
                for (part, (rows, values)) in parts.into_iter().zip(overwritten) {
                    let width = values.len() / rows.len();
                    for (row, values) in rows.iter().zip(values.chunks_exact(width)) {
                        part[row * width..][..width].copy_from_slice(values);
                    }
                }
            }),
        };
        *contents = Contents::Own { tensors: tensors.clone().into(), older: Weak::new() };
        tensors
    }

    /// Applies a step that changes these rows and the step count, and returns the new version. `rows` must not be
    /// empty.
    pub fn stepped(self: &Arc<Self>, rows: Vec<usize>, step: impl FnOnce([&mut [f32]; 3])) -> Arc<Self> {
        let tensors = self.tensors();
        let older = match &*self.lock() {
            Contents::Own { older, .. } => older.upgrade(),
            Contents::Before { .. } => None,
        };
        older.inspect(|older| drop(older.tensors()));
        // A tensor gives up its buffer without a copy only when nothing else holds it.
        let empty = || [(); 3].map(|()| Tensor::empty([0, 0], &Device::flex()));
        *self.lock() = Contents::Own { tensors: empty().into(), older: Weak::new() };
        let widths = tensors.each_ref().map(|tensor| tensor.dims()[1]);
        let mut overwritten = [rows.clone(), rows, vec![0]].map(|rows| (rows, Vec::new()));
        let tensors = changed(tensors, |parts| {
            for (at, (rows, values)) in overwritten.iter_mut().enumerate() {
                values.extend(rows.iter().flat_map(|row| &parts[at][row * widths[at]..][..widths[at]]));
            }
            step(parts);
        });
        let newer = Self::after(tensors, Arc::downgrade(self));
        *self.lock() = Contents::Before { newer: newer.clone(), overwritten };
        newer
    }

    fn lock(&self) -> MutexGuard<'_, Contents> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

fn changed(tensors: Tensors, change: impl FnOnce([&mut [f32]; 3])) -> Tensors {
    let mut parts = tensors.map(Tensor::into_data);
    change(parts.each_mut().map(|part| part.as_mut_slice::<f32>().expect("the table is f32")));
    parts.map(|part| Tensor::from_data(part, (&Device::flex(), DType::F32)))
}
