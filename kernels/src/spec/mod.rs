//! Descriptions of the kernels: what each one computes, and from which operands.
//!
//! The sparse kernels are [`Aggregate`], a sparse-dense matrix multiplication (SpMM), [`EdgeDot`], a sampled
//! dense-dense matrix multiplication (SDDMM), and fused variants such as [`Attend`] and [`GatedSum`]. They read the
//! graph as a CSR [`Adjacency`]. In a forward pass its rows are usually the target nodes, and its columns the source
//! nodes.
//!
//! A description is generic over the type `F` of its float matrices and the type `I` of its `u32` arrays.
//! [`Kernel::map`] converts its tensors into shapes to check, into the tensor descriptions of Burn's fusion, or into a
//! backend's own types.
//!
//! The *working dtype* is the one that a kernel computes in: f64 for f64 inputs, and otherwise f32.

mod adam;
mod aggregate;
mod attention;
mod dense;
mod epilogue;
mod gated;
mod index;
mod index_rules;
mod loss;
mod normalize;
mod rowwise;
mod segment;

pub use adam::*;
pub use aggregate::*;
pub use attention::*;
pub use dense::*;
pub use epilogue::*;
pub use gated::*;
pub use index::*;
#[cfg(feature = "remote")]
pub(crate) use index_rules::IndexRule;
use index_rules::IndexRules;
pub use loss::*;
pub use normalize::*;
pub use rowwise::*;
pub use segment::*;

/// The shape of a float operand, as `[rows, columns]`.
pub type Dims = [usize; 2];

/// The facts that every kernel must state, besides the [`Role`] of each float operand. No method has a default, so a
/// kernel that omits one does not compile.
trait Spec {
    /// The kernel's outputs. Panics if the operands' shapes are inconsistent. An index operand is given as its length.
    fn outputs(&self) -> Vec<Written>;

    /// The shape of the largest temporary buffer that a GPU allocates, in the working dtype. `width` is the total
    /// number of columns of the outputs. The partial sums of a dense product are not counted, as they are smaller than
    /// its input.
    fn scratch(&self, width: usize) -> Dims;

    /// States the rules that the values of the index operands must satisfy. Each operand is given as a number that
    /// identifies it.
    #[cfg_attr(not(feature = "remote"), allow(dead_code, reason = "only a server checks indices"))]
    fn index_rules(&self, rules: &mut IndexRules);
}

const NO_SCRATCH: Dims = [0, 0];

/// The dtypes that a float operand may have.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Role {
    /// The dtype of the kernel's main input.
    Matrix,
    /// The dtype of the main input, or the working dtype.
    Weights,
    /// The working dtype.
    Wide,
}

/// One output of a kernel.
#[derive(Clone, Copy)]
pub(crate) struct Written {
    pub shape: Dims,
    /// Whether the output always has the working dtype, as statistics and sums over all rows do. If the first output
    /// does, the kernel's half-precision inputs are also converted to the working dtype first.
    pub is_wide: bool,
}

impl Written {
    /// An output in the dtype of the main input.
    fn stored(shape: Dims) -> Self {
        Self { shape, is_wide: false }
    }

    fn wide(shape: Dims) -> Self {
        Self { shape, is_wide: true }
    }
}

