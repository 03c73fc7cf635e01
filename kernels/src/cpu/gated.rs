//! Gated messages, computed in registers and never stored.

use std::ops::Range;

use burn_flex::FlexTensor;
use pulp::Simd;

use super::{
    factored_gates::{FactoredSum, Factors},
    gates::{sigmoid, softplus},
    runtime::{
        blocks::{BlockKernel, Blocks},
        lanes::Lanes,
        level::{FewLevels, staged},
        matrix::{Matrix, words},
        messages::Walk,
        real::Real,
        rows::{RowKernel, reduce_to},
        span::Span,
        stored::Stored,
        table::Table,
        tile::{Tile, for_tiles},
        unroll::each,
        weights::Weights,
    },
};
use crate::{
    spec::{Gate, Gated, GatedEdges, GatedSum},
    storage::Output,
};

pub(super) fn sum<T: Real, E: Stored<Real = T>>(
    mut kernel: GatedSum<FlexTensor, FlexTensor>,
    output: Output,
) -> FlexTensor {
    let order = kernel.gated.order.take();
    let walk = Walk::unweighted(&kernel.adjacency, order.as_ref());
    let (terms, by_source) = (Terms::<E>::of(&mut kernel.gated), kernel.by_source);
    let Some([sources, targets]) = terms.factors() else {
        return reduce_to::<E>(walk.csr, output, &Sum { terms, walk, by_source, factored: None });
    };
    let (at_rows, at_columns) = if by_source { (sources, targets) } else { (targets, sources) };
    let table = at_columns.of_all_nodes();
    let at_columns = Table::new(Matrix::packed(&table, [at_columns.terms.rows, at_columns.terms.width]));
    let factored = Some(FactoredSum { at_rows, at_columns, grad: terms.grad.map(Table::new), by_source });
    reduce_to::<E>(walk.csr, output, &Sum { terms, walk, by_source, factored })
}

pub(super) fn edges<T: Real, E: Stored<Real = T>>(
    mut kernel: GatedEdges<FlexTensor, FlexTensor>,
    output: Output,
) -> FlexTensor {
    let each = EachEdge {
        terms: Terms::<E>::of(&mut kernel.gated),
        ends: kernel.ends.each_ref().map(words),
        first: kernel.edges.start,
        for_weights: kernel.for_weights,
    };
    Blocks::even(output.shape[0], each.terms.sources.width).write::<E>(output, &each)
}

#[derive(Clone, Copy)]
struct Ends {
    source: usize,
    target: usize,
    edge: usize,
}

struct Terms<'a, E: Stored> {
    gate: Gate,
    heads: usize,
    /// The features of a message, and of one head of it.
    width: usize,
    channels: usize,
    sources: Matrix<'a, E>,
    targets: Option<Matrix<'a, E>>,
    features: Option<Matrix<'a, E>>,
    projection: Option<Matrix<'a, E>>,
    weights: Option<Weights<'a, E>>,
    grad: Option<Matrix<'a, E>>,
}

impl<'a, T: Real, E: Stored<Real = T>> Terms<'a, E> {
    fn of(gated: &'a mut Gated<FlexTensor, FlexTensor>) -> Self {
        let sources = Matrix::of(&mut gated.sources);
        let width = sources.width / gated.gate.parts();
        Self {
            gate: gated.gate,
            heads: gated.heads,
            width,
            channels: width / gated.heads,
            sources,
            targets: gated.targets.as_mut().map(Matrix::of),
            features: gated.features.as_mut().map(Matrix::of),
            projection: gated.projection.as_mut().map(Matrix::of),
            weights: gated.weights.as_mut().map(Weights::of),
            grad: gated.grad.as_mut().map(Matrix::of),
        }
    }

    /// The factors of the sources and of the targets, if the messages are sigmoid gates of those two terms alone.
    fn factors(&self) -> Option<[Factors<'a, E>; 2]> {
        let has_edge_values = self.features.is_some() || self.weights.is_some();
        let targets = self.targets.filter(|_| !has_edge_values && !matches!(self.gate, Gate::LeakyRelu(_)))?;
        Some([self.sources, targets].map(|terms| Factors { terms, has_softplus: self.gate == Gate::SigmoidSoftplus }))
    }

    #[inline(always)]
    fn weight<S: Simd>(&self, simd: S, edge: usize, head: usize) -> Lanes<S, T> {
        Lanes::splat(simd, self.weights.map_or(T::one(), |weights| weights.at(edge, head)))
    }

