//! The only code that touches Burn's autodiff graph. It lets an operation write its backward pass as a plain closure on
//! tensors, called the pullback.
//!
//! An operation's output passes through a chain of autodiff nodes, one for each input that requires a gradient. The
//! outermost node receives the output's gradient and runs the pullback. Each node then registers the gradient that the
//! pullback computed for its own input.

use std::{
    fmt,
    sync::{Arc, Mutex},
};

use burn::{
    backend::{
        Backend, BackendTensor, DispatchKindConversion, DispatchTensor, DispatchTensorKind, Flex,
        GradientCheckpointingStrategy, tensor::FloatTensor,
    },
    tensor::{DType, Gradients, Shape, Tensor},
};
use burn_autodiff::{
    checkpoint::{base::Checkpointer, strategy::NoCheckpointing},
    ops::{Backward, NodeGuard, Ops, OpsKind},
};

use super::fork::{GradientSum, lock};
use crate::{
    memory::Origin,
    shape::{as_matrix, expect_size, reshape_exactly, reshaped},
};

/// Runs the backward pass from `output`, with `cotangent` as the gradient of `output`, like PyTorch's
/// `output.backward(gradient)`.
///
/// This equals `(output * cotangent).sum().backward()` without the two extra tensors.
///
/// # Panics
///
/// If the two shapes differ, or if `output` does not require a gradient.
#[track_caller]
pub fn backward_from<const D: usize>(output: Tensor<D>, cotangent: Tensor<D>) -> Gradients {
    for (axis, size) in output.dims().into_iter().enumerate() {
        expect_size("backward_from", "cotangent", &cotangent.dims(), axis, size, "the shape of the output");
    }
    backward_from_all(vec![[output, cotangent]])
}

/// Like [`backward_from`], for one or more pairs of an output and its gradient.
pub(crate) fn backward_from_all<const D: usize>(pairs: Vec<[Tensor<D>; 2]>) -> Gradients {
    let (mut op, device, dtype) = (Op::default(), pairs[0][0].device().without_autodiff(), pairs[0][0].dtype());
    let register = |[output, cotangent]: [Tensor<D>; 2]| (op.register(output).1, cotangent.without_autodiff());
    let cotangents: Vec<_> = pairs.into_iter().map(register).collect();
    // Burn fills the root's gradient with ones, which needs no kernel launch if the root is empty. Fusion would merge
    // that empty fill with neighbouring operations and then launch none of them. It never merges operations of
    // different ranks, hence the unusual rank.
    let root = Tensor::<7>::empty([0, 1, 1, 1, 1, 1, 1], (&device, dtype));
    let pullback = move |ones, grads: &mut Grads| {
        // Fusion cannot fuse a reshape to a lower rank, so this closes the fusion group that the ones opened. An open
        // group would delay the rest of the backward pass, which is then slow to group and often not fused.
        reshape_exactly(ones, [0, 1]);
        for (slot, cotangent) in cotangents {
            grads.set(slot, || as_matrix(cotangent));
        }
    };
    op.attach(root, Box::new(pullback), false).backward()
}

/// Returns `x` as a fork: a tensor that several operations read, and whose gradient they accumulate in a shared sum.
/// See [`fork`](mod@super::fork).
pub(crate) fn fork(x: Tensor<2>) -> Tensor<2> {
    if !x.is_tracked() || x.dims().contains(&0) {
        return x;
    }
    let mut op = Op::default();
    let (value, slot) = op.input(x.clone());
    if op.parents[0].sum.is_some() {
        return x;
    }
    let pullback = move |grad, grads: &mut Grads| grads.set(slot, || Tensor::from_dispatch(grad));
    op.attach(value, Box::new(pullback), true)
}

/// Moves a tensor that requires no gradient to the autodiff device with this checkpointing strategy. Without a
/// strategy, it returns the tensor unchanged.
pub(crate) fn lifted<const D: usize>(value: Tensor<D>, strategy: Option<GradientCheckpointingStrategy>) -> Tensor<D> {
    match strategy {
        Some(strategy) if value.gradient_checkpointing_strategy().is_none() => {
            value.autodiff().with_gradient_checkpointing_strategy(strategy)
        }
        _ => value,
    }
}

