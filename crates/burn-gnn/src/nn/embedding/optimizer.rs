use serde::{Deserialize, Serialize};

/// The optimiser of an [`EmbeddingTable`](super::EmbeddingTable). It updates only the rows that were looked up in a
/// training step, and leaves the other rows and their moments unchanged.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub enum SparseOptimizer {
    /// Adam, which stores two moments per value. Its bias correction uses the step count of the whole table.
    Adam {
        /// The decay rate of the first moment.
        beta_1: f32,
        /// The decay rate of the second moment.
        beta_2: f32,
        /// The constant that is added to the square root of the second moment.
        epsilon: f32,
    },
    /// Adagrad, which stores one sum of squared gradients per value.
    Adagrad {
        /// The constant that is added to the square root of the sum of squared gradients.
        epsilon: f32,
    },
}

impl SparseOptimizer {
    /// Adam with the usual settings.
    pub const ADAM: Self = Self::Adam { beta_1: 0.9, beta_2: 0.999, epsilon: 1e-8 };
    /// Adagrad with the usual settings.
    pub const ADAGRAD: Self = Self::Adagrad { epsilon: 1e-10 };

    pub(super) fn moments(self) -> usize {
        if matches!(self, Self::Adam { .. }) { 2 } else { 1 }
    }

    /// Updates one row. `moments` holds the row's second moments, followed for Adam by its first. `step` counts from 1.
    pub(super) fn update(self, row: &mut [f32], moments: &mut [f32], grad: &[f32], rate: f32, step: f32) {
        let (squares, means) = moments.split_at_mut(row.len());
        let values = row.iter_mut().zip(squares).zip(grad);
        match self {
            Self::Adam { beta_1, beta_2, epsilon } => {
                let [of_mean, of_square] = [beta_1, beta_2].map(|beta| 1.0 - beta.powf(step));
                for (((value, square), grad), mean) in values.zip(means) {
                    *mean = beta_1 * *mean + (1.0 - beta_1) * grad;
                    *square = beta_2 * *square + (1.0 - beta_2) * grad * grad;
                    *value -= rate * (*mean / of_mean) / ((*square / of_square).sqrt() + epsilon);
                }
            }
            Self::Adagrad { epsilon } => {
                for ((value, square), grad) in values {
                    *square += grad * grad;
                    *value -= rate * grad / (square.sqrt() + epsilon);
                }
            }
        }
    }
}
