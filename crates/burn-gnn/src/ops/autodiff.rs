//! The one piece of autodiff glue, which lets a backward pass be a plain function on tensors.
//!
//! An operation's output is chained through one node per tracked input. The outermost node takes
//! the gradient and runs the pullback; each node then hands its own input what was left for it.

use std::{
    fmt,
    sync::{Arc, Mutex, MutexGuard, PoisonError},
};

use burn::{
    backend::{
        Backend, BackendTensor, DispatchKindConversion, DispatchTensor, DispatchTensorKind, Flex,
        GradientCheckpointingStrategy,
    },
    tensor::{DType, Gradients, Shape, Tensor},
};
use burn_autodiff::{
    checkpoint::{base::Checkpointer, strategy::NoCheckpointing},
    ops::{Backward, NodeGuard, Ops, OpsKind},
};

use crate::{
    memory::Origin,
    shape::{as_matrix, expect_size, reshape_exactly, reshaped},
};

/// Runs backward from `output`, taking `cotangent` as its gradient.
///
/// This equals `(output * cotangent).sum().backward()` without the two extra tensors.
///
/// # Panics
///
/// If the shapes differ, or `output` is not tracked.
#[track_caller]
pub fn backward_from<const D: usize>(output: Tensor<D>, cotangent: Tensor<D>) -> Gradients {
    for (axis, size) in output.dims().into_iter().enumerate() {
        expect_size(
            "backward_from",
            "cotangent",
            &cotangent.dims(),
            axis,
            size,
            "the shape of the output",
        );
    }
    let mut op = Op::default();
    let (output, slot) = op.input(output);
    let seed = Tensor::zeros([1, 1], (&output.device(), output.dtype()));
    drop(output);
    let cotangent = cotangent.without_autodiff();
    op.finish(seed, [1], move |_, grads| {
        grads.set(slot, || as_matrix(cotangent))
    })
    .backward()
}

/// An untracked tensor on the autodiff device of this strategy, if there is one.
pub(crate) fn lifted<const D: usize>(
    value: Tensor<D>,
    strategy: Option<GradientCheckpointingStrategy>,
) -> Tensor<D> {
    match strategy {
        Some(strategy) if value.gradient_checkpointing_strategy().is_none() => value
            .autodiff()
            .with_gradient_checkpointing_strategy(strategy),
        _ => value,
    }
}

/// An operation being recorded.
#[derive(Default)]
pub(crate) struct Op {
    parents: Vec<Parent>,
    /// Set once any input is on an autodiff device.
    strategy: Option<GradientCheckpointingStrategy>,
}

struct Parent {
    node: NodeGuard,
    shape: Shape,
    dtype: DType,
}

/// Names an input in the pullback.
#[derive(Debug, Clone, Copy, Default)]
pub(crate) struct Slot(Option<usize>);

impl Slot {
    pub fn is_tracked(self) -> bool {
        self.0.is_some()
    }
}

/// The gradients that a pullback leaves for the inputs.
pub(crate) struct Grads(Vec<Option<Tensor<2>>>);

impl Grads {
    /// Computes a gradient only if it is wanted. It is reshaped and cast to match its input.
    pub fn set(&mut self, slot: Slot, compute: impl FnOnce() -> Tensor<2>) {
        if let Some(position) = slot.0 {
            self.0[position] = Some(compute());
        }
    }
}

