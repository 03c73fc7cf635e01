//! Packs the index arrays of a batch into one buffer, so that they reach a GPU in a single upload.

use std::sync::{Arc, OnceLock};

use burn::tensor::Device;
use burn_gnn_graph::{self as host, PackedPart};

use super::{
    Topology,
    upload::{Adjacency, Words},
};

/// A [`host::Bundle`], which is uploaded when any of its arrays is first used.
#[cfg_attr(not(feature = "cube"), expect(dead_code, reason = "only a GPU uploads"))]
pub(super) struct Bundle {
    topology: Topology,
    kind: host::Bundle,
    device: Device,
    /// Views of the uploaded buffer. Empty if the arrays are uploaded separately.
    parts: OnceLock<Vec<(Words, PackedPart)>>,
}

impl Bundle {
    pub fn new(topology: &Topology, kind: host::Bundle, device: &Device) -> Arc<Self> {
        Arc::new(Self { topology: topology.clone(), kind, device: device.clone(), parts: OnceLock::new() })
    }

    pub fn words(&self, part: usize) -> Option<Words> {
        self.part(part).map(|(words, _)| words.clone())
    }

    pub fn adjacency(&self, part: usize) -> Option<Adjacency> {
        let (words, part) = self.part(part)?;
        let (shape, schedule) = part.csr.expect("this part is a CSR");
        Some(Adjacency { shape, schedule, words: words.clone() })
    }

    fn part(&self, part: usize) -> Option<&(Words, PackedPart)> {
        self.parts.get_or_init(|| self.upload()).get(part)
    }

    #[cfg(feature = "cube")]
    fn upload(&self) -> Vec<(Words, PackedPart)> {
        let packed = burn_gnn_kernels::is_gpu(&self.device)
            .then(|| self.topology.take_packed(self.kind))
            .flatten();
        let Some(host::Packed { words, parts }) = packed else {
            return Vec::new();
        };
        let ranges: Vec<_> = parts.iter().map(|part| part.range.clone()).collect();
        let words = super::upload::words(words, &self.device);
        let views = burn_gnn_kernels::split_words(words, &ranges);
        views.into_iter().zip(parts).collect()
    }

    #[cfg(not(feature = "cube"))]
    fn upload(&self) -> Vec<(Words, PackedPart)> {
        Vec::new()
    }
}
