use burn::{
    module::{ModuleDisplay, Param},
    prelude::*,
};
use rand::seq::SliceRandom;

use super::SelfSupervised;
use crate::{
    batch::{Batch, GraphModel},
    graph::{Edges, Index},
    nn::{GraphLayer, kit::Init},
    ops::{Activation, activate, gather, matmul, seeds::Streams},
    shape::expect_size,
};

/// The model of Veličković et al., [Deep Graph Infomax](https://arxiv.org/abs/1809.10341). It learns to tell the nodes'
/// embeddings from those that they get when their features are shuffled.
///
/// ```text
/// z = encoder(x),  z' = encoder(shuffled x),  s = sigmoid(mean over the nodes of z)
/// loss[i] = -ln sigmoid(z[i] weight s) - ln(1 - sigmoid(z'[i] weight s))
/// ```
///
/// `Device::seed` determines the shuffle. On a sampled mini-batch, both the shuffle and the mean are over its nodes.
#[derive(Module, Debug)]
#[non_exhaustive]
pub struct DeepGraphInfomax<E> {
    /// The encoder, which returns one embedding per node.
    pub encoder: E,
    /// The discriminator's matrix, `[width, width]`.
    pub weight: Param<Tensor<2>>,
}

impl<E: GraphLayer + ModuleDisplay> DeepGraphInfomax<E> {
    /// Creates the model, for an encoder that returns `width` features.
    pub fn new(encoder: E, width: usize, device: &Device) -> Self {
        Self { encoder, weight: Init::on(device).parameter([width, width]) }
    }

    /// The loss of each node, `[nodes, 1]`, for a corruption of the features that you choose.
    #[track_caller]
    pub fn losses(&self, x: Tensor<2>, corrupted: Tensor<2>, edges: impl Into<Edges>) -> Tensor<2> {
        let edges = edges.into();
        let [real, fake] = [x, corrupted].map(|x| self.encoder.forward(x, &edges));
        let width = self.weight.dims()[0];
        expect_size("DeepGraphInfomax", "the encoder's output", &real.dims(), 1, width, "the `width` of the model");
        let summary = activate(real.clone().mean_dim(0), Activation::Sigmoid);
        let direction = matmul(self.weight.val(), summary.reshape([width, 1]));
        activate(-matmul(real, direction.clone()), Activation::Softplus)
            + activate(matmul(fake, direction), Activation::Softplus)
    }
}

impl<E: GraphLayer + ModuleDisplay> GraphModel for DeepGraphInfomax<E> {
    type Output = Tensor<2>;

    fn forward_batch(&self, batch: &Batch) -> Tensor<2> {
        let (x, edges) = (batch.inputs(), batch.edges());
        let mut order = Vec::from_iter(0..x.dims()[0]);
        order.shuffle(&mut Streams::draw(edges.graph().device()).generator(0));
        let order = Index::new(order.len(), order, batch.device()).expect("it is a permutation");
        self.losses(x.clone(), gather(x, &order), edges)
    }
}

impl<E: GraphLayer + ModuleDisplay> SelfSupervised for DeepGraphInfomax<E> {
    fn embed(&self, batch: &Batch) -> Tensor<2> {
        self.encoder.forward(batch.inputs(), batch.edges())
    }
}
