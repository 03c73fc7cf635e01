//! The parts of an OGB folder, whether they are CSV files or arrays in `data.npz`.

use crate::{
    DataError, Fields, Role, Split,
    file::{self, Input, blame},
    read::{Folder, archive::Archive, grid::Grid},
};

pub struct Raw<'a> {
    pub folder: &'a Folder<'a>,
    binary: Option<Archive<'a>>,
}

impl<'a> Raw<'a> {
    pub fn new(folder: &'a Folder<'a>, binary: Option<Archive<'a>>) -> Self {
        Self { folder, binary }
    }

    /// Reads a part if it exists. `name` is the name of its CSV file, without the extension.
    pub fn optional(&mut self, name: &str, what: &str) -> Result<Option<Grid>, DataError> {
        let key = name
            .replace("num-node-", "num-nodes-")
            .replace("num-edge-", "num-edges-")
            .replace('-', "_");
        if let Some(path) = self.folder.find(|own| own.strip_suffix(".csv") == Some(name))? {
            self.folder.notes.add(path, what);
            let read = if name.ends_with("label") { Grid::read_with_empty_rows } else { Grid::read };
            return read(path).map(Some);
        }
        if let Some(path) = self.folder.find(|own| own.strip_suffix(".npz") == Some(name))? {
            let input = Input::in_memory(path)?;
            let array = Archive::npz(path, &input.bytes()?, self.folder.notes)?.take(&[key], what)?;
            return Ok(array.map(|array| Grid::of_array(path, &array)));
        }
        let Some(archive) = &mut self.binary else {
            return Ok(None);
        };
        let array = archive.take(&[if name == "edge" { "edge_index" } else { &key }], what)?;
        let grid = array.map(|array| Grid::of_array(archive.path, &array));
        Ok(if name == "edge" { grid.map(Grid::transposed) } else { grid })
    }

    pub fn required(&mut self, name: &str, what: &str) -> Result<Grid, DataError> {
        let found = self.optional(name, what)?;
        found.ok_or_else(|| blame(&self.folder.path)(format!("it has no file {name}.csv")))
    }

    /// The features of the nodes or of the edges, and each further part whose name starts with `node_` or `edge_`.
    pub fn fields(&mut self, unit: &str, rows: usize) -> Result<Fields, DataError> {
        let (mut fields, units) = (Fields::new(rows), format!("{unit}s"));
        if let Some(grid) = self.optional(&format!("{unit}-feat"), &format!("the {units}' inputs"))? {
            insert_inputs(&mut fields, grid.expect_rows(rows, &units)?)?;
        }
        let files = self
            .folder
            .entries
            .iter()
            .filter_map(|(_, path)| Some(file::name(path).strip_suffix(".csv")?.to_string()));
        let arrays = self.binary.iter().flat_map(|archive| archive.unused.iter().cloned());
        for name in Vec::from_iter(files.chain(arrays).filter(|name| name.starts_with(&format!("{unit}_")))) {
            let role = role_of(&name);
            if let Some(grid) = self.optional(&name, &format!("the field `{role}`"))? {
                insert(&mut fields, role, grid.expect_rows(rows, &units)?)?;
            }
        }
        Ok(fields)
    }

    pub fn finish(self) {
        self.binary.inspect(Archive::warn_of_unused);
    }
}

fn role_of(name: &str) -> Role {
    match name {
        "edge_reltype" => Role::Relations,
        "edge_weight" => Role::Weights,
        "edge_year" | "node_year" => Role::Times,
        other => other.into(),
    }
}

fn insert(fields: &mut Fields, role: Role, grid: Grid) -> Result<(), DataError> {
    let path = grid.path.clone();
    let field = if role == Role::Relations { grid.codes() } else { grid.field() };
    field.and_then(|field| fields.insert(role, field)).map_err(|error| error.within(path))
}

fn insert_inputs(fields: &mut Fields, grid: Grid) -> Result<(), DataError> {
    match grid.has_integers && !grid.has_negatives() {
        true => fields.insert(Role::Codes, grid.codes()?),
        false => fields.insert(Role::Features, grid.floats()?),
    }
}

/// Reads the rows of each split. Link prediction splits are pickles, which are left unused.
pub fn splits(folder: Option<&Folder>, count: usize) -> Result<Vec<(Split, Vec<u32>)>, DataError> {
    let Some(folder) = folder.filter(|folder| folder.has(|name| name.ends_with(".csv"))) else {
        return Ok(Vec::new());
    };
    let read = |(split, name): (Split, &str)| {
        let grid = Raw::new(folder, None).required(name, &format!("the {split} split"))?;
        Ok((split, grid.integers(1, 0..count)?))
    };
    Split::ALL.into_iter().zip(["train", "valid", "test"]).map(read).collect()
}
