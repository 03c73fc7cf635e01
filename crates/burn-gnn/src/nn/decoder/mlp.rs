use burn::prelude::*;

use super::{Decoder, expect_relations};
use crate::{
    graph::{Graph, Index},
    memory,
    message::MessageInputs,
    nn::{FeedForward, Mlp, MlpConfig},
};

/// The settings of an [`MlpDecoder`].
#[derive(Config, Debug)]
#[non_exhaustive]
pub struct MlpDecoderConfig {
    /// The number of features of the node embeddings.
    pub d_input: usize,
    /// The number of features of the hidden layer.
    pub d_hidden: usize,
    /// The number of outputs for each pair.
    #[config(default = 1)]
    pub d_output: usize,
    /// The number of relations, if the score depends on the relation.
    pub relations: Option<usize>,
    /// The dropout probability of the hidden layer during training.
    #[config(default = 0.0)]
    pub dropout: f64,
}

impl MlpDecoderConfig {
    /// Creates the decoder.
    pub fn init(&self, device: &Device) -> MlpDecoder {
        let widths = vec![3 * self.d_input + self.relations.unwrap_or(0), self.d_hidden, self.d_output];
        MlpDecoder {
            network: MlpConfig::new(widths).with_dropout(self.dropout).init(device),
            relations: self.relations,
        }
    }
}

/// A decoder that applies an MLP to the concatenation `[source, target, source * target]`, followed by the one-hot
/// encoded relation if `relations` is set. It runs on one chunk of pairs at a time.
#[derive(Module, Debug)]
pub struct MlpDecoder {
    /// The MLP that scores a pair.
    pub network: Mlp,
    relations: Option<usize>,
}

impl Decoder for MlpDecoder {
    fn forward(&self, x: Tensor<2>, pairs: &Graph, relations: &Index) -> Tensor<2> {
        let _phase = memory::layer("MlpDecoder", self);
        let (mut inputs, known) = (MessageInputs::new().with_nodes(x), self.relations);
        if let Some(known) = known {
            expect_relations("MlpDecoder", known, relations, pairs.num_edges());
            inputs = inputs.with_edge_codes(relations.kept_tensor().unsqueeze_dim(1));
        }
        pairs.map_edges(&self.network, inputs, move |network, chunk| {
            let (source, target) = (chunk.source(), chunk.target());
            let one_hot = known.map(|known| {
                let codes = chunk.edge_codes(0);
                let all = Tensor::arange(0..known as i64, (&codes.device(), codes.dtype())).unsqueeze::<2>();
                codes.equal(all).float().cast(source.dtype())
            });
            network.forward(Tensor::cat(
                [source.clone(), target.clone(), source * target].into_iter().chain(one_hot).collect(),
                1,
            ))
        })
    }
}
