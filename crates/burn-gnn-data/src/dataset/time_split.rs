use super::split::check_shares;
use crate::{
    DataError, Split,
    error::{ensure, quoted},
    file::parse_time,
};

/// The two cut-off times of a temporal split. The earliest rows are for training, later ones for validation, and the
/// latest for testing.
///
/// Rows with equal times go into the same split. The cut-offs apply to every relation and node type. The time of an
/// edge is the latest of its own time and the times of its endpoints. Nothing at or after the first cut-off affects
/// training, whether as a message, as a negative sample or through the statistics of
/// [`with_inputs`](crate::NodeSet::with_inputs).
///
/// Give it to [`EdgeSplit::by_time`](crate::EdgeSplit::by_time) or to
/// [`NodeDataset::with_time_split`](crate::NodeDataset::with_time_split).
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct TimeSplit(Rule);

#[derive(Debug, Clone, Copy, PartialEq)]
enum Rule {
    Shares { valid: f64, test: f64 },
    At(Cuts),
}

/// The cut-off times at which validation and testing start.
#[derive(Debug, Clone, Copy, PartialEq)]
pub(crate) struct Cuts(pub [f64; 2]);

impl TimeSplit {
    /// Holds out these fractions of the rows for validation and testing. The fractions are approximate, because rows
    /// with equal times stay together.
    pub fn shares(valid: f64, test: f64) -> Self {
        Self(Rule::Shares { valid, test })
    }

    /// Starts validation at the time `valid_from` and testing at `test_from`, in the same unit as the data's times.
    pub fn at(valid_from: f64, test_from: f64) -> Self {
        Self(Rule::At(Cuts([valid_from, test_from])))
    }

    /// Starts validation and testing at ISO 8601 dates, such as `2024-03-01`. Use this if the data's times were read
    /// from dates.
    pub fn dates(valid_from: &str, test_from: &str) -> Result<Self, DataError> {
        let time = |text: &str| {
            parse_time(text.trim()).ok_or_else(|| {
                DataError::Invalid(format!(
                    "{} is not a date such as 2024-03-01, or a time such as 2024-03-01T12:00",
                    quoted(text)
                ))
            })
        };
        Ok(Self::at(time(valid_from)?, time(test_from)?))
    }

    /// The cut-offs for rows with these times. At least one row is left for training.
    pub(crate) fn cuts(self, mut times: Vec<f64>) -> Result<Cuts, DataError> {
        times.sort_unstable_by(f64::total_cmp);
        let Some(&first) = times.first() else {
            return Err(DataError::Invalid("there is nothing to split".into()));
        };
        match self.0 {
            Rule::Shares { valid, test } => cut_by_shares(&times, valid, test),
            Rule::At(cuts @ Cuts([valid_from, test_from])) => {
                ensure!(
                    first < valid_from && valid_from <= test_from,
                    DataError::Invalid,
                    "validation starts at {valid_from} and testing at {test_from}, but both must come after the \
                     first time, {first}, and in that order"
                );
                Ok(cuts)
            }
        }
    }
}

fn cut_by_shares(sorted: &[f64], valid: f64, test: f64) -> Result<Cuts, DataError> {
    check_shares(valid, test)?;
    // The positions at which the sorted times change, which are the only places where a split can start.
    let changes = Vec::from_iter((1..sorted.len()).filter(|&at| sorted[at - 1] < sorted[at]));
    let needed = usize::from(valid > 0.0) + usize::from(test > 0.0);
    ensure!(
        changes.len() >= needed,
        DataError::Invalid,
        "{} distinct times are too few to split, since rows with equal times go into the same split",
        changes.len() + 1
    );
    let rows = |share: f64| (share * sorted.len() as f64).round() as usize;
    let nearest = |changes: &[usize], later: usize| {
        let wanted = sorted.len().saturating_sub(later);
        changes.iter().copied().min_by_key(|at| at.abs_diff(wanted))
    };
    let test_from = nearest(&changes[usize::from(valid > 0.0)..], rows(test))
        .filter(|_| test > 0.0)
        .unwrap_or(sorted.len());
    let earlier = &changes[..changes.partition_point(|&at| at < test_from)];
    let valid_from = nearest(earlier, rows(valid) + rows(test)).filter(|_| valid > 0.0).unwrap_or(test_from);
    let time = |at: usize| sorted.get(at).copied().unwrap_or(f64::INFINITY);
    Ok(Cuts([valid_from, test_from].map(time)))
}

impl Cuts {
    pub fn split_of(self, time: f64) -> Split {
        Split::ALL[self.0.partition_point(|&cut| cut <= time)]
    }

    /// The time at which a split's period ends. The test split has no end.
    pub fn end_of(self, split: Split) -> Option<f64> {
        self.0.get(split as usize).copied()
    }
}
