use std::{borrow::Cow, fmt, sync::Arc};

use serde::{Deserialize, Serialize};

use crate::{
    DataError, Field, Names,
    error::{ensure, listed, quoted},
    graph::{check_whole_rows, pick_rows},
    limits::MAX_CODES,
};

/// The kind of prediction target, which determines the loss and the metrics.
// The names of the variants are part of a saved model's format.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum LabelKind {
    /// Classification into one of several classes. The model outputs one logit per class.
    Classes,
    /// A binary label in each column, for multi-label classification or several binary tasks. The model outputs one
    /// logit per column.
    Binary,
    /// Regression, with a numeric target in each column.
    Values,
}

/// The prediction targets, with one row for each node, link or graph. The loss and the metrics skip missing labels.
#[derive(Clone)]
pub struct Labels {
    kind: LabelKind,
    outputs: usize,
    names: Option<Names>,
    /// For a single binary column that was made from two classes, the name of the negative class.
    pub(crate) negative: Option<Arc<str>>,
    /// NaN marks a missing label. Class indices are exact as `f32`, because they are below `MAX_CODES`.
    values: Arc<Vec<f32>>,
}

impl Labels {
    /// Creates class labels from a class in `0..num_classes` for each row, or `None` for a missing label.
    pub fn classes(num_classes: usize, classes: impl IntoIterator<Item: Into<Option<u32>>>) -> Result<Self, DataError> {
        ensure!(
            num_classes <= MAX_CODES,
            DataError::Invalid,
            "{num_classes} classes are over the limit of {MAX_CODES}"
        );
        let mut values = Vec::new();
        for (row, class) in classes.into_iter().map(Into::into).enumerate() {
            if let Some(class) = class {
                ensure!(
                    (class as usize) < num_classes,
                    DataError::Invalid,
                    "row {row} has class {class}, but classes must be in 0..{num_classes}"
                );
            }
            values.push(class.map_or(f32::NAN, |class| class as f32));
        }
        Ok(Self { kind: LabelKind::Classes, outputs: num_classes, names: None, negative: None, values: values.into() })
    }

    /// Creates binary labels with `width` columns, in row-major order. Each value is 0, 1, or NaN for a missing label.
    pub fn binary(width: usize, values: Vec<f32>) -> Result<Self, DataError> {
        Self::table(LabelKind::Binary, width, values, "0, 1 or NaN", |value| value == 0.0 || value == 1.0)
    }

    /// Creates regression targets with `width` columns, in row-major order. Each value is finite, or NaN for a missing
    /// label.
    pub fn values(width: usize, values: Vec<f32>) -> Result<Self, DataError> {
        Self::table(LabelKind::Values, width, values, "finite or NaN", f32::is_finite)
    }

    /// Creates labels from a field, such as a column of a table.
    ///
    /// The classes are the field's distinct values in sorted order, and keep their names. NaN and the empty category
    /// are missing labels. So is -1, if there are two or more other classes and they are numbered from 0.
    ///
    /// Binary labels can also be read from yes and no, true and false, or 1 and 0, in any letter case. For any other
    /// words, read the field as classes and name the [positive class](Self::with_positive_class).
    pub fn from_field(field: &Field, kind: LabelKind) -> Result<Self, DataError> {
        let is_category = field.as_codes().is_some() && field.code_sizes().len() == 1;
        match kind {
            LabelKind::Classes => Self::classes_of(field),
            LabelKind::Binary if is_category => Self::classes_of(field)?.yes_or_no(),
            LabelKind::Binary => Self::binary(field.width(), field.to_floats().to_vec()),
            LabelKind::Values => {
                ensure!(
                    field.code_sizes().is_empty(),
                    DataError::Invalid,
                    "regression needs numbers, but the labels are categories"
                );
                Self::values(field.width(), field.to_floats().to_vec())
            }
        }
    }

    /// Turns classes into one binary column, which says whether a row has the class of this name.
    ///
    /// ```
    /// use burn_gnn_data::{Field, LabelKind, Labels};
    ///
    /// let column = Field::categories(["legit", "fraud", "legit"])?;
    /// let labels = Labels::from_field(&column, LabelKind::Classes)?.with_positive_class("fraud")?;
    /// assert_eq!(labels.as_floats(), [0.0, 1.0, 0.0]);
    /// # Ok::<(), burn_gnn_data::DataError>(())
    /// ```
    pub fn with_positive_class(self, name: &str) -> Result<Self, DataError> {
        ensure!(
            self.kind == LabelKind::Classes,
            DataError::Invalid,
            "`with_positive_class` needs labels of `LabelKind::Classes`, but these are {self:?}"
        );
        let Some(positive) = self.all_names().position(|own| own == name) else {
            return Err(DataError::Invalid(format!(
                "there is no class {}; the classes are: {}",
                quoted(name),
                listed(self.all_names())
            )));
        };
        self.one_column(name, |class| class == positive)
    }

