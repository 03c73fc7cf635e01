use burn::{
    nn::{Linear, LinearConfig},
    prelude::*,
};

use super::{Batch, Rows};
use crate::{
    data::{Field, Fields, GraphData, NodeSet, Role},
    graph::ByType,
    nn::{CodeEncoder, CodeEncoderConfig, EmbeddingTable, EmbeddingTableConfig, FeedForward, Named},
    ops::plus,
};

/// The settings of an [`InputEncoder`].
#[derive(Config, Debug)]
#[non_exhaustive]
pub struct InputEncoderConfig {
    /// The width of the features, or 0.
    pub d_features: usize,
    /// The size of each vocabulary of codes.
    pub code_sizes: Vec<usize>,
    /// The width of the output.
    pub d_output: usize,
    /// The number of nodes, if each gets an embedding of its own.
    pub ids: Option<usize>,
}

impl InputEncoderConfig {
    /// For the features and the codes of some nodes or edges.
    pub fn for_fields(fields: &Fields, d_output: usize) -> Self {
        let sizes = fields.get(Role::Codes).map_or(&[][..], Field::code_sizes);
        Self::new(fields.get(Role::Features).map_or(0, Field::width), sizes.into(), d_output)
    }

    /// For whatever these nodes have. If they have no inputs, each gets an embedding.
    pub fn for_nodes(nodes: &NodeSet, d_output: usize) -> Self {
        let ids = (nodes.fields().input_width() == 0).then(|| nodes.trained_count().unwrap_or(nodes.count()));
        Self::for_fields(nodes.fields(), d_output).with_ids(ids)
    }

    /// Makes an encoder [for each type of node](Self::for_nodes), whose `forward` takes a whole batch.
    pub fn init_by_type(graph: &GraphData, d_output: usize, device: &Device) -> Named<InputEncoder> {
        let encoder = |set: &NodeSet| (set.name().into(), Self::for_nodes(set, d_output).init(device));
        Named::new("InputEncoder", graph.node_sets().iter().map(encoder))
    }

    /// Makes the encoder.
    ///
    /// # Panics
    ///
    /// If there are no features, codes or ids.
    #[track_caller]
    pub fn init(&self, device: &Device) -> InputEncoder {
        let (width, has_codes) = (self.d_output, !self.code_sizes.is_empty());
        assert!(
            self.d_features > 0 || has_codes || self.ids.is_some(),
            "InputEncoder: there are no features, codes or ids to encode; make some with `with_inputs`"
        );
        InputEncoder {
            features: (self.d_features > 0).then(|| LinearConfig::new(self.d_features, width).init(device)),
            codes: has_codes.then(|| CodeEncoderConfig::new(self.code_sizes.clone(), width).init(device)),
            ids: (self.ids).map(|rows| EmbeddingTableConfig::new(rows, width).init(device)),
        }
    }
}

/// A model's first layer, for the columns of a table.
///
/// ```text
/// y[i] = linear(features[i]) + sum of the embeddings of codes[i] + embedding of id[i]
/// ```
///
/// No one-hot rows are built. A category or an id that training did not see adds nothing.
///
/// # Example
///
/// ```
/// # use burn::prelude::*;
/// # use burn_gnn::{data::{NodeSampler, Sampler, generate_communities}, prelude::*};
/// # let (dataset, device) = (generate_communities(100, 0)?, Device::flex());
/// # let batch = Batch::new(NodeSampler::new(&dataset, Split::Train).sample(&[0], 0)?, &device);
/// let encoder = InputEncoderConfig::for_nodes(dataset.nodes(), 16).init(&device);
/// assert_eq!(encoder.forward(batch.nodes()).dims(), [100, 16]);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Module, Debug)]
pub struct InputEncoder {
    /// The map of the features.
    pub features: Option<Linear>,
    /// The embeddings of the codes.
    pub codes: Option<CodeEncoder>,
    /// The embeddings of the nodes.
    pub ids: Option<EmbeddingTable>,
}

impl InputEncoder {
    /// # Shapes
    ///
    /// - output: `[rows, d_output]`
    #[track_caller]
    pub fn forward(&self, rows: &Rows) -> Tensor<2> {
        let parts = [
            (self.features.as_ref()).map(|map| FeedForward::forward(map, rows.features())),
            (self.codes.as_ref()).map(|encoder| encoder.forward(&rows.codes())),
            (self.ids.as_ref()).map(|table| table.forward(&rows.ids())),
        ];
        parts.into_iter().flatten().reduce(plus).expect("an encoder has a part")
    }
}

impl Named<InputEncoder> {
    /// The encoded nodes of each type.
    #[track_caller]
    pub fn forward(&self, batch: &Batch) -> ByType {
        let encoded = self.iter().map(|(name, encoder)| (name, encoder.forward(batch.nodes_of(name))));
        encoded.collect()
    }
}
