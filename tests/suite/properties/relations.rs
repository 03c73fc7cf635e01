//! Products by segment, and the relational layers.

use burn::prelude::*;
use burn_gnn::prelude::*;
use burn_gnn_check::{
    reference::{self, Matrix, Number, Reduction},
    strategies::{GraphCase, bipartite_graphs, graphs},
};
use proptest::{collection::vec, prelude::*, sample::select};

use super::{
    formulas::{by_head, by_kind, ends, leaky_relu, on_grid, times},
    gates::large_graph,
    harness::{Target, Trial, for_all, for_few, for_one, graph_of, properties, shaped},
    layers::{linear_of, parameter},
};

properties!(
    segment_matmul,
    rgcn,
    featureless_rgcn,
    rgat,
    many_chunks_of_pairs,
    pairs_at_both_ends,
    hgt; in half: segment_matmul, rgcn);

fn segment_matmul(target: Target) {
    let ids = prop_oneof![3 => vec(0..5usize, 0..30), 1 => vec(prop_oneof![Just(3usize), 0..4usize], 900..1200)];
    let widths = prop::array::uniform2(select(vec![1, 3, 8, 17]));
    for_all(target, (ids, widths, any::<bool>()), |trial, (mut ids, [inputs, outputs], is_sorted)| {
        if is_sorted {
            ids.sort_unstable();
        }
        let index = Index::new(6, &ids, &trial.device).unwrap();
        trial.check(
            [[ids.len(), inputs], [6 * inputs, outputs]].map(|dims| trial.random(dims)),
            |[x, w]| ops::segment_matmul(x, shaped(w, [6, inputs, outputs]), &index),
            |v| by_kind(&v[0], &ids, outputs, |kind, row, column| v[1][(kind * inputs + row, column)]),
        );
    });
}

/// A graph with a relation for each edge. Of many relations, most are rare or empty.
#[derive(Debug, Clone)]
struct Typed {
    case: GraphCase,
    relations: usize,
    kinds: Vec<usize>,
    is_prepared: bool,
}

impl Typed {
    fn new(case: GraphCase, relations: usize, step: usize) -> Self {
        let kinds = (0..case.edges.len()).map(|edge| (edge * edge / step + 1) % relations).collect();
        Self { case, relations, kinds, is_prepared: step.is_multiple_of(2) }
    }

    fn edges(&self, device: &Device) -> Edges {
        let edges =
            graph_of(&self.case, device).with_relations(&Index::new(self.relations, &self.kinds, device).unwrap());
        if self.is_prepared {
            edges.prepare();
        }
        edges
    }

    /// The number of each edge's pair of a relation and a target.
    fn pairs(&self) -> Vec<usize> {
        self.case
            .edges
            .iter()
            .zip(&self.kinds)
            .map(|(&(_, target), kind)| target * self.relations + kind)
            .collect()
    }

    fn reduce(&self, messages: &Matrix, reduction: Reduction) -> Matrix {
        let groups = self.case.targets * self.relations;
        let targets: Vec<usize> = (0..groups).map(|group| group / self.relations).collect();
        reference::scatter(
            &reference::scatter(messages, &self.pairs(), groups, reduction),
            &targets,
            self.case.targets,
            Reduction::Sum,
        )
    }
}

fn typed() -> impl Strategy<Value = Typed> {
    (graphs(), select(vec![1, 3, 40]), 1..9usize).prop_map(|(case, relations, step)| Typed::new(case, relations, step))
}

fn reductions() -> impl Strategy<Value = (Reduce, Reduction)> {
    select(vec![(Reduce::Sum, Reduction::Sum), (Reduce::Mean, Reduction::Mean)])
}

/// The shapes of a decomposition's parameters, and the matrices that they stand for.
#[derive(Clone, Copy)]
struct Stored {
    decomposition: Decomposition,
    dims: [usize; 3],
}

impl Stored {
    fn stored(self) -> [usize; 3] {
        let [relations, inputs, outputs] = self.dims;
        match self.decomposition {
            Decomposition::Bases(bases) => [bases, inputs, outputs],
            Decomposition::Blocks(blocks) => [relations, inputs, outputs / blocks],
            _ => self.dims,
        }
    }

