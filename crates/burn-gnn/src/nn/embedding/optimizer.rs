use serde::{Deserialize, Serialize};

/// How an [`EmbeddingTable`](super::EmbeddingTable) updates the rows that a step used. The others,
/// and their moments, stay as they are.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub enum SparseOptimizer {
    /// Adam, with two moments per value. Its bias correction counts the table's steps.
    Adam {
        /// The decay of the mean.
        beta_1: f32,
        /// The decay of the mean square.
        beta_2: f32,
        /// Added to the root of the mean square.
        epsilon: f32,
    },
    /// Adagrad, with one moment per value.
    Adagrad {
        /// Added to the root of the sum of squares.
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

    /// Updates one row, whose moments lie one after the other. `step` counts from 1.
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
