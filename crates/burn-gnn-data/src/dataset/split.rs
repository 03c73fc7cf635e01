use std::{fmt, sync::Arc};

use burn_gnn_graph::{Id, Ids};
use rand::{SeedableRng, rngs::Xoshiro256PlusPlus, seq::SliceRandom};

use crate::{
    DataError, LabelKind, Labels,
    error::{ensure, quoted},
};

/// The training, validation or test part of a data set.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub enum Split {
    /// The training split, which the model learns from.
    Train,
    /// The validation split, on which hyperparameters and the best epoch are chosen.
    Valid,
    /// The test split, on which results are reported.
    Test,
}

impl Split {
    /// All three splits, in the order training, validation, test.
    pub const ALL: [Self; 3] = [Self::Train, Self::Valid, Self::Test];

    /// Reads a cell of a table's split column, such as `train`, `val` or `Test`. An empty cell and `none` are no split.
    pub fn from_name(name: &str) -> Result<Option<Self>, DataError> {
        match name.to_lowercase().as_str() {
            "train" | "training" => Ok(Some(Self::Train)),
            "val" | "valid" | "validation" | "dev" => Ok(Some(Self::Valid)),
            "test" => Ok(Some(Self::Test)),
            "" | "none" => Ok(None),
            _ => Err(DataError::Invalid(format!("expected train, valid or test, found {}", quoted(name)))),
        }
    }
}

impl fmt::Display for Split {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Train => "training",
            Self::Valid => "validation",
            Self::Test => "test",
        })
    }
}

/// The rows of each split. No row is in two splits.
#[derive(Clone, Default)]
pub(super) struct Splits([Arc<[u32]>; 3]);

impl Splits {
    pub fn get(&self, split: Split) -> &[u32] {
        &self.0[split as usize]
    }

    pub fn set(
        &mut self,
        split: Split,
        rows: impl IntoIterator<Item: Id>,
        count: usize,
        noun: &str,
    ) -> Result<(), DataError> {
        let rows = Ids::new(count, rows)?;
        let mut owners = vec![None; count];
        for other in Split::ALL.into_iter().filter(|&other| other != split) {
            self.get(other).iter().for_each(|&row| owners[row as usize] = Some(other));
        }
        for &row in rows.as_slice() {
            if let Some(owner) = owners[row as usize].replace(split) {
                return Err(DataError::Invalid(format!("{split} {noun} {row} is already a {owner} {noun}")));
            }
        }
        self.0[split as usize] = rows.as_slice().into();
        Ok(())
    }

    /// A stratified random split. `order` lists all rows, and the split depends on that order rather than on the rows'
    /// indices.
    pub fn random(labels: &Labels, order: Vec<u32>, valid: f64, test: f64, seed: u64) -> Result<Self, DataError> {
        check_shares(valid, test)?;
        let strata = strata(labels);
        // Each row goes to the split that is furthest below its target fraction.
        let (shares, mut rows) = ([1.0 - valid - test, valid, test], [const { Vec::new() }; 3]);
        for (dealt, row) in by_stratum(labels, order, &strata, seed).into_iter().enumerate() {
            let lag = |split: &usize| shares[*split] * (dealt + 1) as f64 - rows[*split].len() as f64;
            let furthest = (0..3).rev().max_by(|a, b| lag(a).total_cmp(&lag(b))).unwrap_or(0);
            rows[furthest].push(row);
        }
        if labels.num_outputs() <= 2 && labels.kind() != LabelKind::Values {
            spread_rare_rows(&mut rows, &strata);
        }
        Ok(Self::sorted(rows))
    }

    pub fn fold(labels: &Labels, order: Vec<u32>, fold: usize, folds: usize, seed: u64) -> Result<Self, DataError> {
        ensure!(
            folds >= 2 && fold < folds,
            DataError::Invalid,
            "there is no fold {fold} of {folds}; folds count from 0, and there are at least 2"
        );
        let mut rows = [const { Vec::new() }; 3];
        for (dealt, row) in by_stratum(labels, order, &strata(labels), seed).into_iter().enumerate() {
            rows[usize::from(dealt % folds == fold)].push(row);
        }
        Ok(Self::sorted(rows))
    }

    /// Maps each row to a new index, and drops the rows for which `number` returns `None`.
    pub fn renumbered(&self, number: impl Fn(u32) -> Option<u32>) -> Self {
        Self((self.0.each_ref()).map(|rows| rows.iter().filter_map(|&row| number(row)).collect()))
    }

    pub fn sorted(rows: [Vec<u32>; 3]) -> Self {
        Self(rows.map(|mut rows| {
            rows.sort_unstable();
            rows.into()
        }))
    }
}

/// The stratum of each row, which is its class. With binary labels, the columns are ranked from the rarest, and the
/// stratum is the rank of the first column in which the row is positive.
fn strata(labels: &Labels) -> Vec<u32> {
    if labels.kind() != LabelKind::Binary {
        return (0..labels.rows()).map(|row| labels.class(row).unwrap_or(0)).collect();
    }
    let rows = labels.as_floats().chunks_exact(labels.width());
    let mut columns = Vec::from_iter(0..labels.width());
    columns.sort_by_cached_key(|&column| rows.clone().filter(|row| row[column] == 1.0).count());
    let rarest = |row: &[f32]| columns.iter().take_while(|&&column| row[column] != 1.0).count();
    rows.map(|row| rarest(row) as u32).collect()
}

/// Gives every split at least one row of each stratum, if another split can spare one. By its fraction alone, a split
/// might get none of three positives, and its ROC-AUC would then be undefined.
fn spread_rare_rows(rows: &mut [Vec<u32>; 3], strata: &[u32]) {
    let kinds = strata.iter().max().map_or(0, |last| last + 1);
    for (kind, split) in (0..kinds).flat_map(|kind| (0..3).map(move |split| (kind, split))) {
        let is_of_kind = |row: &u32| strata[*row as usize] == kind;
        let counts = rows.each_ref().map(|rows| rows.iter().filter(|row| is_of_kind(row)).count());
        let donor = (0..3).find(|&donor| counts[donor] > 1);
        if let Some(donor) = donor.filter(|_| counts[split] == 0 && rows[split].len() > 1) {
            let given = rows[donor].iter().position(is_of_kind).expect("it has two");
            (rows[split][0], rows[donor][given]) = (rows[donor][given], rows[split][0]);
        }
    }
}

/// The labelled rows, grouped by stratum and shuffled within each. Dealing them out in this order stratifies a split.
fn by_stratum(labels: &Labels, mut rows: Vec<u32>, strata: &[u32], seed: u64) -> Vec<u32> {
    rows.retain(|&row| labels.is_known(row as usize));
    rows.shuffle(&mut Xoshiro256PlusPlus::seed_from_u64(seed));
    rows.sort_by_key(|&row| strata[row as usize]);
    rows
}

pub(super) fn check_shares(valid: f64, test: f64) -> Result<(), DataError> {
    let fit = valid >= 0.0 && test >= 0.0 && valid + test < 1.0;
    ensure!(
        fit,
        DataError::Invalid,
        "the validation and test fractions are {valid} and {test}, but must be at least 0 and sum to less than 1"
    );
    Ok(())
}

impl fmt::Debug for Splits {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.each_ref().map(|rows| rows.len()).fmt(f)
    }
}