    /// The index of the positive class, if there are two classes and their names identify it. The positive class is
    /// named `yes`, `true` or `1`, and the other `no`, `false`, `0` or `-1`.
    pub fn positive_class(&self) -> Option<usize> {
        match self.answers()?[..] {
            [false, true] => Some(1),
            [true, false] => Some(0),
            _ => None,
        }
    }

    /// Labels with the same kind and names, but with these values.
    #[doc(hidden)]
    pub fn with_rows(&self, values: Vec<f32>) -> Self {
        Self { values: values.into(), ..self.clone() }
    }

    /// Sets the names of the classes, or of the columns for binary labels and regression targets.
    pub fn with_names(self, names: Names) -> Result<Self, DataError> {
        ensure!(
            names.len() == self.outputs,
            DataError::Invalid,
            "there are {} names for {} outputs",
            names.len(),
            self.outputs
        );
        Ok(Self { names: Some(names), ..self })
    }

    /// Whether these are class labels, binary labels or regression targets.
    pub fn kind(&self) -> LabelKind {
        self.kind
    }

    /// The number of outputs that a model needs: the number of classes, or of columns.
    pub fn num_outputs(&self) -> usize {
        self.outputs
    }

    /// The number of rows.
    pub fn rows(&self) -> usize {
        self.values.len() / self.width()
    }

    /// The number of values in a row, which is one for classes.
    pub fn width(&self) -> usize {
        if self.kind == LabelKind::Classes { 1 } else { self.outputs }
    }

    /// The labels in row-major order, with NaN for missing ones.
    pub fn as_floats(&self) -> &[f32] {
        &self.values
    }

    /// The class of a row, or `None` if its label is missing or the labels are not classes.
    pub fn class(&self, row: usize) -> Option<u32> {
        let value = self.values.get(row).filter(|value| self.kind == LabelKind::Classes && !value.is_nan())?;
        Some(*value as u32)
    }

