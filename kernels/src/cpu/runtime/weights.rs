//! Edge weights, which may be wider than the features that they multiply.

use std::ops::Range;

use burn_flex::FlexTensor;

use super::{heads::PerHead, matrix::Strided, stored::Stored, tile::prefetch};

/// `[edges, heads]`. Not an enum, so that kernels for wide features have no choice left to make.
#[derive(Clone, Copy)]
pub(crate) struct Weights<'a, E: Stored> {
    wide: Strided<'a, E::Real>,
    half: Option<Strided<'a, E>>,
}

impl<'a, E: Stored> Weights<'a, E> {
    pub fn of(tensor: &'a mut FlexTensor) -> Self {
        if E::IS_HALF && tensor.dtype() == E::dtype() {
            Self { wide: Strided::packed(&[], [0, 0]), half: Some(Strided::of(tensor)) }
        } else {
            Self { wide: Strided::of(tensor), half: None }
        }
    }

    /// One weight for each edge.
    pub fn of_column(values: &'a [E::Real]) -> Self {
        Self { wide: Strided::packed(values, [values.len(), 1]), half: None }
    }

    #[inline(always)]
    fn half(&self) -> Option<Strided<'a, E>> {
        if E::IS_HALF { self.half } else { None }
    }

    #[inline(always)]
    pub fn at(&self, edge: usize, head: usize) -> E::Real {
        match self.half() {
            Some(half) => half.at(edge, head),
            None => self.wide.at(edge, head),
        }
    }

    /// An edge's weights for a group of heads.
    #[inline(always)]
    pub fn per_head(&self, edge: usize, heads: Range<usize>) -> PerHead<E::Real> {
        let Strided { values, strides, .. } = self.wide;
        if self.half().is_none()
            && strides[1] == 1
            && let Some(adjacent) = values[edge * strides[0] + heads.start..].first_chunk()
        {
            PerHead::new(*adjacent)
        } else {
            PerHead::new(std::array::from_fn(|head| self.at(edge, (heads.start + head).min(heads.end - 1))))
        }
    }

    #[inline(always)]
    pub fn prefetch(&self, edge: usize, head: usize) {
        match self.half() {
            Some(Strided { values, strides, .. }) => prefetch(values, edge * strides[0] + head * strides[1], 1),
            None => prefetch(self.wide.values, edge * self.wide.strides[0] + head * self.wide.strides[1], 1),
        }
    }

    /// One head's weights, if they are wide and adjacent.
    #[inline(always)]
    pub fn column(&self, head: usize) -> Option<&'a [E::Real]> {
        let Strided { values, strides, .. } = self.wide;
        values.get(head * strides[1]..).filter(|_| strides[0] == 1)
    }

    /// Those of adjacent edges, as a product needs them.
    pub fn rows(self, edges: Range<usize>, spare: &'a mut Vec<E::Real>) -> Strided<'a, E::Real> {
        match self.half() {
            Some(half) => half.rows(edges.start, edges.len()).widened(spare),
            None => self.wide.rows(edges.start, edges.len()),
        }
    }
}
