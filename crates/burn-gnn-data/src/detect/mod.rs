//! Detects the format of a file or folder, and reads it. `docs/data.md` lists the rules in the same order.

mod format;
mod tables;

use std::path::Path;

use crate::{
    Contents, DataError, EdgeFile, GraphReader, NodeFile, Note, Split, StoreWriter,
    error::{ensure, listed},
    file,
    file::blame,
    read::{
        Array, Folder, Memory, Notes, Signature, Sink, linqs, matrix_market, n_triples, npz, ogb, pyg, rdf, table_stem,
        triples, tu,
    },
    read_planetoid, read_store,
    store::MANIFEST,
};

pub use format::Format;

/// Detects the [`Format`] of a file or folder, and reads it.
///
/// Data that is left unused is reported on standard error. To override the detection of columns, or to see how each
/// part was interpreted, use a [`DataReader`].
pub fn read(path: impl AsRef<Path>) -> Result<(Format, Contents), DataError> {
    Notes::aloud(|notes| DataReader::new(path.as_ref()).read_into(&Memory, notes))
}

/// Reads a file or folder in any [`Format`], like [`read`], but accepts explicit settings and reports how it
/// interpreted each file, column and array.
///
/// ```no_run
/// use burn_gnn_data::{DataReader, EdgeFile};
///
/// let reading = DataReader::new(EdgeFile::new("messages.txt").with_times("3")).read()?;
/// reading.notes.iter().for_each(|note| println!("{note}"));
/// # Ok::<(), burn_gnn_data::DataError>(())
/// ```
#[derive(Debug, Clone)]
pub struct DataReader {
    source: EdgeFile,
    nodes: Vec<NodeFile>,
    split_number: Option<usize>,
}

/// The result of a [`DataReader`]: the data, its format, and notes on how it was interpreted.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct Reading {
    /// The detected format.
    pub format: Format,
    /// The graph or data set.
    pub contents: Contents,
    /// How each file, column and array was interpreted, and what was left unused.
    pub notes: Vec<Note>,
}

type Found = Result<(Format, Contents), DataError>;

impl DataReader {
    /// Creates a reader for a file or folder. To give settings, pass an [`EdgeFile`] with that path. For a folder, its
    /// settings apply to every edge list in the folder.
    pub fn new(source: impl Into<EdgeFile>) -> Self {
        Self { source: source.into(), nodes: Vec::new(), split_number: None }
    }

    /// Adds a file of node attributes, which is joined to the edge list by node id. If the file is inside the folder
    /// that is being read, it is read once, with the settings given here.
    #[must_use]
    pub fn with_nodes(mut self, file: impl Into<NodeFile>) -> Self {
        self.nodes.push(file.into());
        self
    }

    /// Selects one split, counted from 0, of a `.npz` archive or PyG export that has several. The default is the first.
    #[must_use]
    pub fn with_split_number(self, number: usize) -> Self {
        Self { split_number: Some(number), ..self }
    }

    /// Reads the data into memory.
    pub fn read(&self) -> Result<Reading, DataError> {
        self.reading(&Memory)
    }

    /// Reads the data for conversion to a graph store. Tables are streamed to disk, as by [`StoreWriter::read`], while
    /// other formats are read into memory.
    pub fn read_for(&self, store: &StoreWriter) -> Result<Reading, DataError> {
        self.reading(store)
    }

    fn reading(&self, sink: &impl Sink) -> Result<Reading, DataError> {
        let notes = Notes::default();
        let (format, contents) = self.read_into(sink, &notes)?;
        Ok(Reading { format, contents, notes: notes.0.take() })
    }

    fn read_into(&self, sink: &impl Sink, notes: &Notes) -> Found {
        let path = &self.source.path;
        let found @ (format, _) = &if path.is_dir() {
            let folder = Folder::open(path, notes)?;
            self.read_folder(&folder, sink).inspect(|_| folder.warn_of_unused())?
        } else {
            self.read_file(path, sink, notes)?
        };
        let joins_nodes = matches!(format, Format::EdgeList | Format::Tables | Format::GraphMl)
            || (*format == Format::NTriples && !path.is_dir());
        let is_applied =
            joins_nodes || (self.nodes.is_empty() && (*format == Format::Triples || !self.source.has_statements()));
        ensure!(
            is_applied,
            blame(path),
            "its format is {format}, which takes no node tables and no statements about columns"
        );
        let has_splits = matches!(format, Format::Npz | Format::Pyg);
        ensure!(
            has_splits || self.split_number.is_none(),
            blame(path),
            "its format is {format}, which has no numbered splits"
        );
        Ok(found.clone())
    }

