//! One tensor of a state dict, and how its values map to the module's tensors.

use std::collections::BTreeMap;

use burn::tensor::DType;
use burn::tensor::TensorData;

use crate::reflect::tree::Leaf;

/// The tensors of a state dict, by key.
pub(crate) type Tensors = BTreeMap<String, TensorData>;

#[derive(Clone)]
pub(crate) struct Entry {
    pub key: String,
    /// In PyTorch's layout.
    pub dims: Vec<usize>,
    pub role: Role,
    /// The module's tensors that are concatenated in this entry, as indices of leaves. They all have the same shape.
    pub parts: Vec<usize>,
    /// Whether each part is a matrix that is stored transposed.
    pub is_transposed: bool,
    /// Each part is cut into this many equal slices, and the slices are interleaved. With 1, the parts are simply
    /// concatenated.
    pub turns: usize,
    /// If the entry holds only a range of rows of its single part, the first row of that range.
    pub first_row: Option<usize>,
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Role {
    Needed,
    /// A second key for a tensor that PyTorch shares between modules.
    Repeat,
    /// PyTorch stores it, and neither side reads it.
    Unused(DType),
}

impl Entry {
    /// For each value, in the state dict's order: the part that it belongs to, and its position within that part.
    fn places(&self, leaves: &[Leaf]) -> impl Iterator<Item = (usize, usize)> {
        let dims = &leaves[self.parts[0]].dims;
        let (count, parts, turns) = (dims.iter().product::<usize>(), self.parts.len(), self.turns);
        let (rows, share) = (if self.is_transposed { dims[0] } else { 1 }, count / turns);
        (0..turns).flat_map(move |turn| {
            (0..parts).flat_map(move |part| {
                (turn * share..(turn + 1) * share).map(move |at| (part, at % rows * (count / rows) + at / rows))
            })
        })
    }

    fn is_reordered(&self) -> bool {
        self.is_transposed || self.parts.len() > 1
    }

    /// The module's values, as PyTorch stores them.
    pub fn gather(&self, leaves: &[Leaf]) -> TensorData {
        if let Role::Unused(dtype) = self.role {
            return TensorData::full_dtype(self.dims.clone(), 0, dtype);
        }
        let parts: Vec<_> = self.parts.iter().map(|&part| (leaves[part].read)()).collect();
        let (dtype, size) = (parts[0].dtype(), parts[0].dtype().size());
        let mut parts: Vec<_> = parts.into_iter().map(|part| part.convert_dtype(dtype)).collect();
        if let Some(first) = self.first_row {
            let row = self.dims[1] * size;
            let bytes = &parts[0].as_bytes()[first * row..][..self.dims[0] * row];
            return TensorData::from_bytes_vec(bytes.into(), self.dims.clone(), dtype);
        }
        if !self.is_reordered() {
            return TensorData::from_bytes(parts.remove(0).into_bytes(), self.dims.clone(), dtype);
        }
        let parts: Vec<_> = parts.iter().map(TensorData::as_bytes).collect();
        let bytes = self.places(leaves).flat_map(|(part, at)| &parts[part][at * size..][..size]);
        TensorData::from_bytes_vec(bytes.copied().collect(), self.dims.clone(), dtype)
    }

    /// The inverse of `gather`. It splits `data`, which has this entry's shape, into its parts, and stores each in
    /// `values` at the index of its leaf.
    pub fn scatter(&self, data: &TensorData, leaves: &[Leaf], values: &mut [Option<TensorData>]) {
        let Some(first) = self.first_row else {
            for (&leaf, data) in self.parts.iter().zip(self.split(data, leaves)) {
                values[leaf] = Some(data);
            }
            return;
        };
        let Leaf { dims, dtype, .. } = &leaves[self.parts[0]];
        let whole = values[self.parts[0]].get_or_insert_with(|| TensorData::full_dtype(dims.clone(), 0, *dtype));
        let (rows, mut bytes) = (data.clone().convert_dtype(*dtype), whole.as_bytes().to_vec());
        bytes[first * dims[1] * dtype.size()..][..rows.as_bytes().len()].copy_from_slice(rows.as_bytes());
        *whole = TensorData::from_bytes_vec(bytes, dims.clone(), *dtype);
    }

    fn split(&self, data: &TensorData, leaves: &[Leaf]) -> Vec<TensorData> {
        let (dtype, size, dims) = (data.dtype(), data.dtype().size(), &leaves[self.parts[0]].dims);
        if !self.is_reordered() {
            return vec![TensorData::from_bytes(data.bytes().clone(), dims.clone(), dtype)];
        }
        let mut parts = vec![vec![0; data.as_bytes().len() / self.parts.len()]; self.parts.len()];
        for ((part, at), value) in self.places(leaves).zip(data.as_bytes().chunks(size)) {
            parts[part][at * size..][..size].copy_from_slice(value);
        }
        parts
            .into_iter()
            .map(|bytes| TensorData::from_bytes_vec(bytes, dims.clone(), dtype))
            .collect()
    }
}
