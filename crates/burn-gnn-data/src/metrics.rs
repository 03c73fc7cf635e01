//! Evaluation metrics over a whole split, accumulated one chunk at a time.
//!
//! Burn's own metrics either average over mini-batches or cannot skip missing labels, and none is a ranking metric.

use std::{collections::BTreeMap, fmt};

use crate::{DataError, LabelKind, Labels, error::ensure};

/// An evaluation metric, as scikit-learn or OGB defines it.
///
/// Fractions range from 0 to 1. When the labels have several columns, a metric is the mean over the columns, unless its
/// description says otherwise.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Metric {
    /// The mean loss.
    Loss,
    /// The fraction of known labels that are predicted correctly. A binary label is predicted as 1 if its logit is
    /// positive.
    Accuracy,
    /// The F1 score of the [positive class](Labels::positive_class), for labels with two classes or one binary column.
    F1,
    /// The micro-averaged F1 score, computed from the counts of all classes or columns together. A single binary column
    /// counts as two classes.
    MicroF1,
    /// The macro-averaged F1 score: the mean over the classes that occur or are predicted, or over the columns of
    /// multi-label targets.
    MacroF1,
    /// The area under the ROC curve, for two classes or binary labels. A column in which only one class occurs is
    /// skipped.
    RocAuc,
    /// Average precision, for two classes or binary labels. A column in which only one class occurs is skipped. With
    /// two classes, the [positive class](Labels::positive_class) must be known.
    AveragePrecision,
    /// The mean absolute error.
    Mae,
    /// The root mean squared error.
    Rmse,
    /// The filtered mean reciprocal rank: each link is ranked among the candidates that are not known links. Tied
    /// scores get their mean rank.
    Mrr,
    /// Hits@K: the fraction of links whose filtered rank, as in [`Mrr`](Self::Mrr), is at most K.
    ///
    /// For links with binary labels, this is OGB's Hits@K instead: the fraction of positive links that score above the
    /// K-th highest of all negative links.
    HitsAt(usize),
    /// Recall@K: the fraction of a source node's links that are among its K highest-scoring targets, averaged over all
    /// pairs of a source node and a relation.
    RecallAt(usize),
    /// Precision@K: the fraction of a source node's K highest-scoring targets that are its links, averaged as
    /// [`RecallAt`](Self::RecallAt) is.
    PrecisionAt(usize),
    /// NDCG@K: the sum of `1 / log2(1 + position)` over a source node's links among its K highest-scoring targets, as a
    /// fraction of the best possible sum. It is averaged as [`RecallAt`](Self::RecallAt) is.
    NdcgAt(usize),
    /// MAP@K: the sum of the precisions at the positions of a source node's links among its K highest-scoring targets,
    /// divided by K or by the number of its links, whichever is less. It is averaged as [`RecallAt`](Self::RecallAt)
    /// is.
    MapAt(usize),
    /// The mean absolute error of a force field's energy per atom.
    EnergyMae,
    /// The root mean squared error of a force field's energy per atom.
    EnergyRmse,
    /// The mean absolute error of a force field's forces, over all components of all atoms.
    ForceMae,
    /// The root mean squared error of a force field's forces, over all components of all atoms.
    ForceRmse,
    /// The mean absolute error of a force field's stress, over all nine components.
    StressMae,
    /// The root mean squared error of a force field's stress, over all nine components.
    StressRmse,
    /// A custom metric with this name, for which higher values are better.
    Maximized(&'static str),
    /// A custom metric with this name, for which lower values are better.
    Minimized(&'static str),
}

impl Metric {
    /// Whether a larger value is better.
    pub fn higher_is_better(self) -> bool {
        use Metric::*;
        !matches!(
            self,
            Loss | Mae | Rmse | EnergyMae | EnergyRmse | ForceMae | ForceRmse | StressMae | StressRmse | Minimized(_)
        )
    }
}

impl fmt::Display for Metric {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Loss => "loss",
            Self::Accuracy => "accuracy",
            Self::F1 => "f1",
            Self::MicroF1 => "micro_f1",
            Self::MacroF1 => "macro_f1",
            Self::RocAuc => "roc_auc",
            Self::AveragePrecision => "average_precision",
            Self::Mae => "mae",
            Self::Rmse => "rmse",
            Self::Mrr => "mrr",
            Self::EnergyMae => "energy_mae",
            Self::EnergyRmse => "energy_rmse",
            Self::ForceMae => "force_mae",
            Self::ForceRmse => "force_rmse",
            Self::StressMae => "stress_mae",
            Self::StressRmse => "stress_rmse",
            Self::Maximized(name) | Self::Minimized(name) => name,
            Self::HitsAt(k) => return write!(f, "hits_at_{k}"),
            Self::RecallAt(k) => return write!(f, "recall_at_{k}"),
            Self::PrecisionAt(k) => return write!(f, "precision_at_{k}"),
            Self::NdcgAt(k) => return write!(f, "ndcg_at_{k}"),
            Self::MapAt(k) => return write!(f, "map_at_{k}"),
        })
    }
}

