//! The relational layers. Their stock forms transform every node by every relation.

use std::collections::HashMap;

use burn::{prelude::*, tensor::activation::leaky_relu};
use burn_gnn::prelude::*;

use super::{HEADS, Input, Step, Variant};
use crate::stock::{StockGraph, plus_bias};

/// `x * matrix`, with a row for each relation and node.
fn table(weights: &RelationWeights, x: Tensor<2>) -> Tensor<2> {
    let (mut matrices, [_, inputs, outputs]) = (weights.matrices.val(), weights.matrices.dims());
    if let Some(mix) = &weights.coefficients {
        matrices = mix.val().matmul(matrices.flatten(1, 2)).reshape([mix.dims()[0], inputs, outputs]);
    }
    x.unsqueeze().matmul(matrices).flatten(0, 1)
}

impl Input<'_> {
    fn typed(&self, types: &Index) -> Edges {
        let edges = self.graph().with_relations(types);
        edges.prepare();
        edges
    }

    /// The relation, source and target of each edge; none unless the stock variant runs.
    fn stock_edges<'a>(&'a self, types: &'a Index) -> impl Iterator<Item = [u32; 3]> + Clone {
        let count = if self.setup.variant == Variant::BurnStock { types.len() } else { 0 };
        let edges = types.as_slice().iter().zip(&self.edges).take(count);
        edges.map(|(&relation, &(source, target))| [relation, source, target])
    }

    /// The rows of the table at each edge's source, and at its target.
    fn cells(&self, types: &Index) -> [Tensor<1, Int>; 2] {
        [1, 2].map(|end| {
            let cells: Vec<u32> = self.stock_edges(types).map(|edge| edge[0] * self.nodes as u32 + edge[end]).collect();
            Tensor::from_data(cells.as_slice(), &self.setup.device)
        })
    }

    pub fn rgcn(&self, types: &Index, width: usize, decomposition: Decomposition) -> Step {
        let layer = RgcnConfig::new(width, width, types.bound())
            .with_decomposition(decomposition)
            .init(&self.setup.device);
        let (mut degrees, pairs) =
            (HashMap::<_, f32>::new(), self.stock_edges(types).map(|[relation, _, target]| (relation, target)));
        pairs.clone().for_each(|pair| *degrees.entry(pair).or_default() += 1.0);
        let shares: Vec<f32> = pairs.map(|pair| degrees[&pair].recip()).collect();
        let (shares, [sources, _]) = (Tensor::<1>::from_data(shares.as_slice(), &self.setup.device), self.cells(types));
        self.layer(
            (width, layer),
            || self.typed(types),
            StockGraph::new,
            move |layer, graph, x| {
                let messages =
                    table(&layer.weights, x.clone()).select(0, sources.clone()) * shares.clone().unsqueeze_dim(1);
                plus_bias(
                    graph.add_up(messages) + layer.root.as_ref().expect("the default has a root").forward(x),
                    &layer.bias,
                )
            },
        )
    }

    pub fn rgat(&self, types: &Index, width: usize) -> Step {
        let layer = RgatConfig::new(width, width / HEADS, types.bound())
            .with_heads(HEADS)
            .init(&self.setup.device);
        let [sources, targets] = self.cells(types);
        self.layer(
            (width, layer),
            || self.typed(types),
            StockGraph::new,
            move |layer, graph, x| {
                let table = table(&layer.weights, x);
                let [keys, queries] = [(&layer.key, &sources), (&layer.query, &targets)]
                    .map(|(map, cells)| table.clone().matmul(map.val()).select(0, cells.clone()));
                plus_bias(graph.attend(leaky_relu(keys + queries, 0.2), table.select(0, sources.clone())), &layer.bias)
            },
        )
    }
}
