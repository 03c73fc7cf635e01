//! Reference implementations of graph operations. They follow the definitions directly, in `f64`, and are not
//! optimised.
//!
//! Only the forward passes are implemented. [`differentiate`] derives the gradients by automatic differentiation, so
//! they cannot share a mistake with a hand-written backward pass.
//!
//! ```
//! use burn_gnn_check::reference::{Matrix, Reduction, aggregate, differentiate};
//!
//! let x = Matrix::new([3, 1], vec![1.0, 2.0, 3.0]);
//! let (sums, gradients) = differentiate(
//!     &[x],
//!     |inputs| aggregate(&inputs[0], &[(0, 1), (0, 2), (1, 2)], None, 3, Reduction::Sum),
//!     |dims| Matrix::from_fn(dims, |_, _| 1.0),
//! );
//! assert_eq!(sums.values(), [0.0, 1.0, 3.0]);
//! assert_eq!(gradients[0].values(), [2.0, 1.0, 0.0]);
//! ```

mod matrix;
mod number;

pub use matrix::Matrix;
pub use number::{Number, differentiate};

/// How a list of numbers is reduced to one. An empty list gives zero.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum Reduction {
    /// The sum.
    Sum,
    /// The mean.
    Mean,
    /// The maximum. Tied values share the gradient equally.
    Max,
    /// The minimum. Tied values share the gradient equally.
    Min,
}

impl Reduction {
    /// Reduces the numbers.
    pub fn apply(self, numbers: &[Number]) -> Number {
        if numbers.is_empty() {
            return 0.0.into();
        }
        let values = numbers.iter().map(|number| number.value());
        let extreme = match self {
            Self::Sum => return numbers.iter().copied().sum(),
            Self::Mean => return Self::Sum.apply(numbers) / numbers.len() as f64,
            _ if values.clone().any(f64::is_nan) => return f64::NAN.into(),
            Self::Max => values.fold(f64::NEG_INFINITY, f64::max),
            Self::Min => values.fold(f64::INFINITY, f64::min),
        };
        let tied: Vec<Number> = numbers.iter().copied().filter(|number| number.value() == extreme).collect();
        Self::Mean.apply(&tied).then(extreme, 1.0)
    }
}

/// Gathers rows: row `i` of the result is row `index[i]` of `x`.
pub fn gather(x: &Matrix, index: &[usize]) -> Matrix {
    Matrix::from_fn([index.len(), x.dims()[1]], |row, column| x[(index[row], column)])
}

/// Reduces rows by group: row `g` of the result is the reduction of the rows `i` of `x` for which `index[i]` is `g`.
pub fn scatter(x: &Matrix, index: &[usize], groups: usize, reduction: Reduction) -> Matrix {
    let mut members = vec![Vec::new(); groups];
    for (row, &group) in index.iter().enumerate() {
        members[group].push(row);
    }
    Matrix::from_fn([groups, x.dims()[1]], |group, column| {
        let numbers: Vec<Number> = members[group].iter().map(|&row| x[(row, column)]).collect();
        reduction.apply(&numbers)
    })
}

/// The softmax of each column within each group of rows, where row `i` belongs to group `index[i]`. A score of `-inf`
/// gives zero.
pub fn softmax(x: &Matrix, index: &[usize], groups: usize) -> Matrix {
    let greatest = scatter(x, index, groups, Reduction::Max);
    let powers = Matrix::from_fn(x.dims(), |row, column| match x[(row, column)] {
        score if score.value() == f64::NEG_INFINITY => 0.0.into(),
        score => (score - greatest[(index[row], column)].value()).exp(),
    });
    let totals = scatter(&powers, index, groups, Reduction::Sum);
    Matrix::from_fn(x.dims(), |row, column| match totals[(index[row], column)] {
        total if total.value() == 0.0 => 0.0.into(),
        total => powers[(row, column)] / total,
    })
}

/// Aggregates messages (an SpMM, for a sum): for each target node, reduces `weight * x[source]` over its incoming
/// `(source, target)` edges.
///
/// `weights` has a row per edge and a column per head. The columns of `x` are divided equally among the heads.
pub fn aggregate(
    x: &Matrix,
    edges: &[(usize, usize)],
    weights: Option<&Matrix>,
    targets: usize,
    reduction: Reduction,
) -> Matrix {
    let width = x.dims()[1];
    let messages = Matrix::from_fn([edges.len(), width], |edge, column| {
        let feature = x[(edges[edge].0, column)];
        weights.map_or(feature, |weights| feature * weights[(edge, column * weights.dims()[1] / width)])
    });
    let index: Vec<usize> = edges.iter().map(|&(_, target)| target).collect();
    scatter(&messages, &index, targets, reduction)
}

/// For each edge and head, the dot product of the features of the edge's source and target (an SDDMM).
pub fn edge_dot(sources: &Matrix, targets: &Matrix, edges: &[(usize, usize)], heads: usize) -> Matrix {
    let channels = sources.dims()[1] / heads;
    Matrix::from_fn([edges.len(), heads], |edge, head| {
        let (source, target) = edges[edge];
        let columns = head * channels..(head + 1) * channels;
        columns.map(|column| sources[(source, column)] * targets[(target, column)]).sum()
    })
}

/// GCN's symmetrically normalised aggregation: for each node `i`, the sum of
/// `weight * x[j] / sqrt(degree[i] * degree[j])` over the edges `j -> i`.
///
/// With `self_loops`, every node has exactly one self-loop. A node that has some keeps the last of them, and any other
/// node gets one with the given weight.
pub fn aggregate_normalized(
    x: &Matrix,
    edges: &[(usize, usize)],
    weights: Option<&Matrix>,
    self_loops: Option<f64>,
) -> Matrix {
    let nodes = x.dims()[0];
    let mut loops = vec![self_loops.map(Number::from); nodes];
    let mut weighted = Vec::new();
    for (edge, &(source, target)) in edges.iter().enumerate() {
        let weight = weights.map_or(1.0.into(), |weights| weights[(edge, 0)]);
        if source == target && self_loops.is_some() {
            loops[source] = Some(weight);
        } else {
            weighted.push(((source, target), weight));
        }
    }
    weighted.extend(loops.into_iter().enumerate().filter_map(|(node, weight)| Some(((node, node), weight?))));

    let mut degrees = vec![Number::from(0.0); nodes];
    for &((_, target), weight) in &weighted {
        degrees[target] = degrees[target] + weight;
    }
    let normalized = Matrix::from_fn([weighted.len(), 1], |edge, _| {
        let ((source, target), weight) = weighted[edge];
        match degrees[source].value() * degrees[target].value() {
            0.0 => 0.0.into(),
            _ => weight / (degrees[source].sqrt() * degrees[target].sqrt()),
        }
    });
    let edges: Vec<_> = weighted.iter().map(|&(edge, _)| edge).collect();
    aggregate(x, &edges, Some(&normalized), nodes, Reduction::Sum)
}