    /// The matrices, and then any coefficients, as one row.
    fn draw(self, trial: &Trial) -> Matrix<f64> {
        let coefficients = if let Decomposition::Bases(bases) = self.decomposition { self.dims[0] * bases } else { 0 };
        on_grid(trial.smooth([1, self.stored().iter().product::<usize>() + coefficients]), 2).map(|value| value / 2.0)
    }

    fn fill(self, weights: &mut RelationWeights, all: Tensor<2>) {
        let (size, len) = (self.stored().iter().product(), all.dims()[1]);
        weights.matrices = parameter(all.clone().narrow(1, 0, size).reshape(self.stored()));
        if let Some(mix) = &mut weights.coefficients {
            *mix = parameter(all.narrow(1, size, len - size).reshape(mix.dims()));
        }
    }

    fn entry(self, all: &Matrix, relation: usize, row: usize, column: usize) -> Number {
        let [count, inputs, width] = self.stored();
        let stored = |matrix: usize, column: usize| all[(0, (matrix * inputs + row) * width + column)];
        match self.decomposition {
            Decomposition::Bases(_) => (0..count)
                .map(|basis| stored(basis, column) * all[(0, count * (inputs * width + relation) + basis)])
                .sum(),
            Decomposition::Blocks(blocks) if row / (inputs / blocks) != column / width => 0.0.into(),
            _ => stored(relation, column % width),
        }
    }

    fn transform(self, all: &Matrix, x: &Matrix, nodes: &[usize], kinds: &[usize]) -> Matrix {
        by_kind(&reference::gather(x, nodes), kinds, self.dims[2], |kind, row, column| {
            self.entry(all, kind, row, column)
        })
    }
}

fn decompositions() -> impl Strategy<Value = Decomposition> {
    select(vec![Decomposition::Full, Decomposition::Bases(2), Decomposition::Blocks(2)])
}

fn check_rgcn(trial: &Trial, typed: &Typed, stored: Stored, (reduce, reduction): (Reduce, Reduction)) {
    let (edges, [_, inputs, outputs]) = (typed.edges(&trial.device), stored.dims);
    let config = RgcnConfig::new(inputs, outputs, typed.relations).with_decomposition(stored.decomposition);
    trial.check(
        [trial.random([typed.case.sources, inputs]), stored.draw(trial), trial.random([typed.kinds.len(), 1])],
        |[x, all, w]| {
            let mut layer = config
                .clone()
                .with_reduce(reduce)
                .with_root_weight(false)
                .with_bias(false)
                .init(&trial.device);
            stored.fill(&mut layer.weights, all);
            layer.forward(x, edges.clone().weighted(w))
        },
        |v| {
            typed.reduce(
                &times(&stored.transform(&v[1], &v[0], &ends(&typed.case.edges).0, &typed.kinds), &v[2]),
                reduction,
            )
        },
    );
}

fn rgcn(target: Target) {
    let cases = (typed(), decompositions(), prop::array::uniform2(select(vec![2, 6, 16])), reductions());
    for_all(target, cases, |trial, (typed, decomposition, [inputs, outputs], reductions)| {
        check_rgcn(trial, &typed, Stored { decomposition, dims: [typed.relations, inputs, outputs] }, reductions);
    });
}

/// Each relation has a node with many outgoing edges and one with many incoming edges, so it is divided between the
/// ends.
fn pairs_at_both_ends(target: Target) {
    for_few(target, 4, (decompositions(), reductions()), |trial, (decomposition, reductions)| {
        let mut case = large_graph(400, 300);
        case.edges.extend((0..400).flat_map(|leaf| [(0, leaf), (leaf, 1)]));
        let kinds = (0..case.edges.len()).map(|edge| edge / 2 % 2).collect();
        let typed = Typed { case, relations: 2, kinds, is_prepared: true };
        check_rgcn(trial, &typed, Stored { decomposition, dims: [2, 6, 4] }, reductions);
    });
}