#[derive(Clone, Copy, Default)]
struct Counts {
    hits: u64,
    /// False positives plus false negatives.
    errors: u64,
}

impl Counts {
    fn f1(self) -> Option<f64> {
        ratio(2.0 * self.hits as f64, (2 * self.hits + self.errors) as f64)
    }
}

/// The sums over one column's known labels.
#[derive(Clone, Copy, Default)]
struct Column {
    known: f64,
    correct: f64,
    absolute_error: f64,
    squared_error: f64,
}

/// Accumulates a model's results on a split, and computes [`Metric`]s from them.
///
/// The metrics do not depend on the size or the order of the chunks that are added.
#[derive(Clone, Default)]
pub struct Evaluation {
    shape: Option<(LabelKind, usize)>,
    /// The positive one of two classes. A single binary column counts as two classes.
    positive_class: Option<usize>,
    columns: Vec<Column>,
    /// For each class, or for each of several binary columns.
    counts: Vec<Counts>,
    /// For each column, the predicted score and the true value of each known label.
    scored: Vec<Vec<(f32, bool)>>,
    /// The weighted sum of the losses, and the sum of their weights.
    loss: [f64; 2],
    ranks: Vec<f64>,
    recommended: BTreeMap<(u32, u32), Vec<f64>>,
    own: Vec<(Metric, f64)>,
}

impl Evaluation {
    /// Adds a chunk of a model's outputs, in row-major order, with their labels.
    pub fn add(&mut self, outputs: &[f32], labels: &Labels) -> Result<(), DataError> {
        let shape @ (kind, width) = (labels.kind(), labels.num_outputs());
        ensure!(
            *self.shape.get_or_insert(shape) == shape,
            DataError::Invalid,
            "all chunks must have the same kind of labels"
        );
        ensure!(
            outputs.len() == labels.rows() * width,
            DataError::Invalid,
            "there are {} outputs for {} rows of labels, but each row needs {width}",
            outputs.len(),
            labels.rows()
        );
        ensure!(outputs.iter().all(|output| !output.is_nan()), DataError::Invalid, "an output is NaN");
        let is_one_column = shape == (LabelKind::Binary, 1);
        self.positive_class = labels.positive_class().or(is_one_column.then_some(1));
        self.counts.resize(width + usize::from(is_one_column), Counts::default());
        self.columns.resize(labels.width(), Column::default());
        self.scored.resize(labels.width(), Vec::new());
        for (at, &truth) in labels.as_floats().iter().enumerate().filter(|(_, truth)| !truth.is_nan()) {
            self.columns[at % labels.width()].known += 1.0;
            match kind {
                LabelKind::Classes => self.add_class(&outputs[at * width..][..width], truth as usize),
                LabelKind::Binary if is_one_column => self.add_class(&[0.0, outputs[at]], truth as usize),
                LabelKind::Binary => self.add_binary(at % width, outputs[at], truth == 1.0),
                LabelKind::Values => {
                    let error = f64::from(outputs[at]) - f64::from(truth);
                    let column = &mut self.columns[at % width];
                    column.absolute_error += error.abs();
                    column.squared_error += error * error;
                }
            }
        }
        Ok(())
    }

