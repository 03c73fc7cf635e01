//! Neighbour search and random-walk encodings, against plain loops.

use burn::{prelude::*, tensor::DType};
use burn_gnn::{
    prelude::*,
    spatial::{NeighborSearch, PeriodicCell, SpatialGraph},
};
use burn_gnn_tests::{assert_close, devices, tangle, values};
use rand::{RngExt, SeedableRng, rngs::StdRng};

type Points = Vec<Vec<f64>>;
/// Source, target and shift.
type Edge = (usize, usize, Vec<i32>);

/// Multiples of `step`, a power of two, so that f32 holds them and ties are exact.
fn points(rng: &mut StdRng, [count, dims]: [usize; 2], extent: f64, step: f64) -> Points {
    let mut coordinate = || (rng.random_range(-extent..extent) / step).round() * step;
    (0..count).map(|_| (0..dims).map(|_| coordinate()).collect()).collect()
}

fn upload(points: &[Vec<f64>], dims: usize, device: &Device) -> Tensor<2> {
    let data = TensorData::new(points.concat(), [points.len(), dims]);
    Tensor::from_data(data, (device, DType::F32))
}

fn edgeless(counts: &[usize], device: &Device) -> Graph {
    let member = |&nodes: &usize| Graph::from_edges::<u32>(nodes, [], device).unwrap();
    let members: Vec<Graph> = counts.iter().map(member).collect();
    Graph::batch(&members).unwrap()
}

fn edges_of(found: &SpatialGraph) -> Vec<Edge> {
    let (dims, data) = (found.shifts().dims()[1], found.shifts().into_data());
    let shifts: Vec<i32> = data.iter().collect();
    let edges = found.graph().topology().edges().zip(shifts.chunks(dims));
    edges
        .map(|((source, target), shift)| (source as usize, target as usize, shift.to_vec()))
        .collect()
}

#[derive(Debug, Clone, Copy)]
struct Settings {
    radius: Option<f64>,
    limit: Option<usize>,
    self_loops: bool,
}

impl Settings {
    /// Nearest, within a radius, and both, with and without self-loops.
    fn all(radius: f64, limit: usize) -> Vec<Self> {
        let mut all = Vec::new();
        for self_loops in [false, true] {
            for (radius, limit) in [(None, Some(limit)), (Some(radius), None), (Some(radius), Some(limit))] {
                all.push(Self { radius, limit, self_loops });
            }
        }
        all
    }

    fn search(self) -> NeighborSearch {
        let search = match (self.radius, self.limit) {
            (Some(radius), Some(limit)) => NeighborSearch::within(radius).with_max_neighbors(limit),
            (Some(radius), None) => NeighborSearch::within(radius),
            (None, limit) => NeighborSearch::nearest(limit.unwrap()),
        };
        search.with_self_loops(self.self_loops)
    }
}

struct Lattice {
    vectors: Points,
    periodic: Vec<bool>,
}

impl Lattice {
    /// More images each way than any search in these tests reaches.
    const REACH: i32 = 9;

    fn open(dims: usize) -> Self {
        Self { vectors: vec![vec![0.0; dims]; dims], periodic: vec![false; dims] }
    }

    /// Triclinic, and about 2 wide.
    fn random(rng: &mut StdRng, periodic: &[bool]) -> Self {
        let mut vectors = points(rng, [periodic.len(); 2], 0.4, 0.125);
        for (axis, vector) in vectors.iter_mut().enumerate() {
            vector[axis] += 2.0;
        }
        let periodic = periodic.to_vec();
        Self { vectors, periodic }
    }

    fn cell(&self) -> PeriodicCell {
        PeriodicCell::new(&self.vectors[..], &self.periodic).unwrap()
    }

    /// Each shift, in lexicographic order, and its translation.
    fn images(&self) -> Vec<(Vec<i32>, Vec<f64>)> {
        let mut images = vec![(Vec::new(), vec![0.0_f64; self.periodic.len()])];
        for (vector, &periodic) in self.vectors.iter().zip(&self.periodic) {
            let reach = if periodic { Self::REACH } else { 0 };
            for (shift, translation) in std::mem::take(&mut images) {
                for step in -reach..=reach {
                    let moved = translation.iter().zip(vector);
                    let moved = moved.map(|(sum, part)| sum + f64::from(step) * part);
                    let mut shift: Vec<i32> = shift.clone();
                    shift.push(step);
                    images.push((shift, moved.collect()));
                }
            }
        }
        images
    }
}

