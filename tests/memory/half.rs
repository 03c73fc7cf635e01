//! Half precision takes about half the memory.

use burn::{
    module::{ModuleMapper, Param},
    prelude::*,
    tensor::DType,
};
use burn_gnn::{
    memory::{Tracker, release},
    ops::{Attention, Gate, GatedMessage},
    prelude::*,
};
use burn_gnn_tests::{devices, tangle};

use crate::Counter;

const NODES: usize = 6000;
const WIDTH: usize = 128;

/// The peak of forward and backward, with the input, the output and their gradients.
fn peak(device: &Device, dtype: DType, forward: &impl Fn(Tensor<2>, &Graph) -> Tensor<2>) -> f64 {
    let graph = Graph::from_edges(
        NODES,
        tangle(NODES, NODES, NODES).into_iter().chain((0..600).map(|source| (source, 0))),
        device,
    )
    .unwrap();
    graph.prepare();
    release(device);
    let tracker = Tracker::start(device);
    let before = tracker.report().total().live_bytes;
    let x = Tensor::ones([NODES, WIDTH], (device, dtype)).require_grad();
    let y = forward(x.clone(), &graph);
    let cotangent = Tensor::ones(y.dims(), (device, y.dtype()));
    let grads = ops::backward_from(y.clone(), cotangent);
    assert_eq!((y.dtype(), x.grad(&grads).unwrap().dtype()), (dtype, dtype));
    (tracker.report().total().peak_bytes - before) as f64
}

fn assert_share(what: &str, most: f64, forward: impl Fn(Tensor<2>, &Graph) -> Tensor<2>) {
    for device in &devices() {
        // Threads and their buffers are set up on first use.
        peak(device, DType::F32, &forward);
        let single = peak(device, DType::F32, &forward);
        for dtype in [DType::F16, DType::BF16].into_iter().filter(|&dtype| device.supports_dtype(dtype)) {
            let share = peak(device, dtype, &forward) / single;
            println!("{what} in {dtype:?} on {device:?}: {share:.2}");
            assert!(share <= most, "{what} in {dtype:?} on {device:?} takes {share:.2} of f32");
        }
    }
}

fn by_head(x: Tensor<2>) -> Tensor<3> {
    x.reshape([NODES, 8, WIDTH / 8])
}

#[test]
fn operations() {
    let _alone = Counter::exclusive();
    for reduce in [Reduce::Mean, Reduce::Max] {
        assert_share("aggregate", 0.6, |x, graph| ops::aggregate(x, graph, reduce));
    }
    assert_share("gather, softmax and scatter", 0.7, |x, graph| {
        ops::scatter(ops::softmax(ops::gather(x, graph.sources()), graph.targets()), graph.targets(), Reduce::Sum)
    });
    assert_share("edge_dot", 0.6, |x, graph| ops::edge_dot(by_head(x.clone()), by_head(x), graph));
    assert_share("attend", 0.65, |x, graph| {
        ops::attend(by_head(x.clone()), graph, Attention::dot(by_head(x.clone()), by_head(x))).flatten(1, 2)
    });
    assert_share("aggregate_gated", 0.6, |x, graph| {
        ops::aggregate_gated(GatedMessage::new(Gate::SigmoidLinear, x), graph, Reduce::Sum)
    });
    assert_share("epilogue", 0.6, |x, _| ops::epilogue(x, None, Activation::Tanh, 0.5));
}

#[test]
fn layers() {
    struct Cast(DType);
    impl ModuleMapper for Cast {
        fn map_float<const D: usize>(&mut self, param: Param<Tensor<D>>) -> Param<Tensor<D>> {
            param.map(|tensor| tensor.cast(self.0))
        }
    }
    let _alone = Counter::exclusive();
    assert_share("Gcn", 0.7, |x, graph| {
        GcnConfig::new(WIDTH, WIDTH).init(&x.device()).map(&mut Cast(x.dtype())).forward(x, graph)
    });
    // Its sums run over many chunks, so each takes a matrix in f32 until it is whole.
    assert_share("Rgcn", 0.9, |x, graph| {
        let relations = Index::new(3, (0..graph.num_edges()).map(|edge| edge % 3), graph.device()).unwrap();
        RgcnConfig::new(WIDTH, WIDTH, 3)
            .init(&x.device())
            .map(&mut Cast(x.dtype()))
            .forward(x, graph.with_relations(&relations))
    });
}
