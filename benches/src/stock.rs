//! Graph operations from Burn's built-in ones, as a user without burn-gnn would write them.

use burn::{module::Param, prelude::*, tensor::IndexingUpdateOp};

#[derive(Clone)]
pub struct StockGraph {
    nodes: usize,
    sources: Tensor<1, Int>,
    targets: Tensor<1, Int>,
    /// `[edges, 1]`.
    weights: Option<Tensor<2>>,
}

impl StockGraph {
    pub fn new(nodes: usize, edges: &[(u32, u32)], device: &Device) -> Self {
        let (sources, targets): (Vec<u32>, Vec<u32>) = edges.iter().copied().unzip();
        let [sources, targets] = [sources, targets].map(|ids| Tensor::from_data(ids.as_slice(), device));
        Self { nodes, sources, targets, weights: None }
    }

    pub fn weighted(self, weights: Tensor<1>) -> Self {
        Self { weights: Some(weights.unsqueeze_dim(1)), ..self }
    }

    /// With the weights that make [`sum`](Self::sum) a mean.
    pub fn averaging(nodes: usize, edges: &[(u32, u32)], device: &Device) -> Self {
        Self::by_degree(nodes, edges, device, |_, target| target.recip())
    }

    /// With exactly one self-loop per node.
    pub fn looped(nodes: usize, edges: &[(u32, u32)], device: &Device) -> Self {
        Self::new(nodes, &with_loops(nodes, edges), device)
    }

    /// The same, with the weights of a graph convolution.
    pub fn normalized(nodes: usize, edges: &[(u32, u32)], device: &Device) -> Self {
        Self::by_degree(nodes, &with_loops(nodes, edges), device, |source, target| (source * target).sqrt().recip())
    }

    fn by_degree(nodes: usize, edges: &[(u32, u32)], device: &Device, weight: fn(f32, f32) -> f32) -> Self {
        let mut degrees = vec![0.0; nodes];
        for &(_, target) in edges {
            degrees[target as usize] += 1.0;
        }
        let weights: Vec<f32> = edges.iter().map(|&(s, t)| weight(degrees[s as usize], degrees[t as usize])).collect();
        Self::new(nodes, edges, device).weighted(Tensor::from_data(weights.as_slice(), device))
    }

    pub fn at_sources(&self, x: Tensor<2>) -> Tensor<2> {
        x.select(0, self.sources.clone())
    }

    pub fn at_targets(&self, x: Tensor<2>) -> Tensor<2> {
        x.select(0, self.targets.clone())
    }

    /// The sum of the messages into each node.
    pub fn add_up(&self, messages: Tensor<2>) -> Tensor<2> {
        let zeros = Tensor::zeros([self.nodes, messages.dims()[1]], &messages.device());
        zeros.select_assign(0, self.targets.clone(), messages, IndexingUpdateOp::Add)
    }

    /// For each edge, the greatest of the values into its target, without a gradient.
    fn greatest(&self, values: Tensor<2>) -> Tensor<2> {
        let least = Tensor::full([self.nodes, values.dims()[1]], f32::MIN, &values.device());
        self.at_targets(least.select_assign(0, self.targets.clone(), values.detach(), IndexingUpdateOp::Max))
    }

    pub fn sum(&self, x: Tensor<2>) -> Tensor<2> {
        self.add_up(self.weights.clone().into_iter().fold(self.at_sources(x), Tensor::mul))
    }

    /// The sum of the messages under the softmax of each head's scores.
    pub fn attend(&self, scores: Tensor<2>, messages: Tensor<2>) -> Tensor<2> {
        let ([edges, heads], width) = (scores.dims(), messages.dims()[1]);
        let powers = (scores.clone() - self.greatest(scores)).exp();
        let weights = powers.clone() / self.at_targets(self.add_up(powers));
        self.add_up((messages.reshape([edges, heads, width / heads]) * weights.unsqueeze_dim(2)).flatten(1, 2))
    }

    /// Burn leaves the gradient of a maximum over repeated indices undefined, so the winners are
    /// found without autodiff and then averaged.
    pub fn max(&self, x: Tensor<2>) -> Tensor<2> {
        let messages = self.at_sources(x);
        let won = messages.clone().equal(self.greatest(messages.clone())).float();
        self.add_up(messages * won.clone()) / self.add_up(won).clamp_min(1.0)
    }

    pub fn dot(&self, x: Tensor<2>, y: Tensor<2>) -> Tensor<2> {
        (self.at_sources(x) * self.at_targets(y)).sum_dim(1)
    }
}

pub fn plus_bias(x: Tensor<2>, bias: &Option<Param<Tensor<1>>>) -> Tensor<2> {
    x + bias.as_ref().expect("the default has a bias").val().unsqueeze()
}

fn with_loops(nodes: usize, edges: &[(u32, u32)]) -> Vec<(u32, u32)> {
    let others = edges.iter().copied().filter(|(source, target)| source != target);
    others.chain((0..nodes as u32).map(|node| (node, node))).collect()
}
