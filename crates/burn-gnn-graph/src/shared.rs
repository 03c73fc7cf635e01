use std::{
    ops::Deref,
    panic::{RefUnwindSafe, UnwindSafe},
    sync::Arc,
};

/// The owner of the values of a [`Shared`] array, such as a memory-mapped file.
pub trait Owner<T>: AsRef<[T]> + Send + Sync + UnwindSafe + RefUnwindSafe {}

impl<T, O: AsRef<[T]> + Send + Sync + UnwindSafe + RefUnwindSafe> Owner<T> for O {}

/// An immutable, reference-counted array, on the heap or in other storage such as a memory-mapped file. It is cheap to
/// clone.
#[derive(Clone)]
pub enum Shared<T> {
    /// Values in a vector on the heap.
    Heap(Arc<Vec<T>>),
    /// Values that an [`Owner`] holds. Each access is a virtual call, so take the slice once before a loop.
    Foreign(Arc<dyn Owner<T>>),
}

impl<T: Clone> Shared<T> {
    /// Returns the values as a vector on the heap, and copies them only if they are stored elsewhere.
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
