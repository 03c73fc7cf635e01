//! The container of a saved model: a burnpack file with the tensors of Burn's own record, plus one tensor that holds
//! JSON.

use std::{error::Error, path::Path};

use burn::{store::ModuleRecord, tensor::DType};
use burn_gnn_data::internal::Fingerprint;
use burn_pack::{Bytes, Reader, Tensor, Writer};

const VERSION: u32 = 1;
const VERSION_KEY: &str = "burn-gnn.version";
const CHECKSUM_KEY: &str = "burn-gnn.checksum";
/// The name of the tensor that holds the JSON. It is not metadata, because the node ids of a large graph would not fit
/// there.
const CONTENTS: &str = "burn-gnn.model";

pub(super) fn pack(weights: ModuleRecord, contents: Vec<u8>) -> Result<Bytes, Box<dyn Error>> {
    let mut tensors = Reader::from_bytes(weights.into_bytes()?)?.into_tensors()?;
    let shape = vec![contents.len()];
    tensors.push(Tensor::new(CONTENTS.into(), DType::U8, shape, None, Bytes::from_bytes_vec(contents)));
    let checksum = checksum(&tensors)?;
    Ok(Writer::new(tensors)
        .with_metadata(VERSION_KEY, &VERSION.to_string())
        .with_metadata(CHECKSUM_KEY, &checksum)
        .into_bytes()?)
}

/// Reads the weights, and the JSON unless the file is a plain Burn record. Everything is read eagerly, so the file may
/// change afterwards.
pub(super) fn unpack(path: &Path) -> Result<(ModuleRecord, Option<Bytes>), Box<dyn Error>> {
    let reader = Reader::from_file(path)?;
    let [version, expected] = [VERSION_KEY, CHECKSUM_KEY].map(|key| reader.metadata().get(key).cloned());
    if let Some(version) = version.as_ref().filter(|version| **version != VERSION.to_string()) {
        return Err(format!(
            "it has version {version} of the format, and this release reads version {VERSION}; upgrade burn-gnn"
        )
        .into());
    }
    let mut tensors = reader.into_tensors()?;
    let contents = tensors.iter().position(|tensor| tensor.name == CONTENTS);
    let is_plain = version.is_none() && expected.is_none() && contents.is_none();
    if !is_plain && (version.is_none() || expected != Some(checksum(&tensors)?)) {
        return Err("it is damaged: its checksum does not match".into());
    }
    let contents = contents.map(|at| tensors.remove(at).into_bytes()).transpose()?;
    Ok((ModuleRecord::from_bytes(Writer::new(tensors).into_bytes()?)?, contents))
}

fn checksum(tensors: &[Tensor]) -> Result<String, burn_pack::Error> {
    let mut sorted = Vec::from_iter(tensors);
    sorted.sort_by_key(|tensor| &tensor.name);
    let mut sum = Fingerprint::default();
    for tensor in sorted {
        let shape = Vec::from_iter(tensor.shape.iter().map(|&size| (size as u64).to_le_bytes()));
        sum = sum.numbers(tensor.name.as_bytes()).numbers(tensor.dtype.name().as_bytes());
        sum = sum.numbers(&shape).numbers(&tensor.to_bytes()?);
    }
    Ok(sum.to_string())
}
