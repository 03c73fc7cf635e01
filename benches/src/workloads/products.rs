//! The workloads that are dense products in disguise.

use burn::{prelude::*, tensor::Distribution};
use burn_gnn::prelude::*;

use super::{Case, Input, Setup, Step, Variant, outcome};
use crate::stock::StockGraph;

impl Input<'_> {
    pub fn temporal(&self, steps: usize, width: usize) -> Step {
        let (dims, device) = ([steps, self.edges.len()], &self.setup.device);
        let random = |distribution| Tensor::<2>::random(dims, distribution, device);
        let weights = (random(Distribution::Default) * random(Distribution::Bernoulli(0.4))).require_grad();
        let stock_weights = weights.clone();
        self.step(
            width,
            [self.nodes, steps * width],
            self.either(
                (
                    || self.graph(),
                    move |graph: &Graph, x: Tensor<2>| {
                        let edges = graph.weighted(weights.clone().transpose());
                        ops::aggregate(x.unsqueeze_dim::<3>(1), edges, Reduce::Sum).flatten(1, 2)
                    },
                ),
                (
                    || self.stock(StockGraph::new),
                    move |graph: &StockGraph, x| {
                        let weights = stock_weights.clone().transpose().unsqueeze_dim::<3>(2);
                        graph.add_up((weights * graph.at_sources(x).unsqueeze_dim(1)).flatten(1, 2))
                    },
                ),
            ),
        )
    }
}

impl Setup {
    pub(super) fn trilinear(&self) -> Case {
        let (batch, n, m, width) = (60usize.div_ceil(self.shrink), 200, 100, 200);
        let module = self.ready(TrilinearConfig::new(width).with_bias(false).init(&self.device));
        let (h, u) = (self.normal([batch * n, width]).require_grad(), self.normal([batch, m, width]).require_grad());
        let (cotangent, variant) = (self.normal([batch * n, m]), self.variant);
        let step = move || {
            let y: Tensor<2> = match variant {
                Variant::BurnGnn => module.forward(h.clone().reshape([batch, n, width]), u.clone()).flatten(0, 1),
                Variant::BurnStock => {
                    let [h, u] = [h.clone().reshape([batch, n, 1, width]), u.clone().unsqueeze_dim(1)]
                        .map(|x| x.expand([batch, n, m, width]));
                    let joined = Tensor::cat(vec![h.clone(), u.clone(), h * u], 3).flatten::<2>(0, 2);
                    joined.matmul(module.weight.val().unsqueeze_dim(1)).reshape([batch * n, m])
                }
            };
            outcome(y.clone(), &h, ops::backward_from(y, cotangent.clone()))
        };
        Case { step: Box::new(step), checksum: "-".into() }
    }
}
