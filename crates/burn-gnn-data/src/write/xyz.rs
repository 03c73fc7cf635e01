//! Extended XYZ.

use std::{
    borrow::Cow,
    io::{self, Write},
    path::Path,
};

use flate2::{Compression, write::GzEncoder};

use super::write_file;
use crate::{DataError, Structure};

/// The keys and columns that the writer itself gives a meaning.
const OWN_NAMES: [&str; 8] = ["lattice", "properties", "pbc", "energy", "stress", "species", "pos", "forces"];

/// Writes structures as extended XYZ, gzipped if the name ends in `.gz`. The file is replaced atomically.
///
/// Numbers are written exactly. The labels get the names `energy`, `forces` and `stress`, and any other key or column
/// with such a name gets the prefix `other_`.
pub fn write_xyz(path: impl AsRef<Path>, structures: &[Structure]) -> Result<(), DataError> {
    Structure::check_all(structures)?;
    let write_all = |file: &mut dyn Write| structures.iter().try_for_each(|structure| write_frame(file, structure));
    let is_gzipped = path.as_ref().extension().is_some_and(|extension| extension.eq_ignore_ascii_case("gz"));
    write_file(path, |file| {
        if !is_gzipped {
            return write_all(file);
        }
        let mut packed = io::BufWriter::new(GzEncoder::new(file, Compression::default()));
        write_all(&mut packed)?;
        packed.into_inner()?.finish().map(drop)
    })
}

fn write_frame(file: &mut dyn Write, structure: &Structure) -> io::Result<()> {
    writeln!(file, "{}", structure.num_atoms())?;
    write_comment(file, structure)?;
    for (atom, (element, position)) in structure.elements.iter().zip(&structure.positions).enumerate() {
        write!(file, "{element:2} {}", spaced(position))?;
        if let Some(forces) = &structure.forces {
            write!(file, " {}", spaced(&forces[atom]))?;
        }
        for column in &structure.columns {
            write!(file, " {}", column.values[atom * column.width..][..column.width].join(" "))?;
        }
        writeln!(file)?;
    }
    Ok(())
}

fn write_comment(file: &mut dyn Write, structure: &Structure) -> io::Result<()> {
    if let Some(lattice) = &structure.lattice {
        write!(file, "Lattice=\"{}\" ", spaced(lattice.as_flattened()))?;
    }
    write!(file, "Properties=species:S:1:pos:R:3{}", if structure.forces.is_some() { ":forces:R:3" } else { "" })?;
    for column in &structure.columns {
        write!(file, ":{}:{}:{}", unreserved(&column.name), column.kind, column.width)?;
    }
    if let Some(energy) = structure.energy {
        write!(file, " energy={energy:?}")?;
    }
    if let Some(stress) = &structure.stress {
        write!(file, " stress=\"{}\"", spaced(stress.as_flattened()))?;
    }
    for (key, value) in &structure.info {
        write!(file, " {}", escaped(&unreserved(key)))?;
        if !value.is_empty() {
            write!(file, "={}", escaped(value))?;
        }
    }
    writeln!(file, " pbc=\"{}\"", structure.periodic.map(|repeats| if repeats { "T" } else { "F" }).join(" "))
}

fn spaced(numbers: &[f64]) -> String {
    Vec::from_iter(numbers.iter().map(|number| format!("{number:?}"))).join(" ")
}

fn unreserved(name: &str) -> Cow<'_, str> {
    if OWN_NAMES.iter().any(|own| own.eq_ignore_ascii_case(name)) {
        format!("other_{name}").into()
    } else {
        name.into()
    }
}

/// Quotes text that would otherwise be read as several keys or lines.
fn escaped(text: &str) -> Cow<'_, str> {
    if !text.contains(|letter: char| letter.is_whitespace() || "\"'=[]{}\\".contains(letter)) {
        return text.into();
    }
    format!("\"{}\"", text.replace('\\', "\\\\").replace('"', "\\\"").replace(['\n', '\r'], "\\n")).into()
}
