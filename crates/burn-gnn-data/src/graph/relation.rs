use std::fmt;

use serde::{Deserialize, Serialize};

/// An edge type, identified by its source node type, its name and its target node type, as in PyG.
///
/// Create one from a tuple: `("user", "buys", "item").into()`.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Relation {
    source: String,
    name: String,
    target: String,
}

impl Relation {
    /// The type of the source nodes, which send the messages.
    pub fn source(&self) -> &str {
        &self.source
    }

    /// The name of the relation, such as `buys`.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// The type of the target nodes, which receive the messages.
    pub fn target(&self) -> &str {
        &self.target
    }
}

impl<S: Into<String>> From<(S, S, S)> for Relation {
    fn from((source, name, target): (S, S, S)) -> Self {
        Self { source: source.into(), name: name.into(), target: target.into() }
    }
}

impl From<&Relation> for Relation {
    fn from(relation: &Relation) -> Self {
        relation.clone()
    }
}

/// Formats the relation as `source__name__target`, which is also the key of its parameters in a saved model.
impl fmt::Display for Relation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}__{}__{}", self.source, self.name, self.target)
    }
}
