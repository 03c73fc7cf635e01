use std::any::Any;

use burn::prelude::*;

use super::{repetition::Repetition, replica::Replica};
use crate::ops::{Op, zeros};

/// Gradient checkpointing: runs part of a model, saves only its inputs, and runs it again in the backward pass.
///
/// This saves the memory of the intermediate tensors of `block`, at the cost of a second forward pass. The [module's
/// page](super) lists the rules that the closure must follow.
///
/// ```
/// # use burn::prelude::*;
/// # use burn_gnn::{message::recompute, prelude::*};
/// # let device = Device::flex().autodiff();
/// # let graph = Graph::complete(4, false, &device)?;
/// let layers = vec![SageConfig::new(8, 8).with_dropout(0.1).init(&device); 3];
/// let y = layers.iter().fold(Tensor::ones([4, 8], &device), |x, layer| {
///     let graph = graph.clone();
///     recompute(layer, [x], move |layer, [x]| layer.forward(x, &graph))
/// });
/// y.sum().backward();
/// # Ok::<(), GraphError>(())
/// ```
#[track_caller]
pub fn recompute<M: Module + 'static, const N: usize>(
    module: &M,
    inputs: [Tensor<2>; N],
    block: impl Fn(&M, [Tensor<2>; N]) -> Tensor<2> + Send + 'static,
) -> Tensor<2> {
    let mut op = Op::default();
    let inputs = inputs.map(|input| op.input(input));
    let replica = Replica::of_all_rows("recompute", &mut op, module);
    let (outputs, seeds) =
        replica.forward(|module| vec![block(module, inputs.clone().map(|(value, _)| replica.constant(value)))]);
    let repetition = replica.is_training().then(|| Repetition::note(block.type_id(), &outputs));
    replica.update_statistics(module);
    let mut outputs = op.finish_all(outputs, move |cotangents, grads| {
        let tracker = replica.tracker();
        let leaves = inputs
            .clone()
            .map(|(value, slot)| if slot.is_tracked() { tracker.track(value) } else { replica.constant(value) });
        let trace = replica.retrace(seeds, |module| vec![block(module, leaves.clone())]);
        repetition
            .into_iter()
            .for_each(|repetition| repetition.check("recompute", &trace.outputs));
        let (mut inner, parameters) = trace.backward(cotangents).unzip();
        for ((value, slot), leaf) in inputs.into_iter().zip(leaves) {
            let found = inner.as_mut().and_then(|inner| leaf.grad_remove(inner));
            grads.set(slot, || found.unwrap_or_else(|| zeros(value.dims(), &value)));
        }
        replica.finish(parameters.unwrap_or_default(), grads);
    });
    outputs.remove(0)
}
