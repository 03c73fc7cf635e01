//! The settings of a model's layers, which distinguish it from another model whose weights have the same shapes.
//!
//! A module exposes its settings only through `ModuleDisplay`, so they are parsed from that text. Only settings that
//! both models have are compared, so that a later release can add a setting to a layer and still load older files.

use std::collections::BTreeMap;

use burn::module::{DisplaySettings, ModuleDisplay};
use serde::{Deserialize, Serialize};

/// Fields that only affect training, and are ignored. Any field whose name ends in `dropout` is ignored too.
const OF_TRAINING: [&str; 7] = ["training", "recompute", "momentum", "prob", "rate", "rows", "recipe"];

/// Maps the path of each field to its value, or to the name of its type if it is a struct.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub(super) struct Layers(BTreeMap<String, String>);

impl Layers {
    pub fn of(model: &impl ModuleDisplay) -> Self {
        let style = DisplaySettings::new()
            .with_show_all_attributes(true)
            .with_new_line_after_attribute(true)
            .with_show_num_parameters(false);
        let text = format!("model: {}", model.format(style));
        let (mut open, mut fields) = (Vec::new(), BTreeMap::new());
        for line in text.lines().map(str::trim) {
            let Some((name, value)) = line.split_once(": ") else {
                open.truncate(open.len().saturating_sub(usize::from(line == "}")));
                continue;
            };
            let kind = value.strip_suffix(" {");
            open.push(name);
            let is_of_training = |name: &&str| OF_TRAINING.contains(name) || name.ends_with("dropout");
            // Devices are ignored, since a saved model may be loaded on any device.
            if !open.iter().any(is_of_training) && !value.contains("Device") {
                fields.insert(open.join("."), kind.unwrap_or(value).to_string());
            }
            if kind.is_none() {
                open.pop();
            }
        }
        Self(fields)
    }

    /// Describes each setting that differs in the other model.
    pub fn differences(&self, other: &Self) -> Vec<String> {
        let differing = self.0.iter().filter_map(|(path, saved)| {
            let given = other.0.get(path)?;
            // A struct with the same fields under another name is the same struct, renamed.
            let is_renamed = || self.below(path).next().is_some() && self.below(path).eq(other.below(path));
            (!are_same(saved, given) && !is_renamed())
                .then(|| format!("`{path}` is {saved} in the file, and {given} here"))
        });
        differing.collect()
    }

    /// The paths of a struct's own fields.
    fn below(&self, path: &str) -> impl Iterator<Item = &String> {
        let start = format!("{path}.");
        let inner = self.0.range(start.clone()..).map(|(path, _)| path);
        let length = start.len();
        inner
            .take_while(move |path| path.starts_with(&start))
            .filter(move |path| !path[length..].contains('.'))
    }
}

/// Compares two displayed values. The entries of a hash map may be displayed in any order.
fn are_same(saved: &str, given: &str) -> bool {
    fn entries(text: &str) -> Option<Vec<&str>> {
        let mut entries = Vec::from_iter(text.strip_prefix('{')?.strip_suffix('}')?.split(", "));
        entries.sort_unstable();
        Some(entries)
    }
    saved == given || entries(saved).is_some_and(|saved| Some(saved) == entries(given))
}
