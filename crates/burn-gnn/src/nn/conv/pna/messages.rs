//! The messages of a PNA layer, and their aggregation.

use std::cell::LazyCell;

use burn::{nn::Linear, prelude::*};
use burn_gnn_kernels::working_dtype;

use crate::{
    graph::{Edges, End},
    message::{EdgeChunk, Message, MessageInputs},
    nn::{
        Aggregator, FeedForward, Mlp,
        base::aggregator::deviation,
        kit::{LinearExt, Term},
    },
    ops::{Reduce, aggregate, concat_columns, plus, times},
};

type MessageNetworks = (Option<Linear>, Vec<Mlp>);

/// The parts of a layer that compute and aggregate its messages.
pub(super) struct Messages<'a> {
    /// The linear layer applied to the edge features.
    pub edges: &'a Option<Linear>,
    /// The message network of each tower.
    pub towers: &'a [Mlp],
    pub aggregators: &'a [Aggregator],
    /// The number of input features of one tower.
    pub width: usize,
}

impl Messages<'_> {
    /// The result of each aggregator, with the towers' features concatenated.
    pub fn statistics(&self, sources: Tensor<2>, targets: Tensor<2>, edges: &Edges) -> Vec<Tensor<2>> {
        let has_edge_values = self.edges.is_some() || edges.weights().is_some();
        match self.towers.iter().map(Mlp::as_linear).collect::<Option<Vec<_>>>() {
            Some(towers) if !has_edge_values => self.of_linear_messages(&towers, sources, targets, edges),
            _ => self.of_any_messages((sources, targets).into(), edges),
        }
    }

    /// A linear message is `of_target[i] + of_source[j]`. The first term is the same on all edges into a node, so only
    /// the second is aggregated.
    fn of_linear_messages(
        &self,
        towers: &[&Linear],
        sources: Tensor<2>,
        targets: Tensor<2>,
        edges: &Edges,
    ) -> Vec<Tensor<2>> {
        let transform = |x: Tensor<2>, end: End| {
            let of_tower = |(tower, linear): (usize, &&Linear)| {
                let (start, bias) = if end == End::Target { (0, linear.bias_value()) } else { (self.width, None) };
                let x = Term::new("Pna", "x", share(x.clone(), tower, self.width));
                x.affine(linear.weight.val().narrow(0, start, self.width), bias).eval()
            };
            concat_columns(towers.iter().enumerate().map(of_tower).collect())
        };
        let (of_source, of_target) = (transform(sources, End::Source), transform(targets, End::Target));
        let (graph, dtype) = (edges.graph(), of_source.dtype());
        let wide = working_dtype(dtype);
        // A node without incoming edges gets zero from every aggregator.
        let once = LazyCell::new(|| {
            times(of_target.clone(), graph.of_degrees(("has edges", 0), wide, |degree| degree.min(1.0)))
        });
        let mean = LazyCell::new(|| aggregate(of_source.clone(), graph, Reduce::Mean));
        let variance = LazyCell::new(|| {
            // The gradient of the variance with respect to the mean is zero, so the mean goes in as a constant.
            let inputs = (of_source.clone(), Tensor::clone(&mean).without_autodiff());
            graph.propagate(&None::<Mlp>, inputs, Reduce::Mean, move |_, e| {
                let offset = (e.source() - e.target()).cast(wide);
                offset.clone() * offset
            })
        });
        let result = |aggregator: &Aggregator| match aggregator {
            Aggregator::Sum => {
                // A hub's degree, or either term alone, may overflow half precision.
                let degrees = graph.of_degrees(("degrees", 0), wide, |degree| degree);
                let on_each_edge = times(of_target.clone().cast(wide), degrees);
                plus(aggregate(of_source.clone().cast(wide), graph, Reduce::Sum), on_each_edge).cast(dtype)
            }
            Aggregator::Mean => plus(Tensor::clone(&mean), Tensor::clone(&once)),
            Aggregator::Min | Aggregator::Max => {
                plus(aggregate(of_source.clone(), graph, aggregator.reduce()), Tensor::clone(&once))
            }
            Aggregator::Variance => Tensor::clone(&variance).cast(dtype),
            Aggregator::Deviation => deviation(Tensor::clone(&variance)).cast(dtype),
        };
        self.aggregators.iter().map(result).collect()
    }

    /// Runs the message networks on chunks of edges.
    fn of_any_messages(&self, inputs: MessageInputs, edges: &Edges) -> Vec<Tensor<2>> {
        let (networks, width) = ((self.edges.clone(), self.towers.to_vec()), self.width);
        // The variance is that of the weighted messages, so they are weighted here.
        let is_weighted = edges.weights().is_some();
        let inputs = match edges.weights() {
            Some(weights) => inputs.with_edges(weights),
            None => inputs,
        };
        let edges = edges.without_weights();
        let message = move |(map, towers): &MessageNetworks, e: &EdgeChunk| {
            let features = map.as_ref().map(|map| FeedForward::forward(map, e.features()));
            let of_tower = |(tower, network): (usize, &Mlp)| {
                let ends = [e.target(), e.source()].map(|x| share(x, tower, width));
                network.forward(concat_columns(ends.into_iter().chain(features.clone()).collect()))
            };
            let messages = concat_columns(towers.iter().enumerate().map(of_tower).collect());
            if is_weighted { times(messages, e.edge_at(0)) } else { messages }
        };
        let is_needed = |reduce: &Reduce| self.aggregators.iter().any(|own| own.reduce() == *reduce);
        let needed: Vec<_> = [Reduce::Sum, Reduce::Mean, Reduce::Min, Reduce::Max]
            .into_iter()
            .filter(is_needed)
            .collect();
        let reductions = needed.clone();
        let all = edges.propagate_many(&networks, inputs.clone(), move |networks, e| {
            let messages = message(networks, e);
            Vec::from_iter(reductions.iter().map(|&reduce| Message::reduced(messages.clone(), reduce)))
        });
        let first_pass = |reduce| all[needed.iter().position(|&own| own == reduce).expect("it is needed")].clone();
        let dtype = all[0].dtype();
        let variance = LazyCell::new(|| {
            let wide = working_dtype(dtype);
            // The gradient of the variance with respect to the mean is zero, so the mean goes in as a constant.
            let inputs = inputs.with_targets(first_pass(Reduce::Mean).without_autodiff());
            edges.propagate(&networks, inputs, Reduce::Mean, move |networks, e| {
                let offset = (message(networks, e) - e.target_at(1)).cast(wide);
                offset.clone() * offset
            })
        });
        let result = |aggregator: &Aggregator| match aggregator {
            Aggregator::Variance => Tensor::clone(&variance).cast(dtype),
            Aggregator::Deviation => deviation(Tensor::clone(&variance)).cast(dtype),
            other => first_pass(other.reduce()),
        };
        self.aggregators.iter().map(result).collect()
    }
}

/// One of the equal parts of the columns, or all of them if there is only one.
pub(super) fn share(x: Tensor<2>, part: usize, width: usize) -> Tensor<2> {
    if x.dims()[1] == width { x } else { x.narrow(1, part * width, width) }
}