    /// The name of a class or a column, or its index as text if there are no names.
    pub fn name(&self, output: usize) -> Cow<'_, str> {
        self.names
            .as_ref()
            .and_then(|names| names.get(output))
            .map_or_else(|| output.to_string().into(), Cow::Borrowed)
    }

    /// Whether a row has at least one label that is not missing.
    pub fn is_known(&self, row: usize) -> bool {
        self.values
            .chunks_exact(self.width())
            .nth(row)
            .is_some_and(|row| row.iter().any(|value| !value.is_nan()))
    }

    pub(crate) fn unknown(rows: usize) -> Self {
        Self { kind: LabelKind::Classes, outputs: 0, names: None, negative: None, values: vec![f32::NAN; rows].into() }
    }

    /// Detects the kind of labels from their values, for file formats that do not state it.
    pub(crate) fn from_numbers(width: usize, values: Vec<f32>) -> Result<Self, DataError> {
        let known = || values.iter().filter(|value| !value.is_nan());
        if width > 1 && known().all(|&value| value == 0.0 || value == 1.0) {
            Self::binary(width, values)
        } else if width == 1 && known().all(|value| value.fract() == 0.0) {
            Self::classes_of(&Field::floats(1, values)?)
        } else {
            Self::values(width, values)
        }
    }

    /// Gathers these rows, in the given order.
    #[doc(hidden)]
    pub fn select(&self, rows: &[u32]) -> Self {
        Self { values: pick_rows(&self.values, self.width(), rows).into(), ..self.clone() }
    }

    pub(crate) fn has_names(&self) -> bool {
        self.names.is_some()
    }

    pub(crate) fn all_names(&self) -> impl Iterator<Item = Cow<'_, str>> {
        (0..self.outputs).map(|output| self.name(output))
    }

    /// For each class, whether its name means yes. Returns `None` unless every name means either yes or no.
    fn answers(&self) -> Option<Vec<bool>> {
        let is_classes = self.kind == LabelKind::Classes;
        is_classes.then(|| self.all_names().map(|name| answer(&name)).collect())?
    }

    fn yes_or_no(self) -> Result<Self, DataError> {
        let Some(answers) = self.answers() else {
            return Err(DataError::Invalid(format!(
                "the positive class cannot be detected among the labels {}; read them as `LabelKind::Classes` and \
                 name it with `with_positive_class` (or `--positive`)",
                listed(self.all_names())
            )));
        };
        let yes = answers.iter().position(|&answer| answer);
        let name = yes.map_or("1".into(), |class| self.name(class));
        self.one_column(&name, |class| answers[class])
    }

    fn one_column(&self, name: &str, is_yes: impl Fn(usize) -> bool) -> Result<Self, DataError> {
        let answer = |row| self.class(row).map_or(f32::NAN, |class| is_yes(class as usize).into());
        let others = Vec::from_iter((0..self.outputs).filter(|&class| !is_yes(class)));
        Ok(Self {
            negative: (others.len() == 1).then(|| self.name(others[0]).into()),
            ..Self::binary(1, (0..self.rows()).map(answer).collect())?.with_names(Names::new([name])?)?
        })
    }

    /// Removes the class -1 if it marks unlabelled rows, as it does in PyG and scikit-learn.
    fn without_unlabelled(self) -> Result<Self, DataError> {
        let numbers: Option<Vec<f64>> = self.all_names().map(|name| name.parse().ok()).collect();
        let marker = numbers.filter(|numbers| {
            let others = numbers.iter().filter(|&&number| number != -1.0);
            others.clone().count() >= 2 && others.copied().reduce(f64::min) == Some(0.0)
        });
        let Some(marker) = marker.and_then(|all| all.iter().position(|&own| own == -1.0)) else {
            return Ok(self);
        };
        let class = |row| {
            let class = self.class(row).filter(|&class| class as usize != marker)?;
            Some(class - u32::from(class as usize > marker))
        };
        let kept = (0..self.outputs).filter(|&class| class != marker);
        Self::classes(self.outputs - 1, (0..self.rows()).map(class))?
            .with_names(Names::new(kept.map(|class| self.name(class)))?)
    }

    fn table(
        kind: LabelKind,
        width: usize,
        values: Vec<f32>,
        needed: &str,
        is_valid: fn(f32) -> bool,
    ) -> Result<Self, DataError> {
        check_whole_rows(values.len(), width)?;
        if let Some(at) = values.iter().position(|&value| !value.is_nan() && !is_valid(value)) {
            return Err(DataError::Invalid(format!(
                "row {} has the label {}, but labels must be {needed}",
                at / width,
                values[at]
            )));
        }
        Ok(Self { kind, outputs: width, names: None, negative: None, values: values.into() })
    }

    fn classes_of(field: &Field) -> Result<Self, DataError> {
        Self::distinct_values(field)?.without_unlabelled()
    }

    fn distinct_values(field: &Field) -> Result<Self, DataError> {
        if let Some(numbers) = field.scalars() {
            // Adding zero merges -0 with 0.
            let mut distinct: Vec<f64> =
                numbers.iter().filter(|value| !value.is_nan()).map(|value| value + 0.0).collect();
            distinct.sort_unstable_by(f64::total_cmp);
            distinct.dedup();
            let class = |value: &f64| (!value.is_nan()).then(|| distinct.partition_point(|known| known < value) as u32);
            return Self::classes(distinct.len(), numbers.iter().map(class))?
                .with_names(Names::new(distinct.iter().map(f64::to_string))?);
        }
        let (Some(codes), &[size]) = (field.as_codes(), field.code_sizes()) else {
            return Err(DataError::Invalid(format!("classes need one value per row, not {field:?}")));
        };
        let Some(names) = field.names() else {
            return Self::classes(size, codes.iter().copied());
        };
        let missing = names.position("").map(|code| code as u32);
        let class = |&code: &u32| {
            (Some(code) != missing).then(|| code - u32::from(missing.is_some_and(|missing| missing < code)))
        };
        let names = Names::new(names.iter().filter(|name| !name.is_empty()))?;
        Self::classes(names.len(), codes.iter().map(class))?.with_names(names)
    }
}

/// Whether the name of a class means yes or no, or `None` if it means neither.
pub(crate) fn answer(name: &str) -> Option<bool> {
    match name.trim().to_lowercase().as_str() {
        "yes" | "true" => Some(true),
        "no" | "false" => Some(false),
        number => match number.parse::<f64>().ok()? {
            1.0 => Some(true),
            0.0 | -1.0 => Some(false),
            _ => None,
        },
    }
}

impl fmt::Debug for Labels {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:?}[{}, {}]", self.kind, self.rows(), self.outputs)
    }
}
