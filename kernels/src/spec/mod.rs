//! What each kernel computes, and from which operands.
//!
//! A description is generic in its float matrices `F` and its `u32` arrays `I`. [`Kernel::map`]
//! turns tensors into shapes to check, into fusion's descriptions, or into a backend's own types.

mod adam;
mod aggregate;
mod attention;
mod dense;
mod epilogue;
mod gated;
mod index;
mod index_rules;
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
pub use normalize::*;
pub use rowwise::*;
pub use segment::*;

/// The rows and columns of a float operand.
pub type Dims = [usize; 2];

/// What every kernel states about itself, beside the [`Role`] of each float operand. Nothing has a default, so a
/// kernel that leaves something out does not compile.
trait Spec {
    /// What it writes. Panics unless the operands fit each other; an index operand is given as its length.
    fn outputs(&self) -> Vec<Written>;

    /// The largest buffer that a GPU allocates beside outputs that are `width` wide together, in the working dtype.
    /// The partial sums of a dense product do not count, as they are smaller than its input.
    fn scratch(&self, width: usize) -> Dims;

    /// States what the values of its index operands must be. Each operand is given as a number that identifies it.
    #[cfg_attr(not(feature = "remote"), allow(dead_code, reason = "only a server checks indices"))]
    fn index_rules(&self, rules: &mut IndexRules);
}

const NO_SCRATCH: Dims = [0, 0];

/// The dtypes that a float operand may have.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Role {
    /// That of the kernel's main input.
    Matrix,
    /// That of the main input, or the working dtype.
    Weights,
    /// The working dtype.
    Wide,
}

/// One output of a kernel.
#[derive(Clone, Copy)]
pub(crate) struct Written {
    pub shape: Dims,
    /// Whether it always has the working dtype, as statistics and sums over all rows do. If the first output
    /// does, the kernel reads no half precision either.
    pub is_wide: bool,
}

impl Written {
    /// In the dtype of the main input.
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
            #[allow(unused_variables, reason = "some kernels have no indices")]
            pub(crate) fn map<G, J>(self, float: &impl Fn(F, Role) -> G, int: &impl Fn(I) -> J) -> $name<G, J> {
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
    (@both $value:expr, $float:ident, $int:ident) => { $value.map($float, $int) };
    (@maybe_both $value:expr, $float:ident, $int:ident) => { $value.map(|part| part.map($float, $int)) };
}
pub(crate) use operands;

/// Lists the kernels, each with the operand that gives the output its device and dtype.
macro_rules! kernels {
    ($($name:ident => $($lead:ident).+,)*) => {
        /// Any kernel.
        #[derive(Debug, Clone)]
        #[cfg_attr(feature = "remote", derive(serde::Serialize, serde::Deserialize))]
        pub enum Kernel<F, I> {
            $(#[doc = concat!("See [`", stringify!($name), "`].")] $name($name<F, I>),)*
        }

        impl<F, I> Kernel<F, I> {
            /// Converts every operand, always in the same order.
            pub fn map<G, J>(self, float: &impl Fn(F) -> G, int: &impl Fn(I) -> J) -> Kernel<G, J> {
                self.map_with_roles(&|operand, _| float(operand), int)
            }

            pub(crate) fn map_with_roles<G, J>(
                self,
                float: &impl Fn(F, Role) -> G,
                int: &impl Fn(I) -> J,
            ) -> Kernel<G, J> {
                match self { $(Self::$name(kernel) => Kernel::$name(kernel.map(float, int)),)* }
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
    ExtremeBackward => shares,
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