/// The edges and their lengths, from every pair of nodes in every image.
fn brute_force(points: &[Vec<f64>], lattice: &Lattice, settings: Settings) -> Vec<(Edge, f64)> {
    let (images, mut edges) = (lattice.images(), Vec::new());
    for (target, centre) in points.iter().enumerate() {
        let mut found = Vec::new();
        for (source, point) in points.iter().enumerate() {
            for (shift, translation) in &images {
                let parts = point.iter().zip(translation).zip(centre);
                let squared: f64 = parts.map(|((p, t), c)| (p + t - c) * (p + t - c)).sum();
                let is_other = source != target || shift.iter().any(|&step| step != 0);
                if (is_other || settings.self_loops) && settings.radius.is_none_or(|radius| squared < radius * radius) {
                    found.push((is_other, squared.to_bits(), source, shift));
                }
            }
        }
        found.sort_unstable();
        found.truncate(settings.limit.unwrap_or(usize::MAX));
        for (_, squared, source, shift) in found {
            assert!(shift.iter().all(|step| step.abs() < Lattice::REACH));
            let length = f64::from_bits(squared).sqrt();
            edges.push(((source, target, shift.clone()), length));
        }
    }
    edges
}

#[track_caller]
fn assert_found(found: &SpatialGraph, positions: &Tensor<2>, expected: Vec<(Edge, f64)>) {
    let (edges, lengths): (Vec<Edge>, Vec<f64>) = expected.into_iter().unzip();
    assert_eq!(edges_of(found), edges);
    assert_close(found.distances(positions.clone()), &lengths);
}

/// The coarse grids are full of ties, coincident points and distances that equal the radius.
#[test]
fn open_space_agrees_with_brute_force() {
    let (mut rng, device) = (StdRng::seed_from_u64(0), Device::flex());
    for (count, dims, step, radius) in [
        (1, 3, 0.5, 1.0),
        (4, 2, 0.5, 1.0),
        (100, 1, 0.25, 0.25),
        (200, 2, 0.5, 0.5),
        (300, 3, 1.0 / 1024.0, 0.375),
        (150, 5, 0.5, 1.0),
        (70, 64, 1.0 / 64.0, 6.0),
    ] {
        let points = points(&mut rng, [count, dims], 1.0, step);
        let positions = upload(&points, dims, &device);
        for settings in Settings::all(radius, 7) {
            println!("{count} x {dims}, {settings:?}");
            let found = settings.search().connect(&positions).unwrap();
            let expected = brute_force(&points, &Lattice::open(dims), settings);
            assert_found(&found, &positions, expected);
        }
    }
}

#[test]
fn periodic_cells_agree_with_brute_force() {
    let (mut rng, device) = (StdRng::seed_from_u64(1), Device::flex());
    for (count, periodic, radius, limit) in [
        (3, vec![true], 7.0, 9),
        (30, vec![true, true], 0.75, 4),
        (60, vec![false, true], 1.0, 5),
        (1, vec![true, true, true], 4.5, 30),
        (3, vec![true, true, true], 2.5, 12),
        (8, vec![true, false, true], 3.0, 12),
        (8, vec![false, false, false], 3.0, 12),
    ] {
        let (dims, lattice) = (periodic.len(), Lattice::random(&mut rng, &periodic));
        let points = points(&mut rng, [count, dims], 3.0, 0.125);
        let positions = upload(&points, dims, &device);
        for settings in Settings::all(radius, limit) {
            println!("{count} in {periodic:?}, {settings:?}");
            let search = settings.search().with_cells([lattice.cell()]);
            let found = search.connect(&positions).unwrap();
            assert_found(&found, &positions, brute_force(&points, &lattice, settings));
        }
    }
}

