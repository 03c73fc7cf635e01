//! Neighbour search in space: k-nearest-neighbour graphs and radius graphs.

mod cell;
mod cloud;
mod farthest;
mod tree;

use std::sync::atomic::{AtomicU64, Ordering};

pub(crate) use cell::MAX_IMAGES;
pub use cell::PeriodicCell;
use cloud::{Cloud, Found};
pub use farthest::farthest_points;
use rayon::prelude::*;

use crate::{End, GraphError, Ids, MAX_COUNT, Nodes, Topology, topology::Inner};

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

/// A set of points, in one graph or in those of a batch.
#[doc(hidden)]
#[derive(Debug)]
pub struct Points<'a> {
    /// The coordinates, point by point.
    pub positions: Vec<f64>,
    /// The numbers of points and of dimensions.
    pub shape: [usize; 2],
    /// A homogeneous graph with a node for each point, whose membership is used.
    pub batch: Option<&'a Topology>,
}

impl Points<'_> {
    /// Checks the shape and the coordinates, and returns the graph of each point.
    fn membership(&self) -> Result<Ids, GraphError> {
        let [nodes, dims] = self.shape;
        assert_eq!(self.positions.len(), nodes * dims, "one value per coordinate");
        Nodes::Square(nodes).checked()?;
        if dims == 0 {
            return Err(self.wrong_shape("at least one coordinate".into()));
        }
        if let Some(at) = self.positions.iter().position(|value| !value.is_finite()) {
            return Err(GraphError::Position { node: at / dims, value: self.positions[at] });
        }
        let Some(batch) = self.batch else { return Ok(Ids::trusted(1, vec![0; nodes])) };
        match batch.nodes().require_square("a search among points")? {
            count if count == nodes => Ok(batch.membership()),
            count => Err(self.wrong_shape(format!("[{count}, {dims}]: one row per node of the batch"))),
        }
    }

    fn wrong_shape(&self, expected: String) -> GraphError {
        GraphError::Shape { what: "the tensor of positions", actual: self.shape.to_vec(), expected }
    }
}

impl NeighborQuery {
    /// Finds each point's neighbours among the points of its own graph.
    pub fn run(&self, points: Points) -> Result<Neighborhoods, GraphError> {
        let membership = self.check(&points)?;
        let kept = points.batch.and_then(|batch| batch.0.membership.clone());
        self.connect(points.positions, points.shape[1], &membership, Nodes::Square(points.shape[0]), kept)
    }

    /// Finds each target's neighbours among the sources of its own graph.
    pub fn run_between(&self, sources: Points, targets: Points) -> Result<Neighborhoods, GraphError> {
        let (of_sources, of_targets, dims) = (self.check(&sources)?, self.check(&targets)?, sources.shape[1]);
        let nodes = Nodes::Bipartite { sources: sources.shape[0], targets: targets.shape[0] };
        if self.self_loops {
            return Err(nodes.unsupported("a search with self-loops", "one set of points"));
        }
        if targets.shape[1] != dims {
            return Err(
                targets.wrong_shape(format!("[{}, {dims}]: as many coordinates as the sources", targets.shape[0]))
            );
        }
        if of_targets.bound() != of_sources.bound() {
            return Err(GraphError::length("the targets' list of graphs", of_targets.bound(), of_sources.bound()));
        }
        let all = Ids::new(of_sources.bound(), of_sources.as_slice().iter().chain(of_targets.as_slice()))?;
        let kept = sources.batch.map(|_| [of_sources, of_targets]);
        self.connect([sources.positions, targets.positions].concat(), dims, &all, nodes, kept)
    }

    /// For bipartite `nodes`, the positions are those of the sources and then those of the targets. The result gets
    /// `kept` as its membership.
    fn connect(
        &self,
        positions: Vec<f64>,
        dims: usize,
        membership: &Ids,
        nodes: Nodes,
        kept: Option<[Ids; 2]>,
    ) -> Result<Neighborhoods, GraphError> {
        let open = PeriodicCell::open(dims);
        let cells = match &self.cells {
            Some(cells) => cells.iter().collect(),
            None => vec![&open; membership.bound()],
        };
        let first_centre = nodes.is_bipartite().then(|| nodes.count(End::Source));
        let cloud = Cloud::new(positions, dims, membership, cells, first_centre)?;
        self.check_edges(&cloud, !self.self_loops && first_centre.is_none())?;
        let mut found = self.search(&cloud)?;

        let mut translations = vec![0.0; found.shifts.len()];
        translations
            .par_chunks_mut(dims)
            .zip(found.shifts.par_chunks(dims))
            .zip(found.targets.par_iter())
            .for_each(|((translation, shift), &node)| {
                cloud.cell_of(node as usize).translate(shift, translation);
            });
        found.targets.iter_mut().for_each(|target| *target -= cloud.centres().start as u32);
        let graph = Inner { membership: kept, ..Inner::trusted(nodes, found.sources, found.targets) };
        Ok(Neighborhoods { topology: graph.finish(), shifts: found.shifts, translations })
    }

    /// Checks the settings and the shapes, and returns the graph of each node.
    fn check(&self, points: &Points) -> Result<Ids, GraphError> {
        if let Some(radius) = self.radius
            && (!radius.is_finite() || radius <= 0.0)
        {
            return Err(GraphError::Radius(radius));
        }
        let (membership, [nodes, dims]) = (points.membership()?, points.shape);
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
                return Err(points.wrong_shape(expected));
            }
        }
        Ok(membership)
    }

    fn bounds(&self) -> (f64, usize) {
        (self.radius.unwrap_or(f64::INFINITY), self.limit.unwrap_or(usize::MAX))
    }

    /// Returns an error if the search would find too many edges, before any is stored. The edges are counted only if an
    /// upper bound does not settle it.
    fn check_edges(&self, cloud: &Cloud<'_>, skips_centre: bool) -> Result<(), GraphError> {
        let (radius, limit) = self.bounds();
        if cloud.most_edges(radius, limit, skips_centre) <= MAX_COUNT as f64 {
            return Ok(());
        }
        if self.radius.is_none() {
            return Err(GraphError::TooManyNeighbors);
        }
        let total = AtomicU64::new(0);
        cloud.centres().into_par_iter().try_for_each(|node| {
            let others = cloud.count(node, radius)? - usize::from(skips_centre);
            let edges = others.min(limit) as u64;
            if total.fetch_add(edges, Ordering::Relaxed) + edges > MAX_COUNT as u64 {
                return Err(GraphError::TooManyNeighbors);
            }
            Ok(())
        })
    }

    fn search(&self, cloud: &Cloud<'_>) -> Result<Found, GraphError> {
        let ((radius, limit), centres) = (self.bounds(), cloud.centres());
        let has_loop = self.self_loops && limit > 0;
        let search_run = |run: usize| -> Result<Found, GraphError> {
            let mut found = Found::default();
            for node in centres.clone().skip(run * RUN_NODES).take(RUN_NODES) {
                if has_loop {
                    cloud.add_loop(node, &mut found);
                }
                cloud.add_nearest(node, radius, limit - usize::from(has_loop), &mut found)?;
            }
            Ok(found)
        };
        let runs = (0..centres.len().div_ceil(RUN_NODES)).into_par_iter();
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
