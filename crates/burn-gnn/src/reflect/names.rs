//! All the container names from Burn's visitors that this crate compares against.
//!
//! A visitor is told each field's name and the "container" that it is in. Burn does not document how containers are
//! spelt, so the test below pins each spelling.

/// The fields of Burn's `BatchNorm`.
pub(crate) const BATCH_NORM: &str = "Struct:BatchNorm";
/// The fields of our [`Epilogue`](crate::nn::Epilogue).
pub(crate) const EPILOGUE: &str = "Struct:Epilogue";
/// The fields of our [`Mlp`](crate::nn::Mlp).
pub(crate) const MLP: &str = "Struct:Mlp";
/// The variants of our [`AnyNorm`](crate::nn::AnyNorm).
pub(crate) const ANY_NORM: &str = "Enum:AnyNorm";
/// The fields of our [`Stack`](crate::nn::Stack).
pub(crate) const STACK: &str = "Struct:Stack";
/// The fields of our [`ForceField`](crate::atoms::ForceField).
pub(crate) const FORCE_FIELD: &str = "Struct:ForceField";
/// The entries of a `Vec`.
pub(crate) const LIST: &str = "Vec";
/// The values of a [`Hint`](super::hint::Hint).
pub(crate) const HINT: &str = "Hint";
/// The rows and the optimiser's state of an [`EmbeddingTable`](crate::nn::EmbeddingTable).
pub(crate) const EMBEDDING_ROWS: &str = "SharedRows";

/// Whether the container is an enum, whose one "field" is its variant.
pub(crate) fn is_enum(container: &str) -> bool {
    container.starts_with("Enum:")
}

/// The name of a container's type.
pub(crate) fn type_name(container: &str) -> &str {
    container.rsplit(':').next().unwrap_or(container)
}

/// Whether this is a norm that takes its statistics within each graph.
pub(crate) fn is_norm_over_graphs(variant: &str, container: &str) -> bool {
    container == ANY_NORM && ["GraphLayer", "Instance", "Graph"].contains(&variant)
}

pub(crate) fn is_running_statistic(field: &str, container: &str) -> bool {
    container == BATCH_NORM && field.starts_with("running_")
}

#[cfg(test)]
mod tests {
    use burn::{module::ModuleVisitor, prelude::*};

    use super::*;
    use crate::nn::{EmbeddingTableConfig, MlpConfig, Norm, StackConfig};

    struct Fields(Vec<(String, String)>);

    impl ModuleVisitor for Fields {
        fn enter_module(&mut self, field: &str, container: &str) {
            self.0.push((field.into(), container.into()));
        }
    }

    #[test]
    fn burn_spells_containers_as_they_are_matched() {
        let device = &Device::flex();
        let stack = StackConfig::new(2, 2, 2).with_norm(Some(Norm::Batch)).init_gcn(device);
        let mut fields = Fields(Vec::new());
        (stack, EmbeddingTableConfig::new(2, 2).init(device), MlpConfig::new(vec![2, 2]).init(device))
            .visit(&mut fields);
        let has = |field: &str, container: &str| fields.0.contains(&(field.into(), container.into()));
        assert!(has("gamma", BATCH_NORM) && has("training", EPILOGUE) && has("recipe", STACK));
        assert!(has("1", LIST) && has("0", HINT) && has("moments", EMBEDDING_ROWS) && has("linears", MLP));
        assert!(has("Batch", ANY_NORM));

        let such_that = |test: fn(&str, &str) -> bool| {
            let found = fields.0.iter().filter(|(field, container)| test(field, container));
            Vec::from_iter(found.map(|(field, container)| (field.as_str(), type_name(container))))
        };
        assert_eq!(such_that(|_, container| is_enum(container)), [("Batch", "AnyNorm")]);
        assert_eq!(such_that(is_running_statistic), [("running_mean", "BatchNorm"), ("running_var", "BatchNorm")]);
    }
}