type Pullback = Box<dyn FnOnce(Tensor<2>, &mut Grads) + Send>;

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
        self.strategy = self.strategy.or(tensor.gradient_checkpointing_strategy());
        let mut slot = Slot(None);
        if tensor.is_tracked()
            && let DispatchTensorKind::Autodiff(kind) = tensor.clone().into_dispatch().kind
        {
            let node = on_backend!(*kind, |B, tracked| tracked.as_autodiff().node());
            slot = Slot(Some(self.parents.len()));
            self.parents.push(Parent {
                node,
                shape: tensor.shape(),
                dtype: tensor.dtype(),
            });
        }
        (as_matrix(tensor.without_autodiff()), slot)
    }

    pub fn optional<const D: usize>(
        &mut self,
        tensor: Option<Tensor<D>>,
    ) -> (Option<Tensor<2>>, Slot) {
        let (value, slot) = tensor.map(|tensor| self.input(tensor)).unzip();
        (value, slot.unwrap_or_default())
    }

    /// Whether dropout acts: as in Burn, once an input is on an autodiff device.
    pub fn is_training(&self) -> bool {
        self.strategy.is_some() || super::seeds::is_recomputed()
    }

    pub fn strategy(&self) -> Option<GradientCheckpointingStrategy> {
        self.strategy
    }

    /// Gives `value` the shape `dims`, and makes `pullback` its backward pass.
    ///
    /// The pullback gets the gradient in the shape of `value`, and must set every tracked slot. It
    /// may hold no tracked tensor, which would keep the autodiff graph alive.
    pub fn finish<const D: usize>(
        self,
        value: Tensor<2>,
        dims: [usize; D],
        pullback: impl FnOnce(Tensor<2>, &mut Grads) + Send + 'static,
    ) -> Tensor<D> {
        let (matrix_dims, output) = (value.dims(), reshaped(value, dims));
        let Some(strategy) = self.strategy else {
            return output;
        };
        let mut output = output.autodiff().into_dispatch();
        if !self.parents.is_empty() {
            let origin = Origin::here();
            let pullback = move |grad, grads: &mut Grads| {
                let _phase = origin.backward();
                pullback(grad, grads);
            };
            output = chain(output, self.parents, matrix_dims, Box::new(pullback));
        }
        Tensor::from_dispatch(output).with_gradient_checkpointing_strategy(strategy)
    }
}

fn chain(
    mut output: DispatchTensor,
    parents: Vec<Parent>,
    dims: [usize; 2],
    pullback: Pullback,
) -> DispatchTensor {
    let grads = Grads(parents.iter().map(|_| None).collect());
    let shared = Arc::new(Mutex::new(Shared {
        pullback: Some(pullback),
        dims,
        grads,
    }));
    let DispatchTensorKind::Autodiff(kind) = &mut output.kind else {
        unreachable!("it was just lifted")
    };
    on_backend!(&mut **kind, |B, tensor| {
        let mut value = tensor.as_autodiff().clone();
        for (position, Parent { node, shape, dtype }) in parents.into_iter().enumerate() {
            let (primitive, previous) = value.into_parts();
            let state = LinkState {
                shared: shared.clone(),
                position,
                shape,
                dtype,
            };
            // A node that saves its own state behaves the same under every checkpointing strategy.
            let link = <Link as Backward<B, 2>>::prepare::<NoCheckpointing>(Link, [previous, node]);
            let OpsKind::Tracked(link) = link.compute_bound().stateful() else {
                unreachable!("the input is tracked")
            };
            value = link.finish(state, primitive);
        }
        *tensor = BackendTensor::Autodiff(value);
    });
    output
}

struct Shared {
    pullback: Option<Pullback>,
    dims: [usize; 2],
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

impl LinkState {
    fn lock(&self) -> MutexGuard<'_, Shared> {
        self.shared.lock().unwrap_or_else(PoisonError::into_inner)
    }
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

    fn backward(
        self,
        ops: Ops<LinkState, 2>,
        all: &mut burn_autodiff::grads::Gradients,
        _: &mut Checkpointer,
    ) {
        let (state, [_, input]) = (ops.state, ops.parents);
        let mut shared = state.lock();
        // Burn runs the deepest node first, which is the outermost link.
        if let Some(pullback) = shared.pullback.take() {
            let grad = DispatchTensor::from_backend(BackendTensor::<B>::Float(
                all.consume::<B>(&ops.node),
            ));
            pullback(
                Tensor::from_dispatch(reshape_exactly(grad, shared.dims)),
                &mut shared.grads,
            );
        }
        let grad = shared.grads.0[state.position]
            .take()
            .expect("the pullback sets every tracked slot");
        let grad = if grad.dtype() == state.dtype {
            grad
        } else {
            grad.cast(state.dtype)
        };
        // Registering adds to an earlier gradient. Fusion would merge a sum of empty tensors with
        // its neighbours and launch none of them. A failure shows at the next read.
        let device = (state.shape.num_elements() == 0).then(|| grad.device());
        let keep_apart = || device.iter().for_each(|device| _ = device.flush());
        let grad = DispatchTensor::try_into_backend(reshape_exactly(
            grad.into_dispatch(),
            state.shape.clone(),
        ));
        let grad: BackendTensor<B> =
            grad.expect("a gradient is on its input's backend, without autodiff");
        keep_apart();
        all.register::<B>(input.expect("the input is tracked").id, grad.float());
        keep_apart();
    }
}