/// A custom operation that is being recorded for autodiff. Register its inputs, run its kernels, then call `finish`.
#[derive(Default)]
pub(crate) struct Op {
    parents: Vec<Parent>,
    /// Set once any input is on an autodiff device.
    strategy: Option<GradientCheckpointingStrategy>,
}

struct Parent {
    node: NodeGuard,
    /// Set if the input is a fork.
    sum: Option<Arc<GradientSum>>,
    shape: Shape,
    dtype: DType,
}

/// The handle by which a pullback sets an input's gradient. It is empty if the input requires no gradient.
#[derive(Debug, Clone, Copy, Default)]
pub(crate) struct Slot(Option<usize>);

impl Slot {
    pub fn is_tracked(self) -> bool {
        self.0.is_some()
    }
}

/// The gradients that a pullback computes for the operation's inputs.
pub(crate) struct Grads {
    values: Vec<Option<Tensor<2>>>,
    sums: Vec<Option<Arc<GradientSum>>>,
}

impl Grads {
    /// Sets an input's gradient, calling `compute` only if the input requires one. The gradient is reshaped and cast to
    /// match the input.
    pub fn set(&mut self, slot: Slot, compute: impl FnOnce() -> Tensor<2>) {
        let Some(position) = slot.0 else { return };
        match &self.sums[position] {
            // Add it immediately, so that the fork's next consumer can use the sum as the addend of its matrix product.
            Some(sum) => sum.add(compute()),
            None => self.values[position] = Some(compute()),
        }
    }

    /// If the input is a [`fork`], takes the gradient that its other consumers have accumulated so far. The caller must
    /// add it to the gradient that it sets.
    pub fn take_earlier(&mut self, slot: Slot) -> Option<Tensor<2>> {
        self.sums[slot.0?].as_ref()?.take()
    }
}

type Pullback = Box<dyn FnOnce(DispatchTensor, &mut Grads) + Send>;

/// Evaluates `$body` with `$backend` as the backend that `$kind` belongs to.
macro_rules! on_backend {
    ($kind:expr, |$backend:ident, $tensor:pat_param| $body:expr) => {
        match $kind {
            DispatchTensorKind::Flex($tensor) => {
                #[allow(dead_code)]
                type $backend = Flex;
                $body
            }
            #[cfg(feature = "cube")]
            DispatchTensorKind::Cube($tensor) => {
                #[allow(dead_code)]
                type $backend = burn::backend::Cube;
                $body
            }
            #[cfg(feature = "remote")]
            DispatchTensorKind::Remote($tensor) => {
                #[allow(dead_code)]
                type $backend = burn::backend::Remote;
                $body
            }
            _ => panic!("{}", burn_gnn_kernels::UNSUPPORTED_DEVICE),
        }
    };
}

impl Op {
    /// Registers an input, and returns it as a matrix without autodiff.
    pub fn input<const D: usize>(&mut self, tensor: Tensor<D>) -> (Tensor<2>, Slot) {
        let (value, slot) = self.register(tensor);
        (as_matrix(value), slot)
    }

    /// Registers a vector input, and returns it as a `[1, width]` matrix without autodiff.
    pub fn row(&mut self, tensor: Tensor<1>) -> (Tensor<2>, Slot) {
        let ([width], (value, slot)) = (tensor.dims(), self.register(tensor));
        (reshaped(value, [1, width]), slot)
    }

    fn register<const D: usize>(&mut self, tensor: Tensor<D>) -> (Tensor<D>, Slot) {
        self.strategy = self.strategy.or(tensor.gradient_checkpointing_strategy());
        let mut slot = Slot(None);
        if tensor.is_tracked()
            && let DispatchTensorKind::Autodiff(kind) = tensor.clone().into_dispatch().kind
        {
            let node = on_backend!(*kind, |B, tracked| tracked.as_autodiff().node());
            slot = Slot(Some(self.parents.len()));
            self.parents.push(Parent {
                sum: GradientSum::of(node.id()),
                node,
                shape: tensor.shape(),
                dtype: tensor.dtype(),
            });
        }
        (tensor.without_autodiff(), slot)
    }

