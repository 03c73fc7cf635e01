//! Models in files: PyTorch's state dicts, and Burn's own.

mod keys;
mod pytorch;
mod recording;
mod saved;

use burn::prelude::*;
use burn_gnn::prelude::*;

fn graph(device: &Device) -> Graph {
    Graph::from_lists(5, &[0, 2, 0, 3, 1, 3, 2, 3, 1], &[1, 1, 1, 3, 0, 2, 0, 3, 3], device).unwrap()
}

/// Every key with its bytes.
fn contents(state: &StateDict) -> Vec<(String, Vec<u8>)> {
    state.keys().map(|key| (key.into(), state.get(key).unwrap().as_bytes().into())).collect()
}

fn snapshot(module: &impl Module) -> Vec<(String, Vec<u8>)> {
    contents(&StateDict::from_module(module).unwrap())
}
