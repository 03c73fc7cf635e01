//! A task's folder of checkpoints.
//!
//! `state.json` names the epochs whose files are whole. It is replaced only after they are on disk,
//! and older files go only after that, so a run that is killed at any moment can be resumed.

use std::{
    fmt::Display,
    fs::{self, File},
    path::{Path, PathBuf},
    sync::{
        Arc, Mutex, PoisonError,
        atomic::{AtomicUsize, Ordering},
        mpsc,
    },
};

use burn::{
    optim::{OptimizerRecord, lr_scheduler::LrSchedulerRecord},
    prelude::*,
    store::ModuleRecord,
};
use burn_train::{
    checkpoint::{
        Checkpoint, Checkpointer, CheckpointerError, CheckpointingAction, CheckpointingStrategy,
    },
    metric::store::EventStoreClient,
};

use super::validation::{Best, Standing};
use crate::{data::Metric, train::TaskError};

const VERSION: u32 = 1;
const STATE: &str = "state.json";
/// What burn-train saves each epoch.
pub(super) const PARTS: [&str; 3] = ["model", "optim", "scheduler"];
const BEST: &str = "best";

#[derive(Config, Debug)]
struct State {
    version: u32,
    epoch: usize,
    metric: String,
    /// Its epoch, and the bits of its score.
    best: Option<(usize, u64)>,
}

type Saved = Result<(), TaskError>;

#[derive(Clone)]
pub(super) struct Checkpoints {
    folder: PathBuf,
    metric: Metric,
    /// burn-train saves on threads of its own, which report here.
    saved: (mpsc::Sender<Saved>, Arc<Mutex<mpsc::Receiver<Saved>>>),
    /// The last epoch that was committed. In distributed data parallel every device asks for that.
    committed: Arc<AtomicUsize>,
}

fn blame<E: Display>(path: &Path) -> impl Fn(E) -> TaskError {
    move |cause| TaskError::Checkpoint {
        path: path.into(),
        cause: cause.to_string(),
    }
}

impl Checkpoints {
    pub fn open(folder: &Path, metric: Metric) -> Result<Self, TaskError> {
        fs::create_dir_all(folder).map_err(blame(folder))?;
        let (sender, receiver) = mpsc::channel();
        Ok(Self {
            folder: folder.into(),
            metric,
            saved: (sender, Arc::new(Mutex::new(receiver))),
            committed: Arc::default(),
        })
    }

    /// Where an earlier run stood, and its last model. Every file is read here first, because
    /// burn-train panics on one that it cannot.
    pub fn resume<M: Module>(&self, fresh: &M) -> Result<Option<(Standing<M>, M)>, TaskError> {
        let Some(state) = self.state()? else {
            return Ok(None);
        };
        if state.metric != self.metric.to_string() {
            return Err(blame(&self.folder)(format!(
                "it chose its best epoch by {}, not {}; use another folder",
                state.metric, self.metric
            )));
        }
        let load = |part, epoch| {
            fresh
                .valid()
                .try_load_file(self.file(part, epoch))
                .map_err(blame(&self.file(part, epoch)))
        };
        let [optimizer, scheduler] = [PARTS[1], PARTS[2]].map(|part| self.file(part, state.epoch));
        OptimizerRecord::load(&optimizer).map_err(blame(&optimizer))?;
        LrSchedulerRecord::load(&scheduler).map_err(blame(&scheduler))?;
        let best = state
            .best
            .map(|(epoch, score)| {
                load(BEST, epoch).map(|model| Best {
                    epoch,
                    score: f64::from_bits(score),
                    model,
                })
            })
            .transpose()?;
        Ok(Some((
            Standing {
                epoch: state.epoch,
                best,
                error: None,
            },
            load(PARTS[0], state.epoch)?,
        )))
    }

