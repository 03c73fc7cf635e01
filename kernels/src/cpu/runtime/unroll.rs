//! Loops over a few registers, in a form that is certain to be unrolled.

/// An array of `K` values, without a closure that might not be inlined, or an iterator for the
/// compiler to take apart at each use.
macro_rules! each {
    ($like:expr, |$k:ident| $value:expr) => {{
        let mut all = $like;
        let mut $k = 0;
        while $k < all.len() {
            all[$k] = $value;
            $k += 1;
        }
        all
    }};
}

pub(crate) use each;