    /// Adds the mean loss of a chunk. `weight` is the chunk's weight in the overall mean.
    pub fn add_loss(&mut self, mean: f64, weight: f64) {
        self.loss = [self.loss[0] + mean * weight, self.loss[1] + weight];
    }

    /// Ranks one link, for [`Metric::Mrr`] and [`Metric::HitsAt`].
    ///
    /// `score` is the link's score, and `rivals` holds the scores of the candidates that are not known links. A
    /// candidate whose score is NaN is ignored, and a link whose score is NaN ranks last.
    pub fn add_ranked(&mut self, score: f32, rivals: &[f32]) {
        self.ranks.push(rank(score, rivals));
    }

    /// Ranks one link among the candidate targets of its source node, for [`Metric::RecallAt`] and the other metrics
    /// of recommendations.
    ///
    /// `rivals` holds the scores of the candidates, which include the split's other links from the same source.
    pub fn add_recommended(&mut self, (relation, source): (u32, u32), score: f32, rivals: &[f32]) {
        self.recommended.entry((relation, source)).or_default().push(rank(score, rivals));
    }

    /// Records the value of a custom metric.
    pub fn set(&mut self, metric: Metric, value: f64) {
        self.own.retain(|(own, _)| *own != metric);
        self.own.push((metric, value));
    }

    /// The values of all metrics that apply, with K = 10 for Hits@K, Recall@K and NDCG@K.
    pub fn all(&self) -> Vec<(Metric, f64)> {
        use Metric::*;
        let of_labels = [Loss, Accuracy, F1, MicroF1, MacroF1, RocAuc, AveragePrecision, Mae, Rmse];
        let of_ranks = [Mrr, HitsAt(10), RecallAt(10), NdcgAt(10)].into_iter().filter(|_| !self.ranks.is_empty());
        let known = of_labels.into_iter().chain(of_ranks);
        let values = known.filter_map(|metric| Some((metric, self.get(metric).ok()?)));
        values.chain(self.own.iter().copied()).collect()
    }

