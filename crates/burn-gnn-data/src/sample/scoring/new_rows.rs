use std::collections::BTreeMap;

use crate::{DataError, Field, Fields, Role};

/// Nodes and edges that a loaded graph does not have, such as a payment with its account and its merchant.
///
/// ```
/// use burn_gnn_data::{NewRows, Row};
///
/// let rows = NewRows::new()
///     .with_node("payment", "p1001", Row::new().with_number("amount", 24.5).with_text("channel", "web"))
///     .with_edge("makes", "a17", "p1001", Row::new())
///     .with_edge("pays", "p1001", "m3", Row::new());
/// ```
#[derive(Debug, Clone, Default)]
pub struct NewRows {
    pub(super) nodes: Vec<NewNode>,
    pub(super) edges: Vec<NewEdge>,
}

#[derive(Debug, Clone)]
pub(super) struct NewNode {
    pub node_type: String,
    pub id: String,
    pub row: Row,
}

#[derive(Debug, Clone)]
pub(super) struct NewEdge {
    pub relation: String,
    pub ends: [String; 2],
    pub row: Row,
}

impl NewRows {
    /// None yet.
    pub fn new() -> Self {
        Self::default()
    }

    /// Adds a node, whose id the graph must not have. The only type of a plain graph is `node`.
    #[must_use]
    pub fn with_node(mut self, node_type: impl Into<String>, id: impl Into<String>, row: Row) -> Self {
        self.nodes.push(NewNode { node_type: node_type.into(), id: id.into(), row });
        self
    }

    /// Adds an edge between any nodes, old or new, and its reverse if the edges of training were given theirs.
    /// The only relation of a plain graph is `edge`. A new node of a type without columns needs no row.
    #[must_use]
    pub fn with_edge(
        mut self,
        relation: impl Into<String>,
        source: impl Into<String>,
        target: impl Into<String>,
        row: Row,
    ) -> Self {
        self.edges
            .push(NewEdge { relation: relation.into(), ends: [source.into(), target.into()], row });
        self
    }
}

/// The values of one of the [`NewRows`], by column or by [`Role`], as a table would have them.
#[derive(Debug, Clone, Default)]
pub struct Row(BTreeMap<Role, Field>);

impl Row {
    /// No values yet.
    pub fn new() -> Self {
        Self::default()
    }

    /// Sets a number. NaN stands for a missing one.
    #[must_use]
    pub fn with_number(self, column: impl Into<Role>, value: f64) -> Self {
        self.with_field(column, Field::numbers(vec![value]))
    }

    /// Sets a category, or a number or an ISO 8601 date as text. An empty one is missing.
    #[must_use]
    pub fn with_text(self, column: impl Into<Role>, text: &str) -> Self {
        let field = Field::categories([text.trim()]);
        self.with_field(column, field.expect("one name breaks no limit"))
    }

    /// Sets a field of one row, such as a vector of [`Role::Features`].
    #[must_use]
    pub fn with_field(mut self, column: impl Into<Role>, field: Field) -> Self {
        self.0.insert(column.into(), field);
        self
    }

    pub(super) fn fields(&self) -> Result<Fields, DataError> {
        let mut fields = Fields::new(1);
        for (role, field) in &self.0 {
            let is_number = matches!(role, Role::Times | Role::Weights);
            let parsed = is_number.then(|| crate::graph::inputs::numbers(field)).transpose();
            let parsed = parsed.map_err(|cause| DataError::Invalid(format!("`{role}` {cause}")))?;
            fields.insert(role.clone(), parsed.map_or_else(|| field.clone(), Field::numbers))?;
        }
        Ok(fields)
    }
}