    /// Waits for the epoch's files, which also keeps the next step from writing over buffers that
    /// they are still read from, and makes them the ones to resume from.
    pub fn commit<M: Module>(&self, standing: &Standing<M>) -> Saved {
        if self.committed.swap(standing.epoch, Ordering::Relaxed) == standing.epoch {
            return Ok(());
        }
        let saved: Vec<Saved> = self
            .saved
            .1
            .lock()
            .unwrap_or_else(PoisonError::into_inner)
            .iter()
            .take(PARTS.len())
            .collect();
        saved.into_iter().collect::<Saved>()?;
        if standing.error.is_some() {
            return self.remove(standing.epoch, &PARTS);
        }
        if let Some(best) = standing
            .best
            .as_ref()
            .filter(|best| best.epoch == standing.epoch)
        {
            self.save::<ModuleRecord>(BEST, best.epoch, best.model.clone().into_record())?;
        }
        let (before, best) = (
            self.state()?,
            standing
                .best
                .as_ref()
                .map(|best| (best.epoch, best.score.to_bits())),
        );
        let (path, draft) = (
            self.folder.join(STATE),
            self.folder.join(STATE).with_added_extension("new"),
        );
        let state = State::new(VERSION, standing.epoch, self.metric.to_string()).with_best(best);
        state
            .save(&draft)
            .and_then(|()| sync(&draft))
            .and_then(|()| fs::rename(&draft, &path))
            .map_err(blame(&path))?;
        let Some(before) = before else { return Ok(()) };
        before
            .best
            .filter(|_| before.best != best)
            .map_or(Ok(()), |(epoch, _)| self.remove(epoch, &[BEST]))?;
        self.remove(before.epoch, &PARTS)
    }

    fn state(&self) -> Result<Option<State>, TaskError> {
        let path = self.folder.join(STATE);
        if !path.try_exists().map_err(blame(&path))? {
            return Ok(None);
        }
        let state = State::load(&path).map_err(blame(&path))?;
        if state.version != VERSION || state.best.is_some_and(|(epoch, _)| epoch > state.epoch) {
            return Err(blame(&path)(format!(
                "it is damaged, or of a newer format than version {VERSION}"
            )));
        }
        Ok(Some(state))
    }

    fn file(&self, part: &str, epoch: usize) -> PathBuf {
        self.folder.join(format!("{part}-{epoch}.bpk"))
    }

    fn save<R: Checkpoint>(&self, part: &str, epoch: usize, record: R) -> Saved {
        let path = self.file(part, epoch);
        record.save(path.clone()).map_err(blame(&path))?;
        sync(&path).map_err(blame(&path))
    }

    fn remove(&self, epoch: usize, parts: &[&str]) -> Saved {
        parts
            .iter()
            .map(|part| self.file(part, epoch))
            .try_for_each(|path| fs::remove_file(&path).map_err(blame(&path)))
    }
}

fn sync(path: &Path) -> std::io::Result<()> {
    File::options().append(true).open(path)?.sync_all()
}

/// One of the `PARTS`, for burn-train.
pub(super) struct Part(pub Checkpoints, pub &'static str);

impl<R: Checkpoint> Checkpointer<R> for Part {
    fn save(&self, epoch: usize, record: R) -> Result<(), CheckpointerError> {
        // A report must come even of a panic, or `commit` would wait for ever.
        let saved = std::panic::catch_unwind(std::panic::AssertUnwindSafe(|| {
            self.0.save(self.1, epoch, record)
        }));
        _ = self.0.saved.0.send(saved.unwrap_or_else(|_| {
            Err(blame(&self.0.file(self.1, epoch))(
                "reading the tensors failed",
            ))
        }));
        Ok(())
    }

    fn delete(&self, _: usize) -> Result<(), CheckpointerError> {
        Ok(())
    }

    fn restore(&self, epoch: usize) -> Result<R, CheckpointerError> {
        R::load(self.0.file(self.1, epoch))
    }
}

/// Saves every epoch, and leaves deleting to `commit`.
pub(super) struct EveryEpoch;

impl CheckpointingStrategy for EveryEpoch {
    fn checkpointing(&mut self, _: usize, _: &EventStoreClient) -> Vec<CheckpointingAction> {
        vec![CheckpointingAction::Save]
    }
}