fn featureless_rgcn(target: Target) {
    let decompositions = select(vec![Decomposition::Full, Decomposition::Bases(1), Decomposition::Bases(3)]);
    let cases = (
        typed().prop_filter("a table needs a row", |typed| typed.case.sources > 0),
        decompositions,
        1..6usize,
        reductions(),
    );
    for_all(target, cases, |trial, (typed, decomposition, width, (reduce, reduction))| {
        let (edges, nodes) = (typed.edges(&trial.device), typed.case.sources);
        let stored = Stored { decomposition, dims: [typed.relations, nodes, width] };
        let config = RgcnConfig::new(nodes, width, typed.relations)
            .with_decomposition(decomposition)
            .with_reduce(reduce);
        trial.check(
            [stored.draw(trial), trial.random([typed.kinds.len(), 1])],
            |[all, w]| {
                let mut layer = config.clone().with_root_weight(false).with_bias(false).init(&trial.device);
                stored.fill(&mut layer.weights, all);
                layer.forward_featureless(edges.clone().weighted(w))
            },
            |v| {
                let row =
                    |edge: usize, column| stored.entry(&v[0], typed.kinds[edge], typed.case.edges[edge].0, column);
                typed.reduce(&times(&Matrix::from_fn([typed.kinds.len(), width], row), &v[1]), reduction)
            },
        );
    });
}

fn check_rgat(
    trial: &Trial,
    typed: &Typed,
    decomposition: Decomposition,
    [heads, width]: [usize; 2],
    score: RgatScore,
    within: bool,
) {
    let (edges, (sources, targets), case) = (typed.edges(&trial.device), ends(&typed.case.edges), &typed.case);
    let stored = Stored { decomposition, dims: [typed.relations, 2, heads * width] };
    let per_head = if let RgatScore::Multiplicative(count) = score { count } else { 1 };
    let config = RgatConfig::new(2, width, typed.relations)
        .with_decomposition(decomposition)
        .with_heads(heads)
        .with_score(score);
    let draw = |dims| on_grid(trial.smooth(dims), 3).map(|value| value / 2.0);
    let maps = [heads * width, heads * per_head];
    trial.check(
        [
            draw([case.sources, 2]),
            draw([case.targets, 2]),
            stored.draw(trial),
            draw(maps),
            draw(maps),
            trial.random([sources.len(), 1]),
        ],
        |[x, own, all, query, key, w]| {
            let mut layer = config.clone().with_within_relation(within).with_bias(false).init(&trial.device);
            stored.fill(&mut layer.weights, all);
            (layer.query, layer.key) = (parameter(query), parameter(key));
            layer.forward((x, own), edges.clone().weighted(w))
        },
        |v| {
            let values = stored.transform(&v[2], &v[0], &sources, &typed.kinds);
            let (queries, keys) =
                (stored.transform(&v[2], &v[1], &targets, &typed.kinds).matmul(&v[3]), values.matmul(&v[4]));
            let scores = match score {
                RgatScore::Additive(slope) => queries.plus(&keys).map(|z| leaky_relu(z, slope)),
                _ => times(&queries, &keys),
            };
            let weights = reference::softmax(
                &scores,
                &if within { typed.pairs() } else { targets.clone() },
                case.targets * typed.relations,
            );
            let repeated = Matrix::from_fn([sources.len(), heads * per_head * width], |edge, column| {
                values[(edge, column / (per_head * width) * width + column % width)]
            });
            typed.reduce(&times(&times(&repeated, &weights), &v[5]), Reduction::Sum)
        },
    );
}

fn rgat(target: Target) {
    let scores = select(vec![RgatScore::Additive(0.25), RgatScore::Multiplicative(1), RgatScore::Multiplicative(2)]);
    let cases = (typed(), decompositions(), select(vec![[1, 2], [3, 2], [2, 5]]), scores, any::<bool>());
    for_all(target, cases, |trial, (typed, decomposition, heads, score, within)| {
        check_rgat(trial, &typed, decomposition, heads, score, within)
    });
}

