use std::collections::BTreeMap;

use crate::{DataError, Field, Fields, Role};

/// New nodes and edges to score together with a loaded graph, such as a new payment with edges to its account and its
/// merchant.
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
    /// Creates an empty set of new nodes and edges.
    pub fn new() -> Self {
        Self::default()
    }

    /// Adds a node, whose id must not be in the graph already. In a graph without types, the node type is `node`.
    #[must_use]
    pub fn with_node(mut self, node_type: impl Into<String>, id: impl Into<String>, row: Row) -> Self {
        self.nodes.push(NewNode { node_type: node_type.into(), id: id.into(), row });
        self
    }

    /// Adds an edge between two nodes, given by their ids. Each endpoint can be in the loaded graph or be new.
    ///
    /// The reverse edge is added too if reverse edges were added to the training graph. In a graph without types, the
    /// relation is `edge`. If a node type needs no columns, a new endpoint of that type is created automatically,
    /// without [`with_node`](Self::with_node).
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

/// The raw values of one node or edge in [`NewRows`], as a row of a table would hold them, keyed by column name or by
/// [`Role`].
#[derive(Debug, Clone, Default)]
pub struct Row(BTreeMap<Role, Field>);

impl Row {
    /// Creates a row without values.
    pub fn new() -> Self {
        Self::default()
    }

    /// Sets the value of a numeric column. NaN marks a missing value.
    #[must_use]
    pub fn with_number(self, column: impl Into<Role>, value: f64) -> Self {
        self.with_field(column, Field::numbers(vec![value]))
    }

    /// Sets a column from text, which can be a category, a number or an ISO 8601 date. Empty text is a missing value.
    #[must_use]
    pub fn with_text(self, column: impl Into<Role>, text: &str) -> Self {
        let field = Field::categories([text.trim()]);
        self.with_field(column, field.expect("one name breaks no limit"))
    }

    /// Sets a column from a field with one row, such as a vector of [`Role::Features`].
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
