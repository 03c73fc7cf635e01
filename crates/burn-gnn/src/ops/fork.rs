//! Accumulates the gradient of a tensor that several operations read, without extra passes over memory.
//!
//! Burn adds such gradients one by one, each time reading two tensors and writing a third. The consumers of a
//! [`fork`](fn@super::fork) instead accumulate theirs in a [`GradientSum`]. A matrix product in the backward pass can
//! take that sum as its addend, which fuses the addition into the product.

use std::{
    collections::BTreeMap,
    sync::{Arc, Mutex, MutexGuard, PoisonError, Weak},
};

use burn::tensor::{DType, Tensor};
use burn_autodiff::NodeId;

use super::accumulate;
use crate::shape::reshaped;

/// A tensor cannot carry custom data, so a fork's sum is looked up by the id of its autodiff node.
static SUMS: Mutex<BTreeMap<NodeId, Weak<GradientSum>>> = Mutex::new(BTreeMap::new());

pub(crate) fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

pub(super) struct GradientSum {
    node: NodeId,
    dims: [usize; 2],
    dtype: DType,
    total: Mutex<Option<Tensor<2>>>,
}

impl GradientSum {
    /// Makes `node` a fork for as long as the result is held.
    pub fn open(node: NodeId, dims: [usize; 2], dtype: DType) -> Arc<Self> {
        let total = Mutex::new(None);
        let sum = Arc::new(Self { node, dims, dtype, total });
        lock(&SUMS).insert(node, Arc::downgrade(&sum));
        sum
    }

    pub fn of(node: NodeId) -> Option<Arc<Self>> {
        lock(&SUMS).get(&node)?.upgrade()
    }

    pub fn take(&self) -> Option<Tensor<2>> {
        lock(&self.total).take()
    }

    pub fn add(&self, grad: Tensor<2>) {
        let grad = reshaped(grad, self.dims).cast(self.dtype);
        accumulate(&mut lock(&self.total), grad);
    }
}

impl Drop for GradientSum {
    fn drop(&mut self) {
        lock(&SUMS).remove(&self.node);
    }
}
