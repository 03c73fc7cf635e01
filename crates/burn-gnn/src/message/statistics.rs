//! Batch normalisation inside a message function, with statistics over all edges instead of one chunk.
//!
//! The message function runs over all edges twice for each batch norm that it calls: for the mean of the norm's input,
//! and for its variance. In those sweeps the norm hands over its input, which takes the place of the messages. The
//! statistics then enter the later sweeps as parameters, so gradients flow through them.

use std::{
    cell::RefCell,
    sync::{Arc, OnceLock},
};

use burn::{
    module::{Param, ParamId},
    nn::BatchNorm,
    prelude::*,
};
use burn_gnn_kernels::working_dtype;

use super::{
    EdgeChunk, MessageInputs,
    body::MessageFn,
    outputs::{Output, Part, Use},
    sweep::{Caller, Sweep},
};
use crate::{
    graph::Edges,
    ops::{divided, inverse_sqrt, zeros},
    reflect::running::move_statistics,
};

const SAME_FOR_ALL_EDGES: &str = "a batch norm in a message function takes its statistics over all edges, so the \
    closure must apply the same norms in the same order to every chunk, each to one row per edge";

/// The mean and the variance of each norm whose statistics are known, in the order of the calls. Each is `[1, width]`.
type Known = Vec<[Param<Tensor<2>>; 2]>;

/// Identifies a batch norm, and says how it updates its running statistics.
#[derive(Clone, Copy, PartialEq)]
struct Norm {
    gamma: ParamId,
    momentum: f64,
}

/// The state of one call of a message function.
struct Frame {
    known: std::vec::IntoIter<[Param<Tensor<2>>; 2]>,
    /// The first norm whose statistics are not known, and its input.
    found: Option<(Norm, Tensor<2>)>,
}

thread_local! {
    static FRAME: RefCell<Option<Frame>> = const { RefCell::new(None) };
}

/// Sweeps over the edges as often as the module's batch norms need, and returns the outputs of the last sweep.
#[track_caller]
pub(super) fn sweep_with_statistics<M: Module + 'static>(
    caller: Caller,
    edges: &Edges,
    module: &M,
    inputs: &MessageInputs,
    message: &MessageFn<M>,
) -> Vec<Output> {
    let (count, mut known) = (edges.graph().num_edges(), Known::new());
    loop {
        let next_norm = Arc::new(OnceLock::new());
        let sweep = |mean: Option<Tensor<2>>| {
            let sweep = Sweep::new(caller, edges, &(module.clone(), known.clone()), inputs.clone());
            // One edge has no variance, so its norms use their running statistics.
            let has_statistics = sweep.trains_batch_norm() && count > 1;
            let (message, next_norm) = (message.clone(), next_norm.clone());
            sweep.run(Arc::new(move |(module, known): &(M, Known), chunk: &EdgeChunk| {
                let frame = has_statistics.then(|| Frame { known: known.clone().into_iter(), found: None });
                let (parts, frame) = within(frame, || message(module, chunk));
                let (norm, input) = frame.and_then(|frame| frame.found).unzip();
                assert!(*next_norm.get_or_init(|| norm) == norm, "{}: {SAME_FOR_ALL_EDGES}", caller.operation);
                let Some(input) = input else { return parts };
                assert!(input.dims()[0] == chunk.num_edges(), "{}: {SAME_FOR_ALL_EDGES}", caller.operation);
                vec![Part::new(summand(input, mean.clone()), Use::Total)]
            }))
        };
        let outputs = sweep(None);
        let Some(&Some(norm)) = next_norm.get() else { return outputs };
        let average = |mut outputs: Vec<Output>| divided(outputs.remove(0).values, count as f64);
        let mean = average(outputs);
        // The gradient of the variance with respect to the mean is zero, so the mean goes in as a constant.
        let statistics = [mean.clone(), average(sweep(Some(mean.without_autodiff())))];
        move_statistics(module, norm.gamma, statistics.clone(), norm.momentum);
        known.push(statistics.map(|values| Param::initialized(ParamId::new(), values)));
    }
}

/// The values whose average is the mean of `input`, or its variance if the mean is given.
fn summand(input: Tensor<2>, mean: Option<Tensor<2>>) -> Tensor<2> {
    let wide = working_dtype(input.dtype());
    mean.into_iter().fold(input.cast(wide), |input, mean| {
        let offset = input - mean;
        offset.clone() * offset
    })
}

/// Runs `body` with `frame` as this thread's frame, and returns the frame as `body` left it.
fn within<R>(frame: Option<Frame>, body: impl FnOnce() -> R) -> (R, Option<Frame>) {
    struct Restore(Option<Frame>);
    impl Drop for Restore {
        fn drop(&mut self) {
            FRAME.set(self.0.take());
        }
    }
    let _restore = Restore(FRAME.replace(frame));
    (body(), FRAME.take())
}

/// Applies a batch norm that is in training mode, if the caller is a message function. Returns `None` elsewhere.
pub(crate) fn normalize_over_edges(norm: &BatchNorm, x: &Tensor<2>) -> Option<Tensor<2>> {
    let known = FRAME.with_borrow_mut(|frame| {
        let frame = frame.as_mut()?;
        let known = frame.known.next();
        if known.is_none() {
            frame
                .found
                .get_or_insert_with(|| (Norm { gamma: norm.gamma.id, momentum: norm.momentum }, x.clone()));
        }
        Some(known)
    })?;
    let Some([mean, variance]) = known.map(|known| known.map(|values| values.val())) else {
        return Some(x.clone());
    };
    let wide = mean.dtype();
    let [gamma, beta] = [&norm.gamma, &norm.beta].map(|values| values.val().cast(wide).unsqueeze::<2>());
    let factor = gamma * inverse_sqrt(variance + norm.epsilon);
    Some(((x.clone().cast(wide) - mean) * factor + beta).cast(x.dtype()))
}

/// Returns `compute(x)`, which must have `width` columns. If a norm has already handed over its input, the rest of the
/// message is not used, and zeros are returned instead.
pub(crate) fn unless_discarded(x: Tensor<2>, width: usize, compute: impl FnOnce(Tensor<2>) -> Tensor<2>) -> Tensor<2> {
    if FRAME.with_borrow(|frame| frame.as_ref().is_some_and(|frame| frame.found.is_some())) {
        return zeros([x.dims()[0], width], &x);
    }
    compute(x)
}
