//! The fields that a model takes from one set of nodes or edges.

use serde::{Deserialize, Serialize};

use crate::{
    DataError, Field, Fields, Role,
    error::{ensure, listed},
    graph::inputs::{Column, Encoding, Fit, Inputs, Part, Tally, numbers, place},
};

/// This type is part of a saved model's format.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct FieldsSchema {
    columns: Vec<Column>,
    normalized: Vec<usize>,
    weights: Need,
    times: Need,
}

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Need {
    /// Training did not have this field, so it is dropped: the model has not learnt to use it.
    Dropped,
    Optional,
    Required,
}

impl FieldsSchema {
    pub fn of(fields: &Fields, needs_weights: bool, needs_times: bool) -> Self {
        let need = |role: Role, is_needed: bool| match fields.get(role) {
            None => Need::Dropped,
            Some(_) if is_needed => Need::Required,
            Some(_) => Need::Optional,
        };
        let inputs = fields.inputs();
        Self {
            columns: inputs.columns().cloned().collect(),
            normalized: inputs.normalized,
            weights: need(Role::Weights, needs_weights),
            times: need(Role::Times, needs_times),
        }
    }

    pub fn needs_times(&self) -> bool {
        self.times == Need::Required
    }

    pub fn named_columns(&self) -> impl Iterator<Item = (&str, bool)> {
        self.columns.iter().filter_map(|column| match &column.source {
            Role::Named(name) => Some((&**name, matches!(column.encoding, Encoding::Categories(_)))),
            _ => None,
        })
    }

    /// Whether the model needs any column or a time for each row.
    pub fn needs_values(&self) -> bool {
        self.needs_times() || (self.columns.iter()).any(|column| column.encoding != Encoding::Constant)
    }

    /// Encodes new rows as in training. `owner` names them in messages, as in " of the `user` nodes".
    ///
    /// Numeric fields that are not inputs are passed through unchanged. Categorical ones are dropped, because their
    /// indices are specific to the new file and would mean other categories to the model.
    pub fn apply(&self, given: &Fields, owner: &str, tally: &mut Tally) -> Result<Fields, DataError> {
        let require = |role: &Role| given.original(role).ok_or_else(|| missing(role, owner, given));
        let mut fields = Fields::new(given.rows());
        let inputs = foldhash::HashSet::from_iter(self.columns.iter().map(|column| &column.source));
        for (role, field) in given.iter() {
            let is_input = inputs.contains(role) || self.columns.iter().any(|column| column.source.matches(role));
            if matches!(role, Role::Named(_)) && field.code_sizes().is_empty() && !is_input {
                fields.insert(role.clone(), field.clone())?;
            }
        }
        for (role, need) in [(Role::Weights, self.weights), (Role::Times, self.times)] {
            if need == Need::Required || (need == Need::Optional && given.get(role.clone()).is_some()) {
                let at_fault = |cause| DataError::Invalid(format!("{} {cause}", place(&role, owner)));
                let values = numbers(require(&role)?).map_err(at_fault)?;
                ensure!(!values.iter().any(|value| value.is_nan()), at_fault, "has a row with no value");
                fields.insert(role, Field::numbers(values))?;
            }
        }
        let field = |column: &Column| match column.encoding {
            Encoding::Constant => column.blank(given.rows()),
            _ => require(&column.source).cloned(),
        };
        let inputs = Inputs { is_on_disk: given.inputs.is_on_disk, ..self.inputs(field)? };
        fields.encode(inputs, owner, tally)?;
        Ok(fields)
    }

    /// Placeholder fields for rows that have no data.
    pub fn blank(&self, rows: usize) -> Result<Fields, DataError> {
        let mut fields = Fields::new(rows);
        for (role, need) in [(Role::Weights, self.weights), (Role::Times, self.times)] {
            if need != Need::Dropped {
                fields.insert(role, Field::numbers(vec![0.0; rows]))?;
            }
        }
        fields.set_inputs(self.inputs(|column| column.blank(rows))?)?;
        Ok(fields)
    }

    fn inputs(&self, field: impl Fn(&Column) -> Result<Field, DataError>) -> Result<Inputs, DataError> {
        let part = |column: &Column| Ok(Part { column: column.clone(), field: field(column)?, fit: Fit::Fixed });
        Ok(Inputs {
            parts: self.columns.iter().map(part).collect::<Result<_, DataError>>()?,
            normalized: self.normalized.clone(),
            is_on_disk: false,
        })
    }
}

fn missing(role: &Role, owner: &str, given: &Fields) -> DataError {
    let taken = given.inputs.columns().map(|column| &column.source);
    let known = given.iter().map(|(role, _)| role).chain(taken);
    DataError::Invalid(format!(
        "{} is missing, and the model was trained with it; the data has: {}",
        place(role, owner),
        listed(known.map(Role::to_string))
    ))
}
