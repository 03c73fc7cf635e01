//! Packs a graph's arrays into one buffer, so that a mini-batch needs few host-to-device copies.

use std::{ops::Range, sync::PoisonError};

use crate::{Csr, CsrShape, End, Ids, Schedule, TASK_EDGES, Topology};

/// Each part starts at a multiple of 512 bytes, an offset at which every GPU can bind a buffer.
const ALIGNED_WORDS: usize = 128;

/// A group of a graph's arrays that models use together, and that are therefore uploaded together.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Bundle {
    /// The CSR by source and the CSR by target. For a batch, these are followed by the graph of each node and the nodes
    /// of each graph.
    Structure,
    /// The arrays that values on the edges need: the source of each edge and the edges of each source, followed by the
    /// target of each edge and the edges of each target.
    EdgeOrder,
}

/// The arrays of a [`Bundle`], packed into one buffer.
#[derive(Debug, Default)]
pub struct Packed {
    /// The concatenated arrays, with padding for alignment.
    pub words: Vec<u32>,
    /// The location of each array, in the order that the [`Bundle`] lists them.
    pub parts: Vec<PackedPart>,
}

/// One array of a [`Packed`] buffer.
#[derive(Debug, Clone)]
pub struct PackedPart {
    /// The range of the buffer that holds the array.
    pub range: Range<usize>,
    /// The shape and the schedule, if the array is a packed CSR followed by its GPU tasks.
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
    /// Packs a bundle ahead of time, for instance in a loader thread, and keeps it until `take_packed` is called.
    #[doc(hidden)]
    pub fn pack(&self, bundle: Bundle) {
        let packed = Packed::of(self, bundle);
        let kept = &self.0.packed[bundle as usize];
        *kept.lock().unwrap_or_else(PoisonError::into_inner) = Some(packed);
    }

    /// Takes a bundle that was packed ahead of time, or packs it if this is a batch. Returns `None` for other graphs:
    /// they are used for many steps and may be large, so they upload only the arrays that are needed.
    #[doc(hidden)]
    pub fn take_packed(&self, bundle: Bundle) -> Option<Packed> {
        let kept = &self.0.packed[bundle as usize];
        let kept = kept.lock().unwrap_or_else(PoisonError::into_inner).take();
        kept.or_else(|| (!self.0.members.is_empty()).then(|| Packed::of(self, bundle)))
    }
}