#[test]
fn each_graph_of_a_batch_has_its_own_neighbours_and_cell() {
    let (mut rng, counts) = (StdRng::seed_from_u64(2), [5, 0, 30, 1, 0]);
    let points = points(&mut rng, [36, 2], 2.0, 0.125);
    let lattices = [[true; 2], [true; 2], [false; 2], [false, true], [true; 2]]
        .map(|periodic| Lattice::random(&mut rng, &periodic));
    for device in &devices() {
        let (positions, batch) = (upload(&points, 2, device), edgeless(&counts, device));
        for settings in Settings::all(2.5, 4) {
            let (mut expected, mut start) = (Vec::new(), 0);
            for (&count, lattice) in counts.iter().zip(&lattices) {
                let own = brute_force(&points[start..start + count], lattice, settings);
                for ((source, target, shift), length) in own {
                    expected.push(((source + start, target + start, shift), length));
                }
                start += count;
            }
            let cells = lattices.iter().map(Lattice::cell);
            let search = settings.search().with_cells(cells);
            let found = search.connect_batch(&positions, &batch).unwrap();
            assert_found(&found, &positions, expected);
            let membership = found.graph().membership();
            assert_eq!(membership.as_slice(), batch.membership().as_slice());
            assert_eq!(found.graph().num_graphs(), 5);
        }
    }
}

#[test]
fn the_graphs_of_a_batch_may_be_interleaved() {
    let device = Device::flex();
    let part = edgeless(&[2, 2], &device).subgraph([0, 2, 1, 3]).unwrap();
    let positions = Tensor::<2>::from_floats([[0.], [1.], [2.], [3.]], &device);
    let found = NeighborSearch::nearest(1).connect_batch(&positions, &part.graph);
    assert_eq!(found.unwrap().graph().sources().as_slice(), [2, 3, 0, 1]);
}

#[test]
fn the_number_of_threads_changes_nothing() {
    let points = points(&mut StdRng::seed_from_u64(3), [10_000, 3], 1.0, 0.125);
    let positions = upload(&points, 3, &Device::flex());
    let on = |threads: usize| {
        let pool = rayon::ThreadPoolBuilder::new().num_threads(threads).build();
        let search = || NeighborSearch::nearest(6).connect(&positions).unwrap();
        pool.unwrap().install(search).graph().topology().clone()
    };
    assert_eq!(on(1), on(5));
}

/// Comparing every pair would take minutes.
#[test]
fn many_coincident_points_are_cheap() {
    let positions = Tensor::<2>::zeros([300_000, 3], &Device::flex());
    let found = NeighborSearch::nearest(2).connect(&positions).unwrap();
    let sources = found.graph().sources().as_slice();
    assert_eq!(sources[..6], [1, 2, 0, 2, 0, 1]);
    assert!(sources[6..].chunks(2).all(|pair| pair == [0, 1]));

    let error = NeighborSearch::within(1.0).connect(&positions).unwrap_err();
    assert_eq!(error, GraphError::TooManyNeighbors);
}

#[test]
fn a_cap_bounds_the_work_of_a_huge_radius() {
    let positions = Tensor::<2>::zeros([1, 3], &Device::flex());
    let lattice = Lattice::random(&mut StdRng::seed_from_u64(4), &[true; 3]);
    let search = NeighborSearch::within(1e9).with_cells([lattice.cell()]);
    let error = search.connect(&positions).unwrap_err();
    assert_eq!(error, GraphError::TooManyImages);
    let found = search.with_max_neighbors(6).connect(&positions).unwrap();
    assert_eq!(found.graph().num_edges(), 6);
}

