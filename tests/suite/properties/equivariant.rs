//! `Egnn` against its formula, under rigid motions, and as a potential.

use burn::{prelude::*, tensor::DType};
use burn_gnn::prelude::*;
use burn_gnn_check::{
    reference::{self, Matrix, Number, Reduction},
    strategies::{block_graphs, square_graphs},
};
use burn_gnn_tests::{Layout, matrix_of, tangle, tensor_of};
use proptest::{option, prelude::*};

use super::{
    formulas::{ends, times},
    harness::{Target, Trial, for_all, for_one, graph_of, properties},
    operations::first_rows,
    recurrent::{Parameters, beside, compare, few_edges, filled},
};

properties!(egnn, equivariance, forces);

fn silu(x: &Matrix) -> Matrix {
    x.map(|x| x / ((-x).exp() + 1.0))
}

/// The inputs are the parameters, x and the positions, and then perhaps the edges' weights, offsets
/// and features.
fn formula(config: &EgnnConfig, edges: &[(usize, usize)], rows: usize, v: &[Matrix]) -> [Matrix; 2] {
    let (x, positions, (sources, targets)) = (&v[1], &v[2], ends(edges));
    let (d_input, d_hidden) = (config.d_input, config.d_hidden.unwrap_or(config.d_output));
    let mut parameters = Parameters::new(&v[0]);
    let mut network = |d_input, d_output, bias| {
        let first = parameters.linear([d_input, d_hidden], true);
        let second = parameters.linear([d_hidden, d_output], bias);
        move |x: &Matrix| second.apply(&silu(&first.apply(x)))
    };
    let of_messages = network(2 * d_input + 1 + config.d_edge.unwrap_or(0), d_hidden, true);
    let of_moves = config.update_positions.then(|| network(d_hidden, 1, false));
    let of_nodes = network(d_input + d_hidden, config.d_output, true);

    let dimensions = positions.dims()[1];
    let differences = Matrix::from_fn([edges.len(), dimensions], |edge, axis| {
        let offset = v.get(4).map_or(Number::from(0.0), |all| all[(edge, axis)]);
        positions[(targets[edge], axis)] - positions[(sources[edge], axis)] + offset
    });
    let squares = Matrix::from_fn([edges.len(), 1], |edge, _| {
        (0..dimensions)
            .map(|axis| differences[(edge, axis)] * differences[(edge, axis)])
            .sum::<Number>()
    });
    let mut parts = vec![reference::gather(x, &targets), reference::gather(x, &sources), squares.clone()];
    parts.extend(v.get(5).cloned());
    let messages = silu(&of_messages(&beside(&parts)));
    let incoming = |values: &Matrix, reduction| {
        let weighted = v.get(3).map_or_else(|| values.clone(), |w| times(values, w));
        reference::scatter(&weighted, &targets, rows, reduction)
    };

    let own = first_rows(x, rows);
    let y = of_nodes(&beside(&[own.clone(), incoming(&messages, Reduction::Sum)]));
    let mut moved = first_rows(positions, rows);
    if let Some(of_moves) = of_moves {
        let scales = squares.map(|square| match (config.normalize, square.value() > 0.0) {
            (false, _) => Number::from(1.0),
            (true, false) => Number::from(0.0),
            (true, true) => Number::from(1.0) / square.sqrt(),
        });
        let moves = times(&times(&differences, &scales), &of_moves(&messages));
        moved = moved.plus(&incoming(&moves, Reduction::Mean));
    }
    [if config.residual { y.plus(&own) } else { y }, moved]
}