    /// A tile of `z`, counted from column `first`.
    #[inline(always)]
    fn sum<S: Simd, const K: usize>(&self, tile: Tile<S, K>, first: usize, ends: Ends) -> [Lanes<S, T>; K] {
        let mut z = tile.load(self.sources.onwards(ends.source), first);
        if let Some(targets) = self.targets {
            add_scaled(tile, &mut z, &targets.onwards(ends.target)[first..], T::one());
        }
        match (self.features, self.projection) {
            (Some(features), Some(projection)) => {
                for (row, &feature) in features.row(ends.edge).iter().enumerate() {
                    add_scaled(tile, &mut z, &projection.onwards(row)[first..], feature.widen());
                }
            }
            (Some(features), None) => add_scaled(tile, &mut z, &features.onwards(ends.edge)[first..], T::one()),
            (None, _) => {}
        }
        z
    }

    /// A tile of the message or, with `slopes`, of its derivatives in the two halves of `z`.
    #[inline(always)]
    fn gate<S: Simd, const K: usize>(
        &self,
        tile: Tile<S, K>,
        first: usize,
        ends: Ends,
        slopes: bool,
    ) -> [[Lanes<S, T>; K]; 2] {
        let mut left = self.sum(tile, first, ends);
        if let Gate::LeakyRelu(slope) = self.gate {
            for z in &mut left {
                let derivative = z.if_greater(z.constant(0.0), z.constant(1.0), z.constant(slope));
                *z = if slopes { derivative } else { *z * derivative };
            }
            return [left; 2];
        }
        let [gate, gate_slope] = sigmoid(left);
        let right = self.sum(tile, self.width + first, ends);
        let [value, value_slope] = match self.gate {
            Gate::SigmoidSoftplus if slopes => softplus(right),
            Gate::SigmoidSoftplus => [softplus(right)[0]; 2],
            _ => [right, tile.splat(T::one())],
        };
        [
            each!(left, |k| value[k] * if slopes { gate_slope[k] } else { gate[k] }),
            each!(left, |k| gate[k] * value_slope[k]),
        ]
    }

    /// Adds a tile of what an edge yields.
    #[inline(always)]
    fn add<S: Simd, const K: usize, const IS_BACKWARD: bool>(
        &self,
        tile: Tile<S, K>,
        head: usize,
        ends: Ends,
        sums: &mut [[Lanes<S, T>; K]; 2],
    ) {
        let (first, weight) = (head * self.channels, self.weight(tile.simd, ends.edge, head));
        if !IS_BACKWARD {
            let [values, _] = self.gate(tile, first, ends, false);
            sums[0] = each!(values, |k| values[k].mul_add(weight, sums[0][k]));
            return;
        }
        let grad = self.grad.expect("backward has a gradient");
        let (grad, [left, right]) = (tile.load(grad.onwards(ends.target), first), self.gate(tile, first, ends, true));
        for k in 0..K {
            sums[0][k] = left[k].mul_add(grad[k] * weight, sums[0][k]);
            sums[1][k] = right[k].mul_add(grad[k] * weight, sums[1][k]);
        }
    }

    #[inline(always)]
    fn store<S: Simd, const K: usize>(
        &self,
        tile: Tile<S, K>,
        head: usize,
        sums: [[Lanes<S, T>; K]; 2],
        out: &mut [T],
    ) {
        for (half, sums) in out.chunks_exact_mut(self.width).zip(sums) {
            tile.store(sums, &mut half[head * self.channels..]);
        }
    }

    /// Starts fetching the rows that an edge reads at one end.
    #[inline(always)]
    fn prefetch(&self, node: usize, is_target: bool) {
        if !is_target {
            return self.sources.prefetch_row(node);
        }
        if let Some(targets) = &self.targets {
            targets.prefetch_row(node);
        }
        if let Some(grad) = &self.grad {
            grad.prefetch_row(node);
        }
    }

    /// Starts fetching an edge's own values, which lie in the caller's order of edges.
    #[inline(always)]
    fn prefetch_edge(&self, edge: usize) {
        if let Some(features) = &self.features {
            features.prefetch_row(edge);
        }
        if let Some(weights) = &self.weights {
            weights.prefetch(edge, 0);
        }
    }
}

#[inline(always)]
fn add_scaled<S: Simd, T: Real, E: Stored<Real = T>, const K: usize>(
    tile: Tile<S, K>,
    sums: &mut [Lanes<S, T>; K],
    row: &[E],
    factor: T,
) {
    let (terms, factor) = (tile.load(row, 0), Lanes::splat(tile.simd, factor));
    *sums = each!(*sums, |k| terms[k].mul_add(factor, sums[k]));
}

