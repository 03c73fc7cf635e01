use std::{
    fmt,
    sync::{Arc, OnceLock},
};

use burn::tensor::{DType, Device, Int, Tensor};
use burn_gnn_graph::TASK_ROWS;

use super::{
    GraphError, Id, Ids,
    build::with_ids,
    bundle::Bundle,
    upload::{self, Adjacency, ScaleCache, Scales, Scaling, Words},
};

/// A list of ids on a device, each validated to be in `0..bound`. It is immutable and cheap to clone.
///
/// [`gather`](crate::ops::gather) selects rows by an index. [`scatter`](crate::ops::scatter) and
/// [`softmax`](crate::ops::softmax) group rows by one. An index sorts its ids on first use and caches the result, so
/// reuse it between training steps.
#[derive(Clone)]
pub struct Index(Arc<Inner>);

struct Inner {
    ids: Ids,
    device: Device,
    words: OnceLock<Words>,
    groups: OnceLock<Adjacency>,
    segments: OnceLock<Adjacency>,
    tensor: OnceLock<Tensor<1, Int>>,
    /// A bundle and a part number. The bundle may hold the ids as that part, and their `groups` as the next part.
    packed: Option<(Arc<Bundle>, usize)>,
    sorting: OnceLock<Option<Sorting>>,
    scales: ScaleCache,
    /// For the node ids of a predictor's mini-batch, the number of nodes in training. Ids from there on are new nodes.
    trained: Option<usize>,
}

impl Inner {
    fn new(packed: Option<(Arc<Bundle>, usize)>, ids: Ids, device: &Device) -> Self {
        Self {
            ids,
            device: device.clone().without_autodiff(),
            words: OnceLock::new(),
            groups: OnceLock::new(),
            segments: OnceLock::new(),
            tensor: OnceLock::new(),
            packed,
            sorting: OnceLock::new(),
            scales: ScaleCache::default(),
            trained: None,
        }
    }
}

/// The stable sort of an index.
pub(crate) struct Sorting {
    pub ids: Index,
    /// The original position of each sorted id.
    pub order: Index,
    /// The sorted position of each original id, which is the inverse of `order`.
    pub places: Index,
}

impl Index {
    /// Creates an index on `device`. It returns an error unless every id is in `0..bound`.
    pub fn new(bound: usize, ids: impl IntoIterator<Item: Id>, device: &Device) -> Result<Self, GraphError> {
        Ok(Self::from_ids(Ids::new(bound, ids)?, device))
    }

    /// Creates an index from an integer tensor, on that tensor's device. The ids are copied to the host, and an id
    /// outside `0..bound` returns an error.
    pub fn from_tensor(bound: usize, ids: Tensor<1, Int>) -> Result<Self, GraphError> {
        let device = ids.device();
        with_ids!(ids, |ids| Self::new(bound, ids, &device))
    }

    /// Creates an index on `device` from [`Ids`], which are already validated.
    pub fn from_ids(ids: Ids, device: &Device) -> Self {
        Self::packed_in(None, ids, device)
    }

    /// The node ids of a mini-batch. If `trained` is set, the model has seen only the ids below it.
    pub(crate) fn of_nodes(ids: Ids, trained: Option<usize>, device: &Device) -> Self {
        Self(Arc::new(Inner { trained, ..Inner::new(None, ids, device) }))
    }

    pub(super) fn packed_in(packed: Option<(Arc<Bundle>, usize)>, ids: Ids, device: &Device) -> Self {
        Self(Arc::new(Inner::new(packed, ids, device)))
    }

    /// The number of rows in an embedding table for these ids.
    pub(crate) fn trained_bound(&self) -> usize {
        self.0.trained.unwrap_or(self.bound())
    }

    /// Returns this index on another device.
    #[must_use]
    pub fn to_device(&self, device: &Device) -> Self {
        if self.device() == device { self.clone() } else { Self::of_nodes(self.0.ids.clone(), self.0.trained, device) }
    }

