//! A graph's arrays in one buffer, so that a batch reaches a GPU in few uploads.

use std::{ops::Range, sync::PoisonError};

use crate::{Csr, CsrShape, End, Ids, Schedule, TASK_EDGES, Topology};

/// Each part starts on a multiple of 512 bytes, which every GPU can bind.
const ALIGNED_WORDS: usize = 128;

/// Arrays that models use together.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Bundle {
    /// The adjacency by source and by target, then each node's graph and the nodes of each graph.
    Structure,
    /// For values on the edges: the sources and the edges of each, then the same for the targets.
    EdgeOrder,
}

/// The arrays of a [`Bundle`].
#[derive(Debug, Default)]
pub struct Packed {
    /// All of them, with padding between.
    pub words: Vec<u32>,
    /// In the bundle's order.
    pub parts: Vec<PackedPart>,
}

/// One array of a [`Packed`] buffer.
#[derive(Debug, Clone)]
pub struct PackedPart {
    /// Where it lies.
    pub range: Range<usize>,
    /// Its sizes, if it is a CSR and its tasks.
    pub csr: Option<(CsrShape, Schedule)>,
}

impl Packed {
    fn push(&mut self, append: impl FnOnce(&mut Vec<u32>) -> Option<(CsrShape, Schedule)>) {
        let start = self.words.len();
        let csr = append(&mut self.words);
        let end = self.words.len();
        self.words.resize(end.next_multiple_of(ALIGNED_WORDS), 0);
        self.parts.push(PackedPart { range: start..end, csr });
    }

    fn push_csr(&mut self, csr: &Csr) {
        self.push(|words| Some((csr.shape(), csr.append_scheduled(TASK_EDGES, words))));
    }

    fn push_index(&mut self, ids: &Ids) {
        self.push(|words| {
            words.extend_from_slice(ids.as_slice());
            None
        });
        self.push_csr(ids.groups());
    }

    fn of(topology: &Topology, bundle: Bundle) -> Self {
        let mut packed = Self::default();
        for end in [End::Source, End::Target] {
            match bundle {
                Bundle::Structure => packed.push_csr(topology.adjacency(end)),
                Bundle::EdgeOrder => packed.push_index(topology.ends(end)),
            }
        }
        if bundle == Bundle::Structure && topology.0.membership.is_some() {
            packed.push_index(&topology.membership());
        }
        packed
    }
}

impl Topology {
    /// Packs a bundle now, for instance in a loader thread, and keeps it until it is taken.
    #[doc(hidden)]
    pub fn pack(&self, bundle: Bundle) {
        let packed = Packed::of(self, bundle);
        let kept = &self.0.packed[bundle as usize];
        *kept.lock().unwrap_or_else(PoisonError::into_inner) = Some(packed);
    }

    /// The bundle, if it was packed or if this is a batch. Other graphs are used for many steps and
    /// may be large, so they upload only the arrays that are needed.
    #[doc(hidden)]
    pub fn take_packed(&self, bundle: Bundle) -> Option<Packed> {
        let kept = &self.0.packed[bundle as usize];
        let kept = kept.lock().unwrap_or_else(PoisonError::into_inner).take();
        kept.or_else(|| (!self.0.members.is_empty()).then(|| Packed::of(self, bundle)))
    }
}
