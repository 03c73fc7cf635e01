//! Checks a ported model against an input and an output that were recorded in Python.

use std::{fmt::Display, path::Path};

use burn::prelude::*;

use super::{StateDict, StoreError};
use crate::{
    batch::guarded,
    graph::{Edges, Graph, Index},
    nn::GraphLayer,
};

/// The largest relative difference that is put down to rounding in f32.
const TOLERANCE: f64 = 2e-4;
const KEYS: [&str; 7] = ["x", "edge_index", "edge_weight", "edge_attr", "edge_type", "batch", "out"];

/// Runs a model in evaluation mode on an input that was recorded in Python, and returns an error unless it gives the
/// recorded output. This finds the settings that a state dict cannot show, such as another activation or norm.
///
/// ```python
/// model.eval()
/// torch.save({"x": x, "edge_index": edge_index, "out": model(x, edge_index).detach()}, "recording.pt")
/// ```
///
/// The file may also have `edge_weight`, `edge_attr`, `edge_type` and `batch`. For a model with other inputs, use a
/// [`Recording`].
///
/// ```no_run
/// # use burn::prelude::*;
/// # use burn_gnn::{prelude::*, store::check_output};
/// # let device = Device::flex();
/// let mut model = StackConfig::new(8, 32, 3).init_sage(&device);
/// StateDict::read("weights.pt")?.load_into(&mut model)?;
/// check_output(&model, "recording.pt")?;
/// # Ok::<(), burn_gnn::store::StoreError>(())
/// ```
pub fn check_output(model: &impl GraphLayer, path: impl AsRef<Path>) -> Result<(), StoreError> {
    let device = model.devices().into_iter().next().unwrap_or_else(Device::flex);
    let recording = Recording::read(path, &device)?;
    if let Some(key) = recording.tensors.keys().find(|key| !KEYS.contains(key)) {
        return Err(unusable(format!(
            "it has `{key}`, which is none of {KEYS:?}; pass other inputs through a `Recording`"
        )));
    }
    let (x, edges) = (recording.floats("x")?, recording.edges()?);
    recording.check(guarded(|| Ok(model.valid().forward(x, edges))).map_err(unusable)?)
}

/// The inputs and the output of a Python model, for checking a port that [`check_output`] cannot run by itself.
///
/// The file is a dictionary of tensors, from `torch.save` or in safetensors, with the output under the key `out`.
#[derive(Debug, Clone)]
pub struct Recording {
    tensors: StateDict,
    device: Device,
}

impl Recording {
    /// Reads a recording. Its tensors are created on `device`, without autodiff.
    pub fn read(path: impl AsRef<Path>, device: &Device) -> Result<Self, StoreError> {
        Ok(Self { tensors: StateDict::read(path)?, device: device.clone().without_autodiff() })
    }

    /// A tensor, converted to floats.
    pub fn floats<const D: usize>(&self, key: &str) -> Result<Tensor<D>, StoreError> {
        Ok(Tensor::from_data(self.data(key, D)?.clone().convert::<f64>(), &self.device))
    }

    /// A tensor, converted to integers.
    pub fn ints<const D: usize>(&self, key: &str) -> Result<Tensor<D, Int>, StoreError> {
        Ok(Tensor::from_data(self.data(key, D)?.clone().convert::<i64>(), &self.device))
    }

    /// The graph of `edge_index`, with any `edge_weight`, `edge_attr`, `edge_type` and `batch`. It has a node for each row
    /// of `x`, or else of `pos`. The numbers of relations and of graphs end at the largest id.
    pub fn edges(&self) -> Result<Edges, StoreError> {
        let has = |key: &str| self.tensors.get(key).is_some();
        let of_nodes = self
            .tensors
            .get("x")
            .or(self.tensors.get("pos"))
            .and_then(|nodes| nodes.shape().first().copied());
        let nodes = of_nodes.ok_or_else(|| unusable("it has neither `x` nor `pos`"))?;
        let mut graph = Graph::from_tensor(nodes, self.ints("edge_index")?).map_err(unusable)?;
        if has("batch") {
            graph = graph.with_membership(&self.index("batch")?).map_err(unusable)?;
        }
        let weights = has("edge_weight").then(|| self.floats::<1>("edge_weight")).transpose()?;
        let features = has("edge_attr").then(|| self.floats("edge_attr")).transpose()?;
        let relations = has("edge_type").then(|| self.index("edge_type")).transpose()?;
        let attach = || {
            let edges = weights.into_iter().fold(Edges::from(graph), Edges::weighted);
            let edges = features.into_iter().fold(edges, Edges::with_features);
            Ok(relations.iter().fold(edges, Edges::with_relations))
        };
        guarded(attach).map_err(unusable)
    }

    /// Returns an error unless `output` has the shape of the recorded one, and its values but for rounding.
    pub fn check<const D: usize>(&self, output: Tensor<D>) -> Result<(), StoreError> {
        let (expected, dims) = (self.data("out", D)?, output.dims());
        if expected.shape()[..] != dims {
            return Err(unusable(format!(
                "its output has shape {:?}, but the model's has {dims:?}",
                expected.shape().to_vec()
            )));
        }
        let actual: Vec<f64> = output.try_into_vec_as().map_err(unusable)?;
        let difference: f64 = expected
            .iter::<f64>()
            .zip(actual)
            .map(|(expected, actual)| (expected - actual).powi(2))
            .sum();
        let size: f64 = expected.iter::<f64>().map(|expected| expected * expected).sum();
        if size == 0.0 {
            return Err(unusable("its output is empty or all zero, which shows nothing; record another input"));
        }
        match (difference / size).sqrt() {
            error if error <= TOLERANCE => Ok(()),
            error => Err(StoreError::OtherOutput { error }),
        }
    }

    fn index(&self, key: &str) -> Result<Index, StoreError> {
        let ids = Vec::from_iter(self.data(key, 1)?.iter::<i64>());
        let bound = ids.iter().max().map_or(0, |&last| last.max(0) as usize + 1);
        Index::new(bound, ids, &self.device).map_err(unusable)
    }

    fn data(&self, key: &str, rank: usize) -> Result<&TensorData, StoreError> {
        let data = self.tensors.get(key).ok_or_else(|| unusable(format!("it has no `{key}`")))?;
        if data.shape().len() != rank {
            return Err(unusable(format!("`{key}` has shape {:?}, but needs {rank} axes", data.shape().to_vec())));
        }
        Ok(data)
    }
}

fn unusable(cause: impl Display) -> StoreError {
    StoreError::Recording(cause.to_string())
}
