use std::sync::Arc;

use burn::tensor::Device;

use super::Graph;
use crate::data::{DataError, Field};

/// Categorical features on a device, as the input of a [`CodeEncoder`](crate::nn::CodeEncoder).
///
/// A code is the integer index of a category. Each row, such as a node or an edge, has its own codes.
#[derive(Debug, Clone)]
pub struct Codes {
    /// A bipartite graph with an edge from each category to each row that has it.
    pub(crate) graph: Graph,
    sizes: Arc<[usize]>,
}

impl Codes {
    /// Creates categorical features on `device`, from a field of codes or of lists of codes. Any other kind of field
    /// returns an error.
    pub fn new(field: &Field, device: &Device) -> Result<Self, DataError> {
        if field.code_sizes().is_empty() {
            return Err(DataError::Invalid(format!("expected categorical features (codes or lists), found {field:?}")));
        }
        Ok(Self { graph: Graph::new(field.code_graph()?, device), sizes: field.code_sizes().into() })
    }

    /// The number of rows.
    pub fn rows(&self) -> usize {
        self.graph.num_targets()
    }

    /// The vocabulary size (number of categories) of each categorical feature.
    pub fn sizes(&self) -> &[usize] {
        &self.sizes
    }
}
