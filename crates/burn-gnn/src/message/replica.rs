//! A copy of a module for recomputation. It runs without autodiff in the forward pass, and again in the backward pass
//! on fresh autodiff leaves.
//!
//! The backward pass holds the lock of the outer autodiff graph, so the second run must not use any tensor that belongs
//! to that graph.

use std::{any::TypeId, cell::Cell};

use burn::{
    module::{Flag, ModuleVisitor, Param},
    prelude::*,
    tensor::{GradientCheckpointingStrategy, Gradients},
};
use burn_gnn_kernels::working_dtype;

use super::repetition::Repetition;
use crate::{
    ops::{Grads, Op, Slot, accumulate, backward_from, lifted, seeds, seeds::Seeds, zeros},
    reflect::{
        names::{BATCH_NORM, EPILOGUE, type_name},
        running::copy_statistics,
        substitute::{RestoreFlags, Substitute},
    },
};

thread_local! {
    static MADE: Cell<u64> = const { Cell::new(0) };
}

/// Runs `body`, and also returns whether it contains code that the backward pass would recompute.
#[cfg(feature = "train")]
pub(crate) fn noting_recomputation<R>(body: impl FnOnce() -> R) -> (R, bool) {
    let before = MADE.get();
    (body(), MADE.get() != before)
}

pub(super) struct Replica<M> {
    operation: &'static str,
    module: M,
    /// One for each float parameter, in visiting order.
    parameters: Vec<Parameter>,
    is_training: bool,
    trains_batch_norm: bool,
    strategy: Option<GradientCheckpointingStrategy>,
    repetition: Option<Repetition>,
}

struct Parameter {
    slot: Slot,
    gradient: Option<Tensor<2>>,
    value: Tensor<2>,
}

impl<M: Module> Replica<M> {
    /// Registers the module's parameters. The operation's other inputs must be registered first.
    #[track_caller]
    pub fn new(operation: &'static str, op: &mut Op, module: &M) -> Self {
        let replica = Self::of_all_rows(operation, op, module);
        assert!(
            !replica.trains_batch_norm,
            "{operation}: the module holds Burn's BatchNorm, which would see one chunk of edges at a \
             time. Use LayerNorm, or freeze it"
        );
        replica
    }

    /// Like `new`, for code that sees all of its rows at once, and may therefore use batch normalisation.
    #[track_caller]
    pub fn of_all_rows(operation: &'static str, op: &mut Op, module: &M) -> Self {
        MADE.set(MADE.get() + 1);
        let mut survey = Survey {
            op,
            parameters: Vec::new(),
            flags: Vec::new(),
            container: String::new(),
            unreplayable: None,
            has_batch_norm: false,
        };
        module.visit(&mut survey);
        let Survey { parameters, flags, unreplayable, has_batch_norm, .. } = survey;
        if let Some(name) = unreplayable.filter(|_| op.is_training()) {
            panic!(
                "{operation}: the module holds Burn's {name}, which would act differently when it is \
                 run again in the backward pass. Use burn-gnn's Epilogue for dropout, or freeze it"
            );
        }
        let module = module.valid().map(&mut RestoreFlags(flags.into_iter()));
        Self {
            operation,
            module,
            parameters,
            is_training: op.is_training(),
            trains_batch_norm: has_batch_norm && op.is_training(),
            strategy: op.strategy(),
            repetition: None,
        }
    }

    /// Turns on the check that the backward pass reproduces the first output of the forward pass. `closure` is the type
    /// of the user's closure.
    pub fn check_repetition_of(&mut self, closure: TypeId) {
        self.repetition = self.is_training.then(|| Repetition::of(closure));
    }

    /// Prepares an input that requires no gradient, for either run. If the module trains a batch norm, the input moves
    /// to the autodiff device, because a batch norm is in training mode only there.
    pub fn constant(&self, value: Tensor<2>) -> Tensor<2> {
        lifted(value, self.strategy.filter(|_| self.trains_batch_norm))
    }

