//! Message passing on one device, inside a model on another.

use burn::{
    module::{ModuleVisitor, Param},
    nn::{Linear, LinearConfig},
    optim::{AdamConfig, GradientsParams},
    prelude::*,
};
use burn_gnn::{data::generate_communities, prelude::*};
use burn_gnn_tests::{gpu, values};

use super::{
    EDGES,
    edge_values::{layers_of_edge_values, with_values},
    random,
};

/// Each parameter's gradient, which must be on the parameter's device.
struct Gradients(GradientsParams, Vec<f64>);

impl ModuleVisitor for Gradients {
    fn visit_float<const D: usize>(&mut self, param: &Param<Tensor<D>>) {
        if let Some(grad) = self.0.remove::<D>(param.id) {
            assert_eq!(grad.device(), param.device());
            self.1.extend(values(grad));
        }
    }
}

#[test]
fn outputs_and_gradients_equal_those_on_one_device() {
    let (cpu, Some(gpu)) = (Device::flex().autodiff(), gpu().map(Device::autodiff)) else {
        return;
    };
    let inputs = [[5, 3], [9, 1], [9, 2]].map(|dims| random(dims, &cpu));
    let gcn = (GcnConfig::new(3, 4).init(&cpu).into(), None, false);
    for (layer, d_edge, is_typed) in layers_of_edge_values(&cpu).into_iter().step_by(2).chain([gcn]) {
        let layer: AnyLayer = layer.valid().train();
        let run = |of_model: &Device, of_graph: &Device| {
            let [x, w, e] = [(0, of_model), (1, of_graph), (2, of_graph)]
                .map(|(at, device)| inputs[at].clone().to_device(device).detach().require_grad());
            let (layer, graph) =
                (Offload::new(layer.clone().fork(of_model)), Graph::from_edges(5, EDGES, of_graph).unwrap());
            let y = layer.forward(x.clone(), with_values(&graph, [w.clone(), e], d_edge, is_typed));
            assert_eq!(&y.device(), of_model);
            let grads = y.clone().square().sum().backward();
            let known = [values(y), values(x.grad(&grads).unwrap()), values(w.grad(&grads).unwrap())].concat();
            let mut all = Gradients(GradientsParams::from_grads(grads, &layer), known);
            layer.visit(&mut all);
            all.1
        };
        let alone = run(&cpu, &cpu);
        assert!(alone.len() > 20 + 15 + 9);
        for split in [run(&gpu, &cpu), run(&cpu, &gpu)] {
            assert!(
                split.len() == alone.len()
                    && split.iter().zip(&alone).all(|(a, b)| (a - b).abs() < 1e-4 * b.abs().max(1.0)),
                "{split:?}, not {alone:?}"
            );
        }
    }
}

#[test]
fn a_task_on_a_gpu_trains_with_its_graph_on_the_cpu() {
    #[derive(Module, Debug)]
    struct Model {
        input: Linear,
        layer: Offload<Gin<Mlp>>,
    }
    impl GraphLayer for Model {
        fn forward(&self, x: Tensor<2>, edges: impl Into<Edges>) -> Tensor<2> {
            let edges = edges.into();
            assert_eq!((edges.graph().device(), x.device()), (&Device::flex(), gpu().unwrap()));
            self.layer.forward(self.input.forward(x), edges)
        }
    }
    let Some(gpu) = gpu().map(Device::autodiff) else {
        return;
    };
    let network = MlpConfig::new(vec![16, 16, 5]).with_norm(Some(Norm::Batch)).init(&gpu);
    let model = Model {
        input: LinearConfig::new(200, 16).init(&gpu),
        layer: Offload::new(GinConfig::new().init(network, &gpu)),
    };
    let task = NodeTask::new(generate_communities(200, 0).unwrap(), &gpu)
        .with_epochs(40)
        .with_validation_interval(20)
        .with_progress(false);
    let task = task.with_transform(|batch| batch.with_graph_device(&Device::flex()));
    let model = task.fit(model, AdamConfig::new().init(), 0.01).unwrap();
    assert!(task.evaluate(&model, Split::Train).unwrap().get(Metric::Accuracy).unwrap() > 0.8);
}
