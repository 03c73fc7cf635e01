use std::{collections::BTreeMap, fmt};

use super::{Storage, inputs::Numeric};
use crate::{
    DataError, Field,
    error::{ensure, listed, quoted},
};

/// What a field is for. It is always stated, and never guessed from a length or a name.
/// A string converts to [`Role::Named`].
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[non_exhaustive]
pub enum Role {
    /// A model's numeric inputs. They are finite.
    Features,
    /// A model's categorical inputs: codes, or lists of them.
    Codes,
    /// One finite number per row. On edges it scales the message, and on seeds the loss.
    Weights,
    /// One finite number per row, which bounds sampling in time.
    Times,
    /// One code per edge, which makes a graph typed.
    Relations,
    /// Anything else. It follows its rows into batches.
    Named(String),
}

impl From<&str> for Role {
    fn from(name: &str) -> Self {
        Self::Named(name.into())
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

/// The fields of some nodes, edges, links or graphs, by role. All have the same number of rows.
#[derive(Clone)]
pub struct Fields {
    rows: usize,
    by_role: BTreeMap<Role, Field>,
    /// The columns that `with_inputs` scaled into the features, kept until a split fits them again.
    pub(super) scaled_columns: Option<Numeric>,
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
        Self {
            rows,
            by_role: BTreeMap::new(),
            scaled_columns: None,
        }
    }

    /// The number of rows.
    pub fn rows(&self) -> usize {
        self.rows
    }

    /// The field with this role. A name matches in any letter case, unless that is ambiguous.
    pub fn get(&self, role: impl Into<Role>) -> Option<&Field> {
        self.by_role.get(&self.resolve(role.into()))
    }

    /// Like [`get`](Self::get), with an error that lists the fields that there are.
    pub fn require(&self, role: impl Into<Role>) -> Result<&Field, DataError> {
        let role = role.into();
        self.get(role.clone()).ok_or_else(|| {
            let known = listed(self.by_role.keys().map(Role::to_string));
            DataError::Invalid(format!(
                "there is no field {}; the fields are: {known}",
                quoted(&role.to_string())
            ))
        })
    }

    /// All fields.
    pub fn iter(&self) -> impl ExactSizeIterator<Item = (&Role, &Field)> {
        self.by_role.iter()
    }

    /// The width of the features and the one-hot codes side by side.
    pub fn input_width(&self) -> usize {
        [Role::Features, Role::Codes]
            .into_iter()
            .filter_map(|role| self.get(role))
            .map(Field::width)
            .sum()
    }

    pub(crate) fn insert(&mut self, role: Role, field: Field) -> Result<(), DataError> {
        let (rows, expected) = (field.rows(), self.rows);
        ensure!(
            rows == expected,
            DataError::Invalid,
            "the field `{role}` has {rows} rows, but {expected} are needed"
        );
        let wrong_kind =
            |needed: &str| DataError::Invalid(format!("`{role}` takes {needed}, not {field:?}"));
        let not_finite = |row: usize, value: f64| {
            DataError::Invalid(format!(
                "`{role}` must be finite, but row {row} has {value}"
            ))
        };
        let has_codes = !field.code_sizes().is_empty();
        let field = match role {
            Role::Features if has_codes => {
                return Err(wrong_kind("numbers (codes go under `Role::Codes`)"));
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
                    None => Field::numbers(
                        field
                            .scalars()
                            .ok_or_else(|| wrong_kind("one number per row"))?,
                    ),
                };
                let times = field.as_numbers().unwrap_or_default();
                if let Some(row) = times.iter().position(|time| !time.is_finite()) {
                    return Err(not_finite(row, times[row]));
                }
                field
            }
            Role::Codes if !has_codes => return Err(wrong_kind("codes or lists")),
            Role::Relations if field.as_codes().is_none() || field.code_sizes().len() != 1 => {
                return Err(wrong_kind("one code per row"));
            }
            _ => field,
        };
        self.scaled_columns.take_if(|_| role == Role::Features);
        self.by_role.insert(role, field);
        Ok(())
    }

    pub(crate) fn remove(&mut self, role: Role) -> Option<Field> {
        self.scaled_columns.take_if(|_| role == Role::Features);
        self.by_role.remove(&self.resolve(role))
    }

    pub(crate) fn select(&self, rows: &[u32]) -> Self {
        self.select_where(rows, |_| true)
    }

    pub(crate) fn select_where(&self, rows: &[u32], keep: impl Fn(&Role) -> bool) -> Self {
        let kept = self.iter().filter(|(role, _)| keep(role));
        Self {
            rows: rows.len(),
            by_role: kept
                .map(|(role, field)| (role.clone(), field.select(rows)))
                .collect(),
            scaled_columns: None,
        }
    }

    /// The rows of all parts in turn, and the roles that are left out because the parts differ in them.
    pub(crate) fn stack(parts: &[&Self]) -> (Self, Vec<Role>) {
        let (mut stacked, mut unlike) = (
            Self::new(parts.iter().map(|part| part.rows).sum()),
            Vec::new(),
        );
        let roles: std::collections::BTreeSet<&Role> =
            parts.iter().flat_map(|part| part.by_role.keys()).collect();
        for role in roles {
            let fields: Option<Vec<&Field>> =
                parts.iter().map(|part| part.by_role.get(role)).collect();
            match fields.and_then(|fields| Field::stack(&fields)) {
                Some(field) => _ = stacked.by_role.insert(role.clone(), field),
                None => unlike.push(role.clone()),
            }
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

    fn resolve(&self, role: Role) -> Role {
        let Role::Named(name) = &role else {
            return role;
        };
        if self.by_role.contains_key(&role) {
            return role;
        }
        let name = name.trim().to_lowercase();
        let mut alike = self
            .by_role
            .keys()
            .filter(|own| matches!(own, Role::Named(own) if own.to_lowercase() == name));
        match (alike.next(), alike.next()) {
            (Some(only), None) => only.clone(),
            _ => role,
        }
    }
}