fn egnn(target: Target) {
    let cases = (
        few_edges(prop_oneof![square_graphs(), block_graphs()]),
        [1..4usize, 1..5, 1..5],
        // The width of the edge features, which come with weights and offsets.
        option::of(1..3usize),
        prop::array::uniform4(any::<bool>()),
        prop::bool::weighted(0.1),
    );
    for_all(target, cases, |trial, (case, widths, d_edge, flags, is_thorough)| {
        let [d_input, d_hidden, dimensions] = widths;
        let [reads_positions, moves, normalize, residual] = flags;
        let config = EgnnConfig::new(d_input, if residual { d_input } else { 2 })
            .with_d_hidden(Some(d_hidden))
            .with_d_edge(d_edge)
            .with_update_positions(reads_positions || moves)
            // On a line a direction's gradient is zero, as a difference of terms of any size.
            .with_normalize(normalize && dimensions > 1)
            .with_residual(residual);
        let (graph, output) = (graph_of(&case, &trial.device), usize::from(reads_positions));
        let actual = |v: &[Tensor<2>]| {
            let layer = filled(config.init(&trial.device), &v[0]);
            let (x, positions) = (v[1].clone(), v[2].clone());
            let (y, moved) = match v {
                [_, _, _, weights, offsets, features] => {
                    let edges = graph.weighted(weights.clone()).with_features(features.clone());
                    layer.forward_with_offsets(x, positions, edges, offsets.clone())
                }
                _ => layer.forward(x, positions, &graph),
            };
            if reads_positions { moved } else { y }
        };
        let expected = |v: &[Matrix]| formula(&config, &case.edges, case.targets, v)[output].clone();

        let parameters = draw(trial, &config);
        // Coarse positions coincide.
        let [x, positions] =
            [d_input, dimensions].map(|width| trial.random([case.sources, width]).map(|value| value / 2.0));
        let Some(d_edge) = d_edge else {
            return compare(trial, is_thorough, [parameters, x, positions], actual, expected);
        };
        let [weights, offsets, features] =
            [1, dimensions, d_edge].map(|width| trial.random([case.edges.len(), width]).map(|value| value / 2.0));
        let inputs = [parameters, x, positions, weights, offsets, features];
        compare(trial, is_thorough, inputs, actual, expected);
    });
}

/// Parameters of one size throughout, so that the moves are not near zero as they start out.
fn draw(trial: &Trial, config: &EgnnConfig) -> Matrix<f64> {
    let count = config.init(&trial.device).num_params();
    trial.smooth([count, 1]).map(|value| value / 4.0)
}

const NODES: usize = 6;

/// One layer applied twice, on a graph with self-loops and duplicates.
struct Model {
    config: EgnnConfig,
    edges: Vec<(usize, usize)>,
    parameters: Matrix<f64>,
    x: Matrix<f64>,
}

impl Model {
    fn new(trial: &Trial, config: EgnnConfig) -> Self {
        Self {
            edges: [tangle(NODES, NODES, 14), vec![(2, 2), (5, 4), (5, 4)]].concat(),
            parameters: draw(trial, &config),
            x: trial.smooth([NODES, config.d_input]),
            config,
        }
    }

    fn forward(&self, positions: Tensor<2>, offsets: &Matrix<f64>) -> (Tensor<2>, Tensor<2>) {
        let device = positions.device().without_autodiff();
        let [parameters, x, offsets] = [&self.parameters, &self.x, offsets].map(|matrix| upload(matrix, &device));
        let graph = Graph::from_edges(NODES, self.edges.iter().copied(), &device).unwrap();
        let layer = filled(self.config.init(&device), &parameters).valid();
        let (x, positions) = layer.forward(x, positions, &graph);
        layer.forward_with_offsets(x, positions, &graph, offsets)
    }
}

/// In f64 on the CPU, and in f32 on a GPU.
fn upload(matrix: &Matrix<f64>, device: &Device) -> Tensor<2> {
    let dtype = if *device == Device::flex() { DType::F64 } else { DType::F32 };
    tensor_of(matrix, Layout::Contiguous, device, dtype)
}

#[track_caller]
fn assert_near(actual: &[f64], expected: &[f64], tolerance: f64) {
    let scale = expected.iter().fold(1.0, |scale, value| value.abs().max(scale));
    let agrees = |(a, e): (&f64, &f64)| (a - e).abs() <= tolerance * scale;
    assert!(actual.len() == expected.len() && actual.iter().zip(expected).all(agrees), "{actual:?}, not {expected:?}");
}

