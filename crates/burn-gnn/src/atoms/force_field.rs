//! A ready-made model of the energy.

use burn::{module::Param, nn::Initializer, prelude::*};
use serde::{Deserialize, Serialize};

use super::{Atoms, ForceModel};
use crate::{
    batch::{Batch, GraphModel},
    data::Element,
    graph::Graph,
    memory::Savings,
    message::recompute,
    nn::{CfConvConfig, Egnn, EgnnConfig, FeedForward, GraphLayer, Mlp, MlpConfig, Painn, PainnConfig, SchNetBlock},
    ops::{Activation, concat_rows, gather, take_rows, zeros},
    reflect::hint::{Hint, hints},
    reflect::names::FORCE_FIELD,
};

/// From this many atoms, each layer is recomputed in the backward pass, instead of keeping its intermediate tensors.
const RECOMPUTED_ATOMS: usize = 1 << 13;
/// A recomputed update of PaiNN, which treats each atom separately, runs on this many parts of the atoms in turn.
const UPDATE_PARTS: usize = 8;

/// The layers of a [`ForceField`].
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Architecture {
    /// [`Painn`], whose vector features capture angles. It needs the least data.
    Painn,
    /// [`SchNetBlock`], with residual connections. It sees only distances.
    SchNet,
    /// [`Egnn`], with fixed positions and a cosine envelope. It sees only distances.
    Egnn,
}

/// The settings of a [`ForceField`].
#[derive(Config, Debug)]
#[non_exhaustive]
pub struct ForceFieldConfig {
    /// The kind of layer.
    #[config(default = "Architecture::Painn")]
    pub architecture: Architecture,
    /// The distance within which atoms interact directly.
    #[config(default = 5.0)]
    pub cutoff: f64,
    /// The number of features of each atom.
    #[config(default = 32)]
    pub width: usize,
    /// The number of layers.
    #[config(default = 3)]
    pub depth: usize,
    /// The number of radial basis functions of PaiNN or SchNet.
    #[config(default = 16)]
    pub radial_functions: usize,
}

impl ForceFieldConfig {
    /// Creates the model.
    ///
    /// # Panics
    ///
    /// If the cutoff is not positive and finite, or if the width or the depth is zero.
    #[track_caller]
    pub fn init(&self, device: &Device) -> ForceField {
        let Self { architecture, cutoff, width, depth, radial_functions } = *self;
        assert!(cutoff > 0.0 && cutoff.is_finite(), "ForceField: `cutoff` must be positive and finite, not {cutoff}");
        assert!(width > 0 && depth > 0, "ForceField: `width` and `depth` must be at least 1");
        let layer = |_| match architecture {
            Architecture::Painn => {
                Interaction::Painn(PainnConfig::new(width, cutoff).with_radial_functions(radial_functions).init(device))
            }
            Architecture::SchNet => {
                let config = CfConvConfig::new(width, width, cutoff).with_filters(width);
                Interaction::SchNet(config.with_gaussians(radial_functions).init_block(device))
            }
            Architecture::Egnn => {
                Interaction::Egnn(EgnnConfig::new(width, width).with_update_positions(false).init(device))
            }
        };
        ForceField {
            embedding: Initializer::Normal { mean: 0.0, std: 1.0 }.init([Element::BOUND, width], device),
            layers: (0..depth).map(layer).collect(),
            readout: MlpConfig::new(vec![width, width.div_ceil(2), 1])
                .with_activation(Activation::Silu)
                .init(device),
            cutoff,
            recipe: Hint::of(serde_json::to_string(self)),
        }
    }

    /// The settings of a model, if the model is a [`ForceField`].
    pub(crate) fn of(model: &impl Module) -> Option<Self> {
        let recipe = hints(model).into_iter().find(|hint| hint.depth == 0 && hint.owner == FORCE_FIELD)?;
        serde_json::from_str(&recipe.value).ok()
    }
}

/// A whole [`ForceModel`]: an embedding of each element, message passing layers, and an MLP for each atom's energy.
///
/// The energy is invariant to rotations, reflections, translations and the order of the atoms.
///
/// # Memory
///
/// Stores a few numbers for each edge, and each layer's features of the atoms. From 8,192 atoms in a batch, it stores
/// only the layers' inputs, and recomputes the rest in the backward pass.
#[derive(Module, Debug)]
pub struct ForceField {
    embedding: Param<Tensor<2>>,
    layers: Vec<Interaction>,
    readout: Mlp,
    cutoff: f64,
    /// The config as JSON, from which a saved model is rebuilt.
    recipe: Hint,
}

