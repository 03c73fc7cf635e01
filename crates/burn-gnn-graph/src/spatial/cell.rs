//! Periodic boundary conditions: unit cells, and the periodic images that a neighbour search must visit.

use crate::GraphError;

/// A vector counts as linearly dependent if the sine of its angle to the span of the earlier vectors is below this.
const LEAST_SINE: f64 = 1e-6;
/// How many cells away a position may lie, so that any shift fits an `i32`.
const MAX_OFFSET: f64 = (1 << 28) as f64;
/// The maximum number of periodic images that one node's search may visit.
pub(crate) const MAX_IMAGES: usize = 1 << 24;
/// A margin for rounding errors in fractional coordinates.
const SLACK: f64 = 1e-6;

/// A unit cell for periodic boundary conditions. It may have any shape, and be periodic along some or all of its
/// lattice vectors.
///
/// ```
/// # use burn_gnn_graph::{GraphError, PeriodicCell};
/// // A hexagonal sheet, which does not repeat along its third vector.
/// let vectors = [[2.46, 0.0, 0.0], [-1.23, 2.13, 0.0], [0.0, 0.0, 0.0]];
/// let sheet = PeriodicCell::new(&vectors, &[true, true, false])?;
///
/// assert!(PeriodicCell::new(&vectors, &[true; 3]).is_err());
/// # Ok::<(), GraphError>(())
/// ```
#[derive(Debug, Clone, PartialEq)]
pub struct PeriodicCell {
    dims: usize,
    /// The periodic axes only.
    axes: Vec<Axis>,
    /// The length, area or volume that the periodic axes span.
    volume: f64,
}

#[derive(Debug, Clone, PartialEq)]
struct Axis {
    index: usize,
    vector: Vec<f64>,
    /// The reciprocal vector, whose dot product with a position is the fractional coordinate along `vector`.
    dual: Vec<f64>,
}

impl PeriodicCell {
    /// Builds a cell from its lattice vectors, which are the rows of a `[dims, dims]` matrix. `periodic` says whether
    /// the cell repeats along each of them. The values of a non-periodic vector are not used, and may be zero.
    ///
    /// # Errors
    ///
    /// If `vectors` is not square, `periodic` does not have an entry for each vector, or the periodic vectors are not
    /// finite and linearly independent.
    pub fn new(vectors: &[impl AsRef<[f64]>], periodic: &[bool]) -> Result<Self, GraphError> {
        let dims = vectors.len();
        if periodic.len() != dims {
            let what = "the list of periodic axes";
            return Err(GraphError::length(what, periodic.len(), dims));
        }
        let mut cell = Self::open(dims);
        for (index, vector) in vectors.iter().enumerate() {
            let vector: &[f64] = vector.as_ref();
            if vector.len() != dims {
                return Err(GraphError::length("a cell vector", vector.len(), dims));
            }
            if periodic[index] {
                cell.add_axis(index, vector)?;
            }
        }
        Ok(cell)
    }

    /// A cell with no periodic axis.
    pub(super) fn open(dims: usize) -> Self {
        Self { dims, axes: Vec::new(), volume: 1.0 }
    }

    /// One step of Gram-Schmidt, which keeps each dual orthogonal to all the other vectors.
    fn add_axis(&mut self, index: usize, vector: &[f64]) -> Result<(), GraphError> {
        let mut normal = vector.to_vec();
        for axis in &self.axes {
            add_scaled(&mut normal, -dot(&axis.dual, vector), &axis.vector);
        }
        let squared = dot(&normal, &normal);
        if !squared.is_normal() || squared <= LEAST_SINE * LEAST_SINE * dot(vector, vector) {
            return Err(GraphError::SingularCell { axis: index });
        }
        let dual: Vec<f64> = normal.iter().map(|part| part / squared).collect();
        for axis in &mut self.axes {
            let overlap = dot(&axis.dual, vector);
            add_scaled(&mut axis.dual, -overlap, &dual);
        }
        self.volume *= squared.sqrt();
        self.axes.push(Axis { index, vector: vector.to_vec(), dual });
        Ok(())
    }

