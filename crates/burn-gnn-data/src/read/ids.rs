//! Interns the ids of one node type, numbering them in order of first appearance.

use std::{
    borrow::Cow,
    path::{Path, PathBuf},
};

use foldhash::HashMap;

use super::table::{Table, is_spreadsheet_error, plain_name};
use crate::{
    DataError, Names,
    error::{ensure, quoted, setting},
    file::{is_missing, is_number},
    graph::NodeIds,
};

const UNSEEN: u32 = u32::MAX;
/// The labels that spreadsheets give a row of totals, as plain names.
const TOTALS: [&str; 8] = ["total", "totals", "grandtotal", "subtotal", "sum", "summe", "gesamt", "gesamtergebnis"];

pub struct Interner {
    /// Integers below this are looked up in an array.
    small_bound: usize,
    /// The text of each id. It is left empty for small integers, to save an allocation for each.
    ids: Vec<Box<str>>,
    small: Vec<u32>,
    others: HashMap<Box<str>, u32>,
    /// The line on which each id first appeared, or 0 if that is unknown.
    lines: Vec<u32>,
    /// Each file, with the number of ids that were interned before it.
    files: Vec<(usize, PathBuf)>,
    /// Ids that usually mean a missing value, such as `NA`, from files whose missing values the user has not set.
    pub doubtful: Vec<u32>,
    knows_missing: bool,
}

impl Interner {
    pub fn below(small_bound: usize) -> Self {
        Self {
            small_bound,
            ids: Vec::new(),
            small: Vec::new(),
            others: HashMap::default(),
            lines: Vec::new(),
            files: Vec::new(),
            doubtful: Vec::new(),
            knows_missing: true,
        }
    }

    /// Starts a new file. `knows_missing` is whether a word such as `NA` is certain to be an id in that file.
    pub fn begin(&mut self, path: &Path, knows_missing: bool) {
        self.files.push((self.len(), path.into()));
        self.knows_missing = knows_missing;
    }

    pub fn len(&self) -> usize {
        self.ids.len()
    }

    pub fn has_only_numbers(&self) -> bool {
        self.len() > 0 && self.others.keys().all(|id| is_number(id))
    }

    /// Returns the id with this number. It takes a linear search, so use it only for messages.
    pub fn id(&self, number: u32) -> String {
        let value = self.small.iter().position(|&own| own == number);
        value.map_or_else(|| self.ids[number as usize].to_string(), |value| value.to_string())
    }

    /// Creates an error at the file and line where an id first appeared.
    pub fn blame(&self, number: u32, cause: String) -> DataError {
        let file = self.files.partition_point(|(before, _)| *before <= number as usize) - 1;
        DataError::File {
            path: self.files[file].1.clone(),
            line: Some(self.lines[number as usize] as usize).filter(|&line| line > 0),
            cause,
        }
    }

    #[inline]
    pub fn find(&self, id: &str) -> Option<u32> {
        match small(id, self.small_bound) {
            Some(value) => self.small.get(value).copied().filter(|&number| number != UNSEEN),
            None => self.others.get(id).copied(),
        }
    }

    #[inline]
    pub fn number(&mut self, id: &str, line: usize) -> Result<u32, String> {
        self.find(id).map_or_else(|| self.add(id, line), Ok)
    }

    fn add(&mut self, id: &str, line: usize) -> Result<u32, String> {
        let number = self.ids.len() as u32;
        if let Some(value) = small(id, self.small_bound) {
            self.small.resize(self.small.len().max(value + 1), UNSEEN);
            self.small[value] = number;
            self.ids.push(Box::default());
        } else {
            check(id)?;
            if !self.knows_missing && is_missing(id) {
                self.doubtful.push(number);
            }
            self.others.insert(id.into(), number);
            self.ids.push(id.into());
        }
        self.lines.push(line as u32);
        Ok(number)
    }