/// Defines a struct of operands together with its `map`. Each field is tagged with how it maps, and each field of
/// floats with its [`Role`].
macro_rules! operands {
    (
        $(#[$doc:meta])*
        $name:ident { $($(#[$field_doc:meta])* $how:ident $(($role:ident))? $field:ident: $type:ty,)* }
    ) => {
        $(#[$doc])*
        #[derive(Debug, Clone)]
        #[cfg_attr(feature = "remote", derive(serde::Serialize, serde::Deserialize))]
        pub struct $name<F, I> { $($(#[$field_doc])* pub $field: $type,)* }

        impl<F, I> $name<F, I> {
            #[allow(dead_code, reason = "only some of a GPU's kernels convert their own operands")]
            pub(crate) fn map<G, J>(self, float: &impl Fn(F) -> G, int: &impl Fn(I) -> J) -> $name<G, J> {
                self.map_with_roles(&|operand, _| float(operand), int)
            }

            #[allow(unused_variables, reason = "some kernels have no indices")]
            pub(super) fn map_with_roles<G, J>(
                self,
                float: &impl Fn(F, Role) -> G,
                int: &impl Fn(I) -> J,
            ) -> $name<G, J> {
                $name { $($field: operands!(@$how $($role)? self.$field, float, int),)* }
            }
        }
    };
    (@plain $value:expr, $float:ident, $int:ident) => { $value };
    (@marker $value:expr, $float:ident, $int:ident) => { std::marker::PhantomData };
    (@float $role:ident $value:expr, $float:ident, $int:ident) => { $float($value, Role::$role) };
    (@int $value:expr, $float:ident, $int:ident) => { $int($value) };
    (@maybe_float $role:ident $value:expr, $float:ident, $int:ident) => { $value.map(|one| $float(one, Role::$role)) };
    (@maybe_int $value:expr, $float:ident, $int:ident) => { $value.map($int) };
    (@floats $role:ident $value:expr, $float:ident, $int:ident) => { $value.map(|one| $float(one, Role::$role)) };
    (@ints $value:expr, $float:ident, $int:ident) => { $value.map($int) };
    (@maybe_floats $role:ident $value:expr, $float:ident, $int:ident) => {
        $value.map(|part| part.map(|one| $float(one, Role::$role)))
    };
    (@maybe_ints $value:expr, $float:ident, $int:ident) => { $value.map(|part| part.map($int)) };
    (@both $value:expr, $float:ident, $int:ident) => { $value.map_with_roles($float, $int) };
    (@maybe_both $value:expr, $float:ident, $int:ident) => { $value.map(|part| part.map_with_roles($float, $int)) };
}
pub(crate) use operands;

/// Lists the kernels, each with the operand that gives the output its device and dtype.
macro_rules! kernels {
    ($($name:ident => $($lead:ident).+,)*) => {
        /// The description of any one of the kernels.
        #[derive(Debug, Clone)]
        #[cfg_attr(feature = "remote", derive(serde::Serialize, serde::Deserialize))]
        pub enum Kernel<F, I> {
            $(#[doc = concat!("See [`", stringify!($name), "`].")] $name($name<F, I>),)*
        }

        impl<F, I> Kernel<F, I> {
            /// Converts every float operand with `float` and every index operand with `int`, always in the same order.
            pub fn map<G, J>(self, float: &impl Fn(F) -> G, int: &impl Fn(I) -> J) -> Kernel<G, J> {
                self.map_with_roles(&|operand, _| float(operand), int)
            }

            pub(crate) fn map_with_roles<G, J>(
                self,
                float: &impl Fn(F, Role) -> G,
                int: &impl Fn(I) -> J,
            ) -> Kernel<G, J> {
                match self { $(Self::$name(kernel) => Kernel::$name(kernel.map_with_roles(float, int)),)* }
            }

            /// The kernel's name.
            pub fn name(&self) -> &'static str {
                match self { $(Self::$name(_) => concat!("burn_gnn::", stringify!($name)),)* }
            }

            pub(crate) fn lead(&self) -> &F {
                match self { $(Self::$name(kernel) => &kernel.$($lead).+,)* }
            }
        }

        impl Kernel<Dims, usize> {
            fn spec(&self) -> &dyn Spec {
                match self { $(Self::$name(kernel) => kernel,)* }
            }
        }

        $(impl<F, I> From<$name<F, I>> for Kernel<F, I> {
            fn from(kernel: $name<F, I>) -> Self {
                Self::$name(kernel)
            }
        })*
    };
}

kernels! {
    Aggregate => x,
    TieShares => grad,
    ExtremeBackward => grad,
    EdgeDot => at_rows,
    Gather => x,
    AddRows => total,
    Softmax => x,
    ApplyEpilogue => x,
    EpilogueBackward => grad,
    Dense => x,
    Gram => grad,
    SharedBackward => grad,
    Attend => attention.values,
    AttendBackward => grad,
    GatedSum => gated.sources,
    GatedEdges => gated.sources,
    SegmentDense => x,
    SegmentGram => grad,
    ScaledAdd => x,
    HeadDots => x,
    HeadDotsBackward => dots.x,
    BatchNorm => x,
    BatchNormBackward => grad,
    Adam => parameter,
    CrossEntropy => logits,
}

impl Kernel<Dims, usize> {
    /// See [`Spec::outputs`].
    pub(crate) fn outputs(&self) -> Vec<Written> {
        self.spec().outputs()
    }

    /// See [`Spec::scratch`].
    pub(crate) fn scratch(&self, outputs: &[Written]) -> Dims {
        self.spec().scratch(outputs.iter().map(|output| output.shape[1]).sum())
    }

    /// See [`Spec::index_rules`].
    #[cfg(feature = "remote")]
    pub(crate) fn index_rules(&self) -> Vec<(usize, IndexRule)> {
        let mut rules = IndexRules::default();
        self.spec().index_rules(&mut rules);
        rules.0
    }
}

#[track_caller]
fn expect_dims(what: &str, actual: Dims, expected: Dims) {
    assert!(actual == expected, "kernel operand `{what}` is {actual:?}, expected {expected:?}");
}
