//! One frame of an XYZ file.

use super::{XyzReader, comment, names};
use crate::{
    AtomColumn, DataError, Structure,
    error::{ensure, quoted},
};

/// The columns of a frame that has no `Properties`.
const PLAIN: &str = "species:S:1:pos:R:3";
/// The position of each component of a stress among the six of Voigt's notation.
const VOIGT: [[usize; 3]; 3] = [[0, 5, 4], [5, 1, 3], [4, 3, 2]];

/// A structure whose atoms are being read.
pub(super) struct Frame {
    structure: Structure,
    /// The use and the width of each property, in the order of the columns.
    properties: Vec<(Use, usize)>,
}

#[derive(Clone, Copy)]
enum Use {
    Element,
    Position,
    Force,
    /// The column with this index in `Structure::columns`.
    Other(usize),
    Dropped,
}

impl Frame {
    pub fn new(reader: &XyzReader, comment: &str) -> Result<Self, String> {
        let mut info = Info(comment::pairs(comment)?);
        info.0.retain(|(key, _)| !reader.drops(key));
        let mut structure = Structure::new(Vec::new(), Vec::new());
        if let Some((key, value)) = info.take(&["Lattice"])? {
            structure = structure.with_cell(matrix(&numbers(&key, &value, &[9])?), [true; 3]);
        }
        if let Some((_, value)) = info.take(&["pbc"])? {
            structure.periodic = periodic(&value)?;
        }
        if let Some((key, value)) = info.take(&names(&reader.energy, &["energy"]))? {
            structure.energy = Some(numbers(&key, &value, &[1])?[0]);
        }
        if let Some((key, value)) = info.take(&names(&reader.stress, &["stress", "virial"]))? {
            let tensor = matrix(&numbers(&key, &value, &[9, 6])?);
            match (key.to_lowercase().contains("virial"), structure.volume()) {
                (false, _) => structure.stress = Some(tensor),
                (true, Some(volume)) => structure.stress = Some(tensor.map(|row| row.map(|part| -part / volume))),
                (true, None) => info.0.push((key, value)),
            }
        }
        let declared = info.take(&["Properties"])?.map_or(PLAIN.into(), |(_, value)| value);
        let mut frame = Self { structure: Structure { info: info.0, ..structure }, properties: Vec::new() };
        frame.declare(reader, properties(&declared)?)?;
        Ok(frame)
    }

    fn declare(&mut self, reader: &XyzReader, columns: Vec<AtomColumn>) -> Result<(), String> {
        let find = |names: &[&str], width: usize| {
            let named = |name: &&str| columns.iter().position(|column| column.name.eq_ignore_ascii_case(name));
            let found = names.iter().find_map(named).filter(|&position| !reader.drops(&columns[position].name));
            match found.map(|position| &columns[position]) {
                Some(column) if column.width != width => {
                    Err(format!("the property `{}` has {} columns, but needs {width}", column.name, column.width))
                }
                _ => Ok(found),
            }
        };
        let element = find(&["species", "Z"], 1)?.ok_or("`Properties` has neither `species` nor `Z`")?;
        let position = find(&["pos", "positions"], 3)?.ok_or("`Properties` has no `pos`")?;
        let force = find(&names(&reader.forces, &["forces", "force"]), 3)?;
        self.structure.forces = force.map(|_| Vec::new());
        for (number, column) in columns.into_iter().enumerate() {
            let width = column.width;
            let usage = match number {
                _ if number == element => Use::Element,
                _ if number == position => Use::Position,
                _ if Some(number) == force => Use::Force,
                _ if reader.drops(&column.name) => Use::Dropped,
                _ => {
                    self.structure.columns.push(column);
                    Use::Other(self.structure.columns.len() - 1)
                }
            };
            self.properties.push((usage, width));
        }
        Ok(())
    }