    pub fn optional<const D: usize>(&mut self, tensor: Option<Tensor<D>>) -> (Option<Tensor<2>>, Slot) {
        let (value, slot) = tensor.map(|tensor| self.input(tensor)).unzip();
        (value, slot.unwrap_or_default())
    }

    /// Whether dropout is active. As in Burn, it is active if any input is on an autodiff device. It is also active in
    /// training code that runs without autodiff because the backward pass will recompute it.
    pub fn is_training(&self) -> bool {
        self.strategy.is_some() || super::seeds::is_recomputed()
    }

    /// Whether any input requires a gradient.
    pub fn is_tracked(&self) -> bool {
        !self.parents.is_empty()
    }

    pub fn strategy(&self) -> Option<GradientCheckpointingStrategy> {
        self.strategy
    }

    /// Gives `value` the shape `dims`, and makes `pullback` its backward pass.
    ///
    /// The pullback receives the gradient in the shape of `value`, and must set the slot of every input that requires a
    /// gradient. It must not capture a tensor that requires a gradient, which would keep the autodiff graph alive.
    pub fn finish<const D: usize>(
        self,
        value: Tensor<2>,
        dims: [usize; D],
        pullback: impl FnOnce(Tensor<2>, &mut Grads) + Send + 'static,
    ) -> Tensor<D> {
        let (matrix_dims, output) = (value.dims(), reshaped(value, dims));
        if self.parents.is_empty() {
            return lifted(output, self.strategy);
        }
        let origin = Origin::here();
        let pullback = move |grad, grads: &mut Grads| {
            let _phase = origin.backward();
            pullback(Tensor::from_dispatch(reshape_exactly(grad, matrix_dims)), grads);
        };
        self.attach(output, Box::new(pullback), false)
    }

    /// Like [`finish`](Self::finish), for one or more outputs. The pullback receives `None` for each output that the
    /// loss does not depend on.
    pub fn finish_all(
        self,
        values: Vec<Tensor<2>>,
        pullback: impl FnOnce(Vec<Option<Tensor<2>>>, &mut Grads) + Send + 'static,
    ) -> Vec<Tensor<2>> {
        if let [only] = &values[..] {
            return vec![self.finish(only.clone(), only.dims(), |grad, grads| pullback(vec![Some(grad)], grads))];
        }
        // A node of Burn's has one output. The outputs are therefore children of a placeholder, and leave their gradients
        // for the placeholder's backward step, which Burn runs after theirs.
        let placeholder = Tensor::<2>::zeros([1, 1], (&values[0].device(), values[0].dtype()));
        let received = Arc::new(Mutex::new(vec![None; values.len()]));
        let all = received.clone();
        let parent = self.finish(placeholder, [1, 1], move |_, grads| pullback(lock(&all).split_off(0), grads));
        let child = |(position, value): (usize, Tensor<2>)| {
            let (mut op, dims, received) = (Op::default(), value.dims(), received.clone());
            let (zero, slot) = op.input(parent.clone());
            op.finish(value, dims, move |grad, grads| {
                lock(&received)[position] = Some(grad);
                grads.set(slot, || zero);
            })
        };
        values.into_iter().enumerate().map(child).collect()
    }

    fn attach<const D: usize>(self, value: Tensor<D>, pullback: Pullback, is_fork: bool) -> Tensor<D> {
        let Some(strategy) = self.strategy else {
            return value;
        };
        let fork = is_fork.then(|| (value.shape().dims(), value.dtype()));
        let output = chain(value.autodiff().into_dispatch(), self.parents, pullback, fork);
        Tensor::from_dispatch(output).with_gradient_checkpointing_strategy(strategy)
    }
}

