//! A task's folder of checkpoints.
//!
//! `state.json` names the files of the last completed epoch. It is replaced only after those files are on disk, and
//! older files are removed only after that, so a run that is killed at any moment can be resumed.

mod files;
mod state;

use std::{
    collections::BTreeMap,
    fmt::Display,
    panic::{AssertUnwindSafe, catch_unwind},
    path::{Path, PathBuf},
    sync::{Arc, Mutex, mpsc},
};

use burn::{
    optim::{
        ModuleOptimizer, OptimizerRecord,
        lr_scheduler::{LrSchedulerRecord, module_lr_scheduler::ModuleLrScheduler},
    },
    prelude::*,
};
use burn_gnn_kernels::with_cpu_as_default_device;
use burn_train::{
    checkpoint::{Checkpoint, Checkpointer, CheckpointerError, CheckpointingAction, CheckpointingStrategy},
    metric::store::EventStoreClient,
};
use files::OwnFiles;
use serde_json::Value;
use state::{State, VERSION};

use super::{
    Settings,
    identity::differences,
    standing::{Best, Standing},
};
use crate::{
    data::{Metric, write_file},
    ops::lock,
    train::{TargetScale, TaskError, precision},
};

/// The parts of a checkpoint that burn-train saves after each epoch.
pub(super) const PARTS: [&str; 3] = ["model", "optim", "scheduler"];
const BEST: &str = "best";

/// The result of saving one part: the name of the part, and the name of its new file.
type Saved = Result<(String, String), TaskError>;

pub(super) struct Checkpoints {
    folder: PathBuf,
    identity: Value,
    own: Mutex<OwnFiles>,
    /// The files that `state.json` names, by part.
    committed: Mutex<BTreeMap<String, String>>,
    /// burn-train saves the parts on threads of its own, which send their results through this channel.
    saved: (mpsc::Sender<Saved>, Mutex<mpsc::Receiver<Saved>>),
}

/// The state that a run starts or resumes from.
pub(super) struct Start<M> {
    pub model: M,
    pub optimizer: ModuleOptimizer,
    pub rates: ModuleLrScheduler,
    pub standing: Standing<M>,
    pub loss_scale: Option<precision::State>,
}

fn blame<E: Display>(path: &Path) -> impl Fn(E) -> TaskError + use<E> {
    let path = path.to_path_buf();
    move |cause| TaskError::Checkpoint { path: path.clone(), cause: cause.to_string() }
}

impl Checkpoints {
    pub fn open(folder: &Path, identity: Value) -> Result<Self, TaskError> {
        let (sender, receiver) = mpsc::channel();
        Ok(Self {
            folder: folder.into(),
            identity,
            own: OwnFiles::lock(folder)?.into(),
            committed: Mutex::default(),
            saved: (sender, receiver.into()),
        })
    }

    pub fn unlock(&self) {
        lock(&self.own).unlock();
    }

    /// Loads the state of the earlier run in the folder, or returns `fresh` if there was none.
    pub fn resume<M: Module>(&self, settings: &Settings, fresh: Start<M>) -> Result<Start<M>, TaskError> {
        let Some(state) = State::load(&self.folder)? else {
            lock(&self.own).keep_only([])?;
            return Ok(fresh);
        };
        let metric = self.metric_of(&state, settings, fresh.standing.metric)?;
        let path = |part: &str| self.folder.join(&state.files[part]);
        let load = |part: &str| fresh.model.valid().try_load_file(path(part)).map_err(blame(&path(part)));
        let differences = differences(&state.identity, &self.identity);
        if !differences.is_empty() {
            return Err(blame(&self.folder)(format!(
                "it holds another run, which differs in: {}. Use another folder, or remove this one to start again",
                differences.join(", ")
            )));
        }
        let best = state
            .best
            .map(|(epoch, score)| load(BEST).map(|model| Best { epoch, score: f64::from_bits(score), model }));
        let (best, model) = (best.transpose()?, load(PARTS[0])?);
        let [_, optimizer, rates] = PARTS.map(path);
        let record = OptimizerRecord::load(&optimizer).map_err(blame(&optimizer))?;
        let rates = LrSchedulerRecord::load(&rates).map_err(blame(&rates))?;
        // The optimiser's state moves to each parameter's device in the first step.
        let optimizer = match [Device::flex(), settings.device.clone()].contains(&Device::default()) {
            true => fresh.optimizer.load_record(record),
            false => with_cpu_as_default_device(|| fresh.optimizer.load_record(record)),
        };
        lock(&self.own).keep_only(state.files.values())?;
        *lock(&self.committed) = state.files;
        // Runs in format version 1 were trained on unscaled targets.
        let mut of_version_1 = fresh.standing.course;
        of_version_1.target_scale = TargetScale::none();
        Ok(Start {
            model,
            optimizer,
            rates: fresh.rates.load_record(rates),
            standing: Standing {
                epoch: state.epoch,
                metric,
                best,
                history: state.history.into_iter().map(Into::into).collect(),
                course: state.course.unwrap_or(of_version_1),
                error: None,
            },
            loss_scale: state.loss_scale,
        })
    }

