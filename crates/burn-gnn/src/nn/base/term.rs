//! Lazily evaluated sums of linear transformations and aggregations.

use std::ops::Add;

use burn::{module::Param, nn::Linear, prelude::*};

use super::{epilogue::Epilogue, linear::LinearExt};
use crate::{
    graph::{Edges, Graph, Nodes},
    ops::{
        Activation, EpilogueOp, Reduce, aggregate_normalized_with_epilogue, aggregate_with_epilogue, dense, fork, plus,
        take_rows,
    },
    shape::{expect_layer_device, expect_size},
};

/// A lazy expression for node features: a linear transformation of an aggregation, or a sum of such terms.
///
/// A term is computed by [`finish`](Self::finish), [`activate`](Self::activate) or [`eval`](Self::eval), when the whole
/// sum is known. A linear transformation of a sum or mean aggregation then runs before or after the aggregation,
/// whichever is cheaper. A sum ends on a plain matrix product if it has one, and that kernel also adds the other terms.
/// The bias, the activation and dropout are fused into a final matrix product or a final sum or mean aggregation, and
/// otherwise take one separate pass.
///
/// Aggregating or transforming a term that already has a linear transformation, a bias or an added term computes that
/// term first.
///
/// Terms come from a [`Call`](super::call::Call). `+` takes a term or a tensor, or an `Option` of either.
#[derive(Debug, Clone)]
#[must_use = "a term computes nothing until it is finished or evaluated"]
pub struct Term<'a> {
    layer: &'static str,
    /// The name of the input in error messages.
    argument: &'static str,
    edges: Option<&'a Edges>,
    /// The input features. For the targets of a bipartite graph whose features were not passed, this holds the graph's
    /// nodes, for the error message.
    input: Result<Tensor<2>, Nodes>,
    /// The number of leading rows of the input that the term uses.
    rows: usize,
    hops: Vec<Aggregation>,
    weight: Option<Tensor<2>>,
    bias: Option<Tensor<1>>,
    addend: Option<Box<Self>>,
}

#[derive(Debug, Clone, Copy)]
enum Aggregation {
    Plain(Reduce),
    /// GCN's normalised sum, with the weight of the self-loops that it adds.
    Normalized(Option<f64>),
}

impl<'a> Term<'a> {
    pub(crate) fn new(layer: &'static str, argument: &'static str, x: Tensor<2>) -> Self {
        let rows = x.dims()[0];
        Self {
            layer,
            argument,
            edges: None,
            input: Ok(x),
            rows,
            hops: Vec::new(),
            weight: None,
            bias: None,
            addend: None,
        }
    }

    pub(super) fn over(self, edges: &'a Edges) -> Self {
        Self { edges: Some(edges), ..self }
    }

    pub(crate) fn first_rows(self, rows: usize) -> Self {
        Self { rows, ..self }
    }

    pub(super) fn missing_on(self, nodes: Nodes) -> Self {
        Self { input: Err(nodes), ..self }
    }

    /// Aggregates the term over each target's incoming edges, multiplied by the edge weights if there are any. See
    /// [`aggregate`](crate::ops::aggregate).
    #[track_caller]
    pub fn aggregate(self, reduce: Reduce) -> Self {
        self.hop(Aggregation::Plain(reduce))
    }

    /// Aggregates the term with GCN's degree-normalised sum. `self_loops` is the weight of the self-loops to add, if
    /// any. See [`aggregate_normalized`](crate::ops::aggregate_normalized).
    #[track_caller]
    pub fn aggregate_normalized(self, self_loops: Option<f64>) -> Self {
        self.hop(Aggregation::Normalized(self_loops))
    }

    /// Applies a linear layer, with its bias.
    #[track_caller]
    pub fn linear(self, linear: &Linear) -> Self {
        self.affine(linear.weight.val(), linear.bias_value())
    }

    /// Multiplies the term by a matrix of shape `[width, outputs]`.
    #[track_caller]
    pub fn matmul(self, weight: Tensor<2>) -> Self {
        self.affine(weight, None)
    }

    /// Multiplies the term by a matrix of shape `[width, outputs]`, and adds an optional bias of shape `[outputs]`.
    #[track_caller]
    pub fn affine(self, weight: Tensor<2>, bias: Option<Tensor<1>>) -> Self {
        let term = self.settled().expect_width(weight.dims()[0]).expect_on(&weight.device());
        Self { weight: Some(weight), bias, ..term }
    }