    /// Copies the running statistics that the first run updated to `original`.
    pub fn update_statistics(&self, original: &M) {
        if self.trains_batch_norm {
            copy_statistics(&self.module, original);
        }
    }

    /// An estimate of the total width of the module's hidden activations.
    pub fn hidden_width(&self) -> usize {
        self.parameters.iter().map(|parameter| parameter.value.dims()[1]).sum()
    }

    #[track_caller]
    pub fn forward(&self, body: impl FnOnce(&M) -> Tensor<2>) -> (Tensor<2>, Seeds) {
        let run = || body(&self.module);
        let (output, seeds) = if self.is_training { seeds::record(run) } else { (run(), Seeds::new()) };
        assert!(
            !output.is_tracked(),
            "{}: the closure captures a tensor that requires a gradient, but would get none. Pass the tensor as an \
             input, or pass the module that owns it as the `module` argument",
            self.operation
        );
        if let Some(repetition) = &self.repetition {
            repetition.note(&output);
        }
        (output.without_autodiff(), seeds)
    }

    /// Returns the `Tracker` that creates the autodiff leaves of the second run.
    pub fn tracker(&self) -> Tracker {
        Tracker(self.strategy)
    }

    /// Runs `body` again, backpropagates `cotangent` and accumulates the parameters' gradients. Returns `None` if the
    /// output depends on nothing that requires a gradient.
    pub fn backward(
        &mut self,
        seeds: Seeds,
        cotangent: Tensor<2>,
        body: impl FnOnce(&M) -> Tensor<2>,
    ) -> Option<Gradients> {
        let tracker = self.tracker();
        let leaf = |parameter: &Parameter| parameter.slot.is_tracked().then(|| tracker.track(parameter.value.clone()));
        let leaves: Vec<_> = self.parameters.iter().map(leaf).collect();
        let module = self.module.clone().map(&mut Substitute(leaves.clone().into_iter()));
        let output = seeds::replay(seeds, || body(&module));
        if let Some(repetition) = self.repetition.take() {
            repetition.check(self.operation, &output);
        }
        let mut grads = output.is_tracked().then(|| backward_from(output, cotangent))?;
        for (parameter, leaf) in self.parameters.iter_mut().zip(leaves) {
            if let Some(part) = leaf.and_then(|leaf| leaf.grad_remove(&mut grads)) {
                let wide = working_dtype(part.dtype());
                accumulate(&mut parameter.gradient, part.cast(wide));
            }
        }
        Some(grads)
    }

    pub fn finish(self, grads: &mut Grads) {
        for Parameter { slot, gradient, value } in self.parameters {
            grads.set(slot, || gradient.unwrap_or_else(|| zeros(value.dims(), &value)));
        }
    }
}

#[derive(Clone, Copy)]
pub(super) struct Tracker(Option<GradientCheckpointingStrategy>);

impl Tracker {
    pub fn track(self, value: Tensor<2>) -> Tensor<2> {
        lifted(value, self.0).autodiff().require_grad()
    }
}

struct Survey<'a> {
    op: &'a mut Op,
    parameters: Vec<Parameter>,
    flags: Vec<bool>,
    container: String,
    unreplayable: Option<String>,
    has_batch_norm: bool,
}

impl ModuleVisitor for Survey<'_> {
    fn enter_module(&mut self, _: &str, container: &str) {
        container.clone_into(&mut self.container);
    }

    fn visit_float<const D: usize>(&mut self, param: &Param<Tensor<D>>) {
        let (value, slot) = self.op.input(param.val());
        self.parameters.push(Parameter { slot, gradient: None, value });
    }

    fn visit_flag(&mut self, flag: &Param<Flag>) {
        self.flags.push(flag.is_enabled());
        if flag.is_enabled() && self.container == BATCH_NORM {
            self.has_batch_norm = true;
        } else if flag.is_enabled() && self.container != EPILOGUE {
            // Only an epilogue draws its random numbers in a way that can be replayed.
            self.unreplayable = Some(type_name(&self.container).into());
        }
    }
}