#[test]
fn bad_input_is_named() {
    let device = Device::flex();
    let fails = |search: NeighborSearch, points: &[Vec<f64>], expected: &str| {
        let positions = upload(points, points[0].len(), &device);
        let message = search.connect(&positions).unwrap_err().to_string();
        assert!(message.contains(expected), "{message}");
    };
    let (nearest, pair) = (NeighborSearch::nearest(1), [vec![0.0], vec![1.0]]);
    for value in [f64::NAN, f64::INFINITY] {
        let points = [vec![0.0, 0.0], vec![0.0, value]];
        fails(nearest.clone(), &points, "node 1 has the coordinate");
    }
    for radius in [0.0, -1.0, f64::NAN, f64::INFINITY] {
        fails(NeighborSearch::within(radius), &pair, "the radius is");
    }
    let line = PeriodicCell::new(&[[1.0_f64]], &[true]).unwrap();
    let in_lines = |count: usize| nearest.clone().with_cells(vec![line.clone(); count]);
    fails(in_lines(0), &pair, "one cell per graph");
    fails(in_lines(2), &pair, "one cell per graph");
    fails(in_lines(1), &[vec![0.0, 0.0]], "one coordinate per dimension of the cells");
    fails(in_lines(1), &[vec![1e20]], "node 0 is too far outside");
    let endless = in_lines(1).with_max_neighbors(usize::MAX);
    fails(endless, &pair, "finds more than");

    let positions = upload(&pair, 1, &device);
    let error = nearest.connect_batch(&positions, &edgeless(&[3], &device));
    assert!(matches!(error, Err(GraphError::Shape { .. })));
    let nodes = Nodes::Bipartite { sources: 2, targets: 2 };
    let bipartite = Graph::complete(nodes, false, &device).unwrap();
    let error = nearest.connect_batch(&positions, &bipartite);
    assert!(matches!(error, Err(GraphError::Unsupported { .. })));
}

#[test]
fn only_the_vectors_that_repeat_must_be_independent() {
    for second in [[0.0, 0.0], [2.0, 4.0], [f64::NAN, 1.0]] {
        let vectors = [[1.0, 2.0], second];
        let error = PeriodicCell::new(&vectors, &[true, true]).unwrap_err();
        assert_eq!(error, GraphError::SingularCell { axis: 1 });
        assert!(PeriodicCell::new(&vectors, &[true, false]).is_ok());
    }
    assert!(PeriodicCell::new(&[[1.0_f64, 0.0]], &[true]).is_err());
    assert!(PeriodicCell::new(&[[1.0_f64]], &[true, true]).is_err());
}

#[test]
#[should_panic(expected = "distances: `positions` has shape [2, 3], expected [2, 2]")]
fn positions_of_another_width_are_refused() {
    let device = Device::flex();
    let found = NeighborSearch::nearest(1).connect(&Tensor::zeros([2, 2], &device));
    _ = found.unwrap().distances(Tensor::zeros([2, 3], &device));
}

/// Across the boundary, node 1 lies at (-3, 4) from node 0.
#[test]
fn vectors_and_distances_have_gradients() {
    for device in &devices() {
        let cell = PeriodicCell::new(&[[10.0_f64, 0.0], [0.0, 0.0]], &[true, false]).unwrap();
        let leaf = || Tensor::<2>::from_floats([[1., 0.], [8., 4.]], device).require_grad();
        let search = NeighborSearch::within(6.0).with_cells([cell]);
        let found = search.connect(&leaf()).unwrap();
        assert_eq!(edges_of(&found), [(1, 0, vec![-1, 0]), (0, 1, vec![1, 0])]);

        let positions = leaf();
        let vectors = found.vectors(positions.clone());
        assert_close(vectors.clone(), &[-3., 4., 3., -4.]);
        let cotangent = Tensor::from_floats([[1., 2.], [4., 8.]], device);
        let grads = ops::backward_from(vectors, cotangent);
        assert_close(positions.grad(&grads).unwrap(), &[3., 6., -3., -6.]);

        let positions = leaf();
        let distances = found.distances(positions.clone());
        assert_close(distances.clone(), &[5., 5.]);
        let grads = ops::backward_from(distances, Tensor::from_floats([1., 2.], device));
        assert_close(positions.grad(&grads).unwrap(), &[1.8, -2.4, -1.8, 2.4]);
    }
}

#[test]
fn a_length_of_zero_has_a_gradient_of_zero() {
    for device in &devices() {
        let positions = upload(&[vec![1.0], vec![1.0], vec![3.0]], 1, device).require_grad();
        let search = NeighborSearch::nearest(2).with_self_loops(true);
        let distances = search.connect(&positions).unwrap().distances(positions.clone());
        assert_close(distances.clone(), &[0., 0., 0., 0., 0., 2.]);
        let grads = distances.sum().backward();
        assert_close(positions.grad(&grads).unwrap(), &[-1., 0., 1.]);
    }
}

