//! Attention with each score, on both of its paths.

use burn::prelude::*;
use burn_gnn::{ops::Attention, prelude::*};
use burn_gnn_check::{
    reference::{self, Matrix, Number, Reduction},
    strategies::{GraphCase, graphs},
};
use proptest::{option, prelude::*, sample::select};

use super::{
    formulas::{by_head, ends, leaky_relu, on_grid, stacked, times},
    harness::{Target, Trial, for_all, graph_of, properties, shaped},
};

properties!(fused, masked, with_features, returned_weights, dropout; in half: fused, masked, with_features; with planes: dropout, fused_in_teams);

#[derive(Debug, Clone, Copy, PartialEq)]
enum Score {
    Additive,
    Gatv2,
    Dot,
}

#[derive(Debug, Clone)]
struct Setup {
    case: GraphCase,
    score: Score,
    heads: usize,
    width: usize,
    slope: f64,
    self_loops: bool,
    loop_feature: Option<f64>,
}

fn setups(widths: &[usize]) -> impl Strategy<Value = Setup> + use<> {
    let scores = select(vec![Score::Additive, Score::Gatv2, Score::Dot]);
    let settings = (select(vec![0.25, 0.25, 0.0]), any::<bool>(), option::of(Just(0.5)));
    (graphs(), scores, 1..4usize, select(widths.to_vec()), settings).prop_map(
        |(case, score, heads, width, (slope, self_loops, loop_feature))| Setup {
            case,
            score,
            heads,
            width,
            slope,
            self_loops,
            loop_feature,
        },
    )
}

const NARROW: &[usize] = &[1, 3, 8, 12];