    /// The device that the index is on, with autodiff turned off.
    pub fn device(&self) -> &Device {
        &self.0.device
    }

    /// The ids, on the host.
    pub fn as_slice(&self) -> &[u32] {
        self.0.ids.as_slice()
    }

    /// Copies the ids into a new integer tensor, for Burn's own operations such as `select`.
    ///
    /// # Panics
    ///
    /// If the index comes from a predictor's mini-batch and includes nodes that were not in the training data. Burn's
    /// `Embedding` has no row for such nodes, so use an `EmbeddingTable`, which accepts them.
    #[track_caller]
    pub fn to_tensor(&self) -> Tensor<1, Int> {
        let is_known = |trained| self.as_slice().iter().all(|&id| (id as usize) < trained);
        assert!(
            self.0.trained.is_none_or(is_known),
            "some nodes have ids that were not in the training data; use an `EmbeddingTable`, which accepts new nodes"
        );
        upload::ints(self.as_slice(), self.device())
    }

    /// The number of ids.
    pub fn len(&self) -> usize {
        self.as_slice().len()
    }

    /// Whether there are no ids.
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// The exclusive upper bound of the ids. It is the number of rows in the output of `scatter`, like PyTorch
    /// Geometric's `dim_size`.
    pub fn bound(&self) -> usize {
        self.0.ids.bound()
    }

    pub(crate) fn ids(&self) -> &Ids {
        &self.0.ids
    }

    /// The stable sort of the ids, or `None` if they are already sorted.
    pub(crate) fn sorting(&self) -> Option<&Sorting> {
        let sort = || {
            let index = |bound, ids: &[u32]| Self::new(bound, ids, self.device()).expect("the ids are the index's own");
            let order = self.0.ids.groups().view().columns;
            let ids: Vec<u32> = order.iter().map(|&position| self.as_slice()[position as usize]).collect();
            let order = index(self.len(), order);
            let places = index(self.len(), order.ids().groups().view().columns);
            Sorting { ids: index(self.bound(), &ids), order, places }
        };
        self.0.sorting.get_or_init(|| (!self.as_slice().is_sorted()).then(sort)).as_ref()
    }

    /// Whether the two are clones of one index.
    pub(crate) fn is(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
    }

    /// [`to_tensor`](Self::to_tensor), uploaded once.
    pub(crate) fn kept_tensor(&self) -> Tensor<1, Int> {
        self.0.tensor.get_or_init(|| self.to_tensor()).clone()
    }

    pub(crate) fn words(&self) -> Words {
        let upload = || {
            (self.0.packed.as_ref())
                .and_then(|(bundle, part)| bundle.words(*part))
                .unwrap_or_else(|| upload::words(self.0.ids.clone(), self.device()))
        };
        self.0.words.get_or_init(upload).clone()
    }

    /// A CSR with a row for each id, which lists the positions that hold that id.
    pub(crate) fn groups(&self) -> Adjacency {
        let upload = || {
            (self.0.packed.as_ref())
                .and_then(|(bundle, part)| bundle.adjacency(part + 1))
                .unwrap_or_else(|| upload::adjacency(self.0.ids.groups(), self.device()))
        };
        self.0.groups.get_or_init(upload).clone()
    }

    /// Like `groups`, for sorted ids, but split into GPU tasks of the size that a segment matrix product uses.
    pub(crate) fn segments(&self) -> Adjacency {
        let upload = || upload::scheduled(self.0.ids.groups(), TASK_ROWS, self.device());
        self.0.segments.get_or_init(upload).clone()
    }

    pub(crate) fn mean_scales(&self, dtype: DType) -> Scales {
        let make = || upload::mean_scales(self.0.ids.groups(), self.device(), dtype);
        self.0.scales.get_or((Scaling::Mean, dtype), make)
    }
}

impl fmt::Debug for Index {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Index").field(&self.0.ids).field(self.device()).finish()
    }
}
