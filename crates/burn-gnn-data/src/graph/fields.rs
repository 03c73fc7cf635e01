use std::{collections::BTreeMap, fmt};

use serde::{Deserialize, Serialize};

use super::{Storage, inputs::Inputs};
use crate::{
    DataError, Field,
    error::{ensure, listed, quoted},
};

/// How a field is used.
///
/// A role is always stated explicitly, and is never guessed from a field's length or name. A string converts to
/// [`Role::Named`].
// The names of the variants are part of the formats of a store and of a saved model.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Role {
    /// The numeric input features of a model. All values must be finite.
    Features,
    /// The categorical input features of a model, stored as integer category indices or as lists of them.
    Codes,
    /// One finite weight per row. An edge's weight scales its message, and the weight of a seed node, link or graph
    /// scales its loss.
    Weights,
    /// One finite timestamp per row, for temporal sampling and for splits by time.
    Times,
    /// The index of each edge's relation, like PyG's `edge_type`. This field makes a graph typed.
    Relations,
    /// Any other field, identified by its name. Its rows are carried into mini-batches.
    Named(String),
}

impl From<&str> for Role {
    fn from(name: &str) -> Self {
        Self::Named(name.into())
    }
}

impl Role {
    /// Whether the two are the same, or names that differ only in letter case.
    pub(crate) fn matches(&self, other: &Self) -> bool {
        match (self, other) {
            (Self::Named(own), Self::Named(other)) => own.trim().to_lowercase() == other.trim().to_lowercase(),
            _ => self == other,
        }
    }
}

impl fmt::Display for Role {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Named(name) => f.write_str(name),
            role => write!(f, "Role::{role:?}"),
        }
    }
}

/// The fields of a set of nodes, edges, links or graphs, keyed by [`Role`]. All have the same number of rows.
#[derive(Clone)]
pub struct Fields {
    rows: usize,
    by_role: BTreeMap<Role, Field>,
    /// The raw columns that the numeric and categorical features were encoded from. Empty in a mini-batch.
    pub(crate) inputs: Inputs,
}

impl PartialEq for Fields {
    fn eq(&self, other: &Self) -> bool {
        self.rows == other.rows && self.by_role == other.by_role
    }
}

impl fmt::Debug for Fields {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Fields")
            .field("rows", &self.rows)
            .field("by_role", &self.by_role)
            .finish()
    }
}

impl Fields {
    pub(crate) fn new(rows: usize) -> Self {
        Self { rows, by_role: BTreeMap::new(), inputs: Inputs::default() }
    }

    /// The number of rows.
    pub fn rows(&self) -> usize {
        self.rows
    }

    /// The field with this role, if there is one. A name is matched in any letter case, unless that is ambiguous.
    pub fn get(&self, role: impl Into<Role>) -> Option<&Field> {
        self.by_role.get(&self.resolve(role.into()))
    }

    /// The field with this role, matched as in [`get`](Self::get). If there is none, returns an error that lists the
    /// available fields.
    pub fn require(&self, role: impl Into<Role>) -> Result<&Field, DataError> {
        let role = role.into();
        self.get(role.clone()).ok_or_else(|| {
            let known = listed(self.by_role.keys().map(Role::to_string));
            DataError::Invalid(format!("there is no field {}; the fields are: {known}", quoted(&role.to_string())))
        })
    }

    /// Iterates over all fields with their roles.
    pub fn iter(&self) -> impl ExactSizeIterator<Item = (&Role, &Field)> {
        self.by_role.iter()
    }

    /// The number of input features, which is the width of a mini-batch's `inputs()`. It counts the numeric features,
    /// and the categorical features once they are encoded as floats.
    ///
    /// A column with up to 256 categories is one-hot encoded, and a column with more is hashed into 256 features. For
    /// lists of categories, the limit is 8,192 instead of 256.
    pub fn input_width(&self) -> usize {
        [Role::Features, Role::Codes]
            .into_iter()
            .filter_map(|role| self.get(role))
            .map(Field::input_width)
            .sum()
    }

    pub(crate) fn contains(&self, role: &Role) -> bool {
        self.by_role.contains_key(role)
    }