/// The mask, and the features with their projection.
type PerEdge<'a> = (Option<&'a Matrix>, Option<[&'a Matrix; 2]>);

impl Setup {
    fn key_width(&self) -> usize {
        self.heads * if self.score == Score::Additive { 1 } else { self.width }
    }

    fn has_loops(&self) -> bool {
        self.self_loops && !self.case.is_bipartite
    }

    /// The values, the queries, and the keys or else GATv2's vector.
    fn inputs(&self, trial: &Trial) -> [Matrix<f64>; 3] {
        let (sources, width) = (self.case.sources, self.key_width());
        let third = if self.score == Score::Gatv2 { [1, width] } else { [sources, width] };
        let draw = |dims| on_grid(trial.smooth(dims), 10);
        // The offset keeps a mean of features from landing on the kink.
        let queries = draw([self.case.targets, width]).map(|value| value + 2f64.powi(-17));
        [draw([sources, self.heads * self.width]), queries, draw(third).map(|value| value / 2.0)]
    }

    fn arguments(&self, [values, queries, third]: [Tensor<2>; 3]) -> (Tensor<3>, Attention) {
        let split = |x: Tensor<2>| shaped(x.clone(), [x.dims()[0], self.heads, self.width]);
        let attention = match self.score {
            Score::Additive => Attention::additive(third, queries, self.slope),
            Score::Gatv2 => Attention::gatv2(split(queries), shaped(third, [self.heads, self.width]), self.slope),
            Score::Dot => Attention::dot(split(third), split(queries)),
        };
        let attention = self.loop_feature.into_iter().fold(attention, Attention::with_loop_feature);
        (split(values), attention.with_self_loops(self.self_loops))
    }

    /// The edges that count, each with its number unless it is an added loop.
    fn edges(&self) -> (Vec<(usize, usize)>, Vec<Option<usize>>) {
        let own = self.case.edges.iter().enumerate().map(|(number, &edge)| (edge, Some(number)));
        let added = (0..self.case.targets).filter(|_| self.has_loops()).map(|node| ((node, node), None));
        own.filter(|((source, target), _)| source != target || !self.has_loops())
            .chain(added)
            .unzip()
    }

    /// The attention weights and the messages of those edges.
    fn weights_and_messages(&self, v: &[Matrix], (mask, features): PerEdge) -> [Matrix; 2] {
        let (edges, numbers) = self.edges();
        let (sources, targets) = ends(&edges);
        let term = features.map(|[features, projection]| {
            let feature = |row: usize, column| match (numbers[row], self.loop_feature) {
                (Some(number), _) => features[(number, column)],
                (None, Some(value)) => value.into(),
                (None, None) => {
                    let incoming = (0..edges.len()).filter(|&other| targets[other] == targets[row]);
                    Reduction::Mean.apply(
                        &incoming.filter_map(|other| Some(features[(numbers[other]?, column)])).collect::<Vec<_>>(),
                    )
                }
            };
            Matrix::from_fn([edges.len(), features.dims()[1]], feature).matmul(projection)
        });
        let with_term = |x: Matrix| term.iter().fold(x, |x, term| x.plus(term));
        let keys = with_term(reference::gather(&v[if self.score == Score::Gatv2 { 0 } else { 2 }], &sources));
        let queries = reference::gather(&v[1], &targets);
        let activated = || keys.plus(&queries).map(|z| leaky_relu(z, self.slope));
        let scores = match self.score {
            Score::Additive => activated(),
            Score::Gatv2 => by_head(&times(&activated(), &reference::gather(&v[2], &vec![0; edges.len()])), self.heads),
            Score::Dot => by_head(&times(&keys, &queries), self.heads).map(|dot| dot / (self.width as f64).sqrt()),
        };
        let values = reference::gather(&v[0], &sources);
        let values = if self.score == Score::Dot { with_term(values) } else { values };
        let masks = Matrix::from_fn([edges.len(), mask.map_or(1, |mask| mask.dims()[1])], |row, column| {
            mask.zip(numbers[row]).map_or(Number::from(1.0), |(mask, number)| mask[(number, column)])
        });
        [reference::softmax(&scores, &targets, self.case.targets), times(&values, &masks)]
    }

    fn formula(&self, v: &[Matrix], per_edge: PerEdge) -> Matrix {
        let [weights, messages] = self.weights_and_messages(v, per_edge);
        reference::scatter(&times(&messages, &weights), &ends(&self.edges().0).1, self.case.targets, Reduction::Sum)
    }
}

fn fused(target: Target) {
    let widths = if target.is_gpu { &[1, 3, 8, 12, 32][..] } else { &[1, 3, 7, 8, 16, 17, 32, 40, 67] };
    check_fused(target, setups(widths));
}

/// Heads that several units share, on graphs with a hub.
#[cfg(feature = "gpu")]
fn fused_in_teams(target: Target) {
    let has_hub = |setup: &Setup| (520..800).contains(&setup.case.edges.len());
    check_fused(target, setups(&[8, 24, 32, 64]).prop_filter("no hub", has_hub));
}

/// The CPU takes heads four at a time, with loops of their own for heads of one, two and four registers.
#[test]
#[cfg_attr(feature = "gpu", ignore = "uses no GPU, so the CPU's run has it")]
fn more_heads_than_one_group() {
    let setups = |widths| (setups(widths), 4..10usize).prop_map(|(setup, heads)| Setup { heads, ..setup });
    for is_half in [false, true] {
        check_fused(Target { is_gpu: false, is_half }, setups(&[1, 3, 8, 13, 16, 29, 32, 50]));
    }
    check_dropout(Target { is_gpu: false, is_half: false }, setups(&[1]));
}

/// With AVX-512, the SpMM's widest tile has 256 features. Dot-product attention runs an SpMM in both passes.
#[test]
#[cfg_attr(feature = "gpu", ignore = "uses no GPU, so the CPU's run has it")]
fn heads_of_the_widest_tiles() {
    let setups = setups(&[241, 256, 300]).prop_map(|setup| Setup { score: Score::Dot, ..setup });
    check_fused(Target { is_gpu: false, is_half: false }, setups);
}

fn check_fused(target: Target, setups: impl Strategy<Value = Setup>) {
    for_all(target, setups, |trial, setup| {
        let graph = graph_of(&setup.case, &trial.device);
        let attend = |inputs| {
            let (values, attention) = setup.arguments(inputs);
            ops::attend(values, &graph, attention)
        };
        trial.check(setup.inputs(trial), attend, |v| setup.formula(v, (None, None)));
    });
}

fn masked(target: Target) {
    for_all(target, (setups(NARROW), any::<bool>()), |trial, (setup, is_per_head)| {
        let (graph, [a, b, c]) = (graph_of(&setup.case, &trial.device), setup.inputs(trial));
        let mask = trial.random([graph.num_edges(), if is_per_head { setup.heads } else { 1 }]);
        let attend = |[a, b, c, mask]: [Tensor<2>; 4]| {
            let (values, attention) = setup.arguments([a, b, c]);
            ops::attend(values, graph.weighted(mask), attention)
        };
        trial.check([a, b, c, mask], attend, |v| setup.formula(v, (Some(&v[3]), None)));
    });
}

fn with_features(target: Target) {
    for_all(target, (setups(NARROW), select(vec![1, 3, 9])), |trial, (setup, depth)| {
        let (graph, [a, b, c]) = (graph_of(&setup.case, &trial.device), setup.inputs(trial));
        let [features, projection] =
            [[graph.num_edges(), depth], [depth, setup.key_width()]].map(|dims| on_grid(trial.smooth(dims), 3));
        let attend = |[a, b, c, mask, features, projection]: [Tensor<2>; 6]| {
            let (values, attention) = setup.arguments([a, b, c]);
            ops::attend(
                values,
                graph.weighted(mask).with_features(features),
                attention.with_edge_projection(projection),
            )
        };
        let inputs = [a, b, c, trial.random([graph.num_edges(), 1]), features, projection.map(|value| value / 4.0)];
        trial.check(inputs, attend, |v| setup.formula(v, (Some(&v[3]), Some([&v[4], &v[5]]))));
    });
}

fn returned_weights(target: Target) {
    for_all(target, setups(NARROW), |trial, setup| {
        let (graph, [values, b, c]) = (graph_of(&setup.case, &trial.device), setup.inputs(trial));
        let (count, numbers) = (graph.num_edges(), setup.edges().1);
        let attend = |[b, c]: [Tensor<2>; 2]| {
            let constant =
                burn_gnn_tests::tensor_of(&values, burn_gnn_tests::Layout::Contiguous, &trial.device, b.dtype());
            let (values, attention) = setup.arguments([constant, b, c]);
            let weights = ops::attend_with_weights(values, &graph, attention).1;
            assert_eq!(weights.self_loops.is_some(), setup.has_loops());
            match weights.self_loops.filter(|loops| loops.dims()[0] > 0) {
                Some(loops) if count > 0 => Tensor::cat(vec![weights.edges, loops], 0),
                loops => loops.unwrap_or(weights.edges),
            }
        };
        trial.check([b, c], attend, |v| {
            let [weights, _] =
                setup.weights_and_messages(&[values.map(Number::from), v[0].clone(), v[1].clone()], (None, None));
            let (own, added): (Vec<usize>, Vec<usize>) = (0..numbers.len()).partition(|&row| numbers[row].is_some());
            let places: Vec<usize> = numbers.iter().flatten().copied().collect();
            stacked(
                &reference::scatter(&reference::gather(&weights, &own), &places, count, Reduction::Sum),
                &reference::gather(&weights, &added),
            )
        });
    });
}

/// One-hot values show which weights were dropped, and the gradients must follow the same mask.
fn dropout(target: Target) {
    check_dropout(target, setups(&[1]));
}

fn check_dropout(target: Target, setups: impl Strategy<Value = Setup>) {
    for_all(target, (setups, any::<bool>()), |trial, (mut setup, is_masked)| {
        let mut seen = std::collections::HashSet::new();
        setup.case.edges.retain(|&edge| seen.insert(edge));
        setup.width = setup.case.sources.max(1);
        let (graph, [_, b, c], width) = (graph_of(&setup.case, &trial.device), setup.inputs(trial), setup.width);
        let one_hot =
            Matrix::from_fn([setup.case.sources, setup.heads * width], |row, column| f64::from(column % width == row));
        let attend = |inputs: [Tensor<2>; 3]| {
            let ones = Tensor::<1>::from_data(
                TensorData::new(vec![1.0; graph.num_edges()], [graph.num_edges()]),
                &trial.device,
            );
            let (values, attention) = setup.arguments(inputs);
            ops::attend(
                values,
                if is_masked { graph.weighted(ones) } else { (&graph).into() },
                attention.with_dropout(0.25),
            )
        };
        trial.check_one_draw([one_hot, b, c], attend, |output, v| {
            let (edges, [weights, messages]) = (setup.edges().0, setup.weights_and_messages(v, (None, None)));
            let is_kept = |row: usize, head| output[(edges[row].1, head * width + edges[row].0)] != 0.0;
            let factors =
                Matrix::from_fn(weights.dims(), |row, head| Number::from(f64::from(is_kept(row, head)) / 0.75));
            let (all, kept) = (
                factors.values().len() as f64,
                factors.values().iter().filter(|factor| factor.value() > 0.0).count() as f64,
            );
            assert!((kept - 0.75 * all).abs() <= 3.0 * all.sqrt(), "{kept} of {all} were kept");
            reference::scatter(
                &times(&messages, &times(&weights, &factors)),
                &ends(&edges).1,
                setup.case.targets,
                Reduction::Sum,
            )
        });
    });
}
