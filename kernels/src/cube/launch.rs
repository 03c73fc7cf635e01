//! Vector sizes, outputs and grids for a launch, and the check that none of them overflows.

use burn::{backend::cubecl::dtype_to_storage_type, tensor::DType};
use burn_cubecl::{
    CubeDevice,
    kernel::{into_contiguous, untile},
    tensor::CubeTensor,
};
use cubecl::{calculate_cube_count_elemwise, prelude::*};

use super::{
    buffer::{LEAST_BYTES, dims, expect_countable, strides},
    matrix::{MatrixLaunch, matrix},
    optional::OptionalLaunch,
};
use crate::working_dtype;

/// The size of a cube whose units do not cooperate. One size, because each is another compilation.
///
/// With a size that divides 2,048, ptxas spills registers in order to fill a multiprocessor.
const UNITS: usize = 192;
/// The largest team, which must divide a cube.
pub(super) const MOST_TEAM: usize = 64;

/// The tensor with each row contiguous. Rows may be spaced out, as CUDA pads them.
pub(super) fn by_rows(tensor: CubeTensor) -> CubeTensor {
    let tensor = untile(tensor);
    let [rows, width] = dims(&tensor);
    if rows == 0 || width <= 1 || strides(&tensor)[1] == 1 { tensor } else { into_contiguous(tensor) }
}

/// What all launches of one kernel share.
#[derive(Clone)]
pub(super) struct Launcher {
    pub client: Client,
    device: CubeDevice,
    read: DType,
    pub written: DType,
    /// The number of features in a vector.
    pub vector: usize,
}

impl Launcher {
    /// Picks the widest vector that divides `run` and every row stride. The first matrix has the
    /// dtype that is read.
    pub fn new<'a>(run: usize, matrices: impl IntoIterator<Item = &'a CubeTensor>, written: DType) -> Self {
        let mut matrices = matrices.into_iter().peekable();
        let lead = *matrices.peek().expect("a kernel reads a matrix");
        // Vector sizes are powers of two, so one divides all if it divides their bits together.
        let bits = matrices.fold(run, |bits, matrix| bits | strides(matrix)[0]);
        Self::with_vectors_of(bits, lead, written)
    }

    /// Picks the widest vector that divides `run`, whatever the strides are. `lead` has the dtype that is read.
    pub fn with_vectors_of(run: usize, lead: &CubeTensor, written: DType) -> Self {
        let sizes = (lead.client).io_optimized_vector_sizes(working_dtype(lead.dtype).size());
        let vector = sizes.filter(|&size| run.is_multiple_of(size)).max();
        Self {
            client: lead.client.clone(),
            device: lead.device.clone(),
            read: lead.dtype,
            written,
            vector: vector.unwrap_or(1),
        }
    }

    /// A launcher that writes in the type that it computes in.
    pub fn wide(&self) -> Self {
        Self { written: working_dtype(self.written), ..self.clone() }
    }

    /// A kernel's `F`, `E` and `O`: what it computes in, reads and writes.
    pub fn types(&self) -> [ElemType; 3] {
        [working_dtype(self.written), self.read, self.written].map(dtype_to_storage_type)
    }

    /// `F`, `E`, `O` and `W`, the type of the edges' weights.
    pub fn types_with(&self, weights: &Option<CubeTensor>) -> [ElemType; 4] {
        let [working, read, written] = self.types();
        let weights = weights.as_ref().map(|weights| weights.dtype);
        [working, read, written, weights.map_or(working, dtype_to_storage_type)]
    }

    pub fn scalar(&self, value: f64) -> InputScalar {
        InputScalar::new(value, self.types()[0])
    }

    /// A grid of at least this many units that do not cooperate.
    pub fn grid(&self, units: usize) -> (CubeCount, CubeDim) {
        self.cubes(units.div_ceil(UNITS), UNITS)
    }

    /// At least `cubes` cubes of `units` each. Every launch gets its grid here.
    pub fn cubes(&self, cubes: usize, units: usize) -> (CubeCount, CubeDim) {
        expect_countable("cubes", cubes as u64 + 1);
        let count = calculate_cube_count_elemwise(&self.client, cubes, CubeDim::new_single());
        // A grid is rounded up when it is spread over several axes.
        if let CubeCount::Static(x, y, z) = count {
            let launched = [x, y, z].map(u64::from).iter().product::<u64>();
            expect_countable("units", launched * units as u64);
        }
        (count, CubeDim::new_1d(units as u32))
    }

    /// An uninitialised matrix without padding.
    pub fn output(&self, shape: [usize; 2]) -> CubeTensor {
        self.allocate(shape, self.written)
    }

    /// An uninitialised matrix in the working dtype.
    pub fn scratch(&self, shape: [usize; 2]) -> CubeTensor {
        self.allocate(shape, working_dtype(self.written))
    }

    fn allocate(&self, shape: [usize; 2], dtype: DType) -> CubeTensor {
        let handle = (self.client).empty((shape[0] * shape[1] * dtype.size()).max(LEAST_BYTES));
        let (client, device) = (self.client.clone(), self.device.clone());
        CubeTensor::new_contiguous(client, device, shape.into(), handle, dtype)
    }

    /// Binds a matrix in this launcher's vectors.
    pub fn bind<E: Float, N: Size>(&self, tensor: &CubeTensor) -> MatrixLaunch<E, N> {
        matrix(tensor, self.vector)
    }

    pub fn maybe_bind<E: Float, N: Size>(
        &self,
        tensor: Option<&CubeTensor>,
    ) -> OptionalLaunch<super::matrix::Matrix<E, N>> {
        tensor.map(|tensor| self.bind(tensor)).into()
    }
}