#[derive(Module, Debug)]
#[allow(clippy::large_enum_variant, reason = "a box is not a module")]
enum Interaction {
    Painn(Painn),
    SchNet(SchNetBlock),
    Egnn(Egnn),
}

impl ForceModel for ForceField {
    fn cutoff(&self) -> f64 {
        self.cutoff
    }
}

impl GraphModel for ForceField {
    type Output = Tensor<2>;

    fn forward_batch(&self, batch: &Batch) -> Tensor<2> {
        let atoms = Atoms::of(batch);
        let mut x = gather(self.embedding.val(), &atoms.elements);
        let count = atoms.elements.len();
        let runner = Runner {
            graph: atoms.graph.clone(),
            recomputes: count >= RECOMPUTED_ATOMS || Savings::current().recomputes,
        };
        let mut vectors = None;
        for layer in &self.layers {
            x = match layer {
                Interaction::Painn(layer) => {
                    let (scalars, updated) = runner.painn(layer, x, vectors.take(), atoms.vectors.clone());
                    vectors = Some(updated);
                    scalars
                }
                Interaction::SchNet(layer) => {
                    runner.run(layer, [x, atoms.distances()], |layer, graph, [x, distances]| {
                        x.clone() + layer.forward(x, graph.with_features(distances))
                    })
                }
                Interaction::Egnn(layer) => {
                    let inputs = [x, atoms.envelope(self.cutoff), atoms.vectors.clone()];
                    runner.run(layer, inputs, move |layer, graph, [x, envelope, vectors]| {
                        // With all atoms at the origin, the offsets alone are the differences of the positions.
                        let origins = zeros([count, 3], &vectors.clone().without_autodiff());
                        layer.forward_with_offsets(x, origins, graph.weighted(envelope), vectors).0
                    })
                }
            };
        }
        self.readout.forward(x)
    }
}

/// Runs layers, and recomputes them in the backward pass if the batch is large.
struct Runner {
    graph: Graph,
    recomputes: bool,
}

impl Runner {
    fn run<M: Module + 'static, const N: usize>(
        &self,
        layer: &M,
        inputs: [Tensor<2>; N],
        body: impl Fn(&M, &Graph, [Tensor<2>; N]) -> Tensor<2> + Send + 'static,
    ) -> Tensor<2> {
        let graph = self.graph.clone();
        if self.recomputes {
            recompute(layer, inputs, move |layer, inputs| body(layer, &graph, inputs))
        } else {
            body(layer, &graph, inputs)
        }
    }

    fn painn(
        &self,
        layer: &Painn,
        scalars: Tensor<2>,
        vectors: Option<Tensor<3>>,
        edge_vectors: Tensor<2>,
    ) -> (Tensor<2>, Tensor<3>) {
        if !self.recomputes {
            return layer.forward(scalars, vectors, self.graph.with_features(edge_vectors));
        }
        let received = match vectors {
            Some(vectors) => {
                self.run(layer, [scalars, vectors.flatten(1, 2), edge_vectors], |layer, graph, [x, v, e]| {
                    packed(layer.message(x, Some(unflattened(v)), graph.with_features(e)))
                })
            }
            None => self.run(layer, [scalars, edge_vectors], |layer, graph, [x, e]| {
                packed(layer.message(x, None, graph.with_features(e)))
            }),
        };
        let count = received.dims()[0];
        let size = count.div_ceil(UPDATE_PARTS);
        let update = |first: usize| {
            self.run(layer, [take_rows(received.clone(), first..count.min(first + size))], |layer, _, [part]| {
                let (scalars, vectors) = unpacked(part);
                packed(layer.update(scalars, vectors))
            })
        };
        unpacked(concat_rows((0..count).step_by(size).map(update).collect()))
    }
}

/// Scalar and vector features as one matrix, since `recompute` has one output.
fn packed((scalars, vectors): (Tensor<2>, Tensor<3>)) -> Tensor<2> {
    Tensor::cat(vec![scalars, vectors.flatten(1, 2)], 1)
}

fn unpacked(features: Tensor<2>) -> (Tensor<2>, Tensor<3>) {
    let width = features.dims()[1] / 4;
    (features.clone().narrow(1, 0, width), unflattened(features.narrow(1, width, 3 * width)))
}

fn unflattened(vectors: Tensor<2>) -> Tensor<3> {
    let [count, width] = vectors.dims();
    vectors.reshape([count, 3, width / 3])
}
