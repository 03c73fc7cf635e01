//! A copy of a module for recomputation. It runs without autodiff in the forward pass, and again in the backward pass
//! on fresh autodiff leaves.
//!
//! The backward pass holds the lock of the outer autodiff graph, so the second run must not use any tensor that belongs
//! to that graph.

use std::cell::Cell;

use burn::{
    module::{Flag, ModuleVisitor, Param},
    prelude::*,
    tensor::{GradientCheckpointingStrategy, Gradients},
};
use burn_gnn_kernels::working_dtype;

use crate::{
    ops::{Grads, Op, Slot, accumulate, backward_from_all, lifted, seeds, seeds::Seeds, zeros},
    reflect::{
        names::{BATCH_NORM, EPILOGUE, MLP, is_norm_over_graphs, type_name},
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

#[derive(Clone)]
pub(super) struct Replica<M> {
    operation: &'static str,
    module: M,
    /// One for each float parameter, in visiting order.
    parameters: Vec<Parameter>,
    is_training: bool,
    has_gradients: bool,
    /// The norms that take their statistics from the rows: batch norms in training mode, and norms over each graph.
    norms: Norms,
    strategy: Option<GradientCheckpointingStrategy>,
}

#[derive(Clone)]
struct Parameter {
    slot: Slot,
    value: Tensor<2>,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Norms {
    None,
    /// All belong to an [`Mlp`](crate::nn::Mlp), which can take their statistics over many chunks.
    InMlps,
    Other,
    /// A norm over each graph, which no message can use.
    OverGraphs,
}

/// The gradient of each parameter of a replica, or `None` where there is none yet.
#[derive(Default)]
pub(super) struct ParameterGradients(Vec<Option<Tensor<2>>>);

impl ParameterGradients {
    pub fn add(&mut self, other: Self) {
        self.0.resize(other.0.len(), None);
        for (total, part) in self.0.iter_mut().zip(other.0) {
            part.into_iter().for_each(|part| accumulate(total, part));
        }
    }
}

impl<M: Module> Replica<M> {
    /// Registers the module's parameters. The operation's other inputs must be registered first.
    #[track_caller]
    pub fn new(operation: &'static str, op: &mut Op, module: &M) -> Self {
        let replica = Self::of_all_rows(operation, op, module);
        assert!(
            replica.norms != Norms::OverGraphs,
            "{operation}: the module holds a norm over each graph, which would see one chunk of edges at a time. Use \
             `Norm::Batch` or `Norm::Layer`"
        );
        assert!(
            replica.norms != Norms::Other,
            "{operation}: the module holds Burn's BatchNorm, which would see one chunk of edges at a time. Use an Mlp \
             with `Norm::Batch`, which takes its statistics over all edges, or freeze the norm"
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
            containers: Vec::new(),
            unreplayable: None,
            norms: Norms::None,
        };
        module.visit(&mut survey);
        let Survey { parameters, flags, unreplayable, norms, .. } = survey;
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
            has_gradients: op.is_tracked(),
            norms: if op.is_training() || norms == Norms::OverGraphs { norms } else { Norms::None },
            strategy: op.strategy(),
        }
    }

    /// Whether dropout is active.
    pub fn is_training(&self) -> bool {
        self.is_training
    }

    /// Whether any input or parameter requires a gradient.
    pub fn has_gradients(&self) -> bool {
        self.has_gradients
    }

    pub fn trains_batch_norm(&self) -> bool {
        self.norms != Norms::None
    }

    /// Prepares an input that requires no gradient, for either run. If the module trains a batch norm, the input moves
    /// to the autodiff device, because a batch norm is in training mode only there.
    pub fn constant(&self, value: Tensor<2>) -> Tensor<2> {
        lifted(value, self.strategy.filter(|_| self.trains_batch_norm()))
    }

    /// Copies the running statistics that the first run updated to `original`.
    pub fn update_statistics(&self, original: &M) {
        if self.trains_batch_norm() {
            copy_statistics(&self.module, original);
        }
    }

    /// An estimate of the total width of the module's hidden activations.
    pub fn hidden_width(&self) -> usize {
        self.parameters.iter().map(|parameter| parameter.value.dims()[1]).sum()
    }

    #[track_caller]
    pub fn forward(&self, body: impl FnOnce(&M) -> Vec<Tensor<2>>) -> (Vec<Tensor<2>>, Seeds) {
        let run = || body(&self.module);
        let (outputs, seeds) = if self.is_training { seeds::record(run) } else { (run(), Seeds::new()) };
        assert!(
            !outputs.iter().any(Tensor::is_tracked),
            "{}: the closure captures a tensor that requires a gradient, but would get none. Pass the tensor as an \
             input, or pass the module that owns it as the `module` argument",
            self.operation
        );
        (outputs.into_iter().map(Tensor::without_autodiff).collect(), seeds)
    }

    /// Returns the `Tracker` that creates the autodiff leaves of the second run.
    pub fn tracker(&self) -> Tracker {
        Tracker(self.strategy)
    }

    /// Runs `body` with autodiff, on a copy of the module whose parameters are new leaves.
    pub fn trace(&self, body: impl FnOnce(&M) -> Vec<Tensor<2>>) -> Trace {
        let tracker = self.tracker();
        let leaf = |parameter: &Parameter| parameter.slot.is_tracked().then(|| tracker.track(parameter.value.clone()));
        let leaves: Vec<_> = self.parameters.iter().map(leaf).collect();
        let module = self.module.clone().map(&mut Substitute(leaves.clone().into_iter()));
        Trace { outputs: body(&module), leaves }
    }

    /// Like `trace`, for the second run, which repeats the dropout masks of the first.
    pub fn retrace(&self, seeds: Seeds, body: impl FnOnce(&M) -> Vec<Tensor<2>>) -> Trace {
        seeds::replay(seeds, || self.trace(body))
    }

    /// Sets the gradients of the original module's parameters.
    pub fn finish(self, ParameterGradients(found): ParameterGradients, grads: &mut Grads) {
        let mut found = found.into_iter();
        for Parameter { slot, value } in self.parameters {
            let gradient = found.next().flatten();
            grads.set(slot, || gradient.unwrap_or_else(|| zeros(value.dims(), &value)));
        }
    }
}

/// A run with an autodiff graph of its own.
pub(super) struct Trace {
    pub outputs: Vec<Tensor<2>>,
    /// One for each parameter that requires a gradient.
    leaves: Vec<Option<Tensor<2>>>,
}

impl Trace {
    /// Backpropagates from each output that has a cotangent. Returns the gradients of the caller's leaves and of the
    /// parameters, or `None` if those outputs depend on nothing that requires a gradient.
    pub fn backward(self, cotangents: Vec<Option<Tensor<2>>>) -> Option<(Gradients, ParameterGradients)> {
        let tracked = self.outputs.into_iter().zip(cotangents).filter(|(output, _)| output.is_tracked());
        let pairs: Vec<_> = tracked.filter_map(|(output, cotangent)| Some([output, cotangent?])).collect();
        let mut grads = (!pairs.is_empty()).then(|| backward_from_all(pairs))?;
        let gradient = |leaf: Option<Tensor<2>>| {
            let part = leaf?.grad_remove(&mut grads)?;
            let wide = working_dtype(part.dtype());
            Some(part.cast(wide))
        };
        let parameters = ParameterGradients(self.leaves.into_iter().map(gradient).collect());
        Some((grads, parameters))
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
    /// The containers around the present field, innermost last.
    containers: Vec<String>,
    unreplayable: Option<String>,
    norms: Norms,
}

impl ModuleVisitor for Survey<'_> {
    fn enter_module(&mut self, field: &str, container: &str) {
        if is_norm_over_graphs(field, container) {
            self.norms = Norms::OverGraphs;
        }
        self.containers.push(container.into());
    }

    fn exit_module(&mut self, _: &str, _: &str) {
        self.containers.pop();
    }

    fn visit_float<const D: usize>(&mut self, param: &Param<Tensor<D>>) {
        let (value, slot) = self.op.input(param.val());
        self.parameters.push(Parameter { slot, value });
    }

    fn visit_flag(&mut self, flag: &Param<Flag>) {
        self.flags.push(flag.is_enabled());
        let containers: Vec<&str> = self.containers.iter().map(String::as_str).collect();
        match containers[..] {
            _ if !flag.is_enabled() => {}
            // Between the two are the list of norms and the enum of their kinds.
            [.., MLP, _, _, BATCH_NORM] => self.norms = self.norms.max(Norms::InMlps),
            [.., BATCH_NORM] => self.norms = self.norms.max(Norms::Other),
            // Only an epilogue draws its random numbers in a way that can be replayed.
            [] | [.., EPILOGUE] => {}
            [.., other] => self.unreplayable = Some(type_name(other).into()),
        }
    }
}
