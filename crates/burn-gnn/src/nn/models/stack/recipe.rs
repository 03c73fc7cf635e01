//! How a saved model rebuilds a ready-made stack.

use burn::{module::ModuleDisplay, prelude::*};
use serde::{Deserialize, Serialize};

use super::{Stack, StackConfig};
use crate::{
    nn::AnyLayer,
    reflect::{
        hint::{Hint, hints},
        names::STACK,
    },
};

/// All that makes a ready-made stack again. This type is part of a saved model's format.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub(crate) struct Recipe {
    config: StackConfig,
    kind: Kind,
    /// Whether the layers are in [`AnyLayer`]s, whose variant is in the keys of the weights.
    is_wrapped: bool,
}

#[derive(Debug, Clone, Copy, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Kind {
    Gcn,
    Sage,
    Gin,
    Gat { heads: usize },
}

impl Recipe {
    /// That of a model which is a ready-made stack.
    pub fn of<M: Module>(model: &M) -> Option<Self> {
        let of_stack = hints(model).into_iter().find(|hint| hint.depth == 0 && hint.owner == STACK)?;
        serde_json::from_str(&of_stack.value).ok()
    }

    /// Makes the stack, and has `fill` give it its weights.
    pub fn init<F: Fill>(&self, fill: &F, device: &Device) -> Result<Stack, F::Error> {
        match self.kind {
            Kind::Gcn => self.filled(self.config.init_gcn(device), fill),
            Kind::Sage => self.filled(self.config.init_sage(device), fill),
            Kind::Gin => self.filled(self.config.init_gin(device), fill),
            Kind::Gat { heads } => self.filled(self.config.init_gat(heads, device), fill),
        }
    }

    fn filled<L, F>(&self, stack: Stack<L>, fill: &F) -> Result<Stack, F::Error>
    where
        L: Module + ModuleDisplay + Into<AnyLayer>,
        F: Fill,
    {
        let wrapped = |stack: Stack<L>| Stack {
            layers: stack.layers.into_iter().map(Into::into).collect(),
            norms: stack.norms,
            jump: stack.jump,
            output: stack.output,
            epilogue: stack.epilogue,
            residual: stack.residual,
            recompute: stack.recompute,
            recipe: Self { is_wrapped: true, ..self.clone() }.hint(),
        };
        if self.is_wrapped { fill.fill(wrapped(stack)) } else { fill.fill(stack).map(wrapped) }
    }

    fn hint(&self) -> Hint {
        Hint::of(serde_json::to_string(self))
    }
}

/// Gives a module of any type its saved weights.
pub(crate) trait Fill {
    type Error;

    fn fill<M: Module + ModuleDisplay>(&self, module: M) -> Result<M, Self::Error>;
}

impl<L> Stack<L> {
    pub(super) fn made_by(self, config: &StackConfig, kind: Kind) -> Self {
        let recipe = Recipe { config: config.clone(), kind, is_wrapped: false };
        Self { recipe: recipe.hint(), ..self }
    }
}
