//! The classes or columns that a model predicts, and the conversion of new labels to them.

use serde::{Deserialize, Serialize};

use crate::{
    DataError, LabelKind, Labels, Names,
    dataset::answer,
    error::quoted,
    graph::inputs::{Tally, Vocabulary},
};

#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(try_from = "Stored", into = "Stored")]
pub(super) struct LabelSchema {
    /// Labels with the kind and names of the training labels, but no rows.
    pub empty: Labels,
}

/// This type is part of a saved model's format.
#[derive(PartialEq, Serialize, Deserialize)]
struct Stored {
    kind: LabelKind,
    outputs: usize,
    names: Option<Names>,
    negative: Option<String>,
}

impl From<LabelSchema> for Stored {
    fn from(LabelSchema { empty }: LabelSchema) -> Self {
        Self {
            kind: empty.kind(),
            outputs: empty.num_outputs(),
            names: empty.has_names().then(|| names_of(&empty)),
            negative: empty.negative.as_deref().map(String::from),
        }
    }
}

impl TryFrom<Stored> for LabelSchema {
    type Error = DataError;

    fn try_from(stored: Stored) -> Result<Self, DataError> {
        let unnamed = match stored.kind {
            LabelKind::Classes => Labels::classes(stored.outputs, None::<u32>),
            LabelKind::Binary => Labels::binary(stored.outputs, Vec::new()),
            LabelKind::Values => Labels::values(stored.outputs, Vec::new()),
        };
        let mut empty = stored.names.into_iter().try_fold(unnamed?, Labels::with_names)?;
        empty.negative = stored.negative.map(Into::into);
        Ok(Self { empty })
    }
}

impl PartialEq for LabelSchema {
    fn eq(&self, other: &Self) -> bool {
        Stored::from(self.clone()) == Stored::from(other.clone())
    }
}

fn names_of(labels: &Labels) -> Names {
    Names::new(labels.all_names()).expect("names are distinct")
}

impl LabelSchema {
    pub fn of(labels: &Labels) -> Self {
        Self { empty: labels.with_rows(Vec::new()) }
    }

    /// Converts new labels to the model's classes or columns, which are matched by name. A class that training did not
    /// have becomes a missing label.
    pub fn apply(&self, given: &Labels, tally: &mut Tally) -> Result<Labels, DataError> {
        let (trained, names) = (&self.empty, names_of(&self.empty));
        let vocabulary = Vocabulary::new(&names);
        let find = |name: &str| {
            let by_value = || vocabulary.find_number(name.parse().ok()?).ok()?;
            vocabulary.find(name).or_else(by_value)
        };
        let unlike = || {
            DataError::Invalid(format!(
                "the labels are {given:?}, but the model was trained on {:?} with {} outputs",
                trained.kind(),
                trained.num_outputs()
            ))
        };
        let values = match (trained.kind(), given.kind()) {
            _ if given.num_outputs() == 0 => vec![f32::NAN; given.rows() * trained.width()],
            (LabelKind::Classes, LabelKind::Classes) => by_class(given, |name| Some(find(name)? as f32), tally),
            (LabelKind::Binary, LabelKind::Classes) if trained.width() == 1 => {
                by_class(given, |name| Some(self.is_positive(name)?.into()), tally)
            }
            (own, other) if own != other || trained.width() != given.width() => {
                return Err(unlike());
            }
            _ if !trained.has_names() || !given.has_names() => given.as_floats().into(),
            (LabelKind::Binary, _) if trained.width() == 1 && self.is_positive(&given.name(0)) == Some(true) => {
                given.as_floats().into()
            }
            _ => by_column(given, &names)?,
        };
        Ok(trained.with_rows(values))
    }

    /// For a model with one binary output, whether `class` is its positive class, or `None` if the class is unknown.
    fn is_positive(&self, class: &str) -> Option<bool> {
        let (positive, negative) = (self.empty.name(0), self.empty.negative.as_deref());
        match (answer(class), answer(&positive)) {
            (own, _) if !self.empty.has_names() => own,
            (Some(own), Some(of_positive)) if negative.is_some() => Some(own == of_positive),
            _ if class == positive => Some(true),
            _ => negative.is_none_or(|negative| negative == class).then_some(false),
        }
    }
}

fn by_class(given: &Labels, value: impl Fn(&str) -> Option<f32>, tally: &mut Tally) -> Vec<f32> {
    let values = Vec::from_iter(given.all_names().map(|name| value(&name)));
    let of_row = |row: usize| {
        let class = given.class(row)? as usize;
        if values[class].is_none() {
            let finding = "with a class that the model does not know, which no metric counts";
            tally.add("the labels", finding, 1, Some(&given.name(class)));
        }
        values[class]
    };
    let found = (0..given.rows()).map(of_row);
    found.map(|value| value.unwrap_or(f32::NAN)).collect()
}

fn by_column(given: &Labels, trained: &Names) -> Result<Vec<f32>, DataError> {
    let own = names_of(given);
    let find = |name: &str| {
        (own.position(name)).ok_or_else(|| DataError::Invalid(format!("the labels lack the column {}", quoted(name))))
    };
    let columns = trained.iter().map(find).collect::<Result<Vec<_>, _>>()?;
    let rows = given.as_floats().chunks_exact(given.width());
    Ok(rows.flat_map(|row| columns.iter().map(|&column| row[column])).collect())
}
