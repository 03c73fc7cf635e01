//! Neighbour search in space: k-nearest-neighbour graphs and radius graphs.

mod cell;
mod cloud;
mod tree;

use std::sync::atomic::{AtomicU64, Ordering};

pub(crate) use cell::MAX_IMAGES;
pub use cell::PeriodicCell;
use cloud::{Cloud, Found};
use rayon::prelude::*;

use crate::{GraphError, Ids, MAX_COUNT, Nodes, Topology, topology::Inner};

/// The number of nodes in one parallel task.
const RUN_NODES: usize = 64;

/// The settings of a neighbour search. Users reach it through `burn-gnn`'s `NeighborSearch`.
#[doc(hidden)]
#[derive(Debug, Clone, Default)]
pub struct NeighborQuery {
    /// If set, only neighbours that are strictly closer than this are connected.
    pub radius: Option<f64>,
    /// If set, each node keeps at most this many neighbours, the nearest ones.
    pub limit: Option<usize>,
    /// Whether a node is its own first neighbour.
    pub self_loops: bool,
    /// The periodic cell of each graph.
    pub cells: Option<Vec<PeriodicCell>>,
}

/// The result of a [`NeighborQuery`].
#[doc(hidden)]
#[derive(Debug)]
pub struct Neighborhoods {
    /// An edge from each neighbour to its centre node, sorted by centre, then by distance, id and shift.
    pub topology: Topology,
    /// The periodic image that each edge's source is in, as `[edges, dims]` shifts in cells. It is empty if no cell is
    /// periodic.
    pub shifts: Vec<i32>,
    /// Each shift as a Cartesian translation, which is the shift times the cell's lattice vectors.
    pub translations: Vec<f64>,
}

impl NeighborQuery {
    /// Finds the neighbours among `[nodes, dims]` positions. With `batch`, only nodes of the same graph are connected.
    pub fn run(
        &self,
        positions: Vec<f64>,
        [nodes, dims]: [usize; 2],
        batch: Option<&Topology>,
    ) -> Result<Neighborhoods, GraphError> {
        assert_eq!(positions.len(), nodes * dims, "one value per coordinate");
        let node_set = Nodes::Square(nodes).checked()?;
        let membership = self.check([nodes, dims], batch)?;
        let open = PeriodicCell::open(dims);
        let cells = match &self.cells {
            Some(cells) => cells.iter().collect(),
            None => vec![&open; membership.bound()],
        };
        let cloud = Cloud::new(positions, dims, &membership, cells)?;
        self.check_edges(&cloud)?;
        let found = self.search(&cloud)?;

        let mut translations = vec![0.0; found.shifts.len()];
        translations
            .par_chunks_mut(dims)
            .zip(found.shifts.par_chunks(dims))
            .zip(found.targets.par_iter())
            .for_each(|((translation, shift), &node)| {
                cloud.cell_of(node as usize).translate(shift, translation);
            });
        let graph = Inner {
            membership: batch.and_then(|batch| batch.0.membership.clone()),
            ..Inner::trusted(node_set, found.sources, found.targets)
        };
        Ok(Neighborhoods { topology: graph.finish(), shifts: found.shifts, translations })
    }

    /// Checks the settings and the shapes, and returns the graph of each node.
    fn check(&self, shape: [usize; 2], batch: Option<&Topology>) -> Result<Ids, GraphError> {
        let [nodes, dims] = shape;
        let wrong_shape =
            |expected: String| GraphError::Shape { what: "the tensor of positions", actual: shape.to_vec(), expected };
        if let Some(radius) = self.radius
            && (!radius.is_finite() || radius <= 0.0)
        {
            return Err(GraphError::Radius(radius));
        }
        if dims == 0 {
            return Err(wrong_shape("at least one coordinate".into()));
        }
        let membership = match batch {
            Some(batch) => {
                let count = batch.nodes().require_square("a neighbour search")?;
                if count != nodes {
                    let expected = format!("[{count}, {dims}]: one row per node of the batch");
                    return Err(wrong_shape(expected));
                }
                batch.membership()
            }
            None => Ids::trusted(1, vec![0; nodes]),
        };
        if let Some(cells) = &self.cells {
            if cells.len() != membership.bound() {
                return Err(GraphError::Shape {
                    what: "the list of cells",
                    actual: vec![cells.len()],
                    expected: format!("[{}]: one cell per graph", membership.bound()),
                });
            }
            if let Some(cell) = cells.iter().find(|cell| cell.dims() != dims) {
                let expected = format!("[{nodes}, {}]: one coordinate per dimension of the cells", cell.dims());
                return Err(wrong_shape(expected));
            }
        }
        Ok(membership)
    }

    fn bounds(&self) -> (f64, usize) {
        (self.radius.unwrap_or(f64::INFINITY), self.limit.unwrap_or(usize::MAX))
    }

    /// Returns an error if the search would find too many edges, before any is stored. The edges are counted only if an
    /// upper bound does not settle it.
    fn check_edges(&self, cloud: &Cloud<'_>) -> Result<(), GraphError> {
        let (radius, limit) = self.bounds();
        if cloud.most_edges(radius, limit, self.self_loops) <= MAX_COUNT as f64 {
            return Ok(());
        }
        if self.radius.is_none() {
            return Err(GraphError::TooManyNeighbors);
        }
        let total = AtomicU64::new(0);
        (0..cloud.num_nodes()).into_par_iter().try_for_each(|node| {
            let others = cloud.count(node, radius)? - usize::from(!self.self_loops);
            let edges = others.min(limit) as u64;
            if total.fetch_add(edges, Ordering::Relaxed) + edges > MAX_COUNT as u64 {
                return Err(GraphError::TooManyNeighbors);
            }
            Ok(())
        })
    }

    fn search(&self, cloud: &Cloud<'_>) -> Result<Found, GraphError> {
        let ((radius, limit), nodes) = (self.bounds(), cloud.num_nodes());
        let has_loop = self.self_loops && limit > 0;
        let search_run = |run: usize| -> Result<Found, GraphError> {
            let mut found = Found::default();
            for node in run * RUN_NODES..nodes.min((run + 1) * RUN_NODES) {
                if has_loop {
                    cloud.add_loop(node, &mut found);
                }
                cloud.add_nearest(node, radius, limit - usize::from(has_loop), &mut found)?;
            }
            Ok(found)
        };
        let runs = (0..nodes.div_ceil(RUN_NODES)).into_par_iter();
        let runs = runs.map(search_run).collect::<Result<Vec<_>, _>>()?;

        let edges: usize = runs.iter().map(|run| run.sources.len()).sum();
        let mut all = Found {
            sources: Vec::with_capacity(edges),
            targets: Vec::with_capacity(edges),
            shifts: Vec::with_capacity(runs.iter().map(|run| run.shifts.len()).sum()),
        };
        for run in runs {
            all.sources.extend(run.sources);
            all.targets.extend(run.targets);
            all.shifts.extend(run.shifts);
        }
        Ok(all)
    }
}