fn chain(
    mut output: DispatchTensor,
    parents: Vec<Parent>,
    pullback: Pullback,
    fork: Option<([usize; 2], DType)>,
) -> DispatchTensor {
    let grads = Grads {
        values: parents.iter().map(|_| None).collect(),
        sums: parents.iter().map(|parent| parent.sum.clone()).collect(),
    };
    let shared = Arc::new(Mutex::new(Shared { pullback: Some(pullback), own_sum: None, grads }));
    let DispatchTensorKind::Autodiff(kind) = &mut output.kind else { unreachable!("it was just lifted") };
    on_backend!(&mut **kind, |B, tensor| {
        let mut value = tensor.as_autodiff().clone();
        for (position, parent) in parents.into_iter().enumerate() {
            let (primitive, previous) = value.into_parts();
            let state = LinkState { shared: shared.clone(), position, shape: parent.shape, dtype: parent.dtype };
            // A node that saves its own state behaves the same under every checkpointing strategy.
            let link = <Link as Backward<B, 2>>::prepare::<NoCheckpointing>(Link, [previous, parent.node]);
            let OpsKind::Tracked(link) = link.compute_bound().stateful() else { unreachable!("the input is tracked") };
            value = link.finish(state, primitive);
        }
        lock(&shared).own_sum = fork.map(|(dims, dtype)| GradientSum::open(value.id(), dims, dtype));
        *tensor = BackendTensor::Autodiff(value);
    });
    output
}

struct Shared {
    pullback: Option<Pullback>,
    /// Set if the output is a fork.
    own_sum: Option<Arc<GradientSum>>,
    grads: Grads,
}

#[derive(Debug)]
struct Link;

#[derive(Clone)]
struct LinkState {
    shared: Arc<Mutex<Shared>>,
    position: usize,
    shape: Shape,
    dtype: DType,
}

impl fmt::Debug for LinkState {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "LinkState({})", self.position)
    }
}

impl<B: Backend> Backward<B, 2> for Link
where
    DispatchTensor: DispatchKindConversion<B>,
{
    type State = LinkState;

    fn backward(self, ops: Ops<LinkState, 2>, all: &mut burn_autodiff::grads::Gradients, _: &mut Checkpointer) {
        let (state, [_, input]) = (ops.state, ops.parents);
        let mut shared = lock(&state.shared);
        // Burn runs the deepest node first, which is the outermost link.
        if let Some(pullback) = shared.pullback.take() {
            if let Some(total) = shared.own_sum.take().and_then(|sum| sum.take()) {
                // Burn's own operations may have read the fork too.
                all.register::<B>(ops.node.id, primitive::<B>(total.into_dispatch()));
            }
            let grad = BackendTensor::<B>::Float(all.consume::<B>(&ops.node));
            pullback(DispatchTensor::from_backend(grad), &mut shared.grads);
        }
        if shared.grads.sums[state.position].is_some() {
            return;
        }
        let grad = shared.grads.values[state.position].take().expect("the pullback sets every tracked slot");
        let grad = if grad.dtype() == state.dtype { grad } else { grad.cast(state.dtype) };
        // `register` adds to any earlier gradient. Fusion would merge a sum of empty tensors with neighbouring
        // operations and then launch none of them, so flush around it. A failed flush shows at the next read.
        let device = (state.shape.num_elements() == 0).then(|| grad.device());
        let keep_apart = || device.iter().for_each(|device| _ = device.flush());
        let grad = reshape_exactly(grad.into_dispatch(), state.shape.clone());
        keep_apart();
        all.register::<B>(input.expect("the input is tracked").id, primitive::<B>(grad));
        keep_apart();
    }
}

fn primitive<B: Backend>(grad: DispatchTensor) -> FloatTensor<B>
where
    DispatchTensor: DispatchKindConversion<B>,
{
    let grad: BackendTensor<B> =
        DispatchTensor::try_into_backend(grad).expect("a gradient is on its input's backend, without autodiff");
    grad.float()
}
