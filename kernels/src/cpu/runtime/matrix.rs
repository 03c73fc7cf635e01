//! Borrowed views of Flex tensors.

use burn_flex::FlexTensor;
use burn_gnn_graph::CsrView;

use super::{real::Real, stored::Stored, tile::prefetch};
use crate::spec::Adjacency;

pub(crate) fn dims(tensor: &FlexTensor) -> [usize; 2] {
    tensor.layout().shape().dims()
}

/// A matrix whose rows are each contiguous. They may be spaced out, or all the same row.
#[derive(Clone, Copy)]
pub(crate) struct Matrix<'a, T> {
    /// From the first element to the end of the buffer.
    pub values: &'a [T],
    pub stride: usize,
    pub rows: usize,
    pub width: usize,
}

impl<'a, T: Stored> Matrix<'a, T> {
    /// Views the tensor, first replacing it by a copy if its layout does not allow that.
    pub fn of(tensor: &'a mut FlexTensor) -> Self {
        let [rows, width] = dims(tensor);
        let strides = tensor.layout().strides();
        if strides[0] < 0 || (strides[1] != 1 && width > 1) {
            *tensor = tensor.to_contiguous();
        }
        let stride = tensor.layout().strides()[0] as usize;
        Self { values: from_first_element(tensor), stride, rows, width }
    }

    /// Row after row.
    pub fn packed(values: &'a [T], [rows, width]: [usize; 2]) -> Self {
        Self { values, stride: width, rows, width }
    }

    #[inline]
    pub fn row(&self, row: usize) -> &'a [T] {
        &self.values[row * self.stride..][..self.width]
    }

    /// The row and all that follows it, so that a load of its last register needs no mask.
    #[inline]
    pub fn onwards(&self, row: usize) -> &'a [T] {
        &self.values[row * self.stride..]
    }

    #[inline]
    pub fn prefetch_row(&self, row: usize) {
        prefetch(self.values, row * self.stride, self.width);
    }

    /// The columns of one head, where each has `channels`.
    #[inline]
    pub fn head(self, head: usize, channels: usize) -> Self {
        self.columns(head * channels, channels)
    }

    #[inline]
    pub fn columns(self, first: usize, count: usize) -> Self {
        Self { values: self.values.get(first..).unwrap_or_default(), width: count, ..self }
    }

    pub fn strided(self) -> Strided<'a, T> {
        Strided { values: self.values, strides: [self.stride, 1], dims: [self.rows, self.width] }
    }
}

/// A matrix with any strides that are not negative, such as a transpose.
#[derive(Clone, Copy)]
pub(crate) struct Strided<'a, T> {
    pub values: &'a [T],
    pub strides: [usize; 2],
    pub dims: [usize; 2],
}

impl<'a, T: Stored> Strided<'a, T> {
    pub fn of(tensor: &'a mut FlexTensor) -> Self {
        if tensor.layout().strides().iter().any(|&stride| stride < 0) {
            *tensor = tensor.to_contiguous();
        }
        let strides = [0, 1].map(|axis| tensor.layout().strides()[axis] as usize);
        Self { dims: dims(tensor), values: from_first_element(tensor), strides }
    }

    /// Row after row.
    pub fn packed(values: &'a [T], dims: [usize; 2]) -> Self {
        Self { values, strides: [dims[1], 1], dims }
    }

    #[inline(always)]
    pub fn at(&self, row: usize, column: usize) -> T::Real {
        self.values[row * self.strides[0] + column * self.strides[1]].widen()
    }

    /// Copies the values, row after row.
    pub fn widen_into(self, out: &mut [T::Real]) {
        let [rows, width] = self.dims;
        if self.strides == [width, 1] {
            return T::widen_all(&self.values[..rows * width], out);
        }
        for (row, out) in out.chunks_exact_mut(width.max(1)).enumerate() {
            if self.strides[1] == 1 {
                T::widen_all(&self.values[row * self.strides[0]..][..width], out);
            } else {
                out.iter_mut().enumerate().for_each(|(column, value)| *value = self.at(row, column));
            }
        }
    }

    /// A view, or for half precision a copy in `spare`, as a product needs it.
    pub fn widened(self, spare: &'a mut Vec<T::Real>) -> Strided<'a, T::Real> {
        let Self { values, strides, dims } = self;
        if !T::IS_HALF {
            return Strided { values: bytemuck::cast_slice(values), strides, dims };
        }
        if strides[0] == 1 && strides[1] != 1 {
            return self.transposed().widened(spare).transposed();
        }
        self.copied(spare)
    }

    /// A copy in `spare`, row after row.
    pub fn copied<'s>(self, spare: &'s mut Vec<T::Real>) -> Strided<'s, T::Real> {
        spare.resize(self.dims[0] * self.dims[1], T::Real::of(0.0));
        self.widen_into(spare);
        Strided::packed(spare, self.dims)
    }

    pub fn transposed(self) -> Self {
        let flip = |[a, b]: [usize; 2]| [b, a];
        Self { strides: flip(self.strides), dims: flip(self.dims), ..self }
    }

    #[inline(always)]
    pub fn columns(self, first: usize, count: usize) -> Self {
        self.transposed().rows(first, count).transposed()
    }

    /// `count` rows from `first`, of which there is at least one.
    pub fn rows(self, first: usize, count: usize) -> Self {
        let values = self.values.get(first * self.strides[0]..).unwrap_or_default();
        Self { values, dims: [count, self.dims[1]], ..self }
    }
}

fn from_first_element<T: Stored>(tensor: &FlexTensor) -> &[T] {
    if tensor.layout().num_elements() == 0 {
        return &[];
    }
    &tensor.storage()[tensor.layout().start_offset()..]
}

pub(crate) fn words(tensor: &FlexTensor) -> &[u32] {
    if tensor.layout().num_elements() == 0 {
        return &[];
    }
    tensor.as_slice().expect("indices are uploaded as contiguous u32")
}

pub(crate) fn csr(adjacency: &Adjacency<FlexTensor>) -> CsrView<'_> {
    // A client cannot tell a server's backend, so it sends what a GPU needs too.
    let shape = adjacency.shape;
    CsrView::new(shape, &words(&adjacency.words)[..shape.words()])
}