    /// Returns the final ids, and the node index of each interned number. If all ids are integers they are sorted, and
    /// otherwise they stay in order of first appearance.
    pub fn finish(mut self) -> Result<(NodeIds, Vec<u32>), DataError> {
        let first = self.small.iter().position(|&number| number != UNSEEN).unwrap_or(0);
        let first_of_run = (self.others.is_empty() && self.small.len() - first == self.len()).then_some(first);
        let small = || self.small.iter().copied().enumerate().filter(|&(_, number)| number != UNSEEN);
        if first_of_run.is_none() {
            small().for_each(|(value, number)| self.ids[number as usize] = value.to_string().into());
        }
        let mut order: Vec<u32> = (0..self.ids.len() as u32).collect();
        if self.others.is_empty() {
            order = small().map(|(_, number)| number).collect();
        } else if let Ok(values) = self.ids.iter().map(|id| id.parse()).collect::<Result<Vec<i128>, _>>() {
            order.sort_by_key(|&number| values[number as usize]);
        }
        let mut nodes = vec![0; order.len()];
        order.iter().zip(0..).for_each(|(&number, node)| nodes[number as usize] = node);
        let ids = match first_of_run {
            Some(first) => NodeIds::From(first),
            None => {
                NodeIds::Named(Names::new(order.iter().map(|&number| std::mem::take(&mut self.ids[number as usize])))?)
            }
        };
        Ok((ids, nodes))
    }
}

/// Refuses text that cannot be an id, or that a spreadsheet has damaged.
pub fn check(id: &str) -> Result<(), String> {
    let cause = match id {
        "" => {
            return Err(format!(
                "a node's id is empty; to skip edges with a missing endpoint, use {}",
                setting("with_missing", "--missing ''")
            ));
        }
        _ if id.contains(['\n', '\r']) => "has a line break in it; is a quote not closed?",
        _ if is_spreadsheet_error(id) => "is a spreadsheet's error",
        _ if id.contains("E+") && id.parse::<f64>().is_ok() => {
            "was rounded, as spreadsheets do to long numbers; save the column as text"
        }
        _ => return Ok(()),
    };
    Err(format!("the id {} {cause}", quoted(id)))
}

/// How a column formats its ids. pandas and NumPy may write a whole column of integers as floats in one format, such as
/// `12.0` or `1.200e+01`, and these are read as integers. In any other column, `12`, `12.0` and `12.00` are three
/// different ids.
#[derive(Clone, Copy)]
pub struct Spelling {
    decimals: Option<usize>,
}

impl Spelling {
    pub fn of(table: &Table, column: usize) -> Self {
        let known = table.sample(column).filter(|cell| !is_missing(cell));
        let mut decimals = known.map(|cell| as_integer(cell).map(|(_, decimals)| decimals));
        let first = decimals.next().flatten();
        let is_uniform = first.is_some() && decimals.all(|own| own == first) && !table.is_text(column);
        Self { decimals: first.filter(|_| is_uniform) }
    }

    pub fn is_of_floats(self) -> bool {
        self.decimals.is_some()
    }

    #[inline]
    pub fn id(self, cell: &str) -> Cow<'_, str> {
        let integer = self.decimals.and_then(|decimals| as_integer(cell).filter(|(_, own)| *own == decimals));
        integer.map_or(cell.into(), |(integer, _)| integer.into())
    }
}

/// Parses an integer that was written as a float without losing a digit. Returns it with its number of decimal places.
fn as_integer(id: &str) -> Option<(String, usize)> {
    let (whole, rest) = id.split_once('.')?;
    let value = id
        .parse()
        .ok()
        .filter(|value: &f64| value.fract() == 0.0 && (0.0..=2f64.powi(53)).contains(value))?;
    let (integer, fraction) = ((value as u64).to_string(), rest.split(['e', 'E']).next()?);
    let is_exact = format!("{whole}{fraction}").strip_prefix(&integer)?.bytes().all(|digit| digit == b'0');
    is_exact.then_some((integer, fraction.len()))
}

pub fn is_total(id: &str) -> bool {
    id.starts_with(char::is_alphabetic) && TOTALS.contains(&&*plain_name(id))
}

/// Returns an error for a row that looks like a footer, unless its id column is known to hold text.
pub fn refuse_footer(table: &Table, column: usize, id: &str) -> Result<(), String> {
    ensure!(
        table.is_text(column),
        String::from,
        "{} may be a total or a note rather than a node; remove the row, or mark the column {} as text with {}",
        quoted(id),
        quoted(&table.name(column)),
        table.setting("with_categories", "--categories")
    );
    Ok(())
}

/// Parses an id as an integer below `bound`. Only the canonical form is accepted, so that `007` and `7` stay distinct.
fn small(id: &str, bound: usize) -> Option<usize> {
    let is_plain = matches!(id.as_bytes(), [b'0'] | [b'1'..=b'9', ..]) && id.len() < 10;
    let digit = |value: usize, byte: u8| byte.is_ascii_digit().then(|| 10 * value + usize::from(byte - b'0'));
    is_plain.then(|| id.bytes().try_fold(0, digit))?.filter(|&value| value < bound)
}
