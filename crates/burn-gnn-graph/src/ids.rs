use std::{
    fmt,
    ops::Range,
    sync::{Arc, OnceLock},
};

use crate::{Csr, GraphError, Shared};

/// The maximum number of nodes, and of edges, in a graph. With this limit every id fits Burn's default integer type,
/// `i32`.
pub const MAX_COUNT: usize = i32::MAX as usize;

mod sealed {
    pub trait Widen: Copy {
        fn widen(self) -> i128;
    }
}
pub(crate) use sealed::Widen;

/// An integer type that can be used for node or edge ids. Ids are range-checked before they are converted to `u32`.
pub trait Id: Widen {}

macro_rules! impl_id {
    ($($integer:ty),*) => {$(
        impl Widen for $integer {
            #[inline]
            fn widen(self) -> i128 {
                self as i128
            }
        }
        impl Id for $integer {}
    )*};
}
impl_id!(u8, u16, u32, u64, usize, i8, i16, i32, i64, isize);

impl<I: Id> Widen for &I {
    fn widen(self) -> i128 {
        (*self).widen()
    }
}
impl<I: Id> Id for &I {}

#[inline]
pub(crate) fn check_count(what: &'static str, count: u128) -> Result<usize, GraphError> {
    if count > MAX_COUNT as u128 {
        return Err(GraphError::TooLarge { what, count });
    }
    Ok(count as usize)
}

/// Converts an id in `0..count` to `u32`. An id out of range is returned as the error, for the message.
pub(crate) fn narrow(id: impl Id, count: usize) -> Result<u32, i128> {
    let id = id.widen();
    if (0..count as i128).contains(&id) { Ok(id as u32) } else { Err(id) }
}

/// [`narrow`] for a whole list, in loops that have no early exit and can therefore use SIMD.
pub(crate) fn narrow_all(ids: &[impl Id], count: usize) -> Option<Vec<u32>> {
    let fits = ids.iter().fold(true, |fits, &id| fits & narrow(id, count.min(MAX_COUNT)).is_ok());
    fits.then(|| ids.iter().map(|id| id.widen() as u32).collect())
}

/// A list of ids on the host, validated to be in `0..bound`. It is cheap to clone.
#[derive(Clone)]
pub struct Ids(Arc<Inner>);

struct Inner {
    ids: Shared<u32>,
    bound: usize,
    groups: OnceLock<Csr>,
}

impl Ids {
    /// Builds a list of ids. Returns an error if an id is not in `0..bound`.
    pub fn new(bound: usize, ids: impl IntoIterator<Item: Id>) -> Result<Self, GraphError> {
        check_count("groups", bound as u128)?;
        let ids = ids.into_iter();
        let mut checked = Vec::with_capacity(check_count("ids", ids.size_hint().0 as u128)?);
        for (position, id) in ids.enumerate() {
            check_count("ids", position as u128 + 1)?;
            checked.push(narrow(id, bound).map_err(|id| GraphError::IdOutOfRange { position, id, count: bound })?);
        }
        Ok(Self::trusted(bound, checked))
    }

    pub(crate) fn trusted(bound: usize, ids: Vec<u32>) -> Self {
        Self::sharing(bound, ids.into())
    }

    /// Wraps ids that are known to be in range, without copying them.
    pub(crate) fn sharing(bound: usize, ids: Shared<u32>) -> Self {
        debug_assert!(ids.iter().all(|&id| (id as usize) < bound));
        Self(Arc::new(Inner { ids, bound, groups: OnceLock::new() }))
    }

    /// The ids, as a slice.
    pub fn as_slice(&self) -> &[u32] {
        &self.0.ids
    }

    /// The exclusive upper bound of the ids, such as the number of nodes that they refer to.
    pub fn bound(&self) -> usize {
        self.0.bound
    }

    /// The positions grouped by id: row `i` of the CSR lists the positions that hold id `i`, in ascending order. It is
    /// built on first use.
    #[doc(hidden)]
    pub fn groups(&self) -> &Csr {
        let positions = 0..self.0.ids.len() as u32;
        (self.0.groups).get_or_init(|| Csr::sort(self, positions))
    }

    /// A range of the positions in the order of [`groups`](Self::groups), without a copy.
    #[doc(hidden)]
    pub fn sorted_positions(&self, range: Range<usize>) -> Self {
        struct Columns(Csr, Range<usize>);
        impl AsRef<[u32]> for Columns {
            fn as_ref(&self) -> &[u32] {
                &self.0.view().columns[self.1.clone()]
            }
        }
        let columns = Columns(self.groups().clone(), range);
        Self::sharing(self.0.ids.len(), Shared::Foreign(Arc::new(columns)))
    }

    /// The distinct ids in ascending order, and for each position the index of its id among them, like `torch.unique`
    /// with `return_inverse`. The cost does not depend on the bound.
    #[doc(hidden)]
    pub fn compacted(&self) -> [Self; 2] {
        let keys = (0u64..).zip(self.as_slice());
        let mut keys: Vec<u64> = keys.map(|(at, &id)| u64::from(id) << 32 | at).collect();
        keys.sort_unstable();
        let (mut distinct, mut places) = (Vec::new(), vec![0; keys.len()]);
        for run in keys.chunk_by(|key, next| key >> 32 == next >> 32) {
            for &key in run {
                places[key as u32 as usize] = distinct.len() as u32;
            }
            distinct.push((run[0] >> 32) as u32);
        }
        distinct.shrink_to_fit();
        let places = Self::trusted(distinct.len(), places);
        [Self::trusted(self.bound(), distinct), places]
    }

    /// The number of occurrences of each id in `0..bound`.
    pub fn counts(&self) -> Vec<u32> {
        let mut counts = vec![0; self.bound()];
        for &id in self.as_slice() {
            counts[id as usize] += 1;
        }
        counts
    }

    /// The entries at `positions`.
    #[doc(hidden)]
    pub fn pick(&self, positions: &[u32]) -> Self {
        let all = self.as_slice();
        let ids = positions.iter().map(|&at| all[at as usize]);
        Self::trusted(self.bound(), ids.collect())
    }
}

impl AsRef<[u32]> for Ids {
    fn as_ref(&self) -> &[u32] {
        self.as_slice()
    }
}

impl fmt::Debug for Ids {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Ids({} in 0..{})", self.0.ids.len(), self.bound())
    }
}
