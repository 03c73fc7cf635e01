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
pub use normalize::*;
pub use rowwise::*;
pub use segment::*;

/// The rows and columns of a float operand.
pub type Dims = [usize; 2];

/// Defines a struct of operands together with its `map`. Each field is tagged with how it maps.
macro_rules! operands {
    (
        $(#[$doc:meta])*
        $name:ident { $($(#[$field_doc:meta])* $how:ident $field:ident: $type:ty,)* }
    ) => {
        $(#[$doc])*
        #[derive(Debug, Clone)]
        #[cfg_attr(feature = "remote", derive(serde::Serialize, serde::Deserialize))]
        pub struct $name<F, I> { $($(#[$field_doc])* pub $field: $type,)* }

        impl<F, I> $name<F, I> {
            #[allow(unused_variables, reason = "some kernels have no indices")]
            pub(crate) fn map<G, J>(self, float: &impl Fn(F) -> G, int: &impl Fn(I) -> J) -> $name<G, J> {
                $name { $($field: operands!(@$how self.$field, float, int),)* }
            }
        }
    };
    (@plain $value:expr, $float:ident, $int:ident) => { $value };
    (@marker $value:expr, $float:ident, $int:ident) => { std::marker::PhantomData };
    (@float $value:expr, $float:ident, $int:ident) => { $float($value) };
    (@int $value:expr, $float:ident, $int:ident) => { $int($value) };
    (@maybe_float $value:expr, $float:ident, $int:ident) => { $value.map($float) };
    (@maybe_int $value:expr, $float:ident, $int:ident) => { $value.map($int) };
    (@floats $value:expr, $float:ident, $int:ident) => { $value.map($float) };
    (@ints $value:expr, $float:ident, $int:ident) => { $value.map($int) };
    (@maybe_floats $value:expr, $float:ident, $int:ident) => { $value.map(|part| part.map($float)) };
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
            /// Checks that the operands fit each other.
            pub(crate) fn output_shapes(&self) -> Vec<Dims> {
                match self { $(Self::$name(kernel) => kernel.output_shape().listed(),)* }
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
    Finish => x,
    FinishBackward => grad,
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

/// The shape of a kernel's output, or those of several.
trait Shapes {
    fn listed(self) -> Vec<Dims>;
}

impl Shapes for Dims {
    fn listed(self) -> Vec<Dims> {
        vec![self]
    }
}

impl Shapes for Vec<Dims> {
    fn listed(self) -> Vec<Dims> {
        self
    }
}

impl Kernel<Dims, usize> {
    /// The largest buffer that a GPU allocates beside `outputs`, in the working dtype: mostly the
    /// pieces of hubs. The partial sums of a dense product are smaller than its input.
    pub(crate) fn scratch(&self, outputs: &[Dims]) -> Dims {
        let width = outputs.iter().map(|[_, width]| width).sum();
        let pieces = |adjacency: &Adjacency<usize>| adjacency.schedule.pieces as usize;
        match self {
            Self::Aggregate(Aggregate { messages, .. })
            | Self::TieShares(TieShares { messages, .. })
            | Self::ExtremeBackward(ExtremeBackward { messages, .. })
            | Self::AddRows(AddRows { messages: Some(messages), .. }) => [pieces(&messages.adjacency), width],
            Self::SharedBackward(SharedBackward { by_source, .. }) => {
                [outputs[0][0].max(pieces(&by_source.adjacency)), by_source.heads * width]
            }
            Self::Attend(Attend { attention }) => [pieces(&attention.adjacency), width],
            Self::AttendBackward(kernel) => {
                let by_source = kernel.by_source.as_ref().map_or(0, pieces);
                [pieces(&kernel.attention.adjacency).max(by_source), width]
            }
            Self::GatedSum(GatedSum { adjacency, .. }) | Self::SegmentGram(SegmentGram { groups: adjacency, .. }) => {
                [pieces(adjacency), width]
            }
            Self::Softmax(Softmax { groups, .. }) => [groups.shape.rows.max(pieces(groups)), 2 * width],
            _ => [0, 0],
        }
    }
}

#[track_caller]
fn expect_dims(what: &str, actual: Dims, expected: Dims) {
    assert!(actual == expected, "kernel operand `{what}` is {actual:?}, expected {expected:?}");
}
