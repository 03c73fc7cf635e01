//! The recurrent cells, and what the tests of layers with many parameters share.

use burn::{
    module::{ModuleMapper, Param},
    prelude::*,
};
use burn_gnn::prelude::*;
use burn_gnn_check::{
    reference::{self, Matrix, Number, Reduction},
    strategies::{GraphCase, square_graphs},
};
use proptest::prelude::*;

use super::{
    formulas::{ends, times},
    harness::{Target, Trial, for_all, for_one, graph_of, properties, shaped},
    layers::parameter,
    operations::{activate, positive_weights},
};

properties!(gconv_gru, dcrnn, tgcn, no_steps);

/// The module with its parameters taken from one column, in the order of its fields.
pub fn filled<M: Module>(module: M, column: &Tensor<2>) -> M {
    struct Fill<'a>(&'a Tensor<2>, usize);
    impl ModuleMapper for Fill<'_> {
        fn map_float<const D: usize>(&mut self, param: Param<Tensor<D>>) -> Param<Tensor<D>> {
            let (shape, start) = (param.lazy_shape(), self.1);
            self.1 += shape.num_elements();
            let index = Index::new(self.0.dims()[0], start..self.1, &self.0.device()).unwrap();
            parameter(shaped(ops::gather(self.0.clone(), &index), shape.dims::<D>()))
        }
    }
    module.map(&mut Fill(column, 0))
}

/// The same column, for a formula.
pub struct Parameters<'a>(&'a [Number]);

impl<'a> Parameters<'a> {
    pub fn new(column: &'a Matrix) -> Self {
        Self(column.values())
    }

    fn matrix(&mut self, dims: [usize; 2]) -> Matrix {
        let (taken, rest) = self.0.split_at(dims[0] * dims[1]);
        self.0 = rest;
        Matrix::new(dims, taken.to_vec())
    }

    pub fn linear(&mut self, dims: [usize; 2], bias: bool) -> Affine {
        Affine { weight: self.matrix(dims), bias: bias.then(|| self.matrix([1, dims[1]])) }
    }
}

pub struct Affine {
    weight: Matrix,
    bias: Option<Matrix>,
}

impl Affine {
    pub fn apply(&self, x: &Matrix) -> Matrix {
        self.bias.iter().fold(x.matmul(&self.weight), |y, bias| y.plus(bias))
    }
}

/// The columns of all the parts.
pub fn beside(parts: &[Matrix]) -> Matrix {
    let places: Vec<_> = parts
        .iter()
        .flat_map(|part| (0..part.dims()[1]).map(move |column| (part, column)))
        .collect();
    Matrix::from_fn([parts[0].dims()[0], places.len()], |row, at| {
        let (part, column) = places[at];
        part[(row, column)]
    })
}

/// Without hubs, whose sums would saturate the activations that follow them.
pub fn few_edges(cases: impl Strategy<Value = GraphCase>) -> impl Strategy<Value = GraphCase> {
    cases.prop_map(|mut case| {
        case.edges.truncate(48);
        case
    })
}

/// A run of these layers is many operations, so only some cases try the subsets of tracked inputs.
pub fn compare<const N: usize, const D: usize>(
    trial: &Trial,
    is_thorough: bool,
    inputs: [Matrix<f64>; N],
    actual: impl Fn(&[Tensor<2>]) -> Tensor<D>,
    formula: impl FnOnce(&[Matrix]) -> Matrix,
) {
    if is_thorough {
        trial.check(inputs, |v| actual(&v), formula);
    } else {
        trial.check_one_draw(inputs, |v| actual(&v), |_, v| formula(v));
    }
}

#[derive(Debug)]
struct Case {
    graph: GraphCase,
    d_input: usize,
    d_hidden: usize,
    time: usize,
    bias: bool,
    has_state_and_weights: bool,
    is_thorough: bool,
}

fn cases() -> impl Strategy<Value = Case> {
    let flags = (any::<bool>(), any::<bool>(), prop::bool::weighted(0.08));
    (few_edges(square_graphs()), prop::array::uniform3(1..4usize), flags).prop_map(
        |(graph, [d_input, d_hidden, time], (bias, has_state_and_weights, is_thorough))| Case {
            graph,
            d_input,
            d_hidden,
            time,
            bias,
            has_state_and_weights,
            is_thorough,
        },
    )
}

