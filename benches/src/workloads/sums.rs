//! Plain sums over edges, and the layers and models made of them.

use burn::{
    nn::{DropoutConfig, Linear, loss::CrossEntropyLossConfig},
    optim::{AdamConfig, GradientsParams},
    prelude::*,
    tensor::{DType, Distribution, activation::relu},
};
use burn_gnn::prelude::*;

use super::{Case, Forward, Input, Setup, Step, Variant, outcome};
use crate::{
    generator::{EdgeList, checksum, draw, joined, small_graph},
    stock::{StockGraph, plus_bias},
};

impl Setup {
    pub(super) fn sgc_batches(&self) -> Case {
        let device = self.device.clone();
        let pool: Vec<_> = (0..1000 / self.shrink).map(small_graph).collect();
        let batch_size = pool.len() / 10;
        let checksum = checksum(joined(&pool[..batch_size]).1);
        let mut order: Vec<usize> = (0..pool.len()).collect();
        order.sort_by(|&a, &b| draw(5, a).total_cmp(&draw(5, b)));
        let mut batches = order.chunks(batch_size).map(<[_]>::to_vec).collect::<Vec<_>>().into_iter().cycle();

        let layer = self.ready(SgcConfig::new(1, 128).with_bias(false).init(&device));
        let weight = layer.linear.weight.val();
        let forward: Forward<Vec<usize>> = match self.variant {
            Variant::BurnGnn => {
                let build =
                    |(nodes, edges): (usize, EdgeList)| Graph::from_edges(nodes, edges, &device).expect("valid ids");
                let pool: Vec<Graph> = pool.into_iter().map(build).collect();
                pool.iter().for_each(|graph| graph.topology().prepare());
                Box::new(move |ids| {
                    let batch = Graph::batch(ids.iter().map(|&id| &pool[id])).expect("square graphs");
                    layer.forward(Tensor::ones([batch.num_sources(), 1], &device), batch)
                })
            }
            Variant::BurnStock => Box::new(move |ids| {
                let (nodes, edges) = joined(ids.iter().map(|&id| &pool[id]));
                layer
                    .linear
                    .forward(StockGraph::normalized(nodes, &edges, &device).sum(Tensor::ones([nodes, 1], &device)))
            }),
        };
        let step = move || {
            let total = forward(batches.next().expect("the batches cycle")).sum();
            outcome(total.clone().unsqueeze(), &weight, total.backward())
        };
        Case { step: Box::new(step), checksum }
    }
}

