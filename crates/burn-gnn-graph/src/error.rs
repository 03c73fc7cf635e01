use crate::{End, MAX_COUNT, Nodes, spatial::MAX_IMAGES};

/// An error from building or transforming a graph or an index.
#[derive(Debug, Clone, PartialEq, thiserror::Error)]
#[non_exhaustive]
pub enum GraphError {
    /// An edge refers to a node id that is out of range.
    #[error("edge {edge} has {end} {id}, but {end} ids must be in 0..{count}")]
    NodeOutOfRange {
        /// The position of the edge in the edge list.
        edge: usize,
        /// The endpoint whose id is out of range.
        end: End,
        /// The id as it was given.
        id: i128,
        /// The number of source nodes or of target nodes, according to `end`.
        count: usize,
    },
    /// An entry of a list of ids is out of range.
    #[error("the id at position {position} is {id}, but ids must be in 0..{count}")]
    IdOutOfRange {
        /// The position in the list.
        position: usize,
        /// The id as it was given.
        id: i128,
        /// The number of valid ids, which are `0..count`.
        count: usize,
    },
    /// A list of nodes that must be distinct contains a node twice.
    #[error("node {id} is listed again at position {position}; list each node once")]
    RepeatedNode {
        /// The position of the second occurrence.
        position: usize,
        /// The id of the repeated node.
        id: u32,
    },
    /// There are more nodes or edges than 32-bit indices can address.
    #[error("{count} {what} are too many: the limit is {MAX_COUNT}")]
    TooLarge {
        /// What was counted, such as `"nodes"` or `"edges"`.
        what: &'static str,
        /// The number that was requested.
        count: u128,
    },
    /// An argument has the wrong length or shape.
    #[error("{what} has shape {actual:?}, expected {expected}")]
    Shape {
        /// A description of the argument.
        what: &'static str,
        /// The shape of the argument.
        actual: Vec<usize>,
        /// A description of the expected shape.
        expected: String,
    },
    /// The CSR offsets are not a non-decreasing sequence from zero to the number of edges.
    #[error("CSR offset {position} is {offset}, but offsets must be non-decreasing, start at 0 and end at {edges}")]
    Offsets {
        /// The position of the first wrong offset.
        position: usize,
        /// The value of that offset.
        offset: i128,
        /// The number of edges.
        edges: usize,
    },
    /// A degree passed to `with_parent_degrees` is negative, infinite or NaN.
    #[error("the parent degree of node {node} is {degree}, but must be finite and at least 0")]
    ParentDegree {
        /// The id of the node.
        node: usize,
        /// The degree as it was given.
        degree: f32,
    },
    /// An operation does not support this kind of graph (homogeneous, bipartite or block).
    #[error("{operation} needs {needs}, but got {nodes}")]
    Unsupported {
        /// The name of the operation.
        operation: &'static str,
        /// The kind of graph that the operation needs.
        needs: &'static str,
        /// The node sets of the graph that it was given.
        nodes: Nodes,
    },
    /// A relation refers to a node type that the graph does not have.
    #[error("the graph has no node type `{0}`")]
    UnknownNodeType(String),
    /// A node type or a relation is given twice.
    #[error("the {what} `{name}` is given twice")]
    RepeatedName {
        /// Whether the name is that of a node type or of a relation.
        what: &'static str,
        /// The repeated name.
        name: String,
    },
    /// The node sets of a relation's graph do not match the relation's source and target node types.
    #[error("its edges form {actual}, but its node types need {expected}")]
    WrongNodes {
        /// The node sets of the relation's graph.
        actual: Nodes,
        /// The node sets that the relation's node types require.
        expected: Nodes,
    },
    /// One relation of a heterogeneous graph is invalid.
    #[error("relation `{relation}`: {cause}")]
    InRelation {
        /// The name of the relation.
        relation: String,
        /// The error in that relation.
        cause: Box<GraphError>,
    },
    /// The list of graphs to batch is empty.
    #[error("a batch needs at least one graph")]
    EmptyBatch,
    /// An edge joins nodes that belong to different graphs of a batch.
    #[error("edge {edge} joins two graphs of the batch")]
    EdgeBetweenGraphs {
        /// The position of the edge in the edge list.
        edge: usize,
    },
    /// A coordinate of a node's position is infinite or NaN.
    #[error("node {node} has the coordinate {value}, but positions must be finite")]
    Position {
        /// The id of the node.
        node: usize,
        /// The coordinate as it was given.
        value: f64,
    },
    /// A node is so far outside its periodic cell that the integer cell shifts of its edges would overflow.
    #[error(
        "node {node} is too far outside its periodic cell; check that the positions and the cell have the same units"
    )]
    FarFromCell {
        /// The id of the node.
        node: usize,
    },
    /// The radius of a neighbour search is not a finite, positive number.
    #[error("the radius is {0}, but must be finite and above 0")]
    Radius(f64),
    /// The periodic lattice vectors of a cell are not finite and linearly independent.
    #[error(
        "the cell is singular: periodic vector {axis} must be finite, not zero, and independent \
         of those before it"
    )]
    SingularCell {
        /// The row of the first invalid vector.
        axis: usize,
    },
    /// A neighbour search would find more edges than 32-bit indices can address.
    #[error("the search finds more than {MAX_COUNT} edges; lower the radius or the number of neighbours")]
    TooManyNeighbors,
    /// The neighbour search around a node would have to visit too many periodic images of its cell.
    #[error(
        "the search around one node spans more than {MAX_IMAGES} periodic images, because the cell is too small \
         or too thin for it; lower the radius or the number of neighbours"
    )]
    TooManyImages,
    /// A tensor could not be copied from its device to the host.
    #[error("could not read the tensor from its device: {0}")]
    Unreadable(String),
}

impl GraphError {
    pub(crate) fn length(what: &'static str, actual: usize, expected: usize) -> Self {
        Self::Shape { what, actual: vec![actual], expected: format!("[{expected}]") }
    }
}