type Forward<M, const D: usize> = fn(&M, Tensor<D>, Edges, Option<Tensor<2>>) -> Tensor<D>;

impl Case {
    /// A sequence of one goes through `step`. `formula` gets the parameters, the weights, one step's
    /// input and the state.
    fn check<M: Module>(
        &self,
        trial: &Trial,
        cell: &M,
        step: Forward<M, 2>,
        sequence: Forward<M, 3>,
        weights: Matrix<f64>,
        formula: impl Fn(Parameters, &Matrix, &Matrix, &Matrix) -> Matrix,
    ) {
        let (nodes, edges) = (self.graph.sources, self.graph.edges.len());
        let (d_input, d_hidden, time) = (self.d_input, self.d_hidden, self.time);
        let graph = graph_of(&self.graph, &trial.device);
        let actual = |v: &[Tensor<2>]| {
            let (cell, x, state) = (filled(cell.clone(), &v[0]), v[1].clone(), v.get(2).cloned());
            let edges = v.get(3).map_or_else(|| Edges::from(&graph), |w| graph.weighted(w.clone()));
            match time {
                1 => shaped(step(&cell, x, edges, state), [nodes, 1, d_hidden]),
                _ => sequence(&cell, shaped(x, [nodes, time, d_input]), edges, state),
            }
        };
        let expected = |v: &[Matrix]| {
            let given = |position: usize, dims, otherwise: f64| {
                let constant = || Matrix::from_fn(dims, |_, _| Number::from(otherwise));
                v.get(position).cloned().unwrap_or_else(constant)
            };
            let (mut states, weights) = (vec![given(2, [nodes, d_hidden], 0.0)], given(3, [edges, 1], 1.0));
            for now in 0..time {
                let x = Matrix::from_fn([nodes, d_input], |node, column| v[1][(node, now * d_input + column)]);
                states.push(formula(Parameters::new(&v[0]), &weights, &x, &states[now]));
            }
            beside(&states[1..])
        };
        let parameters = trial.smooth([cell.num_params(), 1]).map(|value| value / 8.0);
        let [x, state] = [time * d_input, d_hidden].map(|width| trial.smooth([nodes, width]));
        match self.has_state_and_weights {
            true => compare(trial, self.is_thorough, [parameters, x, state, weights], actual, expected),
            false => compare(trial, self.is_thorough, [parameters, x], actual, expected),
        }
    }

    /// A GRU whose two linear maps read `spread` of the input beside the state.
    fn gru(&self, mut parameters: Parameters, x: &Matrix, h: &Matrix, spread: impl Fn(Matrix) -> Matrix) -> Matrix {
        let mut map = |h: Matrix, width, activation| {
            let z = spread(beside(&[x.clone(), h]));
            activate(&parameters.linear([z.dims()[1], width], self.bias).apply(&z), activation)
        };
        let gates = map(h.clone(), 2 * self.d_hidden, Activation::Sigmoid);
        let reset = Matrix::from_fn(h.dims(), |node, k| gates[(node, k)] * h[(node, k)]);
        let candidate = map(reset, self.d_hidden, Activation::Tanh);
        Matrix::from_fn(h.dims(), |node, k| {
            let update = gates[(node, self.d_hidden + k)];
            update * h[(node, k)] + (-update + 1.0) * candidate[(node, k)]
        })
    }
}

/// One over the sum of the weights at each node, or zero.
fn inverse_degrees(weights: &Matrix, ends: &[usize], nodes: usize) -> Matrix {
    reference::scatter(weights, ends, nodes, Reduction::Sum).map(|degree| match degree.value() {
        0.0 => Number::from(0.0),
        _ => Number::from(1.0) / degree,
    })
}

