//! Training on forces and stresses, which are derivatives of the model's output.

pub(super) mod gradient;
pub(super) mod loss;
pub(super) mod smoothness;
