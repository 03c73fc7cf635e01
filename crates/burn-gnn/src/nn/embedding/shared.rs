//! A table's state. It cannot be a `Param`: burn-train optimises a clone, and sums gradients densely.

use std::{
    cell::RefCell,
    fmt,
    sync::{Arc, Mutex, Weak},
};

use burn::{
    module::{Content, ModuleDisplay, ModuleDisplayDefault, ModuleMapper, ModuleVisitor, Param, ParamId},
    prelude::*,
    tensor::DType,
};
use foldhash::HashMap;

use super::{
    SparseOptimizer,
    versions::{Tensors, Version},
};
use crate::{ops::lock, reflect::names::EMBEDDING_ROWS};

const PARTS: [&str; 3] = ["weight", "moments", "steps"];

thread_local! {
    /// A visitor cannot detect the type of a module, so tables register themselves here while `all_tables` runs.
    static FOUND: RefCell<Option<Vec<SharedRows>>> = const { RefCell::new(None) };
}

/// Applies the queued gradients of every [`EmbeddingTable`](super::EmbeddingTable) in a module.
pub fn step_embedding_tables(module: &impl Module, learning_rate: f64) {
    for tied in all_tables(module).chunk_by(SharedRows::is_tied_to) {
        tied[0].step(learning_rate, &tied[1..]);
    }
}

/// The embedding tables of a module. A table that the module holds twice is listed once.
#[cfg(feature = "train")]
pub(crate) fn embedding_tables(module: &impl Module) -> Vec<SharedRows> {
    let mut found = all_tables(module);
    found.dedup_by(|table, other| table.is_tied_to(other));
    found
}

/// The module's own tables, not clones of them, with tied ones next to each other.
fn all_tables(module: &impl Module) -> Vec<SharedRows> {
    struct Search;
    impl ModuleVisitor for Search {}
    FOUND.set(Some(Vec::new()));
    module.visit(&mut Search);
    let mut found = FOUND.take().unwrap_or_default();
    found.sort_by_key(|table| Arc::as_ptr(&table.queue.0));
    found
}

pub(crate) struct SharedRows {
    /// This clone's current values. A step replaces them through a shared reference.
    version: Arc<Mutex<Arc<Version>>>,
    queue: Queue,
    ids: [ParamId; 3],
    optimizer: SparseOptimizer,
    rate_factor: f64,
}

/// The gradients since the last step. Clones share it, so that those of every device's copy add up.
#[derive(Clone, Default)]
struct Queue(Arc<Mutex<Queued>>);

#[derive(Default)]
struct Queued {
    /// For each row that has a gradient, the offset of its summed gradient in `grads`.
    firsts: HashMap<u32, usize>,
    grads: Vec<f32>,
    /// The clones whose lookups produced these gradients. A step updates them too, whichever clone it is called on.
    readers: Vec<Weak<Mutex<Arc<Version>>>>,
    /// Whether an optimiser has stepped the model while these gradients were queued.
    is_overdue: bool,
}

impl Queued {
    /// Rows from `count` on are new nodes, which the table has no row for.
    fn add(&mut self, rows: &[u32], count: usize, grad: TensorData) {
        let Self { firsts, grads, .. } = self;
        let values = grad.as_slice::<f32>().expect("it was converted");
        let width = values.len() / rows.len();
        let all = rows.iter().zip(values.chunks_exact(width));
        for (&row, grad) in all.filter(|(row, _)| (**row as usize) < count) {
            let first = *firsts.entry(row).or_insert(grads.len());
            grads.resize(grads.len().max(first + width), 0.0);
            grads[first..].iter_mut().zip(grad).for_each(|(sum, grad)| *sum += grad);
        }
    }
}

impl SharedRows {
    pub fn new(weight: Tensor<2>, optimizer: SparseOptimizer, rate_factor: f64) -> Self {
        let [rows, width] = weight.dims();
        let zeros = |dims| Tensor::zeros(dims, (&Device::flex(), DType::F32));
        let tensors = [weight, zeros([rows, optimizer.moments() * width]), zeros([1, 1])];
        Self {
            version: Mutex::new(Version::new(tensors)).into(),
            queue: Queue::default(),
            ids: PARTS.map(|_| ParamId::new()),
            optimizer,
            rate_factor,
        }
    }

    pub fn weight(&self) -> Tensor<2> {
        let [weight, ..] = self.tensors();
        weight
    }

    /// Returns the function that queues a lookup's gradient in the backward pass. It does not keep the rows alive.
    pub fn queuer(&self) -> impl FnOnce(&[u32], usize, TensorData) + Send + use<> {
        let (queue, reader) = (self.queue.clone(), Arc::downgrade(&self.version));
        move |rows, count, grad| {
            let mut queued = lock(&queue.0);
            queued.add(rows, count, grad);
            if !queued.readers.iter().any(|known| known.ptr_eq(&reader)) {
                queued.readers.retain(|known| known.strong_count() > 0);
                queued.readers.push(reader);
            }
        }
    }