fn gconv_gru(target: Target) {
    for_all(target, (cases(), 2..4usize, any::<bool>()), |trial, (case, terms, is_symmetric)| {
        let laplacian = if is_symmetric { Laplacian::Symmetric } else { Laplacian::RandomWalk };
        let cell = GConvGruConfig::new(case.d_input, case.d_hidden, terms)
            .with_laplacian(laplacian)
            .with_bias(case.bias)
            .init(&trial.device);
        let (nodes, edges) = (case.graph.sources, &case.graph.edges);
        let (sources, targets) = ends(edges);
        let kept: Vec<usize> = (0..edges.len()).filter(|&edge| sources[edge] != targets[edge]).collect();
        let edges: Vec<_> = kept.iter().map(|&edge| edges[edge]).collect();
        case.check(
            trial,
            &cell,
            GConvGru::forward,
            GConvGru::forward_sequence,
            positive_weights(trial, &case.graph),
            |parameters, weights, x, h| {
                // With a largest eigenvalue of 2, the scaled Laplacian is minus the normalised adjacency.
                let weights = reference::gather(weights, &kept);
                let inverse = inverse_degrees(&weights, &ends(&edges).0, nodes);
                let entries = Matrix::from_fn(weights.dims(), |edge, _| {
                    let (from, to) = (inverse[(edges[edge].0, 0)], inverse[(edges[edge].1, 0)]);
                    let factor = match (is_symmetric, to.value() > 0.0) {
                        (false, _) => from,
                        (true, true) => (from * to).sqrt(),
                        (true, false) => Number::from(0.0),
                    };
                    -weights[(edge, 0)] * factor
                });
                let hop = |z: &Matrix| reference::aggregate(z, &edges, Some(&entries), nodes, Reduction::Sum);
                case.gru(parameters, x, h, |z| {
                    let mut all = vec![z.clone(), hop(&z)];
                    for k in 2..terms {
                        all.push(hop(&all[k - 1]).map(|z| z * 2.0).plus(&all[k - 2].map(|z| -z)));
                    }
                    beside(&all)
                })
            },
        );
    });
}

fn dcrnn(target: Target) {
    for_all(target, (cases(), 1..3usize), |trial, (case, hops)| {
        let cell = DcrnnConfig::new(case.d_input, case.d_hidden)
            .with_hops(hops)
            .with_bias(case.bias)
            .init(&trial.device);
        let (nodes, along) = (case.graph.sources, &case.graph.edges);
        let against: Vec<_> = along.iter().map(|&(source, target)| (target, source)).collect();
        // Some nodes have edges and yet a degree of zero.
        let drawn = positive_weights(trial, &case.graph);
        let weights = Matrix::from_fn(drawn.dims(), |edge, _| if edge % 4 == 1 { 0.0 } else { drawn[(edge, 0)] });
        case.check(trial, &cell, Dcrnn::forward, Dcrnn::forward_sequence, weights, |parameters, weights, x, h| {
            case.gru(parameters, x, h, |z| {
                let mut all = vec![z.clone()];
                for edges in [&against, along] {
                    let (inverse, mut z) = (inverse_degrees(weights, &ends(edges).1, nodes), z.clone());
                    for _ in 0..hops {
                        let sums = reference::aggregate(&z, edges, Some(weights), nodes, Reduction::Sum);
                        z = times(&sums, &inverse);
                        all.push(z.clone());
                    }
                }
                beside(&all)
            })
        });
    });
}

fn tgcn(target: Target) {
    for_all(target, cases(), |trial, case| {
        let cell = TgcnConfig::new(case.d_input, case.d_hidden).with_bias(case.bias).init(&trial.device);
        case.check(
            trial,
            &cell,
            Tgcn::forward,
            Tgcn::forward_sequence,
            positive_weights(trial, &case.graph),
            |mut parameters, weights, x, h| {
                let mut x = x.clone();
                for activation in [Activation::Relu, Activation::Sigmoid] {
                    let weight = parameters.matrix([x.dims()[1], case.d_hidden]);
                    let sums = reference::aggregate_normalized(&x, &case.graph.edges, Some(weights), Some(1.0));
                    x = activate(&sums.matmul(&weight), activation);
                }
                case.gru(parameters, &x, h, |z| z)
            },
        );
    });
}

fn no_steps(target: Target) {
    for_one(target, |trial| {
        let graph = Graph::from_edges(3, [(0, 1), (1, 2)], &trial.device).unwrap();
        let cell = DcrnnConfig::new(2, 4).init(&trial.device);
        let x = Tensor::empty([3, 0, 2], &trial.device);
        assert_eq!(cell.forward_sequence(x, &graph, None).dims(), [3, 0, 4]);
    });
}
