//! Rebuilding a built-in stack, such as one from `init_gcn`, when a saved model is loaded.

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

/// Everything that is needed to rebuild a built-in stack. This type is part of a saved model's format.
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
    /// The recipe of a model, if the model is a built-in stack.
    pub fn of<M: Module>(model: &M) -> Option<Self> {
        let of_stack = hints(model).into_iter().find(|hint| hint.depth == 0 && hint.owner == STACK)?;
        serde_json::from_str(&of_stack.value).ok()
    }

    /// Creates the stack, and loads its weights with `fill`.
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
            activation_first: stack.activation_first,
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

/// Loads saved weights into a module of any type.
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