impl Input<'_> {
    pub fn weighted_sum(&self, width: usize) -> Step {
        let weights = Tensor::<1>::random([self.edges.len()], Distribution::Default, &self.setup.device);
        let prepared = || {
            let edges = self.graph().weighted(weights.clone());
            edges.prepare();
            edges
        };
        self.node_step(
            width,
            self.either(
                (prepared, |edges: &Edges, x| ops::aggregate(x, edges, Reduce::Sum)),
                (|| self.stock(StockGraph::new).weighted(weights.clone()), StockGraph::sum),
            ),
        )
    }

    /// An unweighted sum in bf16.
    pub fn half_sum(&self, width: usize) -> Step {
        let graph = self.graph();
        let [x, cotangent] = [(); 2].map(|()| self.features(width).cast(DType::BF16).detach());
        let x = x.require_grad();
        Box::new(move || {
            let y = ops::aggregate(x.clone(), &graph, Reduce::Sum);
            outcome(y.clone(), &x, ops::backward_from(y, cotangent.clone()))
        })
    }

    pub fn max(&self, width: usize) -> Step {
        self.node_step(
            width,
            self.either(
                (|| self.graph(), |graph: &Graph, x| ops::aggregate(x, graph, Reduce::Max)),
                (|| self.stock(StockGraph::new), StockGraph::max),
            ),
        )
    }

    pub fn dot(&self, width: usize) -> Step {
        let y = self.features(width).require_grad();
        let stock_y = y.clone();
        self.step(
            width,
            [self.edges.len(), 1],
            self.either(
                (|| self.graph(), move |graph: &Graph, x| ops::edge_dot(x, y.clone(), graph).unsqueeze_dim(1)),
                (|| self.stock(StockGraph::new), move |graph: &StockGraph, x| graph.dot(x, stock_y.clone())),
            ),
        )
    }

    pub fn gcn(&self, width: usize) -> Step {
        let layer = GcnConfig::new(width, width).init(&self.setup.device);
        self.layer(
            (width, layer),
            || self.graph().into(),
            StockGraph::normalized,
            |layer, graph, x| stock_gcn(&layer.linear, graph, x),
        )
    }

    pub fn sage(&self, width: usize) -> Step {
        let layer = SageConfig::new(width, width).init(&self.setup.device);
        self.layer(
            (width, layer),
            || self.graph().into(),
            StockGraph::averaging,
            |layer, graph, x| {
                let root = layer.root.as_ref().expect("the default has a root");
                layer.neighbors.forward(graph.sum(x.clone())) + root.forward(x)
            },
        )
    }

    pub fn gcn_model(&self, widths: &[usize]) -> Step {
        let (device, last) = (&self.setup.device, widths.len() - 2);
        // The variants draw different masks, so they are compared without.
        let probability = if self.setup.shrink == 1 { 0.5 } else { 0.0 };
        let layer = |(depth, &[d_input, d_output]): (usize, &[usize; 2])| match GcnConfig::new(d_input, d_output) {
            config if depth == last => config.init(device),
            config => config.with_activation(Activation::Relu).with_dropout(probability).init(device),
        };
        let mut layers = self.setup.ready(widths.array_windows().enumerate().map(layer).collect::<Vec<Gcn>>());
        let (x, classes) = (self.features(widths[0]), widths[last + 1]);
        let labels = Tensor::<1, Int>::random([self.nodes], Distribution::Uniform(0.0, classes as f64), device);
        let dropout = DropoutConfig::new(probability).init();
        let forward: Forward<(Vec<Gcn>, Tensor<2>)> = self.either(
            (
                || self.graph(),
                |graph: &Graph, (layers, x): (Vec<Gcn>, _)| layers.iter().fold(x, |x, layer| layer.forward(x, graph)),
            ),
            (
                || self.stock(StockGraph::normalized),
                move |graph: &StockGraph, (layers, x): (Vec<Gcn>, _)| {
                    let hidden = |x, layer: &Gcn| dropout.forward(relu(stock_gcn(&layer.linear, graph, x)));
                    stock_gcn(&layers[last].linear, graph, layers[..last].iter().fold(x, hidden))
                },
            ),
        );
        let (index, stock_loss) =
            (Index::from_tensor(classes, labels.clone()), CrossEntropyLossConfig::new().init(device));
        let criterion: Box<dyn Fn(Tensor<2>) -> Tensor<1>> = match (self.setup.variant, index.expect("valid classes")) {
            (Variant::BurnGnn, index) => Box::new(move |logits| ops::cross_entropy(logits, &index).mean()),
            (Variant::BurnStock, _) => Box::new(move |logits| stock_loss.forward(logits, labels.clone())),
        };
        let mut adam = match self.setup.variant {
            Variant::BurnGnn => FusedAdamConfig::new().init(),
            Variant::BurnStock => AdamConfig::new().with_epsilon(1e-8).init(),
        };
        Box::new(move || {
            let loss = criterion(forward((layers.clone(), x.clone())));
            let grads = loss.backward();
            let first = layers[0].linear.weight.grad(&grads).expect("the weight has a gradient");
            layers = adam.step(0.01, layers.clone(), GradientsParams::from_grads(grads, &layers));
            [loss.without_autodiff().unsqueeze(), first]
        })
    }
}

fn stock_gcn(linear: &Linear, graph: &StockGraph, x: Tensor<2>) -> Tensor<2> {
    plus_bias(graph.sum(x.matmul(linear.weight.val())), &linear.bias)
}
