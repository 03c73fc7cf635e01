use std::path::Path;

use burn_gnn_graph::{End, Id, Nodes, Topology};

use super::{ArrayWriter, FeatureWriter, draft::Draft, save, sort};
use crate::{
    DataError, Field, GraphData, GraphReader, Input, NodeSet, Precision,
    file::Element,
    graph::{Storage, StoredFeatures, inputs::Inputs},
    read::{Notes, Sink},
};

/// Writes a graph to a folder, from which [`read_store`](crate::read_store) maps it.
///
/// [`finish`](Self::finish) takes any graph. For one that does not fit in memory, the other methods
/// make its parts on disk. Until `finish` returns, a store that is in the folder stays as it was.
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
    /// Starts on a folder, which is made if need be. A folder has one writer at a time.
    pub fn create(folder: impl AsRef<Path>) -> Result<Self, DataError> {
        Ok(Self { draft: Draft::begin(folder.as_ref())?, precision: Precision::default(), buffer_bytes: 256 << 20 })
    }

    /// Sets how features are kept, by default in f32.
    #[must_use]
    pub fn with_precision(self, precision: Precision) -> Self {
        Self { precision, ..self }
    }

    /// Sets the memory to work in, by default 256 MiB. It changes no result. Sorting takes
    /// 8 bytes for an edge, and makes one pass over the edges for each time that they fill it.
    #[must_use]
    pub fn with_buffer(self, bytes: usize) -> Self {
        Self { buffer_bytes: bytes, ..self }
    }

    /// Gives what [`GraphReader::read`] does, with the edges and fields on disk.
    ///
    /// Tables, in text, Parquet or Arrow, and `.npy` files are read a part at a time, and may have any size.
    pub fn read(&self, files: &GraphReader) -> Result<GraphData, DataError> {
        Notes::aloud(|notes| files.read_into(self, notes))
    }

    /// Gives what [`Topology::from_edges`] does, on disk.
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

    /// Starts a field of features with this many in a row.
    pub fn features(&self, width: usize) -> Result<FeatureWriter<'_>, DataError> {
        FeatureWriter::new(self, width)
    }

    /// Gives what [`NodeSet::with_inputs`] does, without the features in memory. The store keeps the columns
    /// too, so that a split or a saved model can encode them again, which then happens batch by batch.
    pub fn inputs(
        &self,
        mut nodes: NodeSet,
        columns: impl IntoIterator<Item: Into<Input>>,
    ) -> Result<NodeSet, DataError> {
        let inputs = Inputs { is_on_disk: true, ..nodes.fields.take_inputs(columns)? };
        nodes.fields.set_inputs(inputs)?;
        Ok(nodes)
    }

    /// Makes the graph the folder's store, in place of any other, in one step.
    pub fn finish(self, graph: &GraphData) -> Result<(), DataError> {
        let description = save::graph(&self, graph)?;
        let description = serde_json::to_vec(&description).expect("it is plain data");
        self.draft.publish(&description)
    }

    pub(super) fn array<T: Element>(&self, width: usize) -> Result<ArrayWriter<'_, T>, DataError> {
        ArrayWriter::new(&self.draft, width)
    }

    /// Features in this store's precision.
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