/// The rows reflected in the plane normal to each row of `mirrors`, in turn.
fn reflected(points: &Matrix<f64>, mirrors: &Matrix<f64>) -> Matrix<f64> {
    let [count, dimensions] = mirrors.dims();
    (0..count).fold(points.clone(), |points, mirror| {
        let along = |of: &Matrix<f64>, row: usize| {
            (0..dimensions).map(|axis| of[(row, axis)] * mirrors[(mirror, axis)]).sum::<f64>()
        };
        Matrix::from_fn(points.dims(), |row, axis| {
            let share = along(&points, row) / along(mirrors, mirror);
            points[(row, axis)] - 2.0 * share * mirrors[(mirror, axis)]
        })
    })
}

fn equivariance(target: Target) {
    let tolerance = if target.is_gpu { 2e-4 } else { 1e-10 };
    for_one(target, |trial| {
        for (dimensions, moves, normalize) in [(2, true, true), (3, true, false), (3, false, false), (4, true, true)] {
            let config = EgnnConfig::new(3, 3).with_update_positions(moves).with_normalize(normalize);
            let model = Model::new(trial, config);
            let run = |positions: &Matrix<f64>, offsets: &Matrix<f64>| {
                let (y, moved) = model.forward(upload(positions, &trial.device), offsets);
                (matrix_of(y), matrix_of(moved))
            };
            let [positions, offsets] =
                [NODES, model.edges.len()].map(|rows| trial.smooth([rows, dimensions]).map(|value| value / 2.0));
            let (y, moved) = run(&positions, &offsets);
            let distances = moved.values().iter().zip(positions.values());
            assert_eq!(distances.map(|(a, b)| (a - b).abs()).sum::<f64>() > 1e-3, moves);

            // An even number of mirrors makes a rotation, and an odd number a reflection.
            for count in [dimensions, dimensions + 1] {
                let [mirrors, shift] = [count, 1].map(|rows| trial.smooth([rows, dimensions]));
                let carried = |points: &Matrix<f64>| {
                    let turned = reflected(points, &mirrors);
                    Matrix::from_fn(points.dims(), |row, axis| turned[(row, axis)] + shift[(0, axis)])
                };
                let after = run(&carried(&positions), &reflected(&offsets, &mirrors));
                assert_near(after.0.values(), y.values(), tolerance);
                assert_near(after.1.values(), carried(&moved).values(), tolerance);
            }
        }
    });
}

/// The model is in evaluation mode, so the positions are all that is tracked.
fn forces(target: Target) {
    const STEP: f64 = 1e-5;
    let tolerance = if target.is_gpu { 2e-4 } else { 1e-6 };
    for_one(target, |trial| {
        let model = Model::new(trial, EgnnConfig::new(3, 3).with_normalize(true));
        let [positions, offsets] =
            [NODES, model.edges.len()].map(|rows| trial.smooth([rows, 3]).map(|value| value / 2.0));
        let leaf = upload(&positions, &trial.device).autodiff().require_grad();
        let grads = model.forward(leaf.clone(), &offsets).0.sum().backward();
        let forces = matrix_of(-leaf.grad(&grads).unwrap());
        assert!(forces.values().iter().any(|force| force.abs() > 1e-4));

        let energy = |at: (usize, usize), by: f64| {
            let nudged = Matrix::from_fn([NODES, 3], |node, axis| {
                positions[(node, axis)] + if (node, axis) == at { by } else { 0.0 }
            });
            let (y, _) = model.forward(upload(&nudged, &Device::flex()), &offsets);
            matrix_of(y).values().iter().sum::<f64>()
        };
        let numeric = Matrix::from_fn([NODES, 3], |node, axis| {
            (energy((node, axis), -STEP) - energy((node, axis), STEP)) / (2.0 * STEP)
        });
        assert_near(forces.values(), numeric.values(), tolerance);
        let totals = [0, 1, 2].map(|axis| (0..NODES).map(|node| forces[(node, axis)]).sum::<f64>());
        assert_near(&totals, &[0.0; 3], tolerance);
    });
}
