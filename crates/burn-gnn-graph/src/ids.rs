use std::{
    fmt,
    ops::Range,
    sync::{Arc, OnceLock},
};

use crate::{Csr, GraphError, Shared};

/// The most nodes, or edges, that a graph can have. Every id then fits Burn's default `i32`.
pub const MAX_COUNT: usize = i32::MAX as usize;

mod sealed {
    pub trait Widen: Copy {
        fn widen(self) -> i128;
    }
}
pub(crate) use sealed::Widen;

/// An integer type that can name a node or an edge. Ids are checked before they are narrowed.
pub trait Id: Widen {}

macro_rules! impl_id {
    ($($integer:ty),*) => {$(
        impl Widen for $integer {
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

pub(crate) fn check_count(what: &'static str, count: u128) -> Result<usize, GraphError> {
    if count > MAX_COUNT as u128 {
        return Err(GraphError::TooLarge { what, count });
    }
    Ok(count as usize)
}

/// Narrows an id, or gives it back whole for the error message.
pub(crate) fn narrow(id: impl Id, count: usize) -> Result<u32, i128> {
    let id = id.widen();
    if (0..count as i128).contains(&id) { Ok(id as u32) } else { Err(id) }
}

/// A checked list of ids in `0..bound`. Cheap to clone.
#[derive(Clone)]
pub struct Ids(Arc<Inner>);

struct Inner {
    ids: Shared<u32>,
    bound: usize,
    groups: OnceLock<Csr>,
}

impl Ids {
    /// Checks that every id is in `0..bound`.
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

    /// The same for ids that stay where they are.
    pub(crate) fn sharing(bound: usize, ids: Shared<u32>) -> Self {
        debug_assert!(ids.iter().all(|&id| (id as usize) < bound));
        Self(Arc::new(Inner { ids, bound, groups: OnceLock::new() }))
    }

    /// The ids.
    pub fn as_slice(&self) -> &[u32] {
        &self.0.ids
    }

    /// The number of things that the ids refer to.
    pub fn bound(&self) -> usize {
        self.0.bound
    }

    /// Row `i` lists, in order, the positions that hold id `i`. Built on first use.
    #[doc(hidden)]
    pub fn groups(&self) -> &Csr {
        let positions = 0..self.0.ids.len() as u32;
        (self.0.groups).get_or_init(|| Csr::sort(self, positions))
    }

    /// Some of the positions that [`groups`](Self::groups) lists, without a copy.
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

    /// Each id that occurs, in ascending order, and the place of each position's id among those.
    /// This costs nothing for the ids that do not occur.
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

    /// How often each id occurs.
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
