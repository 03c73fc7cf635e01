use crate::{End, MAX_COUNT, Nodes, spatial::MAX_IMAGES};

/// Why a graph or an index could not be built.
#[derive(Debug, Clone, PartialEq, thiserror::Error)]
#[non_exhaustive]
pub enum GraphError {
    /// An edge names a node that the graph does not have.
    #[error("edge {edge} has {end} {id}, but {end} ids must be in 0..{count}")]
    NodeOutOfRange {
        /// The position of the edge.
        edge: usize,
        /// The end of the edge that is wrong.
        end: End,
        /// The id as it was given.
        id: i128,
        /// The number of nodes at that end.
        count: usize,
    },
    /// An entry of a list of ids is out of range.
    #[error("the id at position {position} is {id}, but ids must be in 0..{count}")]
    IdOutOfRange {
        /// The position in the list.
        position: usize,
        /// The id as it was given.
        id: i128,
        /// The number of things that the ids refer to.
        count: usize,
    },
    /// A list of nodes names one twice.
    #[error("node {id} is listed again at position {position}; list each node once")]
    RepeatedNode {
        /// The position of the repeat.
        position: usize,
        /// The node.
        id: u32,
    },
    /// There are more nodes or edges than 32-bit indices can number.
    #[error("{count} {what} are too many: the limit is {MAX_COUNT}")]
    TooLarge {
        /// What was counted.
        what: &'static str,
        /// How many were asked for.
        count: u128,
    },
    /// An argument has the wrong length or shape.
    #[error("{what} has shape {actual:?}, expected {expected}")]
    Shape {
        /// The argument.
        what: &'static str,
        /// Its shape.
        actual: Vec<usize>,
        /// What would have been accepted.
        expected: String,
    },
    /// CSR offsets do not rise from zero to the number of edges.
    #[error("CSR offset {position} is {offset}, but offsets must rise from 0 to {edges}")]
    Offsets {
        /// The position of the first wrong offset.
        position: usize,
        /// Its value.
        offset: i128,
        /// The number of edges.
        edges: usize,
    },
    /// A parent degree is negative or not a number.
    #[error("the parent degree of node {node} is {degree}, but must be finite and at least 0")]
    ParentDegree {
        /// The node.
        node: usize,
        /// Its degree as it was given.
        degree: f32,
    },
    /// An operation is not defined on graphs with these node sets.
    #[error("{operation} needs {needs}, but got {nodes}")]
    Unsupported {
        /// The operation.
        operation: &'static str,
        /// What it works on.
        needs: &'static str,
        /// What it was given.
        nodes: Nodes,
    },
    /// A relation names a type of node that the graph does not have.
    #[error("the graph has no node type `{0}`")]
    UnknownNodeType(String),
    /// A type of node or a relation is given twice.
    #[error("the {what} `{name}` is given twice")]
    RepeatedName {
        /// What was named.
        what: &'static str,
        /// The name.
        name: String,
    },
    /// A relation's graph does not have the nodes of the types at its ends.
    #[error("its graph has {actual}, but its types have {expected}")]
    WrongNodes {
        /// The nodes of the graph.
        actual: Nodes,
        /// The nodes of the types.
        expected: Nodes,
    },
    /// One relation of a heterogeneous graph is wrong.
    #[error("relation `{relation}`: {cause}")]
    InRelation {
        /// The relation.
        relation: String,
        /// What is wrong with it.
        cause: Box<GraphError>,
    },
    /// A batch was asked for with no graph in it.
    #[error("a batch needs at least one graph")]
    EmptyBatch,
    /// A coordinate of a position is infinite or not a number.
    #[error("node {node} has the coordinate {value}, but positions must be finite")]
    Position {
        /// The node.
        node: usize,
        /// The coordinate as it was given.
        value: f64,
    },
    /// A position is so far outside its periodic cell that its shifts would overflow.
    #[error("node {node} is too far outside its periodic cell; check the units of both")]
    FarFromCell {
        /// The node.
        node: usize,
    },
    /// The radius of a neighbour search is not a positive number.
    #[error("the radius is {0}, but must be finite and above 0")]
    Radius(f64),
    /// The vectors along which a cell repeats span no volume.
    #[error(
        "the cell is singular: periodic vector {axis} must be finite, not zero, and independent \
         of those before it"
    )]
    SingularCell {
        /// The row of the first such vector.
        axis: usize,
    },
    /// A neighbour search would find more edges than 32-bit indices can number.
    #[error("the search finds more than {MAX_COUNT} edges; lower the radius or the neighbours")]
    TooManyNeighbors,
    /// A neighbour search reaches across too many images of a periodic cell.
    #[error(
        "the search around one node spans more than {MAX_IMAGES} images of its cell, which is \
         too small or too thin for it"
    )]
    TooManyImages,
    /// A tensor could not be read back from its device.
    #[error("could not read the tensor from its device: {0}")]
    Unreadable(String),
}

impl GraphError {
    pub(crate) fn length(what: &'static str, actual: usize, expected: usize) -> Self {
        Self::Shape { what, actual: vec![actual], expected: format!("[{expected}]") }
    }
}
