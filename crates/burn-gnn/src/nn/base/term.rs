//! Sums of linear transformations and aggregations, which are evaluated only when they are complete.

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

/// Node features that are yet to be computed: a linear transformation of an aggregation, or a sum of such terms.
///
/// Nothing runs until [`finish`](Self::finish), [`activate`](Self::activate) or [`eval`](Self::eval). By then the
/// whole sum is known, so a linear transformation runs before or after its aggregation, whichever is cheaper, and
/// the last kernel also adds the other terms and applies the bias, the activation and dropout.
///
/// Terms come from a [`Call`](super::call::Call). `+` takes a term or a tensor, or an `Option` of either.
#[derive(Debug, Clone)]
#[must_use = "a term computes nothing until it is finished or evaluated"]
pub struct Term<'a> {
    layer: &'static str,
    /// The name of the input in messages.
    argument: &'static str,
    edges: Option<&'a Edges>,
    /// For the targets of a bipartite graph whose features were not passed, that graph's nodes.
    input: Result<Tensor<2>, Nodes>,
    /// How many of the input's first rows count.
    rows: usize,
    hops: Vec<Aggregation>,
    weight: Option<Tensor<2>>,
    bias: Option<Tensor<1>>,
    addend: Option<Box<Self>>,
}

#[derive(Debug, Clone, Copy)]
enum Aggregation {
    Plain(Reduce),
    /// With the weight of the self-loops that it adds.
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

    /// Reduces the term over each target's incoming edges, times the edge weights if there are any. See
    /// [`aggregate`](crate::ops::aggregate).
    #[track_caller]
    pub fn aggregate(self, reduce: Reduce) -> Self {
        self.hop(Aggregation::Plain(reduce))
    }

    /// GCN's sum over incoming edges, normalised by degree, with self-loops of this weight if one is given. See
    /// [`aggregate_normalized`](crate::ops::aggregate_normalized).
    #[track_caller]
    pub fn aggregate_normalized(self, self_loops: Option<f64>) -> Self {
        self.hop(Aggregation::Normalized(self_loops))
    }

    /// Applies a linear layer, with its bias.
    #[track_caller]
    pub fn linear(self, linear: &Linear) -> Self {
        self.affine(linear.weight.val(), linear.bias_value())
    }

    /// Multiplies by a matrix, `[width, outputs]`.
    #[track_caller]
    pub fn matmul(self, weight: Tensor<2>) -> Self {
        self.affine(weight, None)
    }

    /// Multiplies by a matrix, `[width, outputs]`, and adds a bias, `[outputs]`, if there is one.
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
            let meaning = "the layer's input width; a config takes `d_input` before `d_output`";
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

    /// Panics unless this linear layer could take the term, for a layer that applies it only later.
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

    /// Computes a term that several operations will read. Their gradients are then summed inside their own
    /// kernels, where Burn would take a pass over the tensor for each.
    #[track_caller]
    pub fn eval_shared(self) -> Tensor<2> {
        fork(self.eval())
    }

    #[track_caller]
    fn eval_with(self, epilogue: EpilogueOp) -> Tensor<2> {
        let x = self.input().clone();
        let Self { layer, edges, input, rows, hops, weight, bias, addend, .. } = self;
        // A kernel writes over an input that nothing else holds.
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

    /// Evaluates whatever comes after the aggregations, so that another step can follow it.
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

    /// Whether its one kernel is a matrix product, which can add another term as it writes its output.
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
    /// Whether a linear transformation may run before them, and is cheaper there.
    fn are_cheaper_after(&self, weight: &Tensor<2>) -> bool {
        let is_linear = |hop: &Aggregation| !matches!(hop, Aggregation::Plain(reduce) if !reduce.is_linear());
        !self.hops.is_empty()
            && self.hops.iter().all(is_linear)
            && self.edges.is_some_and(|edges| transforms_first(edges.graph(), weight))
    }

    /// The last one applies the epilogue.
    #[track_caller]
    fn run(&self, mut x: Tensor<2>, epilogue: EpilogueOp) -> Tensor<2> {
        let Some((&last, earlier)) = self.hops.split_last() else {
            return epilogue.apply(x);
        };
        // The layer has stated that it accepts any features and relations, and uses them elsewhere.
        let edges = self
            .edges
            .expect("only the terms of a call aggregate")
            .without_features()
            .without_relations();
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
    // Multiply-adds of a dense product in the time that one feature crosses an edge.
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
