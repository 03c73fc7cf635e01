use std::f64::consts::PI;

use burn::{
    nn::{Initializer, Linear},
    prelude::*,
};
use burn_gnn_kernels::working_dtype;

use crate::{
    graph::Edges,
    memory,
    message::MessageInputs,
    nn::{Epilogue, FeedForward, GraphLayer, NodeFeatures, base::linear},
    ops::{Activation, EpilogueOp, Reduce, shifted_softplus, times, transcendental},
};

/// The settings of a [`CfConv`] or a [`SchNetBlock`].
#[derive(Config, Debug)]
#[non_exhaustive]
pub struct CfConvConfig {
    /// The width of the input.
    pub d_input: usize,
    /// The width of the output.
    pub d_output: usize,
    /// The distance from which on an edge has no effect.
    pub cutoff: f64,
    /// The width of the messages.
    #[config(default = 128)]
    pub filters: usize,
    /// The number of Gaussians, centred evenly from zero to the cutoff, that expand a distance.
    #[config(default = 50)]
    pub gaussians: usize,
    /// The activation of the output.
    #[config(default = "Activation::Identity")]
    pub activation: Activation,
    /// The chance of zeroing each output during training.
    #[config(default = 0.0)]
    pub dropout: f64,
    /// How the weights start out.
    #[config(default = "linear::GLOROT")]
    pub initializer: Initializer,
}

impl CfConvConfig {
    /// Makes the convolution.
    ///
    /// # Panics
    ///
    /// If the cutoff is not positive and finite, or there are fewer than two Gaussians.
    #[track_caller]
    pub fn init(&self, device: &Device) -> CfConv {
        assert!(
            self.cutoff > 0.0 && self.cutoff.is_finite(),
            "CfConv: `cutoff` must be positive and finite, not {}",
            self.cutoff
        );
        assert!(self.gaussians > 1, "CfConv: `gaussians` must be at least 2");
        CfConv {
            input: linear::new([self.d_input, self.filters], false, &self.initializer, device),
            filter: [self.gaussians, self.filters].map(|width| self.biased([width, self.filters], device)),
            output: self.biased([self.filters, self.d_output], device),
            epilogue: Epilogue::on(device, self.activation, self.dropout),
            cutoff: self.cutoff,
        }
    }

    /// Makes a whole interaction block, at whose end the activation and the dropout then act.
    #[track_caller]
    pub fn init_block(&self, device: &Device) -> SchNetBlock {
        SchNetBlock {
            convolution: self.clone().with_activation(Activation::Identity).with_dropout(0.0).init(device),
            output: self.biased([self.d_output; 2], device),
            epilogue: Epilogue::on(device, self.activation, self.dropout),
        }
    }

    fn biased(&self, dims: [usize; 2], device: &Device) -> Linear {
        Linear { bias: linear::zero_bias(true, dims[1], device), ..linear::new(dims, false, &self.initializer, device) }
    }
}

/// The continuous-filter convolution of Schütt et al., [SchNet](https://arxiv.org/abs/1706.08566).
///
/// ```text
/// W(d) = filter(gaussians(d)) * (cos(pi * min(d / cutoff, 1)) + 1) / 2
/// y[i] = output(sum over edges j -> i of weight * W(distance) * input(x[j]))
/// ```
///
/// The filter is two linear maps around `softplus(z) - ln 2`. Distances are the edge features, and
/// get a gradient.
///
/// # Shapes
///
/// - x: `[sources, d_input]`
/// - features: `[edges, 1]`
/// - weights, if any: `[edges]`
/// - output: `[targets, d_output]`
///
/// # Memory
///
/// Two `[nodes, filters]`. Gaussians and filters exist for one chunk of
/// [`message`](crate::message)s at a time.
///
/// # Example
///
/// ```
/// # use burn::prelude::*;
/// # use burn_gnn::prelude::*;
/// # let device = Device::flex();
/// let graph = Graph::from_edges(4, [(0, 1), (1, 2), (3, 2)], &device)?;
/// let distances = graph.with_features(Tensor::from_floats([[1.1], [0.9], [2.5]], &device));
/// let layer = CfConvConfig::new(8, 2, 5.0).init(&device);
/// assert_eq!(layer.forward(Tensor::ones([4, 8], &device), distances).dims(), [4, 2]);
/// # Ok::<(), GraphError>(())
/// ```
#[derive(Module, Debug)]
pub struct CfConv {
    /// The map of the sources.
    pub input: Linear,
    /// The two maps from the Gaussians to the filter.
    pub filter: [Linear; 2],
    /// The map of the summed messages.
    pub output: Linear,
    epilogue: Epilogue,
    cutoff: f64,
}

