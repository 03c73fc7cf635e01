use std::sync::Arc;

use burn::tensor::Device;

use super::Graph;
use crate::data::{DataError, Field};

/// Integer codes for each of some rows, on a device, for a [`CodeEncoder`](crate::nn::CodeEncoder).
#[derive(Debug, Clone)]
pub struct Codes {
    /// From each code to the rows that have it.
    pub(crate) graph: Graph,
    sizes: Arc<[usize]>,
}

impl Codes {
    /// From a field of codes or of lists.
    pub fn new(field: &Field, device: &Device) -> Result<Self, DataError> {
        if field.code_sizes().is_empty() {
            return Err(DataError::Invalid(format!("expected codes or lists, found {field:?}")));
        }
        Ok(Self { graph: Graph::new(field.code_graph()?, device), sizes: field.code_sizes().into() })
    }

    /// The number of rows.
    pub fn rows(&self) -> usize {
        self.graph.num_targets()
    }

    /// The size of each vocabulary.
    pub fn sizes(&self) -> &[usize] {
        &self.sizes
    }
}
