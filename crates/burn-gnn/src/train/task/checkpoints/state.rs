//! `state.json`, which names the files of a complete checkpoint and holds the rest of the state that a run resumes
//! from.

use std::{collections::BTreeMap, fs, path::Path};

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{BEST, PARTS, blame};
use crate::{
    data::write_file,
    train::{Epoch, TaskError, precision, task::standing::Course},
};

pub(super) const VERSION: u32 = 2;
pub(super) const STATE: &str = "state.json";

pub(super) fn is_checkpoint_name(name: &str) -> bool {
    let parts = name.strip_suffix(".bpk").and_then(|stem| stem.split_once('-'));
    parts.is_some_and(|(part, number)| {
        (PARTS.contains(&part) || part == BEST) && number.chars().all(|own| own.is_ascii_digit() || own == '.')
    })
}

/// The contents of `state.json`. Format version 1 has only the first four fields.
#[derive(Serialize, Deserialize)]
pub(super) struct State {
    pub version: u32,
    pub epoch: usize,
    pub metric: String,
    /// The best epoch, and the bits of its f64 score.
    pub best: Option<(usize, u64)>,
    /// The name of each part's file.
    #[serde(default)]
    pub files: BTreeMap<String, String>,
    #[serde(default)]
    pub identity: Value,
    pub course: Option<Course>,
    pub loss_scale: Option<precision::State>,
    #[serde(default)]
    pub history: Vec<SavedEpoch>,
}

#[derive(Serialize, Deserialize)]
pub(super) struct SavedEpoch {
    number: usize,
    loss: Exact,
    learning_rate: Exact,
    metrics: Vec<(String, Exact)>,
}

/// A number as text, because JSON has no NaN and its parsers may round.
#[derive(Clone, Copy, Serialize, Deserialize)]
#[serde(into = "String", try_from = "String")]
struct Exact(f64);

impl State {
    pub fn load(folder: &Path) -> Result<Option<Self>, TaskError> {
        /// The only field that every later format must keep.
        #[derive(Deserialize)]
        struct Versioned {
            version: u32,
        }
        let path = folder.join(STATE);
        if !path.try_exists().map_err(blame(&path))? {
            return Ok(None);
        }
        let text = fs::read_to_string(&path).map_err(blame(&path))?;
        let damaged = |cause| blame(&path)(format!("it is damaged, or not the state of a run: {cause}"));
        let Versioned { version } = serde_json::from_str(&text).map_err(damaged)?;
        if !(1..=VERSION).contains(&version) {
            return Err(blame(&path)(format!(
                "its format has version {version}, but this burn-gnn reads 1 to {VERSION}"
            )));
        }
        let mut state: Self = serde_json::from_str(&text).map_err(damaged)?;
        let last = PARTS.map(|part| (part, state.epoch));
        let parts = Vec::from_iter(last.into_iter().chain(state.best.map(|(epoch, _)| (BEST, epoch))));
        if version == 1 {
            let named = parts.iter().map(|(part, epoch)| (part.to_string(), format!("{part}-{epoch}.bpk")));
            state.files = named.collect();
        }
        let is_whole = |&(part, epoch): &(&str, usize)| {
            epoch <= state.epoch && state.files.get(part).is_some_and(|name| is_checkpoint_name(name))
        };
        let mut plateaus = state.course.iter().flat_map(|course| &course.plateaus);
        if !parts.iter().all(is_whole) || plateaus.any(|&epoch| epoch > state.epoch) {
            return Err(blame(&path)("it is damaged: its epoch numbers and its list of files are inconsistent"));
        }
        Ok(Some(state))
    }

    pub fn save(&self, folder: &Path) -> Result<(), TaskError> {
        let path = folder.join(STATE);
        write_file(&path, |file| Ok(serde_json::to_writer_pretty(file, self)?)).map_err(blame(&path))
    }
}

impl From<&Epoch> for SavedEpoch {
    fn from(epoch: &Epoch) -> Self {
        Self {
            number: epoch.number,
            loss: Exact(epoch.loss),
            learning_rate: Exact(epoch.learning_rate),
            metrics: epoch.metrics.iter().map(|(name, value)| (name.clone(), Exact(*value))).collect(),
        }
    }
}

impl From<SavedEpoch> for Epoch {
    fn from(saved: SavedEpoch) -> Self {
        Self {
            number: saved.number,
            loss: saved.loss.0,
            learning_rate: saved.learning_rate.0,
            metrics: saved.metrics.into_iter().map(|(name, value)| (name, value.0)).collect(),
        }
    }
}

impl From<Exact> for String {
    fn from(number: Exact) -> Self {
        format!("{:?}", number.0)
    }
}

impl TryFrom<String> for Exact {
    type Error = std::num::ParseFloatError;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        text.parse().map(Self)
    }
}