impl<X: Into<NodeFeatures>> GraphLayer<X> for CfConv {
    fn forward(&self, x: X, edges: impl Into<Edges>) -> Tensor<2> {
        let _phase = memory::layer("CfConv", self);
        let (edges, cutoff) = (edges.into(), self.cutoff);
        edges.expect_untyped("CfConv", Some(1));
        edges.expect_one_weight("CfConv");
        let x = linear::apply("CfConv", &self.input, x.into().into_sources("CfConv", edges.graph()), EpilogueOp::NONE);
        let (count, dtype, wide) = (linear::d_input(&self.filter[0]), x.dtype(), working_dtype(x.dtype()));
        let places = || (0..count).map(|place| place as f64).collect();
        let centers = (edges.graph()).constant(("places", count as u64), ([1, count], wide), places);
        let sums = edges.propagate(
            &self.filter,
            MessageInputs::new().with_sources(x),
            Reduce::Sum,
            move |[first, second], e| {
                let share = e.features().cast(wide) / cutoff;
                let offsets = share.clone() * (count - 1) as f64 - centers.clone();
                let gaussians = transcendental(offsets.clone() * offsets * -0.5, Tensor::exp).cast(dtype);
                let filter = FeedForward::forward(second, shifted_softplus(FeedForward::forward(first, gaussians)));
                times(e.source() * filter, (transcendental(share.clamp_max(1.0) * PI, Tensor::cos) + 1.0) * 0.5)
            },
        );
        linear::apply("CfConv", &self.output, sums, self.epilogue.op())
    }
}

/// The interaction block of [SchNet](https://arxiv.org/abs/1706.08566), from
/// [`CfConvConfig::init_block`]. A model adds its output to its input.
///
/// ```text
/// y = output(softplus(convolution(x)) - ln 2)
/// ```
///
/// # Shapes
///
/// Those of [`CfConv`].
///
/// # Memory
///
/// That of [`CfConv`], and a few `[targets, d_output]`.
///
/// # Example
///
/// ```
/// # use burn::prelude::*;
/// # use burn_gnn::prelude::*;
/// # let device = Device::flex();
/// let graph = Graph::from_edges(4, [(0, 1), (1, 2), (3, 2)], &device)?;
/// let distances = graph.with_features(Tensor::from_floats([[1.1], [0.9], [2.5]], &device));
/// let (block, x) = (CfConvConfig::new(8, 8, 5.0).init_block(&device), Tensor::ones([4, 8], &device));
/// assert_eq!((x.clone() + block.forward(x, distances)).dims(), [4, 8]);
/// # Ok::<(), GraphError>(())
/// ```
#[derive(Module, Debug)]
pub struct SchNetBlock {
    /// The convolution.
    pub convolution: CfConv,
    /// The last map.
    pub output: Linear,
    epilogue: Epilogue,
}

impl<X: Into<NodeFeatures>> GraphLayer<X> for SchNetBlock {
    fn forward(&self, x: X, edges: impl Into<Edges>) -> Tensor<2> {
        let _phase = memory::layer("SchNetBlock", self);
        let hidden = shifted_softplus(self.convolution.forward(x, edges));
        linear::apply("SchNetBlock", &self.output, hidden, self.epilogue.op())
    }
}