    pub fn is_overdue(&self) -> bool {
        lock(&self.queue.0).is_overdue
    }

    fn tensors(&self) -> Tensors {
        let _clones = lock(&self.queue.0);
        lock(&self.version).tensors()
    }

    fn is_tied_to(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.queue.0, &other.queue.0)
    }

    fn step(&self, learning_rate: f64, tied: &[Self]) {
        let mut queue = lock(&self.queue.0);
        let Queued { firsts, grads, readers, .. } = std::mem::take(&mut *queue);
        if firsts.is_empty() {
            return;
        }
        let (rate, width) = ((learning_rate * self.rate_factor) as f32, grads.len() / firsts.len());
        let per_row = self.optimizer.moments() * width;
        let rows = firsts.keys().map(|&row| row as usize).collect();
        let before = lock(&self.version).clone();
        let after = before.stepped(rows, |[weight, moments, steps]| {
            steps[0] += 1.0;
            for (row, first) in firsts.into_iter().map(|(row, first)| (row as usize, first)) {
                self.optimizer.update(
                    &mut weight[row * width..][..width],
                    &mut moments[row * per_row..][..per_row],
                    &grads[first..][..width],
                    rate,
                    steps[0],
                );
            }
        });
        let readers = readers.iter().filter_map(Weak::upgrade);
        let readers = readers.filter(|reader| Arc::ptr_eq(&lock(reader), &before));
        let own = tied.iter().chain([self]).map(|table| table.version.clone());
        for table in readers.chain(own) {
            *lock(&table) = after.clone();
        }
    }

    fn with(&self, version: Arc<Mutex<Arc<Version>>>, queue: Queue) -> Self {
        Self { version, queue, ..*self }
    }
}

#[cfg(feature = "train")]
impl SharedRows {
    pub fn scale_queued(&self, factor: f32) {
        lock(&self.queue.0).grads.iter_mut().for_each(|grad| *grad *= factor);
    }

    pub fn queued_are_finite(&self) -> bool {
        lock(&self.queue.0).grads.iter().all(|grad| grad.is_finite())
    }

    pub fn drop_queued(&self) {
        *lock(&self.queue.0) = Queued::default();
    }
}

/// The clone keeps the present values, whatever steps the original takes.
impl Clone for SharedRows {
    fn clone(&self) -> Self {
        let version = lock(&self.version).clone();
        self.with(Mutex::new(version).into(), self.queue.clone())
    }
}

/// The rows stay on the host whatever device the rest of a model is on, so every device's copy shares them.
impl Module for SharedRows {
    fn collect_devices(&self, devices: Vec<Device>) -> Vec<Device> {
        devices
    }

    fn fork(self, _: &Device) -> Self {
        self
    }

    fn to_device(self, _: &Device) -> Self {
        self
    }

    fn train(self) -> Self {
        self
    }

    fn valid(&self) -> Self {
        self.with(Mutex::new(Version::new(self.tensors())).into(), Queue::default())
    }

    fn materialize(self) -> Self {
        self
    }

    fn visit<V: ModuleVisitor>(&self, visitor: &mut V) {
        FOUND.with_borrow_mut(|found| {
            found
                .iter_mut()
                .for_each(|found| found.push(self.with(self.version.clone(), self.queue.clone())))
        });
        let tensors = self.tensors();
        for ((name, id), tensor) in PARTS.into_iter().zip(self.ids).zip(tensors) {
            visitor.enter_module(name, EMBEDDING_ROWS);
            visitor.visit_float(&Param::initialized(id, tensor));
            visitor.exit_module(name, EMBEDDING_ROWS);
        }
    }

    fn map<P: ModuleMapper>(self, mapper: &mut P) -> Self {
        // Burn's optimisers have no gradient for these. Their mapper is the only sign that a step was taken.
        if std::any::type_name::<P>().contains("ModuleOptimizerMapper") {
            let mut queue = lock(&self.queue.0);
            queue.is_overdue = !queue.firsts.is_empty();
            drop(queue);
            return self;
        }
        let mut tensors = self.tensors();
        for ((name, id), tensor) in PARTS.into_iter().zip(self.ids).zip(&mut tensors) {
            mapper.enter_module(name, EMBEDDING_ROWS);
            let mapped = mapper.map_float(Param::initialized(id, tensor.clone())).val();
            mapper.exit_module(name, EMBEDDING_ROWS);
            *tensor = mapped.without_autodiff().to_device(&Device::flex()).cast(DType::F32);
        }
        self.with(Mutex::new(Version::new(tensors)).into(), self.queue.clone())
    }
}

impl ModuleDisplayDefault for SharedRows {
    fn content(&self, content: Content) -> Option<Content> {
        content.add_formatted(&format!("{self:?}")).optional()
    }
}

impl ModuleDisplay for SharedRows {}

impl fmt::Debug for SharedRows {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:?} with {:?}", self.weight().dims(), self.optimizer)
    }
}
