//! The user's ids of one type of node, numbered as they come.

use foldhash::HashMap;

use super::text::is_spreadsheet_error;
use crate::{
    DataError, Names,
    error::{ensure, quoted},
    graph::NodeIds,
};

const UNSEEN: u32 = u32::MAX;

pub struct Interner {
    /// Integers below this are looked up in an array, which is several times faster than hashing.
    small_bound: usize,
    /// Empty for small integers, which would each cost an allocation.
    ids: Vec<Box<str>>,
    small: Vec<u32>,
    others: HashMap<Box<str>, u32>,
}

impl Default for Interner {
    fn default() -> Self {
        Self::below(1 << 22)
    }
}

impl Interner {
    /// Where ids may be too many to hash, at the risk of 512 MiB for one that is large.
    pub fn for_store() -> Self {
        Self::below(1 << 27)
    }

    fn below(small_bound: usize) -> Self {
        Self {
            small_bound,
            ids: Vec::new(),
            small: Vec::new(),
            others: HashMap::default(),
        }
    }

    pub fn len(&self) -> usize {
        self.ids.len()
    }

    /// This searches, so it is for messages.
    pub fn id(&self, number: u32) -> String {
        self.small
            .iter()
            .position(|&own| own == number)
            .map_or_else(
                || self.ids[number as usize].to_string(),
                |value| value.to_string(),
            )
    }

    pub fn find(&self, id: &str) -> Option<u32> {
        match small(id, self.small_bound) {
            Some(value) => self
                .small
                .get(value)
                .copied()
                .filter(|&number| number != UNSEEN),
            None => self
                .others
                .get(id)
                .copied()
                .or_else(|| self.find(&as_integer(id)?)),
        }
    }

    #[inline]
    pub fn number(&mut self, id: &str) -> Result<u32, String> {
        self.find(id).map_or_else(|| self.add(id), Ok)
    }

    fn add(&mut self, id: &str) -> Result<u32, String> {
        ensure!(!id.is_empty(), String::from, "a node's id is empty");
        ensure!(
            !id.contains(['\n', '\r']),
            String::from,
            "the id {} has a line break in it; is a quote not closed?",
            quoted(id)
        );
        if let Some(integer) = as_integer(id) {
            return self.number(&integer);
        }
        ensure!(
            !is_spreadsheet_error(id),
            String::from,
            "the id {} is a spreadsheet's error",
            quoted(id)
        );
        ensure!(
            !(id.contains("E+") && id.parse::<f64>().is_ok()),
            String::from,
            "the id {} was rounded, as spreadsheets do to long numbers; save the column as text",
            quoted(id)
        );
        let number = self.ids.len() as u32;
        match small(id, self.small_bound) {
            Some(value) => {
                self.small.resize(self.small.len().max(value + 1), UNSEEN);
                self.small[value] = number;
            }
            None => _ = self.others.insert(id.into(), number),
        }
        self.ids.push(
            if small(id, self.small_bound).is_some() {
                ""
            } else {
                id
            }
            .into(),
        );
        Ok(number)
    }

    /// The final ids, and each number's node. Integers go in their order, and text in that of its coming.
    pub fn finish(mut self) -> Result<(NodeIds, Vec<u32>), DataError> {
        let first = self
            .small
            .iter()
            .position(|&number| number != UNSEEN)
            .unwrap_or(0);
        let first_of_run =
            (self.others.is_empty() && self.small.len() - first == self.len()).then_some(first);
        let small = || {
            self.small
                .iter()
                .copied()
                .enumerate()
                .filter(|&(_, number)| number != UNSEEN)
        };
        if first_of_run.is_none() {
            small()
                .for_each(|(value, number)| self.ids[number as usize] = value.to_string().into());
        }
        let mut order: Vec<u32> = (0..self.ids.len() as u32).collect();
        if self.others.is_empty() {
            order = small().map(|(_, number)| number).collect();
        } else if let Ok(values) = self
            .ids
            .iter()
            .map(|id| id.parse())
            .collect::<Result<Vec<i128>, _>>()
        {
            order.sort_by_key(|&number| values[number as usize]);
        }
        let mut nodes = vec![0; order.len()];
        order
            .iter()
            .zip(0..)
            .for_each(|(&number, node)| nodes[number as usize] = node);
        let ids = match first_of_run {
            Some(first) => NodeIds::From(first),
            None => NodeIds::Named(Names::new(
                order
                    .iter()
                    .map(|&number| std::mem::take(&mut self.ids[number as usize])),
            )?),
        };
        Ok((ids, nodes))
    }
}

/// An integer that was written as a float with no digit lost, as pandas and NumPy do: `12.0`, `1.200e+01`.
fn as_integer(id: &str) -> Option<String> {
    let (whole, fraction) = id.split_once('.')?;
    let value = id
        .parse::<f64>()
        .ok()
        .filter(|value| value.fract() == 0.0 && (0.0..=2f64.powi(53)).contains(value))?;
    let (integer, digits) = (
        (value as u64).to_string(),
        format!("{whole}{}", fraction.split(['e', 'E']).next()?),
    );
    digits
        .strip_prefix(&integer)?
        .bytes()
        .all(|digit| digit == b'0')
        .then_some(integer)
}

/// Only the usual spelling counts, so that `007` and `7` stay apart.
fn small(id: &str, bound: usize) -> Option<usize> {
    let is_plain = matches!(id.as_bytes(), [b'0'] | [b'1'..=b'9', ..]) && id.len() < 10;
    let digit = |value: usize, byte: u8| {
        byte.is_ascii_digit()
            .then(|| 10 * value + usize::from(byte - b'0'))
    };
    is_plain
        .then(|| id.bytes().try_fold(0, digit))?
        .filter(|&value| value < bound)
}
