//! Whole models.

pub(super) mod jumping_knowledge;
pub(super) mod stack;
