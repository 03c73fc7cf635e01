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

/// The configuration of an [`InputEncoder`].
#[derive(Config, Debug)]
#[non_exhaustive]
pub struct InputEncoderConfig {
    /// The number of numeric input features, or 0 if there are none.
    pub d_features: usize,
    /// The number of categories of each categorical feature.
    pub code_sizes: Vec<usize>,
    /// The number of output features.
    pub d_output: usize,
    /// The number of nodes, if each node gets a learned embedding of its own.
    pub ids: Option<usize>,
}

impl InputEncoderConfig {
    /// Creates a configuration that encodes the numeric and categorical features in the fields of some nodes or edges.
    pub fn for_fields(fields: &Fields, d_output: usize) -> Self {
        let sizes = fields.get(Role::Codes).map_or(&[][..], Field::code_sizes);
        Self::new(fields.get(Role::Features).map_or(0, Field::width), sizes.into(), d_output)
    }

    /// Creates a configuration that encodes the numeric and categorical features of a node set.
    ///
    /// If the nodes have neither, each node gets a learned embedding instead.
    pub fn for_nodes(nodes: &NodeSet, d_output: usize) -> Self {
        let ids = (nodes.fields().input_width() == 0).then(|| nodes.trained_count().unwrap_or(nodes.count()));
        Self::for_fields(nodes.fields(), d_output).with_ids(ids)
    }

    /// Initialises one encoder per node type, each configured by [`for_nodes`](Self::for_nodes).
    ///
    /// The `forward` method of the result takes a whole [`Batch`].
    pub fn init_by_type(graph: &GraphData, d_output: usize, device: &Device) -> Named<InputEncoder> {
        let encoder = |set: &NodeSet| (set.name().into(), Self::for_nodes(set, d_output).init(device));
        Named::of_layer("InputEncoder", graph.node_sets().iter().map(encoder))
    }

    /// Initialises the encoder.
    ///
    /// # Panics
    ///
    /// If the configuration has no numeric features, no categorical features and no node ids.
    #[track_caller]
    pub fn init(&self, device: &Device) -> InputEncoder {
        let (width, has_codes) = (self.d_output, !self.code_sizes.is_empty());
        assert!(
            self.d_features > 0 || has_codes || self.ids.is_some(),
            "InputEncoder: there are no numeric features, categorical features or node ids to encode; choose input \
             columns with `with_inputs`"
        );
        InputEncoder {
            features: (self.d_features > 0).then(|| LinearConfig::new(self.d_features, width).init(device)),
            codes: has_codes.then(|| CodeEncoderConfig::new(self.code_sizes.clone(), width).init(device)),
            ids: (self.ids).map(|rows| EmbeddingTableConfig::new(rows, width).init(device)),
        }
    }
}

/// An input layer for tabular data, which encodes numeric features, categorical features and node ids as one vector.
///
/// ```text
/// y[i] = linear(features[i]) + sum of the embeddings of codes[i] + embedding of id[i]
/// ```
///
/// Here `codes` are the categorical features, as integer category indices. They are never expanded to one-hot vectors.
/// A category or a node id that was not seen in training contributes zero.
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
    /// The linear layer for the numeric features.
    pub features: Option<Linear>,
    /// The embeddings of the categorical features.
    pub codes: Option<CodeEncoder>,
    /// The table with one learned embedding per node.
    pub ids: Option<EmbeddingTable>,
}

impl InputEncoder {
    /// Encodes a batch's nodes or edges.
    ///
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
    /// Encodes the batch's nodes of each type, each with the encoder of that type.
    #[track_caller]
    pub fn forward(&self, batch: &Batch) -> ByType {
        let encoded = self.iter().map(|(name, encoder)| (name, encoder.forward(batch.nodes_of(name))));
        encoded.collect()
    }
}
