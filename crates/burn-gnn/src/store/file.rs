//! State dicts on disk.

use std::collections::HashMap;
use std::error::Error;
use std::fs::File;
use std::io;
use std::io::Read;
use std::io::Seek;
use std::io::SeekFrom;
use std::io::Write;
use std::path::Path;

use burn::tensor::DType;
use burn::tensor::TensorData;
use burn_store::ModuleStore;
use burn_store::PytorchStore;
use burn_store::SafetensorsStore;
use burn_store::bridge;
use safetensors::Dtype;
use safetensors::tensor::TensorView;
use tempfile::NamedTempFile;

use crate::data::DataError;
use crate::data::write_file;
use crate::pyg_keys::Tensors;

const PICKLE_ADVICE: &str =
    "a file that is not named .safetensors must come from `torch.save(model.state_dict(), path)`";

fn is_safetensors(path: &Path) -> bool {
    path.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("safetensors"))
}

pub(super) fn read(path: &Path) -> Result<Tensors, Box<dyn Error>> {
    File::open(path)?;
    let tensors = if is_safetensors(path) {
        drain(SafetensorsStore::from_file(path).map_indices_contiguous(false))?
    } else {
        let mended = with_zip64_in_use(path)?;
        let path = mended.as_ref().map_or(path, NamedTempFile::path);
        drain(PytorchStore::from_file(path).map_indices_contiguous(false))
            .map_err(|reason| format!("{reason}; {PICKLE_ADVICE}"))?
    };
    if tensors.is_empty() && !is_safetensors(path) {
        return Err(format!("it holds no tensors; {PICKLE_ADVICE}").into());
    }
    Ok(tensors)
}

/// If the zip crate would misread this archive, returns a patched temporary copy that it reads correctly.
///
/// PyTorch writes 76 bytes of ZIP64 records even where they are not needed. The zip crate then mistakes them for data
/// before the archive, and skips the first entry of the central directory if that entry is also 76 bytes long. This
/// happens for any file whose stem has 21 bytes. Marking the directory's offset as too large for 32 bits makes the
/// crate read the ZIP64 records.
fn with_zip64_in_use(path: &Path) -> io::Result<Option<NamedTempFile>> {
    const ZIP64_RECORDS: i64 = 76;
    const END_RECORD: i64 = 22;
    /// The position of the end record's directory offset field, counted from the end of the file.
    const OFFSET_FROM_END: i64 = 6;
    let mut file = File::open(path)?;
    let mut four_bytes_at = |place: SeekFrom| {
        let mut bytes = [0; 4];
        file.seek(place).and_then(|_| file.read_exact(&mut bytes)).ok().map(|()| bytes)
    };
    let has_zip64 = four_bytes_at(SeekFrom::End(-END_RECORD - ZIP64_RECORDS)) == Some(*b"PK\x06\x06");
    let directory = four_bytes_at(SeekFrom::End(-OFFSET_FROM_END)).map(u32::from_le_bytes);
    let second_entry =
        directory.and_then(|start| four_bytes_at(SeekFrom::Start(u64::from(start) + ZIP64_RECORDS as u64)));
    if !has_zip64 || second_entry != Some(*b"PK\x01\x02") {
        return Ok(None);
    }
    let mut copy = NamedTempFile::new()?;
    file.rewind()?;
    io::copy(&mut file, &mut copy)?;
    copy.seek(SeekFrom::End(-OFFSET_FROM_END))?;
    copy.write_all(&u32::MAX.to_le_bytes())?;
    Ok(Some(copy))
}

/// Copies every tensor, so that the file can be changed or deleted afterwards.
fn drain(mut store: impl ModuleStore) -> Result<Tensors, String> {
    let tensors = store.get_all_tensors().map_err(|error| error.to_string())?;
    let copy = |(key, tensor): (&String, _)| {
        let data = bridge::to_data(tensor).map_err(|error| format!("`{key}`: {error}"))?;
        let owned = TensorData::from_bytes_vec(data.as_bytes().to_vec(), data.shape().clone(), data.dtype());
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
        views.push((key, TensorView::new(dtype, data.shape().to_vec(), data.as_bytes())?));
    }
    // This avoids `serialize_to_file`, which creates a file that only its owner can read.
    let bytes = safetensors::serialize(views, Some(HashMap::from([("format".into(), "pt".into())])))?;
    write_file(path, |file| file.write_all(&bytes)).map_err(|error| match error {
        DataError::Write { cause, .. } => cause.into(),
        other => other.into(),
    })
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
