//! Extended XYZ, the text format of ASE and of most data sets for force fields.

mod comment;
mod frame;

use std::path::Path;

use frame::Frame;

use crate::{
    DataError, Structure,
    error::{ensure, quoted},
    file::{self, blame, blame_line},
};

/// Reads the frames of an extended XYZ file, with the default names for the labels. See [`XyzReader`].
pub fn read_xyz(path: impl AsRef<Path>) -> Result<Vec<Structure>, DataError> {
    XyzReader::new().read(path)
}

/// Reads extended XYZ files, or plain ones, which may be gzipped.
///
/// By default the labels are the keys `energy` and `stress` of the comment line, and the column `forces` or `force`. If
/// there is no stress, a `virial` is converted to one. Names match in any letter case. A stress has nine components, or
/// six in Voigt's order: xx, yy, zz, yz, xz, xy. A frame with a `Lattice` is periodic, unless `pbc` says otherwise.
///
/// ```no_run
/// # use burn_gnn_data::XyzReader;
/// let structures = XyzReader::new().with_energy_key("REF_energy").with_forces_key("REF_forces").read("train.xyz")?;
/// # Ok::<(), burn_gnn_data::DataError>(())
/// ```
#[derive(Debug, Clone, Default)]
#[must_use]
pub struct XyzReader {
    energy: Option<String>,
    forces: Option<String>,
    stress: Option<String>,
}

impl XyzReader {
    /// Creates a reader with the default names.
    pub fn new() -> Self {
        Self::default()
    }

    /// Sets the key of the energy. An empty name drops every key and column with `energy` in its name.
    pub fn with_energy_key(self, key: impl Into<String>) -> Self {
        Self { energy: Some(key.into()), ..self }
    }

    /// Sets the column of the forces. An empty name drops every key and column with `force` in its name.
    pub fn with_forces_key(self, key: impl Into<String>) -> Self {
        Self { forces: Some(key.into()), ..self }
    }

    /// Sets the key of the stress, or of the virial if the name contains `virial`. An empty name drops every key and
    /// column with `stress` or `virial` in its name.
    pub fn with_stress_key(self, key: impl Into<String>) -> Self {
        Self { stress: Some(key.into()), ..self }
    }

    /// Reads all frames of a file. Returns an error if a name that you set occurs in none of them.
    pub fn read(&self, path: impl AsRef<Path>) -> Result<Vec<Structure>, DataError> {
        let path = path.as_ref();
        let text = file::text(path)?.replace("\r\n", "\n");
        let (mut lines, mut structures) = (text.split_terminator(['\n', '\r']).zip(1..), Vec::new());
        while let Some((line, number)) = lines.find(|(line, _)| !line.trim().is_empty()) {
            let atoms: usize = line.trim().parse().map_err(|_| {
                let cause = format!("expected a frame's number of atoms, but found {}", quoted(line.trim()));
                blame_line(path, number)(cause)
            })?;
            let mut next_line = || {
                let cause = format!("this frame has {atoms} atoms, but the file ends before the last of them");
                lines.next().ok_or_else(|| blame_line(path, number)(cause))
            };
            let (comment, comment_number) = next_line()?;
            let mut frame = Frame::new(self, comment).map_err(blame_line(path, comment_number))?;
            for _ in 0..atoms {
                let (line, number) = next_line()?;
                frame.add_atom(line).map_err(blame_line(path, number))?;
            }
            let structure = frame.finish();
            structure
                .check()
                .map_err(|cause| blame_line(path, number)(format!("this frame is invalid: {cause}")))?;
            structures.push(structure);
        }
        ensure!(!structures.is_empty(), blame(path), "it has no frames");
        let has_label: [fn(&Structure) -> bool; 3] =
            [|frame| frame.energy.is_some(), |frame| frame.forces.is_some(), |frame| frame.stress.is_some()];
        for (key, has_label) in [&self.energy, &self.forces, &self.stress].into_iter().zip(has_label) {
            if let Some(key) = key.as_ref().filter(|key| !key.is_empty()) {
                ensure!(structures.iter().any(has_label), blame(path), "no frame has {}", quoted(key));
            }
        }
        Ok(structures)
    }

    /// Whether an empty name for a label asks to drop this key or column.
    fn drops(&self, name: &str) -> bool {
        let words =
            [(&self.energy, "energy"), (&self.forces, "force"), (&self.stress, "stress"), (&self.stress, "virial")];
        words
            .iter()
            .any(|(key, word)| key.as_deref() == Some("") && name.to_lowercase().contains(word))
    }
}

/// The names to look for: the one that was set, or else the defaults in order.
fn names<'a>(key: &'a Option<String>, defaults: &[&'a str]) -> Vec<&'a str> {
    key.as_deref().map_or_else(|| defaults.into(), |key| vec![key])
}