    /// Adds a learned bias, if there is one.
    pub fn plus_bias(mut self, bias: &Option<Param<Tensor<1>>>) -> Self {
        self.bias = self.bias.take().into_iter().chain(bias.as_ref().map(Param::val)).reduce(Tensor::add);
        self
    }

    /// The number of features.
    #[track_caller]
    pub fn width(&self) -> usize {
        self.weight.as_ref().unwrap_or(self.input()).dims()[1]
    }

    /// Panics unless the term has this many features. `None` accepts any number. A linear layer checks this itself.
    #[track_caller]
    pub fn expect_width(self, width: impl Into<Option<usize>>) -> Self {
        if let Some(width) = width.into() {
            let meaning = if self.argument.starts_with('x') {
                "the layer's input width; a config takes `d_input` before `d_output`"
            } else {
                "the width that the layer needs"
            };
            expect_size(self.layer, self.argument, &[self.input().dims()[0], self.width()], 1, width, meaning);
        }
        self
    }

    /// Panics unless the term is on the device of the layer's parameters. A linear layer checks this itself.
    #[track_caller]
    pub fn expect_on(self, device: &Device) -> Self {
        expect_layer_device(self.layer, self.argument, device, &self.input().device());
        self
    }

    /// Panics unless the term has the input width and the device of this linear layer. Use it to check an input to
    /// which the linear layer is applied only later.
    #[track_caller]
    pub fn expect_input_of(self, linear: &Linear) -> Self {
        self.expect_width(linear.d_input()).expect_on(&linear.weight.device())
    }

    /// Computes the term, followed by the layer's activation and dropout.
    #[track_caller]
    pub fn finish(self, epilogue: &Epilogue) -> Tensor<2> {
        self.eval_with(epilogue.op())
    }

    /// Computes the term, followed by an activation.
    #[track_caller]
    pub fn activate(self, activation: Activation) -> Tensor<2> {
        self.eval_with(EpilogueOp::of(activation))
    }

    /// Computes the term.
    #[track_caller]
    pub fn eval(self) -> Tensor<2> {
        self.eval_with(EpilogueOp::NONE)
    }

    /// Computes a term whose result several operations will read. In the backward pass, those operations then
    /// accumulate their gradients inside their own kernels, where Burn would take an extra pass over the tensor for
    /// each.
    #[track_caller]
    pub fn eval_shared(self) -> Tensor<2> {
        fork(self.eval())
    }

    #[track_caller]
    pub(crate) fn eval_with(self, epilogue: EpilogueOp) -> Tensor<2> {
        let x = self.input().clone();
        let Self { layer, edges, input, rows, hops, weight, bias, addend, .. } = self;
        // Dropping this reference lets a kernel work in place, if nothing else holds the input.
        drop(input);
        let (addend, x) = (addend.map(|addend| addend.eval()), take_rows(x, 0..rows));
        let (epilogue, hops) = (EpilogueOp { bias, ..epilogue }, Hops { layer, edges, hops });
        match (weight, addend) {
            (Some(weight), None) if hops.are_cheaper_after(&weight) => {
                hops.run(dense(x, weight, None, EpilogueOp::NONE), epilogue)
            }
            (Some(weight), addend) => dense(hops.run(x, EpilogueOp::NONE), weight, addend, epilogue),
            (None, Some(addend)) => epilogue.apply(plus(addend, hops.run(x, EpilogueOp::NONE))),
            (None, None) => hops.run(x, epilogue),
        }
    }

    #[track_caller]
    fn input(&self) -> &Tensor<2> {
        match &self.input {
            Ok(input) => input,
            Err(nodes) => panic!("{}: on {nodes}, pass `{}` as a pair `(sources, targets)`", self.layer, self.argument),
        }
    }

    #[track_caller]
    fn hop(self, aggregation: Aggregation) -> Self {
        let mut term = self.settled();
        term.hops.push(aggregation);
        term
    }

    /// Evaluates the term if it has a pending weight, bias or addend, so that another step can be appended.
    #[track_caller]
    fn settled(self) -> Self {
        if self.weight.is_none() && self.bias.is_none() && self.addend.is_none() {
            return self;
        }
        let (layer, edges) = (self.layer, self.edges);
        Self { edges, ..Self::new(layer, "an intermediate result", self.eval()) }
    }