fn many_chunks_of_pairs(target: Target) {
    for_one(target, |trial| {
        let edges = if target.is_gpu { 40_000 } else { 12_000 };
        let mut typed = Typed::new(large_graph(20_000, edges), 13, 3);
        check_rgat(trial, &typed, Decomposition::Full, [2, 1], RgatScore::Additive(0.25), false);
        // With fewer targets than sources, the pairs are those of the targets.
        typed.case.sources += 1;
        check_rgcn(
            trial,
            &typed,
            Stored { decomposition: Decomposition::Full, dims: [13, 2, 2] },
            (Reduce::Mean, Reduction::Mean),
        );
    });
}

/// Two relations from one type into another, which share the edges between them.
fn hgt(target: Target) {
    const NAMES: [(&str, &str, &str); 2] = [("a", "first", "b"), ("a", "second", "b")];
    for_all(
        target,
        (bipartite_graphs(), 1..3usize, select(vec![1, 3]), 0..4usize),
        |trial, (case, heads, width, thirds)| {
            let trial = &trial.single_on_gpu();
            let (inner, cut, (sources, targets)) = (heads * width, case.edges.len() * thirds / 3, ends(&case.edges));
            let mut graph = HeteroGraph::new([("a", case.sources), ("b", case.targets)], &trial.device).unwrap();
            for (name, edges) in NAMES.into_iter().zip([&case.edges[..cut], &case.edges[cut..]]) {
                graph = graph.with_edges(name, edges.iter().copied()).unwrap();
            }
            let kinds: Vec<usize> = (0..sources.len()).map(|edge| usize::from(edge >= cut)).collect();
            let small = |dims| trial.smooth(dims).map(|value| value / 4.0);
            trial.check(
                [
                    trial.smooth([case.sources, 5]),
                    trial.smooth([case.targets, 5]),
                    small([5, 3 * inner]),
                    small([4 * inner, width]),
                    small([2, heads]),
                    trial.random([cut, 1]),
                ],
                |[a, b, input, matrices, priors, w]| {
                    let mut layer = HgtConfig::for_graph(&graph, |_| 5, inner).with_heads(heads).init(&trial.device);
                    for (_, node_type) in layer.node_types.iter_mut() {
                        node_type.input = linear_of(input.clone(), None);
                        node_type.output = linear_of(Tensor::eye(inner, &trial.device), None);
                    }
                    for (number, (_, own)) in layer.relations.iter_mut().enumerate() {
                        [own.key, own.value] = [0, 2].map(|first| {
                            parameter(
                                matrices
                                    .clone()
                                    .narrow(0, (first + number) * inner, inner)
                                    .reshape([heads, width, width]),
                            )
                        });
                        own.prior = parameter(priors.clone().narrow(0, number, 1).reshape([heads]));
                    }
                    layer.forward([("a", a), ("b", b)], &graph.weighted(NAMES[0], shaped(w, [cut])))["b"].clone()
                },
                |v| {
                    let part = |x: &Matrix, nodes: &[usize], part: usize| {
                        let all = reference::gather(&x.matmul(&v[2]), nodes);
                        Matrix::from_fn([nodes.len(), inner], |row, column| all[(row, part * inner + column)])
                    };
                    let by_relation = |x: Matrix, first: usize| {
                        by_kind(&x, &kinds, inner, |kind, row, column| match row / width == column / width {
                            true => v[3][((first + kind) * inner + row, column % width)],
                            false => 0.0.into(),
                        })
                    };
                    let dots =
                        by_head(&times(&by_relation(part(&v[0], &sources, 0), 0), &part(&v[1], &targets, 1)), heads);
                    let scores =
                        times(&dots, &reference::gather(&v[4], &kinds)).map(|score| score / (width as f64).sqrt());
                    let mask = Matrix::from_fn(
                        [kinds.len(), 1],
                        |edge, _| {
                            if edge < cut { v[5][(edge, 0)] } else { 1.0.into() }
                        },
                    );
                    let messages = times(
                        &times(
                            &by_relation(part(&v[0], &sources, 2), 2),
                            &reference::softmax(&scores, &targets, case.targets),
                        ),
                        &mask,
                    );
                    reference::scatter(&messages, &targets, case.targets, Reduction::Sum).map(super::operations::gelu)
                },
            );
        },
    );
}