#[test]
fn no_edges_and_no_nodes_are_fine() {
    for device in &devices() {
        for search in [NeighborSearch::within(0.5), NeighborSearch::nearest(0)] {
            let positions = upload(&[vec![0.0], vec![1.0]], 1, device).require_grad();
            let found = search.connect(&positions).unwrap();
            assert_eq!(found.shifts().dims(), [0, 1]);
            let distances = found.distances(positions.clone());
            assert_eq!(distances.dims(), [0]);
            let grads = ops::backward_from(distances, Tensor::empty([0], device));
            assert_close(positions.grad(&grads).unwrap(), &[0., 0.]);
        }
        let nothing = upload(&[], 3, device);
        let found = NeighborSearch::nearest(3).connect(&nothing).unwrap();
        assert_eq!(found.vectors(nothing).dims(), [0, 3]);
    }
}

#[test]
fn random_walks_agree_with_plain_loops_and_ignore_the_batch() {
    const NODES: usize = 150;
    const STEPS: usize = 7;
    let edges = tangle(NODES, NODES, 500);
    let mut degrees = [0.0_f64; NODES];
    for &(source, _) in &edges {
        degrees[source] += 1.0;
    }
    let mut expected = Vec::new();
    for start in 0..NODES {
        let mut mass: Vec<f64> = (0..NODES).map(|node| f64::from(node == start)).collect();
        for _ in 0..STEPS {
            let mut next = vec![0.0; NODES];
            for &(source, target) in &edges {
                next[target] += mass[source] / degrees[source];
            }
            expected.push(next[start]);
            mass = next;
        }
    }
    for device in &devices() {
        let graph = Graph::from_edges(NODES, edges.iter().copied(), device).unwrap();
        assert_close(graph.random_walk_encoding(STEPS), &expected);
        assert_eq!(graph.random_walk_encoding(0).dims(), [NODES, 0]);
        let batch = Graph::batch([&graph, &graph]).unwrap();
        let alone = values(graph.random_walk_encoding(STEPS));
        assert_eq!(values(batch.random_walk_encoding(STEPS)), alone.repeat(2));
    }
}

#[test]
fn a_search_between_two_sets_finds_coincident_points_and_periodic_images() {
    let device = Device::flex();
    let sources = Tensor::<2>::from_floats([[0.0], [0.4]], &device);
    let targets = Tensor::<2>::from_floats([[0.0], [0.875]], &device);
    let search = NeighborSearch::within(0.25).with_cells([PeriodicCell::new(&[[1.0]], &[true]).unwrap()]);
    let found = search.connect_between(&sources, &targets).unwrap();
    assert!(found.graph().topology().edges().eq([(0, 0), (0, 1)]));
    assert_eq!(values(found.vectors_between(sources.clone(), targets.clone())), [0.0, 0.125]);
    assert!(search.with_self_loops(true).connect_between(&sources, &targets).is_err());
    assert!(
        NeighborSearch::nearest(1)
            .connect_between(&sources, &Tensor::zeros([2, 3], &device))
            .is_err()
    );
}

#[test]
fn farthest_points_are_distinct_and_start_where_the_seed_says() {
    use burn_gnn::spatial::FarthestPoints;

    let coincident = Tensor::<2>::zeros([100, 2], &Device::flex());
    let picked = |sampling: FarthestPoints| sampling.sample(&coincident).unwrap().as_slice().to_vec();
    assert_eq!(picked(FarthestPoints::ratio(0.07)), [0, 1, 2, 3, 4, 5, 6]);
    assert_eq!(picked(FarthestPoints::count(200)).len(), 100);
    let starts = |seeds: std::ops::Range<u64>| {
        Vec::from_iter(seeds.map(|seed| picked(FarthestPoints::count(1).with_random_start(seed))))
    };
    assert!(starts(0..4) == starts(0..4) && starts(0..4) != starts(4..8));
}