    pub fn add_atom(&mut self, line: &str) -> Result<(), String> {
        let cells = Vec::from_iter(line.split_whitespace());
        let expected: usize = self.properties.iter().map(|(_, width)| width).sum();
        ensure!(
            cells.len() == expected,
            String::from,
            "an atom needs {expected} values, but this line has {}. Check the frame's number of atoms, and that its \
             comment line declares every column, as in `Properties={PLAIN}:forces:R:3`",
            cells.len()
        );
        let (structure, mut rest) = (&mut self.structure, &cells[..]);
        for &(usage, width) in &self.properties {
            let cells;
            (cells, rest) = rest.split_at(width);
            let vector = || Ok::<_, String>([number(cells[0])?, number(cells[1])?, number(cells[2])?]);
            match usage {
                Use::Element => {
                    structure.elements.push(cells[0].parse().map_err(|error: DataError| error.to_string())?)
                }
                Use::Position => structure.positions.push(vector()?),
                Use::Force => structure.forces.get_or_insert_default().push(vector()?),
                Use::Other(column) => structure.columns[column].values.extend(cells.iter().map(|&cell| cell.into())),
                Use::Dropped => {}
            }
        }
        Ok(())
    }

    pub fn finish(self) -> Structure {
        self.structure
    }
}

/// The keys and values of a comment line that have not been used yet.
struct Info(Vec<(String, String)>);

impl Info {
    /// Removes the first of these keys that has a value.
    fn take(&mut self, names: &[&str]) -> Result<Option<(String, String)>, String> {
        for name in names {
            let is_named = |(key, value): &mut (String, String)| key.eq_ignore_ascii_case(name) && !value.is_empty();
            let mut found = Vec::from_iter(self.0.extract_if(.., is_named));
            ensure!(found.iter().all(|(_, value)| *value == found[0].1), String::from, "`{name}` has two values");
            if let Some(pair) = found.pop() {
                return Ok(Some(pair));
            }
        }
        Ok(None)
    }
}

/// Parses the value of `Properties` into columns without values.
fn properties(declared: &str) -> Result<Vec<AtomColumn>, String> {
    let column = |parts: &[&str]| {
        let [name, kind, width] = parts else { return None };
        let kind = kind.to_uppercase().parse().ok().filter(|&kind| "RILS".contains(kind))?;
        let width = width.parse::<u16>().ok().filter(|&width| width > 0)?.into();
        Some(AtomColumn { name: (*name).into(), kind, width, values: Vec::new() })
    };
    let columns: Option<_> = Vec::from_iter(declared.split(':')).chunks(3).map(column).collect();
    columns.ok_or_else(|| format!("`Properties` is {}, but must be a list of `name:type:count`", quoted(declared)))
}

fn number(text: &str) -> Result<f64, String> {
    // Fortran writes the exponent of a double with a D.
    let value = text.parse().or_else(|_| text.replace(['D', 'd'], "e").parse()).ok();
    value
        .filter(|value: &f64| value.is_finite())
        .ok_or_else(|| format!("{} is not a finite number with a decimal point", quoted(text)))
}

/// Parses a list that must have one of these lengths.
fn numbers(key: &str, value: &str, lengths: &[usize]) -> Result<Vec<f64>, String> {
    let numbers: Vec<_> = comment::items(value)
        .map(number)
        .collect::<Result<_, _>>()
        .map_err(|cause| format!("in `{key}`, {cause}"))?;
    let expected = Vec::from_iter(lengths.iter().map(usize::to_string)).join(" or ");
    ensure!(
        lengths.contains(&numbers.len()),
        String::from,
        "`{key}` has {} numbers, but needs {expected}",
        numbers.len()
    );
    Ok(numbers)
}

/// A matrix from nine numbers in rows, or from six in Voigt's notation.
fn matrix(numbers: &[f64]) -> [[f64; 3]; 3] {
    let positions = if numbers.len() == 6 { VOIGT } else { [[0, 1, 2], [3, 4, 5], [6, 7, 8]] };
    positions.map(|row| row.map(|position| numbers[position]))
}

fn periodic(value: &str) -> Result<[bool; 3], String> {
    let flag = |item: &str| match item.to_lowercase().as_str() {
        "t" | "true" | "1" => Some(true),
        "f" | "false" | "0" => Some(false),
        _ => None,
    };
    match comment::items(value).map(flag).collect::<Option<Vec<_>>>().as_deref() {
        Some(&[all]) => Ok([all; 3]),
        Some(&[a, b, c]) => Ok([a, b, c]),
        _ => Err(format!("`pbc` is {}, but must be three flags, as in \"T T F\"", quoted(value))),
    }
}