    pub(crate) fn insert(&mut self, role: Role, field: Field) -> Result<(), DataError> {
        let (rows, expected) = (field.rows(), self.rows);
        ensure!(rows == expected, DataError::Invalid, "the field `{role}` has {rows} rows, but {expected} are needed");
        let wrong_kind = |needed: &str| DataError::Invalid(format!("`{role}` takes {needed}, not {field:?}"));
        let not_finite =
            |row: usize, value: f64| DataError::Invalid(format!("`{role}` must be finite, but row {row} has {value}"));
        let has_codes = !field.code_sizes().is_empty();
        let field = match role {
            Role::Features if has_codes => {
                return Err(wrong_kind("numbers (categorical features go under `Role::Codes`)"));
            }
            Role::Weights if has_codes || field.width() != 1 => {
                return Err(wrong_kind("one number per row"));
            }
            Role::Features if matches!(field.storage(), Storage::Stored { .. }) => field,
            Role::Features | Role::Weights => {
                let field = match field.as_floats() {
                    Some(_) => field,
                    None => Field::floats(1, field.to_floats().to_vec())?,
                };
                let values = field.as_floats().unwrap_or_default();
                if let Some(at) = values.iter().position(|value| !value.is_finite()) {
                    return Err(not_finite(at / field.width(), values[at].into()));
                }
                field
            }
            Role::Times => {
                let field = match field.as_numbers() {
                    Some(_) => field,
                    None => Field::numbers(field.scalars().ok_or_else(|| wrong_kind("one number per row"))?),
                };
                let times = field.as_numbers().unwrap_or_default();
                if let Some(row) = times.iter().position(|time| !time.is_finite()) {
                    return Err(not_finite(row, times[row]));
                }
                field
            }
            Role::Codes if !has_codes => return Err(wrong_kind("category indices or lists of them")),
            Role::Relations if field.as_codes().is_none() || field.code_sizes().len() != 1 => {
                return Err(wrong_kind("one category index per row"));
            }
            Role::Relations => {
                super::check::known(field.as_codes().unwrap_or_default())?;
                field
            }
            _ => field,
        };
        self.forget_inputs_of(&role);
        self.by_role.insert(role, field);
        Ok(())
    }

    pub(crate) fn remove(&mut self, role: Role) -> Option<Field> {
        self.forget_inputs_of(&role);
        self.by_role.remove(&self.resolve(role))
    }

    pub(crate) fn select(&self, rows: &[u32]) -> Self {
        self.select_where(rows, |_| true)
    }

    /// Gathers rows together with their raw input columns, so that the encodings can be refitted. The index one past
    /// the last row stands for a blank row.
    pub(crate) fn rearrange(&self, rows: &[u32]) -> Self {
        let has_blanks = rows.iter().any(|&row| row as usize == self.rows);
        let pick = |field: &Field| {
            if has_blanks { field.with_blank_row().select(rows) } else { field.select(rows) }
        };
        let picked = self.iter().map(|(role, field)| (role.clone(), pick(field)));
        Self { rows: rows.len(), by_role: picked.collect(), inputs: self.inputs.map_fields(pick) }
    }

    pub(crate) fn select_where(&self, rows: &[u32], keep: impl Fn(&Role) -> bool) -> Self {
        let kept = self.iter().filter(|(role, _)| keep(role));
        Self {
            rows: rows.len(),
            by_role: kept.map(|(role, field)| (role.clone(), field.select(rows))).collect(),
            inputs: Inputs::default(),
        }
    }

    /// Concatenates the rows of all parts. Also returns the roles that were left out because the parts disagree on
    /// them.
    pub(crate) fn stack(parts: &[&Self]) -> (Self, Vec<Role>) {
        let (mut stacked, mut unlike) = (Self::new(parts.iter().map(|part| part.rows).sum()), Vec::new());
        let roles: std::collections::BTreeSet<&Role> = parts.iter().flat_map(|part| part.by_role.keys()).collect();
        for role in roles {
            let fields: Option<Vec<&Field>> = parts.iter().map(|part| part.by_role.get(role)).collect();
            match fields.and_then(|fields| Field::stack(&fields)) {
                Some(field) => _ = stacked.by_role.insert(role.clone(), field),
                None => unlike.push(role.clone()),
            }
        }
        if Self::stack_inputs(parts).is_some_and(|inputs| stacked.set_inputs(inputs).is_ok()) {
            unlike.retain(|role| !matches!(role, Role::Features | Role::Codes));
        } else {
            // Inputs that were encoded from different columns are not comparable.
            let made = parts.iter().flat_map(|part| part.inputs.columns());
            unlike.extend(made.take(1).map(|column| column.source.clone()));
        }
        (stacked, unlike)
    }

    pub(crate) fn weights(&self) -> Option<&[f32]> {
        self.get(Role::Weights)?.as_floats()
    }

    pub(crate) fn times(&self) -> Option<&[f64]> {
        self.get(Role::Times)?.as_numbers()
    }

    pub(crate) fn relations(&self) -> Option<&[u32]> {
        self.get(Role::Relations)?.as_codes()
    }

    /// The key under which a field is stored, which may differ from `role` in letter case.
    pub(super) fn resolve(&self, role: Role) -> Role {
        if self.by_role.contains_key(&role) {
            return role;
        }
        let mut alike = self.by_role.keys().filter(|own| own.matches(&role));
        match (alike.next(), alike.next()) {
            (Some(only), None) => only.clone(),
            _ => role,
        }
    }
}