    /// The value of a metric.
    ///
    /// # Errors
    ///
    /// If the metric does not apply to these labels, or there is no data to compute it from.
    pub fn get(&self, metric: Metric) -> Result<f64, DataError> {
        if let Some(&(_, value)) = self.own.iter().find(|(own, _)| *own == metric) {
            return Ok(value);
        }
        let is_regression = matches!(self.shape, Some((LabelKind::Values, _)));
        let known = || self.columns.iter().filter(|column| column.known > 0.0);
        let of_columns = |applies: bool, figure: fn(&Column) -> f64| mean(known().map(figure)).filter(|_| applies);
        let is_multi_label = matches!(self.shape, Some((LabelKind::Binary, 2..)));
        let has_positives = is_multi_label || self.positive_class.is_some();
        let curves = || self.scored.iter().filter_map(|column| curve_areas(column));
        let all = self
            .counts
            .iter()
            .fold(Counts::default(), |all, own| Counts { hits: all.hits + own.hits, errors: all.errors + own.errors });
        let (value, needs) = match metric {
            Metric::Loss => (ratio(self.loss[0], self.loss[1]), "known labels"),
            Metric::Accuracy => {
                (of_columns(!is_regression, |column| column.correct / column.known), "classes or binary labels")
            }
            Metric::F1 => (
                self.positive_class
                    .and_then(|class| known().next().map(|_| self.counts[class].f1().unwrap_or(0.0))),
                "one binary column, or two classes of which the positive one is named with `with_positive_class`",
            ),
            Metric::MicroF1 => {
                (of_columns(!is_regression, |_| 0.0).map(|none| all.f1().unwrap_or(none)), "classes or binary labels")
            }
            Metric::MacroF1 if is_multi_label => {
                let columns = self.counts.iter().zip(&self.columns);
                let known = columns.filter(|(_, column)| column.known > 0.0);
                (mean(known.map(|(counts, _)| counts.f1().unwrap_or(0.0))), "known labels")
            }
            Metric::MacroF1 => (mean(self.counts.iter().filter_map(|counts| counts.f1())), "classes or binary labels"),
            Metric::RocAuc => {
                (mean(curves().map(|areas| areas[0])), "two classes or binary labels, with examples of both")
            }
            Metric::AveragePrecision => (
                mean(curves().map(|areas| areas[1])).filter(|_| has_positives),
                "binary labels with examples of both; of two classes, name the positive one with `with_positive_class`",
            ),
            Metric::Mae => {
                (of_columns(is_regression, |column| column.absolute_error / column.known), "regression labels")
            }
            Metric::Rmse => {
                (of_columns(is_regression, |column| (column.squared_error / column.known).sqrt()), "regression labels")
            }
            Metric::Mrr => (mean(self.ranks.iter().map(|rank| rank.recip())), "links without labels"),
            Metric::HitsAt(k) if self.ranks.is_empty() => (
                self.positive_class.and_then(|_| hits_in_pool(&self.scored[0], k)),
                "links without labels, or one binary column with examples of both",
            ),
            Metric::HitsAt(k) => {
                (mean(self.ranks.iter().map(|&rank| f64::from(rank <= k as f64))), "links without labels")
            }
            Metric::EnergyMae | Metric::EnergyRmse => (None, "a `ForceTask` on structures with energies"),
            Metric::ForceMae | Metric::ForceRmse => (None, "a `ForceTask` on structures with forces"),
            Metric::StressMae | Metric::StressRmse => (None, "a `ForceTask` on periodic structures with stresses"),
            Metric::Maximized(_) | Metric::Minimized(_) => {
                (None, "a function, which you set with a task's `with_metric_fn`")
            }
            Metric::RecallAt(k) => self.mean_over_sources(k, |hits, links| hits.len() as f64 / links as f64),
            Metric::PrecisionAt(k) => self.mean_over_sources(k, |hits, _| hits.len() as f64 / k as f64),
            Metric::NdcgAt(k) => self.mean_over_sources(k, |hits, links| {
                let gain = |position: f64| (1.0 + position).log2().recip();
                let best: f64 = (1..=links.min(k)).map(|position| gain(position as f64)).sum();
                hits.iter().copied().map(gain).sum::<f64>() / best
            }),
            Metric::MapAt(k) => self.mean_over_sources(k, |hits, links| {
                let precisions = hits.iter().zip(1u32..).map(|(position, found)| f64::from(found) / position);
                precisions.sum::<f64>() / links.min(k) as f64
            }),
        };
        value.ok_or_else(|| DataError::Invalid(format!("{metric} is undefined here: it needs {needs}")))
    }

    /// Averages `figure` over the source nodes, and also says what that needs. `figure` takes the positions of a
    /// source's links among its `k` best targets, in ascending order, and the number of all its links.
    fn mean_over_sources(&self, k: usize, figure: impl Fn(&[f64], usize) -> f64) -> (Option<f64>, &'static str) {
        let of_source = |ranks: &Vec<f64>| {
            let mut ranks = ranks.clone();
            ranks.sort_unstable_by(f64::total_cmp);
            // Tied links share a mean rank, but the first `k` positions cannot hold more than `k` of them.
            let positions = ranks.iter().zip(1u32..).map(|(rank, least)| rank.max(least.into()));
            figure(&Vec::from_iter(positions.take_while(|&position| position <= k as f64)), ranks.len())
        };
        let value = mean(self.recommended.values().map(of_source)).filter(|_| k > 0);
        (value, "a K of at least 1, and links that are ranked among all nodes")
    }

