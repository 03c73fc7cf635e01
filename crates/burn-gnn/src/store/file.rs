//! State dicts on disk.

use std::{collections::HashMap, error::Error, fs::File, io::Write, path::Path};

use burn::tensor::{DType, TensorData};
use burn_store::{ModuleStore, PytorchStore, SafetensorsStore, bridge, burn_pack::AtomicFile};
use safetensors::{Dtype, tensor::TensorView};

use super::state_dict::Tensors;

const PICKLE_ADVICE: &str =
    "a file that is not named .safetensors must come from `torch.save(model.state_dict(), path)`";

fn is_safetensors(path: &Path) -> bool {
    path.extension()
        .is_some_and(|extension| extension.eq_ignore_ascii_case("safetensors"))
}

pub(super) fn read(path: &Path) -> Result<Tensors, Box<dyn Error>> {
    File::open(path)?;
    let tensors = if is_safetensors(path) {
        drain(SafetensorsStore::from_file(path).map_indices_contiguous(false))?
    } else {
        drain(PytorchStore::from_file(path).map_indices_contiguous(false))
            .map_err(|reason| format!("{reason}; {PICKLE_ADVICE}"))?
    };
    if tensors.is_empty() && !is_safetensors(path) {
        return Err(format!("it holds no tensors; {PICKLE_ADVICE}").into());
    }
    Ok(tensors)
}

/// Copies every tensor, so that the file may change or go afterwards.
fn drain(mut store: impl ModuleStore) -> Result<Tensors, String> {
    let tensors = store.get_all_tensors().map_err(|error| error.to_string())?;
    let copy = |(key, tensor): (&String, _)| {
        let data = bridge::to_data(tensor).map_err(|error| format!("`{key}`: {error}"))?;
        let owned = TensorData::from_bytes_vec(
            data.as_bytes().to_vec(),
            data.shape().clone(),
            data.dtype(),
        );
        Ok((key.clone(), owned))
    };
    tensors.iter().map(copy).collect()
}

pub(super) fn write(tensors: &Tensors, path: &Path) -> Result<(), Box<dyn Error>> {
    if !is_safetensors(path) {
        return Err("only safetensors can be written, so end the name with .safetensors".into());
    }
    let mut views = Vec::new();
    for (key, data) in tensors {
        let dtype = stored_dtype(data.dtype())
            .ok_or_else(|| format!("`{key}` is {:?}, which PyTorch does not have", data.dtype()))?;
        views.push((
            key,
            TensorView::new(dtype, data.shape().to_vec(), data.as_bytes())?,
        ));
    }
    // Not `serialize_to_file`, whose file only its owner can read.
    let bytes =
        safetensors::serialize(views, Some(HashMap::from([("format".into(), "pt".into())])))?;
    let (scratch, mut file) = AtomicFile::create(path)?;
    file.write_all(&bytes)?;
    drop(file);
    Ok(scratch.commit()?)
}

fn stored_dtype(dtype: DType) -> Option<Dtype> {
    Some(match dtype {
        DType::F64 => Dtype::F64,
        DType::F32 | DType::Flex32 => Dtype::F32,
        DType::F16 => Dtype::F16,
        DType::BF16 => Dtype::BF16,
        DType::I64 => Dtype::I64,
        DType::I32 => Dtype::I32,
        DType::I16 => Dtype::I16,
        DType::I8 => Dtype::I8,
        DType::U64 => Dtype::U64,
        DType::U32 => Dtype::U32,
        DType::U16 => Dtype::U16,
        DType::U8 => Dtype::U8,
        DType::Bool(_) if dtype.size() == 1 => Dtype::BOOL,
        _ => return None,
    })
}