    pub(super) fn dims(&self) -> usize {
        self.dims
    }

    pub(super) fn repeats(&self) -> bool {
        !self.axes.is_empty()
    }

    /// Wraps a position into the cell, and writes how many cells away it was to `offset`. Returns `None` if that is too
    /// many.
    pub(super) fn wrap(&self, position: &mut [f64], offset: &mut [i32]) -> Option<()> {
        for axis in &self.axes {
            let cells = dot(&axis.dual, position).floor();
            if !(-MAX_OFFSET..=MAX_OFFSET).contains(&cells) {
                return None;
            }
            add_scaled(position, -cells, &axis.vector);
            offset[axis.index] = cells as i32;
        }
        Some(())
    }

    /// Converts a shift in cells to a Cartesian translation: the sum of the lattice vectors, each times its shift.
    pub(super) fn translate(&self, shift: &[i32], translation: &mut [f64]) {
        translation.fill(0.0);
        for axis in &self.axes {
            add_scaled(translation, f64::from(shift[axis.index]), &axis.vector);
        }
    }

    /// A radius that holds somewhat more than `wanted` of `nodes` evenly spread nodes.
    pub(super) fn likely_radius(&self, wanted: usize, nodes: usize) -> f64 {
        if !self.repeats() {
            return f64::INFINITY;
        }
        let volume = self.volume * wanted as f64 / nodes as f64;
        (0.75 * volume.powf((self.axes.len() as f64).recip())).max(f64::MIN_POSITIVE)
    }

    /// An upper bound on the number of images that come within `radius` of any position.
    pub(super) fn most_images(&self, radius: f64) -> f64 {
        let along = |axis: &Axis| 2.0 * axis.reach(radius) + 2.0;
        self.axes.iter().map(along).product()
    }

    /// The images that may come within `radius` of a wrapped position. `None` if too many.
    pub(super) fn images(&self, position: &[f64], radius: f64) -> Option<Images> {
        let (mut spans, mut count) = (Vec::new(), 1.0);
        for axis in &self.axes {
            let (fraction, reach) = (dot(&axis.dual, position), axis.reach(radius));
            let first = (fraction - 1.0 - reach).ceil().min(0.0);
            let len = (fraction + reach).floor().max(0.0) - first + 1.0;
            count *= len;
            spans.push(Span { axis: axis.index, first: first as i32, len: len as u32 });
        }
        (count <= MAX_IMAGES as f64).then_some(Images { spans })
    }
}

impl Axis {
    /// How far the fractional coordinate can change over this distance.
    fn reach(&self, distance: f64) -> f64 {
        distance * dot(&self.dual, &self.dual).sqrt() + SLACK
    }
}

/// A box of shifts around zero, numbered in lexicographic order.
pub(super) struct Images {
    spans: Vec<Span>,
}

struct Span {
    axis: usize,
    first: i32,
    len: u32,
}

impl Images {
    /// The image that is the cell itself.
    pub fn home(&self) -> u32 {
        let digit = |image: u32, span: &Span| image * span.len + span.first.unsigned_abs();
        self.spans.iter().fold(0, digit)
    }

    /// All images, starting with the cell itself. It holds the nearest nodes, which rule out most of the others.
    pub fn home_first(&self) -> impl Iterator<Item = u32> {
        let count: u32 = self.spans.iter().map(|span| span.len).product();
        (self.home()..count).chain(0..self.home())
    }

    /// Writes an image's shift along the axes that repeat.
    pub fn shift(&self, mut image: u32, shift: &mut [i32]) {
        for span in self.spans.iter().rev() {
            shift[span.axis] = span.first + (image % span.len) as i32;
            image /= span.len;
        }
    }
}

fn dot(a: &[f64], b: &[f64]) -> f64 {
    a.iter().zip(b).map(|(a, b)| a * b).sum()
}

fn add_scaled(sum: &mut [f64], factor: f64, vector: &[f64]) {
    for (sum, part) in sum.iter_mut().zip(vector) {
        *sum += factor * part;
    }
}