struct Sum<'a, E: Stored> {
    terms: Terms<'a, E>,
    walk: Walk<'a, E>,
    by_source: bool,
    /// A faster way to the same sums, which leaves NaN in the rows that it cannot compute.
    factored: Option<FactoredSum<'a, E>>,
}

impl<T: Real, E: Stored<Real = T>> RowKernel<T> for Sum<'_, E> {
    type Levels = FewLevels<E>;

    #[inline(always)]
    fn fold<S: Simd>(&self, simd: S, span: Span, states: &mut [T], _: &mut [T]) {
        if let Some(factored) = &self.factored {
            factored.write(simd, span, states);
        }
        if self.terms.grad.is_some() {
            staged(
                simd,
                #[inline(always)]
                || self.add_edges::<S, true>(simd, span, states),
            );
        } else {
            staged(
                simd,
                #[inline(always)]
                || self.add_edges::<S, false>(simd, span, states),
            );
        }
    }
}

impl<T: Real, E: Stored<Real = T>> Sum<'_, E> {
    #[inline(always)]
    fn add_edges<S: Simd, const IS_BACKWARD: bool>(&self, simd: S, span: Span, states: &mut [T]) {
        let Self { terms, walk, by_source, factored } = self;
        for (row, edges, state) in span.rows_with(states) {
            if factored.is_some() && !state.iter().fold(false, |has_nan, value| has_nan | value.is_nan()) {
                continue;
            }
            for head in 0..terms.heads {
                for_tiles!(simd, T, terms.channels, [4, 1], |tile| {
                    let mut sums = [tile.splat(T::zero()); 2];
                    walk.for_each_edge(
                        edges.clone(),
                        #[inline(always)]
                        |edge| {
                            if head + tile.start == 0 {
                                terms.prefetch(edge.upcoming, *by_source);
                                if let Some(id) = walk.upcoming_id(edge.position) {
                                    terms.prefetch_edge(id);
                                }
                            }
                            let (source, target) = if *by_source { (row, edge.column) } else { (edge.column, row) };
                            terms.add::<S, _, IS_BACKWARD>(
                                tile,
                                head,
                                Ends { source, target, edge: walk.id(edge.position) },
                                &mut sums,
                            );
                        },
                    );
                    terms.store(tile, head, sums, state);
                });
            }
        }
    }
}

struct EachEdge<'a, E: Stored> {
    terms: Terms<'a, E>,
    ends: [&'a [u32]; 2],
    first: usize,
    for_weights: bool,
}

impl<T: Real, E: Stored<Real = T>> BlockKernel for EachEdge<'_, E> {
    type Real = T;
    type Levels = FewLevels<E>;

    #[inline(always)]
    fn run<S: Simd>(&self, simd: S, rows: Range<usize>, out: &mut [T]) {
        if self.for_weights {
            staged(
                simd,
                #[inline(always)]
                || self.write::<S, true>(simd, rows, out),
            );
        } else {
            staged(
                simd,
                #[inline(always)]
                || self.write::<S, false>(simd, rows, out),
            );
        }
    }
}

impl<T: Real, E: Stored<Real = T>> EachEdge<'_, E> {
    #[inline(always)]
    fn write<S: Simd, const FOR_WEIGHTS: bool>(&self, simd: S, rows: Range<usize>, out: &mut [T]) {
        const AHEAD: usize = 4;
        let (terms, [sources, targets]) = (&self.terms, self.ends);
        let width = out.len() / rows.len();
        let grad = terms.grad.expect("the kernel was checked");
        for (edge, out) in (self.first + rows.start..).zip(out.chunks_exact_mut(width)) {
            if edge + AHEAD < sources.len() {
                terms.prefetch(sources[edge + AHEAD] as usize, false);
                terms.prefetch(targets[edge + AHEAD] as usize, true);
            }
            let ends = Ends { source: sources[edge] as usize, target: targets[edge] as usize, edge };
            for head in 0..terms.heads {
                let first = head * terms.channels;
                for_tiles!(simd, T, terms.channels, [4, 1], |tile| {
                    if FOR_WEIGHTS {
                        let message = terms.gate(tile, first, ends, false)[0];
                        out[head] = out[head] + tile.dot(message, tile.load(grad.onwards(ends.target), first));
                    } else {
                        let mut slopes = [tile.splat(T::zero()); 2];
                        terms.add::<S, _, true>(tile, head, ends, &mut slopes);
                        terms.store(tile, head, slopes, out);
                    }
                });
            }
        }
    }
}
