use std::{
    ops::Deref,
    panic::{RefUnwindSafe, UnwindSafe},
    sync::Arc,
};

/// Whatever holds the values of a [`Shared`] array, such as a mapped file.
pub trait Owner<T>: AsRef<[T]> + Send + Sync + UnwindSafe + RefUnwindSafe {}

impl<T, O: AsRef<[T]> + Send + Sync + UnwindSafe + RefUnwindSafe> Owner<T> for O {}

/// An immutable array, on the heap or elsewhere. Cheap to clone.
#[derive(Clone)]
pub enum Shared<T> {
    /// A vector.
    Heap(Arc<Vec<T>>),
    /// Each use is a virtual call, so a loop should take the slice first.
    Foreign(Arc<dyn Owner<T>>),
}

impl<T: Clone> Shared<T> {
    /// The values on the heap, copied if they are not there.
    pub fn to_heap(&self) -> Arc<Vec<T>> {
        match self {
            Self::Heap(values) => values.clone(),
            Self::Foreign(_) => Arc::new(self.to_vec()),
        }
    }
}

impl<T> Deref for Shared<T> {
    type Target = [T];

    #[inline]
    fn deref(&self) -> &[T] {
        match self {
            Self::Heap(values) => values,
            Self::Foreign(owner) => (**owner).as_ref(),
        }
    }
}

impl<T> From<Vec<T>> for Shared<T> {
    fn from(values: Vec<T>) -> Self {
        Self::Heap(Arc::new(values))
    }
}

impl<T: PartialEq> PartialEq for Shared<T> {
    fn eq(&self, other: &Self) -> bool {
        **self == **other
    }
}