    #[track_caller]
    fn dims(&self) -> [usize; 2] {
        let aggregated = self.edges.filter(|_| !self.hops.is_empty());
        [aggregated.map_or(self.rows, |edges| edges.graph().num_targets()), self.width()]
    }

    /// Whether the term is a single matrix product, which can add another term as it writes its output.
    fn is_plain_product(&self) -> bool {
        self.weight.is_some() && self.hops.is_empty() && self.addend.is_none()
    }
}

/// The aggregations of a term, in order.
struct Hops<'a> {
    layer: &'static str,
    edges: Option<&'a Edges>,
    hops: Vec<Aggregation>,
}

impl Hops<'_> {
    /// Whether a linear transformation commutes with the aggregations, and is cheaper if it runs before them.
    fn are_cheaper_after(&self, weight: &Tensor<2>) -> bool {
        let is_linear = |hop: &Aggregation| !matches!(hop, Aggregation::Plain(reduce) if !reduce.is_linear());
        !self.hops.is_empty()
            && self.hops.iter().all(is_linear)
            && self.edges.is_some_and(|edges| transforms_first(edges.graph(), weight))
    }

    /// Runs the aggregations. The last one applies the epilogue.
    #[track_caller]
    fn run(&self, mut x: Tensor<2>, epilogue: EpilogueOp) -> Tensor<2> {
        let Some((&last, earlier)) = self.hops.split_last() else {
            return epilogue.apply(x);
        };
        // Any edge features and relations have been accepted by the layer, which uses them elsewhere.
        let edges = self
            .edges
            .expect("only the terms of a call aggregate")
            .without_features()
            .without_relations();
        // A term has no axis of heads, and weights per head would not commute with its linear transformation.
        edges.expect_one_weight(self.layer);
        for &hop in earlier {
            x = self.run_one(hop, x, &edges, EpilogueOp::NONE);
        }
        self.run_one(last, x, &edges, epilogue)
    }

    #[track_caller]
    fn run_one(&self, hop: Aggregation, x: Tensor<2>, edges: &Edges, epilogue: EpilogueOp) -> Tensor<2> {
        match hop {
            Aggregation::Plain(reduce) => aggregate_with_epilogue(x, edges, reduce, epilogue),
            Aggregation::Normalized(loops) => aggregate_normalized_with_epilogue(self.layer, x, edges, loops, epilogue),
        }
    }
}

/// Whether a linear transformation is cheaper before a sum over edges than after it.
fn transforms_first(graph: &Graph, weight: &Tensor<2>) -> bool {
    // The number of multiply-adds that a dense product does in the time it takes to aggregate one feature over one
    // edge.
    const DENSE_SPEED: f64 = 16.0;
    let [d_input, d_output] = weight.dims().map(|width| width as f64);
    let cost = |nodes: usize, width| nodes as f64 * d_input * d_output / DENSE_SPEED + graph.num_edges() as f64 * width;
    cost(graph.num_sources(), d_output) <= cost(graph.num_targets(), d_input)
}

impl Add for Term<'_> {
    type Output = Self;

    #[track_caller]
    fn add(self, other: Self) -> Self {
        let (left, right) = (self.dims(), other.dims());
        assert!(left == right, "{}: cannot add terms of shapes {left:?} and {right:?}", self.layer);
        let (mut first, mut last) =
            if self.is_plain_product() && !other.is_plain_product() { (other, self) } else { (self, other) };
        if last.addend.is_some() {
            last = last.settled();
        }
        // A bias costs nothing in the last kernel, which applies the epilogue anyway.
        last.bias = last.bias.take().or_else(|| first.bias.take());
        Self { addend: Some(Box::new(first)), ..last }
    }
}

impl Add<Tensor<2>> for Term<'_> {
    type Output = Self;

    #[track_caller]
    fn add(self, other: Tensor<2>) -> Self {
        let other = Self { edges: self.edges, ..Self::new(self.layer, "an intermediate result", other) };
        self + other
    }
}

impl Add<Option<Self>> for Term<'_> {
    type Output = Self;

    #[track_caller]
    fn add(self, other: Option<Self>) -> Self {
        match other {
            Some(other) => self + other,
            None => self,
        }
    }
}

impl Add<Option<Tensor<2>>> for Term<'_> {
    type Output = Self;

    #[track_caller]
    fn add(self, other: Option<Tensor<2>>) -> Self {
        match other {
            Some(other) => self + other,
            None => self,
        }
    }
}
