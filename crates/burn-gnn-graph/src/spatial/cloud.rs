//! The point clouds of a batch, indexed for the neighbour search around each node.

use std::ops::Range;

use rayon::prelude::*;

use super::{
    cell::{Images, PeriodicCell},
    tree::{Nearest, Probe, Tree},
};
use crate::{GraphError, Ids};

pub(super) struct Cloud<'a> {
    dims: usize,
    /// The positions wrapped into their cells. `offsets` says how many cells away each was, and is empty if no cell is
    /// periodic.
    positions: Vec<f64>,
    offsets: Vec<i32>,
    membership: &'a [u32],
    /// The nodes whose neighbours are searched for. In a search between two sets, only the nodes before them can be found.
    centres: Range<usize>,
    /// Each graph has one cell and one k-d tree.
    cells: Vec<&'a PeriodicCell>,
    trees: Vec<Tree>,
}

/// The incoming edges that were found for a range of nodes.
#[derive(Default)]
pub(super) struct Found {
    pub sources: Vec<u32>,
    pub targets: Vec<u32>,
    /// `[edges, dims]`, or empty if no cell repeats.
    pub shifts: Vec<i32>,
}

impl<'a> Cloud<'a> {
    pub fn new(
        mut positions: Vec<f64>,
        dims: usize,
        membership: &'a Ids,
        cells: Vec<&'a PeriodicCell>,
        first_centre: Option<usize>,
    ) -> Result<Self, GraphError> {
        let mut offsets = Vec::new();
        if cells.iter().any(|cell| cell.repeats()) {
            offsets.resize(positions.len(), 0);
            let rows = positions.chunks_mut(dims).zip(offsets.chunks_mut(dims));
            for (node, (position, offset)) in rows.enumerate() {
                let cell = cells[membership.as_slice()[node] as usize];
                cell.wrap(position, offset).ok_or(GraphError::FarFromCell { node })?;
            }
        }
        let groups = membership.groups().view();
        let trees = (0..groups.rows())
            .into_par_iter()
            .map(|graph| {
                let nodes = &groups.columns[groups.row(graph)];
                let candidates =
                    nodes.partition_point(|&node| first_centre.is_none_or(|first| (node as usize) < first));
                Tree::new(&nodes[..candidates], &positions, dims)
            })
            .collect();
        let centres = first_centre.unwrap_or(0)..membership.as_slice().len();
        Ok(Self { dims, positions, offsets, membership: membership.as_slice(), centres, cells, trees })
    }

    pub fn centres(&self) -> Range<usize> {
        self.centres.clone()
    }

    pub fn repeats(&self) -> bool {
        !self.offsets.is_empty()
    }

    pub fn cell_of(&self, node: usize) -> &PeriodicCell {
        self.cells[self.membership[node] as usize]
    }

    /// An upper bound on the number of edges, with at most `limit` neighbours per node. It is exact for an infinite
    /// radius.
    pub fn most_edges(&self, radius: f64, limit: usize, skips_centre: bool) -> f64 {
        let of_node = |(tree, cell): (&Tree, &&PeriodicCell)| {
            let points = if tree.num_nodes() == 0 { 0.0 } else { tree.num_nodes() as f64 * cell.most_images(radius) };
            (points - f64::from(u8::from(skips_centre))).min(limit as f64)
        };
        let by_graph = Vec::from_iter(self.trees.iter().zip(&self.cells).map(of_node));
        self.membership[self.centres()].iter().map(|&graph| by_graph[graph as usize]).sum()
    }

    /// The number of nodes and images within a radius of a node, itself included.
    pub fn count(&self, node: usize, radius: f64) -> Result<usize, GraphError> {
        let mut count = 0;
        self.visit(node, radius, |tree, probe| {
            count += tree.count(probe, radius);
        })?;
        Ok(count)
    }

    pub fn add_loop(&self, node: usize, found: &mut Found) {
        found.sources.push(node as u32);
        found.targets.push(node as u32);
        if self.repeats() {
            found.shifts.resize(found.shifts.len() + self.dims, 0);
        }
    }

    /// Adds edges to `node` from its `limit` nearest neighbours within a radius, not counting the node itself.
    pub fn add_nearest(&self, node: usize, radius: f64, limit: usize, found: &mut Found) -> Result<(), GraphError> {
        // A periodic cell has infinitely many images, so the radius starts small and doubles until it holds enough
        // neighbours.
        let nodes = self.trees[self.membership[node] as usize].num_nodes();
        if nodes == 0 {
            return Ok(());
        }
        let mut tried = self.cell_of(node).likely_radius(limit, nodes).min(radius);
        let (hits, images) = loop {
            let mut nearest = Nearest::new(limit, tried);
            let images = self.visit(node, tried, |tree, probe| tree.search(probe, &mut nearest))?;
            if nearest.is_full() || tried >= radius {
                break (nearest.into_sorted(), images);
            }
            tried = (2.0 * tried).min(radius);
        };
        for hit in hits {
            found.sources.push(hit.node);
            found.targets.push(node as u32);
            if self.repeats() {
                let start = found.shifts.len();
                found.shifts.resize(start + self.dims, 0);
                let shift = &mut found.shifts[start..];
                images.shift(hit.image, shift);
                // The caller's positions are not wrapped.
                let [to, from] = [node, hit.node as usize].map(|end| &self.offsets[end * self.dims..][..self.dims]);
                for ((shift, to), from) in shift.iter_mut().zip(to).zip(from) {
                    *shift += to - from;
                }
            }
        }
        Ok(())
    }

    /// Calls `body` for each periodic image of the node's graph that may come within `radius` of the node.
    fn visit(&self, node: usize, radius: f64, mut body: impl FnMut(&Tree, &Probe<'_>)) -> Result<Images, GraphError> {
        let (graph, cell) = (self.membership[node] as usize, self.cell_of(node));
        let centre = &self.positions[node * self.dims..][..self.dims];
        let images = cell.images(centre, radius).ok_or(GraphError::TooManyImages)?;
        let (mut shift, mut translation) = (vec![0; self.dims], vec![0.0; self.dims]);
        let home = images.home();
        for image in images.home_first() {
            images.shift(image, &mut shift);
            cell.translate(&shift, &mut translation);
            let probe =
                Probe { centre, translation: &translation, image, skipped: (image == home).then_some(node as u32) };
            body(&self.trees[graph], &probe);
        }
        Ok(images)
    }
}