    fn add_class(&mut self, logits: &[f32], truth: usize) {
        let predicted = first_largest(logits);
        if predicted == truth {
            self.columns[0].correct += 1.0;
            self.counts[truth].hits += 1;
        } else {
            self.counts[truth].errors += 1;
            self.counts[predicted].errors += 1;
        }
        if logits.len() == 2 {
            // ROC-AUC is the same whichever class is taken as positive.
            let yes = self.positive_class.unwrap_or(1);
            self.scored[0].push((logits[yes] - logits[1 - yes], truth == yes));
        }
    }

    fn add_binary(&mut self, column: usize, logit: f32, truth: bool) {
        let is_correct = (logit > 0.0) == truth;
        self.columns[column].correct += f64::from(is_correct);
        self.counts[column].hits += u64::from(is_correct && truth);
        self.counts[column].errors += u64::from(!is_correct);
        self.scored[column].push((logit, truth));
    }
}

impl fmt::Debug for Evaluation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(
            f,
            "Evaluation({} labels, {} ranks)",
            self.columns.iter().fold(0.0, |total, column| total + column.known),
            self.ranks.len()
        )
    }
}

pub(crate) fn first_largest(logits: &[f32]) -> usize {
    (0..logits.len()).fold(0, |best, class| if logits[class] > logits[best] { class } else { best })
}

fn rank(score: f32, rivals: &[f32]) -> f64 {
    if score.is_nan() {
        return 1.0 + rivals.iter().filter(|rival| !rival.is_nan()).count() as f64;
    }
    let [above, at_least] = rivals.iter().fold([0u32; 2], |[above, at_least], &rival| {
        [above + u32::from(rival > score), at_least + u32::from(rival >= score)]
    });
    1.0 + (f64::from(above) + f64::from(at_least)) / 2.0
}

/// OGB's Hits@K, in which all positives are ranked against one pool of negatives, and a tie is a miss.
fn hits_in_pool(scored: &[(f32, bool)], k: usize) -> Option<f64> {
    let scores = |truth: bool| scored.iter().filter(move |row| row.1 == truth).map(|row| row.0);
    let mut negatives = Vec::from_iter(scores(false));
    negatives.sort_unstable_by(|a, b| b.total_cmp(a));
    negatives.first()?;
    let is_hit = |score: f32| k > 0 && negatives.get(k - 1).is_none_or(|&kth| score > kth);
    mean(scores(true).map(|score| f64::from(is_hit(score))))
}

/// ROC-AUC and average precision. Examples with equal scores cross the threshold together.
fn curve_areas(scored: &[(f32, bool)]) -> Option<[f64; 2]> {
    let mut sorted = scored.to_vec();
    sorted.sort_unstable_by(|a, b| b.0.total_cmp(&a.0));
    let [mut yes, mut no, mut ordered_pairs, mut precision] = [0.0; 4];
    for tie in sorted.chunk_by(|a, b| a.0 == b.0) {
        let tied_yes = tie.iter().filter(|(_, truth)| *truth).count() as f64;
        let tied_no = tie.len() as f64 - tied_yes;
        ordered_pairs += tied_no * (yes + tied_yes / 2.0);
        (yes, no) = (yes + tied_yes, no + tied_no);
        precision += tied_yes * yes / (yes + no);
    }
    Some([ratio(ordered_pairs, yes * no)?, precision / yes])
}

fn ratio(part: f64, whole: f64) -> Option<f64> {
    (whole > 0.0).then(|| part / whole)
}

fn mean(values: impl Iterator<Item = f64>) -> Option<f64> {
    let (total, count) = values.fold((0.0, 0.0), |(total, count), value| (total + value, count + 1.0));
    ratio(total, count)
}