    fn read_file(&self, path: &Path, sink: &impl Sink, notes: &Notes) -> Found {
        let name = file::name(path);
        if name.starts_with("ind.") && table_stem(&name).is_none() {
            return Ok((Format::Planetoid, Contents::Nodes(read_planetoid(path)?)));
        }
        if name.ends_with(".cites") {
            let graph = self
                .joined(GraphReader::new().with_edges(linqs::citations(path)))
                .read_into(sink, notes)?;
            return Ok((Format::Linqs, Contents::Graph(graph)));
        }
        let input = sink.open(path)?;
        let (mut edges, mut nodes) = (self.source.at(path), NodeFile::new(path));
        (edges.input, nodes.input) = (Some(input.clone()), Some(input.clone()));
        let reader = GraphReader::new().with_edges(edges);
        let (format, graph) = match Signature::of(&input)? {
            Signature::Zip if name.ends_with(".npz") => {
                return Ok((Format::Npz, npz::read(&input, self.split_number, notes)?));
            }
            Signature::Safetensors => {
                return Ok((Format::Pyg, pyg::read(&input, self.split_number, notes)?));
            }
            Signature::Npy => {
                let array = Array::parse(&input.bytes()?).map_err(blame(path))?;
                notes.add(path, "the edges");
                (Format::Npy, npz::graph_of_array(&array).map_err(|error| error.within(path)))
            }
            signature if signature == Signature::MatrixMarket || name.ends_with(".mtx") => {
                notes.add(path, "the adjacency matrix, whose row is the source");
                (Format::MatrixMarket, matrix_market::parse(path, &input.text()?))
            }
            Signature::GraphMl => (Format::GraphMl, self.joined(reader.with_nodes(nodes)).read_into(sink, notes)),
            _ if n_triples::is_n_triples(path) => (Format::NTriples, self.joined(reader).read_into(sink, notes)),
            _ => (Format::EdgeList, self.joined(reader).read_into(sink, notes)),
        };
        Ok((format, Contents::Graph(graph?)))
    }

    fn joined(&self, reader: GraphReader) -> GraphReader {
        self.nodes.iter().cloned().fold(reader, GraphReader::with_nodes)
    }

    fn read_folder(&self, folder: &Folder, sink: &impl Sink) -> Found {
        let note_all = |start: &str, what: &str| {
            let own = folder.entries.iter().filter(|(name, _)| name.starts_with(start));
            own.for_each(|(_, path)| folder.notes.add(path, what));
        };
        if folder.has(|name| name == MANIFEST) {
            note_all("graph-store", "a part of the store");
            return Ok((Format::Store, Contents::Graph(read_store(&folder.path)?)));
        }
        if folder.has(|name| name.starts_with("ind.") && name.ends_with(".graph")) {
            note_all("ind.", "a part of the Planetoid set");
            return Ok((Format::Planetoid, Contents::Nodes(read_planetoid(&folder.path)?)));
        }
        if folder.has(|name| name.ends_with(tu::EDGES)) {
            return Ok((Format::Tu, Contents::Graphs(tu::read(folder)?)));
        }
        if folder.has(|name| name.ends_with(".cites")) {
            return Ok((Format::Linqs, Contents::Nodes(linqs::read(folder)?)));
        }
        if folder.has(|name| name.ends_with(".nt")) {
            return Ok((Format::NTriples, rdf::read(folder)?));
        }
        let raw = folder.inner("raw")?;
        if ogb::is_raw(raw.as_ref().unwrap_or(folder)) {
            return Ok((Format::Ogb, ogb::read(folder)?));
        }
        if let Some(reader) = tables::find(folder, &self.source, &self.nodes)? {
            return Ok((Format::Tables, Contents::Graph(self.joined(reader).read_into(sink, folder.notes)?)));
        }
        if folder.has(|name| triples::is_split(name, Split::Train)) {
            return Ok((Format::Triples, Contents::Links(triples::read(folder, &self.source, false)?)));
        }
        // Where PyTorch Geometric keeps what it downloaded.
        if let Some(raw) = raw {
            return self.read_folder(&raw, sink);
        }
        match Vec::from_iter(folder.entries.iter().filter(|(_, path)| path.is_file()))[..] {
            [(_, only)] => self.read_file(only, sink, folder.notes),
            _ => Err(blame(&folder.path)(format!(
                "the folder is in no known format; pass one of its files instead: {}",
                listed(folder.entries.iter().filter_map(|(_, path)| Some(path.file_name()?.to_string_lossy())))
            ))),
        }
    }
}
