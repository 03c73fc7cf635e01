//! How each kind of link model is trained and evaluated.

use burn::{module::ModuleDisplay, prelude::*};
use burn_gnn::{
    data::{Negatives, TimeBound},
    graph::End,
    prelude::*,
    train::loss,
};

use super::{
    baselines::{Popularity, past_pairs},
    settings::Settings,
};
use crate::{Failure, Report, layer::Layer, run::Run};

const NEGATIVES: usize = 32;
const BATCHES_PER_EPOCH: usize = 16;
/// The number of a node's latest edges in each direction that the temporal model reads.
const LATEST_EDGES: usize = 20;
/// The temporal model cannot rank a link among all nodes, whose embeddings change with time.
const RANKED_IN_TIME: usize = 50;
const TOP: usize = 20;

const OF_SCORES: [Metric; 2] = [Metric::RocAuc, Metric::AveragePrecision];
const OF_RANKS: [Metric; 3] = [Metric::HitsAt(1), Metric::HitsAt(10), Metric::Mrr];
const OF_RECOMMENDING: [Metric; 4] =
    [Metric::PrecisionAt(TOP), Metric::MapAt(TOP), Metric::RecallAt(TOP), Metric::NdcgAt(TOP)];

/// A task, with what its optimiser and its report need.
pub struct Training<'a> {
    pub task: LinkTask,
    run: &'a Run,
    settings: &'a Settings,
    device: &'a Device,
    learning_rate: f64,
    steps: usize,
}

impl<'a> Training<'a> {
    pub fn new(run: &'a Run, settings: &'a Settings, dataset: LinkDataset, device: &'a Device) -> Self {
        let links = dataset.links(Split::Train).len();
        let task = LinkTask::new(dataset, device).with_negatives(negatives(settings));
        let large_batches = links.div_ceil(BATCHES_PER_EPOCH).max(1);
        let (task, epochs, batch_size, learning_rate) = match settings.layer {
            Layer::Temporal => {
                let task = task.with_neighbors(latest_edges(settings)).with_metric(Metric::AveragePrecision);
                (task, 10, large_batches.min(512), 0.002)
            }
            // With one negative sample, the ranking loss is LightGCN's BPR loss.
            Layer::Lightgcn => {
                let task = task.with_loss(loss::ranking).with_exclusion(false).with_metric(Metric::NdcgAt(TOP));
                (task.with_validation_interval(5), 40, large_batches, 0.02)
            }
            _ => {
                let mut task = task.with_loss(loss::ranking).with_validation_interval(2);
                if !settings.fanout.is_empty() {
                    task = task.with_neighbors(Neighbors::new(settings.fanout.clone()));
                }
                (task, if links > 50_000 { 10 } else { 20 }, large_batches, 0.02)
            }
        };
        let batch_size = run.batch_size().unwrap_or(batch_size);
        let (task, steps) =
            (run.configure(task.with_batch_size(batch_size), epochs), links.div_ceil(batch_size) * run.epochs(epochs));
        Self { task, run, settings, device, learning_rate, steps }
    }

    pub fn fit<E, D>(&self, model: LinkModel<E, D>) -> Result<LinkModel<E, D>, Failure>
    where
        E: GraphModel + ModuleDisplay + 'static,
        D: Decoder + ModuleDisplay + 'static,
    {
        let rate = self.run.decaying_rate(self.learning_rate, self.steps)?;
        Ok(self
            .run
            .finish(self.task.run(model, FusedAdamConfig::new().init(), rate)?, &self.metrics()))
    }

    pub fn report<E, D>(&self, model: &LinkModel<E, D>) -> Result<Report, Failure>
    where
        E: GraphModel + ModuleDisplay + 'static,
        D: Decoder + ModuleDisplay + 'static,
    {
        let (dataset, metrics) = (self.task.dataset(), self.metrics());
        let leaked = dataset.leaked_links(Split::Valid) + dataset.leaked_links(Split::Test);
        let mut report = Report::default().with("leaked_links", leaked as f64);
        if self.settings.layer == Layer::Temporal {
            let ranking = self.task.clone().with_negatives(any_targets(RANKED_IN_TIME)).with_batch_size(64);
            report = report.followed_by(Report::of(&OF_RANKS, |split| ranking.evaluate(model, split))?);
        }
        let report = report.followed_by(Report::of(&metrics, |split| self.task.evaluate(model, split))?);

        let (test, negatives) = (dataset.links(Split::Test), negatives(self.settings));
        if test.is_empty() || test.labels().is_some() {
            return Ok(report);
        }
        if self.settings.layer == Layer::Temporal {
            let baseline = past_pairs(dataset, &latest_edges(self.settings), negatives, self.run.seed)?;
            return Ok(report.with_baseline("the pairs that were linked before", &metrics, &baseline));
        }
        let on_whole_graph = self
            .run
            .configure_evaluation(LinkTask::new(dataset.clone(), self.device).with_negatives(negatives));
        let baseline = on_whole_graph.evaluate(&LinkModel::new(Popularity {}, DotProduct::new()), Split::Test)?;
        Ok(report.with_baseline("the nodes with the most edges", &metrics, &baseline))
    }

    /// The metrics of the task's own evaluation. The most telling comes last.
    fn metrics(&self) -> Vec<Metric> {
        match self.settings.layer {
            Layer::Temporal => OF_SCORES.into(),
            layer if layer == Layer::Lightgcn || self.settings.has_node_types => {
                [&OF_SCORES[..], &OF_RANKS, &OF_RECOMMENDING].concat()
            }
            _ => [&OF_SCORES[..], &OF_RANKS].concat(),
        }
    }
}

fn negatives(settings: &Settings) -> Negatives {
    match settings.layer {
        Layer::Temporal => any_targets(1),
        Layer::Lightgcn => Negatives::new(1).with_end(End::Target),
        _ => Negatives::new(NEGATIVES),
    }
}

/// Links recur in time, so a pair that was linked before is a fair negative sample.
fn any_targets(count: usize) -> Negatives {
    Negatives::new(count).with_end(End::Target).with_strict(false)
}

fn latest_edges(settings: &Settings) -> Neighbors {
    let fanout = settings.fanout.first().copied().unwrap_or(LATEST_EDGES);
    Neighbors::new([fanout])
        .with_time_bound(TimeBound::Before)
        .with_latest(true)
        .with_blocks(true)
}
