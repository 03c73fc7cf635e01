use std::path::Path;

use burn_gnn_graph::{End, Id, Nodes, Topology};

use super::{ArrayWriter, FeatureWriter, draft::Draft, save, sort};
use crate::{
    DataError, Field, GraphData, GraphReader, Input, NodeSet, Precision,
    file::Element,
    graph::{Storage, StoredFeatures, inputs::Inputs},
    read::{Notes, Sink},
};

/// Writes a graph store: a folder of arrays that [`read_store`](crate::read_store) memory-maps instead of loading.
///
/// [`finish`](Self::finish) stores any graph. If the graph does not fit in memory, first build its parts on disk with
/// the other methods. An existing store in the folder stays intact until `finish` replaces it.
///
/// ```no_run
/// use burn_gnn_data::{GraphReader, Precision, StoreWriter, read_store};
///
/// let store = StoreWriter::create("papers")?.with_precision(Precision::F16);
/// let files = GraphReader::new().with_edges("cites.csv.gz").with_nodes("features.npy");
/// let graph = store.read(&files)?;
/// store.finish(&graph)?;
///
/// let graph = read_store("papers")?;
/// # Ok::<(), burn_gnn_data::DataError>(())
/// ```
#[derive(Debug)]
pub struct StoreWriter {
    pub(super) draft: Draft,
    pub(super) precision: Precision,
    pub(super) buffer_bytes: usize,
}

impl StoreWriter {
    /// Creates a writer for a folder, and creates the folder if it does not exist. Returns an error if another writer
    /// holds the folder's lock.
    pub fn create(folder: impl AsRef<Path>) -> Result<Self, DataError> {
        Ok(Self { draft: Draft::begin(folder.as_ref())?, precision: Precision::default(), buffer_bytes: 256 << 20 })
    }

    /// Sets the precision in which numeric features are stored. The default is `f32`.
    #[must_use]
    pub fn with_precision(self, precision: Precision) -> Self {
        Self { precision, ..self }
    }

    /// Sets the size of the working buffer in bytes. The default is 256 MiB, and the size does not affect the result.
    ///
    /// Sorting the edges takes 8 bytes per edge, and makes one pass over all edges for each buffer that they fill.
    #[must_use]
    pub fn with_buffer(self, bytes: usize) -> Self {
        Self { buffer_bytes: bytes, ..self }
    }

    /// Reads files like [`GraphReader::read`], but keeps the edges and fields on disk.
    ///
    /// Tables (delimited text, Parquet or Arrow) and `.npy` files are streamed, so they can be of any size.
    pub fn read(&self, files: &GraphReader) -> Result<GraphData, DataError> {
        Notes::aloud(|notes| files.read_into(self, notes))
    }

    /// Builds a topology like [`Topology::from_edges`], but keeps the edges on disk.
    pub fn edges<I: Id>(
        &self,
        nodes: impl Into<Nodes>,
        edges: impl IntoIterator<Item = (I, I)>,
    ) -> Result<Topology, DataError> {
        let nodes = nodes.into();
        let mut edges = Topology::check_edges(nodes, edges.into_iter())?.peekable();
        let (mut sources, mut targets) = (self.array(1)?, self.array(1)?);
        while edges.peek().is_some() {
            let run: Vec<_> = edges.by_ref().take(1 << 14).collect::<Result<_, _>>()?;
            sources.extend(run.iter().map(|&[source, _]| source))?;
            targets.extend(run.iter().map(|&[_, target]| target))?;
        }
        let ends = [sources.finish()?, targets.finish()?];
        let incoming = sort::by_target(self, [&ends[0], &ends[1]], nodes.count(End::Target))?;
        Ok(Topology::from_stored(nodes, ends, incoming).expect("each edge was checked"))
    }

    /// Starts a feature matrix on disk, with `width` features per row.
    pub fn features(&self, width: usize) -> Result<FeatureWriter<'_>, DataError> {
        FeatureWriter::new(self, width)
    }

    /// Encodes columns as model inputs like [`NodeSet::with_inputs`], but without holding the features in memory.
    ///
    /// The store also keeps the original columns, so that a split or a saved model can encode them again. That encoding
    /// then happens for each mini-batch.
    pub fn inputs(
        &self,
        mut nodes: NodeSet,
        columns: impl IntoIterator<Item: Into<Input>>,
    ) -> Result<NodeSet, DataError> {
        let inputs = Inputs { is_on_disk: true, ..nodes.fields.take_inputs(columns)? };
        nodes.fields.set_inputs(inputs)?;
        Ok(nodes)
    }

    /// Completes the store with this graph, and atomically replaces any existing store in the folder. Arrays of the
    /// graph that are not in the folder yet are copied there.
    pub fn finish(self, graph: &GraphData) -> Result<(), DataError> {
        let description = save::graph(&self, graph)?;
        let description = serde_json::to_vec(&description).expect("it is plain data");
        self.draft.publish(&description)
    }

    pub(super) fn array<T: Element>(&self, width: usize) -> Result<ArrayWriter<'_, T>, DataError> {
        ArrayWriter::new(&self.draft, width)
    }

    /// Converts features to this store's precision.
    pub(super) fn narrowed(&self, features: &Field) -> Result<Field, DataError> {
        let precision = match features.storage() {
            Storage::Stored { values: StoredFeatures::Computed(_), .. } => None,
            Storage::Stored { values, .. } => Some(values.precision()),
            _ => Some(Precision::F32),
        };
        if precision == Some(self.precision) {
            return Ok(features.clone());
        }
        self.computed([features.rows(), features.width()], |rows| features.select(rows).to_floats().to_vec())
    }
}