    fn metric_of(&self, state: &State, settings: &Settings, chosen: Metric) -> Result<Metric, TaskError> {
        // In format version 1, the default metric for two classes was accuracy.
        let earlier_default = (settings.metric.is_none() && chosen == Metric::RocAuc).then_some(Metric::Accuracy);
        let found = [chosen]
            .into_iter()
            .chain(earlier_default)
            .find(|metric| metric.to_string() == state.metric);
        found.ok_or_else(|| {
            blame(&self.folder)(format!(
                "it holds another run, which chose its best epoch by the metric {}, not {chosen}; use another folder",
                state.metric
            ))
        })
    }

    /// Waits until the epoch's files are written, and then makes them the checkpoint to resume from, unless the epoch
    /// failed. Waiting also keeps the next step from overwriting buffers that are still being saved.
    pub fn commit<M: Module>(
        &self,
        standing: &Standing<M>,
        loss_scale: Option<precision::State>,
    ) -> Result<(), TaskError> {
        let saved = Vec::from_iter(lock(&self.saved.1).iter().take(PARTS.len()));
        let mut committed = lock(&self.committed);
        let replace = || {
            let mut files = committed.clone();
            files.extend(saved.into_iter().collect::<Result<Vec<_>, _>>()?);
            let best = standing.best.as_ref();
            if let Some(best) = best.filter(|best| best.epoch == standing.epoch) {
                files.extend([self.save(BEST, best.epoch, best.model.clone().into_record())?]);
            }
            let state = State {
                version: VERSION,
                epoch: standing.epoch,
                metric: standing.metric.to_string(),
                best: best.map(|best| (best.epoch, best.score.to_bits())),
                files,
                identity: self.identity.clone(),
                course: Some(standing.course.clone()),
                loss_scale,
                history: standing.history.iter().map(Into::into).collect(),
            };
            state.save(&self.folder).map(|()| state.files)
        };
        let replaced = standing.error.is_none().then(replace).transpose();
        let replaced = replaced.map(|files| files.into_iter().for_each(|files| *committed = files));
        replaced.and(lock(&self.own).keep_only(committed.values()))
    }

    fn save(&self, part: &str, epoch: usize, record: impl Checkpoint) -> Saved {
        let name = lock(&self.own).reserve(part, epoch)?;
        let path = self.folder.join(&name);
        let bytes = record.checkpoint_into_bytes().map_err(blame(&path))?;
        write_file(&path, |file| file.write_all(&bytes)).map_err(blame(&path))?;
        Ok((part.into(), name))
    }
}

/// burn-train's checkpointer for one of the `PARTS`. burn-train counts the epochs of a resumed run from 1 again, so
/// `done_before` is added to its epoch numbers.
pub(super) struct Part {
    pub checkpoints: Arc<Checkpoints>,
    pub name: &'static str,
    pub done_before: usize,
}

impl<R: Checkpoint> Checkpointer<R> for Part {
    fn save(&self, epoch: usize, record: R) -> Result<(), CheckpointerError> {
        let Self { checkpoints, name, done_before } = self;
        // A result must be sent even after a panic, or `commit` would wait for ever.
        let saved = catch_unwind(AssertUnwindSafe(|| checkpoints.save(name, done_before + epoch, record)));
        let failed = |_| Err(blame(&checkpoints.folder)(format!("reading the tensors of `{name}` failed")));
        _ = checkpoints.saved.0.send(saved.unwrap_or_else(failed));
        Ok(())
    }

    fn delete(&self, _: usize) -> Result<(), CheckpointerError> {
        Ok(())
    }

    fn restore(&self, _: usize) -> Result<R, CheckpointerError> {
        unreachable!("`Checkpoints::resume` loads the run, and burn-train is never asked to")
    }
}

/// Saves every epoch, and leaves deleting to `commit`.
pub(super) struct EveryEpoch;

impl CheckpointingStrategy for EveryEpoch {
    fn checkpointing(&mut self, _: usize, _: &EventStoreClient) -> Vec<CheckpointingAction> {
        vec![CheckpointingAction::Save]
    }
}
