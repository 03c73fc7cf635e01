//! A table's state. It cannot be a `Param`: burn-train optimises a clone, and sums gradients densely.

use std::{
    cell::RefCell,
    fmt,
    sync::{Arc, Mutex, MutexGuard, PoisonError},
};

use burn::{
    module::{
        Content, ModuleDisplay, ModuleDisplayDefault, ModuleMapper, ModuleVisitor, Param, ParamId,
    },
    prelude::*,
    tensor::DType,
};
use foldhash::HashMap;

use super::SparseOptimizer;

const CONTAINER: &str = "SharedRows";
const PARTS: [&str; 3] = ["weight", "moments", "steps"];

thread_local! {
    /// A visitor cannot tell what kind of module it is in, so tables report here while one looks for them.
    static FOUND: RefCell<Option<Vec<SharedRows>>> = const { RefCell::new(None) };
}

/// Applies the queued gradients of every [`EmbeddingTable`](super::EmbeddingTable) in a module.
pub fn step_embedding_tables(module: &impl Module, learning_rate: f64) {
    embedding_tables(module)
        .iter()
        .for_each(|table| table.step(learning_rate));
}

/// Whether a visitor or a mapper has entered a table's state.
pub(crate) fn is_table_state(container: &str) -> bool {
    container == CONTAINER
}

/// Each one once, even if the module holds it twice.
pub(crate) fn embedding_tables(module: &impl Module) -> Vec<SharedRows> {
    struct Search;
    impl ModuleVisitor for Search {}
    FOUND.set(Some(Vec::new()));
    module.visit(&mut Search);
    let mut found = FOUND.take().unwrap_or_default();
    found.sort_by_key(|table| Arc::as_ptr(&table.state));
    found.dedup_by_key(|table| Arc::as_ptr(&table.state));
    found
}

#[derive(Clone)]
pub(crate) struct SharedRows {
    state: Arc<Mutex<State>>,
    ids: [ParamId; 3],
    optimizer: SparseOptimizer,
    rate_factor: f64,
}

struct State {
    /// The `PARTS`, on the CPU.
    tensors: [Tensor<2>; 3],
    /// The summed gradient of each row that has one.
    queued: HashMap<u32, usize>,
    grads: Vec<f32>,
}

impl SharedRows {
    pub fn new(weight: Tensor<2>, optimizer: SparseOptimizer, rate_factor: f64) -> Self {
        let [rows, width] = weight.dims();
        let zeros = |dims| Tensor::zeros(dims, (&Device::flex(), DType::F32));
        let tensors = [
            weight,
            zeros([rows, optimizer.moments() * width]),
            zeros([1, 1]),
        ];
        Self {
            state: State::shared(tensors),
            ids: PARTS.map(|_| ParamId::new()),
            optimizer,
            rate_factor,
        }
    }

    pub fn weight(&self) -> Tensor<2> {
        self.lock().tensors[0].clone()
    }

    pub fn queue(&self, rows: &[u32], grad: TensorData) {
        let State {
            tensors,
            queued,
            grads,
        } = &mut *self.lock();
        let width = tensors[0].dims()[1];
        for (&row, grad) in rows.iter().zip(
            grad.as_slice::<f32>()
                .expect("it was converted")
                .chunks_exact(width),
        ) {
            let first = *queued.entry(row).or_insert(grads.len());
            grads.resize(grads.len().max(first + width), 0.0);
            grads[first..]
                .iter_mut()
                .zip(grad)
                .for_each(|(sum, grad)| *sum += grad);
        }
    }

    fn step(&self, learning_rate: f64) {
        let state = &mut *self.lock();
        let (queued, grads) = (
            std::mem::take(&mut state.queued),
            std::mem::take(&mut state.grads),
        );
        if queued.is_empty() {
            return;
        }
        let (width, host) = (state.tensors[0].dims()[1], Device::flex());
        // A tensor gives up its buffer without a copy unless a snapshot shares it.
        let mut parts = state
            .tensors
            .each_mut()
            .map(|tensor| std::mem::replace(tensor, Tensor::empty([0, 0], &host)).into_data());
        let [weight, moments, steps] = parts
            .each_mut()
            .map(|part| part.as_mut_slice::<f32>().expect("the table is f32"));
        steps[0] += 1.0;
        let (rate, per_row) = (
            (learning_rate * self.rate_factor) as f32,
            self.optimizer.moments() * width,
        );
        for (row, first) in queued.into_iter().map(|(row, first)| (row as usize, first)) {
            self.optimizer.update(
                &mut weight[row * width..][..width],
                &mut moments[row * per_row..][..per_row],
                &grads[first..][..width],
                rate,
                steps[0],
            );
        }
        state.tensors = parts.map(|part| Tensor::from_data(part, (&host, DType::F32)));
    }

    fn lock(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

#[cfg(feature = "train")]
impl SharedRows {
    pub fn scale_queued(&self, factor: f32) {
        self.lock()
            .grads
            .iter_mut()
            .for_each(|grad| *grad *= factor);
    }

    pub fn queued_are_finite(&self) -> bool {
        self.lock().grads.iter().all(|grad| grad.is_finite())
    }

    pub fn drop_queued(&self) {
        let state = &mut *self.lock();
        state.queued.clear();
        state.grads.clear();
    }
}

impl State {
    fn shared(tensors: [Tensor<2>; 3]) -> Arc<Mutex<Self>> {
        Arc::new(Mutex::new(Self {
            tensors,
            queued: HashMap::default(),
            grads: Vec::new(),
        }))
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
        Self {
            state: State::shared(self.lock().tensors.clone()),
            ..self.clone()
        }
    }

    fn materialize(self) -> Self {
        self
    }

    fn visit<V: ModuleVisitor>(&self, visitor: &mut V) {
        FOUND.with_borrow_mut(|found| found.iter_mut().for_each(|found| found.push(self.clone())));
        let tensors = self.lock().tensors.clone();
        for ((name, id), tensor) in PARTS.into_iter().zip(self.ids).zip(tensors) {
            visitor.enter_module(name, CONTAINER);
            visitor.visit_float(&Param::initialized(id, tensor));
            visitor.exit_module(name, CONTAINER);
        }
    }

    fn map<P: ModuleMapper>(self, mapper: &mut P) -> Self {
        let mut state = self.lock();
        for ((name, id), tensor) in PARTS.into_iter().zip(self.ids).zip(&mut state.tensors) {
            mapper.enter_module(name, CONTAINER);
            let mapped = mapper
                .map_float(Param::initialized(id, tensor.clone()))
                .val();
            mapper.exit_module(name, CONTAINER);
            *tensor = mapped
                .without_autodiff()
                .to_device(&Device::flex())
                .cast(DType::F32);
        }
        drop(state);
        self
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
