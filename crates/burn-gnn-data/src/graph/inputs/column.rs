//! One column and its fitted encoding. These types are part of a saved model's format.

use foldhash::HashMap;
use serde::{Deserialize, Serialize};

use super::{
    Tally, Vocabulary,
    categories::parse_number,
    input::Kind,
    scaling::{Scaling, Transform},
};
use crate::{
    DataError, Field, Names, Role,
    error::quoted,
    file::is_missing_number,
    graph::{Storage, UNKNOWN},
};

const UNKNOWN_CATEGORY: &str = "with a category that training did not see, which gets the slot for unknown ones";

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct Column {
    pub source: Role,
    pub encoding: Encoding,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Encoding {
    Numbers(Scaling),
    /// Float vectors that are used as features unchanged.
    Floats {
        width: usize,
    },
    /// The constant feature 1, which needs no column.
    Constant,
    Categories(Names),
    /// Integer categories. The index of a value is its offset from the first value of its column's vocabulary.
    Codes {
        firsts: Vec<i64>,
        sizes: Vec<usize>,
    },
    Lists {
        size: usize,
    },
}

impl Column {
    /// A column for a field that is already a model input.
    pub fn given(source: Role, field: &Field) -> Self {
        let encoding = match (field.names(), field.as_codes(), field.code_sizes()) {
            (Some(names), ..) => Encoding::Categories(names.clone()),
            (None, Some(_), sizes) => Encoding::Codes { firsts: vec![0; sizes.len()], sizes: sizes.into() },
            (None, None, &[size]) => Encoding::Lists { size },
            _ => Encoding::Floats { width: field.width() },
        };
        Self { source, encoding }
    }

    /// A column that a user named, fitted on all its rows.
    pub(super) fn declared(source: Role, kind: Kind, field: &Field) -> Result<Self, DataError> {
        let transform = match kind {
            Kind::AsRead if field.width() > 1 || !field.code_sizes().is_empty() => {
                return Ok(Self::given(source, field));
            }
            Kind::Number if field.width() > 1 && field.code_sizes().is_empty() => {
                return Ok(Self::given(source, field));
            }
            Kind::AsRead | Kind::Number => Transform::Identity,
            Kind::HeavyTailed => Transform::ASINH,
            Kind::Date => Transform::CALENDAR,
        };
        let values = numbers(field).map_err(|cause| fault(&source, "", cause))?;
        let encoding = Encoding::Numbers(Scaling::fit(transform, &values));
        Ok(Self { source, encoding })
    }

    /// Refits the encoding on `rows` of the field that it was declared on, or on all rows if that is `None`.
    pub fn fitted_on(&self, field: &Field, rows: Option<&[u32]>) -> Self {
        let own = || rows.map_or_else(|| field.clone(), |rows| field.select(rows));
        let encoding = match (&self.encoding, field.names()) {
            (Encoding::Numbers(before), _) => {
                let values = numbers(&own()).expect("they were numbers when they were declared");
                Encoding::Numbers(Scaling::fit(before.transform, &values))
            }
            (Encoding::Categories(_), Some(all)) if rows.is_none() => Encoding::Categories(all.clone()),
            (Encoding::Categories(_), Some(all)) => {
                let mut seen = own().as_codes().unwrap_or_default().to_vec();
                seen.sort_unstable();
                seen.dedup();
                let names = seen.into_iter().filter_map(|code| all.get(code as usize));
                Encoding::Categories(Names::new(names).expect("they are distinct"))
            }
            (unfitted, _) => unfitted.clone(),
        };
        Self { source: self.source.clone(), encoding }
    }

    /// The number of numeric features that the column produces, or `None` if it is categorical.
    pub fn feature_width(&self) -> Option<usize> {
        match &self.encoding {
            Encoding::Numbers(scaling) => Some(scaling.width()),
            Encoding::Floats { width } => Some(*width),
            Encoding::Constant => Some(1),
            _ => None,
        }
    }

    /// Placeholder raw values for rows that have no data.
    pub fn blank(&self, rows: usize) -> Result<Field, DataError> {
        match &self.encoding {
            Encoding::Numbers(_) | Encoding::Categories(_) => Ok(Field::numbers(vec![f64::NAN; rows])),
            Encoding::Floats { width } => Field::floats(*width, vec![0.0; rows * width]),
            Encoding::Constant => Field::floats(1, vec![1.0; rows]),
            Encoding::Codes { sizes, .. } => codes(sizes, vec![UNKNOWN; rows * sizes.len()]),
            Encoding::Lists { size } => Field::lists(*size, vec![[]; rows]),
        }
    }

    /// Encodes a field as numeric or categorical features. `owner` names its nodes or edges in messages, as in " of the
    /// `user` nodes".
    pub fn encode(&self, field: &Field, owner: &str, tally: &mut Tally) -> Result<Field, DataError> {
        let fault = |cause| fault(&self.source, owner, cause);
        let mut count = |finding, rows: usize, example: Option<String>| {
            if rows > 0 {
                tally.add(&place(&self.source, owner), finding, rows, example.as_deref());
            }
        };
        let unlike = |trained: String| fault(format!("is {field:?}, but training had {trained}"));
        match &self.encoding {
            Encoding::Numbers(scaling) => {
                let values = numbers(field).map_err(fault)?;
                let mut features = Vec::with_capacity(values.len() * scaling.width());
                let is_capped = |value: &&f64| scaling.encode(**value, &mut features);
                let capped = Vec::from_iter(values.iter().filter(is_capped));
                let far = "with a value far beyond those of training, which is capped";
                count(far, capped.len(), capped.first().map(|value| format!("{value:e}")));
                let is_unmarked = |value: &&f64| value.is_nan() && !scaling.marks_missing;
                let empty = "with no value, which counts as the mean, since training had none missing";
                count(empty, values.iter().filter(is_unmarked).count(), None);
                Field::floats(scaling.width(), features)
            }
            Encoding::Constant => self.blank(field.rows()),
            Encoding::Floats { width } if field.code_sizes().is_empty() && field.width() == *width => Ok(field.clone()),
            Encoding::Floats { width } => Err(unlike(format!("{width} numbers in a row"))),
            Encoding::Categories(names) => {
                let (found, example) = categories(names, field).map_err(fault)?;
                count(UNKNOWN_CATEGORY, unknown_rows(&found, 1), example);
                // With no training rows there are no names, but an embedding needs a row.
                codes(&[names.len().max(1)], found)
            }
            Encoding::Codes { firsts, sizes } => {
                let found = integers(firsts, sizes, field)
                    .ok_or_else(|| unlike(format!("{} category indices per row", sizes.len())))?;
                count(UNKNOWN_CATEGORY, unknown_rows(&found, sizes.len()), None);
                codes(sizes, found)
            }
            Encoding::Lists { .. } if !matches!(field.storage(), Storage::Lists { .. }) => {
                Err(unlike("lists of category indices".into()))
            }
            Encoding::Lists { size } if field.width() == *size => Ok(field.clone()),
            Encoding::Lists { size } => {
                let is_known = |code: &u32| (*code as usize) < *size;
                let rows = 0..field.rows();
                let is_whole = |row: &usize| field.row_codes(*row).all(|code| is_known(&code));
                count(UNKNOWN_CATEGORY, rows.len() - rows.clone().filter(is_whole).count(), None);
                Field::lists(*size, rows.map(|row| field.row_codes(row).filter(is_known)))
            }
        }
    }
}

/// How messages name a column.
pub(crate) fn place(source: &Role, owner: &str) -> String {
    match source {
        Role::Named(name) => format!("the column {}{owner}", quoted(name)),
        role => format!("`{role}`{owner}"),
    }
}

fn fault(source: &Role, owner: &str, cause: String) -> DataError {
    DataError::Invalid(format!("{} {cause}", place(source, owner)))
}

fn codes(sizes: &[usize], codes: Vec<u32>) -> Result<Field, DataError> {
    Field::checked(Storage::Codes { sizes: sizes.into(), names: None, codes: codes.into() })
}

fn unknown_rows(codes: &[u32], width: usize) -> usize {
    let rows = codes.chunks(width.max(1));
    rows.filter(|row| row.contains(&UNKNOWN)).count()
}

/// One finite number or NaN for each row. Text is parsed too, because a column of empty cells is read as text.
pub(crate) fn numbers(field: &Field) -> Result<Vec<f64>, String> {
    let parse = |text: &str| {
        let missing = is_missing_number(text.trim()).then_some(f64::NAN);
        (missing.or_else(|| parse_number(text)))
            .ok_or_else(|| format!("must hold numbers or ISO dates, but has {}", quoted(text)))
    };
    let values = match field.texts() {
        Some(texts) => texts.map(parse).collect::<Result<_, _>>()?,
        None => (field.scalars()).ok_or_else(|| format!("must hold one number per row, but is {field:?}"))?,
    };
    match values.iter().find(|value| value.is_infinite()) {
        Some(value) => Err(format!("must be finite, but has {value}")),
        None => Ok(values),
    }
}

/// Each row's index among `names`, and the first value that is not among them.
fn categories(names: &Names, field: &Field) -> Result<(Vec<u32>, Option<String>), String> {
    let (vocabulary, mut example) = (Vocabulary::new(names), None);
    let mut code = |found: Option<usize>, value: &dyn ToString| {
        found.map(|at| at as u32).unwrap_or_else(|| {
            example.get_or_insert_with(|| value.to_string());
            UNKNOWN
        })
    };
    let found = if let Some((own, codes)) = field.names().zip(field.as_codes()) {
        let mut known = HashMap::default();
        let of_row = |&number: &u32| {
            *known.entry(number).or_insert_with(|| {
                let name = own.get(number as usize).unwrap_or("");
                code(vocabulary.find(name), &name)
            })
        };
        codes.iter().map(of_row).collect()
    } else {
        let values = (field.scalars()).ok_or_else(|| format!("must hold named categories, but is {field:?}"))?;
        let of_row = |value: f64| Ok(code(vocabulary.find_number(value)?, &value));
        values.into_iter().map(of_row).collect::<Result<_, String>>()?
    };
    Ok((found, example))
}

/// Converts integers to category indices. Returns `None` unless the field has one number for each vocabulary.
fn integers(firsts: &[i64], sizes: &[usize], field: &Field) -> Option<Vec<u32>> {
    let values: Vec<f64> = match (field.as_codes(), field.code_sizes()) {
        (Some(codes), own) if own.len() == sizes.len() && field.names().is_none() => {
            codes.iter().map(|&code| code.into()).collect()
        }
        (None, []) if field.width() == sizes.len() => field.to_floats().iter().map(|&value| value.into()).collect(),
        _ => return None,
    };
    let code = |(value, (&first, &size)): (f64, (&i64, &usize))| {
        let code = value - first as f64;
        let is_known = code.fract() == 0.0 && (0.0..size as f64).contains(&code);
        if is_known { code as u32 } else { UNKNOWN }
    };
    let vocabularies = firsts.iter().zip(sizes).cycle();
    Some(values.into_iter().zip(vocabularies).map(code).collect())
}
